"""The paper's three tables, as published and as measured by `run_study`."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from sociolab._files import PROJECT_DIRECTORY
from sociolab.linking.features import COMPARISON_SETS, FEATURE_SETS
from sociolab.linking.profiles import AFFILIATE, LABELS, OFFICIAL
from sociolab.linking.study import CLASSIFIERS, Study

REPORTED_CLASSES = (OFFICIAL, AFFILIATE)
_INDEX_COLUMNS = {1: ["network"], 2: ["network", "class", "features"], 3: ["network", "class"]}


def load_published_table(number: int) -> pd.DataFrame:
    """Return Table 1, 2 or 3 of the paper. Cells that are illegible in our copy are NaN."""
    table = pd.read_csv(PROJECT_DIRECTORY / "data" / "papers" / f"linking_table{number}.csv")
    table["network"] = "paper: " + table["network"]
    return table.set_index(_INDEX_COLUMNS[number])


def table1(benchmarks: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return Table 1: the numbers of organizations and labels, followed by the paper's.

    Parameters
    ----------
    benchmarks : mapping of str to DataFrame
        Tables of profiles by name.
    """
    rows = {}
    for name, profiles in benchmarks.items():
        labels = list(profiles.get("label", []))
        rows[name] = {label: labels.count(label) for label in LABELS}
        rows[name] |= {"organizations": profiles["organization"].nunique(), "total": len(profiles)}
    published = load_published_table(1)
    return pd.concat([pd.DataFrame(rows).T[published.columns], published]).rename_axis("data")


def table2(study: Study) -> pd.DataFrame:
    """Return Table 2: one-vs-rest accuracy by class and feature set (rows) and classifier (columns).

    Parameters
    ----------
    study : Study
        The result of `run_study` with ``grid=True``.
    """
    rows = {}
    for label, feature_set in product(REPORTED_CLASSES, FEATURE_SETS):
        rows[label, feature_set] = {
            name: study.scorer.score(study.predictions[feature_set, name], f"{label} accuracy")
            for name in CLASSIFIERS
        }
    return pd.DataFrame(rows).T.rename_axis(["class", "features"])


def table3(studies: Mapping[str, Study]) -> pd.DataFrame:
    """Return Table 3: the improvement rates of N, D and C in per cent, followed by the paper's.

    Parameters
    ----------
    studies : mapping of str to Study
        Results of `run_study` by the name of their data.
    """
    rows = {}
    for name, study in studies.items():
        accuracy = table2(study)
        for label in REPORTED_CLASSES:
            rows[name, label] = compute_improvement_rates(accuracy.xs(label))
    return pd.concat([pd.DataFrame(rows).T, load_published_table(3)]).rename_axis(["data", "class"])


def compute_improvement_rates(accuracy: pd.DataFrame) -> pd.Series:
    """Return the relative gain in per cent from adding N, D or C, given one class's rows of Table 2.

    The gain is averaged over the classifiers and the feature sets that lack the family.
    """
    accuracy = accuracy.rename({"ALL": "BL+N+D+C"}).replace(0, np.nan)
    rates = {}
    for family in ("N", "D", "C"):
        with_family = [feature_set for feature_set in accuracy.index if f"+{family}" in feature_set]
        without_family = [feature_set.replace(f"+{family}", "") for feature_set in with_family]
        ratios = accuracy.loc[with_family] / accuracy.loc[without_family].to_numpy()
        rates[family] = 100 * (ratios.stack().mean() - 1)
    return pd.Series(rates)


def compute_significance(study: Study) -> pd.DataFrame:
    """Return the accuracy of ALL minus that of the better comparison set, and its p-value."""
    accuracy = table2(study)
    rows = {}
    for label, name in product(REPORTED_CLASSES, CLASSIFIERS):
        by_feature_set = accuracy[name].xs(label)
        baseline = by_feature_set[list(COMPARISON_SETS)].idxmax()
        p_value = study.scorer.compute_p_value(
            study.predictions["ALL", name], study.predictions[baseline, name], f"{label} accuracy"
        )
        rows[label, name] = {"difference": by_feature_set["ALL"] - by_feature_set[baseline], "p": p_value}
    return pd.DataFrame(rows).T


def format_table2(study: Study) -> pd.DataFrame:
    """Return Table 2 as text with significance marks.

    * and ** mark a gain at p < 0.05 and p < 0.01; † marks a loss at p < 0.05.
    """
    text = table2(study).map("{:.3f}".format)
    for (label, name), difference, p_value in compute_significance(study).query("p < 0.05").itertuples():
        gain_mark = " **" if p_value < 0.01 else " *"
        text.loc[(label, "ALL"), name] += " †" if difference < 0 else gain_mark
    return text
