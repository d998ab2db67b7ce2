"""Quantizes the corpus's float models by Octavo's recipes and with TensorFlow's converter."""

import functools
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np

from bench import charts, models, report, tasks

DATA = models.CORPUS.parent / "data"
TASKS = {
    "resnet8": "cifar10",
    "resnet8_large": "cifar10",
    "vww": "vww",
    "kws": "kws",
    "anomaly": "anomaly",
}
OTHER_RECIPES = ("auto", "int16", "dynamic", "weights", "int4")


@functools.cache
def _samples(task: str) -> tuple[Path, Path]:
    """Those to calibrate on, and those to judge on. A task with only one set gives half to each."""
    calibration, evaluation = (DATA / f"{task}.{part}.npy" for part in tasks.PARTS)
    if evaluation.exists():
        return calibration, evaluation
    models.MADE.mkdir(parents=True, exist_ok=True)
    first, second = (models.MADE / f"{task}.{part}.npy" for part in tasks.PARTS)
    for path, half in zip((first, second), np.array_split(np.load(calibration), 2), strict=True):
        np.save(path, half)
    return first, second


def files(name: str) -> tuple[Path, Path]:
    """The float model and its calibration samples."""
    return models.CORPUS / f"{name}_float.tflite", _samples(TASKS[name])[0]


def _quantize(octavo: Path, name: str, recipe: str, output: Path) -> None:
    output.unlink(missing_ok=True)  # A model that fails verification replaces no file.
    original, samples = files(name)
    tasks.run(
        octavo, "quantize", original, "--calibration", samples, "--recipe", recipe, "-o", output
    )


def _judge(octavo: Path, original: Path, quantized: Path, task: str) -> tuple[float, str]:
    """The output's signal-to-noise ratio, and the change in top-1 accuracy."""
    flags: list[str | Path] = ["--data", _samples(task)[1]]
    if (labels := DATA / f"{task}.labels.npy").exists():
        flags += ["--labels", labels]
    found = json.loads(tasks.run(octavo, "verify", original, quantized, *flags, "--json"))
    change = ""
    if "float_accuracy" in found:
        change = f"{100 * (found['quantized_accuracy'] - found['float_accuracy']):+.1f}"
    return found["outputs"][0]["sqnr_db"], change


def compare(octavo: Path, chart_folder: Path | None) -> str:
    if not models.CORPUS.is_dir():
        raise ValueError(f"the accuracy suite needs the corpus in {models.CORPUS}")
    rows = [
        ["model", "TensorFlow, dB", "Octavo, dB", "gain, dB", "TensorFlow, top-1", "Octavo, top-1"]
    ]
    decibels: dict[str, list[float]] = {"Octavo": [], "TensorFlow": []}
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = Path(folder, "model.tflite"), Path(folder, "model.octavo")
        for name, task in TASKS.items():
            original, samples = files(name)
            models.with_tensorflow("bench.quantize_tflite", original, samples, theirs)
            _quantize(octavo, name, "int8", ours)
            (low, their_top), (high, our_top) = (
                _judge(octavo, original, model, task) for model in (theirs, ours)
            )
            decibels["Octavo"].append(high)
            decibels["TensorFlow"].append(low)
            rows.append(
                [name, f"{low:.1f}", f"{high:.1f}", f"{high - low:.1f}", their_top, our_top]
            )
    gain = statistics.mean(decibels["Octavo"]) - statistics.mean(decibels["TensorFlow"])
    rows.append(["mean", "", "", f"**{gain:.1f}**", "", ""])
    if chart_folder:
        title = "Closeness of int8 to float, in dB. 6 more is half the error."
        charts.bars(chart_folder / "accuracy.svg", title, list(TASKS), decibels)
    return f"## Accuracy of int8\n\n{report.table(rows)}"


def by_recipe(octavo: Path) -> str:
    rows = [["model", *OTHER_RECIPES]]
    with tempfile.TemporaryDirectory() as folder:
        ours = Path(folder, "model.octavo")
        for name, task in TASKS.items():
            original, _ = files(name)
            rows.append([name])
            for recipe in OTHER_RECIPES:
                _quantize(octavo, name, recipe, ours)
                sqnr, change = _judge(octavo, original, ours, task)
                rows[-1].append(f"{sqnr:.1f}" + (f" ({change})" if change else ""))
    return f"## Other recipes: dB, and the change in top-1\n\n{report.table(rows)}"
