"""The base class of all recommenders. It translates the caller's ids to row and column indices."""

import numbers
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sociolab.recsys.data import NoRatingsError, SocialRatings
from sociolab.recsys.graph import count_row_entries
from sociolab.recsys.ids import IdIndex
from sociolab.recsys.models.newcomer import build_sparse_row, parse_newcomer_ratings, to_id_list
from sociolab.recsys.models.query import Query
from sociolab.recsys.models.reasons import find_similar_items, format_reasons, get_symmetric_similarities
from sociolab.recsys.models.storage import read_model, write_model

MAX_BATCH_SCORES = 2**21

# A grid of settings, as scikit-learn's ParameterGrid takes it.
type SearchStage = dict[str, list] | list[dict[str, list]]


class Recommender(BaseEstimator):
    """Base class of recommenders.

    A subclass implements `learn` and `estimate`. It may override `top` with a faster search,
    `top_for_newcomer` to personalize newcomers' lists, and `get_search_space` to be tuned.

    Attributes
    ----------
    data_ : SocialRatings
        The training data.
    predicts_ratings : bool
        True by default. A subclass whose scores only rank items sets it to False.
    social_weight_parameter : str or None
        The name of the parameter, if any, whose value 0 disables the graph.
    """

    predicts_ratings = True
    social_weight_parameter: str | None = None
    data_: SocialRatings

    def fit(self, data: SocialRatings) -> Self:
        """Fit the model and return it. If fitting fails, the model is left unfitted.

        Parameters
        ----------
        data : SocialRatings
            The training ratings and graph.
        """
        self._prepare_fit(data)
        self.learn(data)
        self.data_ = data
        return self

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """Return predicted ratings within the rating scale, or the scores of a model that only ranks.

        Parameters
        ----------
        users, items : id or sequence of ids
            The pairs to predict. A single id is paired with each id of the other argument. An unknown id
            is treated as one without ratings, with a warning.
        """
        estimates = np.asarray(self.estimate(*self._find_pair_indices(users, items)), float)
        return estimates.clip(*self.data_.scale) if self.predicts_ratings else estimates

    def recommend(
        self, users: Any = None, k: int = 10, *, items: Any = None, exclude: Any = None
    ) -> pd.DataFrame:
        """Return each user's best unrated items. Items without training ratings are never recommended.

        Parameters
        ----------
        users : id or sequence of ids, optional
            By default, all users. An unknown id raises ValueError. Without ``items`` or ``exclude``, a factor
            model's or SocialRanker's lists for over 30,000 users are approximate; see docs/methods.md.
        k : int, default 10
            The maximum length of a list. A list is shorter only if fewer items are permitted.
        items : collection of ids, optional
            The only items that may be listed. Unknown ids are ignored, unless all of them are unknown.
        exclude : DataFrame, optional
            Pairs that must not be listed, in the columns ``user`` and ``item``. Unknown ids are ignored.

        Returns
        -------
        DataFrame
            The columns ``user``, ``rank``, ``item`` and ``score``. Scores are not clipped to the scale.
        """
        check_is_fitted(self, "data_")
        data = self.data_
        rows = (
            np.arange(len(data.users), dtype=np.int32) if users is None else data.users.require(users, "user")
        )
        return self._build_lists(Query.from_users(data, rows), data.users.labels[rows], k, items, exclude)

    def recommend_newcomers(
        self,
        ratings: pd.DataFrame | None = None,
        friends: pd.DataFrame | None = None,
        users: Any = None,
        k: int = 10,
        *,
        items: Any = None,
        exclude: Any = None,
    ) -> pd.DataFrame:
        """Return lists for many users who are not in the training data. The model does not change.

        Parameters
        ----------
        ratings : DataFrame, optional
            The columns ``user``, ``item`` and optionally ``rating`` or, for events, ``weight``.
        friends : DataFrame, optional
            The columns ``user``, the newcomer, and ``friend``.
        users : collection of ids, optional
            The newcomers to list. By default, all in the ``user`` column of either frame.
        k, items, exclude
            As in `recommend`.

        Returns
        -------
        DataFrame
            As in `recommend`. Rows that name an unknown item or friend are skipped, and counted in
            ``attrs["skipped"]`` under "items" and "friends".
        """
        check_is_fitted(self, "data_")
        query, ids, skipped_counts = Query.from_frames(self.data_, ratings, friends, users)
        self._check_scale(query.ratings.data)
        lists = self._build_lists(query, ids.labels, k, items, exclude)
        lists.attrs["skipped"] = skipped_counts
        return lists

    def recommend_new(self, ratings: Any = None, friends: Any = None, k: int = 10) -> pd.DataFrame:
        """Return the best items for a user who is not in the training data. The model does not change.

        Parameters
        ----------
        ratings : mapping, DataFrame or collection of item ids, optional
            Ratings by item, or the columns ``item`` and ``rating``. Plain item ids get the highest rating.
        friends : id or collection of ids, optional
            Users of the training data.
        k : int, default 10
            The maximum length of the list.

        Returns
        -------
        DataFrame
            The columns ``rank``, ``item`` and ``score``.
        """
        check_is_fitted(self, "data_")
        check_positive(k=k)
        data = self.data_
        rated_items, values = parse_newcomer_ratings(data, ratings)
        self._check_scale(values)
        friend_rows = np.unique(data.users.require(to_id_list(friends), "friend"))
        items, scores = self.top_for_newcomer(rated_items, values, friend_rows, min(k, len(data.items)))
        return self._build_list_frame(pd.RangeIndex(1), items, scores).drop(columns="user")

    def similar_items(self, items: Any = None, k: int = 10) -> pd.DataFrame:
        """Return the items that the same users like, by a cosine that gives bestsellers no advantage.

        Parameters
        ----------
        items : id or sequence of ids, optional
            By default, all items. An unknown id raises ValueError.
        k : int, default 10
            The maximum length of a list.

        Returns
        -------
        DataFrame
            The columns ``item``, ``rank``, ``similar_item`` and ``score``.
        """
        check_is_fitted(self, "data_")
        check_positive(k=k)
        data = self.data_
        columns = np.arange(len(data.items)) if items is None else data.items.require(items, "item")
        return find_similar_items(data, columns, min(k, len(data.items)), getattr(self, "n_jobs", -1))

    def explain(
        self,
        lists: pd.DataFrame,
        *,
        item_names: Any = None,
        name_friends: bool = False,
        ratings: pd.DataFrame | None = None,
        friends: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Return ``lists`` with a ``reason``: a fact from the training data, not a share of the score.

        Parameters
        ----------
        lists : DataFrame
            The columns ``user`` and ``item``, as `recommend` returns them.
        item_names : mapping or Series, optional
            Titles by item id, by which a reason names the user's own item. The default is the id.
        name_friends : bool, default False
            Whether to name a friend who liked the item, which reveals what that friend liked.
        ratings, friends : DataFrame, optional
            For the lists of `recommend_newcomers`, its arguments.
        """
        check_is_fitted(self, "data_")
        if not isinstance(lists, pd.DataFrame):
            raise TypeError(f"lists must be a frame with the columns user and item, not {lists!r}.")
        data = self.data_
        if lists.empty:
            return lists.assign(reason="")
        if ratings is None and friends is None:
            ids = IdIndex(lists["user"])
            query = Query.from_users(data, data.users.find(ids.labels))
        else:
            query, ids, _ = Query.from_frames(data, ratings, friends, lists["user"].unique())
        columns = data.items.require(lists["item"], "item")
        rows = ids.find(lists["user"])
        similarities = self._get_symmetric_similarities()
        reasons = format_reasons(data, similarities, query, rows, columns, item_names, name_friends)
        return lists.assign(reason=reasons.array)

    def save(self, path: str | Path) -> None:
        """Write the settings, the learned state and the training data to a file with mode 0600.

        Parameters
        ----------
        path : str or Path
            The file to create or replace. If saving fails, an existing file is unchanged.
        """
        check_is_fitted(self, "data_")
        write_model(self, path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Return the model that `save` wrote to ``path``, which must be an instance of this class."""
        model = read_model(path)
        if not isinstance(model, cls):
            raise ValueError(f"{path} holds a {type(model).__name__}, not a {cls.__name__}.")
        return model

    def learn(self, data: SocialRatings) -> None:
        """Learn from ``data``, and store the result in attributes whose names end in an underscore."""
        raise NotImplementedError

    def estimate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return an unclipped score for each pair of indices in ``users`` and ``items``; -1 is unknown."""
        raise NotImplementedError

    def top(self, users: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the best unrated items of users.

        Parameters
        ----------
        users : ndarray
            Row indices.
        k : int
            The length of each list.

        Returns
        -------
        items, scores : ndarray of shape (len(users), k)
            Item indices and their scores, best first. Item -1 pads a short list.
        """
        return self._rank_all_items(users, self.data_.matrix[users], k)

    def top_for_newcomer(
        self, items: np.ndarray, ratings: np.ndarray, friends: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `top` for one newcomer, who by default is scored as an unknown user.

        Parameters
        ----------
        items, ratings : ndarray
            The sorted indices of the items that the newcomer rated, and the ratings.
        friends : ndarray
            The sorted row indices of the newcomer's friends.
        k : int
            The length of the list.
        """
        return self._rank_all_items(np.array([-1]), self._build_item_row(items), k)

    def get_search_space(self, data: SocialRatings) -> list[SearchStage]:
        """Return the settings that `tune` searches. By default there are none.

        Parameters
        ----------
        data : SocialRatings
            The training data, on which the candidate values may depend.

        Returns
        -------
        list
            Stages, each a dict of lists or a list of such dicts, as ``ParameterGrid`` takes. A stage starts
            from the best settings of the stages before it. Settings that the user gave are left out.
        """
        return []

    def get_graph_search_space(
        self, data: SocialRatings, mode: str, shared_settings: dict[str, Any]
    ) -> list[SearchStage]:
        """Return the candidate settings that ``graph_effect`` searches anew on each graph.

        Parameters
        ----------
        data : SocialRatings
            The training data, with the graph under test.
        mode : {"with", "without", "forced"}
            Whether the model may use the graph, has no graph, or must use the graph.
        shared_settings : dict
            The tuned settings of ``get_reference_model``, which the candidates override.

        Returns
        -------
        list of dict
            Stages as in ``get_search_space``, which is the default in every mode. A candidate that sets
            ``social_weight_parameter`` to 0 disables the graph, and is skipped in the mode "forced".
        """
        return self.get_search_space(data)

    def get_reference_model(self) -> Recommender | None:
        """Return a graph-free model whose tuned settings ``graph_effect`` applies to this one, or None."""
        return None

    def get_tuned_settings(self) -> dict[str, Any]:
        """Return the parameters that fitting chose from the data. By default there are none.

        A clone with these parameters skips that choice. ``simulate_feedback_loop`` sets them for every refit.
        """
        return {}

    def _build_lists(
        self, query: Query, user_ids: pd.Index, k: int, items: Any, exclude: Any
    ) -> pd.DataFrame:
        check_positive(k=k)
        query = query.restrict(self.data_, user_ids, items, exclude)
        return self._build_list_frame(user_ids, *self._find_top(query, min(k, len(self.data_.items))))

    def _find_top(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `top` for any query, from `top` itself where that applies."""
        if query.is_filtered or (query.users < 0).any():
            return self._search(query, k)
        return self.top(query.users, k)

    def _search(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Filter lists that are longer than ``k`` by the number of forbidden items, which is exact."""
        forbidden_count = np.count_nonzero(~query.is_allowed) + count_row_entries(query.excluded).max(
            initial=0
        )
        length = int(min(k + forbidden_count, len(query.is_allowed)))
        items = np.full((len(query), k), -1, np.int32)
        scores = np.full(items.shape, -np.inf)
        batch_size = 1 if (query.users < 0).any() else 1 + MAX_BATCH_SCORES // length
        for start in range(0, len(query), batch_size):
            rows = slice(start, start + batch_size)
            batch = query.select(rows)
            if batch.users[0] < 0:
                long_lists = self.top_for_newcomer(*batch.get_newcomer(0), length)
            else:
                long_lists = self.top(batch.users, length)
            items[rows], scores[rows] = batch.filter_lists(*long_lists, k)
        return items, scores

    def _get_symmetric_similarities(self) -> sparse.csr_array:
        return get_symmetric_similarities(self.data_)

    def _check_scale(self, ratings: np.ndarray) -> None:
        low, high = self.data_.scale
        outliers = ratings[(ratings < low) | (ratings > high)]
        if self.predicts_ratings and len(outliers):
            raise ValueError(f"The rating {outliers[0]:g} is outside the model's scale, {low:g} to {high:g}.")

    def _build_item_row(self, items: np.ndarray) -> sparse.csr_array:
        """Return a matrix of one row, with 1 at the sorted indices ``items``."""
        return build_sparse_row(items, np.ones(len(items), np.float32), len(self.data_.items))

    def _get_state(self) -> dict[str, Any]:
        """Return a built-in model's learned state, under keys that never change between releases."""
        return {}

    def _set_state(self, state: dict[str, Any]) -> None:
        """Restore the result of ``_get_state``. The settings and ``data_`` are already set."""

    def _prepare_fit(self, data: SocialRatings) -> None:
        """Validate ``data`` and mark the model as unfitted."""
        if not isinstance(data, SocialRatings):
            raise TypeError(f"fit takes SocialRatings(ratings, friends), not {type(data).__name__}.")
        if self.predicts_ratings and not data.explicit:
            raise NoRatingsError(
                f"{type(self).__name__} needs ratings, and {data.name} has no rating column."
            )
        if hasattr(self, "data_"):
            del self.data_

    def _find_pair_indices(self, users: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and column indices of pairs of ids, broadcast to one length."""
        check_is_fitted(self, "data_")
        rows = self.data_.users.find(users)
        columns = self.data_.items.find(items)
        if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
            raise ValueError(f"predict got {len(rows)} users but {len(columns)} items.")
        rows, columns = np.broadcast_arrays(rows, columns)
        if unknown_count := np.count_nonzero((rows < 0) | (columns < 0)):
            message = f"{unknown_count:,} of {len(rows):,} pairs name an unknown user or item."
            warnings.warn(message, stacklevel=3)
        return rows.copy(), columns.copy()

    def _rank_all_items(
        self, users: np.ndarray, seen: sparse.csr_array, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        items = np.full((len(users), k), -1, np.int32)
        scores = np.full(items.shape, -np.inf)
        rated_items = np.flatnonzero(self.data_.item_counts)
        for row, user in enumerate(users):
            seen_items = seen.indices[seen.indptr[row] : seen.indptr[row + 1]]
            candidates = rated_items[~np.isin(rated_items, seen_items)]
            estimates = np.asarray(self.estimate(np.full(len(candidates), user), candidates), float)
            best = np.argsort(-estimates, kind="stable")[:k]
            items[row, : len(best)] = candidates[best]
            scores[row, : len(best)] = estimates[best]
        return items, scores

    def _build_list_frame(self, user_ids: pd.Index, items: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        rows, ranks = np.nonzero(items >= 0)
        return pd.DataFrame(
            {
                "user": user_ids[rows],
                "rank": ranks + 1,
                "item": self.data_.items.labels[items[rows, ranks]],
                "score": scores[rows, ranks].astype(float),
            }
        )


class SearchingRecommender(Recommender):
    """A built-in model whose ``_search`` serves training users, newcomers and filters alike."""

    def top(self, users: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._search(Query.from_users(self.data_, np.asarray(users)), k)

    def top_for_newcomer(
        self, items: np.ndarray, ratings: np.ndarray, friends: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rating_row = build_sparse_row(items, ratings, len(self.data_.items))
        link_row = build_sparse_row(friends, np.ones(len(friends), np.float32), len(self.data_.users))
        return self._search(Query.from_newcomers(self.data_, rating_row, link_row), k)


def load_model(path: str | Path) -> Recommender:
    """Return a saved model of any class. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        A file that `Recommender.save` wrote. A class of your own that it uses must be imported first.

    Raises
    ------
    ValueError
        If the file is damaged, has a newer format, or holds an unknown class.
    """
    return Recommender.load(path)


def check_positive(**counts: Any) -> None:
    """Raise ValueError unless every keyword argument is a positive integer."""
    for name, count in counts.items():
        if not isinstance(count, numbers.Integral) or count < 1:
            raise ValueError(f"{name} must be a whole number of 1 or more, not {count!r}.")
