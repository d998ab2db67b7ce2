"""Writes a float .tflite file of one fused LSTM with seeded weights. Keras 3 no longer can."""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def write(path: Path, steps: int, features: int, cells: int) -> None:
    generator = np.random.default_rng(0)
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    graph.tensors = []

    def add(*shape: int, constant: bool = False, variable: bool = False) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"tensor{len(graph.tensors)}", list(shape)
        tensor.isVariable = variable
        if constant:
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            values = generator.uniform(-1, 1, shape) / np.sqrt(shape[-1])
            model.buffers[-1].data = values.astype(np.float32).view(np.uint8).ravel()
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    def gates(*shape: int) -> list[int]:
        return [add(*shape, constant=True) for _ in range(4)]

    graph.inputs, graph.outputs = [add(1, steps, features)], [add(1, steps, cells)]
    node, code = schema.OperatorT(), schema.OperatorCodeT()
    node.inputs = [*graph.inputs, *gates(cells, features), *gates(cells, cells), -1, -1, -1]
    node.inputs += [*gates(cells), -1, -1, *(add(1, cells, variable=True) for _ in range(2))]
    node.inputs += [-1] * 4
    node.outputs = graph.outputs
    node.builtinOptionsType = schema.BuiltinOptions.UnidirectionalSequenceLSTMOptions
    node.builtinOptions = schema.UnidirectionalSequenceLSTMOptionsT()
    node.builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.TANH
    code.builtinCode = schema.BuiltinOperator.UNIDIRECTIONAL_SEQUENCE_LSTM
    code.deprecatedBuiltinCode = code.builtinCode
    graph.operators, model.operatorCodes = [node], [code]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
