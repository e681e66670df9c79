import logging
import traceback

import pytest

from sociolab.linking.networks import SOURCES, Facebook, ServiceError, X, find_profiles, find_reference
from sociolab.linking.networks.client import is_loopback

pytestmark = pytest.mark.usefixtures("clock")
each_network = pytest.mark.parametrize("client_class", [X, Facebook])


@each_network
def test_token_is_in_no_url_log_row_or_cache_file(client_class, services, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    services.page_size = 1
    services.add_account("acme", "Acme", posts=["One", "Two"])
    failing = services.add_account("acmeuk")
    services.override_response(f"/{failing}", 403, {"error": {"message": f"Refused {services.token}"}})
    network = client_class()
    rows = find_profiles("Acme", network)
    cache = b"".join(file.read_bytes() for file in (tmp_path / "cache" / "http").iterdir()).decode("latin-1")
    assert "Two" in cache and "GET" in caplog.text and "Refused [token]" in rows["note"][1]
    urls = [call.url for call in services.calls]
    assert "s3cr3t" not in f"{cache} {caplog.text} {rows.to_csv()} {urls} {vars(network)}"


@each_network
def test_authentication_error_names_variable_but_not_token(client_class, monkeypatch):
    monkeypatch.setenv(client_class.token_variable, "expired-s3cr3t")
    with pytest.raises(ServiceError, match=f"Check {client_class.token_variable}") as caught:
        find_profiles("Acme", client_class())
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))


@each_network
@pytest.mark.parametrize("token", ["", "s3cr3t\nmore", "Bearer s3cr3t", "“s3cr3t”"])
def test_invalid_token_is_rejected_without_disclosure(client_class, token, monkeypatch):
    monkeypatch.setenv(client_class.token_variable, token)
    with pytest.raises(ValueError, match=client_class.token_variable) as caught:
        client_class()
    assert "s3cr3t" not in str(caught.value)


@each_network
@pytest.mark.parametrize("offset", [0, 188])
def test_token_is_redacted_from_plain_text_before_truncation(client_class, services, offset):
    services.override_response("search", 403, ("x" * offset + services.token).encode())
    with pytest.raises(ServiceError, match=r"\[token\]") as caught:
        client_class().search("Acme", 20)
    assert "s3cr3t" not in str(caught.value)


def test_space_around_a_token_is_ignored(services, monkeypatch):
    monkeypatch.setenv("X_USER_TOKEN", f" {services.token}\r\n")
    assert X().search("Acme", 20) == []


def test_call_with_a_token_follows_no_redirect(services):
    services.override_response("search", 302, headers={"Location": f"{services.url}/elsewhere/"})
    with pytest.raises(ServiceError, match="302"):
        X().search("Acme", 20)
    assert len(services.calls) == 1


def test_only_x_and_facebook_are_sent_a_token(network, services):
    find_profiles("Acme", network)
    find_reference("Acme", [client_class() for client_class in SOURCES.values()])
    with_token = {call.url.split("/")[1] for call in services.calls if "s3cr3t" in str(call.headers)}
    assert with_token == {network.name.lower()} & {"x", "facebook"}


def test_token_is_accepted_for_https_or_loopback():
    for url in ("https://mirror.invalid", "http://localhost:8000"):
        assert X(url).base_url == url
    assert not is_loopback("http://mirror.invalid") and not is_loopback("http://localhost.invalid")


def test_token_is_not_sent_over_plain_http_to_another_machine(monkeypatch):
    monkeypatch.setattr("sociolab.linking.networks.client.is_loopback", lambda url: False)
    with pytest.raises(ValueError, match="only over https"):
        X()
