"""Hyperparameter search and learning curves, on a validation split of the training data."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

from sociolab.cluster import map_tasks
from sociolab.recsys._cache import share_results
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.metrics import (
    LIST_LENGTH,
    compute_model_rmse,
    compute_nanmean,
    compute_ranking_accuracy,
    sample_test_users,
)
from sociolab.recsys.models import PAPER_MODELS, Recommender, SocialMF, make_model
from sociolab.recsys.models.registry import Models, get_model_name, name_models
from sociolab.recsys.split import Split, align_test_data, check_disjoint, holdout


@dataclass
class Tuning:
    """The result of `tune`.

    Attributes
    ----------
    trials : DataFrame
        A row for each candidate: ``model``, the searched settings, and the validation ``rmse`` or ``ndcg``.
    """

    _models: dict[str, Recommender] = field(default_factory=dict)
    _settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    _trials: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @property
    def trials(self) -> pd.DataFrame:
        return pd.DataFrame(self._trials)

    def settings(self, name: str = "MF") -> dict[str, Any]:
        """Return the settings that `tune` chose for the model ``name``."""
        if name not in self._settings:
            raise ValueError(f"Model {name!r} was not tuned; expected one of {list(self._settings)}.")
        return dict(self._settings[name])

    def model(self, name: str) -> Recommender:
        """Return an unfitted copy of the model ``name`` with its best settings."""
        settings = self.settings(name)
        return make_model(self._models[name]).set_params(**settings)


def tune(
    train: SocialRatings,
    models: Models = PAPER_MODELS,
    *,
    validation: SocialRatings | None = None,
    split: str = "random",
    factors: int | None = None,
    n_jobs: int = -1,
    progress: bool = False,
) -> Tuning:
    """Search each model's `Recommender.get_search_space`, on ``validation`` or on a fifth of ``train``.

    The best candidate has the lowest RMSE or, if the model only ranks, the highest NDCG@10.

    Parameters
    ----------
    train : SocialRatings
        The training data.
    models : str, Recommender, or a list or dict of them, default PAPER_MODELS
        The models to tune. As in the paper, those of ``PAPER_MODELS`` that are given by name share the
        learning rate, epochs and regularization of MF, which is tuned first.
    validation : SocialRatings, optional
        The data on which candidates fitted to all of ``train`` are scored. Ids are matched with ``train``.
    split : {"random", "time"}, default "random"
        How the validation ratings are chosen.
    factors : int, optional
        The number of factors of the paper's models that are given by name.
    n_jobs : int, default -1
        The number of parallel fits; -1 uses all cores.
    progress : bool, default False
        Whether to show progress bars.

    Returns
    -------
    Tuning
        ``model(name)`` returns the unfitted model with its best settings.
    """
    named_models = name_models(models)
    if validation is None:
        validation_split = holdout(train, split)
    else:
        check_disjoint(train=train, validation=validation)
        validation_split = train, align_test_data(train, validation)
    split_setting = {"split": split} if split == "time" else {}
    progress_label = "Tuning" if progress else None
    tuning = Tuning()
    shared_settings: dict[str, Any] = {}
    paper_names = [name for name, model in named_models.items() if model in PAPER_MODELS]
    if paper_names:
        tuning._models["MF"] = SocialMF()
        tuning._settings["MF"] = {} if factors is None else {"factors": factors}
        _search_stages(tuning, ["MF"], train, validation_split, n_jobs, progress_label)
        shared_settings = tuning.settings("MF")
    for name, model in named_models.items():
        tuning._models[name] = make_model(model, **split_setting)
        tuning._settings[name] = dict(shared_settings) if name in paper_names else {}
    _search_stages(tuning, list(named_models), train, validation_split, n_jobs, progress_label)
    return tuning


def _search_stages(
    tuning: Tuning,
    names: list[str],
    train: SocialRatings,
    validation: Split,
    n_jobs: int,
    progress: str | None,
) -> None:
    """Add the trials and best settings of ``names`` to ``tuning``. Their n-th stages run in parallel."""
    search_spaces = [tuning.model(name).get_search_space(train) for name in names]
    for stages in itertools.zip_longest(*search_spaces, fillvalue=[]):
        trials = [
            (name, settings)
            for name, stage in zip(names, stages, strict=True)
            for settings in ParameterGrid(stage)
        ]
        candidates = [tuning.model(name).set_params(**settings) for name, settings in trials]
        # A hash identifies user-defined code by its name alone, so only the paper's models are shared.
        is_builtin = all(
            type(model) is SocialMF and not (model.penalty or model.weighting) for model in candidates
        )
        run_tasks = share_results(map_tasks) if is_builtin else map_tasks
        losses = run_tasks(compute_validation_loss, validation, candidates, n_jobs=n_jobs, progress=progress)
        for (name, settings), candidate, loss in zip(trials, candidates, losses, strict=True):
            metric = {"rmse": loss} if candidate.predicts_ratings else {"ndcg": -loss}
            tuning._trials.append(settings | {"model": name} | metric)
        best_settings: dict[str, dict[str, Any]] = {}
        for index in np.argsort(losses, kind="stable"):  # NaN sorts last.
            name, settings = trials[index]
            best_settings.setdefault(name, settings)
        for name, settings in best_settings.items():
            tuning._settings[name] |= settings


def compute_validation_loss(split: Split, model: Recommender, *, ranks: bool = False) -> float:
    """Fit a copy of ``model``. Return its RMSE or, with ``ranks`` or if it only ranks, its negated NDCG."""
    train, validation = split
    model = make_model(model, n_jobs=1).fit(train)
    if model.predicts_ratings and not ranks:
        return compute_model_rmse(model, validation)
    users = sample_test_users(validation)
    users = users[users < len(train.users)]
    lists, _ = model.top(users, LIST_LENGTH)
    ndcg, _ = compute_ranking_accuracy(lists, users, validation)
    return -compute_nanmean(ndcg)


def learning_curves(
    train: SocialRatings, models: Sequence[SocialMF], *, split: str = "random"
) -> pd.DataFrame:
    """Return the loss and the RMSE after each epoch, with a fifth of ``train`` held out for validation.

    Parameters
    ----------
    train : SocialRatings
        The training data.
    models : sequence of SocialMF
        The models, of which copies are fitted.
    split : {"random", "time"}, default "random"
        How the validation ratings are chosen.

    Returns
    -------
    DataFrame
        The columns ``model``, ``epoch``, ``loss`` (the training objective), and ``training`` and
        ``validation`` (RMSE).
    """
    curves = map_tasks(_compute_learning_curve, holdout(train, split), models)
    return pd.concat(curves, ignore_index=True)


def _compute_learning_curve(split: Split, template: SocialMF) -> pd.DataFrame:
    train, validation = split
    model: Any = make_model(template, n_jobs=1)
    rows = [
        {
            "model": get_model_name(model),
            "epoch": epoch,
            "loss": model.compute_loss(train),
            "training": compute_model_rmse(model, train),
            "validation": compute_model_rmse(model, validation),
        }
        for epoch in model.fit_by_epoch(train)
    ]
    return pd.DataFrame(rows)
