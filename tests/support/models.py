"""Small models for the tests of the commands."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from command import CommandTest
from onnx_models import Net, sqnr

__all__ = ["CopyingTest", "Net", "edit_tflite", "signature", "sqnr"]


def edit_tflite(path, edit):
    """Changes the file through the objects of TensorFlow Lite's own schema."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def signature(model, key, index, input_names):
    def aliases(names, tensors):
        maps = [schema.TensorMapT() for _ in tensors]
        for alias, name, tensor in zip(maps, names, tensors, strict=True):
            alias.name, alias.tensorIndex = name, tensor
        return maps

    made, subgraph = schema.SignatureDefT(), model.subgraphs[index]
    made.signatureKey, made.subgraphIndex = key, index
    made.inputs = aliases(input_names, subgraph.inputs)
    made.outputs = aliases(["result"], subgraph.outputs)
    return made


class CopyingTest(CommandTest):
    """A model that copies its input shows what was read."""

    def copier(self, *shape, name="y"):
        net = Net()
        net.op("Abs", net.input(*shape))
        net.inputs[0].name = net.nodes[0].input[0] = "x"
        net.nodes[0].name = net.nodes[0].output[0] = name
        net.save(self.folder / "copy.onnx", name)

    def read(self, data, *flags, model="copy.onnx"):
        return self.run_model(model, data, *flags)[0][:, 0]

    def unread(self, message, data, *flags, model="copy.onnx"):
        self.refused(message, "run", model, "--input", data, "-o", "o.npz", *flags)
