"""Write text and tables for a terminal, a spreadsheet or LaTeX, so that users' text stays text in each."""

import codecs
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy import pyarrow as pa
lazy from pyarrow import compute, csv, parquet
lazy from pylatexenc.latexencode import unicode_to_latex

from sociolab._files import write_atomically

DECIMALS = 4
# A spreadsheet evaluates a cell that starts like a formula. "-0.2", "+3%" and "-0.2 ± 0.1" are only numbers.
# Leading apostrophes match too, so that a reader can always remove exactly the one that write_csv added.
_FORMULA = re.compile(r"'*(?![+-][\d.,]+(e[+-]?\d+)?%?( [±\[(][-+\d.,%\]) ]+)?\Z)\s*[=+\-@]")
_ESCAPED_CATEGORIES = ("Cc", "Cf", "Cs")  # Unicode control, format and surrogate characters.
_JOINERS = "\u200c\u200d"  # Format characters that Persian and emoji need.


def escape_control_characters(text: object) -> str:
    """Return ``text`` on one line, with control, bidi and invisible characters as backslash escapes."""
    characters = []
    for character in " ".join(str(text).split()):
        needs_escape = unicodedata.category(character) in _ESCAPED_CATEGORIES and character not in _JOINERS
        characters.append(ascii(character)[1:-1] if needs_escape else character)
    return "".join(characters)


def escape_latex(value: Any) -> str:
    """Return a value as LaTeX text on one line. Floats are rounded to ``DECIMALS`` digits."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        text = "n/a"
    elif pd.api.types.is_float(value):
        text = f"{value:z.{DECIMALS}f}"
    else:
        text = " ".join(str(value).split())
    # The braces keep a leading [ or * from being parsed as an argument of the previous row's \\.
    return "{" + unicode_to_latex(text, unknown_char_warning=False) + "}"


def format_latex(frame: pd.DataFrame, bold_rows: Mapping[str, Any] | None = None) -> str:
    """Return a frame as a booktabs ``tabular``. ``bold_rows`` maps a column to its bold row, or to None."""
    has_index = _has_meaningful_index(frame)
    index_width = frame.index.nlevels if has_index else 0
    column_format = "l" * index_width + "r" * frame.shape[1]
    escaped = _map_text(frame, escape_latex)
    for column, row in (bold_rows or {}).items():
        if row is not None:
            cell = frame.index.get_loc(row), frame.columns.get_loc(column)
            escaped.iat[cell] = rf"\textbf{escaped.iat[cell]}"
    return escaped.to_latex(index=has_index, column_format=column_format, multirow=False)


def write_csv(frame: pd.DataFrame, path: str | Path, append: bool = False) -> None:
    """Write a frame for a spreadsheet. Text that would run as a formula gets a leading apostrophe."""
    escaped = _map_text(frame, escape_formula)
    with open(path, "a" if append else "w", encoding="utf-8-sig", newline="") as file:
        escaped.to_csv(file, header=not append, index=_has_meaningful_index(frame), lineterminator="\r\n")


def write_batches(frames: Iterator[pd.DataFrame], path: Path) -> None:
    """Write frames of one schema atomically, as Parquet or as CSV that is escaped as in `write_csv`."""
    tables: Iterator[pa.Table] = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first_table = next(tables)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        tables = chain([first_table], tables)
        if path.suffix.lower() == ".parquet":
            writer = parquet.ParquetWriter(file, first_table.schema)
        else:
            file.write(codecs.BOM_UTF8)
            schema = _escape_table(first_table[:0]).schema
            writer = csv.CSVWriter(file, schema, write_options=csv.WriteOptions(eol="\r\n"))
            tables = map(_escape_table, tables)
        with writer:
            for table in tables:
                writer.write_table(table)


def _escape_table(table: pa.Table) -> pa.Table:
    """Apply `escape_formula` to the headings, and to the cells that a vectorized search finds may need it."""
    columns = []
    for column in table.columns:
        if pa.types.is_large_string(column.type) or pa.types.is_string(column.type):
            column = column.combine_chunks()
            mask = compute.match_substring_regex(column, r"^[^\pL\pN]*[=+\-@]")
            escaped = pa.array(map(escape_formula, column.filter(mask).to_pylist()), column.type)
            column = compute.replace_with_mask(column, mask, escaped)
        columns.append(column)
    return pa.table(columns, names=list(map(escape_formula, table.column_names)))


def unescape_formulas(text: pd.Series) -> pd.Series:
    """Remove the apostrophes that ``write_csv`` added to the strings in ``text``."""
    is_quoted = text.str.startswith("'")
    unescaped = [value[1:] if _FORMULA.match(value) else value for value in text[is_quoted]]
    if not unescaped:
        return text
    text = text.copy()
    text[is_quoted] = unescaped
    return text


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _has_meaningful_index(frame: pd.DataFrame) -> bool:
    """Return whether the index holds more than row numbers."""
    return frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)


def _map_text(frame: pd.DataFrame, function: Callable[[Any], Any]) -> pd.DataFrame:
    """Apply ``function`` to the cells, to the row and column labels, and to the names of the axes."""

    def map_axis_name(name: Any) -> Any:
        return None if name is None else function(name)

    index_function = function if _has_meaningful_index(frame) else None
    frame = frame.astype(object).map(function).rename(index=index_function, columns=function)
    return frame.rename_axis(index=map_axis_name, columns=map_axis_name)
