"""Signs that an account imitates the organization, and the risk that they add up to.

No labelled real data holds impostors, so the weights are set by hand. One strong sign, or two or three weak
ones, reach the threshold.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA
from scipy.special import expit

from sociolab.linking.linker.domains import parse_hosts
from sociolab.linking.linker.evidence import MIN_LARGE_FOLLOWERS
from sociolab.linking.linker.imitation import (
    build_originals,
    build_skeleton,
    is_confusable,
    is_typo,
    join_letters,
    rate_domain,
    remove_padding,
)

BASE_LOG_ODDS = -3.25
RISK_THRESHOLD = 0.5
FAR_LARGER = 5  # A ratio of follower counts.
MAX_ORIGINALS = 16  # Each row is compared with this many of its family's accounts.
MIN_BIO_LENGTH = 20
MIN_BIO_SIMILARITY = 85  # In percent.
_FRAUD_LABEL = "impersonat|scam|fraud|inauthentic"
_WORDS_TO_IMITATE = build_originals("official", "support", "help", "service", "online", "global", "security")


class Sign(NamedTuple):
    """A sign's weight in log-odds, its reason, and whether it makes the account a lookalike."""

    weight: float
    reason: str
    is_lookalike: bool = False


SIGNS = {
    "fraud label": Sign(9, "the network labels it an impersonation or a scam"),
    "confusable": Sign(6, "its name swaps in look-alike characters", True),
    "false domain": Sign(4, "its website imitates the organization's domain"),
    "scam": Sign(3.5, "it asks for credentials or money, or promises a payout"),
    "copied bio": Sign(3, "its bio is copied from a far larger or proven account"),
    "spam label": Sign(2.5, "the network marks it as spam or hides it"),
    "typo": Sign(2.5, "its name is a misspelling of the real one", True),
    "copied name": Sign(2.5, "it takes the name of a far larger or proven account", True),
    "padded handle": Sign(2, "its handle is another account's with small changes", True),
    "similar domain": Sign(2, "its website uses the name on another domain"),
    "small": Sign(1.5, "it has very few followers beside the main account"),
    "lure": Sign(1.5, "it offers prizes, refunds or easy work"),
    "contact": Sign(1.5, "it sends people to a messenger or a free mail address"),
    "shared name": Sign(1.5, "it repeats the main account's display name"),
    "numbered": Sign(1, "its handle is padded with digits or underscores"),
    "tiny": Sign(1, ""),  # This and the next add to "small".
    "unfollowed": Sign(1, ""),
    "service": Sign(1, "it presents itself as a support, hiring or promotion account"),
    "paid mark": Sign(1, "its check mark is the paid kind"),
    "other site": Sign(1, "its website is not the organization's"),
    "large": Sign(-2, ""),
    "namesake": Sign(-4, ""),  # It has a site of its own, and asks nothing of the organization's customers.
    "vetted mark": Sign(-3, ""),
    "declared": Sign(-3, ""),  # A fan or parody account that says so deceives nobody.
}
_COPYING_SIGNS = ["confusable", "false domain", "copied bio", "padded handle"]
_SOLICITING_SIGNS = ["scam", "lure", "contact", "service"]
_PEER_SIGNS = ("confusable", "typo", "copied bio", "copied name", "padded handle", "shared name")


def find_signs(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a mask for each of ``SIGNS``, given the result of ``build_evidence``."""
    signs = _compare_with_peers(rows)
    signs["confusable"] |= rows["is_confusable"]
    handles = rows["handle"].tolist()
    signs["typo"] |= np.array(list(map(is_typo, handles, rows["originals"], strict=True)), bool)
    has_name = rows[["is_model_linked", "handle_has_name", "display_name_has_name", "links_to_domain"]]
    claims_organization = has_name.any(axis=1) | signs.any(axis=1)
    signs["confusable"] |= np.array([is_confusable(handle, _WORDS_TO_IMITATE) for handle in handles], bool)

    links = rows[["website", "domains", "originals"]].to_numpy()
    domain_rates = np.array([_rate_website(*link) for link in links])
    followers = rows["followers"]
    main_followers = followers.where(rows["is_main"]).groupby(rows["family"]).transform("max")
    signs["false domain"] = domain_rates == 2
    signs["similar domain"] = domain_rates == 1
    signs["scam"] = rows["has_scam"]
    signs["lure"] = rows["has_lure"]
    signs["contact"] = rows["has_contact"]
    signs["service"] = rows["has_service_name"]
    signs["spam label"] = rows["network_labels"].str.contains("spam|!hide|!takedown|limited", case=False)
    signs["numbered"] = rows["handle"].str.contains(r"^_|_$|__|[^\d]\d{2,}$|_\d$")
    signs["small"] = (followers < 5000) & (followers * 50 < main_followers)
    signs["tiny"] = (followers < 500) & (followers * 200 < main_followers)
    signs["unfollowed"] = (followers < 50) & (followers * 1000 < main_followers)
    is_large = (followers >= MIN_LARGE_FOLLOWERS) & (followers * FAR_LARGER > main_followers)
    signs["large"] = is_large & ~signs["copied name"]
    signs["other site"] = (rows["website"] != "") & rows["domains"].astype(bool) & ~rows["links_to_domain"]
    signs["paid mark"] = rows["verified"].str.lower().isin(["blue", "paid", "premium"]) & ~rows["is_main"]
    signs["vetted mark"] = rows["is_vetted"]
    signs["declared"] = rows["is_fan"] | rows["is_parody"]
    is_deceptive = signs[_COPYING_SIGNS + _SOLICITING_SIGNS].any(axis=1) | rows["is_called_official"]
    signs["namesake"] = rows["has_other_domain"] & ~is_deceptive & ~rows["bio_has_name"]
    signs.loc[~claims_organization] = False
    signs["fraud label"] = rows["network_labels"].str.contains(_FRAUD_LABEL, case=False)
    signs.loc[rows["is_proved"]] = False
    return signs[list(SIGNS)]


def compute_risks(signs: pd.DataFrame) -> np.ndarray:
    """Return the logistic function of each row's summed weights, or 0 for a row without a sign."""
    weights = np.array([sign.weight for sign in SIGNS.values()])
    masks = signs.to_numpy(bool)
    return np.where(masks[:, weights > 0].any(axis=1), expit(BASE_LOG_ODDS + masks @ weights), 0)


def find_lookalikes(signs: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows whose handle or display name imitates another."""
    return signs[[name for name, sign in SIGNS.items() if sign.is_lookalike]].to_numpy(bool).any(axis=1)


def describe_signs(signs: pd.DataFrame) -> list[str]:
    """Return the reasons of each row's three strongest signs."""
    reasons = np.array([sign.reason for sign in SIGNS.values()], object)
    return ["; ".join(reasons[mask & (reasons != "")][:3]) for mask in signs.to_numpy(bool)]


def _rate_website(website: str, domains: set[str], originals: dict[str, str]) -> int:
    return max([rate_domain(host, domains, originals) for host in parse_hosts(website)], default=0)


class _Account(NamedTuple):
    """The fields of a row that are compared between accounts."""

    handle: str
    name_skeleton: str
    bio: str
    followers: float
    is_proved: bool
    is_main: bool
    is_vetted: bool
    has_bare_name: bool


def _compare_with_peers(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a mask for each of ``_PEER_SIGNS``: whether the row copies a more credible account."""
    fields = rows.assign(name_skeleton=rows["display_name"].map(build_skeleton))[list(_Account._fields)]
    accounts = list(map(_Account._make, fields.to_numpy().tolist()))
    is_large = rows["is_model_linked"] & ~rows["is_confusable"] & rows["followers"].notna()
    credible = rows[rows["is_proved"] | rows["is_main"] | is_large]
    credible = credible.sort_values(["is_proved", "is_main", "followers", "handle"], ascending=False)
    originals = credible.groupby("family").head(MAX_ORIGINALS)[["family"]].reset_index(names="original")
    pairs = rows[["family"]].reset_index().merge(originals)
    masks = np.zeros((len(rows), len(_PEER_SIGNS)), bool)
    for index, original_index in zip(pairs["index"].tolist(), pairs["original"].tolist(), strict=True):
        for sign in _compare_accounts(accounts[index], accounts[original_index]):
            masks[index, _PEER_SIGNS.index(sign)] = True
    return pd.DataFrame(masks, columns=_PEER_SIGNS)


def _compare_accounts(account: _Account, original: _Account) -> Iterator[str]:
    """Yield the signs that ``account`` copies ``original``."""
    if original.is_proved and account.followers > FAR_LARGER * original.followers:
        return  # A proven account may be a small affiliate that copies the main one.
    is_outranked = original.followers > FAR_LARGER * account.followers or original.is_proved
    is_outranked |= original.is_vetted and not account.is_vetted
    if account == original or not (is_outranked or original.is_main):
        return
    has_same_name = account.name_skeleton and account.name_skeleton == original.name_skeleton
    letters = join_letters(original.handle)
    distance = OSA.distance(account.handle.casefold(), original.handle.casefold(), score_cutoff=1)
    if distance and letters and letters in (join_letters(account.handle), remove_padding(account.handle)):
        yield "padded handle"
    if not is_outranked:
        if has_same_name:
            yield "shared name"
        return
    holds_name = original.is_main and (original.has_bare_name or not original.is_proved)
    if has_same_name or (holds_name and account.has_bare_name):
        yield "copied name"
    originals = build_originals(original.handle)
    if is_confusable(account.handle, originals):
        yield "confusable"
    elif distance == 1 and is_typo(account.handle, originals):
        yield "typo"
    is_long = len(account.bio) >= MIN_BIO_LENGTH
    if is_long and fuzz.ratio(account.bio, original.bio, score_cutoff=MIN_BIO_SIMILARITY):
        yield "copied bio"
