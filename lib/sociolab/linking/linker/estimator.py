"""The linker as a scikit-learn classifier."""

from functools import partial
from typing import Self

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from sociolab._files import PROJECT_DIRECTORY
from sociolab.cluster import map_tasks
from sociolab.linking.linker.corrections import find_labels, select_labelled
from sociolab.linking.linker.explanation import explain_predictions
from sociolab.linking.linker.features import build_training_set, extract_features, get_family_ids
from sociolab.linking.linker.kinds import get_affiliate_kinds
from sociolab.linking.linker.model import Model
from sociolab.linking.linker.rules import apply_rules
from sociolab.linking.profiles import (
    LABELS,
    UNRELATED,
    as_labels,
    as_profiles,
    clean_profiles,
    encode_labels,
    encode_training_labels,
    parse_posts,
)

BATCH_SIZE = 5000  # In rows. An organization is never split between batches.
MIN_ROWS_PER_WORKER = 10_000  # A process takes as long to start as several thousand rows take to classify.
ADDED = ("predicted", "probability", "kind", "impostor_risk", "lookalike", "reasons", "decided_by")
MODEL = "model"  # This and the next two are the values of ``decided_by``.
RULE = "rule"
CORRECTION = "correction"
CORRECTION_REASON = "you labelled it"
_NUMERIC_TYPES = {"probability": float, "impostor_risk": float, "lookalike": bool}
PRETRAINED_PATH = PROJECT_DIRECTORY / "data" / "linker.npz"


class ProfileLinker(ClassifierMixin, BaseEstimator):
    """Classify candidate profiles as official, affiliate or unrelated.

    The features describe how a profile's names, bio and posts refer to the organization, and how the
    profile relates to the organization's other candidates, so pass all of those candidates together.
    Explicit rules then apply websites, followers, proofs and known handles, and reject likely impostors.
    Neither the row order nor the rows of other organizations change a prediction.

    Parameters
    ----------
    strangers : float, default 1.0
        The relative sample weight of profiles of other groups, which are added to the training data as
        unrelated candidates. With 0, a linker whose unrelated training rows all resemble the
        organization's name accepts dissimilar names as affiliates.
    random_state : int or None, default 0
        The random seed for training.

    Attributes
    ----------
    classes_ : ndarray
        The labels of the training data and the corrections, in alphabetical order.
    corrections_ : DataFrame
        The corrections that every prediction applies.
    model_ : Model
        The fitted two-stage classifier.
    """

    def __init__(self, strangers: float = 1.0, random_state: int | None = 0) -> None:
        self.strangers = strangers
        self.random_state = random_state

    def fit(self, profiles: pd.DataFrame, labels: ArrayLike, corrections: pd.DataFrame | None = None) -> Self:
        """Fit the linker to the labelled rows. Unlabelled rows are used only for comparison.

        Parameters
        ----------
        profiles : DataFrame
            The candidates, in the columns of ``read_profiles``.
        labels : array-like
            For each row, "official", "affiliate", "unrelated" or an empty value.
        corrections : DataFrame, optional
            Profiles with a ``label`` column. Each label decides the prediction for the same organization,
            network and handle. Corrections are not training data, so they change no other prediction.

        Returns
        -------
        ProfileLinker
            The fitted linker.
        """
        if not self.strangers >= 0:
            raise ValueError(f"strangers must be 0 or more, got {self.strangers}.")
        corrections = _validate_corrections(corrections)
        rows = as_profiles(profiles).assign(label=as_labels(labels, profiles.index))
        # Sorted, so that the order of rows cannot change the model.
        rows = rows.sort_values(["organization", "handle", "display_name", "description", "label"])
        codes = encode_training_labels(rows["label"], rows.index)
        rng = np.random.default_rng(self.random_state)
        class_counts = np.bincount(codes[codes >= 0], minlength=len(LABELS))
        with threadpool_limits(1):
            features, targets, weights = build_training_set(rows, codes, self.strangers, rng)
            model = Model.fit(features, targets, weights, class_counts, rng)
        return self._set_state(model, corrections)

    @classmethod
    def pretrained(cls, corrections: pd.DataFrame | None = None) -> Self:
        """Return the linker that is included in the package, which was trained on the real benchmarks.

        Parameters
        ----------
        corrections : DataFrame, optional
            As in ``fit``.

        Returns
        -------
        ProfileLinker
            The fitted linker.
        """
        corrections = _validate_corrections(corrections)
        with np.load(PRETRAINED_PATH, allow_pickle=False) as arrays:
            return cls()._set_state(Model.from_arrays(arrays), corrections)

    def predict_proba(self, profiles: pd.DataFrame) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        profiles : DataFrame
            The candidates. A ``label`` column is ignored.

        Returns
        -------
        ndarray
            A row for each profile and a column for each of ``classes_``.
        """
        return self._classify_rows(profiles, None, explain=False)[self.classes_].to_numpy(float)

    def predict(self, profiles: pd.DataFrame) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        profiles : DataFrame
            The candidates. A ``label`` column is ignored.

        Returns
        -------
        ndarray
            One of ``classes_`` for each profile.
        """
        best = self.predict_proba(profiles).argmax(axis=1)
        return self.classes_[best]

    def classify(self, profiles: pd.DataFrame, corrections: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return the profiles with their classes and the reasons for them.

        Parameters
        ----------
        profiles : DataFrame
            The candidates. A ``label`` column is ignored, so that it can serve to score the result.
        corrections : DataFrame, optional
            As in ``fit``, for this call only. They take precedence over the linker's own corrections.

        Returns
        -------
        DataFrame
            ``profiles`` with ``predicted``, ``probability``, ``kind``, ``impostor_risk``, ``lookalike``,
            ``reasons`` and ``decided_by``. An input column with one of these names is kept as "your kind"
            and so on.
        """
        results = self._classify_rows(profiles, corrections, explain=True)
        is_earlier_result = {"predicted", "probability", "lookalike"} <= set(profiles)
        if not is_earlier_result:
            profiles = profiles.rename(columns={name: f"your {name}" for name in ADDED})
        return profiles.assign(**{name: results[name].array for name in ADDED})

    def _set_state(self, model: Model, corrections: pd.DataFrame) -> Self:
        self.model_ = model
        self.corrections_ = corrections
        trained_classes = np.array(LABELS, object)[model.class_counts > 0]
        self.classes_ = np.array(sorted({*trained_classes, *corrections["label"]}), object)
        return self

    def _classify_rows(
        self, profiles: pd.DataFrame, corrections: pd.DataFrame | None, explain: bool
    ) -> pd.DataFrame:
        """Run `_classify_batch` on batches of whole organizations, in several processes if there are many."""
        check_is_fitted(self, msg="This linker is not fitted. Call fit, or use ProfileLinker.pretrained().")
        rows = clean_profiles(profiles).reset_index(drop=True)
        labels = find_labels(rows, select_labelled(corrections))
        rows["label"] = np.where(labels != "", labels, find_labels(rows, self.corrections_))
        if rows.empty:
            return pd.DataFrame(columns=[*LABELS, *ADDED]).astype(_NUMERIC_TYPES)
        organizations = rows["organization"].factorize()[0]
        batch_ids = np.cumsum(np.bincount(organizations))[organizations] // BATCH_SIZE
        batches = [batch for _, batch in rows.groupby(batch_ids)]
        worker_count = max(min(len(rows) // MIN_ROWS_PER_WORKER, len(batches), joblib.cpu_count()), 1)
        classify = partial(_classify_batch, explain=explain)
        results = map_tasks(classify, self.model_, batches, n_jobs=worker_count, prefer="processes")
        return pd.concat(results).sort_index()


def review_queue(classified: pd.DataFrame, count: int = 20) -> pd.DataFrame:
    """Return the least certain rows, without those that a correction decided.

    Parameters
    ----------
    classified : DataFrame
        The result of ``ProfileLinker.classify``.
    count : int, default 20
        The maximum number of rows.

    Returns
    -------
    DataFrame
        The rows in ascending order of ``probability``.
    """
    if "decided_by" in classified:
        classified = classified[classified["decided_by"] != CORRECTION]
    return classified.sort_values("probability", kind="stable").head(count)


def _validate_corrections(corrections: pd.DataFrame | None) -> pd.DataFrame:
    """Return the labelled rows; corrections without any label raise ``ValueError``."""
    labelled = select_labelled(corrections)
    if corrections is not None and labelled.empty:
        raise ValueError("The corrections hold no label. Fill the label column of the rows that you checked.")
    return labelled


def _classify_batch(model: Model, rows: pd.DataFrame, explain: bool) -> pd.DataFrame:
    """Apply the model, the rules and ``label``. Return columns ``LABELS``, and ``ADDED`` if ``explain``."""
    families = get_family_ids(rows)
    features = extract_features(parse_posts(rows), families)
    probabilities = model.compute_probabilities(features)
    reasons = np.full(len(rows), "", object)
    if explain:
        codes = probabilities.argmax(axis=1)
        reasons = explain_predictions(features, codes, *model.compute_contributions(features))
    decisions = apply_rules(rows, families, probabilities, reasons, model.class_counts > 0)
    labels = rows["label"].to_numpy()
    is_labelled = labels != ""
    decisions.probabilities[is_labelled] = np.eye(len(LABELS))[encode_labels(labels[is_labelled])]
    results = pd.DataFrame(decisions.probabilities, rows.index, LABELS)
    if not explain:
        return results
    predicted = np.array(LABELS, object)[decisions.probabilities.argmax(axis=1)]
    is_confirmed = is_labelled & (labels != UNRELATED)
    return results.assign(
        predicted=predicted,
        probability=decisions.probabilities.max(axis=1),
        kind=get_affiliate_kinds(rows, predicted),
        impostor_risk=np.where(is_confirmed, 0, decisions.risks),
        lookalike=decisions.is_lookalike & ~is_confirmed,
        reasons=np.where(is_labelled, CORRECTION_REASON, decisions.reasons),
        decided_by=np.select([is_labelled, decisions.is_ruled], [CORRECTION, RULE], MODEL),
    )
