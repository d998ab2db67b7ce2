"""The commands of `octavo`, as functions. Each runs the program's own code in this process."""

import json
import math
import operator
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._files import Data, PathLike, Workspace, workspace
from ._model import Model, as_model

Settings: TypeAlias = Mapping[str, bool | int | float | str | list[Any]]


class Reading(TypedDict, total=False):
    """How data is read. Each key has the meaning of the commands' flag of that name."""

    resize: Literal["stretch", "cover", "none"]
    crop: float
    scale: float | str
    mean: float | Sequence[float]
    std: float | Sequence[float]
    channels: Literal["rgb", "bgr"]
    sample_rate: float
    header: bool
    integers: Literal["real", "stored"]


@dataclass(frozen=True)
class OutputReport:
    """How far one output is from the first model's."""

    name: str
    sqnr_db: float
    max_abs_error: float
    cosine: float


@dataclass(frozen=True)
class Report:
    """The result of a verification. It is true if it passed; `details` is all that --json gives."""

    passed: bool
    samples: int
    outputs: tuple[OutputReport, ...]
    float_accuracy: float | None
    quantized_accuracy: float | None
    details: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed


def _report(text: str) -> Report:
    details = json.loads(text)

    def output(fields: dict[str, Any]) -> OutputReport:
        numbers = (fields[key] for key in ("sqnr_db", "max_abs_error", "cosine"))
        return OutputReport(fields["name"], *(math.nan if x is None else x for x in numbers))

    return Report(
        details["passed"],
        details["samples"],
        tuple(map(output, details["outputs"])),
        details.get("float_accuracy"),
        details.get("quantized_accuracy"),
        details,
    )


class _Command:
    """A command line, built up and then run."""

    def __init__(self, files: Workspace, name: str, model: Model, resized: bool = False) -> None:
        self.files = files
        self.inputs = len(model.inputs)
        self.words = [name]
        if resized:
            self.add_resized("model", model)
        else:
            self.words.append(str(model._file(files)))
            self.words += [f"--input-shape={shape}" for shape in model._input_shapes]
            self.options(signature=model._signature or None)

    def add_resized(self, name: str, model: Model) -> None:
        path = self.files.folder / f"{name}.octavo"
        model.save(path)
        self.files.titles[name] = model._title
        self.words.append(str(path))

    def options(self, **values: PathLike | bool | None) -> None:
        for key, value in values.items():
            flag = "--" + key.replace("_", "-")
            if value is True:
                self.words.append(flag)
            elif value is not None and value is not False:
                if not os.fspath(value):
                    raise _native.Error(f"{key} is empty")
                self.words.append(f"{flag}={os.fspath(value)}")

    def reals(self, **values: float | None) -> None:
        self.options(**{k: repr(float(x)) for k, x in values.items() if x is not None})

    def integers(self, **values: int | None) -> None:
        self.options(**{k: str(operator.index(x)) for k, x in values.items() if x is not None})

    def reading(self, values: Reading) -> None:
        for key, value in values.items():
            if key not in Reading.__annotations__:
                raise TypeError(f"unexpected keyword argument '{key}'")
            if key == "header":
                self.options(header="yes" if value else "no")
            else:
                self.options(**{key: ",".join(map(str, np.ravel(np.asarray(value))))})

    def data(self, flag: str, data: Data | None, name: str | None = None) -> None:
        if data is not None:
            self.options(**{flag: self.files.data(name or flag, data, self.inputs)})

    def labels(self, labels: PathLike | ArrayLike | None) -> None:
        self.options(labels=None if labels is None else self.files.labels(labels))

    def recipe(self, recipe: PathLike, settings: Settings | None, io: str | None) -> None:
        self.options(recipe=recipe, io=io)
        for key, value in (settings or {}).items():
            self.options(set=f"{key}={json.dumps(value, ensure_ascii=False)}")

    def run(self, stacklevel: int = 3) -> str:
        outcome, cautions = _native.run_command([os.fsencode(word) for word in self.words])
        for caution in cautions:
            warnings.warn(self.files.reword(caution), stacklevel=stacklevel)
        return outcome

    def make_model(self) -> tuple[Model, Report]:
        path = self.files.folder / "quantized.octavo"
        self.options(output=path, json=True)
        report = _report(self.run(stacklevel=4))
        del report.details["written"]
        return Model(path.read_bytes(), "quantized model", []), report


def run(
    model: Model | PathLike,
    data: Data,
    *,
    backend: str = "auto",
    threads: int = 1,
    stream: bool = False,
    dequantize: bool = False,
    **reading: Unpack[Reading],
) -> list[NDArray[Any]]:
    """Runs every sample, and returns an array of [samples, *shape] for each output.

    Each sample starts from fresh state, unless `stream` is set.
    """
    model = as_model(model)
    with workspace() as files:
        path = files.folder / "results.npz"
        command = _Command(files, "run", model)
        command.data("input", data, "data")
        command.reading(reading)
        command.options(output=path, backend=backend, stream=bool(stream))
        command.options(dequantize=bool(dequantize))
        command.integers(threads=threads)
        command.run()
        with np.load(path) as results:
            return [results[f"output_{i}"] for i in range(len(model.outputs))]


def quantize(
    model: Model | PathLike,
    calibration: Data | None = None,
    *,
    recipe: PathLike = "int8",
    settings: Settings | None = None,
    io: str | None = None,
    data: Data | None = None,
    labels: PathLike | ArrayLike | None = None,
    min_sqnr: float | None = None,
    max_error: float | None = None,
    max_accuracy_drop: float | None = None,
    threads: int | None = None,
    stream: bool = False,
    report: PathLike | None = None,
    force: bool = False,
    **reading: Unpack[Reading],
) -> tuple[Model, Report]:
    """Quantizes, then verifies on `data`, or else on calibration samples that it sets aside.

    `settings` overrides keys of the recipe. A missed limit is not an exception: see the report.
    """
    with workspace() as files:
        command = _Command(files, "quantize", as_model(model))
        command.recipe(recipe, settings, io)
        command.data("calibration", calibration)
        command.data("data", data)
        command.labels(labels)
        command.reading(reading)
        command.reals(min_sqnr=min_sqnr, max_error=max_error, max_accuracy_drop=max_accuracy_drop)
        command.integers(threads=threads)
        command.options(stream=bool(stream), report=report, force=bool(force))
        return command.make_model()


def finetune(
    model: Model | PathLike,
    data: Data,
    labels: PathLike | ArrayLike | None = None,
    *,
    recipe: PathLike = "int8",
    settings: Settings | None = None,
    io: str | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    min_sqnr: float | None = None,
    max_error: float | None = None,
    max_accuracy_drop: float | None = None,
    threads: int | None = None,
    report: PathLike | None = None,
    force: bool = False,
    **reading: Unpack[Reading],
) -> tuple[Model, Report]:
    """Trains with quantization in the loop, and then does as `quantize`."""
    with workspace() as files:
        command = _Command(files, "finetune", as_model(model))
        command.recipe(recipe, settings, io)
        command.data("data", data)
        command.labels(labels)
        command.reading(reading)
        command.reals(min_sqnr=min_sqnr, max_error=max_error, max_accuracy_drop=max_accuracy_drop)
        command.reals(learning_rate=learning_rate)
        command.integers(epochs=epochs, seed=seed, threads=threads)
        command.options(report=report, force=bool(force))
        return command.make_model()


def verify(
    first: Model | PathLike,
    second: Model | PathLike,
    data: Data,
    labels: PathLike | ArrayLike | None = None,
    *,
    min_sqnr: float | None = None,
    max_error: float | None = None,
    max_accuracy_drop: float | None = None,
    backend: str = "auto",
    threads: int | None = None,
    stream: bool = False,
    report: PathLike | None = None,
    force: bool = False,
    **reading: Unpack[Reading],
) -> Report:
    """Runs two models on the same data, and judges the second against the first."""
    with workspace() as files:
        # The program's --input-shape would apply to both, and here each model has its own.
        command = _Command(files, "verify", as_model(first), resized=True)
        command.add_resized("second", as_model(second))
        command.data("data", data)
        command.labels(labels)
        command.reading(reading)
        command.reals(min_sqnr=min_sqnr, max_error=max_error, max_accuracy_drop=max_accuracy_drop)
        command.integers(threads=threads)
        command.options(
            backend=backend, stream=bool(stream), report=report, force=bool(force), json=True
        )
        return _report(command.run())
