"""The signals that SocialRanker computes for a user and an item, and the top-k search over their sum."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sociolab.recsys._kernels.neighbors import compute_neighbor_scores, find_neighbors, select_top_k
from sociolab.recsys._kernels.simd import ThreadPool, get_csr_arrays, limit_blas_threads
from sociolab.recsys._kernels.svd import compute_singular_vectors, project_rows
from sociolab.recsys._kernels.top_k import allocate_embeddings, compute_dot_products
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries, replace_values

SIGNAL_NAMES = (
    "SVD, 1/64 of factors",
    "SVD, 1/16 of factors",
    "SVD, 1/4 of factors",
    "SVD, all factors",
    "popularity",
    "similar items",
    "similar users",
    "friends",
    "friends of friends",
)
# Indices into SIGNAL_NAMES.
SVD = slice(0, 4)
POPULARITY = 4
SIMILAR_USERS = 6
NEIGHBORHOOD = slice(5, 9)
SOCIAL = slice(7, 9)

SVD_RANK_DIVISORS = np.array([64, 16, 4, 1])
BLOCK_SIZE = 256  # Users whose dense scores are computed at a time.
MAX_BASIS_ITEMS = 20_000  # Less popular items have no SVD signals.
MAX_LIKE_WEIGHT = 4
SOCIAL_DAMPING = 0.35  # A friend's weight falls with this power of their numbers of likes and friends.


class Neighbors(NamedTuple):
    """The weights of a batch of users' neighbors: a matrix with a row per user for each signal."""

    history: sparse.csr_array
    similar_users: sparse.csr_array
    friends: sparse.csr_array
    friends_of_friends: sparse.csr_array

    def select(self, rows: np.ndarray) -> Neighbors:
        """Return the neighbors of the users in ``rows``."""
        return Neighbors(*(matrix[rows] for matrix in self))


class TopItems(NamedTuple):
    """Users' best items, padded with -1, their scores, and their neighborhood signals on a first axis."""

    items: np.ndarray
    scores: np.ndarray
    neighborhoods: np.ndarray


@dataclass
class Signals:
    """The part of SocialRanker that depends on the likes alone.

    Attributes
    ----------
    likes, likes_by_item : csr_array
        The matrix of users by items, and its transpose.
    item_similarities : csr_array
        Each item's ``neighbor_count`` nearest items.
    basis : ndarray
        The projection of a history onto the SVD factors.
    item_embeddings : ndarray
        The popularity and SVD factors of the items in ``basis``, followed by a row for all other items.
    basis_rows : ndarray
        Each item's row in ``basis`` and ``item_embeddings``, or -1. The last entry is for an unknown item.
    popularity : ndarray
        The log number of likes, scaled to a maximum of 1. The last entry is for an unknown item.
    """

    likes: sparse.csr_array
    likes_by_item: sparse.csr_array
    item_similarities: sparse.csr_array
    basis: np.ndarray
    item_embeddings: np.ndarray
    basis_rows: np.ndarray
    popularity: np.ndarray
    neighbor_count: int

    @classmethod
    def from_likes(
        cls, data: SocialRatings, factors: int, neighbor_count: int, rng: np.random.Generator, n_jobs: int
    ) -> Self:
        """Compute the signals, treating every rating in ``data`` as a like."""
        counts = data.item_counts
        likes, likes_by_item = build_like_matrices(data)
        popularity = compute_popularity(data)
        similarities = get_item_similarities(data, neighbor_count, n_jobs)

        basis_size = min(MAX_BASIS_ITEMS, int(np.count_nonzero(counts)))
        basis_items = np.sort(np.argsort(-counts, kind="stable")[:basis_size])
        basis_rows = np.full(len(counts) + 1, -1, np.int32)
        basis_rows[basis_items] = np.arange(basis_size)

        item_scales = counts[basis_items].astype(np.float32) ** 0.25
        user_scales = count_row_entries(likes).astype(np.float32) ** 0.25
        normalized = likes[:, basis_items]
        normalized.data /= item_scales[normalized.indices]
        normalized.data /= np.repeat(user_scales, count_row_entries(normalized))
        vectors = compute_singular_vectors(normalized, factors, rng, n_jobs)
        basis = vectors / item_scales[:, None]
        vectors *= item_scales[:, None]

        _, embeddings = allocate_embeddings(0, basis_size, 1 + factors)
        embeddings[:-1, 2] = popularity[basis_items]
        # Bring the SVD signals to the range of the others, for which the prior weights are set.
        embeddings[:-1, 3 : 3 + factors] = 3 * vectors / np.linalg.norm(vectors[:, :16], axis=1).max()
        return cls(
            likes, likes_by_item, similarities, basis, embeddings, basis_rows, popularity, neighbor_count
        )

    def with_likes(self, data: SocialRatings) -> Self:
        """Return the signals of ``data``, which has a few more likes, with the same SVD and similar items."""
        likes, likes_by_item = build_like_matrices(data)
        popularity = compute_popularity(data)
        embeddings = self.item_embeddings.copy()
        embeddings[:-1, 2] = popularity[self.basis_items]
        return replace(
            self, likes=likes, likes_by_item=likes_by_item, item_embeddings=embeddings, popularity=popularity
        )

    @property
    def basis_items(self) -> np.ndarray:
        """The indices of the items in the SVD basis."""
        return np.flatnonzero(self.basis_rows >= 0).astype(np.int32)

    @cached_property
    def symmetric_similarities(self) -> sparse.csr_array:
        return symmetrize_similarities(self.item_similarities)

    @property
    def svd_filters(self) -> np.ndarray:
        """The factors' weights in each SVD signal, which fall linearly to 0 at that signal's rank."""
        factors = self.basis.shape[1]
        ranks = factors / SVD_RANK_DIVISORS[:, None]
        return (1.5 - 1.5 * np.arange(factors) / ranks).clip(0, 1)

    def project_histories(self, histories: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Return each history's SVD factors as a unit vector, and their norm before scaling."""
        factors = project_rows(histories, self.basis, self.basis_rows)
        norms = np.linalg.norm(factors, axis=1, keepdims=True).clip(min=1e-6)
        return factors / norms, norms

    def find_neighbors(
        self,
        histories: sparse.csr_array,
        links: sparse.csr_array,
        graph: sparse.csr_array,
        weights: np.ndarray,
        n_jobs: int,
    ) -> Neighbors:
        """Return the neighbors of users with these histories and links. Similar users need a weight."""
        similar_users = sparse.csr_array(links.shape, dtype=np.float32)
        if weights[SIMILAR_USERS].any():
            similar_users = self.find_similar_users(histories, n_jobs)
        return Neighbors(histories, similar_users, *self.find_social_neighbors(links, graph, n_jobs))

    def find_similar_users(self, histories: sparse.csr_array, n_jobs: int) -> sparse.csr_array:
        """Return the weights of the users who share most items with each history."""
        damping = count_row_entries(self.likes).clip(min=1) ** -0.5
        return find_neighbors(histories, self.likes_by_item, damping, self.neighbor_count, n_jobs)

    def find_social_neighbors(
        self, links: sparse.csr_array, graph: sparse.csr_array, n_jobs: int
    ) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Return the weights of the friends in ``links``, and of the users who share most of them."""
        like_counts = count_row_entries(self.likes)
        degrees = count_row_entries(graph).clip(min=1)
        user_weights = like_counts.clip(min=1) ** -SOCIAL_DAMPING
        friend_weights = user_weights * degrees**-SOCIAL_DAMPING
        damping = (like_counts > 0) * degrees**-0.5
        two_hop = find_neighbors(links, graph, damping, self.neighbor_count, n_jobs)
        return (
            replace_values(links, friend_weights[links.indices]),
            replace_values(two_hop, two_hop.data * user_weights[two_hop.indices]),
        )

    def score_svd(self, factors: np.ndarray, starts: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the dot products of ``factors[u]`` with ``items[starts[u] : starts[u + 1]]``."""
        rows = np.repeat(np.arange(len(factors), dtype=np.int32), np.diff(starts))
        # Trailing factors that an SVD filter has zeroed are left out of the dot products.
        used_count = np.flatnonzero(factors.any(axis=0)).max(initial=0) + 1
        user_embeddings = _build_user_embeddings(0, factors[:, :used_count])
        return compute_dot_products(user_embeddings, self.item_embeddings, rows, self.basis_rows[items])

    def score_neighborhoods(
        self, neighbors: Neighbors, histories: sparse.csr_array, starts: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Return the four neighborhood signals of ``items``, which are grouped as in ``score_svd``."""
        matrix_pairs = self._get_matrix_pairs(neighbors)
        item_count = self.likes.shape[1]
        return compute_neighbor_scores(matrix_pairs, get_csr_arrays(histories), starts, items, item_count)

    def find_top_k(
        self,
        neighbors: Neighbors,
        excluded: sparse.csr_array,
        weights: np.ndarray,
        k: int,
        n_jobs: int,
        is_allowed: np.ndarray | None = None,
    ) -> TopItems:
        """Return each user's exact ``k`` best items outside ``excluded``."""
        is_candidate = self.popularity[:-1] > 0
        if is_allowed is not None:
            is_candidate &= is_allowed
        basis_items = np.flatnonzero(is_candidate & (self.basis_rows[:-1] >= 0)).astype(np.int32)
        item_embeddings = self.item_embeddings[self.basis_rows[basis_items]]
        user_weights = compute_history_mix(neighbors.history) @ weights.T
        factors, _ = self.project_histories(neighbors.history)
        weighted_factors = factors * (user_weights[:, SVD] @ self.svd_filters)
        user_embeddings = _build_user_embeddings(user_weights[:, POPULARITY], weighted_factors)
        rare_items = np.flatnonzero(is_candidate & (self.basis_rows[:-1] < 0)).astype(np.int32)
        rare_items = rare_items[np.argsort(-self.popularity[rare_items], kind="stable")]
        sparse_side = (
            self._get_matrix_pairs(neighbors),
            get_csr_arrays(neighbors.history),
            get_csr_arrays(excluded),
            np.array(user_weights[:, NEIGHBORHOOD], np.float32, order="C"),
            user_weights[:, POPULARITY].astype(np.float32),
        )
        item_side = (np.flatnonzero(is_candidate).astype(np.uint32), basis_items, rare_items, self.popularity)
        items = np.full((len(factors), k), -1, np.int32)
        scores = np.full(items.shape, -np.inf, np.float32)
        neighborhoods = np.zeros((len(neighbors), *items.shape), np.float32)

        def search_blocks(thread_index: int, thread_count: int) -> None:
            for start in range(thread_index * BLOCK_SIZE, len(items), thread_count * BLOCK_SIZE):
                dense_scores = user_embeddings[start : start + BLOCK_SIZE] @ item_embeddings.T
                select_top_k(start, dense_scores, sparse_side, item_side, (items, scores, neighborhoods))

        with ThreadPool(n_jobs) as threads, limit_blas_threads():
            threads.run(search_blocks)
        order = np.lexsort((items, -scores)) + k * np.arange(len(items))[:, None]
        return TopItems(
            items.take(order), scores.take(order), neighborhoods.reshape(len(neighbors), -1).take(order, 1)
        )

    def _get_matrix_pairs(self, neighbors: Neighbors) -> tuple:
        """Return the CSR arrays of (users by neighbors, neighbors by items) for each signal."""
        item_matrices = (self.item_similarities, self.likes, self.likes, self.likes)
        pairs = zip(neighbors, item_matrices, strict=True)
        return tuple((get_csr_arrays(left), get_csr_arrays(right)) for left, right in pairs)


def build_like_matrices(data: SocialRatings) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the result of ``select_likes`` for all users, and its transpose."""

    def build_matrices() -> tuple[sparse.csr_array, sparse.csr_array]:
        likes = select_likes(data, data.matrix)
        return likes, likes.T.tocsr()

    return data._cache.get("like matrices", build_matrices)


def select_likes(likes: SocialRatings, ratings: sparse.csr_array) -> sparse.csr_array:
    """Return 1 for each like in ``ratings`` or, for events, its damped weight relative to all ``likes``."""
    is_liked = likes.is_liked(ratings.data)
    values = is_liked.astype(np.float32)
    if likes.is_weighted:
        median = likes._cache.get("median weight", lambda: np.median(likes.matrix.data))
        values[is_liked] = np.sqrt(ratings.data[is_liked] / median).clip(1 / MAX_LIKE_WEIGHT, MAX_LIKE_WEIGHT)
    matrix = replace_values(ratings, values)
    if not is_liked.all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return matrix


def get_item_similarities(data: SocialRatings, neighbor_count: int, n_jobs: int) -> sparse.csr_array:
    """Return each item's nearest items by the likes in ``data``."""
    likes, likes_by_item = build_like_matrices(data)
    damping = (data.item_counts > 1) * data.item_counts.clip(min=1) ** -0.25
    return data._cache.get(
        ("item similarities", neighbor_count),
        lambda: find_neighbors(likes_by_item, likes, damping, neighbor_count, n_jobs),
    )


def symmetrize_similarities(similarities: sparse.csr_array) -> sparse.csr_array:
    """Return the sum of the similarities in both directions."""
    return (similarities + similarities.T).tocsr()


def compute_popularity(data: SocialRatings) -> np.ndarray:
    counts = np.append(data.item_counts, 0)
    return (np.log1p(counts) / np.log1p(counts.max())).astype(np.float32)


def compute_history_mix(histories: sparse.csr_array) -> np.ndarray:
    """Return each user's coefficients of the short and long history weights: 1 / (1 + n) and n / (1 + n)."""
    short = 1 / (1 + count_row_entries(histories))
    return np.column_stack([short, 1 - short])


def _build_user_embeddings(popularity_weights: np.ndarray | float, factors: np.ndarray) -> np.ndarray:
    user_count, factor_count = factors.shape
    embeddings = allocate_embeddings(user_count, 0, 1 + factor_count)[0][:-1]
    embeddings[:, 2] = popularity_weights
    embeddings[:, 3 : 3 + factor_count] = factors
    return embeddings
