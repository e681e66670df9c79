"""Run the notebooks that are not cached, and collect all results in one directory."""

import json
import os
import platform
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from tqdm import tqdm

from sociolab._files import get_cache_directory, hash_json, is_writable
from sociolab.runner import store
from sociolab.runner.execute import NotebookError, UnsupportedDataError, execute_notebook
from sociolab.runner.kernel import stop_kernels
from sociolab.runner.plan import Job, Study, get_default_studies, plan_jobs, read_cells
from sociolab.runner.report import write_report

# The longest notebooks start first. 09 or 02 runs beside 04, so that 06 finds 04's kernels compiled.
START_ORDER = ("04", "09", "02", "06", "08", "05", "10")
QUICK_NOTE = (
    "This is a quick first look, with a shortened protocol and a sample of large data. "
    "Run without --quick before you rely on it."
)


def reproduce_studies(
    studies: list[Study],
    parameters: dict[str, Any],
    *,
    prefixes: list[str],
    output_directory: Path | None,
    cache_directory: Path,
    max_workers: int,
    command_line: str,
) -> Path:
    """Run the notebooks of ``studies``, or of both studies on their default data, and write the report.

    Return the output directory. Without ``output_directory``, it is named after the data.
    """
    uses_defaults = not studies
    studies = studies or get_default_studies()
    jobs = plan_jobs(studies, parameters, prefixes)  # Invalid options fail before any download.
    if output_directory is not None:
        require_writable(output_directory, "--out")
    used_studies = [study for study in studies if any(job.study is study for job in jobs)]
    notes = []
    for study in used_studies:
        study.fetch_data(allow_fallback=uses_defaults)
        if study.fallback_reason:
            _log_progress(study.fallback_reason)
            notes.append(study.fallback_reason)
    jobs = plan_jobs(studies, parameters, prefixes)  # A fallback changes the parameters.

    label = "+".join(study.label for study in used_studies) or "index"
    if output_directory is None or notes:
        suffix = "-quick" if parameters.get("quick") else ""
        output_directory = (output_directory or Path("results")) / f"{label}{suffix}"
    require_writable(output_directory, "--out")
    require_writable(cache_directory, "SOCIOLAB_CACHE")

    inputs = {job.name: job.describe_inputs() for job in jobs}
    entries = {name: cache_directory / hash_json([name, inputs[name], _get_versions()]) for name in inputs}
    skip_reasons = _run_jobs(jobs, entries, inputs, max_workers)
    for name, reason in skip_reasons.items():
        del inputs[name]
        notes.append(reason)
    if not inputs:
        raise ValueError("None of these notebooks supports the data.")
    if parameters.get("quick") or any(entry["parameters"].get("quick") for entry in inputs.values()):
        notes.append(QUICK_NOTE)
    record = {
        "subject": label.replace("+", ", "),
        "notes": notes,
        "command": command_line,
        "notebooks": inputs,
        "versions": _get_versions(),
    }

    def write_results(directory: Path) -> None:
        for name in inputs:
            shutil.copytree(entries[name] / "outputs", directory / name)
        (directory / store.RECORD_NAME).write_text(json.dumps(record, indent=1))
        write_report(directory, record)

    if archive_directory := store.publish_results(output_directory, write_results):
        _log_progress(f"The earlier results are now in {archive_directory}")
    return output_directory


@contextmanager
def use_run_cache() -> Iterator[None]:
    """Give the notebooks that start in this block a private, temporary directory for `share_results`."""
    with TemporaryDirectory(prefix="sociolab-", ignore_cleanup_errors=True) as directory:
        os.environ["SOCIOLAB_RUN_CACHE"] = directory
        try:
            yield
        finally:
            del os.environ["SOCIOLAB_RUN_CACHE"]


def require_writable(directory: Path, option: str) -> None:
    """Create ``directory``, or raise PermissionError that names the ``option`` which selects it."""
    if not is_writable(directory):
        raise PermissionError(
            f"The directory {directory.absolute()} is not writable. Set {option} to another."
        )


def _run_jobs(
    jobs: list[Job], entries: dict[str, Path], inputs: dict[str, Any], max_workers: int
) -> dict[str, str]:
    """Run the jobs that are not cached, and return the reason for each that was skipped.

    The first failure or KeyboardInterrupt stops all of them.
    """
    pending_jobs = []
    cell_count = 0
    priorities = {prefix: index for index, prefix in enumerate(START_ORDER)}
    for job in sorted(jobs, key=lambda job: priorities.get(job.name[:2], len(priorities))):
        if store.is_cached(entries[job.name]):
            _log_progress(f"{job.name}: unchanged, taken from the cache")
        else:
            pending_jobs.append(job)
            # papermill adds one cell with the parameters.
            cell_count += 1 + sum(cell["cell_type"] == "code" for cell in read_cells(job.notebook))

    progress_bar = tqdm(total=cell_count, unit="cell", leave=False, disable=None)
    with progress_bar, ThreadPoolExecutor(max_workers) as pool:
        futures = {
            job.name: pool.submit(_run_job, job, entries[job.name], inputs[job.name], progress_bar.update)
            for job in pending_jobs
        }
        try:
            for future in as_completed(futures.values()):
                future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            while running := [future for future in futures.values() if not future.done()]:
                stop_kernels()
                wait(running, timeout=0.5)
    return {name: reason for name, future in futures.items() if (reason := future.result())}


def _run_job(
    job: Job, entry: Path, inputs: dict[str, Any], on_cell_executed: Callable[[], Any]
) -> str | None:
    """Run ``job`` and cache its outputs in ``entry``. If it does not support the data, return the reason."""
    _log_progress(f"{job.name}: running")
    start = time.monotonic()
    with TemporaryDirectory(dir=entry.parent, ignore_cleanup_errors=True) as work_directory:
        outputs = Path(work_directory, "outputs")
        outputs.mkdir()
        try:
            execute_notebook(job.notebook, job.parameters, outputs, on_cell_executed)
        except UnsupportedDataError as error:
            _log_progress(str(error))
            return str(error)
        except NotebookError as error:
            if not (outputs / job.notebook.name).exists():
                raise
            path = _save_failed_notebook(outputs / job.notebook.name)
            raise NotebookError(f"{error}\nThe notebook, with the traceback, is {path}") from None
        if job.describe_inputs() != inputs:
            raise NotebookError(f"{job.name} failed: its data or code changed while it ran. Run it again.")
        store.add_to_cache(Path(work_directory), entry)
    _log_progress(f"{job.name}: done in {time.monotonic() - start:.0f} s")
    return None


def _save_failed_notebook(notebook: Path) -> Path:
    """Move a notebook, which may show the user's data, to a directory that only its owner can read."""
    parent = get_cache_directory() if is_writable(get_cache_directory()) else None
    notebook.chmod(0o600)
    return notebook.move_into(mkdtemp(prefix="failed-", dir=parent))


@cache
def _get_versions() -> dict[str, Any]:
    packages = {str(package.name).lower(): package.version for package in metadata.distributions()}
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": dict(sorted(packages.items())),
    }


def _log_progress(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
