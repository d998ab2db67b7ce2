"""Times one .tflite model in OpenVINO, and prints the result as `octavo-bench --json` does.

Inputs are set beforehand, and the time of the same call on a model of one ReLU is subtracted, so
Python's overhead is not counted.
"""

import argparse
import importlib
import json
import statistics
import sys
import time
from typing import Any

import numpy as np

WARM_UP_SECONDS = 0.05
OVERHEAD_SECONDS = 0.02
MIN_RUNS = 3


def import_openvino() -> Any:
    """With its usage reports turned off: it does without the package that sends them."""
    modules: dict[str, Any] = sys.modules
    modules["openvino_telemetry"] = None
    return importlib.import_module("openvino")


def median_run_us(openvino: Any, model: Any, threads: int, seconds: float) -> float:
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
    generator = np.random.default_rng(1)
    for tensor in request.input_tensors:
        tensor.data[...] = generator.uniform(0, 100, tensor.data.shape)
    infer, clock = request.infer, time.perf_counter_ns
    for length in WARM_UP_SECONDS, seconds:
        durations: list[int] = []
        end = clock()
        deadline = end + int(length * 1e9)
        while end < deadline or len(durations) < MIN_RUNS:
            before = clock()
            infer(share_outputs=True)
            end = clock()
            durations.append(end - before)
    return statistics.median(durations) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()

    openvino = import_openvino()
    value = openvino.opset13.parameter([1], np.float32)
    trivial = openvino.Model([openvino.opset13.relu(value)], [value])
    overhead_us = median_run_us(openvino, trivial, 1, OVERHEAD_SECONDS)
    try:
        model = openvino.Core().read_model(arguments.model)
        model.reshape(
            {port: [max(d.min_length, 1) for d in port.partial_shape] for port in model.inputs}
        )
        total_us = median_run_us(openvino, model, arguments.threads, arguments.seconds)
    except RuntimeError as error:
        sys.exit(" ".join(str(error).split())[-150:])
    if total_us <= overhead_us:
        sys.exit("too fast to tell from an empty model")
    print(json.dumps({"median_us": total_us - overhead_us, "overhead_us": overhead_us}))


if __name__ == "__main__":
    main()
