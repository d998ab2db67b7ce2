"""Every export runs in the runtime that it is for, and is right there."""

import os
import shutil
import unittest

import numpy as np
from command import CORPUS, EXAMPLE, MODEL
from tflite_exports import ALL_NETWORKS, MICRO, NETWORKS, RECIPES, ROUNDING, UNSIGNED, ExportingTest

OLD_PYTHON = os.environ.get("OCTAVO_OLD_TFLITE_PYTHON")
RUNTIMES = {"BUILTIN_REF": (), "micro": MICRO}
NEVER_QUANTIZED = {*UNSIGNED, "powers"}
NO_INT16_WEIGHTS = {"svdf_rank_1_int8", "svdf_rank_2_int8"}
REFUSED_OPERATORS = {
    "BUILTIN_REF": NO_INT16_WEIGHTS,
    "micro": NO_INT16_WEIGHTS
    | {"arg_max_int8", "arg_max_uint8", "cast_to_float_from_uint8", "dequantize_half_float"}
    | {"fake_quant_4_bits_float", "fake_quant_8_bits_float"},
}
REFUSED_MODELS = {"BUILTIN_REF": {"gtcrn_onnx"}, "micro": {"gtcrn_onnx", "deeplab_uint8"}}


def first_samples(path, count=2):
    with np.load(path) as arrays:
        return [arrays[f"input_{i}"][:count] for i in range(len(arrays))]


class RuntimesTest(ExportingTest):
    def export_networks(self, names, *flags):
        paths = [
            self.export_network(name, recipe, *flags)
            for name in names
            for recipe in (("float",) if name in NEVER_QUANTIZED else RECIPES)
        ]
        images = np.load(EXAMPLE / "eval.npy")[:20]
        return paths + [
            self.export(
                f"example.{recipe}", self.quantized(MODEL, recipe, images), [images], *flags
            )
            for recipe in (*RECIPES, "auto")
        ]

    def test_networks_under_each_recipe(self):
        for runtime, flags in RUNTIMES.items():
            self.check_exports(runtime, self.export_networks(ALL_NETWORKS, *flags))

    def test_without_the_target_micro_refuses_a_file_or_is_right(self):
        ran = self.run_in("micro", self.export_networks(NETWORKS))
        names = {path.stem for path in ran}
        self.assertLessEqual(
            {"example.weights", "example.int8", "example.auto", "dense.weights"}, names
        )
        for path in ran:
            self.assert_close(path, "ours", "out", ROUNDING if self.is_integer(path) else 2e-5)

    @unittest.skipUnless(OLD_PYTHON, "./dev test --full installs TensorFlow Lite 2.14")
    def test_older_tensorflow_lite(self):
        paths = self.export_networks(NETWORKS)
        for resolver in ("BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"):
            ran = self.run_in(resolver, paths, OLD_PYTHON)
            names = {path.stem for path in ran}
            self.assertLessEqual({"example.weights", "conv.int8", "conv.int16"}, names)
            for path in ran:
                self.assert_close(path, "ours", "out", ROUNDING if self.is_integer(path) else 2e-5)

    @unittest.skipUnless(CORPUS.is_dir(), "the shared models are absent")
    def test_single_operators(self):
        sources = sorted((CORPUS.parent / "operators").glob("*.tflite"))
        for runtime, flags in RUNTIMES.items():
            paths = []
            for source in sources:
                if source.stem in REFUSED_OPERATORS[runtime]:
                    self.refused("cannot express '", "convert", source, "-o", "m.tflite", *flags)
                else:
                    inputs = first_samples(source.with_suffix(".inputs.npz"))
                    paths.append(self.export(source.stem, source, inputs, *flags))
            self.check_exports(runtime, paths)

    @unittest.skipUnless(CORPUS.is_dir(), "the shared models are absent")
    def test_public_models(self):
        for runtime, flags in RUNTIMES.items():
            for source in sorted((CORPUS / "models").iterdir()):
                if source.stem in REFUSED_MODELS[runtime]:
                    self.refused("cannot express '", "convert", source, "-o", "m.tflite", *flags)
                    continue
                cases = CORPUS / "cases" / f"{source.stem}.stream.inputs.npz"
                stream = cases.exists() and source.suffix == ".tflite"
                inputs = first_samples(
                    cases if stream else cases.with_name(f"{source.stem}.inputs.npz"), 8
                )
                model = source
                if source.stem == "silero_vad_onnx":  # It has an open length, and an int64 input.
                    fixed = ("--input-shape", "input=1x576", "--fix-input", "sr=16000")
                    self.octavo("convert", source, *fixed, "-o", model := "silero.octavo")
                    inputs = inputs[:2]
                path = self.export(source.stem + ".stream" * stream, model, inputs, *flags)
                self.assertEqual(self.run_in(runtime, [path]), [path])
                if runtime == "micro" and source.stem == "mnist_lstm_int8":
                    # Its LSTM kernel has other tables than ours, so there the source is the oracle.
                    exported = self.results(path, "out")
                    shutil.copyfile(source, path)
                    self.assertEqual(self.run_in(runtime, [path]), [path])
                    np.testing.assert_array_equal(exported, self.results(path, "out"))
                    continue
                # Roundings add up over a whole model, and can change a pixel's class.
                for first, second in (("source", "ours"), ("ours", "out")):
                    for a, b in zip(
                        self.results(path, first), self.results(path, second), strict=True
                    ):
                        with self.subTest(path.stem, runtime=runtime, compared=(first, second)):
                            tolerance = 0.05 if self.is_integer(path) else 1e-3
                            wrong = np.abs(a - b) > tolerance * max(1, np.abs(a).max())
                            self.assertLessEqual(
                                wrong.mean(), 0.005 * (source.stem == "deeplab_uint8")
                            )


if __name__ == "__main__":
    unittest.main()
