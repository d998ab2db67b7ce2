"""run_tflite.py RUNTIME MODEL...: runs .tflite files in whichever runtime this Python has.

It reads the samples in MODEL.in.npz, and writes MODEL.out.npz unless the runtime refuses the model.
RUNTIME is "micro" for TensorFlow Lite Micro, or else the name of a TensorFlow Lite resolver.
"""

import importlib.util
import os
import sys

import numpy as np

RUNTIME = sys.argv[1]
if RUNTIME == "micro":
    from tflite_micro.python.tflite_micro import runtime
elif importlib.util.find_spec("tflite_runtime"):
    from tflite_runtime import interpreter as lite
else:
    from ai_edge_litert import interpreter as lite


def run_micro(path, sample, output_count):
    interpreter = runtime.Interpreter.from_file(path, arena_size=64 << 20)
    for i, value in enumerate(sample):
        detail = interpreter.get_input_details(i)
        interpreter.set_input(value.reshape(detail["shape"]).astype(detail["dtype"]), i)
    interpreter.invoke()
    return [interpreter.get_output(i).copy() for i in range(output_count)]


def run_lite(path, sample, output_count):
    interpreter = lite.Interpreter(path, experimental_op_resolver_type=lite.OpResolverType[RUNTIME])
    interpreter.allocate_tensors()
    for i, detail in enumerate(interpreter.get_input_details()):
        value = sample[i].reshape(detail["shape"]).astype(detail["dtype"])
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    ends = interpreter.get_output_details()
    return [interpreter.get_tensor(ends[i]["index"]) for i in range(output_count)]


def run(path):
    inputs = list(np.load(f"{path}.in.npz").values())
    output_count = len(np.load(f"{path}.ours.npz"))
    run_one = run_micro if RUNTIME == "micro" else run_lite
    results = [run_one(path, [x[i] for x in inputs], output_count) for i in range(len(inputs[0]))]
    np.savez(f"{path}.out.npz", *(np.stack([r[i] for r in results]) for i in range(output_count)))


for model in sys.argv[2:]:
    if os.fork() == 0:  # Some kernels refuse by aborting.
        print(model, file=sys.stderr, flush=True)
        run(model)
        os._exit(0)
    os.wait()
