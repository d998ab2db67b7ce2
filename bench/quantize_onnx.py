"""Quantizes a float ONNX model to int8, with ONNX Runtime's quantizer or with Octavo's.

Both calibrate on the same seeded random samples: ranges do not change the speed. A model that is
already quantized is only converted.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

SAMPLES = 4
PER_CHANNEL_OPSET = 13

Inputs = dict[str, NDArray[Any]]


def random_inputs(session: Any, generator: np.random.Generator) -> Inputs:
    """Open dimensions are 1, and integers, which may be indices, are 0."""
    inputs = {}
    for port in session.get_inputs():
        shape = [extent if isinstance(extent, int) else 1 for extent in port.shape]
        kind = port.type.removeprefix("tensor(").removesuffix(")")
        real = generator.uniform(-1, 1, shape).astype(np.float32)
        inputs[port.name] = real if kind == "float" else np.zeros(shape, kind)
    return inputs


class Feed:
    def __init__(self, samples: list[Inputs]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Inputs | None:
        return next(self._samples, None)


def with_onnxruntime(model: Any, samples: list[Inputs], output: Path) -> None:
    """Pre-processed, then QDQ with a scale for each channel.

    Activations are uint8. With its default of int8, it leaves layers beside a branch in float on
    x86, and MobileNetV2 takes twice the time.
    """
    fixed = {tensor.name for tensor in model.graph.initializer}
    for port in [port for port in model.graph.input if port.name in fixed]:
        model.graph.input.remove(port)  # It would not fold a constant that a caller may replace.
    model.ir_version = max(model.ir_version, 7)
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    onnx.save(model, output)
    quantization.quant_pre_process(output, output, skip_symbolic_shape=True)
    quantization.quantize_static(
        output,
        output,
        Feed(samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def with_octavo(program: Path, model: Path, samples: list[Inputs], output: Path) -> None:
    data = output.with_suffix(".npz")
    arrays: dict[str, Any] = {name: np.stack([s[name] for s in samples]) for name in samples[0]}
    np.savez(data, **arrays)
    command = [program, "quantize", model, "--calibration", data, "--recipe", "int8", "-o", output]
    # Status 1 only says that it is inaccurate on these samples.
    if subprocess.run(list(map(str, command))).returncode not in (0, 1):
        sys.exit(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--octavo", type=Path, help="the program to use in place of ONNX Runtime")
    arguments = parser.parse_args()

    model = onnx.load(arguments.model)
    if any(node.op_type.endswith("QuantizeLinear") for node in model.graph.node):
        if arguments.octavo:
            command = [arguments.octavo, "convert", arguments.model, "-o", arguments.output]
            sys.exit(subprocess.run(command).returncode)
        onnx.save(model, arguments.output)
        return
    onnxruntime.set_default_logger_severity(3)
    session, generator = onnxruntime.InferenceSession(arguments.model), np.random.default_rng(1)
    samples = [random_inputs(session, generator) for _ in range(SAMPLES)]
    if arguments.octavo:
        with_octavo(arguments.octavo, arguments.model, samples, arguments.output)
    else:
        with_onnxruntime(model, samples, arguments.output)


if __name__ == "__main__":
    main()
