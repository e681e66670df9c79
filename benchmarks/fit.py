"""Time the fit of the paper's seven models and of Cornac's MF, on 80% of the ratings for 20 epochs."""

import copy
from functools import partial

import cornac
import numpy as np
import pandas as pd
from timing import measure_seconds

from sociolab import datasets
from sociolab.recsys import PAPER_MODELS, SocialMF, holdout
from sociolab.recsys._cache import DataCache
from sociolab.recsys.graph import get_row_indices
from sociolab.recsys.metrics import compute_model_rmse, compute_rmse
from sociolab.recsys.similarity import compute_edge_weights

SETS = ("douban", "ciao", "yelp", "epinions")
FACTORS = (10, 50, 128)


def to_cornac_dataset(train):
    matrix = train.matrix
    users = {index: index for index in range(len(train.users))}
    items = {index: index for index in range(len(train.items))}
    triples = (
        get_row_indices(matrix).astype(np.int64),
        matrix.indices.astype(np.int64),
        matrix.data.astype(float),
    )
    return cornac.data.Dataset(*matrix.shape, users, items, triples)


def fit_cornac(data, factors, **settings):
    return cornac.models.MF(k=factors, max_iter=20, **settings).fit(data)


def compute_cornac_rmse(model, test):
    users = get_row_indices(test.matrix)
    items = test.matrix.indices
    scores = model.global_mean + model.u_biases[users] + model.i_biases[items]
    scores += (model.u_factors[users] * model.i_factors[items]).sum(axis=1)
    return compute_rmse(scores.clip(*test.scale), test.matrix.data)


def fit_uncached(train, name, factors):
    """Fit with an empty cache, except for the edge weights."""
    uncached = copy.copy(train)
    uncached._cache = DataCache()
    for weighting, dependency in (("pcc", "both"), ("simrank", "graph")):
        uncached._cache.get(weighting, partial(compute_edge_weights, train, weighting), dependency)
    return SocialMF(name, factors=factors).fit(uncached)


def run(sets=SETS, sizes=FACTORS):
    rows = []
    for dataset in sets:
        train, test = holdout(datasets.load(dataset))
        cornac_train = to_cornac_dataset(train)
        for factors in sizes:
            cornac_runs = [
                measure_seconds(partial(fit_cornac, cornac_train, factors, **settings), 3)
                for settings in ({"num_threads": 2}, {"seed": 0})
            ]
            cornac_seconds = min(seconds for seconds, _ in cornac_runs)
            our_runs = {
                name: measure_seconds(partial(fit_uncached, train, name, factors), 3) for name in PAPER_MODELS
            }
            rows.append(
                {
                    "data": dataset,
                    "factors": factors,
                    "Cornac s": cornac_seconds,
                    **{
                        f"{name} x": round(cornac_seconds / seconds, 1)
                        for name, (seconds, _) in our_runs.items()
                    },
                    "Cornac RMSE": min(compute_cornac_rmse(model, test) for _, model in cornac_runs),
                    "our worst RMSE": max(compute_model_rmse(model, test) for _, model in our_runs.values()),
                }
            )
    return pd.DataFrame(rows)
