"""The committed notebooks, and the check of their stored outputs."""

import runpy
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

from sociolab import datasets
from sociolab.recsys import SocialRatings, compare_models, holdout
from sociolab.runner.execute import execute_notebook
from sociolab.runner.plan import NOTEBOOK_DIRECTORY, Study, plan_jobs, read_default_parameters

STUDIES = [Study("dataset", ["simulated"]), Study("benchmarks", ["simulated-profiles"])]
each_notebook = pytest.mark.parametrize(
    "job", plan_jobs(STUDIES, {"quick": True}, []), ids=lambda job: job.name
)
refresh_notebook = runpy.run_path(str(NOTEBOOK_DIRECTORY / "refresh.py"))["refresh_notebook"]
Output = runpy.run_path(str(NOTEBOOK_DIRECTORY / "conftest.py"))["Output"]


def get_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def get_titles(notebook):
    """Return the title of each exported figure, and the line printed above each exported table."""
    titles = []
    for cell in notebook.cells:
        printed_line = ""
        for output in cell.get("outputs", ()):
            if output.get("name") == "stdout":
                printed_line = output.text.strip().splitlines()[-1]
            if exported := output.get("metadata", {}).get("sociolab"):
                titles.append(exported.get("title", printed_line))
    return titles


@each_notebook
def test_runs_on_simulated_data_and_names_it(job, tmp_path):
    notebook = execute_notebook(job.notebook, job.parameters, tmp_path)
    titles = get_titles(notebook)
    assert len(titles) == len([*tmp_path.glob("*.csv"), *tmp_path.glob("*.png")]) > 0
    if job.study:
        # The last three are subjects that do not depend on the run's data.
        subjects = ("simulated", "made-up example", "the paper's data", "sacharidis 2019")
        assert not [title for title in titles if not any(subject in title.lower() for subject in subjects)]
        last_cell = notebook.cells[-1]
        assert last_cell.metadata.tags == ["answer"]
        assert last_cell.outputs[0].text.strip().endswith(".")


def test_notebook_05_scores_a_test_file_with_new_ids(tmp_path):
    train, test = holdout(datasets.load("simulated", users=200, ratings=4000, links=800))
    paths = {name: str(tmp_path / f"{name}.csv") for name in ("train", "test")}
    train.ratings.query("user >= 5").to_csv(paths["train"], index=False)
    test.ratings.to_csv(paths["test"], index=False)
    parameters = {"files": {"ratings": paths["train"]}, "test_file": paths["test"], "quick": True}
    execute_notebook(NOTEBOOK_DIRECTORY / "05_better_recommendations.ipynb", parameters, tmp_path)
    expected = compare_models(*map(SocialRatings.read, paths.values()), "Popularity").table["ndcg@20"].item()
    table = pd.read_csv(tmp_path / "comparison.csv", index_col=0)
    assert table.loc["ndcg@20", "Popularity"] == pytest.approx(expected, abs=1e-4)


@each_notebook
def test_is_committed_with_clean_outputs(job):
    notebook = nbformat.read(job.notebook, as_version=4)
    assert "results" in read_default_parameters(job.notebook)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code"), "nbval skips it"
    assert not [output for output in get_outputs(notebook) if output.get("name") == "stderr"]
    assert not [cell for cell in notebook.cells if cell.metadata.keys() - {"tags"}], "make refresh-notebooks"


@pytest.mark.parametrize(
    ("stored", "fresh", "same"),
    [
        ("MF 0.695 ± 0.002", "MF  0.697 ± 0.001", True),
        ("<td><b>0.695</b></td>", "<td>0.695</td>", True),
        ("gain +0.0001 for 83%", "gain -0.0000 for 84%", True),
        ("1,204 items at 1.2e-05", "1,206 items at 1.3e-05", True),
        ("RMSE 0.695", "RMSE 0.705", False),
        ("RMSE 1.0912", "RMSE 1.0812", False),
        ("NDCG 0.002", "NDCG 0.000", False),
        ("gain 0.004", "gain -0.004", False),
        ("37 groups", "38 groups", False),
        ("The graph helps.", "The graph hurts.", False),
        ("0.695 0.700", "0.695", False),
    ],
)
def test_outputs_may_differ_by_rounding_only(stored, fresh, same):
    assert (Output(stored) == Output(fresh)) is same
    assert (Output(stored) != Output(fresh)) is not same


def test_nbval_fails_when_a_stored_rmse_is_changed_by_a_hundredth(tmp_path, write_notebook):
    tables = ["pd.DataFrame({'rmse': [0.695]})"] * 3
    path = write_notebook(
        tmp_path / "n.ipynb", "results = None", "import pandas as pd", *tables, "'RMSE 0.695'"
    )
    refresh_notebook(path)
    notebook = nbformat.read(path, as_version=4)
    edits = [
        ("text/plain", "0.696"),
        ("text/plain", "0.705"),
        ("text/html", "0.685"),
        ("text/plain", "0.705"),
    ]
    for output, (form, number) in zip(get_outputs(notebook), edits, strict=True):
        output.data[form] = output.data[form].replace("0.695", number)
    nbformat.write(notebook, path)
    shutil.copy(NOTEBOOK_DIRECTORY / "conftest.py", tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", path.name]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.startswith("...FFF"), process.stdout
    assert process.stdout.count("Cell outputs differ") >= 3
