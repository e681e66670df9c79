"""The Gibbs steps of BayesianMF: embeddings given the ratings, and feature effects given the embeddings.

Both steps are over-relaxed (Adler 1981): with conditional mean m, the new value is
m - r (x - m) + sqrt(1 - r^2) noise. This preserves the posterior and lowers the variance of its averages.
Random numbers are passed in, so the draws do not depend on the number of threads.
"""

import math

import numpy as np
from scipy.special import ndtri

from sociolab.recsys._kernels.simd import kernel, load, prefetch, reduce_sum, store, subroutine, zeros

RELAXATION = 0.7
CHUNK_SIZE = 64  # Rows per thread task, and ratings per block of the design matrix.
PREFETCH_DISTANCE = 6
# A step is x + (1 + r) (y - x), where y is an ordinary draw with noise scaled by sqrt((1 - r) / (1 + r)).
NOISE_SCALE = math.sqrt((1 - RELAXATION) / (1 + RELAXATION))
NOISE_QUANTILES = np.float32(ndtri((np.arange(2**16) + 0.5) / 2**16) * NOISE_SCALE)


def draw_step_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Return normal noise scaled by ``NOISE_SCALE``. A quantile table is faster than the normal sampler."""
    size = math.prod(shape)
    indices = rng.bit_generator.random_raw(size // 4 + 1).view(np.uint16)[:size]
    return _gather(NOISE_QUANTILES, indices).reshape(shape)


@kernel
def _gather(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    result = np.empty(len(indices), np.float32)
    for index in range(len(indices)):
        result[index] = table[indices[index]]
    return result


@kernel
def draw_rows(
    thread_index: int,
    thread_count: int,
    ratings: tuple,
    prior: tuple,
    other: tuple,
    noise: tuple,
    rows: np.ndarray,
    errors: np.ndarray,
    width: tuple,
) -> None:
    """Draw each row from its Gaussian conditional, and write its weighted squared error to ``errors``.

    A row is mean + prior_std * z, with z standard normal. Its n ratings, scaled to unit noise, give the
    linear model W z = t, so z has the precision I + W'W. If n is below the row width, the dual form is
    cheaper: it corrects a prior draw with the n x n matrix I + W W' (Bhattacharya, Chakraborty and
    Mallick 2016).
    """
    starts, columns, values = ratings
    means, prior_stds, precisions = prior
    other_rows, other_precisions = other
    row_noise, rating_noise = noise
    column_count = rows.shape[1]
    prior_std = load(prior_stds, 0, width)
    design = np.zeros((CHUNK_SIZE + column_count, column_count), np.float32)
    system = np.zeros((column_count, column_count), np.float32)
    targets = np.zeros(column_count, np.float32)
    for chunk_start in range(CHUNK_SIZE * thread_index, len(starts) - 1, CHUNK_SIZE * thread_count):
        for row in range(chunk_start, min(chunk_start + CHUNK_SIZE, len(starts) - 1)):
            start = starts[row]
            end = starts[row + 1]
            mean = load(means, row, width)
            z = load(row_noise, row, width)
            use_dual = end - start < column_count
            weighted_sum = zeros(width)
            design_count = 0
            for f in range(0 if use_dual else column_count):
                store(system, f, zeros(width))
            for entry in range(start, end):
                prefetch(other_rows, columns[min(entry + PREFETCH_DISTANCE, len(columns) - 1)], width)
                other_row = load(other_rows, columns[entry], width)
                weight = np.sqrt(precisions[row] * other_precisions[columns[entry]])
                scaled = other_row * prior_std * weight
                target = (values[entry] - reduce_sum(other_row * mean)) * weight
                store(design, design_count, scaled)
                if use_dual:
                    targets[design_count] = target - reduce_sum(scaled * z) - rating_noise[entry]
                    store(system, design_count, zeros(width))
                    for earlier in range(design_count + 1):
                        system[earlier, design_count] = reduce_sum(scaled * load(design, earlier, width))
                else:
                    weighted_sum = weighted_sum + scaled * target
                design_count += 1
                if not use_dual and (design_count == len(design) or entry == end - 1):
                    _add_gram_matrix(design, design_count, system, width)
                    design_count = 0
            if not use_dual:
                store(targets, 0, weighted_sum)
            system_size = design_count if use_dual else column_count
            _factorize_cholesky(system, system_size, targets, width)
            if not use_dual:
                store(targets, 0, load(targets, 0, width) + z)
            # Back substitution.
            for i in range(system_size - 1, -1, -1):
                solved = targets[i] = targets[i] * system[i, i]
                for j in range(i):
                    targets[j] -= system[j, i] * solved
            for i in range(design_count):
                z = z + load(design, i, width) * targets[i]
            z = z if use_dual else load(targets, 0, width)
            drawn = (mean + prior_std * z) * (1 + RELAXATION) - load(rows, row, width) * RELAXATION
            store(rows, row, drawn)
            squared_error = 0.0
            for entry in range(start, end):
                error = values[entry] - reduce_sum(drawn * load(other_rows, columns[entry], width))
                squared_error += error * error * other_precisions[columns[entry]]
            errors[row] = squared_error


@subroutine
def _add_gram_matrix(design: np.ndarray, count: int, system: np.ndarray, width: tuple) -> None:
    """Add W'W to ``system``, where W is the first ``count`` rows of ``design``."""
    for f in range(0, len(system), 4):
        sums_0 = load(system, f, width)
        sums_1 = load(system, f + 1, width)
        sums_2 = load(system, f + 2, width)
        sums_3 = load(system, f + 3, width)
        for index in range(count):
            row = load(design, index, width)
            column = np.uint64(f)
            sums_0 = sums_0 + row * design[index, column]
            sums_1 = sums_1 + row * design[index, column + np.uint64(1)]
            sums_2 = sums_2 + row * design[index, column + np.uint64(2)]
            sums_3 = sums_3 + row * design[index, column + np.uint64(3)]
        store(system, f, sums_0)
        store(system, f + 1, sums_1)
        store(system, f + 2, sums_2)
        store(system, f + 3, sums_3)


@subroutine
def _factorize_cholesky(system: np.ndarray, size: int, x: np.ndarray, width: tuple) -> None:
    """Factorize I + system = R'R in place, with R's diagonal inverted, and replace ``x`` by R'^-1 x."""
    one = np.float32(1)
    for i in range(size):
        row = load(system, i, width)
        remainder = x[i]
        pivot = system[i, i]
        for j in range(i):
            above = system[j, i]
            row = row - load(system, j, width) * above
            remainder = remainder - x[j] * above
            pivot -= above * above
        inverse = one / np.sqrt(one + max(pivot, np.float32(0)))
        store(system, i, row * inverse)
        system[i, i] = inverse
        x[i] = remainder * inverse


@kernel
def draw_effects(
    features: tuple,
    ridge: np.ndarray,
    residual_stds: np.ndarray,
    noise: np.ndarray,
    effects: np.ndarray,
    residuals: np.ndarray,
    width: tuple,
) -> None:
    """Draw each feature's effect in turn, keeping ``residuals`` = rows - features @ effects."""
    starts, rows, values = features
    drawn = np.empty(len(ridge), np.float32)
    for feature in range(len(effects)):
        effect = load(effects, feature, width)
        weighted_sum = zeros(width)
        squared_norm = np.float32(0)
        for entry in range(starts[feature], starts[feature + 1]):
            weighted_sum = weighted_sum + load(residuals, rows[entry], width) * values[entry]
            squared_norm += values[entry] * values[entry]
        store(drawn, 0, weighted_sum + effect * squared_norm)
        for f in range(len(drawn)):
            inverse_precision = np.float32(1) / (squared_norm + ridge[f])
            drawn[f] = drawn[f] * inverse_precision + noise[feature, f] * residual_stds[f] * np.sqrt(
                inverse_precision
            )
        step = (load(drawn, 0, width) - effect) * (1 + RELAXATION)
        store(effects, feature, effect + step)
        for entry in range(starts[feature], starts[feature + 1]):
            store(residuals, rows[entry], load(residuals, rows[entry], width) - step * values[entry])
