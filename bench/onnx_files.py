"""Quantized ONNX files in both directions: ours in ONNX Runtime, and its own in Octavo."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

from bench import accuracy, models, quantize_onnx, report, tasks
from bench.contenders import Entrant
from bench.race import Race

EXPORTS = {
    "float": None,
    "`auto`": [],
    "`auto` with `signed_weights`": ["--set", "signed_weights=true"],
}
IMPORTS = ("mnist_cnn_onnx", "ultraface_onnx", "dtln_onnx", "gtcrn_onnx")


def time_exports(octavo: Path, race: Race) -> str:
    timer = models.module_command("bench.time_onnxruntime")
    rows = [["model", *EXPORTS]]
    for name in accuracy.TASKS:
        original, samples = accuracy.files(name)
        with tempfile.TemporaryDirectory() as folder:
            forms = []
            for form, flags in EXPORTS.items():
                job = (
                    ["convert"]
                    if flags is None
                    else ["quantize", f"--calibration={samples}", *flags]
                )
                file = Path(folder, f"{form}.onnx")
                tasks.run(octavo, *job, original, "-o", file)
                forms.append(Entrant(form, file.resolve, timer))
            results = race.run(Path(name), forms)
        rows.append([name, *(report.duration(results[form]) for form in forms)])
    return f"## Octavo's exports in ONNX Runtime, µs\n\n{report.table(rows)}"


def _first_outputs(
    model: Path, samples: list[quantize_onnx.Inputs], optimized: bool
) -> NDArray[np.float32]:
    options = onnxruntime.SessionOptions()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    return np.stack([session.run(None, sample)[0] for sample in samples])


def compare_imports(octavo: Path) -> str:
    """The largest difference from ONNX Runtime without optimizations, over the output's range."""
    onnxruntime.set_default_logger_severity(3)
    rows = [["model", "ONNX Runtime, optimized", "Octavo"]]
    for name in IMPORTS:
        source = models.CORPUS / f"{name}.onnx"
        data = models.CORPUS.parent / "cases" / f"{name}.inputs.npz"
        ports = [port.name for port in onnxruntime.InferenceSession(source).get_inputs()]
        with np.load(data) as stored:
            arrays = [stored[f"input_{i}"] for i in range(len(ports))]
        samples = [dict(zip(ports, one, strict=True)) for one in zip(*arrays, strict=True)]
        with tempfile.TemporaryDirectory() as folder:
            quantized, results = Path(folder, "model.onnx"), Path(folder, "results.npz")
            quantization.quantize_static(source, quantized, quantize_onnx.Feed(samples))
            plain, optimized = (_first_outputs(quantized, samples, on) for on in (False, True))
            tasks.run(octavo, "run", quantized, "--input", data, "--output", results)
            ours = np.load(results)["output_0"]
        gaps = (np.abs(found - plain).max() / np.ptp(plain) for found in (optimized, ours))
        rows.append([name, *(f"{gap:.1%}" for gap in gaps)])
    return f"## ONNX Runtime's quantized files\n\n{report.table(rows)}"
