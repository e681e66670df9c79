import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score

from sociolab.linking import ProfileLinker, review_queue
from sociolab.linking.linker import estimator
from sociolab.linking.linker.features import sample_strangers
from sociolab.linking.linker.model import Stage


def build_profiles(*rows):
    return pd.DataFrame(rows, columns=["handle", "display_name", "description"]).assign(organization="Acme")


def test_classify_recovers_simulated_classes_and_kinds(linker, unseen):
    classified = linker.classify(unseen)
    assert f1_score(unseen["label"], classified["predicted"], average="macro") > 0.9
    found = classified[(classified["predicted"] == "affiliate") & (classified["label"] == "affiliate")]
    assert (found["kind"] == found["role"].replace("product", "brand or product")).mean() > 0.9
    assert classified["kind"][classified["predicted"] != "affiliate"].eq("").all()


def test_predict_predict_proba_and_classify_agree(linker, unseen):
    shuffled = unseen.set_axis(np.arange(len(unseen)) % 7)
    probabilities, classified = linker.predict_proba(shuffled), linker.classify(shuffled)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(probabilities.max(axis=1), classified["probability"])
    assert list(linker.classes_[probabilities.argmax(axis=1)]) == list(classified["predicted"])
    assert list(linker.predict(shuffled)) == list(classified["predicted"])
    assert review_queue(classified, 3)["probability"].tolist() == sorted(probabilities.max(axis=1))[:3]


def test_predictions_ignore_row_order_batch_size_and_other_organizations(
    linker, simulated, unseen, monkeypatch
):
    expected = linker.predict_proba(unseen)
    reversed_linker = ProfileLinker().fit(simulated[::-1], simulated["label"][::-1])
    monkeypatch.setattr(estimator, "BATCH_SIZE", 20)
    np.testing.assert_allclose(
        reversed_linker.predict_proba(unseen[::-1].drop(columns="label"))[::-1], expected
    )
    one = unseen["organization"] == unseen["organization"][0]
    np.testing.assert_allclose(linker.predict_proba(unseen[one]), expected[one])


def test_results_do_not_depend_on_the_number_of_workers(linker, unseen, monkeypatch):
    shuffled = unseen.sample(frac=1, random_state=0)
    corrections = shuffled.head(3).assign(label="affiliate")
    expected = linker.classify(shuffled, corrections)
    monkeypatch.setattr(estimator, "BATCH_SIZE", len(shuffled) // 2)
    monkeypatch.setattr(estimator, "MIN_ROWS_PER_WORKER", 1)
    monkeypatch.setattr(estimator.joblib, "cpu_count", lambda: 2)
    pd.testing.assert_frame_equal(linker.classify(shuffled, corrections), expected, check_exact=True)


def test_aliases_apply_to_every_network_at_any_batch_size(linker, monkeypatch):
    rows = build_profiles(("acme", "Acme", ""), ("zorblat", "Zorblat", ""))
    rows = rows.assign(network=["x", "bluesky"], organization_aliases=["Zorblat", ""])
    monkeypatch.setattr(estimator, "BATCH_SIZE", 1)
    assert linker.predict(rows).tolist() == ["official", "official"]


def test_strangers_and_parodies_are_unrelated_and_reasons_are_true(simulated):
    linker = ProfileLinker(strangers=1).fit(simulated, simulated["label"])
    rows = build_profiles(
        ("acme", "Acme", "The official account of Acme."),
        ("acmecanada", "Acme Canada", "Acme in Canada."),
        ("acmejobs", "Acme Careers", "A parody, not affiliated with Acme."),
        ("bolt", "Bolt", ""),
    )
    classified = linker.classify(rows)
    assert classified["predicted"].tolist() == ["official", "affiliate", "unrelated", "unrelated"]
    official, region, parody, other = classified["reasons"]
    assert "lacks" not in official + region and "carries" not in other and "parody" in parody
    assert "adds nothing" not in region


def test_classify_handles_edge_cases_and_column_collisions(linker, awkward):
    classified = linker.classify(awkward.assign(kind="mine"))
    assert classified["probability"].between(1 / 3, 1).all() and classified["your kind"].eq("mine").all()
    assert list(linker.classify(classified)) == list(classified)
    assert linker.predict_proba(awkward[:0]).shape == (0, 3) and not len(linker.predict(awkward[:0]))
    assert "reasons" in linker.classify(awkward[:0])


@pytest.mark.parametrize("absent", ["official", "affiliate", "unrelated"])
def test_class_absent_from_training_is_not_predicted(simulated, absent):
    few = simulated[:30]
    linker = ProfileLinker(strangers=1).fit(few, few["label"].replace(absent, ""))
    assert absent not in {*linker.classes_, *linker.classify(simulated)["predicted"]}
    np.testing.assert_allclose(linker.predict_proba(simulated).sum(axis=1), 1)


def test_invalid_calls_raise(simulated):
    with pytest.raises(ValueError, match="every label is 'official'"):
        ProfileLinker().fit(simulated, ["official"] * len(simulated))
    with pytest.raises(ValueError, match="hold no label"):
        ProfileLinker().fit(simulated, simulated["label"], simulated.drop(columns="label"))
    with pytest.raises(NotFittedError, match="pretrained"):
        ProfileLinker().predict(simulated)


def test_default_rejects_strangers_after_training_on_similar_names(simulated, unseen):
    """The only unrelated training rows carry the name, and half of the affiliates do not."""
    training = simulated.copy()
    is_unrelated = training["label"] == "unrelated"
    training.loc[is_unrelated, "display_name"] = training["organization"] + " Smith"
    training.loc[is_unrelated, "handle"] = training["organization"] + training.index.astype(str)
    is_renamed = (training["label"] == "affiliate") & (training.index % 2 == 0)
    for column in ("handle", "display_name"):
        training.loc[is_renamed, column] = "Blue Harbor" + training.index[is_renamed].astype(str)
    strangers, _ = sample_strangers(unseen, 0.3, np.random.default_rng(0))
    candidates = pd.concat([unseen, strangers])

    def get_acceptance_rate(linker):
        predicted = linker.fit(training, training["label"]).predict(candidates)
        return np.mean(predicted[len(unseen) :] != "unrelated")

    assert get_acceptance_rate(ProfileLinker(strangers=0)) > 0.3
    assert get_acceptance_rate(ProfileLinker()) < 0.1


def test_strangers_are_never_candidates_of_their_group(simulated):
    doubled = pd.concat([simulated, simulated.assign(organization="Everyone", group="Everyone")])
    strangers, source_rows = sample_strangers(doubled, 1, np.random.default_rng(0))
    assert len(strangers) > 50 and source_rows.max() < len(simulated)
    assert strangers.merge(doubled, on=["group", "handle"]).empty


def test_stage_learns_xor_and_contributions_sum_to_log_odds():
    rng = np.random.default_rng(0)
    features = rng.integers(0, 33, (2000, 4)).repeat(5, axis=1) / 32
    targets = (features[:, 0] > 0.5) ^ (features[:, 5] > 0.3)
    stage = Stage.fit(features, targets, np.ones(len(features)), rng)
    log_odds = stage.compute_log_odds(features)
    contributions = stage.compute_contributions(features, np.eye(features.shape[1]))
    assert np.mean((log_odds > 0) == targets) > 0.85
    assert np.ptp(log_odds - contributions.sum(axis=1)) < 1e-9
    assert np.abs(contributions[:, :10]).mean() > 5 * np.abs(contributions[:, 10:]).mean()


def test_fit_accepts_too_few_rows_for_a_tree_split():
    rows = build_profiles(("acme", "Acme", ""), ("bolt", "Bolt", ""))
    labels = ["official", "unrelated"]
    assert ProfileLinker().fit(rows, labels).classify(rows)["predicted"].tolist() == labels


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Zentrlx", True),
        ("Zеntrіх", True),
        ("z3ntrix_support1", True),
        ("Zentrixx", True),
        ("Zenith", False),
        ("", False),
    ],
)
def test_lookalikes(linker, name, expected):
    rows = build_profiles((name, "", "")).assign(organization="Zentrix")
    assert linker.classify(rows)["lookalike"].tolist() == [expected]


def test_pretrained_linker_needs_no_download():
    rows = build_profiles(
        ("Zentrix", "Zentrix", ""), ("ZentrixHelp", "Zentrix Help", ""), ("cat42", "Cats", "")
    )
    predicted = ProfileLinker.pretrained().predict(rows.assign(organization="Zentrix"))
    assert predicted.tolist() == ["official", "affiliate", "unrelated"]
