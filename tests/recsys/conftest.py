import pandas as pd
import pytest

from sociolab import datasets
from sociolab.recsys import SocialRatings, holdout


@pytest.fixture(scope="session")
def data():
    return datasets.load("simulated", users=200, items=120, ratings=5000, links=600)


@pytest.fixture(scope="session")
def split(data):
    return holdout(data)


@pytest.fixture(scope="session")
def tiny():
    """Ann has rated all but one item, Dee has only friends, and Eve has no friends."""
    rows = [
        *[("ann", "a", 5), ("ann", "b", 3), ("ann", "c", 1), ("bob", "a", 4), ("bob", "d", 2)],
        *[("cy", "b", 4), ("cy", "c", 2), ("eve", "d", 5)],
    ]
    friends = pd.DataFrame(
        [("ann", "bob"), ("bob", "cy"), ("cy", "ann"), ("dee", "ann")], columns=["user", "friend"]
    )
    return SocialRatings(pd.DataFrame(rows, columns=["user", "item", "rating"]), friends)
