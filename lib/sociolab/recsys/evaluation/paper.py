"""Table 1 and the claims of Sacharidis (2019), computed from the result of ``cross_validate``."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sociolab._files import PROJECT_DIRECTORY
from sociolab.recsys.evaluation.significance import ALPHA, compute_corrected_interval
from sociolab.recsys.metrics import DIVERSITY_METRICS, RANKING_METRICS, RATING_METRICS

AVERAGE = ["S", "SQ", "SX"]
PAIRWISE = ["Sp", "SQp", "SXp"]
DIVERSITY = ["individual_diversity", "group_diversity"]
NOVELTY = ["individual_novelty", "group_novelty"]
MIN_SHARE_OF_PAPER_GAIN = 0.1


def format_metric_name(metric: str) -> str:
    """Return a metric's name as tables and axes show it."""
    return metric.replace("_", " ").replace("rmse", "RMSE").replace("ndcg", "NDCG").replace("gini", "Gini")


def summarize_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the columns "mean" and "sd" of ``runs``, indexed by model and metric."""
    list_metrics = [*DIVERSITY_METRICS, *RANKING_METRICS]
    values = runs.melt("model", [*RATING_METRICS, *list_metrics], "metric")
    # The Mean baseline scores all items equally, so its lists are arbitrary.
    values.loc[(values["model"] == "Mean") & values["metric"].isin(list_metrics), "value"] = np.nan
    return values.groupby(["model", "metric"], sort=False)["value"].agg(mean="mean", sd="std")


def load_paper_summary() -> pd.DataFrame:
    """Return the paper's Table 1, in the form of ``summarize_runs``."""
    path = PROJECT_DIRECTORY / "data" / "papers" / "recsys_table1.csv"
    return pd.read_csv(path, index_col=["model", "metric"])


def format_summary(summary: pd.DataFrame, metrics: Sequence[str], digits: int = 3) -> pd.DataFrame:
    """Return a table of "mean ± sd", with a row for each model."""

    def format_cell(row: pd.Series) -> str:
        return " ± ".join(f"{value:.{digits}f}" for value in row.dropna()) or "n/a"

    cells = summary.apply(format_cell, axis=1).unstack().reindex(summary.index.unique("model"))
    return cells[list(metrics)].rename(columns=format_metric_name).rename_axis(columns=None)


class Claim(NamedTuple):
    """On average over ``metrics``, the ``better`` models beat the ``worse`` ones."""

    metrics: list[str]
    better: list[str]
    worse: list[str]

    def compute_gain(self, means: pd.DataFrame) -> float:
        """Return the gain in per cent, from a frame of models by metrics."""
        better = means.loc[self.better, self.metrics].to_numpy().mean()
        worse = means.loc[self.worse, self.metrics].to_numpy().mean()
        if not worse:
            return np.nan
        change = 100 * (better / worse - 1)
        return -change if self.metrics == ["rmse"] else change


CLAIMS = {
    "Social models predict ratings better than MF": Claim(["rmse"], AVERAGE + PAIRWISE, ["MF"]),
    "Social models rank better than MF": Claim(["ndcg@10"], AVERAGE + PAIRWISE, ["MF"]),
    "SX predicts ratings better than MF": Claim(["rmse"], ["SX"], ["MF"]),
    "SimRank weights beat equal and PCC weights": Claim(["rmse"], ["SX"], ["S", "SQ"]),
    "Average models predict better than pairwise ones": Claim(["rmse"], AVERAGE, PAIRWISE),
    "Average models raise diversity": Claim(DIVERSITY, AVERAGE, ["MF"]),
    "Average models raise novelty": Claim(NOVELTY, AVERAGE, ["MF"]),
    "Pairwise models lower diversity": Claim(DIVERSITY, ["MF"], PAIRWISE),
    "Pairwise models lower novelty": Claim(NOVELTY, ["MF"], PAIRWISE),
}


def judge_claims(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each claim's gain in the paper and in ``runs``, in per cent, with an interval and a verdict.

    A claim holds if the whole interval is above a tenth of the paper's gain, and does not hold if it is
    all below. The intervals cover all claims at once (Bonferroni). ``runs`` must have all seven paper models.
    """
    paper_means = load_paper_summary()["mean"].unstack()
    fold_means = [fold.groupby("model").mean(numeric_only=True) for _, fold in runs.groupby("fold")]
    rows = {}
    for text, claim in CLAIMS.items():
        gains = np.array([claim.compute_gain(means) for means in fold_means])
        lower_bound, upper_bound = compute_corrected_interval(gains, ALPHA / len(CLAIMS))
        paper_gain = claim.compute_gain(paper_means)
        threshold = MIN_SHARE_OF_PAPER_GAIN * paper_gain
        if lower_bound > threshold:
            verdict = "holds"
        elif upper_bound < threshold:
            verdict = "does not hold"
        else:
            verdict = "undecided"
        rows[text] = paper_gain, gains.mean(), lower_bound, upper_bound, verdict
    columns = ["paper %", "here %", "from", "to", "verdict"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("claim")
