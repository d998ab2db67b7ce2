"""Exports transformer encoders from the hub, with samples from the corpus, unless they are there.

Runs in the environment of requirements/exporters.txt. The variants of a model are:

  model        torch.onnx.export's defaults
  torchscript  its older exporter at opset 17, which is the one that Optimum calls
  eager        attention written out in place of scaled_dot_product_attention
  opset23      opset 23, which has operators for attention and normalization
  ort_fused    torchscript's form of eager attention, after ONNX Runtime's transformer optimizer
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime.transformers import optimizer
from PIL import Image

from bench import encoder_data, speech
from bench.encoder_data import ENCODERS, SPLITS, VARIANTS, Encoder, Sample
from bench.exporting import export_missing, parse_request

CALIBRATION_IMAGES = 32
CLIP_SECONDS = (3, 30, 8, 20, 5, 14, 25, 11)


def _images(encoder: Encoder, part: str) -> Iterator[Sample]:
    processor = transformers.AutoImageProcessor.from_pretrained(encoder.repository)
    files = sorted((encoder_data.PICTURES / part).iterdir())
    for file in files[:: len(files) // CALIBRATION_IMAGES] if part == "calibration" else files:
        yield dict(processor(Image.open(file).convert("RGB"), return_tensors="np"))


def _speech(encoder: Encoder, part: str) -> Iterator[Sample]:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(encoder.repository)
    ends = speech.RATE * np.cumsum(CLIP_SECONDS[:-1])
    for clip in np.split(speech.noisy(part, sum(CLIP_SECONDS)), ends):
        yield dict(extractor(clip, sampling_rate=speech.RATE, return_tensors="np"))


def _text(encoder: Encoder, part: str) -> Iterator[Sample]:
    return (encoder_data.tokenize(encoder, text) for text in encoder_data.natural_texts(part))


def _load(encoder: Encoder, attention: str | None) -> Any:
    kind = transformers.AutoModel
    if encoder.output == "logits" and encoder.reads == "text":
        kind = transformers.AutoModelForSequenceClassification
    elif encoder.output == "logits":
        kind = transformers.AutoModelForImageClassification
    network = kind.from_pretrained(encoder.repository, attn_implementation=attention)
    return network.get_encoder() if encoder.reads == "speech" else network


class OneOutput(torch.nn.Module):  # type: ignore[misc]
    """Takes the encoder's inputs in order, and gives only the output that is measured."""

    def __init__(self, encoder: Encoder, network: Any) -> None:
        super().__init__()
        self.encoder, self.model = encoder, network

    def forward(self, *inputs: Any) -> Any:
        named = dict(zip(self.encoder.inputs, inputs, strict=True))
        return self.model(**named)[self.encoder.output]


def _example(encoder: Encoder) -> tuple[Any, ...]:
    """A batch of two with some padding, since tracing drops an axis of 1 and a mask of all ones."""
    sample = np.load(min((encoder.folder / "calibration").iterdir()))
    batch = {name: np.concatenate([sample[name]] * 2) for name in encoder.inputs}
    if encoder.reads == "text":
        batch["attention_mask"][1, -2:] = 0
    return tuple(map(torch.from_numpy, batch.values()))


def _export(encoder: Encoder, variant: str, path: Path) -> None:
    network = _load(encoder, "eager" if variant in ("eager", "ort_fused") else None)
    axes = {0: "batch", 1: "sequence"} if encoder.reads == "text" else {0: "batch"}
    options: dict[str, Any] = {"input_names": [*encoder.inputs], "output_names": [encoder.output]}
    if variant in ("torchscript", "ort_fused"):
        open_axes = dict.fromkeys(encoder.inputs, axes)
        open_axes[encoder.output] = {0: "batch"} if encoder.output == "logits" else axes
        options |= {"dynamo": False, "opset_version": 17, "dynamic_axes": open_axes}
    else:
        options["dynamic_shapes"] = (tuple(axes for _ in encoder.inputs),)
        options["opset_version"] = 23 if variant == "opset23" else None
    module = OneOutput(encoder, network).eval()
    torch.onnx.export(module, _example(encoder), path, verbose=False, **options)
    if variant == "ort_fused":
        fused = optimizer.optimize_model(
            str(path),
            "vit" if encoder.reads == "images" else "bert",
            network.config.num_attention_heads,
            network.config.hidden_size,
        )
        fused.save_model_to_file(str(path))


def make(encoder: Encoder, variants: list[str]) -> None:
    samples = {"text": _text, "images": _images, "speech": _speech}[encoder.reads]
    for split, part in SPLITS.items():
        if not (encoder.folder / split).exists():
            encoder_data.write_samples(encoder.folder / split, samples(encoder, part))
    paths = {variant: encoder.file(variant) for variant in variants}
    export_missing(paths, partial(_export, encoder))


def main() -> None:
    names, variants = parse_request(__doc__, ENCODERS, VARIANTS)
    for name in names:
        make(ENCODERS[name], variants)


if __name__ == "__main__":
    main()
