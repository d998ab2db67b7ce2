"""Times one .tflite model in OpenVINO, and prints the result as `octavo-bench --json` does.

Inputs are set beforehand, and the time of the same call on a model of one ReLU is subtracted, so
Python's overhead is not counted.
"""

import importlib
import sys
from functools import partial
from typing import Any

import numpy as np

from bench import timing


def import_openvino() -> Any:
    """With its usage reports turned off: it does without the package that sends them."""
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    return importlib.import_module("openvino")


def median_run_us(openvino: Any, model: Any, threads: int, seconds: float) -> float:
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
    generator = np.random.default_rng(timing.SEED)
    for tensor in request.input_tensors:
        tensor.data[...] = generator.uniform(0, 100, tensor.data.shape)
    return timing.median_us(partial(request.infer, share_outputs=True), seconds)


def main() -> None:
    arguments = timing.parse_arguments(__doc__)

    openvino = import_openvino()
    value = openvino.opset13.parameter([1], np.float32)
    trivial = openvino.Model([openvino.opset13.relu(value)], [value])
    overhead_us = median_run_us(openvino, trivial, 1, timing.OVERHEAD_SECONDS)
    try:
        model = openvino.Core().read_model(str(arguments.model))
        model.reshape(
            {port: [max(d.min_length, 1) for d in port.partial_shape] for port in model.inputs}
        )
        total_us = median_run_us(openvino, model, arguments.threads, arguments.seconds)
    except RuntimeError as error:
        sys.exit(" ".join(str(error).split())[-150:])
    timing.print_result(total_us, overhead_us)


if __name__ == "__main__":
    main()
