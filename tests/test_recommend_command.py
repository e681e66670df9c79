import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sociolab import datasets
from sociolab.cli import lists, main
from sociolab.recsys import Reranker, SocialRatings, holdout, load_model
from sociolab.recsys.models import Popularity

RATINGS = "user,item,rating\n007,01,5\n007,02,4\n7,01,5\n7,03,5\n8,02,5\n8,03,4\n8,04,5\n9,05,4\n9,01,2\n"
FIT = "--ratings ratings.csv --friends friends.csv"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ratings.csv").write_text(RATINGS)
    Path("friends.csv").write_text("user,friend\n007,8\n10,9\n")


def read_lists(path="lists.csv"):
    return pd.read_csv(path, dtype={"user": str, "item": str}, keep_default_na=False)


def run_recommend(options):
    assert main(["recommend", "--out", "lists.csv", *options.split()]) == 0
    return read_lists()


def get_items(frame, user):
    return frame.loc[frame["user"] == user, "item"].tolist()


def test_documented_command():
    page = (Path(__file__).parents[1] / "docs/recommend.md").read_text("utf-8")
    script = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0]
    script = f'sociolab() {{ "$PYTHON" -m sociolab "$@"; }}\n{script}'
    environment = os.environ | {"PYTHON": sys.executable}
    output = subprocess.check_output(["sh", "-ec", script], env=environment, text=True)
    result = read_lists()
    assert list(result) == ["user", "rank", "item", "score", "reason", "title"]
    assert result.groupby("user").size().to_dict() == dict.fromkeys(["ann", "bob", "cy", "dee", "eve"], 2)
    assert sorted(get_items(result, "ann")) == ["003", "004"]
    assert result["reason"].str.contains("Emma|Persuasion|Middlemarch|Dracula").any()
    assert not result["reason"].str.contains(r"\b(?:ann|bob|cy|dee)\b").any()
    assert "too little data" in output


def test_batches_and_formats_match_the_library(monkeypatch):
    monkeypatch.setattr(lists, "BATCH_ROW_COUNT", 4)
    result = run_recommend(f"{FIT} -k 2 --save model")
    model = load_model("model")
    expected = model.explain(model.recommend(k=2))
    assert set(result["user"]) == {"007", "7", "8", "9", "10"}
    pd.testing.assert_frame_equal(result, expected, check_dtype=False)
    assert main(["recommend", "--load", "model", "-k", "2", "--out", "lists.parquet"]) == 0
    pd.testing.assert_frame_equal(pd.read_parquet("lists.parquet"), expected, check_dtype=False)


def test_items_are_filtered_and_their_columns_copied():
    Path("items.csv").write_text(
        "Title;id;score;item_score;=x\n=1+1;03;a;b;c\nDune;04;d;e;f\nRepeat;04;g;h;i\nUnrated;99;j;k;l\n"
    )
    Path("exclude.csv").write_text("item,user\n04,007\n04,unknown\n")
    result = run_recommend(f"{FIT} --items items.csv --exclude exclude.csv")
    assert list(result)[5:] == ["Title", "item_item_score", "item_score", "'=x"]
    assert get_items(result, "007") == ["03"]
    assert get_items(result, "7") == ["04"]
    assert get_items(result, "8") == []
    copied = result[["item", "Title", "item_item_score"]].drop_duplicates().sort_values("item")
    assert copied.to_numpy().tolist() == [["03", "'=1+1", "a"], ["04", "Dune", "d"]]


@pytest.mark.parametrize("text", ["user\nnew one\n7\n", "7\nnew one\n", "id,city\nnew one,Oslo\n7,Rome\n"])
def test_users_without_data_get_a_list(text):
    Path("users.csv").write_text(text)
    result = run_recommend(f"{FIT} --users users.csv -k 2")
    expected = dict.fromkeys(["007", "7", "8", "9", "10", "new one"], 2)
    assert result.groupby("user").size().to_dict() == expected


@pytest.mark.parametrize("text", ["item\n03\n04\n", "03\n04\n"])
def test_items_in_one_column_and_empty_optional_files(text):
    Path("items.csv").write_text(text)
    Path("exclude.csv").write_text("user,item\n")
    Path("users.csv").write_text("user\n")
    result = run_recommend(f"{FIT} --items items.csv --exclude exclude.csv --users users.csv")
    assert set(result["item"]) == {"03", "04"}


def test_unknown_heading_is_not_taken_for_a_user(capsys):
    Path("users.csv").write_text("person\nann\n")
    assert main(["recommend", "--out", "lists.csv", "--users", "users.csv", *FIT.split()]) == 1
    assert "could be a heading" in capsys.readouterr().err
    users = set(run_recommend(f"{FIT} --users users.csv --users-column user=person")["user"])
    assert users == {"007", "7", "8", "9", "10", "ann"}


def test_newcomers_events_keep_their_weights(capsys):
    Path("events.csv").write_text("user,item,event\n1,a,buy\n1,b,buy\n2,c,buy\n2,d,buy\n3,a,hide\n")
    Path("today.csv").write_text("user,item,event\nnew,a,hide\nnew,c,buy\n")
    weights = "--event-weight buy=2 --event-weight hide=-1"
    run_recommend(f"--ratings events.csv {weights} --save model")
    result = run_recommend(f"--load model --ratings today.csv {weights}")
    expected = load_model("model").recommend_new({"a": -1, "c": 2})
    assert get_items(result, "new") == expected["item"].tolist() == ["d", "b"]
    np.testing.assert_allclose(result.loc[result["user"] == "new", "score"], expected["score"], rtol=1e-5)
    assert main(["recommend", "--out", "lists.csv", "--load", "model", "--ratings", "ratings.csv"]) == 1
    assert "--event-weight" in capsys.readouterr().err


def test_text_newcomer_joins_integer_users_after_an_empty_batch():
    Path("ratings.csv").write_text("user,item\n1,1\n1,2\n2,1\n2,2\n")
    Path("users.csv").write_text("user\n003\n")
    assert run_recommend("--ratings ratings.csv --users users.csv")["user"].tolist() == ["003", "003"]


def test_saved_model_serves_newcomers(capsys, monkeypatch):
    monkeypatch.setattr(lists, "BATCH_ROW_COUNT", 5)
    before = run_recommend(f"{FIT} --save model")
    Path("today.csv").write_text("user,item,rating\nnew,01,1\nnew,99,1\n007,03,1\n")
    Path("links.csv").write_text("user,friend\n8,linked\nlinked,stranger\n")
    result = run_recommend("--load model --ratings today.csv --friends links.csv")
    assert "Newcomers: 3." in (output := capsys.readouterr().out)
    assert "1 of their items and 2 of their friends" in output
    assert get_items(result, "007") == [item for item in get_items(before, "007") if item != "03"]
    model = load_model("model")
    assert get_items(result, "new") == model.recommend_new({"01": 1})["item"].tolist()
    expected = model.recommend_new(friends=["8"])["item"].tolist()
    assert get_items(result, "linked") == expected
    assert get_items(run_recommend("--load model --friends links.csv"), "linked") == expected


@pytest.mark.parametrize("weight", ["0", "0.5", ""])
def test_diversify_wraps_a_fitted_or_saved_model(weight):
    fitted = run_recommend(f"{FIT} --model Popularity --diversify {weight} --save model")
    model = load_model("model")
    assert isinstance(model, Reranker)
    assert isinstance(model.model_, Popularity)
    assert model.weight == (float(weight) if weight else None)
    pd.testing.assert_frame_equal(run_recommend(f"--load model --diversify {weight}"), fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Pass --ratings"),
        (f"{FIT} --out lists.txt", ".csv or .parquet"),
        (f"{FIT} --out missing/lists.csv", "writable directory"),
        (f"{FIT} --save .", "writable directory"),
        (f"{FIT} --out alias.csv", "overwrite the file of --ratings"),
        (f"{FIT} --save friends.csv", "overwrite the file of --friends"),
        (f"{FIT} --save lists.csv", "overwrite the file of --out"),
        (f"{FIT} --model Nope", "Unknown model"),
        (f"{FIT} --diversify 2", "between 0 and 1"),
        (f"{FIT} --diversify -k 101", "at most 100"),
        (f"{FIT} --items-column item=sku", "needs --items"),
        ("--load ratings.csv --model Popularity", "cannot be combined"),
    ],
)
def test_invalid_options_fail_before_reading(options, message, capsys, monkeypatch):
    Path("alias.csv").symlink_to("ratings.csv")
    monkeypatch.delattr(SocialRatings, "read")
    assert main(["recommend", "--out", "lists.csv", *options.split()]) == 1
    assert message in capsys.readouterr().err
    assert sorted(os.listdir()) == ["alias.csv", "friends.csv", "ratings.csv"]


def test_failure_in_a_later_batch_keeps_the_previous_file(monkeypatch):
    def generate_lists(*arguments):
        yield pd.DataFrame({"user": [1]})
        raise OSError("No space left on device")

    Path("lists.csv").write_text("previous")
    monkeypatch.setattr(lists, "generate_lists", generate_lists)
    assert main(["recommend", "--out", "lists.csv", "--model", "Popularity", *FIT.split()]) == 1
    assert Path("lists.csv").read_text() == "previous"
    assert sorted(os.listdir()) == ["friends.csv", "lists.csv", "ratings.csv"]


def test_accuracy_is_held_out_by_time_and_sampled_on_large_data(capsys, monkeypatch):
    ratings = datasets.load("simulated").ratings[["user", "item"]]
    ratings["timestamp"] = np.random.default_rng(0).permutation(len(ratings))
    ratings.to_csv("ratings.csv", index=False)
    run_recommend("--ratings ratings.csv --model Popularity")
    train, test = holdout(SocialRatings(ratings), "time")
    recommended = Popularity().fit(train).recommend().groupby("user")["item"].agg(set)
    liked = test.ratings.groupby("user")["item"].agg(set)
    recall = np.mean([len(items & recommended[user]) / len(items) for user, items in liked.items()])
    output = capsys.readouterr().out
    assert "the latest fifth" in output
    assert f"recall@10 {recall:.4f}" in output

    monkeypatch.setattr(lists, "SAMPLE_RATING_COUNT", len(ratings) // 2)
    run_recommend("--ratings ratings.csv --model Popularity")
    assert "a sample of connected users" in capsys.readouterr().out
    run_recommend("--ratings ratings.csv --model Popularity --no-evaluate")
    assert "recall" not in capsys.readouterr().out


def test_friends_are_named_only_on_request():
    Path("friends.csv").write_text("user,friend\nann,bob\n")
    Path("ratings.csv").write_text("user,item\nbob,a\nbob,b\ncy,b\n")
    assert not run_recommend(FIT)["reason"].str.contains("bob").any()
    assert run_recommend(f"{FIT} --name-friends")["reason"].str.contains("bob").any()
