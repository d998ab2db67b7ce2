"""Writes ONNX's own node tests, with their constants in place, and tiny decoders into a folder."""

import sys
from pathlib import Path

import onnx

sys.path.append(str(Path(__file__).resolve().parents[1] / "formats"))
sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
from decoders import Gpt2, Llama
from onnx_nodes_test import CASES, bind_inputs, listed_operators, necessary_constants, read_tensors

OPERATORS = listed_operators()
for folder in sorted(CASES.iterdir()):
    model = onnx.load(folder / "model.onnx")
    if model.ByteSize() < 8192 and all(node.op_type in OPERATORS for node in model.graph.node):
        tensors = read_tensors(folder, "input", model.graph.input)
        bind_inputs(model.graph, tensors, necessary_constants(model.graph.node[0]))
        onnx.save(model, Path(sys.argv[1], folder.name + ".onnx"))

for family in (Gpt2, Llama):
    for past in (False, True):
        decoder = family(
            12, 8, layers=1, heads=2, key_heads=2, mask=past, positions=past, past=past
        )
        decoder.save(Path(sys.argv[1], f"{family.__name__}-{past}.onnx"))
