"""Explicit rules that overrule the model, for the evidence that no labelled data holds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sociolab.linking.linker import impostors
from sociolab.linking.linker.evidence import MIN_LARGE_FOLLOWERS, build_evidence
from sociolab.linking.linker.kinds import infer_kind, is_personal_name
from sociolab.linking.profiles import AFFILIATE, FUNCTION, LABELS, OFFICIAL, REGION, UNRELATED

RULE_PROBABILITY = 0.9  # Of a class that a rule decides without proof. It is not calibrated.
MAX_RISK_FOR_LINK = 0.25  # A link to the organization's domain is believed only below this impostor risk.
_PROOFS = {
    "has_affiliation": "the network lists it as the organization's affiliate",
    "has_domain_proof": "the network has verified that it controls the organization's domain",
    "is_known": "you listed its handle as the organization's",
}
_PERSONAS = {
    "is_person": "it is a person's own account",
    "is_fan": "it calls itself a fan account or unofficial",
    "is_parody": "it is marked as a parody",
}


@dataclass
class Decisions:
    """Each row's probabilities by ``LABELS``, its reasons, and the findings of the rules."""

    probabilities: np.ndarray
    reasons: np.ndarray
    is_ruled: np.ndarray
    risks: np.ndarray
    is_lookalike: np.ndarray


def apply_rules(
    profiles: pd.DataFrame,
    families: np.ndarray,
    probabilities: np.ndarray,
    reasons: np.ndarray,
    is_trained: np.ndarray,
) -> Decisions:
    """Overrule the model's ``probabilities``. No rule predicts a class for which ``is_trained`` is false."""
    rows = build_evidence(profiles, families, probabilities)
    signs = impostors.find_signs(rows)
    risks = impostors.compute_risks(signs)
    decisions = Decisions(
        probabilities.copy(), reasons, np.zeros(len(rows), bool), risks, impostors.find_lookalikes(signs)
    )

    def decide(
        mask: ArrayLike, label: str, reason: str | list[str], probability: ArrayLike = RULE_PROBABILITY
    ) -> None:
        code = LABELS.index(label)
        if not is_trained[code]:
            return
        indices = np.flatnonzero(mask)
        chosen = np.maximum(probability, probabilities[indices, code])
        others = np.where(np.arange(len(LABELS)) == code, 0, probabilities[indices])
        decisions.probabilities[indices] = others / others.sum(axis=1, keepdims=True) * (1 - chosen[:, None])
        decisions.probabilities[indices, code] = chosen
        decisions.reasons[indices] = reason
        decisions.is_ruled[indices] = True

    # A later rule takes precedence over an earlier one.
    is_believed = rows["links_to_domain"] & (risks < MAX_RISK_FOR_LINK) & ~rows["is_model_linked"]
    is_believed &= ~rows["display_name"].where(is_believed, "").map(is_personal_name).astype(bool)
    decide(is_believed, AFFILIATE, "it links to the organization's domain")
    is_namesake = signs["namesake"] & signs["small"] & signs["other site"] & rows["is_model_linked"]
    reason = "it is small, links to another site, and its bio does not name the organization"
    decide(is_namesake, UNRELATED, reason)
    is_official = _select_official(rows, risks)
    for column, reason in _PROOFS.items():
        decide(rows[column] & is_official, OFFICIAL, reason, 1)
        decide(rows[column] & ~is_official, AFFILIATE, reason, 1)
    is_displaced = (probabilities.argmax(axis=1) == 0) & ~rows["is_proved"]
    is_displaced &= _mark_families(is_official, rows)
    decide(is_displaced, AFFILIATE, "it carries the name, but another account is the proven main one", 0.6)
    for column, reason in _PERSONAS.items():
        is_overruled = rows["is_known"] if column == "is_person" else rows["is_proved"]
        decide(rows[column] & ~is_overruled, UNRELATED, reason)
    is_impostor = pd.Series(risks >= impostors.RISK_THRESHOLD)
    warnings = [f"likely impostor: {text}" for text in impostors.describe_signs(signs[is_impostor])]
    decide(is_impostor, UNRELATED, warnings, risks[is_impostor])
    # An impostor with a plainer name can make the model take the main account for an affiliate.
    is_official = pd.Series(decisions.probabilities.argmax(axis=1) == 0)
    is_vacant = _mark_families(is_impostor, rows) & ~_mark_families(is_official, rows)
    is_largest = rows["is_main"] & (rows["followers"] >= MIN_LARGE_FOLLOWERS)
    reason = "it is the largest account that carries the name, and others imitate it"
    decide(is_vacant & is_largest & ~is_impostor & ~rows["is_proved"], OFFICIAL, reason, 0.6)
    return decisions


def _mark_families(mask: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Return a mask of the rows whose family has a row in ``mask``."""
    return mask.groupby(rows["family"]).transform("any")


def _select_official(rows: pd.DataFrame, risks: np.ndarray) -> pd.Series:
    """Return a mask of each family's proven main account, if it has one."""
    proved = rows[rows["is_known"] | rows["has_domain_proof"]]
    kinds = [infer_kind(*row) for row in proved[["organization", "handle", "display_name"]].to_numpy()]
    is_model_official = (rows["official_probability"] > 0.5) & (risks < impostors.RISK_THRESHOLD)
    has_rival = _mark_families(is_model_official, rows)
    is_general = rows.index.isin(proved.index[~np.isin(kinds, [FUNCTION, REGION])])
    # A proven product account does not displace the account that carries the organization's name.
    is_eligible = is_general & (is_model_official | rows["has_bare_name"] | (rows["is_known"] & ~has_rival))
    is_eligible |= is_model_official & ~_mark_families(is_model_official & ~rows["is_proved"], rows)
    ranked = proved[is_eligible[proved.index]].sort_values(
        ["official_probability", "handle"], ascending=False
    )
    return pd.Series(rows.index.isin(ranked.drop_duplicates("family").index))
