"""Names the nodes and tensors of PyTorch's ONNX export after the modules that they came from."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "GRU", "LSTM", "MatMul", "RNN")


class _UniqueNames:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = Counter(set(taken))

    def make(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self.make(f"{name}#{self._uses[name]}")


def _origin(node: Any) -> tuple[str, str]:
    """The path of the module that made the node, and the function that this called."""
    scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
    if len(scopes) < 2:
        return "", node.op_type.lower()
    return scopes[-2], re.sub(r"^_+|_\d+$", "", scopes[-1])


def _latest_layers(graph: Any) -> dict[str, tuple[int, tuple[str, str]]]:
    """For each tensor, the place and origin of the last layer that it depends on."""
    latest: dict[str, tuple[int, tuple[str, str]]] = {}
    for place, node in enumerate(graph.all_nodes()):
        layers = [latest[x.name] for x in node.inputs if x is not None and x.name in latest]
        if node.op_type in _LAYERS:
            layers = [(place, _origin(node))]
        if layers:
            latest |= {value.name: max(layers) for value in node.outputs}
    return latest


def optimize_and_name(program: Any, module: Any) -> None:
    """A module without children gives its path to the node that does its work, and to its result.

    Any other node is PATH.FUNCTION, and a repeated name gets a number, as in `block.relu#2`.
    """
    # Where the optimizer folds a batch norm into a layer, it records only the batch norm's module.
    layers = _latest_layers(program.model.graph)
    program.optimize()
    graph = program.model.graph
    origins = {}
    for node in graph.all_nodes():
        layer = layers.get(node.outputs[0].name) if node.op_type in _LAYERS else None
        origins[node] = layer[1] if layer else _origin(node)

    # A parametrization, such as weight norm, is a child that only makes weights.
    leaves = {
        path
        for path, child in module.named_modules(remove_duplicate=False)
        if path and all(name == "parametrizations" for name, _ in child.named_children())
    }
    with_layer = {path for node, (path, _) in origins.items() if node.op_type in _LAYERS}
    ends = {value.name for value in (*graph.inputs, *graph.outputs)}
    node_names, tensor_names = _UniqueNames(), _UniqueNames([*ends, *graph.initializers])
    for node, (path, function) in origins.items():
        readers = [use.node for value in node.outputs for use in value.uses()]
        is_last = node.outputs[0].name in ends or any(origins[x][0] != path for x in readers)
        is_main = node.op_type in _LAYERS if path in with_layer else is_last
        part = f"{path}.{function}".lstrip(".")
        node.name = node_names.make(path if path in leaves and is_main else part)
        for value in node.outputs:
            if value.name and value.name not in ends:
                value.name = tensor_names.make(path if path in leaves and is_last else part)
