"""Build the feature matrix, and the augmented training set.

A *family* is the set of an organization's candidates on one network. A *stranger* is a profile of another
group that is added to a family as an unrelated candidate.
"""

import numpy as np
import pandas as pd

from sociolab.linking.linker.matching import select_name
from sociolab.linking.linker.model import OWNED
from sociolab.linking.linker.peer_features import extract_peer_features
from sociolab.linking.linker.profile_features import (
    POST_FEATURES,
    extract_bio_features,
    extract_name_features,
    extract_post_features,
)
from sociolab.linking.profiles import AFFILIATE, LABELS, UNRELATED, get_account_ids

QUANTIZATION_LEVELS = 32  # Features are rounded, so that floating-point differences cannot change a split.
ORIGINAL_WEIGHT = 15  # The sample weight of an unaltered profile; each augmented copy has weight 1.
STRANGER_FRACTION = 0.5
SPLIT_FRACTION = 0.4  # The fraction of families that are also split when a field is removed.
SIBLING_OFFSETS = range(-2, 3)
_ACCOUNT_COLUMNS = ("handle", "display_name", "description", "posts")


def get_family_ids(profiles: pd.DataFrame) -> np.ndarray:
    """Return an integer for each organization, or for each organization and network if that column exists."""
    keys = [name for name in profiles if name == "organization" or str(name).lower() == "network"]
    return profiles.groupby(keys, dropna=False).ngroup().to_numpy()


def extract_features(
    profiles: pd.DataFrame, families: np.ndarray, is_stranger: np.ndarray | None = None
) -> pd.DataFrame:
    """Return features in [-1, 1] for the rows of ``as_profiles``, with the column levels topic and name.

    No feature depends on the row order, the family's size, the mere presence of a bio, or another family.
    """
    handles = profiles["handle"].tolist()
    display_names = profiles["display_name"].tolist()
    aliases = _collect_aliases(profiles)
    organizations = list(
        map(select_name, profiles["organization"].tolist(), aliases, handles, display_names, strict=True)
    )
    names = list(map(extract_name_features, organizations, handles, display_names, strict=True))
    bios = list(map(extract_bio_features, organizations, profiles["description"].tolist(), strict=True))
    references = list(map(extract_bio_features, organizations, profiles["reference"].tolist(), strict=True))
    posts = list(map(extract_post_features, organizations, profiles["posts"], strict=True))
    values = np.hstack([[name.values for name in names], [bio.values for bio in bios], posts])
    features = dict(zip((*names[0].keys, *bios[0].keys, *POST_FEATURES), values.T, strict=True))

    if is_stranger is None:
        is_stranger = np.zeros(len(profiles), bool)
    families = pd.factorize(families)[0]
    accounts = get_account_ids(profiles)
    features |= extract_peer_features(features, names, bios, references, families, accounts, is_stranger)
    matrix = np.array(list(features.values()), np.float32).T
    columns = pd.MultiIndex.from_tuples(features, names=["topic", "name"])
    return pd.DataFrame(np.round(matrix * QUANTIZATION_LEVELS) / QUANTIZATION_LEVELS, columns=columns)


def build_training_set(
    profiles: pd.DataFrame, codes: np.ndarray, stranger_weight: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return the features, label codes and sample weights of the labelled rows and their augmented copies.

    Each row appears unaltered, in a smaller family, with only one of its names, and without text.
    Strangers and the pairs of `_pair_siblings` are added with ``stranger_weight``.
    Rows with the code -1 get the code ``OWNED`` if they have ``is_owned``, and otherwise serve only as peers.
    """
    if "is_owned" in profiles:
        codes = np.where((codes < 0) & profiles["is_owned"].isin([True]), OWNED, codes)
    families = get_family_ids(profiles)
    removed_names = rng.choice(["handle", "display_name"], families.max() + 1)[families]
    with_one_name = profiles.assign(
        handle=profiles["handle"].mask(removed_names == "handle", ""),
        display_name=profiles["display_name"].mask(removed_names == "display_name", ""),
    )
    without_text = remove_text(profiles)
    blocks = [
        extract_features(profiles, families),
        extract_features(profiles, _split_families(families, 1, rng)),
        extract_features(with_one_name, _split_families(families, SPLIT_FRACTION, rng)),
        extract_features(without_text, _split_families(families, SPLIT_FRACTION, rng)),
    ]
    weights = np.repeat([ORIGINAL_WEIGHT, 1.0, 1.0, 1.0], len(profiles))
    all_codes = np.tile(codes, len(blocks))

    unrelated_code = LABELS.index(UNRELATED)
    if stranger_weight and unrelated_code in codes:
        smaller_families = _split_families(families, SPLIT_FRACTION, rng)
        blocks.append(_extract_stranger_features(profiles, families, rng))
        blocks.append(_extract_stranger_features(without_text, smaller_families, rng))
        stranger_count = sum(map(len, blocks)) - len(all_codes)
        weights = np.append(weights, np.full(stranger_count, ORIGINAL_WEIGHT * stranger_weight))
        all_codes = np.append(all_codes, np.full(stranger_count, unrelated_code))
        siblings, is_own = _pair_siblings(profiles, families, codes)
        if len(siblings):
            blocks.append(extract_features(siblings, siblings["family"].to_numpy()))
            # A sibling that has the whole name may be that affiliate's own affiliate.
            sibling_codes = np.where(blocks[-1]["handle", "verbatim"] == 1, -1, unrelated_code)
            weights = np.append(weights, np.full(len(siblings), ORIGINAL_WEIGHT * stranger_weight))
            all_codes = np.append(all_codes, np.where(is_own, OWNED, sibling_codes))
    is_labelled = all_codes >= 0
    return pd.concat(blocks)[is_labelled], all_codes[is_labelled], weights[is_labelled]


def remove_text(profiles: pd.DataFrame) -> pd.DataFrame:
    """Return the profiles without bios, posts and references."""
    return profiles.assign(description="", reference="", posts=[[]] * len(profiles))


def sample_strangers(
    profiles: pd.DataFrame, fraction: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Copy up to ``fraction`` of the rows, each with an account that is not a candidate in its group.

    Returns the copies and the indices of the rows that they were copied from.
    """
    row_count = len(profiles)
    group_offsets = pd.factorize(profiles["group"])[0] * row_count
    accounts = get_account_ids(profiles)
    donors = rng.integers(0, row_count, row_count)
    is_candidate = np.isin(group_offsets + accounts[donors], group_offsets + accounts)
    rows = np.flatnonzero((rng.random(row_count) < fraction) & ~is_candidate)
    replacements = {column: profiles[column].array[donors[rows]] for column in _ACCOUNT_COLUMNS}
    return profiles.iloc[rows].assign(**replacements), rows


def _pair_siblings(
    profiles: pd.DataFrame, families: np.ndarray, codes: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Use each affiliate's display name as an organization, which owns that account but not its siblings.

    Returns the candidates, which are its neighbors in alphabetical order, and whether each one is owned.
    """
    rows = profiles.assign(family=families, is_query=codes == LABELS.index(AFFILIATE))
    rows = rows.sort_values(["family", "display_name", "handle"])
    names = rows["display_name"].to_numpy()
    queries = np.flatnonzero(
        rows["is_query"] & rows["display_name"].str.contains(" ") & rows["handle"].ne("")
    )
    candidates = np.add.outer(queries, SIBLING_OFFSETS).ravel()
    queries = queries.repeat(len(SIBLING_OFFSETS))
    is_valid = (candidates >= 0) & (candidates < len(rows))
    queries = queries[is_valid]
    candidates = candidates[is_valid]
    pairs = rows[list(_ACCOUNT_COLUMNS)].iloc[candidates]
    pairs = pairs.assign(organization=names[queries], display_name="", reference="", family=queries)
    return pairs, names[queries] == names[candidates]


def _collect_aliases(profiles: pd.DataFrame) -> list[str]:
    """Return, for each row, the ``organization_aliases`` of all rows of its organization."""
    if "organization_aliases" not in profiles:
        return [""] * len(profiles)
    rows = profiles[["organization", "organization_aliases"]].dropna().astype(str).drop_duplicates()
    aliases = (
        rows.sort_values("organization_aliases").groupby("organization")["organization_aliases"].agg(";".join)
    )
    return profiles["organization"].map(aliases).fillna("").tolist()


def _split_families(families: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Split ``fraction`` of the families at random into two parts, three parts, or about one per row."""
    family_count = families.max() + 1
    is_split = rng.random(family_count) < fraction
    part_counts = np.where(is_split, rng.choice([2, 3, len(families)], family_count), 1)
    return families * (len(families) + 3) + rng.integers(0, part_counts[families])


def _extract_stranger_features(
    profiles: pd.DataFrame, families: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    strangers, rows = sample_strangers(profiles, STRANGER_FRACTION, rng)
    combined = pd.concat([profiles, strangers])
    is_stranger = np.arange(len(combined)) >= len(profiles)
    return extract_features(combined, np.append(families, families[rows]), is_stranger)[is_stranger]
