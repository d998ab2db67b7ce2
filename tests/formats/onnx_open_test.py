"""Open axes, counts and branches against ONNX Runtime, each at several extents."""

import json
import unittest

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper
from onnx_models import CORPUS, Net, RefusedError, TestCase, octavo, operators, run, run_oracle

LENGTHS = (2, 7, 64, 131)


def extent(net, x, axis):
    return net.op("Slice", net.op("Shape", x), [axis], [axis + 1])


def attention(net, x):
    """As exporters write it: positions, heads and a causal mask, all from the input's shape."""
    batch, length = extent(net, x, 0), extent(net, x, 1)
    steps = net.op("Range", 0, net.op("Squeeze", length), 1)
    x = net.op("Add", x, net.op("Gather", net.normal(256, 8), steps))
    heads = net.op("Reshape", x, net.op("Concat", batch, length, [2, -1], axis=0))
    heads = net.op("Transpose", heads, perm=[0, 2, 1, 3])
    scores = net.op("MatMul", heads, net.op("Transpose", heads, perm=[0, 1, 3, 2]))
    later = net.op("Greater", steps, net.op("Unsqueeze", steps, [1]))
    weights = net.op("Softmax", net.op("Where", later, -1e9, scores))
    mixed = net.op("Transpose", net.op("MatMul", weights, heads), perm=[0, 2, 1, 3])
    return net.op("Reshape", mixed, net.op("Shape", x))


def halves(net, x):
    half = net.op("Div", extent(net, x, 1), [2])
    return net.op(
        "Concat", net.op("Slice", x, half, [2**62], [1]), net.op("Slice", x, [0], half, [1]), axis=1
    )


def lstm(net, x):
    weights = net.normal(2, 24, 8) / 3, net.normal(2, 24, 6) / 3
    steps = net.op("Transpose", x, perm=[1, 0, 2])
    return net.op("LSTM", steps, *weights, hidden_size=6, direction="bidirectional")


SEQUENCE_MODELS = {
    "attention": attention,
    "halves": halves,
    "lstm": lstm,
    "last step": lambda net, x: net.op("Gather", x, -1, axis=1),
    "mean by hand": lambda net, x: net.op(
        "Div", net.op("ReduceSum", x, [1]), net.op("Cast", extent(net, x, 1), to=TensorProto.FLOAT)
    ),
    "expanded": lambda net, x: net.op(
        "Mul", x, net.op("Expand", net.normal(8), net.op("Shape", x))
    ),
    "filled": lambda net, x: net.op(
        "Concat", x, net.op("ConstantOfShape", net.op("Shape", x)), axis=1
    ),
    "strided": lambda net, x: net.conv(
        net.op("Transpose", x, perm=[0, 2, 1]), 4, 8, 3, strides=[2], pads=[1, 1]
    ),
    "padded to a multiple": lambda net, x: net.op(
        "Pad",
        x,
        net.op(
            "Concat", [0] * 4, net.op("Mod", net.op("Neg", extent(net, x, 1)), [4]), [0], axis=0
        ),
    ),
}


def side(op, *operands):
    port = helper.make_empty_tensor_value_info("y")
    return helper.make_graph([helper.make_node(op, operands, ["y"])], op, [], [port])


class OpenTest(TestCase):
    def convert(self, net, *outputs, suffix=".octavo"):
        converted = self.path.with_suffix(suffix)
        octavo("convert", net.save(self.path, *outputs), "-o", converted)
        return converted

    def assert_same(self, converted, *inputs):
        """Also for empty outputs, and with the shapes that the oracle gives."""
        expected = run_oracle(self.path, inputs)
        for ours, theirs in zip(run(converted, inputs), expected, strict=True):
            self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


class Axes(OpenTest):
    def test_one_file_takes_every_length(self):
        for name, build in SEQUENCE_MODELS.items():
            with self.subTest(name):
                net = Net()
                model = self.convert(net, build(net, net.input(declared=["batch", "length", 8])))
                for length in LENGTHS:
                    self.assert_same(model, net.normal(1, length, 8))

    def test_shape_arithmetic_leaves_no_nodes_and_axes_keep_their_names(self):
        net = Net()
        model = self.convert(net, halves(net, net.input(declared=["batch", "tokens", 8])))
        self.assertEqual(operators(model), ["slice", "slice", "concat"])
        summary = json.loads(octavo("inspect", model, "--json"))
        self.assertEqual([axis["name"] for axis in summary["axes"]], ["batch", "tokens"])
        self.assertEqual(summary["outputs"][0]["open_shape"], ["batch", "tokens", None])

    def test_a_first_axis_that_mixes_and_cannot_stay_open_needs_its_size(self):
        net = Net()
        x = net.input(declared=["steps", 6])
        rows = net.op("Reshape", x, [1, 2, 3])
        with self.assertRaisesRegex(RefusedError, "for a batch, since .* mixes .*=<size>x6"):
            self.convert(net, net.op("Softmax", rows, axis=0))

    def test_a_division_that_restates_a_convolution_is_its_length(self):
        net = Net()
        x = net.input(declared=["batch", 1, "samples"])
        length = net.op("Add", net.op("Div", net.op("Sub", extent(net, x, 2), [10]), [5]), [1])
        frames = net.op("Transpose", net.conv(x, 8, 1, 10, strides=[5]), perm=[0, 2, 1])
        heads = net.op("Reshape", frames, net.op("Concat", [0], length, [-1, 4], axis=0))
        # This one is negative for sounds that the model takes, and must round toward zero.
        other = net.op("Div", net.op("Sub", extent(net, x, 2), [15]), [5])
        model = self.convert(net, heads, length, other)
        summary = json.loads(octavo("inspect", model, "--json"))
        self.assertEqual(summary["outputs"][0]["open_shape"][2:], [None, None])
        for samples in 10, 11, 14, 15, 333:
            self.assert_same(model, net.normal(1, 1, samples))
        with self.assertRaises(RefusedError):
            run(model, [net.normal(1, 1, 9)])

    def test_a_division_rounds_toward_zero_unless_a_window_forbids_the_difference(self):
        def pool(net, x, size=10):
            return net.op("MaxPool", x, kernel_shape=[size], strides=[5])

        def untaken(net, x, _):
            nodes = [
                helper.make_node("MaxPool", [x], ["p"], kernel_shape=[10], strides=[5]),
                helper.make_node("GlobalMaxPool", ["p"], ["y"]),
            ]
            port = helper.make_empty_tensor_value_info("y")
            never = net.op("Greater", net.op("ReduceMax", x, keepdims=0), 100.0)
            pooled = helper.make_graph(nodes, "pooled", [], [port])
            return net.op("If", never, then_branch=pooled, else_branch=side("GlobalMaxPool", x))

        def filled(net, _, quotient):
            shape = net.op("Concat", [1, 1], net.op("Add", quotient, [1]), axis=0)
            return net.conv(net.op("ConstantOfShape", shape), 2, 1, 1)

        others = {
            "no window": lambda net, x, _: net.op("Relu", x),
            "a smaller window": lambda net, x, _: pool(net, x, 5),
            "an unused window": lambda net, x, _: (pool(net, x), net.op("Relu", x))[1],
            "a window for its rank": lambda net, x, _: extent(net, pool(net, x), 1),
            "a window on an untaken side": untaken,
            "a window over the quotient itself": filled,
        }
        for name, other in others.items():
            with self.subTest(name):
                net = Net()
                x = net.input(declared=[1, 1, "samples"])
                quotient = net.op("Div", net.op("Sub", extent(net, x, 2), [10]), [5])
                model = self.convert(net, quotient, other(net, x, quotient))
                for samples in 6, 9, 10, 17:
                    self.assert_same(model, net.normal(1, 1, samples))

    def test_an_encoder_and_decoder_take_any_picture_size(self):
        net = Net()
        x = net.input(declared=["batch", 3, "height", "width"])
        skip = net.op("Relu", net.conv(x, 8, 3, 3, 3, pads=[1] * 4))
        low = net.op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
        low = net.conv(low, 8, 1, 3, 3, group=8, auto_pad="SAME_UPPER")
        high = net.op("Resize", low, "", "", net.op("Shape", skip), mode="linear")
        doubled = net.op("ConvTranspose", low, net.normal(8, 2, 2, 2), strides=[2, 2])
        pooled = net.op("GlobalAveragePool", net.op("Add", skip, high))
        model = self.convert(net, high, doubled, net.op("Flatten", pooled))
        for height, width in (2, 2), (9, 30), (67, 5):
            self.assert_same(model, net.normal(1, 3, height, width))

    def test_an_export_keeps_its_axes_open_in_litert(self):
        for name in "attention", "halves", "last step", "mean by hand", "strided":
            with self.subTest(name):
                net = Net()
                y = SEQUENCE_MODELS[name](net, net.input(declared=["batch", "length", 8]))
                model = self.convert(net, y, suffix=".tflite")
                lite = Interpreter(str(model))
                for length in LENGTHS:
                    x = net.normal(1, length, 8)
                    self.assert_same(model, x)
                    index = lite.get_input_details()[0]["index"]
                    lite.resize_tensor_input(index, x.shape, strict=True)
                    lite.allocate_tensors()
                    lite.set_tensor(index, x)
                    lite.invoke()
                    found = lite.get_tensor(lite.get_output_details()[0]["index"])
                    np.testing.assert_allclose(found, run_oracle(self.path, [x])[0], atol=1e-4)

    def test_an_open_resize_is_exported_only_if_it_agrees_at_every_size(self):
        net = Net()
        x = net.input(declared=[1, 2, "height", "width"])
        with self.assertRaisesRegex(RefusedError, "--input-shape"):
            self.convert(net, net.op("Resize", x, "", "", [1, 2, 64, 64]), suffix=".tflite")
        net = Net()
        x = net.input(declared=[1, 2, "height", "width"])
        model = self.convert(
            net, net.op("Resize", x, "", np.float32([1, 1, 2, 4])), suffix=".tflite"
        )
        self.assert_same(model, net.normal(1, 2, 5, 9))

    def test_a_length_that_the_model_cannot_take_is_named(self):
        net = Net()
        x = net.input(declared=["batch", 8, "length"])
        model = self.convert(net, net.conv(x, 4, 8, 5))
        with self.assertRaisesRegex(RefusedError, "length=3.*Conv_0"):
            run(model, [net.normal(1, 8, 3)])


class Counts(OpenTest):
    def test_non_zero_and_what_it_selects(self):
        net = Net()
        x = net.input(3, 5)
        places = net.op("NonZero", net.op("Greater", x, 0.5))
        chosen = net.op("GatherND", x, net.op("Transpose", places))
        model = self.convert(net, places, net.op("Sqrt", chosen))
        for values in net.normal(3, 5), np.ones((3, 5), np.float32), np.zeros((3, 5), np.float32):
            self.assert_same(model, values)

    def test_suppression(self):
        for centred in 0, 1:
            net = Net()
            boxes, scores = net.input(1, 40, 4), net.input(1, 3, 40)
            limits = [5], np.float32([0.3]), np.float32([0.8])
            kept = net.op("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred)
            picked = net.op("Gather", boxes, net.op("Gather", kept, 2, axis=1), axis=1)
            model = self.convert(net, kept, picked)
            for offset in 0, -1, -9:
                self.assert_same(model, abs(net.normal(1, 40, 4)), net.normal(1, 3, 40) + offset)

    def test_top_k_of_a_count_that_is_an_input(self):
        net = Net()
        x = net.input(2, 9)
        net.inputs.append(helper.make_tensor_value_info("k", TensorProto.INT64, [1]))
        model = self.convert(net, *net.op("TopK", x, "k", outputs=2))
        for count in 1, 4, 9:
            self.assert_same(model, net.normal(2, 9), np.int64([count]))


class Branches(OpenTest):
    def test_a_condition_that_is_an_input(self):
        net = Net()
        x = net.input(2, 3)
        net.inputs.append(helper.make_tensor_value_info("rate", TensorProto.INT64, []))
        is_wide = net.op("Equal", "rate", 16000)
        y = net.op("If", is_wide, then_branch=side("Exp", x), else_branch=side("Neg", x))
        model = self.convert(net, y)
        for rate in 8000, 16000:
            self.assert_same(model, net.values[0], np.array(rate))
        for source in self.path, model:
            self.assertEqual(operators(source, "--fix-input", "rate=16000"), ["exp"])
        with self.assertRaisesRegex(RefusedError, "speed"):
            operators(self.path, "--fix-input", "speed=1")

    def test_sides_whose_extents_may_differ_are_checked_in_the_run(self):
        net = Net()
        x = net.input(declared=["length"])
        positive = net.op("Greater", net.op("ReduceMin", x), 0.0)
        first = side("Slice", x, net.name([0]), net.name([100]))
        model = self.convert(
            net, net.op("If", positive, then_branch=side("Neg", x), else_branch=first)
        )
        for length, value in (7, 1), (7, -1), (100, -1), (101, 1):
            self.assert_same(model, np.full(length, value, np.float32))
        with self.assertRaisesRegex(RefusedError, "at these extents"):
            run(model, [np.full(101, -1, np.float32)])

    def test_the_side_that_is_not_taken_may_fail(self):
        net = Net()
        x = net.input(3)
        net.inputs.append(helper.make_tensor_value_info("at", TensorProto.INT64, [3]))
        is_inside = net.op("Less", net.op("ReduceMax", "at"), 3)
        y = net.op("If", is_inside, then_branch=side("Gather", x, "at"), else_branch=side("Neg", x))
        model = self.convert(net, y)
        for at in [2, 0, 0], [7, 0, 0]:
            self.assert_same(model, net.values[0], np.int64(at))

    @unittest.skipUnless(CORPUS.exists(), "../shared is absent")
    def test_silero_vad_takes_both_sample_rates_with_no_flag(self):
        self.path = CORPUS / "models" / "silero_vad_onnx.onnx"
        net = Net()
        for rate, window in (16000, 576), (8000, 288):
            sound, state = net.normal(1, window) / 4, net.normal(2, 1, 128) / 4
            self.assert_same(self.path, sound, state, np.array(rate))


if __name__ == "__main__":
    unittest.main()
