"""Mastodon, from ``methods/search.md`` and ``methods/accounts.md`` of mastodon/documentation."""

import re
from typing import Any
from urllib.parse import urlsplit

lazy from bs4 import BeautifulSoup

from sociolab.linking.networks.client import get_objects, get_text, get_value
from sociolab.linking.networks.network import MAX_POSTS, Account, Network, logger

_MAX_RESULTS = 40  # Further pages need a token.
_MIN_QUERY_LENGTH = 3  # Without a token, a shorter query has no results.
# A verified link to any other page, such as a user's page on a forum, does not prove control of the host.
_HOME_PAGE = re.compile(r"https?://([\w.-]+)/?")


class Mastodon(Network):
    """One Mastodon instance, which needs no token. See `Client` for the parameters."""

    name = "Mastodon"
    default_url = "https://mastodon.social"

    def search(self, query: str, limit: int) -> list[Account]:
        if len(query.strip().removeprefix("@")) < _MIN_QUERY_LENGTH:
            raise ValueError(f"Mastodon needs {_MIN_QUERY_LENGTH} or more characters; pass a longer query.")
        params = {"q": query, "type": "accounts", "limit": min(limit, _MAX_RESULTS)}
        results = self.fetch_json("/api/v2/search", params, lambda body: get_objects(body, "accounts"))
        if limit > len(results) >= _MAX_RESULTS:
            logger.warning("Mastodon returns only the first %d results without a token.", _MAX_RESULTS)
        return [self._parse_account(entry) for entry in results if get_text(entry, "id")][:limit]

    def posts(self, account: Account) -> list[str]:
        params = {"limit": MAX_POSTS, "exclude_replies": "true", "exclude_reblogs": "true"}
        statuses = self.fetch_json("/api/v1/accounts/{}/statuses", params, get_objects, account.id)
        return [post for status in statuses[:MAX_POSTS] if (post := _strip_html(get_text(status, "content")))]

    def _parse_account(self, entry: dict[str, Any]) -> Account:
        handle, _, host = get_text(entry, "acct").partition("@")
        fields = get_value(entry, "fields") or []
        verified_links = _extract_links([field for field in fields if get_value(field, "verified_at")])
        hosts = [match[1].lower() for link in verified_links if (match := _HOME_PAGE.fullmatch(link))]
        notes = [f"verified link to {link}" for link in verified_links]
        if entry.get("limited"):
            notes.append("limited by the instance's moderators")
        if moved := get_text(entry, "moved", "acct"):
            notes.append(f"moved to {moved}")
        is_indexable = not entry.get("noindex") and entry.get("indexable") is not False
        if not is_indexable:
            notes.append("opted out of indexing, so posts were not read")
        return Account(
            id=entry["id"],
            address=f"{handle}@{host or urlsplit(self.base_url).hostname}",
            handle=handle,
            display_name=get_text(entry, "display_name"),
            description=_strip_html(get_text(entry, "note")),
            notes=notes,
            has_public_posts=is_indexable,
            exclusion_reason="suspended" if entry.get("suspended") else "",
            website=" ".join(_extract_links(fields)),
            followers=entry.get("followers_count"),
            verified_domains=" ".join(hosts),
            network_labels="limited" if entry.get("limited") else "",
        )


def _extract_links(fields: list[Any]) -> list[str]:
    """Return the URLs in profile ``fields``, without mentions and hashtags."""
    soups = [BeautifulSoup(f"<div>{get_text(field, 'value')}</div>", "html.parser") for field in fields]
    return [str(link["href"]) for soup in soups for link in soup.select("a[href]:not(.mention)")]


def _strip_html(html: str) -> str:
    """Return the text of ``html``, with a space between lines and paragraphs but not between spans."""
    soup = BeautifulSoup(f"<div>{html}</div>", "html.parser")
    for tag in soup.find_all(["br", "p", "li"]):
        tag.insert_before(" ")
    return " ".join(soup.get_text().split())
