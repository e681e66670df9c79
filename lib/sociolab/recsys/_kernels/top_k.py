"""Dot products of user and item embeddings, and the exact search for each user's top k items."""

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from scipy import sparse

from sociolab.recsys._kernels.simd import (
    LANES,
    ThreadPool,
    allocate_aligned,
    get_csr_arrays,
    kernel,
    load,
    reduce_max,
    reduce_sum,
    store,
    zeros,
)

# The scores of GROUP_SIZE users for TILE_SIZE items fill the vector registers.
GROUP_SIZE = 4
TILE_SIZE = 64 if get_host_cpu_features().get("avx512f") else 24
TILE_WIDTH = (0,) * (TILE_SIZE // LANES)
GROUPS_PER_BATCH = 128
# Margins that keep the upper bound of a score valid under float32 rounding.
BIAS_MARGIN = np.float32(1e-4)
NORM_MARGIN = np.float32(1.001)


def allocate_embeddings(user_count: int, item_count: int, factors: int) -> tuple[np.ndarray, np.ndarray]:
    """Return user rows (1, b_u, U_u) and item rows (b_i, 1, V_i), with all biases and factors 0.

    Their dot product is b_u + b_i + U_u . V_i. Each matrix has an extra last row for index -1, an unknown id.
    """
    width = factors + 2
    if width > LANES:
        width += -width % (2 * LANES)  # Rows start on cache lines.
    user_embeddings = allocate_aligned(user_count + 1, width)
    item_embeddings = allocate_aligned(item_count + 1, width)
    user_embeddings[:, 0] = 1
    item_embeddings[:, 1] = 1
    return user_embeddings, item_embeddings


@kernel
def compute_dot_products(
    user_embeddings: np.ndarray, item_embeddings: np.ndarray, users: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Return the dot product for each pair of ``users`` and ``items``."""
    products = np.empty(len(users))
    chunk_count = user_embeddings.shape[1] // LANES  # The items' rows may be wider.
    item_chunk_count = item_embeddings.shape[1] // LANES
    for pair in range(len(users)):
        user = users[pair] if users[pair] >= 0 else len(user_embeddings) - 1
        item = items[pair] if items[pair] >= 0 else len(item_embeddings) - 1
        sums = zeros((0,))
        for chunk in range(chunk_count):
            user_chunk = load(user_embeddings, user * chunk_count + chunk, (0,))
            sums = sums + user_chunk * load(item_embeddings, item * item_chunk_count + chunk, (0,))
        products[pair] = reduce_sum(sums)
    return products


def search_top_k(
    user_embeddings: np.ndarray,
    item_embeddings: np.ndarray,
    allowed: np.ndarray,
    seen: sparse.csr_array,
    k: int,
    n_jobs: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's top ``k`` items and scores among ``allowed``, without their row of ``seen``.

    A score is at most b_u + b_i + |U_u| |V_i|. Tiles of items are visited in descending order of that
    bound, and a tile is skipped if its bound is below the user's k-th score. Item -1 pads a short list.
    """
    items = np.full((len(user_embeddings), k), -1, np.int32)
    scores = np.full(items.shape, -np.inf, np.float32)
    if not len(user_embeddings) or not len(allowed):
        return items, scores
    user_norms = _compute_factor_norms(user_embeddings)
    item_norms = _compute_factor_norms(item_embeddings)
    mean_bounds = item_embeddings[allowed, 0] + user_norms.mean() * item_norms[allowed]
    tiles = _split_into_rows(allowed[np.argsort(-mean_bounds)], TILE_SIZE)
    tile_biases = item_embeddings[tiles, 0].max(axis=1)
    tile_norms = item_norms[tiles].max(axis=1)
    groups = _split_into_rows(np.argsort(user_norms), GROUP_SIZE)  # Similar norms skip the same tiles.
    user_side = user_embeddings, user_norms, groups
    item_side = item_embeddings, tiles, tile_biases, tile_norms
    with ThreadPool(n_jobs) as threads:
        threads.run(_search_tiles, user_side, item_side, get_csr_arrays(seen), items, scores)
    return items, scores


def _compute_factor_norms(embeddings: np.ndarray) -> np.ndarray:
    factors = embeddings[:, 2:]
    return np.sqrt(np.einsum("ij,ij->i", factors, factors))


def _split_into_rows(indices: np.ndarray, width: int) -> np.ndarray:
    """Reshape ``indices`` to rows of ``width``, repeating the last index to fill the last row."""
    padded = np.pad(indices, (0, -len(indices) % width), "edge")
    return padded.astype(np.int32).reshape(-1, width)


@kernel
def _search_tiles(
    part: int,
    parts: int,
    user_side: tuple,
    item_side: tuple,
    seen: tuple,
    items: np.ndarray,
    scores: np.ndarray,
) -> None:
    user_embeddings, user_norms, all_groups = user_side
    item_embeddings, tiles, tile_biases, tile_norms = item_side
    width = user_embeddings.shape[1]
    transposed_tile = np.empty((width, TILE_SIZE), np.float32)
    tile_scores = np.empty((GROUP_SIZE, TILE_SIZE), np.float32)
    groups = all_groups[part::parts]
    for start in range(0, len(groups), GROUPS_PER_BATCH):
        users = groups[start : start + GROUPS_PER_BATCH].copy().reshape(-1)
        rows = user_embeddings[users]
        norms = user_norms[users]
        thresholds = np.full(len(users), -np.inf, np.float32)  # Each user's k-th score.
        for tile in range(len(tiles)):
            max_bias = tile_biases[tile] + BIAS_MARGIN
            max_norm = tile_norms[tile] * NORM_MARGIN
            is_transposed = False
            for first in range(0, len(users), GROUP_SIZE):
                can_enter_top_k = False
                for row in range(first, first + GROUP_SIZE):
                    can_enter_top_k |= rows[row, 1] + max_bias + norms[row] * max_norm >= thresholds[row]
                if not can_enter_top_k:
                    continue
                if not is_transposed:
                    is_transposed = True
                    for column in range(TILE_SIZE):
                        for factor in range(width):
                            transposed_tile[factor, column] = item_embeddings[tiles[tile, column], factor]

                sums_0 = sums_1 = sums_2 = sums_3 = zeros(TILE_WIDTH)
                for factor in range(width):
                    values = load(transposed_tile, factor, TILE_WIDTH)
                    sums_0 = sums_0 + values * rows[first, factor]
                    sums_1 = sums_1 + values * rows[first + 1, factor]
                    sums_2 = sums_2 + values * rows[first + 2, factor]
                    sums_3 = sums_3 + values * rows[first + 3, factor]
                store(tile_scores, 0, sums_0)
                store(tile_scores, 1, sums_1)
                store(tile_scores, 2, sums_2)
                store(tile_scores, 3, sums_3)

                for row in range(first, first + GROUP_SIZE):
                    if reduce_max(load(tile_scores, row - first, TILE_WIDTH)) >= thresholds[row]:
                        for column in range(TILE_SIZE):
                            score = tile_scores[row - first, column]
                            if score >= thresholds[row]:
                                _insert_top_k(tiles[tile, column], score, users[row], seen, items, scores)
                                thresholds[row] = scores[users[row], -1]


# Counting references to the arguments would take longer than the insertion.
@numba.njit(_nrt=False, no_cpython_wrapper=True)  # type: ignore[call-overload]
def _insert_top_k(
    item: int, score: float, row: int, seen: tuple, items: np.ndarray, scores: np.ndarray
) -> None:
    """Insert ``item`` into the sorted list ``row``, unless it is seen or listed. Ties go by index."""
    k = items.shape[1]
    rank = k
    while rank and (score, -item) >= (scores[row, rank - 1], -items[row, rank - 1]):
        rank -= 1
    if rank == k or items[row, rank] == item:
        return
    indptr, seen_items = seen[:2]
    low = indptr[row]
    high = indptr[row + 1]
    while low < high:
        middle = (low + high) // 2
        if seen_items[middle] == item:
            return
        if seen_items[middle] < item:
            low = middle + 1
        else:
            high = middle
    for index in range(k - 1, rank, -1):
        items[row, index] = items[row, index - 1]
        scores[row, index] = scores[row, index - 1]
    items[row, rank] = item
    scores[row, rank] = score
