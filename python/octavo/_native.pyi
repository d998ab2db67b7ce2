from collections.abc import Callable
from typing import overload

import numpy as np
from numpy.typing import NDArray

version: str

class Error(ValueError): ...

class Model:
    def inputs(self) -> list[tuple[str, str, list[int], float, int, list[str | None]]]: ...
    def outputs(self) -> list[tuple[str, str, list[int], float, int, list[str | None]]]: ...
    def context(self) -> int: ...
    def dropped_inputs(self) -> list[str]: ...
    def check_dropped(
        self, index: int, values: NDArray[np.float64], row: int, first: int, /
    ) -> None: ...

class Runner:
    def __init__(self, model: Model, backend: str, threads: int, /) -> None: ...
    def resize(self, shapes: list[list[int]], /) -> None: ...
    def resize_text(self, tokens: int, scored: int, /) -> None: ...
    def longest_run(self, wanted: int, /) -> int: ...
    def rewind(self, tokens: int, /) -> None: ...
    def set_stored(self, index: int, stored: NDArray[np.uint8], /) -> None: ...
    def set_numbers(self, index: int, numbers: NDArray[np.float64], /) -> None: ...
    def invoke(self) -> None: ...
    def invoke_on_device(
        self, inputs: list[object], outputs: list[object], stream: int, /
    ) -> None: ...
    def output(self, index: int, /) -> tuple[bytearray, list[int]]: ...
    def reset(self) -> None: ...

class Source:
    def __init__(
        self,
        contents: bytes | None,
        name: bytes,
        folder: bytes | None,
        input_shapes: list[str],
        signature: str,
        bounds: list[str],
        fixed_inputs: list[str],
        inputs: list[str],
        outputs: list[str],
        context: int | None,
        /,
    ) -> None: ...
    def contents(self) -> bytes: ...
    def load(self) -> Model: ...

class Data:
    @overload
    def __init__(self, path: bytes, /) -> None: ...
    @overload
    def __init__(self, name: str, copies: bool, /) -> None: ...
    def add_batch(self, name: str, /) -> None: ...
    def add_array(
        self,
        name: str,
        key: str | None,
        stored: NDArray[np.uint8],
        kind: str,
        size: int,
        shape: tuple[int, ...],
        /,
    ) -> None: ...

class Options:
    def __init__(
        self,
        preprocessing: dict[str, str],
        header: bool | None,
        integers: str | None,
        stream: bool,
        backend: str,
        threads: int | None,
        progress: Callable[[str, int, int], None] | None,
        warn: Callable[[str], None],
        /,
    ) -> None: ...

class Recipe:
    def __init__(self, name: bytes, overrides: list[str], io: str, /) -> None: ...

class Criteria:
    def __init__(
        self,
        labels: Data,
        min_sqnr: float | None,
        max_error: float | None,
        max_accuracy_drop: float | None,
        kinds: list[str],
        /,
    ) -> None: ...

class Outcome:
    def json(self) -> str: ...
    def model(self) -> bytes: ...
    def write_report(self, path: bytes, source: Source, /) -> None: ...

def is_octavo(start: bytes, /) -> bool: ...
def save(
    model: Model, source: Source, path: bytes, force: bool, core: str, arena_limit: int | None, /
) -> None: ...
def check_report(
    path: bytes, models: list[Source], recipe: Recipe | None, sources: list[Data], force: bool, /
) -> None: ...
def quantize(
    source: Source,
    recipe: Recipe,
    calibration: Data,
    data: Data,
    criteria: Criteria,
    target: str,
    allow_float: bool,
    options: Options,
    /,
) -> Outcome: ...
def finetune(
    source: Source,
    recipe: Recipe,
    data: Data,
    criteria: Criteria,
    allow_float: bool,
    epochs: int | None,
    learning_rate: float | None,
    seed: int | None,
    options: Options,
    /,
) -> Outcome: ...
def verify(
    first: Model, second: Model, data: Data, criteria: Criteria, options: Options, /
) -> Outcome: ...
def run(
    model: Model, data: Data, dequantize: bool, options: Options, /
) -> list[tuple[bytearray, str, list[int]]]: ...
