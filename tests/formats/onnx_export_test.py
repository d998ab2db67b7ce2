"""Exported .onnx files in ONNX Runtime. onnx_export_recipes_test.py has every combination."""

import json
import unittest

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx_exports import Export, count_operators, load_arrays
from onnx_models import ROOT, Net, RefusedError, TestCase, nodes, octavo, run, run_oracle, sqnr
from onnx_open_test import SEQUENCE_MODELS, side

EXAMPLE = ROOT / "examples" / "fashion_mnist"
IMAGE = (1, 4, 9, 9)


def dense(net, x, inputs, outputs):
    weights = net.normal(inputs, outputs) / np.float32(np.sqrt(inputs))
    return net.op("Add", net.op("MatMul", x, weights), net.normal(outputs) / 4)


def residual(net, x):
    skip = net.op("Relu", net.conv(x, 8, 4, 3, 3, pads=[1] * 4))
    y = net.op("Clip", net.conv(skip, 8, 1, 3, 3, group=8, pads=[1] * 4), 0.0, 6.0)
    y = net.op("Add", net.conv(y, 8, 8, 1, 1), skip)
    y = net.op("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2])
    return dense(net, net.op("Relu", dense(net, net.op("Flatten", y), 128, 32)), 32, 32)


def decoder(net, x):
    y = net.op("Relu", net.conv(x, 6, 2, 3, 3, group=2, strides=[2, 2]))
    weights, bias = net.normal(6, 2, 3, 3) / 4, net.normal(4)
    y = net.op("ConvTranspose", y, weights, bias, group=2, strides=[2, 2])
    y = net.op("Concat", net.op("Tanh", y), x, axis=1)
    return net.conv(y, 5, 8, 3, 2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 2])


def recurrent(kind, gates, **options):
    def build(net, x):
        weights = [net.normal(2, gates * 6, size) / 3 for size in (9, 6)]
        steps = net.op("Reshape", x, [12, 3, 9])
        biases = net.normal(2, gates * 12) / 4
        return net.op(
            kind, steps, *weights, biases, hidden_size=6, direction="bidirectional", **options
        )

    return build


def encoder(net, x):
    x = dense(net, net.op("Reshape", x, [1, 36, 9]), 9, 16)

    def heads(order):
        split = net.op("Reshape", dense(net, x, 16, 16), [1, 36, 2, 8])
        return net.op("Transpose", split, perm=order)

    scores = net.op("Mul", net.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 0.35)
    mixed = net.op("MatMul", net.op("Softmax", scores), heads([0, 2, 1, 3]))
    mixed = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, 36, 16])
    y = net.op("LayerNormalization", net.op("Add", x, mixed), net.normal(16), net.normal(16))
    return dense(net, net.op("Gelu", dense(net, y, 16, 32)), 32, 16)


NETWORKS = {
    "residual": residual,
    "decoder": decoder,
    "lstm": recurrent("LSTM", 4),
    "gru": recurrent("GRU", 3, linear_before_reset=1),
    "encoder": encoder,
}


def ports(path):
    graph = onnx.load(path).graph
    return [
        (port.name, kind.elem_type, [dim.dim_param or dim.dim_value for dim in kind.shape.dim])
        for port in (*graph.input, *graph.output)
        for kind in [port.type.tensor_type]
    ]


def weight_types(path):
    tensors = onnx.load(path).graph.initializer
    return {tensor.data_type for tensor in tensors if np.prod(tensor.dims) > 64}


class ExportTest(TestCase):
    def convert(self, source, *flags, signed=False):
        octavo("convert", source, *flags, "-o", self.folder / "export.onnx")
        return Export(self.folder / "export.onnx", switches=["x64quantprecision"] if signed else [])

    def results(self, model, *flags):
        output = self.folder / "out.npz"
        octavo("run", model, "--input", self.folder / "fresh.npy", "--output", output, *flags)
        return load_arrays(output, "output")[0]

    def save(self, build, shape=IMAGE):
        net = Net(20)
        net.save(self.path, build(net, net.input(*shape)))
        np.save(self.folder / "calibration.npy", net.normal(64, *shape))
        self.fresh = net.normal(64, *shape)
        np.save(self.folder / "fresh.npy", self.fresh)
        self.expected = self.results(self.path)

    def quantize(self, *flags, samples="calibration.npy"):
        model = self.folder / "model.octavo"
        model.unlink(missing_ok=True)
        flags = ["--calibration", self.folder / samples, *flags, "-o", model]
        octavo("quantize", self.path, *flags, statuses=(0, 1))
        return model

    def check_quantized(self, *flags):
        """The export is as near to float as the model, in ONNX Runtime and when it is read back."""
        model = self.quantize(*flags)
        export = self.convert(model, signed=not {"symmetric", "symmetric=true"}.isdisjoint(flags))
        least = min(sqnr(self.expected, self.results(model)) - 1, 100)
        self.assertGreater(sqnr(self.expected, export.run_all([self.fresh])[0]), least)
        self.assertGreater(sqnr(self.expected, self.results(export.path)), least)
        return export


class Quantized(ExportTest):
    def test_layers_run_on_integer_kernels(self):
        for name, recipe, count in [
            ("residual", "int8", 5),
            ("residual", "int4", 5),
            ("decoder", "int8", 3),
            ("decoder", "auto", 3),
        ]:
            with self.subTest(name=name, recipe=recipe):
                self.save(NETWORKS[name])
                export = self.check_quantized("--recipe", recipe)
                self.assertEqual(export.layers(), (count, 0))
                if recipe == "int4":
                    self.assertEqual(weight_types(export.path), {TensorProto.INT4})

    def test_other_nodes_and_recipes(self):
        for name, recipe in ("lstm", "int8"), ("gru", "int16"), ("encoder", "auto"):
            with self.subTest(name=name, recipe=recipe):
                self.save(NETWORKS[name])
                self.check_quantized("--recipe", recipe)

    def test_ignored_layers_stay_in_float(self):
        self.save(residual)
        export = self.check_quantized("--recipe", "int8", "--set", "ignore=Conv_4,MatMul_8")
        self.assertEqual(export.layers(), (3, 2))

    def test_float_weights_that_are_rearranged_stay_in_float(self):
        self.save(decoder)
        (name,) = (node["name"] for node in nodes(self.path) if node["op"] == "transpose_conv")
        export = self.check_quantized("--recipe", "int8", "--set", f"ignore={name}")
        graph = onnx.load(f"{export.path}.optimized", format="protobuf").graph
        (weights,) = (node.input[1] for node in graph.node if node.op_type == "ConvTranspose")
        types = {tensor.name: tensor.data_type for tensor in graph.initializer}
        self.assertEqual(types.get(weights), TensorProto.FLOAT)

    def test_weights_are_signed_only_on_request(self):
        self.save(decoder)
        self.assertEqual(weight_types(self.convert(self.quantize()).path), {TensorProto.UINT8})
        export = self.convert(self.quantize("--set", "signed_weights=true"))
        self.assertEqual(weight_types(export.path), {TensorProto.INT8})
        self.assertEqual(export.layers(), (3, 0))

    def assert_int8_about_zero(self, export):
        graph = onnx.load(export.path).graph
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        zeros = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("Linear")]
        self.assertEqual({(zero.dtype.name, zero.any()) for zero in zeros}, {("int8", False)})

    def test_symmetric_has_only_int8_about_zero(self):
        self.save(lambda net, x: net.op("Softmax", residual(net, net.op("Sigmoid", x))))
        export = self.convert(self.quantize("--recipe", "symmetric"), signed=True)
        self.assertGreater(sqnr(self.expected, export.run_all([self.fresh])[0]), 30)
        self.assertGreater(count_operators(export.path)["QuantizeLinear"], 7)
        self.assert_int8_about_zero(export)

    def test_symmetric_leaves_16_bits_in_float(self):
        def from_a_given_cell(net, x):
            steps = net.op("Reshape", x, [36, 1, 9])
            first = net.op("Slice", steps, [0, 0], [1, 6], [0, 2])
            weights = [net.normal(1, 24, size) / 3 for size in (9, 6)]
            return net.op("LSTM", steps, *weights, "", "", first, first, hidden_size=6)

        self.save(from_a_given_cell)
        self.assert_int8_about_zero(self.check_quantized("--recipe", "symmetric"))
        self.save(residual)
        flags = "--recipe", "int16", "--set", "symmetric=true"
        self.assert_int8_about_zero(self.check_quantized(*flags))

    def test_signed_codes_that_are_moved_as_floats_load(self):
        self.save(lambda net, x: net.op("DepthToSpace", net.conv(x, 8, 4, 3, 3), blocksize=2))
        self.check_quantized("--recipe", "int4", "--set", "symmetric=true")

    def test_integer_inputs_and_outputs_keep_their_codes(self):
        self.save(residual)
        for kind in "int8", "uint8":
            model = self.quantize("--io", kind)
            port = json.loads(octavo("inspect", model, "--json"))["inputs"][0]
            codes = np.round(self.fresh[0] / port["scale"]) + port["zero_point"]
            codes = codes.clip(np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)
            export = self.convert(model)
            found, expected = export.run([codes])[0], run(model, [codes])[0]
            self.assertEqual((found.dtype, export.layers()), (codes.dtype, (5, 0)))
            self.assertLessEqual(np.abs(found.astype(int) - expected).max(), 2)
            notes = export.session.get_modelmeta().custom_metadata_map
            noted = dict(line.split("=") for line in notes["octavo.quantization/x0"].split())
            self.assertEqual(np.float32(noted["scale"]), np.float32(port["scale"]))
            self.assertEqual(int(noted["zero_point"]), port["zero_point"])
            twins = (self.results(path, "--dequantize") for path in (model, export.path))
            self.assertGreater(sqnr(*twins), 35)


class Form(ExportTest):
    def test_a_tflite_model_keeps_its_ports(self):
        source, samples = EXAMPLE / "model.tflite", EXAMPLE / "calibration.npy"
        octavo("quantize", source, "--calibration", samples, "-o", self.path)
        summary = json.loads(octavo("inspect", source, "--json"))
        wanted = summary["inputs"] + summary["outputs"]
        self.assertEqual(ports(self.path), [(port["name"], 1, port["shape"]) for port in wanted])
        export = Export(self.path)
        self.assertEqual(export.layers()[1], 0)
        image = [np.load(samples)[0].reshape(wanted[0]["shape"]).astype(np.float32)]
        np.testing.assert_allclose(export.run(image)[0], run(source, image)[0], atol=0.05)
        types = {node["type"] for node in nodes(self.path) if "conv" in node["op"]}
        self.assertEqual(types, {"int8"})

    def test_channels_first_needs_no_transposes(self):
        self.save(decoder)
        self.assertEqual(count_operators(self.convert(self.path).path)["Transpose"], 1)  # Weights.

    def test_outputs_that_are_inputs_constants_or_each_other(self):
        net = Net()
        x = net.input(2, 3)
        y = net.op("Relu", x)
        outputs = y, net.op("Identity", y), net.op("Identity", x), net.op("Neg", net.normal(2))
        export = self.convert(net.save(self.path, *outputs))
        self.assertEqual([port[0] for port in ports(export.path)], [x, *outputs])
        for pair in zip(export.run(net.values), run_oracle(self.path, net.values), strict=True):
            np.testing.assert_array_equal(*pair)

    def test_metadata_passes_through(self):
        self.save(residual)
        notes = {
            "names": "{0: 'chat',\r\n 1: '猫'}",
            "stride": "",
            "octavo.input_preprocessing/x0": "mean=0.5\n",
            "octavo.label_names/t12_0": "cat\ndog\n",
        }
        source = onnx.load(self.path)
        helper.set_model_props(source, notes)
        onnx.save(source, self.path)
        model = self.quantize("--recipe", "int8")
        self.assertEqual(self.convert(model).session.get_modelmeta().custom_metadata_map, notes)

    def test_only_an_export_is_replaced(self):
        self.save(residual)
        for _ in range(2):
            export = self.convert(self.path)
        with self.assertRaisesRegex(RefusedError, "Octavo did not write it"):
            octavo("convert", export.path, "-o", self.path)

    def test_what_has_no_form_is_named(self):
        with self.assertRaisesRegex(
            RefusedError, r"cannot express .*\(rescale\).*quantize the float"
        ):
            self.convert(ROOT / "tests" / "released" / "version1" / "cnn_dynamic.octavo")
        self.assertFalse((self.folder / "export.onnx").exists())


class OpenShapes(ExportTest):
    def assert_same(self, export, *inputs):
        for ours, theirs in zip(export.run(inputs), run_oracle(self.path, inputs), strict=True):
            self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)

    def test_sequences(self):
        for name, build in SEQUENCE_MODELS.items():
            with self.subTest(name):
                net = Net()
                y = build(net, net.input(declared=["batch", "length", 8]))
                export = self.convert(net.save(self.path, y))
                self.assertEqual(ports(export.path)[0][2], ["batch", "length", 8])
                for shape in (1, 2, 8), (3, 7, 8), (2, 64, 8):
                    self.assert_same(export, net.normal(*shape))
                self.assert_matches(self.path, [net.normal(1, 7, 8)], converted=export.path)

    def test_images(self):
        net = Net()
        x = net.input(declared=["batch", 3, "height", "width"])
        skip = net.op("Relu", net.conv(x, 8, 3, 3, 3, pads=[1] * 4))
        low = net.op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
        low = net.conv(low, 8, 1, 3, 3, group=8, strides=[2, 1], auto_pad="SAME_UPPER")
        high = net.op("Resize", low, "", "", net.op("Shape", skip), mode="linear")
        doubled = net.op("ConvTranspose", low, net.normal(8, 2, 2, 2), strides=[2, 2])
        mean = net.op("AveragePool", skip, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
        export = self.convert(net.save(self.path, high, doubled, mean))
        for height, width in (2, 2), (9, 30), (67, 5):
            self.assert_same(export, net.normal(2, 3, height, width))

    def test_counts(self):
        net = Net()
        x = net.input(3, 5)
        places = net.op("NonZero", net.op("Greater", x, 0.5))
        chosen = net.op("GatherND", x, net.op("Transpose", places))
        export = self.convert(net.save(self.path, places, net.op("Unsqueeze", chosen, [1])))
        for values in net.normal(3, 5), np.zeros((3, 5), np.float32):
            self.assert_same(export, values)

    def test_a_branch_runs_only_its_own_side(self):
        net = Net()
        x = net.input(2, 3)
        net.inputs.append(helper.make_tensor_value_info("row", TensorProto.INT64, []))
        first = net.op("Gather", x, 0)
        sides = {"then_branch": side("Gather", x, "row"), "else_branch": side("Neg", first)}
        export = self.convert(net.save(self.path, net.op("If", net.op("Less", "row", 2), **sides)))
        for row in 1, 5:
            self.assert_same(export, net.values[0], np.array(row))

    def test_extents_that_were_ruled_out_fail(self):
        net = Net()
        x = net.input(declared=[1, "length"])
        is_short = net.op("Equal", net.op("Size", x), 1)
        y = net.op("If", is_short, then_branch=side("Exp", x), else_branch=side("Neg", x))
        export = self.convert(net.save(self.path, y))
        self.assert_same(export, net.normal(1, 4))
        with self.assertRaisesRegex(Exception, "out of data bounds"):
            export.run([net.normal(1, 1)])


if __name__ == "__main__":
    unittest.main()
