"""Split ratings into training and test data, at random or by time, and align separately read test data."""

import copy
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import sparse

from sociolab.recsys._cache import DataCache
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.graph import get_row_indices, replace_values
from sociolab.recsys.ids import IdIndex, format_examples

type Split = tuple[SocialRatings, SocialRatings]

HOLDOUT_FOLDS = 5  # A holdout split, random or by time, tests on one fifth of the ratings.


def splits(
    data: SocialRatings, folds: int = 5, split: str = "random", random_state: int = 0
) -> Iterator[Split]:
    """Return the (train, test) pairs of k-fold cross-validation.

    Parameters
    ----------
    data : SocialRatings
        The ratings to split. Both parts keep all user and item ids.
    folds : int, default 5
        The number of folds; 1 gives the first of five.
    split : {"random", "time"}, default "random"
        "time" gives one pair, which tests on the latest fifth of the ratings. If links have dates, both
        parts keep only those made before the first test rating.
    random_state : int, default 0
        The seed of a random split.
    """
    if split not in ("random", "time"):
        raise ValueError(f"split must be 'random' or 'time', not {split!r}.")
    fold_count = HOLDOUT_FOLDS if folds == 1 else folds
    if not 2 <= fold_count <= len(data):
        raise ValueError(f"{len(data):,} ratings cannot be split into {fold_count} folds.")
    if split == "time":
        test_masks = iter([np.asarray(data.times) >= find_time_cutoff(data)])
        data = drop_test_links(data, split)
    else:
        fold_numbers = np.arange(fold_count, dtype=np.min_scalar_type(fold_count))
        rating_folds = np.tile(fold_numbers, len(data) // fold_count + 1)[: len(data)]
        np.random.default_rng(random_state).shuffle(rating_folds)
        test_masks = (rating_folds == fold for fold in range(folds))
    return ((data.subset(~mask), data.subset(mask)) for mask in test_masks)


def holdout(data: SocialRatings, split: str = "random", random_state: int = 0) -> Split:
    """Return one 80/20 (train, test) pair.

    Parameters
    ----------
    data : SocialRatings
        The ratings to split.
    split : {"random", "time"}, default "random"
        "time" tests on the latest fifth of the ratings, and drops the links dated in that period or later.
    random_state : int, default 0
        The seed of a random split.
    """
    return next(splits(data, 1, split, random_state))


def find_time_cutoff(data: SocialRatings) -> float:
    """Return the timestamp of the first test rating in a split by time."""
    if data.times is None:
        message = "A split by time needs a timestamp for every rating: numbers, or dates like 2024-01-31."
        reasons = [note for note in data.notes if "timestamp" in note]
        raise ValueError(" ".join([message, *reasons]))
    quantile = np.quantile(data.times, 1 - 1 / HOLDOUT_FOLDS, method="higher")
    test_times = data.times[(data.times >= quantile) & (data.times > data.times.min())]
    if not len(test_times):
        raise ValueError("A split by time needs timestamps that differ.")
    return float(test_times.min())


def drop_test_links(data: SocialRatings, split: str) -> SocialRatings:
    """Return all of ``data``'s ratings with the graph that ``holdout(data, split)`` trains on."""
    if split != "time" or data.link_times is None:
        return data
    is_training_link = data.link_times < find_time_cutoff(data)
    graph = replace_values(data.graph, data.graph.data * is_training_link).copy()
    graph.eliminate_zeros()
    return data.with_graph(graph, data.link_times[is_training_link])


def read_test_data(path: str, train: SocialRatings, options: dict) -> SocialRatings:
    """Read a test file with the `SocialRatings.read` ``options`` of ``train``, and check the split."""
    options = options | {"ratings": path, "friends": None}
    test = SocialRatings.read(**options)
    check_disjoint(train=train, test=test)
    new_users, new_items = np.subtract(align_test_data(train, test).matrix.shape, train.matrix.shape)
    test.notes.append(f"{new_users:,} users and {new_items:,} items of {test.name} are not in {train.name}.")
    return test


def check_disjoint(**parts: SocialRatings) -> None:
    """Raise ValueError if a (user, item) pair is in two of the named ``parts`` of a split."""
    for name, part in parts.items():
        if not isinstance(part, SocialRatings):
            raise TypeError(f"{name} must be SocialRatings(ratings, friends), not {type(part).__name__}.")
    for (first_name, first), (second_name, second) in combinations(parts.items(), 2):
        rows = first.users.find(second.users.labels)[get_row_indices(second.matrix)]
        columns = first.items.find(second.items.labels)[second.matrix.indices]
        first_pairs = get_row_indices(first.matrix).astype(np.int64) << 32 | first.matrix.indices
        is_shared = np.isin(rows.astype(np.int64) << 32 | columns, first_pairs)  # Unknown ids are negative.
        if is_shared.any():
            user, item = second.ratings[["user", "item"]].astype(object).iloc[is_shared.argmax()]
            raise ValueError(
                f"{is_shared.sum():,} of the {len(second):,} (user, item) pairs of the {second_name} data "
                f"are also in the {first_name} data, such as {(user, item)}. Remove them from one of the two."
            )


def align_test_data(train: SocialRatings, test: SocialRatings) -> SocialRatings:
    """Return the ratings of ``test`` in the row and column indices of ``train``.

    Parameters
    ----------
    train, test : SocialRatings
        Two parts of one split, or data sets that were read separately.

    Returns
    -------
    SocialRatings
        ``test`` itself if both come from one split. Otherwise a copy for computing metrics, with the graph
        and dislike threshold of ``train``, in which ids that ``train`` lacks have the last indices.
    """
    if test.users is train.users and test.items is train.items:
        return test
    aligned = copy.copy(train)
    aligned.users, rows = _extend_ids(train.users, test.users, "user")
    aligned.items, columns = _extend_ids(train.items, test.items, "item")
    values = test.matrix.data
    aligned.explicit = test.explicit
    if train.explicit and test.constant_rating is not None:
        values = np.full_like(values, test.constant_rating)
        aligned.explicit = True
    if not (train.explicit and aligned.explicit):
        aligned.dislike_threshold = test.dislike_threshold
    coordinates = rows[get_row_indices(test.matrix)], columns[test.matrix.indices]
    aligned.matrix = sparse.csr_array((values, coordinates), shape=(len(aligned.users), len(aligned.items)))
    aligned.times = None
    aligned._cache = DataCache(graph_from=aligned._cache)
    return aligned


def _extend_ids(train_ids: IdIndex, test_ids: IdIndex, kind: str) -> tuple[IdIndex, np.ndarray]:
    """Return ``train_ids`` followed by the other ``test_ids``, and the index of each test id in them."""
    indices = train_ids.find(test_ids.labels)
    is_new = indices < 0
    if is_new.all():
        raise ValueError(
            f"The test data shares no {kind} with the training data: "
            f"its ids look like {format_examples(test_ids.labels)}, "
            f"and the training ids like {format_examples(train_ids.labels)}."
        )
    if not is_new.any():
        return train_ids, indices
    indices[is_new] = len(train_ids) + np.arange(is_new.sum())
    extended = copy.copy(train_ids)
    extended.labels = train_ids.labels.append(test_ids.labels[is_new])
    extended.keys = train_ids.keys.astype(str).append(test_ids.keys[is_new].astype(str))
    return extended, indices
