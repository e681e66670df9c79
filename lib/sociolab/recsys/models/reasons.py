"""Facts about the likes that hold for any model: similar items, and a reason for each recommended item."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sociolab.recsys._kernels.neighbors import find_best_sources, find_neighbors
from sociolab.recsys._kernels.simd import ThreadPool, get_csr_arrays
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import count_row_entries, get_row_indices
from sociolab.recsys.models.query import Query
from sociolab.recsys.models.ranker_signals import (
    build_like_matrices,
    get_item_similarities,
    select_likes,
    symmetrize_similarities,
)

NEIGHBOR_COUNT = 100
SHRINKAGE = 3  # In likes. It lowers the similarity to an item with few likes.


def find_similar_items(data: SocialRatings, items: np.ndarray, k: int, n_jobs: int) -> pd.DataFrame:
    """Return the frame of ``Recommender.similar_items`` for the column indices ``items``."""
    likes, likes_by_item = build_like_matrices(data.drop_dislikes())
    counts = count_row_entries(likes_by_item)
    tie_breaks = 1 - np.linspace(0, 0.001, len(counts))  # The search drops all items that tie at its cut.
    damping = np.sqrt(counts) / (counts + SHRINKAGE) * tie_breaks
    neighbors = find_neighbors(likes_by_item[items], likes, damping, k + 1, n_jobs)
    pairs = pd.DataFrame({"row": get_row_indices(neighbors), "column": neighbors.indices})
    pairs["score"] = (neighbors.data / tie_breaks[neighbors.indices]).round(6)
    pairs = pairs[pairs["column"] != items[pairs["row"]]]
    pairs = (
        pairs.sort_values(["row", "score", "column"], ascending=[True, False, True]).groupby("row").head(k)
    )
    return pd.DataFrame(
        {
            "item": data.items.labels[items[pairs["row"]]],
            "rank": pairs.groupby("row").cumcount().to_numpy() + 1,
            "similar_item": data.items.labels[pairs["column"]],
            "score": pairs["score"].to_numpy(),
        }
    )


def format_reasons(
    data: SocialRatings,
    similarities: sparse.csr_array,
    query: Query,
    rows: np.ndarray,
    items: np.ndarray,
    item_names: Any,
    name_friends: bool,
) -> pd.Series:
    """Return a sentence for each pair of a row of ``query`` and a column index."""
    likes = data.drop_dislikes()
    own_items, _ = _find_best_sources(select_likes(likes, query.ratings), similarities, rows, items)
    friends, friend_counts = _find_best_sources(query.links, build_like_matrices(likes)[1], rows, items)
    if not name_friends:
        # If all of a user's friends liked the item, their number would reveal each of them.
        friend_counts[friend_counts == count_row_entries(query.links)[rows]] = 0
        friends[:] = -1
    like_counts = np.where((own_items >= 0) | (friend_counts > 0), 0, likes.item_counts[items])
    facts = pd.DataFrame(
        {"own_item": own_items, "friend": friends, "friend_count": friend_counts, "like_count": like_counts}
    )
    codes = facts.groupby(list(facts), sort=False).ngroup()
    sentences = _format_sentences(data, facts[~codes.duplicated()], item_names, name_friends)
    return pd.Series(sentences[codes.to_numpy()])


def _format_sentences(
    data: SocialRatings, facts: pd.DataFrame, item_names: Any, name_friends: bool
) -> pd.Index:
    own_items, friends, friend_counts, like_counts = facts.to_numpy().T
    subjects = _convert_to_text(friend_counts) + " of your friends"
    if name_friends:
        others = _convert_to_text(friend_counts - 1) + np.where(
            friend_counts == 2, " other friend", " other friends"
        )
        subjects = _convert_to_text(data.users.labels[friends]) + (" and " + others).where(
            friend_counts > 1, ""
        )
    popular = "Liked by " + _convert_to_text(like_counts) + np.where(like_counts == 1, " person", " people")
    similar = "Liked by people who, like you, liked " + _get_item_names(data, item_names, own_items)
    social = np.where(own_items >= 0, ", and by ", "Liked by ") + subjects
    sentences = similar.where(own_items >= 0, "") + social.where(friend_counts > 0, "")
    return sentences.where(sentences != "", popular.where(like_counts > 0, "You have not rated it yet")) + "."


def get_symmetric_similarities(data: SocialRatings) -> sparse.csr_array:
    """Return the item similarities from which reasons are chosen."""
    likes = data.drop_dislikes()
    return likes._cache.get(
        "symmetric item similarities",
        lambda: symmetrize_similarities(get_item_similarities(likes, NEIGHBOR_COUNT, -1)),
    )


def _find_best_sources(
    sources: sparse.csr_array, table: sparse.csr_array, rows: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Return two rows: each pair's best source in ``table`` or -1, and its number of sources there."""
    results = np.tile([[-1], [0]], len(rows))
    order = np.argsort(items)
    pairs = rows[order].astype(np.int32), items[order].astype(np.int32), table.shape[1]
    with ThreadPool(-1) as threads:
        threads.run(find_best_sources, get_csr_arrays(sources), get_csr_arrays(table), pairs, results)
    results[:, order] = results.copy()
    return results


def _get_item_names(data: SocialRatings, item_names: Any, items: np.ndarray) -> pd.Index:
    """Return the entry in ``item_names``, or else the id, of each of the column indices ``items``."""
    ids = _convert_to_text(data.items.labels[items])
    if item_names is None:
        return ids
    names = pd.Series(item_names).dropna().astype(str)
    names = names[names != ""]
    columns = data.items.find(names.index)
    names = names.set_axis(columns)[~pd.Index(columns).duplicated()].reindex(items)
    return pd.Index(names).where(names.notna().to_numpy(), ids)


def _convert_to_text(values: Any) -> pd.Index:
    return pd.Index(values).astype(str)
