"""The ways in which a name is written: with legal forms, with a short name in brackets, and in a handle."""

import re

from sociolab.linking.linker.lexicon import COMMON, get_rarity, tokenize_text, transliterate

# Trailing legal forms in the Latin script are in ``names.LEGAL_FORMS``.
_LEGAL_FORM = re.compile(
    r"^(?:PT|CV|AB|AS|Oy|UAB|SIA|OOO|OAO|ZAO|PAO|TOV|P?JSC|[OC]JSC|LLC)\.?\s"
    r"|(?i:\b(?:tbk|persero|berhad|pvt|p?jsc|a\.ş|şti|s\.?a\.?b?\.? de c\.?v|công ty(?: cổ phần| tnhh)?"
    r"|ооо|оао|зао|пао|ао|тов|пат|прат|тоо|оод|еоод|α\.ε|شركة|شرکت|ذ\.م\.م|ش\.م\.[عل]|المحدودة|בע[\"״]מ)\b)"
    r"|株式会社|有限会社|合同会社|[(（][株有주][)）]|[㈱㈜]|(?:股份)?有限(?:责任|責任)?公司|주식회사|บริษัท|จำกัด|มหาชน"
)
_BRACKETS = re.compile(r"[(（\[]([^()（）\[\]]*)[)）\]]")
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "đ": "dj"})
_SINGLE_LETTERS = str.maketrans("æœßхцйыяюжшч", "aoshcjiauzsc")
_OTHER_ROMANIZATION = str.maketrans({"х": "h", "ц": "c", "й": "y", "я": "ya", "ю": "yu", "æ": "e"})
_NON_ASCII_LETTER = re.compile(r"[^\W\x00-\x7f]")
_SYNONYMS = {
    "of": ("de", "dela", "di", "do"),
    "and": ("n", "y", "et"),
    "television": ("tv",),
    "saint": ("st",),
}
_VOWEL = re.compile("[aeiou]")


def remove_legal_forms(name: str) -> str:
    """Remove the legal forms that precede a name or are written in another script."""
    return _LEGAL_FORM.sub(" ", name)


def split_name(name: str) -> list[str]:
    """Return ``name`` without brackets and legal forms, followed by any short names from its brackets."""
    stripped = remove_legal_forms(name)
    full_name = _BRACKETS.sub(" ", stripped).replace(" & ", " and ").replace(" + ", " and ").strip()
    if not any(map(str.isalnum, full_name)):
        return [name]
    return [full_name, *(text for text in _BRACKETS.findall(stripped) if _is_short_name(text))]


def get_word_spellings(name: str) -> list[tuple[str, ...]]:
    """Return the ASCII spellings of each word, the standard one first: Køge gives koge, koege and kge."""
    words = tokenize_text(transliterate(name))
    variants = []
    if not name.isascii():
        name = name.lower()
        texts = [name.translate(table) for table in (_DIGRAPHS, _SINGLE_LETTERS, _OTHER_ROMANIZATION)]
        variants = [tokenize_text(transliterate(text)) for text in (*texts, _NON_ASCII_LETTER.sub("", name))]
    aligned = [variant for variant in variants if len(variant) == len(words)]
    spellings = zip(words, *aligned, strict=True)
    return [tuple(dict.fromkeys(forms + _SYNONYMS.get(forms[0], ()))) for forms in spellings]


def remove_vowels(word: str) -> str:
    """Return the first letter and the later consonants of ``word``: market gives mrkt."""
    return word[0] + _VOWEL.sub("", word[1:])


def _is_short_name(text: str) -> bool:
    """Return whether bracketed ``text`` is an acronym or a rare name, unlike "(UK)" or "(magazine)"."""
    words = tokenize_text(transliterate(text))
    if COMMON.issuperset(words) or text.islower() or text.isdigit():
        return False
    return text.isupper() or max(map(get_rarity, words)) > 0.6
