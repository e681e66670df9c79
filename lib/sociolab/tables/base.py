"""The types that all readers share: a table's schema, a block of text rows, and errors."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

type ColumnOverrides = Mapping[str, str | int | None] | None

TEXT = pa.large_string()
METADATA_LINE = 0  # The line number of column names that are not a row of the file, as in Parquet.


class TableError(ValueError):
    """An invalid or ambiguous table, optionally with the line number of the problem."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line

    def format_message(self, table_name: str) -> str:
        """Return the message, prefixed with the table's name and the line number."""
        return f"{table_name}, line {self.line}: {self}" if self.line else f"{table_name}: {self}"


class EmptyTableError(TableError):
    """A header without data rows."""

    def __init__(self) -> None:
        super().__init__("it has no rows of data.")


@dataclass(frozen=True)
class TableSchema:
    """The columns to read, and the user's options for reading them.

    Parameters
    ----------
    aliases : mapping of str to sequence of str
        Each column's name and its other accepted headings.
    required, id_columns : sequence of str
        The columns that must exist, and those that hold ids.
    max_rows : int
        The row limit of a file.
    number_column : str, optional
        The column that holds numbers.
    is_graph : bool
        Whether rows are links, so that the id columns are interchangeable and a file may have no rows.
    option_prefix : str
        The prefix of option names in error messages, such as ``"rating-"``.
    has_python_option : bool
        Whether a Python keyword corresponds to the command's option for choosing a column.
    overrides : mapping of str to str, int or None
        The user's choice for a column: a heading, a position from 0, or None for no column.
    encoding, decimal : str, optional
        The text encoding and the decimal separator. By default they are inferred.
    lists : bool
        Whether each row holds one id followed by a list of ids.
    """

    aliases: Mapping[str, Sequence[str]]
    required: Sequence[str]
    max_rows: int
    id_columns: Sequence[str] = ()
    number_column: str | None = None
    is_graph: bool = False
    option_prefix: str = ""
    has_python_option: bool = True
    overrides: Mapping[str, str | int | None] = field(default_factory=dict)
    encoding: str | None = None
    decimal: str | None = None
    lists: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        overrides = {}
        for name, column in (self.overrides or {}).items():
            if name not in self.aliases:
                raise ValueError(f"Unknown column {name!r}; expected one of {', '.join(self.aliases)}.")
            if isinstance(column, str):  # As typed on a command line.
                column = int(column) if column.isdecimal() else column or None
            overrides[name] = column
        object.__setattr__(self, "overrides", overrides)

    def make_column_error(self, problem: str, name: str, hint: str = "") -> TableError:
        """Return an error that names the option for choosing the column ``name``."""
        choices = "a heading, or a position from 0"
        if name not in self.required:
            choices += f", or {name}= for none"
        option = f"--{self.option_prefix}column {name}=COLUMN ({choices})"
        keyword = f"{self.option_prefix}columns".replace("-", "_")
        if self.has_python_option:
            option += f"; in Python, {keyword}={{{name!r}: ...}}"
        return TableError(f"{problem}. Pass {option}.{hint}")

    def format_lists_hint(self) -> str:
        """Return the sentence that names the option for adjacency lists and list cells."""
        if not (self.id_columns and self.number_column):
            return ""
        option = f"{self.option_prefix}lists"
        keyword = option.replace("-", "_")
        return f" If each row holds a user and a list of ids, pass --{option} (in Python, {keyword}=True)."

    def check_row_count(self, row_count: int) -> None:
        """Raise TableError if ``row_count`` exceeds ``max_rows``."""
        if row_count > self.max_rows:
            raise TableError(f"it has more than {self.max_rows:,} rows, which is the limit.")


@dataclass
class Block:
    """Each row's line number and cell count, and a function from a column index to its stripped text."""

    lines: np.ndarray
    widths: np.ndarray
    get_column: Callable[[int], pa.Array]
    is_space_separated: bool = False

    @classmethod
    def from_rows(cls, rows: list[list[str]], lines: Sequence[int]) -> Self:
        """Build a block from rows of any lengths; cells past a row's end are empty."""
        lists = pa.array(rows, pa.list_(TEXT))
        offsets = lists.offsets.to_numpy()
        widths = np.diff(offsets)

        def get_column(index: int) -> pa.Array:
            indices = pa.array(offsets[:-1] + index, mask=widths <= index)
            return pc.utf8_trim_whitespace(lists.values.take(indices).fill_null(""))

        return cls(np.asarray(lines, np.int64), widths, get_column)

    @classmethod
    def from_arrow(cls, table: pa.Table | pa.RecordBatch, first_line: int) -> Self:
        """Build a block from typed columns, which are cast to text on demand."""
        lines = np.arange(first_line, first_line + len(table))
        return cls(lines, np.full(len(table), table.num_columns), lambda index: _cast_to_text(table[index]))


def _cast_to_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_nested(column.type):
        return pa.array(map(format_cell, column.to_pylist()), TEXT)
    if pa.types.is_floating(column.type):
        digit_count = 7 if column.type == pa.float32() else 15
        encoded = column.dictionary_encode()
        distinct = [format_cell(value, digit_count) for value in encoded.dictionary.to_pylist()]
        column = pa.array(distinct, TEXT).take(encoded.indices)
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"), safe=False)
    return pc.utf8_trim_whitespace(column.cast(TEXT).fill_null(""))


def format_cell(value: Any, digit_count: int = 15) -> str:
    """Format a typed cell. An exponent marks a float with more than ``digit_count`` digits as rounded."""
    if isinstance(value, list | dict):
        return encode_json(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value) if abs(value) <= 10**digit_count else f"{value:.{digit_count - 1}e}"
    if value is None or value != value:  # NaN and NaT differ from themselves.
        return ""
    return str(value).encode(errors="replace").decode()  # JSON can hold an unpaired surrogate.


def encode_json(value: Any) -> str:
    """Return a list or dict as compact JSON."""
    try:
        return orjson.dumps(value, default=str).decode()
    except orjson.JSONEncodeError:  # An unpaired surrogate needs an escape, and orjson has no big integers.
        return json.dumps(value, default=str)
