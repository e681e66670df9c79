"""Top-k recommendation from a user's history and the social graph."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from sociolab.recsys._kernels.simd import ThreadPool, limit_blas_threads
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries, get_row_indices
from sociolab.recsys.models.base import SearchingRecommender, SearchStage, check_positive
from sociolab.recsys.models.pool import search_pool
from sociolab.recsys.models.query import Query
from sociolab.recsys.models.ranker_features import CandidateFeatures
from sociolab.recsys.models.ranker_reranking import MAX_SAMPLED_USERS, SecondStage, train_second_stage
from sociolab.recsys.models.ranker_signals import (
    NEIGHBORHOOD,
    POPULARITY,
    SIGNAL_NAMES,
    SOCIAL,
    SVD,
    Neighbors,
    Signals,
    TopItems,
    build_like_matrices,
    compute_history_mix,
    compute_popularity,
    select_likes,
)
from sociolab.recsys.models.ranker_weights import PRIOR_WEIGHTS, WeightLearner
from sociolab.recsys.split import HOLDOUT_FOLDS, drop_test_links, holdout

BATCH_SIZE = 1024  # Users whose features each thread holds at a time.
MIN_LIKES_FOR_VALIDATION = 50  # With fewer, the weights are PRIOR_WEIGHTS.
MAX_USERS_FOR_FULL_SPLIT = 100_000  # With more, likes are held out from a sample of the users only.
WEIGHT_COLUMNS = ("short history", "long history")


class SocialRanker(SearchingRecommender):
    """Rank items by a learned, weighted sum of collaborative and social signals.

    The signals are a truncated SVD of the likes at four ranks, popularity, and the scores of four
    neighborhoods: similar items, similar users, friends, and friends of friends. Their weights maximize
    the likelihood of a held-out fifth of the likes. A second stage, a small neural network that is trained
    on the same likes, then rescores each user's best items with more features.

    A rating below ``data.dislike_threshold`` only excludes the item from that user's list. All other
    ratings are equal likes, but events count by their weights.
    Results that do not depend on the graph are cached with the ratings, so a
    second fit to ``data.with_graph(...)`` is fast.

    Parameters
    ----------
    factors : int, default 256
        The number of singular vectors.
    neighbours : int, default 100
        The number of nearest neighbors of each item and user.
    candidates : int, default 150
        The number of items that the second stage rescores. With 0 there is only the first stage, which fits
        several times faster.
    evidence : float, default 3.0
        The social weights are 0 unless they raise the held-out log-likelihood by this much.
        ``-inf`` always allows them.
    weights : DataFrame, optional
        Fixed weights in the form of ``weights_``, which are then not learned. There is then no second stage.
    split : {"random", "time"}, default "random"
        How to hold out likes. "time" takes the latest fifth.
    random_state : int or None, default 0
        The seed of the split and the SVD.
    n_jobs : int, default -1
        The number of threads; -1 uses all cores.

    Attributes
    ----------
    weights_ : DataFrame
        A row for each signal. A user with n likes gets 1 / (1 + n) of the column "short history" and
        n / (1 + n) of "long history".
    """

    predicts_ratings = False
    _storage_type = "SocialRanker"

    def __init__(
        self,
        *,
        factors: int = 256,
        neighbours: int = 100,
        candidates: int = 150,
        evidence: float = 3.0,
        weights: pd.DataFrame | None = None,
        split: str = "random",
        random_state: int | None = 0,
        n_jobs: int = -1,
    ) -> None:
        self.factors = factors
        self.neighbours = neighbours
        self.candidates = candidates
        self.evidence = evidence
        self.weights = weights
        self.split = split
        self.random_state = random_state
        self.n_jobs = n_jobs

    def get_graph_search_space(
        self, data: SocialRatings, mode: str, shared_settings: dict[str, Any]
    ) -> list[SearchStage]:
        """Force the graph in with ``evidence=-inf``; see ``Recommender``."""
        return [{"evidence": [-np.inf if mode == "forced" else self.evidence]}]

    def get_tuned_settings(self) -> dict[str, Any]:
        """Return the learned ``weights``, with which a clone has the first stage alone."""
        return {"weights": self.weights_}

    def learn(self, data: SocialRatings) -> None:
        check_positive(factors=self.factors, neighbours=self.neighbours)
        if self.candidates != 0:
            check_positive(candidates=self.candidates)
        self.second_stage_: SecondStage | None = None
        if not isinstance(self.evidence, int | float | np.number) or np.isnan(self.evidence):
            raise ValueError(f"evidence must be a number, not {self.evidence!r}.")
        likes = data.drop_dislikes()
        if not len(likes):
            raise ValueError(
                f"Every rating is below dislike_threshold={data.dislike_threshold}, so there are no likes to "
                "learn from. Set another threshold with data.with_dislike_threshold()."
            )
        if self.weights is not None:
            self.weights_ = _validate_weights(self.weights)
            rng = np.random.default_rng(self.random_state)
            self.signals_ = Signals.from_likes(likes, self.factors, self.neighbours, rng, self.n_jobs)
            return
        cache_key = ("SocialRanker", self.factors, self.neighbours, self.split, self.random_state)
        self.signals_, learner = likes._cache.get(cache_key, lambda: self._learn_without_graph(likes))
        weights = PRIOR_WEIGHTS
        if learner is not None:
            validation_graph = drop_test_links(likes, self.split).graph
            weights = learner.fit_weights(validation_graph, self.evidence, self.n_jobs)
        self.weights_ = pd.DataFrame(weights, SIGNAL_NAMES, WEIGHT_COLUMNS, copy=True)
        if learner is not None and self.candidates:
            self._learn_second_stage(learner, validation_graph, likes.graph)

    def _learn_second_stage(
        self, learner: WeightLearner, validation_graph: sparse.csr_array, graph: sparse.csr_array
    ) -> None:
        rng = np.random.default_rng(self.random_state)
        count = min(self.candidates, len(learner.held_out.items))
        weights = self.weights_.to_numpy()
        validation_graph = self._select_graph(validation_graph)
        stage = train_second_stage(
            learner.signals, learner.held_out, validation_graph, weights, count, rng, self.n_jobs
        )
        if stage is None:
            return
        graph = self._select_graph(graph)
        if self.signals_.basis is learner.signals.basis:  # Large data reuses the embeddings of the split.
            joint_vectors = stage.features.joint_space.user_vectors
            stage.features = CandidateFeatures(self.signals_, graph, joint_vectors, self.n_jobs)
        else:
            stage.features = CandidateFeatures.fit(self.signals_, graph, rng, self.n_jobs)
        self.second_stage_ = stage

    def _select_graph(self, graph: sparse.csr_array) -> sparse.csr_array:
        """Return the second stage's graph, which is empty if the first stage has no social weight."""
        return (
            graph
            if self.weights_.to_numpy()[SOCIAL].any()
            else sparse.csr_array(graph.shape, dtype=np.float32)
        )

    def _learn_without_graph(self, likes: SocialRatings) -> tuple[Signals, WeightLearner | None]:
        rng = np.random.default_rng(self.random_state)
        fit_signals = partial(
            Signals.from_likes,
            factors=self.factors,
            neighbor_count=self.neighbours,
            rng=rng,
            n_jobs=self.n_jobs,
        )
        if len(likes) < MIN_LIKES_FOR_VALIDATION:
            return fit_signals(likes), None
        raters = np.flatnonzero(count_row_entries(likes.matrix))
        if len(raters) > MAX_USERS_FOR_FULL_SPLIT and self.split == "random":
            # So few likes are held out that the SVD and the similar items need not be computed again.
            is_sampled = np.isin(get_row_indices(likes.matrix), rng.permutation(raters)[:MAX_SAMPLED_USERS])
            is_held_out = is_sampled & (rng.random(len(likes), np.float32) < 1 / HOLDOUT_FOLDS)
            signals = fit_signals(likes.subset(~is_held_out))
            full_signals = signals.with_likes(likes)
            return full_signals, WeightLearner(signals, likes.subset(is_held_out), rng, self.n_jobs)
        train, validation = holdout(likes, self.split, int(rng.integers(2**31)))
        learner = WeightLearner(fit_signals(train), validation, rng, self.n_jobs)
        return fit_signals(likes), learner

    def estimate(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.empty(len(users))
        order = np.argsort(users, kind="stable")
        unique_users, starts = np.unique(users[order], return_index=True)
        starts = np.append(starts, len(users))
        for first in range(0, len(unique_users), BATCH_SIZE):
            batch_starts = starts[first : first + BATCH_SIZE + 1]
            pairs = order[batch_starts[0] : batch_starts[-1]]
            batch_users = unique_users[first : first + BATCH_SIZE]
            query = Query.from_users(self.data_, batch_users)
            neighbors = self._find_neighbors(query)
            terms = self._compute_terms(
                neighbors, batch_starts - batch_starts[0], items[pairs].astype(np.int32)
            )
            rows = np.searchsorted(batch_users, users[pairs])
            scores[pairs] = (
                terms.sum(axis=0) + self._compute_corrections(query, neighbors)[rows, items[pairs]]
            )
        return scores

    def explain(self, user: Any, item: Any = None, **options: Any) -> pd.DataFrame:  # type: ignore[override]
        """Split an item's score into contributions, or give reasons for a whole frame of lists.

        Parameters
        ----------
        user, item : id
            A user and an item in the training data. For a frame as ``user``, see `Recommender.explain`.
        **options
            The options of `Recommender.explain`.

        Returns
        -------
        DataFrame
            The columns reason, source and contribution, in descending order of contribution and without
            zeros. There is a row for each item that the user liked and each friend who liked ``item``.
            Popularity, similar users, friends of friends and the second stage's correction have one row each,
            so no other user is named.
        """
        if item is None:
            return super().explain(user, **options)
        check_is_fitted(self, "data_")
        signals = self.signals_
        query = Query.from_users(self.data_, self.data_.users.require([user], "user"))
        items = self.data_.items.require([item], "item")
        neighbors = self._find_neighbors(query)
        history = neighbors.history
        terms = self._compute_terms(neighbors, np.arange(2), items)[:, 0]
        _, popularity, similar_items, similar_users, friends, friends_of_friends = terms

        def compute_fractions(weights: sparse.csr_array, item_matrix: sparse.csr_array) -> np.ndarray:
            scores = weights.data * item_matrix[weights.indices][:, items].toarray().ravel()
            return scores / (scores.sum() or 1)

        # The SVD term is linear in the history, so it splits into a term for each liked item.
        factor_weights = compute_history_mix(history) @ self.weights_.to_numpy()[SVD].T @ signals.svd_filters
        _, norm = signals.project_histories(history)
        basis_rows = signals.basis_rows[history.indices]
        factors = (
            (basis_rows >= 0)[:, None]
            * signals.basis[basis_rows]
            * factor_weights
            / norm
            * history.data[:, None]
        )
        svd_terms = signals.score_svd(factors, np.arange(history.nnz + 1), items.repeat(history.nnz))
        item_terms = svd_terms + similar_items * compute_fractions(history, signals.item_similarities)
        friend_terms = friends * compute_fractions(neighbors.friends, signals.likes)
        item_ids = self.data_.items.labels[history.indices]
        friend_ids = self.data_.users.labels[neighbors.friends.indices]
        rows = [
            *(("rated item", source, term) for source, term in zip(item_ids, item_terms, strict=True)),
            *(("friend", source, term) for source, term in zip(friend_ids, friend_terms, strict=True)),
            ("popularity", None, popularity),
            ("similar users", None, similar_users),
            ("friends of friends", None, friends_of_friends),
            ("second stage", None, self._compute_corrections(query, neighbors)[0, items[0]]),
        ]
        reasons = pd.DataFrame(rows, columns=["reason", "source", "contribution"], dtype=object)
        reasons = reasons.astype({"reason": str, "contribution": float}).query("contribution != 0")
        return reasons.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)

    def _get_symmetric_similarities(self) -> sparse.csr_array:
        return self.signals_.symmetric_similarities

    def _find_neighbors(self, query: Query) -> Neighbors:
        histories = select_likes(self.data_.drop_dislikes(), query.ratings)
        return self.signals_.find_neighbors(
            histories, query.links, self.data_.graph, self.weights_.to_numpy(), n_jobs=1
        )

    def _compute_terms(self, neighbors: Neighbors, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the weighted SVD, popularity and four neighborhood terms, as (6, items).

        ``items[starts[u] : starts[u + 1]]`` are the items of user u.
        """
        signals = self.signals_
        user_weights = compute_history_mix(neighbors.history) @ self.weights_.to_numpy().T
        pair_weights = user_weights.repeat(np.diff(starts), axis=0).T
        factors, _ = signals.project_histories(neighbors.history)
        svd_term = signals.score_svd(factors * (user_weights[:, SVD] @ signals.svd_filters), starts, items)
        popularity_term = pair_weights[POPULARITY] * signals.popularity[items]
        neighbor_scores = signals.score_neighborhoods(neighbors, neighbors.history, starts, items)
        return np.vstack([svd_term, popularity_term, pair_weights[NEIGHBORHOOD] * neighbor_scores])

    def _compute_corrections(self, query: Query, neighbors: Neighbors) -> sparse.csr_array:
        """Return the second stage's change of each score, with a last column for the unknown item."""
        shape = (len(query), len(self.data_.items) + 1)
        if not self.second_stage_:
            return sparse.csr_array(shape)
        top = self._search_first_stage(query, neighbors, self.second_stage_.candidate_count)
        is_valid = top.items >= 0
        corrections = self.second_stage_.rescore(neighbors, top)[is_valid] - top.scores[is_valid]
        return sparse.csr_array((corrections, (np.nonzero(is_valid)[0], top.items[is_valid])), shape)

    def _search_first_stage(self, query: Query, neighbors: Neighbors, k: int) -> TopItems:
        weights = self.weights_.to_numpy()
        return self.signals_.find_top_k(neighbors, query.excluded, weights, k, 1, query.is_allowed)

    def _search(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        return search_pool(self._search_allowed, query, k)

    def _search_allowed(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        items = np.empty((len(query), k), np.int32)
        scores = np.empty((len(query), k))

        def search_batches(thread_index: int, thread_count: int) -> None:
            for start in range(thread_index * BATCH_SIZE, len(query), thread_count * BATCH_SIZE):
                batch = slice(start, start + BATCH_SIZE)
                items[batch], scores[batch] = self._search_batch(query.select(batch), k)

        with ThreadPool(self.n_jobs) as threads, limit_blas_threads():
            threads.run(search_batches)
        return items, scores

    def _search_batch(self, query: Query, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the best permitted items. Items that have only dislikes come after all others."""
        neighbors = self._find_neighbors(query)
        if self.second_stage_:
            items, scores = self._search_both_stages(query, neighbors, self.second_stage_, k)
        else:
            items, scores, _ = self._search_first_stage(query, neighbors, k)
        only_disliked = np.flatnonzero(query.is_allowed & (self.signals_.popularity[:-1] == 0))
        for row in np.flatnonzero((items[:, -1] < 0) & (len(only_disliked) > 0)):
            length = np.count_nonzero(items[row] >= 0)
            appended = np.setdiff1d(only_disliked, query.excluded[[row]].indices)[: k - length]
            tail = slice(length, length + len(appended))
            items[row, tail] = appended
            scores[row, tail] = scores[row, :length].min(initial=0)
        return items, scores

    def _search_both_stages(
        self, query: Query, neighbors: Neighbors, stage: SecondStage, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        # The candidates ignore the caller's filter, so that a score does not depend on it.
        unfiltered = (
            Query.from_newcomers(self.data_, query.ratings, query.links) if query.is_filtered else query
        )
        top = self._search_first_stage(unfiltered, neighbors, max(k, stage.candidate_count))
        scores = stage.rescore(neighbors, top)
        order = np.argsort(-scores, axis=1, kind="stable")[:, : None if query.is_filtered else k]
        items = np.take_along_axis(top.items, order, axis=1)
        scores = np.take_along_axis(scores, order, axis=1)
        if not query.is_filtered:
            return items, scores
        items, scores = query.filter_lists(items, scores, k)
        # A short list holds every permitted candidate, and the first stage orders the items after them.
        rows = np.flatnonzero(items[:, -1] < 0)
        short_query = query.select(rows)
        top = self._search_first_stage(short_query, neighbors.select(rows), k)
        offsets = rows[:, None] * (len(query.is_allowed) + 1)
        new_items = np.where(np.isin(top.items + offsets, items[rows] + offsets), -1, top.items)
        lists = np.hstack([items[rows], new_items]), np.hstack([scores[rows], top.scores])
        items[rows], scores[rows] = short_query.filter_lists(*lists, k)
        return items, scores

    def _get_state(self) -> dict[str, Any]:
        return {
            "weights": self.weights_.to_numpy(),
            "item_similarities": self.signals_.item_similarities,
            "basis_row_indices": self.signals_.basis_rows,
            "basis": self.signals_.basis,
            "item_embeddings": self.signals_.item_embeddings,
            "neighbor_count": self.signals_.neighbor_count,
            "second_stage": self.second_stage_ and self.second_stage_.get_state(),
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        likes = self.data_.drop_dislikes()
        self.signals_ = Signals(
            *build_like_matrices(likes),
            item_similarities=state["item_similarities"],
            basis=state["basis"],
            item_embeddings=state["item_embeddings"],
            basis_rows=state["basis_row_indices"],
            popularity=compute_popularity(likes),
            neighbor_count=state["neighbor_count"],
        )
        self.weights_ = pd.DataFrame(np.array(state["weights"]), SIGNAL_NAMES, WEIGHT_COLUMNS)
        self.second_stage_ = None
        if stage_state := state.get("second_stage"):  # Format 1 has none.
            self.second_stage_ = SecondStage.from_state(
                stage_state, self.signals_, self._select_graph(likes.graph)
            )


def _validate_weights(weights: Any) -> pd.DataFrame:
    """Return a copy of ``weights`` in the order of ``SIGNAL_NAMES`` and ``WEIGHT_COLUMNS``."""
    ordered = pd.DataFrame(weights).reindex(index=SIGNAL_NAMES, columns=WEIGHT_COLUMNS).astype(float)
    values = ordered.to_numpy()
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"weights must be a frame of finite values of 0 or more, with the rows {SIGNAL_NAMES} "
            f"and the columns {WEIGHT_COLUMNS}."
        )
    return ordered
