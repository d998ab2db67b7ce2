"""Data reaches the input that it is meant for, with the meaning that it was saved with."""

import copy
import unittest

import numpy as np
from command import EXAMPLE, MODEL, CommandTest
from models import Net, edit_tflite, signature
from onnx_models import run_oracle


class InputsTest(CommandTest):
    def subtracter(self, *names):
        net = Net()
        y = net.op("Sub", net.input(1, 1), net.input(1, 1))
        for i, name in enumerate(names):
            net.inputs[i].name = net.nodes[0].input[i] = name
        return net.save(self.folder / "m.onnx", y)

    def result(self, model, *flags, **arrays):
        np.savez(self.folder / "x.npz", **arrays)
        return self.run_model(model, "x.npz", *flags)[0].item()

    def test_one_naming_holds_for_a_whole_npz_file(self):
        model = self.subtracter("input_1", "input_2")
        self.assertEqual(self.result(model, input_0=[10], input_1=[3]), 7)
        self.assertEqual(self.result(model, input_1=[10], input_2=[3]), 7)
        self.assertEqual(self.result(model, arr_0=[10], arr_1=[3]), 7)
        np.savez(self.folder / "x.npz", input_0=[10], input_2=[3])
        self.refused("'input_1' and 'input_2', or else", "run", model, "--input=x.npz", "-oo.npz")

    def test_a_signature_is_chosen_and_its_names_are_keys(self):
        def add_the_reverse(model):
            model.subgraphs.append(copy.deepcopy(model.subgraphs[0]))
            model.subgraphs[1].operators[0].inputs = model.subgraphs[1].operators[0].inputs[::-1]
            model.signatureDefs = [
                signature(model, key, i, ["a", "b"]) for i, key in enumerate(["minus", "reverse"])
            ]

        self.octavo("convert", self.subtracter(), "-o", "m.tflite")
        edit_tflite(self.folder / "m.tflite", add_the_reverse)
        self.refused("one of 'minus', 'reverse' with --signature", "inspect", "m.tflite")
        self.refused("no signature 'plus'", "inspect", "m.tflite", "--signature", "plus")
        self.refused("no signature 'minus'", "inspect", "m.onnx", "--signature", "minus")
        for key, expected in (("minus", 7), ("reverse", -7)):
            self.assertEqual(self.result("m.tflite", "--signature", key, b=[3], a=[10]), expected)
            self.octavo("convert", "m.tflite", "--signature", key, "-o", "m.octavo")
            self.assertEqual(self.result("m.octavo", b=[3], a=[10]), expected)
        self.octavo("m.tflite", "--signature", "minus", "--seconds", 0, program="-bench")

    def test_an_open_axis_is_a_batch_only_where_nothing_is_mixed_along_it(self):
        steps = np.arange(40, dtype=np.float32).reshape(5, 8)
        np.save(self.folder / "x.npy", steps)
        mixers = {
            "mean": lambda net, x: net.op("ReduceMean", x, np.array([0])),
            "unseen": lambda net, x: net.op(
                "ReduceMean", net.op("Relu", net.op("Neg", x)), np.array([0])
            ),
            "label": lambda net, x: net.op(
                "ArgMax",
                net.op("ReduceMean", net.op("Add", x, 9 * net.normal(8)), np.array([0])),
                axis=1,
            ),
            "softmax": lambda net, x: net.op("Softmax", x, axis=0),
            "centred": lambda net, x: net.op("Sub", x, net.op("ReduceMax", x, np.array([0]))),
            "pairs": lambda net, x: net.op("MatMul", x, net.op("Transpose", x)),
            "dilated": lambda net, x: net.conv(
                net.op("Unsqueeze", net.op("Transpose", x), np.array([0])),
                4,
                8,
                3,
                dilations=[2],
                pads=[2, 2],
            ),
            "unpadded": lambda net, x: net.conv(
                net.op("Unsqueeze", net.op("Transpose", x), np.array([0])), 4, 8, 3
            ),
            "last": lambda net, x: net.op("Gather", x, np.array([-1])),
            "lstm": lambda net, x: net.op(
                "LSTM",
                net.op("Unsqueeze", x, np.array([1])),
                net.normal(1, 16, 8),
                net.normal(1, 16, 4),
                hidden_size=4,
            ),
        }
        for name, mix in mixers.items():
            with self.subTest(name):
                net = Net()
                model = net.save(
                    self.folder / f"{name}.onnx", mix(net, net.input(5, 8, declared=["T", 8]))
                )
                found = self.run_model(model, "x.npy")[0]
                np.testing.assert_allclose(found, run_oracle(model, [steps])[:1], atol=1e-4)
        found = self.run_model("mean.onnx", "x.npy", "--input-shape", "5x8")[0]
        np.testing.assert_allclose(found, [[steps.mean(0)]])
        net = Net()
        y = net.op("Transpose", net.op("Softmax", net.input(5, 8, declared=["T", 8])))
        found = self.run_model(net.save(self.folder / "rows.onnx", y), "x.npy")[0]
        self.assertEqual(found.shape, (5, 8, 1))

    def test_an_open_axis_of_a_tflite_file_is_checked_too(self):
        def open_the_axis(model):
            tensors = model.subgraphs[0].tensors
            tensors[model.subgraphs[0].inputs[0]].shape = [1, 8]
            tensors[model.subgraphs[0].inputs[0]].shapeSignature = [-1, 8]

        net = Net()
        model = net.save(
            self.folder / "m.onnx", net.op("ReduceMean", net.input(5, 8), np.array([0]))
        )
        self.octavo("convert", model, "-o", "m.tflite")
        edit_tflite(self.folder / "m.tflite", open_the_axis)
        for flags in (), ("--input-shape", "5x8"):
            found = self.run_model("m.tflite", [net.values[0]], *flags)[0]
            np.testing.assert_allclose(found, [[net.values[0].mean(0)]], atol=1e-6)

    def test_integer_samples_mean_the_same_to_every_command(self):
        labels = np.load(EXAMPLE / "labels.npy")
        # No pixel reaches the end of its type, so calibration alone would choose a finer scale.
        for kind in ("int16", "uint8", "int8"):
            with self.subTest(kind):
                for name in ("calibration", "eval"):
                    pixels = np.load(EXAMPLE / f"{name}.npy").astype(int) * 120 // 255
                    np.save(self.folder / f"{name}.npy", pixels.astype(kind))
                flags = ("--calibration", "calibration.npy", "--io", kind)
                self.octavo("quantize", MODEL, *flags, "-o", "m.octavo")
                flags = ("--data", "eval.npy", "--labels", EXAMPLE / "labels.npy")
                verified = self.json("verify", MODEL, "m.octavo", *flags)["quantized_accuracy"]
                scores = self.run_model("m.octavo", "eval.npy")[0]
                self.assertAlmostEqual(np.mean(scores.argmax(-1)[:, 0] == labels), verified)
                self.assertGreater(verified, 0.7)

    def test_integers_with_two_readings_are_refused(self):
        pixels = np.load(EXAMPLE / "calibration.npy")
        np.save(self.folder / "real.npy", pixels.astype(np.float32))
        np.save(self.folder / "whole.npy", pixels.astype(np.int16))
        quantize = ("quantize", MODEL, "--calibration=real.npy", "--io=int16", "-o", "m.octavo")
        self.refused("--integers real", *quantize, "--data=whole.npy")
        self.octavo(*quantize)
        verify = ("verify", MODEL, "m.octavo", "--data")
        self.refused("--integers real or --integers stored", *verify, "whole.npy")
        expected = self.json(*verify, "real.npy")["outputs"]
        self.assertEqual(self.json(*verify, "whole.npy", "--integers=real")["outputs"], expected)
        np.testing.assert_array_equal(
            self.run_model("m.octavo", "whole.npy", "--integers=real"),
            self.run_model("m.octavo", "real.npy"),
        )
        scale = self.json("inspect", "m.octavo")["inputs"][0]["scale"]
        np.save(self.folder / "codes.npy", np.round(pixels / scale).astype(np.int16))
        stored = self.json(*verify, "codes.npy", "--integers=stored")["outputs"]
        self.assertAlmostEqual(stored[0]["sqnr_db"], expected[0]["sqnr_db"], delta=0.5)

    def test_labels_by_position_need_an_order_that_is_clear(self):
        pixels, labels = (np.load(EXAMPLE / f"{name}.npy")[:30] for name in ("eval", "labels"))
        for i, image in enumerate(pixels):
            for name in (f"plain/{i}.npy", f"padded/{i:02}.npy"):
                np.save(self.write(name, ""), image)
        np.save(self.folder / "sorted.npy", labels[sorted(range(30), key=lambda i: f"{i}.npy")])
        np.save(self.folder / "labels.npy", labels)
        verify = ("verify", MODEL, MODEL, "--data")
        self.refused("2.npy in natural order but 10.npy", *verify, "plain", "--labels=sorted.npy")
        found = self.json(*verify, "padded", "--labels=labels.npy", "--max-accuracy-drop=1")
        self.assertGreater(found["float_accuracy"], 0.8)

    def test_an_accuracy_limit_cannot_pass_at_chance(self):
        np.save(self.folder / "labels.npy", np.roll(np.load(EXAMPLE / "labels.npy"), 1))
        verify = ("verify", MODEL, MODEL, "--data", EXAMPLE / "eval.npy", "--labels=labels.npy")
        failed = self.json(*verify, "--max-accuracy-drop=1", status=1)
        self.assertIn("no better than chance", failed["failures"][0])
        self.assertIn("no better than chance", self.json(*verify)["warnings"][0])


if __name__ == "__main__":
    unittest.main()
