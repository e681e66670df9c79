"""An approximate search for many users' lists, among the items that a sample of them gets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sociolab.recsys.graph import count_row_entries
from sociolab.recsys.models.query import Query

type Lists = tuple[np.ndarray, np.ndarray]

MAX_EXACT_USERS = 30_000
POOL_SAMPLE_SIZE = 2048
POOL_ITEMS_PER_RANK = 5
MIN_POOL_RECALL = 0.999


def search_pool(search: Callable[[Query, int], Lists], query: Query, k: int) -> Lists:
    """Return ``search(query, k)``. A large, unfiltered query searches a pool of items if that is accurate."""
    if len(query) <= MAX_EXACT_USERS or query.is_filtered:
        return search(query, k)
    # The pool is the best items of one sample of users. A second sample validates it.
    samples = np.random.default_rng(0).choice(len(query), (2, POOL_SAMPLE_SIZE), replace=False)
    pool_items, _ = search(query.select(samples[0]), POOL_ITEMS_PER_RANK * k)
    is_in_pool = np.isin(np.arange(len(query.is_allowed)), pool_items)
    exact_items, _ = search(query.select(samples[1]), k)
    if np.isin(exact_items, pool_items).mean() < MIN_POOL_RECALL:
        return search(query, k)
    items, scores = search(replace(query, is_allowed=is_in_pool), k)
    heavy_raters = np.flatnonzero(count_row_entries(query.excluded) + k > is_in_pool.sum() / 2)
    items[heavy_raters], scores[heavy_raters] = search(query.select(heavy_raters), k)
    return items, scores
