"""Diagnostics of a social graph: whether its ids match the ratings, and how similar friends are."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries, get_edges, get_row_indices, replace_values
from sociolab.recsys.metrics import compute_nanmean
from sociolab.recsys.models import Bias
from sociolab.recsys.placebo import PLACEBO_COUNT, rewire_graph
from sociolab.recsys.similarity import compute_co_rating_statistics

MAX_BAND_COUNT = 8
MIN_BAND_SIZE = 100
ID_SHIFTS = (-2, -1, 1, 2)
Z_THRESHOLD = 3
STRONG_Z_THRESHOLD = 5


class Alignment(NamedTuple):
    """The result of ``check_alignment``.

    Attributes
    ----------
    status : {"aligned", "misaligned", "unconfirmed", "empty"}
        "empty" means that there is no graph.
    reason : str
        The evidence, in a sentence.
    bands : DataFrame
        By range of sorted ids, the rank correlation between a user's numbers of friends and of ratings,
        "as given" and at the best small shift of the ids ("shifted").
    """

    status: str
    reason: str
    bands: pd.DataFrame


def check_alignment(data: SocialRatings) -> Alignment:
    """Check whether the graph's ids mean the same users as those of the ratings.

    Users with more ratings usually have more friends, and mismatched ids remove that correlation.
    """
    friend_counts = count_row_entries(data.graph)
    rating_counts = count_row_entries(data.matrix)
    users = np.flatnonzero(friend_counts)
    if not len(users):
        return Alignment("empty", "There are no friendships.", pd.DataFrame())

    def compute_correlation(rows: np.ndarray, shift: int = 0) -> float:
        shifted_counts = rating_counts.take(rows + shift, mode="wrap")
        if not np.ptp(friend_counts[rows]) or not np.ptp(shifted_counts):
            return 0.0
        return float(stats.spearmanr(friend_counts[rows], shifted_counts).statistic)

    ids = data.users.labels
    band_rows = np.array_split(users, np.clip(len(users) // MIN_BAND_SIZE, 1, MAX_BAND_COUNT))
    bands = pd.DataFrame(
        index=pd.Index([f"{ids[rows[0]]} to {ids[rows[-1]]}" for rows in band_rows], name="ids")
    )
    bands["as given"] = [compute_correlation(rows) for rows in band_rows]
    bands["shifted"] = [max(compute_correlation(rows, shift) for shift in ID_SHIFTS) for rows in band_rows]

    standard_error = len(band_rows[0]) ** -0.5
    best_correlation = bands.max(axis=None)
    is_far_below_best = best_correlation - bands["as given"] > STRONG_Z_THRESHOLD * standard_error * 2**0.5
    is_misaligned = is_far_below_best & (bands["as given"] < Z_THRESHOLD * standard_error)
    if is_misaligned.any():
        reason = (
            "The graph's ids do not seem to line up with the ratings. "
            f"In {is_misaligned.sum()} of {len(bands)} ranges of ids, "
            f"beginning with {is_misaligned.idxmax()}, "
            "a user's number of friends says nothing about their number of ratings; "
            f"in another range or with ids shifted, the correlation is {best_correlation:.2f}."
        )
        return Alignment("misaligned", reason, bands)
    correlation = compute_correlation(users)
    if correlation * len(users) ** 0.5 > Z_THRESHOLD:
        reason = (
            f"The ids line up: users with more friends have more ratings (correlation {correlation:.2f})."
        )
        return Alignment("aligned", reason, bands)
    homophily = measure_homophily(data)
    if (homophily["friends"] - homophily["placebo"] > STRONG_Z_THRESHOLD * homophily["placebo sd"]).any():
        return Alignment("aligned", "The ids line up: friends are far more alike than strangers.", bands)
    reason = (
        "Nothing confirms that the graph's ids line up with the ratings: users with more friends have no "
        "more ratings, and friends are not clearly more alike than strangers."
    )
    return Alignment("unconfirmed", reason, bands)


def measure_homophily(data: SocialRatings, random_state: int = 0) -> pd.DataFrame:
    """Compare the similarity of friends who both have ratings with that of users linked in placebo graphs.

    Returns
    -------
    DataFrame
        A row for "shared items", the cosine between two histories. Explicit ratings add "agreement", the
        correlation of the residuals after user and item biases, and "generosity", the product of two users'
        standardized biases.
    """
    has_ratings = count_row_entries(data.matrix) > 0
    history_norms = np.sqrt(count_row_entries(data.matrix))
    residuals = data.matrix
    if data.explicit:
        model = Bias().fit(data)
        estimates = model.estimate(get_row_indices(data.matrix), data.matrix.indices)
        residuals = replace_values(data.matrix, data.matrix.data - estimates)
        biases = model.user_embeddings_[:-1, 1]
        biases = biases / (biases[has_ratings].std() or 1)

    def measure_links(graph: sparse.csr_array) -> dict[str, float]:
        first, second = get_edges(graph)
        is_rated = has_ratings[first] & has_ratings[second]
        first = first[is_rated]
        second = second[is_rated]
        shared_counts, correlations = compute_co_rating_statistics(residuals, first, second)
        measures = {"shared items": shared_counts / history_norms[first] / history_norms[second]}
        if data.explicit:
            measures["agreement"] = correlations
            measures["generosity"] = biases[first] * biases[second]
        return {name: compute_nanmean(values) for name, values in measures.items()}

    rng = np.random.default_rng(random_state)
    placebos = pd.DataFrame(measure_links(rewire_graph(data.graph, rng)) for _ in range(PLACEBO_COUNT))
    table = pd.DataFrame({"friends": measure_links(data.graph)})
    table["placebo"] = placebos.mean()
    table["placebo sd"] = placebos.std()
    table["above every placebo"] = table["friends"] > placebos.max()
    return table
