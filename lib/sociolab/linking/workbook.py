"""Write classified profiles as an Excel workbook for review, with the riskiest rows first."""

import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from sociolab.export import escape_formula
from sociolab.linking.linker.corrections import KEY_COLUMNS, build_keys, describe_profile
from sociolab.linking.profiles import LABELS, REQUIRED

MAX_ROW_COUNT = 1_048_575  # Below the header.
MAX_CELL_LENGTH = 32_767  # In UTF-16 code units.
_FIRST_COLUMNS = pd.Index([*REQUIRED, "label", "predicted", "probability", "impostor_risk", "reasons"])
_NUMBER_FORMATS = {"probability": "0.00", "impostor_risk": "0.00", "followers": "#,##0"}
# A formula, a cell color, a second sheet, or a reference to comments or drawings.
_ANNOTATION = re.compile(rb'<f[ >]|patternType="solid"|<sheet [^>]*>\s*<sheet |<(legacyD|d)rawing ')


def check_limits(rows: pd.DataFrame) -> None:
    """Raise ``ValueError`` if a sheet cannot hold ``rows``, whose posts are serialized."""
    advice = "Give --out a .csv file instead."
    if len(rows) > MAX_ROW_COUNT:
        raise ValueError(f"An Excel sheet holds {MAX_ROW_COUNT:,} rows, not {len(rows):,}. {advice}")
    for name, column in rows.items():
        for index, value in enumerate(column.tolist()):
            if isinstance(value, str) and len(_escape_text(value).encode("utf-16-le")) > 2 * MAX_CELL_LENGTH:
                cell = f"The {name!r} cell of {describe_profile(rows, index)}"
                raise ValueError(f"{cell} exceeds Excel's {MAX_CELL_LENGTH:,} characters. {advice}")


def has_annotations(path: Path) -> bool:
    """Return whether ``path`` is a workbook with content that is lost when only its table is read."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(_ANNOTATION.search(archive.read(name)) for name in archive.namelist())


def write_workbook(rows: pd.DataFrame, path: Path, user_columns: Sequence[str]) -> None:
    """Write ``rows``, whose posts are serialized. Empty columns are omitted, except ``user_columns``."""
    check_limits(rows)
    rows = _sort_by_risk(rows).reindex(columns=_FIRST_COLUMNS.union(rows.columns, sort=False))
    rows = rows.astype(object).fillna("").replace({"posts": "[]"}, "")
    rows = rows.loc[:, (rows != "").any() | rows.columns.isin([*REQUIRED, "label", *user_columns])]
    buffer = io.BytesIO()
    with Workbook(buffer, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet("Profiles")
        sheet.add_write_handler(str, _write_text)
        for index, (name, column) in enumerate(rows.items()):
            width = max([len(name) + 4, 12, *(len(str(value)) + 2 for value in column.head(1000))])
            cell_format = workbook.add_format({"num_format": _NUMBER_FORMATS.get(name, "@")})
            sheet.set_column(index, index, min(width, 70 if name == "reasons" else 30), cell_format)
        sheet.write_row(0, 0, rows.columns, workbook.add_format({"bold": True, "bottom": 1}))
        for index, values in enumerate(rows.itertuples(index=False), start=1):
            sheet.write_row(index, 0, values)
        label_index = rows.columns.get_loc("label")
        drop_down = {"validate": "list", "source": list(LABELS)}
        sheet.data_validation(1, label_index, MAX_ROW_COUNT, label_index, drop_down)
        sheet.autofilter(0, 0, len(rows), len(rows.columns) - 1)
        sheet.freeze_panes(1, 2)
    path.write_bytes(buffer.getvalue())


def _sort_by_risk(rows: pd.DataFrame) -> pd.DataFrame:
    """Round the numbers, and sort by descending risk and then by ascending probability."""
    rows = rows.reset_index(drop=True)
    cells = rows.reindex(columns=list(_NUMBER_FORMATS)).astype("string")
    is_integer = cells["followers"].str.fullmatch(r"(0|[1-9]\d{0,14})(\.0)?", na=False)
    cells.loc[~is_integer, "followers"] = None  # A count such as "1.234" stays text.
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float).round(2)
    # Duplicates of an account share their sort key, because the next run matches them by their order.
    accounts = numbers.groupby(build_keys(rows).groupby(KEY_COLUMNS).ngroup())
    keys = accounts.transform("max").sort_values(["impostor_risk", "probability"], ascending=[False, True])
    return numbers.astype(object).combine_first(rows).loc[keys.index, rows.columns]


def _escape_text(text: str) -> str:
    """Protect a leading apostrophe that ``read_profiles`` would remove. A string cell is never evaluated."""
    return escape_formula(text) if text.startswith("'") else text


def _write_text(sheet: Worksheet, row: int, column: int, text: str, *formats: object) -> int:
    return sheet.write_string(row, column, _escape_text(text), *formats) if text else 0
