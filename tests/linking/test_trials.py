import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from sociolab.linking import ProfileLinker, plots, trials
from sociolab.linking.profiles import LABELS
from sociolab.linking.trials import (
    AS_GIVEN,
    cross_validate_linker,
    predict_held_out,
    score_predictions,
)
from sociolab.linking.validation import make_labelled_folds


@pytest.fixture(scope="module")
def trial(simulated):
    return cross_validate_linker(simulated, 2, n_jobs=1)


def test_fold_results_equal_fit_and_predict(simulated, trial):
    profiles, _, [(train, test), _] = make_labelled_folds(simulated, 2)
    linker = ProfileLinker().fit(profiles.iloc[train], profiles["label"].iloc[train])
    probabilities = trial.classified[linker.classes_].iloc[test]
    np.testing.assert_allclose(probabilities, linker.predict_proba(profiles.iloc[test]))
    alone = [linker.predict(profiles.iloc[[row]])[0] for row in test[:8]]
    assert alone == [
        ("official", "affiliate", "unrelated")[code]
        for code in trial.predictions["a single candidate"][test[:8]]
    ]
    expected = f1_score(profiles["label"], trial.classified["predicted"], average="macro")
    assert trial.scorer.score(trial.predictions[AS_GIVEN]) == pytest.approx(expected)


def test_evaluation_never_sees_test_labels(simulated, monkeypatch):
    """With the folds fixed, rotating a fold's labels must leave its own probabilities unchanged."""
    profiles, codes, splits = make_labelled_folds(simulated, 2)
    test = splits[0][1]
    rotated = profiles.copy()
    rotated.loc[test, "label"] = np.array(LABELS)[(codes[test] + 1) % 3]
    monkeypatch.setattr(trials, "make_labelled_folds", lambda rows, *_: (rows, codes, splits))
    expected, actual = (cross_validate_linker(rows, 2, n_jobs=1) for rows in (profiles, rotated))
    columns = ["predicted", *LABELS]
    assert actual.classified[columns].iloc[test].equals(expected.classified[columns].iloc[test])
    assert not actual.classified[columns].equals(expected.classified[columns])
    for condition, predictions in actual.predictions.items():
        np.testing.assert_array_equal(predictions[test], expected.predictions[condition][test])
    assert "correction" not in set(actual.classified["decided_by"])


def test_family_plot_escapes_text(trial):
    linked = trial.classified.query("predicted != 'unrelated'")
    family = linked[linked["organization"] == linked["organization"].iloc[0]].assign(
        display_name="$\\oops$\x1b"
    )
    figure = plots.family(family)
    figure.draw_without_rendering()
    drawn = " ".join(text.get_text() for text in figure.axes[0].texts)
    assert all(handle in drawn for handle in family["handle"]) and "\x1b" not in drawn
    with pytest.raises(ValueError, match="one organization"):
        plots.family(trial.classified)


def test_held_out_sources_are_absent_from_training(simulated, unseen):
    benchmarks = {"a-x": simulated[:40], "a-y": simulated[40:], "b": unseen}
    predicted = predict_held_out(benchmarks, n_jobs=1)
    expected = ProfileLinker().fit(unseen, unseen["label"]).predict(simulated[:40])
    assert predicted["a-x"]["predicted"].tolist() == expected.tolist()
    scores = score_predictions(predicted["b"])
    assert scores["macro-F1"] == pytest.approx(
        f1_score(unseen["label"], predicted["b"]["predicted"], average="macro")
    )
    with pytest.raises(ValueError, match="at least 2 sources"):
        predict_held_out({"a-x": simulated, "a-y": unseen})


def test_ownership_trains_and_scores_only_the_first_stage(simulated, unseen):
    is_owned = unseen["label"] != "unrelated"
    ownership = unseen.assign(is_owned=is_owned, label=unseen["label"].mask(is_owned, ""))
    train = pd.concat([simulated[simulated["label"] == "official"][:1], ownership], ignore_index=True)
    predicted = ProfileLinker().fit(train, train["label"]).predict(ownership)
    assert set(predicted) == {"official", "unrelated"}
    scores = score_predictions(ownership.assign(predicted=predicted))
    assert list(scores.index) == ["precision", "recall", "F1"]
    assert scores["F1"] == f1_score(is_owned, predicted != "unrelated") > 0.9
