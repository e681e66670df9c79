"""The linker, which classifies an organization's candidate profiles.

``lexicon`` and ``matching`` find the organization's name in a text. ``profile_features`` and
``peer_features`` compute the features, which ``features`` assembles and ``model`` learns from.
``rules`` overrules the model with the findings of ``evidence`` and ``impostors``, which use ``domains``,
``imitation`` and ``wording``. ``estimator`` adds ``explanation``, ``kinds`` and ``corrections``.
"""

from sociolab.linking.linker.estimator import ProfileLinker, review_queue

__all__ = ["ProfileLinker", "review_queue"]
