"""Measure the linker's speed and memory, and the time of the paper's classifier grid.

`python benchmarks/linking.py accuracy` prints the accuracy figures that notebook 09 does not compute.
`python benchmarks/linking.py transfer` prints the scores with each data set left out of training.
"""

import json
import os
import random
import subprocess
import sys
import time
import zlib
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from babel import Locale
from babel.languages import get_territory_language_info

from sociolab import datasets
from sociolab.linking import ProfileLinker, review_queue
from sociolab.linking.study import run_study
from sociolab.linking.trials import AS_GIVEN, cross_validate_linker, predict_held_out, score_predictions

SIZES = (20, 100_000)
MIN_LANGUAGE_ACCOUNTS = 100
CLASSIFY_SCRIPT = """
import sys, time
from sociolab.linking import ProfileLinker, read_profiles
profiles = read_profiles(sys.argv[1])
linker = ProfileLinker.pretrained()
start = time.perf_counter()
linker.classify(profiles)
print(time.perf_counter() - start)
"""


def write_profiles(path, row_count):
    """Write numbered copies of the benchmarks' rows, so that no row repeats, each with 20 real tweets."""
    real = pd.concat([datasets.load(name).sort_values("organization") for name in datasets.PROFILES])
    tweets = [post for posts in real["posts"] for post in posts]
    rng = random.Random(0)
    rows = real[["organization", "handle", "display_name", "description", "reference"]].to_dict("records")
    with open(path, "w") as file:
        for number in range(row_count):
            copy_number, index = divmod(number, len(rows))
            numbered = {
                name: f"{rows[index][name]} {copy_number}" for name in ("organization", "description")
            }
            print(json.dumps(rows[index] | numbered | {"posts": rng.choices(tweets, k=20)}), file=file)


def measure_process(*arguments):
    """Return a new Python process's wall time, CPU time with its workers, and peak memory, and its output."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed with wait status {status}.")
    times = {"seconds": time.perf_counter() - start, "CPU seconds": usage.ru_utime + usage.ru_stime}
    return times | {"peak GB": usage.ru_maxrss / 1e6}, output


def run(sizes=SIZES, grids=datasets.PROFILES):
    rows = {}
    with TemporaryDirectory() as directory:
        path = Path(directory, "profiles.jsonl")
        command = ("-m", "sociolab", "link", "--profiles", path, "--out", Path(directory, "out.csv"))
        for size in sizes:
            write_profiles(path, size)
            Path(directory, "out.csv").unlink(missing_ok=True)
            usage, _ = measure_process(*command)
            rows[f"sociolab link, {size:,} profiles, file to file"] = usage
        usage, seconds = measure_process("-c", CLASSIFY_SCRIPT, path)
        rows[f"classify, {size:,} profiles"] = {"seconds": float(seconds), "peak GB": usage["peak GB"]}
    for name in grids:
        profiles = datasets.load(name)
        start = time.perf_counter()
        run_study(profiles)
        rows[f"classifier grid, {name}"] = {"seconds": time.perf_counter() - start}
    return pd.DataFrame(rows).T.rename_axis("task").reset_index()


def measure_corrections(trial):
    """Correct the least certain tenth of each fold, with names in another case, and count the effects."""
    counts = Counter()
    for fold, linker in enumerate(trial.linkers):
        before = trial.classified[trial.folds == fold]
        queue = review_queue(before, len(before) // 10)
        retyped = queue.assign(
            organization=queue["organization"].str.upper(), handle=queue["handle"].str.lower()
        )
        after = linker.classify(before.drop(columns="label"), retyped.reset_index(drop=True))
        is_corrected = before.index.isin(queue.index)
        counts["corrections"] += len(queue)
        counts["corrections not applied"] += (after["predicted"] != before["label"])[is_corrected].sum()
        counts["other rows changed"] += (after["predicted"] != before["predicted"])[~is_corrected].sum()
    return dict(counts)


def measure_accuracy():
    """Measure the effects of corrections and of strangers=0 on each benchmark."""
    table = {}
    for name in datasets.PROFILES:
        profiles = datasets.load(name)
        ablation = cross_validate_linker(profiles, linker=ProfileLinker(strangers=0))
        table[name] = measure_corrections(cross_validate_linker(profiles)) | {
            "strangers=0: macro-F1": ablation.scorer.score(ablation.predictions[AS_GIVEN]),
            "strangers=0: strangers accepted": ablation.is_stranger_accepted.mean(),
        }
    return pd.DataFrame(table)


def get_main_languages():
    """Return the most widely spoken language of each country, by the country's English name."""
    english = Locale("en")
    languages = {"United States of America": "English"}
    for code, country in english.territories.items():
        if usage := get_territory_language_info(code):
            language = max(usage, key=lambda key: usage[key]["population_percent"])
            languages[country] = english.languages.get(language.split("_")[0])
    return languages | {"Turkey": "Turkish"}


def measure_transfer():
    """Score each left-out data set, the half of its groups that development did not use, and languages."""
    names = (*datasets.PROFILES, *datasets.OWNERSHIP)
    predicted = predict_held_out({name: datasets.load(name) for name in names})
    media = predicted["media"]
    media["language"] = media["country"].map(get_main_languages())
    account_counts = media.groupby("language")["is_owned"].transform("sum")
    media["language"] = media["language"].where(account_counts >= MIN_LANGUAGE_ACCOUNTS, "other")
    subsets = {}
    for name, profiles in predicted.items():
        is_test = profiles["group"].map(lambda group: zlib.crc32(group.encode()) % 2 == 1)
        subsets[name, "all"] = profiles
        subsets[name, "development half"] = profiles[~is_test]
        subsets[name, "test half"] = profiles[is_test]
        if "language" in profiles:
            subsets |= {(name, language): rows for language, rows in profiles.groupby("language")}
    return pd.DataFrame(
        {key: {"rows": len(rows), **score_predictions(rows)} for key, rows in subsets.items()}
    ).T


if __name__ == "__main__":
    commands = {"speed": run, "accuracy": measure_accuracy, "transfer": measure_transfer}
    print(commands[sys.argv[1] if sys.argv[1:] else "speed"]().round(3).to_string())
