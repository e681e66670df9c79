"""SocialRanker's second stage, which rescores the first stage's best items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries
from sociolab.recsys.models.ranker_features import CandidateFeatures
from sociolab.recsys.models.ranker_network import Network
from sociolab.recsys.models.ranker_signals import Neighbors, Signals, TopItems
from sociolab.recsys.models.ranker_weights import find_hits

MAX_SAMPLED_USERS = 12_000
MAX_TRAINING_USERS = 6000
MIN_TRAINING_USERS = 300  # With fewer users whose candidates hold a held-out like, there is no second stage.
SAMPLE_BATCH_SIZE = 2000


@dataclass
class SecondStage:
    """The features of the likes, and a network that was trained on a split of them."""

    features: CandidateFeatures
    network: Network
    candidate_count: int

    def rescore(self, neighbors: Neighbors, top: TopItems) -> np.ndarray:
        """Return new scores for the first stage's lists.

        The lowest candidate's score stays the same, so no item outside the candidates can overtake one.
        """
        candidates = TopItems(*(array[..., : self.candidate_count] for array in top))
        outputs = self.network.predict(self.features.compute(neighbors, candidates))
        is_valid = candidates.items >= 0
        min_first_scores = np.where(is_valid, candidates.scores, 1e9).min(axis=1)
        offsets = min_first_scores - np.where(is_valid, outputs, 1e9).min(axis=1)
        rescored = top.scores.copy()
        rescored[:, : self.candidate_count] = np.where(is_valid, outputs + offsets[:, None], -np.inf)
        return rescored

    def get_state(self) -> dict[str, Any]:
        return {
            "joint_vectors": self.features.joint_space.user_vectors,
            "network": self.network._asdict(),
            "candidate_count": self.candidate_count,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], signals: Signals, graph: sparse.csr_array) -> Self:
        features = CandidateFeatures(signals, graph, state["joint_vectors"], n_jobs=-1)
        return cls(features, Network(**state["network"]), state["candidate_count"])


def train_second_stage(
    signals: Signals,
    held_out: SocialRatings,
    graph: sparse.csr_array,
    weights: np.ndarray,
    candidate_count: int,
    rng: np.random.Generator,
    n_jobs: int,
) -> SecondStage | None:
    """Train on the ``held_out`` likes among users' candidates. Return None if too few users have one."""
    users = rng.permutation(np.flatnonzero(count_row_entries(held_out.matrix)))[:MAX_SAMPLED_USERS]
    if len(users) < MIN_TRAINING_USERS:
        return None
    features = CandidateFeatures.fit(signals, graph, rng, n_jobs)
    blocks = []
    user_count = 0
    for start in range(0, len(users), SAMPLE_BATCH_SIZE):
        batch = users[start : start + SAMPLE_BATCH_SIZE]
        neighbors = signals.find_neighbors(signals.likes[batch], graph[batch], graph, weights, n_jobs)
        top = signals.find_top_k(neighbors, neighbors.history, weights, candidate_count, n_jobs)
        hits = find_hits(held_out, batch, top.items)
        rows = np.flatnonzero(hits.any(axis=1))
        neighbors = neighbors.select(rows)
        top = TopItems(*(array[..., rows, :] for array in top))
        blocks.append((features.compute(neighbors, top), hits[rows], top.items >= 0))
        user_count += len(rows)
        if user_count >= MAX_TRAINING_USERS:
            break
    if user_count < MIN_TRAINING_USERS:
        return None
    values, all_hits, is_candidate = (np.concatenate(arrays, axis=-2) for arrays in zip(*blocks, strict=True))
    network = Network.fit(values, all_hits.astype(np.float32), is_candidate, rng)
    return SecondStage(features, network, candidate_count)
