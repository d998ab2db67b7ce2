"""Times one model in ONNX Runtime, and prints the result as `octavo-bench --json` does.

Inputs and outputs are bound beforehand, and the time of the same call on a model that only copies
one number is subtracted, so Python's overhead is not counted.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from bench import timing
from bench.quantize_onnx import random_inputs


def trivial_model() -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "trivial", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return bytes(model.SerializeToString())


def open_session(model: bytes | str | Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def median_run_us(
    model: bytes | str, threads: int, seconds: float, sample: Path | None = None
) -> float:
    session = open_session(model, threads)
    generator = np.random.default_rng(timing.SEED)
    inputs = dict(np.load(sample)) if sample else random_inputs(session, generator)
    binding = session.io_binding()
    for name, values in inputs.items():
        binding.bind_cpu_input(name, values)
    outputs = [onnxruntime.OrtValue.ortvalue_from_numpy(y) for y in session.run(None, inputs)]
    for port, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(port.name, value)
    run = partial(session._sess.run_with_iobinding, binding._iobinding, None)
    return timing.median_us(run, seconds)


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--input", type=Path, help="an .npz of one sample, in place of seeded ones")
    arguments = parser.parse_args()

    overhead_us = median_run_us(trivial_model(), 1, timing.OVERHEAD_SECONDS)
    total_us = median_run_us(
        str(arguments.model), arguments.threads, arguments.seconds, arguments.input
    )
    timing.print_result(total_us, overhead_us)


if __name__ == "__main__":
    main()
