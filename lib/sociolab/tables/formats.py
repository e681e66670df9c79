"""Identify a file's format from its contents, and read it into blocks with that format's library."""

import ast
import gzip
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any, TextIO

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineWorkbook
lazy import networkx as nx
lazy from scipy.io import mmread
lazy from scipy.sparse import coo_array

from sociolab.tables.base import METADATA_LINE, Block, TableError, TableSchema, format_cell
from sociolab.tables.columns import MAX_TITLE_ROWS, count_required_headings
from sociolab.tables.delimited import BLOCK_SIZE, join_list_cells, read_delimited

PARQUET_SIGNATURE = b"PAR1"
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
GZIP_SIGNATURE = b"\x1f\x8b"
BYTE_ORDER_MARK = "\ufeff"
CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1254", "cp932", "cp949", "gb18030")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", *CODE_PAGES)
# Western names fit other code pages about equally well.
ENCODING_PRIORS: dict[str | None, int] = {"Windows-1252": 2}
MAX_WORKBOOK_BYTES = 2 << 30
PARQUET_BATCH_ROWS = 1 << 17
JSON_BATCH_ROWS = 2000
WEIGHT_ATTRIBUTES = ("weight", "trust", "sign", "strength", "value")


def open_blocks(path: Path, schema: TableSchema) -> tuple[Iterator[Block], str | None]:
    """Return a file's blocks and, if it is text, its encoding."""
    with open(path, "rb") as file:
        signature = file.read(4)
    if signature == PARQUET_SIGNATURE:
        return _read_parquet(path, schema), None
    if signature in WORKBOOK_SIGNATURES:
        return _read_workbook(path, schema), None
    open_file: Any = gzip.open if signature.startswith(GZIP_SIGNATURE) else open
    with open_file(path, "rb") as file:
        sample = _scan_lines(file, schema)
    encoding = schema.encoding or _detect_encoding(sample)
    if not encoding:
        raise TableError("it is not a text, Excel or Parquet file.")
    return _read_text(open_file(path, "rt", encoding=encoding), schema), encoding


def _scan_lines(file: io.BufferedIOBase, schema: TableSchema) -> bytes:
    """Check the row limit before anything is parsed, and return the first lines that are not ASCII."""
    line_count = 0
    sample = b""
    while chunk := file.read(BLOCK_SIZE) + file.readline(BLOCK_SIZE):
        line_count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        schema.check_row_count(line_count - MAX_TITLE_ROWS)
        if len(sample) < chardet.DEFAULT_MAX_BYTES and not chunk.isascii():
            sample += b"".join(line for line in chunk.splitlines(keepends=True) if not line.isascii())
    return sample


def _detect_encoding(sample: bytes) -> str | None:
    """Return chardet's best encoding, with a prior for Windows-1252. chardet has no parameter for one."""
    results = chardet.detect_all(sample, ignore_threshold=True, include_encodings=ENCODINGS)
    best = max(results, key=lambda result: result["confidence"] * ENCODING_PRIORS.get(result["encoding"], 1))
    return best["encoding"]


def _read_text(file: TextIO, schema: TableSchema) -> Iterator[Block]:
    names = list(schema.aliases)
    with file:
        prefix = file.read(4096)
        file.seek(0)
        if prefix.startswith(BYTE_ORDER_MARK):
            file.read(1)
        prefix = prefix.lstrip(f"{BYTE_ORDER_MARK} \n")
        if re.match(r"\[\s*\{", prefix):
            yield from _read_json_records(enumerate(json.load(file), start=1))
        elif re.match(r'\{\s*"', prefix):
            yield from _read_json_records((line, text) for line, text in enumerate(file, 1) if text.strip())
        elif prefix.lower().startswith("%%matrixmarket"):
            yield from _convert_frame(_read_matrix_market(file.read(), names))
        elif prefix.startswith("<") and "<graphml" in prefix:
            yield from _convert_frame(convert_edges(_read_graphml(file), names))
        elif re.match(r"\S+ \S+ \{.*\}\n", prefix):
            yield from _convert_frame(convert_edges(_read_networkx_edges(file), names))
        else:
            yield from read_delimited(file, schema)


def _read_json_records(records: Iterable[tuple[int, Any]]) -> Iterator[Block]:
    """Read numbered JSON objects, parsed or as text. The header is the union of their keys."""
    keys: dict[str, None] = {}
    blocks = []
    for batch in batched(records, JSON_BATCH_ROWS, strict=False):
        objects = {}
        for line, record in batch:
            try:
                objects[line] = json.loads(record) if isinstance(record, str) else record
                keys |= dict.fromkeys(objects[line].keys())
            except ValueError, AttributeError, RecursionError:
                raise TableError("it is not a JSON object; JSON Lines has one on each line.", line) from None
        rows = [[format_cell(record.get(key)) for key in keys] for record in objects.values()]
        blocks.append(Block.from_rows(rows, list(objects)))
    yield Block.from_rows([list(keys)], [METADATA_LINE])
    while blocks:
        yield blocks.pop(0)  # Each block is freed once it is parsed.


def _read_workbook(path: Path, schema: TableSchema) -> Iterator[Block]:
    """Read the only non-empty sheet, or the one whose headings match best."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise TableError("it unpacks to more than 2 GiB, the limit for a workbook. Save it as CSV.")
    with open(path, "rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheets = {}
    heading_counts = {}
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        rows = [list(map(format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
        if rows:
            sheets[name] = rows
            heading_counts[name] = max(count_required_headings(row, schema) for row in rows[:MAX_TITLE_ROWS])
    if not sheets:
        raise TableError("it is empty.")
    best_count = max(heading_counts.values())
    best_names = [name for name in sheets if heading_counts[name] == best_count]
    if len(best_names) > 1:
        raise TableError(
            f"the table could be on any of the sheets {best_names}. Save the right one on its own."
        )
    rows = sheets[best_names[0]]
    if schema.lists and best_count < 2:
        rows = join_list_cells(rows)
    yield Block.from_rows(rows, range(1, len(rows) + 1))


def _read_parquet(path: Path, schema: TableSchema) -> Iterator[Block]:
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        schema.check_row_count(file.metadata.num_rows)
        yield Block.from_rows([file.schema_arrow.names], [METADATA_LINE])
        line = 1
        for batch in file.iter_batches(PARQUET_BATCH_ROWS):
            yield Block.from_arrow(batch, line)
            line += len(batch)


def _read_matrix_market(text: str, names: list[str]) -> pd.DataFrame:
    """Return the row and column numbers, from 1, and any values, under the first three ``names``."""
    matrix = coo_array(mmread(io.BytesIO(text.encode() + b"\n"), spmatrix=False))
    frame = pd.DataFrame({names[0]: matrix.row + 1, names[1]: matrix.col + 1})
    banner = text.lstrip().partition("\n")[0]
    if "pattern" not in banner.lower():
        frame[names[2]] = matrix.data
    return frame


def _read_graphml(file: TextIO) -> Iterator[tuple[Any, Any, dict]]:
    graph = nx.parse_graphml(file.read())
    defaults = graph.graph.get("edge_default", {})
    for source, target, attributes in graph.edges(data=True):
        yield source, target, defaults | attributes


def _read_networkx_edges(file: TextIO) -> Iterator[tuple[Any, Any, dict]]:
    """Read the output of ``networkx.write_edgelist``, whose own reader fails on NumPy scalars."""

    @cache
    def parse_attributes(text: str) -> dict:
        return ast.literal_eval(re.sub(r"np\.\w+", "", text))

    for line in filter(str.strip, file):
        source, target, attributes = line.split(maxsplit=2)
        yield source, target, parse_attributes(attributes)


def convert_edges(edges: Iterable[tuple[Any, Any, dict]], names: list[str]) -> pd.DataFrame:
    """Convert networkx edges to a frame whose endpoint columns are ``names[:2]``. A missing weight is 1."""
    frame = pd.DataFrame(edges, columns=[*names[:2], "attributes"])
    attributes = pd.DataFrame(frame.pop("attributes").tolist()).drop(columns=names[:2], errors="ignore")
    return frame.join(attributes.fillna(dict.fromkeys(WEIGHT_ATTRIBUTES, 1)))


def _convert_frame(frame: pd.DataFrame) -> Iterator[Block]:
    yield Block.from_rows([list(frame)], [METADATA_LINE])
    yield Block.from_arrow(pa.Table.from_pandas(frame, preserve_index=False), first_line=1)
