"""SocialRanker's neighborhood signals.

Each signal is the product of a pair of CSR matrices: users by neighbors, and neighbors by items. A neighbor
is an item in the user's history or another user. The product is computed for one user at a time.
"""

import numba
import numpy as np
from scipy import sparse

from sociolab.recsys._kernels.simd import LANES, ThreadPool, get_csr_arrays, kernel, prefetch, subroutine
from sociolab.recsys.graph import count_row_entries

SIGNAL_COUNT = 4
MAX_FIRST_DEGREE = 3000  # A longer row of the first matrix is subsampled.
MAX_SECOND_DEGREE = 5000  # A longer row of the second matrix is skipped.
INFINITY_BITS = 0x7F800000
SIGN_BIT = -(2**31)
PREFETCH_DISTANCE = 3  # In rows of the second matrix.
PREFETCH_WIDTH = (0,) * 8


def find_neighbors(
    first: sparse.csr_array, second: sparse.csr_array, damping: np.ndarray, count: int, n_jobs: int
) -> sparse.csr_array:
    """Return the ``count`` largest two-step walk weights in each row of ``first @ second``.

    Each path a -> b -> c adds damping[c] / sqrt(n_a n_b), where n is a row's number of entries.
    From item to user to item, this is a damped walk as in RP3beta (Paudel et al. 2016).
    """
    degrees = count_row_entries(second)
    shape = (first.shape[0], count)
    middle_weights = np.where(degrees <= MAX_SECOND_DEGREE, degrees.clip(min=1) ** -0.5, 0).astype(np.float32)
    targets = np.zeros(shape, np.int32)
    values = np.zeros(shape, np.float32)
    with ThreadPool(n_jobs) as threads:
        threads.run(
            _walk_two_steps,
            get_csr_arrays(first),
            get_csr_arrays(second),
            middle_weights,
            damping.astype(np.float32),
            targets,
            values,
        )
    is_kept = values > 0
    starts = np.append(0, is_kept.sum(axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array(
        (values[is_kept], targets[is_kept], starts), shape=(len(is_kept), second.shape[1])
    )


@kernel
def _walk_two_steps(
    thread_index: int,
    thread_count: int,
    first: tuple,
    second: tuple,
    middle_weights: np.ndarray,
    damping: np.ndarray,
    targets: np.ndarray,
    values: np.ndarray,
) -> None:
    sums = np.zeros(len(damping), np.float32)
    touched = np.empty(len(damping) + 1, np.uint32)
    candidate_values = np.empty(len(damping), np.float32)
    for source in range(thread_index, len(targets), thread_count):
        middles = first[1][first[0][source] : first[0][source + 1]]
        stride = 1 + len(middles) // MAX_FIRST_DEGREE
        touched_count = 0
        candidate_count = 0
        kept_count = 0
        for index in range(0, len(middles), stride):
            middle = middles[index]
            upcoming = middles[min(index + PREFETCH_DISTANCE, len(middles) - 1)]
            prefetch(second[1], second[0][upcoming] // (LANES * len(PREFETCH_WIDTH)), PREFETCH_WIDTH)
            weight = middle_weights[middle]
            if weight > 0:
                for entry in range(np.uint64(second[0][middle]), np.uint64(second[0][middle + 1])):
                    target = touched[np.uint64(touched_count)] = np.uint32(second[1][entry])
                    touched_count += sums[target] == 0  # Keep a new target, without branching.
                    sums[target] += weight
        for target in touched[:touched_count]:
            value = sums[target] * damping[target]
            touched[candidate_count] = target
            candidate_values[candidate_count] = value
            sums[target] = 0
            candidate_count += value > 0
        # Targets tied at the threshold are all dropped, so the result does not depend on the order of ids.
        threshold, _ = _find_threshold(candidate_values[:candidate_count], targets.shape[1])
        for index in range(candidate_count):
            if candidate_values[index] > threshold:
                targets[source, kept_count] = touched[index]
                values[source, kept_count] = candidate_values[index] * stride / np.sqrt(len(middles))
                kept_count += 1


@kernel
def _find_threshold(values: np.ndarray, count: int) -> tuple[np.float32, int]:
    """Return a threshold, and how many values exceed it: ``count``, or fewer if values tie at it or run out.

    It bisects over the bit patterns of floats. Each step is a vectorized count, which is faster than a heap.
    """
    low = -INFINITY_BITS - 1
    high = INFINITY_BITS
    threshold = np.float32(np.inf)
    threshold_count = 0
    while high - low > 1 and threshold_count < count:
        middle = (low + high) // 2
        trial = np.int32(middle if middle >= 0 else SIGN_BIT - middle).view(np.float32)
        trial_count = np.int32(0)
        for index in range(len(values)):
            trial_count = np.int32(trial_count + (values[index] > trial))
        if trial_count > count:
            low = middle
        else:
            high = middle
            threshold = trial
            threshold_count = int(trial_count)
    return threshold, threshold_count


@numba.njit(inline="always")
def _allocate_workspace(item_count: int) -> tuple:
    """Return each item's sum for each signal, a mask of visited items, and a buffer for their indices."""
    sums = np.zeros((item_count, SIGNAL_COUNT), np.float32)
    return sums, np.zeros(item_count, np.bool_), np.empty(item_count + 1, np.uint32)


@subroutine
def _accumulate_scores(matrix_pairs: tuple, history: np.ndarray, row: int, workspace: tuple) -> tuple:
    """Sum one user's signals. Return the number of unseen items reached, and 1 / each signal's maximum."""
    sums, is_visited, touched = workspace
    touched_count = 0
    scales = np.zeros(SIGNAL_COUNT, np.float32)
    for history_item in history:
        is_visited[history_item] = True
    for signal in range(SIGNAL_COUNT):
        (neighbor_starts, neighbors, weights), (starts, items, values) = matrix_pairs[signal]
        for index in range(neighbor_starts[row], neighbor_starts[row + 1]):
            upcoming = neighbors[min(index + PREFETCH_DISTANCE, len(neighbors) - 1)]
            prefetch(items, starts[upcoming] // (LANES * len(PREFETCH_WIDTH)), PREFETCH_WIDTH)
            prefetch(values, starts[upcoming] // (LANES * len(PREFETCH_WIDTH)), PREFETCH_WIDTH)
            neighbor = neighbors[index]
            weight = weights[index]
            for entry in range(np.uint64(starts[neighbor]), np.uint64(starts[neighbor + 1])):
                item = touched[np.uint64(touched_count)] = np.uint32(items[entry])
                touched_count += not is_visited[item]
                is_visited[item] = True
                sums[item, signal] += weight * values[entry]
    max_0 = max_1 = max_2 = max_3 = np.float32(0)
    for index in range(touched_count):
        item = touched[index]
        max_0 = max(max_0, sums[item, 0])
        max_1 = max(max_1, sums[item, 1])
        max_2 = max(max_2, sums[item, 2])
        max_3 = max(max_3, sums[item, 3])
    for signal, maximum in enumerate((max_0, max_1, max_2, max_3)):
        scales[signal] = 1 / maximum if maximum else 0
    return touched_count, scales


@subroutine
def _clear_workspace(history: np.ndarray, touched_count: int, workspace: tuple) -> None:
    sums, is_visited, touched = workspace
    for index in range(touched_count + len(history)):
        item = touched[index] if index < touched_count else np.uint32(history[index - touched_count])
        is_visited[item] = False
        for signal in range(SIGNAL_COUNT):
            sums[item, signal] = 0


@kernel
def compute_neighbor_scores(
    matrix_pairs: tuple, histories: tuple, starts: np.ndarray, items: np.ndarray, item_count: int
) -> np.ndarray:
    """Return the signals, each divided by its maximum over the user's unseen items, as (signals, items).

    ``items[starts[u] : starts[u + 1]]`` are the items of user u.
    """
    result = np.zeros((SIGNAL_COUNT, len(items)), np.float32)
    workspace = _allocate_workspace(item_count)
    for row in range(len(starts) - 1):
        history = histories[1][histories[0][row] : histories[0][row + 1]]
        touched_count, scales = _accumulate_scores(matrix_pairs, history, row, workspace)
        for pair in range(starts[row], starts[row + 1]):
            if items[pair] >= 0:
                for signal in range(SIGNAL_COUNT):
                    result[signal, pair] = workspace[0][items[pair], signal] * scales[signal]
        _clear_workspace(history, touched_count, workspace)
    return result


@kernel
def select_top_k(
    first_row: int, dense_scores: np.ndarray, sparse_side: tuple, item_side: tuple, results: tuple
) -> None:
    """Write the exact top k, unsorted, of the users from ``first_row`` on, without their ``excluded`` items.

    ``dense_scores`` holds the SVD and popularity terms of the allowed ``basis_items``. Neighborhood scores
    are non-negative, so any other top item has one, or is among the most popular ``rare_items``.
    ``results`` are the items, their scores and their neighborhood signals. Among ties, the first are taken.
    """
    matrix_pairs, histories, excluded, weights, popularity_weights = sparse_side
    allowed_items, basis_items, rare_items, popularity = item_side
    items, scores, neighborhoods = results
    k = items.shape[1]
    item_count = len(popularity)
    workspace = _allocate_workspace(item_count)
    sums, is_visited, touched = workspace
    candidates = np.empty(item_count + 1, np.uint32)
    values = np.zeros(item_count + 1, np.float32)
    columns = np.empty(item_count, np.uint32)  # Into values, whose last entry is never read.
    is_allowed_rare = np.zeros(item_count, np.bool_)
    is_rare = np.zeros(item_count, np.bool_)  # The same, without one user's excluded items.
    for item in range(item_count):
        columns[item] = item_count
    for column in range(len(basis_items)):
        columns[basis_items[column]] = column
        candidates[column] = basis_items[column]
    for item in rare_items:
        is_rare[item] = is_allowed_rare[item] = True
    for row in range(first_row, first_row + len(dense_scores)):
        history = histories[1][histories[0][row] : histories[0][row + 1]]
        excluded_items = excluded[1][excluded[0][row] : excluded[0][row + 1]]
        touched_count, scales = _accumulate_scores(matrix_pairs, history, row, workspace)
        for column in range(len(basis_items)):
            values[column] = dense_scores[row - first_row, column]
        for item in excluded_items:
            is_rare[item] = False
            values[columns[item]] = -np.inf
        for item in rare_items[: k + len(excluded_items)]:
            touched[touched_count] = item
            touched_count += not is_visited[item]
        scored_items = allowed_items if len(allowed_items) < touched_count else touched[:touched_count]
        count = np.uint64(len(basis_items))
        for index in range(len(scored_items)):  # Without branches, which would be mispredicted.
            scored_item = scored_items[index]
            score = np.float32(0)
            for signal in range(SIGNAL_COUNT):
                score += sums[scored_item, signal] * scales[signal] * weights[row, signal]
            values[columns[scored_item]] += score
            candidates[count] = scored_item
            values[count] = score + popularity_weights[row] * popularity[scored_item]
            count += np.uint64(is_rare[scored_item])

        threshold, length = _find_threshold(values[:count], k)
        tie_count = k - length if threshold > -np.inf else 0
        rank = 0
        for candidate in range(count):
            value = values[candidate]
            if value >= threshold and (value > threshold or tie_count > 0):
                tie_count -= value == threshold
                items[row, rank] = candidates[candidate]
                scores[row, rank] = value
                for signal in range(SIGNAL_COUNT):
                    neighborhoods[signal, row, rank] = sums[candidates[candidate], signal] * scales[signal]
                rank += 1
        for item in excluded_items:
            is_rare[item] = is_allowed_rare[item]
        _clear_workspace(history, touched_count, workspace)


@kernel
def find_best_sources(
    thread_index: int, thread_count: int, sources: tuple, table: tuple, pairs: tuple, results: np.ndarray
) -> None:
    """For each pair of a row and an item, read ``table[item, source]`` for the sources in that row.

    Write the source with the largest value to ``results[0]``, and the number of positive values to
    ``results[1]``. The pairs are sorted by item, so that each row of ``table`` is made dense once.
    """
    rows, items, source_count = pairs
    starts, columns, values = table
    dense_row = np.zeros(source_count, np.float32)
    item = -1
    for pair in range(
        len(rows) * thread_index // thread_count, len(rows) * (thread_index + 1) // thread_count
    ):
        if items[pair] != item:
            for entry in range(starts[item], starts[item + 1]):  # Empty for item -1.
                dense_row[columns[entry]] = 0
            item = items[pair]
            for entry in range(starts[item], starts[item + 1]):
                dense_row[columns[entry]] = values[entry]
        best_value = np.float32(0)
        for index in range(np.uint64(sources[0][rows[pair]]), np.uint64(sources[0][rows[pair] + 1])):
            value = dense_row[np.uint32(sources[1][index])]
            results[1, pair] += value > 0
            if value > best_value:
                best_value = value
                results[0, pair] = sources[1][index]
