"""Hands Python's values to the native commands as files, so that both read data by one set of
rules, and memory does not grow with the number of samples."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import ZipFile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error

PathLike: TypeAlias = str | os.PathLike[str]
Batch: TypeAlias = ArrayLike | Mapping[str, ArrayLike] | tuple[ArrayLike, ...]
Data: TypeAlias = PathLike | Batch | Iterable[Batch]


def to_array(value: object, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"{name}: it is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise Error(f"{name}: it holds {array.dtype}, expected numbers")
    return array


def _is_nested_numbers(value: object) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, int | float | np.number | np.bool_)


class Workspace:
    """A temporary folder. Each file is named after the argument that it holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.titles: dict[str, str] = {}

    def write(self, name: str, contents: bytes, title: str) -> Path:
        path = self.folder / name
        path.write_bytes(contents)
        self.titles[name] = title
        return path

    def labels(self, labels: PathLike | ArrayLike) -> PathLike:
        if isinstance(labels, str | os.PathLike):
            return labels
        path = self.folder / "labels.npy"
        np.save(path, to_array(labels, "labels"))
        return path

    def data(self, name: str, data: Data, inputs: int) -> PathLike:
        if isinstance(data, str | os.PathLike):
            return data
        whole = isinstance(data, Mapping) or hasattr(data, "__array__") or _is_nested_numbers(data)
        several = isinstance(data, tuple) and inputs > 1 and hasattr(data[0], "__array__")
        if whole or several or not isinstance(data, Iterable):
            return self._batch(self.folder / name, data, name, inputs)
        folder = self.folder / name
        folder.mkdir()
        count = 0
        for count, batch in enumerate(data, 1):
            self._batch(folder / f"{count - 1:012}", batch, f"{name}[{count - 1}]", inputs)
        if count == 0:
            raise Error(f"{name}: it holds no samples")
        return folder

    def _batch(self, stem: Path, batch: object, name: str, inputs: int) -> Path:
        if isinstance(batch, list | tuple) and (inputs > 1 or not _is_nested_numbers(batch)):
            if len(batch) != inputs:
                raise Error(f"{name}: it has {len(batch)} arrays, the model has {inputs} inputs")
            batch = {f"arr_{i}": value for i, value in enumerate(batch)}
        if not isinstance(batch, Mapping):
            np.save(stem.with_suffix(".npy"), to_array(batch, name))
            return stem.with_suffix(".npy")
        # np.savez would take an input named "file" for its own parameter.
        with ZipFile(stem.with_suffix(".npz"), "w") as archive:
            for key, value in batch.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, to_array(value, f"{name}[{key!r}]"))
        return stem.with_suffix(".npz")

    def reword(self, message: str) -> str:
        """Puts the caller's names in place of temporary paths."""

        def title(match: re.Match[str]) -> str:
            name = self.titles.get(match[1], match[1])
            return name if match[2] is None else f"{name}[{int(match[2])}]"

        pattern = re.escape(str(self.folder)) + r"/(\w+)(?:/(\d+))?(?:\.np[yz]|\.octavo)?"
        return re.sub(pattern, title, message)


@contextmanager
def workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="octavo-") as folder:
        files = Workspace(Path(folder))
        try:
            yield files
        except Error as error:
            raise Error(files.reword(str(error))) from None
