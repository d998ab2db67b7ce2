"""Compares language models in Octavo with llama.cpp, on the same weights, text and threads."""

import json
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import machine, models, quantizer, report, tasks
from bench.decoder_data import GGUF_TYPES, WINDOW, Decoder

PARTS = ("accuracy", "speed")
COUNTS = ("--prompt", "128", "--generate", "128")
PEERS = {"auto": ("Q8_0",), "int4": ("Q4_0", "IQ4_NL")}
"""For each recipe, llama.cpp's types of as many bits."""
SPEEDS = ("prompt_tokens_per_s", "generated_tokens_per_s")

Figures = dict[str, Any]


def _export(decoder: Decoder) -> Path:
    if not decoder.file().exists():
        models.run_module("exporters", "bench.decoder_models", decoder.name)
    return decoder.file()


def _megabytes(file: Path) -> str:
    return f"{file.stat().st_size / 1e6:.1f}"


@dataclass(frozen=True)
class Suite:
    program: Path
    backend: str
    rounds: int
    decoders: Sequence[Decoder]
    avx2_only: bool

    def _in_llama(self, decoder: Decoder, kind: str, *flags: str | Path) -> Figures:
        environment = "llama_avx2" if self.avx2_only else "llama"
        if not decoder.gguf(kind).exists():
            models.run_module(environment, "bench.gguf_models", decoder.name)
        printed = models.run_module(environment, "bench.time_llama", decoder.gguf(kind), *flags)
        return dict(json.loads(printed))

    def _quantize(self, decoder: Decoder, recipe: str) -> tuple[Path, quantizer.Cost]:
        """It is kept until the tool is built again."""
        octavo, path = self.program.with_name("octavo"), decoder.folder / f"{recipe}.octavo"
        record = path.with_suffix(".json")
        if not record.exists() or record.stat().st_mtime < octavo.stat().st_mtime:
            print(f"quantizing {decoder.name} by {recipe}", file=sys.stderr)
            path.unlink(missing_ok=True)
            samples, flags = decoder.samples("calibration"), ("--recipe", recipe)
            cost = quantizer.measure(octavo, _export(decoder), samples, *flags, output=path)
            record.write_text(json.dumps(cost))
        return path, quantizer.Cost(*json.loads(record.read_text()))

    def accuracy(self) -> str:
        rows = [["model", "form", "MB", "perplexity", "over float", "KL", "top-1", "quantizing"]]
        for decoder in self.decoders:
            text, real = decoder.samples("eval"), 0.0
            for recipe in PEERS:
                file, cost = self._quantize(decoder, recipe)
                command = [self.program.with_name("octavo"), "verify", _export(decoder), file]
                printed = tasks.run(
                    *map(str, command), "--data", str(text), "--threads", "2", "--json"
                )
                found = json.loads(printed)["outputs"][0]
                real, ours = found["float_perplexity"], found["quantized_perplexity"]
                row = [decoder.name, f"Octavo, {recipe}", _megabytes(file), f"{ours:.2f}"]
                row += [f"{ours / real - 1:+.2%}", f"{found['kl_divergence']:.4f}"]
                row.append(f"{found['top1_agreement']:.1%}")
                rows.append([*row, f"{cost.seconds:.0f} s, {cost.megabytes:.0f} MB, {cost.result}"])
            for kind in GGUF_TYPES:
                found = self._in_llama(decoder, kind, "--perplexity", text, "--threads", "2")
                theirs, size = found["perplexity"], _megabytes(decoder.gguf(kind))
                row = [decoder.name, f"llama.cpp, {kind}", size, f"{theirs:.2f}"]
                rows.append([*row, f"{theirs / real - 1:+.2%}", "", "", ""])
            rows.append([decoder.name, "float", "", f"{real:.2f}", "", "", "", ""])
        remark = f"On WikiText-2 in windows of {WINDOW} tokens, over all but the first of each."
        return f"## Decoders: closeness to float\n\n{remark}\n\n{report.table(rows)}"

    def _race(self, decoder: Decoder, recipe: str, file: Path, threads: int) -> list[str]:
        flags = [*COUNTS, "--threads", str(threads), "--seconds", "1"]
        ours: list[Figures] = []
        theirs: dict[str, list[Figures]] = {kind: [] for kind in PEERS[recipe]}
        bandwidths = []
        for _ in range(self.rounds):
            command = [self.program, file, "--backend", self.backend, "--json"]
            ours.append(json.loads(tasks.run(*map(str, command), *flags)))
            for kind, turns in theirs.items():
                turns.append(self._in_llama(decoder, kind, *flags))
            bandwidths.append(machine.bandwidth(self.program, file.stat().st_size, threads))

        def median(turns: list[Figures], key: str) -> float:
            return float(statistics.median(turn[key] for turn in turns))

        row = [decoder.name, recipe, str(threads)]
        for key in SPEEDS:
            own, best = median(ours, key), max(median(turns, key) for turns in theirs.values())
            row += [f"{own:,.0f}", f"{best:,.0f}", f"{own / best:.2f}"]
        bandwidth = statistics.median(bandwidths)
        share = median(ours, SPEEDS[1]) * file.stat().st_size / bandwidth
        resident = median(ours, "resident_bytes") / 1e6
        return [*row, f"{share:.0%} of {bandwidth / 1e9:.0f} GB/s", f"{resident:.0f}"]

    def speed(self) -> str:
        heading = ["model", "recipe", "threads", "prompt", "llama.cpp", "ratio"]
        rows = [[*heading, "generation", "llama.cpp", "ratio", "bandwidth", "resident MB"]]
        for decoder in self.decoders:
            for recipe, kinds in PEERS.items():
                file, _ = self._quantize(decoder, recipe)
                version = self._in_llama(decoder, kinds[0], "--seconds=0", "--generate=1")[
                    "version"
                ]
                for threads in (1, 2):
                    print(f"timing {decoder.name}, {recipe}, on {threads}", file=sys.stderr)
                    with machine.pinned(threads):
                        rows.append(self._race(decoder, recipe, file, threads))
        remark = (
            f"Tokens a second, with `{' '.join(COUNTS)}`: the median of {self.rounds} interleaved "
            f"rounds. The peer is llama-cpp-python {version}, with its fastest type of those bits. "
            "Bandwidth is the file's size for each token, over that of a plain read of as much."
        )
        return f"## Decoders: speed\n\n{remark}\n\n{report.table(rows)}"

    def tables(self, parts: Sequence[str]) -> Iterator[str]:
        if "accuracy" in parts:
            yield self.accuracy()
        if "speed" in parts:
            yield self.speed()
