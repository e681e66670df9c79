"""Event types and their weights, from frames, files and the command line."""

import shlex
from argparse import ArgumentParser
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from sociolab.cli.arguments import add_rating_arguments, get_rating_options
from sociolab.recsys import SocialMF, SocialRatings, holdout
from sociolab.recsys.data import NoRatingsError
from sociolab.recsys.models import Popularity

WEIGHTS = {"purchase": 5, "view": 1, "not_interested": -1, "impression": 0}


@pytest.fixture
def events():
    rng = np.random.default_rng(0)
    columns = {"user": 30, "item": 20, "timestamp": 10_000}
    frame = pd.DataFrame({name: rng.integers(high, size=1500) for name, high in columns.items()})
    return frame.assign(event=rng.choice(list(WEIGHTS), len(frame), p=[0.1, 0.6, 0.1, 0.2]))


@pytest.fixture(params=["frame", "csv", "parquet"])
def load(request, tmp_path):
    def load_frame(frame, **options):
        if request.param == "frame":
            return SocialRatings(frame, **options)
        getattr(frame, f"to_{request.param}")(tmp_path / "events", index=False)
        return SocialRatings.read(tmp_path / "events", **options)

    return load_frame


def make_events(types, heading="event", **columns):
    return pd.DataFrame({"user": range(len(types)), "item": 7, heading: types, **columns})


def test_pairs_match_a_loop_over_events(events, load):
    pairs = defaultdict(list)
    for user, item, timestamp, event in events.itertuples(index=False):
        if WEIGHTS[event]:
            pairs[user, item].append((WEIGHTS[event], timestamp))
    expected = []
    for pair, rows in sorted(pairs.items()):
        weights, timestamps = zip(*rows, strict=True)
        expected.append([*pair, -1 if -1 in weights else sum(weights), max(timestamps)])
    data = load(events, event_weights=WEIGHTS)
    assert data.ratings.to_numpy().tolist() == expected
    assert data.drop_dislikes().ratings.to_numpy().tolist() == [row for row in expected if row[2] > 0]
    assert (data.is_weighted, data.explicit, data.dislike_threshold, data.notes) == (True, False, 0, [])


@pytest.mark.parametrize("heading", ["event", "Event Type", "action", "behavior", "type", "what"])
def test_types_without_weights_are_listed(load, heading):
    frame = make_events(["view", " View", "not interested"], heading)
    message = r"'view' \(2\), 'not interested' \(1\).*--event-weight 'not interested=WEIGHT'"
    with pytest.raises(ValueError, match=message):
        load(frame)
    with pytest.raises(ValueError, match=r"no weight: 'not interested' \(1\)\."):
        load(frame, event_weights={"view": 1})
    data = load(frame, event_weights={"VIEW ": 2, "Not Interested": -3, "absent": 1})
    assert data.matrix.data.tolist() == [2, 2, -3]
    assert not load(frame, rating_columns={"event": None}).is_weighted


def test_rejection_after_the_sampled_rows_is_found(load):
    with pytest.raises(ValueError, match=r"'dismiss' \(1\)"):
        load(make_events(["view"] * 3000 + ["dismiss"], "what"))


def test_headerless_file(tmp_path):
    (tmp_path / "events").write_text("1,7,view\n2,7,purchase\n2,8,view\n")
    with pytest.raises(ValueError, match="no weight"):
        SocialRatings.read(tmp_path / "events")
    assert SocialRatings.read(tmp_path / "events", event_weights=WEIGHTS).matrix.data.tolist() == [1, 5, 1]


def test_chosen_column_of_numeric_types(load):
    data = load(make_events([1, 4], "code"), event_weights={1: 1, "4": 9}, rating_columns={"event": "code"})
    assert data.matrix.data.tolist() == [1, 9]


def test_event_column_is_preferred_to_item_type(load):
    frame = make_events(["view", "view", "purchase"], "what", type=["book", "film", "game"])
    assert load(frame, event_weights=WEIGHTS).matrix.data.tolist() == [1, 1, 5]


def test_user_with_only_ignored_events_exists(load):
    data = load(make_events(["view", "impression"]), event_weights=WEIGHTS)
    assert (len(data), len(data.users)) == (1, 2)


def test_missing_type_needs_a_weight(load):
    with pytest.raises(ValueError, match=r"no weight: '' \(1\)"):
        load(make_events(["view", None]), event_weights=WEIGHTS)


@pytest.mark.parametrize(
    "frame",
    [
        make_events(["view", "View"]),
        make_events(["view", "purchase", "view"], rating=[5, 4, 1]),
        make_events(["view", "purchase", "dismiss"], rating=[5, 4, 1]),
    ],
)
def test_harmless_event_column_is_unused(load, frame):
    data = load(frame)
    assert data.ratings.equals(load(frame.drop(columns="event")).ratings)
    assert data.sources[0]["unused"] == ["event"]


def test_items_may_have_the_heading_event(load):
    data = load(pd.DataFrame({"user": [1, 2], "event": ["fair", "concert"], "rating": [5, 4]}))
    assert data.items.labels.tolist() == ["concert", "fair"]


@pytest.mark.parametrize(
    "frame",
    [
        make_events(["not_interested", "not_interested"]),
        make_events(["view", "purchase", "dismiss"], rating=[1, 4, 5]),
        make_events(["view", "purchase"], rating=[1, 1]),
        make_events(["view", "purchase"], rating=[None, 4]),
    ],
)
def test_ratings_or_a_single_type_do_not_hide_events(load, frame):
    with pytest.raises(ValueError, match="no weight"):
        load(frame)
    assert load(frame, event_weights=WEIGHTS | {"dismiss": -1}).is_weighted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_weights": {"view": np.nan}}, "finite number"),
        ({"event_weights": {"view": "1"}}, "finite number"),
        ({"event_weights": {"view": 1, "View": 2}}, "two weights"),
        ({"event_weights": {"view": 0}}, "every event has the weight 0"),
        ({"event_weights": {}}, "no weight"),
        ({"event_weights": WEIGHTS, "rating_columns": {"rating": 2}}, "not both"),
        ({"event_weights": WEIGHTS, "rating_columns": {"event": None}}, "need a column of event types"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        SocialRatings(make_events(["view"]), **options)


def test_splits_and_model_files_keep_weights(events, tmp_path):
    train, test = holdout(SocialRatings(events, event_weights=WEIGHTS), "time")
    assert train.times.max() < test.times.min()
    with pytest.raises(NoRatingsError, match="needs ratings"):
        SocialMF().fit(train)
    Popularity().fit(train).save(tmp_path / "model")
    restored = Popularity.load(tmp_path / "model").data_
    assert (restored.is_weighted, restored.dislike_threshold) == (True, 0)
    assert restored.ratings.equals(train.ratings)


def test_options_in_the_error_message_read_the_file(tmp_path):
    path = tmp_path / "events.csv"
    make_events(["view", "won't read"]).to_csv(path, index=False)
    with pytest.raises(ValueError, match="no weight") as error:
        SocialRatings.read(path)
    options = str(error.value).partition("Pass ")[2].partition(" (in Python")[0].replace("WEIGHT", "-2.5")
    parser = ArgumentParser()
    add_rating_arguments(parser)
    args = parser.parse_args(["--ratings", str(path), *shlex.split(options)])
    assert SocialRatings.read(**get_rating_options(args)).matrix.data.tolist() == [-2.5, -2.5]
