"""Every one-operator case of both formats, exported as .onnx and run in ONNX Runtime."""

import itertools
import json
import re
import sys
import unittest

import numpy as np
import onnx
from flatbuffers import flexbuffers
from onnx_exports import Export, load_arrays
from onnx_models import CORPUS, RefusedError, TestCase, octavo, run
from onnx_nodes_test import bind_inputs, necessary_constants, one_node_cases, read_tensors
from tflite_models import Tflite

OPERATORS = CORPUS.parent / "operators"
# TensorFlow Lite interpolates these in a table, or steps through them by 10 bits. The export holds
# the exact function.
COARSE = re.compile(r"(softmax|tanh|exp|log|rsqrt|resize_bilinear)\w*_int16")


class Cases(TestCase):
    def export(self, source):
        octavo("convert", source, "-o", self.folder / "export.onnx")
        return Export(self.folder / "export.onnx")

    def test_tensorflow_lite_operators(self):
        for case in json.loads((OPERATORS / "manifest.json").read_text()):
            name = case["name"]
            if "quirk" in name:  # Its results record a defect of TensorFlow Lite.
                continue
            with self.subTest(name):
                export = self.export(OPERATORS / f"{name}.tflite")
                found = export.run_all(load_arrays(OPERATORS / f"{name}.inputs.npz", "input"))
                expected = load_arrays(OPERATORS / f"{name}.expected.npz", "output")
                for ours, theirs in zip(found, expected, strict=False):  # State comes last.
                    self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
                    allowed = 65536 // 200 if COARSE.fullmatch(name) else 1
                    if "projection" in name:  # It adds up values that may each be a step off.
                        allowed = 2
                    if theirs.dtype.kind == "f":
                        share = 1e-2 if case["kind"] == "hybrid" else 1e-5
                        allowed = share * max(1, np.abs(theirs).max())
                    self.assertLessEqual(np.abs(ours.astype(float) - theirs).max(), allowed)

    def test_detection(self):
        random = np.random.default_rng(1)
        for regular, each, lowest in itertools.product((False, True), (1, 2, 5), (0.1, 0.97, 2.0)):
            options = {"num_classes": 3, "max_detections": 8, "max_classes_per_detection": each}
            options |= {"nms_score_threshold": lowest, "nms_iou_threshold": 0.4}
            options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
            options |= {"use_regular_nms": regular, "detections_per_class": 3}
            net = Tflite()
            anchors = random.uniform(0.2, 0.8, (50, 4)).astype(np.float32)
            operands = [net.input((1, 50, 4)), net.input((1, 50, 4)), net.constant(anchors)]
            outputs = [net.tensor(()) for _ in range(4)]
            options = flexbuffers.Dumps(options)
            net.op("TFLite_Detection_PostProcess", operands, *outputs, options=options)
            source = net.save(self.folder / "ssd.tflite", *outputs)
            inputs = list(random.random((2, 1, 50, 4), np.float32))
            with self.subTest(regular=regular, each=each, lowest=lowest):
                export, expected = self.export(source), run(source, inputs)
                self.assertEqual(expected[3] == 0, lowest > 1)
                for ours, theirs in zip(export.run(inputs), expected, strict=True):
                    np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)
                for ours, theirs in zip(run(export.path, inputs), expected, strict=True):
                    np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)

    def test_onnx_operators(self):
        count = 0
        for folder, model, _ in one_node_cases():
            tensors = read_tensors(folder, "input", model.graph.input)
            inputs = bind_inputs(model.graph, tensors, necessary_constants(model.graph.node[0]))
            model.opset_import[0].version = max(model.opset_import[0].version, 7)
            onnx.save(model, self.path)
            try:
                expected = run(self.path, inputs)
            except RefusedError:
                continue
            count += 1
            with self.subTest(folder.name):
                inputs = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in inputs]
                for ours, theirs in zip(self.export(self.path).run(inputs), expected, strict=True):
                    self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
                    if theirs.dtype.kind == "f":
                        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)
                    else:
                        steps = 1 if "qlinear" in folder.name else 0
                        np.testing.assert_allclose(ours.astype(float), theirs, rtol=0, atol=steps)
        print(f"{count} of ONNX's node tests were exported")
        self.assertGreater(count, 800)


if __name__ == "__main__":
    if not OPERATORS.is_dir():
        sys.exit(77)  # Skipped.
    unittest.main()
