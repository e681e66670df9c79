"""Named data sets, published splits and simulators."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

lazy import pandas as pd

lazy from sociolab.datasets.splits import load_split as load_split
lazy from sociolab.linking.profiles import read_profiles

RATINGS = ("douban", "filmtrust", "ciao", "epinions", "yelp")
SPLITS = tuple(
    f"{dataset}-{protocol}"
    for protocol in ("pulse", "gbsr")
    for dataset in ("douban_book", "yelp", "epinions")
)
PROFILES = ("brands", "agencies-twitter", "agencies-facebook")
OWNERSHIP = ("media", "canada")  # Profiles whose owner is known, but not whether they are official.
MAX_OWNERSHIP_ROWS = 2000  # For each set in training.

# Each data set's loader and description. Loaders are imported on first use, with their dependencies.
_REGISTRY = {
    "douban": ("ratings:load_douban", "Film ratings and a sparse friendship graph (Shi et al., SemRec)"),
    "filmtrust": (
        "ratings:load_filmtrust",
        "Film ratings and trust links (Guo, Zhang and Yorke-Smith, 2013)",
    ),
    "ciao": ("ratings:load_ciao", "Product ratings and trust links (Tang, Gao and Liu, 2012)"),
    "epinions": ("ratings:load_epinions", "Product ratings and trust links (Tang, Gao and Liu, 2012)"),
    "yelp": ("ratings:load_yelp", "Business ratings and friendships (Shi et al., SemRec)"),
    "simulated": (
        "simulated_ratings:simulate_ratings",
        "Simulated ratings on a graph with planted homophily",
    ),
    "brands": (
        "profiles:load_brands",
        "Twitter profiles with posts (Adobe's Behaviour Simulation challenge, 2023)",
    ),
    "agencies-twitter": (
        "profiles:load_agencies_twitter",
        "US agencies' Twitter profiles (US Digital Registry, USA.gov)",
    ),
    "agencies-facebook": (
        "profiles:load_agencies_facebook",
        "US agencies' Facebook pages (US Digital Registry, USA.gov)",
    ),
    "media": ("ownership:load_media", "Media organizations' X accounts in 147 countries (Wikidata, Hakimov)"),
    "canada": (
        "ownership:load_canada",
        "Canadian departments' accounts (the Government of Canada's register)",
    ),
    "impostors": ("profiles:load_impostors", "Model-written, invented accounts that test the impostor rules"),
    "simulated-profiles": (
        "simulated_profiles:simulate_profiles",
        "Simulated profiles with posts, affiliates, fans and namesakes",
    ),
}


def load(name: str, **options: Any) -> Any:
    """Load a data set, and download its files if they are missing.

    Parameters
    ----------
    name : str
        One of ``RATINGS``, ``PROFILES`` or ``OWNERSHIP``, "impostors", "simulated" or "simulated-profiles".
    **options
        Arguments of the loader, such as ``repair=False`` for "epinions" or ``homophily=0`` for "simulated".

    Returns
    -------
    SocialRatings or DataFrame
        Ratings with their graph, or a frame of profiles.
    """
    if name not in _REGISTRY:
        raise ValueError(f"Unknown data set {name!r}. Choose from: {', '.join(_REGISTRY)}.")
    loader_name, _ = _REGISTRY[name]
    return resolve_name(f"{__name__}.{loader_name}")(**options)


def catalogue() -> pd.DataFrame:
    """Return a frame, indexed by name, that describes each data set and credits its source."""
    descriptions = {name: description for name, (_, description) in _REGISTRY.items()}
    return pd.DataFrame({"contents": descriptions}).rename_axis("name")


def combine_for_training(benchmarks: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate benchmarks, each as its own networks, with a sample of the groups of ``OWNERSHIP`` sets."""
    frames = []
    for name, profiles in benchmarks.items():
        if "is_owned" in profiles:
            sizes = profiles["group"].value_counts().sort_index().sample(frac=1, random_state=0)
            profiles = profiles[profiles["group"].isin(sizes.index[sizes.cumsum() <= MAX_OWNERSHIP_ROWS])]
        frames.append(profiles.assign(network=name + profiles.get("network", "")))
    return pd.concat(frames, ignore_index=True)


def load_benchmarks(names: str | Sequence[str], files: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """Return the benchmarks in ``names`` or, if ``files`` holds arguments for `read_profiles`, that file."""
    if files:
        return {"your profiles": read_profiles(**files)}
    names = names.replace(",", " ").split() if isinstance(names, str) else names
    choices = (*PROFILES, "simulated-profiles")
    if not names or not set(names) <= set(choices):
        raise ValueError(f"Choose benchmarks from {', '.join(choices)}; got {list(names)}.")
    return {name: load(name) for name in names}
