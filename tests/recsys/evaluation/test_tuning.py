import numpy as np
import pytest

from sociolab.recsys import (
    PAPER_MODELS,
    BayesianMF,
    Recommender,
    Reranker,
    SocialMF,
    SocialRanker,
    SocialRatings,
    cross_validate,
    holdout,
    learning_curves,
    tune,
)
from sociolab.recsys.metrics import compute_model_rmse
from sociolab.recsys.models import Bias, Mean

EXTREME_VALUES = {
    "one 55": lambda values, rng: np.where(np.arange(len(values)) == 77, 55, values),
    "play counts": lambda values, rng: np.ceil(rng.lognormal(1, 2, len(values))),
    "signed heavy tail": lambda values, rng: rng.standard_cauchy(len(values)),
}


def make_extreme_data(data, kind):
    values = EXTREME_VALUES[kind](data.matrix.data, np.random.default_rng(0))
    return SocialRatings(data.ratings.assign(rating=values), data.friends)


@pytest.mark.parametrize("kind", EXTREME_VALUES)
def test_tuned_rates_converge_on_extreme_values(data, kind):
    extreme = make_extreme_data(data, kind)
    tuning = tune(extreme)
    baseline_rmse = compute_model_rmse(Mean().fit(extreme), extreme)
    for model in [*map(tuning.model, PAPER_MODELS), SocialMF("S"), BayesianMF(sweeps=30)]:
        assert compute_model_rmse(model.fit(extreme), extreme) < 1.02 * baseline_rmse


def test_divergence_error_names_the_extreme_values(data):
    with pytest.raises(ValueError, match=r"learning_rate from 50 .* extreme ratings are 1 and 55"):
        SocialMF(learning_rate=50).fit(make_extreme_data(data, "one 55"))


def test_tuned_model_reproduces_its_best_trial(data):
    tuning = tune(data, ["S"], factors=4)
    train, validation = holdout(data)
    for name, trials in tuning.trials.groupby("model"):
        model = tuning.model(name)
        assert model.factors == 4
        assert compute_model_rmse(model.fit(train), validation) == trials["rmse"].min()
    with pytest.raises(ValueError, match="'SX' was not tuned"):
        tuning.model("SX")


@pytest.mark.parametrize("model", ["SocialRanker", SocialRanker(), Reranker(), Reranker(SocialRanker())])
def test_cross_validate_passes_the_split_and_the_seed(data, model, monkeypatch):
    timestamps = np.random.default_rng(0).permutation(len(data))
    dated = SocialRatings(data.ratings.assign(timestamp=timestamps), data.friends)
    calls = set()
    learn = SocialRanker.learn

    def record_call(self, train):
        calls.add((self.split, self.random_state))
        learn(self, train)

    monkeypatch.setattr(SocialRanker, "learn", record_call)
    cross_validate(dated, model, seeds=2, split="time", n_jobs=1)
    assert calls == {("time", 0), ("time", 1)}


@pytest.mark.parametrize(("seed", "expected"), [(None, 5), (0, 0), (2, 2)])
def test_reranker_seed_overrides_the_base_seed_only_if_set(data, seed, expected):
    base = SocialMF(random_state=5)
    assert Reranker(base, 0.5, random_state=seed).fit(data).model_.random_state == expected
    assert base.random_state == 5


class TunableBias(Bias):
    def get_search_space(self, data):
        return [{"damping": [1e6, 5, 1e3]}]


class SignedPopularity(Recommender):
    predicts_ratings = False

    def __init__(self, sign=-1):
        self.sign = sign

    def get_search_space(self, data):
        return [{"sign": [-1, 1]}]

    def learn(self, data):
        self.scores_ = self.sign * np.append(data.item_counts, 0)

    def estimate(self, users, items):
        return self.scores_[items]


def test_tune_selects_by_rmse_or_ndcg(data):
    tuning = tune(data, {"rating": TunableBias(0), "ranking": SignedPopularity(), "fixed": Bias(2)})
    assert tuning.model("rating").damping == 5
    assert tuning.model("ranking").sign == 1
    assert tuning.model("fixed").damping == 2
    assert tuning.trials.groupby("model")[["rmse", "ndcg"]].count().to_dict("index") == {
        "ranking": {"rmse": 0, "ndcg": 2},
        "rating": {"rmse": 3, "ndcg": 0},
    }


def test_tune_finds_same_settings_for_name_and_object(data):
    assert (
        tune(data, [SocialMF("Sp", factors=4)]).model("Sp").get_params()
        == tune(data, "Sp", factors=4).model("Sp").get_params()
    )


@pytest.mark.parametrize(
    "settings", [{"epochs": 20}, {"learning_rate": 0.05}, {"regularization": 0}, {"beta": 0.3}]
)
def test_tune_keeps_explicit_settings(settings, data):
    tuning = tune(data, SocialMF("S", factors=2, **settings))
    assert (
        tuning.settings("S").keys() == {"epochs", "learning_rate", "regularization", "beta"} - settings.keys()
    )
    assert settings.items() <= tuning.model("S").get_params().items()


def test_learning_curves_end_at_fitted_model(data):
    train, validation = holdout(data)
    model = SocialMF("S", epochs=4).fit(train)
    curves = learning_curves(data, [model])
    assert curves["epoch"].tolist() == [1, 2, 3, 4]
    assert curves["loss"].iloc[-1] == model.compute_loss(train)
    assert curves["validation"].iloc[-1] == compute_model_rmse(model, validation)
