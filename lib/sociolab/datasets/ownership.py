"""Loaders of the linking benchmarks whose sources state an account's owner, but not its class.

An organization's own accounts have ``is_owned`` and an empty ``label``. All other rows are unrelated.
"""

import json

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process, utils

from sociolab.datasets.files import fetch_file
from sociolab.linking.profiles import UNRELATED, as_profiles

NEGATIVES_PER_ACCOUNT = 4
MAX_NEGATIVES = 20  # For each organization and network.
_HANDLE_IN_URL = (
    r"\.com/(?:company/|showcase/|user/|photos/|people/|c/|@)?"
    r"(?!channel/|profile\.php)([^/?]+)/?(?:about|\?|$)"
)


def load_media() -> pd.DataFrame:
    """Load media organizations' X accounts, with bios and countries but no display names."""
    entries = json.loads(fetch_file("media/newsmap_metadata.json").read_bytes())
    accounts = pd.DataFrame.from_dict(entries, orient="index").reset_index(names="handle")
    accounts = accounts.rename(columns={"company_name": "organization"})
    accounts = accounts[~accounts["organization"].str.fullmatch(r"Q\d+")]
    accounts = accounts.assign(group=accounts["organization"].str.casefold(), display_name="", network="x")
    accounts["description"] = accounts["description"].replace("not available", "")
    return _add_negatives(accounts, "country")


def load_canada() -> pd.DataFrame:
    """Load Canadian federal departments' accounts in English and French, with display names but no bios."""
    register = pd.read_csv(fetch_file("canada/sm.csv"), dtype=str).dropna(subset="gc_orgID")
    language = register["Language"].eq("Français").map({True: "French", False: "English"})
    spellings = register["Department"].groupby([register["gc_orgID"], language])
    accounts = register.assign(
        organization=spellings.transform(lambda names: names.mode()[0]),
        handle=register["URL"].str.extract(_HANDLE_IN_URL)[0].fillna(""),
        display_name=register["Account"].str.removeprefix("@"),
        description="",
        group=register["gc_orgID"],
        network=register["Platform"].str.lower(),
        language=language,
    )
    return _add_negatives(accounts, "language")


def _add_negatives(accounts: pd.DataFrame, stratum: str) -> pd.DataFrame:
    """Add the accounts of the most similarly named other groups on the same network, and shuffle the rows."""
    account_columns = ["handle", "display_name", "description"]
    accounts = accounts[["organization", *account_columns, "group", "network", stratum]]
    accounts = accounts.sample(frac=1, random_state=0)  # Ties between equal names are broken at random.
    accounts = accounts[~accounts.assign(handle=accounts["handle"].str.lower()).duplicated()]
    blocks = [accounts.assign(label="", is_owned=True)]
    for _, rows in accounts.groupby("network"):
        names = rows["organization"].tolist()
        groups = pd.factorize(rows["group"])[0]
        keys = pd.factorize(rows["handle"].replace("", None).fillna(rows["display_name"]).str.lower())[0]
        similarities = process.cdist(
            names, names, scorer=fuzz.ratio, processor=utils.default_process, dtype=np.uint8, workers=-1
        )
        owners = []
        donors = []
        for indices in rows.groupby("organization").indices.values():
            ranked = np.argsort(100 - similarities[indices[0]], kind="stable")
            is_other = ~np.isin(keys, keys[groups == groups[indices[0]]])
            nearest = ranked[is_other[ranked]][: min(NEGATIVES_PER_ACCOUNT * len(indices), MAX_NEGATIVES)]
            owners += [indices[0]] * len(nearest)
            donors += nearest.tolist()
        replacements = {column: rows[column].array[donors] for column in account_columns}
        blocks.append(rows.iloc[owners].assign(**replacements, label=UNRELATED, is_owned=False))
    return as_profiles(pd.concat(blocks, ignore_index=True)).sample(frac=1, random_state=0, ignore_index=True)
