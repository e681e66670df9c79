"""Decide which notebooks run, on which data and with which parameters."""

import ast
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sociolab import datasets
from sociolab._files import NOTEBOOK_DIRECTORY, hash_file, hash_json, hash_library
from sociolab.datasets.files import DownloadError, fetch_datasets

# The notebook parameter that names each study's data sets, and that study's simulator.
SIMULATORS = {"dataset": "simulated", "benchmarks": "simulated-profiles"}
RESERVED_PARAMETERS = {*SIMULATORS, "files", "results"}


@dataclass
class Study:
    """The data for the notebooks of one paper: named data sets, or the user's files."""

    parameter_name: str  # The notebooks that declare this parameter belong to the study.
    dataset_names: list[str]
    files: dict[str, Any] = field(default_factory=dict)  # The keyword arguments of the study's reader.
    checksums: dict[str, str] = field(default_factory=dict)
    fallback_reason: str = ""  # Why the simulator replaced the default data, if it did.

    @property
    def parameters(self) -> dict[str, Any]:
        """The notebook parameters that select this data."""
        if self.files:
            return {"files": self.files}
        names = self.dataset_names[0] if self.parameter_name == "dataset" else self.dataset_names
        # An empty ``files`` overrides any value that was saved in the notebook.
        parameters: dict[str, Any] = {self.parameter_name: names, "files": {}}
        if self.fallback_reason:
            parameters["quick"] = True
        return parameters

    @property
    def label(self) -> str:
        """A short name for the data, for use in a directory name."""
        if self.files:
            path = self.files.get("ratings") or self.files["path"]
            return Path(path).name.split(".")[0]
        if self.dataset_names == list(datasets.PROFILES):
            return "benchmarks"
        return "+".join(self.dataset_names)

    def fetch_data(self, *, allow_fallback: bool) -> None:
        """Download and verify the data. If that fails and ``allow_fallback`` is set, use the simulator."""
        try:
            self.checksums = fetch_datasets(self.dataset_names)
        except DownloadError as error:
            if not allow_fallback:
                raise
            simulator = SIMULATORS[self.parameter_name]
            self.fallback_reason = (
                f"{', '.join(self.dataset_names)} could not be downloaded, so this is a quick run on "
                f"SIMULATED data ({simulator}), which says nothing about the paper. {error}"
            )
            self.dataset_names = [simulator]


@dataclass
class Job:
    """One notebook, its study, and the parameters that are passed to it."""

    notebook: Path
    parameters: dict[str, Any]
    study: Study | None = None

    @property
    def name(self) -> str:
        return self.notebook.stem

    def describe_inputs(self) -> dict[str, Any]:
        """Return the parameters, defaults included, and the checksums of the data and the code."""
        files = self.parameters.get("files", {})
        unused_names = {"results", *SIMULATORS} if files else {"results"}
        parameters = read_default_parameters(self.notebook) | self.parameters
        checksums = dict(self.study.checksums) if self.study else {}
        paths = [files.get("ratings"), files.get("friends"), files.get("path"), parameters.get("test_file")]
        checksums |= {path: hash_file(Path(path)) for path in paths if path}
        sources = ["".join(cell["source"]) for cell in read_cells(self.notebook)]
        return {
            "parameters": {name: value for name, value in parameters.items() if name not in unused_names},
            "data": checksums,
            "code": hash_json([sources, hash_library()]),
        }


def read_cells(notebook: Path) -> list[dict[str, Any]]:
    """Return a notebook's cells as JSON objects."""
    return json.loads(notebook.read_bytes())["cells"]


def read_default_parameters(notebook: Path) -> dict[str, Any]:
    """Return the assignments in the cell tagged "parameters". A non-literal stays source code."""
    defaults = {}
    for cell in read_cells(notebook):
        if "parameters" not in cell["metadata"].get("tags", ()):
            continue
        for statement in ast.parse("".join(cell["source"])).body:
            if isinstance(statement, ast.Assign):
                name = ast.unparse(statement.targets[0])
                try:
                    defaults[name] = ast.literal_eval(statement.value)
                except ValueError:
                    defaults[name] = ast.unparse(statement.value)
    return defaults


def list_study_notebooks(parameter_name: str) -> list[Path]:
    """Return the notebooks of the study whose data is named by the parameter ``parameter_name``."""
    notebooks = sorted(NOTEBOOK_DIRECTORY.glob("[0-9]*.ipynb"))
    return [path for path in notebooks if parameter_name in read_default_parameters(path)]


def select_studies(
    names: list[str], rating_files: dict[str, Any], profile_files: dict[str, Any]
) -> list[Study]:
    """Return the studies for which data sets are named or files are given."""
    rating_names = [*datasets.RATINGS, SIMULATORS["dataset"]]
    profile_names = [*datasets.PROFILES, SIMULATORS["benchmarks"]]
    ratings = Study("dataset", [], rating_files)
    profiles = Study("benchmarks", [], profile_files)
    for name in dict.fromkeys(names):
        if name in rating_names:
            ratings.dataset_names.append(name)
        elif name in profile_names:
            profiles.dataset_names.append(name)
        else:
            raise ValueError(
                f"Unknown data set {name!r}. Choose from: {', '.join(rating_names + profile_names)}."
            )
    if len(ratings.dataset_names) > 1 or (ratings.dataset_names and rating_files):
        raise ValueError("A run takes one set of ratings: name one data set, or give files.")
    if profiles.dataset_names and profile_files:
        raise ValueError("Name profile benchmarks or give a file of profiles, not both.")
    return [study for study in (ratings, profiles) if study.dataset_names or study.files]


def get_default_studies() -> list[Study]:
    """Return both studies on their default data."""
    return [Study("dataset", ["douban"]), Study("benchmarks", list(datasets.PROFILES))]


def plan_jobs(studies: list[Study], parameters: dict[str, Any], prefixes: list[str]) -> list[Job]:
    """Return a job for each notebook of ``studies`` whose name starts with one of ``prefixes``, if any.

    Each notebook receives the parameters that it declares. A parameter that none declares is an error.
    """
    prefixes = prefixes or [""]
    jobs = []
    declared_names: set[str] = set()
    for notebook in sorted(NOTEBOOK_DIRECTORY.glob("[0-9]*.ipynb")):
        defaults = read_default_parameters(notebook)
        study = next((study for study in studies if study.parameter_name in defaults), None)
        # The index notebook belongs to no study, and runs only when both do.
        is_selected = study is not None or len(studies) == len(SIMULATORS)
        if not is_selected or not notebook.name.startswith(tuple(prefixes)):
            continue
        _check_types(parameters, defaults)
        available = study.parameters | parameters if study else parameters
        jobs.append(Job(notebook, {name: available[name] for name in available if name in defaults}, study))
        declared_names |= defaults.keys() - RESERVED_PARAMETERS

    for prefix in prefixes:
        if not any(job.name.startswith(prefix) for job in jobs):
            raise ValueError(f"No notebook of this run has a name that starts with {prefix!r}.")
    for name in parameters:
        if name not in declared_names and name != "quick":
            choices = ", ".join(sorted(declared_names)) or "none"
            raise ValueError(f"No notebook of this run takes the parameter {name!r}. They take: {choices}.")
    return jobs


def _check_types(parameters: dict[str, Any], defaults: dict[str, Any]) -> None:
    for name, value in parameters.items():
        default = defaults.get(name)
        is_int_for_float = type(value) is int and type(default) is float
        if default is not None and type(value) is not type(default) and not is_int_for_float:
            raise ValueError(f"The parameter {name!r} takes a value like {default!r}, not {value!r}.")
