"""Small graphs against ONNX Runtime: layout, patterns, quantized models and bad files."""

import itertools
import unittest

import numpy as np
import onnx
from onnx import helper
from onnx_models import (
    Feed,
    Net,
    RefusedError,
    TestCase,
    nodes,
    octavo,
    operators,
    run,
    run_oracle,
    sqnr,
)
from onnxruntime import quantization

DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


def small_cnn(net):
    x = net.op("Relu", net.conv(net.input(1, 3, 12, 10), 8, 3, 3, 3, pads=[1, 1, 1, 1]))
    branch = net.conv(x, 8, 1, 3, 3, group=8, pads=[1, 1, 1, 1])
    gate = net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", branch), 8, 8, 1, 1))
    x = net.op("Add", x, net.op("Mul", branch, gate))
    x = net.op("Concat", x, net.op("LeakyRelu", net.conv(x, 4, 8, 1, 1)), axis=1)
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    return net.op("Gemm", net.op("Flatten", x), net.normal(5, 360) / 16, net.normal(5), transB=1)


class Layout(TestCase):
    def test_a_cnn_keeps_one_transpose(self):
        net = Net()
        found = self.check(net, small_cnn(net))
        self.assertEqual((found[0], found.count("transpose")), ("transpose", 1))
        self.assertIn("Conv_0", [node["name"] for node in nodes(self.path)])

    def test_a_decoder_keeps_them_at_its_edges(self):
        net = Net()
        x = net.conv(net.input(2, 3, 7, 6), 8, 3, 2, 3, auto_pad="SAME_LOWER", strides=[2, 1])
        x = net.op("InstanceNormalization", x, net.normal(8), net.normal(8))
        x = net.op("PRelu", x, net.normal(8, 1, 1))
        x = net.op("Pad", x, [0, 0, 1, 2, 0, 0, 2, -1], mode="reflect")
        a, b = net.op("Split", x, [2, 6], axis=1, outputs=2)
        x = net.op("Resize", net.op("Concat", b, a, axis=1), "", np.float32([1, 1, 1.7, 2]))
        x = net.op("ConvTranspose", x, net.normal(8, 3, 3, 2), group=2, strides=[2, 3])
        x = net.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
        found = self.check(net, net.op("Softmax", x, axis=1))
        self.assertEqual(
            [i for i, op in enumerate(found) if op == "transpose"], [0, len(found) - 1]
        )

    def test_one_dimension_folds_as_two_do(self):
        net = Net()
        x = net.input(1, 4, 20)
        for _ in range(2):
            x = net.conv(x, 4, 2, 3, group=2, dilations=[2], pads=[2, 1])
            statistics = [*(net.normal(4) for _ in range(3)), net.normal(4) ** 2]
            x = net.op("Relu", net.op("BatchNormalization", x, *statistics))
        expected = ["reshape", "transpose", "conv", "conv", "reshape", "transpose"]
        self.assertEqual(self.check(net, x), expected)

    def test_random_chains_of_movement(self):
        for seed in range(60):
            with self.subTest(seed):
                net = Net()
                net.random = np.random.default_rng(seed)
                shape = [int(n) for n in net.random.permutation([1, 2, 3, 4])]
                x = net.input(*shape)
                for _ in range(8):
                    x, shape = self.random_step(net, x, shape)
                self.check(net, x)

    @staticmethod
    def random_step(net, x, shape):
        order = [int(axis) for axis in net.random.permutation(len(shape))]
        axis, kind = order[0], net.random.integers(9)
        if kind < 3:
            return net.op("Transpose", x, perm=order), [shape[i] for i in order]
        if kind < 6:
            rest, shape = int(np.prod(shape)), []
            while len(shape) < 4 and (len(shape) < 1 or net.random.random() < 0.7):
                shape.append(int(net.random.choice([d for d in range(1, 7) if rest % d == 0])))
                rest //= shape[-1]
            return net.op("Reshape", x, [*shape, rest]), [*shape, rest]
        if kind == 6:
            return net.op("Sub", net.normal(*shape[axis:]), x), shape
        if kind == 7 and len(shape) > 2:
            return net.op("ReduceMax", x, [axis], keepdims=0), shape[:axis] + shape[axis + 1 :]
        doubled = [2 * n if i == axis else n for i, n in enumerate(shape)]
        return net.op("Concat", x, net.op("Softmax", x, axis=order[-1]), axis=axis), doubled


class Patterns(TestCase):
    def test_activations(self):
        def gelu(op, x, root=2**0.5):
            return op("Mul", op("Mul", x, op("Add", op("Erf", op("Div", x, root)), 1.0)), 0.5)

        def gelu_tanh(op, x):
            inner = op("Mul", op("Add", x, op("Mul", op("Pow", x, 3.0), 0.044715)), 0.7978845608)
            return op("Mul", op("Mul", 0.5, x), op("Add", 1.0, op("Tanh", inner)))

        def hard_swish(op, x, top=6.0):
            return op("Div", op("Mul", x, op("Clip", op("Add", x, 3.0), 0.0, top)), 6.0)

        forms = [
            ("gelu", gelu),
            ("gelu_tanh", gelu_tanh),
            ("silu", lambda op, x: op("Mul", op("Sigmoid", x), x)),
            ("hard_swish", hard_swish),
            ("hard_swish", lambda op, x: op("Mul", x, op("HardSigmoid", x, alpha=1 / 6))),
            (None, lambda op, x: gelu(op, x, 1.41)),
            (None, lambda op, x: hard_swish(op, x, 6.01)),
            (None, lambda op, x: op("Mul", x, op("HardSigmoid", x))),
        ]
        for i, (name, build) in enumerate(forms):
            with self.subTest(i):
                net = Net()
                found = self.check(net, build(net.op, net.input(3, 50)))
                self.assertTrue(found == [name] if name else len(found) > 1, found)

    def test_layer_norm(self):
        for axes, fused in ([-1], True), ([1, 2], True), ([1], False):
            net = Net()
            x = net.input(2, 5, 6)
            centred = net.op("Sub", x, net.op("ReduceMean", x, axes))
            variance = net.op("ReduceMean", net.op("Pow", centred, 2.0), axes)
            y = net.op("Div", centred, net.op("Sqrt", net.op("Add", variance, 0.01)))
            found = self.check(net, net.op("Add", net.op("Mul", y, net.normal(6)), net.normal(6)))
            self.assertEqual([op for op in found if op != "reshape"] == ["layer_norm"], fused)

    def test_keras_layer_norm(self):
        net = Net()
        x = net.input(4, 6)
        mean = net.op("ReduceMean", x, [1])
        centred = net.op("Sub", x, mean)
        variance = net.op("ReduceMean", net.op("Mul", centred, centred), [1])
        inverse = net.op("Reciprocal", net.op("Sqrt", net.op("Add", variance, 0.001)))
        factor = net.op("Mul", inverse, net.normal(6))
        shift = net.op("Sub", net.normal(6), net.op("Mul", mean, factor))
        found = self.check(net, net.op("Add", net.op("Mul", x, factor), shift))
        self.assertEqual(found, ["layer_norm"])

    def test_masks_hold_whether_or_not_calibration_saw_them(self):
        for form in "add", "where", "infinite":
            net = Net()
            scores, keep = net.op("Mul", net.input(4, 8), 2.0), net.input(1, 8)
            lowest = -np.inf if form == "infinite" else float(np.finfo(np.float32).min)
            if form == "add":
                masked = net.op("Add", scores, net.op("Mul", net.op("Sub", 1.0, keep), lowest))
            else:
                masked = net.op("Where", net.op("Less", keep, 0.5), lowest, scores)
            net.save(self.path, net.op("Softmax", masked))
            samples, quantized = self.folder / "samples.npz", self.folder / "model.octavo"
            flags = np.ones((64, 1, 8), np.float32)
            flags[..., 6:] = form != "infinite"
            np.savez(samples, x0=net.normal(64, 4, 8), x1=flags)
            inputs = [net.values[0], np.float32([[1, 1, 1, 0, 1, 0, 0, 0]])]
            for recipe, least in ("int8", 25), ("int16", 50):
                with self.subTest(form=form, recipe=recipe):
                    flags = ["--calibration", samples, "--recipe", recipe]
                    octavo("quantize", self.path, "-o", quantized, *flags)
                    expected = run_oracle(self.path, inputs)[0]
                    self.assertGreater(sqnr(expected, run(quantized, inputs)[0]), least)


class Recurrent(TestCase):
    def test_each_form_is_one_node_for_each_direction(self):
        forms = [("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})]
        for (kind, attributes), direction in itertools.product(forms, DIRECTIONS):
            with self.subTest(kind=kind, direction=direction, **attributes):
                net, lstm, count = Net(), kind == "LSTM", DIRECTIONS[direction]
                rows = (4 if lstm else 3) * 5
                weights = [net.normal(count, rows, 3), net.normal(count, rows, 5)]
                operands = [net.input(4, 2, 3), *weights, net.normal(count, 2 * rows), ""]
                operands += [net.input(count, 2, 5) for _ in range(2 if lstm else 1)]
                operands += [net.normal(count, 15)] if lstm else []
                options = {"hidden_size": 5, "direction": direction, **attributes}
                outputs = net.op(kind, *operands, outputs=3 if lstm else 2, **options)
                self.assertEqual(self.check(net, *outputs).count(kind.lower()), count)


class Quantized(TestCase):
    def test_onnx_runtimes_models_run_on_integers(self):
        net = Net()
        net.save(self.path, small_cnn(net))
        onnx.save(onnx.shape_inference.infer_shapes(onnx.load(self.path)), self.path)
        samples = [{"x0": net.normal(1, 3, 12, 10)} for _ in range(8)]
        formats, types = quantization.QuantFormat, quantization.QuantType
        for style, activations, weights, per_channel in [
            (formats.QDQ, types.QInt8, types.QInt8, True),
            (formats.QDQ, types.QUInt8, types.QInt8, True),
            (formats.QDQ, types.QUInt8, types.QUInt8, False),
            (formats.QOperator, types.QUInt8, types.QInt8, True),
            (formats.QOperator, types.QUInt8, types.QUInt8, False),
        ]:
            with self.subTest(style=style, activations=activations, weights=weights):
                path = self.folder / "quantized.onnx"
                quantization.quantize_static(
                    self.path,
                    path,
                    Feed(samples),
                    style,
                    per_channel=per_channel,
                    activation_type=activations,
                    weight_type=weights,
                )
                ends = ("quantize", "dequantize")
                found = nodes(path)
                self.assertEqual([n["op"] for n in found if n["op"] in ends], list(ends))
                inner = {n["type"] for n in found[2:-1]}
                self.assertEqual(inner, {"int8"})
                # A step of the output is 1/255 of its range, and roundings differ in each layer.
                self.assert_matches(path, [samples[0]["x0"]], tolerance=0.02)


class Files(TestCase):
    def refused(self, message, *flags):
        with self.assertRaises(RefusedError) as caught:
            operators(self.path, *flags)
        self.assertIn(message, str(caught.exception))
        self.assertIn(self.path.name, str(caught.exception))

    def test_open_dimensions(self):
        net = Net()
        a, b = (net.input(1, 7, declared=["batch", "length"]) for _ in range(2))
        net.save(self.path, net.op("Add", a, b))
        self.assert_matches(self.path, net.values)
        self.assert_matches(self.path, net.values, "--input-shape", "x1=1x7")

    def test_a_branch_on_a_shape_is_inlined(self):
        def branch(op):
            port = helper.make_empty_tensor_value_info("y")
            return helper.make_graph([helper.make_node(op, ["x0"], ["y"])], op, [], [port])

        for length, expected in (3, "exp"), (4, "neg"):
            net = Net()
            condition = net.op("Equal", net.op("Size", net.input(length)), 3)
            y = net.op("If", condition, then_branch=branch("Exp"), else_branch=branch("Neg"))
            self.assertEqual(self.check(net, y), [expected])

    def test_what_is_unsupported_is_named(self):
        net = Net()
        net.save(
            self.path, net.op("Det", net.op("Bernoulli", net.op("Bernoulli", net.input(2, 2))))
        )
        self.refused("unsupported operators: Bernoulli (2 nodes), Det (1 node)")
        net = Net()
        net.save(self.path, net.op("Relu", net.input(2), leak=1))
        self.refused("node 'Relu_0' (Relu): attribute 'leak' is not supported")
        net = Net(opset=6)
        net.save(self.path, net.op("Relu", net.input(2)))
        self.refused("opset 6")

    def test_external_data_stays_inside_the_folder(self):
        self.path = self.folder / "inner" / "model.onnx"
        self.path.parent.mkdir()
        net = Net()
        net.save(self.path, small_cnn(net), save_as_external_data=True, location="weights")
        self.assert_matches(self.path, net.values)
        weights, outside = self.path.parent / "weights", self.folder / "inner_weights"
        outside.write_bytes(weights.read_bytes())
        (self.path.parent / "link").symlink_to(outside)
        (self.path.parent / "short").write_bytes(weights.read_bytes()[:-1])
        model = onnx.load(self.path, load_external_data=False)
        for location, message in [
            ("../inner_weights", "outside the model's folder"),
            (str(outside), "outside the model's folder"),
            ("link", "outside the model's folder"),
            ("absent", "is not a file"),
            ("short", "lacks the 7200 bytes"),
        ]:
            for tensor in model.graph.initializer:
                for entry in tensor.external_data:
                    entry.value = location if entry.key == "location" else entry.value
            self.path.write_bytes(model.SerializeToString())
            self.refused(message)

    def test_damage_never_crashes(self):
        net = Net()
        whole = net.save(self.path, small_cnn(net)).read_bytes()
        self.path.write_bytes(whole[: len(whole) // 2])
        self.refused("cut short")
        structure = whole.index(net.constants[0].raw_data)
        refusals = 0
        for _ in range(200):
            damaged = bytearray(whole)
            damaged[net.random.integers(structure)] = net.random.integers(256)
            self.path.write_bytes(damaged)
            try:
                octavo("inspect", self.path)
            except RefusedError:
                refusals += 1
        self.assertGreater(refusals, 0)


if __name__ == "__main__":
    unittest.main()
