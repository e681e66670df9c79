"""Reranker's costs: the similarity of a candidate to other candidates, to a history and to a group's items.

``vectors`` holds the items' unit vectors. ``candidates`` has a row of item indices for each user, in
descending order of score and padded with -1.
"""

import numpy as np
from scipy import sparse

from sociolab.recsys._kernels.simd import ThreadPool, get_csr_arrays, kernel, subroutine
from sociolab.recsys.graph import count_row_entries, replace_values

PARTITION_COUNT = 4  # Fixed, so that the order of summation does not depend on the number of threads.
LISTED, HISTORY, CANDIDATE = range(3)  # The three item sets of a group.


def compute_history_cosines(
    vectors: sparse.csr_array, candidates: np.ndarray, histories: sparse.csr_array, n_jobs: int
) -> np.ndarray:
    """Return each candidate's mean cosine with the items in its user's row of ``histories``."""
    lengths = count_row_entries(histories)
    sources = replace_values(histories, 1 / lengths.repeat(lengths))
    rows = np.arange(len(candidates))[:, None]
    return _compute_cosine_sums(vectors, candidates, sources, rows, n_jobs)[:, 0]


def compute_pairwise_cosines(vectors: sparse.csr_array, candidates: np.ndarray, n_jobs: int) -> np.ndarray:
    """Return the cosines among each user's candidates, as (users, candidates, candidates)."""
    items, rows = np.unique(candidates.clip(min=0), return_inverse=True)
    sources = sparse.eye_array(vectors.shape[0], format="csr")[items]
    return _compute_cosine_sums(vectors, candidates, sources, rows, n_jobs)


def _compute_cosine_sums(
    vectors: sparse.csr_array,
    candidates: np.ndarray,
    sources: sparse.csr_array,
    rows: np.ndarray,
    n_jobs: int,
) -> np.ndarray:
    """Return at [u, n, c] the cosines of ``candidates[u, c]``, weighted by ``sources[rows[u, n]]``."""
    order = np.argsort(rows, axis=None, kind="stable")
    starts = np.searchsorted(rows.ravel()[order], np.arange(sources.shape[0] + 1))
    result = np.zeros((*rows.shape, candidates.shape[1]), np.float32)
    with ThreadPool(n_jobs) as threads:
        arrays = get_csr_arrays(vectors), vectors.shape[1], get_csr_arrays(sources)
        threads.run(_fill_cosine_sums, *arrays, starts, order, candidates, result)
    return result


@kernel
def _fill_cosine_sums(
    thread_index: int,
    thread_count: int,
    vectors: tuple,
    dimension_count: int,
    sources: tuple,
    starts: np.ndarray,
    order: np.ndarray,
    candidates: np.ndarray,
    result: np.ndarray,
) -> None:
    vector_sum = np.zeros(dimension_count, np.float32)
    dots = np.zeros(len(vectors[0]), np.float32)
    cached_row = np.full(len(dots), -1, np.int32)
    for row in range(thread_index, len(starts) - 1, thread_count):
        for entry in range(sources[0][row], sources[0][row + 1]):
            _add_vector(vectors, sources[1][entry], sources[2][entry], vector_sum)
        for flat_index in order[starts[row] : starts[row + 1]]:
            user, source = divmod(flat_index, result.shape[1])
            for rank, item in enumerate(candidates[user]):
                if cached_row[item] != row and item >= 0:
                    cached_row[item] = row
                    dots[item] = _compute_dot_product(vectors, item, vector_sum)
                result[user, source, rank] = dots[item]
        _clear_vector_sum(vectors, sources[1][sources[0][row] : sources[0][row + 1]], vector_sum)


def compute_group_costs(
    vectors: sparse.csr_array,
    candidates: np.ndarray,
    histories: sparse.csr_array,
    groups: sparse.csr_array,
    k: int,
    n_jobs: int,
) -> np.ndarray:
    """Return each candidate's first-order reduction of GDIV / 2 + GNOV, summed over its user's groups.

    Let P be the union of the members' first ``k`` candidates, and c(i) the mean cosine of item i with P plus
    that with the group's history. Adding i costs (c(i) - mean of c over P) / |P|. It costs nothing if
    another member selects i too, so the cost is divided by (1 + expected number of such members)^2.
    """
    selection_probabilities = (1 / (1 + (np.arange(candidates.shape[1]) / k) ** 2)).astype(np.float32)
    result = np.zeros((PARTITION_COUNT, *candidates.shape), np.float32)
    with ThreadPool(n_jobs) as threads:
        arrays = get_csr_arrays(vectors), vectors.shape[1], get_csr_arrays(groups), get_csr_arrays(histories)
        threads.run(_add_group_costs, *arrays, candidates, k, selection_probabilities, result)
    return result.sum(axis=0)


@kernel
def _add_group_costs(
    thread_index: int,
    thread_count: int,
    vectors: tuple,
    dimension_count: int,
    groups: tuple,
    histories: tuple,
    candidates: np.ndarray,
    k: int,
    selection_probabilities: np.ndarray,
    result: np.ndarray,
) -> None:
    item_count = len(vectors[0])
    vector_sum = np.zeros(dimension_count, np.float32)
    costs = np.zeros(item_count, np.float32)
    expected_selections = np.zeros(item_count, np.float32)
    last_group = np.full((3, item_count), -1, np.int32)
    item_sets = np.empty((3, item_count), np.int32)
    for group in range(len(groups[0]) - 1):
        if group % PARTITION_COUNT % thread_count != thread_index:
            continue
        members = groups[1][groups[0][group] : groups[0][group + 1]]
        sizes = np.zeros(3, np.int64)
        for user in members:
            history = histories[1][histories[0][user] : histories[0][user + 1]]
            for kind, items in enumerate((candidates[user, :k], history, candidates[user])):
                for item in items:
                    if item >= 0 and last_group[kind, item] != group:
                        last_group[kind, item] = group
                        item_sets[kind, sizes[kind]] = item
                        sizes[kind] += 1
        listed_items = item_sets[LISTED, : sizes[LISTED]]
        history_items = item_sets[HISTORY, : sizes[HISTORY]]
        candidate_items = item_sets[CANDIDATE, : sizes[CANDIDATE]]
        if len(listed_items) < 2:
            continue
        pair_weight = np.float32(1 / (len(listed_items) - 1))
        for item in listed_items:
            _add_vector(vectors, item, pair_weight, vector_sum)
        for item in history_items:
            _add_vector(vectors, item, np.float32(1 / len(history_items)), vector_sum)
        mean_listed_cost = 0.0
        for item in candidate_items:
            is_listed = last_group[LISTED, item] == group and vectors[0][item + 1] > vectors[0][item]
            costs[item] = _compute_dot_product(vectors, item, vector_sum) - pair_weight * is_listed
            expected_selections[item] = 0
            mean_listed_cost += is_listed * costs[item] / len(listed_items)
        for user in members:
            for rank, item in enumerate(candidates[user]):
                expected_selections[item] += selection_probabilities[rank]
        for user in members:
            for rank, item in enumerate(candidates[user]):
                discount = 1 / (1 + expected_selections[item] - selection_probabilities[rank]) ** 2
                result[group % PARTITION_COUNT, user, rank] += (
                    discount * (costs[item] - mean_listed_cost) / len(listed_items)
                )
        _clear_vector_sum(vectors, listed_items, vector_sum)
        _clear_vector_sum(vectors, history_items, vector_sum)


@subroutine
def _add_vector(vectors: tuple, item: int, weight: float, vector_sum: np.ndarray) -> None:
    for entry in range(np.uint64(vectors[0][item]), np.uint64(vectors[0][item + 1])):
        vector_sum[np.uint32(vectors[1][entry])] += weight * vectors[2][entry]


@subroutine
def _compute_dot_product(vectors: tuple, item: int, vector_sum: np.ndarray) -> np.float32:
    result = np.float32(0)
    for entry in range(np.uint64(vectors[0][item]), np.uint64(vectors[0][item + 1])):
        result += vector_sum[np.uint32(vectors[1][entry])] * vectors[2][entry]
    return result


@subroutine
def _clear_vector_sum(vectors: tuple, items: np.ndarray, vector_sum: np.ndarray) -> None:
    """Zero the entries that ``items`` set, or the whole vector if that is faster."""
    budget = len(vector_sum) // 16
    for item in items:
        budget -= vectors[0][item + 1] - vectors[0][item]
        if budget < 0:
            vector_sum[:] = 0
            return
        for entry in range(vectors[0][item], vectors[0][item + 1]):
            vector_sum[vectors[1][entry]] = 0
