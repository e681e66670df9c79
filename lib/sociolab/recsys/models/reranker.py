"""Trade a model's relevance for the diversity and novelty of individuals and their groups."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sociolab.recsys._kernels.redundancy import (
    compute_group_costs,
    compute_history_cosines,
    compute_pairwise_cosines,
)
from sociolab.recsys._kernels.svd import compute_singular_vectors, project_rows
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries, select_rows
from sociolab.recsys.metrics import (
    LIST_LENGTH,
    MAX_GROUP_WORK,
    Groups,
    build_item_vectors,
    build_membership_matrix,
    compute_ranking_accuracy,
    sample_test_users,
)
from sociolab.recsys.models.base import Recommender, SearchingRecommender
from sociolab.recsys.models.query import Query
from sociolab.recsys.models.registry import make_model
from sociolab.recsys.split import holdout

CANDIDATES_PER_RANK = 5
COMPRESSED_RANK = 64  # Of the item vectors behind the group costs on large data.
MAX_K = 100
MAX_PAIRS_PER_BATCH = 2**24  # Cosines between candidates in memory at a time.
WEIGHT_GRID = np.arange(1, 50) / 50
VALIDATION_USER_COUNT = 5000
MIN_MEMBER_COUNT = 100  # With fewer group members, their NDCG is too noisy to constrain the weight.


@dataclass
class Candidates:
    """Each user's best items and scores under the base model, padded with item -1, and their three costs."""

    items: np.ndarray
    scores: np.ndarray
    history_cosines: np.ndarray
    pairwise_cosines: np.ndarray
    group_costs: np.ndarray

    def select_top(self, weight: float, k: int = LIST_LENGTH) -> tuple[np.ndarray, np.ndarray]:
        """Select by maximal marginal relevance (Carbonell and Goldstein 1998), keeping the items' order."""
        is_valid = self.items >= 0
        min_scores = self.scores.min(axis=1, where=is_valid, initial=np.inf, keepdims=True)
        shifted_scores = np.where(is_valid, self.scores - min_scores, 0)
        relevance = shifted_scores / shifted_scores[:, :1].clip(min=1e-12)
        gains = (1 - weight) * relevance - weight * (self.history_cosines + self.group_costs)
        gains = np.where(is_valid, gains, -1e30)  # Finite, because -inf marks a selected item.
        cosine_sums = np.zeros(gains.shape, np.float32)
        rows = np.arange(len(self.items))
        for selected_count in range(k):
            best = (gains - weight / max(selected_count, 1) * cosine_sums).argmax(axis=1)
            gains[rows, best] = -np.inf
            cosine_sums += self.pairwise_cosines[rows, best]
        is_selected = gains == -np.inf
        return self.items[is_selected].reshape(-1, k), self.scores[is_selected].reshape(-1, k)


class Reranker(SearchingRecommender):
    """Rerank another model's lists for diversity and novelty.

    A list of k items is selected from the base model's best max(50, 5 k), one at a time, by the largest

        (1 - weight) relevance - weight (cos(item, list) + cos(item, history) + group cost).

    Relevance is the base model's score, scaled to [0, 1] over the candidates, and the cosines are means.
    The three costs are the item's reductions of the paper's IDIV / 2, INOV, and GDIV / 2 + GNOV.
    Predictions and scores are those of the base model.

    Parameters
    ----------
    base : str or Recommender, default "SocialRanker"
        A model that is already fitted to the same data is reused. Any other is cloned and fitted.
    weight : float, optional
        From 0, which gives the base model's lists, to 1. The default is the largest weight that meets
        ``keep`` on a held-out fifth of the ratings.
    keep : float, default 0.9
        The fraction of NDCG@10 to retain, with a margin of two standard errors, both for all users and for
        the groups' members.
    groups : mapping or iterable of collections of user ids, optional
        The default is the ego networks of users with more than 10 friends. ``[]`` gives per-user MMR.
    distance : {"ratings", "content", "factors"} or DataFrame, default "ratings"
        The item vectors. A frame is indexed by item id.
    split : {"random", "time"}, default "random"
        How to hold out ratings. "time" takes the latest fifth, and is passed on to a cloned base model.
    random_state : int, optional
        The seed of the split and of a cloned base model. By default the split uses 0, and the base model
        keeps its own seed.
    n_jobs : int, default -1
        The number of threads; -1 uses all cores.

    Attributes
    ----------
    weight_ : float
        The weight in use.
    model_ : Recommender
        The fitted base model.
    """

    _storage_type = "Reranker"

    def __init__(
        self,
        base: str | Recommender = "SocialRanker",
        weight: float | None = None,
        *,
        keep: float = 0.9,
        groups: Groups = None,
        distance: str | pd.DataFrame = "ratings",
        split: str = "random",
        random_state: int | None = None,
        n_jobs: int = -1,
    ) -> None:
        self.base = base
        self.weight = weight
        self.keep = keep
        self.groups = groups
        self.distance = distance
        self.split = split
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def predicts_ratings(self) -> bool:  # type: ignore[override]
        return make_model(self.base).predicts_ratings

    def learn(self, data: SocialRatings) -> None:
        for name, value in (("weight", self.weight or 0), ("keep", self.keep)):
            if not isinstance(value, int | float | np.number) or not 0 <= value <= 1:
                raise ValueError(f"{name} must lie between 0 and 1, not {value!r}.")
        membership, _ = build_membership_matrix(data, self.groups)
        self.weight_ = self._tune_weight(data, membership) if self.weight is None else float(self.weight)
        self._fit_base_and_costs(data, membership)

    def _fit_base_and_costs(self, data: SocialRatings, membership: sparse.csr_array) -> None:
        if isinstance(self.base, Recommender) and getattr(self.base, "data_", None) is data:
            self.model_ = copy.copy(self.base)
        else:
            parameters: dict[str, Any] = {"n_jobs": self.n_jobs}
            if self.split == "time":
                parameters["split"] = self.split
            if self.random_state is not None:
                parameters["random_state"] = self.random_state
            self.model_ = make_model(self.base, **parameters).fit(data)
        self.item_vectors_ = build_item_vectors(data, self.distance, self.model_)

        members = np.unique(membership.indices).astype(np.int32)
        items, _ = self.model_.top(members, self._count_candidates(LIST_LENGTH))
        vectors = self.item_vectors_
        mean_length = count_row_entries(vectors) @ data.item_counts / len(data)  # Of a rated item's vector.
        if membership.shape[0] * len(data) > MAX_GROUP_WORK and mean_length > 2 * COMPRESSED_RANK:
            vectors = compress_vectors(vectors, self.n_jobs)
        costs = compute_group_costs(
            vectors, items, data.matrix[members], membership[:, members], LIST_LENGTH, self.n_jobs
        )
        # Give the mean over groups the same weight as the mean over members.
        costs *= LIST_LENGTH * len(members) / max(membership.shape[0], 1)
        rows, ranks = np.nonzero(items >= 0)
        coordinates = (members[rows], items[rows, ranks])
        self.group_costs_ = sparse.csr_array((costs[rows, ranks], coordinates), shape=data.matrix.shape)

    def _tune_weight(self, data: SocialRatings, membership: sparse.csr_array) -> float:
        """Return the last weight in ``WEIGHT_GRID`` before the first that fails ``keep``, or 0."""
        train, validation = holdout(data, self.split, self.random_state or 0)
        if self.groups is None:  # A split by time drops the links that were made in the validation period.
            membership, _ = build_membership_matrix(train)
        self._fit_base_and_costs(train, membership)
        sampled_users = sample_test_users(validation, VALIDATION_USER_COUNT)
        if not len(sampled_users):
            return 0.0  # Without a liked validation item, no weight can be shown to meet `keep`.
        members = np.intersect1d(sample_test_users(validation, None), membership.indices)
        members = members[:: 1 + len(members) // VALIDATION_USER_COUNT]
        users = np.union1d(sampled_users, members).astype(np.int32)
        user_masks = [np.isin(users, sampled_users)]
        if len(members) >= MIN_MEMBER_COUNT:
            user_masks.append(np.isin(users, members))

        candidates = self.find_candidates(users)
        if isinstance(self.distance, str) and self.distance == "ratings":
            for costs in (candidates.history_cosines, candidates.pairwise_cosines, candidates.group_costs):
                costs *= len(data) / len(train)  # The cosines grow with the number of ratings.

        def compute_ndcg(weight: float) -> np.ndarray:
            items, _ = candidates.select_top(weight)
            return compute_ranking_accuracy(items, users, validation)[0]

        required_ndcg = self.keep * compute_ndcg(0)
        best_weight = 0.0
        for weight in WEIGHT_GRID:
            margins = compute_ndcg(weight) - required_ndcg
            for mask in user_masks:
                standard_error = margins[mask].std() / np.sqrt(mask.sum())
                if margins[mask].mean() <= 2 * standard_error:
                    return best_weight
            best_weight = float(weight)
        return best_weight

    def get_tuned_settings(self) -> dict[str, Any]:
        """Return the ``weight`` in use, and a ``base`` model with its own tuned settings."""
        return {"weight": self.weight_, "base": make_model(self.model_, **self.model_.get_tuned_settings())}

    def estimate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.model_.estimate(users, items)

    def _search(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        items = np.empty((len(query), k), np.int32)
        scores = np.empty((len(query), k))
        batch_size = MAX_PAIRS_PER_BATCH // self._count_candidates(k) ** 2
        for first in range(0, len(query), batch_size):
            batch = slice(first, first + batch_size)
            items[batch], scores[batch] = self._build_candidates(query.select(batch), k).select_top(
                self.weight_, k
            )
        return items, scores

    def find_candidates(self, users: np.ndarray, k: int = LIST_LENGTH) -> Candidates:
        """Return the candidates and their costs, from which lists can be selected at any weight.

        Parameters
        ----------
        users : ndarray
            Row indices of users.
        k : int, default 10
            The length of the lists.
        """
        return self._build_candidates(Query.from_users(self.model_.data_, users), k)

    def _count_candidates(self, k: int) -> int:
        if k > MAX_K:
            raise ValueError(f"A reranked list has at most {MAX_K} items, not {k:,}.")
        count = min(CANDIDATES_PER_RANK * max(k, LIST_LENGTH), self.item_vectors_.shape[0])
        return max(count, k)  # With fewer than k items, the base model pads its lists.

    def _build_candidates(self, query: Query, k: int) -> Candidates:
        items, scores = self.model_._find_top(query, self._count_candidates(k))
        costs = select_rows(self.group_costs_, query.users)  # A newcomer is in no group.
        history_cosines = compute_history_cosines(self.item_vectors_, items, query.ratings, self.n_jobs)
        pairwise_cosines = compute_pairwise_cosines(self.item_vectors_, items, self.n_jobs)
        group_costs = costs[np.arange(len(items))[:, None], items].toarray()
        # An item without a vector would have no cost, so it gets the maximum over the user's candidates.
        lacks_vector = count_row_entries(self.item_vectors_)[items] == 0
        for row in np.flatnonzero((lacks_vector & (items >= 0)).any(axis=1)):
            np.fill_diagonal(pairwise_cosines[row], 0)
            for cost in (history_cosines[row], pairwise_cosines[row], group_costs[row]):
                cost[..., lacks_vector[row]] = cost.max(axis=-1, keepdims=True)
        return Candidates(items, scores, history_cosines, pairwise_cosines, group_costs)

    def _get_state(self) -> dict[str, Any]:
        return {"base_model": self.model_, "weight": self.weight_, "group_costs": self.group_costs_}

    def _set_state(self, state: dict[str, Any]) -> None:
        self.model_ = state["base_model"]
        self.weight_ = state["weight"]
        self.group_costs_ = state["group_costs"]
        self.item_vectors_ = build_item_vectors(self.data_, self.distance, self.model_)


def compress_vectors(vectors: sparse.csr_array, n_jobs: int) -> sparse.csr_array:
    """Return unit vectors with similar dot products, whose size does not grow with an item's ratings.

    Each has its leading SVD factors, and the rest of its norm in a dimension of its own.
    """
    basis = compute_singular_vectors(vectors, COMPRESSED_RANK, np.random.default_rng(0), n_jobs)
    factors = project_rows(vectors, basis, n_jobs=n_jobs)
    remainders = np.sqrt((1 - (factors**2).sum(axis=1)).clip(min=0)) * (count_row_entries(vectors) > 0)
    return sparse.hstack([sparse.csr_array(factors), sparse.diags_array(remainders)], "csr")
