"""Seconds for each recommendation feature through the library, on every kind and size of data."""

import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import measure_seconds, run_in_subprocess

from sociolab import datasets
from sociolab.recsys import BayesianMF, Reranker, SocialMF, SocialRanker, holdout
from sociolab.recsys.metrics import Evaluator
from sociolab.recsys.placebo import rewire_graph
from sociolab.recsys.similarity import compute_edge_weights

FIRST_CALL = """
from sociolab import datasets
from sociolab.recsys import SocialMF
SocialMF("S").fit(datasets.load("simulated")).recommend()
"""


def load_data(name):
    """A real set, or a simulated one of so many times douban's size."""
    if isinstance(name, str):
        return datasets.load(name)
    size = {"users": 13_000, "items": 13_000, "ratings": 1_080_000, "links": 40_000}
    return datasets.load("simulated", **{what: int(count * name) for what, count in size.items()})


def measure_stages(name):
    seconds = {}

    def measure_step(label, work):
        seconds[label], result = measure_seconds(work, 1)
        return result

    data = measure_step("load or simulate", partial(load_data, name))
    train, test = measure_step("split", partial(holdout, data))
    measure_step("PCC", partial(compute_edge_weights, train, "pcc"))
    measure_step("SimRank", partial(compute_edge_weights, train, "simrank"))
    measure_step("placebo graph", partial(rewire_graph, data.graph, np.random.default_rng(0)))
    model = measure_step("fit SX", partial(SocialMF("SX").fit, train))
    measure_step("top 10 for all", model.recommend)
    measure_step("every metric", lambda: Evaluator(train, test)(model))
    measure_step("BayesianMF, 10 sweeps", partial(BayesianMF(sweeps=10).fit, train))
    ranker = measure_step("fit SocialRanker", partial(SocialRanker().fit, train))
    measure_step("its top 10 for 1,000", partial(ranker.recommend, data.users.labels[:1000]))
    reranker = measure_step("fit Reranker", partial(Reranker(ranker).fit, train))
    measure_step("reranked for 1,000", partial(reranker.recommend, data.users.labels[:1000]))
    return seconds


def measure_compiled_stages(name):
    measure_stages(0.02)  # Compile.
    return measure_stages(name)


def measure_startup():
    with TemporaryDirectory() as empty:
        python = partial(
            subprocess.run, check=True, capture_output=True, env=os.environ | {"NUMBA_CACHE_DIR": empty}
        )
        commands = {
            "sociolab --help": ["-m", "sociolab", "--help"],
            "import, fit and recommend, the first time": ["-c", FIRST_CALL],
            "the same later": ["-c", FIRST_CALL],
        }
        return {
            name: measure_seconds(partial(python, [sys.executable, *words]), 1)[0]
            for name, words in commands.items()
        }


def run(names=(*datasets.RATINGS, 2, 10)):
    print(pd.Series(measure_startup()).round(2).to_string())
    columns = {}
    for name in names:
        seconds, peak = run_in_subprocess(measure_compiled_stages, name)
        columns[name if isinstance(name, str) else f"simulated {name}x"] = seconds | {"peak GB": peak}
    return pd.DataFrame(columns)
