"""Infer the kind of an affiliate from the words that it adds to the organization's name."""

import numpy as np
import pandas as pd

from sociolab.linking.linker import lexicon
from sociolab.linking.linker.matching import COMPLETE, MAX_NAME_LENGTH, get_query
from sociolab.linking.linker.wording import fold_text, has_phrase
from sociolab.linking.profiles import AFFILIATE, FUNCTION, PRODUCT, REGION, UNKNOWN


def get_affiliate_kinds(profiles: pd.DataFrame, predicted: np.ndarray) -> np.ndarray:
    """Return the kind of each predicted affiliate, and the empty string for other rows."""
    affiliates = profiles[predicted == AFFILIATE]
    names = affiliates[["organization", "handle", "display_name"]].to_numpy()
    affiliate_kinds = np.array([infer_kind(*row) for row in names], object)
    display_names = fold_text(affiliates["display_name"])
    has_no_kind = np.isin(affiliate_kinds, [UNKNOWN, PRODUCT])
    is_brand = has_phrase(fold_text(affiliates["description"]), "product")
    affiliate_kinds[has_no_kind & is_brand] = PRODUCT
    affiliate_kinds[has_no_kind & has_phrase(display_names, "service")] = FUNCTION
    affiliate_kinds[has_no_kind & has_phrase(display_names, "job")] = UNKNOWN
    kinds = np.full(len(profiles), "", object)
    kinds[predicted == AFFILIATE] = affiliate_kinds
    return kinds


def infer_kind(organization: str, handle: str, display_name: str) -> str:
    """Return the kind that the names indicate, or ``UNKNOWN``."""
    query = get_query(organization)
    matches = []
    for name in (display_name, handle):
        tokens = lexicon.tokenize_name(lexicon.transliterate(name[:MAX_NAME_LENGTH]))
        matches.append(query.find_match(tokens, is_concatenated=" " not in name))
    additions = [match.extra_words for match in matches]
    if any(lexicon.FUNCTIONS.intersection(words) for words in additions):
        return FUNCTION
    if any(lexicon.has_place(words) or "".join(words) in lexicon.COUNTRY_CODES for words in additions):
        return REGION
    extends_name = any(match.coverage > COMPLETE and match.extra_words for match in matches)
    return PRODUCT if extends_name and not is_personal_name(display_name) else UNKNOWN


def is_personal_name(name: str) -> bool:
    """Return whether ``name`` is a given name and a surname or an initial."""
    words = lexicon.tokenize_text(lexicon.transliterate(name[:MAX_NAME_LENGTH]))
    if len(words) < 2 or words[0] not in lexicon.GIVEN_NAMES:
        return False
    return words[1] in lexicon.PEOPLE or len(words[1]) == 1 or lexicon.get_rarity(words[1]) == 1
