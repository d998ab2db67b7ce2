"""Small seeded models for tasks that plain int8 can fail at, and commands on them."""

import numpy as np
from command import CommandTest
from onnx_models import Net


def dense(net, x, inputs, outputs, gain=1.0, bias=0.0):
    weights = (net.normal(inputs, outputs) * gain / np.sqrt(inputs)).astype(np.float32)
    return net.op("Add", net.op("MatMul", x, weights), np.full(outputs, bias, np.float32))


def trunk(net, x, inputs, width=48):
    hidden = net.op("Relu", dense(net, x, inputs, width))
    return net.op("Relu", dense(net, hidden, width, width))


def spread_db(expected, found):
    expected, found = (x.reshape(-1, x.shape[-1]).astype(np.float64) for x in (expected, found))
    return 10 * np.log10(expected.var(0).mean() / np.mean((expected - found) ** 2))


class TaskTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.net, self.random = Net(), np.random.default_rng(7)

    def normal(self, count):
        return [self.random.normal(size=(count, *x.shape)) for x in self.net.values]

    def prepare(self, *outputs, draw=None, count=256):
        """Saves the model and samples. `draw(count)` gives an array for each input."""
        self.net.save(self.folder / "model.onnx", *outputs)
        for name, size in (("calibration", count), ("fresh", 1000)):
            arrays = (draw or self.normal)(size)
            np.savez(self.folder / f"{name}.npz", **{f"x{i}": x for i, x in enumerate(arrays)})

    def quantize(self, *flags, status=0, out="out.octavo"):
        (self.folder / out).unlink(missing_ok=True)
        arguments = ["model.onnx", "--calibration", "calibration.npz", "-o", out, *flags]
        return self.json("quantize", *arguments, status=status)

    def fresh(self, model="out.octavo", output=0):
        """The float model's results on fresh samples, and the quantized one's."""
        models = ("model.onnx", model)
        return [self.run_model(name, "fresh.npz", "--dequantize")[output] for name in models]

    def types(self, model="out.octavo"):
        return {node["type"] for node in self.json("inspect", model)["nodes"]}
