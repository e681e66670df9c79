from functools import partial

import numpy as np
import pandas as pd
import pytest

from sociolab import datasets
from sociolab.recsys import Recommender, SocialMF, SocialRanker, SocialRatings, graph_effect, holdout
from sociolab.recsys.data import NoRatingsError
from sociolab.recsys.evaluation.diagnostics import Alignment
from sociolab.recsys.evaluation.graph_effect import GraphEffect, graph_effects
from sociolab.recsys.metrics import compute_model_rmse
from sociolab.recsys.models import Bias

simulate = partial(datasets.load, "simulated")
run_effect = partial(graph_effect, folds=1, n_jobs=1, progress=False)
ALIGNED = Alignment("aligned", "", pd.DataFrame())


def make_effect(real, forced, placebos, **options):
    """Return the ranking effect for each user's gains in the given arms."""
    scores = pd.DataFrame({f"placebo {index}": gains for index, gains in enumerate(placebos)})
    scores = scores.assign(**{"forced": forced, "no graph": 0.0, "real": real})
    units = pd.DataFrame({"weight": np.ones(len(scores))})
    return GraphEffect("ranking", scores, units, ALIGNED, **options)


def shuffle_graph(data):
    return SocialRatings(data.ratings, data.friends.map(np.random.default_rng(0).permutation(600).item))


def test_verdict_follows_planted_homophily():
    model = SocialMF("S", factors=6, learning_rate=0.17)
    verdicts = {
        level: [
            run_effect(simulate(homophily=level, random_state=n), model=model).verdict for n in range(count)
        ]
        for level, count in ((0, 10), (0.95, 5))
    }
    assert verdicts[0].count("helps") <= 1
    assert verdicts[0.95].count("helps") >= 4


@pytest.mark.parametrize("task", ["rating", "ranking"])
def test_shuffled_graph_does_not_help(task):
    data = simulate(homophily=1, links=4000)
    assert repr(run_effect(data, task)).startswith("The graph helps: ")
    effect = run_effect(shuffle_graph(data), task)
    assert effect.verdict != "helps"
    assert "its ids are unconfirmed" in repr(effect)


def test_useless_graph_hurts_with_large_fixed_beta():
    data = simulate(homophily=0)
    model = SocialMF("S", beta=100, regularization=0.1)
    effect = run_effect(data, model=model)
    train, test = holdout(data)
    assert effect.verdict == "hurts"
    assert effect.levels["real"] == pytest.approx(compute_model_rmse(model.fit(train), test))
    assert effect.levels["no graph"] == pytest.approx(
        compute_model_rmse(SocialMF(regularization=0.1).fit(train), test)
    )


def test_disabled_graph_scores_as_no_graph():
    # In one fold of this data set, plain shrinkage improves on the tuned MF.
    effect = run_effect(simulate(homophily=0, random_state=1005), folds=5)
    assert effect.interval == (0, 0)
    assert "switches it off" in repr(effect)


@pytest.mark.parametrize("seed", range(20))
def test_at_most_one_of_20_exchangeable_graphs_gets_a_verdict(seed):
    rng = np.random.default_rng(seed)
    # Tuning noise shifts each graph's scores by far more than the bootstrap's standard error.
    shifts = rng.normal(rng.uniform(-2, 1), 1, 20) * (rng.random(20) < rng.random())
    graphs = shifts[:, None] * rng.normal(1, 0.3, (20, 30))
    verdicts = []
    for index, real in enumerate(graphs):
        placebos = np.delete(graphs, index, axis=0)
        verdicts.append(make_effect(real, real, placebos, can_disable_graph=True).verdict)
    assert verdicts.count("no evidence") >= 19


@pytest.mark.parametrize(("gain", "expected"), [(-0.1, "no evidence"), (-0.5, "hurts")])
def test_hurts_requires_loss_beyond_placebo_range(gain, expected):
    rng = np.random.default_rng(0)
    real = gain * rng.normal(1, 0.3, 100)
    placebos = np.linspace(-0.2, 0, 19)[:, None] * rng.normal(1, 0.3, (19, 100))
    effect = make_effect(real, real, placebos)
    assert effect.interval[1] < 0
    assert effect.verdict == expected


@pytest.mark.parametrize(("forced_gain", "expected"), [(-0.1, "hurts"), (-0.5, "no evidence")])
def test_hurts_requires_graph_enabled_in_every_fold(forced_gain, expected):
    noise = np.random.default_rng(0).normal(1, 0.3, 100)
    effect = make_effect(-0.1 * noise, forced_gain * noise, np.zeros((19, 100)), can_disable_graph=True)
    assert effect.verdict == expected


def make_noise_with_late_links():
    """Return random interactions, and a link from each to an earlier user of its item, made just after it."""
    rng = np.random.default_rng(0)
    ratings = pd.DataFrame({"user": rng.integers(500, size=4000), "item": rng.integers(300, size=4000)})
    ratings["timestamp"] = np.arange(len(ratings))
    first_users = ratings.groupby("item")["user"].transform("first")
    links = ratings[["user"]].assign(friend=first_users, timestamp=ratings["timestamp"] + 0.5)
    return ratings, links[2500:]


def test_time_split_ignores_links_after_cutoff():
    ratings, links = make_noise_with_late_links()
    data = SocialRatings(ratings, links)
    cutoff = holdout(data, "time")[1].times.min()
    effect = run_effect(data, split="time")
    expected = run_effect(SocialRatings(ratings, links[links["timestamp"] < cutoff]), split="time")
    assert effect.verdict == "no evidence"
    assert repr(effect) == repr(expected)
    assert effect.alignment.reason == expected.alignment.reason
    np.testing.assert_array_equal(effect.scores, expected.scores)
    pd.testing.assert_frame_equal(effect.units, expected.units)
    assert "dated before the cut" in repr(effect)


def test_time_split_reports_undated_links():
    ratings, links = make_noise_with_late_links()
    effect = run_effect(SocialRatings(ratings, links[["user", "friend"]]), split="time")
    assert effect.verdict == "helps"  # The leak that dates prevent.
    assert "The links have no dates" in repr(effect)


def test_ranker_validation_ignores_links_after_cutoff():
    ratings, links = make_noise_with_late_links()
    links = links[links["timestamp"] > 3250]
    dated = SocialRanker(split="time").fit(SocialRatings(ratings, links))
    undated = SocialRanker(split="time").fit(SocialRatings(ratings, links[["user", "friend"]]))
    assert not dated.weights_.loc["friends"].any()
    assert undated.weights_.loc["friends"].any()


def test_implicit_data_defaults_to_ranking():
    rated = simulate(users=200, ratings=2000, links=400)
    data = SocialRatings(rated.ratings[["user", "item"]], rated.friends)
    effect = run_effect(data)
    assert effect.metric == "NDCG@10"
    assert effect.to_dict() == run_effect(data, "ranking", SocialRanker(candidates=0)).to_dict()
    with pytest.raises(NoRatingsError, match="task='ranking'"):
        run_effect(data, "rating")


def test_explicit_beta_is_not_tuned(data):
    model = SocialMF("S", beta=2, epochs=3, factors=4, random_state=7)
    train, test = holdout(data)
    assert run_effect(data, model=model).levels["real"] == pytest.approx(
        compute_model_rmse(model.fit(train), test)
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 3, "friendless": "zero", "random_state": 7},
        {"regularization": 0.03},
        {"learning_rate": 0.02},
    ],
)
def test_tuning_keeps_explicit_settings(data, settings):
    fitted_settings = []

    class RecordingMF(SocialMF):
        def learn(self, data):
            fitted_settings.append(self.get_params())
            super().learn(data)

    run_effect(data, model=RecordingMF("S", factors=4, **settings))
    assert len(fitted_settings) > 22
    for used in fitted_settings:
        assert used.items() >= (settings | {"factors": 4}).items()


def test_bands_cover_all_users_for_any_n_jobs():
    data = simulate(users=200, ratings=1500, links=300)
    model = SocialMF("Sp", factors=4)
    effect = run_effect(data, model=model, folds=2)
    assert effect.to_dict() == run_effect(data, model=model, folds=2, n_jobs=2).to_dict()
    assert effect.units["weight"].sum() == len(data)
    for count in ("ratings", "friends"):
        assert effect.by(count)["measured on"].sum() == data.ratings["user"].nunique()
        assert "0" in effect.by(count).index


def test_repr_explains_unmeasurable_effect(tiny):
    graph_free = SocialRatings(simulate(ratings=2000).ratings)
    assert "no friendships" in repr(run_effect(graph_free))
    assert "fewer than 10" in repr(run_effect(simulate(links=100), "group_novelty", "Popularity"))
    assert "with it and without" in repr(run_effect(simulate(), model=Bias()))
    assert run_effect(tiny).verdict == "no evidence"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "rank"}, "Unknown task"),
        ({"placebos": 5}, "19 placebos"),
        ({"model": "Popularity"}, "ranking"),
    ],
)
def test_invalid_options_raise(tiny, options, message):
    with pytest.raises(ValueError, match=message):
        graph_effect(tiny, **options)


def test_multiple_tasks_match_single_tasks():
    data = simulate()
    both = graph_effects(data, ["novelty", "group_diversity"], "Popularity", folds=1, progress=False)
    for task, effect in both.items():
        pd.testing.assert_series_equal(effect.levels, run_effect(data, task, "Popularity").levels)


def test_interval_and_detectable_match_normal_formulas():
    real = np.random.default_rng(0).normal(0.1, 1, 2500)
    placebos = np.zeros((19, 2500))
    effect = make_effect(real, real, placebos)
    assert effect.interval == pytest.approx(real.mean() + np.array([-1.96, 1.96]) / 50, abs=0.005)
    assert effect.detectable == pytest.approx(2.8 / 50, rel=0.1)
    assert effect.verdict == "helps"
    placebos[-1] = real
    assert make_effect(real, real, placebos).verdict == "no evidence"


class FriendsMean(Recommender):
    """A user's model: the global mean, plus ``weight`` times the friends' deviation on the item."""

    social_weight_parameter = "weight"

    def __init__(self, weight=None):
        self.weight = weight

    def get_search_space(self, data):
        return [{"weight": [0, 0.5, 1]}] if self.weight is None else []

    def learn(self, data):
        self.mean_ = data.matrix.data.mean()
        is_rated = data.matrix.toarray() > 0
        deviations = np.where(is_rated, data.matrix.toarray() - self.mean_, 0)
        self.deviations_ = data.graph @ deviations / (data.graph @ is_rated.astype(float) + 1)

    def estimate(self, users, items):
        return self.mean_ + self.weight * self.deviations_[users, items]


def test_user_model_is_tuned_over_its_search_space():
    data = simulate(homophily=1, links=4000)
    train, test = holdout(data)
    effect = run_effect(data, model=FriendsMean())
    errors = [compute_model_rmse(FriendsMean(weight).fit(train), test) for weight in (0, 0.5, 1)]
    assert effect.levels["no graph"] == pytest.approx(errors[0])
    assert effect.levels["real"] == pytest.approx(min(errors))
    assert effect.verdict == "helps"
    assert effect.can_disable_graph
    assert not run_effect(data, model=FriendsMean(0.5)).can_disable_graph


def test_user_model_can_disable_harmful_graph():
    class InvertedFriendsMean(FriendsMean):
        def get_search_space(self, data):
            return [{"weight": [0, -1]}]

    effect = run_effect(simulate(homophily=1, links=4000), model=InvertedFriendsMean())
    assert effect.effect == 0
    assert effect.forced_effect < 0
    assert effect.verdict == "no evidence"
