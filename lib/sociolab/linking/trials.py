"""Cross-validate the linker on complete rows, on rows with fields removed, and across data sets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import precision_recall_fscore_support

from sociolab.cluster import map_tasks
from sociolab.datasets import combine_for_training
from sociolab.linking.linker import ProfileLinker
from sociolab.linking.linker.features import get_family_ids, remove_text, sample_strangers
from sociolab.linking.profiles import LABELS, UNRELATED, encode_labels, select_labelled
from sociolab.linking.validation import Scorer, Split, get_group_ids, make_labelled_folds

AS_GIVEN = "as given"
STRANGER_FRACTION = 0.1
# Candidates on different networks are not compared, so assigning ``network`` splits a family.
ABLATIONS: dict[str, Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]] = {
    "no posts": lambda rows, _: rows.assign(posts=None),
    "no bios": lambda rows, _: rows.assign(description=""),
    "no bios, posts or reference": lambda rows, _: remove_text(rows),
    "no handles": lambda rows, _: rows.assign(handle=""),
    "no display names": lambda rows, _: rows.assign(display_name=""),
    "half of the candidates": lambda rows, rng: rows.assign(
        network=2 * get_family_ids(rows) + rng.integers(0, 2, len(rows))
    ),
    "a single candidate": lambda rows, _: rows.assign(network=np.arange(len(rows))),
}


@dataclass
class Trial:
    """Out-of-fold results on the labelled rows of one data set.

    Attributes
    ----------
    classified : DataFrame
        The result of ``classify``, with ``label`` and a column of probabilities for each class.
    predictions : DataFrame
        Indices into ``LABELS``, with a column for ``AS_GIVEN`` and for each of ``ABLATIONS``.
    is_stranger_accepted : ndarray
        For each profile of another group that was added to the test rows, whether it was linked.
    scorer : Scorer
        Scores a column of ``predictions``.
    linkers : list of ProfileLinker
        The fitted linker of each fold.
    folds : ndarray
        The index of each row's test fold.
    """

    classified: pd.DataFrame
    predictions: pd.DataFrame
    is_stranger_accepted: np.ndarray
    scorer: Scorer
    linkers: list[ProfileLinker]
    folds: np.ndarray


class _FoldResult(NamedTuple):
    linker: ProfileLinker
    classified: pd.DataFrame
    predictions: pd.DataFrame
    is_stranger_accepted: np.ndarray


def cross_validate_linker(
    profiles: pd.DataFrame,
    folds: int = 10,
    *,
    linker: ProfileLinker | None = None,
    seed: int = 0,
    n_jobs: int = -1,
) -> Trial:
    """Fit a linker to the training rows of each fold, and test it with and without each ablation.

    Parameters
    ----------
    profiles : DataFrame
        The candidates. Rows without a ``label`` are ignored.
    folds : int, default 10
        The maximum number of folds.
    linker : ProfileLinker, optional
        The estimator to clone for each fold; by default ``ProfileLinker()``.
    seed : int, default 0
        The random seed for the folds and the bootstrap.
    n_jobs : int, default -1
        The number of processes; -1 uses all cores.

    Returns
    -------
    Trial
        The results, in the order of the labelled rows.
    """
    profiles, codes, splits = make_labelled_folds(profiles, folds, seed)
    shared = (profiles, linker or ProfileLinker())
    results = list(map_tasks(_run_fold, shared, splits, n_jobs=n_jobs, prefer="processes"))
    test_indices = [test for _, test in splits]
    order = np.argsort(np.concatenate(test_indices))
    return Trial(
        classified=pd.concat(result.classified for result in results).iloc[order],
        predictions=pd.concat(result.predictions for result in results).iloc[order],
        is_stranger_accepted=np.concatenate([result.is_stranger_accepted for result in results]),
        scorer=Scorer(codes, get_group_ids(profiles), seed),
        linkers=[result.linker for result in results],
        folds=np.repeat(np.arange(len(splits)), list(map(len, test_indices)))[order],
    )


def predict_held_out(benchmarks: Mapping[str, pd.DataFrame], n_jobs: int = -1) -> dict[str, pd.DataFrame]:
    """Predict each data set with a linker that is fitted to the others, as the pretrained linker is.

    Parameters
    ----------
    benchmarks : mapping of str to DataFrame
        The data sets by name. Names that are equal up to the first hyphen have one source, like
        "agencies-twitter" and "agencies-facebook", and are left out together.
    n_jobs : int, default -1
        The number of processes; -1 uses all cores.

    Returns
    -------
    dict of str to DataFrame
        Each data set with a ``predicted`` column, for `score_predictions`.
    """
    sources: dict[str, list[str]] = {}
    for name in benchmarks:
        sources.setdefault(name.split("-")[0], []).append(name)
    if len(sources) < 2:
        raise ValueError(f"benchmarks must come from at least 2 sources, got {list(benchmarks)}.")
    results = map_tasks(
        _predict_source, benchmarks, list(sources.values()), n_jobs=n_jobs, prefer="processes"
    )
    return {name: profiles for result in results for name, profiles in result.items()}


def score_predictions(profiles: pd.DataFrame) -> pd.Series:
    """Score the ``predicted`` column against ``label`` or, for ownership only, against ``is_owned``.

    Parameters
    ----------
    profiles : DataFrame
        A value of `predict_held_out`, or some of its rows.

    Returns
    -------
    Series
        The precision, recall and F1 of "is it the organization's?". Without ``is_owned``, also the macro-F1
        of the three classes and its 95% interval.
    """
    scores = {}
    if "is_owned" in profiles:
        is_owned = profiles["is_owned"]
    else:
        profiles, codes = select_labelled(profiles)
        is_owned = profiles["label"] != UNRELATED
        scores = Scorer(codes, get_group_ids(profiles)).score_with_interval(
            encode_labels(profiles["predicted"])
        )
    metrics = precision_recall_fscore_support(
        is_owned, profiles["predicted"] != UNRELATED, average="binary", zero_division=0
    )
    return pd.Series(dict(zip(("precision", "recall", "F1"), metrics[:3], strict=True)) | scores)


def _predict_source(benchmarks: Mapping[str, pd.DataFrame], held_out: list[str]) -> dict[str, pd.DataFrame]:
    train = combine_for_training({name: rows for name, rows in benchmarks.items() if name not in held_out})
    linker = ProfileLinker().fit(train, train["label"])
    return {name: benchmarks[name].assign(predicted=linker.predict(benchmarks[name])) for name in held_out}


def _run_fold(shared: tuple[pd.DataFrame, ProfileLinker], split: Split) -> _FoldResult:
    profiles, template = shared
    train_indices, test_indices = split
    train = profiles.iloc[train_indices]
    test = profiles.iloc[test_indices].drop(columns="label")
    linker = clone(template).fit(train, train["label"])

    probabilities = pd.DataFrame(linker.predict_proba(test), test.index, linker.classes_)
    probabilities = probabilities.reindex(columns=LABELS, fill_value=0.0)
    classified = linker.classify(test).assign(label=profiles["label"].iloc[test_indices], **probabilities)
    predictions = pd.DataFrame({AS_GIVEN: encode_labels(classified["predicted"])}, test.index)
    rng = np.random.default_rng(len(test))
    for name, ablate in ABLATIONS.items():
        predictions[name] = encode_labels(linker.predict(ablate(test, rng)))
    strangers, _ = sample_strangers(test, STRANGER_FRACTION, rng)
    stranger_classes = linker.predict(pd.concat([test, strangers]))[len(test) :]
    return _FoldResult(linker, classified, predictions, stranger_classes != UNRELATED)
