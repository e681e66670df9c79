"""The published splits of GBSR (Yang et al., KDD 2024) and PULSE (WWW 2026), whose files are pickles."""

import pickle
from typing import Any

import numpy as np
import pandas as pd

from sociolab.datasets import SPLITS
from sociolab.datasets.files import fetch_file
from sociolab.recsys.data import SocialRatings

ALLOWED_GLOBALS = {
    "builtins.list",
    "builtins.set",
    "collections.defaultdict",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "scipy.sparse._coo.coo_matrix",
}


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"The file refers to {module}.{name}, which is not allowed.")
        return super().find_class(module, name)


def load_split(name: str) -> tuple[SocialRatings, SocialRatings | None, SocialRatings]:
    """Load a published split, and download its files if they are missing.

    Parameters
    ----------
    name : str
        One of ``SPLITS``, such as "yelp-pulse".

    Returns
    -------
    train, validation, test : SocialRatings
        Interactions with the same ids and graph, so some users and items have no training rows.
        ``validation`` is None in the "-gbsr" splits.
    """
    if name not in SPLITS:
        raise ValueError(f"Unknown split {name!r}. Choose from: {', '.join(SPLITS)}.")
    dataset, protocol = name.split("-")
    train_pairs = _read_pairs(f"splits/{dataset}/traindata.npy", "item")
    test_pairs = _read_pairs(f"splits/{dataset}/testdata.npy", "item")
    links = _read_pairs(f"splits/{dataset}/user_users_d.npy", "friend")
    data = SocialRatings(pd.concat([train_pairs, test_pairs], ignore_index=True), links, name=name)
    pairs = pd.MultiIndex.from_frame(data.ratings)
    is_train = pairs.isin(pd.MultiIndex.from_frame(train_pairs))
    test = data.subset(pairs.isin(pd.MultiIndex.from_frame(test_pairs)))
    if protocol == "gbsr":
        return data.subset(is_train), None, test
    validation_matrix = _unpickle_file(f"splits/{dataset}/val_mat.pkl")
    is_validation = pairs.isin(pd.MultiIndex.from_arrays(validation_matrix.coords))
    return data.subset(is_train & ~is_validation), data.subset(is_validation), test


def _read_pairs(file_name: str, column: str) -> pd.DataFrame:
    """Read a dict from each user to a collection of ids as a frame with the columns user and ``column``."""
    ids_by_user = _unpickle_file(file_name).item()
    pairs = [(user, other_id) for user, ids in ids_by_user.items() for other_id in ids]
    return pd.DataFrame(np.array(pairs), columns=["user", column])


def _unpickle_file(file_name: str) -> Any:
    """Unpickle a data file after `fetch_file` has verified its checksum."""
    with open(fetch_file(file_name), "rb") as file:
        if file_name.endswith(".npy"):
            np.lib.format.read_magic(file)
            np.lib.format.read_array_header_1_0(file)
        return _AllowListUnpickler(file).load()
