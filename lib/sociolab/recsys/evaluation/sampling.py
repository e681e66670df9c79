"""Sample the users of a large data set so that friends stay together."""

import copy

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from sociolab.recsys._cache import DataCache
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries, replace_values
from sociolab.recsys.ids import IdIndex

QUICK_MAX_USERS = 3000
QUICK_MAX_ITEMS = 3000
QUICK_MAX_RATINGS = 100_000
QUICK_MAX_LINKS = 10_000


def sample_for_quick_run(data: SocialRatings) -> SocialRatings:
    """Return ``data`` if it has few ratings and links. Otherwise return a sample, and print its size."""
    if len(data) <= QUICK_MAX_RATINGS and data.graph.nnz // 2 <= QUICK_MAX_LINKS:
        return data
    rng = np.random.default_rng(0)
    sample = sample_network(data, QUICK_MAX_USERS, QUICK_MAX_ITEMS, rng)
    while len(sample) > QUICK_MAX_RATINGS:
        sample = sample_network(data, len(sample.users) * 4 // 5, QUICK_MAX_ITEMS, rng)
    link_count = sample.graph.nnz // 2
    draws = replace_values(sample.graph, 1 + rng.random(sample.graph.nnz))
    draws = (draws + draws.T).data  # Both directions of a link have the same draw.
    is_kept = np.isin(draws, np.unique(draws)[:QUICK_MAX_LINKS])
    graph = replace_values(sample.graph, sample.graph.data * is_kept).copy()
    graph.eliminate_zeros()
    sample = sample.with_graph(graph, None if sample.link_times is None else sample.link_times[is_kept])
    sample.name = f"sampled {data.name}"
    print(
        f"This quick run uses {len(sample.users):,} of the {len(data.users):,} users, sampled along "
        f"friendships, with {sample.graph.nnz // 2:,} of the {link_count:,} links among them "
        f"and {len(sample):,} ratings of {len(sample.items):,} items."
    )
    return sample


def sample_network(
    data: SocialRatings, max_users: int | None, max_items: int | None, rng: np.random.Generator
) -> SocialRatings:
    """Return a snowball sample of users with their most rated items, or ``data`` if within both limits."""
    user_count = min(max_users or len(data.users), len(data.users))
    item_count = min(max_items or len(data.items), len(data.items))
    if (user_count, item_count) == data.matrix.shape:
        return data
    users = _sample_users(data, user_count, rng)
    counts = np.bincount(data.matrix[users].indices, minlength=len(data.items))
    if not counts.any():
        raise ValueError(f"None of the {user_count:,} sampled users has a rating. Raise max_users.")
    items = np.sort(np.argsort(-counts, kind="stable")[: min(item_count, np.count_nonzero(counts))])

    sample = copy.copy(data)
    sample.users = _select_ids(data.users, users)
    sample.items = _select_ids(data.items, items)
    sample.matrix, sample.times = _select_entries(data.matrix, data.times, users, items)
    sample.graph, sample.link_times = _select_entries(data.graph, data.link_times, users, users)
    sample.item_content = None if data.item_content is None else data.item_content[items]
    sample._cache = DataCache()
    return sample


def _sample_users(data: SocialRatings, user_count: int, rng: np.random.Generator) -> np.ndarray:
    """Search breadth-first from random raters with friends, and then add random users without friends."""
    has_friends = count_row_entries(data.graph) > 0
    has_ratings = count_row_entries(data.matrix) > 0
    shuffled_users = rng.permutation(len(data.users))
    shuffled_graph = data.graph[shuffled_users][:, shuffled_users].sorted_indices()  # Ids break no ties.
    is_sampled = np.zeros(len(data.users), bool)
    remaining_count = user_count
    for start in np.flatnonzero((has_friends & has_ratings)[shuffled_users]):
        if remaining_count and not is_sampled[start]:
            component = breadth_first_order(shuffled_graph, start, return_predecessors=False)
            is_sampled[component[:remaining_count]] = True
            remaining_count -= min(len(component), remaining_count)
    is_sampled[np.flatnonzero(~is_sampled)[:remaining_count]] = True
    return np.sort(shuffled_users[is_sampled])


def _select_ids(ids: IdIndex, indices: np.ndarray) -> IdIndex:
    selection = copy.copy(ids)
    selection.keys = ids.keys[indices]
    selection.labels = ids.labels[indices]
    return selection


def _select_entries(
    matrix: sparse.csr_array, times: np.ndarray | None, rows: np.ndarray, columns: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray | None]:
    """Return a submatrix, and the ``times`` of its entries."""
    entries = replace_values(matrix, np.arange(matrix.nnz))[rows][:, columns].sorted_indices()
    return replace_values(entries, matrix.data[entries.data]), None if times is None else times[entries.data]
