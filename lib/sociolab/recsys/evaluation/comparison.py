"""Compare recommenders on a given split, with paired per-user tests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np
import pandas as pd

from sociolab.export import format_latex
from sociolab.recsys import metrics
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.evaluation.significance import ALPHA, compute_pairwise_p_values
from sociolab.recsys.evaluation.tuning import tune
from sociolab.recsys.graph import count_row_entries, get_row_indices
from sociolab.recsys.models import Recommender, make_model
from sociolab.recsys.models.base import check_positive
from sociolab.recsys.models.registry import Models, name_models
from sociolab.recsys.split import check_disjoint


@dataclass
class Comparison:
    """The result of `compare_models`.

    Attributes
    ----------
    table : DataFrame
        A row for each model: the metrics at each k, ``rmse`` if the test data has ratings, and timings.
    p_values : DataFrame
        A row for each pair of models, and a column for each recall, NDCG, precision and RMSE. The tests are
        two-sided paired t-tests over users, with Holm's correction for the pairs of each column.
    models : dict
        The fitted models by name, with their tuned settings.
    """

    table: pd.DataFrame
    p_values: pd.DataFrame
    models: dict[str, Recommender] = field(repr=False)

    def get_winner(self, metric: str) -> str | None:
        """Return the model that is significantly better than each other one in ``metric``, or None."""
        if metric not in self.p_values or self.p_values[metric].isna().all():
            return None
        best = self.table[metric].idxmin() if metric == "rmse" else self.table[metric].idxmax()
        p_values = self.p_values[metric].dropna()
        is_significant = all(p_value < ALPHA for pair, p_value in p_values.items() if best in pair)
        return best if is_significant else None

    def to_latex(self, columns: Sequence[str] | None = None) -> str:
        """Return a booktabs ``tabular``, in which only the value of each column's `get_winner` is bold.

        Parameters
        ----------
        columns : sequence of str, optional
            The columns of ``table`` to show. By default, all.
        """
        table = self.table if columns is None else self.table[list(columns)]
        return format_latex(table, bold_rows={metric: self.get_winner(metric) for metric in table})


def compare_models(
    train: SocialRatings,
    test: SocialRatings,
    models: Models,
    validation: SocialRatings | None = None,
    k: int | Iterable[int] = 20,
    *,
    groups: metrics.Groups = None,
) -> Comparison:
    """Fit a copy of each model to ``train``, and score it on ``test``.

    Each list is chosen from all items but the user's training items. Accuracy is averaged over every user
    with a liked test item. A user whom ``train`` lacks gets a newcomer's list, and such an item is a miss.

    Parameters
    ----------
    train, test : SocialRatings
        The split. Users and items are matched by id. A (user, item) pair in both raises ValueError.
    models : str, Recommender, or a list or dict of them
        The models to compare.
    validation : SocialRatings, optional
        The data on which `tune` searches each model's settings. Without it, no model is tuned.
    k : int or iterable of int, default 20
        The list lengths. Shorter lists are the first items of the longest.
    groups : mapping or iterable of collections of user ids, optional
        The groups for diversity and novelty. The default is the ego networks of users with over 10 friends.
    """
    cutoffs = list(k) if isinstance(k, Iterable) else [k]
    named_models = name_models(models)
    if not cutoffs or not named_models:
        raise ValueError("Neither k nor models may be empty.")
    for cutoff in cutoffs:
        check_positive(k=cutoff)
    check_disjoint(train=train, test=test, **({} if validation is None else {"validation": validation}))
    evaluator = metrics.Evaluator(train, test, groups=groups, sample=None)
    test_users = metrics.sample_test_users(evaluator.test, None)
    if not len(test_users):
        raise ValueError(f"Every test rating is below dislike_threshold={evaluator.test.dislike_threshold}.")

    fitted_models = {}
    rows = {}
    user_scores: dict[str, dict[str, np.ndarray]] = {}
    for name, template in named_models.items():
        # A copy with empty caches, so that no model's time excludes work that another model did.
        data = train.subset(np.ones(len(train), bool)).with_graph(train.graph, train.link_times)
        times = [perf_counter()]
        model = make_model(template)
        if validation is not None and model.get_search_space(data):
            model = tune(data, {name: template}, validation=validation).model(name)
        times.append(perf_counter())
        fitted_models[name] = model.fit(data)
        times.append(perf_counter())
        lists = _compute_lists(model, evaluator, max(cutoffs))
        times.append(perf_counter())
        rows[name], user_scores[name] = _score_model(model, lists, evaluator, test_users, cutoffs)
        rows[name] |= zip(("tuning_seconds", "fit_seconds", "list_seconds"), np.diff(times), strict=True)
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model"))
    return Comparison(table, compute_pairwise_p_values(user_scores), fitted_models)


def _compute_lists(model: Recommender, evaluator: metrics.Evaluator, k: int) -> np.ndarray:
    """Return a row of item indices, padded with -1, for each user of the aligned test data."""
    user_count, item_count = evaluator.train.matrix.shape
    lists = np.full((len(evaluator.test.users), min(k, len(evaluator.test.items))), -1, np.int32)
    length = min(k, item_count)
    if len(evaluator.users):
        lists[evaluator.users, :length] = model.top(evaluator.users, length)[0]
    if len(lists) > user_count:
        empty = np.empty(0, np.int32)
        lists[user_count:, :length] = model.top_for_newcomer(empty, np.empty(0), empty, length)[0]
    sorted_lists = np.sort(lists, axis=1)
    if ((np.diff(sorted_lists, axis=1) == 0) & (sorted_lists[:, 1:] >= 0)).any():
        raise ValueError(f"{type(model).__name__}.top repeats an item in a list. Pad a short list with -1.")
    return lists


def _score_model(
    model: Recommender, lists: np.ndarray, evaluator: metrics.Evaluator, users: np.ndarray, cutoffs: list[int]
) -> tuple[dict[str, float], dict[str, np.ndarray]]:
    """Return a model's metrics, and the per-user values of those that are tested."""
    test = evaluator.test
    liked_counts = count_row_entries(test.drop_dislikes().matrix)[users]
    catalogue = np.union1d(np.flatnonzero(evaluator.train.item_counts), np.flatnonzero(test.item_counts))
    row: dict[str, float] = {}
    user_scores: dict[str, np.ndarray] = {}
    for k in cutoffs:
        ndcg, recall = metrics.compute_ranking_accuracy(lists[users, :k], users, test)
        accuracy = {f"recall@{k}": recall, f"ndcg@{k}": ndcg, f"precision@{k}": recall * liked_counts / k}
        user_scores |= accuracy
        row |= {metric: values.mean() for metric, values in accuracy.items()}
        recommended = metrics.build_list_matrix(lists[users, :k], len(test.items))[:, catalogue]
        row[f"coverage@{k}"] = metrics.compute_coverage(recommended)
        row[f"gini@{k}"] = metrics.compute_gini(recommended)
        list_scores = evaluator.score_lists(lists[evaluator.users, :k])
        row |= {f"{metric}@{k}": list_scores[metric] for metric in metrics.DIVERSITY_METRICS}
    if test.explicit:
        estimates = metrics.estimate_test_ratings(model, test) if model.predicts_ratings else np.nan
        errors = np.clip(estimates, *model.data_.scale) - test.matrix.data.astype(float)
        row["rmse"] = np.sqrt(np.mean(errors**2))
        # Sums, not means, so that the test weights each rating as the RMSE does.
        error_sums = np.bincount(get_row_indices(test.matrix), errors**2, len(test.users))
        user_scores["rmse"] = error_sums[count_row_entries(test.matrix) > 0]
    return row, user_scores
