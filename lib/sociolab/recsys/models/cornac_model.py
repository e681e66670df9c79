"""An adapter that makes a model of the Cornac library a `Recommender`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

from sociolab.recsys.data import NoRatingsError, SocialRatings
from sociolab.recsys.graph import get_row_indices
from sociolab.recsys.models.base import MAX_BATCH_SCORES, Recommender, SearchStage
from sociolab.recsys.models.baselines import Bias, Popularity

RATING_CLASSES = {"BaselineOnly", "GlobalAvg", "ItemKNN", "MF", "NMF", "PMF", "SoRec", "SVD", "UserKNN"}


class CornacModel(Recommender):
    """A Cornac model, which gets the graph as its ``user_graph``. It cannot be saved.

    Users without training rows are scored by `Bias` or, if the model only ranks, by `Popularity`.

    Parameters
    ----------
    cornac_model : cornac.models.Recommender
        The model, such as ``cornac.models.EASE()``. A clone of it is fitted, as ``cornac_model_``.
    task : {"rating", "ranking"}, optional
        Whether the model learns from the ratings, or from a 1 for each rating that is not a dislike.
        The default is "rating" for ``RATING_CLASSES`` and their subclasses, and otherwise "ranking".
    search_space : dict of lists, optional
        Values of the Cornac model's parameters, whose combinations `tune` searches.
    random_state : int, default 0
        The seed, which replaces the Cornac model's own ``seed``.
    """

    def __init__(
        self, cornac_model: Any, task: str | None = None, search_space: Any = None, random_state: int = 0
    ) -> None:
        self.cornac_model = cornac_model
        self.task = task
        self.search_space = search_space
        self.random_state = random_state

    @property
    def predicts_ratings(self) -> bool:  # type: ignore[override]
        if self.task not in (None, "rating", "ranking"):
            raise ValueError(f"task must be 'rating' or 'ranking', not {self.task!r}.")
        if self.task is None:
            return any(cls.__name__ in RATING_CLASSES for cls in type(self.cornac_model).__mro__)
        return self.task == "rating"

    def learn(self, data: SocialRatings) -> None:
        try:
            import cornac
        except ModuleNotFoundError as error:
            raise ImportError("CornacModel needs Cornac: pip install 'sociolab[cornac]'.") from error
        if not isinstance(self.cornac_model, cornac.models.Recommender):
            raise TypeError(f"cornac_model must be an instance of a Cornac model, not {self.cornac_model!r}.")
        self.cornac_model_ = self.cornac_model.clone({"seed": self.random_state})
        matrix = data.matrix if self.predicts_ratings else data.drop_dislikes().matrix
        values = matrix.data if self.predicts_ratings else np.ones(matrix.nnz)
        ratings = zip(get_row_indices(matrix).tolist(), matrix.indices.tolist(), values, strict=True)
        train_set = cornac.data.Dataset.from_uir(list(ratings), seed=self.random_state)
        links = zip(get_row_indices(data.graph), data.graph.indices, data.graph.data, strict=True)
        user_graph = cornac.data.GraphModality(data=list(links))
        train_set.add_modalities(user_graph=user_graph.build(id_map=train_set.uid_map))
        self.cornac_model_.fit(train_set)
        self.fallback_ = (Bias() if self.predicts_ratings else Popularity()).fit(data)
        # Cornac's index for each of ours, or -1. The last entry is for the unknown index -1.
        self.user_rows_ = pd.Index(train_set.user_ids).get_indexer(np.arange(len(data.users) + 1))
        self.item_columns_ = pd.Index(train_set.item_ids).get_indexer(np.arange(len(data.items) + 1))

    def estimate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        estimates = np.array(self.fallback_.estimate(users, items), float)
        rows = self.user_rows_[users]
        columns = self.item_columns_[items]
        if self.predicts_ratings:  # Some models' ``score`` of all items is not on the rating scale.
            for pair in np.flatnonzero((rows >= 0) & (columns >= 0)):
                estimates[pair] = np.squeeze(self.cornac_model_.rate(rows[pair], columns[pair], False))
            return estimates
        for row, pairs in pd.Series(rows).groupby(rows).indices.items():
            if row >= 0:
                estimates[pairs] = self._score_columns(row)[columns[pairs]]
        return estimates

    def top(self, users: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        items = np.full((len(users), k), -1, np.int32)
        scores = np.full(items.shape, -np.inf)
        is_known = self.user_rows_[users] >= 0
        items[~is_known], scores[~is_known] = self.fallback_.top(users[~is_known], k)
        known = np.flatnonzero(is_known)
        batch_size = max(MAX_BATCH_SCORES // len(self.data_.items), 1)
        for start in range(0, len(known), batch_size):
            batch = known[start : start + batch_size]
            block = np.stack([self._score_columns(row) for row in self.user_rows_[users[batch]]])
            block = block.take(self.item_columns_[:-1], axis=1)
            best_items, best_scores = select_top_items(block, self.data_, users[batch], k)
            items[batch, : best_items.shape[1]] = best_items
            scores[batch, : best_items.shape[1]] = best_scores
        if self.predicts_ratings:
            rows, ranks = np.nonzero(items >= 0)
            scores[rows, ranks] = self.estimate(users[rows], items[rows, ranks])
        return items, scores

    def get_search_space(self, data: SocialRatings) -> list[SearchStage]:
        candidates = [self.cornac_model.clone(values) for values in ParameterGrid(self.search_space or [])]
        return [{"cornac_model": candidates}] if candidates else []

    def _score_columns(self, row: int) -> np.ndarray:
        """Return Cornac's score of each of its items, followed by a lower score for any other item."""
        scores = np.ravel(self.cornac_model_.score(row))
        return np.append(scores, scores.min() - 1)

    def _prepare_fit(self, data: SocialRatings) -> None:
        try:
            super()._prepare_fit(data)
        except NoRatingsError as error:
            raise NoRatingsError(f"{error} Pass task='ranking' to fit it to interactions.") from None

    def _get_state(self) -> dict[str, Any]:
        raise ValueError("A CornacModel cannot be saved: Cornac uses pickle, which model files never hold.")


def select_top_items(
    scores: np.ndarray, data: SocialRatings, users: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of ``Recommender.top`` from ``scores`` (``users`` by items), and overwrite those."""
    seen = data.matrix[users]
    scores[get_row_indices(seen), seen.indices] = -np.inf
    scores[:, data.item_counts == 0] = -np.inf
    k = min(k, scores.shape[1])
    items = np.argpartition(-scores, k - 1, axis=1)[:, :k]
    order = np.lexsort((items, -np.take_along_axis(scores, items, axis=1)))
    items = np.take_along_axis(items, order, axis=1)
    best_scores = np.take_along_axis(scores, items, axis=1)
    return np.where(best_scores > -np.inf, items, -1), best_scores
