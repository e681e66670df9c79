"""Registrable domains, by the Public Suffix List that is bundled with publicsuffixlist."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from urllib.parse import urlsplit

import idna
from publicsuffixlist import PublicSuffixList

# Hosts that anyone can have a page on, so that a link to them identifies no organization.
_PLATFORM_LIST = """
    amzn.to beacons.ai bit.ly bsky.app bsky.social buff.ly discord.com discord.gg facebook.com fb.com fb.me
    flickr.com forms.gle github.com goo.gl google.com instagram.com line.me linkedin.com linktr.ee lnk.to
    mastodon.social medium.com ow.ly spotify.com substack.com t.co t.me telegram.me threads.net tiktok.com
    tinyurl.com twitch.tv twitter.com vk.com wa.me weibo.com whatsapp.com wikipedia.org x.com youtu.be
    youtube.com
"""
PLATFORMS = frozenset(_PLATFORM_LIST.split())


def parse_hosts(text: str) -> list[str]:
    """Return the host of each URL in ``text``, in lower case and with Punycode decoded."""
    hosts = []
    for url in re.findall(r"[^\s;,|\"'<>\[\]]+", text):
        with suppress(ValueError):
            host = urlsplit(url if "://" in url else f"//{url}").hostname or ""
            hosts.append(idna.decode(host) if "xn--" in host else host)
    return [host for host in hosts if get_domain(host)]


@lru_cache(maxsize=4096)
def get_domain(host: str) -> str:
    """Return the registrable domain of ``host``, such as acme.co.uk for shop.acme.co.uk, or ""."""
    return _load_suffixes().privatesuffix(host) or ""


def parse_domains(text: str) -> set[str]:
    """Return the registrable domains of the URLs in ``text``."""
    return set(map(get_domain, parse_hosts(text)))


@cache
def _load_suffixes() -> PublicSuffixList:
    return PublicSuffixList()
