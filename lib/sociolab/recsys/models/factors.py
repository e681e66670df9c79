"""The base class of models that score by a dot product of embeddings."""

from typing import Any

import numpy as np

from sociolab.recsys._kernels.top_k import compute_dot_products, search_top_k
from sociolab.recsys.models.base import SearchingRecommender
from sociolab.recsys.models.pool import search_pool
from sociolab.recsys.models.query import Query


class FactorModel(SearchingRecommender):
    """A model whose score is ``rating_mean_ + rating_std_ * user_embeddings_[u] @ item_embeddings_[i]``.

    A subclass's ``learn`` sets these four attributes, with embeddings from ``allocate_embeddings``.
    """

    n_jobs = -1
    rating_mean_: float
    rating_std_: float
    user_embeddings_: np.ndarray
    item_embeddings_: np.ndarray

    def estimate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        users = np.asarray(users, np.int32)
        items = np.asarray(items, np.int32)
        products = compute_dot_products(self.user_embeddings_, self.item_embeddings_, users, items)
        return self.rating_mean_ + self.rating_std_ * products

    def compute_newcomer_embedding(
        self, items: np.ndarray, ratings: np.ndarray, friends: np.ndarray
    ) -> np.ndarray:
        """Return a newcomer's embedding, by default that of an unknown user. See `top_for_newcomer`."""
        return self.user_embeddings_[-1]

    def _search(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        return search_pool(self._search_allowed, query, k)

    def _search_allowed(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        embeddings = self.user_embeddings_[query.users]
        for row in np.flatnonzero(query.users < 0).tolist():
            embeddings[row] = self.compute_newcomer_embedding(*query.get_newcomer(row))
        allowed = np.flatnonzero(query.is_allowed)
        items, products = search_top_k(
            embeddings, self.item_embeddings_, allowed, query.excluded, k, self.n_jobs
        )
        return items, self.rating_mean_ + self.rating_std_ * products.astype(float)

    def _get_state(self) -> dict[str, Any]:
        return {
            "rating_mean": self.rating_mean_,
            "rating_std": self.rating_std_,
            "user_embeddings": self.user_embeddings_,
            "item_embeddings": self.item_embeddings_,
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        self.rating_mean_ = state["rating_mean"]
        self.rating_std_ = state["rating_std"]
        self.user_embeddings_ = state["user_embeddings"]
        self.item_embeddings_ = state["item_embeddings"]
