"""Converts a torch.nn.Module, through PyTorch's ONNX exporter."""

import contextlib
import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ._batches import input_choices, split
from ._layer_names import optimize_and_name
from ._model import Model
from ._native import Error

OpenAxes: TypeAlias = Mapping[str, Mapping[int, str]]


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    import torch

    modes = [(child, child.training) for child in module.modules()]
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        for child, training in modes:
            child.training = training


def _first_line(error: BaseException) -> str:
    while error.__cause__ is not None:  # The exporter's own message is a page of general advice.
        error = error.__cause__
    return f"{type(error).__name__}: " + str(error).strip().partition("\n")[0]


class Tracer:
    """A module, and the parameters of its `forward` that a batch feeds."""

    def __init__(self, module: Any, batch: Any, name: str) -> None:
        self._module, self._title = module, type(module).__name__
        # An item of a tuple is a target, unless the module can run with it as an argument. At any
        # one batch size a vector of labels may happen to broadcast.
        choices = input_choices(module, batch)
        for counts, self.names in itertools.product([(1, 2, 3), (1,)], choices):
            self._values, _ = split(batch, self.names, name)
            try:
                with _evaluating(module):
                    for arguments, keywords in map(self._example, counts):
                        self._result = module(*arguments, **keywords)
                return
            except Exception as error:
                failure = error
        raise Error(f"{name}: {self._title} fails on it: {_first_line(failure)}") from failure

    def _example(self, count: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments that hold the batch's first sample that many times."""
        import torch

        device = next((p.device for p in self._module.parameters()), None)
        tensors = [torch.as_tensor(value, device=device).detach()[:1] for value in self._values]
        tensors = [torch.cat([tensor] * count).contiguous() for tensor in tensors]
        parameters = inspect.signature(self._module.forward).parameters.values()
        if any(p.kind in (p.VAR_POSITIONAL, p.POSITIONAL_ONLY) for p in parameters):
            return tuple(tensors), {}
        return (), dict(zip(self.names, tensors, strict=True))

    def _output_names(self) -> list[str]:
        from torch import is_tensor
        from torch.utils._pytree import tree_leaves

        if isinstance(self._result, Mapping) and all(map(is_tensor, self._result.values())):
            names = [str(key) for key in self._result]
        else:
            count = sum(map(is_tensor, tree_leaves(self._result)))
            names = ["output"] if count == 1 else [f"output_{i}" for i in range(count)]
        return [f"{name}_output" if name in self.names else name for name in names]

    def _export(self, open_axes: OpenAxes, count: int) -> Any:
        import torch

        arguments, keywords = self._example(count)
        shapes = torch.export.ShapesCollection()
        for name, tensor in zip(self.names, arguments or keywords.values(), strict=True):
            shapes[tensor] = dict.fromkeys(open_axes.get(name, {}), torch.export.Dim.AUTO)
        program = torch.onnx.export(
            self._module,
            arguments,
            kwargs=keywords,
            input_names=self.names,
            output_names=self._output_names(),
            dynamic_shapes=shapes.dynamic_shapes(self._module, arguments, keywords),
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        optimize_and_name(program, self._module)
        proto = program.model_proto
        for port in proto.graph.input:
            for axis, name in open_axes.get(port.name, {}).items():
                dimension = port.type.tensor_type.shape.dim[axis]
                if not dimension.dim_param:
                    raise Error(f"it fixes axis {axis} of '{port.name}' at {dimension.dim_value}")
                dimension.dim_param = name
        return proto

    def convert(self, open_axes: OpenAxes, context: int | None = None) -> Model:
        """The first axis stays open too, if the module allows."""
        for name, axes in open_axes.items():
            rank = self._values[self.names.index(name)].ndim if name in self.names else 0
            if not all(0 <= axis < rank for axis in axes):
                raise Error(f"open_axes: the inputs {self.names} lack {name!r} or its {[*axes]}")
        batched = {name: {0: "batch", **open_axes.get(name, {})} for name in self.names}
        with _evaluating(self._module):
            for chosen, count in (batched, 2), (open_axes, 1):  # Tracing fixes an extent of 1.
                try:
                    contents = self._export(chosen, count).SerializeToString()
                    break
                except Exception as error:
                    failure = error
            else:
                message = f"{self._title}: PyTorch cannot export it: {_first_line(failure)}"
                raise Error(message) from failure
        return Model(contents, self._title, [], context=context)

    def varying_axes(self, shapes: Sequence[Sequence[tuple[int, ...]]]) -> OpenAxes:
        """From the inputs' shapes in each batch. Axes that change together are one."""
        found: dict[str, dict[int, str]] = {}
        known: dict[tuple[tuple[int, ...], ...], str] = {}
        for index, name in enumerate(self.names):
            for axis in range(1, self._values[index].ndim):
                extents = tuple(batch[index][axis : axis + 1] for batch in shapes)
                if len(set(extents)) > 1:
                    found.setdefault(name, {})[axis] = known.setdefault(extents, f"{name}_{axis}")
        return found


def from_torch(
    module: Any, example: Any, *, open_axes: OpenAxes | None = None, context: int | None = None
) -> Model:
    """Converts a torch.nn.Module, as it computes in eval mode.

    `example` is one batch, as a DataLoader gives it. Its first axis stays open, and so do those in
    `open_axes`, such as {"input_ids": {1: "sequence"}}. `context` is as for `load`.
    """
    return Tracer(module, example, "example").convert(open_axes or {}, context)
