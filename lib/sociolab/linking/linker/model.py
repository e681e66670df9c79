"""A two-stage classifier: is a profile linked to the organization, and if so, is it the official one?

Both are gradient-boosted trees. The first has monotone constraints and a prior against namesakes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from sociolab.linking.linker.profile_features import NAMESAKE
from sociolab.linking.profiles import AFFILIATE, LABELS, OFFICIAL, UNRELATED

type Arrays = dict[str, np.ndarray]

OWNED = len(LABELS)  # The label code of a profile that is either official or an affiliate.
TREE_COUNT = 200
MAX_LEAVES = 16
TREE_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.08,
    "num_leaves": MAX_LEAVES,
    "max_depth": 4,
    "feature_fraction": 0.15,
    "lambda_l2": 8,
    "min_data_in_bin": 1,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}
# A feature's sign in the first stage, by its topic. Constraints keep one data set's habits out of the model.
SUPPORTING_TOPICS = {"bio", "alias", "main peer", "relevant peers", "reference", "posts", "corporate"}
OPPOSING_TOPICS = {"person", "personal", "fan", "venue"}
NAMESAKE_LOG_ODDS = -7  # A prior, because most labelled data holds no namesakes.
MAX_FAN_LOG_ODDS = -1.5  # A rule, because the labelled data holds few self-declared fan accounts.


@dataclass
class Stage:
    """A binary classifier whose state is plain arrays, so that it can be stored without pickle."""

    arrays: Arrays

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
        signs: Sequence[int] = (),
        prior: np.ndarray | None = None,
    ) -> Self:
        """Fit trees, monotone by ``signs``, to what the log-odds ``prior`` leave of boolean ``targets``.

        If all targets are equal, the stage is a constant.
        """
        if targets.all() or not targets.any():
            return cls({"constant": np.array(np.inf if targets.all() else -np.inf)})
        parameters = TREE_PARAMETERS | {"seed": int(rng.integers(2**31)), "monotone_constraints": list(signs)}
        parameters["min_data_in_leaf"] = min(1 + len(features) // 200, 20)
        dataset = lightgbm.Dataset(features, targets, weight=weights, init_score=prior)
        booster = lightgbm.train(parameters, dataset, TREE_COUNT)
        trees = np.array(booster.model_to_string().encode())
        return cls({"trees": trees, "contributions": _tabulate_contributions(booster)})

    def compute_log_odds(self, features: np.ndarray) -> np.ndarray:
        """Return the log-odds of the positive class, without the prior."""
        if "constant" in self.arrays:
            return np.full(len(features), self.arrays["constant"])
        return np.asarray(self._booster.predict(features, raw_score=True, num_threads=1))

    def compute_contributions(self, features: np.ndarray, topics: np.ndarray) -> np.ndarray:
        """Attribute each split's change in value to its topic; ``pred_contrib`` is over 20 times slower.

        ``topics`` has a one-hot row for each feature. Each result sums to its log-odds minus a constant.
        """
        if "constant" in self.arrays:
            return np.zeros(features.shape) @ topics
        leaves = np.asarray(self._booster.predict(features, pred_leaf=True, num_threads=1))
        row_count, tree_count = leaves.shape
        columns = (leaves + np.arange(tree_count) * MAX_LEAVES).ravel()
        row_starts = np.arange(row_count + 1) * tree_count
        table = self.arrays["contributions"] @ topics
        return sparse.csr_array((np.ones(leaves.size), columns, row_starts), (row_count, len(table))) @ table

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.arrays["trees"].item().decode())


@dataclass
class Model:
    """The two stages, and the number of training labels in each class of ``LABELS``."""

    linked: Stage
    official: Stage
    class_counts: np.ndarray

    @classmethod
    def fit(
        cls,
        features: pd.DataFrame,
        codes: np.ndarray,
        weights: np.ndarray,
        class_counts: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Fit the first stage to all rows, and the second to the official and affiliate rows."""
        is_official = codes == LABELS.index(OFFICIAL)
        is_linked = is_official | (codes == LABELS.index(AFFILIATE))
        values = features.to_numpy()
        signs = [_get_sign(topic, name) for topic, name in features.columns]
        linked = Stage.fit(
            values, is_linked | (codes == OWNED), weights, rng, signs, _compute_prior(features)
        )
        official = Stage.fit(values[is_linked], is_official[is_linked], weights[is_linked], rng)
        return cls(linked, official, class_counts)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restore the result of ``to_arrays``."""

        def load_stage(prefix: str) -> Stage:
            return Stage({key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)})

        return cls(load_stage("linked."), load_stage("official."), arrays["class_counts"])

    def to_arrays(self) -> Arrays:
        """Return the whole state as named arrays."""
        arrays = {f"linked.{key}": array for key, array in self.linked.arrays.items()}
        arrays |= {f"official.{key}": array for key, array in self.official.arrays.items()}
        return arrays | {"class_counts": self.class_counts}

    def compute_probabilities(self, features: pd.DataFrame) -> np.ndarray:
        """Return a column of probabilities for each class of ``LABELS``."""
        values = features.to_numpy()
        log_odds = self.linked.compute_log_odds(values) + _compute_prior(features)
        if self._has_unrelated_class:
            log_odds = np.where(_is_fan(features), np.minimum(log_odds, MAX_FAN_LOG_ODDS), log_odds)
        linked = expit(log_odds)
        official = expit(self.official.compute_log_odds(values))
        probabilities = np.column_stack([linked * official, linked * (1 - official), 1 - linked])
        # Laplace smoothing: n labels cannot support a probability above about 1 - 1/n.
        counts = probabilities * self.class_counts.sum() + np.sign(self.class_counts)
        return (counts / counts.sum(axis=1, keepdims=True)).round(12)

    def compute_contributions(self, features: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return each topic's contribution to the log-odds of the linked stage and of the official stage."""
        values = features.to_numpy()
        topics = pd.get_dummies(features.columns.get_level_values("topic"), dtype=float)
        linked, official = (
            pd.DataFrame(stage.compute_contributions(values, topics.to_numpy()), columns=topics.columns)
            for stage in (self.linked, self.official)
        )
        prior = _compute_prior(features)
        linked[NAMESAKE[0]] += prior
        is_fan = _is_fan(features)
        if is_fan.any() and self._has_unrelated_class:
            excess = self.linked.compute_log_odds(values[is_fan]) + prior[is_fan] - MAX_FAN_LOG_ODDS
            linked.loc[is_fan, "fan"] -= np.maximum(excess, 0)
        return linked, official

    @property
    def _has_unrelated_class(self) -> bool:
        """The fan rule applies only if training included the class that it predicts."""
        return bool(self.class_counts[LABELS.index(UNRELATED)])


def _is_fan(features: pd.DataFrame) -> np.ndarray:
    return features["fan"].to_numpy().any(axis=1)


def _compute_prior(features: pd.DataFrame) -> np.ndarray:
    return NAMESAKE_LOG_ODDS * features[NAMESAKE].to_numpy()


def _get_sign(topic: str, name: str) -> int:
    """Return 1 if a feature may only raise the probability of a link, -1 if it may only lower it, or 0."""
    if topic in OPPOSING_TOPICS or (topic, name) == NAMESAKE:
        return -1
    return int(topic in SUPPORTING_TOPICS or name == "evidence")


def _tabulate_contributions(booster: lightgbm.Booster) -> np.ndarray:
    """Return each feature's contribution on the path to each leaf, with ``MAX_LEAVES`` rows for each tree."""
    feature_count = booster.num_feature()
    table = np.zeros((booster.num_trees(), MAX_LEAVES, feature_count))
    for tree_index, tree in enumerate(booster.dump_model()["tree_info"]):
        for leaf_index, contributions in _iterate_leaves(tree["tree_structure"], np.zeros(feature_count)):
            table[tree_index, leaf_index] = contributions
    return table.reshape(-1, feature_count)


def _iterate_leaves(node: dict[str, Any], contributions: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index and the path contributions of each leaf below a node of ``Booster.dump_model``."""
    if "leaf_value" in node:
        yield node.get("leaf_index", 0), contributions
        return
    for child in (node["left_child"], node["right_child"]):
        child_value = child["leaf_value"] if "leaf_value" in child else child["internal_value"]
        child_contributions = contributions.copy()
        child_contributions[node["split_feature"]] += child_value - node["internal_value"]
        yield from _iterate_leaves(child, child_contributions)
