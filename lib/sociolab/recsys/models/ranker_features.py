"""The features that SocialRanker's second stage computes for each user's candidates."""

from typing import Self

import numpy as np
from scipy import sparse

from sociolab.recsys._kernels.svd import compute_singular_vectors, project_rows
from sociolab.recsys._kernels.top_k import compute_dot_products
from sociolab.recsys.graph import count_row_entries, replace_values
from sociolab.recsys.models.ranker_signals import Neighbors, Signals, TopItems

RANKS = (32, 128)  # Each cosine is taken over this many leading factors.
JOINT_DAMPING = 0.35  # The power of the degrees by which the joint matrix is normalized.
REFERENCE_RANK = 20  # First-stage scores are relative to the candidate at this rank.


class EmbeddingSpace:
    """Vectors of users, and of items as the sum of the users who like them."""

    def __init__(
        self, user_vectors: np.ndarray, signals: Signals, graph: sparse.csr_array, n_jobs: int
    ) -> None:
        user_scales = _compute_scales(signals.likes, 0.5)
        item_sums = project_rows(
            _scale_columns(signals.likes_by_item, user_scales), user_vectors, n_jobs=n_jobs
        )
        self.user_vectors = user_vectors
        self.friend_scales = _compute_scales(graph, 0.5)
        self.unit_item_vectors = [_normalize_rows(item_sums[:, :rank]) for rank in RANKS]
        self.history_scales = np.linalg.norm(item_sums, axis=1) * _compute_scales(signals.likes_by_item, 1)

    def compute_cosines(
        self, neighbors: Neighbors, candidates: np.ndarray, *queries: np.ndarray
    ) -> list[np.ndarray]:
        """Return the candidates' cosines with each user's history, friends and ``queries``, at each rank."""
        history_vectors = project_rows(
            _scale_columns(neighbors.history, self.history_scales), self.unit_item_vectors[-1]
        )
        links = replace_values(neighbors.friends, self.friend_scales[neighbors.friends.indices])
        rows = np.arange(len(candidates), dtype=np.int32).repeat(candidates.shape[1])
        return [
            compute_dot_products(_normalize_rows(query[:, :rank]), item_vectors, rows, candidates.ravel())
            for query in (history_vectors, project_rows(links, self.user_vectors), *queries)
            for rank, item_vectors in zip(RANKS, self.unit_item_vectors, strict=True)
        ]


class CandidateFeatures:
    """Statistics and embeddings of the training data. ``joint_vectors`` embeds users by likes and links."""

    def __init__(
        self, signals: Signals, graph: sparse.csr_array, joint_vectors: np.ndarray, n_jobs: int
    ) -> None:
        self.signals = signals
        self.graph = graph
        self.joint_space = EmbeddingSpace(joint_vectors, signals, graph, n_jobs)
        user_vectors = project_rows(
            signals.likes, _select_leading_factors(signals.basis), signals.basis_rows, n_jobs
        )
        self.likes_space = EmbeddingSpace(_normalize_rows(user_vectors), signals, graph, n_jobs)
        self.log_popularity = _compute_log_degrees(signals.likes_by_item)
        self.user_popularity = _average_rows(signals.likes, self.log_popularity)
        self.liker_activity = _average_rows(signals.likes_by_item, _compute_log_degrees(signals.likes))
        self.liker_degree = _average_rows(signals.likes_by_item, _compute_log_degrees(graph))

    @classmethod
    def fit(cls, signals: Signals, graph: sparse.csr_array, rng: np.random.Generator, n_jobs: int) -> Self:
        """Embed the users by a truncated SVD of the likes and the links together."""
        joint = sparse.vstack([signals.likes_by_item, graph], "csr", np.float32)
        joint.data[:] = _compute_scales(joint, JOINT_DAMPING).repeat(count_row_entries(joint))
        user_degrees = count_row_entries(signals.likes) + count_row_entries(graph)
        joint = _scale_columns(joint, user_degrees.clip(min=1) ** -JOINT_DAMPING)
        return cls(signals, graph, compute_singular_vectors(joint, RANKS[-1], rng, n_jobs), n_jobs)

    def compute(self, neighbors: Neighbors, top: TopItems) -> np.ndarray:
        """Return the features as (features, users, candidates). The first is the first stage's score."""
        signals = self.signals
        if not self.graph.nnz:
            neighbors = neighbors._replace(
                friends=sparse.csr_array(neighbors.friends.shape, dtype=np.float32)
            )
        # Padding repeats the best candidate, so that every feature is finite.
        is_valid = top.items >= 0
        scores = np.where(is_valid, top.scores, top.scores[:, :1].clip(min=0))
        candidates = np.where(is_valid, top.items, top.items[:, :1].clip(min=0))
        history = neighbors.history
        starts = np.arange(len(candidates) + 1) * candidates.shape[1]
        items = candidates.ravel()
        factors, _ = signals.project_histories(history)
        neighborhoods = np.sqrt(np.where(is_valid, top.neighborhoods, top.neighborhoods[:, :, :1]))
        usual_popularity = _average_rows(history, self.log_popularity)
        pair_features = [
            scores - scores[:, :REFERENCE_RANK].min(axis=1, keepdims=True),
            np.tile(np.log1p(np.arange(candidates.shape[1])), len(candidates)),
            *(signals.score_svd(factors * mask, starts, items) for mask in signals.svd_filters),
            *(neighborhoods if self.graph.nnz else neighborhoods[:2]),
            self.log_popularity[items],
            abs(self.log_popularity[candidates] - usual_popularity[:, None]),
            self.liker_activity[items],
            self.liker_degree[items],
            *self.joint_space.compute_cosines(neighbors, candidates),
            *self.likes_space.compute_cosines(neighbors, candidates, _select_leading_factors(factors)),
        ]
        user_features = [
            _compute_log_degrees(history),
            _compute_log_degrees(neighbors.friends),
            usual_popularity,
            _average_rows(neighbors.friends, self.user_popularity),
        ]
        columns = [feature.reshape(candidates.shape) for feature in pair_features]
        columns += [np.broadcast_to(feature[:, None], candidates.shape) for feature in user_features]
        return np.stack(columns, dtype=np.float32)


def _select_leading_factors(vectors: np.ndarray) -> np.ndarray:
    """Return the first ``RANKS[-1]`` columns, padded with zeros."""
    return np.pad(vectors[:, : RANKS[-1]], ((0, 0), (0, max(RANKS[-1] - vectors.shape[1], 0))))


def _compute_scales(matrix: sparse.csr_array, power: float) -> np.ndarray:
    return count_row_entries(matrix).clip(min=1).astype(np.float32) ** -power


def _compute_log_degrees(matrix: sparse.csr_array) -> np.ndarray:
    return np.log1p(count_row_entries(matrix), dtype=np.float32)


def _scale_columns(matrix: sparse.csr_array, scales: np.ndarray) -> sparse.csr_array:
    return replace_values(matrix, (matrix.data * scales[matrix.indices]).astype(np.float32))


def _average_rows(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Return the mean of ``values`` over the columns of each row's entries, or 0 for an empty row."""
    return replace_values(matrix, np.ones(matrix.nnz, np.float32)) @ values * _compute_scales(matrix, 1)


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=1e-9)
    return np.ascontiguousarray(vectors / norms[:, None], np.float32)
