"""A local HTTP server that answers as the six services' specs say. Every account in it is invented."""

import json
import re
import threading
import time
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest

from sociolab.linking.networks import NETWORKS, SOURCES

TOKEN = "4242|s3cr3t/T0ken"
X_USER_FIELDS = {"description", "entities", "parody", "protected", "public_metrics", "url", "verified_type"}
X_MAX_TEXT_LENGTH = 280


class Services:
    """``accounts`` is what a search finds; ``calls`` is the log."""

    token = TOKEN

    def __init__(self, url):
        self.url = url
        self.accounts = []
        self.calls = []
        self.overrides = []
        self.page_size = 1000
        self.abstracts = {}
        self.instant_answer = {}
        self.included_users = []
        self.articles = {}
        self.redirects = {}

    def add_account(self, handle, name="", bio="", posts=(), details=None, **extra):
        """Add an account; ``extra`` goes into its search result, and ``details`` into its full profile."""
        key = str(101 + len(self.accounts))
        self.accounts.append(
            SimpleNamespace(
                id=key, handle=handle, name=name, bio=bio, posts=posts, details=details or {}, extra=extra
            )
        )
        return key

    def override_response(self, pattern, status, body=None, headers=None, times=1000):
        """Answer the next ``times`` URLs that match. The status "drop" hangs up and "stall" never answers."""
        self.overrides.append(
            SimpleNamespace(pattern=pattern, response=(status, body, headers or {}), times=times)
        )

    def find_calls(self, pattern):
        return [call for call in self.calls if re.search(pattern, call.url)]

    def handle_request(self, url, headers):
        parts = urlsplit(url)
        query = {
            name: values if name == "actors" else values[0] for name, values in parse_qs(parts.query).items()
        }
        self.calls.append(SimpleNamespace(url=url, query=query, headers=headers, time=time.time()))
        for override in self.overrides:
            if override.times and re.search(override.pattern, url):
                override.times -= 1
                return override.response
        _, service, path = parts.path.split("/", 2)
        try:
            return (*getattr(self, service)(path, query, headers), {})[:3]
        except (AssertionError, KeyError) as error:
            return 400, {"error": "InvalidRequest", "message": repr(error)}, {}

    def _paginate(self, items, cursor, size, min_size, max_size):
        assert min_size <= int(size) <= max_size
        start = int(cursor or 0)
        end = start + min(int(size), self.page_size)
        return items[start:end], str(end) if end < len(items) else None

    def _get_account(self, key):
        return {account.id: account for account in self.accounts}[key]

    def _get_posts(self, key):
        return [(f"{key}{number:03}", post) for number, post in enumerate(self._get_account(key).posts)]

    def bluesky(self, path, query, headers):
        if path == "xrpc/app.bsky.actor.getProfiles":
            assert len(query["actors"]) <= 25
            accounts = [a for a in reversed(self.accounts) if f"did:plc:{a.id}" in query["actors"]]
            return 200, {"profiles": [_build_actor(account) | account.details for account in accounts]}
        if path == "xrpc/app.bsky.actor.searchActors":
            assert query["q"]
            name = "actors"
            items = [_build_actor(account) for account in self.accounts]
        else:
            assert path == "xrpc/app.bsky.feed.getAuthorFeed" and query["filter"] == "posts_no_replies"
            posts = self._get_posts(query["actor"].removeprefix("did:plc:"))
            name = "feed"
            items = [{"post": {"uri": f"at://{key}", "record": {"text": text}}} for key, text in posts]
        page, cursor = self._paginate(items, query.get("cursor"), query["limit"], 1, 100)
        return 200, {name: page} | _drop_empty(cursor=cursor)

    def mastodon(self, path, query, headers):
        if "offset" in query or "resolve" in query:
            return 401, {"error": "The access token is invalid"}
        size = min(int(query["limit"]), 40)
        if path == "api/v2/search":
            assert query["q"] and query["type"] == "accounts"
            accounts = [
                {"id": a.id, "acct": a.handle, "display_name": a.name, "note": f"<p>{escape(a.bio)}</p>"}
                | a.extra
                for a in self.accounts
            ]
            if len(query["q"].removeprefix("@")) < 3:
                accounts = []
            return 200, {"accounts": accounts[:size], "statuses": [], "hashtags": []}
        assert query["exclude_replies"] == query["exclude_reblogs"] == "true"
        posts = self._get_posts(re.fullmatch(r"api/v1/accounts/(\d+)/statuses", path)[1])
        return 200, [{"id": key, "content": f"<p>{escape(post)}</p>"} for key, post in posts[:size]]

    def x(self, path, query, headers):
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {
                "title": "Unauthorized",
                "type": "about:blank",
                "status": 401,
                "detail": "Unauthorized",
            }
        size = query.get("max_results", 100)
        includes = {}
        if path == "2/users/search":
            assert re.fullmatch(r"[A-Za-z0-9_' ]{1,50}", query["query"])
            fields = set(query["user.fields"].split(","))
            assert fields <= X_USER_FIELDS
            fields |= {"id", "username", "name"}
            if query.get("expansions") == "affiliation":
                fields.add("affiliation")
                includes = _drop_empty(users=self.included_users)
            users = [
                {"id": a.id, "username": a.handle, "name": a.name} | _drop_empty(description=a.bio) | a.extra
                for a in self.accounts
            ]
            users = [_select_fields(user, fields) for user in users]
            page, cursor = self._paginate(users, query.get("next_token"), size, 1, 1000)
        else:
            assert query["exclude"] == "replies,retweets"
            posts = self._get_posts(re.fullmatch(r"2/users/(\d+)/tweets", path)[1])
            fields = {"id", "text", *query.get("post.fields", "").split(",")}
            posts = [_select_fields(_build_x_post(key, post), fields) for key, post in posts]
            page, cursor = self._paginate(posts, query.get("pagination_token"), size, 5, 100)
        return 200, _drop_empty(data=page, includes=includes) | {
            "meta": {"result_count": len(page)} | _drop_empty(next_token=cursor)
        }

    def facebook(self, path, query, headers):
        if (sent := headers.get("Authorization", "").removeprefix("Bearer ")) != TOKEN:
            error = {"message": f"Malformed access token {sent}", "type": "OAuthException", "code": 190}
            return 400, {"error": error}
        if path == "pages/search":
            assert query["q"] and "is_unclaimed" in query["fields"]
            items = [{"id": a.id, "name": a.name} | a.extra for a in self.accounts]
        elif path.endswith("/posts"):
            items = [
                {"id": key} | _drop_empty(message=post) for key, post in self._get_posts(path.split("/")[0])
            ]
        else:
            page = self._get_account(path)
            details = _drop_empty(username=page.handle, about=page.bio) | page.details
            return 200, {"id": page.id} | _select_fields(details, query["fields"].split(","))
        page, cursor = self._paginate(items, query.get("after"), query["limit"], 1, 100)
        link = cursor and f"{self.url}/facebook/{path}?access_token={quote(TOKEN, safe='')}&after={cursor}"
        paging = {"cursors": {"before": "0", "after": cursor or str(len(items))}} | _drop_empty(next=link)
        return 200, {"data": page} | _drop_empty(paging=page and paging)

    def duckduckgo(self, path, query, headers):
        assert query["format"] == "json" and query["no_html"] == query["no_redirect"] == "1" and query["t"]
        source = {"AbstractSource": "Encyclopedia", "AbstractURL": f"{self.url}/entry"}
        return 200, {"AbstractText": self.abstracts.get(query["q"], ""), **source, **self.instant_answer}

    def wikipedia(self, path, query, headers):
        title = unquote(re.fullmatch(r"api/rest_v1/page/summary/([^/]+)", path)[1])
        if title in self.redirects:
            return 302, None, {"Location": quote(self.redirects[title])}
        if title not in self.articles:
            return 404, {"title": "Not found."}
        return 200, {"type": "standard", "extract": self.articles[title]}


def _build_actor(account):
    handle = account.handle if "." in account.handle else f"{account.handle}.bsky.social"
    optional = _drop_empty(displayName=account.name, description=account.bio)
    return {"did": f"did:plc:{account.id}", "handle": handle} | optional | account.extra


def _build_x_post(key, text):
    post = {"id": key, "text": escape(text[:X_MAX_TEXT_LENGTH], quote=False)}
    return post | _drop_empty(note_post=len(text) > X_MAX_TEXT_LENGTH and {"text": text})


def _select_fields(entry, fields):
    return {name: value for name, value in entry.items() if name in fields}


def _drop_empty(**fields):
    return {name: value for name, value in fields.items() if value}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body, headers = self.server.services.handle_request(self.path, self.headers)
        if status == "stall":
            self.rfile.read(1)  # returns when the client gives up
        if status in ("stall", "drop"):
            return
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.05,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture(autouse=True)
def services(server, monkeypatch, tmp_path):
    """Every test has every service pointed at the local server, and an empty cache."""
    server.services = Services(f"http://127.0.0.1:{server.server_port}")
    for name in (*NETWORKS, *SOURCES):
        monkeypatch.setenv(f"SOCIOLAB_{name.upper()}_URL", f"{server.services.url}/{name}")
    monkeypatch.setenv("X_USER_TOKEN", TOKEN)
    monkeypatch.setenv("FACEBOOK_TOKEN", TOKEN)
    monkeypatch.setenv("SOCIOLAB_CACHE", str(tmp_path / "cache"))
    return server.services


@pytest.fixture
def clock(monkeypatch):
    """A fake clock that ``time.sleep`` advances. It starts at 2030-01-01T00:00:00Z."""
    state = SimpleNamespace(start=1893456000, slept=[])
    monkeypatch.setattr(time, "time", lambda: state.start + sum(state.slept))
    monkeypatch.setattr("cachelib.file.time", time.time)
    monkeypatch.setattr(time, "sleep", state.slept.append)
    return state


@pytest.fixture(params=NETWORKS)
def network(request, services, clock):
    """Each network in turn."""
    return NETWORKS[request.param]()
