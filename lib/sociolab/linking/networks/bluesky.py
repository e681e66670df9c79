"""Bluesky, from the ``app.bsky`` lexicons of bluesky-social/atproto."""

import re
from itertools import batched
from typing import Any

from sociolab.linking.networks.client import ServiceError, get_objects, get_text, get_value
from sociolab.linking.networks.network import MAX_POSTS, Account, Network, Page

_MAX_PAGE_SIZE = 100
_MAX_BATCH_SIZE = 25
_SIGN_IN_LABEL = "!no-unauthenticated"
# The public suffix of a handle, such as .bsky.social, .com or .co.uk.
_DOMAIN_SUFFIX = re.compile(r"\.(bsky\.social|(ac|co|com|edu|gov|net|org)\.[a-z]{2}|[^.]+)$")


class Bluesky(Network):
    """Bluesky's public API, which needs no token. See `Client` for the parameters."""

    name = "Bluesky"
    default_url = "https://public.api.bsky.app"

    def search(self, query: str, limit: int) -> list[Account]:
        return self.fetch_pages(
            "/xrpc/app.bsky.actor.searchActors",
            lambda remaining: {"q": query, "limit": min(remaining, _MAX_PAGE_SIZE)},
            _parse_actors,
            cursor_name="cursor",
            limit=limit,
        )

    def load_batch_details(self, accounts: list[Account]) -> None:
        for batch in batched(accounts, _MAX_BATCH_SIZE, strict=False):
            params = {"actors": [account.id for account in batch]}
            try:
                profiles = self.fetch_json("/xrpc/app.bsky.actor.getProfiles", params, _parse_profiles)
            except ServiceError as error:
                for account in batch:
                    account.error = str(error)
                continue
            for account in batch:
                account.website = get_text(profiles, account.id, "website")
                account.followers = get_value(profiles, account.id, "followersCount")

    def posts(self, account: Account) -> list[str]:
        return self.fetch_pages(
            "/xrpc/app.bsky.feed.getAuthorFeed",
            # Reposts count towards the page size, so a larger page usually saves a request.
            lambda _: {"actor": account.id, "limit": 2 * MAX_POSTS, "filter": "posts_no_replies"},
            _parse_feed,
            cursor_name="cursor",
            limit=MAX_POSTS,
        )


def _parse_actors(body: Any) -> Page[Account]:
    accounts = {get_text(actor, "did"): _parse_account(actor) for actor in get_objects(body, "actors")}
    return accounts, get_text(body, "cursor")


def _parse_profiles(body: Any) -> dict[str, Any]:
    return {get_text(profile, "did"): profile for profile in get_objects(body, "profiles")}


def _parse_feed(body: Any) -> Page[str]:
    posts = {}
    for item in get_objects(body, "feed"):
        is_repost = bool(item.get("reason"))
        if not is_repost and _SIGN_IN_LABEL not in _get_labels(item.get("post")):
            posts[get_text(item, "post", "uri")] = get_text(item, "post", "record", "text")
    return posts, get_text(body, "cursor")


def _parse_account(actor: dict[str, Any]) -> Account:
    handle = get_text(actor, "handle")
    if handle == "handle.invalid":  # Bluesky's placeholder for a handle that fails verification.
        handle = ""
    statuses = [get_text(actor, "verification", key) for key in ("verifiedStatus", "trustedVerifierStatus")]
    labels = _get_labels(actor)
    return Account(
        id=get_text(actor, "did"),
        address=handle or get_text(actor, "did"),
        handle=_DOMAIN_SUFFIX.sub("", handle),
        display_name=get_text(actor, "displayName"),
        description=get_text(actor, "description"),
        exclusion_reason="shown only to signed-in users" if _SIGN_IN_LABEL in labels else "",
        verified="trusted" if "valid" in statuses else "false",
        verified_domains="" if handle.endswith(".bsky.social") else handle,
        network_labels=" ".join(sorted(labels)),
    )


def _get_labels(view: Any) -> set[str]:
    labels = get_value(view, "labels") or []
    return {get_text(label, "val").lower() for label in labels if not get_value(label, "neg")}
