"""The effect of the social term's weight on accuracy and lists, on the real graph and on placebo graphs."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sociolab.cluster import map_tasks
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.evaluation.significance import compute_corrected_interval
from sociolab.recsys.graph import get_edges
from sociolab.recsys.metrics import (
    LIST_LENGTH,
    Distance,
    Evaluator,
    Groups,
    build_list_matrix,
    compute_coverage,
    compute_gini,
    compute_nanmean,
)
from sociolab.recsys.models import PAPER_MODELS, SocialMF, make_model
from sociolab.recsys.models.base import check_positive
from sociolab.recsys.models.penalties import AVERAGE_PENALTY_CURVATURE, MIN_CURVATURE
from sociolab.recsys.models.registry import Model, Models, name_models
from sociolab.recsys.placebo import make_placebo
from sociolab.recsys.split import splits

SOCIAL_MODELS = PAPER_MODELS[1:]
MAX_LINK_COUNT = 3000  # Larger graphs are sampled.
ROW_KEYS = ["model", "strength", "graph"]


def sweep_social_weight(
    data: SocialRatings,
    models: Models = SOCIAL_MODELS,
    strengths: Iterable[float] = (1, 10, 100),
    *,
    folds: int = 5,
    placebos: int = 1,
    split: str = "random",
    groups: Groups = None,
    distance: Distance = "ratings",
    by_fold: bool = False,
    random_state: int = 0,
    n_jobs: int = -1,
    progress: bool = False,
) -> pd.DataFrame:
    """Cross-validate social models at several values of beta, on the real graph and on placebo graphs.

    A placebo graph changes the training only: groups and friends are always those of the real graph.

    Parameters
    ----------
    data : SocialRatings
        The ratings and the graph.
    models : str, SocialMF, or a list or dict of them, default the paper's six social models
        Nothing is tuned. An object keeps its settings, except ``beta`` and ``random_state``.
    strengths : iterable of float, default (1, 10, 100)
        The weights of the social term, in the unit of `compute_unit_beta`. 0, which is MF, is always added.
    folds : int, default 5
        The number of folds; 1 is one 80/20 split.
    placebos : int, default 1
        The number of placebo graphs drawn for each fold. Their scores are averaged.
    split, groups, distance
        As in `cross_validate`.
    by_fold : bool, default False
        Whether to return each fold's scores, for paired comparisons, instead of means and intervals.
    random_state : int, default 0
        The seed of the folds, the placebo graphs and the fits.
    n_jobs : int, default -1
        The number of workers; -1 is one for each core. The result does not depend on it.
    progress : bool, default False
        Whether to show progress bars.

    Returns
    -------
    DataFrame
        A row for each ``model``, ``strength`` and ``graph`` ("real" or "placebo"). ``beta`` is the weight
        that gives that strength on the real graph. Each metric of `OverlapEvaluator` has its mean over folds,
        and a 95% interval in the columns with the suffixes ``_low`` and ``_high``, NaN with one split.
    """
    check_positive(folds=folds, placebos=placebos)
    strengths = list(strengths)
    if not all(isinstance(strength, Real) and 0 <= strength < np.inf for strength in strengths):
        raise ValueError(f"strengths must be finite numbers that are not negative, not {strengths}.")
    templates = {name: _make_social_model(model) for name, model in name_models(models).items()}
    if not templates:
        raise ValueError("models must hold at least one model.")

    rng = np.random.default_rng(random_state)
    fold_runs = []
    for fold, (train, test) in enumerate(splits(data, folds, split, random_state)):
        evaluator = OverlapEvaluator(train, test, groups=groups, distance=distance)
        datasets = [train, *(make_placebo(train, split, rng) for _ in range(placebos))]
        seed = int(rng.integers(2**31))
        plan, tasks = _plan_runs(templates, sorted({0, *strengths}), datasets, seed)
        label = f"Fold {fold + 1}" if progress else None
        scores = map_tasks(_fit_and_score, (evaluator, datasets), tasks, n_jobs=n_jobs, progress=label)
        fold_runs.append(plan.assign(fold=fold).join(pd.DataFrame(scores), on="task").drop(columns="task"))
    runs = pd.concat(fold_runs).groupby([*ROW_KEYS, "fold"], sort=False, as_index=False).mean()
    return runs if by_fold else _summarize_folds(runs)


def compute_unit_beta(model: SocialMF, data: SocialRatings) -> float:
    """Return the beta of strength 1, at which the median user's penalty has a curvature of 4.

    The median is over the users whom the penalty affects. For S, the result is about 1.
    """
    curvature = model.build_penalty(data).curvature
    curvature = curvature[curvature > MIN_CURVATURE]
    return AVERAGE_PENALTY_CURVATURE / float(np.median(curvature)) if len(curvature) else 1.0


class OverlapEvaluator(Evaluator):
    """An `Evaluator` that also compares the lists of different users.

    It adds the ``coverage``, ``gini`` and ``random_overlap`` of the users in ``sample``, the
    ``friend_overlap`` of up to 3,000 links, and the ``matched_overlap`` of random pairs of those links'
    users. An overlap is the mean share of a top 10 that two users have in common, or NaN without any pair.
    """

    def __init__(self, train: SocialRatings, test: SocialRatings, **options: Any) -> None:
        super().__init__(train, test, **options)
        links = np.transpose(get_edges(train.graph))
        self.links = np.random.default_rng(0).permutation(links)[:MAX_LINK_COUNT]
        self.users = np.union1d(self.users, self.links).astype(np.int32)

    def score_lists(self, lists: np.ndarray, model: Any = None) -> dict[str, float]:
        recommended = build_list_matrix(lists, len(self.train.items))
        sample_lists = recommended[np.searchsorted(self.users, self.sample)]
        endpoints = np.searchsorted(self.users, self.links)
        shared_counts = (recommended[endpoints[:, 0]] * recommended[endpoints[:, 1]]).sum(axis=1)
        degrees = np.bincount(endpoints.ravel(), minlength=len(self.users))
        return super().score_lists(lists, model) | {
            "coverage": compute_coverage(sample_lists),
            "gini": compute_gini(sample_lists),
            "friend_overlap": compute_nanmean(shared_counts.astype(float)) / LIST_LENGTH,
            "matched_overlap": _compute_expected_overlap(recommended, degrees),
            "random_overlap": _compute_expected_overlap(sample_lists, np.ones(len(self.sample))),
        }


def _compute_expected_overlap(recommended: sparse.csr_array, weights: np.ndarray) -> float:
    """Return the mean overlap of two different rows that are drawn in proportion to ``weights``."""
    item_weights = weights @ recommended
    shared_total = item_weights @ item_weights - weights**2 @ recommended.sum(axis=1)
    pair_total = weights.sum() ** 2 - weights @ weights
    return float(shared_total / pair_total / LIST_LENGTH) if pair_total else np.nan


def _make_social_model(model: Model) -> SocialMF:
    template = make_model(model, n_jobs=1)
    if not isinstance(template, SocialMF) or (template.model == "MF" and template.penalty is None):
        raise ValueError(
            f"{model!r} has no beta; expected one of {SOCIAL_MODELS} or a SocialMF with a penalty."
        )
    return template


def _plan_runs(
    templates: dict[str, SocialMF], strengths: list[float], datasets: list[SocialRatings], seed: int
) -> tuple[pd.DataFrame, list]:
    """Return a row for each run, whose ``task`` indexes the returned list of (model, index in datasets)."""
    rows = []
    tasks: dict[tuple, tuple] = {}
    for name, template in templates.items():
        unit_betas = [compute_unit_beta(template, dataset) for dataset in datasets]
        for strength in strengths:
            for index, unit_beta in enumerate(unit_betas):
                model = make_model(template, beta=strength * unit_beta, random_state=seed)
                key: tuple = (name, strength, index)
                if not strength:  # Without the social term, models with equal settings share one fit.
                    settings = make_model(model, model="MF", penalty=None, weighting=None).get_params()
                    key = (type(model), repr(settings))
                tasks.setdefault(key, (model, index))
                graph = "placebo" if index else "real"
                rows.append((name, strength, graph, strength * unit_betas[0], list(tasks).index(key)))
    return pd.DataFrame(rows, columns=[*ROW_KEYS, "beta", "task"]), list(tasks.values())


def _fit_and_score(
    shared: tuple[Evaluator, list[SocialRatings]], task: tuple[Model, int]
) -> dict[str, float]:
    evaluator, datasets = shared
    model, index = task
    return evaluator(make_model(model).fit(datasets[index]))


def _summarize_folds(runs: pd.DataFrame) -> pd.DataFrame:
    grouped = runs.drop(columns="fold").groupby(ROW_KEYS, sort=False)
    summary = grouped.mean()
    for metric in summary.columns.drop("beta"):
        intervals = [compute_corrected_interval(values.to_numpy()) for _, values in grouped[metric]]
        summary[[f"{metric}_low", f"{metric}_high"]] = intervals
    return summary.reset_index()
