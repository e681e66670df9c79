"""Loaders of the public data sets of ratings with a social graph. docs/data.md credits their authors."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import loadmat

from sociolab.datasets.files import fetch_file
from sociolab.recsys.data import SocialRatings

RATING_COLUMNS = ["user", "item", "rating"]
LINK_COLUMNS = ["user", "friend"]
EPINIONS_LAST_ALIGNED_ID = 2805  # A statistical estimate. Higher ids in the trust file are too low by 1.


def load_douban() -> SocialRatings:
    """Load Douban. Ids are row indices, because the file's own ids are account names."""
    relations = loadmat(fetch_file("douban/douban.mat"), variable_names=["relation"])["relation"][0]
    ratings = relations[0].tocsr().tocoo()
    links = relations[1].tocoo()
    item_content = sparse.csr_array(relations[6])
    data = SocialRatings(
        pd.DataFrame({"user": ratings.row, "item": ratings.col, "rating": ratings.data}),
        pd.DataFrame({"user": links.row, "friend": links.col}),
        name="douban",
    )
    data.item_content = item_content[data.items.labels.to_numpy()]
    return data


def load_filmtrust() -> SocialRatings:
    """Load FilmTrust."""
    return _load_text_files("filmtrust", "ratings.txt", "trust.txt", " ")


def load_yelp() -> SocialRatings:
    """Load Yelp."""
    return _load_text_files("yelp", "user_business.dat", "user_user.dat", "\t")


def load_ciao() -> SocialRatings:
    """Load Ciao, whose timestamps are in a second file with the same rows in another order."""
    dated_reviews = loadmat(fetch_file("ciao/rating_with_timestamp.mat"))["rating"]
    dated_ratings = pd.DataFrame(dated_reviews[:, [0, 1, 3, 5]], columns=[*RATING_COLUMNS, "timestamp"])
    data = _load_reviews("ciao", _load_trust_links("ciao"))
    timestamps = dated_ratings.groupby(RATING_COLUMNS)["timestamp"].max()
    data.times = timestamps.loc[pd.MultiIndex.from_frame(data.ratings.astype(int))].to_numpy(float)
    data.has_dates = True
    data.notes.append("The links have no dates, so a split by time trains on links that were made later.")
    return data


def load_epinions(repair: bool = True) -> SocialRatings:
    """Load Epinions. With ``repair``, the graph's user ids are aligned with those of the ratings."""
    links = _load_trust_links("epinions")
    if not repair:
        return _load_reviews("epinions", links)
    links[links > EPINIONS_LAST_ALIGNED_ID] += 1
    data = _load_reviews("epinions", links)
    data.notes.append(
        "The two files disagree on user ids, "
        f"so 1 was added to the graph's ids above {EPINIONS_LAST_ALIGNED_ID:,}."
    )
    return data


def _load_text_files(name: str, rating_file: str, link_file: str, separator: str) -> SocialRatings:
    ratings = pd.read_csv(fetch_file(f"{name}/{rating_file}"), sep=separator, names=RATING_COLUMNS)
    links = pd.read_csv(fetch_file(f"{name}/{link_file}"), sep=separator, names=[*LINK_COLUMNS, "weight"])
    return SocialRatings(ratings, links, name=name)


def _load_trust_links(name: str) -> np.ndarray:
    return loadmat(fetch_file(f"{name}/trustnetwork.mat"))["trustnetwork"].astype(np.int32)


def _load_reviews(name: str, links: np.ndarray) -> SocialRatings:
    reviews = loadmat(fetch_file(f"{name}/rating.mat"))["rating"]
    ratings = pd.DataFrame(reviews[:, [0, 1, 3]], columns=RATING_COLUMNS)  # Column 2 is the category.
    is_rated = ratings["rating"] > 0
    data = SocialRatings(ratings[is_rated], pd.DataFrame(links, columns=LINK_COLUMNS), name=name)
    data.dropped["zeros, which are not ratings"] = int((~is_rated).sum())
    return data
