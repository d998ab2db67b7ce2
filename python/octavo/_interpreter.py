"""Running a model one sample at a time, or a decoder one piece of a text at a time."""

import operator
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._data import PathLike, to_array
from ._model import Model, TensorInfo, as_model
from ._native import Error

# A decoder's activations take memory for each token of a run, and longer runs are no faster.
_PIECE = 256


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
    """One running copy of a model. State carries over between calls, until `reset`.

    A decoder's state is the text so far, and `length` counts its tokens.
    """

    def __init__(self, model: Model | PathLike, *, backend: str = "auto", threads: int = 1) -> None:
        self.model = as_model(model)
        self._runner = _native.Runner(self.model._native, backend, threads)
        self._shapes: list[tuple[int, ...]] | None = None  # Of the last call's arrays.
        self._lock = threading.Lock()  # A run releases the GIL.
        self._names = [tensor.name for tensor in self.model.inputs]
        self._titles = [f"input '{name}'" for name in self._names]
        self._fitted: dict[tuple[int, ...], list[int]] = {}  # For the shape of the last tokens.
        self._dropped = self.model._native.dropped_inputs()
        self._piece: int | None = None  # Until it is planned for.
        self._length = 0

    @property
    def length(self) -> int:
        """How many tokens a decoder has taken since it was reset."""
        return self._length

    def invoke(
        self, /, *inputs: ArrayLike, scored: int | None = None, **named: ArrayLike
    ) -> list[NDArray[Any]]:
        """Runs one sample, given an array for each input, and returns each output as it is stored.

        An array of a quantized input's own type is taken as stored integers, and any other as real
        values. Open axes take their extents from the arrays.

        A decoder appends the tokens to its text, and gives scores for the last `scored` of them,
        or for all. It takes the mask and positions of its source too, if they say nothing new. A
        call that fails leaves the text as it was.
        """
        arrays, dropped = self._gather(inputs, named)
        if scored is not None and self.model.context is None:
            raise Error("scored is for a decoder with a cache, and the model is none")
        with self._lock:
            if self.model.context is not None:
                self._continue(arrays[0], scored, dropped, self.model.context)
            else:
                self._resize([array.shape for array in arrays])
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
            shapes = [tuple(array.shape) for array in inputs]
            tokens = _fit(shapes[0], self.model.inputs[0])[1] if self.model.context else 0
            if tokens:
                self._runner.resize_text(tokens, tokens)
            else:
                self._resize(shapes)
            self._runner.invoke_on_device(sources, targets, stream)
            self._length += tokens
            return self._outputs() if outputs is None else list(outputs)

    def reset(self) -> None:
        """Returns recurrent state to its initial values, and empties a decoder's cache."""
        with self._lock:
            self._runner.reset()
            self._length = 0

    def _gather(
        self, inputs: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
    ) -> tuple[list[NDArray[Any]], dict[str, NDArray[Any]]]:
        """The array of each input in order, and by name those for a decoder's dropped inputs."""
        if not named and len(inputs) == len(self._names):
            return list(map(to_array, inputs, self._titles)), {}
        names = self._names + self._dropped
        if not len(self._names) <= len(inputs) + len(named) <= len(names):
            count = len(inputs) + len(named)
            raise Error(f"the model has {len(self._names)} inputs, got {count} arrays")
        rest = names[len(inputs) :]
        if unknown := named.keys() - rest:
            raise Error(f"input '{min(unknown)}' is given twice, or is none of {names}")
        if missing := set(self._names[len(inputs) :]) - named.keys():
            raise Error(f"input '{min(missing)}' has no array")
        given = [*zip(names, inputs, strict=False), *((x, named[x]) for x in rest if x in named)]
        arrays = [(name, to_array(value, f"input '{name}'")) for name, value in given]
        return [x for _, x in arrays[: len(self._names)]], dict(arrays[len(self._names) :])

    def _continue(
        self,
        tokens: NDArray[Any],
        scored: int | None,
        dropped: Mapping[str, NDArray[Any]],
        context: int,
    ) -> None:
        if tokens.shape not in self._fitted:
            self._fitted = {tokens.shape: _fit(tokens.shape, self.model.inputs[0])}
        tokens = tokens.reshape(self._fitted[tokens.shape])
        count = tokens.shape[1]
        if count == 0 or self._length + count > context:
            raise Error(
                f"{count} tokens after {self._length} do not fit the context of {context}"
                if count
                else f"input '{self._names[0]}' has no tokens"
            )
        if scored is not None and operator.index(scored) < 1:
            raise Error(f"scored is {scored}, expected at least 1")
        for name, array in dropped.items():
            values = array.astype(np.float64).ravel()
            self.model._native.check_dropped(self._dropped.index(name), values, count, self._length)
        try:
            self._append(tokens, count if scored is None else min(operator.index(scored), count))
        except BaseException:  # A bad token or an interrupt may come after some pieces have run.
            self._runner.rewind(self._length)
            raise
        self._length += count

    def _append(self, tokens: NDArray[Any], scored: int) -> None:
        """Runs them in pieces, which give the bits of one run. The last has all that are scored."""
        count = tokens.shape[1]
        piece = count if scored == count else max(self._plan_pieces(scored), scored)
        for end in reversed(range(count, 0, -piece)):
            part = tokens[:, max(end - piece, 0) : end]
            self._runner.resize_text(part.shape[1], scored)
            self._set(0, part)
            self._runner.invoke()

    def _plan_pieces(self, scored: int) -> int:
        """Plans for the longest at once, since planning again later would copy the cache."""
        if self._piece is None:
            self._piece = self._runner.longest_run(_PIECE) or self.model.inputs[0].shape[1]
            self._runner.resize_text(self._piece, scored)
        return self._piece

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
