"""Similarity between users (SimRank and Pearson's correlation), and the edge weights derived from it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sociolab.recsys._cache import share_results
from sociolab.recsys._kernels import similarity as kernels
from sociolab.recsys._kernels.simd import ThreadPool, allocate_aligned, get_csr_arrays
from sociolab.recsys._kernels.similarity import PANEL_SIZE
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import (
    build_graph,
    count_row_entries,
    get_edges,
    get_row_indices,
    normalize_rows,
    replace_values,
)
from sociolab.recsys.ids import IdIndex
from sociolab.recsys.inputs import convert_links

type Weighting = str | Callable[[SocialRatings], np.ndarray]

MAX_EXACT_SIZE = 21_000  # A float32 matrix of this order takes 1.8 GB.
BATCH_SIZE = 256  # Small components are solved together, about this many users at a time.
APPROXIMATE_BATCH = -1  # The batch number of the components that are approximated.
SCORE_PASSES = 64
DIAGONAL_PASSES = 12
MIN_STEP_WEIGHT = 0.06  # Terms of the series with a smaller weight are treated as copies of the last term.


def simrank(
    graph: Any,
    decay: float = 0.8,
    *,
    pairs: Any = None,
    method: str = "auto",
    tolerance: float = 1e-4,
    n_jobs: int = -1,
) -> pd.DataFrame:
    """Compute SimRank between users.

    s(u, u) = 1, and s(u, v) is ``decay`` times the mean of s(a, b) over the friends a of u and b of v.

    Parameters
    ----------
    graph : SocialRatings, networkx.Graph or DataFrame
        The graph, which is treated as undirected. A frame has the columns user and friend.
    decay : float, default 0.8
        The decay factor, between 0 and 1.
    pairs : DataFrame or iterable of (user, friend), optional
        The pairs of user ids to score. The default is the edges of the graph.
    method : {"auto", "exact", "approximate"}, default "auto"
        "auto" approximates only the connected components of more than 21,000 users.
    tolerance : float, default 1e-4
        The exact method iterates until no score changes by more than this.
    n_jobs : int, default -1
        The number of threads; -1 uses all cores.

    Returns
    -------
    DataFrame
        The columns user, friend and simrank. ``attrs["method"]`` is "exact" or "approximate".
    """
    if not 0 < decay < 1:
        raise ValueError(f"decay must be between 0 and 1, not {decay}.")
    if not tolerance > 0:
        raise ValueError(f"tolerance must be positive, not {tolerance}.")
    if method not in ("auto", "exact", "approximate"):
        raise ValueError(f"method must be 'auto', 'exact' or 'approximate', not {method!r}.")
    if isinstance(graph, SocialRatings):
        users = graph.users
        adjacency = graph.graph
    else:
        links, nodes = convert_links(graph)
        users = IdIndex(links["user"], links["friend"], nodes)
        adjacency, _ = build_graph(links, users)
    if pairs is None:
        first, second = get_edges(adjacency)
    else:
        if not isinstance(pairs, pd.DataFrame):
            pairs = pd.DataFrame(list(pairs), columns=["user", "friend"])
        first = users.require(pairs["user"], "user")
        second = users.require(pairs["friend"], "user")
    scores, used_method = _compute_pair_simrank(adjacency, first, second, decay, method, tolerance, n_jobs)
    frame = pd.DataFrame({"user": users.labels[first], "friend": users.labels[second], "simrank": scores})
    frame.attrs["method"] = used_method
    return frame


@share_results
def _compute_pair_simrank(
    graph: sparse.csr_array,
    first: np.ndarray,
    second: np.ndarray,
    decay: float = 0.8,
    method: str = "auto",
    tolerance: float = 1e-4,
    n_jobs: int = -1,
) -> tuple[np.ndarray, str]:
    """Return SimRank between pairs of rows and the method used. Components are solved in batches."""
    # A score is positive only if a walk of even length joins the pair: if they are connected in the
    # bipartite double cover.
    double_cover = sparse.block_array([[None, graph], [graph, None]])
    _, cover_components = connected_components(double_cover, directed=False)
    components = cover_components.reshape(2, -1).min(axis=0)
    is_nontrivial = (cover_components[first] == cover_components[second]) & (first != second)
    nontrivial_pairs = np.flatnonzero(is_nontrivial)
    pair_components = components[first[nontrivial_pairs]]

    component_sizes = np.bincount(components)
    component_sizes *= np.isin(np.arange(len(component_sizes)), pair_components)
    component_batches = _assign_batches(component_sizes, method)
    required_users = np.flatnonzero(component_sizes[components])
    users_by_batch = _group_by(required_users, component_batches[components[required_users]])
    pairs_by_batch = _group_by(nontrivial_pairs, component_batches[pair_components])

    scores = (first == second).astype(float)
    with ThreadPool(n_jobs) as threads:
        for batch, pairs in pairs_by_batch.items():
            users = users_by_batch[batch]
            transitions = normalize_rows(graph[users][:, users])
            rows = np.searchsorted(users, first[pairs])
            columns = np.searchsorted(users, second[pairs])
            if batch == APPROXIMATE_BATCH:
                scores[pairs] = _approximate_simrank(transitions, rows, columns, decay, threads)
            else:
                scores[pairs] = _iterate_simrank(transitions, rows, columns, decay, tolerance, threads)
    return scores, "approximate" if APPROXIMATE_BATCH in pairs_by_batch else "exact"


def _assign_batches(component_sizes: np.ndarray, method: str) -> np.ndarray:
    """Return each component's batch number."""
    max_size = component_sizes.max(initial=0)
    if method == "exact" and max_size > MAX_EXACT_SIZE:
        raise ValueError(
            f"method='exact' supports components of up to {MAX_EXACT_SIZE:,} users, not {max_size:,}."
        )
    order = np.argsort(component_sizes, kind="stable")
    batches = np.empty_like(component_sizes)
    batches[order] = np.cumsum(component_sizes[order]) // BATCH_SIZE
    size_limit = BATCH_SIZE if method == "approximate" else MAX_EXACT_SIZE
    batches[component_sizes > size_limit] = APPROXIMATE_BATCH
    return batches


def _group_by(values: np.ndarray, keys: np.ndarray) -> dict[int, np.ndarray]:
    return {key: values[indices] for key, indices in pd.Series(values).groupby(keys).indices.items()}


def _iterate_simrank(
    transitions: sparse.csr_array,
    first: np.ndarray,
    second: np.ndarray,
    decay: float,
    tolerance: float,
    threads: ThreadPool,
) -> np.ndarray:
    """Iterate S <- decay * P S P' with a unit diagonal, from the identity, for pairs of distinct rows.

    Only the last increment of S is stored. Rows are sorted by descending degree, so that the half of each
    product that symmetry makes redundant holds most of the work.
    """
    order = np.argsort(-count_row_entries(transitions), kind="stable")
    tile_count = math.ceil(len(order) / PANEL_SIZE)
    transitions = transitions[order][:, order].sorted_indices() * decay**0.5
    transitions.resize((tile_count * PANEL_SIZE,) * 2)
    arrays = get_csr_arrays(transitions)
    tiles = allocate_aligned(tile_count**2, PANEL_SIZE**2).reshape(tile_count, -1, PANEL_SIZE, PANEL_SIZE)
    tiles[np.diag_indices(tile_count)] = np.eye(PANEL_SIZE)
    (row_tiles, column_tiles), offsets = np.divmod(np.argsort(order)[[first, second]], PANEL_SIZE)
    scores = np.zeros(len(first))
    while True:  # Iteration t adds at most decay**t.
        for is_second_pass in (False, True):
            threads.run(kernels.multiply_tiles, arrays, tiles, is_second_pass)
        max_increment = max(threads.run(kernels.mirror_tiles, tiles))
        scores += tiles[column_tiles, row_tiles, *offsets]
        if max_increment <= tolerance:
            return scores


def _approximate_simrank(
    transitions: sparse.csr_array, first: np.ndarray, second: np.ndarray, decay: float, threads: ThreadPool
) -> np.ndarray:
    """Estimate S = sum over t of decay**t P**t D P'**t for pairs of distinct rows, by random projection.

    The diagonal matrix D is fitted so that the diagonal of S is 1. The term t = 1 is exact.
    """
    rng = np.random.default_rng(0)
    user_count = transitions.shape[0]
    arrays = get_csr_arrays(transitions)
    step_count = max(3, int(np.log(MIN_STEP_WEIGHT) / np.log(decay)))
    step_weights = decay ** np.arange(step_count + 1)
    step_weights[-1] /= 1 - decay
    buffers = [allocate_aligned(user_count, PANEL_SIZE) for _ in range(2)]

    def sum_series(
        first: np.ndarray, second: np.ndarray, diagonal: np.ndarray, pass_count: int
    ) -> np.ndarray:
        sums = decay * kernels.sum_common_neighbors(arrays, diagonal, first, second)
        scales = np.sqrt(diagonal, dtype=np.float32)[:, None]
        panel, product = buffers
        for _ in range(pass_count):
            random_bytes = rng.integers(256, size=(user_count, PANEL_SIZE // 8), dtype=np.uint8)
            signs = np.unpackbits(random_bytes, axis=1).view(np.int8) * 2 - 1
            np.multiply(signs, scales, out=panel)
            for step in range(1, step_count + 1):
                threads.run(kernels.multiply_panel, arrays, panel, product)
                panel, product = product, panel
                if step > 1:
                    weight = step_weights[step] / (PANEL_SIZE * pass_count)
                    threads.run(kernels.add_dot_products, panel, first, second, weight, sums)
        return sums

    users = np.arange(user_count)
    max_diagonal = 1 - decay / count_row_entries(transitions)
    diagonal = max_diagonal
    for iteration in range(DIAGONAL_PASSES):
        residuals = diagonal + sum_series(users, users, diagonal, 1) - 1
        step_size = min(0.7, 2 / (iteration + 2))  # A decreasing step size averages out the noise.
        diagonal = (diagonal - residuals * step_size).clip(1 - decay, max_diagonal)
    return sum_series(first, second, diagonal, SCORE_PASSES).clip(0, decay)


def compute_edge_simrank(data: SocialRatings) -> tuple[np.ndarray, str]:
    """Return SimRank for each row of ``data.friends``, and the method used. The result is cached."""
    return data._cache.get(
        "edge simrank", lambda: _compute_pair_simrank(data.graph, *get_edges(data.graph)), "graph"
    )


def compute_pcc(data: SocialRatings, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Pearson's correlation between pairs of users over their common items, or 0 if undefined."""
    _, correlations = compute_co_rating_statistics(data.matrix, first, second)
    return np.nan_to_num(correlations)


def compute_co_rating_statistics(
    ratings: sparse.csr_array, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Return two rows: each pair's number of common items, and the correlation over them or NaN."""
    rating_counts = count_row_entries(ratings)
    is_second_longer = rating_counts[first] < rating_counts[second]
    longer_rows = np.where(is_second_longer, second, first)
    shorter_rows = np.where(is_second_longer, first, second)
    pair_order = np.argsort(longer_rows)
    arrays = get_csr_arrays(ratings)
    result = np.full((2, len(first)), np.nan)
    with ThreadPool(-1) as threads:
        threads.run(
            kernels.correlate_rows, arrays, ratings.shape[1], longer_rows, shorter_rows, pair_order, result
        )
    return result


def compute_edge_weights(data: SocialRatings, weighting: Weighting) -> sparse.csr_array:
    """Return the graph with a weight on each edge. The result is cached.

    Parameters
    ----------
    data : SocialRatings
        The training data.
    weighting : {"uniform", "pcc", "simrank"} or callable
        The paper's S, Q or X, or a function from ``data`` to a weight for each row of ``data.friends``.
    """
    if weighting == "uniform":
        return data.graph
    if not callable(weighting) and weighting not in ("pcc", "simrank"):
        raise ValueError(f"weighting must be 'uniform', 'pcc', 'simrank' or a function, not {weighting!r}.")

    def build_weight_matrix() -> sparse.csr_array:
        if callable(weighting):
            weights = weighting(data)
        elif weighting == "simrank":
            weights, _ = compute_edge_simrank(data)
        else:
            weights = (compute_pcc(data, *get_edges(data.graph)) + 1) / 2
        return _assign_edge_weights(data.graph, np.asarray(weights, np.float32))

    return data._cache.get(weighting, build_weight_matrix, "graph" if weighting == "simrank" else "both")


def _assign_edge_weights(graph: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Return the symmetric matrix that has ``weights`` in the upper triangle of ``graph``."""
    is_valid = np.isfinite(weights) & (weights >= 0)
    if weights.shape != (graph.nnz // 2,) or not is_valid.all():
        raise ValueError("weighting must return one finite weight of 0 or more for each row of data.friends.")
    upper_values = np.zeros(graph.nnz, np.float32)
    upper_values[get_row_indices(graph) < graph.indices] = weights
    lower_values = replace_values(graph, upper_values).T.tocsr().data
    return replace_values(graph, upper_values + lower_values)
