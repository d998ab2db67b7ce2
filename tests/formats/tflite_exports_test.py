"""An exported .tflite file is right in its runtime. tflite_runtimes_test.py tries many more."""

import unittest

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from command import EXAMPLE, MODEL
from models import Net, edit_tflite, signature
from tflite_exports import MICRO, NETWORKS, SHAPE, ExportingTest, recurrent


class ExportsTest(ExportingTest):
    def export_all(self, cases, *flags):
        return [self.export_network(*case.split("."), *flags) for case in cases.split()]

    def test_litert(self):
        paths = self.export_all(
            "conv.int8 conv.int16 groups.int4 dense.weights transposed.int4 enlarged.int8 "
            "gru.int8 lstm_both.int16 norm.int8 ratio.int8 summed.int16 uint8_conv.float "
            "uint8_depthwise_channels.float ties.float"
        )
        self.check_exports("BUILTIN_REF", paths)

    def test_micro(self):
        paths = self.export_all(
            "dense.int4 enlarged.int16 lookup.int8 gru_after.int8 norm.int8 uint8_depthwise.float "
            "uint8_dense.float gelu.float hard.int8 tiled.int16 joined.int8 shuffled.int8",
            *MICRO,
        )
        images = np.load(EXAMPLE / "eval.npy")[:20]
        model = self.quantized(MODEL, "auto", images)
        self.check_exports("micro", [*paths, self.export("example.auto", model, [images], *MICRO)])

    def pooled_qdq_model(self, scale, zero):
        def rounded(x, step=scale):
            return net.op("DequantizeLinear", net.op("QuantizeLinear", x, step, zero), step, zero)

        net = Net(opset=21)
        x = rounded(net.op("Pad", rounded(net.input(*SHAPE)), np.array([0, 0, 1, 0, 0, 0, 0, 1])))
        pooled = rounded(net.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]))
        shares = rounded(net.op("Softmax", x), scale / 6)
        return net.save(self.folder / "qdq.onnx", pooled, shares), [net.normal(4, *SHAPE)]

    def test_a_qdq_model_is_integer_where_import_kept_floats(self):
        path = self.export("qdq", *self.pooled_qdq_model(0.03, np.int8(-9)))
        types = {node["op"]: node["type"] for node in self.json("inspect", path)["nodes"]}
        self.assertEqual((types["average_pool"], types["softmax"]), ("int8", "int8"))
        self.assertIn(path, self.spelled)
        self.check_exports("BUILTIN_REF", [path])

    def test_int16_with_a_zero_point(self):
        for runtime, flags in ("BUILTIN_REF", ()), ("micro", MICRO):
            path = self.export("qdq", *self.pooled_qdq_model(2e-4, np.uint16(25000)), *flags)
            self.assertEqual(self.run_in(runtime, [path]), [path])
            self.assert_close(path, "source", "out", 1e-3)

    def test_what_micro_lacks_is_named_and_nothing_is_written(self):
        net = Net()
        x = net.input(*SHAPE)
        net.save(self.folder / "net.onnx", net.op("Pow", x, x), net.op("ArgMax", x, axis=1))
        self.octavo("convert", "net.onnx", "-o", "lite.tflite")
        convert = ("convert", "net.onnx", *MICRO, "-o")
        self.refused(
            "TensorFlow Lite Micro cannot express 'ArgMax_1' (arg_max): it has no ARG_MAX to "
            "int64; 'Pow_0' (pow): it has no POW",
            *convert,
            "micro.tflite",
        )
        self.assertFalse((self.folder / "micro.tflite").exists())
        self.refused("takes a .tflite file", *convert, "model.h")
        self.refused("has no plan", "inspect", "net.onnx", *MICRO)
        net = Net()
        net.save(self.folder / "net.onnx", net.op("Relu", net.input(1, 5, declared=(1, "steps"))))
        self.refused("axis 'steps' is open", *convert, "micro.tflite")

    def test_a_signature_and_an_open_batch(self):
        for name, recipe in (("transposed", "int8"), ("dense", "float"), ("gru", "int16")):
            with self.subTest(name):
                source, samples = self.network(name, batch="batch")
                self.octavo("convert", self.quantized(source, recipe, samples), "-o", "m.tflite")
                interpreter = Interpreter(str(self.folder / "m.tflite"))
                self.assertEqual(interpreter.get_input_details()[0]["shape_signature"][0], -1)
                (found,) = interpreter.get_signature_runner("serving_default")(
                    x0=samples[:, 0]
                ).values()
                ours = self.run_model("m.tflite", [samples])[0][:, 0]
                np.testing.assert_allclose(found, ours, atol=0.02 * np.abs(ours).max())

    def test_a_signature_keeps_the_names_of_its_source(self):
        path = self.write("m.tflite", MODEL.read_bytes())
        edit_tflite(
            path, lambda m: setattr(m, "signatureDefs", [signature(m, "see", 0, ["picture"])])
        )
        self.octavo("convert", path, "-o", "again.tflite")
        self.assertEqual(
            Interpreter(str(self.folder / "again.tflite")).get_signature_list(),
            {"see": {"inputs": ["picture"], "outputs": ["result"]}},
        )

    def test_quantize_verifies_the_nodes_that_it_writes(self):
        net = Net()
        steps = recurrent("GRU", 3)(net, net.input(*SHAPE))
        net.save(self.folder / "net.onnx", net.op("LayerNormalization", steps, net.normal(10)))
        np.save(self.folder / "x.npy", net.normal(32, *SHAPE))
        data = ("--calibration", "x.npy", "--data", "x.npy")
        made = self.json("quantize", "net.onnx", *data, *MICRO, "-o", "m.tflite")
        self.assertEqual(made["integer_share"], 1)
        again = self.json("verify", "net.onnx", "m.tflite", "--data", "x.npy")
        self.assertAlmostEqual(made["outputs"][0]["sqnr_db"], again["outputs"][0]["sqnr_db"], 2)

        flags = (*data, "--io", "int8", "-o", "bytes.tflite")
        self.assertIn("--allow-float", self.octavo("quantize", "net.onnx", *flags, status=1).stderr)
        self.octavo(
            "quantize", "net.onnx", *data, "--recipe", "int8", "--min-sqnr", 20, "-o", "m.octavo"
        )
        warning = self.octavo("convert", "m.octavo", "-o", "m.tflite").stderr
        self.assertIn("no exact kernel for node 'GRU_2' and 1 more (gru)", warning)

    def test_a_quotient_by_zero_saturates(self):
        net = Net()
        x = net.input(1, 6)
        source = net.save(
            self.folder / "net.onnx",
            net.op("Div", x, net.op("Relu", net.op("Mul", x, net.op("Abs", x)))),
        )
        model = self.quantized(
            source,
            "int8",
            net.random.uniform(1, 2, (8, 1, 6)),
            "--set",
            "input_range=-2,2",
            "--io",
            "int8",
        )
        path = self.export("quotient.int8", model, [np.int8([[[-128, -60, -1, 0, 60, 127]]])])
        self.check_exports("BUILTIN_REF", [path])
        self.assertEqual(list(self.results(path, "out")[0][2:4]), [-128, 127])  # 0 / 0, and x / 0.

    def test_a_sum_with_too_fine_a_scale_is_refused(self):
        net = Net()
        source = net.save(self.folder / "net.onnx", NETWORKS["nothing"](net, net.input(*SHAPE)))
        flags = ["--set", "input_range=-1,1", "--set", "range=-1e-9,1e-9", "--min-sqnr=-200"]
        self.refused("scale is too fine", "quantize", source, *flags, "-o", "model.tflite")


if __name__ == "__main__":
    unittest.main()
