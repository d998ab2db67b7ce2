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
    """An immutable model, from `load`, `quantize` or `finetune`."""

    def __init__(
        self,
        contents: bytes,
        title: str,
        input_shapes: list[str],
        path: Path | None = None,
        signature: str = "",
        bounds: Sequence[str] = (),
        fixed_inputs: Sequence[str] = (),
        cut: tuple[Sequence[str], Sequence[str]] = ((), ()),
    ) -> None:
        # The quantizer starts from the source's own nodes, so the file is kept as it came.
        self._arguments = (
            contents,
            title,
            input_shapes,
            path,
            signature,
            bounds,
            fixed_inputs,
            cut,
        )
        self._title = title
        self._path = path
        folder = (
            os.fsencode(path.parent) if path else None
        )  # An ONNX file may have weights beside it.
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
        )
        self._native = self._source.load()
        self.inputs = _describe(self._native.inputs())
        self.outputs = _describe(self._native.outputs())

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
        return Model, self._arguments

    def __repr__(self) -> str:
        return f"<octavo.Model {self._title}>"


def load(
    source: PathLike | bytes,
    input_shape: InputShape | None = None,
    *,
    signature: str = "",
    dims: Mapping[str, int] | None = None,
    fix_inputs: Mapping[str, ArrayLike] | None = None,
    inputs: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
) -> Model:
    """Opens an .octavo, .tflite or .onnx file, or its contents.

    `input_shape` converts it for another batch or size: one shape, or shapes by input name.
    `signature` chooses among those of a .tflite file. `dims` gives open axes a bound, and
    `fix_inputs` makes inputs constants. `inputs` and `outputs` name the tensors to cut it at.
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
    options = (signature, bounds, fixed, (first, last))
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(bytes(source), "model", shapes, None, *options)
    to_path(source, "path")
    try:
        contents = Path(source).read_bytes()
    except OSError as error:
        raise Error(f"{source}: cannot read it: {error.strerror}") from error
    return Model(contents, os.fspath(source), shapes, Path(source).absolute(), *options)


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load(model)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _fit(shape: tuple[int, ...], tensor: TensorInfo) -> list[int]:
    """The input's shape for an array of this one. Axes of length 1 may be missing or added."""
    is_open = [name is not None for name in tensor.open_shape]
    longer = [axis for axis, extent in enumerate(tensor.shape) if is_open[axis] or extent != 1]
    # An open first axis may be missing too, as a batch of one usually is.
    for axes in (range(len(is_open)), longer, longer[1:] if longer[:1] == [0] else longer):
        for extents in (list(shape), _squeezed(shape)):
            fitted = [1] * len(is_open)
            for axis, extent in zip(axes, extents, strict=False):
                fitted[axis] = extent
            wanted = [fitted[i] if is_open[i] else n for i, n in enumerate(tensor.shape)]
            if len(axes) == len(extents) and fitted == wanted:
                return fitted
    if _squeezed(shape) == _squeezed(tensor.shape):
        return list(tensor.shape)
    takes = ", ".join(
        name or str(n) for name, n in zip(tensor.open_shape, tensor.shape, strict=True)
    )
    raise Error(f"input '{tensor.name}' takes [{takes}], got {list(shape)}")


def _capsules(
    role: str, arrays: Sequence[Any], tensors: Sequence[TensorInfo], stream: int
) -> list[object]:
    """Exports each array, which has its library order its own work before the stream's."""
    dlpack_cuda, dlpack_default_stream = 2, 1
    capsules = []
    for array, tensor in zip(arrays, tensors, strict=True):
        if not hasattr(array, "__dlpack__") or array.__dlpack_device__()[0] != dlpack_cuda:
            raise Error(f"{role} '{tensor.name}' is not a DLPack array in a CUDA GPU's memory")
        capsules.append(array.__dlpack__(stream=stream or dlpack_default_stream))
    return capsules


class Interpreter:
    """One running copy of a model. Recurrent state carries over between calls, until `reset`."""

    def __init__(self, model: Model | PathLike, *, backend: str = "auto", threads: int = 1) -> None:
        self.model = as_model(model)
        self._runner = _native.Runner(self.model._native, backend, threads)
        self._shapes: list[tuple[int, ...]] | None = None  # Of the last call's arrays.
        self._lock = threading.Lock()  # A run releases the GIL.

    def invoke(self, *inputs: ArrayLike) -> list[NDArray[Any]]:
        """Runs one sample, given an array for each input, and returns each output as it is stored.

        An array of a quantized input's own type is taken as stored integers, and any other as real
        values. Open axes take their extents from the arrays.
        """
        if len(inputs) != len(self.model.inputs):
            raise Error(f"the model has {len(self.model.inputs)} inputs, got {len(inputs)} arrays")
        tensors = self.model.inputs
        arrays = [
            to_array(value, f"input '{t.name}'") for value, t in zip(inputs, tensors, strict=True)
        ]
        shapes = [array.shape for array in arrays]
        with self._lock:
            self._resize(shapes)
            for index, array in enumerate(arrays):
                self._set(index, array)
            self._runner.invoke()
            return self._outputs()

    def invoke_on_device(
        self, *inputs: Any, outputs: Sequence[Any] | None = None, stream: int = 0
    ) -> list[Any]:
        """Runs on arrays in a GPU's memory, from any library that has DLPack.

        They are contiguous, and of the type that the model stores. With an array for each of the
        `outputs` it fills and returns those, and without it returns NumPy arrays. The run takes its
        place in `stream`, a cudaStream_t, and may end after this returns.
        """
        if len(inputs) != len(self.model.inputs):
            raise Error(f"the model has {len(self.model.inputs)} inputs, got {len(inputs)} arrays")
        if outputs is not None and len(outputs) != len(self.model.outputs):
            raise Error(
                f"the model has {len(self.model.outputs)} outputs, got {len(outputs)} arrays"
            )
        sources = _capsules("input", inputs, self.model.inputs, stream)
        targets: list[object] = [None] * len(self.model.outputs)
        if outputs is not None:
            targets = _capsules("output", outputs, self.model.outputs, stream)
        with self._lock:
            self._resize([tuple(array.shape) for array in inputs])
            self._runner.invoke_on_device(sources, targets, stream)
            return self._outputs() if outputs is None else list(outputs)

    def reset(self) -> None:
        """Returns recurrent state to its initial values."""
        with self._lock:
            self._runner.reset()

    def _resize(self, shapes: list[tuple[int, ...]]) -> None:
        if shapes != self._shapes:
            pairs = zip(shapes, self.model.inputs, strict=True)
            self._runner.resize([_fit(shape, tensor) for shape, tensor in pairs])
            self._shapes = shapes

    def _outputs(self) -> list[NDArray[Any]]:
        results = []
        for index, output in enumerate(self.model.outputs):
            stored, shape = self._runner.output(index)
            results.append(np.frombuffer(stored, output.dtype).reshape(shape))
        return results

    def _set(self, index: int, array: NDArray[Any]) -> None:
        tensor = self.model.inputs[index]
        if array.dtype == tensor.dtype and (array.dtype.kind != "f" or np.isfinite(array).all()):
            self._runner.set_stored(index, array.ravel().view(np.uint8))
        else:
            self._runner.set_numbers(index, array.astype(np.float64).ravel())
