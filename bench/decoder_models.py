"""Exports language models from the hub, unless they are there.

Runs in the environment of requirements/exporters.txt. The variants of a model are:

  model        torch.onnx.export's defaults, from tokens to scores
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.decoder_data import DECODERS, Decoder

VARIANTS = ("model",)


class Scores(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.model = network

    def forward(self, input_ids: Any) -> Any:
        return self.model(input_ids, use_cache=False).logits


def _export(decoder: Decoder, path: Path) -> None:
    network = transformers.AutoModelForCausalLM.from_pretrained(
        decoder.repository, dtype=torch.float32
    )
    torch.onnx.export(
        Scores(network).eval(),
        (torch.arange(16).reshape(2, 8),),
        path,
        input_names=["input_ids"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch", 1: "sequence"},),
        verbose=False,
    )


def make(decoder: Decoder, variants: list[str]) -> None:
    decoder.folder.mkdir(parents=True, exist_ok=True)
    for variant in variants:
        path = decoder.file(variant)
        if path.exists():
            continue
        print(f"exporting {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=decoder.folder) as folder:
            _export(decoder, Path(folder, path.name))
            # The weights move before the file that names them, which marks a finished export.
            for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
                file.rename(decoder.folder / file.name)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=DECODERS)
    parser.add_argument("--variant", action="append", choices=VARIANTS, help="default: model")
    arguments = parser.parse_args()
    for name in arguments.names:
        make(DECODERS[name], arguments.variant or ["model"])


if __name__ == "__main__":
    main()
