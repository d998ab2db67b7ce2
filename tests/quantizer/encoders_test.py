"""Transformer encoders from the hub, on evaluation data, beside ONNX Runtime's dynamic int8.

The models, samples and scores are those of `./dev bench --suite encoders`, which has the speeds.
To run one model's tests, name its class, such as `MiniLm`.
"""

import os
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from command import CORPUS, ROOT, CommandTest

sys.path.append(str(ROOT))

from bench import encoder_data, encoder_results
from bench.encoder_data import ENCODERS, VARIANTS
from bench.encoder_results import OnnxRuntimeFloat, OnnxRuntimeInt8, Quantized, sqnr_db


@unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
class Exported:
    variants = ("model", "torchscript")

    def ours(self, recipe="auto"):
        return Quantized(Path(os.environ["OCTAVO"]), self.encoder, recipe)

    def run_samples(self, model, samples, *flags):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        inputs, outputs = folder / "inputs", folder / "outputs"
        encoder_data.write_samples(inputs, samples)
        self.octavo("run", model, "--input", inputs, "--output", f"{outputs}/", *flags)
        return [result["output_0"][0] for result in encoder_data.read_samples(outputs)]

    def test_each_export_matches_onnx_runtime_in_float(self):
        folder = encoder_results.evaluation(self.encoder)
        samples, expected = encoder_data.read_samples(folder), OnnxRuntimeFloat(self.encoder)
        first, *_, last = expected.outputs(folder)
        for variant in self.variants:
            with self.subTest(variant):
                model = encoder_results.export(self.encoder, variant)
                found = self.run_samples(model, [samples[0], samples[-1]])
                for want, got in zip((first, last), found, strict=True):
                    np.testing.assert_allclose(got[0], want, atol=1e-3 * np.abs(want).max())

    def test_the_default_passes_verification(self):
        self.assertTrue(self.ours().report()["passed"])


class Compared(Exported):
    def check_gain(self, recipe, decibels):
        for description, samples in encoder_results.cases(self.encoder).items():
            with self.subTest(description):
                theirs = sqnr_db(self.encoder, OnnxRuntimeInt8(self.encoder), samples)
                ours = sqnr_db(self.encoder, self.ours(recipe), samples)
                print(f"{description}, {recipe}: {ours:.1f} dB, against {theirs:.1f}")
                self.assertGreaterEqual(ours, theirs + decibels)

    def test_the_default_is_3_db_closer_to_float(self):
        self.check_gain("auto", 3)

    def test_the_file_is_at_most_a_tenth_larger(self):
        ours, theirs = (
            x.file().stat().st_size for x in (self.ours(), OnnxRuntimeInt8(self.encoder))
        )
        self.assertLessEqual(ours, 1.1 * theirs)


class Scored(Compared):
    task_loss = 0.3

    def test_dynamic_is_as_close_without_samples(self):
        self.check_gain("dynamic", 0)

    def test_int16_has_no_float_node(self):
        self.assertEqual(self.ours("int16").float_nodes(), [])
        self.assertTrue(self.ours("int16").report()["passed"])

    def test_the_task_keeps_its_score(self):
        task, score = encoder_results.TASKS[self.encoder.name]
        expected, found = (
            score(self.encoder, model) for model in (OnnxRuntimeFloat(self.encoder), self.ours())
        )
        print(f"{self.encoder.name}, {task}: {found:.2f}, and {expected:.2f} in float")
        self.assertGreaterEqual(found, expected - self.task_loss)


class MiniLm(Scored, CommandTest):
    encoder, variants = ENCODERS["minilm"], VARIANTS

    def test_a_result_does_not_depend_on_the_rest_of_its_batch(self):
        samples = encoder_data.filled(self.encoder, 16, 3)
        batches = [
            {name: np.concatenate([samples[0][name], other[name]]) for name in other}
            for other in samples[1:]
        ]
        for recipe in "auto", "dynamic":
            with self.subTest(recipe):
                model = self.ours(recipe).file()
                (alone,) = self.run_samples(model, samples[:1])
                for together in self.run_samples(model, batches, "--input-shape=input_ids=2x16"):
                    np.testing.assert_array_equal(together[0], alone[0])


class DistilBert(Scored, CommandTest):
    encoder, variants = ENCODERS["distilbert"], VARIANTS


class Vit(Scored, CommandTest):
    encoder, task_loss = ENCODERS["vit"], 2


class Roberta(Compared, CommandTest):
    encoder = ENCODERS["roberta"]


class MpNet(Compared, CommandTest):
    encoder = ENCODERS["mpnet"]


class Whisper(Compared, CommandTest):
    encoder = ENCODERS["whisper"]


class DinoV2(Exported, CommandTest):
    encoder, variants = ENCODERS["dinov2"], VARIANTS


if __name__ == "__main__":
    unittest.main()
