"""Quantizes the corpus's float models by Octavo's recipes and with TensorFlow's converter."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench import models, report

TASKS = {
    "resnet8": "cifar10",
    "resnet8_large": "cifar10",
    "vww": "vww",
    "kws": "kws",
    "anomaly": "anomaly",
}
OTHER_RECIPES = ("auto", "int16", "dynamic", "weights", "int4")


def _run(*command: str | Path) -> str:
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode not in (0, 1):  # 1 is only a verdict.
        raise ValueError(process.stderr.strip())
    return process.stdout


def _files(name: str) -> tuple[Path, Path]:
    """The float model and its calibration samples."""
    data = models.CORPUS.parent / "data"
    return models.CORPUS / f"{name}_float.tflite", data / f"{TASKS[name]}.calibration.npy"


def _quantize(octavo: Path, name: str, recipe: str, output: Path) -> None:
    output.unlink(missing_ok=True)  # A model that fails verification replaces no file.
    original, samples = _files(name)
    _run(octavo, "quantize", original, "--calibration", samples, "--recipe", recipe, "-o", output)


def _judge(octavo: Path, original: Path, quantized: Path, task: str) -> tuple[float, str]:
    """The output's signal-to-noise ratio, and the change in top-1 accuracy."""
    data = models.CORPUS.parent / "data"
    flags: list[str | Path] = ["--data", data / f"{task}.calibration.npy"]
    if (data / f"{task}.eval.npy").exists():
        flags = ["--data", data / f"{task}.eval.npy", "--labels", data / f"{task}.labels.npy"]
    found = json.loads(_run(octavo, "verify", original, quantized, *flags, "--json"))
    change = ""
    if "float_accuracy" in found:
        change = f"{100 * (found['quantized_accuracy'] - found['float_accuracy']):+.1f}"
    return found["outputs"][0]["sqnr_db"], change


def compare(octavo: Path) -> str:
    if not models.CORPUS.is_dir():
        raise ValueError(f"the accuracy suite needs the corpus in {models.CORPUS}")
    rows = [
        ["model", "TensorFlow, dB", "Octavo, dB", "gain, dB", "TensorFlow, top-1", "Octavo, top-1"]
    ]
    gains = []
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = Path(folder, "model.tflite"), Path(folder, "model.octavo")
        for name, task in TASKS.items():
            original, samples = _files(name)
            models.with_tensorflow("bench.quantize_tflite", original, samples, theirs)
            _quantize(octavo, name, "int8", ours)
            (low, their_top), (high, our_top) = (
                _judge(octavo, original, model, task) for model in (theirs, ours)
            )
            gains.append(high - low)
            rows.append(
                [name, f"{low:.1f}", f"{high:.1f}", f"{high - low:.1f}", their_top, our_top]
            )
    rows.append(["mean", "", "", f"**{statistics.mean(gains):.1f}**", "", ""])
    return f"## Accuracy of int8\n\n{report.table(rows)}"


def by_recipe(octavo: Path) -> str:
    rows = [["model", *OTHER_RECIPES]]
    with tempfile.TemporaryDirectory() as folder:
        ours = Path(folder, "model.octavo")
        for name, task in TASKS.items():
            original, _ = _files(name)
            rows.append([name])
            for recipe in OTHER_RECIPES:
                _quantize(octavo, name, recipe, ours)
                sqnr, change = _judge(octavo, original, ours, task)
                rows[-1].append(f"{sqnr:.1f}" + (f" ({change})" if change else ""))
    return f"## Other recipes: dB, and the change in top-1\n\n{report.table(rows)}"
