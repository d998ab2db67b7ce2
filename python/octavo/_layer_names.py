"""Names the nodes and tensors of PyTorch's ONNX export after the modules that they came from."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "GRU", "LSTM", "MatMul", "RNN")
_DECORATION = re.compile(r"^_+|_\d+$")  # Around the name of a function.


class _UniqueNames:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = Counter(set(taken))

    def make(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else self.make(f"{name}#{self._uses[name]}")


def _origin(node: Any) -> tuple[str, str]:
    """The path of the module that made the node, and the call in it, such as `add_3`."""
    scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
    if len(scopes) < 2:
        return "", f"{node.op_type.lower()}_{id(node)}"
    return scopes[-2], scopes[-1]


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

    Any other call is PATH.FUNCTION, and a repeated name gets a number, as in `block.relu#2`. The
    lesser nodes of a call add their operator, as in `block.linear/Add`.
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
    calls = defaultdict(list)
    for node, origin in origins.items():
        calls[origin].append(node)
    for (path, call), nodes in calls.items():
        function = f"{path}.{re.sub(_DECORATION, '', call)}".lstrip(".")
        main = ([node for node in nodes if node.op_type in _LAYERS] or nodes)[-1]
        readers = [use.node for node in nodes for value in node.outputs for use in value.uses()]
        is_last = nodes[-1].outputs[0].name in ends or any(origins[x][0] != path for x in readers)
        does_work = main.op_type in _LAYERS if path in with_layer else is_last
        name = node_names.make(path if path in leaves and does_work else function)
        for node in nodes:
            node.name = name if node is main else node_names.make(f"{name}/{node.op_type}")
            result = path if path in leaves and is_last else function
            for value in node.outputs:
                if value.name and value.name not in ends:
                    wanted = result if node is nodes[-1] else f"{name}/{node.op_type}"
                    value.name = tensor_names.make(wanted)
