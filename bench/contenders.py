"""The interpreters being compared.

Every measurement is a fresh process that prints one JSON object with `median_us`. So a crash costs
one cell of the table, and no contender's idle threads can disturb another's timing. To add a peer,
subclass `Contender` and list it in `PEERS`.
"""

import functools
import json
import signal
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    median_us: float
    backend: str = ""
    caveat: str = ""


@dataclass(frozen=True)
class Failure:
    reason: str


def _run(command: list[str]) -> str | Failure:
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode < 0:
        return Failure(f"killed by signal: {signal.strsignal(-process.returncode)}")
    if process.returncode > 0:
        lines = process.stderr.strip().splitlines()
        return Failure(lines[-1] if lines else f"exit status {process.returncode}")
    return process.stdout


_SCRATCH = tempfile.TemporaryDirectory()


@functools.cache
def _quantized(model: Path, suffix: str, *flags: str) -> Path | Failure:
    output = Path(tempfile.mkdtemp(dir=_SCRATCH.name), f"model{suffix}")
    command = [sys.executable, "-B", "-m", "bench.quantize_onnx", str(model), str(output), *flags]
    result = _run(command)
    return result if isinstance(result, Failure) else output


class Contender(ABC):
    name: str

    def prepare(self, model: Path) -> Path | Failure:
        """The file to time. For an ONNX model, that is the contender's own int8 form of it."""
        return model

    @abstractmethod
    def command(self) -> list[str]:
        """The program to run, which must accept `MODEL --threads N --seconds S`."""

    def measure(self, model: Path, threads: int, seconds: float) -> Timing | Failure:
        file = self.prepare(model)
        if isinstance(file, Failure):
            return file
        arguments = [str(file), "--threads", str(threads), "--seconds", str(seconds)]
        printed = _run(self.command() + arguments)
        if isinstance(printed, Failure):
            return printed
        result = json.loads(printed)
        return Timing(result["median_us"], result.get("backend", ""), result.get("caveat", ""))


class Peer(Contender):
    suffix: str
    """That of the files that it reads."""

    @abstractmethod
    def describe(self) -> str:
        """The version, and how it is timed."""


class Octavo(Contender):
    def __init__(self, program: Path, backend: str) -> None:
        self.name = f"Octavo {backend}"
        self._program = program
        self._backend = backend

    def prepare(self, model: Path) -> Path | Failure:
        if model.suffix != ".onnx":
            return model
        return _quantized(model, ".octavo", "--octavo", str(self._program.with_name("octavo")))

    def command(self) -> list[str]:
        return [str(self._program), "--backend", self._backend, "--json"]


class LiteRt(Peer):
    name = "LiteRT"
    suffix = ".tflite"

    def command(self) -> list[str]:
        return [sys.executable, "-B", "-m", "bench.time_litert"]

    def describe(self) -> str:
        return (
            f"ai-edge-litert {version('ai-edge-litert')}. XNNPACK ran every operator unless a note "
            "says otherwise. Timed through the native binding's `Invoke`, less the time of the "
            "same call on an empty model, so Python's overhead is not counted."
        )


class OnnxRuntime(Peer):
    name = "ONNX Runtime"
    suffix = ".onnx"

    def prepare(self, model: Path) -> Path | Failure:
        return _quantized(model, ".onnx")

    def command(self) -> list[str]:
        return [sys.executable, "-B", "-m", "bench.time_onnxruntime"]

    def describe(self) -> str:
        return (
            f"onnxruntime {version('onnxruntime')}, with all optimizations. Each side quantizes a "
            "float ONNX file to int8 itself. Timed with bound inputs and outputs, less the time of "
            "the same call on a trivial model."
        )


PEERS: list[Peer] = [LiteRt(), OnnxRuntime()]


def peers_for(models: Sequence[Path]) -> list[Peer]:
    return [peer for peer in PEERS if any(model.suffix == peer.suffix for model in models)]
