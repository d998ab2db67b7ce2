"""Language models from Optimum become decoders, and give PyTorch's scores."""

import unittest

from causal_models import ExportTest

from bench.decoder_models import OPTIMUM_TASKS


class Optimum(ExportTest):
    def test_with_and_without_past(self):
        for family in "llama", "gpt2", "qwen2", "qwen3", "gpt_neox":
            for variant in OPTIMUM_TASKS:
                with self.subTest(family=family, variant=variant):
                    self.check_export(family, variant)


if __name__ == "__main__":
    unittest.main()
