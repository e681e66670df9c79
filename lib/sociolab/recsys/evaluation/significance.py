"""Significance tests for differences between models, over folds or over users."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05


def _compute_standard_error(values: np.ndarray) -> float:
    """Return the error of a mean over folds, corrected for shared training data (Nadeau and Bengio 2003)."""
    fold_count = len(values)
    return float(np.sqrt((1 / fold_count + 1 / (fold_count - 1)) * values.var(ddof=1)))


def compute_corrected_interval(values: np.ndarray, alpha: float = ALPHA) -> tuple[float, float]:
    """Return the ``1 - alpha`` confidence interval of the mean of per-fold values; NaN with one fold."""
    if len(values) < 2:
        return np.nan, np.nan
    margin = stats.t.isf(alpha / 2, len(values) - 1) * _compute_standard_error(values)
    return values.mean() - margin, values.mean() + margin


def compute_corrected_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value for a mean of 0 in per-fold differences; 1 with one fold."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    standard_error = _compute_standard_error(differences)
    if not standard_error:
        return 0.0
    return float(2 * stats.t.sf(abs(differences.mean()) / standard_error, len(differences) - 1))


def compute_paired_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value of the t-test for a mean of 0 in per-user differences, or NaN."""
    if np.allclose(differences, differences[0], rtol=0, atol=1e-12):
        # Without variance t is undefined, so this is the p-value of the exact sign test.
        return 1.0 if abs(differences[0]) <= 1e-12 else 0.5 ** (len(differences) - 1)
    return float(stats.ttest_1samp(differences, 0).pvalue)


def compute_pairwise_p_values(user_scores: dict[str, dict[str, np.ndarray]]) -> pd.DataFrame:
    """Return adjusted p-values by pair of models and metric, from per-user scores by model and metric."""
    pairs = list(combinations(user_scores, 2))
    columns = {}
    for metric in next(iter(user_scores.values())):
        differences = (user_scores[first][metric] - user_scores[second][metric] for first, second in pairs)
        p_values = np.array([compute_paired_p_value(difference) for difference in differences])
        is_tested = ~np.isnan(p_values)
        p_values[is_tested] = adjust_p_values(p_values[is_tested])
        columns[metric] = p_values
    return pd.DataFrame(columns, pd.MultiIndex.from_tuples(pairs, names=["model", "other"]))


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return the p-values adjusted for multiple comparisons (Holm 1979)."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)]


def find_best_models(runs: pd.DataFrame, metric: str) -> pd.Series:
    """Return, by model, whether it is the best or does not differ significantly from the best.

    Seeds are averaged, and p-values are adjusted for all pairs. With one fold, only the best is marked.
    """
    means = runs.groupby("model", sort=False)[metric].mean()
    if metric == "rmse":
        means = -means
    if runs["fold"].nunique() < 2 or means.isna().all():
        return means == means.max()
    by_fold = runs.pivot_table(metric, "fold", "model", dropna=False, sort=False).dropna(axis=1)
    pairs = list(combinations(by_fold, 2))
    differences = [by_fold[first] - by_fold[second] for first, second in pairs]
    p_values = np.array([compute_corrected_p_value(difference.to_numpy()) for difference in differences])
    best = means.idxmax()
    is_best = means.notna()
    for (first, second), p_value in zip(pairs, adjust_p_values(p_values), strict=True):
        if p_value < ALPHA and best in (first, second):
            is_best[second if first == best else first] = False
    return is_best
