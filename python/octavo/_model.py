"""Models, and opening them."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._data import PathLike, to_array, to_count, to_path
from ._native import Error

InputShape: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. If it has a scale, real = scale * (stored - zero_point).

    `open_shape` has the name or expression of each axis that is open, and None for the others.
    Along those, `shape` is only an example.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int
    open_shape: tuple[str | None, ...] = ()


def _describe(
    tensors: list[tuple[str, str, list[int], float, int, list[str | None]]],
) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(
            name, np.dtype(dtype), tuple(shape), scale or None, zero_point, tuple(open_shape)
        )
        for name, dtype, shape, scale, zero_point, open_shape in tensors
    )


class Model:
    """An immutable model, from `load`, `quantize` or `finetune`.

    `context` is the most tokens that a decoder's cache holds, and None for any other model.
    """

    def __init__(
        self,
        contents: bytes | None,
        title: str,
        input_shapes: list[str],
        path: Path | None = None,
        signature: str = "",
        bounds: Sequence[str] = (),
        fixed_inputs: Sequence[str] = (),
        cut: tuple[Sequence[str], Sequence[str]] = ((), ()),
        context: int | None = None,
    ) -> None:
        self._arguments = (title, input_shapes, path, signature, bounds, fixed_inputs, cut, context)
        self._title = title
        self._path = path
        folder = (
            os.fsencode(path.parent) if path else None
        )  # An ONNX file may have weights beside it.
        # The quantizer starts from the source's own nodes, so the file is kept as it came.
        self._source = _native.Source(
            contents,
            os.fsencode(title),
            folder,
            input_shapes,
            signature,
            list(bounds),
            list(fixed_inputs),
            list(cut[0]),
            list(cut[1]),
            to_count(context, "context"),
        )
        self._native = self._source.load()
        self.inputs = _describe(self._native.inputs())
        self.outputs = _describe(self._native.outputs())
        self.context = self._native.context() or None

    def save(
        self,
        path: PathLike,
        *,
        force: bool = False,
        target: str = "",
        arena_limit: int | None = None,
    ) -> None:
        """Writes .octavo, .tflite, .onnx or a C header .h, by the path's extension.

        It takes `force` to replace a file that Octavo did not write, or a read-only one. `target`
        names a microcontroller's core to prepare for, and `arena_limit` its arena in bytes.
        """
        file = to_path(path, "path")
        _native.save(self._native, self._source, file, bool(force), target, arena_limit)

    def __reduce__(self) -> tuple[type["Model"], tuple[Any, ...]]:
        return Model, (self._source.contents(), *self._arguments)

    def __repr__(self) -> str:
        return f"<octavo.Model {self._title}>"


def _read(path: Path) -> bytes | None:
    """None for an .octavo file, which the native code reads into the memory that it runs from."""
    with path.open("rb") as file:
        return None if path.is_file() and _native.is_octavo(file.peek()) else file.read()


def load(
    source: PathLike | bytes,
    input_shape: InputShape | None = None,
    *,
    signature: str = "",
    dims: Mapping[str, int] | None = None,
    fix_inputs: Mapping[str, ArrayLike] | None = None,
    inputs: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
    context: int | None = None,
) -> Model:
    """Opens an .octavo, .tflite or .onnx file, or its contents.

    `input_shape` converts it for another batch or size: one shape, or shapes by input name.
    `signature` chooses among those of a .tflite file. `dims` gives open axes a bound, and
    `fix_inputs` makes inputs constants. `inputs` and `outputs` name the tensors to cut it at.
    `context` is the size of a decoder's cache in tokens, and 0 leaves it without one.
    """

    def text(shape: Sequence[int]) -> str:
        return "x".join(str(operator.index(extent)) for extent in shape)

    if isinstance(input_shape, Mapping):
        shapes = [f"{name}={text(shape)}" for name, shape in input_shape.items()]
    else:
        shapes = [] if input_shape is None else [text(input_shape)]
    bounds = [f"{name}={operator.index(bound)}" for name, bound in (dims or {}).items()]
    fixed = [
        f"{name}=" + ",".join(map(repr, to_array(value, name).astype(np.float64).ravel().tolist()))
        for name, value in (fix_inputs or {}).items()
    ]
    first, last = ([x] if isinstance(x, str) else list(x) for x in (inputs, outputs))
    options = (signature, bounds, fixed, (first, last), context)
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(bytes(source), "model", shapes, None, *options)
    to_path(source, "path")
    try:
        contents = _read(Path(source))
    except OSError as error:
        raise Error(f"{source}: cannot read it: {error.strerror}") from error
    return Model(contents, os.fspath(source), shapes, Path(source).absolute(), *options)


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load(model)


def without_cache(model: Any) -> Any:
    """Opens a path as a model that has no cache, and leaves anything else as it is."""
    return load(model, context=0) if isinstance(model, str | os.PathLike) else model
