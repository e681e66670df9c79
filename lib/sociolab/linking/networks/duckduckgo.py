"""DuckDuckGo's Instant Answer API, the paper's source of descriptions."""

import re
from typing import Any

lazy from publicsuffixlist import PublicSuffixList

from sociolab.linking.networks.client import get_text, get_value
from sociolab.linking.networks.reference import Reference, Source
lazy from sociolab.linking.names import get_core_words, get_query_forms, tokenize

_ORGANIZATION_ENTITY = re.compile(
    r"\b(company|organi[sz]ation|agency|university|airline|bank|brand|newspaper|broadcast\w*|club|party)\b"
)


class DuckDuckGo(Source):
    """DuckDuckGo's abstracts, whose credit must be shown with them. See `Client` for the parameters."""

    name = "DuckDuckGo"
    default_url = "https://api.duckduckgo.com"

    def fetch_reference(self, organization: str) -> Reference:
        options = {"format": "json", "no_html": 1, "no_redirect": 1, "skip_disambig": 1}
        body = self.fetch_json("/", {"q": organization, **options, "t": "sociolab"}, lambda body: body)
        if not (abstract := get_text(body, "AbstractText")):
            return Reference()
        credit = filter(None, ["DuckDuckGo", get_text(body, "AbstractSource"), get_text(body, "AbstractURL")])
        return Reference(abstract, ", ".join(credit), _find_domain(body, organization))


def _find_domain(body: Any, organization: str) -> str:
    """Return the official site's registrable domain, if it clearly belongs to ``organization``."""
    heading = get_text(body, "Heading")
    shorter, longer = sorted([set(tokenize(heading)), set(tokenize(organization))], key=len)
    # The subset test separates Acme AG from Acme Inc., whose core words are equal.
    if get_core_words(heading) != get_core_words(organization) or not shorter <= longer:
        return ""
    results = get_value(body, "Results") or []
    sites = [site for site in results if get_text(site, "Text").startswith("Official site")]
    entity = get_text(body, "Entity").lower()
    if not sites or (entity and not _ORGANIZATION_ENTITY.search(entity)):
        return ""
    host = get_text(sites[0], "FirstURL").partition("://")[2].partition("/")[0]
    domain = PublicSuffixList().privatesuffix(host) or ""
    # A domain with another name may be a parent organization's or a hosting provider's.
    return domain if domain.split(".")[0].replace("-", "") in get_query_forms(organization) else ""
