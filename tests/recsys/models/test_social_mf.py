import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.base import clone

from sociolab import datasets
from sociolab.recsys import (
    PAPER_MODELS,
    AveragePenalty,
    PairwisePenalty,
    Penalty,
    SocialMF,
    SocialRatings,
    graph_effect,
    holdout,
    tune,
)
from sociolab.recsys._kernels.sgd import MAX_SOCIAL_STEP_INTERVAL, build_rating_grid
from sociolab.recsys.graph import count_row_entries
from sociolab.recsys.metrics import compute_model_rmse
from sociolab.recsys.models import Bias, Mean
from sociolab.recsys.similarity import compute_edge_weights

SOCIAL_MODELS = PAPER_MODELS[1:]
WEIGHTS = {"S": "uniform", "SQ": "pcc", "SX": "simrank"}


def compute_reference_penalty(name, data, factors, friendless):
    weights = compute_edge_weights(data, WEIGHTS[name.removesuffix("p")]).toarray()
    term = 0.0
    for u, own in enumerate(factors):
        friends = data.graph[[u]].indices
        w = weights[u, friends]
        if name.endswith("p"):
            term += sum(w_v * np.sum((own - factors[v]) ** 2) for v, w_v in zip(friends, w, strict=True))
        elif len(friends):
            term += np.sum((own - np.average(factors[friends], 0, w if w.any() else None)) ** 2)
        elif friendless == "zero":
            term += np.sum(own**2)
    return term


@pytest.mark.parametrize("friendless", ["skip", "zero"])
@pytest.mark.parametrize("name", SOCIAL_MODELS)
def test_loss_matches_paper_formula(name, friendless):
    data = datasets.load("simulated", users=60, items=30, ratings=600, links=60)
    model = SocialMF(name, factors=4, regularization=0.2, beta=0.7, friendless=friendless).fit(data)
    users = model.user_factors_.astype(float)
    items = model.item_factors_.astype(float)
    sd = data.ratings["rating"].std(ddof=0)
    expected = 0.7 * compute_reference_penalty(name, data, users, friendless)
    for (u, i), rating in data.matrix.todok().items():
        b_u = float(model.user_embeddings_[u, 1])
        b_i = float(model.item_embeddings_[i, 0])
        expected += ((float(rating) - model.rating_mean_) / sd - b_u - b_i - users[u] @ items[i]) ** 2
        expected += 0.2 * (b_u**2 + b_i**2 + users[u] @ users[u] + items[i] @ items[i])
    assert model.compute_loss(data) == pytest.approx(expected, rel=1e-6)
    noise = np.random.default_rng(0).normal(size=users.shape)
    assert model.build_penalty(data).evaluate(noise) == pytest.approx(
        compute_reference_penalty(name, data, noise, friendless), rel=1e-5
    )


class NormalizedPenalty(Penalty):
    def build_matrices(self, weights):
        return [csgraph.laplacian(weights, normed=True)]


class EdgePenalty(Penalty):
    """``scale`` times the squared distance along each directed edge, as a product of non-square matrices."""

    def __init__(self, scale=1.0):
        self.scale = scale

    def build_matrices(self, weights):
        edges = weights.tocoo()
        identity = sparse.eye_array(weights.shape[0], format="csr")
        incidence = identity[edges.row] - identity[edges.col]
        difference = sparse.diags_array(np.sqrt(self.scale * edges.data)) @ incidence
        return [difference.T, difference]


def compute_numerical_gradient(model, data, parameters, step=0.02):
    gradient = np.empty(parameters.shape)
    for index in np.ndindex(parameters.shape):
        value = parameters[index]
        parameters[index] = value + step
        upper_loss = model.compute_loss(data)
        parameters[index] = value - step
        gradient[index] = (upper_loss - model.compute_loss(data)) / (2 * step)
        parameters[index] = value
    return gradient.ravel()


@pytest.mark.parametrize(
    "settings",
    [
        *({"model": name} for name in PAPER_MODELS),
        {"model": "S", "friendless": "zero"},
        {"penalty": NormalizedPenalty()},
        {"model": "SQ", "penalty": EdgePenalty()},
    ],
)
def test_training_follows_finite_difference_gradient(settings):
    data = datasets.load("simulated", users=8, items=5, ratings=200, links=10)
    total_rate = 2e-4  # The sum of the rates of all epochs but the first.
    model = SocialMF(
        factors=3,
        epochs=MAX_SOCIAL_STEP_INTERVAL + 1,  # No social step is pending after the first or the last epoch.
        learning_rate=2 * total_rate / MAX_SOCIAL_STEP_INTERVAL,
        regularization=0.3,
        beta=2.0,
        **settings,
    )
    epochs = model.fit_by_epoch(data)
    next(epochs)
    blocks = [
        model.user_factors_,
        model.item_factors_,
        model.user_embeddings_[:-1, 1],
        model.item_embeddings_[:-1, 0],
    ]
    rng = np.random.default_rng(0)
    for block in blocks:
        block[:] = rng.normal(0, 0.5, block.shape)
    expected = np.concatenate([compute_numerical_gradient(model, data, block) for block in blocks])
    before = np.concatenate(blocks, axis=None)
    list(epochs)
    actual = 2 * (before - np.concatenate(blocks, axis=None)) / total_rate
    assert np.linalg.norm(actual - expected) < 0.005 * np.linalg.norm(expected)


def test_fit_by_epoch_equals_fit_and_reduces_loss(data):
    model = SocialMF("S", epochs=6)
    losses = [model.compute_loss(data) for _ in model.fit_by_epoch(data)]
    assert len(losses) == 6
    assert losses[-1] < losses[0]
    pd.testing.assert_frame_equal(model.recommend(), clone(model).fit(data).recommend(), check_exact=True)


@pytest.mark.parametrize(("name", "penalty"), [("S", AveragePenalty()), ("Sp", PairwisePenalty())])
def test_paper_name_selects_penalty(name, penalty, data):
    expected = SocialMF(name).fit(data).user_factors_
    assert (SocialMF(penalty=penalty).fit(data).user_factors_ == expected).all()


def test_custom_penalty_is_rebuilt_when_its_parameter_changes(data):
    model = SocialMF("SQ", penalty=EdgePenalty())
    factors = np.random.default_rng(0).normal(size=(len(data.users), 2))
    expected = SocialMF("SQp").build_penalty(data).evaluate(factors)
    assert model.build_penalty(data).evaluate(factors) == pytest.approx(expected, rel=1e-5)
    model.set_params(penalty__scale=3)
    assert model.build_penalty(data).evaluate(factors) == pytest.approx(3 * expected, rel=1e-5)


def test_custom_penalty_is_tuned_saved_and_applied_to_newcomers(data, tmp_path):
    tuning = tune(data, [SocialMF(factors=4, epochs=5, penalty=EdgePenalty(0.5))])
    assert tuning.trials.query("beta > 0")["rmse"].nunique() > 1
    model = tuning.model("EdgePenalty").fit(data)
    model.save(tmp_path / "model")
    loaded = SocialMF.load(tmp_path / "model")
    assert loaded.penalty.scale == 0.5
    expected = model.recommend_new([3], friends=[1, 2])
    pd.testing.assert_frame_equal(loaded.recommend_new([3], friends=[1, 2]), expected, check_exact=True)
    assert not expected.equals(model.recommend_new([3]))


def test_graph_effect_detects_homophily_with_custom_penalty():
    data = datasets.load("simulated", users=300, items=100, ratings=4000, links=2000, homophily=1.0)
    model = SocialMF(factors=6, penalty=NormalizedPenalty())
    assert graph_effect(data, "rating", model, folds=1, progress=False).verdict == "helps"


@pytest.mark.parametrize(
    ("build_matrices", "message"),
    [
        (lambda weights: [weights[:3]], "shape"),
        (lambda weights: [sparse.triu(weights)], "symmetric"),
        (lambda weights: [-csgraph.laplacian(weights)], "positive semidefinite"),
        (lambda weights: [weights * np.nan], "finite"),
    ],
)
def test_fit_rejects_invalid_penalty_matrices(build_matrices, message, data):
    penalty = Penalty()
    penalty.build_matrices = build_matrices
    with pytest.raises(ValueError, match=message):
        SocialMF(penalty=penalty).fit(data)


@pytest.mark.parametrize("name", SOCIAL_MODELS)
def test_beta_zero_equals_mf(name, data):
    assert (SocialMF(name, beta=0).fit(data).user_embeddings_ == SocialMF().fit(data).user_embeddings_).all()


@pytest.mark.parametrize("name", SOCIAL_MODELS)
def test_penalty_decreases_with_beta(name, data):
    models = [SocialMF(name, beta=beta).fit(data) for beta in (0, 0.5, 50, 1e12)]
    terms = [model.build_penalty(data).evaluate(model.user_factors_) for model in models]
    assert terms == sorted(terms, reverse=True)
    assert terms[-1] < terms[0] / 100


@pytest.mark.parametrize("name", ["S", "Sp"])
def test_factors_stay_bounded_with_5000_friends(name):
    rng = np.random.default_rng(0)
    ratings = pd.DataFrame(rng.integers(1, [5001, 50, 6], (9000, 3)), columns=["user", "item", "rating"])
    data = SocialRatings(ratings, pd.DataFrame({"user": 1, "friend": range(2, 5002)}))
    assert np.abs(SocialMF(name, beta=1e4).fit(data).user_factors_).max() < 3


def test_divergence_raises_and_leaves_model_unfitted(data):
    model = SocialMF().fit(data).set_params(learning_rate=50)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(data)
    assert not hasattr(model, "data_")


@pytest.mark.parametrize(
    "change",
    [
        *({"factors": 5}, {"epochs": 5}, {"learning_rate": 0.01}, {"regularization": 0.2}, {"beta": 30}),
        *({"friendless": "zero"}, {"random_state": 1}, {"weighting": "pcc"}),
    ],
)
def test_each_setting_changes_predictions(change, data):
    pairs = data.ratings["user"], data.ratings["item"]
    assert (
        SocialMF("S", **change).fit(data).predict(*pairs) != SocialMF("S").fit(data).predict(*pairs)
    ).any()


@pytest.mark.parametrize(
    "settings",
    [{"model": "SZ"}, {"factors": 0}, {"beta": -1}, {"friendless": "mean"}, {"epochs": 0}, {"penalty": "S"}],
)
def test_fit_rejects_invalid_settings(settings, data):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SocialMF(**settings).fit(data)


def test_social_model_beats_baselines_under_homophily():
    train, test = holdout(datasets.load("simulated", homophily=0.9))
    errors = [compute_model_rmse(m.fit(train), test) for m in (Mean(), Bias(), SocialMF(), SocialMF("S"))]
    assert errors == sorted(errors, reverse=True)


def test_predictions_are_invariant_to_rating_scale(data):
    percent = SocialRatings(data.ratings.assign(rating=25 * (data.ratings["rating"] - 1)), data.friends)
    pairs = data.ratings["user"], data.ratings["item"]
    stars = SocialMF("SX").fit(data).predict(*pairs)
    assert SocialMF("SX").fit(percent).predict(*pairs) == pytest.approx(25 * (stars - 1), abs=0.01)


def test_user_without_ratings_gets_item_bias_and_friends_factors(tiny):
    plain = SocialMF().fit(tiny)
    social = SocialMF("Sp", epochs=200).fit(tiny)
    assert plain.predict("dee", "a") == pytest.approx(
        plain.rating_mean_ + plain.rating_std_ * plain.item_embeddings_[0, 0]
    )
    dee, ann = social.user_factors_[tiny.users.find(["dee", "ann"])]
    assert dee == pytest.approx(ann, abs=1e-3)
    assert np.abs(ann).max() > 0.05


def test_rating_grid_holds_each_rating_once_and_is_thread_independent():
    data = datasets.load("simulated", users=3000, items=2000, ratings=120_000)
    grid = build_rating_grid(data.matrix, data.item_counts, 64)
    assert grid.side > 1
    users = grid.users[: len(data)]
    items = grid.items[: len(data)]
    assert (data.matrix[users, items] == grid.ratings).all()
    assert (np.bincount(users, minlength=len(data.users)) == count_row_entries(data.matrix)).all()
    serial = SocialMF("SQ", epochs=2, n_jobs=1).fit(data)
    parallel = SocialMF("SQ", epochs=2, n_jobs=3).fit(data)
    assert (serial.item_embeddings_ == parallel.item_embeddings_).all()
