"""Read the columns of a schema from a file, or select them from a frame."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from gzip import BadGzipFile
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from sociolab._files import require_file
from sociolab.tables import columns, values
from sociolab.tables.base import METADATA_LINE, Block, EmptyTableError, TableError, TableSchema
from sociolab.tables.columns import MAX_CATEGORIES, MAX_COLUMNS, Cells
from sociolab.tables.formats import open_blocks

SAMPLE_ROWS = 1000
PARSE_ERRORS = (ValueError, SyntaxError, EOFError, zlib.error, BadGzipFile, zipfile.BadZipFile, CalamineError)


def read_table(path: str | Path, schema: TableSchema) -> pd.DataFrame:
    """Read the columns of ``schema`` from a file in any supported format.

    Parameters
    ----------
    path : str or Path
        The file. Its format is identified from its contents.
    schema : TableSchema
        The columns to read. If it has no id columns, unused columns are kept under their own headings.

    Returns
    -------
    DataFrame
        Indexed by line number, with ``attrs["source"]`` for `describe_source`.
    """
    try:
        blocks, encoding = open_blocks(require_file(path), schema)
        table = _parse_blocks(blocks, schema)
    except TableError as error:
        if not (isinstance(error, EmptyTableError) and schema.is_graph):
            raise ValueError(error.format_message(str(path))) from None
        table = pd.DataFrame(columns=list(schema.required))
        table.attrs["source"] = {"used": {name: name for name in schema.required}, "unused": []}
    except (UnicodeError, LookupError) as error:
        advice = "Pass its encoding with --encoding (in Python, encoding=)."
        raise ValueError(f"{path}: {error}. {advice}") from error
    except PARSE_ERRORS as error:
        raise ValueError(f"{path} is damaged, or is not a table in a supported format ({error}).") from error
    table.attrs["source"] |= {"name": Path(path).name, "encoding": encoding}
    pa.default_memory_pool().release_unused()
    return table


def select_columns(frame: pd.DataFrame, schema: TableSchema, name: str) -> pd.DataFrame:
    """Match a frame's columns to ``schema`` as `read_table` matches a file's.

    Parameters
    ----------
    frame : DataFrame
        The table. A column that has exactly a schema column's name is that column.
    schema : TableSchema
        The columns to select. If it has no id columns, unused columns are kept.
    name : str
        The table's name in error messages.
    """
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"{name} must be a pandas DataFrame, not {type(frame).__name__}.")
    header = [] if pd.api.types.is_integer_dtype(frame.columns) else list(map(str, frame.columns))
    samples: list[Cells] = [[] for _ in header]
    if schema.id_columns or not header:  # Otherwise the headings alone decide.
        samples = [column.dropna().astype(str).tolist() for _, column in frame.head(SAMPLE_ROWS).items()]
    inferred = ["event", *schema.overrides.values()]  # A column named "event" may hold the items.
    exact_names = {key: key for key in schema.aliases if key in header and key not in inferred}
    try:
        overrides = {**exact_names, **schema.overrides}
        indices = columns.match_columns(header, samples, replace(schema, overrides=overrides))
        layout = _Layout(header, samples, indices)
        for index in layout.find_columns_to_check(schema):
            distinct = pa.array(frame.iloc[:, index].dropna().drop_duplicates().astype(str))
            layout.check_unused_column(distinct, index, schema)
    except TableError as error:
        raise ValueError(error.format_message(name)) from None

    source = layout.summarize() | {"name": name}
    if schema.id_columns:
        table = frame.iloc[:, list(indices.values())].set_axis(list(indices), axis=1)
        table.attrs["source"] = source
    else:
        names = {index: key for key, index in indices.items()}
        table = frame.set_axis([names.get(index, key) for index, key in enumerate(frame.columns)], axis=1)
        table.attrs["source"] = frame.attrs.get("source", source)
    return table


def describe_source(source: dict[str, Any]) -> str:
    """Return a sentence that names a table's encoding and its used and unused columns.

    Parameters
    ----------
    source : dict
        The ``attrs["source"]`` of a table, with the keys name, encoding, used and unused.
    """
    encoding = f" ({source['encoding']})" if source["encoding"] else ""
    used = ", ".join(f"{name} = {heading!r}" for name, heading in source["used"].items())
    unused = ", ".join(map(repr, source["unused"])) or "none"
    return f"{source['name']}{encoding}: used {used}; unused: {unused}."


@dataclass
class _Layout:
    """A table's header, each column's first cells, each schema column's index, and the first data line."""

    header: Cells
    samples: list[Cells]
    indices: dict[str, int]
    first_line: int = 1

    def get_label(self, index: int) -> str | int:
        return self.header[index] if self.header else index

    def find_unused_columns(self) -> list[int]:
        return [index for index in range(len(self.samples)) if index not in self.indices.values()]

    def summarize(self) -> dict[str, Any]:
        used = {name: self.get_label(index) for name, index in self.indices.items()}
        return {
            "encoding": None,
            "used": used,
            "unused": list(map(self.get_label, self.find_unused_columns())),
        }

    def find_columns_to_check(self, schema: TableSchema) -> list[int]:
        """Return the unused columns that could change the meaning of a number column that was inferred."""
        if not schema.number_column or schema.number_column in schema.overrides:
            return []
        unused = self.find_unused_columns()
        if schema.number_column not in self.indices:
            return unused
        return [index for index in unused if len(set(self.samples[index])) < MAX_CATEGORIES]

    def check_unused_column(self, column: pa.Array, index: int, schema: TableSchema) -> None:
        has_numbers = schema.number_column in self.indices
        columns.check_unused_column(column, str(self.get_label(index)), has_numbers, schema)


def _infer_layout(blocks: list[Block], schema: TableSchema) -> _Layout:
    sample = dict(islice(chain.from_iterable(map(_sample_rows, blocks)), SAMPLE_ROWS))
    if not sample:
        raise TableError("it is empty.")
    rows = list(sample.values())
    start, header = (1, rows[0]) if METADATA_LINE in sample else columns.find_header(rows, schema)
    if start == len(rows):
        raise EmptyTableError
    width = len(header) or columns.get_modal_width(rows[start:])
    samples = columns.transpose(rows[start:])[:width]
    samples += [[] for _ in range(width - len(samples))]
    indices = columns.match_columns(header, samples, schema)
    return _Layout(header, samples, indices, first_line=list(sample)[start])


def _sample_rows(block: Block) -> Iterator[tuple[int, Cells]]:
    """Yield the first non-empty rows with their line numbers, without trailing empty cells."""
    width = block.widths[:SAMPLE_ROWS].max()
    if width > MAX_COLUMNS:
        raise TableError(f"it has more than {MAX_COLUMNS:,} columns, which is the limit.")
    cells = [block.get_column(index)[:SAMPLE_ROWS].to_pylist() for index in range(width)]
    for line, *row in zip(block.lines[:SAMPLE_ROWS].tolist(), *cells, strict=True):
        while row and not row[-1]:
            row.pop()
        if row:
            yield line, row


def _get_output_indices(layout: _Layout, schema: TableSchema) -> dict[str, int]:
    """Return the index of each column to read. A schema without id columns keeps the unused ones too."""
    indices = dict(layout.indices)
    if schema.id_columns or not layout.header:
        return indices
    default_schema = replace(schema, overrides={})
    absent_names = [name for name in schema.aliases if name not in indices]
    for index in layout.find_unused_columns():
        heading = layout.header[index]
        # A column that the user excluded is renamed, so that `select_columns` does not match it later.
        is_alias = any(columns.find_headings(name, [heading], default_schema) for name in absent_names)
        if heading:
            indices[f"{heading} ({index})" if is_alias or heading in indices else heading] = index
    return indices


def _parse_blocks(blocks: Iterator[Block], schema: TableSchema) -> pd.DataFrame:
    first_blocks = list(islice(blocks, 2))  # The first may hold only the header.
    layout = _infer_layout(first_blocks, schema)
    indices = _get_output_indices(layout, schema)
    indices_to_check = layout.find_columns_to_check(schema)
    chunks = defaultdict(list)
    line_chunks = []
    for block in chain(first_blocks, blocks):
        cells = {index: block.get_column(index) for index in indices.values()}
        is_data = _find_data_rows(block, cells, layout)
        _check_row_widths(block, is_data, layout, schema)
        lines = block.lines[is_data]
        if not len(lines):
            continue
        is_contiguous = lines[-1] - lines[0] == len(lines) - 1
        line_chunks.append(pd.RangeIndex(lines[0], lines[-1] + 1) if is_contiguous else pd.Index(lines))
        schema.check_row_count(sum(map(len, line_chunks)))
        for index in indices_to_check:
            layout.check_unused_column(block.get_column(index).filter(is_data), index, schema)
        for name, index in indices.items():
            column = cells[index] if is_data.all() else cells[index].filter(is_data)
            chunks[name].append(_parse_chunk(column, lines, name, schema))
    if not line_chunks:
        raise EmptyTableError

    line_index = line_chunks[0].append(line_chunks[1:]).rename("line")
    joined: dict[str, Any] = {}
    for name, index in indices.items():
        pa.default_memory_pool().release_unused()
        if name in schema.id_columns:
            has_plural_heading = str(layout.get_label(index)).endswith("s")
            may_be_lists = name == schema.id_columns[-1] and (schema.lists or has_plural_heading)
            joined[name] = values.parse_ids(chunks.pop(name), line_index, name, may_be_lists)
        elif name == "event" and schema.id_columns:
            joined[name] = pa.chunked_array(chunks.pop(name)).to_pandas()
        else:
            joined[name] = pd.concat(chunks.pop(name), ignore_index=True)
    table = pd.DataFrame(joined, copy=False)
    table.index = line_index
    table.attrs["source"] = layout.summarize()
    return table


def _find_data_rows(block: Block, cells: dict[int, pa.Array], layout: _Layout) -> np.ndarray:
    """Return a mask of the rows that are not titles, comments, repeated headers or empty."""
    is_empty = np.all([_equals(column, "") for column in cells.values()], axis=0)
    is_data = (block.lines >= layout.first_line) & ~is_empty
    if layout.header:
        is_data &= ~np.all([_equals(column, layout.header[index]) for index, column in cells.items()], axis=0)
    if block.is_space_separated and 0 in cells:
        is_data &= ~(_equals(cells[0], "#") | _equals(cells[0], "%"))
    return is_data


def _check_row_widths(block: Block, is_data: np.ndarray, layout: _Layout, schema: TableSchema) -> None:
    """Reject a data row with extra cells, or a short row in which any cell could be the missing one."""
    width = len(layout.samples)
    may_omit_last_cells = layout.header and not block.is_space_separated
    min_width = min(width, 2) if may_omit_last_cells else width
    is_ragged = is_data & (block.widths < min_width)
    max_width = block.widths[is_data].max(initial=0)
    for index in range(width, min(max_width, MAX_COLUMNS + 1)):
        is_ragged |= is_data & ~_equals(block.get_column(index), "")
    if is_ragged.any():
        row = is_ragged.argmax()
        hint = "" if layout.header and width > 2 else schema.format_lists_hint()
        problem = f"it has {block.widths[row]} cells, but the table has {width} columns.{hint}"
        raise TableError(problem, block.lines[row])


def _equals(column: pa.Array, text: str) -> np.ndarray:
    return pc.equal(column, text).to_numpy(zero_copy_only=False)


def _parse_chunk(column: pa.Array, lines: np.ndarray, name: str, schema: TableSchema) -> Any:
    """Convert one block's cells of the column ``name`` to a compact type."""
    if name in schema.id_columns:
        return values.compress_ids(column)
    if name == schema.number_column:
        return pd.Series(values.parse_numbers(column, name, lines, schema.decimal))
    if name == "timestamp" and schema.id_columns:
        return values.compress_timestamps(column)
    if name == "event" and schema.id_columns:
        return column.dictionary_encode()
    return column.to_pandas()
