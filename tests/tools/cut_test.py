"""--inputs and --outputs, in each format."""

import unittest

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from command import CORPUS, EXAMPLE, MODEL, CommandTest
from models import Net, edit_tflite
from onnx import helper
from onnx_models import run_oracle


class CutTest(CommandTest):
    def ends(self, *arguments):
        found = self.json("inspect", *arguments)
        return [[end["name"] for end in found[side]] for side in ("inputs", "outputs")]

    def assert_gives(self, expected, model, inputs, *flags):
        found = self.run_model(model, [x[None] for x in inputs], *flags)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours[0], theirs, atol=1e-4)


class Onnx(CutTest):
    def values(self, net, *names):
        return run_oracle(net.save(self.folder / "oracle.onnx", *names), net.values)

    def chain(self, length=9):
        net = Net()
        first = net.conv(net.input(1, 3, length, declared=["batch", 3, "time"]), 4, 3, 3)
        second = net.conv(net.op("LeakyRelu", first), 6, 2, 3, group=2)
        return net, first, second, net.op("Tanh", second)

    def test_a_part_between_operators_and_constants_that_are_refused(self):
        net, first, second, last = self.chain()
        given, expected = self.values(net, first, second)
        for node in net.nodes[0], net.nodes[-1]:
            node.domain = "custom"
        net.constants.append(helper.make_tensor("words", onnx.TensorProto.STRING, [1], [b"a"]))
        net.nodes[0].input.append("words")
        net.save(self.folder / "model.onnx", last)
        self.refused("string", "inspect", "model.onnx")
        self.refused("custom.Tanh", "inspect", "model.onnx", "--inputs", first)
        cut = ["--inputs", first, "--outputs", second]
        self.assertEqual(self.ends("model.onnx", *cut), [[first], [second]])
        self.assert_gives([expected], "model.onnx", [given], *cut)
        self.octavo("model.onnx", *cut, "--seconds=0", program="-bench")

        np.save(self.folder / "samples.npy", net.normal(64, 1, 4, 20))
        self.octavo("quantize", "model.onnx", *cut, "--calibration=samples.npy", "-o", "q.octavo")
        self.octavo("verify", "model.onnx", "q.octavo", *cut, "--data=samples.npy")

    def test_the_sources_of_a_new_input_s_shape(self):
        net, _, second, last = self.chain()
        given, expected = self.values(net, second, last)
        path = net.save(self.folder / "model.onnx", last)
        self.assert_gives([expected], path, [given], "--inputs", second)
        net.nodes[0].domain = "custom"
        net.save(path, last)
        self.refused(f"--input-shape {second}=", "inspect", path, "--inputs", second)
        self.assert_gives([expected], path, [given], "--inputs", second, "--input-shape=1x6x5")
        model = onnx.load(path)
        model.graph.value_info.append(helper.make_tensor_value_info(second, 1, [1, 6, "frames"]))
        onnx.save(model, path)
        self.assert_gives([expected], path, [given], "--inputs", second, "--dim=frames=8")

    def test_the_model_s_own_inputs_stay_only_where_their_values_are_read(self):
        net = Net()
        x, gate, idle = (net.input(1, 5, 4, declared=[1, "steps", 4]) for _ in range(3))
        middle = net.op("Add", net.op("Abs", x), idle)
        last = net.op("Mul", net.op("Reshape", middle, net.op("Shape", x)), gate)
        given, expected = self.values(net, middle, last)
        path = net.save(self.folder / "model.onnx", last)
        self.assertEqual(self.ends(path, "--inputs", middle), [[middle, gate], [last]])
        self.assert_gives([expected], path, [given, net.values[1]], "--inputs", middle)
        both = f"{last},{middle}"
        self.assertEqual(self.ends(path, "--outputs", both), [[x, gate, idle], [last, middle]])
        self.assertEqual(self.ends(path, "--outputs", middle), [[x, idle], [middle]])

    def test_a_branch_keeps_what_it_reads(self):
        net = Net()
        outer = net.op("Exp", net.input(2, 3))
        port = [helper.make_empty_tensor_value_info("inner")]
        side = helper.make_graph([helper.make_node("Neg", [outer], ["inner"])], "side", [], port)
        chosen = net.op("If", np.array(True), then_branch=side, else_branch=side)
        path = net.save(self.folder / "model.onnx", net.op("Abs", chosen))
        self.assert_gives([-np.exp(net.values[0])], path, net.values, "--outputs", chosen)

    def test_mistakes_are_named(self):
        net = Net()
        left, right = net.op("Split", net.input(2, 4), axis=1, num_outputs=2, outputs=2)
        total = net.op("Add", left, right)
        last = net.op("Mul", total, 2.0)
        path = net.save(self.folder / "model.onnx", last)
        for message, *flags in [
            (f"no tensor '{total}x'; the nearest is '{total}'", "--outputs", f"{total}x"),
            ("no tensor ''", "--outputs", f"{total},"),
            (f"it reads '{left}' and writes '{total}'", "--inputs", "Add_1"),
            ("is given twice", "--outputs", f"{total},{total}"),
            ("'c0' is stored in the model", "--inputs", "c0"),
            (f"still needed for '{right}'", "--inputs", left),
            (f"no output depends on '{last}'", "--inputs", last, "--outputs", total),
        ]:
            self.refused(message, "inspect", path, *flags)

    def test_statistics_belong_to_one_cut(self):
        net = Net()
        first = net.op("Abs", net.input(1, 4))
        path = net.save(self.folder / "model.onnx", net.op("MatMul", first, net.normal(4, 4)))
        np.save(self.folder / "samples.npy", net.normal(8, 1, 4))
        self.octavo("calibrate", path, "--inputs", first, "--data=samples.npy", "-o", "part.stats")
        self.refused("part.stats", "quantize", path, "--statistics=part.stats", "-o", "q.octavo")

    def test_a_stored_model_gets_axes_for_its_new_inputs(self):
        net = Net()
        x = net.input(1, 9, 4, declared=[1, "steps", 4])
        twice = net.op("Concat", x, x, axis=1)
        middle = net.op("Sin", twice)
        steps = net.op("Shape", x, start=1, end=2)
        last = net.op("Slice", middle, np.int64([0]), steps, np.int64([1]))
        self.octavo("convert", net.save(self.folder / "model.onnx", last), "-o", "model.octavo")
        given, cut = net.normal(1, 7, 4), ["--inputs", twice, "--outputs", middle]
        self.assert_gives([np.sin(given)], "model.octavo", [given], *cut)
        self.refused("input that is cut off", "inspect", "model.octavo", "--inputs", twice)


def tensors_in_litert(path, samples, names):
    interpreter = Interpreter(
        str(path),
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    indices = {tensor["name"]: tensor["index"] for tensor in interpreter.get_tensor_details()}
    for sample in samples:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
        interpreter.invoke()
        yield [interpreter.get_tensor(indices[name]) for name in names]


def results_of(path):
    """The name of each operator's first result."""
    graph = schema.ModelT.InitFromPackedBuf(path.read_bytes()).subgraphs[0]
    return [graph.tensors[op.outputs[0]].name.decode() for op in graph.operators if len(op.outputs)]


class Tflite(CutTest):
    def test_a_part_between_operators_that_are_refused(self):
        names = results_of(MODEL)
        first, last = names[0], names[-2]
        image = np.load(EXAMPLE / "eval.npy")[0].astype(np.float32).reshape(1, 28, 28, 1)
        ((given, expected),) = tensors_in_litert(MODEL, [image], [first, last])

        def spoil(model):
            model.operatorCodes.append(schema.OperatorCodeT())
            model.operatorCodes[-1].builtinCode = schema.BuiltinOperator.CUSTOM
            model.operatorCodes[-1].customCode = "Ours"
            for end in 0, -1:
                model.subgraphs[0].operators[end].opcodeIndex = len(model.operatorCodes) - 1

        edit_tflite(self.write("model.tflite", MODEL.read_bytes()), spoil)
        self.refused("Ours", "inspect", "model.tflite")
        self.octavo("convert", MODEL, "-o", "whole.octavo")
        for model in "model.tflite", "whole.octavo":
            self.assert_gives([expected], model, [given], "--inputs", first, "--outputs", last)

    def test_preprocessing_goes_with_the_input(self):
        self.octavo("convert", MODEL, "--scale=2", "-o", "whole.octavo")
        middle = results_of(MODEL)[0]
        for flag, steps in ("--outputs", "scale=2\n"), ("--inputs", ""):
            found = self.json("inspect", "whole.octavo", flag, middle)
            self.assertEqual(found["preprocessing"], steps)

    def test_preprocessing_goes_with_the_input_of_an_onnx_file(self):
        self.octavo("convert", MODEL, "--scale=2", "-o", "whole.onnx")
        nodes = onnx.load(self.folder / "whole.onnx").graph.node
        middle = next(node.output[0] for node in nodes if node.op_type == "Conv")
        for flag, steps in ("--outputs", "scale=2\n"), ("--inputs", ""):
            found = self.json("inspect", "whole.onnx", flag, middle)
            self.assertEqual(found["preprocessing"], steps)

    @unittest.skipUnless(CORPUS.exists(), "it needs the corpus")
    def test_a_part_keeps_the_state_that_it_reads(self):
        path = CORPUS / "models" / "micro_vad_int8.tflite"
        last = results_of(path)[-4]
        (end,) = self.json("inspect", path)["inputs"]
        frames = np.random.default_rng(1).integers(-128, 128, (12, *end["shape"]), end["type"])
        expected = [x for (x,) in tensors_in_litert(path, frames, [last])]
        self.octavo("convert", path, "-o", "whole.octavo")
        for model in path, "whole.octavo":
            (found,) = self.run_model(model, [frames], "--outputs", last, "--stream")
            np.testing.assert_array_equal(found, expected)


if __name__ == "__main__":
    unittest.main()
