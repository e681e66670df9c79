"""Users who are not in the training data: parsing of their ratings, and the weights of their friendships."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy import sparse

from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries, normalize_rows
from sociolab.recsys.similarity import compute_pcc

SIMRANK_DECAY = 0.8
SIMRANK_STEPS = 8


def to_id_list(ids: Any) -> list:
    """Return None, one id or a collection of ids as a list."""
    if ids is None:
        return []
    return list(ids) if is_list_like(ids) else [ids]


def build_sparse_row(indices: np.ndarray, values: np.ndarray, width: int) -> sparse.csr_array:
    """Return a matrix of one row with ``values`` at the sorted column ``indices``."""
    return sparse.csr_array((values, indices, [0, len(indices)]), shape=(1, width))


def parse_newcomer_ratings(data: SocialRatings, ratings: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted item indices and their ratings. An item without a rating gets the highest rating."""
    table = _to_table(ratings)
    if table.empty:
        return np.empty(0, np.int32), np.empty(0)
    column_names = {str(name).strip().lower() for name in table}
    newcomer = read_newcomers(table if "user" in column_names else table.assign(user=0))
    if len(newcomer.users) > 1:
        raise ValueError(f"ratings must be those of one newcomer, but has {len(newcomer.users):,} users.")
    items = data.items.require(newcomer.items.labels, "item")
    order = np.argsort(items)
    return items[order], get_newcomer_values(data, newcomer)[order].astype(float)


def read_newcomers(ratings: pd.DataFrame) -> SocialRatings:
    """Read newcomers' rows. As in ``SocialRatings.ratings``, events have a ``weight`` as their rating."""
    return SocialRatings(ratings if "rating" in ratings else ratings.rename(columns={"weight": "rating"}))


def get_newcomer_values(data: SocialRatings, newcomers: SocialRatings) -> np.ndarray:
    """Return the ratings of ``newcomers`` as a model of ``data`` reads them."""
    if (data.explicit or data.is_weighted) and newcomers.explicit:
        return newcomers.matrix.data
    if (data.explicit or data.is_weighted) and newcomers.constant_rating is not None:
        return np.full(len(newcomers), newcomers.constant_rating)
    return np.full(len(newcomers), data.scale[1])


def _to_table(ratings: Any) -> pd.DataFrame:
    if isinstance(ratings, pd.DataFrame):
        return ratings
    if isinstance(ratings, pd.Series) and ratings.name != "item" and is_numeric_dtype(ratings):
        if ratings.index.name != "item" and is_numeric_dtype(ratings.index):
            raise ValueError("This Series could hold items or their ratings. Pass a list, a dict or a frame.")
        ratings = dict(ratings.items())
    if isinstance(ratings, Mapping):
        items = pd.Series(list(ratings), dtype=object)
        return pd.DataFrame({"item": items, "rating": list(ratings.values())})
    return pd.DataFrame({"item": pd.Series(to_id_list(ratings), dtype=object)})


def append_user(weights: sparse.csr_array, friends: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    """Return the graph ``weights`` with a new last user, who is linked to ``friends`` by ``values``."""
    row = build_sparse_row(friends, values, weights.shape[0])
    return sparse.block_array([[weights, row.T], [row, None]], format="csr")


def compute_newcomer_pcc(
    data: SocialRatings, items: np.ndarray, ratings: np.ndarray, friends: np.ndarray
) -> np.ndarray:
    """Return Pearson's correlation of a newcomer's ratings with those of each friend."""
    rating_row = build_sparse_row(items, ratings, len(data.items))
    ego_data = copy.copy(data)
    ego_data.matrix = sparse.vstack([rating_row, data.matrix[friends]], "csr")
    friend_rows = np.arange(1, len(friends) + 1, dtype=np.int32)
    return compute_pcc(ego_data, np.zeros_like(friend_rows), friend_rows)


def compute_newcomer_simrank(graph: sparse.csr_array, friends: np.ndarray) -> np.ndarray:
    """Return the approximate SimRank of a newcomer with each friend.

    SimRank is the sum over t of decay^t P^t D P'^t, for the transition matrix P and a diagonal D that is
    close to 1 - decay / degree.
    """
    graph = append_user(graph, friends, np.ones(len(friends)))
    transitions = normalize_rows(graph)
    diagonal = 1 - SIMRANK_DECAY / count_row_entries(graph).clip(min=1)
    distributions = [np.append(np.zeros(len(diagonal) - 1), 1)]
    for _ in range(SIMRANK_STEPS):
        distributions.append(distributions[-1] @ transitions)
    scores = np.zeros(len(diagonal))
    for distribution in reversed(distributions):
        scores = diagonal * distribution + SIMRANK_DECAY * (transitions @ scores)
    return scores[friends]
