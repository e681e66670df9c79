"""Decide whether a name or a domain imitates another one."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from confusable_homoglyphs.confusables import confusables_data
from rapidfuzz.distance import OSA

from sociolab.linking.linker.domains import get_domain
from sociolab.linking.linker.lexicon import transliterate
from sociolab.linking.names import tokenize

MIN_CONFUSABLE_LENGTH = 4  # In letters. A shorter original matches by coincidence.
MIN_TYPO_LENGTH = 6
CACHE_SIZE = 30_000  # Several rules compare the names of one batch.
_PADDING = re.compile(r"^(?:the|real|official|_|\d)*(.+?)(?:real|off?icial|officiel|resmi|hq|inc|[_.]|\d)*$")
_USUAL_SUFFIX = re.compile(r"\b([a-z]{2}|com|org|net|gov|edu|jobs)$")
_DOMAIN_LURE = re.compile(
    "login|signin|secur|verif|support|help|claim|refund|bonus|promo|gift|wallet|account"
)
# Unicode's confusables (UTS 39) that resemble ASCII letters. ASCII letters are unified separately.
_PROTOTYPES = {
    ord(character): glyphs[0]["c"]
    for character, glyphs in confusables_data.items()
    if len(character) == 1 and not character.isascii() and glyphs[0]["c"].isascii()
}
_ASCII_PROTOTYPES = str.maketrans("i1|0345", "llloeas")


@lru_cache(maxsize=CACHE_SIZE)
def join_letters(name: str) -> str:
    """Return the letters and digits of ``name``, case-folded and without accents."""
    return "".join(tokenize(name))


@lru_cache(maxsize=CACHE_SIZE)
def build_skeleton(name: str) -> str:
    """Return a form of ``name`` in which characters that look alike are equal."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_PROTOTYPES)
    return join_letters(name).translate(_ASCII_PROTOTYPES).replace("rn", "m").replace("vv", "w")


@lru_cache(maxsize=CACHE_SIZE)
def build_originals(*names: str) -> dict[str, str]:
    """Map the joined letters of each name that is long enough to be imitated to its skeleton."""
    long_names = [name for name in names if len(join_letters(name)) >= MIN_CONFUSABLE_LENGTH]
    return {join_letters(name): build_skeleton(name) for name in long_names}


def has_original(name: str, originals: Collection[str]) -> bool:
    """Return whether ``name`` contains an original, as written or transliterated."""
    letters = join_letters(name if name.isascii() else f"{name} {transliterate(name)}")
    return any(original in letters for original in originals)


def is_confusable(name: str, originals: dict[str, str]) -> bool:
    """Return whether ``name`` seems to contain an original, but spells it with other characters."""
    skeleton = build_skeleton(name)
    return any(form in skeleton and letters not in join_letters(name) for letters, form in originals.items())


def is_typo(name: str, originals: Collection[str]) -> bool:
    """Return whether ``name`` starts with an original with one letter added, dropped, changed or moved."""
    letters = join_letters(transliterate(name))
    if any(original in letters for original in originals):
        return any(letters == original + original[-1] for original in originals)
    return any(
        OSA.distance(letters[: len(original) + offset], original, score_cutoff=1) == 1
        for original in originals
        # A name that only lacks the last letter is a truncation or a translation.
        if len(original) >= MIN_TYPO_LENGTH
        and (not letters.startswith(original[:-1]) or letters.startswith(original[:-1] + original[-2:]))
        for offset in (-1, 0, 1)
    )


@lru_cache(maxsize=CACHE_SIZE)
def remove_padding(handle: str) -> str:
    """Return the letters of ``handle`` without the digits and words, such as "real", that squatters add."""
    match = _PADDING.match(handle.casefold())
    return join_letters(match[1]) if match else ""


def rate_domain(host: str, own_domains: Collection[str], originals: dict[str, str]) -> int:
    """Return 2 if ``host`` imitates a domain or name, 1 if it merely contains one, and otherwise 0."""
    domain = get_domain(host)
    label, _, suffix = domain.partition(".")
    own_labels = [own_domain.partition(".")[0] for own_domain in own_domains]
    if domain in own_domains or (label in own_labels and _USUAL_SUFFIX.search(suffix)):
        return 0  # The second case is a site such as acme.de or acme.org.
    originals = originals | build_originals(*own_labels)
    is_disguised = any(f"{own_domain}." in host for own_domain in own_domains)
    is_imitation = is_confusable(label, originals) or (own_domains and is_typo(label, originals))
    if is_disguised or is_imitation or label in own_labels:
        return 2
    if not has_original(host, originals):
        return int(any(own_label in label.split("-") for own_label in own_labels))
    if _DOMAIN_LURE.search(label):
        return 2
    return int(bool(own_domains))
