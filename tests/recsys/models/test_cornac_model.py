import pickle
import subprocess
import sys

import cornac
import numpy as np
import pandas as pd
import pytest
from cornac.models import BPR, EASE, MF, SBPR, ItemKNN, SoRec
from scipy import sparse
from sklearn.base import clone

from sociolab.recsys import (
    CornacModel,
    Recommender,
    Reranker,
    SocialRatings,
    compare_models,
    cross_validate,
    graph_effect,
    holdout,
    simulate_feedback_loop,
    tune,
)
from sociolab.recsys.models import cornac_model as adapter
from sociolab.recsys.models.baselines import Bias, Popularity

MODELS = {
    "EASE": EASE(lamb=50),
    "BPR": BPR(max_iter=5, seed=0),
    "SBPR": SBPR(max_iter=5, seed=0),
    "ItemKNN": ItemKNN(verbose=False, seed=0),
    "MF": MF(max_iter=5, seed=0),
    "SoRec": SoRec(max_iter=5, seed=0),
}
RATING_MODELS = ("ItemKNN", "MF", "SoRec")


@pytest.fixture(params=MODELS, scope="module")
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name, split):
    return CornacModel(MODELS[name]).fit(split[0])


def fit_with_cornac(name, data):
    """Fit on the caller's ids, without the adapter."""
    ratings = data.ratings if name in RATING_MODELS else data.drop_dislikes().ratings.assign(rating=1.0)
    train_set = cornac.data.Dataset.from_uir(list(ratings.itertuples(index=False)))
    pairs = data.friends.to_numpy().tolist()
    links = sorted([(*pair, 1.0) for pair in pairs] + [(*pair[::-1], 1.0) for pair in pairs])
    train_set.add_modalities(user_graph=cornac.data.GraphModality(data=links).build(train_set.uid_map))
    return MODELS[name].clone().fit(train_set)


def test_scores_equal_cornacs(name, model, split):
    reference = fit_with_cornac(name, split[0])
    pairs = split[1].ratings
    pairs = pairs[pairs["user"].isin(reference.uid_map) & pairs["item"].isin(reference.iid_map)]
    expected = [
        np.squeeze(reference.rate(reference.uid_map[user], reference.iid_map[item], name in RATING_MODELS))
        for user, item in zip(pairs["user"], pairs["item"], strict=True)
    ]
    assert len(expected) > 500
    assert model.predicts_ratings == (name in RATING_MODELS)
    assert model.predict(pairs["user"], pairs["item"]) == pytest.approx(np.array(expected), abs=1e-5)


def test_batched_top_equals_exhaustive_search(model, monkeypatch):
    monkeypatch.setattr(adapter, "MAX_BATCH_SCORES", 1000)
    users = np.arange(0, 200, 7)
    items, scores = model.top(users, 10)
    assert scores == pytest.approx(Recommender.top(model, users, 10)[1], abs=1e-4)
    assert scores.ravel() == pytest.approx(model.estimate(users.repeat(10), items.ravel()), abs=1e-4)
    assert model.recommend().merge(model.data_.ratings, on=["user", "item"]).empty


def test_clone_and_pickle_give_the_same_lists(name, model):
    expected = model.recommend()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).recommend(), expected)
    pd.testing.assert_frame_equal(clone(model).fit(model.data_).recommend(), expected)
    assert not MODELS[name].is_fitted


def test_fitted_cornac_model_does_not_carry_over_its_state(model):
    refitted = CornacModel(model.cornac_model_).fit(model.data_)
    pd.testing.assert_frame_equal(refitted.recommend(), model.recommend())


def test_random_state_seeds_the_cornac_model(data):
    lists = [CornacModel(BPR(max_iter=5), random_state=seed).fit(data).recommend() for seed in (1, 1, 2)]
    assert lists[0].equals(lists[1])
    assert not lists[0].equals(lists[2])


def test_users_without_ratings_get_the_baseline_list(name, tiny):
    model = CornacModel(MODELS[name]).fit(tiny)
    baseline = (Bias() if name in RATING_MODELS else Popularity()).fit(tiny)
    pd.testing.assert_frame_equal(model.recommend("dee"), baseline.recommend("dee"), atol=1e-5)
    assert model.recommend("ann")["item"].tolist() == ["d"]
    assert sorted(model.recommend_new(["a"])["item"]) == ["b", "c", "d"]
    with pytest.warns(UserWarning, match="unknown"):
        assert np.isfinite(model.predict(["new", "ann"], ["a", "new"])).all()


def test_only_social_models_use_the_graph(name, model):
    data = model.data_
    without_graph = clone(model).fit(data.with_graph(sparse.csr_array(data.graph.shape, dtype=np.float32)))
    assert without_graph.recommend().equals(model.recommend()) == (name not in ("SBPR", "SoRec"))


def test_cross_validate_in_parallel(data):
    models = {name: CornacModel(model) for name, model in MODELS.items()}
    scores = cross_validate(data, models, folds=1, seeds=1, n_jobs=2)
    assert scores["catalogue_ndcg@10"].notna().all()
    assert set(scores.dropna(subset="rmse")["model"]) == set(RATING_MODELS)


@pytest.mark.parametrize(("name", "task"), [("SBPR", "ranking"), ("SoRec", "rating")])
def test_graph_effect(name, task, data):
    model = CornacModel(MODELS[name], search_space={"k": [2, 4]})
    effect = graph_effect(data, task, model, folds=1, n_jobs=1)
    assert np.isfinite(effect.interval).all()
    assert effect.scores.sum().nunique() > 19  # Each placebo graph reaches the model.


def test_compare_models_tunes_on_validation(split):
    train, validation = holdout(split[0])
    models = {name: CornacModel(model) for name, model in MODELS.items()}
    models["EASE"].set_params(search_space={"lamb": [10, 100]})
    table = compare_models(train, split[1], models, validation).table
    assert table.loc["EASE", "ndcg@20"] > table.loc["SoRec", "ndcg@20"] > 0


def test_feedback_loop(data):
    loop = simulate_feedback_loop(data, CornacModel(MODELS["SBPR"]), rounds=1, n_jobs=1)
    assert loop.history["round"].max() == 1


def test_reranker(name, data):
    lists = Reranker(CornacModel(MODELS[name]), weight=0.5).fit(data).recommend(k=5)
    assert len(lists) == 5 * len(data.users)


def test_tune_searches_cornac_parameters(data):
    model = CornacModel(EASE(), search_space={"lamb": [1e-3, 100]})
    assert tune(data, {"EASE": model}, n_jobs=1).model("EASE").cornac_model.lamb == 100


def test_rating_model_needs_the_ranking_task_on_interactions(data):
    interactions = SocialRatings(data.ratings[["user", "item"]], data.friends)
    with pytest.raises(ValueError, match="task='ranking'"):
        CornacModel(MODELS["SoRec"]).fit(interactions)
    assert len(CornacModel(MODELS["SoRec"], task="ranking").fit(interactions).recommend(0)) == 10


def test_saving_is_refused(data, tmp_path):
    model = CornacModel(EASE())
    for outer_model in (model, Reranker(model, weight=0.5)):
        with pytest.raises(ValueError, match="CornacModel cannot be saved"):
            outer_model.fit(data).save(tmp_path / "model.zip")
    assert not list(tmp_path.iterdir())


def test_invalid_arguments(tiny):
    with pytest.raises(TypeError, match="instance of a Cornac model"):
        CornacModel(EASE).fit(tiny)
    with pytest.raises(ValueError, match="task must be"):
        CornacModel(EASE(), task="rank").fit(tiny)


def test_missing_package_names_the_extra(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "cornac", None)
    with pytest.raises(ImportError, match=r"sociolab\[cornac\]"):
        CornacModel(MODELS["EASE"]).fit(tiny)


def test_importing_recsys_does_not_import_cornac():
    code = "import sys; from sociolab.recsys import CornacModel; assert 'cornac' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
