"""The leading singular vectors of a large sparse matrix, and projections onto them."""

import numpy as np
from scipy import sparse

from sociolab.recsys._kernels.simd import (
    LANES,
    ThreadPool,
    get_csr_arrays,
    kernel,
    limit_blas_threads,
    load,
    multiply_sparse_row,
    prefetch,
    store,
)

BLOCK_SIZE = 64
BLOCK_WIDTH = (0,) * (64 // LANES)
ITERATION_COUNT = 4
PREFETCH_DISTANCE = 8
ROWS_PER_CHUNK = 4096
RANK_TOLERANCE = 1e-11  # Relative to the largest eigenvalue.


def compute_singular_vectors(
    matrix: sparse.csr_array, count: int, rng: np.random.Generator, n_jobs: int
) -> np.ndarray:
    """Return the ``count`` leading right singular vectors as columns, with zeros past the matrix's rank.

    The method is subspace iteration on A'A (Halko, Martinsson and Tropp 2011). Unlike scikit-learn's
    ``randomized_svd``, it allocates nothing per row of A and is multithreaded.
    """
    arrays = get_csr_arrays(matrix)
    column_count = matrix.shape[1]
    width = min(count, column_count) + -min(count, column_count) % BLOCK_SIZE
    vectors = rng.standard_normal((column_count, width), np.float32)
    blocks = vectors.reshape(column_count, -1, BLOCK_SIZE).swapaxes(0, 1).copy()
    with ThreadPool(n_jobs) as threads, limit_blas_threads():
        for _ in range(ITERATION_COUNT):
            products = np.zeros_like(blocks)
            threads.run(_multiply_by_gram_matrix, arrays, blocks, products)
            _orthonormalize(products, blocks, threads)
    return np.pad(np.hstack(list(blocks))[:, :count], ((0, 0), (0, max(count - width, 0))))


def _orthonormalize(blocks: np.ndarray, output: np.ndarray, threads: ThreadPool) -> None:
    """Write an orthonormal basis of the columns of ``blocks`` to ``output``, in double precision."""

    def compute_gram_matrix(rows: slice) -> np.ndarray:
        vectors = np.hstack(list(blocks[:, rows]), dtype=float)
        return vectors.T @ vectors

    def write_basis(rows: slice) -> None:
        vectors = np.hstack(list(blocks[:, rows]), dtype=float) @ transform
        output[:, rows] = np.hsplit(vectors, len(blocks))

    chunks = [slice(start, start + ROWS_PER_CHUNK) for start in range(0, blocks.shape[1], ROWS_PER_CHUNK)]
    eigenvalues, eigenvectors = np.linalg.eigh(sum(threads.map(compute_gram_matrix, chunks)))
    eigenvalues[eigenvalues <= RANK_TOLERANCE * eigenvalues[-1]] = np.inf
    transform = (eigenvectors / np.sqrt(eigenvalues))[:, ::-1].copy()
    list(threads.map(write_basis, chunks))


@kernel
def _multiply_by_gram_matrix(
    thread_index: int, thread_count: int, matrix: tuple, blocks: np.ndarray, products: np.ndarray
) -> None:
    starts, columns, values = matrix
    for index in range(thread_index, len(blocks), thread_count):
        block = blocks[index]
        product = products[index]
        for row in range(len(starts) - 1):
            row_product = multiply_sparse_row(matrix, row, block, BLOCK_WIDTH, PREFETCH_DISTANCE)
            for entry in range(starts[row], starts[row + 1]):
                prefetch(product, columns[min(entry + PREFETCH_DISTANCE, len(columns) - 1)], BLOCK_WIDTH)
                column = columns[entry]
                store(product, column, load(product, column, BLOCK_WIDTH) + row_product * values[entry])


def project_rows(
    matrix: sparse.csr_array, vectors: np.ndarray, vector_rows: np.ndarray | None = None, n_jobs: int = 1
) -> np.ndarray:
    """Return ``matrix @ vectors``. ``vector_rows`` maps each column to a row of ``vectors``, or to -1."""
    starts, columns, values = get_csr_arrays(matrix)
    arrays = starts, columns if vector_rows is None else vector_rows[columns], values
    result = np.zeros((matrix.shape[0], vectors.shape[1]), np.float32)
    with ThreadPool(n_jobs) as threads:
        threads.run(_add_weighted_rows, arrays, np.ascontiguousarray(vectors, np.float32), result)
    return result


@kernel
def _add_weighted_rows(
    thread_index: int, thread_count: int, matrix: tuple, vectors: np.ndarray, result: np.ndarray
) -> None:
    starts, columns, values = matrix
    width = vectors.shape[1]
    for row in range(thread_index, len(result), thread_count):
        for entry in range(starts[row], starts[row + 1]):
            upcoming = columns[min(entry + PREFETCH_DISTANCE // 2, len(columns) - 1)]
            for block in range(width // BLOCK_SIZE):
                prefetch(vectors, upcoming * (width // BLOCK_SIZE) + block, BLOCK_WIDTH)
            if columns[entry] >= 0:
                column = np.uint32(columns[entry])
                weight = values[entry]
                for factor in range(width):
                    result[np.uint32(row), factor] += weight * vectors[column, factor]
