import os
from pathlib import Path

import pandas as pd

from sociolab import datasets
from sociolab.cli import main
from sociolab.recsys import SocialMF, holdout, simrank, tune
from sociolab.recsys.placebo import remove_graph
from sociolab.runner.reproduce import use_run_cache


def load_data():
    return datasets.load("simulated", users=50, items=30, ratings=600, links=150)


def list_entries():
    return [path for path in Path(os.environ["SOCIOLAB_RUN_CACHE"]).iterdir() if not path.suffix]


def test_equal_data_shares_private_entries_that_are_deleted_afterwards():
    expected_trials = tune(load_data(), "SX").trials
    expected_scores = simrank(load_data())
    with use_run_cache():
        for n_jobs in (1, 2):
            trials = tune(load_data(), "SX", n_jobs=n_jobs).trials
            pd.testing.assert_frame_equal(trials, expected_trials, check_exact=True)
            pd.testing.assert_frame_equal(simrank(load_data()), expected_scores, check_exact=True)
            entries = list_entries()
            assert len(entries) == 3  # MF's grid, the values of beta, and SimRank.
        assert {path.stat().st_mode & 0o777 for path in entries} == {0o600}
    assert not entries[0].parent.exists()
    assert "SOCIOLAB_RUN_CACHE" not in os.environ


def test_other_data_settings_or_code_do_not_share_an_entry():
    data = load_data()
    weightings = [lambda train: train.friends["user"] + 1, lambda train: train.friends["friend"] + 1]
    cases = [(each, SocialMF("S", epochs=2)) for each in (data, holdout(data)[0], remove_graph(data))]
    cases += [(data, SocialMF("S", epochs=2, factors=3))]
    cases += [(data, SocialMF("S", epochs=2, weighting=weighting)) for weighting in weightings]
    expected_trials = [tune(*case).trials for case in cases]
    with use_run_cache():
        for case, expected in zip(cases, expected_trials, strict=True):
            pd.testing.assert_frame_equal(tune(*case).trials, expected, check_exact=True)
        assert not simrank(data).equals(simrank(data, decay=0.5))


def test_notebooks_get_the_run_cache_unless_it_is_disabled(notebook_directory, write_notebook):
    code = "import os; open(results + '/seen.txt', 'w').write(str('SOCIOLAB_RUN_CACHE' in os.environ))"
    write_notebook(notebook_directory / "01_ratings.ipynb", "dataset = ''\nresults = None", code)
    for options, expected in (([], "True"), (["--no-cache"], "False")):
        assert main(["reproduce", "--dataset", "simulated", *options]) == 0
        assert Path("results/simulated/01_ratings/seen.txt").read_text() == expected
