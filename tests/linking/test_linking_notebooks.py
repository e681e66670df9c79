"""Notebooks 07 to 09 on users' files. The cells run in this process, which avoids starting kernels."""

import ast
import re
from types import SimpleNamespace

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest

from sociolab import datasets, display
from sociolab._files import NOTEBOOK_DIRECTORY
from sociolab.linking.trials import AS_GIVEN

COLUMNS = ["organization", "handle", "display_name", "label"]


@pytest.fixture
def run_notebook(tmp_path, monkeypatch, capsys):
    """Return a function that runs a notebook, and returns its variables, its output and its answer."""
    monkeypatch.setattr(display, "configure_notebook", lambda results: None)  # It sets global options.
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))

    def run_cells(number, profiles=None):
        parameters = {"quick": True, "benchmarks": ["brands"]}
        if profiles is not None:
            profiles.to_csv(tmp_path / "profiles.csv", index=False)
            parameters["files"] = {"path": str(tmp_path / "profiles.csv")}
        notebook = nbformat.read(next(NOTEBOOK_DIRECTORY.glob(f"{number}*")), as_version=4)
        variables = {}
        outputs = []
        for cell in notebook.cells:
            if cell.cell_type == "code":
                run_cell(cell.source, variables)
                outputs.append(capsys.readouterr().out)
            if "parameters" in cell.metadata.get("tags", ()):
                variables |= parameters
        return SimpleNamespace(variables=variables, text="".join(outputs), answer=outputs[-1])

    with pd.option_context("display.max_columns", None, "display.max_rows", None, "display.width", 1000):
        yield run_cells


def run_cell(source, variables):
    """Execute ``source``, and print its last expression as Jupyter does."""
    module = ast.parse(source)
    last_expression = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, "<cell>", "exec"), variables)
    if last_expression:
        value = eval(compile(ast.Expression(last_expression), "<cell>", "eval"), variables)
        if value is not None:
            print(value)


def test_notebook_07_runs_on_a_tiny_file_and_shows_no_unrelated_row(run_notebook):
    rows = [
        ("Acme", "acmehq", "Acme", "official"),
        ("Acme", "private", "X", "unrelated"),
        ("Acme", "y", "", ""),
        ("Bolt", "z", "Z", "unrelated"),
    ]
    result = run_notebook("07", pd.DataFrame(rows, columns=COLUMNS))
    assert "acmehq" in result.text and "private" not in result.text
    assert re.search(r"your profiles +2 +1 +0 +2 +4\n", result.text)
    assert "official profile is a high “handle NED” (AUC 1.00)" in result.answer
    assert "affiliate" not in result.answer


def test_notebook_08_shows_the_leak_and_claims_nothing_for_a_tiny_file(run_notebook):
    rows = [
        ("Acme", "acme", "Acme", "official"),
        ("Acme", "x", "X", "unrelated"),
        ("Acme", "acme1", "Acme", "official"),
        ("Acme", "z", "Z", "unrelated"),
    ]
    result = run_notebook("08", pd.DataFrame(rows, columns=COLUMNS))
    labels = result.variables["noise"]["label"]
    assert np.mean(result.variables["sound_labels"] == labels) < 0.6
    assert np.mean(result.variables["leaking_labels"] == labels) > 0.9
    assert "one group" in result.text and "win 0 (*) and lose 0" in result.text
    for name in ("rates", "scores", "ablations"):
        assert result.variables[name].notna().all(axis=None)
    assert result.answer.startswith("Not demonstrably") and "no significant gain" in result.answer
    assert "affiliate" not in result.answer


def test_notebook_09_applies_the_labels_of_a_file_but_scores_without_them(run_notebook, simulated):
    labels = np.random.default_rng(0).permutation(simulated["label"])
    labels[::4] = ""
    variables = run_notebook("09", simulated.assign(label=labels).drop(columns="posts")).variables
    classified = variables["classified"]["your profiles"]
    assert (classified["decided_by"] == "correction").tolist() == (labels != "").tolist()
    assert classified["predicted"][labels != ""].tolist() == labels[labels != ""].tolist()
    assert variables["robustness"]["your profiles"][AS_GIVEN] < 0.5
    is_corrected = variables["after"]["decided_by"] == "correction"
    assert variables["after"]["handle"][is_corrected].tolist() == ["VelmoraRuns"]
    pd.testing.assert_frame_equal(variables["before"][~is_corrected], variables["after"][~is_corrected])


@pytest.mark.parametrize("number", ["07", "09"])
def test_notebooks_hide_unrelated_rows_of_brands(number, run_notebook, simulated, monkeypatch):
    # Shuffled labels make the linker accept some unrelated rows and queue others.
    profiles = simulated.assign(label=np.random.default_rng(0).permutation(simulated["label"]))
    prefixes = np.where(profiles["label"] == "unrelated", "hidden_", "visible_")
    profiles["handle"] = prefixes + profiles["handle"]
    load = datasets.load
    monkeypatch.setattr(
        datasets, "load", lambda name, **options: profiles if name == "brands" else load(name, **options)
    )
    text = run_notebook(number).text
    assert "visible_" in text and "hidden_" not in text


@pytest.mark.parametrize("number", ["07", "08", "09"])
def test_notebooks_report_missing_labels(number, run_notebook, simulated):
    result = run_notebook(number, simulated[["organization", "handle", "display_name"]])
    assert "labels of" in result.text
    assert "label" in result.answer and not re.search(r"\d", result.answer)
