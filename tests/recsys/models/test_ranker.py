import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from sociolab import datasets
from sociolab.recsys import Recommender, SocialRanker, SocialRatings, holdout, load_model
from sociolab.recsys._kernels.neighbors import _find_threshold, find_neighbors
from sociolab.recsys.metrics import Evaluator
from sociolab.recsys.models import Popularity, ranker, ranker_reranking, ranker_signals
from sociolab.recsys.models.ranker_network import Network
from sociolab.recsys.models.ranker_weights import fit_conditional_logit
from sociolab.recsys.placebo import rewire_graph


@pytest.fixture(scope="module", params=[0, 40], ids=["first stage", "both stages"])
def model(split, request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranker_reranking, "MIN_TRAINING_USERS", 50)
        model = SocialRanker(candidates=request.param, evidence=-np.inf).fit(split[0])
    assert bool(model.second_stage_) == bool(request.param)
    return model


@pytest.mark.parametrize("seed", range(20))
def test_threshold_matches_a_sort(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 10.0 ** rng.integers(-1, 4), rng.integers(1, 60)).round(1).astype(np.float32)
    values[rng.random(len(values)) < 0.2] = -np.inf
    count = int(rng.integers(1, 40))
    expected = values > np.sort(np.append(values, [-np.inf] * 40))[-count - 1]
    threshold, length = _find_threshold(values, count)
    np.testing.assert_array_equal(values > threshold, expected)
    assert length == expected.sum()


def test_find_neighbors_matches_dense_formula(data):
    likes = (data.matrix.toarray() > 0) * 1.0
    sizes = likes.sum(axis=1).clip(min=1)
    counts = likes.sum(axis=0)
    damping = np.random.default_rng(0).random(len(counts))
    walks = (likes.T / np.sqrt(sizes)) @ likes / np.sqrt(counts)[:, None] * damping
    walks[walks <= np.sort(walks)[:, [-8]] + 1e-7] = 0
    actual = find_neighbors(data.matrix.T.tocsr(), data.matrix, damping, 7, 2)
    assert actual.toarray() == pytest.approx(walks, abs=1e-5)


def test_conditional_logit_recovers_planted_weights():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((4000, 9, 8))
    history_mix = np.eye(2)[rng.integers(2, size=4000)]
    planted = rng.random((9, 2))
    planted[8, 1] = -0.1
    scores = np.einsum("usc,sl,ul->uc", features, planted, history_mix) + rng.gumbel(size=(4000, 8))
    weights, _ = fit_conditional_logit(
        features, history_mix, np.eye(8)[scores.argmax(axis=1)], np.ones((4000, 8), bool)
    )
    assert weights == pytest.approx(planted, abs=0.15)
    assert weights[8, 1] == pytest.approx(0)


@pytest.mark.parametrize("seed", range(3))
def test_top_matches_exhaustive_search(data, seed, monkeypatch):
    monkeypatch.setattr(ranker_signals, "MAX_BASIS_ITEMS", 40)
    monkeypatch.setattr(ranker, "BATCH_SIZE", 64)
    rng = np.random.default_rng(seed)
    model = SocialRanker(factors=20, neighbours=3).fit(data.subset(rng.random(len(data)) < 0.2))
    model.weights_[:] = rng.exponential(size=model.weights_.shape) ** 2
    users = rng.permutation(200)
    items, scores = model.top(users, 15)
    assert scores == pytest.approx(Recommender.top(model, users, 15)[1], abs=1e-3)
    assert scores.ravel() == pytest.approx(model.estimate(users.repeat(15), items.ravel()), abs=1e-3)


@pytest.mark.parametrize("k", [5, 60, 10_000])
def test_lists_are_the_best_by_estimate_on_both_sides_of_the_candidate_count(model, k):
    users = np.arange(0, 200, 25)
    k = min(k, len(model.data_.items))
    np.testing.assert_allclose(model.top(users, k)[1], Recommender.top(model, users, k)[1], atol=1e-3)


def test_saved_model_gives_the_same_lists(model, tmp_path):
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load_model(tmp_path / "model").recommend(), model.recommend())


def test_user_without_likes_or_friends_gets_a_list(model):
    assert np.isfinite(model.recommend_new()["score"]).sum() == 10
    with pytest.warns(UserWarning, match="unknown"):
        assert np.isfinite(model.predict([0, "nobody"], ["nothing", 0])).all()


def test_network_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((4, 6, 5))
    hits = np.eye(5)[rng.integers(4, size=6)]
    is_candidate = np.tile(np.arange(5) < 4, (6, 1))
    network = Network(*(rng.standard_normal(shape) for shape in ((3, 4), (3, 1), 3, 4)))

    def compute_loss():
        return -(hits[:, :4] * log_softmax(network.predict(features)[:, :4], axis=1)).sum() / hits.sum()

    for weights, gradient in zip(
        network, network.compute_gradients(features, hits, is_candidate), strict=True
    ):
        for index in np.ndindex(weights.shape):
            loss = compute_loss()
            weights[index] += 1e-6
            assert (compute_loss() - loss) / 1e-6 == pytest.approx(gradient[index], abs=1e-4)
            weights[index] -= 1e-6


def test_network_learns_an_interaction_of_unscaled_features():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((3, 4000, 10), np.float32)
    best = (features[1] * features[2]).argmax(axis=1)
    features[0] = 0
    features[1] = 100 * features[1] + 500
    network = Network.fit(features[:, :3000], np.eye(10)[best[:3000]], np.ones((3000, 10), bool), rng)
    assert np.mean(network.predict(features[:, 3000:]).argmax(axis=1) == best[3000:]) > 0.7


def test_lists_do_not_depend_on_thread_count():
    data = datasets.load("simulated", users=900, ratings=20_000)
    models = [SocialRanker(factors=32, n_jobs=n_jobs).fit(data) for n_jobs in (1, 3)]
    assert models[0].second_stage_
    pd.testing.assert_frame_equal(*(model.recommend() for model in models), check_exact=True)


def test_social_weights_are_zero_on_placebo():
    train, test = holdout(datasets.load("simulated", users=1500, ratings=9000, links=9000, homophily=1))
    placebo = train.with_graph(rewire_graph(train.graph, np.random.default_rng(0)))
    models = SocialRanker().fit(train), SocialRanker().fit(placebo), Popularity().fit(train)
    evaluator = Evaluator(train, test, groups=[])
    ndcg = [evaluator(model)["catalogue_ndcg@10"] for model in models]
    assert ndcg[0] > 1.05 * max(ndcg[1:])
    social_weights = [model.weights_.loc["friends":].to_numpy().sum() for model in models[:2]]
    assert social_weights[0] > 1
    assert social_weights[1] == 0


def test_evidence_controls_social_weights(data):
    assert SocialRanker(evidence=-np.inf).fit(data).weights_.loc["friends":].any(axis=None)
    assert not SocialRanker(evidence=np.inf).fit(data).weights_.loc["friends":].any(axis=None)


def test_cached_fit_matches_uncached_fit(data):
    SocialRanker().fit(data)
    other = data.with_graph(rewire_graph(data.graph, np.random.default_rng(0)))
    uncached = other.subset(np.ones(len(data), bool))
    pd.testing.assert_frame_equal(
        SocialRanker().fit(other).recommend(), SocialRanker().fit(uncached).recommend()
    )


def test_interactions_match_ratings_without_dislikes(data):
    interactions = SocialRatings(data.ratings[["user", "item"]], data.friends)
    data = data.with_dislike_threshold(None)
    pd.testing.assert_frame_equal(
        SocialRanker().fit(interactions).recommend(), SocialRanker().fit(data).recommend()
    )


@pytest.mark.parametrize("setting", [{"factors": 8}, {"neighbours": 2}, {"random_state": 1}])
def test_each_parameter_changes_lists(split, setting):
    assert (
        not SocialRanker(**setting).fit(split[0]).recommend().equals(SocialRanker().fit(split[0]).recommend())
    )


def test_recommend_new_matches_training_user(model, split):
    items = split[0].ratings.query("user == 7")
    friends = split[0].graph[[7]].indices
    expected = model.recommend(7).drop(columns="user")
    pd.testing.assert_frame_equal(model.recommend_new(items, friends), expected, atol=1e-4)


def test_contributions_sum_to_score(model):
    for user, item, score in model.recommend(range(0, 200, 20), 2)[["user", "item", "score"]].to_numpy():
        assert model.explain(user, item)["contribution"].sum() == pytest.approx(score, abs=1e-3)


def test_explain_names_only_friends_who_liked_item(tiny):
    assert "friend" not in set(SocialRanker().fit(tiny).explain("ann", "d")["reason"])  # Bob gave it 2.
    model = SocialRanker().fit(tiny.with_dislike_threshold(None))
    reasons = model.explain("ann", "d")
    assert reasons.query("reason == 'friend'")["source"].tolist() == ["bob"]
    assert set(reasons.query("reason == 'rated item'")["source"]) <= {"a", "b", "c"}
    assert set(model.explain("dee", "a")["reason"]) == {"friend", "friends of friends", "popularity"}
    with pytest.raises(ValueError, match="Unknown item: 'z'"):
        model.explain("ann", "z")


def test_handles_hub_and_user_who_rated_all_items():
    ratings = pd.DataFrame({"user": [0] * 6000 + [*range(1, 5001)], "item": [*range(6000)] + [0, 1] * 2500})
    data = SocialRatings(ratings, pd.DataFrame({"user": 1, "friend": range(5001)}))
    lists = SocialRanker(factors=8).fit(data).recommend([0, 1, 2])
    assert np.isfinite(lists["score"]).all()
    assert lists.groupby("user")["item"].first().to_dict() == {1: 1, 2: 0}
