"""Times models with open shapes beside the same models fixed, at several extents."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from bench import models, networks, quantizer, report, tasks, texts

FOLDER = models.MADE / "open"


@dataclass(frozen=True)
class Subject:
    name: str
    write: Callable[[Path], tuple[Path, list[str]]]
    """Fills a folder with samples, and gives the float model and the flags to quantize it by."""
    bounds: list[str]
    shapes: list[str]


def _minilm(samples: Path) -> tuple[Path, list[str]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(tasks.MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    for index, text in enumerate(texts.sentences("calibration")[:128]):
        arrays = tasks.minilm_inputs(np.array([tokenizer.encode(text).ids]))
        np.savez(samples / f"{index}.npz", allow_pickle=False, **arrays)
    return Path(hf_hub_download(tasks.MINILM, "onnx/model.onnx")), []


def _link_pictures(samples: Path) -> list[str]:
    quantizer.link_pictures(samples, 16)
    return ["--recipe", "int8", *quantizer.IMAGENET]


def _resnet(layers: int, *shape: int | str) -> Callable[[Path], tuple[Path, list[str]]]:
    return lambda samples: (
        networks.resnet(FOLDER / "float.onnx", layers, shape),
        _link_pictures(samples),
    )


def _lstm(samples: Path) -> tuple[Path, list[str]]:
    for steps in range(10, 42):
        np.save(samples / f"{steps}.npy", np.random.default_rng(steps).normal(size=(steps, 1, 32)))
    return networks.lstm(FOLDER / "float.onnx", "steps"), ["--recipe", "int8"]


SUBJECTS = (
    Subject(
        "MiniLM", _minilm, ["sequence_length=512"], [f"input_ids=1x{n}" for n in (2, 17, 128, 512)]
    ),
    Subject(
        "ResNet-18",
        _resnet(18, 1, 3, "height", "width"),
        ["height=640", "width=640"],
        ["1x3x33x47", "1x3x224x224", "1x3x480x640"],
    ),
    Subject("LSTM", _lstm, ["steps=1000"], [f"{n}x1x32" for n in (2, 37, 1000)]),
    Subject(
        "ResNet-50",
        _resnet(50, "batch", 3, 224, 224),
        ["batch=8"],
        [f"{n}x3x224x224" for n in (1, 3, 8)],
    ),
)


def quantized(octavo: Path, subject: Subject) -> Path:
    path = FOLDER / f"{subject.name}.octavo"
    if not path.exists() or path.stat().st_mtime < octavo.stat().st_mtime:
        samples = FOLDER / subject.name
        samples.mkdir(parents=True, exist_ok=True)
        for old in samples.iterdir():
            old.unlink()
        model, flags = subject.write(samples)
        path.unlink(missing_ok=True)  # A model that fails verification replaces no file.
        tasks.run(octavo, "quantize", model, "--calibration", samples, *flags, "-o", path)
    return path


def compare(program: Path, backend: str, rounds: int, seconds: float) -> str:
    rows = [["model", "input", "fixed, µs", "open, µs", "ratio", "resize, µs", "same bits"]]
    for subject in SUBJECTS:
        model = quantized(program.with_name("octavo"), subject)
        bounds = [f"--dim={bound}" for bound in subject.bounds]
        for shape in subject.shapes:
            flags = [f"--input-shape={shape}", f"--backend={backend}", f"--seconds={seconds}"]
            turns: list[list[dict[str, Any]]] = [
                [
                    json.loads(tasks.run(program, model, *flags, *own, "--json"))
                    for own in ([], bounds)
                ]
                for _ in range(rounds)
            ]
            fixed, opened = (statistics.median(t[i]["median_us"] for t in turns) for i in (0, 1))
            resize = statistics.median(turn[1]["resize_us"] for turn in turns)
            same = len({result["checksum"] for turn in turns for result in turn}) == 1
            times = [f"{fixed:,.1f}", f"{opened:,.1f}", f"{opened / fixed:.2f}", f"{resize:.1f}"]
            rows.append([subject.name, shape.split("=")[-1], *times, "yes" if same else "NO"])
    return f"## Open shapes\n\n{report.table(rows)}"
