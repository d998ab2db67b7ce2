"""Takes a model's inputs and labels out of the batches of a PyTorch DataLoader."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data import is_array, to_array
from ._native import Error

TARGETS = ("labels", "label", "targets", "target", "y")


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")  # Whoever has a module has imported it.
    return torch is not None and isinstance(value, torch.nn.Module)


def is_loader(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.utils.data.DataLoader)


def _to_numpy(value: Any, name: str) -> NDArray[Any]:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:  # NumPy has no bfloat16.
            value = value.float()
    return to_array(value, name)


def each_batch(data: Any, name: str) -> Iterator[Any]:
    if is_array(data) or isinstance(data, Mapping):
        return iter([data])
    if isinstance(data, tuple) and data and is_array(data[0]):
        return iter([data])
    if not isinstance(data, Iterable) or isinstance(data, str):
        raise Error(
            f"{name}: a torch.nn.Module needs a DataLoader, tensors or arrays to be traced on; for "
            "other data, convert it with octavo.from_torch first"
        )
    return iter(data)


def _separate(batch: Any) -> tuple[Any, list[Any]]:
    """What holds the inputs, as a mapping or a list, and what comes after that."""
    if not isinstance(batch, list | tuple):
        return batch if isinstance(batch, Mapping) else [batch], []
    if batch and isinstance(batch[0], Mapping | list | tuple):
        return batch[0], list(batch[1:])
    return batch, []


def _input_keys(batch: Mapping[str, Any]) -> list[str]:
    return [key for key, value in batch.items() if key not in TARGETS and is_array(value)]


def split(batch: Any, names: Sequence[str], name: str) -> tuple[list[Any], Any]:
    """The value of each named input, and the batch's target or None."""
    held, rest = _separate(batch)
    if isinstance(held, Mapping):
        rest += [held[key] for key in TARGETS if key in held and key not in names]
        arrays = [held[key] for key in _input_keys(held)]
        if all(key in held for key in names):
            held = [held[key] for key in names]
        elif len(names) == len(arrays) == 1:
            held = arrays
        else:
            raise Error(f"{name}: it has the keys {list(held)}, the model reads {list(names)}")
    if len(held) < len(names):
        raise Error(f"{name}: it has {len(held)} arrays, the model reads {list(names)}")
    return list(held[: len(names)]), next(iter([*held[len(names) :], *rest]), None)


def input_choices(module: Any, batch: Any) -> list[list[str]]:
    """The lists of `forward`'s parameters that the batch may be meant for, the longest first."""
    held, _ = _separate(batch)
    parameters = inspect.signature(module.forward).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    if isinstance(held, Mapping):
        keys = _input_keys(held)
        optional = [p.name for p in named if p.name in keys and p.name not in required]
        return [(required + optional) or keys]
    names = [p.name for p in named] or [f"input_{i}" for i in range(len(held))]
    most = len(required) if named else len(held)
    while most < len(named) and named[most].default is None and names[most] not in TARGETS:
        most += 1
    least = max(len(required), 1)
    return [names[:count] for count in range(max(min(most, len(held)), least), least - 1, -1)]


class Batches:
    """Yields each batch's samples once, and notes their shapes and targets on the way."""

    def __init__(self, batches: Iterable[Any], names: Sequence[str], name: str) -> None:
        self._batches, self._names, self._name = batches, names, name
        self._targets: list[Any] = []
        self.shapes: list[list[tuple[int, ...]]] = []

    def __iter__(self) -> Iterator[tuple[NDArray[Any], ...]]:
        for index, batch in enumerate(self._batches):
            name = f"{self._name}[{index}]"
            values, target = split(batch, self._names, name)
            arrays = [_to_numpy(value, name) for value in values]
            counts = {array.shape[:1] for array in arrays}
            if len(counts) > 1 or () in counts:
                shapes = [list(array.shape) for array in arrays]
                raise Error(f"{name}: its inputs' shapes {shapes} do not start with one batch size")
            self.shapes.append([array.shape for array in arrays])
            is_flat = is_array(target) and {tuple(target.shape)} == counts
            self._targets.append(_to_numpy(target, name) if is_flat else None)
            yield tuple(array[:, None] for array in arrays)

    def labels(self, classes: int) -> NDArray[Any] | None:
        """The targets, if each is the index of a class."""
        if any(x is None or x.dtype.kind not in "iu" for x in self._targets):
            return None
        labels = np.concatenate(self._targets)
        return labels if 0 <= labels.min() <= labels.max() < classes else None
