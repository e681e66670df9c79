"""Learn the weights of SocialRanker's signals from held-out likes."""

import numpy as np
from scipy import optimize, sparse, special

from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries
from sociolab.recsys.models.ranker_signals import (
    POPULARITY,
    SOCIAL,
    Neighbors,
    Signals,
    compute_history_mix,
    select_likes,
)

# A row for each of SIGNAL_NAMES, and columns for a short and a long history.
PRIOR_WEIGHTS = np.array([[0.5, 1.5, 1.5, 1, 6, 1, 0.5, 0.5, 0.5], [0.5, 1.5, 1.5, 1, 1, 1, 1, 0.2, 0.2]]).T
PRIOR_VARIANCE = 4
# Weights are non-negative, because the candidates do not show how a negative one would rank other items.
MIN_WEIGHTS = np.zeros((len(PRIOR_WEIGHTS), 1))
MIN_WEIGHTS[POPULARITY] = 0.01  # It is the only signal for a user without history or friends.

MAX_SAMPLED_USERS = 8000
MAX_USERS_WITH_HITS = 2500
CANDIDATE_COUNT = 100
MAX_NEWTON_STEPS = 50
STEP_TOLERANCE = 0.01


class WeightLearner:
    """A sample of users, their best candidates without a graph, and the ``held_out`` likes among those.

    Nothing here depends on the graph, so one instance serves every graph over the same ratings.
    """

    def __init__(
        self, signals: Signals, held_out: SocialRatings, rng: np.random.Generator, n_jobs: int
    ) -> None:
        users = rng.permutation(np.flatnonzero(count_row_entries(held_out.matrix)))[:MAX_SAMPLED_USERS]
        histories = signals.likes[users]
        similar_users = signals.find_similar_users(histories, n_jobs)
        empty = sparse.csr_array(similar_users.shape)
        neighbors = Neighbors(histories, similar_users, empty, empty)
        top = signals.find_top_k(neighbors, histories, PRIOR_WEIGHTS, CANDIDATE_COUNT, n_jobs)

        hits = find_hits(held_out, users, top.items)
        rows = np.flatnonzero(hits.any(axis=1))[:MAX_USERS_WITH_HITS]
        self.signals = signals
        self.held_out = held_out
        self.users = users[rows]
        self.histories = histories[rows]
        self.candidates = top.items[rows]
        self.hits = hits[rows]
        self.starts = np.arange(len(rows) + 1) * CANDIDATE_COUNT

        items = self.candidates.ravel()
        factors, _ = signals.project_histories(self.histories)
        svd_scores = [signals.score_svd(factors * mask, self.starts, items) for mask in signals.svd_filters]
        neighbor_scores = top.neighborhoods[:, rows].reshape(len(neighbors), -1)
        self.features = np.vstack([*svd_scores, signals.popularity[items], neighbor_scores])
        self.weights_without_graph, self.loss_without_graph = self._fit_features(self.features)
        self.weights_without_graph[SOCIAL] = 0

    def fit_weights(self, graph: sparse.csr_array, evidence: float, n_jobs: int) -> np.ndarray:
        """Return the weights. The social ones are 0 unless they raise the log-likelihood by ``evidence``."""
        empty = sparse.csr_array(self.histories.shape)
        social_neighbors = self.signals.find_social_neighbors(graph[self.users], graph, n_jobs)
        neighbors = Neighbors(empty, empty, *social_neighbors)
        items = self.candidates.ravel()
        features = self.features.copy()
        features[SOCIAL] = self.signals.score_neighborhoods(neighbors, self.histories, self.starts, items)[2:]
        weights, loss = self._fit_features(features)
        if graph.nnz and loss < self.loss_without_graph - evidence:
            return weights
        return self.weights_without_graph

    def _fit_features(self, features: np.ndarray) -> tuple[np.ndarray, float]:
        by_user = features.reshape(len(features), *self.candidates.shape).swapaxes(0, 1).copy()
        history_mix = compute_history_mix(self.histories)
        return fit_conditional_logit(by_user, history_mix, self.hits, self.candidates >= 0)


def find_hits(held_out: SocialRatings, users: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return a weight for each candidate among the user's ``held_out`` likes, and 0 for the others."""
    relevant = select_likes(held_out, held_out.matrix[users])
    hits = relevant[np.arange(len(candidates))[:, None], candidates].toarray() * (candidates >= 0)
    # As in NDCG, a hit counts less for a user with many relevant items.
    hits /= np.sqrt(count_row_entries(relevant))[:, None]
    return hits


def fit_conditional_logit(
    features: np.ndarray, history_mix: np.ndarray, hits: np.ndarray, is_candidate: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the maximum a posteriori weights and their loss, by Newton's method with bounds.

    A user chooses among the candidates by the softmax of the weighted ``features``, which have the shape
    (users, signals, candidates). ``history_mix`` combines the two columns of the weights for each user.
    """

    def evaluate_weights(weights: np.ndarray) -> tuple[float, np.ndarray]:
        user_weights = np.einsum("ul,sl->us", history_mix, weights)
        scores = np.einsum("usc,us->uc", features, user_weights)
        log_probabilities = special.log_softmax(np.where(is_candidate, scores, -1e9), axis=1)
        penalty = ((weights - PRIOR_WEIGHTS) ** 2).sum() / 2 / PRIOR_VARIANCE
        return penalty - (hits * log_probabilities).sum(), np.exp(log_probabilities)

    hit_totals = hits.sum(axis=1)
    weights = PRIOR_WEIGHTS
    loss, probabilities = evaluate_weights(weights)
    for _ in range(MAX_NEWTON_STEPS):
        centered = features - np.einsum("usc,uc->us", features, probabilities)[..., None]
        expected_hits = hit_totals[:, None] * probabilities
        covariances = (centered * expected_hits[:, None]) @ centered.swapaxes(1, 2)
        hessian = np.einsum("ust,ul,um->sltm", covariances, history_mix, history_mix).reshape(
            weights.size, -1
        )
        hessian = hessian + np.eye(weights.size) / PRIOR_VARIANCE
        gradient = np.einsum("us,ul->sl", np.einsum("usc,uc->us", centered, hits), history_mix)
        gradient = gradient - (weights - PRIOR_WEIGHTS) / PRIOR_VARIANCE

        # The bounded Newton step is a least-squares problem in the Cholesky factor of the Hessian.
        root = np.linalg.cholesky(hessian)
        target = np.linalg.solve(root, gradient.ravel())
        bounds = ((MIN_WEIGHTS - weights).ravel(), np.inf)
        step = optimize.lsq_linear(root.T, target, bounds, "bvls").x.reshape(weights.shape)
        new_loss, probabilities = evaluate_weights(weights + step)
        while new_loss > loss + 1e-9:
            step /= 2
            new_loss, probabilities = evaluate_weights(weights + step)
        weights = np.maximum(weights + step, MIN_WEIGHTS)
        loss = new_loss
        if abs(step).max() < STEP_TOLERANCE:
            break
    return weights, loss
