"""Kernels for degree-preserving rewiring of a graph in CSR form."""

import numpy as np

from sociolab.recsys._kernels.simd import kernel, subroutine


@kernel
def swap_edges(
    indptr: np.ndarray, rows: np.ndarray, indices: np.ndarray, mirror: np.ndarray, entry_pairs: np.ndarray
) -> None:
    """Turn the edges a-b and c-d into a-d and c-b in place, unless that makes a loop or a duplicate.

    ``mirror`` maps each entry (u, v) to the entry (v, u).
    """
    for entry_ab, entry_cd in entry_pairs:
        a = rows[entry_ab]
        b = indices[entry_ab]
        c = rows[entry_cd]
        d = indices[entry_cd]
        if a == d or c == b or _has_edge(indptr, indices, a, d) or _has_edge(indptr, indices, c, b):
            continue
        entry_ba = mirror[entry_ab]
        entry_dc = mirror[entry_cd]
        indices[entry_ab] = d
        indices[entry_dc] = a
        indices[entry_cd] = b
        indices[entry_ba] = c
        mirror[entry_ab] = entry_dc
        mirror[entry_dc] = entry_ab
        mirror[entry_cd] = entry_ba
        mirror[entry_ba] = entry_cd


@subroutine
def _has_edge(indptr: np.ndarray, indices: np.ndarray, u: int, v: int) -> bool:
    """Scan the shorter of two unsorted rows, without a branch so that the loop is vectorized."""
    if indptr[u + 1] - indptr[u] > indptr[v + 1] - indptr[v]:
        u, v = v, u
    is_found = False
    for entry in range(np.uint64(indptr[u]), np.uint64(indptr[u + 1])):
        is_found |= indices[entry] == v
    return is_found
