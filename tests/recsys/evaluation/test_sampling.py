import numpy as np
import pytest

from sociolab import datasets
from sociolab.recsys import SocialRatings
from sociolab.recsys.evaluation import sampling


def test_a_quick_run_keeps_small_data(capsys):
    data = datasets.load("simulated")
    assert sampling.sample_for_quick_run(data) is data
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("max_ratings", "max_links"), [(4000, 10_000), (100_000, 300), (4000, 100)])
def test_a_quick_sample_is_a_bounded_subset(monkeypatch, capsys, max_ratings, max_links):
    monkeypatch.setattr(sampling, "QUICK_MAX_RATINGS", max_ratings)
    monkeypatch.setattr(sampling, "QUICK_MAX_LINKS", max_links)
    source = datasets.load("simulated")
    ratings = source.ratings.assign(timestamp=np.arange(len(source)))
    data = SocialRatings(ratings, source.friends.eval("timestamp = user + friend"), name="own")
    sample = sampling.sample_for_quick_run(data)

    assert 0 < len(sample) <= max_ratings
    assert 0 < len(sample.friends) <= max_links
    assert (sample.graph != sample.graph.T).nnz == 0
    assert len(sample.ratings.merge(data.ratings)) == len(sample)
    assert len(sample.friends.merge(data.friends)) == len(sample.friends)
    users, friends = (sample.users.labels[indices] for indices in sample.graph.nonzero())
    np.testing.assert_array_equal(sample.link_times, users + friends)
    assert (sample.name, data.name) == ("sampled own", "own")
    assert f"uses {len(sample.users):,} of the {len(data.users)} users" in capsys.readouterr().out
