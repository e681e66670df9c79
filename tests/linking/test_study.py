import numpy as np
import pandas as pd
import pytest

from sociolab.datasets import load_benchmarks
from sociolab.linking import paper
from sociolab.linking.features import FEATURE_SETS
from sociolab.linking.profiles import select_labelled
from sociolab.linking.study import LEAKING, MedianBinarizer, run_study
from sociolab.linking.validation import make_folds

FAST_OPTIONS = {"folds": 2, "trees": 5, "n_jobs": 1}


def compute_macro_f1_grid(study):
    scores = pd.Series({key: study.scorer.score(codes) for key, codes in study.predictions.items()})
    return scores.loc[list(FEATURE_SETS)].unstack()


@pytest.fixture(scope="module")
def study(simulated):
    return run_study(simulated, **FAST_OPTIONS)


def test_all_features_beat_baseline_on_simulated_data(study):
    grid = compute_macro_f1_grid(study)
    assert grid.shape == (10, 7)
    assert grid.loc["ALL", "ME"] > grid.loc["BL", "ME"] + 0.2


def test_only_leaking_features_predict_random_labels(simulated):
    rng = np.random.default_rng(0)
    bios = [" ".join(map(str, row)) for row in rng.integers(0, 500, (len(simulated), 8))]
    noise = run_study(
        simulated.assign(description=bios, label=rng.permutation(simulated["label"])), **FAST_OPTIONS
    )
    assert compute_macro_f1_grid(noise).max(axis=None) < 0.5
    assert noise.scorer.score(noise.predictions[LEAKING, "RF"]) > 0.7


def test_workers_do_not_change_the_result(simulated, study):
    other = run_study(simulated, **FAST_OPTIONS | {"n_jobs": 2, "grid": False})
    np.testing.assert_array_equal(other.predictions["ALL", "RF"], study.predictions["ALL", "RF"])


def test_tables_agree_with_the_predictions(simulated, study):
    codes = select_labelled(simulated)[1]
    accuracy = np.mean((study.predictions["BL+D", "SVM"] == 1) == (codes == 1))
    text = paper.format_table2(study)
    assert text.loc[("affiliate", "BL+D"), "SVM"] == f"{accuracy:.3f}"
    stars = text.xs("ALL", level="features").stack().str.contains("*", regex=False)
    tests = paper.compute_significance(study)
    assert stars.any() and stars.tolist() == ((tests["difference"] > 0) & (tests["p"] < 0.05)).tolist()
    assert study.fold_count == len(make_folds(simulated, codes, 2))


@pytest.mark.parametrize("label", ["official", "affiliate"])
def test_improvement_rate_recovers_the_papers_rate_for_n(label):
    accuracy = paper.load_published_table(2).xs("paper: Twitter").xs(label)
    assert (
        round(paper.compute_improvement_rates(accuracy)["N"], 2)
        == paper.load_published_table(3).loc[("paper: Twitter", label), "N"]
    )


def test_bernoulli_features_split_at_the_training_median():
    assert MedianBinarizer().fit(np.array([[1], [2], [90]])).transform([[2], [3]]).tolist() == [[0], [1]]


def test_load_benchmarks_rejects_ratings_dataset():
    with pytest.raises(ValueError, match="douban"):
        load_benchmarks(["douban"], {})
