"""Wrote the files in version1/, with OCTAVO naming a build of commit a045568.

It records how they were made. They stand for users' files, so they are never written again.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from onnx_models import CORPUS, Net

FOLDER = Path(__file__).resolve().parent / "version1"
RECIPES = ("int8", "int16", "int4", "dynamic", "weights", "auto")


def octavo(*arguments):
    subprocess.run([os.environ["OCTAVO"], *map(str, arguments)], cwd=FOLDER, check=True)


def cnn(net):
    x = net.op("Relu", net.conv(net.input(1, 3, 7, 7), 8, 3, 3, 3, pads=[1] * 4))
    x = net.op("Add", x, net.conv(x, 8, 1, 3, 3, pads=[1] * 4, group=8))
    x = net.op("Resize", x, "", "", np.array([1, 8, 23, 23]), mode="linear")
    x = net.op("MaxPool", net.op("HardSwish", x), kernel_shape=[8, 8], strides=[7, 7])
    return [net.op("Softmax", net.op("MatMul", net.op("Flatten", x), net.normal(72, 5) / 16))]


def recurrent(net):
    x = net.input(6, 1, 4)
    for kind, gates, width in (("LSTM", 4, 4), ("GRU", 3, 8)):
        weights = (net.normal(1, gates * 8, size) / 2 for size in (width, 8))
        x = net.op("Squeeze", net.op(kind, x, *weights, hidden_size=8), np.array([1]))
    return [x]


def ties(net):
    x = net.input(1, 1, 14, 14)
    zero = np.int8(0)
    fine = net.op("DequantizeLinear", net.op("QuantizeLinear", x, 0.25, zero), 0.25, zero)
    nearest = net.op("Resize", x, "", "", np.array([1, 1, 13, 45]), mode="nearest")
    return [net.op("QuantizeLinear", fine, 0.5, zero), nearest]


def keep(name, source):
    octavo("run", f"{name}.octavo", "--input", f"{source}.npy", "-o", f"{name}.npz")


def fingerprint(model, flags):
    """The number that statistics of this model hold."""
    data = CORPUS / "cases" / f"{model.stem}.inputs.npz"
    octavo("calibrate", model, "--data", data, "-o", "probe.stats", *flags)
    stored = (FOLDER / "probe.stats").read_bytes()
    (FOLDER / "probe.stats").unlink()

    def number(at, size, signed=False):
        return int.from_bytes(stored[at : at + size], "little", signed=signed)

    table = number(0, 4)
    return number(table + number(table - number(table, 4, signed=True) + 6, 2), 8)


def main():
    for build in (cnn, recurrent, ties):
        net, source = Net(), build.__name__
        net.save(FOLDER / f"{source}.onnx", *build(net))
        samples = net.normal(4, *net.values[0].shape)
        np.save(FOLDER / f"{source}.npy", np.round(samples * 8) / 8 if build is ties else samples)
        octavo("convert", f"{source}.onnx", "-o", f"{source}_float.octavo")
        keep(f"{source}_float", source)
        if build is not recurrent:
            data = ("--data", f"{source}.npy")
            octavo("calibrate", f"{source}.onnx", *data, "-o", f"{source}.stats")
        for recipe in {cnn: RECIPES, recurrent: RECIPES[:2], ties: ()}[build]:
            limit = 48 if recipe == "auto" else 0
            flags = ("--calibration", f"{source}.npy", "--recipe", recipe, "--min-sqnr", limit)
            octavo("quantize", f"{source}.onnx", *flags, "-o", f"{source}_{recipe}.octavo")
            keep(f"{source}_{recipe}", source)
    octavo("convert", "cnn_int8.octavo", "-o", "cnn.h")
    octavo("convert", "cnn_weights.octavo", "-o", "cnn.tflite")
    octavo("verify", "cnn.onnx", "cnn_int8.octavo", "--data", "cnn.npy", "--report", "cnn.html")
    models = sorted((CORPUS / "models").glob("*_float*")) + sorted(CORPUS.glob("models/*.onnx"))
    shapes = {"silero_vad_onnx": ["--input-shape=input=1x576"]}
    lines = (f"{m.name} {fingerprint(m, shapes.get(m.stem, []))}\n" for m in models)
    (FOLDER / "fingerprints.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
