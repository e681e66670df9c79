"""A request for lists in row and column indices: who they are for, and which items they may hold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sociolab.recsys import inputs
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import get_row_indices, replace_values, select_rows
from sociolab.recsys.ids import IdIndex, format_examples
from sociolab.recsys.models.newcomer import get_newcomer_values, read_newcomers, to_id_list
from sociolab.tables import select_columns


@dataclass(frozen=True)
class Query:
    """Users to recommend for. Each matrix has a row for each of them.

    Attributes
    ----------
    users : ndarray
        Row indices in the training data, or -1 for newcomers.
    ratings, links : csr_array
        Their ratings, and their links to users of the training data.
    is_allowed : ndarray of bool
        A mask of the items that may be listed.
    excluded : csr_array
        The items that each must not get, including the rated ones.
    is_filtered : bool
        Whether the caller restricted the items.
    """

    users: np.ndarray
    ratings: sparse.csr_array
    links: sparse.csr_array
    is_allowed: np.ndarray
    excluded: sparse.csr_array
    is_filtered: bool = False

    @classmethod
    def from_users(cls, data: SocialRatings, users: np.ndarray) -> Self:
        """Return the query for rows of ``data``. The unknown user, -1, has no ratings or links."""
        ratings = select_rows(data.matrix, users)
        return cls(users, ratings, select_rows(data.graph, users), data.item_counts > 0, ratings)

    @classmethod
    def from_newcomers(cls, data: SocialRatings, ratings: sparse.csr_array, links: sparse.csr_array) -> Self:
        return cls(np.full(ratings.shape[0], -1), ratings, links, data.item_counts > 0, ratings)

    @classmethod
    def from_frames(
        cls, data: SocialRatings, ratings: Any, friends: Any, users: Any
    ) -> tuple[Self, IdIndex, dict[str, int]]:
        """Return the query for newcomers, their ids, and the numbers of unknown items and friends."""
        newcomers = None if ratings is None or not len(ratings) else read_newcomers(ratings)
        links, _ = inputs.convert_links(friends)
        if "weight" in links:
            links = links[links["weight"] > 0]
        pairs = pd.DataFrame({"user": [], "item": []}) if newcomers is None else newcomers.ratings
        values = np.empty(0) if newcomers is None else get_newcomer_values(data, newcomers)
        ids = IdIndex(pairs["user"], links["user"]) if users is None else IdIndex(to_id_list(users))
        rated, item_count = _build_matrix(ids, pairs["user"], data.items, pairs["item"], values)
        linked, friend_count = _build_matrix(
            ids, links["user"], data.users, links["friend"], np.ones(len(links))
        )
        linked.data[:] = 1  # Repeated links were summed.
        return cls.from_newcomers(data, rated, linked), ids, {"items": item_count, "friends": friend_count}

    def __len__(self) -> int:
        return len(self.users)

    def select(self, rows: slice | np.ndarray) -> Self:
        """Return the query for some of the users."""
        matrices = {name: getattr(self, name)[rows] for name in ("ratings", "links", "excluded")}
        return replace(self, users=self.users[rows], **matrices)

    def get_newcomer(self, row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return one user's items, ratings and friends, as ``Recommender.top_for_newcomer`` takes them."""
        entries = slice(*self.ratings.indptr[row : row + 2])
        friends = self.links.indices[slice(*self.links.indptr[row : row + 2])]
        return self.ratings.indices[entries], self.ratings.data[entries].astype(float), friends

    def restrict(self, data: SocialRatings, user_ids: pd.Index, items: Any, exclude: Any) -> Self:
        """Return the query with the arguments ``items`` and ``exclude`` of ``Recommender.recommend``."""
        query = self
        if items is not None:
            item_ids = items["item"] if isinstance(items, pd.DataFrame) else to_id_list(items)
            columns = data.items.find(item_ids)
            if len(columns) and (columns < 0).all():
                raise ValueError(
                    f"No id in items is known: they look like {format_examples(item_ids)}, "
                    f"and known ids like {format_examples(data.items.labels)}."
                )
            is_listed = np.isin(np.arange(len(data.items)), columns)
            if not is_listed[self.is_allowed].all():
                query = replace(query, is_allowed=self.is_allowed & is_listed, is_filtered=True)
        if exclude is not None and len(exclude) and len(self):
            pairs = select_columns(exclude, inputs.PAIR_SCHEMA, "exclude")
            ids = IdIndex(user_ids)
            matrix, _ = _build_matrix(ids, pairs["user"], data.items, pairs["item"], np.ones(len(pairs)))
            rated = replace_values(self.excluded, np.ones(self.excluded.nnz, np.float32))
            query = replace(query, excluded=rated + matrix[ids.find(user_ids)], is_filtered=True)
        return query

    def filter_lists(self, items: np.ndarray, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the first ``k`` permitted items of each list, padded with -1."""
        rows = np.arange(len(self))[:, None]
        excluded_keys = (
            get_row_indices(self.excluded) * np.int64(len(self.is_allowed)) + self.excluded.indices
        )
        is_permitted = (items >= 0) & self.is_allowed[items]
        is_permitted &= ~np.isin(rows * len(self.is_allowed) + items, excluded_keys)
        order = np.argsort(~is_permitted, axis=1, kind="stable")[:, :k]
        return np.where(is_permitted, items, -1)[rows, order], scores[rows, order]


def _build_matrix(
    row_ids: IdIndex, row_labels: Any, column_ids: IdIndex, column_labels: Any, values: np.ndarray
) -> tuple[sparse.csr_array, int]:
    """Return the matrix of the pairs with known ids, and how many known rows name an unknown column."""
    rows = row_ids.find(row_labels)
    columns = column_ids.find(column_labels)
    is_known = (rows >= 0) & (columns >= 0)
    entries = (values[is_known].astype(np.float32), (rows[is_known], columns[is_known]))
    matrix = sparse.csr_array(entries, shape=(len(row_ids), len(column_ids)))
    return matrix, int(np.count_nonzero((rows >= 0) & (columns < 0)))
