"""Install the built wheel in a new environment, and use it as a researcher would, outside the checkout."""

import csv
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

CHECKOUT = Path(__file__).resolve().parents[1]
MAKE_FILES = """
from sociolab import _files, datasets

assert "site-packages" in _files.PROJECT_DIRECTORY.parts, _files.PROJECT_DIRECTORY
assert list(_files.PROJECT_DIRECTORY.glob("data/labels/*.csv"))
data = datasets.load("simulated")
data.ratings.to_csv("my ratings.csv", sep=";", decimal=",", index=False)
data.friends.to_parquet("friends.parquet")
datasets.load("simulated-profiles").to_json("profiles.jsonl", orient="records", lines=True)
"""

with TemporaryDirectory() as temporary:
    directory = Path(temporary)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"SOCIOLAB_CACHE": str(directory / "cache"), "SOCIOLAB_DATA": str(directory / "data")}

    def run_command(*command):
        subprocess.run(command, cwd=directory, env=environment, check=True)

    run_command(sys.executable, "-m", "build", "--quiet", "--outdir", directory, CHECKOUT)
    venv.create(directory / "venv")
    python, sociolab = directory / "venv/bin/python", directory / "venv/bin/sociolab"
    if shutil.which("uv"):
        install = "uv", "pip", "install", "--compile-bytecode", "--python", python
    else:
        install = sys.executable, "-m", "pip", "--python", python, "install"
    run_command(*install, "-q", "-c", CHECKOUT / "requirements.lock", *directory.glob("*.whl"))

    run_command(sociolab, "notebooks", "copies")
    notebooks = sorted(path.name for path in CHECKOUT.glob("notebooks/*.ipynb"))
    assert sorted(path.name for path in (directory / "copies").iterdir()) == notebooks

    page = (CHECKOUT / "docs/recommend.md").read_text(encoding="utf-8")
    environment["PATH"] = f"{sociolab.parent}{os.pathsep}{environment['PATH']}"
    run_command("sh", "-ec", re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0])
    with open(directory / "lists.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["user"] for row in rows} == {"ann", "bob", "cy", "dee", "eve"}
    assert all(row["reason"] and row["title"] for row in rows)

    run_command(python, "-c", MAKE_FILES)
    ratings = ["--ratings", "my ratings.csv", "--friends", "friends.parquet"]
    run_command(sociolab, "reproduce", "--quick", *ratings, "--profiles", "profiles.jsonl", "--out", "out")
    assert sorted(path.name for path in directory.glob("out/*/*.ipynb")) == notebooks
    report = (directory / "out/report.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("my ratings", "profiles.jsonl", "<dd>", "<img"))
    print("The wheel works.")
