"""Tiny seeded language models from transformers, and holding their exports to PyTorch's scores."""

import sys

import numpy as np
import torch
import transformers
from decoders import DecoderTest
from onnx_models import ROOT, operators

sys.path.append(str(ROOT))

from bench.decoder_models import export

WORDS = 96
COMMON = {
    "vocab_size": WORDS,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
GROUPED = {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 16}
SETTINGS = {
    "llama": {**GROUPED, "tie_word_embeddings": True},
    "gpt2": {},
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "gpt_neox": {"intermediate_size": 96},
    "mistral": {**GROUPED, "sliding_window": 48},
}


def make(family):
    """Fresh weights are so small that attention would be uniform, and any rotation would pass."""
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, **COMMON, **SETTINGS[family])
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for weights in network.parameters():
            weights += torch.randn_like(weights) / 8
    return network


class ExportTest(DecoderTest):
    def check_export(self, family, variant):
        """Gives the operators of the decoder."""
        network = make(family)
        tokens = np.random.default_rng(0).integers(0, WORDS, (1, 40))
        with torch.no_grad():
            expected = network(torch.from_numpy(tokens)).logits.numpy()
        export(network, variant, self.path)
        self.assert_decodes(self.path, tokens, expected)
        found = operators(self.path)
        self.assertEqual(found.count("cached_attention"), 2)
        self.assertFalse({"neg", "tile", "concat", "mean", "softmax"} & set(found), found)
        return found
