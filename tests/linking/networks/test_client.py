import json

import pytest

from sociolab.linking.networks import Bluesky, Facebook, ServiceError, X, client, find_profiles

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.parametrize("status", [429, 500, "drop"])
def test_transient_errors_are_retried_with_backoff(services, clock, status):
    services.add_account("acme")
    services.override_response("search", status, times=3)
    assert len(Bluesky().search("Acme", 20)) == 1
    assert clock.slept == [1, 2, 4]


def test_stalled_request_times_out(services, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.02)
    services.override_response("search", "stall")
    with pytest.raises(ServiceError, match=r"Timeout.*Tried 4 times"):
        Bluesky().search("Acme", 20)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "30"}, 30),
        ({"Retry-After": "Tue, 01 Jan 2030 00:00:30 GMT"}, 30),
        ({"x-rate-limit-reset": "1893456030"}, 30),
        ({"ratelimit-reset": "1893456030"}, 30),
        ({"X-RateLimit-Reset": "2030-01-01T00:00:30.000000Z"}, 30),
        ({"Retry-After": "soon"}, 1),
        ({"Retry-After": "inf"}, 1),
        ({"x-rate-limit-reset": "1500000000"}, 1),
    ],
)
def test_client_waits_for_rate_limit_reset(services, clock, headers, seconds):
    services.override_response("search", 429, headers=headers, times=1)
    Bluesky().search("Acme", 20)
    assert [call.time - clock.start for call in services.calls] == [0, seconds]


@pytest.mark.parametrize(
    ("status", "code"), [(400, 4), (400, 17), (400, 32), (400, 613), (400, 80001), (429, None)]
)
def test_facebook_rate_limit_stops_all_requests(services, status, code):
    for number in range(3):
        services.add_account(f"acme{number}")
    services.override_response("101/posts", status, {"error": {"code": code, "type": "OAuthException"}})
    notes = find_profiles("Acme", Facebook())["note"]
    assert list(notes) == ["incomplete: Facebook's rate limit is reached; try again later."] * 3
    assert len(services.calls) == 3


def test_facebook_cooldown_follows_usage_header(services, clock):
    services.add_account("acme")
    usage = {"1": [{"estimated_time_to_regain_access": minutes} for minutes in (0, 19, 5)]}
    headers = {"X-Business-Use-Case-Usage": json.dumps(usage)}
    services.override_response("search", 400, {"error": {"code": 80001}}, headers, times=1)
    network = Facebook()
    for _ in range(2):
        with pytest.raises(ServiceError, match="try again in 19 min"):
            network.search("Acme", 20)
        clock.start += 10 * 60
    assert len(services.calls) == 1
    assert len(network.search("Acme", 20)) == 1


def test_x_usage_cap_is_not_retried(services, clock):
    for number in range(3):
        services.add_account(f"acme{number}")
    problem = {"type": "https://api.x.com/2/problems/usage-capped"}
    services.override_response("tweets", 429, problem, {"x-rate-limit-reset": clock.start + 900})
    notes = find_profiles("Acme", X())["note"]
    assert all("usage cap" in note and "try again" not in note for note in notes)
    assert len(services.calls) == 2 and not clock.slept


@pytest.mark.parametrize("status", [200, 403, 503])
def test_plain_text_error_is_quoted_and_truncated(network, services, status):
    services.override_response("search", status, b"Blocked in\nyour region. " + b"x" * 1000)
    with pytest.raises(ServiceError, match=f"HTTP {status}: Blocked in your region") as caught:
        network.search("Acme", 20)
    assert len(str(caught.value)) < 300


def test_empty_error_body_falls_back_to_reason_phrase(services):
    services.override_response("search", 403, b"")
    with pytest.raises(ServiceError, match="HTTP 403: Forbidden"):
        Bluesky().search("Acme", 20)


@pytest.mark.parametrize(("remaining", "slept"), [(0, [20]), (1, [])])
def test_exhausted_quota_delays_next_request(services, clock, remaining, slept):
    services.add_account("acme")
    services.add_account("acmeuk")
    headers = {"x-rate-limit-remaining": remaining, "x-rate-limit-reset": clock.start + 20}
    services.override_response("101/tweets", 200, {"meta": {}}, headers)
    find_profiles("Acme", X())
    assert clock.slept == slept


def test_rate_limits_are_per_endpoint(services, clock):
    services.add_account("acme", posts=["Hello"])
    headers = {"x-rate-limit-remaining": 0, "x-rate-limit-reset": clock.start + 900}
    services.override_response("search", 200, {"data": [{"id": "101"}]}, headers)
    assert find_profiles("Acme", X())["posts"][0] == ["Hello"]


def test_long_rate_limit_stops_requests_and_rerun_resumes(services, clock):
    for number in range(4):
        services.add_account(f"acme{number}", posts=["Hello"])
    services.override_response("102/tweets", 429, headers={"x-rate-limit-reset": clock.start + 900}, times=1)
    rows = find_profiles("Acme", X())
    assert ["try again in 15 min" in note for note in rows["note"]] == [False, True, True, True]
    assert len(services.calls) == 3 and sum(clock.slept) <= 1
    clock.start += 900
    assert list(find_profiles("Acme", X())["posts"]) == [["Hello"]] * 4
    assert len(services.calls) == 6


def test_consecutive_failures_start_cooldown(services, clock):
    for number in range(10):
        services.add_account(f"acme{number}")
    services.override_response("getAuthorFeed", 500, times=12)
    network = Bluesky()
    assert find_profiles("Acme", network)["note"].str.startswith("incomplete").sum() == 10
    assert len(services.find_calls("getAuthorFeed")) == 12
    clock.start += 61
    assert set(find_profiles("Acme", network)["note"]) == {""}


def test_responses_are_cached_for_a_day_unless_refreshed(network, services, clock):
    services.add_account("acme", "Old", posts=["Hello"])
    first = find_profiles("Acme", network)
    services.calls.clear()
    services.accounts[0].name = "New"
    assert find_profiles("Acme", type(network)()).equals(first) and not services.calls
    assert find_profiles("Acme", type(network)(refresh=True))["display_name"][0] == "New"
    services.accounts[0].name = "Newer"
    clock.start += 24 * 3600 + 1
    assert find_profiles("Acme", network)["display_name"][0] == "Newer"


def test_corrupt_cache_entry_is_refetched(services, tmp_path):
    services.add_account("acme")
    first = find_profiles("Acme", Bluesky())
    for file in (tmp_path / "cache" / "http").iterdir():
        file.write_bytes(file.read_bytes()[:10])
    assert find_profiles("Acme", Bluesky()).equals(first)


def test_base_url_overrides_environment_and_is_cached_separately(services):
    services.add_account("acme")
    services.override_response("^/mirror/xrpc/", 200, {"actors": []})
    assert len(Bluesky().search("Acme", 20)) == 1
    assert Bluesky(f"{services.url}/mirror/").search("Acme", 20) == []


def test_bare_host_means_https(services):
    host = services.url.removeprefix("http://")
    assert Bluesky(host).base_url == f"https://{host}"


@pytest.mark.parametrize("form", ["ftp://{}", "http://{}/?key=1", "http://me:word@{}", "http://"])
def test_malformed_base_url_is_refused(services, form):
    with pytest.raises(ValueError, match="base URL must look like"):
        Bluesky(form.format(services.url.removeprefix("http://")))


def test_error_message_escapes_control_characters(services):
    services.override_response("search", 400, {"message": "\x1b[2Jgone\u202e"})
    with pytest.raises(ServiceError) as caught:
        Bluesky().search("Acme", 20)
    assert str(caught.value) == r"Bluesky returned HTTP 400: \x1b[2Jgone\u202e."
