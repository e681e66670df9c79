"""Run the peer implicit in its own environment, because it has no build for Python 3.15.

``call_implicit`` runs this file under the interpreter named by ``IMPLICIT_PYTHON``. Each function times
itself, so the start of the process and the transfer of arrays do not count against the peer.
"""

import os
import pickle
import subprocess
import sys

from threadpoolctl import threadpool_limits
from timing import measure_seconds


def call_implicit(function, *arguments):
    """Return ``function(*arguments)``, computed in the environment that has implicit."""
    command = [os.environ.get("IMPLICIT_PYTHON", ".venv-implicit/bin/python"), __file__]
    request = pickle.dumps((function.__name__, arguments))
    process = subprocess.run(command, input=request, stdout=subprocess.PIPE, check=True)
    return pickle.loads(process.stdout)


def get_version():
    import implicit

    return implicit.__version__


def recommend_top10(user_factors, item_factors, users, interactions, repeats):
    """Return the shortest wall time of the top 10 for ``users``, and the scores of those lists."""
    model = _create_als(factors=user_factors.shape[1])
    model.user_factors = user_factors
    model.item_factors = item_factors
    threadpool_limits(os.cpu_count(), "blas")
    seconds, (_, scores) = measure_seconds(lambda: model.recommend(users, interactions, N=10), repeats)
    return seconds, scores


def _create_als(**parameters):
    from implicit.cpu.als import AlternatingLeastSquares

    threadpool_limits(1, "blas")
    return AlternatingLeastSquares(**parameters)


if __name__ == "__main__":
    function_name, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(globals()[function_name](*arguments), sys.stdout.buffer)
