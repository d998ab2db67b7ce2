"""Quantizes and runs the encoders in Octavo and in ONNX Runtime, and scores their outputs.

Models and outputs are kept beside the exports. Octavo's last until the program is rebuilt, and
ONNX Runtime's until it has another version.
"""

import json
import logging
import shutil
import sys
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

from bench import encoder_data, machine, models, tasks, texts
from bench.encoder_data import Encoder, Sample
from bench.time_onnxruntime import open_session

Outputs: TypeAlias = list[NDArray[Any]]

LENGTHS = (16, 64, 256)
SAMPLES_PER_LENGTH = 48


def export(encoder: Encoder, variant: str = "model") -> Path:
    if not encoder.file(variant).exists():
        print(f"exporting {encoder.name}", file=sys.stderr)
        models.run_module("exporters", "bench.encoder_models", encoder.name, "--variant", variant)
    return encoder.file(variant)


def _samples(encoder: Encoder, name: str, make: Callable[[], list[Sample]]) -> Path:
    folder = encoder.folder / name
    if not folder.exists():
        encoder_data.write_samples(folder, make())
    return folder


def _filled(encoder: Encoder, length: int) -> Path:
    name = f"tokens{length}"
    return _samples(encoder, name, lambda: encoder_data.filled(encoder, length, SAMPLES_PER_LENGTH))


def evaluation(encoder: Encoder) -> Path:
    export(encoder)
    return encoder.folder / "evaluation"


def cases(encoder: Encoder) -> dict[str, Path]:
    """Folders of evaluation samples, by description. All the samples of one have the same shape."""
    if encoder.reads != "text":
        return {encoder.reads: evaluation(encoder)}
    return {f"{length} tokens": _filled(encoder, length) for length in LENGTHS}


class Model(ABC):
    """One runtime's form of an encoder."""

    @abstractmethod
    def file(self) -> Path:
        """Makes it on first use."""

    @abstractmethod
    def _run(self, samples: Path, results: Path) -> None:
        """Writes a folder with an `.npz` for each sample."""

    def _results(self) -> Path:
        """Where the outputs are kept."""
        return self.file().with_suffix("")

    def outputs(self, samples: Path) -> Outputs:
        results = self._results() / samples.name
        if not results.exists():
            print(f"running {self.file()} on {samples.name}", file=sys.stderr)
            self._run(samples, results)
        return [np.squeeze(found["output_0"]) for found in encoder_data.read_samples(results)]


@dataclass(frozen=True)
class _InOnnxRuntime(Model):
    encoder: Encoder

    @property
    def _folder(self) -> Path:
        return self.encoder.folder / f"onnxruntime-{onnxruntime.__version__}"

    def _run(self, samples: Path, results: Path) -> None:
        session = open_session(self.file(), threads=1)
        found = (session.run(None, sample)[0] for sample in encoder_data.read_samples(samples))
        encoder_data.write_samples(results, ({"output_0": output} for output in found))


class OnnxRuntimeFloat(_InOnnxRuntime):
    def file(self) -> Path:
        return export(self.encoder)

    def _results(self) -> Path:
        return self._folder / "float"


class OnnxRuntimeInt8(_InOnnxRuntime):
    def file(self) -> Path:
        # Without VNNI, its sums of two 8-bit products saturate unless the weights have 7 bits.
        reduce_range = not machine.has_vnni()
        path = self._folder / ("int7.onnx" if reduce_range else "int8.onnx")
        if not path.exists():
            source, partial = export(self.encoder), path.with_suffix(".partial")
            self._folder.mkdir(exist_ok=True)
            logging.getLogger().setLevel(logging.ERROR)
            quantization.quantize_dynamic(
                source, partial, per_channel=True, reduce_range=reduce_range
            )
            partial.rename(path)
        return path


@dataclass(frozen=True)
class Quantized(Model):
    """Octavo's. The recipe `auto` gets no flag but the samples, and `dynamic` gets no samples."""

    octavo: Path
    encoder: Encoder
    recipe: str = "auto"

    @property
    def _path(self) -> Path:
        program = zlib.crc32(bytes(self.octavo.resolve()))
        return self.encoder.folder / f"octavo-{program:08x}" / f"{self.recipe}.octavo"

    def _quantize(self) -> dict[str, Any]:
        command: list[str | Path] = [self.octavo, "quantize", export(self.encoder), "--json"]
        if self.recipe != "auto":
            command += ["--recipe", self.recipe]
        if self.recipe != "dynamic":
            command += ["--calibration", self.encoder.folder / "calibration"]
        self._path.parent.mkdir(exist_ok=True)
        self._path.unlink(missing_ok=True)
        shutil.rmtree(self._path.with_suffix(""), ignore_errors=True)
        print(f"quantizing {self.encoder.name} by {self.recipe}", file=sys.stderr)
        start = time.perf_counter()
        printed = tasks.run(*command, "-o", self._path)
        return {**json.loads(printed), "seconds": time.perf_counter() - start}

    def report(self) -> dict[str, Any]:
        """What `octavo quantize --json` printed, and the `seconds` that it took."""
        record, built = self._path.with_suffix(".json"), self.octavo.stat().st_mtime_ns
        if not record.exists() or json.loads(record.read_text())["built"] != built:
            record.unlink(missing_ok=True)
            record.write_text(json.dumps({**self._quantize(), "built": built}))
        return dict(json.loads(record.read_text()))

    def file(self) -> Path:
        self.report()
        return self._path

    def float_nodes(self) -> list[str]:
        nodes = json.loads(tasks.run(self.octavo, "inspect", self.file(), "--json"))["nodes"]
        return [node["name"] for node in nodes if node["type"].startswith("float")]

    def _run(self, samples: Path, results: Path) -> None:
        partial = results.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        tasks.run(self.octavo, "run", self.file(), "--input", samples, "--output", f"{partial}/")
        partial.rename(results)


def sqnr_db(encoder: Encoder, model: Model, samples: Path) -> float:
    """Against ONNX Runtime's float outputs, over all values of all the samples together."""
    signal = noise = 0.0
    expected = OnnxRuntimeFloat(encoder).outputs(samples)
    for want, got in zip(expected, model.outputs(samples), strict=True):
        signal += np.square(want, dtype=np.float64).sum()
        noise += np.square(want - got, dtype=np.float64).sum()
    return float(10 * np.log10(signal / noise)) if noise else float("inf")


def _tokenized(encoder: Encoder, name: str, lines: list[str]) -> Path:
    return _samples(encoder, name, lambda: [encoder_data.tokenize(encoder, x) for x in lines])


def _ranks(values: NDArray[Any]) -> NDArray[Any]:
    """Equal values share the mean of their ranks."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[groups])


def stsb_spearman(encoder: Encoder, model: Model) -> float:
    pairs = texts.stsb("eval")
    samples = _tokenized(encoder, "stsb", [text for pair in pairs for text in pair[:2]])
    pooled = np.array([states.mean(0) for states in model.outputs(samples)], np.float64)
    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
    cosines, scores = (pooled[0::2] * pooled[1::2]).sum(1), np.array([pair[2] for pair in pairs])
    return float(100 * np.corrcoef(_ranks(cosines), _ranks(scores))[0, 1])


def sst2_accuracy(encoder: Encoder, model: Model) -> float:
    rows = texts.sst2("eval")
    logits = model.outputs(_tokenized(encoder, "sst2", [sentence for sentence, _ in rows]))
    return float(100 * np.mean(np.argmax(logits, 1) == [label for _, label in rows]))


def top1_agreement(encoder: Encoder, model: Model) -> float:
    samples = evaluation(encoder)
    want, got = (np.argmax(x.outputs(samples), 1) for x in (OnnxRuntimeFloat(encoder), model))
    return float(100 * np.mean(want == got))


TASKS: dict[str, tuple[str, Callable[[Encoder, Model], float]]] = {
    "minilm": ("STS-B, Spearman", stsb_spearman),
    "distilbert": ("SST-2, accuracy", sst2_accuracy),
    "vit": ("top-1 agreement with float", top1_agreement),
    "mpnet": ("STS-B, Spearman", stsb_spearman),
}
"""By encoder, the name of its task and its score out of 100."""
