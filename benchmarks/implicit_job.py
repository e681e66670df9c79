"""The job of ``sociolab recommend``, written with pandas and implicit's ALS. It gives no reasons."""

import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

events_path, output_path = sys.argv[1:]
events = pd.read_csv(events_path, engine="pyarrow")
rows, users = pd.factorize(events["user"])
columns, items = pd.factorize(events["item"])
weights = events["event"].map({"view": 1, "buy": 5}).to_numpy(np.float32)
matrix = sparse.csr_matrix((weights, (rows, columns)))
with threadpool_limits(1, "blas"):
    model = AlternatingLeastSquares(factors=64, regularization=50, alpha=5, random_state=0)
    model.fit(matrix, show_progress=False)
best, scores = model.recommend(np.arange(len(users)), matrix, N=10)
lists = {
    "user": users.repeat(10),
    "rank": np.tile(np.arange(1, 11), len(users)),
    "item": items[best.ravel()],
    "score": scores.ravel(),
}
pd.DataFrame(lists).to_csv(output_path, index=False)
