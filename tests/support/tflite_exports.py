"""Small networks to export as .tflite, and a way to run the files in their runtimes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from command import ROOT, CommandTest
from models import Net

SHAPE = (1, 4, 7, 7)
ROUNDING = 0.02  # Of the largest value: a few 8-bit steps, for kernels that round otherwise.
MICRO = ("--target", "tflite-micro")
CODE_TYPES = ("int8", "uint8", "int16")
RECIPES = ("float", "weights", "int8", "int16", "int4")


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


def recurrent(kind, gates, *, peepholes=False, **options):
    def build(net, x):
        steps = net.op("Transpose", net.op("Reshape", x, np.array([0, 14, 14])), perm=[1, 0, 2])
        ways = 2 if options.get("direction") == "bidirectional" else 1
        shapes = [(gates * 10, 14), (gates * 10, 10), (2 * gates * 10,)]
        operands = [net.normal(ways, *shape) / 3 for shape in shapes]
        operands += ["", "", "", net.normal(ways, 30) / 3] if peepholes else []
        results = net.op(kind, steps, *operands, hidden_size=10, **options)
        return net.op("Transpose", results, perm=[2, 0, 1, 3])

    return build


def unsigned(kind, shape, per_channel=False, **options):
    """A layer between conversions, whose uint8 weights reach 200 steps from their zero point."""

    def round_trip(net, x, scale):
        codes = net.op("QuantizeLinear", x, scale, np.uint8(121))
        return net.op("DequantizeLinear", codes, scale, np.uint8(121))

    def build(net, x):
        count = shape[:1] if per_channel else ()
        scales = (net.random.uniform(0.5, 1, count) / 200 / np.sqrt(shape[1])).astype(np.float32)
        zero_points = net.random.choice([0, 55, 200, 255], count).astype(np.uint8)
        codes = net.random.integers(0, 256, shape, dtype=np.uint8)
        for _ in range(2 if kind == "Conv" else 1):
            x = round_trip(net, net.op("Flatten", x) if kind == "Gemm" else x, 0.05)
            weights = net.op("DequantizeLinear", codes, scales, zero_points, axis=0)
            x = net.op(kind, x, weights, **options)
        return round_trip(net, x, 0.03)

    return build


# Their integer forms have no kernel in TensorFlow Lite.
SPELLED = {
    "gru": recurrent("GRU", 3),
    "gru_after": recurrent("GRU", 3, linear_before_reset=1, direction="reverse"),
    "lstm": recurrent("LSTM", 4),
    "lstm_both": recurrent("LSTM", 4, peepholes=True, direction="bidirectional"),
    "norm": lambda net, x: net.op("LayerNormalization", x, net.normal(7), net.normal(7)),
    "ratio": lambda net, x: net.op("Div", x, net.op("Add", net.op("Abs", x), 0.5)),
}
UNSIGNED = {
    "uint8_conv": unsigned("Conv", (4, 4, 3, 3), pads=[1] * 4),
    "uint8_channels": unsigned("Conv", (4, 2, 3, 3), per_channel=True, group=2),
    "uint8_depthwise": unsigned("Conv", (4, 1, 3, 3), group=4),
    "uint8_depthwise_channels": unsigned("Conv", (4, 1, 2, 3), per_channel=True, group=4),
    "uint8_dense": unsigned("Gemm", (8, 196), transB=1),
    "uint8_transposed": unsigned("ConvTranspose", (4, 6, 2, 2), strides=[2, 2]),
}
# TensorFlow Lite Micro lacks the operators that these would otherwise become.
RESPELLED_FOR_MICRO = {
    "gelu": lambda net, x: net.op("Gelu", net.op("Mul", x, 3.0)),
    "gelu_tanh": lambda net, x: net.op("Gelu", net.op("Mul", x, 3.0), approximate="tanh"),
    "hard": lambda net, x: net.op("Add", net.op("HardSigmoid", x), net.op("Clip", x, -1.0, 1.0)),
    "sign": lambda net, x: net.op("Sign", net.op("Relu", x)),
    "powers": lambda net, x: net.op("Pow", net.op("Pow", net.op("Abs", x), 0.5), 3.0),
    "exp": lambda net, x: net.op("Exp", x),
    "tiled": lambda net, x: net.op("Tile", x, np.array([1, 2, 1, 3])),
    "joined": lambda net, x: net.op("Concat", *[x, net.op("Relu", x)] * 11, x, axis=2),
    "shuffled": lambda net, x: net.op("DepthToSpace", net.conv(x, 8, 4, 1, 1), blocksize=2),
    "picked": lambda net, x: net.op("Gather", x, np.array([5, -1, 0]), axis=2),
}
ALL_NETWORKS = NETWORKS | SPELLED | UNSIGNED | RESPELLED_FOR_MICRO


class ExportingTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.spelled = set()  # The files whose conversion said that they may round otherwise.

    def network(self, name, batch=1):
        """Gives the ONNX file and some samples."""
        net = Net(opset=20)
        result = ALL_NETWORKS[name](net, net.input(*SHAPE, declared=(batch, *SHAPE[1:])))
        return net.save(self.folder / f"{name}.onnx", result), net.normal(4, *SHAPE)

    def quantized(self, source, recipe, samples, *flags):
        if recipe == "float":
            return source
        np.savez(self.folder / "calibration.npz", samples)
        path = self.folder / f"{source.stem}.{recipe}.octavo"
        flags = ["--recipe", recipe, "--calibration", "calibration.npz", "--min-sqnr=-200", *flags]
        path.unlink(missing_ok=True)
        self.octavo("quantize", source, *flags, "-o", path, status=int(source.stem == "nothing"))
        return path

    def export(self, name, source, inputs, *flags):
        """Leaves the samples and Octavo's results on them beside the file, for run_tflite.py."""
        path = self.folder / f"{name}.tflite"
        warned = "stand in" in self.octavo("convert", source, "-o", path, *flags).stderr
        (self.spelled.add if warned else self.spelled.discard)(path)
        np.savez(f"{path}.in.npz", *inputs)
        stream = ["--stream"] * ("stream" in name)
        for model, suffix in ((source, "source"), (path, "ours")):
            self.octavo(
                "run", model, "--input", f"{path}.in.npz", "-o", f"{path}.{suffix}.npz", *stream
            )
        return path

    def export_network(self, name, recipe, *flags):
        source, samples = self.network(name)
        model = self.quantized(source, recipe, samples)
        return self.export(f"{name}.{recipe}", model, [samples], *flags)

    def results(self, path, suffix):
        with np.load(f"{path}.{suffix}.npz") as arrays:
            return [x.astype(np.float64).ravel() for x in arrays.values()]

    def run_in(self, runtime, paths, python=sys.executable):
        """Gives the files that the runtime does not refuse, whose results are then "out"."""
        for path in paths:
            Path(f"{path}.out.npz").unlink(missing_ok=True)
        script = ROOT / "tests" / "formats" / "run_tflite.py"
        subprocess.run([python, script, runtime, *paths], capture_output=True, check=True)
        return [path for path in paths if Path(f"{path}.out.npz").exists()]

    def assert_close(self, path, first, second, tolerance):
        """The tolerance is a share of the largest value."""
        with self.subTest(path.stem, compared=(first, second)):
            for a, b in zip(self.results(path, first), self.results(path, second), strict=True):
                np.testing.assert_allclose(b, a, rtol=0, atol=tolerance * np.abs(a).max())

    def is_integer(self, path):
        return any(node["type"] in CODE_TYPES for node in self.json("inspect", path)["nodes"])

    def check_exports(self, runtime, paths):
        """Each file runs there, and has its source's bits unless something is known to round."""
        ran = self.run_in(runtime, paths)
        self.assertEqual([path.stem for path in paths if path not in ran], [], runtime)
        for path in paths:
            nodes = self.json("inspect", path)["nodes"]
            integer = {node["op"] for node in nodes if node["type"] in CODE_TYPES}
            rounding = ROUNDING if integer or "int" in path.stem else 2e-5
            exact = integer and path not in self.spelled
            self.assert_close(path, "source", "ours", 0 if exact else rounding)
            # These of LiteRT's round otherwise than TensorFlow's and ours.
            exact = (
                exact and runtime != "micro" and not integer & {"fully_connected", "matmul", "sum"}
            )
            self.assert_close(path, "ours", "out", 0 if exact else rounding)
