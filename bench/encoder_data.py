"""The transformer encoders that are measured, where their files go, and the text that they read.

Nothing here needs PyTorch. `bench.encoder_models` does, and writes the files.
"""

import functools
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from bench import models
from bench.texts import paragraphs, sentences, stsb

Sample: TypeAlias = dict[str, NDArray[Any]]

PICTURES = models.CORPUS.parent / "pictures"
SPLITS = {"calibration": "calibration", "evaluation": "eval"}
"""The name of each folder of samples, and the corpus's name for the data that fills it."""
VARIANTS = ("model", "torchscript", "eager", "opset23", "ort_fused")
MAX_TOKENS = 256


@dataclass(frozen=True)
class Encoder:
    name: str
    repository: str
    reads: Literal["text", "images", "speech"]
    inputs: tuple[str, ...]
    output: str = "last_hidden_state"
    tokenizer: str = ""
    """Where the repository has no tokenizer.json, that of the model which it was tuned from."""

    @property
    def folder(self) -> Path:
        return models.MADE / "encoders" / self.name

    def file(self, variant: str = "model") -> Path:
        return self.folder / f"{variant}.onnx"


_TOKENS = ("input_ids", "attention_mask")
_DISTILBERT = "distilbert/distilbert-base-uncased"
ENCODERS = {
    encoder.name: encoder
    for encoder in (
        Encoder(
            "minilm", "sentence-transformers/all-MiniLM-L6-v2", "text", (*_TOKENS, "token_type_ids")
        ),
        Encoder(
            "distilbert",
            f"{_DISTILBERT}-finetuned-sst-2-english",
            "text",
            _TOKENS,
            "logits",
            tokenizer=_DISTILBERT,
        ),
        Encoder("vit", "google/vit-base-patch16-224", "images", ("pixel_values",), "logits"),
        Encoder("roberta", "FacebookAI/roberta-base", "text", _TOKENS),
        Encoder("mpnet", "sentence-transformers/all-mpnet-base-v2", "text", _TOKENS),
        Encoder("whisper", "openai/whisper-tiny", "speech", ("input_features",)),
        Encoder("dinov2", "facebook/dinov2-small", "images", ("pixel_values",)),
    )
}


@functools.cache
def _tokenizer(repository: str, length: int) -> Any:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    return tokenizer


def tokenize(encoder: Encoder, text: str, length: int = MAX_TOKENS) -> Sample:
    """A batch of one, without padding, and cut to at most `length` tokens."""
    found = _tokenizer(encoder.tokenizer or encoder.repository, length).encode(text)
    rows = (found.ids, found.attention_mask, found.type_ids)
    return {
        name: np.array([row], np.int64) for name, row in zip(encoder.inputs, rows, strict=False)
    }


def _spread(texts: list[str], count: int) -> list[str]:
    return [texts[index * len(texts) // count] for index in range(count)]


def _sources(part: str) -> list[list[str]]:
    return [sentences(part), [row[0] for row in stsb(part)], paragraphs(part)]


def natural_texts(part: str) -> list[str]:
    """100 texts as they stand: 40 of reviews, 40 of captions and news, and 20 paragraphs."""
    shares = zip(_sources(part), (40, 40, 20), strict=True)
    return [text for source, count in shares for text in _spread(source, count)]


def filled(encoder: Encoder, length: int, count: int) -> list[Sample]:
    """Evaluation samples of exactly `length` tokens: runs of text from each source in turn."""
    sources, samples = _sources("eval"), []
    for index in range(count):
        source = sources[index % len(sources)]
        start = index * len(source) // count
        words = " ".join(source[start:] + source[:start]).split(maxsplit=length)[:length]
        samples.append(tokenize(encoder, " ".join(words), length))
    return samples


def write_samples(folder: Path, samples: Iterable[Sample]) -> None:
    """Writes one `.npz` for each sample. The folder appears only when it is complete."""
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    for index, sample in enumerate(samples):
        np.savez(partial / f"{index:04}.npz", allow_pickle=False, **sample)
    partial.rename(folder)


def read_samples(folder: Path) -> list[Sample]:
    return [dict(np.load(file)) for file in sorted(folder.glob("*.npz"))]
