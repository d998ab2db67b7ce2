"""Writes .tflite files operator by operator, as converters and other tools have."""

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as lite
from ai_edge_litert import schema_py_generated as schema

RESOLVERS = lite.OpResolverType


def make(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


class Tflite:
    """Tensors are their indices."""

    def __init__(self):
        self.graph = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model = make("Model", version=3, subgraphs=[self.graph], operatorCodes=[], metadata=[])
        self.model.buffers = [make("Buffer")]

    def buffer(self, data):
        self.model.buffers.append(make("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, shape, dtype="float32", scale=None, zero_point=0, axis=0):
        index = len(self.graph.tensors)
        tensor = make("Tensor", shape=list(shape), name=f"t{index}")
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        if scale is not None:
            scales = list(np.atleast_1d(scale))
            tensor.quantization = make(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[zero_point] * len(scales),
                quantizedDimension=axis,
            )
        self.graph.tensors.append(tensor)
        return index

    def input(self, *arguments, **options):
        self.graph.inputs.append(self.tensor(*arguments, **options))
        return self.graph.inputs[-1]

    def constant(self, array, *arguments, **options):
        index = self.tensor(array.shape, array.dtype, *arguments, **options)
        self.graph.tensors[index].buffer = self.buffer(array.tobytes())
        return index

    def op(self, name, inputs, *outputs, options=None, version=1):
        """A name that is not a builtin's is a custom operator's, whose options are bytes."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = make("OperatorCode", builtinCode=number, version=version)
        code.deprecatedBuiltinCode = min(number, 127)
        operator = make("Operator", inputs=inputs, outputs=list(outputs))
        operator.opcodeIndex = len(self.model.operatorCodes)
        if number == schema.BuiltinOperator.CUSTOM:
            code.customCode, operator.customOptions = name, list(options or b"")
        elif options is not None:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__[:-1]
            )
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs[0] if len(outputs) == 1 else outputs

    def save(self, path, *outputs):
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def run_litert(path, inputs, resolver=RESOLVERS.AUTO):
    """The outputs for one sample."""
    interpreter = lite.Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(end["index"]) for end in interpreter.get_output_details()]
