import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from sociolab.linking import ProfileLinker, review_queue

NEXT_LABEL = {"official": "affiliate", "affiliate": "unrelated", "unrelated": "official"}


@pytest.fixture
def profiles():
    rows = [
        ("Nestlé & Co.", "x", "", "NestleUK", "Nestlé UK", ""),
        ("Nestlé & Co.", "facebook", "", "NestleUK", "Nestlé UK", ""),
        ("Other", "x", "", "NestleUK", "Nestlé UK", ""),
        ("Nestlé & Co.", "x", "", "NestléUK", "Nestlé UK", ""),
        ("Nestlé & Co.", "mastodon", "nestle@a.example", "nestle", "Nestlé", ""),
        ("Nestlé & Co.", "mastodon", "nestle@b.example", "nestle", "Nestlé", ""),
        ("Nestlé & Co.", "x", "", "", "Nestlé Jobs", "Work here."),
        ("Nestlé & Co.", "x", "", "", "Nestlé Jobs", "A parody."),
    ]
    columns = ["organization", "network", "address", "handle", "display_name", "description"]
    return pd.DataFrame(rows, columns=columns)


def build_correction(**columns):
    defaults = {"organization": "Nestlé & Co.", "network": "x", "handle": "NestleUK", "label": "Official "}
    return pd.DataFrame([defaults | columns])


@pytest.mark.parametrize(
    ("columns", "expected_row"),
    [
        ({}, 0),
        ({"handle": " @nestleuk\u200b"}, 0),
        ({"handle": "https://twitter.com/NestleUK/?lang=en", "network": "Twitter "}, 0),
        ({"organization": "NESTLE  and co"}, 0),
        ({"network": "Facebook"}, 1),
        ({"organization": "other", "network": None}, 2),
        ({"handle": "nestle\u0301uk"}, 3),
        ({"network": "mastodon", "handle": "nestle", "address": "nestle@a.example"}, 4),
        ({"network": "", "handle": "@nestle@b.example"}, 5),
        ({"handle": "", "display_name": "nestlé jobs", "description": "A parody."}, 7),
    ],
)
def test_correction_matches_after_normalization(linker, profiles, columns, expected_row):
    classified = linker.classify(profiles, build_correction(**columns))
    corrected = classified[classified["decided_by"] == "correction"]
    assert corrected.index.tolist() == [expected_row]
    assert corrected[["predicted", "probability"]].to_numpy().tolist() == [["official", 1.0]]


@pytest.mark.parametrize("columns", [{"network": ""}, {"network": "mastodon", "handle": "nestle"}])
def test_ambiguous_correction_raises(linker, profiles, columns):
    with pytest.raises(ValueError, match="matches several accounts"):
        linker.classify(profiles, build_correction(**columns))


def test_contradictory_corrections_raise(linker, profiles):
    corrections = pd.concat([build_correction(), build_correction(handle="@nestleuk", label="unrelated")])
    with pytest.raises(ValueError, match="contradictory labels: official and unrelated"):
        linker.classify(profiles, corrections)


def test_corrections_decide_their_rows_under_any_index_and_change_no_other(linker, simulated, unseen):
    expected = linker.classify(unseen)
    corrections = expected.sample(15, random_state=0)
    corrections["label"] = corrections["predicted"].map(NEXT_LABEL)
    corrected = ProfileLinker().fit(simulated, simulated["label"], corrections.reset_index(drop=True))
    classified = corrected.classify(unseen.set_axis([0] * len(unseen))).set_axis(unseen.index)
    assert classified["predicted"][corrections.index].tolist() == corrections["label"].tolist()
    assert corrected.predict(unseen).tolist() == classified["predicted"].tolist()
    columns = ["predicted", "probability", "reasons", "decided_by"]
    assert classified[columns].drop(corrections.index).equals(expected[columns].drop(corrections.index))
    assert review_queue(classified, len(unseen)).index.intersection(corrections.index).empty


def test_correction_may_name_a_class_that_training_lacks(simulated, profiles):
    labels = simulated["label"].replace("official", "")
    linker = ProfileLinker().fit(simulated, labels, build_correction())
    assert np.flatnonzero(linker.predict(profiles) == "official").tolist() == [0]


def test_pretrained_linker_applies_corrections(profiles):
    assert ProfileLinker.pretrained(build_correction()).predict_proba(profiles)[0].tolist() == [0, 1, 0]
    assert "correction" not in set(ProfileLinker.pretrained().classify(profiles)["decided_by"])


def test_label_column_alone_changes_no_prediction(linker, unseen):
    expected = linker.classify(unseen.drop(columns="label"))
    classified = linker.classify(unseen.assign(label=unseen["label"].map(NEXT_LABEL)))
    assert classified.drop(columns="label").equals(expected)


def test_results_do_not_depend_on_the_hash_seed_or_thread_count():
    script = (
        "from sociolab import datasets; from sociolab.linking import ProfileLinker;"
        "rows = datasets.load('simulated-profiles', organizations=5, posts=2);"
        "print(ProfileLinker().fit(rows, rows['label']).classify(rows).to_json(double_precision=12))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed, "OMP_NUM_THREADS": seed}
        )
        for seed in "12"
    )
    assert first == second
