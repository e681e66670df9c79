"""Kernels for SimRank and Pearson's correlation. P is a random walk's transition matrix, in CSR form."""

import numpy as np

from sociolab.recsys._kernels.simd import (
    kernel,
    load,
    multiply_sparse_row,
    reduce_max,
    reduce_sum,
    store,
    transpose,
)

PANEL_SIZE = 32  # Dense matrices are processed in panels of this many columns, which fit the CPU cache.
PANEL_WIDTH = (0,) * 4  # The same width as a compile-time constant: four SIMD vectors.
ROWS_PER_CHUNK = 1024
PREFETCH_DISTANCE = 16


@kernel
def multiply_tiles(
    thread: int, thread_count: int, transitions: tuple, tiles: np.ndarray, is_second_pass: bool
) -> None:
    """Replace a matrix X, stored as square tiles, with (P X)'.

    The first pass reads tile (i, j) of X at ``tiles[j, i]``, and leaves tile (i, j) of the result at
    ``tiles[i, j]``. The second pass does the reverse, and skips the half that `mirror_tiles` fills.
    """
    panel = np.empty((len(tiles) * PANEL_SIZE, PANEL_SIZE), np.float32)
    product = np.empty((PANEL_SIZE, PANEL_SIZE), np.float32)
    for j in range(thread, len(tiles), thread_count):
        for i in range(len(tiles)):
            tile = tiles[i, j] if is_second_pass else tiles[j, i]
            for row in range(PANEL_SIZE):
                store(panel, i * PANEL_SIZE + row, load(tile, row, PANEL_WIDTH))
        for i in range(j if is_second_pass else 0, len(tiles)):
            for row in range(PANEL_SIZE):
                store(
                    product, row, multiply_sparse_row(transitions, i * PANEL_SIZE + row, panel, PANEL_WIDTH)
                )
            transpose(product, tiles[i, j] if is_second_pass else tiles[j, i], PANEL_WIDTH)


@kernel
def mirror_tiles(thread: int, thread_count: int, tiles: np.ndarray) -> np.float32:
    """Zero the diagonal of a symmetric matrix, fill its upper tiles, and return its largest value."""
    max_value = np.float32(0)
    for i in range(thread, len(tiles), thread_count):
        for row in range(PANEL_SIZE):
            tiles[i, i, row, row] = 0
        for j in range(i + 1):
            for row in range(PANEL_SIZE):
                max_value = max(max_value, reduce_max(load(tiles[i, j], row, PANEL_WIDTH)))
            if j < i:
                transpose(tiles[i, j], tiles[j, i], PANEL_WIDTH)
    return max_value


@kernel
def sum_common_neighbors(
    transitions: tuple, diagonal: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return the entries (first, second) of P D P', by binary search in the longer row of each pair."""
    indptr, indices, probabilities = transitions
    sums = np.zeros(len(first))
    for pair in range(len(first)):
        u = first[pair]
        v = second[pair]
        if indptr[u + 1] - indptr[u] > indptr[v + 1] - indptr[v]:
            u, v = v, u
        longer_row = indices[indptr[v] : indptr[v + 1]]
        for neighbor in indices[indptr[u] : indptr[u + 1]]:
            position = min(np.searchsorted(longer_row, neighbor), len(longer_row) - 1)
            if longer_row[position] == neighbor:
                sums[pair] += diagonal[neighbor] * probabilities[indptr[u]] * probabilities[indptr[v]]
    return sums


@kernel
def multiply_panel(
    thread: int, thread_count: int, transitions: tuple, panel: np.ndarray, product: np.ndarray
) -> None:
    """Set ``product`` to P ``panel``."""
    for start in range(ROWS_PER_CHUNK * thread, len(panel), ROWS_PER_CHUNK * thread_count):
        for row in range(start, min(start + ROWS_PER_CHUNK, len(panel))):
            store(product, row, multiply_sparse_row(transitions, row, panel, PANEL_WIDTH, PREFETCH_DISTANCE))


@kernel
def add_dot_products(
    thread: int,
    thread_count: int,
    panel: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    weight: float,
    sums: np.ndarray,
) -> None:
    """Add ``weight`` times the dot product of each pair of rows to ``sums``."""
    for pair in range(len(sums) * thread // thread_count, len(sums) * (thread + 1) // thread_count):
        products = load(panel, first[pair], PANEL_WIDTH) * load(panel, second[pair], PANEL_WIDTH)
        sums[pair] += weight * reduce_sum(products)


@kernel
def correlate_rows(
    thread: int,
    thread_count: int,
    ratings: tuple,
    item_count: int,
    longer_rows: np.ndarray,
    shorter_rows: np.ndarray,
    pair_order: np.ndarray,
    result: np.ndarray,
) -> None:
    """Write each pair's number of common items to ``result[0]``, and its correlation to ``result[1]``.

    ``pair_order`` groups the pairs by their longer row, so that each such row is made dense once.
    """
    indptr, items, values = ratings
    dense_row = np.empty(item_count, np.float32)
    last_rater = np.full(item_count, -1, np.int32)  # The row that each value of dense_row came from.
    common_entries = np.empty(item_count + 1, np.uint32)
    current_row = -1
    for pair in pair_order:
        u = longer_rows[pair]
        v = shorter_rows[pair]
        if u % thread_count != thread:
            continue
        if u != current_row:
            current_row = u
            for entry in range(indptr[u], indptr[u + 1]):
                last_rater[items[entry]] = u
                dense_row[items[entry]] = values[entry]
        count = 0
        for entry in range(np.uint64(indptr[v]), np.uint64(indptr[v + 1])):
            common_entries[count] = entry
            count += last_rater[np.uint32(items[entry])] == u  # A branch here would be mispredicted.
        sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for index in range(count):
            # Relative to the first common item, constant ratings have a variance of exactly 0.
            x = np.float64(dense_row[items[common_entries[index]]]) - dense_row[items[common_entries[0]]]
            y = np.float64(values[common_entries[index]]) - values[common_entries[0]]
            sum_x += x
            sum_y += y
            sum_xx += x * x
            sum_yy += y * y
            sum_xy += x * y
        variance_product = (count * sum_xx - sum_x * sum_x) * (count * sum_yy - sum_y * sum_y)
        result[0, pair] = count
        if variance_product > 0:
            correlation = (count * sum_xy - sum_x * sum_y) / np.sqrt(variance_product)
            result[1, pair] = max(-1.0, min(1.0, correlation))
