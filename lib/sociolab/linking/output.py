"""The file of ``sociolab link --out``: read what the user added to it, and rewrite it without loss."""

import codecs
import os
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from sociolab._files import write_atomically
from sociolab.export import write_batches
from sociolab.linking.linker.corrections import KEY_COLUMNS, build_keys
from sociolab.linking.linker.estimator import ADDED, CORRECTION, CORRECTION_REASON
from sociolab.linking.profiles import SCHEMA, UNRELATED, parse_posts, read_profile_table
from sociolab.linking.workbook import write_workbook
from sociolab.tables.base import EmptyTableError, encode_json

BLOCK_ROW_COUNT = 2000
LABEL_SOURCE = "label_from"  # The column that names the option whose file supplied each label.
_PROGRAM_COLUMNS = {"predicted", "note", *(name for name in SCHEMA.aliases if "organization_" not in name)}
_RECOMPUTED_COLUMNS = {*ADDED, LABEL_SOURCE} - {"predicted"}


def check_writable(path: Path) -> None:
    """Raise ``OSError`` unless ``path`` can be created or replaced."""
    try:
        with TemporaryDirectory(dir=path.resolve().parent, prefix=".sociolab-"):
            if path.exists():
                path.open("r+b").close()
    except OSError as error:
        raise OSError(f"--out {path} is not writable: {error.strerror}.") from None


def read_file(path: Path, columns: dict[str, str], encoding: str | None) -> pd.DataFrame:
    """Read profiles, with posts as JSON. An earlier output's byte order mark overrides ``encoding``."""
    if encoding:
        with path.open("rb") as file:
            if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
                encoding = "utf-8-sig"
    return serialize_posts(read_profile_table(path, columns, encoding))


def read_previous(path: Path, encoding: str | None) -> pd.DataFrame | None:
    """Return the rows of an existing output file, or None if there are none."""
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        return read_file(path, {}, encoding)
    except ValueError as error:
        if isinstance(error.__context__, EmptyTableError):
            return None
        raise ValueError(
            f"--out cannot be updated; repair the file or choose another name. {error}"
        ) from None


def find_copied_labels(previous: pd.DataFrame) -> pd.Series:
    """Return a mask of the labels that an earlier run copied from an input file, and that are unedited."""
    columns = previous.reindex(columns=["label", "predicted", LABEL_SOURCE], fill_value="")
    is_from_input = ~columns[LABEL_SOURCE].isin(["", "out"])
    return is_from_input & (columns["label"] == columns["predicted"])


def merge_previous(classified: pd.DataFrame, previous: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """Carry the user's columns, cells and rows over from ``previous``.

    Return the merged rows, and whether a value of ``previous`` is missing from them.
    """
    positions = _build_unique_index(classified).get_indexer(_build_unique_index(previous))
    is_matched = positions >= 0
    matched = previous[is_matched].set_axis(positions[is_matched])
    merged = classified.reset_index(drop=True)
    loses_values = "" in previous.attrs["source"]["unused"]  # A column without a heading is not read.
    for column in previous.columns.difference(_RECOMPUTED_COLUMNS, sort=False):
        old = matched[column].reindex(merged.index)
        if column not in merged:
            merged[column] = old
        elif column not in _PROGRAM_COLUMNS:
            merged[column] = merged[column].mask(merged[column] == "", old).fillna("")
        old_text = _convert_to_text(old)
        new_text = _convert_to_text(merged[column])
        is_replaced = (old_text != "") & (old_text != new_text)
        if column == "predicted":
            is_replaced &= merged["decided_by"] != CORRECTION
        loses_values |= bool(is_replaced.any())

    unmatched = previous[~is_matched]
    user_columns = {"label", *previous.columns.difference(classified.columns)}
    user_cells = unmatched.reindex(columns=list(user_columns), fill_value="")
    is_user_row = unmatched.get("predicted", "") == ""
    is_kept = is_user_row | (user_cells != "").any(axis=1)
    kept = unmatched[is_kept]
    if len(kept):
        if "label" in kept:
            kept = _apply_own_labels(kept)
        merged = pd.concat([merged, kept], ignore_index=True)
    return merged, loses_values or not is_kept.all()


def create_backup(path: Path) -> Path:
    """Copy ``path`` to the first unused name such as ``out.backup-1.csv``, and return that name."""
    candidates = (path.with_stem(f"{path.stem}.backup-{number}") for number in count(1))
    backup = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    shutil.copy2(path, backup)
    return backup


def write_output(rows: pd.DataFrame, path: Path, user_columns: Sequence[str] = ()) -> None:
    """Replace ``path`` atomically. A workbook keeps ``user_columns`` even if they are empty."""
    if path.suffix.lower() == ".xlsx":
        with write_atomically(path) as temporary_path:
            write_workbook(serialize_posts(rows), temporary_path, user_columns)
        return
    text_types = {name: str for name in rows if rows[name].dtype != float}
    starts = range(0, max(len(rows), 1), BLOCK_ROW_COUNT)  # An empty table still has a header.
    blocks = (serialize_posts(rows.iloc[start : start + BLOCK_ROW_COUNT]) for start in starts)
    write_batches((block.astype(text_types) for block in blocks), path)


def serialize_posts(profiles: pd.DataFrame) -> pd.DataFrame:
    """Return ``profiles`` with the posts as JSON. Text that is already a JSON list is not parsed."""
    if profiles["posts"].dtype == object:
        return profiles.assign(posts=profiles["posts"].map(encode_json).astype(str))
    is_other = ~profiles["posts"].str.startswith('["')
    if not is_other.any():
        return profiles
    texts = profiles["posts"].copy()
    texts[is_other] = parse_posts(profiles[is_other])["posts"].map(encode_json).astype(str)
    return profiles.assign(posts=texts)


def _build_unique_index(profiles: pd.DataFrame) -> pd.MultiIndex:
    keys = build_keys(profiles)
    return pd.MultiIndex.from_frame(keys.assign(occurrence=keys.groupby(KEY_COLUMNS).cumcount()))


def _convert_to_text(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip().str.removesuffix(".0").replace("[]", "")


def _apply_own_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """Update the result columns of rows that were not classified in this run and have a new label."""
    all_columns = rows.columns.union([*ADDED, LABEL_SOURCE], sort=False)
    rows = rows.reindex(columns=all_columns, fill_value="").astype(object)
    is_new = (rows["label"] != "") & ~find_copied_labels(rows)
    rows["predicted"] = np.where(is_new, rows["label"], rows["predicted"])
    columns = ["probability", "kind", "lookalike", "reasons", "decided_by", LABEL_SOURCE]
    rows.loc[is_new, columns] = [1.0, "", False, CORRECTION_REASON, CORRECTION, "out"]
    rows.loc[is_new & (rows["label"] != UNRELATED), "impostor_risk"] = 0.0
    return rows.replace({"lookalike": {"True": True, "False": False}})
