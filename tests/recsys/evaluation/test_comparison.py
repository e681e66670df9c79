from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import ndcg_score

from sociolab.recsys import Recommender, SocialRatings, compare_models, holdout
from sociolab.recsys.metrics import DIVERSITY_METRICS, Evaluator


class SignedPopularity(Recommender):
    """Ranks by popularity, reversed if ``sign`` is negative. No two items tie."""

    predicts_ratings = False

    def __init__(self, sign=1):
        self.sign = sign

    def learn(self, data):
        self.scores_ = self.sign * (data.item_counts + data.items.keys.to_numpy() / 1000)

    def estimate(self, users, items):
        return self.scores_[items]

    def get_search_space(self, data):
        return [{"sign": [-1, 1]}]


MODELS = {"popular": SignedPopularity(), "rare": SignedPopularity(-1), "Bias": "Bias", "Mean": "Mean"}


@pytest.fixture(scope="module")
def frames():
    """Training and test ratings. Users 0 to 4 and item 39 have test rows only."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((80, 40)) < np.linspace(0.7, 0.1, 40))
    ratings = pd.DataFrame(
        {"user": users, "item": items, "rating": rng.integers(2, 5, len(users)) + items % 2}
    )
    is_test = (rng.random(len(users)) < 0.3) | (users < 5) | (items == 39)
    return ratings[~is_test], ratings[is_test]


@pytest.fixture(scope="module")
def split(frames):
    return tuple(map(SocialRatings, frames))


@pytest.fixture(scope="module")
def result(split):
    return compare_models(*split, MODELS, k=[3, 10, 100])


def score_slowly(model, frames, k):
    """Return per-user metrics and lists, from the public API and sets."""
    train, test = frames
    rows = []
    for user, liked in test[test["rating"] >= 2.5].groupby("user")["item"]:
        is_known = user in set(train["user"])
        items = list((model.recommend(user, k) if is_known else model.recommend_new(k=k))["item"])
        hits = [rank for rank, item in enumerate(items) if item in set(liked)]
        ideal_dcg = sum(1 / np.log2(rank + 2) for rank in range(min(k, len(liked))))
        ndcg = sum(1 / np.log2(rank + 2) for rank in hits) / ideal_dcg
        rows.append((len(hits) / len(liked), ndcg, len(hits) / k, items, list(liked)))
    return pd.DataFrame(rows, columns=["recall", "ndcg", "precision", "items", "liked"])


@pytest.mark.parametrize("k", [3, 10, 100])
@pytest.mark.parametrize("name", ["popular", "Bias"])
def test_metrics_equal_the_slow_version(result, frames, name, k):
    expected = score_slowly(result.models[name], frames, k)
    row = result.table.loc[name]
    for metric in ("recall", "ndcg", "precision"):
        assert row[f"{metric}@{k}"] == pytest.approx(expected[metric].mean())
    counts = np.bincount(np.concatenate(expected["items"]), minlength=40)
    assert row[f"coverage@{k}"] == pytest.approx(np.mean(counts > 0))
    assert row[f"gini@{k}"] == pytest.approx(abs(counts[:, None] - counts).mean() / (2 * counts.mean()))


def test_ndcg_equals_scikit_learn(result, frames):
    users = score_slowly(result.models["popular"], frames, 10)
    relevance = np.zeros((len(users), 40))
    scores = np.zeros_like(relevance)
    for row, user in users.iterrows():
        relevance[row, user["liked"]] = 1
        scores[row, user["items"]] = np.arange(10, 0, -1)
    assert result.table.loc["popular", "ndcg@10"] == pytest.approx(ndcg_score(relevance, scores, k=10))


def test_p_values_are_paired_t_tests_with_holm_correction(result, frames):
    scores = {name: score_slowly(model, frames, 10)["ndcg"] for name, model in result.models.items()}
    raw = pd.Series(
        {(a, b): stats.ttest_rel(scores[a], scores[b]).pvalue for a, b in combinations(scores, 2)}
    )
    expected = (raw.sort_values() * np.arange(6, 0, -1)).cummax().clip(upper=1)
    assert result.p_values["ndcg@10"].to_dict() == pytest.approx(expected.to_dict(), 1e-9, 0)


@pytest.mark.filterwarnings("ignore:.*unknown user or item")
def test_only_rating_models_have_an_rmse_and_its_test(result, frames):
    test = frames[1]
    errors = {}
    for name in ("Bias", "Mean"):
        errors[name] = (result.models[name].predict(test["user"], test["item"]) - test["rating"]) ** 2
        assert result.table.loc[name, "rmse"] == pytest.approx(errors[name].mean() ** 0.5)
    expected = stats.ttest_rel(*(error.groupby(test["user"]).sum() for error in errors.values())).pvalue
    assert result.p_values["rmse"].dropna().to_dict() == pytest.approx({("Bias", "Mean"): expected}, 1e-3, 0)
    assert result.table["rmse"].isna().tolist() == [True, True, False, False]
    assert result.get_winner("rmse") == "Bias"


def test_result_does_not_depend_on_how_the_split_was_read(result, frames):
    data = SocialRatings(pd.concat(frames))
    is_test = (
        pd.concat(frames, keys=[False, True]).sort_index(level=1).index.get_level_values(0).to_numpy(bool)
    )
    text_test = SocialRatings(frames[1].astype({"user": str, "item": str})[::-1])
    for split in ((data.subset(~is_test), data.subset(is_test)), (SocialRatings(frames[0]), text_test)):
        table = compare_models(*split, MODELS, k=[3, 10, 100]).table
        columns = [column for column in table if "seconds" not in column]
        pd.testing.assert_frame_equal(table[columns], result.table[columns])


def test_diversity_equals_the_evaluators(frames):
    train, test = holdout(SocialRatings(frames[0]))
    groups = [range(5, 20), range(15, 40)]
    result = compare_models(train, test, "SocialRanker", k=10, groups=groups)
    expected = Evaluator(train, test, groups=groups)(result.models["SocialRanker"])
    for metric in DIVERSITY_METRICS:
        assert result.table.loc["SocialRanker", f"{metric}@10"] == pytest.approx(expected[metric])


@pytest.mark.parametrize("sign", [-1, 1])
def test_tuning_follows_the_validation_data_and_not_the_test_data(frames, sign):
    train, held_out = frames
    is_validation = held_out["item"] < 10 if sign > 0 else held_out["item"] >= 30
    test, validation = SocialRatings(held_out[~is_validation]), SocialRatings(held_out[is_validation])
    model = SignedPopularity(-sign)
    tuned = compare_models(SocialRatings(train), test, {"mine": model}, validation).models["mine"]
    assert tuned.sign == sign
    assert len(tuned.data_) == len(train)
    assert model.sign == -sign
    assert not hasattr(model, "data_")


def test_latex_escapes_names_and_marks_only_a_tested_winner(split):
    result = compare_models(*split, {r"my_model & \x": SignedPopularity(), "rare": SignedPopularity(-1)})
    latex = result.to_latex(["ndcg@20", "coverage@20", "rmse", "fit_seconds"])
    assert (
        rf"{{my\_model \& {{\textbackslash}}x}} & \textbf{{{result.table['ndcg@20'].iloc[0]:.4f}}}" in latex
    )
    assert latex.count("textbf") == 1


@pytest.mark.parametrize("models", [["Popularity"], {"a": "Popularity", "b": "Popularity"}])
def test_nothing_is_bold_without_a_significant_difference(split, models):
    result = compare_models(*split, models)
    assert "textbf" not in result.to_latex()
    assert (result.p_values["ndcg@20"] == 1).all()


def test_one_user_is_no_evidence(split):
    test = SocialRatings(pd.DataFrame({"user": [0, 5], "item": [0, 39], "rating": [5, 2]}))
    result = compare_models(split[0], test, {"a": SignedPopularity(), "b": SignedPopularity(-1)})
    assert result.table["recall@20"].tolist() == [1, 0]
    assert result.get_winner("recall@20") is None


def test_overlap_is_an_error(frames, split):
    leaking = SocialRatings(pd.concat([frames[1], frames[0].head(2)]))
    with pytest.raises(ValueError, match=r"2 of the .* test data are also in the train data, such as \(5, "):
        compare_models(split[0], leaking, "Popularity")
    with pytest.raises(ValueError, match="validation data are also in the test data"):
        compare_models(*split, "Popularity", validation=split[1])


@pytest.mark.parametrize("k", [0, 2.5, "10", [], [5, -1]])
def test_invalid_k_is_an_error(split, k):
    with pytest.raises(ValueError, match="k "):
        compare_models(*split, "Popularity", k=k)


def test_frames_are_refused(frames):
    with pytest.raises(TypeError, match="train must be SocialRatings"):
        compare_models(*frames, "Popularity")


def test_repeated_items_cannot_inflate_the_hits(split):
    class Repeating(SignedPopularity):
        def top(self, users, k):
            return np.zeros((len(users), k), int), np.zeros((len(users), k))

    with pytest.raises(ValueError, match="repeats an item"):
        compare_models(*split, Repeating())
