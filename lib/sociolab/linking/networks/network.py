"""The base class of social networks, and the search that turns a name into a table of profiles."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

lazy import pandas as pd
lazy from tqdm import tqdm

from sociolab.linking.networks.client import Client, ServiceError

type Page[T] = tuple[dict[str, T], str]  # Items by id, and the cursor of the next page.

DEFAULT_LIMIT = 20
MAX_LIMIT = 200
MAX_POSTS = 20
MAX_PAGES = 10
_PROFILE_COLUMNS = ["address", "handle", "display_name", "description"]
_EVIDENCE_COLUMNS = ["website", "verified", "verified_domains", "affiliated_with", "network_labels"]

logger = logging.getLogger(__name__)


@dataclass
class Account:
    """A search result.

    Parameters
    ----------
    id : str
        The account's id in the API.
    address : str
        The account's unique name on its network, such as ``acme.bsky.social``.
    handle : str
        The address without its domain, such as ``acme``.
    display_name, description : str
        The profile's name and bio.
    posts : list of str
        The latest posts.
    notes : list of str
        Remarks for the ``note`` column.
    has_public_posts : bool, default=True
        Whether the posts may be requested.
    exclusion_reason : str
        If not empty, the account is left out of the results, and this reason is logged.
    website, verified, verified_domains, affiliated_with, network_labels : str
        The columns of the same names, with spaces between values. Empty if the network gives none.
    followers : int, optional
        The number of followers.
    error : str
        The message of a failed request for the account's details or posts.
    """

    id: str
    address: str
    handle: str
    display_name: str
    description: str = ""
    posts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_public_posts: bool = True
    exclusion_reason: str = ""
    website: str = ""
    verified: str = ""
    verified_domains: str = ""
    affiliated_with: str = ""
    network_labels: str = ""
    followers: int | None = None
    error: str = ""


class Network(Client, ABC):
    """Base class for a searchable social network. It takes the parameters of `Client`."""

    @abstractmethod
    def search(self, query: str, limit: int) -> list[Account]:
        """Return at most ``limit`` accounts that match ``query``, in the network's order."""

    @abstractmethod
    def posts(self, account: Account) -> list[str]:
        """Return the latest posts of ``account``, without reposts."""

    def load_batch_details(self, accounts: list[Account]) -> None:
        """Set the fields that the network returns for several ``accounts`` in one request."""

    def load_details(self, account: Account) -> None:
        """Set the fields of ``account`` that a search result lacks."""
        if account.has_public_posts:
            account.posts = self.posts(account)

    def fetch_pages[T](
        self,
        endpoint: str,
        build_params: Callable[[int], Mapping[str, Any]],
        parse: Callable[[Any], Page[T]],
        *,
        cursor_name: str,
        limit: int,
        resource_id: str = "",
    ) -> list[T]:
        """Return the distinct items of successive pages. If a later page fails, return the earlier ones.

        Parameters
        ----------
        endpoint, resource_id : str
            As in `Client.fetch_json`.
        build_params : callable
            Returns the query parameters, given the number of items that remain to be fetched.
        parse : callable
            Converts a JSON body to the items by id and the next cursor. Empty ids and items are skipped.
        cursor_name : str
            The query parameter that takes the cursor.
        limit : int
            The maximum number of items.
        """
        items: dict[str, T] = {}
        cursors: list[str] = []
        while len(items) < limit and len(cursors) < MAX_PAGES:
            params = dict(build_params(limit - len(items)))
            if cursors:
                params[cursor_name] = cursors[-1]
            try:
                page, cursor = self.fetch_json(endpoint, params, parse, resource_id)
            except ServiceError as error:
                if not items:
                    raise
                logger.warning("Stopped after %d of up to %d results. %s", len(items), limit, error)
                break
            items |= {item_id: item for item_id, item in page.items() if item_id and item}
            if not cursor or cursor in cursors:
                break
            cursors.append(cursor)
        return list(items.values())[:limit]


def validate_search(organization: str, limit: int) -> None:
    """Raise ``ValueError`` if ``organization`` is blank or ``limit`` is out of range."""
    if not organization.strip():
        raise ValueError("The organization's name is empty.")
    if not 1 <= limit <= MAX_LIMIT:
        raise ValueError(f"The limit must be from 1 to {MAX_LIMIT}, not {limit}.")


def find_profiles(
    organization: str, network: Network, *, limit: int = DEFAULT_LIMIT, query: str | None = None
) -> pd.DataFrame:
    """Search a network for an organization, and fetch each result's bio and posts.

    Parameters
    ----------
    organization : str
        The organization's name.
    network : Network
        The network to search, such as ``Bluesky()``.
    limit : int, default=20
        The maximum number of results, from 1 to 200.
    query : str, optional
        The text to search for. The default is ``organization``.

    Returns
    -------
    DataFrame
        A row for each account, with the columns that `ProfileLinker` reads and ``network``, ``address``
        and ``note``. If a request for one profile fails, its row is kept and its note gives the error.

    Raises
    ------
    ServiceError
        If the search request fails.
    """
    validate_search(organization, limit)
    organization = " ".join(organization.split())
    results = network.search(query or organization, limit)
    reason_counts = Counter(account.exclusion_reason for account in results if account.exclusion_reason)
    for reason, count in reason_counts.items():
        logger.warning("Left out %d of %d results: %s.", count, len(results), reason)

    accounts = [account for account in results if not account.exclusion_reason]
    network.load_batch_details(accounts)
    for account in tqdm(accounts, desc="Reading profiles", leave=False, disable=None):
        try:
            network.load_details(account)
        except ServiceError as error:
            account.error = str(error)
        if account.error:
            account.notes.insert(0, f"incomplete: {account.error}")
    if failure_count := sum(bool(account.error) for account in accounts):
        logger.warning("%d of %d profiles are incomplete; see their notes.", failure_count, len(accounts))

    profiles = pd.DataFrame(accounts, columns=_PROFILE_COLUMNS + _EVIDENCE_COLUMNS, dtype=str)
    profiles.insert(0, "organization", organization)
    profiles.insert(1, "network", network.name)
    follower_counts = pd.Series([account.followers for account in accounts], dtype=object)
    return profiles.assign(
        followers=pd.to_numeric(follower_counts, errors="coerce").astype("Int64"),
        note=pd.Series(["; ".join(account.notes) for account in accounts], dtype=str),
        posts=pd.Series([account.posts for account in accounts], dtype=object),
    )
