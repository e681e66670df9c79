"""`SocialRatings`, the input of every model, and the rule that decides which ratings are dislikes."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sociolab.recsys import events, inputs
from sociolab.recsys._cache import DataCache
from sociolab.recsys.events import EventWeights
from sociolab.recsys.graph import align_link_times, build_graph, count_row_entries, get_edges, get_row_indices
from sociolab.recsys.ids import IdIndex, check_long_ids, format_examples, match_link_ids
from sociolab.recsys.inputs import LINK_SCHEMA, MAX_SAMPLE_SIZE, RATING_SCHEMA
from sociolab.tables import ColumnOverrides, describe_source, select_columns
from sociolab.tables.values import parse_timestamps

SCALE_MAXIMA = (1, 3, 4, 5, 7, 10, 100)
OUTLIER_FACTOR = 5  # A value above this multiple of the 95th percentile is ignored.
MIN_SCALE_COVERAGE = 0.7  # Ratings reach at least this fraction of their scale's maximum.
MAX_COUNT_MEAN = 0.4  # The mean of counts is below this fraction of their range.
MIN_PEAK_RATIO = 1.5  # Frequency of the highest value over that of the values just above the lowest.


def infer_dislike_threshold(values: np.ndarray) -> float | None:
    """Return the value below which a rating is a dislike.

    Parameters
    ----------
    values : numpy.ndarray
        All values of a rating column.

    Returns
    -------
    float or None
        0 on a signed scale, and half of the scale's maximum on any other. None if the values are counts:
        they fit no scale in ``SCALE_MAXIMA``, or are concentrated at its low end.
    """
    values = values[:: 1 + len(values) // MAX_SAMPLE_SIZE]
    percentile = np.quantile(values, 0.95, method="lower")
    values = values[values <= OUTLIER_FACTOR * max(percentile, 1)]
    allowed_outlier_count = max(len(values) // 500, 1) if len(values) >= 10 else 0
    if np.count_nonzero(values < 0) > allowed_outlier_count:
        return 0.0
    for maximum in SCALE_MAXIMA:
        if np.count_nonzero(values > maximum) <= allowed_outlier_count:
            return None if _are_counts(values[values <= maximum], maximum) else maximum / 2
    return None


def _are_counts(values: np.ndarray, maximum: int) -> bool:
    """Return whether ``values`` are distributed like counts rather than like ratings up to ``maximum``."""
    highest = values.max()
    if maximum > 1 and highest < MIN_SCALE_COVERAGE * maximum:
        return True
    lowest = min(values.min(), 1)
    value_range = maximum - lowest
    has_low_mean = values.mean(dtype=float) < lowest + MAX_COUNT_MEAN * value_range
    # Polarized ratings can have a low mean too, but their frequency rises again at the highest value.
    is_near_lowest = (values > lowest) & (values <= lowest + max(value_range / 4, 1)) & (values < highest)
    is_polarized = np.count_nonzero(values == highest) >= MIN_PEAK_RATIO * np.count_nonzero(is_near_lowest)
    return bool(has_low_mean and not is_polarized)


def _sort_pairs(users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the rows in stable (user, item) order, a mask of each pair's last row, and the pairs."""
    rows = _sort_with_indices(items)[0]
    order, users = _sort_with_indices(users[rows])
    rows = rows[order]
    items = items[rows]
    is_last = np.append((users[1:] != users[:-1]) | (items[1:] != items[:-1]), True)
    if is_last.all():
        return rows, is_last, users, items
    return rows, is_last, users[is_last], items[is_last]


def _find_latest_rows(rows: np.ndarray, is_last: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Return each pair's latest row. Among equal timestamps, or without any, that is the last row."""
    if is_last.all():
        return rows
    if times is not None:
        repeats = np.flatnonzero(~(is_last & np.roll(is_last, 1)))
        pair_numbers = np.cumsum(is_last[repeats]) - is_last[repeats]
        repeated_rows = rows[repeats]
        rows[repeats] = repeated_rows[np.lexsort((times[repeated_rows], pair_numbers))]
    return rows[is_last]


def _sort_with_indices(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a stable argsort and the sorted keys. Packing both in an int64 is several times faster."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.int32)
    packed.sort()
    indices = packed.astype(np.int32)
    packed >>= 32
    return indices, packed.astype(np.int32)


class NoRatingsError(ValueError):
    """The data holds interactions only. ``sociolab reproduce`` skips a notebook that raises this."""


class SocialRatings:
    """Ratings or interactions, with an undirected social graph over the same users.

    Parameters
    ----------
    ratings : DataFrame
        The columns user, item and optionally rating and timestamp, matched as in a file. Without ratings,
        or with a constant one, each row is an interaction. Of repeated ratings, the latest counts.
    friends : DataFrame or networkx.Graph, optional
        The columns user, friend and optionally weight and timestamp.
    name : str
        The data's name in titles.
    event_weights : mapping of str to float, optional
        The weight of each type in an event column, which then replaces the rating. The weights of a
        (user, item) pair add up, but any negative one makes it a dislike. A weight of 0 ignores the event.
    rating_columns, friend_columns : mapping, optional
        The choice for an ambiguous column: a heading, a position from 0, or None for no column.
    rating_lists, friend_lists : bool, default False
        Whether each item or friend cell holds a list of ids.
    date_format : str, optional
        The ``strptime`` format of dates that are not ISO 8601. By default it is inferred.
    match_ids : {"exact", "normalized"}, optional
        Whether a friend "7" and a rater "007", or "ann" and "Ann", are two users or one. By default such
        ids raise ValueError.

    Attributes
    ----------
    matrix, graph : scipy.sparse.csr_array
        Users by items, and users by users.
    users, items : IdIndex
        The mapping between row or column indices and the caller's ids.
    explicit : bool
        Whether ``matrix`` holds ratings and not only interactions.
    is_weighted : bool
        Whether ``matrix`` holds event weights. They are not ratings, so ``explicit`` is then False.
    times, link_times : ndarray or None
        Timestamps in one unit, aligned with ``matrix.data`` and ``graph.data``. Dates are Unix seconds.
    dislike_threshold : float or None
        Ratings below this value are dislikes.
    dropped : dict
        The number of unused rows by reason.
    notes : list of str
        Findings about the data, such as extreme ratings.
    sources : list of dict
        Each input table's name, encoding, and used and unused columns.
    """

    link_times: np.ndarray | None = None
    constant_rating: float | None = None
    has_dates = False
    is_weighted = False

    def __init__(
        self,
        ratings: pd.DataFrame,
        friends: Any = None,
        *,
        name: str = "your data",
        event_weights: EventWeights = None,
        rating_columns: ColumnOverrides = None,
        friend_columns: ColumnOverrides = None,
        rating_lists: bool = False,
        friend_lists: bool = False,
        date_format: str | None = None,
        match_ids: str | None = None,
    ) -> None:
        inputs.check_size(len(ratings), "ratings")
        rating_schema = inputs.make_rating_schema(rating_columns, event_weights, lists=rating_lists)
        link_schema = replace(LINK_SCHEMA, overrides=friend_columns or {}, lists=friend_lists)
        ratings = select_columns(ratings, rating_schema, "ratings")
        ratings = inputs.validate_table(ratings, rating_schema, "ratings")
        links, nodes = inputs.convert_links(friends, link_schema)
        self._initialize(ratings, links, nodes, name, date_format, match_ids, event_weights)

    def _initialize(
        self,
        ratings: pd.DataFrame,
        links: pd.DataFrame,
        nodes: list,
        name: str,
        date_format: str | None,
        match_ids: str | None,
        event_weights: EventWeights,
    ) -> None:
        """Set every attribute from validated tables."""
        if ratings.empty:
            raise ValueError("There are no ratings.")
        inputs.check_size(len(links), "links")
        self.name = name
        self.sources = [table.attrs["source"] for table in (ratings, links) if "source" in table.attrs]
        self.notes: list[str] = []
        self.item_content: sparse.csr_array | None = None
        self._cache = DataCache()

        self.explicit = "rating" in ratings
        if self.explicit and ratings["rating"].min() == ratings["rating"].max():
            self.explicit = False
            self.constant_rating = float(ratings["rating"].iloc[0])
            self.notes.append(f"Every rating is {self.constant_rating:g}, so each row is an interaction.")

        links = match_link_ids(links, ratings["user"], match_ids)
        self.users = IdIndex(ratings["user"], links["user"], links["friend"], nodes)
        self.items = IdIndex(ratings["item"])
        inputs.check_size(len(self.users), "users")
        check_long_ids(self.users, "user")
        check_long_ids(self.items, "item")

        timestamps = self._parse_rating_times(ratings, date_format)
        self.has_dates = timestamps is not None and timestamps.dtype.kind == "M"
        weights = self._convert_events(ratings, event_weights)
        self.is_weighted = weights is not None
        self.matrix, self.times = self._build_matrix(ratings, timestamps, weights)
        self.dislike_threshold = 0.0 if self.is_weighted else None
        if self.explicit:
            self.notes += inputs.describe_extreme_ratings(self.matrix.data)
            self.dislike_threshold = infer_dislike_threshold(self.matrix.data)
        if "event" in ratings and not self.is_weighted:
            is_liked = self.is_liked(ratings["rating"].to_numpy()) if self.explicit else None
            events.check_event_types(ratings["event"], name, is_liked)
            self.sources[0]["unused"].append(self.sources[0]["used"].pop("event"))

        self.graph, dropped_links = build_graph(links, self.users)
        reason = "events that were merged or have the weight 0" if self.is_weighted else "repeated ratings"
        self.dropped = {reason: len(ratings) - self.matrix.nnz, **dropped_links}
        has_friends = count_row_entries(self.graph) > 0
        if self.graph.nnz and not count_row_entries(self.matrix)[has_friends].any():
            raise ValueError(
                "The graph shares no user with the ratings: "
                f"its ids look like {format_examples(links['user'])}, "
                f"and those of the ratings like {format_examples(ratings['user'])}."
            )
        if "timestamp" in links and self.graph.nnz:
            try:
                link_timestamps = parse_timestamps(links["timestamp"], date_format)
                link_times = inputs.convert_link_times(link_timestamps, timestamps)
                self.link_times = align_link_times(self.graph, links, self.users, link_times)
            except ValueError as error:
                self.notes.append(f"The links' dates were not used: {error}.")

    def _parse_rating_times(self, ratings: pd.DataFrame, date_format: str | None) -> np.ndarray | None:
        """Return the timestamps. If they are unusable, add a note and return None."""
        if "timestamp" not in ratings:
            return None
        try:
            return parse_timestamps(ratings["timestamp"], date_format)
        except ValueError as error:
            reason = str(error)
        if self.explicit:
            inputs.check_repeats_agree(ratings, reason)
        self.notes.append(
            f"The timestamp column was not used: {reason}. Write dates as 2024-02-01, or pass --date-format."
        )
        return None

    def _convert_events(self, ratings: pd.DataFrame, event_weights: EventWeights) -> np.ndarray | None:
        """Return each row's weight, or None without ``event_weights``."""
        if event_weights is None:
            return None
        if "event" not in ratings:
            error = RATING_SCHEMA.make_column_error("event weights need a column of event types", "event")
            raise ValueError(error.format_message(self.name))
        return events.convert_to_weights(ratings["event"], event_weights, self.name)

    def _build_matrix(
        self, ratings: pd.DataFrame, timestamps: np.ndarray | None, weights: np.ndarray | None
    ) -> tuple[sparse.csr_array, np.ndarray | None]:
        """Return the matrix of each pair's latest rating or total weight, and the times of its entries."""
        times = None if timestamps is None else inputs.convert_dates_to_seconds(timestamps)
        users = self.users.find(ratings["user"])
        items = self.items.find(ratings["item"])
        if weights is None:
            rows, is_last, users, items = _sort_pairs(users, items)
            rows = _find_latest_rows(rows, is_last, times)
            values = ratings["rating"].to_numpy()[rows] if self.explicit else np.ones(len(rows), np.float32)
            times = None if times is None else times[rows]
        else:
            used_rows = np.flatnonzero(weights)
            order, is_last, users, items = _sort_pairs(users[used_rows], items[used_rows])
            rows = used_rows[order]
            starts = np.flatnonzero(np.roll(is_last, 1))
            values = events.sum_pair_weights(weights[rows], starts)
            times = None if times is None else np.maximum.reduceat(times[rows], starts)
        indptr = np.searchsorted(users, np.arange(len(self.users) + 1, dtype=np.int32)).astype(np.int32)
        matrix = sparse.csr_array((values, items, indptr), shape=(len(self.users), len(self.items)))
        return matrix, times

    @classmethod
    def read(
        cls,
        ratings: str | Path,
        friends: str | Path | None = None,
        *,
        event_weights: EventWeights = None,
        rating_columns: ColumnOverrides = None,
        friend_columns: ColumnOverrides = None,
        rating_lists: bool = False,
        friend_lists: bool = False,
        encoding: str | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
        match_ids: str | None = None,
    ) -> Self:
        """Read ratings and friendships from files.

        Parameters
        ----------
        ratings, friends : str or Path
            The files, in any supported format. ``friends`` is optional.
        event_weights, rating_columns, friend_columns, date_format, match_ids
            As in `SocialRatings`.
        rating_lists, friend_lists : bool, default False
            Whether each row holds a user and a list of ids, in one cell or in several.
        encoding : str, optional
            The encoding of text files. By default it is detected.
        decimal : {".", ","}, optional
            The decimal separator; the other character then groups thousands. By default it is inferred.
        """
        options: dict[str, Any] = {"encoding": encoding, "decimal": decimal}
        rating_schema = inputs.make_rating_schema(
            rating_columns, event_weights, lists=rating_lists, **options
        )
        link_schema = replace(LINK_SCHEMA, overrides=friend_columns or {}, lists=friend_lists, **options)
        rating_table = inputs.read_validated_table(ratings, rating_schema)
        if not rating_columns:
            inputs.check_first_row_is_data(rating_table, str(ratings))
        if friends is None:
            links, _ = inputs.convert_links(None)
        else:
            links = inputs.read_validated_table(friends, link_schema)
            links = inputs.drop_unknown_header(links, rating_table["user"])
        data = cls.__new__(cls)
        data._initialize(rating_table, links, [], Path(ratings).name, date_format, match_ids, event_weights)
        for ids in (data.users, data.items):
            ids.labels = ids.keys  # Integers in a file are numbers, as pandas would read them.
        return data

    def describe_sources(self) -> list[str]:
        """Return a sentence for each input table, with its encoding and its used and unused columns."""
        return [describe_source(source) for source in self.sources]

    def __len__(self) -> int:
        return self.matrix.nnz

    def __repr__(self) -> str:
        return (
            f"SocialRatings({self.name}: {len(self):,} ratings, {len(self.users):,} users, "
            f"{len(self.items):,} items, {self.graph.nnz // 2:,} friendships)"
        )

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        return self._cache.get(
            "scale", lambda: (float(self.matrix.data.min()), float(self.matrix.data.max()))
        )

    @property
    def item_counts(self) -> np.ndarray:
        """The number of ratings of each item."""
        return self._cache.get(
            "item counts", lambda: np.bincount(self.matrix.indices, minlength=len(self.items))
        )

    @property
    def ratings(self) -> pd.DataFrame:
        """The ratings as a frame, in the caller's ids, with their timestamps if they have any."""
        users = self.users.labels[get_row_indices(self.matrix)]
        items = self.items.labels[self.matrix.indices]
        frame = pd.DataFrame({"user": users, "item": items})
        if self.explicit or self.is_weighted:
            frame["rating" if self.explicit else "weight"] = self.matrix.data.astype(float)
        if self.times is not None:
            frame["timestamp"] = self.times
            if self.has_dates:
                frame["timestamp"] = np.rint(self.times * 1e6).astype("datetime64[us]")
        return frame

    @property
    def friends(self) -> pd.DataFrame:
        """The friendships as a frame with one row for each, in the caller's ids."""
        first, second = get_edges(self.graph)
        return pd.DataFrame({"user": self.users.labels[first], "friend": self.users.labels[second]})

    def subset(self, keep: np.ndarray) -> Self:
        """Return some of the ratings, with the same ids, indices and graph.

        Parameters
        ----------
        keep : ndarray of bool
            A mask over the rows of ``ratings``.
        """
        entries = np.flatnonzero(keep)
        indptr = np.searchsorted(entries, self.matrix.indptr).astype(np.int32)
        arrays = (self.matrix.data[entries], self.matrix.indices[entries], indptr)
        result = copy.copy(self)
        result.matrix = sparse.csr_array(arrays, shape=self.matrix.shape)
        result.times = None if self.times is None else self.times[entries]
        result._cache = DataCache(graph_from=self._cache)
        return result

    def with_dislike_threshold(self, threshold: float | None) -> Self:
        """Return the same data with another ``dislike_threshold``, which its subsets inherit.

        Parameters
        ----------
        threshold : float or None
            A rating below this value is a dislike. With None, no rating is.
        """
        is_finite_number = isinstance(threshold, int | float | np.number) and np.isfinite(threshold)
        if threshold is not None and not is_finite_number:
            raise ValueError(f"threshold must be a finite number or None, not {threshold!r}.")
        result = copy.copy(self)
        result.dislike_threshold = None if threshold is None else float(threshold)
        # A user-defined weighting may read the threshold, so its cached weights are not shared.
        result._cache = DataCache(ratings_from=self._cache, graph_from=self._cache)
        return result

    def is_liked(self, ratings: np.ndarray) -> np.ndarray:
        """Return a mask of the ``ratings`` that are not below ``dislike_threshold``."""
        threshold = -np.inf if self.dislike_threshold is None else self.dislike_threshold
        return ratings.astype(np.float32, copy=False) >= np.float32(threshold)

    def drop_dislikes(self) -> Self:
        """Return the subset of the ratings that are not below ``dislike_threshold``."""

        def select_likes() -> tuple | None:
            is_liked = self.is_liked(self.matrix.data)
            if is_liked.all():
                return None
            subset = self.subset(is_liked)
            return subset.matrix, subset.times, DataCache(ratings_from=subset._cache)

        # The graph is not cached, because this entry is shared with the same ratings on other graphs.
        cached = self._cache.get(("likes", self.dislike_threshold), select_likes)
        if cached is None:
            return self
        likes = copy.copy(self)
        likes.matrix, likes.times, likes_cache = cached
        likes._cache = DataCache(ratings_from=likes_cache, graph_from=self._cache)
        return likes

    def with_graph(self, graph: sparse.csr_array, link_times: np.ndarray | None = None) -> Self:
        """Return the same ratings with another graph.

        Parameters
        ----------
        graph : scipy.sparse.csr_array
            A symmetric matrix of users by users.
        link_times : ndarray, optional
            Timestamps aligned with ``graph.data``.
        """
        result = copy.copy(self)
        result.graph = graph
        result.link_times = link_times
        result._cache = DataCache(ratings_from=self._cache)
        return result
