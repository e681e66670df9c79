import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from sociolab._files import PROJECT_DIRECTORY
from sociolab.cli import main
from sociolab.recsys import SocialRatings

pytestmark = pytest.mark.usefixtures("notebook_directory")


def run_reproduce(*arguments):
    return main(["reproduce", *arguments])


def test_parameters_reach_the_notebook_despite_a_stale_kernel_spec(tmp_path, monkeypatch):
    spec = tmp_path / "jupyter/kernels/python3/kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(
        json.dumps({"argv": [str(tmp_path / "gone")], "display_name": "Old", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    assert run_reproduce("--dataset", "simulated", "--folds", "3", "-p", "quick=false") == 0
    out = Path("results/simulated")
    assert (out / "01_ratings/seen.txt").read_text() == "['simulated', 3, 7, False]"
    assert "cache" not in (out / "01_ratings/01_ratings.ipynb").read_text()
    record = json.loads((out / "run.json").read_text())
    assert list(record["notebooks"]) == ["01_ratings"]
    assert record["notebooks"]["01_ratings"]["parameters"].items() >= {"folds": 3, "seeds": 7}.items()
    assert "numpy" in record["versions"]["packages"]


def test_failed_default_download_falls_back_to_simulators(capsys):
    assert run_reproduce("--out", "out") == 0
    assert "SIMULATED" in capsys.readouterr().err
    out = Path("out/simulated+simulated-profiles")
    assert (out / "01_ratings/seen.txt").read_text() == "['simulated', 5, 7, True]"
    assert (out / "07_profiles/seen.txt").read_text() == "[['simulated-profiles'], True]"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dataset douban", "could not be downloaded"),
        ("--dataset dooban", "Unknown data set 'dooban'"),
        ("--dataset douban,ciao", "one set of ratings"),
        ("-p fold=3", "parameter 'fold'"),
        ("-p quick=no", "a value like False"),
        ("--dataset brands --seeds 2", "parameter 'seeds'"),
        ("--only 01 99", "'99'"),
        ("--friends files.csv", "--friends needs --ratings"),
        ("--test files.csv", "--test needs --ratings"),
        ("--ratings files.csv --dataset douban", "one set of ratings"),
    ],
)
def test_invalid_options_fail_before_any_notebook_runs(capsys, arguments, message):
    assert run_reproduce(*arguments.split()) == 1
    assert message in capsys.readouterr().err
    assert not Path("results").exists()


@pytest.mark.parametrize("saved", ["{'ratings': 'mine.csv'}", "dict(ratings='mine.csv')"])
def test_files_saved_in_a_notebook_do_not_override_the_dataset(notebook_directory, write_notebook, saved):
    parameters = f"dataset = 'ciao'\nfiles = {saved}\nresults = None"
    write_notebook(
        notebook_directory / "01_ratings.ipynb", parameters, "assert (dataset, files) == ('simulated', {})"
    )
    assert run_reproduce("--dataset", "simulated", "--out", "out") == 0
    record = json.loads(Path("out/run.json").read_text())
    assert record["notebooks"]["01_ratings"]["parameters"] == {"dataset": "simulated", "files": {}}


def test_an_unwritable_output_directory_fails_before_any_download(capsys):
    Path("file").touch()
    assert run_reproduce("--dataset", "douban", "--out", "file/out") == 1
    message = capsys.readouterr().err
    assert "is not writable. Set --out" in message
    assert "Downloading" not in message


def test_a_missing_file_names_the_directory(capsys):
    with pytest.raises(SystemExit):
        run_reproduce("--ratings", "missing.csv")
    assert f"'missing.csv' in the directory {Path.cwd()}" in capsys.readouterr().err


def test_a_missing_file_names_the_directory_in_python_too():
    with pytest.raises(FileNotFoundError, match=re.escape(f"in the directory {Path.cwd()}")):
        SocialRatings.read("missing.csv")


def test_a_failed_notebook_is_private(notebook_directory, write_notebook, tmp_path):
    write_notebook(notebook_directory / "01_ratings.ipynb", "dataset = ''\nresults = None", "1 / 0")
    assert run_reproduce("--dataset", "simulated") == 1
    (notebook,) = tmp_path.glob("cache*/failed-*/01_ratings.ipynb")
    assert notebook.stat().st_mode & 0o077 == 0


def test_a_wrong_checksum_never_falls_back(capsys):
    Path("data/brands").mkdir(parents=True)
    Path("data/brands/file").write_text("damaged")
    assert run_reproduce() == 1
    assert "checksum" in capsys.readouterr().err
    assert not Path("results").exists()


def test_report_is_self_contained_and_starts_with_answers(notebook_directory, write_notebook):
    setup = """
import matplotlib.pyplot as plt, pandas as pd
from sociolab.display import configure_notebook
configure_notebook(results)
pd.DataFrame({"untagged": [1]})
"""
    write_notebook(
        notebook_directory / "08_profiles.ipynb",
        "benchmarks = []\nfiles = {}\nresults = None",
        setup,
        (
            "report:columns",
            'print("50%", end=" ", flush=True); print("& more")\n'
            'pd.DataFrame(files["columns"], index=["<script>"])',
        ),
        ("report:line", "plt.plot([1, 2]); plt.title('A line'); plt.show()"),
        ("answer", "print('It <helps>.')"),
    )
    name = "<script> '$x' {y} é.csv"
    Path(name).write_text("organization,login,name\nAcme,acme,Acme\n")
    assert run_reproduce("--profiles", name, "--column", "handle=login", "--only", "08", "--out", "out") == 0
    text = Path("out/report.html").read_text(encoding="utf-8")
    page = BeautifulSoup(text, "html.parser")
    recommendation, linking = page.select(".paper")
    assert recommendation.select_one(".answer").text.startswith("Not run")
    assert linking.select_one(".answer").text == "It <helps>."
    assert "Not run: 07_profiles" in linking.text
    assert text.index("<td>login") < text.index("<img") < text.index("sociolab reproduce")
    assert "untagged" not in text
    assert page.img["alt"] == "A line"
    saved_names = {path.name for path in Path("out/08_profiles").iterdir()}
    assert saved_names == {"08_profiles.ipynb", "columns.csv", "columns.tex", "line.png", "line.pdf"}
    assert r"\caption{50\% \& more}" in Path("out/08_profiles/columns.tex").read_text()
    assert not page.select("script, link")
    assert page.img["src"].startswith("data:")
    assert shlex.split(page.pre.text)[2:4] == ["--profiles", name]
    links = [link["href"] for link in page.select("a") if not link["href"].startswith("#")]
    assert {Path(link).suffix for link in links} == {".ipynb", ".csv", ".tex", ".png", ".pdf", ".json"}
    assert all(Path("out", link).exists() for link in links)


def test_a_notebook_that_needs_ratings_is_skipped_for_interactions(notebook_directory, write_notebook):
    code = "from sociolab.recsys import *; SocialMF().fit(SocialRatings.read(**files))"
    write_notebook(notebook_directory / "03_mf.ipynb", "dataset = ''\nfiles = {}\nresults = None", code)
    Path("clicks.csv").write_text("user,item\n1,2\n")
    assert run_reproduce("--ratings", "clicks.csv", "--out", "out") == 0
    assert "03_mf was skipped: SocialMF needs ratings" in Path("out/report.html").read_text(encoding="utf-8")
    assert [path.parent.name for path in Path("out").glob("*/*.ipynb")] == ["01_ratings"]


def test_the_test_file_reaches_notebook_05_and_the_cache_key(notebook_directory, write_notebook, capsys):
    parameters = "dataset = ''\nfiles = {}\ntest_file = ''\nresults = None"
    code = "import shutil; shutil.copy(test_file, results + '/seen.txt')"
    write_notebook(notebook_directory / "05_compare.ipynb", parameters, code)
    Path("train.csv").write_text("user,a,b\n1,7,0\n2,8,0\n")
    for text in ("user,a,b\n1,8,0\n3,7,0\n", "user,a,b\n2,7,0\n4,7,0\n"):
        Path("test.csv").write_text(text)
        options = (
            "--ratings train.csv --test test.csv --rating-column item=a --rating-column rating=b --out out"
        )
        assert run_reproduce(*options.split()) == 0
        assert Path("out/05_compare/seen.txt").read_text() == text
        assert "1 users and 0 items of test.csv are not in train.csv" in capsys.readouterr().err
    assert list(json.loads(Path("out/run.json").read_text())["notebooks"]) == ["05_compare"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,7", "also in the train data, such as (1, 7)"),
        ("ann,7", "shares no user"),
        ("1,", "test.csv, line 2"),
    ],
)
def test_an_invalid_test_file_fails_before_any_notebook_runs(capsys, row, message):
    Path("train.csv").write_text("user,item\n1,7\n2,8\n")
    Path("test.csv").write_text(f"user,item\n{row}\n")
    assert run_reproduce("--ratings", "train.csv", "--test", "test.csv") == 1
    assert message in capsys.readouterr().err
    assert not Path("results").exists()


def test_copying_the_notebooks_keeps_the_users_edits():
    Path("mine").mkdir()
    Path("mine/00_start_here.ipynb").write_text("edited")
    assert main(["notebooks", "mine"]) == 0
    assert Path("mine/00_start_here.ipynb").read_text() == "edited"
    assert Path("mine/07_profile_features.ipynb").exists()


def test_make_passes_a_file_name_as_one_word():
    name = "it's $(a) `b` c.csv"
    command = ["make", "-s", "-n", "reproduce", "READY=", f"RATINGS={name}", f"TEST={name}", "QUICK=1"]
    process = subprocess.run(command, cwd=PROJECT_DIRECTORY, capture_output=True, text=True, check=True)
    assert shlex.split(process.stdout.replace("\\\n", ""))[-3:] == [
        f"--ratings={name}",
        f"--test={name}",
        "--quick",
    ]


def test_make_rejects_an_unknown_variable():
    process = subprocess.run(
        ["make", "-n", "reproduce", "FOLD=3"], cwd=PROJECT_DIRECTORY, capture_output=True, text=True
    )
    assert process.returncode != 0
    assert "Unknown variable FOLD" in process.stderr


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "sociolab", "reproduce", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--dataset" in process.stdout
    assert not [name for name in ("numpy", "pandas", "requests") if name in process.stderr]
