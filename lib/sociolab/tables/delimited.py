"""Split delimited text into rows: with pyarrow if a block is regular, otherwise with ``csv``."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise, product
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sociolab.tables.base import TEXT, Block, TableError, TableSchema
from sociolab.tables.columns import MAX_TITLE_ROWS, NUMBER, Cells, count_required_headings

BLOCK_SIZE = 1 << 22
MAX_LINE_LENGTH = 1 << 24
SAMPLE_LINES = 200
SEPARATORS = ("\t", "::", ";", "|", ",", " ")  # In increasing likelihood of occurring inside a cell.
UNIT_SEPARATOR = "\x1f"  # Replaces "::", because both parsers need a single character.
DECIMAL_COMMA_ROW = re.compile(r"[^\s,;|]+ +[^\s,;|]+ +-?\d+,\d+( |$)")  # Such as "1 2 3,5".


def read_delimited(file: TextIO, schema: TableSchema) -> Iterator[Block]:
    """Yield the blocks of a text file. The first is small, since titles make it irregular."""
    csv.field_size_limit(MAX_LINE_LENGTH)
    text = _read_lines(file, BLOCK_SIZE // 16)
    separator, header_width = _detect_separator(text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES], schema)
    is_adjacency_list = schema.lists and header_width <= 2
    delimiter = UNIT_SEPARATOR if separator == "::" else separator
    line = 1
    while text:
        text = _collapse_spaces(text) if separator == " " else text.replace(separator, delimiter)
        block = None if is_adjacency_list else _parse_regular(text, delimiter, line)
        if block:
            line += len(block.lines)
        else:
            rows, lines = _parse_irregular(text, file, delimiter, line, schema)
            line = lines.pop()
            block = Block.from_rows(join_list_cells(rows) if is_adjacency_list else rows, lines)
        block.is_space_separated = separator == " "
        yield block
        text = _read_lines(file, BLOCK_SIZE)


def join_list_cells(rows: list[Cells]) -> list[Cells]:
    """Join the cells after each row's first into one list cell."""
    return [[row[0].removesuffix(":"), ",".join(filter(None, row[1:]))] if row else [] for row in rows]


def _collapse_spaces(text: str) -> str:
    """Strip each line, and replace each run of spaces and tabs with one space."""
    return pc.replace_substring_regex(text.replace("\t", " "), "(?m)^ +| +$|( ) +", r"\1").as_py()


def _read_lines(file: TextIO, size: int) -> str:
    """Read ``size`` characters and the rest of the last line."""
    text = file.read(size)
    remainder = file.readline(MAX_LINE_LENGTH)
    if len(remainder) == MAX_LINE_LENGTH:
        raise TableError(f"it has a line of more than {MAX_LINE_LENGTH:,} characters, which is the limit.")
    return text + remainder


def _detect_separator(lines: list[str], schema: TableSchema) -> tuple[str, int]:
    """Return the separator of a known header and that header's width, or the commonest separator and 0."""
    lines = [line.strip(" ")[:10_000] for line in lines if line.strip()]
    for separator, (line, next_line) in product(SEPARATORS, pairwise(lines[:MAX_TITLE_ROWS])):
        is_title = separator == " " and (" " not in next_line or re.search(r"[\t;|]|,\D", line))
        if not is_title and count_required_headings(line.split(separator), schema) >= 2:
            return separator, len(line.lstrip("#% ").split(separator))
    data_lines = [line for line in lines if not line.startswith(("# ", "% "))]
    separator = _sniff_separator(data_lines[-20:])
    is_part_of_id = separator == " " and len(schema.id_columns) == 1  # Such a table may have one column.
    return "," if is_part_of_id else separator, 0


def _sniff_separator(lines: list[str]) -> str:
    """Return the separator that ``csv.Sniffer`` finds in the most lines, or a comma."""
    sniffer = csv.Sniffer()
    sniffer.preferred = [separator[0] for separator in SEPARATORS]
    counts = Counter({",": 0})
    for line in lines:
        candidates = "".join(separator[0] for separator in SEPARATORS if separator in line)
        if DECIMAL_COMMA_ROW.match(line):
            candidates = " "
        with suppress(csv.Error):
            counts[sniffer.sniff(line[:500], candidates).delimiter] += 1
    delimiter = max(counts, key=counts.__getitem__)
    return "::" if delimiter == ":" else delimiter


def _parse_regular(text: str, delimiter: str, first_line: int) -> Block | None:
    """Parse a block in which each line is a row of the same width; otherwise return None."""
    # A cell is either quoted on one line or free of quotes. pyarrow would accept other quoting silently.
    cell_pattern = f'("([^"\n]|"")*"|[^"\n{delimiter}]*)'
    block_pattern = f"^({cell_pattern}[{delimiter}\n])*{cell_pattern}$"
    if '"' in text and not pc.match_substring_regex(text, block_pattern).as_py():
        return None
    first_row = next(csv.reader([text.partition("\n")[0]], delimiter=delimiter))
    names = [str(index) for index in range(max(len(first_row), 1))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=8 * MAX_LINE_LENGTH),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    return Block.from_arrow(table, first_line)


def _parse_irregular(
    text: str, file: TextIO, delimiter: str, first_line: int, schema: TableSchema
) -> tuple[list[Cells], list[int]]:
    """Return the rows, and the line of each and of the next block. A quoted cell may continue in ``file``."""
    texts = list(io.StringIO(text))
    # Tab-separated files are often written without quoting, so a quote may be an ordinary character.
    delimiter_counts = {line.count(delimiter) for line in texts if line.strip()}
    if delimiter in ("\t", UNIT_SEPARATOR) and schema.id_columns and len(delimiter_counts) == 1:
        rows = [_split_line(line, delimiter) for line in texts]
        return rows, list(range(first_line, first_line + len(rows) + 1))
    reader = csv.reader(chain(texts, file), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    lines = [first_line]
    try:
        while reader.line_num < len(texts):
            start = reader.line_num
            rows.append(next(reader))
            is_multiline = reader.line_num > start + 1
            if is_multiline and _are_complete_rows(texts[start : reader.line_num], delimiter):
                raise csv.Error("A stray quote joins several rows.")
            lines.append(first_line + reader.line_num)
    except csv.Error:
        advice = 'Put the whole cell in quotes, and write each quote inside it as "".'
        raise TableError(
            f"a cell opens a quote that does not close at its end. {advice}", lines[-1]
        ) from None
    return rows, lines


def _are_complete_rows(lines: list[str], delimiter: str) -> bool:
    """Return whether the lines of one quoted record are rows with numbers in the same columns."""
    masks = [[bool(NUMBER.fullmatch(cell.strip())) for cell in line.split(delimiter)] for line in lines]
    if len(masks) < 2 or any(mask != masks[0] for mask in masks):
        return False
    # Without numbers, only three or more lines of three or more cells are unlikely to be one text.
    return any(masks[0]) or (len(masks) > 2 and len(masks[0]) > 2)


def _split_line(line: str, delimiter: str) -> Cells:
    """Split one line. If its quotes are not valid CSV quoting, they are ordinary characters."""
    try:
        return next(csv.reader([line], delimiter=delimiter, strict=True))
    except csv.Error:
        return line.split(delimiter)
