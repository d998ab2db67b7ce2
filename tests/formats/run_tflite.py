"""run_tflite.py RUNTIME MODEL...: runs .tflite files in whichever runtime this Python has.

It reads the samples in MODEL.in.npz, and writes MODEL.out.npz unless the runtime refuses the model.
RUNTIME is "micro" for TensorFlow Lite Micro, or else the name of a TensorFlow Lite resolver. State
carries over from sample to sample if the file's name has "stream" in it.
"""

import importlib.util
import os
import sys
import traceback
from pathlib import Path

import numpy as np

RUNTIME = sys.argv[1]
if RUNTIME == "micro":
    from tflite_micro.python.tflite_micro import runtime
elif importlib.util.find_spec("tflite_runtime"):
    from tflite_runtime import interpreter as lite
else:
    from ai_edge_litert import interpreter as lite


def open_micro(path, output_count):
    interpreter = runtime.Interpreter.from_file(path, arena_size=64 << 20)

    def run_one(sample):
        for i, value in enumerate(sample):
            detail = interpreter.get_input_details(i)
            interpreter.set_input(value.reshape(detail["shape"]).astype(detail["dtype"]), i)
        interpreter.invoke()
        return [interpreter.get_output(i).copy() for i in range(output_count)]

    return run_one


def open_lite(path, output_count):
    interpreter = lite.Interpreter(path, experimental_op_resolver_type=lite.OpResolverType[RUNTIME])
    interpreter.allocate_tensors()

    def run_one(sample):
        for i, detail in enumerate(interpreter.get_input_details()):
            value = sample[i].reshape(detail["shape"]).astype(detail["dtype"])
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        ends = interpreter.get_output_details()
        return [interpreter.get_tensor(ends[i]["index"]) for i in range(output_count)]

    return run_one


def run(path):
    output_count = len(np.load(f"{path}.ours.npz"))
    results, run_one = [], None
    for sample in zip(*np.load(f"{path}.in.npz").values(), strict=True):
        if run_one is None or "stream" not in Path(path).name:
            run_one = (open_micro if RUNTIME == "micro" else open_lite)(path, output_count)
        results.append(run_one(sample))
    np.savez(f"{path}.out.npz", *map(np.stack, zip(*results, strict=True)))


for model in sys.argv[2:]:
    if os.fork() == 0:  # Some kernels refuse by aborting.
        print(model, file=sys.stderr, flush=True)
        try:
            run(model)
        except Exception:
            traceback.print_exc()
        os._exit(0)
    os.wait()
