"""Social recommendation: data sets, recommenders and their evaluation."""

from sociolab.recsys.data import SocialRatings
from sociolab.recsys.evaluation.comparison import compare_models
from sociolab.recsys.evaluation.cross_validation import cross_validate
from sociolab.recsys.evaluation.feedback_loop import simulate_feedback_loop
from sociolab.recsys.evaluation.graph_effect import graph_effect
from sociolab.recsys.evaluation.social_weight import sweep_social_weight
from sociolab.recsys.evaluation.tuning import learning_curves, tune
from sociolab.recsys.models import (
    BASELINES,
    PAPER_MODELS,
    BayesianMF,
    Recommender,
    SocialMF,
    SocialRanker,
    load_model,
)
from sociolab.recsys.models.cornac_model import CornacModel
from sociolab.recsys.models.penalties import AveragePenalty, PairwisePenalty, Penalty
from sociolab.recsys.models.reranker import Reranker
from sociolab.recsys.similarity import simrank
from sociolab.recsys.split import holdout, splits

__all__ = [
    "BASELINES",
    "PAPER_MODELS",
    "AveragePenalty",
    "BayesianMF",
    "CornacModel",
    "PairwisePenalty",
    "Penalty",
    "Recommender",
    "Reranker",
    "SocialMF",
    "SocialRanker",
    "SocialRatings",
    "compare_models",
    "cross_validate",
    "graph_effect",
    "holdout",
    "learning_curves",
    "load_model",
    "simrank",
    "simulate_feedback_loop",
    "splits",
    "sweep_social_weight",
    "tune",
]
