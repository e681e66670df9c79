"""Filters, newcomers in bulk, similar items and reasons."""

import numpy as np
import pandas as pd
import pytest

from sociolab.recsys import Recommender, Reranker, SocialRanker, SocialRatings
from sociolab.recsys.models import Popularity, ranker_reranking, ranker_signals
from sociolab.recsys.models.registry import make_model


class Modular(Recommender):
    """A plug-in with only the two required methods."""

    predicts_ratings = False

    def learn(self, data):
        pass

    def estimate(self, users, items):
        return (users + 2) * (items + 1) % 1009.0


MODELS = {
    "plug-in": Modular(),
    "two stages": SocialRanker(candidates=20, factors=16),
    "first stage": SocialRanker(candidates=0, factors=16),
    **{name: name for name in ("S", "BayesianMF", "Popularity")},
}


@pytest.fixture(scope="module", params=MODELS)
def model(request, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranker_reranking, "MIN_TRAINING_USERS", 50)
        patch.setattr(ranker_signals, "MAX_BASIS_ITEMS", 60)
        return make_model(MODELS[request.param]).fit(data.with_dislike_threshold(None))


@pytest.fixture
def club():
    histories = {"ann": "ab", "bob": "abc", "cy": "acd", "dee": "e", "eve": "e"}
    likes = pd.DataFrame(
        [(user, item) for user, items in histories.items() for item in items], columns=["user", "item"]
    )
    links = pd.DataFrame(
        [("ann", "bob"), ("ann", "cy"), ("ann", "dee"), ("fay", "eve")], columns=["user", "friend"]
    )
    return SocialRanker(factors=2).fit(SocialRatings(likes, links))


@pytest.mark.parametrize("allowed_count", [0, 3, 25, 90])
def test_filters_match_brute_force(model, allowed_count):
    rng = np.random.default_rng(allowed_count)
    data = model.data_
    users = rng.permutation(data.users.labels)[:12]
    allowed = rng.permutation(data.items.labels)[:allowed_count]
    exclude = model.recommend(users, 30).sample(frac=0.7, random_state=0)
    lists = model.recommend(users, 8, items=allowed, exclude=exclude)
    forbidden = set(map(tuple, pd.concat([exclude, data.ratings])[["user", "item"]].to_numpy()))
    for user in users:
        permitted = [item for item in allowed if (user, item) not in forbidden]
        expected = np.sort(
            model.estimate(data.users.find([user] * len(permitted)), data.items.find(permitted))
        )
        listed = lists[lists["user"] == user]
        assert set(listed["item"]) <= set(permitted) and listed["item"].is_unique
        np.testing.assert_allclose(listed["score"], expected[::-1][:8], atol=1e-3)


def test_reranker_fills_lists_from_allowed_items(data):
    reranker = Reranker("Popularity", 0.5).fit(data)
    allowed = data.items.labels[np.argsort(data.item_counts)[:30]]
    exclude = reranker.recommend(items=allowed, k=2)
    lists = reranker.recommend(items=allowed, exclude=exclude, k=5)
    assert lists["item"].isin(allowed).all() and lists.merge(exclude, on=["user", "item"]).empty
    assert lists.groupby("user").size().eq(5).all()


def test_filters_ignore_unknown_ids_unless_all_are_unknown(club):
    exclude = pd.DataFrame({"User": ["ann", "nobody", "ann"], "Item": ["c", "d", "z"]})
    assert club.recommend(["ann", "ann"], items=["c", "d", "z"], exclude=exclude)["item"].tolist() == [
        "d",
        "d",
    ]
    with pytest.raises(ValueError, match="No id in items is known"):
        club.recommend(items=["z"])


def test_bulk_newcomers_match_single_calls_and_count_skipped_rows(model):
    ratings = pd.DataFrame({"user": ["x", "x", "x", "y"], "item": [3, 9, "new", 4], "rating": [5, 1, 4, 4]})
    friends = pd.DataFrame({"user": ["x", "x", "w", "w", "w"], "friend": [1, 1, 2, "stranger", "x"]})
    lists = model.recommend_newcomers(ratings, friends, users=["w", "x", "y", "z"], k=5)
    assert lists.attrs["skipped"] == {"items": 1, "friends": 2}
    arguments = {"w": (None, [2]), "x": ({3: 5, 9: 1}, [1]), "y": ({4: 4}, None), "z": (None, None)}
    for user, (own_ratings, own_friends) in arguments.items():
        expected = model.recommend_new(own_ratings, own_friends, k=5)
        np.testing.assert_allclose(lists["score"][lists["user"] == user], expected["score"], atol=1e-3)
    filtered = model.recommend_newcomers(
        ratings, items=[3, 4, 5], exclude=pd.DataFrame({"user": ["y"], "item": [5]})
    )
    assert filtered.groupby("user")["item"].agg(set).to_dict() == {"x": {4, 5}, "y": {3}}
    with pytest.raises(ValueError, match="Unknown item"):
        model.recommend_new(["new"])


def test_similar_items_prefer_the_same_audience_to_a_bestseller():
    likes = [(user, "bestseller") for user in range(200)]
    likes += [(user, f"volume {volume}") for user in range(10) for volume in (1, 2, 3)]
    model = Popularity().fit(SocialRatings(pd.DataFrame(likes, columns=["user", "item"])))
    similar = model.similar_items("volume 1", k=3)
    assert list(similar) == ["item", "rank", "similar_item", "score"]
    assert similar["similar_item"].tolist() == ["volume 2", "volume 3", "bestseller"]
    assert model.similar_items(k=1)["rank"].tolist() == [1] * 4


def test_similar_items_match_dense_formula(data):
    likes = data.drop_dislikes().matrix.toarray() > 0
    counts = likes.sum(axis=0)
    scores = (likes.T / np.sqrt(likes.sum(axis=1).clip(min=1))) @ likes
    scores *= np.sqrt(counts) / (counts + 3) / np.sqrt(counts.clip(min=1))[:, None]
    np.fill_diagonal(scores, 0)
    similar = Popularity().fit(data).similar_items(data.items.labels[:9], k=4)
    np.testing.assert_allclose(similar["score"], -np.sort(-scores[:9])[:, :4].ravel(), rtol=2e-3)


def test_reasons_name_own_items_and_no_friend_by_default(club):
    lists = pd.DataFrame(
        {"user": ["ann", "ann", "fay", "nobody"], "item": ["c", "e", "e", "a"]}, index=[7, 7, 1, 0]
    )
    assert club.explain(lists, item_names={"a": "Emma", "z": "Other"})["reason"].tolist() == [
        "Liked by people who, like you, liked Emma, and by 2 of your friends.",
        "Liked by 1 of your friends.",
        "Liked by 2 people.",  # A count would reveal Fay's only friend.
        "Liked by 3 people.",
    ]
    named = club.explain(lists, name_friends=True)["reason"].tolist()
    assert named[0].endswith("liked a, and by bob and 1 other friend.") and named[2] == "Liked by eve."
    newcomer = pd.DataFrame({"user": ["new"], "item": ["d"]})
    explained = club.explain(club.recommend_newcomers(newcomer, k=1), ratings=newcomer)
    assert explained["reason"].item().endswith("liked d.")
    assert "reason" in club.explain(lists[:0])


def test_reasons_are_true(data):
    model = Popularity().fit(data)
    lists = model.explain(model.recommend(k=3))
    pd.testing.assert_frame_equal(model.explain(lists), lists)
    likes = data.drop_dislikes().matrix.toarray() > 0
    own_items = lists["reason"].str.extract(r"you, liked (\d+)")[0].dropna().astype(int)
    own_items[:] = data.items.find(own_items)
    lists = lists.assign(user=data.users.find(lists["user"]), item=data.items.find(lists["item"]))
    named = lists.loc[own_items.index]
    assert len(named) > 0.9 * len(lists) and likes[named["user"], own_items].all()
    assert (likes[:, own_items] & likes[:, named["item"]]).any(axis=0).all()
    counts = lists["reason"].str.extract(r"(\d+) of your")[0].dropna().astype(int)
    expected = (data.graph @ likes)[lists["user"], lists["item"]]
    assert len(counts) and counts.tolist() == expected[counts.index].tolist()


def test_ranker_follows_event_weights_and_never_lists_a_rejected_item():
    rows = [
        (f"{genre} {user}", f"{genre} {item}", "view")
        for genre in "xy"
        for user in range(4)
        for item in range(3)
    ]
    rows += [("ann", "x 0", "buy"), ("ann", "y 0", "view"), ("bob", "x 0", "view"), ("bob", "y 0", "buy")]
    rows += [("ann", "x 1", "hide"), ("bob", "y 1", "hide"), ("bob", "y 1", "view")]
    events = pd.DataFrame(rows, columns=["user", "item", "event"])
    data = SocialRatings(events, event_weights={"buy": 5, "view": 1, "hide": -1})
    model = SocialRanker(factors=4).fit(data)
    lists = model.recommend(["ann", "bob"])
    assert lists.query("rank == 1")["item"].tolist() == ["x 2", "y 2"]
    assert lists.merge(events, on=["user", "item"]).empty
    newcomers = model.recommend_newcomers(data.ratings, users=["ann", "bob"])
    pd.testing.assert_frame_equal(newcomers, lists, atol=1e-4)
