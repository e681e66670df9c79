"""The social graph as a symmetric CSR matrix, and helpers for CSR matrices."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sociolab.recsys.ids import IdIndex


def build_adjacency(first: np.ndarray, second: np.ndarray, size: int) -> sparse.csr_array:
    """Return the binary, symmetric matrix of the edges between ``first`` and ``second``, without loops."""
    is_edge = first != second
    rows = np.concatenate([first[is_edge], second[is_edge]]).astype(np.int32)
    columns = np.roll(rows, len(rows) // 2)
    graph = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=(size, size))
    graph.data[:] = 1  # Duplicates were summed.
    return graph


def build_graph(links: pd.DataFrame, users: IdIndex) -> tuple[sparse.csr_array, dict[str, int]]:
    """Return the graph of a link table, and the number of dropped rows by reason."""
    first = users.find(links["user"])
    second = users.find(links["friend"])
    is_positive = links["weight"].to_numpy(float) > 0 if "weight" in links else np.ones(len(links), bool)
    graph = build_adjacency(first[is_positive], second[is_positive], len(users))
    positive_count = int(is_positive.sum())
    loop_count = int((first == second)[is_positive].sum())
    dropped = {
        "links with a weight of zero or less": len(links) - positive_count,
        "links from a user to themselves": loop_count,
        "links repeated or given in both directions": positive_count - loop_count - graph.nnz // 2,
    }
    if positive_count < len(links):
        negative_graph = build_adjacency(first[~is_positive], second[~is_positive], len(users))
        conflicts = graph.multiply(negative_graph)
        if conflicts.nnz:
            graph = graph - conflicts
            dropped["links whose pair also has a weight of zero or less"] = conflicts.nnz // 2
    return graph, dropped


def align_link_times(
    graph: sparse.csr_array, links: pd.DataFrame, users: IdIndex, times: np.ndarray
) -> np.ndarray:
    """Return each edge's earliest timestamp, aligned with ``graph.data``."""
    first = users.find(links["user"])
    second = users.find(links["friend"])
    size = np.int64(graph.shape[0])
    entry_keys = get_row_indices(graph) * size + graph.indices
    earliest_times = np.full(graph.nnz, np.inf)
    for keys in (first * size + second, second * size + first):
        positions = np.searchsorted(entry_keys, keys).clip(max=graph.nnz - 1)
        is_stored = entry_keys[positions] == keys
        np.minimum.at(earliest_times, positions[is_stored], times[is_stored])
    return earliest_times


def count_row_entries(matrix: sparse.csr_array) -> np.ndarray:
    """Return the number of stored entries in each row."""
    return np.diff(matrix.indptr)


def get_row_indices(matrix: sparse.csr_array) -> np.ndarray:
    """Return the row of each stored entry, as ``matrix.indices`` holds its column."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), count_row_entries(matrix))


def get_edges(graph: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and the higher endpoint of each edge."""
    rows = get_row_indices(graph)
    is_upper = rows < graph.indices
    return rows[is_upper], graph.indices[is_upper]


def replace_values(matrix: sparse.csr_array, values: Any) -> sparse.csr_array:
    """Return a matrix with the sparsity structure of ``matrix`` and other values. Zeros stay stored."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def normalize_rows(weights: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to sum to 1. A row of stored zeros gets equal weights."""
    counts = count_row_entries(weights)
    sums = weights @ np.ones(weights.shape[1])
    values = np.where(np.repeat(sums > 0, counts), weights.data, 1)
    divisors = np.where(sums > 0, sums, counts).repeat(counts)
    return replace_values(weights, (values / divisors).astype(np.float32))


def select_rows(matrix: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """Return ``matrix[rows]``, with an empty row for each -1."""
    known = matrix[rows[rows >= 0]]
    starts = known.indptr[np.append(0, np.cumsum(rows >= 0))]
    return sparse.csr_array((known.data, known.indices, starts), (len(rows), matrix.shape[1]))
