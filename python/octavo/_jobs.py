"""The jobs of the `octavo` command, as functions."""

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._data import Data, PathLike, to_count, to_labels, to_path
from ._model import Model, as_model, without_cache
from ._native import Error
from ._sources import Samples, Source, open_model

Settings: TypeAlias = Mapping[str, bool | float | str | Sequence[Any] | Mapping[str, Any]]
Kind: TypeAlias = Literal[
    "values", "scores", "probabilities", "labels", "embeddings", "next_tokens"
]
Kinds: TypeAlias = Kind | Mapping[str, Kind]
Progress: TypeAlias = Callable[[str, int, int], None]


class Reading(TypedDict, total=False):
    """How data is read. Each key has the meaning of the commands' flag of that name."""

    resize: Literal["stretch", "cover", "none"]
    crop: float
    scale: float | str
    mean: float | Sequence[float]
    std: float | Sequence[float]
    channels: Literal["rgb", "bgr"]
    sample_rate: float
    header: bool | Literal["yes", "no"]
    integers: Literal["real", "stored"]


@dataclass(frozen=True)
class OutputReport:
    """How far one output is from the first model's."""

    name: str
    sqnr_db: float
    max_abs_error: float
    cosine: float
    kind: Kind
    task_sqnr_db: float | None
    kl_divergence: float | None = None
    top1_agreement: float | None = None
    float_perplexity: float | None = None
    quantized_perplexity: float | None = None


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


_OF_SOME_KINDS = (
    "task_sqnr_db",
    "kl_divergence",
    "top1_agreement",
    "float_perplexity",
    "quantized_perplexity",
)


def _report(text: str) -> Report:
    details = json.loads(text)

    def output(fields: dict[str, Any]) -> OutputReport:
        numbers = (fields[key] for key in ("sqnr_db", "max_abs_error", "cosine"))
        sqnr, error, cosine = (math.nan if x is None else x for x in numbers)
        optional = (fields.get(key) for key in _OF_SOME_KINDS)
        return OutputReport(fields["name"], sqnr, error, cosine, fields["kind"], *optional)

    return Report(
        details["passed"],
        details["samples"],
        tuple(map(output, details["outputs"])),
        details.get("float_accuracy"),
        details.get("quantized_accuracy"),
        details,
    )


def _options(
    reading: Reading, backend: str, threads: int | None, stream: bool, progress: Progress | None
) -> _native.Options:
    steps = {}
    for key, value in reading.items():
        if key not in Reading.__annotations__:
            raise TypeError(f"unexpected keyword argument '{key}'")
        if key not in ("header", "integers") and value is not None:
            steps[key.replace("_", "-")] = ",".join(map(str, np.ravel(np.asarray(value))))
    headers = {None: None, True: True, False: False, "yes": True, "no": False}
    if reading.get("header") not in headers:
        raise Error(f"header is {reading['header']!r}, expected True or False")
    header = headers[reading.get("header")]

    def warn(message: str) -> None:
        warnings.warn(message, stacklevel=3)  # Above this and the job is the caller.

    count = to_count(threads, "threads")
    return _native.Options(
        steps, header, reading.get("integers"), bool(stream), backend, count, progress, warn
    )


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(x)}" for k, x in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=lambda x: np.asarray(x).tolist())


def _recipe(recipe: PathLike, settings: Settings | None, io: str | None) -> _native.Recipe:
    overrides = [f"{k}={_toml(x)}" for k, x in (settings or {}).items()]
    return _native.Recipe(to_path(recipe, "recipe"), overrides, io or "")


def _criteria(labels: _native.Data, kinds: Kinds | None, *limits: float | None) -> _native.Criteria:
    sqnr, error, drop = (None if limit is None else float(limit) for limit in limits)
    named = [kinds] if isinstance(kinds, str) else [f"{k}={x}" for k, x in (kinds or {}).items()]
    return _native.Criteria(labels, sqnr, error, drop, list(named))


def _labels(given: PathLike | ArrayLike | None, samples: Samples, model: Model) -> _native.Data:
    return to_labels(samples.labels(model) if given is None else given)


def _page(
    report: PathLike | None,
    force: bool,
    models: list[Model],
    recipe: _native.Recipe | None,
    *sources: _native.Data,
) -> bytes:
    """Refuses a path that would destroy something, before the work starts."""
    if report is None:
        return b""
    path = to_path(report, "report")
    _native.check_report(
        path, [model._source for model in models], recipe, list(sources), bool(force)
    )
    return path


def _conclude(outcome: _native.Outcome, model: Model, page: bytes) -> Report:
    if page:
        outcome.write_report(page, model._source)
    return _report(outcome.json())


def _join(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Takes the results of all samples as one array, or of each as an array of [1, *shape]."""
    if len(parts) == 1:
        return parts[0]
    if all(part.shape == parts[0].shape for part in parts):
        return np.concatenate(parts)
    joined = np.empty(len(parts), object)
    for index, part in enumerate(parts):
        joined[index] = part[0]
    return joined


def run(
    model: Source,
    data: Data,
    *,
    backend: str = "auto",
    threads: int = 1,
    stream: bool = False,
    dequantize: bool = False,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> list[NDArray[Any]]:
    """Runs every sample, and returns an array of [samples, *shape] for each output.

    Each sample starts from fresh state, unless `stream` is set. Where an output's shape differs
    between samples, its array holds one array for each.
    """
    options = _options(reading, backend, threads, stream, progress)
    model, (samples,) = open_model(model, data=data)
    results = _native.run(model._native, samples.native, bool(dequantize), options)
    arrays = [np.frombuffer(stored, dtype).reshape(shape) for stored, dtype, shape in results]
    count = len(model.outputs)
    return [_join(arrays[index::count]) for index in range(count)]


def quantize(
    model: Source,
    calibration: Data | None = None,
    *,
    recipe: PathLike = "auto",
    settings: Settings | None = None,
    io: str | None = None,
    target: Literal[".octavo", ".tflite", ".onnx", ".h", "tflite-micro"] = ".octavo",
    allow_float: bool = False,
    data: Data | None = None,
    labels: PathLike | ArrayLike | None = None,
    min_sqnr: float | None = None,
    max_error: float | None = None,
    max_accuracy_drop: float | None = None,
    output_kind: Kinds | None = None,
    threads: int | None = None,
    stream: bool = False,
    report: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> tuple[Model, Report]:
    """Quantizes, then verifies on `data`, or else on calibration samples that it sets aside.

    `settings` overrides keys of the recipe, and `target` tells `auto` what the model will be saved
    as. A missed limit is not an exception: see the report.
    """
    if target not in (".octavo", ".tflite", ".onnx", ".h", "tflite-micro"):
        raise Error(f"target is {target!r}, expected .octavo, .tflite, .onnx, .h or tflite-micro")
    options = _options(reading, "auto", threads, stream, progress)
    chosen = _recipe(recipe, settings, io)
    if target not in (".octavo", ".h"):
        model = without_cache(model)
    model, samples = open_model(model, calibration=calibration, data=data)
    classes = _labels(labels, samples[data is not None], model)
    fitted, judged = (part.native for part in samples)
    criteria = _criteria(classes, output_kind, min_sqnr, max_error, max_accuracy_drop)
    page = _page(report, force, [model], chosen, fitted, judged, classes)
    outcome = _native.quantize(
        model._source, chosen, fitted, judged, criteria, target, bool(allow_float), options
    )
    return Model(outcome.model(), "quantized model", []), _conclude(outcome, model, page)


def finetune(
    model: Source,
    data: Data,
    labels: PathLike | ArrayLike | None = None,
    *,
    recipe: PathLike = "int8",
    settings: Settings | None = None,
    io: str | None = None,
    allow_float: bool = False,
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    min_sqnr: float | None = None,
    max_error: float | None = None,
    max_accuracy_drop: float | None = None,
    output_kind: Kinds | None = None,
    threads: int | None = None,
    stream: bool = False,
    report: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> tuple[Model, Report]:
    """Trains with quantization in the loop, and then does as `quantize`."""
    options = _options(reading, "auto", threads, stream, progress)
    chosen = _recipe(recipe, settings, io)
    model, (read,) = open_model(model, data=data)
    samples, classes = read.native, _labels(labels, read, model)
    criteria = _criteria(classes, output_kind, min_sqnr, max_error, max_accuracy_drop)
    page = _page(report, force, [model], chosen, samples, classes)
    epochs, seed = to_count(epochs, "epochs"), to_count(seed, "seed")
    outcome = _native.finetune(
        model._source,
        chosen,
        samples,
        criteria,
        bool(allow_float),
        epochs,
        learning_rate,
        seed,
        options,
    )
    return Model(outcome.model(), "quantized model", []), _conclude(outcome, model, page)


def verify(
    first: Source,
    second: Model | PathLike,
    data: Data,
    labels: PathLike | ArrayLike | None = None,
    *,
    min_sqnr: float | None = None,
    max_error: float | None = None,
    max_accuracy_drop: float | None = None,
    output_kind: Kinds | None = None,
    backend: str = "auto",
    threads: int | None = None,
    stream: bool = False,
    report: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Report:
    """Runs two models on the same data, and judges the second against the first."""
    options = _options(reading, backend, threads, stream, progress)
    if isinstance(first, Model) and first.context is None:
        second = without_cache(second)
    second = as_model(second)
    if second.context is None:
        first = without_cache(first)
    first, (read,) = open_model(first, data=data)
    samples, classes = read.native, _labels(labels, read, first)
    criteria = _criteria(classes, output_kind, min_sqnr, max_error, max_accuracy_drop)
    page = _page(report, force, [first, second], None, samples, classes)
    outcome = _native.verify(first._native, second._native, samples, criteria, options)
    return _conclude(outcome, first, page)
