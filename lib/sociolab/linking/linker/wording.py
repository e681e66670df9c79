"""Search profiles for the multilingual phrases in ``phrases.toml``."""

import re
import tomllib
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MAX_TEXT_LENGTH = 1000
_PHRASE = re.compile(r"(?:\((?:\([^()]*\)|[^()])*\)|[^|])+")  # Up to a "|" outside parentheses.


def fold_text(texts: pd.Series) -> pd.Series:
    """Return ``texts`` in lower case, without accents, and with compatibility characters replaced."""
    decomposed = texts.str.slice(0, MAX_TEXT_LENGTH).str.normalize("NFKD")
    return decomposed.str.replace("[\u0300-\u036f]", "", regex=True).str.lower().str.replace("ı", "i")


def split_words(names: pd.Series) -> pd.Series:
    """Return ``names`` with a space at each underscore, digit and change to upper case."""
    separated = names.str.replace("([a-z])([A-Z])", r"\1 \2", regex=True)
    return separated.str.replace("[_0-9]", " ", regex=True)


def has_phrase(folded_texts: pd.Series, topic: str) -> pd.Series:
    """Return whether each text contains a phrase of ``topic``."""
    matches = pc.match_substring_regex(pa.array(folded_texts, pa.large_string()), _build_pattern(topic))
    return pd.Series(np.asarray(matches, bool), folded_texts.index)


def has_claim(folded_texts: pd.Series, topic: str) -> pd.Series:
    """As ``has_phrase``, but ignore sentences such as "We never ask for your PIN"."""
    sentences = (
        folded_texts[has_phrase(folded_texts, topic)].str.split(r"[.!?] |[。।\n]", regex=True).explode()
    )
    is_claim = has_phrase(sentences, topic) & ~has_phrase(sentences, "warning")
    return pd.Series(folded_texts.index.isin(sentences.index[is_claim]), folded_texts.index)


@cache
def _build_pattern(topic: str) -> str:
    """Return one expression for all languages, so that Arrow searches each text once."""
    table = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))[topic]
    phrases = [phrase for text in table.values() for phrase in _PHRASE.findall(text.replace("\n", ""))]
    # Folding would turn the class \W into \w.
    folded = fold_text(pd.Series(phrases).str.replace(r"\W", "[^a-z0-9]"))
    return "|".join(folded.mask(folded.str.isascii(), r"\b(?:" + folded + r")\b"))
