"""Models, and running them one sample at a time."""

import operator
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._data import PathLike, to_array, to_path
from ._native import Error

InputShape: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. If it has a scale, real = scale * (stored - zero_point)."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int


def _describe(tensors: list[tuple[str, str, list[int], float, int]]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(name, np.dtype(dtype), tuple(shape), scale or None, zero_point)
        for name, dtype, shape, scale, zero_point in tensors
    )


class Model:
    """An immutable model, from `load`, `quantize` or `finetune`."""

    def __init__(
        self,
        contents: bytes,
        title: str,
        input_shapes: list[str],
        path: Path | None = None,
        signature: str = "",
    ) -> None:
        # The quantizer starts from the source's own nodes, so the file is kept as it came.
        self._contents = contents
        self._title = title
        self._input_shapes = input_shapes
        self._path = path
        self._signature = signature
        folder = (
            os.fsencode(path.parent) if path else None
        )  # An ONNX file may have weights beside it.
        self._source = _native.Source(contents, os.fsencode(title), folder, input_shapes, signature)
        self._native = self._source.load()
        self.inputs = _describe(self._native.inputs())
        self.outputs = _describe(self._native.outputs())

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Writes .octavo, .tflite or a C header .h, by the path's extension.

        It takes `force` to replace a file that Octavo did not write, or a read-only one.
        """
        _native.save(self._native, self._source, to_path(path, "path"), bool(force))

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes, str, list[str], Path | None, str]]:
        return Model, (self._contents, self._title, self._input_shapes, self._path, self._signature)

    def __repr__(self) -> str:
        return f"<octavo.Model {self._title}>"


def load(
    source: PathLike | bytes, input_shape: InputShape | None = None, *, signature: str = ""
) -> Model:
    """Opens an .octavo, .tflite or .onnx file, or its contents.

    `input_shape` converts it for another batch or size: one shape, or shapes by input name.
    `signature` chooses among those of a .tflite file.
    """

    def text(shape: Sequence[int]) -> str:
        return "x".join(str(operator.index(extent)) for extent in shape)

    if isinstance(input_shape, Mapping):
        shapes = [f"{name}={text(shape)}" for name, shape in input_shape.items()]
    else:
        shapes = [] if input_shape is None else [text(input_shape)]
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(bytes(source), "model", shapes, None, signature)
    to_path(source, "path")
    try:
        contents = Path(source).read_bytes()
    except OSError as error:
        raise Error(f"{source}: cannot read it: {error.strerror}") from error
    return Model(contents, os.fspath(source), shapes, Path(source).absolute(), signature)


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load(model)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent != 1]


class Interpreter:
    """One running copy of a model. Recurrent state carries over between calls, until `reset`."""

    def __init__(self, model: Model | PathLike, *, backend: str = "auto", threads: int = 1) -> None:
        self.model = as_model(model)
        self._runner = _native.Runner(self.model._native, backend, threads)
        self._lock = threading.Lock()  # A run releases the GIL.

    def invoke(self, *inputs: ArrayLike) -> list[NDArray[Any]]:
        """Runs one sample, given an array for each input, and returns each output as it is stored.

        An array of a quantized input's own type is taken as stored integers, and any other as real
        values.
        """
        if len(inputs) != len(self.model.inputs):
            raise Error(f"the model has {len(self.model.inputs)} inputs, got {len(inputs)} arrays")
        with self._lock:
            for index, value in enumerate(inputs):
                self._set(index, value)
            self._runner.invoke()
            return [
                np.frombuffer(self._runner.output(index), output.dtype).reshape(output.shape)
                for index, output in enumerate(self.model.outputs)
            ]

    def reset(self) -> None:
        """Returns recurrent state to its initial values."""
        with self._lock:
            self._runner.reset()

    def _set(self, index: int, value: ArrayLike) -> None:
        tensor = self.model.inputs[index]
        array = to_array(value, f"input '{tensor.name}'")
        if _squeezed(array.shape) != _squeezed(tensor.shape):
            raise Error(
                f"input '{tensor.name}' takes {list(tensor.shape)}, got {list(array.shape)}"
            )
        if array.dtype == tensor.dtype and (array.dtype.kind != "f" or np.isfinite(array).all()):
            self._runner.set_stored(index, array.ravel().view(np.uint8))
        else:
            self._runner.set_numbers(index, array.astype(np.float64).ravel())
