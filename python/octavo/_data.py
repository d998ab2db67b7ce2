"""Hands arrays, iterables of them and paths to the native jobs, which read them all alike."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._native import Error

PathLike: TypeAlias = str | os.PathLike[str]
Batch: TypeAlias = ArrayLike | Mapping[str, ArrayLike] | tuple[ArrayLike, ...]
Data: TypeAlias = PathLike | Batch | Iterable[Batch]


def is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def to_array(value: object, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"{name}: it is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise Error(f"{name}: it holds {array.dtype}, expected numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def to_count(value: int | None, name: str) -> int | None:
    if value is not None and not 0 <= operator.index(value) < 2**31:
        raise Error(f"{name} is {value}, which is out of range")
    return None if value is None else operator.index(value)


def to_path(path: PathLike, name: str) -> bytes:
    if not os.fspath(path):
        raise Error(f"{name} is empty")
    if b"\0" in os.fsencode(path):
        raise Error(f"{name} holds a zero byte")
    return os.fsencode(path)


def _is_nested_numbers(value: object) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, int | float | np.number | np.bool_)


def _add_array(source: _native.Data, key: str | None, value: object, name: str) -> None:
    array = np.asarray(to_array(value, name), order="C")
    source.add_array(
        name, key, array.reshape(-1).view(np.uint8), array.dtype.kind, array.itemsize, array.shape
    )


def _add_batch(source: _native.Data, batch: object, name: str, inputs: int) -> None:
    if isinstance(batch, list | tuple) and (inputs > 1 or not _is_nested_numbers(batch)):
        if len(batch) != inputs:
            raise Error(f"{name}: it has {len(batch)} arrays, the model has {inputs} inputs")
        batch = {f"arr_{i}": value for i, value in enumerate(batch)}
    source.add_batch(name)
    if not isinstance(batch, Mapping):
        _add_array(source, None, batch, name)
    elif not batch:
        raise Error(f"{name}: it holds no arrays")
    else:
        for key, value in batch.items():
            _add_array(source, str(key), value, f"{name}[{key!r}]")


def to_samples(data: Data | None, name: str, inputs: int) -> _native.Data:
    if data is None or isinstance(data, str | os.PathLike):
        return _native.Data(b"" if data is None else to_path(data, name))
    whole = isinstance(data, Mapping | memoryview) or is_array(data)
    several = isinstance(data, tuple) and inputs > 1 and any(map(is_array, data[:1]))
    if whole or several or _is_nested_numbers(data) or not isinstance(data, Iterable):
        source = _native.Data(name, False)
        _add_batch(source, data, name, inputs)
        return source
    source = _native.Data(name, True)
    count = 0
    for count, batch in enumerate(data, 1):
        _add_batch(source, batch, f"{name}[{count - 1}]", inputs)
    if count == 0:
        raise Error(f"{name}: it holds no samples")
    return source


def to_labels(labels: PathLike | ArrayLike | None) -> _native.Data:
    if labels is None or isinstance(labels, str | os.PathLike):
        return to_samples(labels, "labels", 1)
    return to_samples(to_array(labels, "labels"), "labels", 1)
