"""X, from ``openapi.json`` of xdevplatform/docs. X bills each result, so page sizes are explicit."""

import html
import re
from typing import Any

lazy from anyascii import anyascii
lazy from requests import Response

from sociolab.linking.networks.client import ServiceError, get_objects, get_text, get_value
from sociolab.linking.networks.network import MAX_POSTS, Account, Network, Page

_MAX_QUERY_LENGTH = 50
_MIN_POSTS_PAGE_SIZE = 5
_USER_FIELDS = "description,entities,parody,protected,public_metrics,url,verified_type"


class X(Network):
    """X's API v2, with the OAuth 2.0 user token in ``X_USER_TOKEN``. See `Client` for the parameters."""

    name = "X"
    default_url = "https://api.x.com"
    token_variable = "X_USER_TOKEN"

    def check_quota(self, response: Response, body: Any) -> None:
        if get_text(body, "type").endswith("/usage-capped"):
            self.start_cooldown("X's usage cap is reached; check the app's credits and spending limit.")

    def search(self, query: str, limit: int) -> list[Account]:
        params = {"query": normalize_query(query), "user.fields": _USER_FIELDS, "expansions": "affiliation"}
        return self.fetch_pages(
            "/2/users/search",
            lambda remaining: params | {"max_results": remaining},
            _parse_users,
            cursor_name="next_token",
            limit=limit,
        )

    def posts(self, account: Account) -> list[str]:
        params = {"exclude": "replies,retweets", "post.fields": "note_post"}
        return self.fetch_pages(
            "/2/users/{}/tweets",
            lambda remaining: params | {"max_results": max(remaining, _MIN_POSTS_PAGE_SIZE)},
            _parse_posts,
            cursor_name="pagination_token",
            limit=MAX_POSTS,
            resource_id=account.id,
        )


def normalize_query(query: str) -> str:
    """Convert ``query`` to the ASCII letters, digits, underscores, apostrophes and spaces X allows."""
    if not re.search(r"[A-Za-z0-9]", query):
        raise ValueError(f"X searches only Latin letters and digits; pass a Latin query for {query!r}.")
    transliterated = anyascii(re.sub(r"[^\w\s&.'’\u0300-\u036f]", " ", query))
    joined = re.sub(r"&|(?<=\b[A-Za-z])\.", "", transliterated)  # AT&T and U.S. are one word each.
    normalized = " ".join(re.findall(r"[\w']+", joined))
    if len(normalized) <= _MAX_QUERY_LENGTH:
        return normalized
    whole_words = normalized[: _MAX_QUERY_LENGTH + 1].rsplit(" ", 1)[0]
    return whole_words[:_MAX_QUERY_LENGTH]


def _get_data(body: Any) -> list[dict[str, Any]]:
    """Return ``data``, which X omits if nothing matches and, with status 200, for a closed account."""
    if get_value(body, "data") is None:
        if get_value(body, "errors") and (errors := get_objects(body, "errors")):
            reason = get_text(errors[0], "detail") or get_text(errors[0], "title")
            raise ServiceError(f"X returned an error: {reason}")
        if body == {} or get_value(body, "meta") is not None:
            return []
    return get_objects(body, "data")


def _parse_users(body: Any) -> Page[Account]:
    users = _get_data(body)
    known_users = users + (get_value(body, "includes", "users") or [])
    usernames = {get_text(user, "id"): get_text(user, "username") for user in known_users}
    accounts = {get_text(user, "id"): _parse_account(user, usernames) for user in users}
    return accounts, get_text(body, "meta", "next_token")


def _parse_posts(body: Any) -> Page[str]:
    posts = {
        get_text(post, "id"): html.unescape(get_text(post, "note_post", "text") or get_text(post, "text"))
        for post in _get_data(body)
    }
    return posts, get_text(body, "meta", "next_token")


def _parse_account(user: dict[str, Any], usernames: dict[str, str]) -> Account:
    links = get_value(user, "entities", "url", "urls") or []  # The field `url` itself is a t.co redirect.
    parent_ids = get_value(user, "affiliation", "user_id")
    return Account(
        id=get_text(user, "id"),
        address=get_text(user, "username") or get_text(user, "id"),
        handle=get_text(user, "username"),
        display_name=get_text(user, "name"),
        description=get_text(user, "description"),
        notes=["protected, so posts were not read"] if user.get("protected") else [],
        has_public_posts=not user.get("protected"),
        website=" ".join(get_text(link, "expanded_url") for link in links),
        followers=get_value(user, "public_metrics", "followers_count"),
        verified=get_text(user, "verified_type").replace("none", "false"),
        affiliated_with=usernames.get(parent_ids[0], "") if parent_ids else "",
        network_labels="parody" if user.get("parody") else "",
    )
