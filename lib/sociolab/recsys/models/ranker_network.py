"""A perceptron with one hidden layer that corrects the first stage's scores, trained on whole lists."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from sociolab.recsys._kernels.simd import limit_blas_threads

HIDDEN_SIZE = 32
STEP_COUNT = 700
BATCH_SIZE = 64  # In users.
LEARNING_RATE = 0.01
MIN_WEIGHT_DECAY = 0.0015
# With few users the weight decay is larger, which keeps the scores near those of the first stage.
PRIOR_USER_COUNT = 85
FIRST_MOMENT_DECAY = 0.9
SECOND_MOMENT_DECAY = 0.99


class Network(NamedTuple):
    """The weights. With all of them 0, the output is the first feature: the first stage's score."""

    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    linear_weights: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, hits: np.ndarray, is_candidate: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Minimize the cross-entropy between ``hits`` and the softmax of each user's scores, with Adam.

        ``features`` has the shape (features, users, candidates), and the masks (users, candidates).
        """
        feature_count, user_count, _ = features.shape
        means = features.mean(axis=(1, 2), keepdims=True)
        scales = features.std(axis=(1, 2), keepdims=True).clip(min=1e-3)
        means[0] = 0
        scales[0] = 1
        inputs = (features - means) / scales
        weight_decay = max(MIN_WEIGHT_DECAY, (PRIOR_USER_COUNT / user_count) ** 1.5)
        network = cls(
            rng.standard_normal((HIDDEN_SIZE, feature_count), np.float32) / feature_count**0.5,
            np.zeros((HIDDEN_SIZE, 1), np.float32),
            rng.standard_normal(HIDDEN_SIZE, np.float32) / HIDDEN_SIZE,
            np.zeros(feature_count, np.float32),
        )
        first_moments = list(map(np.zeros_like, network))
        second_moments = list(map(np.zeros_like, network))
        order = np.resize(rng.permutation(user_count), (STEP_COUNT, BATCH_SIZE))
        with limit_blas_threads():
            for step, users in enumerate(order, start=1):
                gradients = network.compute_gradients(inputs[:, users], hits[users], is_candidate[users])
                bias_correction = (1 - SECOND_MOMENT_DECAY**step) ** 0.5 / (1 - FIRST_MOMENT_DECAY**step)
                step_size = LEARNING_RATE * (1 - step / STEP_COUNT) * bias_correction
                for weights, gradient, first, second in zip(
                    network, gradients, first_moments, second_moments, strict=True
                ):
                    gradient += weight_decay * weights
                    first += (1 - FIRST_MOMENT_DECAY) * (gradient - first)
                    second += (1 - SECOND_MOMENT_DECAY) * (gradient**2 - second)
                    weights -= step_size * first / (np.sqrt(second) + 1e-7)
        # Fold the standardization into the weights. The linear term's constant does not affect a ranking.
        hidden_weights = network.hidden_weights / scales.ravel()
        hidden_bias = network.hidden_bias - hidden_weights @ means[:, 0]
        return cls(
            hidden_weights, hidden_bias, network.output_weights, network.linear_weights / scales.ravel()
        )

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the scores as (users, candidates)."""
        with limit_blas_threads():
            scores, _ = self._forward(features.reshape(len(features), -1))
        return scores.reshape(features.shape[1:])

    def compute_gradients(self, features: np.ndarray, hits: np.ndarray, is_candidate: np.ndarray) -> tuple:
        """Return the gradient of the mean cross-entropy per hit, for each array of weights."""
        inputs = features.reshape(len(features), -1)
        scores, activations = self._forward(inputs)
        probabilities = softmax(np.where(is_candidate, scores.reshape(hits.shape), -np.inf), axis=1)
        errors = ((probabilities * hits.sum(axis=1, keepdims=True) - hits) / hits.sum()).ravel()
        hidden_errors = (activations > 0) * errors
        return (
            hidden_errors @ inputs.T * self.output_weights[:, None],
            hidden_errors.sum(axis=1, keepdims=True) * self.output_weights[:, None],
            activations @ errors,
            inputs @ errors,
        )

    def _forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        activations = self.hidden_weights @ inputs
        activations += self.hidden_bias
        np.maximum(activations, 0, out=activations)
        return inputs[0] + self.linear_weights @ inputs + self.output_weights @ activations, activations
