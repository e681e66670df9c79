"""The approximations for large data, at thresholds that small data reaches."""

import numpy as np
import pandas as pd
import pytest

from sociolab import datasets
from sociolab.recsys import Reranker, SocialMF, SocialRanker, holdout, load_model, metrics
from sociolab.recsys._kernels import sgd
from sociolab.recsys.models import pool, ranker, reranker


@pytest.fixture(scope="module")
def model():
    return SocialMF().fit(datasets.load("simulated", users=3000, items=2000, ratings=90_000, links=12_000))


def enable_pool(monkeypatch, sample_size, min_recall):
    monkeypatch.setattr(pool, "MAX_EXACT_USERS", 1000)
    monkeypatch.setattr(pool, "POOL_SAMPLE_SIZE", sample_size)
    monkeypatch.setattr(pool, "MIN_POOL_RECALL", min_recall)


def test_pool_gives_full_lists_of_nearly_the_same_items(model, monkeypatch):
    expected = model.recommend()
    enable_pool(monkeypatch, 10, 0)
    lists = model.recommend()
    common = lists.merge(expected, on=["user", "item"])
    assert len(lists) == len(expected)
    assert 0.7 < len(common) / len(expected) < 1
    np.testing.assert_array_equal(common["score_x"], common["score_y"])


def test_pool_that_fails_validation_is_not_used(model, monkeypatch):
    expected = model.recommend()
    enable_pool(monkeypatch, 10, 1.1)
    pd.testing.assert_frame_equal(model.recommend(), expected)


def test_filtered_lists_are_exact(model, monkeypatch):
    items = model.data_.items.labels[1:]
    expected = model.recommend(items=items)
    enable_pool(monkeypatch, 10, 0)
    pd.testing.assert_frame_equal(model.recommend(items=items), expected)


def test_only_default_groups_are_sampled_and_keep_their_scores(monkeypatch):
    train, test = holdout(datasets.load("simulated"))
    model = SocialMF().fit(train)

    def score_groups(groups=None):
        evaluator = metrics.Evaluator(train, test, groups=groups)
        return evaluator.score_groups(model.top(evaluator.users, 10)[0])

    expected = score_groups()
    monkeypatch.setattr(metrics, "MAX_GROUP_WORK", 0)
    monkeypatch.setattr(metrics, "GROUP_SAMPLE_SIZE", 5)
    scores = score_groups()
    assert len(scores) == 5 < len(expected)
    pd.testing.assert_frame_equal(scores, expected.loc[scores.index], atol=1e-5)
    assert len(score_groups(train.users.labels[:20].to_numpy().reshape(10, 2))) == 10


def test_ranker_with_a_sampled_split_is_as_accurate_and_consistent(monkeypatch, tmp_path):
    train, test = holdout(datasets.load("simulated", users=4000, ratings=100_000, links=10_000))

    def compute_ndcg(model):
        return metrics.Evaluator(train, test, groups=[], sample=None)(model)["catalogue_ndcg@10"]

    expected = compute_ndcg(SocialRanker(factors=32).fit(train))
    monkeypatch.setattr(ranker, "MAX_USERS_FOR_FULL_SPLIT", 0)
    monkeypatch.setattr(ranker, "MAX_SAMPLED_USERS", 1000)
    model = SocialRanker(factors=32, random_state=1).fit(train)
    assert model.signals_.likes.nnz == len(train.drop_dislikes())
    assert model.second_stage_ is not None
    assert compute_ndcg(model) == pytest.approx(expected, rel=0.05)
    lists = model.recommend(train.users.labels[:50])
    np.testing.assert_allclose(model.predict(lists["user"], lists["item"]), lists["score"], atol=1e-4)
    model.save(tmp_path / "model.zip")
    pd.testing.assert_frame_equal(
        load_model(tmp_path / "model.zip").recommend(train.users.labels[:50]), lists
    )


def test_group_costs_from_compressed_vectors_are_close(model, monkeypatch):
    expected = Reranker(model, 0.5).fit(model.data_).group_costs_.data
    monkeypatch.setattr(reranker, "MAX_GROUP_WORK", 0)
    monkeypatch.setattr(reranker, "COMPRESSED_RANK", 32)
    costs = Reranker(model, 0.5).fit(model.data_).group_costs_.data
    assert not np.allclose(costs, expected)
    assert np.corrcoef(costs, expected)[0, 1] > 0.95


def test_tiles_change_the_order_of_ratings_but_not_the_result(model, monkeypatch):
    def build_grid():
        return sgd.build_rating_grid(model.data_.matrix, model.data_.item_counts, 64)

    untiled_items = build_grid().items
    monkeypatch.setattr(sgd, "TILE_SIZE", 64 * 100)
    assert (build_grid().items != untiled_items).mean() > 0.5
    tiled = SocialMF().fit(model.data_.subset(np.ones(len(model.data_), bool)))
    np.testing.assert_array_equal(tiled.user_embeddings_, model.user_embeddings_)
    np.testing.assert_array_equal(tiled.item_embeddings_, model.item_embeddings_)
