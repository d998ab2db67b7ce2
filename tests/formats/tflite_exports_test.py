"""An exported .tflite file is right in each runtime that loads it."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from command import EXAMPLE, MODEL, CommandTest
from models import Net

SHAPE = (1, 4, 7, 7)
ROUNDING = 0.02  # Of the largest value: a few 8-bit steps, for kernels that round otherwise.


def uneven(net, *shape):
    """Weights whose output channels, along the first axis, need very different scales."""
    gains = np.geomspace(0.1, 1, shape[0], dtype=np.float32)
    return (net.normal(*shape).T * gains).T / np.float32(np.sqrt(np.prod(shape[1:])))


def dense(net, x):
    return net.op("Gemm", net.op("Flatten", x), uneven(net, 8, 196), net.normal(8) / 9, transB=1)


def resize(size, **options):
    return lambda net, x: net.op("Resize", x, "", "", np.array([1, 4, *size]), **options)


def lookup(net, x):
    rows = net.op("Sub", net.op("ArgMax", x, axis=1), np.array(2))
    return net.op("Gather", net.normal(5, 3), rows)


NETWORKS = {
    "dense": dense,
    "rows": lambda net, x: net.op("MatMul", x, uneven(net, 8, 7).T),
    "conv": lambda net, x: net.op(
        "Relu", net.op("Conv", x, uneven(net, 8, 4, 3, 3), net.normal(8) / 9)
    ),
    "groups": lambda net, x: net.op("Conv", x, uneven(net, 8, 2, 3, 3), group=2),
    "dilated": lambda net, x: net.op("Conv", x, uneven(net, 4, 1, 3, 3), group=4, dilations=[2, 2]),
    "transposed": lambda net, x: net.op(
        "Relu",
        net.op(
            "ConvTranspose",
            x,
            uneven(net, 6, 4, 2, 2).swapaxes(0, 1),
            net.normal(6) / 9,
            strides=[2, 2],
        ),
    ),
    "product": lambda net, x: net.op("MatMul", x, net.op("Softmax", x)),
    "nothing": lambda net, x: net.op("Sub", x, x),
    "cancelled": lambda net, x: net.op(
        "Add", net.op("Add", x, net.op("Neg", x)), net.op("Relu", x)
    ),
    "gated": lambda net, x: net.op("Mul", net.op("Tanh", x), net.op("Sigmoid", x)),
    "pooled": lambda net, x: net.op("GlobalAveragePool", net.op("MaxPool", x, kernel_shape=[2, 2])),
    "doubled": resize((14, 14), mode="linear"),
    "enlarged": resize((45, 23), mode="linear"),
    "nearest": resize((6, 10)),
    "summed": lambda net, x: net.op("ReduceSum", x, np.array([1])),
    "clipped": lambda net, x: net.op("Add", net.op("Clip", x, 0.0, 6.0), x),
    "ties": lambda net, x: net.op(
        "QuantizeLinear", net.op("Round", net.op("Mul", x, 8.0)), 2.0, np.int8(1)
    ),
    "lookup": lookup,
}
RECIPES = ("float", "weights", "int8", "int16", "int4")
INEXPRESSIBLE = {("transposed", "int4"), ("lookup", "int16"), ("summed", "int16")}
OLD_PYTHON = os.environ.get("OCTAVO_OLD_TFLITE_PYTHON")


class ExportsTest(CommandTest):
    def export(self, name, source, recipe, samples):
        """Leaves the samples and Octavo's results beside the file, for run_tflite.py."""
        path = self.folder / f"{name}.{recipe}.tflite"
        np.savez(f"{path}.in.npz", samples)
        if recipe != "float":
            flags = ["--recipe", recipe, "--calibration", f"{path}.in.npz", "--min-sqnr=-200"]
            (self.folder / "model.octavo").unlink(missing_ok=True)
            shows_nothing = name == "nothing"
            self.octavo("quantize", source, *flags, "-o", "model.octavo", status=int(shows_nothing))
            source = "model.octavo"
        self.octavo("convert", source, "-o", path)
        self.octavo("run", source, "--input", f"{path}.in.npz", "-o", f"{path}.ours.npz")
        return path

    def export_networks(self):
        paths = []
        for name, build in NETWORKS.items():
            net = Net()
            source = net.save(self.folder / "net.onnx", build(net, net.input(*SHAPE)))
            samples = net.normal(4, *SHAPE)
            recipes = [recipe for recipe in RECIPES if (name, recipe) not in INEXPRESSIBLE]
            paths += [self.export(name, source, recipe, samples) for recipe in recipes]
        images = np.load(EXAMPLE / "eval.npy")[:20]
        recipes = (*RECIPES, "auto")
        return paths + [self.export("example", MODEL, recipe, images) for recipe in recipes]

    def run_in(self, runtime, paths, python=sys.executable):
        """Octavo's result and the runtime's, by the name of each file that it does not refuse."""
        script = Path(__file__).with_name("run_tflite.py")
        subprocess.run([python, script, runtime, *paths], capture_output=True, check=True)
        results = {}
        for path in paths:
            if (theirs := Path(f"{path}.out.npz")).exists():
                ours = np.load(f"{path}.ours.npz")["output_0"]
                results[path.stem] = ours, np.load(theirs)["arr_0"].reshape(ours.shape)
                theirs.unlink()
        return results

    def assert_close(self, results, integer_tolerance):
        for name, (ours, theirs) in results.items():
            with self.subTest(name):
                tolerance = integer_tolerance if ".int" in name or ".auto" in name else 2e-5
                allowed = tolerance * np.abs(ours).max()
                np.testing.assert_allclose(theirs, ours, rtol=0, atol=allowed)

    def test_litert_and_micro(self):
        paths = self.export_networks()
        read_back = {
            path.stem: (
                np.load(f"{path}.ours.npz")["output_0"],
                *self.run_model(path, f"{path}.in.npz"),
            )
            for path in paths
        }
        self.assert_close(read_back, integer_tolerance=0)

        results = self.run_in("BUILTIN_REF", paths)
        self.assertEqual(set(results), {path.stem for path in paths})
        # Its fully connected layer and sum round otherwise than TensorFlow's and ours.
        dense = [
            name for name in results if name.startswith(("dense", "rows", "summed", "example"))
        ]
        self.assert_close({name: results.pop(name) for name in dense}, integer_tolerance=ROUNDING)
        self.assert_close(results, integer_tolerance=0)

        results = self.run_in("micro", paths)
        self.assertLessEqual(
            {"example.weights", "example.int8", "example.auto", "dense.weights"}, set(results)
        )
        self.assert_close(results, integer_tolerance=ROUNDING)

    def test_a_sum_with_too_fine_a_scale_is_refused(self):
        net = Net()
        source = net.save(self.folder / "net.onnx", NETWORKS["nothing"](net, net.input(*SHAPE)))
        flags = ["--set", "input_range=-1,1", "--set", "range=-1e-9,1e-9", "--min-sqnr=-200"]
        self.refused("scale is too fine", "quantize", source, *flags, "-o", "model.tflite")

    @unittest.skipUnless(OLD_PYTHON, "./dev test --full installs TensorFlow Lite 2.14")
    def test_older_tensorflow_lite(self):
        paths = self.export_networks()
        for resolver in ("BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"):
            results = self.run_in(resolver, paths, OLD_PYTHON)
            self.assertLessEqual({"example.weights", "conv.int8", "conv.int16"}, set(results))
            self.assert_close(results, integer_tolerance=ROUNDING)


if __name__ == "__main__":
    unittest.main()
