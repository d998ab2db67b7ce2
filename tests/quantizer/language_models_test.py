"""Language models from the hub, held to their size, and to their perplexity on unseen text.

To run one model's tests, name its class, such as `Gpt2`.
"""

import os
import sys
import unittest
from pathlib import Path

from command import CORPUS, ROOT, CommandTest

sys.path.append(str(ROOT))

from bench import decoder_models, quantizer
from bench.decoder_data import DECODERS


@unittest.skipUnless(CORPUS.is_dir(), "needs ../shared")
class Exported:
    def growth(self, *flags):
        """Of the perplexity, and the size of the file."""
        decoder_models.make(self.decoder, ["model"])
        source, output = self.decoder.file(), self.folder / "model.octavo"
        samples = self.decoder.samples("calibration")
        cost = quantizer.measure(Path(os.environ["OCTAVO"]), source, samples, *flags, output=output)
        self.assertIn("passed", cost.result)
        self.assertLess(cost.megabytes * 2**20, 3e9)
        result = self.json("verify", source, output, "--data", self.decoder.samples("eval"))
        growth = result["quantized_perplexity"] / result["float_perplexity"] - 1
        return growth, output.stat().st_size

    def test_no_flags(self):
        growth, size = self.growth()
        self.assertLess(growth, 0.015)
        self.assertLess(size, 1.02 * self.weights)

    def test_int4_beats_llama_cpp_in_no_more_bytes(self):
        # Its best at this size, IQ4_NL, adds 14% or more.
        growth, size = self.growth("--recipe", "int4")
        self.assertLess(growth, 0.12)
        self.assertLessEqual(size, self.q4_0_bytes)


class SmolLm2(Exported, CommandTest):
    decoder, weights = DECODERS["smollm2"], 134_515_008
    q4_0_bytes = 89_958_016


class Gpt2(Exported, CommandTest):
    decoder, weights = DECODERS["gpt2"], 124_439_808
    q4_0_bytes = 83_077_408


if __name__ == "__main__":
    unittest.main()
