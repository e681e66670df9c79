"""``sociolab recommend`` against pandas and implicit's ALS, from a file of simulated events to lists."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from sociolab import datasets
from sociolab.recsys.metrics import compute_ranking_accuracy, sample_test_users

EVENTS_PER_USER = 50
EVENTS_PER_ITEM = 200


def measure_job(command, output_path, test):
    """Run a job, and return its times and the NDCG@10 of the file that it wrote."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed with status {status}.")
    seconds = time.perf_counter() - start
    rows = pd.read_csv(output_path, usecols=["user", "rank", "item"])
    lists = np.full((len(test.users), 10), -1, np.int32)
    lists[test.users.find(rows["user"]), rows["rank"] - 1] = test.items.find(rows["item"])
    users = sample_test_users(test, None)
    return {
        "wall s": seconds,
        "CPU s": usage.ru_utime + usage.ru_stime,
        "peak GB": usage.ru_maxrss / 2**20,
        "ndcg@10": compute_ranking_accuracy(lists[users], users, test)[0].mean(),
    }


def run(event_count=10_000_000):
    user_count = event_count // EVENTS_PER_USER
    sizes = {"users": user_count, "items": event_count // EVENTS_PER_ITEM, "links": 5 * user_count}
    data = datasets.load("simulated", ratings=event_count * 11 // 10, **sizes).with_dislike_threshold(None)
    is_test = np.random.default_rng(0).random(len(data)) < 0.09
    events = data.subset(~is_test).ratings
    events["event"] = np.where(events.pop("rating") == 5, "buy", "view")
    with TemporaryDirectory() as directory:
        events_path, friends_path, output_path = (
            f"{directory}/{name}.csv" for name in ("events", "friends", "lists")
        )
        events.to_csv(events_path, index=False)
        data.friends.to_csv(friends_path, index=False)
        peer_python = os.environ.get("IMPLICIT_PYTHON", ".venv-implicit/bin/python")
        commands = {
            "pandas and ALS": [
                peer_python,
                Path(__file__).with_name("implicit_job.py"),
                events_path,
                output_path,
            ],
            "sociolab": [
                *(sys.executable, "-m", "sociolab", "recommend", "--ratings", events_path),
                *("--friends", friends_path, "--out", output_path),
                *("--event-weight", "view=1", "--event-weight", "buy=5"),
            ],
        }
        commands["sociolab --no-evaluate"] = [*commands["sociolab"], "--no-evaluate"]
        test = data.subset(is_test)
        return pd.DataFrame(
            {name: measure_job(command, output_path, test) for name, command in commands.items()}
        ).T


if __name__ == "__main__":
    print(run(*map(int, sys.argv[1:])).round(4).to_string())
