"""Model files: a zip archive of one JSON document and the NumPy arrays that it refers to, without pickle.

A value in the document is a JSON scalar, a JSON object, or a list of a tag and its arguments.
"""

import datetime
import decimal
import json
import uuid
import zipfile
from collections.abc import Set, ValuesView
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from sociolab._files import require_file, write_atomically
from sociolab.recsys._cache import DataCache
from sociolab.recsys.data import SocialRatings
from sociolab.recsys.ids import IdIndex
from sociolab.recsys.models.migration import migrate_format1_data, migrate_format1_state
from sociolab.recsys.models.penalties import Penalty
lazy from sociolab.recsys.models.base import Recommender  # Its module imports this one.

FORMAT = 2
DOCUMENT_NAME = "sociolab-model.json"
# The key in the file for each attribute of SocialRatings. Keys never change.
DATA_ATTRIBUTES = {
    "name": "name",
    "users": "users",
    "items": "items",
    "ratings": "matrix",
    "rating_times": "times",
    "graph": "graph",
    "link_times": "link_times",
    "has_dates": "has_dates",
    "is_explicit": "explicit",
    "is_weighted": "is_weighted",
    "constant_rating": "constant_rating",
    "dislike_threshold": "dislike_threshold",
    "item_content": "item_content",
    "dropped_row_counts": "dropped",
    "notes": "notes",
}
# By tag, the types of id that are stored as text, with their encoder and decoder.
TEXT_CODECS: dict[str, tuple] = {
    "timestamp": (datetime.datetime, str, pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


class _UnsupportedFileError(Exception):
    """The file is intact, but has a newer format or names a class that is not imported."""


def write_model(model: Recommender, path: str | Path) -> None:
    """Write ``model`` atomically to a file that only its owner can read."""
    encoder = _Encoder()
    document = {"format": FORMAT, "model": encoder.encode(model), "data_sets": encoder.data_records}
    with (
        write_atomically(path, private=True) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        archive.writestr(zipfile.ZipInfo(DOCUMENT_NAME), json.dumps(document))
        for index, array in enumerate(encoder.arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_model(path: str | Path) -> Any:
    """Return the model in a file of any format up to ``FORMAT``. Nothing is imported."""
    with require_file(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                document = json.loads(archive.read(DOCUMENT_NAME))
                if document["format"] > FORMAT:
                    raise _UnsupportedFileError(
                        f"was saved by a newer release, in format {document['format']}, "
                        f"and this one reads up to format {FORMAT}. Upgrade sociolab."
                    )
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"{member} fails its checksum")
                return _Decoder(archive, document.get("data_sets", [])).decode(document["model"])
        except _UnsupportedFileError as reason:
            raise ValueError(f"{path} {reason}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json, NumPy and SciPy raise many types on corrupt input.
            raise ValueError(f"{path} is damaged or is not a sociolab model file ({error}).") from error


def _get_type_name(cls: type) -> str:
    """Return a built-in class's ``_storage_type``, or the module and name of a user's class."""
    return vars(cls).get("_storage_type", f"{cls.__module__}.{cls.__name__}")


def _find_class(type_name: str) -> type:
    """Return the imported subclass of ``Recommender`` or ``Penalty`` that was last defined with this name."""
    classes: list[type] = [Recommender, Penalty]
    for cls in classes:
        classes.extend(cls.__subclasses__())
    classes_by_name = {_get_type_name(cls): cls for cls in classes}
    if type_name not in classes_by_name:
        raise _UnsupportedFileError(f"holds a {type_name}. Import that class first, or upgrade sociolab.")
    return classes_by_name[type_name]


def _describe_model(model: Recommender) -> dict[str, Any]:
    """Return the record that ``_restore_model`` takes."""
    cls = type(model)
    is_built_in = "_storage_type" in vars(cls)
    data = getattr(model, "data_", None)
    settings = model.get_params(deep=False)
    for name, value in settings.items():
        if is_built_in and isinstance(value, Recommender) and getattr(value, "data_", data) is not data:
            settings[name] = clone(value)  # Its state is unused, and holds another data set.
        elif callable(value):
            settings[name] = f"<function {getattr(value, '__name__', '')}>"
    try:
        state = model._get_state()
    except AttributeError:
        if is_built_in and data is not None:
            raise
        state = {}  # The model is unfitted, or a user's subclass that replaces the built-in ``learn``.
    restored = _restore_model(cls, settings, data, state, {})
    restored_names = vars(restored).keys() - vars(cls(**settings)).keys()
    attributes = {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_") and name not in restored_names
    }
    return {
        "type": _get_type_name(cls),
        "settings": settings,
        "data": data,
        "state": state,
        "attributes": attributes,
    }


def _restore_model(
    cls: type, settings: dict, data: SocialRatings | None, state: dict, attributes: dict
) -> Recommender:
    """Return a model with the built-in ``state`` and the ``attributes`` that a user's class adds to it."""
    model = cls(**settings)
    if data is not None:
        model.data_ = data
    if state:
        model._set_state(state)
    vars(model).update(attributes)
    return model


def _restore_data(record: dict[str, Any]) -> SocialRatings:
    record = {"is_weighted": False} | record  # Older files lack this key.
    data = object.__new__(SocialRatings)
    for key, attribute in DATA_ATTRIBUTES.items():
        setattr(data, attribute, record[key])
    data.sources = []
    data._cache = DataCache()
    return data


def _restore_ids(keys: pd.Index, labels: pd.Index | None) -> IdIndex:
    ids = object.__new__(IdIndex)
    ids.keys = keys
    ids.labels = keys if labels is None else labels
    return ids


class _Encoder:
    """Converts values to JSON data. An array or data set that occurs several times is stored once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.data_records: list[dict] = []
        self._indices: dict[int, int] = {}  # From id() to the index in one of the two lists.

    def encode(self, value: Any) -> Any:
        match value:
            case np.number() | np.bool_():
                return self._tag("scalar", value.dtype.name, value.item())
            case None | int() | float() | str():
                return value
            case np.ndarray() if value.dtype.hasobject:
                return self._tag("object_array", value.ravel().tolist(), value.shape)
            case np.ndarray():
                if id(value) not in self._indices:
                    self._indices[id(value)] = len(self.arrays)
                    self.arrays.append(value)
                return ["array", self._indices[id(value)]]
            case sparse.csr_array():
                return self._tag("csr", value.data, value.indices, value.indptr, value.shape)
            case list() | ValuesView():
                return self._tag("list", *value)
            case Set():
                return self._tag("set", *value)
            case tuple() if type(value) is tuple:
                return self._tag("tuple", *value)
            case range():
                return self._tag("range", value.start, value.stop, value.step)
            case dict() if all(isinstance(key, str) for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            case dict():
                return self._tag("dict", *(part for pair in value.items() for part in pair))
            case pd.MultiIndex():
                return self._tag("levels", *map(value.get_level_values, range(value.nlevels)))
            case pd.Index():
                is_numpy = isinstance(value.dtype, np.dtype) and not value.dtype.hasobject
                values = value.to_numpy() if is_numpy else value.tolist()
                return self._tag("index", values, str(value.dtype), value.name)
            case pd.api.extensions.ExtensionArray():
                return self._tag("extension_array", pd.Index(value))
            case pd.Series():
                return self._tag("series", pd.Index(value), value.index)
            case pd.DataFrame():
                columns = [pd.Index(column) for _, column in value.items()]
                return self._tag("frame", value.index, value.columns, *columns)
            case IdIndex():
                labels = None if value.labels.identical(value.keys) else value.labels
                return self._tag("ids", value.keys, labels)
            case SocialRatings():
                if id(value) not in self._indices:
                    self._indices[id(value)] = len(self.data_records)
                    record = {key: getattr(value, attribute) for key, attribute in DATA_ATTRIBUTES.items()}
                    self.data_records.append(self.encode(record))
                return ["data_set", self._indices[id(value)]]
            case Penalty():
                return self._tag("penalty", _get_type_name(type(value)), value.get_params(deep=False))
            case Recommender():
                return self._tag("recommender", _describe_model(value))
        for tag, (cls, to_text, _) in TEXT_CODECS.items():
            if isinstance(value, cls):
                return [tag, to_text(value)]
        raise ValueError(f"A model file cannot hold a value of type {type(value).__name__}.")

    def _tag(self, tag: str, *arguments: Any) -> list:
        return [tag, *map(self.encode, arguments)]


class _Decoder:
    """The inverse of ``_Encoder``, which also reads the tags "data" and "model" of format 1."""

    def __init__(self, archive: zipfile.ZipFile, data_records: list[dict]) -> None:
        self._archive = archive
        self._arrays: dict[int, np.ndarray] = {}
        self._data_sets = [_restore_data(self.decode(record)) for record in data_records]

    def decode(self, node: Any) -> Any:
        if isinstance(node, dict):
            return {key: self.decode(item) for key, item in node.items()}
        if not isinstance(node, list):
            return node
        match [node[0], *map(self.decode, node[1:])]:
            case ["scalar", dtype, value]:
                return np.dtype(dtype).type(value)
            case ["object_array", values, shape]:
                return np.fromiter(values, object).reshape(shape)
            case ["array", index]:
                if index not in self._arrays:
                    with self._archive.open(f"{index}.npy") as member:
                        self._arrays[index] = np.lib.format.read_array(member, allow_pickle=False)
                return self._arrays[index]
            case ["csr", values, indices, indptr, shape]:
                matrix = sparse.csr_array((values, indices, indptr), shape=shape)
                matrix.check_format()
                return matrix
            case ["list", *items]:
                return items
            case ["set", *items]:
                return set(items)
            case ["tuple", *items]:
                return tuple(items)
            case ["range", start, stop, step]:
                return range(start, stop, step)
            case ["dict", *items]:
                return dict(zip(items[::2], items[1::2], strict=True))
            case ["levels", *levels]:
                return pd.MultiIndex.from_arrays(levels)
            case ["index", values, dtype, name]:
                return pd.Index(values, dtype=dtype, name=name, tupleize_cols=False)
            case ["extension_array", index]:
                return index.array
            case ["series", values, index]:
                return pd.Series(values, index)
            case ["frame", index, names, *columns]:
                return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)
            case ["ids", keys, labels]:
                return _restore_ids(keys, labels)
            case ["data_set", index]:
                return self._data_sets[index]
            case ["penalty", type_name, settings]:
                return _find_class(type_name)(**settings)
            case ["recommender", record]:
                return _restore_model(_find_class(record.pop("type")), **record)
            case ["data", attributes]:
                return _restore_data(migrate_format1_data(attributes))
            case ["model", type_name, settings, attributes]:
                cls = _find_class(type_name)
                return _restore_model(cls, settings, *migrate_format1_state(cls, attributes))
            case [tag, text] if tag in TEXT_CODECS:
                _, _, from_text = TEXT_CODECS[tag]
                return from_text(text)
        raise ValueError(f"unknown tag {node[0]!r}")
