"""Against a real scheduler and two real workers on loopback."""

import json
import operator
import os
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import pandas as pd
import pytest
from distributed import Client

from sociolab import cluster, datasets
from sociolab.cli import main
from sociolab.cluster import map_tasks
from sociolab.recsys import (
    SocialMF,
    compare_models,
    cross_validate,
    holdout,
    simulate_feedback_loop,
    sweep_social_weight,
)
from sociolab.runner import plan


@pytest.fixture
def address(tmp_path):
    def start_process(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", scheduler_file]
        return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    scheduler_file = tmp_path / "scheduler.json"
    processes = [start_process("scheduler", "--port", "0")]
    processes += [start_process("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file=scheduler_file, timeout=300, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield json.loads(scheduler_file.read_text())["address"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results(address, tmp_path, monkeypatch, write_notebook):
    def wait_for_both_workers(shared, task):
        (tmp_path / f"{os.getpid()}.pid").touch()
        while len(list(tmp_path.glob("*.pid"))) < 2:
            time.sleep(0.01)
        shared.append(task)  # A copy that was sent anew would lack the earlier tasks.
        return os.getpid(), shared[0], map_tasks(pow, task, [2])[0]

    with cluster.use_cluster(address):
        pids, copies, squares = zip(*map_tasks(wait_for_both_workers, [], range(8)), strict=True)
        with pytest.raises(ZeroDivisionError):
            map_tasks(divmod, 1, [1, 0])
        with monkeypatch.context() as patch, pytest.raises(ValueError, match="another version"):
            patch.setattr(cluster, "_get_library_hash", lambda: "edited")
            map_tasks(divmod, 1, [1])
    assert squares == tuple(task**2 for task in range(8))
    assert len(set(pids) - {os.getpid()}) == len(set(zip(pids, copies, strict=True))) == 2
    assert map_tasks(lambda *_: os.getpid(), None, [0]) == [os.getpid()]

    small_data = datasets.load("simulated", users=50, items=40, ratings=500, links=100)
    known, test = holdout(small_data)
    train, validation = holdout(known)
    for run_study in (
        lambda: simulate_feedback_loop(small_data, "S", rounds=2).history,
        lambda: sweep_social_weight(small_data, ["S", "SXp"], [10], folds=2),
        lambda: compare_models(train, test, ["S", "Popularity"], validation).table.filter(regex="@|rmse"),
    ):
        local_table = run_study()
        with cluster.use_cluster(address), monkeypatch.context() as patch:
            map_on_cluster = Mock(wraps=cluster._map_on_cluster)
            patch.setattr(cluster, "_map_on_cluster", map_on_cluster)
            pd.testing.assert_frame_equal(run_study(), local_table, check_exact=True)
        map_on_cluster.assert_called()

    monkeypatch.setattr(plan, "NOTEBOOK_DIRECTORY", tmp_path / "notebooks")
    code = (
        f"import os, sociolab.cluster as c; assert c.map_tasks(lambda *_: os.getpid(), 0, [0])[0] in {pids}"
    )
    write_notebook(plan.NOTEBOOK_DIRECTORY / "01_remote.ipynb", "dataset = ''\nresults = None", code)
    assert main(["reproduce", "--dataset", "simulated", "--scheduler", address, "--out", str(tmp_path)]) == 0

    class Fatal(SocialMF):
        def fit(self, data):
            if self.random_state == 1 and os.getpid() in pids and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(data)

    study = datasets.load("simulated"), {"MF": "MF", "SX": Fatal("SX")}, 1, 2
    local = cross_validate(*study)
    with cluster.use_cluster(address):
        pd.testing.assert_frame_equal(cross_validate(*study), local, check_exact=True)
    assert (tmp_path / "killed").exists()


def test_an_unreachable_scheduler_is_a_clear_error(refusing_url, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.2)
    address = refusing_url.replace("http", "tcp")
    assert main(["reproduce", "--dataset", "simulated", "--scheduler", address]) == 1
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err


def test_no_progress_bar_is_written_to_a_stream_that_is_not_a_terminal(capsys):
    assert map_tasks(operator.add, 10, [1, 2], progress="Sums") == [11, 12]
    assert capsys.readouterr().err == ""
