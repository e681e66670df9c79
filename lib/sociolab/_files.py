"""Locations of the project's files, checksums, and atomic writes."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import platformdirs

PACKAGE_DIRECTORY = Path(__file__).parent
IS_INSTALLED = (PACKAGE_DIRECTORY / "_bundled").is_dir()
# The parent of notebooks/ and data/: a directory inside the wheel, or the checkout.
PROJECT_DIRECTORY = PACKAGE_DIRECTORY / "_bundled" if IS_INSTALLED else PACKAGE_DIRECTORY.parents[1]
NOTEBOOK_DIRECTORY = PROJECT_DIRECTORY / "notebooks"


def get_cache_directory() -> Path:
    """Return ``SOCIOLAB_CACHE``, or the user's cache directory."""
    return Path(os.environ.get("SOCIOLAB_CACHE") or platformdirs.user_cache_dir("sociolab"))


def get_data_directory() -> Path:
    """Return ``SOCIOLAB_DATA``, or ``data/`` in the checkout or, for an installed wheel, in the cache."""
    parent = get_cache_directory() if IS_INSTALLED else PROJECT_DIRECTORY
    return Path(os.environ.get("SOCIOLAB_DATA") or parent / "data")


def is_writable(directory: Path) -> bool:
    """Create ``directory`` if it is missing, and return whether a file can be created in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True


def require_file(path: str | Path) -> Path:
    """Return ``path`` as an absolute path, or raise FileNotFoundError that names the directory searched."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path.name!r} in the directory {path.parent}.")
    return path


@contextmanager
def write_atomically(path: str | Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces ``path`` if the block succeeds.

    A ``private`` file is readable by its owner only. Any other keeps the mode of the file that it replaces.
    """
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no directory {path.parent} to write {path.name!r} in.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if private:
            temporary_path.chmod(0o600)
        elif path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)


def hash_file(path: Path) -> str:
    """Return the SHA-256 digest of a file."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any) -> str:
    """Return the SHA-256 digest of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_library() -> str:
    """Return a digest of the library's source and bundled data, which does not depend on their location."""
    data = PROJECT_DIRECTORY / "data"
    paths = [
        *PACKAGE_DIRECTORY.rglob("*.py"),
        data / "files.csv",
        data / "linker.npz",
        *data.glob("labels/*"),
        *data.glob("papers/*"),
    ]
    return hash_json(sorted(hash_file(path) for path in paths if path.is_file()))
