"""Find an organization's name inside other names, whether written in full, concatenated or abbreviated."""

import re
from collections.abc import Container
from functools import lru_cache
from itertools import accumulate, islice, pairwise, product
from typing import NamedTuple

from sociolab.linking.linker import lexicon
from sociolab.linking.linker.lexicon import FILLER, GENERIC, get_rarity, tokenize_text, transliterate
from sociolab.linking.linker.spelling import get_word_spellings, remove_vowels, split_name
from sociolab.linking.names import get_core_words, get_query_forms

MAX_NAME_LENGTH = 150
MAX_SPELLINGS = 9
STEM_LENGTH = 5
COMPLETE = 0.99  # A coverage above this is the whole name, up to rounding.
GENERIC_WORD_WEIGHT = 0.12
MIN_TRUNCATED_LENGTH = 13  # X cuts a handle at 15 characters, of which some may be underscores.
_AFFIX = re.compile(r"^(us|the|official)|(gov|hq|news|official)$")

# The coverage, the verbatim coverage, and a bit mask of the organization's words that are matched.
type Alignment = tuple[float, float, int]


class Match(NamedTuple):
    """The substring of a name that refers to the organization, and the words around it."""

    coverage: float  # The weighted fraction of the organization's words that are matched.
    verbatim_coverage: float  # The same, without abbreviated words.
    is_on_boundaries: bool  # Whether the substring starts and ends at word boundaries.
    text: str
    words_before: tuple[str, ...]
    words_after: tuple[str, ...]

    @property
    def extra_words(self) -> tuple[str, ...]:
        return self.words_before + self.words_after


class Query:
    """An organization's name, with weights that are highest for rare words and lowest for generic ones."""

    def __init__(self, name: str) -> None:
        name = split_name(name[:MAX_NAME_LENGTH])[0]
        spellings = get_word_spellings(name)
        name = transliterate(name)
        self.words = tokenize_text(name)
        self.rarities = lexicon.get_name_rarities(self.words)
        self.core_words = get_core_words(name)
        self.forms = [form for form in get_query_forms(name) if form]
        self.forms += map("".join, islice(product(*spellings), 1, MAX_SPELLINGS))
        weights = [self._compute_weight(word) for word in self.words]
        self.weights = [weight / sum(weights) for weight in weights]
        self._stems = [
            (word[:STEM_LENGTH] if len(word) > 2 else f" {word} ", weight)
            for word, weight in zip(self.words, self.weights, strict=True)
        ]
        self.keywords = [word for word in self.core_words if self._compute_weight(word) >= max(weights) / 2]
        self.is_personal_name = lexicon.PEOPLE.issuperset(self.keywords)
        self.short_name = self._find_short_name()
        self._anchors = [form for form in (*self.forms, *self.keywords[:1]) if len(form) > 2]
        self._short_forms = list(map(_index_short_forms, spellings, self.weights, strict=True))
        self._first_letters = set().union(*self._short_forms)

    def compute_coverage(self, words: Container[str]) -> float:
        """Return the total weight of the organization's words that are in ``words``."""
        return sum([weight for word, weight in zip(self.words, self.weights, strict=True) if word in words])

    def compute_stem_coverage(self, text: str) -> float:
        """Return the total weight of the organization's words whose stems occur anywhere in ``text``."""
        return sum([weight for stem, weight in self._stems if stem in text])

    def find_match(self, tokens: list[str], is_concatenated: bool = False) -> Match:
        """Find the name in ``tokens``. With ``is_concatenated``, it may start or end inside a token."""
        text = "".join(tokens)
        boundaries = [0, *accumulate(map(len, tokens))]
        if is_concatenated:
            if len(text) >= MIN_TRUNCATED_LENGTH and any(form.startswith(text) for form in self.forms):
                return Match(1.0, 1.0, True, text, (), ())
            boundaries = sorted({*boundaries, *self._find_qualifier_boundaries(text)})
        span, alignment, is_on_boundaries = self._find_best_span(text, boundaries, is_concatenated)
        coverage, verbatim, word_mask = alignment
        before: list[str] = []
        after: list[str] = []
        for start, end in pairwise(sorted({*boundaries, *span})):
            if span[0] <= start < span[1]:
                continue
            token = text[start:end]
            # Words may be reordered or repeated: "Works of Acme (AW)".
            if coverage and (index := self._find_word_index(token)) is not None:
                if not word_mask & (1 << index):
                    word_mask |= 1 << index
                    coverage += self.weights[index]
                    verbatim += self.weights[index] * (token == self.words[index])
            elif coverage and start == span[1] and text[start:] == "us":
                after.append("us")  # "US Acme" is Acme itself, but "Acme US" is a regional account.
            elif token not in FILLER and not (coverage and token in self.forms):
                (before if start < span[0] else after).append(token)
        substring = text[slice(*span)]
        if coverage and self.short_name in (substring, *tokens) and GENERIC.isdisjoint(before + after):
            coverage = verbatim = 1.0
        return Match(
            round(coverage, 6), round(verbatim, 6), is_on_boundaries, substring, tuple(before), tuple(after)
        )

    def _compute_weight(self, word: str) -> float:
        if word not in self.core_words:
            return 0
        return GENERIC_WORD_WEIGHT if word in GENERIC or word in FILLER else 0.1 + self.rarities[word]

    def _find_short_name(self) -> str | None:
        """Return the first word if it identifies the organization: Emerson Electric, not Forest Service."""
        first, *others = [word for word in self.core_words if not word.startswith("universi")] or [""]
        if others and first in lexicon.PLACES:
            return None
        return first if self.rarities.get(first, 1) > 0.45 and GENERIC.issuperset(others) else None

    def _find_qualifier_boundaries(self, text: str) -> list[int]:
        """Return the word boundaries of a name that is run together with a region or unit: gm|uk|jobs."""
        for form in (*self.forms, *self.keywords[:1]):
            if (
                text.startswith(form)
                and get_rarity(text) == 1
                and (qualifiers := lexicon.split_qualifiers(text[len(form) :]))
            ):
                return list(accumulate(map(len, (form, *qualifiers))))
        return []

    def _find_best_span(
        self, text: str, boundaries: list[int], is_concatenated: bool
    ) -> tuple[tuple[int, int], Alignment, bool]:
        """Return the span with the highest coverage, its alignment, and whether it is on word boundaries."""
        edges = starts = set(boundaries)
        if is_concatenated:
            affix_spans = [affix.span() for affix in _AFFIX.finditer(text) if affix[0] not in self.words]
            edges = edges.union(*affix_spans)
            starts = edges | {max(text.find(anchor), 0) for anchor in self._anchors}
        best_score = (0.0, 0.0, False, 0)
        best = ((0, 0), (0.0, 0.0, 0), False)
        for start in sorted([index for index in starts if text[index : index + 1] in self._first_letters]):
            for end, (coverage, verbatim, word_mask) in self._align_words(text, start).items():
                length = end - start
                if length < 2 and verbatim <= COMPLETE:
                    continue
                is_abbreviated = verbatim < coverage
                if is_abbreviated and length > 4 and get_rarity(text[start:end]) < 0.7:
                    continue  # "Institutes" is a word, not short for Institute of Education Sciences.
                is_possessive = length > 3 and not is_abbreviated and text.startswith("s", end)
                is_on_boundaries = start in edges and (end in edges or (is_possessive and end + 1 in edges))
                if not _is_long_enough(length, coverage, verbatim, is_on_boundaries):
                    continue
                if not is_on_boundaries:
                    if not is_concatenated or _splits_word(text, boundaries, start, end):
                        continue
                    # The first letters of any other word could be taken for an abbreviation.
                    coverage -= (coverage - verbatim) / max(length / 3, 1) / 2
                score = (round(coverage, 6), round(verbatim, 6), is_on_boundaries, length)
                if score > best_score:
                    best_score = score
                    best = ((start, end), (score[0], score[1], word_mask), is_on_boundaries)
        return best

    def _find_word_index(self, token: str) -> int | None:
        """Return the index of the word that ``token`` equals, shortens (uni) or resembles (universidad)."""
        if token[0] in self._first_letters:
            for index, word in enumerate(self.words):
                if word[:7] == token[:7] or (len(token) > 2 and word.startswith(token)):
                    return index
        return None

    def _align_words(self, text: str, start: int) -> dict[int, Alignment]:
        """Map each ``end`` to the best alignment of ``text[start:end]`` with prefixes of successive words."""
        alignments = {start: (0.0, 0.0, 0)}
        for index, weight in enumerate(self.weights):
            short_forms = self._short_forms[index]
            for offset, (coverage, verbatim, word_mask) in alignments.copy().items():
                for form, verbatim_weight in short_forms.get(text[offset : offset + 1], ()):
                    if text.startswith(form, offset):
                        end = offset + len(form)
                        alignment = (coverage + weight, verbatim + verbatim_weight, word_mask | 1 << index)
                        if alignment > alignments.get(end, ()):
                            alignments[end] = alignment
        return alignments


@lru_cache(maxsize=8192)
def get_query(organization: str) -> Query:
    """Return the cached ``Query`` of an organization's name."""
    return Query(organization)


def select_name(organization: str, aliases: str, handle: str, display_name: str) -> str:
    """Return the name, bracketed short name or ``;``-separated alias that fits a profile best."""
    names = _list_names(organization, aliases)
    if len(names) == 1:
        return organization
    texts = [transliterate(text[:MAX_NAME_LENGTH]) for text in (handle, display_name)]

    def score_name(name: str) -> tuple[float, int]:
        matches = [get_query(name).find_match(lexicon.tokenize_name(text), " " not in text) for text in texts]
        coverage, extra_count = max((match.coverage, -len(match.extra_words)) for match in matches)
        return (coverage, extra_count) if coverage > 0.5 else (0, 0)

    return max(names, key=score_name)


@lru_cache(maxsize=1024)
def _list_names(organization: str, aliases: str) -> list[str]:
    names = [organization, *filter(None, map(str.strip, aliases.split(";")))]
    return names + [short_name for name in names for short_name in split_name(name[:MAX_NAME_LENGTH])[1:]]


def _index_short_forms(spellings: tuple[str, ...], weight: float) -> dict[str, set[tuple[str, float]]]:
    """Map first letters to a word's prefixes and consonants, each with ``weight`` if it is verbatim, or 0."""
    consonants = remove_vowels(spellings[0])
    index: dict[str, set[tuple[str, float]]] = {}
    for word in spellings:
        # A one-word name may lose at most its last two letters.
        min_length = 1 if weight < 1 else max(min(4, len(word)), len(word) - 2)
        forms = [word[:length] for length in range(min_length, len(word) + 1)]
        if len(consonants) > (2 if weight < 1 else 3):
            forms.append(consonants)
        index.setdefault(word[0], set()).update((form, weight * (len(form) == len(word))) for form in forms)
    return index


def _is_long_enough(length: int, coverage: float, verbatim: float, is_on_boundaries: bool) -> bool:
    """Return whether a match of ``length`` letters is unlikely to be a coincidence."""
    if is_on_boundaries:
        is_substantial = verbatim > 0 or coverage >= 0.5
        return verbatim > COMPLETE or (length > 2 and is_substantial) or (length > 1 and coverage > 0.85)
    return (length > 2 and coverage > COMPLETE) or (length > 3 and (verbatim >= coverage or coverage > 0.7))


def _splits_word(text: str, boundaries: list[int], start: int, end: int) -> bool:
    """Return whether a span starts or ends inside an English word, as SEC does in Security."""
    return any(
        (left < start < right or left < end < right) and right - left > 4 and get_rarity(text[left:right]) < 1
        for left, right in pairwise(boundaries)
    )
