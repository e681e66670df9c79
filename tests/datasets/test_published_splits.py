import hashlib
import pickle
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sociolab import datasets
from sociolab.datasets import files


@pytest.fixture
def split_directory(tmp_path, monkeypatch):
    """Invented files in the published formats. User 2 has only a test row, and user 3 only a friend."""
    directory = tmp_path / "splits" / "yelp"
    directory.mkdir(parents=True)
    write_npy(directory / "traindata.npy", defaultdict(set, {0: {10, 11}, 1: {11, 12}}))
    write_npy(directory / "testdata.npy", defaultdict(list, {0: [12], 2: [13]}))
    write_npy(directory / "user_users_d.npy", defaultdict(set, {0: {1, 3}, 1: {0}, 3: {0}}))
    (directory / "val_mat.pkl").write_bytes(dump_pickle(sparse.coo_matrix(([1.0], ([1], [12])))))
    monkeypatch.setenv("SOCIOLAB_DATA", str(tmp_path))
    monkeypatch.setattr(files, "REGISTRY_PATH", tmp_path / "files.csv")
    register_files(directory)
    return directory


def dump_pickle(value):
    """Pickle with the module names of NumPy 1, which wrote the published files."""
    return pickle.dumps(value, protocol=3).replace(b"numpy._core", b"numpy.core")


def write_npy(path, value):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
        file.write(dump_pickle(np.array(value)))


def register_files(directory):
    checksums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in directory.iterdir()}
    rows = [f"splits/yelp/{name},{checksum},\n" for name, checksum in checksums.items()]
    files.REGISTRY_PATH.write_text("file,sha256,url\n" + "".join(rows))


def get_pairs(data):
    return data.ratings.to_numpy().tolist()


def test_pulse_removes_validation_rows_from_training(split_directory):
    train, validation, test = datasets.load_split("yelp-pulse")
    assert get_pairs(train) == [[0, 10], [0, 11], [1, 11]]
    assert get_pairs(validation) == [[1, 12]]
    assert get_pairs(test) == [[0, 12], [2, 13]]
    assert train.users is validation.users is test.users
    assert train.items is validation.items is test.items
    assert train.users.labels.tolist() == [0, 1, 2, 3]
    assert train.friends.to_numpy().tolist() == [[0, 1], [0, 3]]


def test_gbsr_has_no_validation_rows(split_directory):
    train, validation, test = datasets.load_split("yelp-gbsr")
    assert get_pairs(train) == [[0, 10], [0, 11], [1, 11], [1, 12]]
    assert validation is None
    assert get_pairs(test) == [[0, 12], [2, 13]]


def test_checksum_is_verified_before_the_allow_list(split_directory):
    write_npy(split_directory / "testdata.npy", Counter())
    with pytest.raises(ValueError, match="checksum"):
        datasets.load_split("yelp-gbsr")
    register_files(split_directory)
    with pytest.raises(pickle.UnpicklingError, match=r"collections\.Counter, which is not allowed"):
        datasets.load_split("yelp-gbsr")


def test_unknown_split_lists_the_choices():
    with pytest.raises(ValueError, match=r"Unknown split 'yelp'.*yelp-pulse"):
        datasets.load_split("yelp")


def test_every_split_has_reported_figures():
    reported = pd.read_csv(files.REGISTRY_PATH.parent / "papers" / "published_splits.csv")
    assert set(reported["split"]) == set(datasets.SPLITS)
