"""Language models from PyTorch's exporters become decoders, and give PyTorch's scores."""

import unittest

from causal_models import ExportTest

from bench.decoder_models import TORCH_VARIANTS


class Exporters(ExportTest):
    def check_variants(self, family):
        """However it was written, the same nodes run."""
        found = {}
        for variant in TORCH_VARIANTS:
            with self.subTest(variant):
                found[variant] = sorted(self.check_export(family, variant))
                self.assertEqual(found[variant], found["model"])

    def test_llama(self):
        self.check_variants("llama")

    def test_gpt2(self):
        self.check_variants("gpt2")

    def test_other_families(self):
        for family in "qwen2", "qwen3", "gpt_neox":
            with self.subTest(family):
                self.check_export(family, "model")

    def test_a_window_is_the_context(self):
        self.check_export("mistral", "masked")
        self.assertEqual(self.context(self.path), 48)


if __name__ == "__main__":
    unittest.main()
