import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.stats import spearmanr

from sociolab import datasets
from sociolab.datasets import ratings
from sociolab.recsys.graph import count_row_entries, get_edges
from sociolab.recsys.similarity import compute_pcc


def test_epinions_ids_are_repaired_by_default(tmp_path, monkeypatch):
    (tmp_path / "epinions").mkdir()
    savemat(tmp_path / "epinions/rating.mat", {"rating": [[1, 1, 9, 4], [3001, 1, 9, 2], [3001, 2, 9, 0]]})
    savemat(tmp_path / "epinions/trustnetwork.mat", {"trustnetwork": np.uint16([[1, 3000]])})
    monkeypatch.setattr(ratings, "fetch_file", tmp_path.joinpath)
    repaired = datasets.load("epinions")
    assert repaired.ratings.to_numpy().tolist() == [[1, 1, 4], [3001, 1, 2]]
    assert repaired.friends.to_numpy().tolist() == [[1, 3001]]
    assert "1 was added" in repaired.notes[0]
    assert datasets.load("epinions", repair=False).friends.to_numpy().tolist() == [[1, 3000]]


def test_ciao_dates_the_last_row_of_each_pair(tmp_path, monkeypatch):
    (tmp_path / "ciao").mkdir()
    day = 86_400
    reviews = np.array(
        [
            [2, 1, 9, 5, 0, 3 * day],
            [1, 1, 9, 2, 0, 4 * day],
            [1, 1, 9, 4, 0, 2 * day],
            [1, 2, 9, 0, 0, day],
        ]
    )
    savemat(tmp_path / "ciao/rating.mat", {"rating": reviews[:, :5]})
    savemat(tmp_path / "ciao/rating_with_timestamp.mat", {"rating": reviews[::-1]})
    savemat(tmp_path / "ciao/trustnetwork.mat", {"trustnetwork": np.uint16([[1, 2]])})
    monkeypatch.setattr(ratings, "fetch_file", tmp_path.joinpath)
    data = datasets.load("ciao")
    expected = [[1, 1, 4, pd.Timestamp("1970-01-03")], [2, 1, 5, pd.Timestamp("1970-01-04")]]
    assert data.ratings.to_numpy().tolist() == expected
    assert any("links have no dates" in note for note in data.notes)


def test_the_simulator_is_seeded():
    pd.testing.assert_frame_equal(datasets.load("simulated").ratings, datasets.load("simulated").ratings)
    assert not datasets.load("simulated", random_state=1).ratings.equals(datasets.load("simulated").ratings)


@pytest.mark.parametrize(("homophily", "low", "high"), [(0, -0.08, 0.08), (0.9, 0.2, 1)])
def test_homophily_is_planted_and_active_users_have_more_friends(homophily, low, high):
    data = datasets.load("simulated", items=60, ratings=30_000, homophily=homophily)
    first, second = get_edges(data.graph)
    friend_pcc = compute_pcc(data, first, second).mean()
    random_pair_pcc = compute_pcc(data, first, np.random.default_rng(0).permutation(second)).mean()
    assert low < friend_pcc - random_pair_pcc < high
    assert spearmanr(count_row_entries(data.matrix), count_row_entries(data.graph)).statistic > 0.4
