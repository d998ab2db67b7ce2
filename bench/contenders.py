"""The interpreters being compared.

Every measurement is a fresh process that prints one JSON object with `median_us`. So a crash costs
one cell of the table, and no contender's idle threads can disturb another's timing. To add a peer,
subclass `Peer` and list it in `peers_for`.
"""

import functools
import json
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from importlib.metadata import version
from pathlib import Path

from bench import models

LITERT = "LiteRT"


@dataclass(frozen=True)
class Timing:
    median_us: float
    load_us: float = 0
    first_us: float = 0
    resident_bytes: int = 0
    macs: int = 0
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
    result = _run(models.module_command("bench.quantize_onnx", model, output, *flags))
    return result if isinstance(result, Failure) else output


@functools.cache
def _converted(octavo: Path, model: Path, batch: int, suffix: str = ".octavo") -> Path | Failure:
    output = Path(tempfile.mkdtemp(dir=_SCRATCH.name), f"model{suffix}")
    command = [str(octavo), "convert", str(model), "-o", str(output)]
    if batch > 1:
        described = _run([str(octavo), "inspect", str(model), "--json"])
        if isinstance(described, Failure):
            return described
        for port in json.loads(described)["inputs"]:
            shape = "x".join(map(str, [batch, *port["shape"][1:]]))
            command += ["--input-shape", f"{port['name']}={shape}"]
    result = _run(command)
    return result if isinstance(result, Failure) else output


class Contender(ABC):
    name: str

    def __init__(self, threads: int, batch: int = 1) -> None:
        self.threads = threads
        self.batch = batch

    def prepare(self, model: Path) -> Path | Failure:
        """The file to time. For an ONNX model, that is the contender's own int8 form of it."""
        return model

    @abstractmethod
    def command(self) -> list[str]:
        """The program to run, which must accept `MODEL --threads N --seconds S`."""

    def measure(self, model: Path, seconds: float) -> Timing | Failure:
        file = self.prepare(model)
        if isinstance(file, Failure):
            return file
        arguments = [str(file), "--threads", str(self.threads), "--seconds", str(seconds)]
        printed = _run(self.command() + arguments)
        if isinstance(printed, Failure):
            return printed
        result = json.loads(printed)
        extras = {
            field.name: result[field.name] for field in fields(Timing) if field.name in result
        }
        return Timing(**extras | {"median_us": result["median_us"] / self.batch})


class Entrant(Contender):
    """Times a file of its own on one thread. The race's model is only a label."""

    def __init__(self, name: str, file: Callable[[], Path], command: list[str]) -> None:
        super().__init__(threads=1)
        self.name, self._file, self._command = name, file, command

    def prepare(self, model: Path) -> Path | Failure:
        try:
            return self._file()
        except ValueError as error:
            return Failure(str(error))

    def command(self) -> list[str]:
        return self._command


class Peer(Contender):
    def takes(self, model: Path) -> bool:
        """Whether it belongs beside Octavo in this model's table."""
        return model.suffix == ".tflite"

    @abstractmethod
    def describe(self) -> str:
        """The version, and how it is timed."""


class Octavo(Contender):
    def __init__(
        self, program: Path, backend: str, threads: int = 1, batch: int = 1, name: str = ""
    ) -> None:
        super().__init__(threads, batch)
        self.name = name or ("Octavo" if backend == "auto" else backend)
        self.program = program
        self._backend = backend

    def prepare(self, model: Path) -> Path | Failure:
        octavo = self.program.with_name("octavo")
        if model.suffix != ".onnx":
            return _converted(octavo, model, self.batch)
        quantized = _quantized(model, ".octavo", "--octavo", str(octavo))
        if isinstance(quantized, Failure):
            return quantized
        return _converted(octavo, quantized, self.batch)

    def command(self) -> list[str]:
        return [str(self.program), "--backend", self._backend, "--json"]


class LiteRt(Peer):
    name = LITERT

    def command(self) -> list[str]:
        return models.module_command("bench.time_litert")

    def describe(self) -> str:
        return (
            f"ai-edge-litert {version('ai-edge-litert')}. XNNPACK ran every operator unless a note "
            "says otherwise. Timed through the native binding's `Invoke`, less the time of the "
            "same call on an empty model, so Python's overhead is not counted."
        )


class OpenVino(Peer):
    name = "OpenVINO"

    def command(self) -> list[str]:
        return models.module_command("bench.time_openvino")

    def describe(self) -> str:
        return (
            f"openvino {version('openvino')}, tuned for latency, on the same file. Timed less the "
            "time of the same call on a trivial model."
        )


class OnnxRuntime(Peer):
    name = "ONNX Runtime"

    def __init__(self, threads: int, octavo: Path) -> None:
        super().__init__(threads)
        self._octavo = octavo

    def takes(self, model: Path) -> bool:
        return model.suffix == ".onnx" or models.float_twin(model) is not None

    def prepare(self, model: Path) -> Path | Failure:
        if (twin := models.float_twin(model)) is not None:
            source = _converted(self._octavo, models.find(twin, self._octavo), 1, ".onnx")
            return source if isinstance(source, Failure) else _quantized(source, ".onnx")
        if model.suffix != ".onnx":
            return Failure("there is no float model to quantize")
        return _quantized(model, ".onnx")

    def command(self) -> list[str]:
        return models.module_command("bench.time_onnxruntime")

    def describe(self) -> str:
        return (
            f"onnxruntime {version('onnxruntime')}, with all optimizations. Each side quantizes a "
            "float ONNX file to int8 itself. For an int8 `.tflite` model it quantizes the float "
            "original, as Octavo writes that in ONNX. Timed with bound inputs and outputs, less "
            "the time of the same call on a trivial model."
        )


def peers_for(group: models.Group, threads: int, octavo: Path) -> list[Peer]:
    peers: list[Peer] = [LiteRt(threads)]
    if group.with_all_peers:
        peers.append(OpenVino(threads))
    if group.with_all_peers or any(model.suffix == ".onnx" for model in group.models):
        peers.append(OnnxRuntime(threads, octavo))
    return [peer for peer in peers if any(map(peer.takes, group.models))]
