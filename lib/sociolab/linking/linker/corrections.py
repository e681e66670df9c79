"""Match users' corrections to profiles by organization, network and handle."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from sociolab.linking.profiles import as_labels, clean_profiles

KEY_COLUMNS = ["organization", "network", "handle", "address"]
_NETWORK_ALIASES = {"twitter": "x", "fb": "facebook", "bsky": "bluesky"}
_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_ACCENTS_AND_PUNCTUATION = re.compile(r"[\u0300-\u036f.,'’`\s\-–—]")
_PROFILE_URL = re.compile(r"(?:https?://)?[\w.-]+\.[a-z]+/(?:profile/)?(?!\w+\.php)([^/?]+)/?(?:\?.*)?")


def select_labelled(corrections: pd.DataFrame | None) -> pd.DataFrame:
    """Return the rows of ``corrections`` that have a label, in the format of ``clean_profiles``."""
    if corrections is None:
        corrections = pd.DataFrame(columns=["organization", "handle"])
    if not any(str(name).lower() == "display_name" for name in corrections):
        corrections = corrections.assign(display_name="")
    rows = clean_profiles(corrections)
    labels = as_labels(rows.get("label", [""] * len(rows)), rows.index)
    return rows.assign(label=labels)[labels != ""]


def build_keys(profiles: pd.DataFrame) -> pd.DataFrame:
    """Return the normalized ``KEY_COLUMNS`` of each row of ``clean_profiles``, with a default index.

    ``address`` separates accounts that share a handle, as on two Mastodon instances.
    For a row without a handle, the display name is the handle and the bio is the default address.
    """
    handles = _normalize_column(profiles, "handle", normalize_handle)
    addresses = _normalize_column(profiles, "address", normalize_handle)
    names = "\n" + _normalize_column(profiles, "display_name", _normalize_text)
    bios = _normalize_column(profiles, "description", _normalize_text)
    return pd.DataFrame(
        {
            "organization": _normalize_column(profiles, "organization", _normalize_organization),
            "network": _normalize_column(profiles, "network", _normalize_text).replace(_NETWORK_ALIASES),
            "handle": handles.mask(handles == "", names),
            "address": addresses.mask((handles == "") & (addresses == ""), bios),
        }
    )


def match_corrections(profiles: pd.DataFrame, corrections: pd.DataFrame) -> pd.DataFrame:
    """Return a frame of the matching indices, ``row`` and ``correction``, with the ``label``.

    An empty network or address matches any value. A correction that fits several accounts equally well,
    or an account with contradictory corrections, raises ``ValueError``.
    """
    if corrections.empty or profiles.empty:
        return pd.DataFrame({"row": np.arange(0), "correction": np.arange(0), "label": np.array([], object)})
    rows = build_keys(profiles).reset_index(names="row")
    rows["name"] = _normalize_column(profiles, "organization", _normalize_text)
    keys = build_keys(corrections).reset_index(names="correction")
    keys["name"] = _normalize_column(corrections, "organization", _normalize_text)
    keys["label"] = corrections["label"].to_numpy()
    # A correction may give the full address as its handle.
    by_address = rows[(rows["address"] != "") & (rows["address"] != rows["handle"])]
    rows = pd.concat([rows, by_address.assign(handle=by_address["address"])])
    pairs = rows.merge(keys, on=["organization", "handle"], suffixes=("", "_correction"))

    pairs["score"] = (pairs["name"] == pairs["name_correction"]).astype(int)
    for column in ("network", "address"):
        is_equal = pairs[column] == pairs[f"{column}_correction"]
        pairs["score"] += 2 * is_equal
        pairs = pairs[is_equal | (pairs[column] == "") | (pairs[f"{column}_correction"] == "")]
    for side in ("correction", "row"):
        pairs = pairs[pairs["score"] == pairs.groupby(side)["score"].transform("max")]

    accounts = pairs.drop_duplicates(["correction", "network", "address"])
    if len(ambiguous := accounts[accounts.duplicated("correction")]):
        raise ValueError(
            f"The label for {describe_profile(corrections, ambiguous['correction'].iloc[0])} matches several "
            "accounts. Add its network or address, or its description if it has no handle."
        )
    labels = pairs.drop_duplicates(["row", "label"])
    if len(conflicting := labels[labels.duplicated("row")]):
        row = conflicting["row"].iloc[0]
        values = " and ".join(labels["label"][labels["row"] == row])
        raise ValueError(f"{describe_profile(profiles, row)} has contradictory labels: {values}.")
    return pairs[["row", "correction", "label"]]


def find_labels(profiles: pd.DataFrame, corrections: pd.DataFrame) -> np.ndarray:
    """Return each profile's label in ``corrections``, or the empty string."""
    pairs = match_corrections(profiles, corrections)
    labels = np.full(len(profiles), "", object)
    labels[pairs["row"]] = pairs["label"]
    return labels


def describe_profile(profiles: pd.DataFrame, index: int) -> str:
    """Identify the row at ``index`` for a message."""
    row = profiles.iloc[index]
    return f"{row['handle'] or row['display_name']!r} of {row['organization']!r}"


def _normalize_column(profiles: pd.DataFrame, name: str, normalize: Callable[[str], str]) -> pd.Series:
    headings = [heading for heading in profiles if str(heading).strip().lower() == name]
    values = profiles[headings[0]].astype("string").fillna("") if headings else [""] * len(profiles)
    codes, distinct = pd.factorize(np.asarray(values, object))
    return pd.Series(np.array([normalize(value) for value in distinct], object)[codes], dtype=str)


def _normalize_text(text: str) -> str:
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(visible.casefold().split())


def _normalize_organization(name: str) -> str:
    decomposed = unicodedata.normalize("NFD", _normalize_text(name).replace("&", "and"))
    return _ACCENTS_AND_PUNCTUATION.sub("", decomposed)


def normalize_handle(handle: str) -> str:
    """Accents and punctuation are preserved, because they distinguish an impostor from the original."""
    handle = _normalize_text(handle)
    if url := _PROFILE_URL.fullmatch(handle):
        handle = url[1]
    return handle.lstrip("'@ ")
