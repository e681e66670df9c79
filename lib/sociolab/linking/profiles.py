"""Read and validate the table of profiles, which has a row for each organization and candidate account."""

import ast
import json
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
from numpy.typing import ArrayLike

from sociolab.export import unescape_formulas
from sociolab.tables import ColumnOverrides, TableSchema, describe_source, read_table, select_columns

OFFICIAL = "official"
AFFILIATE = "affiliate"
UNRELATED = "unrelated"
LABELS = (OFFICIAL, AFFILIATE, UNRELATED)

REGION = "region"  # This and the next three are the kinds of affiliate.
PRODUCT = "brand or product"
FUNCTION = "function"
UNKNOWN = "unknown"

REQUIRED = ("organization", "handle", "display_name")
SCHEMA = TableSchema(
    aliases={
        "organization": ("organisation", "org", "company", "query"),
        "handle": ("username", "user_name", "screen_name", "account"),
        "display_name": ("displayname", "name", "profile_name"),
        "description": ("bio", "about"),
        "posts": ("tweets",),
        "reference": ("reference_description",),
        "group": (),
        "label": ("class",),
        "website": ("homepage", "website_url"),
        "followers": ("followers_count", "follower_count"),
        "verified": ("is_verified",),
        "verified_domains": (),
        "affiliated_with": (),
        "network_labels": (),
        "organization_aliases": ("organisation_aliases",),
        "organization_domains": ("organisation_domains", "organization_domain"),
        "organization_handles": ("organisation_handles", "organization_handle"),
    },
    required=REQUIRED,
    max_rows=2_000_000,
)


def read_profiles(
    path: str | Path, columns: ColumnOverrides = None, *, encoding: str | None = None
) -> pd.DataFrame:
    """Read candidate profiles from a file.

    Parameters
    ----------
    path : str or Path
        The file, in any supported format.
    columns : mapping, optional
        The choice for an ambiguous column, as in ``{"handle": "login"}``: a heading, a position from 0,
        or None for no column.
    encoding : str, optional
        The encoding of a text file. By default it is detected.

    Returns
    -------
    DataFrame
        The linker's columns, and the file's other columns as text.
    """
    return parse_posts(read_profile_table(path, columns, encoding))


def read_profile_table(path: str | Path, columns: ColumnOverrides, encoding: str | None) -> pd.DataFrame:
    """Return the result of `read_profiles`, with the posts still as text."""
    table = read_table(path, replace(SCHEMA, overrides=columns or {}, encoding=encoding))
    for name in table:
        table[name] = unescape_formulas(table[name])
    table.columns = unescape_formulas(pd.Series(table.columns, dtype=str)).tolist()
    try:
        profiles = clean_profiles(table)
        if "label" in profiles:
            profiles["label"] = as_labels(profiles["label"], profiles.index)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return profiles.reset_index(drop=True)


def describe_columns(profiles: pd.DataFrame) -> str:
    """Return a sentence that names the encoding and the used and unused columns of ``profiles``.

    Parameters
    ----------
    profiles : DataFrame
        The result of `read_profiles`, or any frame of profiles.
    """
    return describe_source(select_columns(profiles, SCHEMA, "profiles").attrs["source"])


def as_profiles(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of ``frame`` with every optional column, no missing text, and lists in ``posts``."""
    return parse_posts(clean_profiles(frame))


def parse_posts(profiles: pd.DataFrame) -> pd.DataFrame:
    """Return the result of `clean_profiles` with a list of texts in each cell of ``posts``."""
    posts = list(map(_parse_post_cell, profiles["posts"].tolist()))
    return profiles.assign(posts=pd.Series(posts, profiles.index, object))


def clean_profiles(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the result of `as_profiles` without parsing the posts, which is slow."""
    frame = select_columns(frame, SCHEMA, "profiles")
    profiles = frame.copy()
    for name in (*REQUIRED, "description", "reference", "group"):
        profiles[name] = clean_text(frame[name]) if name in frame else ""
    invalid_rows = profiles.index[profiles["organization"] == ""]
    if len(invalid_rows):
        raise ValueError(f"{_describe_row(frame.index, invalid_rows[0])} names no organization.")
    profiles["handle"] = profiles["handle"].str.removeprefix("@")
    profiles["group"] = profiles["group"].where(profiles["group"] != "", profiles["organization"])
    profiles["posts"] = frame.get("posts", "")
    return profiles


def as_labels(labels: ArrayLike, index: pd.Index) -> np.ndarray:
    """Validate ``labels`` for the rows of ``index``, and return them in lower case; missing ones as ""."""
    values = clean_text(pd.Series(np.asarray(labels, dtype=object))).str.lower().to_numpy(dtype=object)
    if len(values) != len(index):
        raise ValueError(f"There are {len(index)} profiles but {len(values)} labels.")
    for row, value in zip(index, values, strict=True):
        if value and value not in LABELS:
            raise ValueError(
                f"{_describe_row(index, row)} has the label {value!r}. Use {', '.join(LABELS)} or nothing."
            )
    return values


def encode_labels(labels: ArrayLike) -> np.ndarray:
    """Return the index of each label in ``LABELS``, or -1 for a missing label."""
    return pd.Index(LABELS).get_indexer(labels)


def encode_training_labels(labels: ArrayLike, index: pd.Index) -> np.ndarray:
    """Validate and encode ``labels``, which must contain at least two classes."""
    codes = encode_labels(as_labels(labels, index))
    classes = [LABELS[code] for code in np.unique(codes[codes >= 0])]
    if len(classes) < 2:
        problem = f"every label is {classes[0]!r}" if classes else "no profile has a label"
        raise ValueError(f"Learning needs labels of at least two classes, but {problem}.")
    return codes


def select_labelled(profiles: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the labelled rows and their label codes."""
    profiles = select_columns(profiles, SCHEMA, "profiles")
    codes = encode_training_labels(profiles.get("label", [""] * len(profiles)), profiles.index)
    is_labelled = codes >= 0
    codes = codes[is_labelled]
    rows = as_profiles(profiles[is_labelled]).reset_index(drop=True)
    return rows.assign(label=np.array(LABELS)[codes]), codes


def get_account_ids(profiles: pd.DataFrame) -> np.ndarray:
    """Return an integer id of each row's account: by handle or, without one, by display name and bio."""
    handles = profiles["handle"].str.casefold()
    fallback_keys = "\n" + profiles["display_name"] + "\n" + profiles["description"]
    return pd.factorize(handles.where(handles != "", fallback_keys), sort=True)[0]


def _describe_row(index: pd.Index, key: object) -> str:
    return f"{'Line' if index.name == 'line' else 'Row'} {key}"


def clean_text(column: pd.Series) -> pd.Series:
    """Return ``column`` as stripped text, with "" for missing values."""
    return column.astype("string").fillna("").astype(str).str.strip()


def _parse_post_cell(cell: Any) -> list[str]:
    """Return the posts in a list, in a JSON or Python list literal, or in text with one post on each line."""
    if isinstance(cell, str) and cell.startswith("["):
        for parse in (orjson.loads, json.loads, ast.literal_eval):  # orjson rejects unpaired surrogates.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                parsed = parse(cell)
                if isinstance(parsed, list) and {int, float, bool, complex}.isdisjoint(map(type, parsed)):
                    return _parse_post_cell(parsed)
    if isinstance(cell, list) and set(map(type, cell)) == {str}:
        return list(filterfalse(str.isspace, filter(None, cell)))
    if not pd.api.types.is_list_like(cell):
        cell = [] if pd.isna(cell) else str(cell).splitlines()
    texts = (post.get("text") if isinstance(post, dict) else post for post in cell)
    return [text for text in texts if isinstance(text, str) and text and not text.isspace()]
