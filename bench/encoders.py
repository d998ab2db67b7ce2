"""Compares transformer encoders in Octavo with ONNX Runtime's float and dynamic int8."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
import onnxruntime

from bench import encoder_results, machine, models, report, tasks
from bench.contenders import Entrant, Failure
from bench.encoder_data import Encoder
from bench.encoder_results import Model, OnnxRuntimeFloat, OnnxRuntimeInt8, Quantized
from bench.race import Race

PARTS = ("accuracy", "dynamic", "speed", "int16", "tasks")

Arguments = ParamSpec("Arguments")


@dataclass
class Table:
    """A figure that cannot be had is NaN, and costs one cell. A note below gives the reason."""

    title: str
    remark: str
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def note(self, encoder: Encoder, reason: str) -> float:
        line = f"- {encoder.name}: {reason.splitlines()[-1] if reason else 'crashed'}"
        if line not in self.notes:
            self.notes.append(line)
        return math.nan

    def attempt(
        self,
        encoder: Encoder,
        measure: Callable[Arguments, float],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> float:
        try:
            return measure(*arguments, **keywords)
        except ValueError as error:
            return self.note(encoder, str(error))

    def __str__(self) -> str:
        blocks = [f"## {self.title}", self.remark, report.table(self.rows), "\n".join(self.notes)]
        return "\n\n".join(filter(None, blocks))


def _cells(form: str, *values: float) -> list[str]:
    return ["none" if math.isnan(value) else format(value, form) for value in values]


def _megabytes(model: Model) -> float:
    return model.file().stat().st_size / 1e6


def _flags_for(sample: Path) -> list[str]:
    """Has octavo-bench take a sample's shape, with its axes left open as ONNX Runtime's are."""
    arrays = np.load(sample)
    flags = [f"--input-shape={name}={'x'.join(map(str, arrays[name].shape))}" for name in arrays]
    if "attention_mask" in arrays:
        flags.append(f"--dim=sequence={max(encoder_results.LENGTHS)}")
    return flags


@dataclass(frozen=True)
class Suite:
    program: Path
    backend: str
    race: Race
    encoders: Sequence[Encoder]

    def _ours(self, encoder: Encoder, recipe: str = "auto") -> Quantized:
        return Quantized(self.program.with_name("octavo"), encoder, recipe)

    def _timer(self, sample: Path) -> list[str]:
        return [str(self.program), "--backend", self.backend, "--json", *_flags_for(sample)]

    def _cases(self) -> Iterator[tuple[Encoder, str, Path]]:
        for encoder in self.encoders:
            for description, samples in encoder_results.cases(encoder).items():
                yield encoder, description, samples

    def _milliseconds(self, table: Table, encoder: Encoder, entrants: list[Entrant]) -> list[float]:
        label = Path(encoder.name)
        for entrant in entrants:  # Before pinning, so that the time to quantize is on two cores.
            entrant.prepare(label)
        with machine.pinned(1):
            results = self.race.run(label, entrants)
        return [
            table.note(encoder, found.reason)
            if isinstance(found := results[entrant], Failure)
            else found.median_us / 1e3
            for entrant in entrants
        ]

    def _on_reference(self, table: Table, model: Quantized, sample: Path) -> list[str]:
        """The share of the profile that the reference kernels take, and their largest node's."""
        try:
            command = [*self._timer(sample), "--profile", f"--seconds={self.race.seconds}"]
            file = model.file()
            with machine.pinned(1):
                nodes: list[dict[str, Any]] = json.loads(tasks.run(*command, file))["nodes"]
        except ValueError as error:
            return _cells("", table.note(model.encoder, str(error))) * 2
        total = sum(node["median_us"] for node in nodes)
        slow = [(x["median_us"] / total, x["op"]) for x in nodes if x["backend"] == "reference"]
        largest, operator = max(slow, default=(0, ""))
        return [f"{sum(share for share, _ in slow):.1%}", f"{operator} {largest:.2%}".strip()]

    def files(self) -> Table:
        heading = ["model", "verdict", "seconds", "Octavo, MB", "ONNX Runtime, MB", "ratio"]
        remark = "With no flag but the samples, on two cores."
        table = Table("Encoders: quantizing", remark, [heading])
        for encoder in self.encoders:
            model = self._ours(encoder)
            ours = table.attempt(encoder, _megabytes, model)
            theirs = table.attempt(encoder, _megabytes, OnnxRuntimeInt8(encoder))
            verdict, seconds = "refused", math.nan
            if not math.isnan(ours):
                made = model.report()
                verdict, seconds = "passed" if made["passed"] else "failed", made["seconds"]
            figures = [*_cells(".1f", seconds, ours, theirs), *_cells(".2f", ours / theirs)]
            table.rows.append([encoder.name, verdict, *figures])
        return table

    def accuracy(self, recipes: Sequence[str]) -> Table:
        heading = ["model", "input", "ONNX Runtime"]
        heading += [label for recipe in recipes for label in (recipe, "gain")]
        remark = "SQNR in dB on evaluation data. Neither `dynamic` nor ONNX Runtime gets samples."
        table = Table("Encoders: closeness to float", remark, [heading])
        for encoder in self.encoders:
            cases = encoder_results.cases(encoder)
            if encoder.reads == "text":
                cases["natural lengths"] = encoder_results.evaluation(encoder)
            forms = [OnnxRuntimeInt8(encoder), *(self._ours(encoder, name) for name in recipes)]
            for description, samples in cases.items():
                theirs, *ours = (
                    table.attempt(encoder, encoder_results.sqnr_db, encoder, model, samples)
                    for model in forms
                )
                row = [encoder.name, description, *_cells(".1f", theirs)]
                for decibels in ours:
                    row += [*_cells(".1f", decibels), *_cells("+.1f", decibels - theirs)]
                table.rows.append(row)
        return table

    def speed(self) -> Table:
        heading = ["model", "input", "Octavo", "ONNX Runtime, float", "ONNX Runtime, int8"]
        heading += ["ratio", "on reference", "largest node there"]
        remark = (
            f"Milliseconds on one thread: the median of {self.race.rounds} interleaved rounds. The "
            "ratio is ONNX Runtime's faster time over Octavo's. No token is masked."
        )
        table = Table("Encoders: speed", remark, [heading])
        for encoder, description, samples in self._cases():
            sample, model = min(samples.iterdir()), self._ours(encoder)
            peer = models.module_command("bench.time_onnxruntime", "--input", sample)
            entrants = [
                Entrant("Octavo", model.file, self._timer(sample)),
                Entrant("float", OnnxRuntimeFloat(encoder).file, peer),
                Entrant("int8", OnnxRuntimeInt8(encoder).file, peer),
            ]
            ours, real, int8 = self._milliseconds(table, encoder, entrants)
            figures = _cells(",.2f", ours, real, int8, np.fmin(real, int8) / ours)
            profile = self._on_reference(table, model, sample)
            table.rows.append([encoder.name, description, *figures, *profile])
        return table

    def int16(self) -> Table:
        heading = ["model", "input", "SQNR, dB", "float nodes", "int16, ms", "auto, ms", "ratio"]
        heading += ["on reference", "largest node there"]
        table = Table("Encoders: `--recipe int16`", "", [heading])
        for encoder, description, samples in self._cases():
            sample, wide = min(samples.iterdir()), self._ours(encoder, "int16")
            decibels = table.attempt(encoder, encoder_results.sqnr_db, encoder, wide, samples)
            floats = math.nan if math.isnan(decibels) else len(wide.float_nodes())
            both = (wide, self._ours(encoder))
            entrants = [Entrant(model.recipe, model.file, self._timer(sample)) for model in both]
            ours, default = self._milliseconds(table, encoder, entrants)
            row = [encoder.name, description, *_cells(".1f", decibels), *_cells(".0f", floats)]
            row += _cells(",.2f", ours, default, ours / default)
            table.rows.append(row + self._on_reference(table, wide, sample))
        return table

    def tasks(self) -> Table:
        heading = ["model", "task", "float", "ONNX Runtime", "Octavo", "change from float"]
        table = Table("Encoders: tasks", "Scores out of 100, on evaluation data.", [heading])
        for encoder in self.encoders:
            if encoder.name in encoder_results.TASKS:
                task, score = encoder_results.TASKS[encoder.name]
                forms = (OnnxRuntimeFloat(encoder), OnnxRuntimeInt8(encoder), self._ours(encoder))
                scores = [table.attempt(encoder, score, encoder, model) for model in forms]
                figures = [*_cells(".2f", *scores), *_cells("+.2f", scores[-1] - scores[0])]
                table.rows.append([encoder.name, task, *figures])
        return table

    def tables(self, parts: Sequence[str]) -> Iterator[Table]:
        if "accuracy" in parts:
            yield self.files()
        recipes = {"accuracy": "auto", "dynamic": "dynamic"}
        if chosen := [recipe for part, recipe in recipes.items() if part in parts]:
            yield self.accuracy(chosen)
        if "speed" in parts:
            yield self.speed()
        if "int16" in parts:
            yield self.int16()
        if "tasks" in parts:
            yield self.tasks()


def describe_peer() -> str:
    options = "`per_channel`" if machine.has_vnni() else "`per_channel` and `reduce_range`"
    return (
        f"onnxruntime {onnxruntime.__version__}, with all optimizations. Its int8 is from "
        f"`quantize_dynamic` with {options}."
    )
