"""Times one model in ONNX Runtime, and prints the result as `octavo-bench --json` does.

Inputs and outputs are bound beforehand, and the time of the same call on a model that only copies
one number is subtracted, so Python's overhead is not counted.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from bench.quantize_onnx import random_inputs

WARM_UP_SECONDS = 0.05
OVERHEAD_SECONDS = 0.02
MIN_RUNS = 3


def trivial_model() -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "trivial", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return bytes(model.SerializeToString())


def median_run_us(model: bytes | str, threads: int, seconds: float) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    inputs = random_inputs(session, np.random.default_rng(1))
    binding = session.io_binding()
    for name, values in inputs.items():
        binding.bind_cpu_input(name, values)
    outputs = [onnxruntime.OrtValue.ortvalue_from_numpy(y) for y in session.run(None, inputs)]
    for port, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(port.name, value)
    run, bound, clock = session._sess.run_with_iobinding, binding._iobinding, time.perf_counter_ns
    for length in WARM_UP_SECONDS, seconds:
        durations: list[int] = []
        end = clock()
        deadline = end + int(length * 1e9)
        while end < deadline or len(durations) < MIN_RUNS:
            start = clock()
            run(bound, None)
            end = clock()
            durations.append(end - start)
    return statistics.median(durations) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()

    overhead_us = median_run_us(trivial_model(), 1, OVERHEAD_SECONDS)
    total_us = median_run_us(str(arguments.model), arguments.threads, arguments.seconds)
    if total_us <= overhead_us:
        sys.exit("too fast to tell from an empty model")
    print(json.dumps({"median_us": total_us - overhead_us, "overhead_us": overhead_us}))


if __name__ == "__main__":
    main()
