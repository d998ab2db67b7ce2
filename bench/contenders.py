"""The interpreters being compared.

Every measurement is a fresh process that prints one JSON object with `median_us`. So a crash costs
one cell of the table, and no contender's idle threads can disturb another's timing. To add a peer,
subclass `Contender` and list it in `PEERS`.
"""

import json
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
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


class Contender(ABC):
    name: str

    @abstractmethod
    def command(self) -> list[str]:
        """The program to run, which must accept `MODEL --threads N --seconds S`."""

    def measure(self, model: Path, threads: int, seconds: float) -> Timing | Failure:
        arguments = [str(model), "--threads", str(threads), "--seconds", str(seconds)]
        process = subprocess.run(
            self.command() + arguments, capture_output=True, text=True, errors="replace"
        )
        if process.returncode < 0:
            return Failure(f"killed by signal: {signal.strsignal(-process.returncode)}")
        if process.returncode > 0:
            lines = process.stderr.strip().splitlines()
            return Failure(lines[-1] if lines else f"exit status {process.returncode}")
        result = json.loads(process.stdout)
        return Timing(result["median_us"], result.get("backend", ""), result.get("caveat", ""))


class Peer(Contender):
    @abstractmethod
    def describe(self) -> str:
        """The version, and how it is timed."""


class Octavo(Contender):
    def __init__(self, program: Path, backend: str) -> None:
        self.name = f"Octavo {backend}"
        self._program = program
        self._backend = backend

    def command(self) -> list[str]:
        return [str(self._program), "--backend", self._backend, "--json"]


class LiteRt(Peer):
    name = "LiteRT"

    def command(self) -> list[str]:
        return [sys.executable, "-B", "-m", "bench.time_litert"]

    def describe(self) -> str:
        return (
            f"ai-edge-litert {version('ai-edge-litert')}. XNNPACK ran every operator unless a note "
            "says otherwise. Timed through the native binding's `Invoke`, less the time of the "
            "same call on an empty model, so Python's overhead is not counted."
        )


PEERS: list[Peer] = [LiteRt()]
