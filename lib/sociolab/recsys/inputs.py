"""The schemas of rating and link tables, and the checks that their contents must pass."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sociolab.recsys.events import EventWeights, check_event_types
from sociolab.tables import ColumnOverrides, TableSchema, read_table, select_columns
from sociolab.tables.base import TableError, format_cell
from sociolab.tables.formats import convert_edges
from sociolab.tables.values import MISSING_PATTERN, parse_numbers

LIMITS = {"ratings": 200_000_000, "users": 20_000_000, "links": 100_000_000}

# Headings are compared without case, punctuation or a final "id".
USER_ALIASES = ("uid", "member", "customer", "reviewer", "viewer", "username")
TIMESTAMP_ALIASES = ("time", "date", "datetime", "ts", "created_at")
RATING_SCHEMA = TableSchema(
    aliases={
        "user": USER_ALIASES,
        "item": (
            *("iid", "movie", "film", "product", "asin", "book", "isbn", "business", "artist", "song"),
            *("title", "track", "game", "article", "items"),
        ),
        "rating": ("ratings", "score", "stars", "rate", "value", "overall", "book_rating"),
        "timestamp": (*TIMESTAMP_ALIASES, "rated_at", "unix_review_time"),
        "event": (
            *("event_type", "event_name", "action", "action_type", "interaction", "interaction_type", "type"),
            *("behavior", "behavior_type", "behaviour", "behaviour_type", "activity", "activity_type"),
        ),
    },
    required=("user", "item"),
    max_rows=LIMITS["ratings"],
    id_columns=("user", "item"),
    number_column="rating",
    option_prefix="rating-",
)
PAIR_SCHEMA = TableSchema(
    aliases={name: RATING_SCHEMA.aliases[name] for name in ("user", "item")},
    required=("user", "item"),
    max_rows=LIMITS["ratings"],
)
LINK_SCHEMA = TableSchema(
    aliases={
        "user": (
            *USER_ALIASES,
            *("source", "src", "from", "truster", "trustor", "follower", "from_node", "from_user"),
            *("source_user", "user1", "user_a", "node1", "node_a", "person1", "id1", "u"),
        ),
        "friend": (
            *("target", "dst", "to", "trustee", "followee", "followed", "following", "to_node", "to_user"),
            *("target_user", "user2", "user_b", "node2", "node_b", "person2", "id2", "v"),
            *("destination", "dest", "friends"),
        ),
        "weight": ("trust", "trust_value", "value", "sign", "strength", "rating", "score"),
        "timestamp": (*TIMESTAMP_ALIASES, "created", "unix_time", "since", "friends_since", "followed_at"),
    },
    required=("user", "friend"),
    max_rows=LIMITS["links"],
    id_columns=("user", "friend"),
    number_column="weight",
    is_graph=True,
    option_prefix="friend-",
)
LIST_SEPARATOR = r"\s*[,;|]\s*"
LIST_BRACKETS = r"""[\[\]{}()'"]"""
MAX_SAMPLE_SIZE = 1_000_000  # Ratings from which quantiles are estimated.
MIN_UNIX_SECONDS = 1e8  # March 1973. Smaller numbers are counters, day numbers or years.


def check_size(count: int, kind: str) -> None:
    """Raise ValueError if ``count`` exceeds ``LIMITS[kind]``."""
    if count > LIMITS[kind]:
        raise ValueError(f"{count:,} {kind} are more than the limit of {LIMITS[kind]:,}.")


def make_rating_schema(columns: ColumnOverrides, event_weights: EventWeights, **options: Any) -> TableSchema:
    """Return ``RATING_SCHEMA`` with the user's options. With ``event_weights``, it has no rating column."""
    overrides = dict(columns or {})
    if event_weights is not None:
        if not isinstance(event_weights, Mapping):
            raise TypeError(f"event_weights must map event types to weights, not be {event_weights!r}.")
        if overrides.setdefault("rating", None) not in (None, ""):
            raise ValueError(
                "Event weights replace ratings. Pass event weights or a rating column, not both."
            )
    return replace(RATING_SCHEMA, overrides=overrides, **options)


def read_validated_table(path: str | Path, schema: TableSchema) -> pd.DataFrame:
    """Read a ratings or links file and pass it through `validate_table`."""
    return validate_table(read_table(path, schema), schema, str(path))


def convert_links(friends: Any, schema: TableSchema = LINK_SCHEMA) -> tuple[pd.DataFrame, list]:
    """Convert a frame, a networkx graph or None to a validated link table and the graph's nodes."""
    if friends is None or (isinstance(friends, pd.DataFrame) and friends.empty):
        return pd.DataFrame({"user": [], "friend": []}), []
    nodes = []
    if hasattr(friends, "edges"):
        nodes = list(friends.nodes)
        friends = convert_edges(friends.edges(data=True), list(schema.aliases))
    links = select_columns(friends, schema, "friends")
    return validate_table(links, schema, "friends"), nodes


def validate_table(table: pd.DataFrame, schema: TableSchema, name: str) -> pd.DataFrame:
    """Return ``table`` with one id in each id cell and finite numbers; raise ValueError otherwise."""
    if schema.lists:
        table = _explode_lists(table, schema.id_columns[1])
    elif schema.id_columns[1] not in schema.overrides:
        _check_no_lists(table, schema, name)
    for column in schema.id_columns:
        ids = table[column]
        _check_rows(ids, ids.isna() | ids.eq(""), name, "is missing")
        if pd.api.types.is_float_dtype(ids):
            max_exact_integer = 2**24 if ids.dtype.itemsize == 4 else 2**53
            is_rounded = ids.abs() >= max_exact_integer
            _check_rows(ids, is_rounded, name, "is a float that has lost digits; load the ids as text")
    if "weight" in table and table["weight"].isna().all():
        table = table.drop(columns="weight")
    if schema.number_column in table:
        cells = table[schema.number_column]
        numbers = _convert_to_numbers(cells, name)
        if "event" in table and numbers.isna().any():  # Only some event types may have a rating.
            check_event_types(table["event"], name)
        _check_rows(cells, ~np.isfinite(numbers), name, "is missing or not a finite number")
        table = table.assign(**{str(schema.number_column): numbers})
    return table


def _check_rows(column: pd.Series, is_invalid: pd.Series, name: str, problem: str) -> None:
    """Raise ValueError that names the first invalid cell of ``column``."""
    if is_invalid.any():
        label, value = next(iter(column[is_invalid.to_numpy(bool)].items()))
        location = f"{column.index.name or 'row'} {label}"
        raise ValueError(f"{name}, {location}: the {column.name} {problem} ({value!r}).")


def _convert_to_numbers(column: pd.Series, name: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(np.float32)
    text = pa.array([format_cell(value).strip() for value in column.astype(object).fillna("")], pa.string())
    try:
        return pd.Series(parse_numbers(text, str(column.name)), column.index)
    except TableError as error:
        raise ValueError(error.format_message(name)) from None


def _explode_lists(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give each id of a list cell its own row. Without a comma, semicolon or bar, spaces separate ids."""
    text = table[column].astype(str).str.replace(LIST_BRACKETS, "", regex=True).str.strip()
    separator = LIST_SEPARATOR if text.str.contains(LIST_SEPARATOR).any() else r"\s+"
    table = table.assign(**{column: text.str.split(separator, regex=True)}).explode(column)
    is_missing = table[column].isna() | table[column].astype(str).str.fullmatch(MISSING_PATTERN)
    return table[~is_missing]


def _check_no_lists(table: pd.DataFrame, schema: TableSchema, name: str) -> None:
    """Reject cells that hold several ids, each of which would otherwise become one new id."""
    column = table[schema.id_columns[1]]
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if pd.api.types.is_numeric_dtype(values):
        return
    problem = f"is a list, not one id.{schema.format_lists_hint()} The cell is"
    if column.dtype == object:
        cell_types = column.map(type)
        _check_rows(column, cell_types.isin([list, set, np.ndarray]), name, problem)
        column = column[cell_types.ne(tuple).to_numpy()]  # A tuple is one id, as in networkx.
    distinct = pd.Series(column.dropna().unique())
    text = distinct.astype(str).str.strip()
    candidates = text[text.str.contains(r"[,;|\s]|^\[")].str.replace(LIST_BRACKETS, "", regex=True)
    is_list = candidates.str.fullmatch(r"(\d+[,;|\s]*)*")
    if schema.is_graph:
        first_ids = candidates.str.replace(r"\s*[,;|].*", "", regex=True)
        users = pd.Series(table["user"].unique()).astype(str)
        is_list |= first_ids.isin(users) & first_ids.ne(candidates)
    else:
        is_list &= is_list.sum() > len(text) / 10  # A few titles may consist of numbers.
    list_labels = candidates.index[is_list]
    heading = str(table.attrs["source"]["used"][column.name])
    if heading.lower() in ("friends", "items"):
        is_list_or_empty = text.str.contains(r"[,;|\[]") | text.str.fullmatch(MISSING_PATTERN)
        list_labels = list_labels.union(text.index[is_list_or_empty])
    if len(list_labels):
        _check_rows(column, column.isin(distinct[list_labels]), name, problem)


def _is_headerless_id_pairs(table: pd.DataFrame) -> bool:
    return list(table.attrs["source"]["used"].values()) == [0, 1]


def drop_unknown_header(links: pd.DataFrame, raters: pd.Series) -> pd.DataFrame:
    """Drop a first row such as "name1,name2", whose ids contain letters and occur in no other row."""
    if len(links) < 2 or not _is_headerless_id_pairs(links):
        return links
    headings = {column: str(links[column].iloc[0]) for column in ("user", "friend")}
    body = links.iloc[1:]
    are_known_ids = any(ids.isin(headings.values()).any() for ids in (raters, body["user"], body["friend"]))
    have_letters = all(re.search(r"[^\W\d]", heading) for heading in headings.values())
    if are_known_ids or not have_letters:
        return links
    body.attrs["source"] = links.attrs["source"] | {"used": headings}
    return body


def check_first_row_is_data(ratings: pd.DataFrame, name: str) -> None:
    """Reject a headerless file of text ids whose first row, unlike most rows, shares no id with another."""
    if len(ratings) < 4 or not _is_headerless_id_pairs(ratings):
        return
    first_row = ratings.iloc[0]
    if any(str(value).isdecimal() for value in first_row):
        return
    is_repeated = ratings["user"].duplicated(keep=False) | ratings["item"].duplicated(keep=False)
    if not is_repeated.iloc[0] and is_repeated.iloc[1:].mean() > 0.9:
        raise ValueError(
            f"{name}: its first row, {first_row.tolist()}, could be a header or an interaction. Pass "
            f"--rating-column user={first_row['user']} --rating-column item={first_row['item']} if it is a "
            "header, or user=0 and item=1 if it is not (in Python, rating_columns=)."
        )


def check_repeats_agree(ratings: pd.DataFrame, reason: str) -> None:
    """Reject a user's different ratings of one item when ``reason`` makes their timestamps unusable."""
    distinct = ratings.drop_duplicates(["user", "item", "rating"])
    if distinct.duplicated(["user", "item"]).any():
        raise ValueError(
            "A user gave an item different ratings, and the timestamps cannot show which is later: "
            f"{reason}. Give the format, as in --date-format %d/%m/%Y (in Python, date_format=), or let "
            "the last row count with --rating-column timestamp= "
            "(in Python, rating_columns={'timestamp': None})."
        )


def describe_extreme_ratings(values: np.ndarray) -> list[str]:
    """Return a note that names the ratings far outside the range of the central 90%, if there are any."""
    sample = values[:: len(values) // MAX_SAMPLE_SIZE + 1]
    low = np.quantile(sample, 0.05, method="higher")
    high = np.quantile(sample, 0.95, method="lower")
    margin = max(high - low, abs(high), abs(low), 4)
    is_extreme = (values >= high + margin + 1) | (values <= low - margin - 1)
    if len(values) < 3 or not is_extreme.any():
        return []
    extremes = np.unique(values[is_extreme])
    examples = ", ".join(f"{value:g}" for value in sorted(extremes, key=abs, reverse=True)[:5])
    return [
        f"Extreme ratings: {examples} ({is_extreme.sum():,} of {len(values):,} rows), "
        f"while most are between {low:g} and {high:g}. They are used as they are."
    ]


def convert_dates_to_seconds(timestamps: np.ndarray) -> np.ndarray:
    """Convert dates to Unix seconds; return numbers unchanged."""
    if timestamps.dtype.kind != "M":
        return timestamps
    return (timestamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def convert_link_times(link_times: np.ndarray, rating_times: np.ndarray | None) -> np.ndarray:
    """Return ``link_times`` in the unit of ``rating_times``; raise ValueError if the units are unrelated."""
    numbers = convert_dates_to_seconds(link_times)
    if rating_times is None:
        return numbers
    link_resolution = _get_ticks_per_second(link_times)
    rating_resolution = _get_ticks_per_second(rating_times)
    if link_resolution and rating_resolution:
        return numbers * rating_resolution / link_resolution
    if link_resolution or rating_resolution or _are_years(link_times) != _are_years(rating_times):
        raise ValueError(
            f"values such as {link_times[0]} are not in the unit of the ratings' timestamps, "
            f"such as {rating_times[0]}"
        )
    return numbers


def _get_ticks_per_second(timestamps: np.ndarray) -> float | None:
    """Return 1 for dates and Unix seconds, 1,000 for milliseconds and so on, or None for other numbers."""
    if timestamps.dtype.kind == "M":
        return 1.0
    latest = timestamps.max()
    if latest < MIN_UNIX_SECONDS:
        return None
    return 1000.0 ** (np.log10(latest / MIN_UNIX_SECONDS) // 3)


def _are_years(timestamps: np.ndarray) -> bool:
    return bool(timestamps.min() >= 1970 and timestamps.max() <= 2100)
