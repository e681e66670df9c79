"""Test whether a social graph helps a model, against no graph and against placebo graphs."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import ParameterGrid

from sociolab.cluster import map_tasks
from sociolab.recsys.data import NoRatingsError, SocialRatings
from sociolab.recsys.evaluation.diagnostics import Alignment, check_alignment
from sociolab.recsys.evaluation.significance import ALPHA
from sociolab.recsys.evaluation.tuning import compute_validation_loss, tune
from sociolab.recsys.graph import count_row_entries, get_row_indices
from sociolab.recsys.metrics import (
    LIST_LENGTH,
    Evaluator,
    Groups,
    build_list_matrix,
    compute_diversity_and_novelty,
    compute_ranking_accuracy,
    estimate_test_ratings,
)
from sociolab.recsys.models import Recommender, SocialRanker, make_model
from sociolab.recsys.placebo import PLACEBO_COUNT, make_placebo, remove_graph, replace_validation_graph
from sociolab.recsys.split import Split, holdout, splits

GROUP_TASKS = ("group_diversity", "group_novelty")
TASKS = ("rating", "ranking", "diversity", "novelty", *GROUP_TASKS)
MAX_RATINGS_FOR_FIVE_FOLDS = 100_000  # Up to this size, one 80/20 split has too little power.
FIRST_PLACEBO_SEED = 3
MIN_UNITS = 10
RESAMPLE_COUNT = 1000
POWER = 0.8
BAND_EDGES = {"ratings": (0, 1, 6, 21, 101, np.inf), "friends": (0, 1, 3, 11, np.inf)}

# The arms other than placebos. FORCED has the real graph, which tuning may not disable.
REAL = "real"
NO_GRAPH = "no graph"
FORCED = "forced"


def graph_effect(
    data: SocialRatings, task: str | None = None, model: str | Recommender | None = None, **options: Any
) -> GraphEffect:
    """Test whether the graph helps a model at a task.

    Parameters
    ----------
    data : SocialRatings
        The ratings or interactions, and the graph.
    task : str, optional
        "rating" (RMSE), "ranking" (NDCG@10), "diversity", "novelty", "group_diversity" or "group_novelty".
        The default is "rating", or "ranking" if ``data`` has no ratings.
    model : str or Recommender, optional
        The default is "S" for "rating", and otherwise ``SocialRanker(candidates=0)``, which refits quickly.
    **options
        The keyword parameters of ``graph_effects``.

    Returns
    -------
    GraphEffect
        The gain over no graph, its interval and the verdict.
    """
    if task is None:
        task = "rating" if data.explicit else "ranking"
    if model is None:
        protocol = {name: options[name] for name in ("split", "random_state") if name in options}
        model = "S" if task == "rating" else SocialRanker(candidates=0, **protocol)
    return graph_effects(data, [task], model, **options)[task]


def graph_effects(
    data: SocialRatings,
    tasks: Sequence[str],
    model: str | Recommender,
    *,
    placebos: int = PLACEBO_COUNT,
    folds: int | None = None,
    split: str = "random",
    groups: Groups = None,
    sample: int | None = 5000,
    random_state: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> dict[str, GraphEffect]:
    """Test the graph's effect on several tasks, from one set of fits.

    Parameters
    ----------
    data : SocialRatings
        The ratings or interactions, and the graph.
    tasks : sequence of str
        Tasks as in ``graph_effect``.
    model : str or Recommender
        On each graph, the model is tuned over its ``get_graph_search_space``.
    placebos : int, default 19
        The number of rewired graphs, 19 or more.
    folds : int, optional
        1 is one 80/20 split. The default is 5 up to 100,000 ratings, and 1 above.
    split : {"random", "time"}, default "random"
        "time" tests on the latest fifth of the ratings, and drops the links dated in that period or later.
    groups : mapping or iterable of collections of user ids, optional
        The groups of the group tasks. The default is the ego networks of users with over 10 friends.
    sample : int or None, default 5000
        The number of users whose lists are measured; None is all.
    random_state : int, default 0
        The seed of the folds, the placebos and a model given by name.
    n_jobs : int, default -1
        The number of workers; -1 is one for each core.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    dict of str to GraphEffect
        The effect on each task.
    """
    defaults = {"split": split, "random_state": random_state} if isinstance(model, str) else {}
    estimator = make_model(model, **defaults)
    _check_options(data, tasks, estimator, placebos)
    if set(tasks).isdisjoint(GROUP_TASKS):
        groups = []
    folds = folds or (5 if len(data) <= MAX_RATINGS_FOR_FIVE_FOLDS else 1)
    arms = [Arm(REAL, "with"), Arm(NO_GRAPH, "without"), Arm(FORCED, "forced")]
    arms += [Arm(f"placebo {index + 1}", "with", FIRST_PLACEBO_SEED + index) for index in range(placebos)]

    score_sums: dict[str, Any] = dict.fromkeys(tasks, 0)
    unit_sums: dict[str, Any] = dict.fromkeys(tasks, 0)
    for train, test in splits(data, folds, split, random_state):
        shared_settings = _tune_shared_settings(model, train, split, n_jobs)
        evaluator = Evaluator(train, test, groups=groups, sample=sample)
        fold = Fold(estimator, shared_settings, tasks, evaluator, holdout(train, split), split, random_state)
        results = map_tasks(Fold.run_arm, fold, arms, n_jobs=n_jobs, progress="Graphs" if progress else None)
        by_arm: dict[str, Any] = {arm.name: result for arm, result in zip(arms, results, strict=True)}
        # An arm that disabled its graph takes the scores of NO_GRAPH, whose tuning it would otherwise lack.
        by_arm = {name: result or by_arm[NO_GRAPH] for name, result in by_arm.items()}
        for task in tasks:
            scores = pd.DataFrame({name: result[task] for name, result in by_arm.items()})
            is_measured = scores.notna().all(axis=1)
            score_sums[task] += scores.where(is_measured, 0, axis=0)
            unit_sums[task] += fold.count_measurements(task).where(is_measured, 0, axis=0)

    has_link_dates = data.link_times is not None
    alignment = check_alignment(train if split == "time" and has_link_dates else data)
    note = _describe_link_cutoff(data, train) if split == "time" else ""
    can_disable_graph = fold.list_candidates(train, "with") != fold.list_candidates(train, "forced")
    effects = {}
    for task in tasks:
        units = unit_sums[task]
        if task not in GROUP_TASKS:
            units["ratings"] = np.ceil(units.pop("weighted_ratings") / units["weight"])
            units["friends"] = count_row_entries(train.graph)
        is_measured = units["weight"] > 0
        scores = score_sums[task][is_measured]
        effects[task] = GraphEffect(
            task, scores, units[is_measured], alignment, can_disable_graph=can_disable_graph, note=note
        )
    return effects


def _check_options(data: SocialRatings, tasks: Sequence[str], model: Recommender, placebos: int) -> None:
    if unknown := set(tasks) - set(TASKS):
        raise ValueError(f"Unknown task {unknown.pop()!r}. Choose from: {', '.join(TASKS)}.")
    if placebos < PLACEBO_COUNT:
        raise ValueError(f"A verdict at the 5% level needs {PLACEBO_COUNT} placebos or more, not {placebos}.")
    if "rating" in tasks and not data.explicit:
        raise NoRatingsError(f"task='rating' needs ratings, and {data.name} has none. Use task='ranking'.")
    if "rating" in tasks and not model.predicts_ratings:
        raise ValueError(f"{type(model).__name__} does not predict ratings. Use task='ranking'.")


def _tune_shared_settings(model: str | Recommender, train: SocialRatings, split: str, n_jobs: int) -> dict:
    """Return the reference model's tuned settings. A model object keeps its epochs and what it sets."""
    reference = make_model(model).get_reference_model()
    if reference is None:
        return {}
    settings = tune(train, {"reference": reference}, split=split, n_jobs=n_jobs).settings("reference")
    if isinstance(model, str):
        return settings
    unset_names = {name for name, value in model.get_params().items() if value is None}
    return {name: settings[name] for name in settings if name in unset_names - {"epochs"}}


def _describe_link_cutoff(data: SocialRatings, train: SocialRatings) -> str:
    """Return the sentence on which links a split by time trained on."""
    if not data.graph.nnz:
        return ""
    if data.link_times is None:
        return (
            "The links have no dates, so any made after the cut were used in training "
            "and can make the graph look better than it is."
        )
    return f"Only the {train.graph.nnz // 2:,} links dated before the cut were used."


class Arm(NamedTuple):
    """One condition of the experiment. ``mode`` is that of ``Recommender.get_graph_search_space``."""

    name: str
    mode: str
    placebo_seed: int | None = None


@dataclass
class Fold:
    """The state that all arms share in one fold. ``evaluator`` holds the training and test data."""

    model: Recommender
    shared_settings: dict[str, Any]
    tasks: Sequence[str]
    evaluator: Evaluator
    validation_split: Split
    split: str
    random_state: int

    def run_arm(self, arm: Arm) -> dict[str, np.ndarray] | None:
        """Tune, fit and score the model on the arm's graph. Return None if tuning disables that graph."""
        train = self.evaluator.train
        if arm.mode == "without":
            train = remove_graph(train)
        elif arm.placebo_seed is not None:
            rng = np.random.default_rng([self.random_state, arm.placebo_seed])
            train = make_placebo(train, self.split, rng)
        inner_train, validation = self.validation_split
        inner_train = replace_validation_graph(inner_train, train, self.split)
        ranks = "ranking" in self.tasks and "rating" not in self.tasks

        def compute_loss(candidate: dict[str, Any]) -> float:
            model = self._make_model(settings | candidate)
            compute = partial(compute_validation_loss, (inner_train, validation), model, ranks=ranks)
            if self._disables_graph(candidate):  # The loss is then the same on every graph.
                return inner_train._cache.get(("loss without graph", repr(settings | candidate)), compute)
            return compute()

        settings: dict[str, Any] = {}
        # Candidates for a graph are scaled to the links and ratings that validation trains on.
        for candidates in self.list_candidates(train if arm.mode == "without" else inner_train, arm.mode):
            settings |= min(candidates, key=compute_loss) if len(candidates) > 1 else candidates[0]
        if arm.mode != "without" and self._disables_graph(settings):
            return None
        return self._compute_scores(self._make_model(settings).fit(train))

    def list_candidates(self, data: SocialRatings, mode: str) -> list[list[dict[str, Any]]]:
        """Return the candidates by stage. Mode "forced" omits those that disable the graph, if it can."""
        stages = []
        for grid in self.model.get_graph_search_space(data, mode, self.shared_settings):
            candidates = list(ParameterGrid(grid))
            enabled = [candidate for candidate in candidates if not self._disables_graph(candidate)]
            stages.append(enabled if mode == "forced" and enabled else candidates)
        return stages

    def count_measurements(self, task: str) -> pd.DataFrame:
        """Return each unit's "weight", the number of measurements that its score sums."""
        if task in GROUP_TASKS:
            return pd.DataFrame({"weight": np.ones(len(self.evaluator.group_names))})
        rating_counts = count_row_entries(self.evaluator.train.matrix)
        weights = np.ones(len(rating_counts))
        if task == "rating":
            weights = count_row_entries(self.evaluator.test.matrix).astype(float)
        return pd.DataFrame({"weight": weights, "weighted_ratings": weights * rating_counts})

    def _disables_graph(self, settings: dict[str, Any]) -> bool:
        name = self.model.social_weight_parameter
        return name in settings and settings[name] == 0

    def _make_model(self, settings: dict[str, Any]) -> Recommender:
        return make_model(self.model, **self.shared_settings, n_jobs=1).set_params(**settings)

    def _compute_scores(self, model: Recommender) -> dict[str, np.ndarray]:
        """Return, by task, a score for each user or group, which is NaN if it cannot be measured."""
        scores = {}
        if "rating" in self.tasks:
            test = self.evaluator.test
            errors = np.clip(estimate_test_ratings(model, test), *model.data_.scale) - test.matrix.data
            if not np.isfinite(errors).all():
                raise ValueError(f"{type(model).__name__} predicted ratings that are not numbers.")
            scores["rating"] = np.bincount(get_row_indices(test.matrix), errors**2, len(test.users))
        if set(self.tasks) != {"rating"}:
            scores |= self._score_lists(model)
        return scores

    def _score_lists(self, model: Recommender) -> dict[str, np.ndarray]:
        evaluator = self.evaluator
        train = evaluator.train
        sample = evaluator.sample
        lists, _ = model.top(evaluator.users, LIST_LENGTH)
        sample_lists = lists[np.searchsorted(evaluator.users, sample)]
        scores = {task: np.full(len(train.users), np.nan) for task in ("ranking", "diversity", "novelty")}
        scores["ranking"][sample] = compute_ranking_accuracy(sample_lists, sample, evaluator.test)[0]
        if "diversity" in self.tasks or "novelty" in self.tasks:
            list_matrix = build_list_matrix(sample_lists, len(train.items))
            diversity, novelty = compute_diversity_and_novelty(list_matrix, train.matrix[sample], train)
            scores["diversity"][sample] = diversity
            scores["novelty"][sample] = novelty
        return scores | {task: values.to_numpy() for task, values in evaluator.score_groups(lists).items()}


@dataclass(repr=False, eq=False)
class GraphEffect:
    """The real graph's gain over no graph. A gain is positive when better, so a fall in RMSE is one.

    Parameters
    ----------
    task : str
        The task of ``graph_effect``.
    scores : DataFrame
        The summed scores, with a row for each unit (a user or a group). The columns are the arms:
        "real", "no graph", "forced", and one for each placebo.
    units : DataFrame
        Each unit's "weight" and, for a user, the numbers of training "ratings" and of "friends".
    alignment : Alignment
        Whether the graph's ids match those of the ratings.
    can_disable_graph : bool, default False
        Whether tuning could disable the graph, for a gain of exactly 0.
    note : str, default ""
        A sentence to append to the verdict.

    Attributes
    ----------
    interval : tuple of float
        The gain's 95% interval, from a bootstrap over units.
    detectable : float
        The gain that would be found 80% of the time.
    """

    task: str
    scores: pd.DataFrame
    units: pd.DataFrame
    alignment: Alignment
    _: KW_ONLY
    can_disable_graph: bool = False
    note: str = ""
    interval: tuple[float, float] = field(init=False, default=(np.nan, np.nan))
    detectable: float = field(init=False, default=np.nan)
    _best_placebo_helps: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        if len(self.units) < MIN_UNITS:
            return
        best_placebo = self._gains.drop([REAL, NO_GRAPH, FORCED]).idxmax()
        gains = self._bootstrap_gains([REAL, NO_GRAPH, FORCED, best_placebo])
        lower_bounds = gains.quantile(ALPHA / 2, axis=1)
        upper_bounds = gains.quantile(1 - ALPHA / 2, axis=1)
        self.interval = float(lower_bounds[REAL]), float(upper_bounds[REAL])
        self._best_placebo_helps = bool(lower_bounds[best_placebo] > 0)
        # A disabled graph has no variance, so FORCED estimates the noise that a gain would have.
        if standard_error := max(gains.loc[arm].to_numpy().std() for arm in (REAL, FORCED)):
            threshold = max(stats.norm.isf(ALPHA / 2) * standard_error, self.placebo_effects.max())
            self.detectable = float(threshold + stats.norm.ppf(POWER) * standard_error)

    def _bootstrap_gains(self, arms: list[str]) -> pd.DataFrame:
        """Return the gains of ``arms`` (rows) on shared resamples of the units (columns)."""
        rng = np.random.default_rng(0)
        unit_count = len(self.units)
        scores = np.ascontiguousarray(self.scores[arms].T)
        weights = self.units["weight"].to_numpy()
        levels = np.empty((len(arms), RESAMPLE_COUNT))
        for resample in range(RESAMPLE_COUNT):
            counts = np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count)
            score_sums = np.einsum("au,u->a", scores, counts.astype(float))
            levels[:, resample] = self._compute_metric(score_sums, (weights * counts).sum())
        return self._compute_gains(pd.DataFrame(levels, index=arms))

    def _compute_metric(self, score_sums: Any, weight: float) -> Any:
        return np.sqrt(score_sums / weight) if self.task == "rating" else score_sums / weight

    def _compute_gains(self, levels: Any) -> Any:
        """Return each arm's gain over NO_GRAPH, rounded so that floating-point error is not a gain."""
        baseline = levels.loc[NO_GRAPH]
        differences = baseline - levels if self.task == "rating" else levels - baseline
        return differences.round(12)

    @property
    def metric(self) -> str:
        """The metric's name."""
        return {"rating": "RMSE", "ranking": "NDCG@10"}.get(self.task, self.task.replace("_", " "))

    @property
    def levels(self) -> pd.Series:
        """The metric, by arm."""
        score_sums = pd.Series(np.ascontiguousarray(self.scores).sum(axis=0), self.scores.columns)
        return self._compute_metric(score_sums, self.units["weight"].sum() or np.nan)

    @property
    def _gains(self) -> pd.Series:
        return self._compute_gains(self.levels)

    @property
    def effect(self) -> float:
        """The real graph's gain."""
        return float(self._gains[REAL])

    @property
    def forced_effect(self) -> float:
        """The real graph's gain when tuning may not disable it."""
        return float(self._gains[FORCED])

    @property
    def placebo_effects(self) -> np.ndarray:
        """Each placebo's gain."""
        return self._gains.drop([REAL, NO_GRAPH, FORCED]).to_numpy()

    @property
    def beats_placebos(self) -> bool:
        """Whether the real graph gains more than every placebo."""
        return bool((self.effect > self.placebo_effects).all())

    @property
    def placebo_range(self) -> float:
        """The range of the gains of useless graphs: the tuning and training noise that ``interval`` omits."""
        gains = self.placebo_effects
        return float(np.ptp(np.append(gains, 0) if self.can_disable_graph else gains))

    @property
    def verdict(self) -> str:
        """One of "helps", "no evidence" and "hurts".

        If the graph can be disabled or any placebo gains 0 or more, "hurts" implies the lowest gain of all
        graphs, and that no placebo would get "helps". So at most one of 20 exchangeable graphs gets either
        verdict, and both errors together have a probability of 5% or less.
        """
        lower_bound, upper_bound = self.interval
        if lower_bound > 0 and self.beats_placebos:
            return "helps"
        # A loss from a graph that tuning kept in only some folds is an error of tuning.
        is_tuning_unstable = self.can_disable_graph and self.effect != self.forced_effect
        if upper_bound < -self.placebo_range and not self._best_placebo_helps and not is_tuning_unstable:
            return "hurts"
        return "no evidence"

    def __repr__(self) -> str:
        return f"{self._describe_verdict()} {self.note}".strip()

    def _describe_verdict(self) -> str:
        if self.alignment.status == "empty":
            return f"No evidence on {self.metric}: there are no friendships to test."
        if len(self.units) < MIN_UNITS:
            return f"No evidence on {self.metric}: fewer than {MIN_UNITS} users or groups can be measured."
        opening = f"The graph {self.verdict}"
        if self.verdict == "no evidence":
            opening = "No evidence that the graph helps"
        if self.alignment.status != "aligned":
            opening += f", but its ids are {self.alignment.status}"
        if np.isnan(self.detectable):
            return f"{opening}: {self.metric} is {self.levels[NO_GRAPH]:.4f} with it and without."
        digits = 4 if self.detectable > 3e-4 else 5
        power = f"a gain of {self.detectable:.{digits}f} would be found {POWER:.0%} of the time"
        return f"{opening}: {self._describe_gain(digits)}, and {power}."

    def _describe_gain(self, digits: int) -> str:
        signed = f"+z.{digits}f"
        lower_bound, upper_bound = self.interval
        if lower_bound == upper_bound == 0:
            return (
                f"tuning switches it off, so {self.metric} is {self.levels[NO_GRAPH]:.4f} "
                f"with it and without (forced in, its gain is {self.forced_effect:{signed}})"
            )
        beats = "beats" if self.beats_placebos else "does not beat"
        comparison = f"it {beats} all {len(self.placebo_effects)} placebos"
        if upper_bound < 0:
            comparison = f"the placebos' gains span {self.placebo_range:.{digits}f}"
        return (
            f"{self.metric} is {self.levels[REAL]:.4f} with it and {self.levels[NO_GRAPH]:.4f} without "
            f"(gain {self.effect:{signed}}, 95% interval {lower_bound:{signed}} to {upper_bound:{signed}}), "
            f"{comparison}"
        )

    def to_dict(self) -> dict:
        """Return the statistics and the verdict, as a row of a table."""
        return {
            "measured on": len(self.units),
            "no graph": self.levels[NO_GRAPH],
            "gain": self.effect,
            "from": self.interval[0],
            "to": self.interval[1],
            "best placebo": self.placebo_effects.max(),
            "forced in": self.forced_effect,
            "detectable": self.detectable,
            "verdict": self.verdict,
        }

    def by(self, count: str) -> pd.DataFrame:
        """Return a row for each band of users, each tested on its own.

        Parameters
        ----------
        count : {"ratings", "friends"}
            Whether the bands are by a user's number of training ratings or of friends.
        """
        if count not in BAND_EDGES or count not in self.units:
            raise ValueError(f"count must be 'ratings' or 'friends', on a task about users; got {count!r}.")
        rows = {}
        for start, stop in pairwise(BAND_EDGES[count]):
            in_band = self.units[count].between(start, stop, inclusive="left")
            if in_band.any():
                band = replace(self, scores=self.scores[in_band], units=self.units[in_band])
                rows[_format_band(start, stop)] = band.to_dict()
        return pd.DataFrame.from_dict(rows, orient="index", columns=list(self.to_dict())).rename_axis(count)


def _format_band(start: float, stop: float) -> str:
    if stop == np.inf:
        return f"{start} or more"
    return f"{start} to {stop - 1}" if start else "0"
