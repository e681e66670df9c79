"""Kernels for DCG with ties, and for sums of cosines between sets of items."""

import numpy as np

from sociolab.recsys._kernels.simd import (
    count_trailing_zeros,
    kernel,
    load,
    multiply_sparse_row,
    store,
    subroutine,
    zeros,
)

BATCH_SIZE = 32  # Groups that are processed together: one for each bit of a uint32.
BATCH_WIDTH = (0,) * 4  # The same width as a compile-time constant: four SIMD vectors.


@kernel
def compute_dcg(
    indptr: np.ndarray, scores: np.ndarray, gains: np.ndarray, discounts: np.ndarray, cutoffs: np.ndarray
) -> np.ndarray:
    """Return each user's DCG at each cutoff. Items with equal scores share their mean gain."""
    dcg = np.zeros((len(indptr) - 1, len(cutoffs)))
    for user in range(len(dcg)):
        first_rank = 0
        previous_score = np.inf
        while first_rank < len(discounts):
            best_score = -np.inf
            gain_sum = 0.0
            tie_count = 0
            for entry in range(indptr[user], indptr[user + 1]):
                if best_score < scores[entry] < previous_score:
                    best_score = scores[entry]
                    gain_sum = gains[entry]
                    tie_count = 1
                elif scores[entry] == best_score < previous_score:
                    gain_sum += gains[entry]
                    tie_count += 1
            if not tie_count:
                break
            for rank in range(first_rank, min(first_rank + tie_count, len(discounts))):
                for column in range(len(cutoffs)):
                    dcg[user, column] += gain_sum / tie_count * discounts[rank] * (rank < cutoffs[column])
            first_rank += tie_count
            previous_score = best_score
    return dcg


@kernel
def sum_cosines(
    vectors: tuple, groups: tuple, recommended: tuple, histories: tuple, vector_sums: np.ndarray
) -> np.ndarray:
    """Return four rows: each group's sum of cosines within P, |P|, the sum between P and R, and |R|.

    P and R are the unions of the members' recommended and rated items. With s the sum of P's unit vectors,
    the sum of cosines between item j and P is s . x_j. Each group of a batch has its s in a column of
    ``vector_sums``, which starts as zeros, and a bit in each item's entry of ``group_masks``.
    """
    indptr, dimensions, values = vectors
    group_count = len(groups[0]) - 1
    result = np.zeros((4, group_count + BATCH_SIZE))
    is_in_group = np.empty((1, BATCH_SIZE), np.float32)
    group_masks = np.zeros(len(indptr), np.uint32)
    buffers = np.empty((2, len(indptr)), np.int32)
    for start in range(0, group_count, BATCH_SIZE):
        recommended_items = _collect_items(groups, start, recommended, group_masks, buffers[0])
        for item in recommended_items:
            for lane in range(BATCH_SIZE):
                is_in_group[0, lane] = (group_masks[item] >> lane) & 1
            for entry in range(indptr[item], indptr[item + 1]):
                increment = load(is_in_group, 0, BATCH_WIDTH) * values[entry]
                dimension = dimensions[entry]
                store(vector_sums, dimension, load(vector_sums, dimension, BATCH_WIDTH) + increment)
        _add_cosines(
            vectors, recommended_items, group_masks, vector_sums, result[0, start:], result[1, start:]
        )
        rated_items = _collect_items(groups, start, histories, group_masks, buffers[1])
        _add_cosines(vectors, rated_items, group_masks, vector_sums, result[2, start:], result[3, start:])
        for item in recommended_items:
            for dimension in dimensions[indptr[item] : indptr[item + 1]]:
                store(vector_sums, dimension, zeros(BATCH_WIDTH))
    return result[:, :group_count]


@subroutine
def _collect_items(
    groups: tuple, first_group: int, user_items: tuple, group_masks: np.ndarray, buffer: np.ndarray
) -> np.ndarray:
    """Return the distinct items of a batch of groups, and set each group's bit in their ``group_masks``."""
    group_indptr, members, _ = groups
    user_indptr, items, _ = user_items
    item_count = 0
    for group in range(first_group, min(first_group + BATCH_SIZE, len(group_indptr) - 1)):
        for member in members[group_indptr[group] : group_indptr[group + 1]]:
            for entry in range(np.uint64(user_indptr[member]), np.uint64(user_indptr[member + 1])):
                item = np.uint32(items[entry])
                buffer[item_count] = item
                item_count += group_masks[item] == 0
                group_masks[item] |= 1 << (group - first_group)
    return buffer[:item_count]


@subroutine
def _add_cosines(
    vectors: tuple,
    items: np.ndarray,
    group_masks: np.ndarray,
    vector_sums: np.ndarray,
    cosine_sums: np.ndarray,
    item_counts: np.ndarray,
) -> None:
    """Add each item that has a vector to its groups' sums and counts, and clear ``group_masks``."""
    indptr = vectors[0]
    cosines = np.empty((1, BATCH_SIZE), np.float32)
    for item in items:
        has_vector = indptr[item + 1] > indptr[item]
        mask = group_masks[item] * has_vector
        group_masks[item] = 0
        store(cosines, 0, multiply_sparse_row(vectors, item, vector_sums, BATCH_WIDTH))
        while mask:
            lane = count_trailing_zeros(mask)
            cosine_sums[lane] += cosines[0, lane]
            item_counts[lane] += 1
            mask = mask & (mask - 1)  # Clear the lowest set bit.
