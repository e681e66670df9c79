"""The inputs, the batches of lists and the accuracy check of ``sociolab recommend``."""

import math
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sociolab.recsys import Recommender, SocialRatings, holdout, inputs
from sociolab.recsys.evaluation.sampling import sample_network
from sociolab.recsys.graph import build_graph
from sociolab.recsys.ids import IdIndex, format_examples, match_link_ids
from sociolab.recsys.metrics import compute_ranking_accuracy, sample_test_users
from sociolab.recsys.models import Popularity, make_model
from sociolab.recsys.models.registry import get_model_name
from sociolab.tables import TableSchema, read_table

BATCH_ROW_COUNT = 1_000_000
LIST_COLUMNS = ("user", "rank", "item", "score", "reason")
ID_ALIASES = {
    "user": (*inputs.USER_ALIASES, "id"),
    "item": (*(alias for alias in inputs.RATING_SCHEMA.aliases["item"] if alias != "title"), "id"),
}
MIN_TEST_USERS = 30
MAX_TEST_USERS = 2000
SAMPLE_RATING_COUNT = 100_000  # Larger data is evaluated on this many ratings, or on a tenth if that is more.


@dataclass
class Request:
    """What to recommend, and to which ``newcomers`` besides the model's users. The frames hold ids."""

    k: int
    name_friends: bool
    catalogue: pd.DataFrame | None
    exclude: pd.DataFrame
    newcomers: IdIndex
    ratings: pd.DataFrame
    friends: pd.DataFrame


def read_request(args: Namespace, data: SocialRatings, options: dict[str, Any]) -> Request:
    """Read the files that are not training data. ``options`` are those of `SocialRatings.read`."""
    ratings = pd.DataFrame(columns=["user", "item"])
    if args.load and args.ratings:
        new_data = SocialRatings.read(**options)
        if new_data.is_weighted != data.is_weighted:
            raise ValueError(
                "--ratings needs --event-weight if and only if the loaded model was fitted with it."
            )
        ratings = new_data.ratings.rename(columns={"weight": "rating"})
        if new_data.constant_rating is not None:
            ratings["rating"] = new_data.constant_rating
    friends = pd.DataFrame(columns=["user", "friend"])
    users = [ratings["user"], _read_ids(args, "users", "user")["user"]]
    if args.load and args.friends:
        friend_ids, friends = _read_friends(args, IdIndex(data.users.labels, ratings["user"]))
        users.append(friend_ids.labels)
    labels = IdIndex(*users).labels
    newcomers = IdIndex(labels[data.users.find(labels) < 0])
    exclude = pd.concat([_read_ids(args, "exclude", "user", "item"), ratings[["user", "item"]]])
    catalogue = _read_catalogue(args, data) if args.items else None
    return Request(args.k, args.name_friends, catalogue, exclude, newcomers, ratings, friends)


def _build_schema(args: Namespace, option: str, *columns: str) -> TableSchema:
    return TableSchema(
        aliases={column: ID_ALIASES[column] for column in columns},
        required=columns,
        max_rows=inputs.LIMITS["ratings"],
        id_columns=columns,
        is_graph=option != "items",  # Allows a file without rows.
        option_prefix=f"{option}-",
        has_python_option=False,
        overrides=dict(getattr(args, f"{option}_column")),
        encoding=args.encoding,
    )


def _read_ids(args: Namespace, option: str, *columns: str) -> pd.DataFrame:
    """Return the id ``columns`` of the file of ``option``, without rows if it is not given."""
    path = getattr(args, option)
    if not path:
        return pd.DataFrame(columns=columns)
    schema = _build_schema(args, option, *columns)
    table = read_table(path, schema)
    is_positional = not schema.overrides and table.attrs["source"]["used"][columns[0]] == 0
    if is_positional and not str(table.iat[0, 0]).isdecimal():
        raise ValueError(
            f"{path}: {table.iat[0, 0]!r} could be a heading or an id. Start the file with the header "
            f"{','.join(columns)}, or pass --{option}-column {columns[0]}=0 if it has none."
        )
    return table


def _read_catalogue(args: Namespace, data: SocialRatings) -> pd.DataFrame:
    """Return the other columns of ``--items`` as text, indexed by the ids that ``data`` has."""
    table = _read_ids(args, "items", "item")
    indices = data.items.find(table["item"])
    if (indices < 0).all():
        raise ValueError(
            f"--items has no rated item: its ids look like {format_examples(table['item'])}, "
            f"and the rated ones like {format_examples(data.items.labels)}."
        )
    overrides = table.attrs["source"]["used"]
    schema = replace(_build_schema(args, "items", "item"), id_columns=(), overrides=overrides)
    catalogue = read_table(args.items, schema).loc[table.index].drop(columns="item")
    for heading in catalogue.columns:
        name = heading
        while name.lower() in LIST_COLUMNS or (name != heading and name in catalogue):
            name = f"item_{name}"
        catalogue = catalogue.rename(columns={heading: name})
    is_used = (indices >= 0) & ~pd.Index(indices).duplicated()
    return catalogue[is_used].set_axis(data.items.labels[indices[is_used]])


def _read_friends(args: Namespace, known_users: IdIndex) -> tuple[IdIndex, pd.DataFrame]:
    """Return the users in ``--friends``, and their links in both directions, cleaned as for training."""
    options = {"lists": args.friend_lists, "encoding": args.encoding, "decimal": args.decimal}
    schema = replace(inputs.LINK_SCHEMA, overrides=dict(args.friend_column), **options)
    links = inputs.read_validated_table(args.friends, schema)
    links = inputs.drop_unknown_header(links, pd.Series(known_users.labels))
    links = match_link_ids(links, pd.Series(known_users.labels), args.match_ids)
    users = IdIndex(links["user"], links["friend"])
    rows, columns = build_graph(links, users)[0].nonzero()
    return users, pd.DataFrame({"user": users.labels[rows], "friend": users.labels[columns]})


def generate_lists(model: Recommender, request: Request, counts: Counter[str]) -> Iterator[pd.DataFrame]:
    """Yield everyone's lists in batches. ``counts`` gets the rows, users, and skipped items and friends."""
    data = model.data_
    catalogue = request.catalogue
    filters = {"items": None if catalogue is None else catalogue.index, "exclude": request.exclude}
    item_names = _get_item_names(catalogue)
    user_dtype = IdIndex(data.users.labels, request.newcomers.labels).keys.dtype
    dtypes = {"user": user_dtype, "item": data.items.keys.dtype, "reason": "str"}
    batch_size = max(BATCH_ROW_COUNT // min(request.k, len(data.items)), 1)

    def finish_batch(lists: pd.DataFrame, **histories: pd.DataFrame) -> pd.DataFrame:
        counts.update(rows=len(lists), users=int(lists["rank"].eq(1).sum()))
        lists = model.explain(lists, item_names=item_names, name_friends=request.name_friends, **histories)
        return (lists if catalogue is None else lists.join(catalogue, on="item")).astype(dtypes)

    for rows in np.array_split(np.arange(len(data.users)), math.ceil(len(data.users) / batch_size)):
        yield finish_batch(model.recommend(data.users.labels[rows], request.k, **filters))
    for start in range(0, len(request.newcomers), batch_size):
        users = request.newcomers.labels[start : start + batch_size]
        ratings = request.ratings[IdIndex(users).find(request.ratings["user"]) >= 0]
        friends = request.friends[IdIndex(users).find(request.friends["user"]) >= 0]
        lists = model.recommend_newcomers(ratings, friends, users, request.k, **filters)
        counts.update(lists.attrs["skipped"])
        yield finish_batch(lists, ratings=ratings, friends=friends)


def _get_item_names(catalogue: pd.DataFrame | None) -> pd.Series | None:
    """Return the non-empty cells of the first column with a heading such as title or book_name."""
    if catalogue is None:
        return None
    names = catalogue.filter(regex="(?i)^((item|book|movie|film|product).?)?(title|name)$")
    return None if names.empty else names.iloc[:, 0].loc[lambda cells: cells != ""]


def describe_accuracy(model: Recommender, k: int) -> str:
    """Refit ``model`` and Popularity without a fifth of the ratings, and describe their accuracy on it."""
    data = sample = model.data_
    limit = max(SAMPLE_RATING_COUNT, len(data) // 10)
    lines = []
    try:
        while len(sample) > limit and len(sample.users) > 1:
            user_count = max(int(0.9 * len(sample.users) * limit / len(sample)), 1)
            sample = sample_network(sample, user_count, None, np.random.default_rng(0))
        is_dated = sample.times is not None and np.ptp(sample.times) > 0
        train, test = holdout(sample, "time" if is_dated else "random")
        users = sample_test_users(test, MAX_TEST_USERS)
        if len(users) < MIN_TEST_USERS:
            raise ValueError(f"It needs {MIN_TEST_USERS} users with a held-out like, and has {len(users)}.")
        for name, candidate in {"Popularity": Popularity(), get_model_name(model): model}.items():
            items, _ = make_model(candidate).fit(train).top(users, min(k, len(train.items)))
            ndcg, recall = compute_ranking_accuracy(items, users, test)
            lines.append(f"  {name:<14}recall@{k} {recall.mean():.4f}   NDCG@{k} {ndcg.mean():.4f}")
    except ValueError as error:
        return f"There is too little data to measure accuracy. {error}"
    if sample is not data:
        lines.append(
            f"Both were fitted on a sample of connected users, with {len(sample):,} of the {len(data):,} "
            "ratings, so their accuracy on all the data differs."
        )
    held_out = "the latest" if is_dated else "a random"
    return "\n".join([f"Accuracy on {held_out} fifth of the ratings, for {len(users):,} users:", *lines])
