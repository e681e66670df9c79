"""Caches of values derived from a data set: in memory between fits, and on disk between notebooks."""

import inspect
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from pathlib import Path
from typing import Any, Literal
from weakref import WeakValueDictionary

import joblib
from scipy import sparse
lazy from filelock import FileLock

from sociolab._files import write_atomically

MAX_ENTRIES = 32  # For each kind of dependency.

type Dependency = Literal["ratings", "graph", "both"]


def share_results[Function: Callable](function: Function) -> Function:
    """Decorate a deterministic function, so that the notebooks of one run compute each result once.

    Only ``sociolab reproduce`` sets SOCIOLAB_RUN_CACHE, to a private directory that it deletes afterwards.
    The key is the content of the arguments, except ``n_jobs`` and ``progress``.
    """

    @wraps(function)
    def load_or_compute(*args: Any, **kwargs: Any) -> Any:
        directory = os.environ.get("SOCIOLAB_RUN_CACHE")
        if not directory:
            return function(*args, **kwargs)
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        values = tuple(value for name, value in call.arguments.items() if name not in ("n_jobs", "progress"))
        path = Path(directory, joblib.hash([function.__name__, _get_content(values)]))
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with write_atomically(path, private=True) as temporary_path:
                    joblib.dump(function(*args, **kwargs), temporary_path)
            return joblib.load(path)

    return load_or_compute  # type: ignore[return-value]


def _get_content(value: Any) -> Any:
    """Return the arrays of a sparse matrix or a data set, without the state that they cache."""
    if isinstance(value, tuple):
        return [_get_content(element) for element in value]
    if hasattr(value, "graph"):
        return _get_content((value.matrix, value.graph, value.explicit))
    return (value.shape, value.indptr, value.indices, value.data) if sparse.issparse(value) else value


class DataCache:
    """Memoize values by key. A value is computed once, even if several threads request it together.

    Parameters
    ----------
    ratings_from, graph_from : DataCache, optional
        The cache of a data set with the same ratings, or the same graph. Values that depend on that part
        alone are shared with it.
    """

    def __init__(self, *, ratings_from: DataCache | None = None, graph_from: DataCache | None = None) -> None:
        self._stores: dict[Dependency, _Store] = {
            "ratings": ratings_from._stores["ratings"] if ratings_from else _Store(),
            "graph": graph_from._stores["graph"] if graph_from else _Store(),
            "both": _Store(),
        }

    def get[Value](
        self, key: Hashable, compute: Callable[[], Value], depends_on: Dependency = "ratings"
    ) -> Value:
        """Return the value for ``key``, and call ``compute`` if it is not cached."""
        return self._stores[depends_on].get(key, compute)


class _Store:
    """A thread-safe mapping that evicts its least recently used entry."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._key_locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        """Pickle the values without the locks, so that Dask workers receive them."""
        with self._lock:
            return _Store, (), {"_values": self._values.copy()}

    def get(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            with self._lock:
                if key in self._values:
                    self._values.move_to_end(key)
                    return self._values[key]
            value = compute()
            with self._lock:
                self._values[key] = value
                if len(self._values) > MAX_ENTRIES:
                    self._values.popitem(last=False)
            return value
