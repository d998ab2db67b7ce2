"""Quantizes real models that int8 alone fails on, and judges each by its task on fresh samples."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

from bench import models, report, speech, texts

Arrays: TypeAlias = dict[str, NDArray[Any]]
PARTS = ("calibration", "eval")
MINILM = "Xenova/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Task:
    model: Path
    flags: list[str]
    samples: Callable[[str], Arrays]
    judge: Callable[[Arrays, Arrays], str]


def spread_db(expected: Arrays, found: Arrays) -> str:
    want, got = (x["output_0"].reshape(-1, x["output_0"].shape[-1]) for x in (expected, found))
    return f"{10 * np.log10(want.var(0).mean() / np.mean((want - got) ** 2)):.1f} dB"


def blazeface() -> Task:
    def samples(part: str) -> Arrays:
        images = np.load(models.CORPUS.parent / "data" / f"vww.{part}.npy")
        large = [Image.fromarray((255 * x).astype(np.uint8)).resize((128, 128)) for x in images]
        return {"input": np.asarray(large, np.float32) / 127.5 - 1}

    def judge(expected: Arrays, found: Arrays) -> str:
        want, got = expected["output_1"] > 0, found["output_1"] > 0
        return (
            f"keeps {np.sum(want & got)} of {np.sum(want)} detections, adds {np.sum(got & ~want)}"
        )

    return Task(models.CORPUS / "blazeface_float16.tflite", [], samples, judge)


def silero_vad() -> Task:
    def samples(part: str) -> Arrays:
        frames = sliding_window_view(speech.noisy(part, 90), 576)[::512]
        return {"input": frames, "sr": np.full(len(frames), speech.RATE)}

    def judge(expected: Arrays, found: Arrays) -> str:
        agree = np.mean((expected["output_0"] > 0.5) == (found["output_0"] > 0.5))
        return f"agrees on {agree:.1%} of frames"

    flags = ["--input-shape", "input=1x576", "--stream", "--state-link", "1=1"]
    return Task(models.CORPUS / "silero_vad_onnx.onnx", flags, samples, judge)


def gtcrn() -> Task:
    def samples(part: str) -> Arrays:
        frames = sliding_window_view(speech.noisy(part, 30), 512)[::256]
        spectra = np.fft.rfft(frames * np.sqrt(np.hanning(513)[:512]))
        return {"mix": np.stack([spectra.real, spectra.imag], -1).astype(np.float32)}

    flags = ["--stream", *(f"--state-link={i}={i}" for i in (1, 2, 3))]
    return Task(models.CORPUS / "gtcrn_onnx.onnx", flags, samples, spread_db)


def minilm_inputs(ids: NDArray[Any]) -> Arrays:
    """Token 0 is padding."""
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}


def minilm() -> Task:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))

    def samples(part: str) -> Arrays:
        ids = np.zeros((128, 64), np.int64)
        for row, text in zip(ids, texts.sentences(part), strict=False):
            tokens = list(tokenizer.encode(text).ids)[: len(row)]
            row[: len(tokens)] = tokens
        return minilm_inputs(ids)

    names = ("input_ids", "attention_mask", "token_type_ids")
    flags = [f"--input-shape={name}=1x64" for name in names]
    return Task(Path(hf_hub_download(MINILM, "onnx/model.onnx")), flags, samples, spread_db)


TASKS = (blazeface, silero_vad, gtcrn, minilm)


def run(*command: str | Path) -> str:
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode not in (0, 1):  # 1 is only a verdict.
        raise ValueError(process.stderr.strip())
    return process.stdout


def _attempt(octavo: Path, task: Task, folder: Path, recipe: str) -> tuple[str, dict[str, Any]]:
    calibration, fresh = (folder / f"{part}.npz" for part in PARTS)
    quantized = folder / f"{recipe}.octavo"
    flags: list[str | Path] = ["--calibration", calibration, "--recipe", recipe, *task.flags]
    made = json.loads(run(octavo, "quantize", task.model, *flags, "-o", quantized, "--json"))
    results = []
    for model in (task.model, quantized):
        run(octavo, "run", model, "--input", fresh, "-o", folder / "out.npz", *task.flags)
        results.append(dict(np.load(folder / "out.npz")))
    return f"{task.judge(*results)} ({'passed' if made['passed'] else 'failed'})", made


def compare(octavo: Path) -> str:
    rows = [["model", "int8", "auto", "nodes widened", "in integers"]]
    for make in TASKS:
        task = make()
        with tempfile.TemporaryDirectory() as folder:
            for part in PARTS:
                np.savez(Path(folder, f"{part}.npz"), allow_pickle=False, **task.samples(part))
            plain, _ = _attempt(octavo, task, Path(folder), "int8")
            ours, made = _attempt(octavo, task, Path(folder), "auto")
        share = f"{made['integer_share']:.0%}"
        rows.append([make.__name__, plain, ours, str(len(made["widened"])), share])
    return f"## Models that need more than int8, on fresh samples\n\n{report.table(rows)}"
