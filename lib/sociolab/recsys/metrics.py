"""Accuracy, diversity and novelty metrics, and the `Evaluator` that computes them on one split."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from sociolab.recsys._kernels import metrics as kernels
from sociolab.recsys._kernels.simd import allocate_aligned, get_csr_arrays
from sociolab.recsys.data import NoRatingsError, SocialRatings
from sociolab.recsys.graph import count_row_entries, get_row_indices, replace_values
from sociolab.recsys.models import Recommender
from sociolab.recsys.split import align_test_data

type Groups = Mapping[object, Iterable] | Iterable[Iterable] | None
type Distance = str | pd.DataFrame | Callable[[np.ndarray, np.ndarray], np.ndarray]

MIN_FRIENDS = 11  # A user with at least this many friends has a default group.
MAX_GROUP_WORK = 10**10  # Default groups times ratings. Above it, the groups are sampled.
GROUP_SAMPLE_SIZE = 1000
LIST_LENGTH = 10
CUTOFFS = (1, 2, 5, 10, 20)
RATING_METRICS = ("rmse", *(f"ndcg@{cutoff}" for cutoff in CUTOFFS))
RANKING_METRICS = ("catalogue_ndcg@10", "catalogue_recall@10")
DIVERSITY_METRICS = ("individual_diversity", "group_diversity", "individual_novelty", "group_novelty")


class Evaluator:
    """Compute the metrics of models that were fitted on ``train``.

    Calling it with a model returns all metrics by name.

    Parameters
    ----------
    train, test : SocialRatings
        Users and items are matched by id. One that ``train`` lacks is predicted as one without ratings;
        such a user is not in ``sample``, and such an item is never a hit.
    groups : mapping or iterable of collections of user ids, optional
        The groups for diversity and novelty. The default is the paper's: each user with more than 10
        friends, together with those friends. On large data it is a seeded sample of 1,000 such groups.
    distance : {"ratings", "content", "factors"}, DataFrame or callable, default "ratings"
        The distance between items. A name, or a frame indexed by item id, selects vectors for the cosine
        distance. A function takes two arrays of item ids and returns the matrix of their distances.
    sample : int or None, default 1500
        The number of users for whole-catalogue accuracy; None is all who have a liked test item.

    Attributes
    ----------
    sample, members, users : ndarray
        The sorted row indices of the sampled users, of the users in any group, and of both.
    groups : scipy.sparse.csr_array
        Groups by ``members``.
    group_names : Index
        The name of each group.
    """

    def __init__(
        self,
        train: SocialRatings,
        test: SocialRatings,
        *,
        groups: Groups = None,
        distance: Distance = "ratings",
        sample: int | None = 1500,
    ) -> None:
        self.train = train
        self.test = align_test_data(train, test)
        self.distance = distance
        membership, self.group_names = build_membership_matrix(train, groups)
        if groups is None and len(self.group_names) * len(train) > MAX_GROUP_WORK:
            rows = np.sort(np.random.default_rng(0).permutation(len(self.group_names))[:GROUP_SAMPLE_SIZE])
            membership = membership[rows]
            self.group_names = self.group_names[rows]
        sampled_users = sample_test_users(self.test, sample)
        self.sample = sampled_users[sampled_users < len(train.users)]
        self.members = np.unique(membership.indices)
        self.users = np.union1d(self.sample, self.members).astype(np.int32)
        self.groups = membership[:, self.members]

    def __call__(self, model: Recommender) -> dict[str, float]:
        """Return all metrics of a fitted model."""
        rating_scores = self.score_ratings(model)
        lists, _ = model.top(self.users, LIST_LENGTH)
        return rating_scores | self.score_lists(lists, model)

    def check_model(self, model: Recommender) -> None:
        """Raise ValueError unless ``model`` was fitted on data with the user and item ids of ``train``."""
        check_is_fitted(model, "data_")
        has_same_users = model.data_.users.keys.equals(self.train.users.keys)
        has_same_items = model.data_.items.keys.equals(self.train.items.keys)
        if not (has_same_users and has_same_items):
            raise ValueError(
                f"The model was fitted on {model.data_!r}, whose ids differ from train={self.train!r}."
            )

    def score_ratings(self, model: Recommender) -> dict[str, float]:
        """Return the ``RATING_METRICS`` of a fitted ``model``. They are NaN where they do not apply."""
        self.check_model(model)
        if not self.test.explicit:
            return dict.fromkeys(RATING_METRICS, np.nan)
        estimates = estimate_test_ratings(model, self.test)
        rmse = np.nan
        if model.predicts_ratings:
            rmse = compute_rmse(np.clip(estimates, *self.train.scale), self.test.matrix.data)
        ndcg = compute_rated_ndcg(estimates, self.test, self.train.scale)
        return dict(zip(RATING_METRICS, [rmse, *map(compute_nanmean, ndcg.T)], strict=True))

    def score_lists(self, lists: np.ndarray, model: Any = None) -> dict[str, float]:
        """Return the ``RANKING_METRICS`` and ``DIVERSITY_METRICS`` of top-k lists.

        Parameters
        ----------
        lists : ndarray of shape (len(users), k)
            Item indices, padded with -1.
        model : Recommender, optional
            The source of the item vectors if ``distance="factors"``.
        """
        sample_lists = lists[np.searchsorted(self.users, self.sample)]
        accuracy = compute_ranking_accuracy(sample_lists, self.sample, self.test)
        scores = dict(zip(RANKING_METRICS, map(compute_nanmean, accuracy), strict=True))
        columns = {**self.score_members(lists, model), **self.score_groups(lists, model)}
        return scores | {name: compute_nanmean(columns[name].to_numpy()) for name in DIVERSITY_METRICS}

    def score_members(self, lists: np.ndarray, model: Any = None) -> pd.DataFrame:
        """Return each member's diversity and novelty. The parameters are those of `score_lists`."""
        diversity, novelty = self._compute_diversity_and_novelty(lists, model, groups=None)
        member_ids = self.train.users.labels[self.members]
        return pd.DataFrame({"individual_diversity": diversity, "individual_novelty": novelty}, member_ids)

    def score_groups(self, lists: np.ndarray, model: Any = None) -> pd.DataFrame:
        """Return each group's diversity and novelty. The parameters are those of `score_lists`."""
        diversity, novelty = self._compute_diversity_and_novelty(lists, model, self.groups)
        return pd.DataFrame({"group_diversity": diversity, "group_novelty": novelty}, self.group_names)

    def _compute_diversity_and_novelty(
        self, lists: np.ndarray, model: Any, groups: sparse.csr_array | None
    ) -> tuple[np.ndarray, np.ndarray]:
        member_lists = lists[np.searchsorted(self.users, self.members)]
        recommended = build_list_matrix(member_lists, len(self.train.items))
        histories = self.train.matrix[self.members]
        return compute_diversity_and_novelty(recommended, histories, self.train, self.distance, model, groups)


def build_membership_matrix(data: SocialRatings, groups: Groups = None) -> tuple[sparse.csr_array, pd.Index]:
    """Return the binary matrix of groups by users, and the groups' names.

    The default groups are the ego networks of the users with at least ``MIN_FRIENDS`` friends, each named
    by its user's id.
    """
    user_count = len(data.users)
    if groups is None:
        egos = np.flatnonzero(count_row_entries(data.graph) >= MIN_FRIENDS)
        ego_networks = data.graph + sparse.eye_array(user_count, dtype=np.float32, format="csr")
        return ego_networks[egos], data.users.labels[egos]
    named_groups = dict(groups) if isinstance(groups, Mapping) else dict(enumerate(groups))
    members = pd.Series([list(group) for group in named_groups.values()], dtype=object).explode().dropna()
    coordinates = (members.index.to_numpy(), data.users.require(members, "user"))
    counts = sparse.csr_array((np.ones(len(members)), coordinates), shape=(len(named_groups), user_count))
    return replace_values(counts, np.ones(counts.nnz, np.float32)), pd.Index(list(named_groups))


def sample_test_users(test: SocialRatings, size: int | None = 1500, random_state: int = 0) -> np.ndarray:
    """Return the sorted indices of ``size`` random users who have a liked test item, or of all of them."""
    users = np.flatnonzero(count_row_entries(test.drop_dislikes().matrix)).astype(np.int32)
    return np.sort(np.random.default_rng(random_state).permutation(users)[:size])


def compute_nanmean(values: np.ndarray) -> float:
    """Return the mean of the values that are not NaN. If there are none, return NaN without a warning."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def compute_rmse(predicted: np.ndarray, actual: np.ndarray) -> float:
    """Return the root mean squared error."""
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


def compute_model_rmse(model: Recommender, test: SocialRatings) -> float:
    """Return a fitted model's RMSE on ``test``, whose users and items are matched by id."""
    test = align_test_data(model.data_, test)
    if not test.explicit:
        raise NoRatingsError("RMSE needs ratings, and the test data has none.")
    predicted = np.clip(estimate_test_ratings(model, test), *model.data_.scale)
    return compute_rmse(predicted, test.matrix.data)


def estimate_test_ratings(model: Recommender, test: SocialRatings) -> np.ndarray:
    """Return the model's score for each rating of ``test``, which is a result of `align_test_data`."""
    users = get_row_indices(test.matrix)
    items = test.matrix.indices
    if test.matrix.shape != model.data_.matrix.shape:
        users = np.where(users < len(model.data_.users), users, -1)
        items = np.where(items < len(model.data_.items), items, -1)
    return model.estimate(users, items)


def compute_rated_ndcg(scores: np.ndarray, test: SocialRatings, scale: tuple[float, float]) -> np.ndarray:
    """Return the paper's NDCG, which ranks only a user's test items, with the gain 2^rating - 1.

    Parameters
    ----------
    scores : ndarray
        A score for each rating of ``test``. Tied items share their gains (McSherry and Najork 2008).
    test : SocialRatings
        The test ratings.
    scale : (float, float)
        The lowest and the highest rating. A scale that extends outside 0 to 5 is mapped to 1 to 5.

    Returns
    -------
    ndarray of shape (len(test.users), len(CUTOFFS))
        NaN for users with fewer than two test items.
    """
    discounts = _compute_discounts(max(CUTOFFS))
    cutoffs = np.array(CUTOFFS)

    def compute_gains_and_ideal_dcg() -> tuple[np.ndarray, np.ndarray]:
        ratings = test.matrix.data.astype(float)
        if scale[0] < 0 or scale[1] > 5:
            ratings = np.interp(ratings, scale, (1, 5))
        gains = 2**ratings - 1
        ideal_dcg = kernels.compute_dcg(test.matrix.indptr, gains, gains, discounts, cutoffs)
        is_undefined = (count_row_entries(test.matrix) < 2) | (ideal_dcg[:, 0] <= 0)
        ideal_dcg[is_undefined] = np.nan
        return gains, ideal_dcg

    gains, ideal_dcg = test._cache.get(("gains", scale), compute_gains_and_ideal_dcg)
    dcg = kernels.compute_dcg(test.matrix.indptr, np.asarray(scores, float), gains, discounts, cutoffs)
    return dcg / ideal_dcg


def compute_ranking_accuracy(
    lists: np.ndarray, users: np.ndarray, test: SocialRatings
) -> tuple[np.ndarray, np.ndarray]:
    """Return each list's NDCG and recall. A hit is a liked test item; for a user with none, both are NaN."""
    relevant = test.drop_dislikes().matrix[users]
    rows = get_row_indices(relevant)
    list_length = lists.shape[1]
    hits = np.zeros(lists.shape, bool)
    for rank in range(list_length):
        is_hit = lists[rows, rank] == relevant.indices
        hits[rows[is_hit], rank] = True
    relevant_counts = count_row_entries(relevant)
    discounts = _compute_discounts(list_length)
    ideal_dcg = np.append(0, discounts.cumsum())[relevant_counts.clip(max=list_length)]
    return _divide_or_nan(hits @ discounts, ideal_dcg), _divide_or_nan(hits.sum(axis=1), relevant_counts)


def _compute_discounts(list_length: int) -> np.ndarray:
    return 1 / np.log2(np.arange(list_length) + 2)


def _divide_or_nan(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return numerators / np.where(denominators > 0, denominators, np.nan)


def compute_diversity_and_novelty(
    recommended: sparse.csr_array,
    histories: sparse.csr_array,
    train: SocialRatings,
    distance: Distance = "ratings",
    model: Any = None,
    groups: sparse.csr_array | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the diversity and novelty of each user, or of each group.

    With P the recommended items and R the rated items, diversity (IDIV, GDIV) is the mean distance between
    two items of P, and novelty (INOV, GNOV) is the mean distance between an item of P and one of R. Each is
    NaN if there is no such pair.

    Parameters
    ----------
    recommended, histories : scipy.sparse.csr_array
        P and R, as matrices of users by items.
    train : SocialRatings
        The source of item ids and vectors.
    distance, model
        As in `Evaluator` and `Evaluator.score_lists`.
    groups : scipy.sparse.csr_array, optional
        Groups by users. A group's P and R are the unions of its members'.
    """
    if groups is None:
        groups = sparse.eye_array(recommended.shape[0], format="csr")
    if callable(distance):
        return _average_distances(recommended, histories, groups, train.items.labels.to_numpy(), distance)
    vectors = build_item_vectors(train, distance, model)
    arrays = map(get_csr_arrays, (vectors, groups, recommended, histories))
    buffer = allocate_aligned(vectors.shape[1], kernels.BATCH_SIZE)
    sums_within, list_sizes, sums_between, history_sizes = kernels.sum_cosines(*arrays, buffer)
    # Each item's cosine of 1 with itself is not a pair.
    diversity = 1 - _divide_or_nan(sums_within - list_sizes, list_sizes * (list_sizes - 1))
    novelty = 1 - _divide_or_nan(sums_between, list_sizes * history_sizes)
    return diversity, novelty


def _average_distances(
    recommended: sparse.csr_array,
    histories: sparse.csr_array,
    groups: sparse.csr_array,
    item_ids: np.ndarray,
    distance: Callable,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's diversity and novelty under a user-defined distance function."""
    diversity = np.full(groups.shape[0], np.nan)
    novelty = np.full(groups.shape[0], np.nan)
    for group in range(groups.shape[0]):
        members = groups[[group]].indices
        recommended_ids = item_ids[np.unique(recommended[members].indices)]
        rated_ids = item_ids[np.unique(histories[members].indices)]
        if len(recommended_ids) > 1:
            is_off_diagonal = ~np.eye(len(recommended_ids), dtype=bool)
            diversity[group] = np.asarray(distance(recommended_ids, recommended_ids))[is_off_diagonal].mean()
        if len(recommended_ids) and len(rated_ids):
            novelty[group] = np.mean(distance(recommended_ids, rated_ids))
    return diversity, novelty


def build_item_vectors(
    train: SocialRatings, distance: Any = "ratings", model: Any = None
) -> sparse.csr_array:
    """Return the unit vectors that ``distance`` selects. An item without a vector has an empty row."""
    if isinstance(distance, pd.DataFrame):
        items = train.items.find(distance.index)
        is_known = items >= 0
        vectors = np.zeros((len(train.items), distance.shape[1]))
        vectors[items[is_known]] = distance.to_numpy(float)[is_known]
        if not vectors.any():
            raise ValueError("The item vectors must be indexed by the ratings' item ids.")
        return _scale_to_unit_norm(vectors)
    if distance == "ratings":
        return train._cache.get("item vectors", lambda: _scale_to_unit_norm(train.matrix.T))
    if distance == "content" and train.item_content is not None:
        return _scale_to_unit_norm(train.item_content)
    if distance == "factors" and hasattr(model, "item_factors_"):
        return _scale_to_unit_norm(model.item_factors_)
    raise ValueError(f"The item distance {distance!r} is not available for this data and model.")


def _scale_to_unit_norm(vectors: Any) -> sparse.csr_array:
    unit_vectors = sparse.csr_array(normalize(sparse.csr_array(vectors, dtype=np.float32)))
    unit_vectors.eliminate_zeros()
    return unit_vectors


def build_list_matrix(lists: np.ndarray, item_count: int) -> sparse.csr_array:
    """Convert top-k lists, padded with -1, to a binary matrix of lists by items."""
    is_item = lists >= 0
    indptr = np.append(0, is_item.sum(axis=1).cumsum())
    values = np.ones(indptr[-1], np.float32)
    return sparse.csr_array((values, lists[is_item], indptr), shape=(len(lists), item_count))


def compute_coverage(recommended: sparse.csr_array) -> float:
    """Return the share of all items that are in at least one list.

    Parameters
    ----------
    recommended : scipy.sparse.csr_array
        Lists by items, as `build_list_matrix` returns.
    """
    return float(np.mean(recommended.sum(axis=0) > 0))


def compute_gini(recommended: sparse.csr_array) -> float:
    """Return the Gini coefficient of the number of lists that hold each item, over all n items.

    It is 0 if all items are recommended equally often, 1 - 1/n if only one is, and NaN if none is.

    Parameters
    ----------
    recommended : scipy.sparse.csr_array
        Lists by items, as `build_list_matrix` returns.
    """
    counts = np.sort(recommended.sum(axis=0, dtype=float))
    if not counts.any():
        return np.nan
    item_count = len(counts)
    centered_ranks = np.arange(1 - item_count, item_count, 2)
    return float(centered_ranks @ counts / (item_count * counts.sum()))
