"""The two steps of each epoch of SocialMF, with the same result on any number of threads.

For the pass over the ratings, the rating matrix is partitioned into a grid of blocks. Blocks on one diagonal
share no user and no item, so threads process them in parallel (Gemulla et al. 2011).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sociolab.recsys._kernels.simd import (
    ThreadPool,
    allocate_aligned,
    get_csr_arrays,
    get_static_width,
    kernel,
    load,
    multiply_sparse_row,
    prefetch,
    reduce_sum,
    store,
)

BLOCK_SIZE = 600_000  # Ratings times embedding width: amortizes a thread's dispatch, and fits its cache.
TILE_SIZE = 32_768  # Items times embedding width: a fraction of a core's L2 cache.
MIN_TILES_PER_BLOCK = 3  # With fewer, the block's items fit the cache anyway.
MAX_TILES_PER_BLOCK = 16  # With more, reloading the users for each tile costs more than it saves.
INTERLEAVE = 4  # Consecutive updates are of different users, so that they have no data dependency.
PREFETCH_DISTANCE = 32
MAX_JACOBI_SWEEPS = 8
MAX_SOCIAL_STEP_INTERVAL = 5  # In epochs.
ROWS_PER_CHUNK = 64


class RatingGrid(NamedTuple):
    """Ratings in training order. Block (row, column) begins at ``starts[row * side + column]``."""

    side: int
    starts: np.ndarray
    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray


def build_rating_grid(matrix: sparse.csr_array, item_counts: np.ndarray, width: int) -> RatingGrid:
    """Partition the users and the items into bands with about equal numbers of ratings."""
    side = 2 ** int(np.log2(matrix.nnz * width / BLOCK_SIZE).clip(0, 6) / 2)

    def assign_bands(counts: np.ndarray) -> np.ndarray:
        offsets = np.cumsum(counts) - counts
        return (offsets * side // matrix.nnz).clip(max=side - 1).astype(np.int32)

    user_bands = assign_bands(np.diff(matrix.indptr))
    item_bands = assign_bands(item_counts)
    grid = RatingGrid(side, *_sort_into_blocks(get_csr_arrays(matrix), user_bands, item_bands, side))
    item_tiles = np.arange(len(item_counts), dtype=np.int32) // max(TILE_SIZE // width, 1)
    tile_count = item_tiles[-1] + 1
    if not MIN_TILES_PER_BLOCK < tile_count / side < MAX_TILES_PER_BLOCK:
        return grid
    tiled = RatingGrid(side, *(array.copy() for array in grid[1:]))
    _sort_into_tiles(tuple(grid), item_tiles, np.zeros((side**2, tile_count), np.int64), tuple(tiled))
    return tiled


@kernel
def _sort_into_tiles(grid: tuple, item_tiles: np.ndarray, next_indices: np.ndarray, output: tuple) -> None:
    """Sort each block by its items' tiles. Each user's and item's updates keep their order and results."""
    _, starts, users, items, ratings = grid
    for block in range(len(starts) - 1):
        # The first user of an interleaved run may also end the run before it, so those entries stay first.
        start = starts[block]
        end = starts[block + 1]
        for first in range(starts[block], min(starts[block] + INTERLEAVE, end)):
            entry = first
            while entry < end and users[entry] == users[first]:
                start = max(start, entry + 1)
                entry += INTERLEAVE
        for entry in range(start, end):
            next_indices[block, item_tiles[items[entry]]] += 1
        index = start
        for tile in range(next_indices.shape[1]):
            size = next_indices[block, tile]
            next_indices[block, tile] = index
            index += size
        for entry in range(start, end):
            index = next_indices[block, item_tiles[items[entry]]]
            next_indices[block, item_tiles[items[entry]]] += 1
            output[2][index] = users[entry]
            output[3][index] = items[entry]
            output[4][index] = ratings[entry]


@kernel
def _sort_into_blocks(matrix: tuple, user_bands: np.ndarray, item_bands: np.ndarray, side: int) -> tuple:
    indptr, indices, values = matrix
    starts = np.zeros(side * side + 1, np.int64)
    for user in range(len(user_bands)):
        for entry in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            starts[np.uint32(user_bands[user] * side + item_bands[np.uint32(indices[entry])] + 1)] += 1
    for boundary in range(side * side):
        starts[boundary + 1] += starts[boundary]
    users = np.zeros(len(values) + PREFETCH_DISTANCE, np.int32)
    items = np.zeros_like(users)
    ratings = np.empty_like(values)
    next_indices = starts[:-1].copy()
    for user in range(len(user_bands)):
        for entry in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            block = np.uint32(user_bands[user] * side + item_bands[np.uint32(indices[entry])])
            index = next_indices[block]
            users[index] = user
            items[index] = indices[entry]
            ratings[index] = values[entry]
            next_indices[block] += INTERLEAVE
            if next_indices[block] >= starts[block + 1]:
                next_indices[block] = starts[block] + (index - starts[block]) % INTERLEAVE + 1
    return starts, users, items, ratings


def descend_ratings(
    grid: RatingGrid,
    embeddings: tuple[np.ndarray, np.ndarray],
    *,
    rating_mean: float,
    rating_std: float,
    factor_rate: float,
    bias_rate: float,
    regularization: float,
    rng: np.random.Generator,
    threads: ThreadPool,
) -> None:
    """Update the user and item ``embeddings`` in place, by one gradient step for each rating."""
    rates = np.full((2, embeddings[0].shape[1]), factor_rate, np.float32)  # For users and for items.
    rates[:, :2] = [[0, bias_rate], [bias_rate, 0]]  # The constant 1 in each embedding has rate 0.
    decays = 1 - np.float32(regularization) * rates
    standardization = np.float32(rating_mean), np.float32(1 / rating_std)
    width = get_static_width(embeddings[0])
    for diagonal in rng.permutation(grid.side):
        threads.run(
            _descend_diagonal, tuple(grid), diagonal, *embeddings, standardization, rates, decays, width
        )


@kernel
def _descend_diagonal(
    part: int,
    parts: int,
    grid: tuple,
    diagonal: int,
    user_embeddings: np.ndarray,
    item_embeddings: np.ndarray,
    standardization: tuple,
    rates: np.ndarray,
    decays: np.ndarray,
    width: tuple,
) -> None:
    side, starts, users, items, ratings = grid
    mean, inverse_std = standardization
    chunk_width = width[:2]  # Whole rows of a wide embedding would not fit the registers.
    chunk_count = len(width) // len(chunk_width)
    distance = np.uint64(min(PREFETCH_DISTANCE, max(4, 128 // len(width))))
    first_rates = load(rates, 0, chunk_width), load(rates, chunk_count, chunk_width)
    first_decays = load(decays, 0, chunk_width), load(decays, chunk_count, chunk_width)
    factor_rate = load(rates, chunk_count - 1, chunk_width)
    factor_decay = load(decays, chunk_count - 1, chunk_width)
    for band in range(part, side, parts):
        block = band * side + (band + diagonal) % side
        for entry in range(np.uint64(starts[block]), np.uint64(starts[block + 1])):
            prefetch(user_embeddings, users[entry + distance], width)
            prefetch(item_embeddings, items[entry + distance], width)
            user = users[entry]
            item = items[entry]
            products = load(user_embeddings, user, width) * load(item_embeddings, item, width)
            error = (ratings[entry] - mean) * inverse_std - reduce_sum(products)
            user_rate, item_rate = first_rates
            user_decay, item_decay = first_decays
            for chunk in range(chunk_count):
                user_index = user * chunk_count + chunk
                item_index = item * chunk_count + chunk
                user_row = load(user_embeddings, user_index, chunk_width)
                item_row = load(item_embeddings, item_index, chunk_width)
                store(user_embeddings, user_index, user_row * user_decay + item_row * (user_rate * error))
                store(item_embeddings, item_index, item_row * item_decay + user_row * (item_rate * error))
                user_rate = item_rate = factor_rate
                user_decay = item_decay = factor_decay


class SocialStep:
    """A proximal step: minimizes |U - U_before|^2 / rate + beta trace(U' L U) by damped Jacobi sweeps.

    It equals gradient descent at small rates, and is stable at any ``beta``. L is the product of
    ``matrices``, and only ``users`` are updated. A user without ratings has no proximal term.
    """

    def __init__(
        self,
        embeddings: np.ndarray,
        matrices: list[sparse.csr_array],
        *,
        users: np.ndarray,
        curvature: np.ndarray,
        has_ratings: np.ndarray,
        beta: float,
        min_rate: float,
    ) -> None:
        width = embeddings.shape[1]
        self.embeddings = embeddings
        self.users = users.astype(np.int32)
        self.curvature = curvature[users]
        self.median_curvature = float(np.median(self.curvature)) if len(users) else 0.0
        self.has_ratings = has_ratings[users]
        self.beta = beta
        self.min_rate = min_rate
        self.accumulated_rate = 0.0
        self.multiplications = []
        for matrix in reversed(matrices):
            nonempty_rows = np.flatnonzero(np.diff(matrix.indptr)).astype(np.int32)
            output = allocate_aligned(matrix.shape[0], width)
            self.multiplications.append((get_csr_arrays(matrix), nonempty_rows, output))
        self.displacements = allocate_aligned(len(users), width)
        self.factor_mask = (np.arange(width) >= 2).astype(np.float32)  # Biases are not penalized.

    def apply(self, rate: float, remaining_epochs: int, threads: ThreadPool) -> None:
        """Update the embeddings in place. Rates below ``min_rate`` accumulate for a few epochs first."""
        self.accumulated_rate += rate
        if self.accumulated_rate < self.min_rate and remaining_epochs % MAX_SOCIAL_STEP_INTERVAL:
            return
        strength = self.accumulated_rate * self.beta
        self.accumulated_rate = 0.0
        proximal_weights = self.has_ratings / max(strength, 1e-30)
        step_sizes = 1 / (proximal_weights + self.curvature)
        coefficients = np.array([step_sizes, step_sizes * proximal_weights], np.float32)
        width = get_static_width(self.embeddings)
        outputs = self.displacements, self.embeddings
        for sweep in range(int(np.clip(strength * self.median_curvature, 1, MAX_JACOBI_SWEEPS))):
            product = self.embeddings
            for matrix, rows, output in self.multiplications:
                threads.run(_multiply_rows, matrix, rows, product, output, width)
                product = output
            threads.run(
                _update_users, self.users, product, coefficients, self.factor_mask, sweep, *outputs, width
            )


@kernel
def _multiply_rows(
    part: int,
    parts: int,
    matrix: tuple,
    rows: np.ndarray,
    dense: np.ndarray,
    output: np.ndarray,
    width: tuple,
) -> None:
    for start in range(ROWS_PER_CHUNK * part, len(rows), ROWS_PER_CHUNK * parts):
        for index in range(start, min(start + ROWS_PER_CHUNK, len(rows))):
            row = rows[index]
            store(output, row, multiply_sparse_row(matrix, row, dense, width, PREFETCH_DISTANCE // 2))


@kernel
def _update_users(
    part: int,
    parts: int,
    users: np.ndarray,
    gradients: np.ndarray,
    coefficients: np.ndarray,
    factor_mask: np.ndarray,
    sweep: int,
    displacements: np.ndarray,
    embeddings: np.ndarray,
    width: tuple,
) -> None:
    for index in range(len(users) * part // parts, len(users) * (part + 1) // parts):
        user = users[index]
        displacement = load(displacements, index, width) * (sweep > 0)
        step = load(gradients, user, width) * coefficients[0, index] + displacement * coefficients[1, index]
        step = step * load(factor_mask, 0, width)
        store(displacements, index, displacement - step)
        store(embeddings, user, load(embeddings, user, width) - step)
