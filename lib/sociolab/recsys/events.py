"""Convert event types, such as view and purchase, to weights, and reject event types without a weight."""

import shlex
from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from sociolab.tables.base import format_cell
from sociolab.tables.columns import MAX_CATEGORIES, REJECTION_EVENT, normalize_heading

type EventWeights = Mapping[str, float] | None

MAX_WEIGHT = 1e20  # Sums of weights must fit in float32.


def check_event_types(events: pd.Series, name: str, is_liked: np.ndarray | None = None) -> None:
    """Reject several event types without ratings, and rejections that would count as likes.

    ``is_liked`` is a mask of the rows whose rating is a like, or None if there are no ratings.
    """
    codes, types = _factorize_types(events)
    is_rejection = np.array([bool(REJECTION_EVENT.fullmatch(normalize_heading(key))) for key in types])
    has_several_types = is_liked is None and len(types.drop("", errors="ignore")) > 1
    if has_several_types or is_rejection[codes if is_liked is None else codes[is_liked]].any():
        raise ValueError(
            f"{name}: {_describe_unweighted_types(types, np.bincount(codes))} To ignore the event column, "
            "pass --rating-column event= (in Python, rating_columns={'event': None})."
        )


def convert_to_weights(events: pd.Series, event_weights: Mapping[str, float], name: str) -> np.ndarray:
    """Return the weight of each of ``events``; raise ValueError if a type has none, or all are 0."""
    weights_by_type: dict[str, float] = {}
    for event_type, weight in event_weights.items():
        if not (isinstance(weight, Real) and abs(weight) <= MAX_WEIGHT):
            raise ValueError(f"The weight of {event_type!r} must be a finite number, not {weight!r}.")
        if weights_by_type.setdefault(_normalize_type(event_type), weight) != weight:
            raise ValueError(f"The event type {event_type!r} has two weights; case and spaces are ignored.")
    codes, types = _factorize_types(events)
    weights = types.map(weights_by_type).to_numpy(np.float32)
    is_unweighted = np.isnan(weights)
    if is_unweighted.any():
        counts = np.bincount(codes)[is_unweighted]
        raise ValueError(f"{name}: {_describe_unweighted_types(types[is_unweighted], counts)}")
    if not weights.any():
        raise ValueError(f"{name}: every event has the weight 0.")
    return weights[codes]


def sum_pair_weights(weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the sum of the ``weights`` from each of ``starts`` on, or their minimum if it is negative."""
    minima = np.minimum.reduceat(weights, starts)
    return np.where(minima < 0, minima, np.add.reduceat(weights, starts))


def _normalize_type(event_type: object) -> str:
    return format_cell(event_type).strip().casefold()


def _factorize_types(events: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's code and the distinct normalized types. A missing type is the empty string."""
    codes, distinct = events.factorize(use_na_sentinel=False)
    merged_codes, types = distinct.astype(object).fillna("").map(_normalize_type).factorize()
    return merged_codes[codes], types


def _describe_unweighted_types(types: pd.Index, counts: np.ndarray) -> str:
    frequent = pd.Series(counts, types).nlargest(MAX_CATEGORIES)
    listing = ", ".join(f"{key!r} ({count:,})" for key, count in frequent.items())
    if len(types) > len(frequent):
        listing += f" and {len(types) - len(frequent):,} more"
    options = " ".join(f"--event-weight {shlex.quote(f'{key}=WEIGHT')}" for key in frequent.index)
    entries = ", ".join(f"{key!r}: ..." for key in frequent.index)
    return (
        f"these event types have no weight: {listing}. Pass {options} (in Python, "
        f"event_weights={{{entries}}}). A negative weight is a dislike, and 0 ignores the event."
    )
