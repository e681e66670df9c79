"""The error of each approximation for large data, on simulated data of ten times douban's size."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from features import load_data

from sociolab.recsys import Reranker, SocialMF, SocialRanker, holdout, metrics
from sociolab.recsys.models import ranker, reranker

COMPARED_USER_COUNT = 8192


def compute_pool_recall(model):
    """Return the share of some users' exact top 10 that a search for all users finds."""
    user_count = len(model.data_.users)
    users = np.random.default_rng(1).choice(user_count, COMPARED_USER_COUNT, replace=False)
    lists = model.top(np.arange(user_count), 10)[0][users]
    return (lists[:, :, None] == model.top(users, 10)[0][:, None]).any(axis=1).mean()


def run(scale=10):
    train, test = holdout(load_data(scale))
    evaluator = metrics.Evaluator(train, test, sample=20_000)
    factor_model = SocialMF("S").fit(train)
    ranker_model = SocialRanker().fit(train)
    rows = {
        ("pool", "recall of S"): [1, compute_pool_recall(factor_model)],
        ("pool", "recall of SocialRanker"): [1, compute_pool_recall(ranker_model)],
    }

    def add_rows(approximation, exact, approximate, names):
        rows.update({(approximation, name): [exact[name], approximate[name]] for name in names})

    def score_lists(model):
        return evaluator.score_lists(model.top(evaluator.users, 10)[0])

    with patch.object(ranker, "MAX_USERS_FOR_FULL_SPLIT", np.inf):
        exact = score_lists(SocialRanker(random_state=1).fit(train))
    add_rows("sampled split", exact, score_lists(ranker_model), ["catalogue_ndcg@10"])

    with patch.object(metrics, "MAX_GROUP_WORK", np.inf):
        exact = metrics.Evaluator(train, test)(factor_model)
    add_rows("sampled groups", exact, evaluator(factor_model), metrics.DIVERSITY_METRICS)

    with patch.object(reranker, "MAX_GROUP_WORK", np.inf):
        exact = score_lists(Reranker(ranker_model, 0.8).fit(train))
    approximate = score_lists(Reranker(ranker_model, 0.8).fit(train))
    add_rows("compressed vectors", exact, approximate, metrics.DIVERSITY_METRICS)
    return pd.DataFrame(rows, ["exact", "approximate"]).T
