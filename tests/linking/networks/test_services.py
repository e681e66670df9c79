"""Service-specific behaviour."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sociolab.linking.networks import (
    Bluesky,
    DuckDuckGo,
    Facebook,
    Mastodon,
    Reference,
    Wikipedia,
    X,
    find_profiles,
    find_reference,
)
from sociolab.linking.networks.x import normalize_query

HIDDEN = [{"val": "!no-unauthenticated"}]


def test_bluesky_strips_domain_from_handle_only(services):
    addresses = ["acme.bsky.social", "acme.test", "jobs.acme.co.uk"]
    for address in [*addresses, "handle.invalid"]:
        services.add_account(address)
    rows = find_profiles("Acme", Bluesky())
    assert list(rows["handle"]) == ["acme", "acme", "jobs.acme", ""]
    assert list(rows["address"]) == [*addresses, "did:plc:104"]


def test_bluesky_excludes_no_unauthenticated_accounts(services, caplog):
    hidden = services.add_account("private", labels=HIDDEN)
    services.add_account("public", labels=[{"val": "!no-unauthenticated", "neg": True}])
    assert list(find_profiles("Acme", Bluesky())["handle"]) == ["public"]
    assert not services.find_calls(hidden + "&") and "Left out 1 of 2" in caplog.text


def test_bluesky_skips_reposts_hidden_posts_and_posts_without_text(services):
    services.add_account("acme")
    feed = [
        {
            "post": {"uri": "1", "record": {"text": "Theirs"}},
            "reason": {"$type": "app.bsky.feed.defs#reasonRepost"},
        },
        {"post": {"uri": "2", "record": {"text": "Hidden"}, "labels": HIDDEN}},
        {"post": {"uri": "3", "record": {}}},
        {"post": {"uri": "4", "record": {"text": "Ours"}}},
    ]
    services.override_response("getAuthorFeed", 200, {"feed": feed})
    assert find_profiles("Acme", Bluesky())["posts"][0] == ["Ours"]


def test_mastodon_html_becomes_text(services):
    note = '<p>AT&amp;T<br>&lt;b&gt;</p><p>See <a href="#">@<span>acme</span></a><script>x()</script></p>'
    services.add_account("acme@town.test", note=note)
    row = find_profiles("Acme", Mastodon()).iloc[0]
    assert list(row[["address", "handle", "description"]]) == ["acme@town.test", "acme", "AT&T <b> See @acme"]


def test_mastodon_flags_are_noted_and_obeyed(services):
    links = [
        {"value": '<a href="https://acme.test">acme.test</a>', "verified_at": "2030-01-01"},
        {"value": "other", "verified_at": None},
    ]
    services.add_account("acme", fields=links, moved={"acct": "acme@town.test"})
    services.add_account("quiet", posts=["Hello"], noindex=True)
    services.add_account("gone", suspended=True)
    rows = find_profiles("Acme", Mastodon())
    assert list(rows["address"]) == ["acme@127.0.0.1", "quiet@127.0.0.1"]
    assert rows["note"][0] == "verified link to https://acme.test; moved to acme@town.test"
    assert rows["posts"][1] == [] and "opted out" in rows["note"][1]


@pytest.mark.parametrize(("indexable", "expected"), [(False, []), (True, ["Hello"]), (None, ["Hello"])])
def test_mastodon_obeys_indexable_of_remote_accounts(services, indexable, expected):
    services.add_account("acme@town.test", posts=["Hello"], indexable=indexable)
    assert find_profiles("Acme", Mastodon())["posts"][0] == expected
    assert len(services.find_calls("statuses")) == len(expected)


@pytest.mark.parametrize("name", ["HP", "3M", "@HP"])
def test_mastodon_rejects_short_query(services, name):
    services.add_account("hp")
    with pytest.raises(ValueError, match="3 or more characters; pass a longer query"):
        find_profiles(name, Mastodon())
    assert not services.calls
    assert len(find_profiles(name, Mastodon(), query=f"{name} Inc")) == 1


def test_mastodon_warns_when_results_are_truncated(services, caplog):
    for number in range(45):
        services.add_account(f"acme{number}")
    assert len(Mastodon().search("Acme", 45)) == 40
    assert "first 40" in caplog.text


def test_x_keeps_a_protected_account_without_asking_for_its_posts(services):
    services.add_account("acme", "Acme", "Tools", ["Secret"], protected=True)
    row = find_profiles("Acme", X()).iloc[0]
    assert (row["description"], row["posts"]) == ("Tools", []) and "protected" in row["note"]
    assert not services.find_calls("tweets")


def test_x_reports_a_refusal_that_comes_with_status_200(services):
    services.add_account("acme")
    services.override_response(
        "tweets", 200, {"errors": [{"title": "Authorization Error", "detail": "Not authorized."}]}
    )
    assert "Not authorized." in find_profiles("Acme", X())["note"][0]


def test_x_reads_long_posts_in_full(services):
    posts = ["Anvils. " * 100, "Short"]
    services.add_account("acme", posts=posts)
    assert find_profiles("Acme", X())["posts"][0] == posts


def test_x_response_without_data_and_meta_is_empty(services):
    services.add_account("acme")
    services.override_response("tweets|query=Nobody", 200, {})
    assert find_profiles("Acme", X())[["posts", "note"]].to_numpy().tolist() == [[[], ""]]
    assert find_profiles("Nobody", X()).empty


def test_x_page_sizes_match_limits(services):
    for number in range(5):
        services.add_account(f"acme{number}", posts=["Hello"] * 30)
    find_profiles("Acme", X(), limit=2)
    assert [call.query["max_results"] for call in services.calls] == ["2", "20", "20"]


@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("Coca-Cola", "Coca Cola"),
        ("Procter & Gamble", "Procter Gamble"),
        ("L’Ore\u0301al®", "L'Oreal"),
        ("Ørsted 🌍", "Orsted"),
        ("U.S. Bank", "US Bank"),
        ("Booking.com", "Booking com"),
        ("Administration " * 5, "Administration Administration Administration"),
    ],
)
def test_x_query_is_normalized(name, query):
    assert normalize_query(name) == query


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(max_size=80))
def test_x_queries_always_fit_its_pattern(tail):
    assert re.fullmatch(r"[A-Za-z0-9_' ]{1,50}", normalize_query("A" + tail))


def test_x_needs_a_latin_query_for_other_scripts(services):
    services.add_account("acme")
    with pytest.raises(ValueError, match="Latin"):
        find_profiles("任天堂", X())
    assert not services.calls
    assert list(find_profiles("任天堂", X(), query="Nintendo")["organization"]) == ["任天堂"]


def test_facebook_leaves_out_generated_pages_and_uses_ids_for_missing_usernames(services):
    services.add_account("topic", "Acme", is_unclaimed=True)
    key = services.add_account("", "Acme", posts=["", "Hello"], verification_status="blue_verified")
    rows = find_profiles("Acme", Facebook())
    assert rows[["handle", "posts", "note"]].to_numpy().tolist() == [[key, ["Hello"], "verified by Facebook"]]
    assert not services.find_calls("after=")


def test_facebook_keeps_the_bio_when_posts_are_refused(services):
    services.add_account("acme", "Acme", "Tools")
    services.override_response(
        "/posts", 400, {"error": {"code": 10, "message": "Needs Page Public Content Access"}}
    )
    row = find_profiles("Acme", Facebook()).iloc[0]
    assert (row["handle"], row["description"]) == ("acme", "Tools") and "Public Content" in row["note"]


@pytest.mark.parametrize("name", ["AT&T", "Nestlé", "AC/DC Power?", "100% {Pure}"])
def test_sources_encode_special_characters_and_return_credit(services, name):
    services.abstracts[name] = "An abstract."
    services.articles[name.replace(" ", "_")] = "An article."
    assert DuckDuckGo().fetch_reference(name) == Reference(
        "An abstract.",
        f"DuckDuckGo, Encyclopedia, {services.url}/entry",
    )
    assert Wikipedia().fetch_reference(name) == Reference("An article.", "Wikipedia (CC BY-SA)")


def test_wikipedia_follows_redirects_and_sends_contact(services, monkeypatch):
    monkeypatch.setenv("SOCIOLAB_CONTACT", "lab@acme.test\n")
    services.redirects["Acme"] = "Acme_Corporation"
    services.articles["Acme_Corporation"] = "Makes anvils."
    assert Wikipedia().fetch_reference("Acme").text == "Makes anvils."
    assert services.calls[-1].headers["User-Agent"] == "sociolab (lab@acme.test)"


def test_unknown_and_ambiguous_names_have_no_description(services, caplog):
    services.override_response(
        "summary/Mercury", 200, {"type": "disambiguation", "extract": "Mercury may refer to:"}
    )
    for name in ("Nobody", "Mercury"):
        assert find_reference(name, [DuckDuckGo(), Wikipedia()]) == Reference()
    assert not caplog.text


@pytest.mark.parametrize("status", [200, 401, 429, 500])
def test_find_reference_skips_empty_or_failing_source(services, clock, status):
    services.override_response("duckduckgo", status, {})
    services.articles["Acme"] = "Makes anvils."
    assert find_reference("Acme", [DuckDuckGo(), Wikipedia()]).text == "Makes anvils."
