"""SocialRanker against irspack and Cornac on the published splits: recall@20, NDCG@20 and CPU seconds.

Every model runs on one thread. Its time covers tuning, fitting and a list for every user. A peer is tuned
by coordinate ascent on the NDCG of a sample of validation users. A "-gbsr" split has no validation rows, so
a fifth of its training rows is held out, and the best model is refitted on all of them.
EASE inverts a dense matrix of items by items, so it is restricted to the EASE_ITEM_COUNT most popular items.
"""

import argparse
import io
import time
from contextlib import redirect_stdout

import cornac
import irspack
import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from sociolab import datasets
from sociolab._files import PROJECT_DIRECTORY
from sociolab.recsys import Recommender, SocialRanker, holdout
from sociolab.recsys.metrics import compute_ranking_accuracy, sample_test_users
from sociolab.recsys.models.cornac_model import CornacModel, select_top_items
from sociolab.recsys.placebo import make_placebo

LIST_LENGTH = 20
VALIDATION_USER_COUNT = 3000
EASE_ITEM_COUNT = 10_000
BATCH_SIZE = 128


class IrspackModel(Recommender):
    """An irspack model of the ``item_count`` most popular items, or of all of them."""

    predicts_ratings = False

    def __init__(self, model_class, settings, item_count=None):
        self.model_class = model_class
        self.settings = settings
        self.item_count = item_count

    def learn(self, data):
        self.items_ = np.sort(np.argsort(-data.item_counts, kind="stable")[: self.item_count])
        self.model_ = self.model_class(sparse.csr_matrix(data.matrix[:, self.items_]), **self.settings)
        with redirect_stdout(io.StringIO()):  # iALS prints a progress bar.
            self.model_.learn()

    def top(self, users, k):
        batches = np.array_split(users, len(users) // BATCH_SIZE + 1)
        results = [select_top_items(self.score_items(batch), self.data_, batch, k) for batch in batches]
        return tuple(np.concatenate(arrays) for arrays in zip(*results, strict=True))

    def score_items(self, users):
        scores = np.asarray(self.model_.get_score(users), np.float32)
        if self.item_count is None:
            return scores
        all_scores = np.full((len(users), len(self.data_.items)), -np.inf, np.float32)
        all_scores[:, self.items_] = scores
        return all_scores


def build_ease(**settings):
    return IrspackModel(irspack.DenseSLIMRecommender, settings, EASE_ITEM_COUNT)


def build_rp3beta(**settings):
    return IrspackModel(irspack.RP3betaRecommender, settings | {"n_threads": 1})


def build_ials(**settings):
    return IrspackModel(irspack.IALSRecommender, settings | {"n_threads": 1})


def build_sorec(**settings):
    return CornacModel(cornac.models.SoRec(k=10, max_iter=30, **settings), task="ranking")


def build_sbpr(**settings):
    return CornacModel(cornac.models.SBPR(k=64, max_iter=50, **settings))


# Each peer's constructor and grid. The search starts from the middle value of each parameter.
PEERS = {
    "EASE": (build_ease, {"reg": (10, 30, 100, 300, 1000)}),
    "RP3beta": (
        build_rp3beta,
        {  # irspack's alpha has no effect on binary data.
            "beta": (0, 0.1, 0.2, 0.4, 0.6),
            "top_k": (30, 100, 300, 1000, 3000),
            "normalize_weight": (True, False),
        },
    ),
    "iALS": (
        build_ials,
        {
            "reg": (0.002, 0.004, 0.008, 0.016, 0.032),
            "alpha0": (0.003, 0.01, 0.03, 0.1, 0.3),
            "n_components": (16, 32, 64, 128, 256),
        },
    ),
    "SoRec": (build_sorec, {"lambda_c": (0.1, 1, 10)}),
    "SBPR": (build_sbpr, {"learning_rate": (0.003, 0.01, 0.03, 0.1, 0.3)}),
}
MODELS = ("SocialRanker", "placebo", *PEERS)  # "placebo" is SocialRanker on a rewired graph.


def search_grid(build_model, grid, train, validation):
    """Move along each parameter in turn while NDCG rises. Return the best fitted model and its settings."""
    users = sample_test_users(validation, VALIDATION_USER_COUNT)

    def run_trial(settings):
        model = build_model(**settings).fit(train)
        ndcg, _ = compute_ranking_accuracy(model.top(users, LIST_LENGTH)[0], users, validation)
        return ndcg.mean(), model

    best_settings = {name: values[len(values) // 2] for name, values in grid.items()}
    best_ndcg, best_model = run_trial(best_settings)
    for name, values in grid.items():
        middle = len(values) // 2
        for candidates in (values[middle + 1 :], reversed(values[:middle])):
            for value in candidates:
                settings = best_settings | {name: value}
                ndcg, model = run_trial(settings)
                if ndcg <= best_ndcg:
                    break
                best_ndcg, best_model, best_settings = ndcg, model, settings
            if best_settings[name] != values[middle]:
                break
    return best_model, best_settings


def fit_model(name, train, validation):
    """Return the fitted model and the settings that tuning chose."""
    if name == "SocialRanker":
        return SocialRanker(n_jobs=1).fit(train), {}
    if name == "placebo":
        return SocialRanker(n_jobs=1).fit(make_placebo(train, "random", np.random.default_rng(0))), {}
    build_model, grid = PEERS[name]
    if validation is not None:
        return search_grid(build_model, grid, train, validation)
    _, settings = search_grid(build_model, grid, *holdout(train))
    return build_model(**settings).fit(train), settings


def measure_model(name, train, validation, test):
    start = time.process_time()
    model, settings = fit_model(name, train, validation)
    lists, _ = model.top(np.arange(len(train.users), dtype=np.int32), LIST_LENGTH)
    seconds = time.process_time() - start
    users = sample_test_users(test, None)
    ndcg, recall = compute_ranking_accuracy(lists[users], users, test)
    return {
        "model": name,
        "recall@20": recall.mean(),
        "ndcg@20": ndcg.mean(),
        "ndcg standard error": ndcg.std() / np.sqrt(len(ndcg)),
        "CPU s": seconds,
        "settings": " ".join(f"{parameter}={value}" for parameter, value in settings.items()),
    }


def measure_split(split_name, model_names):
    """Yield the row of the best reported method, and then that of each model."""
    reported = pd.read_csv(PROJECT_DIRECTORY / "data" / "papers" / "published_splits.csv")
    best = reported.loc[reported[reported["split"] == split_name]["ndcg"].idxmax()]
    yield {"model": f"{best['method']} (as reported)", "recall@20": best["recall"], "ndcg@20": best["ndcg"]}
    split = datasets.load_split(split_name)
    for name in model_names:
        row = measure_model(name, *split)
        yield row | {"ndcg over reported %": 100 * (row["ndcg@20"] / best["ndcg"] - 1)}


def run(split_names=datasets.SPLITS, model_names=MODELS):
    if "SocialRanker" in model_names:
        SocialRanker().fit(datasets.load("simulated")).recommend(0)  # Compile.
    rows = []
    with threadpool_limits(1):
        for split_name in split_names:
            for row in measure_split(split_name, model_names):
                cells = [round(cell, 4) if isinstance(cell, float) else cell for cell in row.values()]
                print(split_name, *cells, sep="\t", flush=True)
                rows.append({"split": split_name} | row)
    return pd.DataFrame(rows).set_index(["split", "model"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", nargs="+", choices=datasets.SPLITS, default=datasets.SPLITS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    print(run(arguments.splits, arguments.models).round(4).to_string())
