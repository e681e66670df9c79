"""Tokenization and general word lists, in lower-case ASCII. No list names an organization or an account."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from anyascii import anyascii
from babel import Locale
from babel.core import get_global
from faker.providers.person import de_DE, en, en_US, es_ES, fr_FR
from wordfreq import get_frequency_list

from sociolab.linking.names import LEGAL_FORMS, STOP_WORDS, normalize_text

_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_WORD = re.compile("[a-z0-9]+")
_CAMEL_CASE_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_LANGUAGES = ("en", "es", "fr", "de", "pt", "it", "nl", "tr", "id", "ru")
_LOCALE_CODES = (*_LANGUAGES, "ja")
FREQUENCY_LANGUAGES = (*_LANGUAGES, "uk", "pl", "cs", "sv", "da", "nb", "fi", "ca", "ar")
FOREIGN_FREQUENCY_BANDS = 500  # Of wordfreq's bands of 0.01 in log10 frequency, so down to one in 100,000.


def transliterate(text: str) -> str:
    """Convert text to ASCII without apostrophes. Emoji and other symbols become spaces."""
    text = normalize_text(text)
    return text if text.isascii() else _NON_ASCII.sub(lambda match: _transliterate_character(match[0]), text)


@lru_cache(maxsize=20_000)
def _transliterate_character(character: str) -> str:
    if "\u4e00" <= character <= "\u9fff":  # Chinese has no spaces, so each character counts as a word.
        return f" {anyascii(character)} "
    is_alphanumeric = unicodedata.category(character)[0] in "LMN"
    return anyascii(character).replace("'", "") if is_alphanumeric else " "


def tokenize_text(text: str) -> list[str]:
    """Return the lower-case words of an ASCII text."""
    return _WORD.findall(text.lower())


def tokenize_name(name: str) -> list[str]:
    """Return the lower-case words of an ASCII name, also split at case changes: AcmeUK gives acme and uk."""
    return " ".join(_CAMEL_CASE_WORD.findall(name)).lower().split()


def get_rarity(word: str) -> float:
    """Return 0 for the most frequent English words, 0.8 for one in a million, and 1 for any rarer word."""
    return _ENGLISH_RARITIES.get(word, 1.0)


def get_name_rarities(words: Sequence[str]) -> dict[str, float]:
    """Return each word's rarity in the language that fits ``words`` best, or in English if that is lower."""
    english = list(map(get_rarity, words))
    best = english
    if len(words) > 1 and max(english) > 0.5:
        tables = map(_load_rarities, FREQUENCY_LANGUAGES)
        best = min((list(map(table.get, words, english, strict=True)) for table in tables), key=sum)
    return dict(zip(words, map(min, best, english, strict=True), strict=True))


@cache
def _load_rarities(language: str) -> dict[str, float]:
    bands = get_frequency_list(language, "small")[: None if language == "en" else FOREIGN_FREQUENCY_BANDS]
    rarities: dict[str, float] = {}
    for index, band in reversed(list(enumerate(bands))):
        words = band if language == "en" else anyascii(" ".join(band)).replace("'", "").split()
        rarities |= dict.fromkeys(words, max(index - 200, 0) / 500)
    return rarities


def split_qualifiers(text: str) -> tuple[str, ...]:
    """Split ``text`` into one or two regions or units, as "ukjobs", or return an empty tuple."""
    if text in QUALIFIERS:
        return (text,)
    splits = ((text[:index], text[index:]) for index in range(2, len(text) - 1) if len(text) > 4)
    return next(filter(QUALIFIERS.issuperset, splits), ())


def has_place(words: Sequence[str]) -> bool:
    """Return whether a word, or two adjacent words, name a place or a language."""
    bigrams = map(str.__add__, words, words[1:], strict=False)
    return not (PLACES.isdisjoint(words) and PLACES.isdisjoint(bigrams))


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _concatenate_names(names: Iterable[str]) -> frozenset[str]:
    return frozenset("".join(tokenize_text(transliterate(name))) for name in names) - {""}


def _load_locale_names() -> frozenset[str]:
    """Return the countries, time-zone cities and languages of the Unicode locale data, without spaces."""
    locales = [Locale(code) for code in _LOCALE_CODES]
    names = [name for locale in locales for name in locale.territories.values()]
    names += [zone.rpartition("/")[2] for zone in get_global("zone_territories")]
    names += [name for code, name in Locale("en").languages.items() if len(code) == 2]
    names += [locale.get_language_name() or "" for locale in locales]
    return _concatenate_names(names) - _split_words("world center wake oral christmas easter")


_ENGLISH_RARITIES = _load_rarities("en")
COUNTRY_CODES = frozenset(code.lower() for code in map(str, Locale("en").territories) if len(code) == 2)
PLACES = _load_locale_names() | _split_words("""
    uk us usa uae ksa emea apac latam mena mea anz asean eu nordic nordics benelux dach gulf arabia korea
    america pacific atlantic scotland wales england britain middleeast north south east west northeast
    northwest southeast southwest midwest northern southern eastern western region regional district
    alabama alaska arizona arkansas california colorado connecticut delaware florida hawaii idaho illinois
    indiana iowa kansas kentucky louisiana maine maryland massachusetts michigan minnesota mississippi
    missouri montana nebraska nevada newhampshire newjersey newmexico carolina dakota ohio oklahoma oregon
    pennsylvania rhodeisland tennessee texas utah vermont virginia washington wisconsin wyoming
    ontario quebec alberta queensland nsw bayern nrw
    nyc boston seattle houston dallas atlanta miami philadelphia sanfrancisco sandiego montreal ottawa
    calgary manchester mumbai delhi bangalore beijing munich milan barcelona
""")
GIVEN_NAMES = _concatenate_names(
    name for source in (en, de_DE, es_ES, fr_FR) for name in source.Provider.first_names
)
SURNAMES = _concatenate_names(name for source in (en, en_US) for name in source.Provider.last_names)
PEOPLE = GIVEN_NAMES | SURNAMES

# Departments and services of an organization.
FUNCTIONS = _split_words("""
    support help helps care cares service assist ask customer customers careers career jobs recruiting
    recruitment talent hiring life news newsroom press media pr comms communications updates alerts status
    investors investor ir policy affairs legal privacy security safety research labs lab science engineering
    developer developers dev devs design education edu learning training academy admissions alumni library
    libraries foundation giving sustainability diversity community partners partner events blog insights
    store shop deals offers business enterprise funding grants inspector archives history outreach
    athletics students faculty law medicine
    ayuda soporte empleo noticias prensa clientes responde fundacion biblioteca ajuda carreiras imprensa
    aide emploi carrieres recrute presse actu fondation bibliotheque hilfe hilft karriere stiftung bibliothek
    forschung assistenza lavoro stampa klantenservice webcare werkenbij destek kariyer
""")
# Types of organization, which do not identify a particular one.
GENERIC = _split_words("""
    national federal international global american united states us department dept office bureau agency
    administration commission council board committee service services authority institute institutes
    institution center centers centre ministry division program programs association society foundation
    university college school company corporation group bank financial systems technologies technology
    industries motor motors airlines airways electric electronics communications insurance holdings brands
    laboratory
    universitat universite universidad universidade universita universiteit universitet universitesi
    hochschule institut instituto istituto ecole banco banque banca nacional nationale ministerio ministere
""")
# Words that can be added to a name without changing what it refers to.
FILLER = (
    STOP_WORDS
    | {form[0] for form in LEGAL_FORMS if len(form) == 1 and len(form[0]) > 2 and form[0] not in PLACES}
    | _split_words(
        "official oficial officiel offiziell ufficiale twitter facebook x page account feed channel hq"
    )
    | _split_words(
        "global worldwide gov com org co u s us groupe grupo gruppo gruppe del di do da des fur van"
    )
)
VENUES = _split_words("""
    stadium arena center centre park field theater theatre hall pavilion amphitheater coliseum plaza cup
    championship championships classic open tour league series bowl marathon challenge trophy awards
    festival fest golf rugby cycling fc team club racing dealer dealership
""")
FANS = _split_words("""
    fan fans fanclub unofficial parody satire fake lovers owners enthusiasts rumors leaks memes
    confessions sucks boycott inoffiziell parodie parodia
""")
DISCLAIMERS = (
    *("unofficial", "parody", "not affiliated", "no affiliation", "not associated", "not official"),
    *("not the official", "not an official", "no oficial", "nao oficial", "non officiel", "non ufficiale"),
    *("nicht offiziell", "inoffiziell", "inoffizielle", "inoffizieller", "parodie", "parodia"),
)
OFFICIAL_WORDS = _split_words(
    "official oficial officiel officielle offiziell offizielle offizieller ufficiale officiele"
)
# Words that are typical of a person's bio, and of an organization's.
PERSONAL = _split_words("""
    i im ive my me mine he him she her husband wife father mother dad mom mum son daughter views opinions
    own former formerly ex alum author writer reporter journalist editor host anchor producer actor actress
    singer artist player coach founder ceo director professor phd dr mr mrs senator creator lover god
    booking bookings inquiries ig insta enthusiast student
    soy mis opiniones periodista je mes ich meine privat sou meu minha
""")
CORPORATE = _split_words("""
    we our us were official welcome follow account latest news updates customers products solutions
    services team help support innovation leading
    somos nuestro nuestra nuestros bienvenidos cuenta nous notre nos bienvenue compte wir unser unsere
    willkommen impressum nosso nossa siamo nostro wij onze
""")
# Short forms of regions and units, which count only where they follow a name in a handle.
_ABBREVIATIONS = _split_words("""
    ny nj tx fl wa wi mi oh ct bc qc la sf dc en eng esp fra ger deu ita bra mex arg aus can ind jpn rus
    intl hr cs biz tech mktg edu app tv fm web online live
""")
QUALIFIERS = PLACES | COUNTRY_CODES | FUNCTIONS | OFFICIAL_WORDS | _ABBREVIATIONS
COMMON = FILLER | GENERIC | FUNCTIONS | PLACES | CORPORATE
