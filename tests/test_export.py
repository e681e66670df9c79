import csv

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from sociolab.display import OutputExporter, escape_mathtext
from sociolab.export import write_batches, write_csv

MARKUP = r"=<script>$\oops$ & 50%_"


def read_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_table_is_rounded_in_latex_and_exact_in_csv(tmp_path):
    frame = pd.DataFrame({"rmse": [0.695123, np.nan], "n": [12000, 3]}, pd.Index(["MF", "S"], name="model"))
    OutputExporter(tmp_path).save_table(frame)
    latex = (tmp_path / "output-1.tex").read_text()
    assert "{MF} & {0.6951} & {12000}" in latex
    assert "{S} & {n/a} & {3}" in latex
    assert read_rows(tmp_path / "output-1.csv")[:2] == [["model", "rmse", "n"], ["MF", "0.695123", "12000"]]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": []}),
        pd.DataFrame(),
        pd.DataFrame({"a": [1, 2]}, index=["same", "same"]),
        pd.DataFrame({"a": [[1, 2], None], "b": pd.Categorical(["x", "y"])}, index=[0.001, 10.0]),
        pd.DataFrame(np.eye(2), *[pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["x", None])] * 2),
    ],
)
def test_table_of_any_shape_is_saved(tmp_path, frame):
    OutputExporter(tmp_path).save_table(frame)
    assert r"\begin{tabular}" in (tmp_path / "output-1.tex").read_text()
    assert len(read_rows(tmp_path / "output-1.csv")) > len(frame)


def test_markup_is_escaped_in_cells_and_labels(tmp_path):
    OutputExporter(tmp_path).save_table(pd.DataFrame({MARKUP: [MARKUP]}, pd.Index([MARKUP], name=MARKUP)))
    latex = (tmp_path / "output-1.tex").read_text()
    assert r"\oops" not in latex
    assert latex.count(r"\& 50\%\_") == 4
    assert read_rows(tmp_path / "output-1.csv") == [[f"'{MARKUP}"] * 2] * 2


def test_numbers_are_not_escaped_as_formulas(tmp_path):
    numbers = ["-0.5", "+3%", "-0.010 ± 0.002", "a\r=1"]
    formulas = ["-1+A1", "@x", "\t=1", "+SUM(1)"]
    write_csv(pd.DataFrame({"a": numbers + formulas}), tmp_path / "table.csv")
    cells = [row[0] for row in read_rows(tmp_path / "table.csv")[1:]]
    assert cells == numbers + [f"'{text}" for text in formulas]


def test_figure_files_are_reproducible(tmp_path):
    exporter = OutputExporter(tmp_path)
    for _ in range(2):
        figure, axes = plt.subplots()
        axes.set_title(escape_mathtext(MARKUP))
        exporter.save_figure(figure)
        plt.close(figure)
    for suffix in ("png", "pdf"):
        assert (tmp_path / f"output-1.{suffix}").read_bytes() == (
            tmp_path / f"output-2.{suffix}"
        ).read_bytes()


def test_batches_are_escaped_like_single_frames(tmp_path):
    rng = np.random.default_rng(0)
    characters = list("=+-@'\" \t\r\n\xa0\u2003,1.aé")
    cells = ["".join(rng.choice(characters, rng.integers(5))) for _ in range(2000)]
    frame = pd.DataFrame({MARKUP: [*cells, None], "number": -1})
    write_csv(frame, tmp_path / "expected.csv")
    write_batches(iter([frame[:0], frame[:700], frame[700:]]), tmp_path / "batches.csv")
    assert read_rows(tmp_path / "batches.csv") == read_rows(tmp_path / "expected.csv")
