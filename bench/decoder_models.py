"""Exports language models from the hub, unless they are there.

Runs in the environment of requirements/exporters.txt. The variants of a model are:

  model         torch.onnx.export's defaults, from tokens to scores
  masked        the same, with attention_mask and position_ids
  eager         masked, with attention spelt out by the model
  opset23       with ONNX's own attention, rotary positions and RMS norms
  torchscript   with attention_mask, from the older exporter at opset 17
  past          masked, with past keys and values under Optimum's names

These two run in that of requirements/optimum.txt:

  optimum       Optimum's task text-generation
  optimum_past  its task text-generation-with-past
"""

import importlib
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.decoder_data import DECODERS, Decoder
from bench.exporting import export_missing, parse_request

MASKED = ("input_ids", "attention_mask", "position_ids")


@dataclass(frozen=True)
class Variant:
    inputs: tuple[str, ...] = MASKED[:1]
    attention: str = "sdpa"
    opset: int | None = None
    dynamo: bool = True
    past: bool = False


TORCH_VARIANTS = {
    "model": Variant(),
    "masked": Variant(MASKED),
    "eager": Variant(MASKED, attention="eager"),
    "opset23": Variant(opset=23),
    "torchscript": Variant(MASKED[:2], opset=17, dynamo=False),
    "past": Variant(MASKED, past=True),
}
OPTIMUM_TASKS = {"optimum": "text-generation", "optimum_past": "text-generation-with-past"}
VARIANTS = (*TORCH_VARIANTS, *OPTIMUM_TASKS)


class Scores(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, variant: Variant) -> None:
        super().__init__()
        self.model, self.variant = network, variant

    def forward(self, *inputs: Any) -> Any:
        named = dict(zip(self.variant.inputs, inputs, strict=False))
        if not self.variant.past:
            return self.model(**named, use_cache=False).logits
        past = inputs[len(named) :]
        cache = transformers.DynamicCache()
        for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(*pair, layer)
        logits = self.model(**named, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def _export_with_torch(network: Any, variant: Variant, path: Path) -> None:
    network.set_attn_implementation(variant.attention)
    tokens = torch.arange(16).reshape(2, 8)
    before = 3 if variant.past else 0
    examples = {
        "input_ids": tokens,
        "attention_mask": torch.ones(2, before + 8, dtype=torch.int64),
        "position_ids": before + tokens % 8,
    }
    inputs = {name: examples[name] for name in variant.inputs}
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    outputs = ["logits"]
    if variant.past:
        axes["attention_mask"][1] = "total"
        with torch.no_grad():
            cache = network(tokens[:, :before], use_cache=True).past_key_values
        for index, layer in enumerate(cache.layers):
            for kind, values in ("key", layer.keys), ("value", layer.values):
                inputs[f"past_key_values.{index}.{kind}"] = values.contiguous()
                axes[f"past_key_values.{index}.{kind}"] = {0: "batch", 2: "past"}
                outputs.append(f"present.{index}.{kind}")
    torch.onnx.export(
        Scores(network, variant).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        opset_version=variant.opset,
        dynamo=variant.dynamo,
        verbose=False,
        **{"dynamic_shapes": (tuple(axes.values()),)} if variant.dynamo else {"dynamic_axes": axes},
    )


def _export_with_optimum(network: Any, task: str, path: Path) -> None:
    exporter = importlib.import_module("optimum.exporters.onnx")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        exporter.onnx_export_from_model(network, folder, task=task, do_validation=False)
        for file in Path(folder).glob("model.onnx*"):
            file.rename(path if file.name == "model.onnx" else path.parent / file.name)


def export(network: Any, variant: str, path: Path) -> None:
    """Writes one of transformers' causal language models, and its weights beside it if apart."""
    if variant in OPTIMUM_TASKS:
        _export_with_optimum(network, OPTIMUM_TASKS[variant], path)
    else:
        _export_with_torch(network, TORCH_VARIANTS[variant], path)


def make(decoder: Decoder, variants: list[str]) -> None:
    def export_variant(variant: str, path: Path) -> None:
        network = transformers.AutoModelForCausalLM.from_pretrained(
            decoder.repository, dtype=torch.float32
        )
        export(network, variant, path)

    export_missing({variant: decoder.file(variant) for variant in variants}, export_variant)


def main() -> None:
    names, variants = parse_request(__doc__, DECODERS, VARIANTS)
    for name in names:
        make(DECODERS[name], variants)


if __name__ == "__main__":
    main()
