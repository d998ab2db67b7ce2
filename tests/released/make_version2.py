"""Wrote the files in version2/, with OCTAVO naming the first build of format version 2.

OCTAVO_BEFORE named a build of commit 20f9e9c, which wrote statistics of version 2. The files stand
for users' files, so they are never written again.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx import helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from onnx_models import Net

FOLDER = Path(__file__).resolve().parent / "version2"


def octavo(*arguments, program="OCTAVO"):
    subprocess.run([os.environ[program], *map(str, arguments)], cwd=FOLDER, check=True)


def encoder(net):
    x = net.op("Transpose", net.input(declared=["batch", "steps", 8]), perm=[0, 2, 1])
    x = net.op("Relu", net.conv(x, 48, 8, 3, pads=[1, 1], strides=[2]))
    x = net.op("Sub", x, net.op("ReduceMean", x, [2]))
    return net.op("Transpose", net.conv(x, 4, 48, 1), perm=[0, 2, 1])


def chooser(net):
    def side(op):
        port = helper.make_empty_tensor_value_info("y")
        return helper.make_graph([helper.make_node(op, ["x0"], ["y"])], op, [], [port])

    x = net.input(declared=["batch", "steps", 8])
    is_positive = net.op("Greater", net.op("ReduceSum", x, keepdims=0), 0.0)
    y = net.op("If", is_positive, then_branch=side("Relu"), else_branch=side("Neg"))
    return net.op("NonZero", net.op("Greater", y, 1.0))


FOLDER.mkdir()
for build in encoder, chooser:
    net = Net()
    net.save(FOLDER / f"{build.__name__}.onnx", build(net))
np.save(FOLDER / "short.npy", net.normal(16, 5, 8))
np.save(FOLDER / "long.npy", net.normal(1, 70, 8))
octavo("quantize", "encoder.onnx", "--calibration=short.npy", "-o", "encoder.octavo")
octavo("convert", "chooser.onnx", "-o", "chooser.octavo")
(FOLDER / "chooser.onnx").unlink()
for name in "encoder", "chooser":
    octavo("run", f"{name}.octavo", "--input=long.npy", "-o", f"{name}.npz")
flags = "encoder.onnx", "--calibration=short.npy"
octavo("calibrate", *flags, "--input-shape=1x5x8", "-o", "fixed.stats", program="OCTAVO_BEFORE")
octavo("calibrate", *flags, "-o", "open.stats")
