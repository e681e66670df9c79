"""The websites, follower counts, proofs and labels that each service gives."""

import pytest

from sociolab.linking.networks import Bluesky, DuckDuckGo, Facebook, Mastodon, X, find_profiles

COLUMNS = ["website", "followers", "verified", "verified_domains", "affiliated_with", "network_labels"]


def find_evidence(network):
    """Return the non-empty evidence columns of each search result."""
    rows = find_profiles("Acme", network)[COLUMNS].to_dict("records")
    return [{name: value for name, value in row.items() if value not in ("", None)} for row in rows]


def build_field(url, verified_at=None, css_class=""):
    return {"value": f'<a href="{url}" class="{css_class}">acme.test</a>', "verified_at": verified_at}


def test_bluesky_evidence(services):
    details = {"website": "https://acme.test/shop", "followersCount": 9000}
    services.add_account("acme.test", details=details, verification={"verifiedStatus": "valid"})
    labels = [{"val": "impersonation"}, {"val": "!hide"}, {"val": "spam", "neg": True}]
    services.add_account(
        "acme", details={"followersCount": 0}, labels=labels, verification={"verifiedStatus": "invalid"}
    )
    services.add_account("handle.invalid", verification={"trustedVerifierStatus": "valid"})
    assert find_evidence(Bluesky()) == [
        {
            "website": "https://acme.test/shop",
            "followers": 9000,
            "verified": "trusted",
            "verified_domains": "acme.test",
        },
        {"followers": 0, "verified": "false", "network_labels": "!hide impersonation"},
        {"verified": "trusted"},
    ]


def test_bluesky_fetches_details_in_batches_without_excluded_accounts(services):
    services.add_account("private", labels=[{"val": "!no-unauthenticated"}])
    for number in range(26):
        services.add_account(f"acme{number}", details={"followersCount": number})
    assert list(find_profiles("Acme", Bluesky(), limit=30)["followers"]) == list(range(26))
    assert [len(call.query["actors"]) for call in services.find_calls("getProfiles")] == [25, 1]


def test_bluesky_failed_batch_keeps_posts_and_other_batches(services, caplog):
    for number in range(26):
        services.add_account(f"acme{number}", posts=["Hello"], details={"followersCount": 7})
    services.override_response("getProfiles", 400, {"message": "Refused"}, times=1)
    rows = find_profiles("Acme", Bluesky(), limit=30)
    assert list(rows["note"]) == ["incomplete: Bluesky returned HTTP 400: Refused."] * 25 + [""]
    assert list(rows["posts"]) == [["Hello"]] * 26
    assert rows["followers"].dropna().to_dict() == {25: 7}
    assert "25 of 26 profiles" in caplog.text


def test_x_evidence(services):
    services.included_users = [{"id": "7", "username": "AcmeGroup"}]
    services.add_account(
        "acme",
        url="https://t.co/a",
        entities={"url": {"urls": [{"url": "https://t.co/a", "expanded_url": "https://acme.test"}]}},
        public_metrics={"followers_count": 9000},
        verified_type="business",
        affiliation={"user_id": ["7"]},
    )
    services.add_account("acmeuk", verified_type="none", affiliation={"user_id": ["101"]})
    services.add_account("notacme", verified_type="blue", parody=True, affiliation={"user_id": None})
    assert find_evidence(X()) == [
        {
            "website": "https://acme.test",
            "followers": 9000,
            "verified": "business",
            "affiliated_with": "AcmeGroup",
        },
        {"verified": "false", "affiliated_with": "acme"},
        {"verified": "blue", "network_labels": "parody"},
    ]


def test_facebook_evidence(services):
    details = {"website": "acme.test, https://shop.test", "followers_count": 9000}
    services.add_account("acme", details=details, verification_status="blue_verified")
    services.add_account("acmefans", verification_status="not_verified")
    assert find_evidence(Facebook()) == [
        {"website": "acme.test https://shop.test", "followers": 9000, "verified": "true"},
        {"verified": "false"},
    ]


def test_mastodon_evidence(services):
    fields = [
        build_field("https://Acme.test/", "2030-01-01"),
        build_field("https://shop.test"),
        build_field("https://town.test/@sam", css_class="u-url mention"),
        {"value": "Since 1949"},
    ]
    services.add_account("acme", fields=fields, followers_count=9000)
    services.add_account("acme_help", limited=True, followers_count="hidden")
    assert find_evidence(Mastodon()) == [
        {
            "website": "https://Acme.test/ https://shop.test",
            "followers": 9000,
            "verified_domains": "acme.test",
        },
        {"network_labels": "limited"},
    ]
    assert find_profiles("Acme", Mastodon())["note"][1] == "limited by the instance's moderators"


@pytest.mark.parametrize("url", ["https://acme.test/u/sam", "https://acme.test/?user=sam", "https://["])
def test_mastodon_verified_subpage_proves_no_domain(services, url):
    services.add_account("sam", fields=[build_field(url, "2030-01-01")])
    assert find_evidence(Mastodon()) == [{"website": url}]


@pytest.mark.parametrize(
    ("name", "heading", "entity", "url", "expected"),
    [
        ("Acme", "Acme", "company", "https://www.acme.com/", "acme.com"),
        ("acme", "Acme Inc.", "company", "https://global.acme.co.uk/en/", "acme.co.uk"),
        ("Acme", "Acme (company)", "company", "https://acme.com", "acme.com"),
        ("Acme Anvil Works", "Acme Anvil Works", "company", "https://aaw.com", "aaw.com"),
        ("Acme", "Acme", "", "https://acme.com", "acme.com"),
        ("Acme", "Acme", "brand", "https://globex.com", ""),
        ("Acme", "Acme", "film", "https://acme.com", ""),
        ("Acme", "Acme Airlines", "airline", "https://acme.com", ""),
        ("Acme", "Globex", "company", "https://globex.com", ""),
        ("Acme AG", "Acme Inc.", "company", "https://acme.com", ""),
        ("Acme", "Acme", "company", "https://pages.com/acme", ""),
        ("Acme", "Acme", "company", "https://acme.pages.com", ""),
        ("Acme", "Acme", "company", "", ""),
        ("Acme", "", "company", "https://acme.com", ""),
    ],
)
def test_duckduckgo_domain_requires_a_clear_match(services, name, heading, entity, url, expected):
    services.abstracts[name] = "An abstract."
    results = [{"Text": "Blog", "FirstURL": "https://blog.com"}, {"Text": "Official site", "FirstURL": url}]
    services.instant_answer = {"Heading": heading, "Entity": entity, "Results": results}
    reference = DuckDuckGo().fetch_reference(name)
    assert (reference.text, reference.domain) == ("An abstract.", expected)
