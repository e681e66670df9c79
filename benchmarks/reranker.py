"""First-stage lists before and after reranking, and per-user MMR at equal NDCG, on one 80/20 split."""

import sys
import time

import pandas as pd

from sociolab import datasets
from sociolab.recsys import Reranker, SocialRanker, holdout
from sociolab.recsys.evaluation.frontier import compare_at_equal_ndcg, compute_frontiers
from sociolab.recsys.metrics import Evaluator

DATASETS = ("filmtrust", "douban", "ciao", "yelp", "epinions")


def compare_on_dataset(name):
    train, test = holdout(datasets.load(name))
    ranker = SocialRanker(candidates=0).fit(train)
    start = time.process_time()
    reranker = Reranker(ranker).fit(train)
    seconds = time.process_time() - start
    curves = compute_frontiers(reranker, Evaluator(train, test, sample=None))
    return compare_at_equal_ndcg(curves, reranker.weight_).assign(weight=reranker.weight_, fit_cpu_s=seconds)


def run(names=DATASETS):
    Reranker().fit(datasets.load("simulated"))  # Compile.
    return pd.concat({name: compare_on_dataset(name) for name in names})


if __name__ == "__main__":
    print(run(sys.argv[1:] or DATASETS).round(4).to_string())
