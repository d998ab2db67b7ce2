"""Opens a job's model together with its data, since a torch.nn.Module is traced on that."""

import itertools
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from . import _native
from ._batches import Batches, each_batch, is_loader, is_module
from ._data import Data, PathLike, to_samples
from ._model import Model, as_model
from ._native import Error
from ._torch import Tracer


class Module(Protocol):
    """A torch.nn.Module, which is not imported for the sake of a type."""

    training: bool

    def named_modules(self) -> Any: ...


Source: TypeAlias = Model | PathLike | Module


@dataclass(frozen=True)
class Samples:
    native: _native.Data
    batches: Batches | None = None

    def labels(self, model: Model) -> NDArray[Any] | None:
        """Those that came with the batches, if the model is a classifier that they fit."""
        scores = model.outputs[0]
        if self.batches is None or len(scores.shape) != 2 or scores.open_shape[1] is not None:
            return None
        return self.batches.labels(scores.shape[1]) if scores.shape[1] > 1 else None


def _read(data: Any, names: list[str], name: str, *, batched: bool) -> Samples:
    batches = Batches(data, names, name) if batched else None
    return Samples(to_samples(batches or data, name, len(names)), batches)


def open_model(source: Any, **data: Data | None) -> tuple[Model, list[Samples]]:
    """The model, and the samples of each other argument. Each is read once."""
    if not is_module(source):
        model = as_model(source)
        names = [tensor.name for tensor in model.inputs]
        return model, [_read(x, names, key, batched=is_loader(x)) for key, x in data.items()]

    given = {key: each_batch(x, key) for key, x in data.items() if x is not None}
    if not given:
        raise Error("a torch.nn.Module needs samples to be traced on, or octavo.from_torch")
    name = next(iter(given))
    first = next(given[name], None)
    if first is None:
        raise Error(f"{name}: it holds no samples")
    given[name] = itertools.chain([first], given[name])
    tracer = Tracer(source, first, f"{name}[0]")
    samples = [_read(given.get(key), tracer.names, key, batched=key in given) for key in data]
    shapes = [shape for x in samples if x.batches for shape in x.batches.shapes]
    return tracer.convert(tracer.varying_axes(shapes)), samples
