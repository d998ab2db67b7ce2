"""Public models match ONNX Runtime in float, and quantize with no flags but the data."""

import shutil
import unittest

import numpy as np
import onnx
import public_models
import torch
from fitness import assert_quantizes
from onnx_models import CORPUS, TestCase, run


def one_sample(model):
    return list(np.load(model.samples("evaluation") / "0001.npz").values())


@unittest.skipUnless(CORPUS.exists(), "it needs the corpus")
class Public(TestCase):
    def quantize(self, model, path, *cut, holds=True):
        assert_quantizes(
            self, path, *map(model.samples, ("calibration", "evaluation")), *cut, holds=holds
        )

    def check(self, model):
        for exporter in public_models.EXPORTERS:
            with self.subTest(exporter):
                self.assert_matches(model.file(exporter), one_sample(model), tolerance=1e-4)
        self.quantize(model, model.file("dynamo"))

    def test_resnet18(self):
        self.check(public_models.ResNet())

    def test_detr(self):
        self.check(public_models.Detr())

    def test_t5_encoder(self):
        self.check(public_models.T5())

    @unittest.skipUnless(shutil.which("espeak-ng"), "it needs eSpeak NG")
    def test_wav2vec2(self):
        # ONNX Runtime is itself 8e-5 from float64 on this model, so it cannot be the oracle.
        model = public_models.Wav2Vec2()
        (clip,) = one_sample(model)
        with torch.no_grad():
            exact = model.load().eval().double()(torch.from_numpy(clip).double())[0].numpy()
        for exporter in public_models.EXPORTERS:
            with self.subTest(exporter):
                (found,) = run(model.file(exporter), [clip])
                np.testing.assert_allclose(found, exact, rtol=0, atol=2e-5 * np.abs(exact).max())
        # On unseen clips it lands on either side of the limit, as docs/onnx.md says.
        self.quantize(model, model.file("dynamo"), holds=False)

    @unittest.skipUnless(shutil.which("espeak-ng"), "it needs eSpeak NG")
    def test_the_vocoder_of_a_piper_voice(self):
        model = public_models.Piper()
        voice, latent = model.file("published"), model.latent()
        whole = onnx.load(voice)
        whole.graph.value_info.append(onnx.helper.make_tensor_value_info(latent, 1, None))
        onnx.save(onnx.utils.Extractor(whole).extract_model([latent], ["output"]), self.path)
        cut = ["--inputs", latent]
        self.assert_matches(self.path, one_sample(model), *cut, tolerance=1e-4, converted=voice)
        self.quantize(model, voice, *cut)


if __name__ == "__main__":
    unittest.main()
