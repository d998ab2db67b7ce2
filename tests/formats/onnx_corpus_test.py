"""The ONNX models of the corpus, quantized and exported. tests/cases runs them as they are."""

import json
import sys
import unittest

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from onnx_models import CORPUS, TestCase, nodes, octavo, operators


def model(name):
    return CORPUS / "models" / f"{name}_onnx.onnx"


def case(name, part):
    return CORPUS / "cases" / f"{name}_onnx.{part}.npz"


class Corpus(TestCase):
    def test_float_models_quantize(self):
        for name, samples in [
            ("mnist_cnn", CORPUS / "data" / "mnist.calibration.npy"),
            ("ultraface", case("ultraface", "inputs")),
        ]:
            for recipe in "int8", "int16":
                with self.subTest(name=name, recipe=recipe):
                    flags = ["--calibration", samples, "--recipe", recipe, "--json"]
                    output = self.folder / "model.octavo"
                    report = json.loads(octavo("quantize", model(name), "-o", output, *flags))
                    print(name, recipe, [round(one["sqnr_db"], 1) for one in report["outputs"]])
                    self.assertTrue(report["passed"])
                    types = {node["type"] for node in nodes(output) if "conv" in node["op"]}
                    self.assertEqual(types, {recipe})

    def test_a_quantized_model_runs_on_integers(self):
        self.assertEqual({node["type"] for node in nodes(model("mnist_cnn_qdq"))}, {"int8"})

    def test_transposes_stay_at_the_edges(self):
        for name, count in ("mnist_cnn", 0), ("mnist_cnn_qdq", 0), ("ultraface", 1):
            self.assertEqual(operators(model(name)).count("transpose"), count, name)

    def test_litert_gives_the_same_results(self):
        for name, tolerance in ("mnist_cnn", 1e-3), ("ultraface", 1e-3), ("mnist_cnn_qdq", 5e-2):
            with self.subTest(name):
                octavo("convert", model(name), "-o", self.folder / "model.tflite")
                litert = Interpreter(str(self.folder / "model.tflite"))
                litert.allocate_tensors()
                expected = np.load(case(name, "expected"))
                for sample, values in enumerate(np.load(case(name, "inputs"))["input_0"]):
                    litert.set_tensor(litert.get_input_details()[0]["index"], values)
                    litert.invoke()
                    for i, port in enumerate(litert.get_output_details()):
                        wanted = expected[f"output_{i}"][sample]
                        allowed = tolerance * max(1, np.abs(wanted).max())
                        found = litert.get_tensor(port["index"])
                        np.testing.assert_allclose(found, wanted, rtol=0, atol=allowed)


if __name__ == "__main__":
    if not CORPUS.is_dir():
        sys.exit(77)  # Skipped.
    unittest.main()
