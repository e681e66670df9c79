"""Read the optional columns, and compare each candidate's with those of its family."""

import re
from typing import Any

import numpy as np
import pandas as pd

from sociolab.linking.linker.corrections import normalize_handle
from sociolab.linking.linker.domains import PLATFORMS, parse_domains
from sociolab.linking.linker.imitation import (
    build_originals,
    has_original,
    is_confusable,
    join_letters,
    rate_domain,
)
from sociolab.linking.linker.lexicon import get_rarity, tokenize_name, transliterate
from sociolab.linking.linker.matching import MAX_NAME_LENGTH, get_query
from sociolab.linking.linker.wording import fold_text, has_claim, has_phrase, split_words
from sociolab.linking.names import get_spellings
from sociolab.linking.profiles import clean_text

MIN_IMITATED_RARITY = 0.7  # One word of a longer name counts as the name only if it is this rare.
MIN_LARGE_FOLLOWERS = 10_000
MAX_TITLE_OFFSET = 60  # In characters. A person's bio states the job near its start.

_COUNT = (
    r"^(?P<whole>\d+(?:[.,'’ ]\d{2,3})*?)(?:[.,](?P<fraction>\d{1,2}))?"
    r" ?(?P<unit>[kmb万]|mio)?[.+]?(?: followers)?$"
)
_NAME_COLUMNS = ("handle", "display_name")
_TEXT_COLUMNS = ("website", "verified", "verified_domains", "affiliated_with", "network_labels")
_VETTED_MARKS = ("business", "government", "gold", "grey", "gray", "trusted")
_UNITS = {"k": 1e3, "万": 1e4, "m": 1e6, "mio": 1e6, "b": 1e9}


def build_evidence(profiles: pd.DataFrame, families: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """Return what the rules read, with a default index. ``probabilities`` are the model's, by ``LABELS``."""
    profiles = profiles.reset_index(drop=True)
    rows = pd.DataFrame({name: get_text(profiles, name) for name in _TEXT_COLUMNS})
    rows["organization"] = profiles["organization"]
    for name in _NAME_COLUMNS:
        rows[name] = get_text(profiles, name).str.slice(0, MAX_NAME_LENGTH)
    rows["family"] = families
    rows["official_probability"] = probabilities[:, 0]
    rows["is_model_linked"] = probabilities.argmax(axis=1) < 2
    rows["followers"] = parse_counts(get_text(profiles, "followers"))
    rows["bio"] = fold_text(profiles["description"])
    rows["is_vetted"] = rows["verified"].str.lower().isin(_VETTED_MARKS)
    rows["is_known"] = find_known_rows(profiles, families)
    _add_name_evidence(rows, collect_values(profiles, "organization_aliases", "[;|\n]"))
    _add_wording_evidence(rows)
    _add_domain_evidence(rows, collect_values(profiles, "organization_domains"))
    return rows


def _add_name_evidence(rows: pd.DataFrame, aliases: dict[str, set[str]]) -> None:
    """Add the spellings that can be imitated, and whether the row's names contain or imitate one."""
    originals = {name: get_originals(name, *aliases.get(name, ())) for name in rows["organization"].unique()}
    rows["originals"] = [originals[name] for name in rows["organization"].tolist()]
    for column in _NAME_COLUMNS:
        pairs = list(zip(rows[column].tolist(), rows["originals"], strict=True))
        rows[f"{column}_is_confusable"] = np.array([is_confusable(*pair) for pair in pairs], bool)
        rows[f"{column}_has_name"] = np.array([has_original(*pair) for pair in pairs], bool)
    rows["has_bare_name"] = np.array([join_letters(name) in originals for name, originals in pairs], bool)
    bios = rows["bio"].where(rows["website"] != "", "").tolist()
    rows["bio_has_name"] = np.array(list(map(has_original, bios, rows["originals"], strict=True)), bool)
    rows["is_confusable"] = rows["handle_is_confusable"] | rows["display_name_is_confusable"]


def _add_wording_evidence(rows: pd.DataFrame) -> None:
    """Add a mask for each kind of wording."""
    names = fold_text(split_words(rows["display_name"] + " . " + rows["handle"]))
    texts = names + " . " + rows["bio"]
    rows["is_called_official"] = has_phrase(texts, "official")
    rows["has_scam"] = has_claim(texts, "scam")
    rows["has_lure"] = has_claim(texts, "lure")
    rows["has_contact"] = has_claim(texts, "contact") | has_phrase(fold_text(rows["website"]), "contact")
    rows["has_service_name"] = has_phrase(names, "service")
    has_parody_label = rows["network_labels"].str.contains("parody", case=False)
    rows["is_parody"] = has_phrase(texts, "parody") | has_parody_label
    rows["is_fan"] = has_phrase(texts, "fan") | (has_phrase(texts, "fan_page") & ~rows["is_called_official"])
    has_title = has_phrase(rows["bio"].str.slice(0, MAX_TITLE_OFFSET), "job")
    has_other_name = (rows["display_name"] != "") & ~rows["display_name_has_name"]
    is_titled_person = has_title & has_other_name & ~rows["is_called_official"]
    rows["is_person"] = has_phrase(rows["bio"], "disclaimer") | is_titled_person


def _add_domain_evidence(rows: pd.DataFrame, known_domains: dict[str, set[str]]) -> None:
    """Add the organization's domains, and whether the row links to one or has a proof of ownership."""
    # A link to a platform proves nothing, even if the user lists the organization's page on it.
    known = {name: parse_domains(" ".join(urls)) - PLATFORMS for name, urls in known_domains.items()}
    rows["domains"] = [known.get(name, set()) for name in rows["organization"].tolist()]
    rows["is_main"] = _find_main_rows(rows)
    sources = rows[rows["is_main"] & (rows["website"] + rows["verified_domains"] != "")]
    inferred = {row.family: _infer_domains(row) for row in sources.itertuples()}
    keys = zip(rows["organization"].tolist(), rows["family"], strict=True)
    rows["domains"] = [known.get(name) or inferred.get(family, set()) for name, family in keys]
    rows["links_to_domain"] = _has_own_domain(rows, "website")
    rows["has_other_domain"] = _has_other_domain(rows)
    # A domain that was inferred from a row cannot prove that same row.
    is_circular = rows["is_main"] & ~rows["organization"].isin([name for name in known if known[name]])
    rows["has_domain_proof"] = _has_own_domain(rows, "verified_domains") & ~is_circular
    parents = rows[rows["is_known"] | rows["is_main"]]
    parent_keys = set(zip(parents["family"], parents["handle"].map(normalize_handle), strict=True))
    rows["has_affiliation"] = [
        bool(handle) and ((family, normalize_handle(handle)) in parent_keys or join_letters(handle) in names)
        for family, handle, names in rows[["family", "affiliated_with", "originals"]].to_numpy()
    ]
    rows["is_proved"] = rows["is_known"] | rows["has_domain_proof"] | rows["has_affiliation"]


def _has_own_domain(rows: pd.DataFrame, column: str) -> np.ndarray:
    pairs = zip(rows[column].tolist(), rows["domains"], strict=True)
    return np.array([bool(text and domains & parse_domains(text)) for text, domains in pairs])


def _has_other_domain(rows: pd.DataFrame) -> np.ndarray:
    pairs = zip(rows["website"].tolist(), rows["domains"], strict=True)
    return np.array([bool(text and parse_domains(text) - domains - PLATFORMS) for text, domains in pairs])


def get_originals(*names: str) -> dict[str, str]:
    """Return the spellings of an organization's names that an impostor may imitate, with their skeletons."""
    spellings = []
    for name in names:
        query = get_query(name)
        rare_words = [word for word in query.keywords if get_rarity(word) >= MIN_IMITATED_RARITY]
        spellings += [*get_spellings(name), "".join(query.core_words), *rare_words]
    return build_originals(*spellings)


def get_text(profiles: pd.DataFrame, name: str) -> pd.Series:
    """Return an optional column as text; a list becomes its items separated by semicolons."""
    column = profiles.get(name, pd.Series("", profiles.index))
    if column.dtype == object:
        column = column.map(
            lambda cell: ";".join(map(str, cell)) if pd.api.types.is_list_like(cell) else cell
        )
    return clean_text(column)


def parse_counts(texts: pd.Series) -> pd.Series:
    """Return the numbers in texts such as 1200, "1,200", "1.200" and "1.2K". Other texts give NaN."""
    parts = texts.str.normalize("NFKC").str.lower().str.extract(_COUNT)
    digits = parts["whole"].str.replace(r"\D", "", regex=True) + "." + parts["fraction"].fillna("") + "0"
    return digits.astype(float) * parts["unit"].map(_UNITS).astype(float).fillna(1)


def collect_values(profiles: pd.DataFrame, name: str, separators: str = r"[\s;,|]") -> dict[str, set[str]]:
    """Return the values of the column ``name`` on any row of each organization."""
    texts = get_text(profiles, name)
    joined = texts[texts != ""].groupby(profiles["organization"]).agg(lambda cells: ";".join(set(cells)))
    return {
        key: {value.strip(" '\"[]") for value in re.split(separators, text)} - {""}
        for key, text in joined.items()
    }


def find_known_rows(profiles: pd.DataFrame, families: np.ndarray) -> np.ndarray:
    """Return a mask of the rows in ``organization_handles``. A shared handle needs the row's address."""
    is_known = np.zeros(len(profiles), bool)
    known_handles = collect_values(profiles, "organization_handles")
    if not known_handles:
        return is_known
    pairs = {(key, normalize_handle(handle)) for key, handles in known_handles.items() for handle in handles}
    handles = profiles["handle"].map(normalize_handle)
    addresses = get_text(profiles, "address").map(normalize_handle)
    is_unique = addresses.groupby([families, handles]).transform("nunique") == 1
    for names in (addresses, handles.where(is_unique, "")):
        is_known |= [pair in pairs for pair in zip(profiles["organization"], names, strict=True)]
    return is_known


def _find_main_rows(rows: pd.DataFrame) -> np.ndarray:
    """Return a mask of the account in each family that is most credibly the organization's."""
    has_name = rows["display_name_has_name"] & rows["followers"].notna()
    is_plausible = rows["is_model_linked"] | has_name
    is_plausible &= ~rows[["is_confusable", "has_scam", "is_fan", "is_parody", "is_person"]].any(axis=1)
    # A namesake that links to its own site may be larger than the organization's account.
    links_elsewhere = rows["domains"].astype(bool) & _has_other_domain(rows)
    candidates = rows[rows["is_known"] | (is_plausible & ~links_elsewhere)]
    order = ["is_known", "followers", "official_probability", "handle"]
    return rows.index.isin(candidates.sort_values(order, ascending=False).drop_duplicates("family").index)


def _infer_domains(main_row: Any) -> set[str]:
    """Return the main account's domains: all if it is established, or those named after the organization."""
    domains = parse_domains(f"{main_row.website} {main_row.verified_domains}") - PLATFORMS
    if main_row.is_known or main_row.is_vetted or main_row.followers >= MIN_LARGE_FOLLOWERS:
        return domains
    query = get_query(main_row.organization)
    return {
        domain
        for domain in domains
        if query.find_match(tokenize_name(transliterate(domain.partition(".")[0])), True).coverage >= 0.5
        and not rate_domain(domain, (), main_row.originals)
    }
