"""Features of a single profile: how its names, bio and posts refer to the organization."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from sociolab.linking.language import RECENT_POSTS
from sociolab.linking.linker import lexicon
from sociolab.linking.linker.lexicon import (
    COMMON,
    FILLER,
    FUNCTIONS,
    get_rarity,
    has_place,
    tokenize_name,
    tokenize_text,
    transliterate,
)
from sociolab.linking.linker.matching import COMPLETE, MAX_NAME_LENGTH, Match, Query, get_query
from sociolab.linking.linker.spelling import remove_legal_forms
from sociolab.linking.names import ned

type FeatureKey = tuple[str, str]  # The topic, by which explanations group features, and the name.
type Features = dict[FeatureKey, float]

CACHE_SIZE = 30_000  # Training extracts the features of each profile several times.
MAX_TEXT_LENGTH = 1000
MAX_TAGS = 8
NAMESAKE = ("extra", "namesake")
POST_FEATURES = (("posts", "name"), ("posts", "hashtag"), ("personal", "posts"), ("corporate", "posts"))

# Lookbehinds follow the first character, because ``re`` then skips to that character quickly.
_ACRONYM = re.compile(r"[A-Z](?:(?<!\w.)[a-z]{1,3}[A-Z]{2,}|[A-Z]+(?![a-z]))")
_MENTION = re.compile(r"@(?<!\w@)(\w+)")
_NUMERIC_ID = re.compile(r"\d{8,}")
_SERVER = re.compile(r"^https?://[^/]+/@?|\.bsky\.social$|(?<=.)@[\w.-]+\.\w+$")
_HANDLE_AFFIX = re.compile(r"^(us|the)(?=...)|(?<=...)(gov|official|news)$")
_HASHTAG = re.compile(r"#(\w+)")
_URL = re.compile(r"https?://\S+")
_FAN_ACCOUNT = re.compile(" fan ?(?:account|page|site|club|run) ")
_DISCLAIMER = re.compile(f" (?:{'|'.join(lexicon.DISCLAIMERS)}) ")


class FieldFeatures(NamedTuple):
    """The features of a profile's names or bio, and space-separated terms for comparison with its peers."""

    values: np.ndarray
    keys: tuple[FeatureKey, ...]
    words: str  # Without the words of the organization's name.
    acronyms: str
    mentions: str  # Terms that may refer to another account.
    concatenated: str
    identifiers: str = ""  # Terms by which other accounts may refer to this one.
    aliases: str = ""  # Other names of the organization, if this is its main account.


@lru_cache(maxsize=CACHE_SIZE)
def extract_name_features(organization: str, handle: str, display_name: str) -> FieldFeatures:
    """Return the features of the handle and the display name. If one is empty, the other replaces it."""
    query = get_query(organization)
    name = _clean_name(remove_legal_forms(display_name[:MAX_NAME_LENGTH]))
    handle = _clean_name(_SERVER.sub("", handle[:MAX_NAME_LENGTH])) or name
    name = name or handle
    name_tokens = tokenize_name(name)
    handle_tokens = _tokenize_handle(handle, name_tokens)
    name_text = "".join(name_tokens)
    handle_text = "".join(handle_tokens)
    name_words = {*name_tokens, *tokenize_text(name)}
    acronyms = _find_acronyms(f"{name} {handle}")

    name_match = query.find_match(name_tokens, is_concatenated=" " not in name)
    handle_match = query.find_match(handle_tokens, is_concatenated=True)
    is_inside_word = not handle_match.is_on_boundaries and handle_match.text in name_text
    if is_inside_word and handle_match.coverage > name_match.coverage:
        handle_match = query.find_match(handle_tokens)  # The display name shows that it is another word.
    coverage = name_match.coverage
    best_coverage = max(coverage, handle_match.coverage)
    extra_words = name_match.extra_words

    extra_rarities = _get_rarities(query, extra_words)
    keyword_rarities = _get_rarities(query, query.keywords)
    found_rarities = _get_rarities(query, [word for word in query.core_words if word in name_words])

    features = _describe_match("handle", handle_match, query, handle_text)
    features |= _describe_match("name", name_match, query, name_text)
    features |= {
        ("name", "or handle"): best_coverage,
        ("name", "and handle"): min(coverage, handle_match.coverage),
        ("name", "words"): query.compute_coverage(name_words),
        ("name", "stems"): query.compute_stem_coverage(f" {' '.join(name_tokens + handle_tokens)} "),
        ("handle", "acronym"): _score_acronym(query, handle_tokens),
        NAMESAKE: _score_namesake(query, name_match if coverage else handle_match),
        ("name", "max rarity found"): max(found_rarities),
        ("handle", "similarity to name"): bool(handle_text)
        * Indel.normalized_similarity(handle_text, name_text),
        ("handle", "no display name"): not display_name,
        ("extra", "max rarity"): max(extra_rarities) * coverage,
        ("extra", "total rarity"): min(sum(extra_rarities) / 3, 1),
        ("person", "surname"): not lexicon.SURNAMES.isdisjoint(extra_words),
        ("other", "acronym in name"): not acronyms.isdisjoint(extra_words + handle_match.extra_words),
        ("query", "max rarity"): max(keyword_rarities) * best_coverage,
        ("person", "full name"): best_coverage
        * (query.is_personal_name and not lexicon.PEOPLE.isdisjoint(extra_words)),
    }

    words = name_words.union(handle_tokens)
    stem = "".join(token for token in handle_tokens if token not in FILLER and token not in FUNCTIONS)
    stem = _HANDLE_AFFIX.sub("", stem)
    affix_lengths = range(3, min(len(handle_text), 12) + 1)
    affixes = [affix for length in affix_lengths for affix in (handle_text[:length], handle_text[-length:])]
    aliases = {stem, "".join(token for token in name_tokens if token not in FILLER), *acronyms}
    return _pack_features(
        features,
        words=words.difference(query.words),
        acronyms=acronyms,
        mentions=[*words, *affixes],
        concatenated=[handle_text, name_text],
        identifiers={text for text in (handle_text, stem) if len(text) > 2} - COMMON,
        aliases=[alias for alias in aliases if len(alias) > 1],
    )


@lru_cache(maxsize=CACHE_SIZE)
def extract_bio_features(organization: str, bio: str) -> FieldFeatures:
    """Return the features of a bio or a reference description."""
    query = get_query(organization)
    bio = transliterate(_URL.sub(" ", bio[:MAX_TEXT_LENGTH]))
    tokens = tokenize_text(bio)
    words = set(tokens)
    other_words = words.difference(query.words)
    acronyms = _find_acronyms(bio)
    mentions = _MENTION.findall(bio)
    mention_matches = _match_tags(query, mentions)
    hashtag_matches = _match_tags(query, _HASHTAG.findall(bio))
    acronym_matches = [query.find_match([acronym]) for acronym in acronyms]

    # Texts are padded with spaces, so that a substring search matches whole words.
    text = f" {' '.join(tokens)} "
    core_tokens = [token for token in tokens if token not in FILLER or token in query.core_words]
    full_name = f" {' '.join(query.core_words) or '?'} " in f" {' '.join(core_tokens)} "
    says_official = not words.isdisjoint(lexicon.OFFICIAL_WORDS)
    features: Features = {
        ("bio", "full name"): full_name,
        ("bio", "acronym"): _get_max_coverage(match for match in acronym_matches if not match.extra_words),
        ("bio", "words"): query.compute_coverage(words),
        ("bio", "stems"): query.compute_stem_coverage(text),
        ("bio", "mention"): _get_max_coverage(mention_matches),
        ("bio", "exact mention"): _get_max_coverage(tag for tag in mention_matches if not tag.extra_words),
        ("bio", "hashtag"): _get_max_coverage(hashtag_matches),
        ("bio", "official"): full_name and says_official,
        ("other", "acronym in bio"): any(match.coverage < 0.5 for match in acronym_matches),
        ("other", "mention"): any(match.coverage < 0.5 for match in mention_matches),
        ("personal", "bio"): min(len(other_words & lexicon.PERSONAL) / 3, 1),
        ("corporate", "bio"): min(len(other_words & lexicon.CORPORATE) / 3, 1),
        ("fan", "bio"): bool(_DISCLAIMER.search(text) or (_FAN_ACCOUNT.search(text) and not says_official)),
        ("venue", "bio"): min(len(other_words & lexicon.VENUES) / 2, 1),
        ("place", "bio"): has_place([token for token in tokens if token in other_words and token != "us"]),
    }
    return _pack_features(
        features,
        words=other_words,
        acronyms=acronyms,
        mentions=words.union("".join(tokenize_text(mention)) for mention in mentions),
        concatenated=["".join(tokens)],
    )


def extract_post_features(organization: str, posts: list[str]) -> list[float]:
    """Return ``POST_FEATURES``: the fractions of recent posts with the name, its hashtag, "I" and "we"."""
    if not posts:
        return [0.0] * len(POST_FEATURES)
    keywords = get_query(organization).keywords
    texts = [f" {post[:MAX_TEXT_LENGTH].lower()} " for post in posts[:RECENT_POSTS]]
    texts_with_name = [text for text in texts if keywords[0] in text] if keywords else []
    counts = (
        len(texts_with_name),
        sum([f"#{keywords[0]}" in text for text in texts_with_name]),
        sum([" i " in text or " my " in text or " i'm " in text or " i’m " in text for text in texts]),
        sum([" we " in text or " our " in text or " your " in text for text in texts]),
    )
    return [count / len(texts) for count in counts]


def _describe_match(field: str, match: Match, query: Query, text: str) -> Features:
    """Return the features of the match in ``field`` ("handle" or "name") and of its extra words."""
    coverage = match.coverage
    extra_words = match.extra_words
    extra_text = "".join(extra_words)
    first_word = extra_words[0] if extra_words else ""
    return {
        (field, "coverage"): coverage,
        (field, "complete"): coverage > COMPLETE,
        (field, "standard form"): match.text in query.forms,
        (field, "on boundaries"): coverage * match.is_on_boundaries,
        (field, "length"): coverage * min(len(match.text) / 10, 1),
        (field, "verbatim"): match.verbatim_coverage,
        (field, "at start"): coverage * (not match.words_before),
        (field, "exact"): coverage * (not extra_words),
        (field, "word precision"): coverage / (1 + len(extra_words)),
        (field, "letter precision"): coverage / (1 + len(extra_text) / 6),
        (field, "NED"): max([ned(form, text) for form in query.forms] or [0]),
        ("extra", f"{field} words"): min(len(extra_words) / 5, 1),
        ("extra", f"{field} letters"): min(len(extra_text) / 30, 1),
        ("extra", f"{field} letters before"): min(sum(map(len, match.words_before)) / 10, 1),
        ("place", field): coverage if coverage and has_place(extra_words) else 0,
        ("place", f"{field} only"): coverage
        * (extra_text in lexicon.PLACES or extra_text in lexicon.COUNTRY_CODES),
        ("function", field): coverage * (not FUNCTIONS.isdisjoint(extra_words)),
        ("function", f"{field} only"): coverage * (bool(extra_words) and FUNCTIONS.issuperset(extra_words)),
        ("venue", field): coverage * (not lexicon.VENUES.isdisjoint(extra_words)),
        ("fan", field): not lexicon.FANS.isdisjoint(extra_words),
        ("person", field): first_word in lexicon.GIVEN_NAMES and first_word not in COMMON,
    }


def _score_acronym(query: Query, tokens: list[str]) -> float:
    """Score a token that starts with the name's initials in any order, as in a translated name."""
    initials = sorted(word[0] for word in query.core_words)
    is_found = initials in [
        sorted(token[: len(initials)]) for token in tokens if not initials or token[0] in initials
    ]
    return is_found * min((len(initials) - 1) * 0.4, 0.9)


def _score_namesake(query: Query, match: Match) -> float:
    """Return how likely it is that a one-word match belongs to a person or a phrase: Jane Acme, Acme Cup."""
    other_words = {word for word in match.extra_words if word not in lexicon.QUALIFIERS}
    if match.text not in query.keywords or not other_words or has_place(match.words_after[:1]):
        return 0
    is_ambiguous = len(match.text) < 4 or query.rarities[match.text] < 0.5 or match.text in lexicon.PEOPLE
    if is_ambiguous or other_words & lexicon.VENUES or (other_words & lexicon.GIVEN_NAMES) - COMMON:
        return 1
    return 0.5 * (not other_words.isdisjoint(match.words_before))


def _tokenize_handle(handle: str, name_tokens: list[str]) -> list[str]:
    """Split a handle, also around the display name's words: acmehouston gives acme and houston."""
    tokens = tokenize_name(handle)
    text = "".join(tokens)
    boundaries = {0, *accumulate(map(len, tokens))}
    for word in sorted(name_tokens, key=len):
        if len(word) > 2 and word != text and (start := text.find(word)) >= 0:
            end = start + len(word)
            boundaries = {index for index in boundaries if not start < index < end} | {start, end}
    return [text[start:end] for start, end in pairwise(sorted(boundaries))]


def _clean_name(name: str) -> str:
    return _NUMERIC_ID.sub("", transliterate(name[:MAX_NAME_LENGTH])).strip()


def _match_tags(query: Query, tags: list[str]) -> list[Match]:
    return [query.find_match(tokenize_name(tag), is_concatenated=True) for tag in tags[:MAX_TAGS]]


def _get_max_coverage(matches: Iterable[Match]) -> float:
    return max([match.coverage for match in matches] or [0])


def _find_acronyms(text: str) -> set[str]:
    return set(map(str.lower, _ACRONYM.findall(text))) - COMMON


def _get_rarities(query: Query, words: Iterable[str]) -> list[float]:
    return [query.rarities.get(word, get_rarity(word)) for word in words] or [0]


def _pack_features(features: Features, **terms: Iterable[str]) -> FieldFeatures:
    """Store features as an array and terms as strings, which keeps the caches small."""
    values = np.fromiter(features.values(), np.float32, len(features))
    texts = {field: " ".join(words) for field, words in terms.items()}
    return FieldFeatures(values, _intern_keys(tuple(features)), **texts)


@cache
def _intern_keys(keys: tuple[FeatureKey, ...]) -> tuple[FeatureKey, ...]:
    """Return one shared object for equal tuples, so that cached profiles do not each hold a copy."""
    return keys
