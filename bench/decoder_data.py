"""The language models that are measured, where their files go, and the text that they read.

Nothing here needs PyTorch. `bench.decoder_models` does, and exports them.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from bench import models
from bench.texts import TEXT

WINDOW = 512
"""Tokens in a sample. Each starts from an empty cache."""
GGUF_TYPES = ("Q8_0", "Q4_0", "IQ4_NL")


@dataclass(frozen=True)
class Decoder:
    name: str
    repository: str

    @property
    def folder(self) -> Path:
        return models.MADE / "decoders" / self.name

    def file(self, variant: str = "model") -> Path:
        return self.folder / f"{variant}.onnx"

    def gguf(self, kind: str) -> Path:
        return self.folder / f"{kind}.gguf"

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(hf_hub_download(self.repository, "tokenizer.json"))

    def windows(self, part: str) -> NDArray[np.int64]:
        """WikiText-2's `calibration` or `eval` text, as [samples, 1, WINDOW]."""
        text = (TEXT / f"wikitext.{part}.txt").read_text(encoding="utf-8")
        tokens = np.array(self.tokenizer().encode(text).ids, np.int64)
        return tokens[: len(tokens) // WINDOW * WINDOW].reshape(-1, 1, WINDOW)

    def samples(self, part: str) -> Path:
        path = self.folder / f"{part}.npy"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            np.save(path, self.windows(part))
        return path


DECODERS = {
    decoder.name: decoder
    for decoder in (
        Decoder("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        Decoder("gpt2", "openai-community/gpt2"),
    )
}
