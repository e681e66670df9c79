"""Train the model of ``ProfileLinker.pretrained``. With ``--check``, compare it with the committed one."""

import sys

import numpy as np

from sociolab import datasets
from sociolab.linking import ProfileLinker
from sociolab.linking.linker.estimator import PRETRAINED_PATH

benchmarks = {name: datasets.load(name) for name in (*datasets.PROFILES, *datasets.OWNERSHIP)}
profiles = datasets.combine_for_training(benchmarks)
linker = ProfileLinker().fit(profiles, profiles["label"])
if "--check" in sys.argv:
    differences = ProfileLinker.pretrained().predict_proba(profiles) - linker.predict_proba(profiles)
    if abs(differences).mean() > 0.001:
        sys.exit(f"{PRETRAINED_PATH.name} differs from a newly trained model. Run `make train-linker`.")
else:
    np.savez_compressed(PRETRAINED_PATH, allow_pickle=False, **linker.model_.to_arrays())
