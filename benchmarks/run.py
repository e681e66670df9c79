"""Run the benchmarks that are named, or all. Each prints a table and saves it under results/benchmarks."""

import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from implicit_peer import call_implicit, get_version

NAMES = (
    "fit",
    "top10",
    "simrank",
    "study",
    "features",
    "approximations",
    "scale",
    "bayesian",
    "splits",
    "recommend",
    "reranker",
    "linking",
)
PACKAGES = ("numba", "numpy", "cornac", "irspack", "networkx", "myfm")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"Unknown benchmark {unknown.pop()}. Choose from: {', '.join(NAMES)}.")
    directory = Path("results/benchmarks")
    directory.mkdir(parents=True, exist_ok=True)
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    versions = {name: version(name) for name in PACKAGES} | {"implicit": call_implicit(get_version)}
    print(", ".join(f"{name} {number}" for name, number in versions.items()))
    for name in sys.argv[1:] or NAMES:
        module = import_module(name)
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        table = module.run()
        table.to_csv(directory / f"{name}.csv")
        print(table.round(4).to_string(), flush=True)
