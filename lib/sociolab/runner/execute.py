"""Execute notebooks with papermill, in the interpreter that runs this code."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from papermill.translators import translate_parameters

from sociolab.runner.kernel import ForkingKernelManager
from sociolab.runner.report import name_exported_files

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
logging.getLogger("papermill").addHandler(logging.NullHandler())  # NotebookError reports failures.


class NotebookError(ChildProcessError):
    """A cell raised an exception, or the kernel died."""


class UnsupportedDataError(NotebookError):
    """A notebook needs ratings, and the data has only interactions."""


def execute_notebook(
    source: Path,
    parameters: dict[str, Any],
    output_directory: Path,
    on_cell_executed: Callable[[], Any] = lambda: None,
) -> NotebookNode:
    """Run a notebook, and save it in ``output_directory`` with its tables and figures, also when it fails."""
    target = output_directory / source.name
    notebook = nbformat.read(source, as_version=4)
    notebook.metadata.kernelspec = KERNEL
    try:
        notebook = papermill.execute_notebook(
            notebook,
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill formats paths.
            parameters | {"results": str(output_directory)},
            progress_bar=False,
            request_save_on_cell_execute=False,
            start_timeout=300,
            iopub_timeout=300,
            shutdown_kernel="immediate",
            kernel_manager_class=ForkingKernelManager,
            on_cell_executed=lambda **_: on_cell_executed(),
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "NoRatingsError":
            raise UnsupportedDataError(f"{source.stem} was skipped: {error.evalue}") from None
        raise NotebookError(f"{source.stem} failed: {error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise NotebookError(f"{source.stem} failed: its kernel died, perhaps for lack of memory.") from None
    _merge_printed_text(notebook)
    name_exported_files(notebook.cells, output_directory)
    nbformat.write(_remove_run_metadata(notebook, parameters), target)
    return notebook


def _merge_printed_text(notebook: NotebookNode) -> None:
    """Join consecutive stdout outputs, which the kernel splits wherever it happens to flush."""
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        outputs: list[NotebookNode] = []
        for output in cell.outputs:
            if outputs and outputs[-1].get("name") == output.get("name") == "stdout":
                outputs[-1].text += output.text
            else:
                outputs.append(output)
        cell.outputs = outputs


def _remove_run_metadata(notebook: NotebookNode, parameters: dict[str, Any]) -> NotebookNode:
    """Remove what differs between executions: timings and the output directory."""
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    cells = []
    for cell in notebook.cells:
        tags = cell.metadata.get("tags")
        if tags == ["injected-parameters"]:
            if not parameters:
                continue
            cell.id = "injected"
            cell.source = translate_parameters("python3", "python", parameters)
        cell.metadata = {"tags": tags} if tags else {}
        cells.append(cell)
    code_cells = [cell for cell in cells if cell.cell_type == "code"]
    for count, cell in enumerate(code_cells, start=1):
        cell.execution_count = count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    notebook.cells = cells
    return notebook
