"""Times one model in LiteRT, and prints the result as `octavo-bench --json` does.

Python's cost per call would distort a model that runs in microseconds. The wheel exports no C
function for `Interpreter::Invoke`, so this calls the binding directly and subtracts the time of the
same call on a model with no operators. That also forgives LiteRT the clock reads and its own fixed
cost per invocation, both of which Octavo's figure includes.

The wheel does export `LiteRtRunCompiledModel`, but ships no headers for it, and an unpinned release
may change its signature. A C++ loop over that function is no faster.
"""

import sys
import time

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from bench import machine, timing


def empty_model() -> bytes:
    """A model whose input is its output."""
    tensor = schema.TensorT()
    tensor.shape = [1]
    graph = schema.SubGraphT()
    graph.tensors, graph.inputs, graph.outputs, graph.operators = [tensor], [0], [0], []
    model = schema.ModelT()
    model.version, model.subgraphs = 3, [graph]
    model.buffers, model.operatorCodes = [schema.BufferT()], []
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def set_inputs(interpreter: Interpreter) -> None:
    generator = np.random.default_rng(timing.SEED)
    for details in interpreter.get_input_details():
        dtype, shape = details["dtype"], details["shape"]
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            values = generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        else:
            values = generator.uniform(-1, 1, shape).astype(dtype)
        interpreter.set_tensor(details["index"], values)


def delegation_caveat(interpreter: Interpreter) -> str:
    """Says what XNNPACK declined, or nothing when it took the whole model.

    LiteRT keeps replaced operators in its list and appends the delegate's nodes after them. So the
    last producer of a tensor is the one that runs, and a walk back from the outputs finds them all.
    """
    producers = {
        int(tensor): node for node in interpreter._get_ops_details() for tensor in node["outputs"]
    }
    executed: dict[int, str] = {}
    pending = [details["index"] for details in interpreter.get_output_details()]
    while pending:
        node = producers.get(int(pending.pop()))
        if node is not None and node["index"] not in executed:
            executed[node["index"]] = node["op_name"]
            pending.extend(node["inputs"])
    declined = [name for name in executed.values() if name != "DELEGATE"]
    if len(declined) == len(executed):
        return "XNNPACK took none of the operators"
    if declined:
        kinds = ", ".join(sorted(set(declined)))
        return f"XNNPACK declined {len(declined)} of the operators ({kinds})"
    return ""


def main() -> None:
    arguments = timing.parse_arguments(__doc__)

    empty = Interpreter(model_content=empty_model(), num_threads=1)
    empty.allocate_tensors()
    set_inputs(empty)
    overhead_us = timing.median_us(empty._interpreter.Invoke, timing.OVERHEAD_SECONDS)
    try:
        resident, start = machine.restart_resident_count(), time.perf_counter_ns()
        interpreter = Interpreter(str(arguments.model), num_threads=arguments.threads)
        interpreter.allocate_tensors()  # XNNPACK is the default delegate.
        loaded = time.perf_counter_ns()
        interpreter.invoke()
        first_us, load_us = (time.perf_counter_ns() - loaded) / 1e3, (loaded - start) / 1e3
        resident = machine.resident_bytes("VmHWM") - resident
        set_inputs(interpreter)
        total_us = timing.median_us(interpreter._interpreter.Invoke, arguments.seconds)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
    caveat = delegation_caveat(interpreter)
    timing.print_result(
        total_us,
        overhead_us,
        load_us=load_us,
        first_us=first_us,
        resident_bytes=resident,
        caveat=caveat,
    )


if __name__ == "__main__":
    main()
