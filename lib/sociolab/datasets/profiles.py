"""Loaders of the three model-labelled linking benchmarks, which join public profiles to data/labels."""

import html
import json
import re
from pathlib import Path

import pandas as pd

from sociolab._files import PROJECT_DIRECTORY
from sociolab.datasets.files import fetch_file
from sociolab.linking.profiles import UNRELATED, as_profiles

COLUMNS = ["organization", "handle", "display_name", "description", "posts", "reference", "group", "label"]


def load_brands() -> pd.DataFrame:
    """Load companies' Twitter accounts and their namesakes, with bios and tweets but no references.

    Unrelated rows are often private people, so display only the others.
    """
    tweets = pd.read_excel(
        fetch_file("brands/behaviour_simulation_test_time.xlsx"), engine="calamine", dtype=str
    )
    tweets = tweets.rename(columns={"inferred company": "key", "username": "handle"})
    tweets["account"] = tweets["handle"].str.lower()
    accounts = _read_csv(fetch_file("brands/username_data.csv")).rename(columns={"name": "display_name"})
    accounts = accounts[accounts["display_name"] != ""].assign(account=accounts["username"].str.lower())
    labels = _read_labels("brands_accounts")
    labels["account"] = labels.pop("handle").str.lower()
    pairs = (
        tweets.merge(_read_labels("brands_organizations"), on="key")
        .merge(accounts.drop_duplicates("account"), on="account")
        .drop_duplicates(["organization", "account"])
        .merge(labels, on=["organization", "account"], how="left")
        .fillna({"label": UNRELATED})
    )
    newest_first = tweets.sort_values("date", ascending=False, kind="stable")
    posts = newest_first["content"].map(html.unescape).groupby(newest_first["account"]).agg(list)
    return _shuffle_profiles(pairs.assign(posts=pairs["account"].map(posts)).query("label != 'unsure'"))


def load_agencies_twitter() -> pd.DataFrame:
    """Load US federal agencies' Twitter accounts, with bios and references but no posts."""
    return _load_agencies("twitter")


def load_agencies_facebook() -> pd.DataFrame:
    """Load US federal agencies' Facebook pages, with bios and references but no posts."""
    return _load_agencies("facebook")


def load_impostors() -> pd.DataFrame:
    """Load the model-written accounts of invented organizations, each with its ``role``."""
    return as_profiles(_read_labels("impostors"))


def _load_agencies(network: str) -> pd.DataFrame:
    registry = _read_csv(fetch_file("agencies/US_Digital_Registry.csv"))
    contacts = json.loads(fetch_file("agencies/agency-contacts.json").read_bytes())["Contact"]
    references = {
        contact["Name"]: html.unescape(re.sub("<[^>]+>", " ", contact.get("Description", "")))
        for contact in contacts
        if contact["Language"] == "en"
    }
    pairs = _read_labels("agencies_pairs").merge(_read_labels("agencies_organizations"), on="organization")
    pairs = pairs[pairs["network"] == network]
    entries = registry.iloc[pairs["row"].astype(int)].set_axis(pairs.index)
    return _shuffle_profiles(
        pairs.assign(
            display_name=entries["Account Name"],
            description=entries["Short description"],
            reference=pairs["usagov_name"].map(references),
        )
    )


def _read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _read_labels(name: str) -> pd.DataFrame:
    return _read_csv(PROJECT_DIRECTORY / "data" / "labels" / f"{name}.csv")


def _shuffle_profiles(pairs: pd.DataFrame) -> pd.DataFrame:
    """Shuffle the rows, because the sources are sorted by label and their order would leak it."""
    return as_profiles(pairs)[COLUMNS].sample(frac=1, random_state=0).reset_index(drop=True)
