"""Simulate the feedback loop between a recommender and its users, and test whether friends converge."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sociolab.cluster import map_tasks
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.evaluation.sampling import sample_network
from sociolab.recsys.evaluation.significance import ALPHA
from sociolab.recsys.evaluation.simulation import CONDITIONS, MODEL_CONDITIONS, Run, Simulation, Task
from sociolab.recsys.evaluation.user_model import UserModel
from sociolab.recsys.models.base import check_positive
from sociolab.recsys.models.registry import Model, get_model_name, make_model

MIN_SEEDS = 6  # The smallest count whose two-sided sign-flip test can reach p <= 0.05.
MAX_ENUMERATED_SEEDS = 12  # With more, the test uses random sign flips.
MAX_PAIRS = 50_000_000  # Users times items. Each run holds several dense matrices of this size.
CONTRASTS = (("no graph", "no recommender"), ("real", "no graph"), ("real", "placebo"))
GRAPH_EFFECTS = ["real - no graph", "real - placebo"]  # The rows of effects that decide the verdict.


@dataclass(repr=False)
class FeedbackLoop:
    """The result of `simulate_feedback_loop`. ``str`` describes it in plain sentences.

    Attributes
    ----------
    history : DataFrame
        A row for each ``condition``, ``seed`` and ``round``. ``excess_overlap`` is ``friend_overlap`` minus
        ``random_overlap``, the mean cosines between the items taken so far by real friends and by
        degree-matched random pairs. ``linked_excess_overlap`` takes the pairs from the graph that the model
        was given. ``friend_item_share`` is the share of those items that a real friend had rated before the
        simulation. ``preference`` is that for the round's items, as a multiple of the mean item's. The other
        columns describe the round's top-10 lists.
    data : SocialRatings
        The users, items and links that were simulated, before the first round.
    model_name : str
        The recommender's name.
    is_sample : bool
        Whether ``data`` is a sample of the caller's data.
    """

    history: pd.DataFrame
    data: SocialRatings
    model_name: str
    is_sample: bool

    def get_final_values(self, measure: str = "excess_overlap") -> pd.DataFrame:
        """Return the last round's values as a frame of seeds by conditions.

        Parameters
        ----------
        measure : str, default "excess_overlap"
            A column of ``history``.
        """
        last_round = self.history[self.history["round"] == self.history["round"].max()]
        return last_round.pivot(index="seed", columns="condition", values=measure)[list(CONDITIONS)]

    @property
    def effects(self) -> pd.DataFrame:
        """The differences in final excess overlap between conditions: ``mean``, ``low`` and ``high``."""
        final = self.get_final_values()
        rows = {f"{a} - {b}": summarize_differences(final[a] - final[b]) for a, b in CONTRASTS}
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def verdict(self) -> str:
        """The effect of the real graph on friends' overlap: "amplifies", "reduces" or "no evidence".

        An effect needs the intervals against placebos and against no graph to be on the same side of 0.
        """
        effects = self.effects.loc[GRAPH_EFFECTS]
        if (effects["low"] > 0).all():
            return "amplifies"
        return "reduces" if (effects["high"] < 0).all() else "no evidence"

    def __repr__(self) -> str:
        data = self.data
        source = f"a sample of {data.name}" if self.is_sample else data.name
        introduction = (
            f"Simulation of {self.model_name} for {self.history['round'].max()} rounds on {source} "
            f"({len(data.users):,} users, {len(data.items):,} items, {data.graph.nnz // 2:,} friendships)."
        )
        if not data.graph.nnz:
            return f"{introduction}\nThere are no friends to compare, so there is no evidence of an effect."
        means = self.get_final_values().mean()
        differences = "\n".join(
            f"{name.capitalize()}: {mean:+z.4f} (95% interval {low:+z.4f} to {high:+z.4f})."
            for name, mean, low, high in self.effects.loc[GRAPH_EFFECTS].itertuples()
        )
        conclusion = {
            "amplifies": "The graph amplifies the overlap between friends.",
            "reduces": "The graph reduces the overlap between friends.",
            "no evidence": "There is no evidence that the graph changes the overlap between friends.",
        }[self.verdict]
        return (
            f"{introduction}\n{conclusion}\n"
            f"Friends' excess overlap is {means['real']:z.4f} with the real graph, {means['placebo']:z.4f} "
            f"with placebos, {means['no graph']:z.4f} with no graph and {means['no recommender']:z.4f} "
            f"with no recommender.\n{differences}"
        )


def simulate_feedback_loop(
    data: SocialRatings,
    model: Model,
    rounds: int = 20,
    *,
    acceptance: float = 0.5,
    drift: float = 0.0,
    user_model: str = "svd",
    seeds: int = MIN_SEEDS,
    max_users: int | None = 500,
    max_items: int | None = 1000,
    random_state: int | None = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> FeedbackLoop:
    """Simulate users who follow a recommender, and test whether its graph makes friends take the same items.

    In each round every user takes one unseen item, and the model is refitted. Each seed runs four conditions
    on the same random numbers: no recommender, and the model with no graph, a new placebo graph and the real
    graph. The null hypothesis is that real friends' excess overlap has the same distribution whether the
    model is given the real graph or a placebo. Under it, at most 5% of verdicts claim an effect.

    Parameters
    ----------
    data : SocialRatings
        Ratings or interactions, and the graph.
    model : str or Recommender
        The recommender. It is fitted once with the real graph, and every refit keeps the result of its
        ``get_tuned_settings``. Each seed sets its ``random_state``.
    rounds : int, default 20
        The number of items that each user takes.
    acceptance : float, default 0.5
        The probability that an item comes from the user's top 10, and not from the whole catalogue.
    drift : float, default 0.0
        The fraction of a user's preferences that moves, in each round, to items like the one taken.
    user_model : {"svd", "ratings", "popularity"}, default "svd"
        The source of preferences: a low-rank reconstruction of the likes, popularity weighted by the
        predicted rating, or popularity alone.
    seeds : int, default 6
        The number of runs of each condition, at least 6. More seeds detect smaller effects.
    max_users, max_items : int or None, default 500 and 1000
        Larger data is sampled: users breadth-first along friendships, and the items that they rated most
        often. None is no limit. Users times items must not exceed 50 million.
    random_state : int or None, default 0
        The seed of the sample and of all runs.
    n_jobs : int, default -1
        The number of parallel runs; -1 uses all cores. The result does not depend on it.
    progress : bool, default True
        Whether to show a progress bar in Jupyter and on a terminal.
    """
    if not isinstance(data, SocialRatings):
        raise TypeError(f"data must be SocialRatings(ratings, friends), not {type(data).__name__}.")
    limits = {"max_users": max_users, "max_items": max_items}
    check_positive(rounds=rounds, seeds=seeds, **{name: n for name, n in limits.items() if n is not None})
    if seeds < MIN_SEEDS:
        raise ValueError(f"seeds must be {MIN_SEEDS} or more for a test at the 5% level, not {seeds}.")
    for name, value in (("acceptance", acceptance), ("drift", drift)):
        if not isinstance(value, numbers.Real) or not 0 <= value <= 1:
            raise ValueError(f"{name} must lie between 0 and 1, not {value!r}.")
    initial_model = make_model(model, n_jobs=1)

    rng = np.random.default_rng(random_state)
    sample = sample_network(data, max_users, max_items, rng)
    if len(sample.users) * len(sample.items) > MAX_PAIRS:
        raise ValueError(
            f"{len(sample.users):,} users times {len(sample.items):,} items exceeds {MAX_PAIRS:,} pairs. "
            "Lower max_users or max_items."
        )
    with threadpool_limits(1):
        simulated_users = UserModel.fit(data, sample, user_model)
        tuned_model = make_model(model, **initial_model.fit(sample).get_tuned_settings())
    entropy = int(rng.integers(2**63))
    simulation = Simulation(sample, tuned_model, simulated_users, rounds, acceptance, drift, entropy)
    runs = _run_conditions(simulation, seeds, n_jobs, "Simulating" if progress else None)
    frames = {task: simulation.measure_run(task, runs[task]) for task in product(CONDITIONS, range(seeds))}
    history = pd.concat(frames, names=["condition", "seed"]).reset_index()
    return FeedbackLoop(history, sample, get_model_name(model), sample is not data)


def _run_conditions(
    simulation: Simulation, seed_count: int, n_jobs: int, progress: str | None
) -> dict[Task, Run]:
    """Return the run of each condition and seed.

    A model whose lists are the same on all three graphs, in every round of seed 0, is taken to ignore the
    graph. For each other seed, one run then stands for all three conditions.
    """

    def run_tasks(conditions: Sequence[str], seeds: Sequence[int]) -> dict[Task, Run]:
        tasks = list(product(conditions, seeds))
        runs = map_tasks(Simulation.run, simulation, tasks, n_jobs=n_jobs, progress=progress)
        return dict(zip(tasks, runs, strict=True))

    runs = run_tasks(CONDITIONS[::-1], [0])  # The slowest conditions start first.
    other_seeds = range(1, seed_count)
    if len({runs[condition, 0].list_checksum for condition in MODEL_CONDITIONS}) > 1:
        return runs | run_tasks(CONDITIONS[::-1], other_seeds)
    runs |= run_tasks(["real", "no recommender"], other_seeds)
    for condition, seed in product(MODEL_CONDITIONS, other_seeds):
        runs[condition, seed] = runs["real", seed]
    return runs


def summarize_differences(differences: np.ndarray | pd.Series) -> dict[str, float]:
    """Return the ``mean`` of paired differences, and the ``low`` and ``high`` end of its 95% interval.

    The interval inverts the sign-flip test: its ends are quantiles of the means of all subsets (Hartigan
    1969). It is exact for independent differences with symmetric distributions. For six, it is their range.
    """
    values = np.asarray(differences, float)
    if len(values) <= MAX_ENUMERATED_SEEDS:
        subsets = np.array(list(product((0, 1), repeat=len(values))))
    else:
        subsets = np.random.default_rng(0).integers(2, size=(2**MAX_ENUMERATED_SEEDS, len(values)))
    subsets = subsets[subsets.any(axis=1)]
    means = np.sort(subsets @ values / subsets.sum(axis=1))
    rank = int(ALPHA / 2 * (len(means) + 1))
    if not rank:
        raise ValueError(f"A 95% interval needs {MIN_SEEDS} or more differences, not {len(values)}.")
    return {"mean": float(values.mean()), "low": float(means[rank - 1]), "high": float(means[-rank])}
