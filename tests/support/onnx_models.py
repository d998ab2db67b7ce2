"""Runs a model in Octavo and in ONNX Runtime. OCTAVO names the program."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"


class RefusedError(Exception):
    """Octavo stopped with the status for bad input."""


def octavo(*arguments, statuses=(0,)):
    command = [os.environ["OCTAVO"], *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode == 2:
        raise RefusedError(process.stderr.strip())
    assert process.returncode in statuses, (command, process.returncode, process.stderr)
    return process.stdout


def run(path, inputs, *flags):
    """The outputs for one sample."""
    with tempfile.TemporaryDirectory() as folder:
        given, taken = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(given, **{f"input_{i}": np.asarray(x)[None] for i, x in enumerate(inputs)})
        octavo("run", path, "--input", given, "--output", taken, *flags)
        with np.load(taken) as outputs:
            return [outputs[f"output_{i}"][0] for i in range(len(outputs))]


def run_oracle(path, inputs, optimized=False):
    options = onnxruntime.SessionOptions()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(path), options)
    return session.run(None, {p.name: x for p, x in zip(session.get_inputs(), inputs, strict=True)})


def nodes(path, *flags):
    return json.loads(octavo("inspect", path, "--json", *flags))["nodes"]


def operators(path, *flags):
    return [node["op"] for node in nodes(path, *flags)]


def sqnr(expected, found):
    noise = np.sum((expected.astype(np.float64) - found) ** 2)
    return 10 * np.log10(np.sum(expected.astype(np.float64) ** 2) / max(noise, 1e-300))


class Feed:
    """Calibration samples for ONNX Runtime's quantizer."""

    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


class Net:
    """Builds a model: `net.op("Relu", x)` gives the output's name, and arrays become constants."""

    def __init__(self, opset=18):
        self.opset, self.random = opset, np.random.default_rng(1)
        self.nodes, self.constants, self.inputs, self.values = [], [], [], []

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def input(self, *shape, declared=None):
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, 1, declared or shape))
        self.values.append(self.normal(*shape))
        return name

    def name(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def op(self, kind, *operands, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
        node = helper.make_node(kind, list(map(self.name, operands)), names, **attributes)
        node.name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(node)
        return names[0] if outputs == 1 else names

    def conv(self, x, *shape, **attributes):
        weights = self.normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))
        return self.op("Conv", x, weights, self.normal(shape[0]), **attributes)

    def save(self, path, *outputs, **options):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(name, 1) for name in {n.domain for n in self.nodes} - {""}]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path, **options)
        return path


class TestCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "model.onnx"

    def assert_matches(self, path, inputs, *flags, tolerance=2e-5, converted=None):
        found = run(converted or path, inputs, *flags)
        for ours, theirs in zip(found, run_oracle(path, inputs), strict=True):
            self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
            allowed = tolerance * max(1, np.abs(theirs).max())
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=allowed)

    def check(self, net, *outputs):
        """Compares with ONNX Runtime, and gives the operators that Octavo ran."""
        self.assert_matches(net.save(self.path, *outputs), net.values)
        return operators(self.path)
