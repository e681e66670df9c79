import numpy as np
import pandas as pd
import pytest

from sociolab.recsys import (
    Reranker,
    SocialMF,
    SocialRanker,
    SocialRatings,
    cross_validate,
    holdout,
    load_model,
)
from sociolab.recsys.evaluation import frontier
from sociolab.recsys.metrics import DIVERSITY_METRICS, Evaluator, build_item_vectors
from sociolab.recsys.models import reranker


@pytest.fixture(scope="module")
def ranker(split):
    return SocialRanker().fit(split[0])


@pytest.fixture(scope="module")
def model(ranker, split):
    return Reranker(ranker, 0.5).fit(split[0])


@pytest.fixture(scope="module")
def cosines(split):
    vectors = build_item_vectors(split[0]).toarray().astype(float)
    return vectors @ vectors.T


def test_lists_match_mmr_formula(model, ranker, split, cosines):
    users = np.arange(0, 200, 7)
    for user, listed, candidates, scores in zip(
        users, model.top(users, 10)[0], *ranker.top(users, 50), strict=True
    ):
        relevance = dict(zip(candidates, (scores - scores.min()) / np.ptp(scores), strict=True))
        history = split[0].matrix[[user]].indices
        selected = []
        for _ in range(10):
            gains = {
                item: relevance[item]
                - sum(cosines[item, other] / len(selected) for other in selected)
                - sum(cosines[item, other] / len(history) for other in history)
                - model.group_costs_[user, item]
                for item in candidates
                if item not in selected
            }
            selected.append(max(gains, key=gains.get))
        assert listed.tolist() == [item for item in candidates if item in selected]


def test_group_costs_approximate_change_in_group_metrics(ranker, split, cosines):
    members = np.arange(20, 40)
    costs = Reranker(ranker, 0.5, groups=[members]).fit(split[0]).group_costs_
    candidates = ranker.top(members, 50)[0]
    history = np.unique(split[0].matrix[members].indices)
    listed = np.unique(candidates[:, :10])

    def compute_group_objective(items):
        diversity = (1 - cosines[np.ix_(items, items)]).sum() / (len(items) * (len(items) - 1))
        return diversity / 2 + (1 - cosines[np.ix_(items, history)]).mean()

    probabilities = 1 / (1 + (np.arange(50) / 10) ** 2)
    actual = []
    exact = []
    for (row, rank), item in np.ndenumerate(candidates):
        if item not in listed:
            others = ((candidates == item) * probabilities).sum() - probabilities[rank]
            actual.append(costs[members[row], item] * (1 + others) ** 2 / (10 * len(members)))
            exact.append(compute_group_objective(listed) - compute_group_objective(np.append(listed, item)))
    assert actual == pytest.approx(exact, abs=0.05 * np.abs(exact).max())


@pytest.mark.parametrize("base", ["Mean", "Popularity", SocialMF("SX", factors=4)])
def test_zero_weight_gives_base_lists(base, split):
    model = Reranker(base, 0).fit(split[0])
    pd.testing.assert_frame_equal(model.recommend(k=15), model.model_.recommend(k=15))
    pd.testing.assert_frame_equal(model.recommend_new([3], [1]), model.model_.recommend_new([3], [1]))
    assert model.predict(1, [2, 3]).tolist() == model.model_.predict(1, [2, 3]).tolist()


def test_group_metrics_exceed_per_user_mmr(model, split):
    evaluator = Evaluator(*split)
    curves = frontier.compute_frontiers(model, evaluator)
    table = frontier.compare_at_equal_ndcg(curves, 0.5)
    before = table.loc["not reranked"]
    after = table.loc["reranked with groups"]
    mmr = table.loc["per-user MMR at equal NDCG"]
    assert (after[list(DIVERSITY_METRICS)] > before[list(DIVERSITY_METRICS)]).all()
    assert after["group_diversity"] == pytest.approx(evaluator(model)["group_diversity"])
    assert mmr[frontier.MEMBER_NDCG] == pytest.approx(after[frontier.MEMBER_NDCG])
    assert after["group_diversity"] > mmr["group_diversity"]
    assert after["group_novelty"] > mmr["group_novelty"]
    groups_before = evaluator.score_groups(model.model_.top(evaluator.users, 10)[0])
    groups_after = evaluator.score_groups(model.top(evaluator.users, 10)[0])
    for metric, worst_group in groups_before.idxmin().items():
        assert groups_after.loc[worst_group, metric] > groups_before.loc[worst_group, metric]


def test_tuned_weight_meets_keep(split):
    loose = Reranker(keep=0.7).fit(split[0]).weight_
    strict = Reranker(keep=0.9).fit(split[0]).weight_
    inner, validation = holdout(split[0])
    evaluator = Evaluator(inner, validation)
    before = evaluator(Reranker(weight=0).fit(inner))
    after = evaluator(Reranker(weight=loose).fit(inner))
    assert 0 < strict < loose
    assert 0.7 < after["catalogue_ndcg@10"] / before["catalogue_ndcg@10"] < 0.9


def test_lists_are_independent_of_threads_and_batches(model, ranker, split, monkeypatch):
    expected = model.recommend()
    monkeypatch.setattr(reranker, "MAX_PAIRS_PER_BATCH", 7 * 2500)
    other = Reranker(ranker, 0.5, n_jobs=3).fit(split[0])
    pd.testing.assert_frame_equal(other.recommend(), expected, atol=1e-4)  # BLAS rounds by batch shape.
    assert other.recommend(7)["item"].tolist() == expected[expected["user"] == 7]["item"].tolist()
    assert other.recommend([]).empty


def test_short_lists_and_no_groups(tiny):
    lists = Reranker().fit(tiny).recommend(["ann", "dee", "bob"], k=3)
    assert lists["user"].tolist() == ["ann", "dee", "dee", "dee", "bob", "bob"]
    without_graph = Reranker(weight=1).fit(SocialRatings(tiny.ratings))
    assert without_graph.recommend_new(["a", "b", "c", "d"]).empty
    assert without_graph.recommend_new(["b"], k=1)["item"].tolist() == ["d"]


def test_item_without_vector_is_not_favored(ranker, split):
    vectors = pd.DataFrame(np.random.default_rng(0).random((50, 5)), split[0].items.labels[:100:2])
    before = Reranker(ranker, 0, distance=vectors).fit(split[0]).recommend()["item"]
    after = Reranker(ranker, 1, distance=vectors).fit(split[0]).recommend()["item"]
    assert after.isin(vectors.index).mean() > before.isin(vectors.index).mean()


def test_save_load_and_cross_validate(ranker, split, data, tmp_path):
    model = Reranker(ranker, 0.5, groups={"club": {1, 2, 3}}).fit(split[0])
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load_model(tmp_path / "model").recommend(), model.recommend())
    runs = cross_validate(data, ["SocialRanker", Reranker(weight=0.8)], folds=1, seeds=1).set_index("model")
    assert runs["group_novelty"]["Reranker"] > runs["group_novelty"]["SocialRanker"]


@pytest.mark.parametrize(
    ("settings", "k", "message"),
    [
        ({"weight": 2}, 10, "weight must lie between 0 and 1"),
        ({"keep": 90}, 10, "keep must lie"),
        ({"groups": [["nobody"]]}, 10, "Unknown user: 'nobody'"),
        ({"weight": 0.5}, 120, "at most 100 items"),
    ],
)
def test_rejects_invalid_parameters(ranker, split, settings, k, message):
    with pytest.raises(ValueError, match=message):
        Reranker(ranker, **settings).fit(split[0]).recommend(1, k)


def test_cross_validate_by_name_with_fewer_than_ten_items(tiny):
    runs = cross_validate(tiny, ["Reranker"], folds=1, seeds=1, n_jobs=1)
    assert runs["model"].tolist() == ["Reranker"]


def test_time_split_tunes_weight_without_later_links(data):
    ratings = data.ratings.assign(timestamp=np.random.default_rng(0).permutation(len(data)) + 1)
    late_links = data.friends.assign(timestamp=len(data))

    def tune_weight(friends, groups=None):
        model = Reranker("Popularity", keep=0.7, groups=groups, split="time")
        return model.fit(SocialRatings(ratings, friends)).weight_

    weight_without_groups = tune_weight(late_links, groups=[])
    assert tune_weight(late_links) == weight_without_groups
    assert tune_weight(late_links.assign(timestamp=1)) != weight_without_groups
