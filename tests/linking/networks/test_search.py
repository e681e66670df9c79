"""The contract of every network in NETWORKS."""

import pytest

from sociolab.linking.networks import Bluesky, Facebook, Mastodon, ServiceError, X, find_profiles


def test_find_profiles_returns_bios_and_twenty_posts(network, services):
    posts = [f"Anvils & <rockets> no. {number}" for number in range(50)]
    services.add_account("acme", "Acme", "Tools & traps", posts)
    services.add_account("007", "Acmé 日本")
    rows = find_profiles(" Acme  Corp ", network)
    assert rows.drop(columns=["address", "verified"]).to_dict("list") == {
        "organization": ["Acme Corp"] * 2,
        "network": [network.name] * 2,
        "handle": ["acme", "007"],
        "display_name": ["Acme", "Acmé 日本"],
        "description": ["Tools & traps", ""],
        "posts": [posts[:20], []],
        "note": ["", ""],
        "followers": [None, None],
        **{name: ["", ""] for name in ("website", "verified_domains", "affiliated_with", "network_labels")},
    }


def test_no_results_give_an_empty_table_with_the_same_columns(network, services):
    empty = find_profiles("Nobody", network)
    services.add_account("acme")
    assert empty.empty and list(empty) == list(find_profiles("Acme", network))


def test_pages_are_followed_up_to_the_limit(network, services):
    services.page_size = 3
    posts = [f"post {number}" for number in range(25)]
    for number in range(9):
        services.add_account(f"acme{number}", posts=posts if number == 0 else ())
    rows = find_profiles("Acme", network, limit=7)
    assert list(rows["handle"]) == [f"acme{number}" for number in range(7)]
    assert rows["posts"][0] == posts[:20]
    assert len(services.find_calls("search")) == (1 if isinstance(network, Mastodon) else 3)


@pytest.mark.parametrize(
    ("name", "on_x"), [("AT&T", "ATT"), ("Nestlé", "Nestle"), ("A+B #1 {c}=?", "A B 1 c")]
)
def test_query_is_url_encoded(network, services, name, on_x):
    services.add_account("acme")
    assert list(find_profiles(name, network)["organization"]) == [name]
    query = services.calls[0].query
    assert query["query"] == on_x if isinstance(network, X) else query["q"] == name


def test_null_and_missing_fields_are_empty(network, services):
    nulls = dict.fromkeys(["displayName", "display_name", "description", "note", "labels", "fields", "moved"])
    services.add_account("acme", None, **nulls)
    services.add_account("no_id", did=None, id=None)
    rows = find_profiles("Acme", network)
    assert rows[["handle", "display_name", "description", "note"]].to_numpy().tolist() == [
        ["acme", "", "", ""]
    ]


def test_unpaired_surrogate_is_removed(network, services):
    services.add_account("acme", "Acme\ud83d", posts=["Cut short\ud83d"])
    row = find_profiles("Acme", network).iloc[0]
    assert (row["display_name"], row["posts"]) == ("Acme", ["Cut short"])


@pytest.mark.parametrize("status", [400, 401, 404, 500, "drop"])
def test_one_failing_profile_does_not_lose_the_others(network, services, status, caplog):
    keys = [services.add_account(f"acme{number}", f"Acme {number}", posts=["Hello"]) for number in range(3)]
    services.override_response(rf"(/|actor=did%3Aplc%3A){keys[1]}\b", status, {"error": "BlockedActor"})
    rows = find_profiles("Acme", network)
    assert list(rows["display_name"]) == ["Acme 0", "Acme 1", "Acme 2"]
    assert list(rows["posts"]) == [["Hello"], [], ["Hello"]]
    assert [note.startswith("incomplete: ") for note in rows["note"]] == [False, True, False]
    assert "1 of 3 profiles" in caplog.text


@pytest.mark.parametrize(("status", "calls"), [(401, 1), (403, 1), (429, 4), (500, 4), (503, 4)])
def test_failed_search_is_an_error_after_bounded_attempts(network, services, status, calls):
    services.override_response("search", status, {"error": "No"})
    with pytest.raises(ServiceError, match=network.name) as caught:
        find_profiles("Acme", network)
    assert caught.value.status == status
    assert len(services.calls) == (1 if isinstance(network, Facebook) and status == 429 else calls)


@pytest.mark.parametrize("body", [b"<html>Sign in to the Wi-Fi</html>", b"", {"hello": "world"}, [1]])
def test_unexpected_body_raises_and_is_not_cached(network, services, body):
    services.add_account("acme")
    services.override_response("search", 200, body, times=1)
    with pytest.raises(ServiceError):
        find_profiles("Acme", network)
    assert len(find_profiles("Acme", network)) == 1


def test_failing_later_page_keeps_the_earlier_ones(services, caplog):
    services.page_size = 1
    services.add_account("acme")
    services.add_account("acmeuk")
    services.override_response("cursor=", 403)
    assert list(find_profiles("Acme", Bluesky())["handle"]) == ["acme"]
    assert "Stopped after 1 of up to 20" in caplog.text


def test_cursor_that_repeats_ends_the_search_without_duplicates(services):
    services.override_response(
        "search", 200, {"actors": [{"did": "did:plc:1", "handle": "acme.test"}], "cursor": "again"}
    )
    assert len(Bluesky().search("Acme", 20)) == 1
    assert len(services.calls) == 2


def test_paging_is_bounded(services):
    services.page_size = 1
    for number in range(15):
        services.add_account(f"acme{number}")
    assert len(Bluesky().search("Acme", 20)) == len(services.calls) == 10


@pytest.mark.parametrize(("name", "limit"), [(" ", 20), ("Acme", 0), ("Acme", 201)])
def test_bad_searches_are_refused_before_any_call(services, name, limit):
    with pytest.raises(ValueError, match=r"empty|from 1 to 200"):
        find_profiles(name, Bluesky(), limit=limit)
    assert not services.calls
