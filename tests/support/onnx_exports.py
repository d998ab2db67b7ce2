"""Runs an exported .onnx file in ONNX Runtime, as a user would, and shows what that made of it."""

import collections

import numpy as np
import onnx
import onnxruntime

FLOAT_LAYERS = {"Conv", "ConvTranspose", "FusedConv", "FusedGemm", "Gemm", "MatMul", "FusedMatMul"}
INTEGER_LAYERS = {"QLinearConv", "QGemm", "QLinearMatMul", "MatMulIntegerToFloat"}


def load_arrays(path, prefix):
    with np.load(path) as stored:
        return [stored[f"{prefix}_{i}"] for i in range(len(stored))]


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def count_operators(path):
    return collections.Counter(node.op_type for node in all_nodes(onnx.load(path).graph))


class Export:
    """A file that passed ONNX's checker, in a session with the default optimizations.

    `switches` are turned on in its configuration. Without one, sums of int8 weights saturate on a
    processor that lacks VNNI.
    """

    def __init__(self, path, check=True, switches=()):
        if check:
            onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        for switch in switches:
            options.add_session_config_entry(f"session.{switch}", "1")
        options.optimized_model_filepath = f"{path}.optimized"
        self.path, self.session = path, onnxruntime.InferenceSession(str(path), options)

    def kernels(self):
        optimized = onnx.load(f"{self.path}.optimized", format="protobuf")
        return collections.Counter(node.op_type for node in all_nodes(optimized.graph))

    def layers(self):
        """How many run in integers, and how many in float."""
        kernels = self.kernels()
        return tuple(sum(kernels[op] for op in kind) for kind in (INTEGER_LAYERS, FLOAT_LAYERS))

    def run(self, inputs):
        names = [port.name for port in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))

    def run_all(self, samples, links=()):
        """Arrays of samples in and out. Each (output, input) of `links` carries over."""
        results = []
        for inputs in map(list, zip(*samples, strict=True)):
            for output, index in links:
                inputs[index] = results[-1][output] if results else np.zeros_like(inputs[index])
            results.append(self.run(inputs))
        return [np.stack(output) for output in zip(*results, strict=True)]
