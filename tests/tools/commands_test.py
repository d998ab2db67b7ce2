"""The commands, their exit statuses and their JSON."""

import unittest

import numpy as np
from command import EXAMPLE, MODEL, ROOT, CommandTest

CALIBRATION = ("--calibration", EXAMPLE / "calibration.npy")
EVALUATION = ("--data", EXAMPLE / "eval.npy", "--labels", EXAMPLE / "labels.npy")


class CommandsTest(CommandTest):
    def test_quantize_verify_inspect_and_bench(self):
        made = self.json("quantize", MODEL, *CALIBRATION, "-o", "m.octavo", "--io", "int8")
        self.assertTrue(made["passed"])
        self.assertIn("set aside", made["verified_on"])
        verified = self.json("verify", MODEL, "m.octavo", *EVALUATION)
        self.assertGreater(verified["quantized_accuracy"], verified["float_accuracy"] - 0.01)
        self.assertGreater(verified["outputs"][0]["sqnr_db"], 25)
        described = self.json("inspect", "m.octavo")
        self.assertEqual({node["type"] for node in described["nodes"]}, {"int8"})
        self.assertEqual(
            described["inputs"][0]["name"], self.json("inspect", MODEL)["inputs"][0]["name"]
        )
        timed = self.json("m.octavo", "--seconds", "0", "--profile", program="-bench")
        self.assertEqual(len(timed["nodes"]), len(described["nodes"]))
        self.assertIn('io = "int8"', self.octavo("recipe", "m.octavo").stdout)
        codes, real = (
            self.run_model("m.octavo", CALIBRATION[1], *flags)[0]
            for flags in ([], ["--dequantize"])
        )
        np.testing.assert_array_equal((codes + np.float32(128)) / 256, real)

    def test_a_missed_limit_exits_1_and_still_writes_the_model(self):
        process = self.octavo(
            "quantize", MODEL, "--recipe", "weights", "-o", "m.octavo", "--min-sqnr", 150, status=1
        )
        self.assertIn("worst layers", process.stderr)
        self.assertIn("random inputs", process.stdout)
        self.assertTrue((self.folder / "m.octavo").exists())

    def test_bad_input_exits_2_and_leaves_the_output(self):
        whole = MODEL.read_bytes()
        (self.folder / "cut.tflite").write_bytes(whole[: len(whole) // 2])
        self.octavo("convert", MODEL, "-o", "m.octavo")
        old = (self.folder / "m.octavo").read_bytes()
        samples = np.load(CALIBRATION[1]).astype(np.float32)
        np.save(self.folder / "shape.npy", samples[:, 1:])
        samples[3].flat[5] = np.nan
        np.save(self.folder / "nan.npy", samples)
        for message, model, data in [
            ("absent.tflite", "absent.tflite", CALIBRATION[1]),
            ("cut short", "cut.tflite", CALIBRATION[1]),
            ("a NumPy array", "nan.npy", CALIBRATION[1]),
            ("shape.npy: it has shape", MODEL, "shape.npy"),
            ("nan.npy: sample 3: value 5", MODEL, "nan.npy"),
        ]:
            self.refused(message, "quantize", model, "--calibration", data, "-o", "m.octavo")
        self.refused("also an input", "convert", "m.octavo", "-o", "./m.octavo")
        self.refused("folder does not exist", "convert", MODEL, "-o", "absent/m.octavo")
        self.refused("cannot express", "quantize", MODEL, "--recipe", "dynamic", "-o", "m.tflite")
        self.refused("unknown back end", "verify", MODEL, MODEL, *EVALUATION, "--backend", "x")
        self.refused("--help", "quantize", MODEL)
        self.assertEqual((self.folder / "m.octavo").read_bytes(), old)
        self.assertFalse((self.folder / "m.tflite").exists())

    def test_mistyped_arguments_are_named(self):
        quantize = ("quantize", MODEL, *CALIBRATION, "-o", "m.octavo")
        self.refused("the nearest is 'quantize'", "quantise", MODEL)
        self.refused("the nearest is '--recipe'", *quantize, "--recipy=int16")
        self.refused("unexpected 'b.npy'", *quantize, "--data", "a.npy", "b.npy", "c.npy")
        for flag in ("--min-sqnr", "--labels", "--data", "--set"):
            self.refused(f"{flag}: its value is empty", *quantize, flag, "")
        self.refused(".npz or .npy", "run", MODEL, "--input", CALIBRATION[1], "-o", "o.csv")

    def test_recipe_files_are_inputs_too(self):
        quantize = ("quantize", MODEL, *CALIBRATION, "-o", "m.octavo", "--recipe", "child.toml")
        (self.folder / "base").write_text("weight_bits = 4")
        (self.folder / "child.toml").write_text('extends = "base"')
        for recipe in ("base", "child.toml"):
            self.refused("also an input", *quantize, "--report", recipe, "--force")
        for text, hint in (("# café", "as UTF-8"), ('extends = "C:\\Users\\a"', "with /")):
            (self.folder / "child.toml").write_text(text, "cp1252")
            self.refused(hint, *quantize)

    def test_another_batch_gives_the_same_results(self):
        samples = np.load(CALIBRATION[1])[:4]
        self.octavo("quantize", MODEL, *CALIBRATION, "-o", "m.octavo")
        shape = "x".join(map(str, [4, *self.json("inspect", MODEL)["inputs"][0]["shape"][1:]]))
        singly = self.run_model("m.octavo", [samples])[0]
        together = self.run_model("m.octavo", [samples], "--input-shape", shape)[0]
        np.testing.assert_array_equal(singly[:, 0], together[0])

    def test_samples_are_grouped_into_batches(self):
        samples = np.load(CALIBRATION[1])
        singly = self.run_model(MODEL, [samples[:8]])[0]
        grouped = self.run_model(MODEL, [samples[:8]], "--input-shape", "4x28x28x1")[0]
        np.testing.assert_allclose(grouped, singly.reshape(2, 4, 10), atol=1e-5)
        run = ("run", MODEL, "--input", "in.npz", "-o", "out.npz")
        self.refused("does not divide into batches of 3", *run, "--input-shape", "3x28x28x1")

    def test_a_lone_output_may_go_to_an_npy_file(self):
        self.octavo("run", MODEL, "--input", CALIBRATION[1], "-o", "out.npy")
        expected = self.run_model(MODEL, CALIBRATION[1])[0]
        np.testing.assert_array_equal(np.load(self.folder / "out.npy"), expected)

    def test_flags_that_could_not_work_are_refused(self):
        quantize = ("quantize", MODEL, *CALIBRATION, "-o", "m.octavo")
        calibrate = ("calibrate", MODEL, *CALIBRATION, "-o", "m.stats")
        self.refused("--max-error is -1", *quantize, "--max-error", -1)
        self.refused("int4, symmetric, auto)", *quantize, "--recipe", "atuo")
        self.refused("--io int32:", *quantize, "--io", "int32")
        self.refused("--scale applies only to image files", *quantize, "--scale", "1/255")
        self.refused("--backend", *calibrate, "--backend", "reference")
        self.refused("calibrate = false", *calibrate, "--recipe", "dynamic")
        self.octavo(*calibrate)
        self.refused("calibrate = false", *quantize, "--recipe=dynamic", "--statistics=m.stats")
        self.refused("another model", *quantize, "--statistics=m.stats", "--input-shape=2x28x28x1")

    def test_advice_is_not_what_was_just_done(self):
        quantize = ("quantize", MODEL, "-o", "m.octavo", "--min-sqnr", 250)
        np.save(self.folder / "few.npy", np.load(CALIBRATION[1])[:2])
        for recipe in ("auto", "int16"):
            process = self.octavo(*quantize, "--calibration=few.npy", "--recipe", recipe, status=1)
            self.assertNotIn(f"--recipe {recipe}", process.stderr)
        np.save(self.folder / "dim.npy", np.load(CALIBRATION[1])[:2] // 2)
        flags = (
            "--calibration=dim.npy",
            "--data=few.npy",
            "--set=input_range=0,255",
            "--recipe=int8",
        )
        for estimator in ("mse", "minmax"):
            process = self.octavo(*quantize, *flags, f"--set=estimator={estimator}", status=1)
            self.assertIn("is clipped", process.stderr)
            self.assertEqual("estimator=minmax" in process.stderr, estimator == "mse")

    def test_the_docs_list_every_operator(self):
        self.assertIn(self.octavo("operators").stdout, (ROOT / "docs" / "operators.md").read_text())


if __name__ == "__main__":
    unittest.main()
