"""One run of the feedback loop, and what is measured in each of its rounds."""

import copy
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from sociolab.recsys._cache import DataCache
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.evaluation.user_model import UserModel, choose_items
from sociolab.recsys.graph import count_row_entries, get_edges, get_row_indices, replace_values
from sociolab.recsys.metrics import (
    LIST_LENGTH,
    build_list_matrix,
    build_membership_matrix,
    compute_coverage,
    compute_diversity_and_novelty,
    compute_gini,
    compute_nanmean,
)
from sociolab.recsys.models.base import Recommender
from sociolab.recsys.models.registry import make_model
from sociolab.recsys.placebo import remove_graph, rewire_graph

type Task = tuple[str, int]  # A condition and a seed.

MODEL_CONDITIONS = ("no graph", "placebo", "real")
CONDITIONS = ("no recommender", *MODEL_CONDITIONS)
MIN_NOISE = np.float32(1e-12)  # An exponential variate in single precision can be 0.


class Run(NamedTuple):
    """The items taken (users by rounds), each round's measures, and a checksum of all recommended lists."""

    taken_items: np.ndarray
    rounds: list[dict[str, float]]
    list_checksum: int


@dataclass
class Simulation:
    """What all runs share. ``model`` is unfitted, and holds the settings that were tuned on ``data``."""

    data: SocialRatings
    model: Recommender
    user_model: UserModel
    round_count: int
    acceptance: float
    drift: float
    entropy: int

    def run(self, task: Task) -> Run:
        """Simulate one condition and seed. The random numbers depend on the seed alone."""
        condition, seed = task
        rng = np.random.default_rng([self.entropy, seed, 0])
        model = make_model(self.model, random_state=int(rng.integers(2**31)), n_jobs=1)
        data = self._build_condition_data(task)
        groups, _ = build_membership_matrix(self.data)
        users = np.arange(len(data.users), dtype=np.int32)
        preferences = self.user_model.preferences
        is_unseen = np.ones(preferences.shape, bool)
        is_unseen[get_row_indices(data.matrix), data.matrix.indices] = False
        taken_items = np.full((len(users), self.round_count), -1)
        lists = np.full((len(users), LIST_LENGTH), -1)
        rounds = []
        list_checksum = 0
        for round_index in range(self.round_count):
            measures = {}
            if condition != "no recommender":
                lists, _ = model.fit(data).top(users, min(LIST_LENGTH, len(data.items)))
                list_checksum = zlib.crc32(lists.tobytes(), list_checksum)
                measures = self._measure_lists(lists, data.matrix, groups)

            accepts = rng.random(len(users)) < self.acceptance
            choice_noise = rng.standard_exponential(preferences.shape, np.float32) + MIN_NOISE
            rating_noise = rng.standard_normal(len(users))
            items = choose_items(preferences * is_unseen, lists, accepts, choice_noise)
            taken_items[:, round_index] = items
            active_users = np.flatnonzero(items >= 0)
            new_items = items[active_users]
            is_unseen[active_users, new_items] = False
            ratings = self.user_model.rate_items(active_users, new_items, rating_noise[active_users])
            data = append_ratings(data, active_users, new_items, ratings)

            preference = compute_nanmean(preferences[active_users, new_items]) * len(data.items)
            rounds.append({"preference": preference, **measures})
            if self.drift:
                targets = self.user_model.compute_drift_targets(items)
                preferences = (1 - self.drift) * preferences + self.drift * targets
        return Run(taken_items, rounds, list_checksum)

    def measure_run(self, task: Task, run: Run) -> pd.DataFrame:
        """Return the overlaps and the other measures of ``run``, indexed by round."""
        model_graph = self._build_condition_data(task).graph
        friends_items = self.data.graph @ replace_values(self.data.matrix, np.ones(len(self.data)))
        is_friends_item = np.take_along_axis(friends_items.toarray() > 0, run.taken_items, axis=1)
        rows = []
        for round_number, measures in enumerate(run.rounds, 1):
            taken_items = run.taken_items[:, :round_number]
            friend_overlap, random_overlap = compute_overlaps(taken_items, self.data.graph)
            linked_overlap, _ = compute_overlaps(taken_items, model_graph)
            overlaps = {
                "excess_overlap": friend_overlap - random_overlap,
                "friend_overlap": friend_overlap,
                "random_overlap": random_overlap,
                "linked_excess_overlap": linked_overlap - random_overlap,
                "friend_item_share": compute_nanmean(is_friends_item[:, :round_number][taken_items >= 0]),
            }
            rows.append(overlaps | measures)
        return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="round"))

    def _build_condition_data(self, task: Task) -> SocialRatings:
        """Return the data with the task's graph. Real links lose their dates, as placebos have none."""
        match task:
            case "real", _:
                return self.data.with_graph(self.data.graph)
            case "placebo", seed:
                rng = np.random.default_rng([self.entropy, seed, 1])
                return self.data.with_graph(rewire_graph(self.data.graph, rng))
            case _:
                return remove_graph(self.data)

    def _measure_lists(
        self, lists: np.ndarray, histories: sparse.csr_array, groups: sparse.csr_array
    ) -> dict[str, float]:
        """Item distances come from the initial ratings, so they are equal in all rounds and conditions."""
        recommended = build_list_matrix(lists, histories.shape[1])
        measures = {"coverage": compute_coverage(recommended), "gini": compute_gini(recommended)}
        for level, members in (("individual", None), ("group", groups)):
            diversity, novelty = compute_diversity_and_novelty(
                recommended, histories, self.data, groups=members
            )
            measures[f"{level}_diversity"] = compute_nanmean(diversity)
            measures[f"{level}_novelty"] = compute_nanmean(novelty)
        return measures


def compute_overlaps(taken_items: np.ndarray, graph: sparse.csr_array) -> tuple[float, float]:
    """Return the mean cosine between the items of linked users, and between those of random pairs.

    The second mean is exact: it covers all pairs of distinct users, weighted by the product of their degrees.
    Both are NaN for a graph without links. ``taken_items`` is users by rounds, padded with -1.
    """
    if not graph.nnz:
        return np.nan, np.nan
    is_item = taken_items >= 0
    values = is_item / np.sqrt(is_item.sum(axis=1, keepdims=True).clip(min=1))
    is_taken = np.zeros((len(taken_items), taken_items.max() + 2), bool)  # The last column is item -1.
    np.put_along_axis(is_taken, taken_items, is_item, axis=1)
    first, second = get_edges(graph)
    shared_counts = is_taken[first[:, None], taken_items[second]].sum(axis=1)
    scales = values.max(axis=1)
    linked_overlap = np.mean(shared_counts * scales[first] * scales[second])

    degrees = count_row_entries(graph).astype(float)
    weighted_values = (degrees[:, None] * values)[is_item]
    item_totals = np.bincount(taken_items[is_item], weighted_values)
    weighted_sum = (item_totals**2).sum() - (weighted_values**2).sum()
    return float(linked_overlap), float(weighted_sum / (degrees.sum() ** 2 - (degrees**2).sum()))


def append_ratings(
    data: SocialRatings, users: np.ndarray, items: np.ndarray, ratings: np.ndarray
) -> SocialRatings:
    """Return ``data`` with a rating of an unseen item by each of the sorted ``users``, dated last."""
    matrix = data.matrix
    item_count = np.int64(matrix.shape[1])
    keys = get_row_indices(matrix) * item_count + matrix.indices
    positions = np.searchsorted(keys, users * item_count + items)
    indptr = matrix.indptr + np.searchsorted(users, np.arange(len(matrix.indptr))).astype(np.int32)
    arrays = (np.insert(matrix.data, positions, ratings), np.insert(matrix.indices, positions, items), indptr)
    result = copy.copy(data)
    result.matrix = sparse.csr_array(arrays, shape=matrix.shape)
    if data.times is not None:
        result.times = np.insert(data.times, positions, data.times.max() + 1)
    result._cache = DataCache(graph_from=data._cache)
    return result
