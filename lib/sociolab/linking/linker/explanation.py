"""Give the reasons for the model's predictions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sociolab.linking.linker.matching import COMPLETE

MIN_CONTRIBUTION = 0.1  # In log-odds. A topic that contributes less is not reported.
NO_REASON = "its names and text give no clear sign"


class Reason(NamedTuple):
    """A sentence about one topic of the features, and the rows for which it is true."""

    topic: str
    is_true: pd.Series
    text: str


def explain_predictions(
    features: pd.DataFrame, codes: np.ndarray, linked: pd.DataFrame, official: pd.DataFrame
) -> np.ndarray:
    """Return up to three true sentences for each row, about the topics that contribute most to its class.

    ``linked`` and ``official`` hold each topic's contribution to the log-odds of the model's two stages.
    """
    reasons = _list_reasons(features)
    linked_texts = _select_reasons(reasons["linked"], linked, 2)
    texts_by_class = [
        linked_texts + _select_reasons(reasons["official"], official, 1),
        linked_texts + _select_reasons(reasons["affiliate"], -official, 1),
        _select_reasons(reasons["unrelated"], -linked, 3),
    ]
    texts = np.array(texts_by_class, object)[codes, :, np.arange(len(codes))]
    return np.array(["; ".join(filter(None, row)) or NO_REASON for row in texts], object)


def _select_reasons(reasons: list[Reason], contributions: pd.DataFrame, count: int) -> list[np.ndarray]:
    """Return ``count`` columns of text, in descending order of contribution and padded with empty strings."""
    weights = np.array([contributions[reason.topic] * reason.is_true for reason in reasons])
    order = np.argsort(-weights.round(6), axis=0, kind="stable")[:count]
    texts = np.array([reason.text for reason in reasons], object)[order]
    is_reported = np.take_along_axis(weights, order, axis=0) > MIN_CONTRIBUTION
    return list(np.where(is_reported, texts, ""))


def _list_reasons(features: pd.DataFrame) -> dict[str, list[Reason]]:
    """Return the possible reasons for each outcome of the two stages."""

    def has_feature(topic: str, *names: str, threshold: float = 0) -> pd.Series:
        columns = features[topic][list(names)] if names else features[topic]
        return columns.max(axis=1) > threshold

    def make_reason(topic: str, text: str, *names: str, threshold: float = 0) -> Reason:
        return Reason(topic, has_feature(topic, *names, threshold=threshold), text)

    complete = []
    partial = []
    missing = []
    for topic, field in (("name", "display name"), ("handle", "handle")):
        coverage = features[topic, "coverage"]
        complete.append(Reason(topic, coverage > COMPLETE, f"the {field} carries the name"))
        partial.append(
            Reason(topic, coverage.between(0, COMPLETE, "right"), f"the {field} carries part of the name")
        )
        missing.append(Reason(topic, coverage == 0, f"the {field} lacks the name"))
    has_extra_words = has_feature("extra", "name words", "handle words") & has_feature("name", "or handle")
    extra_words = Reason("extra", has_extra_words, "it adds words to the name")
    in_bio = ("full name", "acronym", "mention", "hashtag")
    similar = ("text", "cites", "is cited")
    return {
        "linked": [
            *complete,
            *partial,
            make_reason("bio", "the bio names the organization", *in_bio, threshold=COMPLETE),
            make_reason("alias", "it uses the main account's name", "in name", "in bio"),
            make_reason(
                "main peer", "it resembles or cites a plainly named account", *similar, threshold=0.2
            ),
            make_reason(
                "relevant peers",
                "it resembles or cites candidates that carry the name",
                *similar,
                threshold=0.3,
            ),
            make_reason("reference", "it shares words with the reference", "text", "acronym", threshold=0.3),
            make_reason("posts", "its posts name the organization"),
            make_reason("corporate", "it writes like an organization", "bio", "posts"),
        ],
        "official": [
            make_reason("name", "the display name adds nothing to it", "exact", threshold=COMPLETE),
            make_reason("handle", "the handle adds nothing to it", "exact", threshold=COMPLETE),
            make_reason("rank", "no other candidate is named as plainly", "margin"),
        ],
        "affiliate": [
            make_reason("place", "it adds a place", "name", "name only", "handle", "handle only"),
            make_reason("function", "it adds a function"),
            extra_words,
            Reason("rank", features["rank", "margin"] < 0, "another candidate is named more plainly"),
        ],
        "unrelated": [
            *partial,
            *missing,
            extra_words,
            Reason("bio", ~has_feature("bio"), "no bio names the organization"),
            Reason("posts", ~has_feature("posts"), "no post names the organization"),
            make_reason("fan", "it calls itself a fan, parody or unofficial"),
            make_reason("person", "it reads as a person's name", "name", "handle", "full name"),
            make_reason("personal", "it writes like a person"),
            make_reason("venue", "it speaks of a venue, event or team"),
            make_reason("other", "it points to another organization", threshold=0.5),
            make_reason(
                "irrelevant peers",
                "it resembles candidates that lack the name",
                "text",
                "names",
                threshold=0.3,
            ),
        ],
    }
