"""The simulated users of the feedback loop: what they prefer, what they take, and how they rate it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sociolab.recsys._kernels.svd import compute_singular_vectors
from sociolab.recsys.data import NoRatingsError, SocialRatings
from sociolab.recsys.graph import replace_values
from sociolab.recsys.metrics import compute_model_rmse
from sociolab.recsys.models.social_mf import SocialMF
from sociolab.recsys.placebo import remove_graph

USER_MODELS = ("svd", "ratings", "popularity")
FACTOR_COUNT = 16
POPULARITY_SHARE = 0.1  # Of the "svd" preferences, so that every item has a positive preference.


@dataclass
class UserModel:
    """The preferences and ratings of a sample's users. It never reads the graph.

    Attributes
    ----------
    preferences : ndarray of shape (users, items)
        Positive values that sum to 1 in each row.
    popularity : ndarray of shape (items,)
        Each item's share of all likes, with one like added to each.
    item_factors : ndarray of shape (items, FACTOR_COUNT)
        The leading right singular vectors of the likes.
    expected_ratings : ndarray of shape (users, items)
        The ratings without noise; 1 for interactions.
    rating_noise : float
        The standard deviation of the noise of a rating.
    rating_levels : ndarray
        The sorted, distinct ratings of the data.
    """

    preferences: np.ndarray
    popularity: np.ndarray
    item_factors: np.ndarray
    expected_ratings: np.ndarray
    rating_noise: float
    rating_levels: np.ndarray

    @classmethod
    def fit(cls, data: SocialRatings, sample: SocialRatings, name: str) -> Self:
        """Fit the user model ``name`` to all users of ``data``, and keep the part for ``sample``."""
        if name not in USER_MODELS:
            raise ValueError(f"user_model must be one of {', '.join(USER_MODELS)}, not {name!r}.")
        if name == "ratings" and not data.explicit:
            raise NoRatingsError(f"user_model='ratings' needs ratings, and {data.name} has no rating column.")
        users = data.users.find(sample.users.labels)
        items = data.items.find(sample.items.labels)
        likes = data.drop_dislikes().matrix[:, items]
        likes = replace_values(likes, np.ones(likes.nnz, np.float32))
        popularity = _normalize_rows(likes.sum(axis=0) + 1)
        item_factors = compute_singular_vectors(likes, FACTOR_COUNT, np.random.default_rng(0), n_jobs=1)
        expected_ratings, rating_noise = _predict_ratings(data, users, items)
        match name:
            case "svd":
                preferences = _compute_svd_preferences(likes[users] @ item_factors, item_factors, popularity)
            case "ratings":
                deviations = expected_ratings - expected_ratings.max(axis=1, keepdims=True)
                preferences = _normalize_rows(popularity * np.exp(deviations / data.matrix.data.std()))
            case _:
                preferences = np.tile(popularity, (len(users), 1))
        rating_levels = np.unique(data.matrix.data)
        return cls(preferences, popularity, item_factors, expected_ratings, rating_noise, rating_levels)

    def compute_drift_targets(self, items: np.ndarray) -> np.ndarray:
        """Return, for each of ``items``, the "svd" preferences of a user who likes only that item."""
        return _compute_svd_preferences(self.item_factors[items], self.item_factors, self.popularity)

    def rate_items(self, users: np.ndarray, items: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the expected ratings plus scaled standard normal ``noise``, rounded to the nearest level."""
        ratings = self.expected_ratings[users, items] + self.rating_noise * noise
        midpoints = (self.rating_levels[1:] + self.rating_levels[:-1]) / 2
        return self.rating_levels[np.searchsorted(midpoints, ratings)]


def choose_items(
    preferences: np.ndarray, lists: np.ndarray, accepts: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the item that each user takes, or -1 for a user who has seen every item.

    The item with the largest ratio of weight to exponential noise is a draw in proportion to the weights.
    Conditions that share the noise therefore take the same item whenever their weights allow it.
    The weights are ``preferences``, with 0 for a seen item. A user who ``accepts`` takes an unseen item of
    ``lists``, if there is one, and its weight at rank r is divided by log2(1 + r).
    """
    users = np.arange(len(preferences))
    scores = preferences / noise
    items = scores.argmax(axis=1)
    list_scores = (lists >= 0) * scores[users[:, None], lists] / np.log2(np.arange(lists.shape[1]) + 2)
    uses_list = accepts & list_scores.any(axis=1)
    items[uses_list] = lists[users, list_scores.argmax(axis=1)][uses_list]
    return np.where(preferences[users, items] > 0, items, -1)


def _predict_ratings(data: SocialRatings, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a small MF's ratings of ``items`` by ``users``, and its RMSE on ``data``."""
    shape = (len(users), len(items))
    if not data.explicit:
        return np.ones(shape, np.float32), 0.0

    def fit_model() -> tuple[SocialMF, float]:
        model = SocialMF(factors=FACTOR_COUNT, n_jobs=1).fit(remove_graph(data))
        rmse = compute_model_rmse(model, data)
        del model.data_  # The cache must not refer to the data that holds it.
        return model, rmse

    model, rmse = data._cache.get("user model ratings", fit_model)
    estimates = model.estimate(users.repeat(len(items)), np.tile(items, len(users)))
    return estimates.reshape(shape).clip(*data.scale).astype(np.float32), rmse


def _compute_svd_preferences(
    factors: np.ndarray, item_factors: np.ndarray, popularity: np.ndarray
) -> np.ndarray:
    """Return the positive part of the reconstructed likes, mixed with popularity."""
    reconstruction = _normalize_rows((factors @ item_factors.T).clip(min=0))
    return _normalize_rows((1 - POPULARITY_SHARE) * reconstruction + POPULARITY_SHARE * popularity)


def _normalize_rows(weights: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1. A row of zeros is unchanged."""
    return weights / weights.sum(axis=-1, keepdims=True).clip(min=1e-12)
