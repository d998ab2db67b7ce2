"""Times `octavo quantize`, how that time grows with the model, and the models that it makes."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import machine, models, networks, report
from bench.contenders import Entrant
from bench.race import Race

IMAGENET = ["--resize", "cover", "--crop", "0.875", "--scale", "1/255"]
IMAGENET += ["--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    result: str


def measure(
    octavo: Path, model: Path, samples: Path, *flags: str, output: Path | None = None
) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        # A child of this process would start with its peak memory, so GNU time stands between.
        peak = Path(folder, "peak")
        command: list[str | Path] = ["time", "--quiet", "--format=%M", "--output", peak, octavo]
        command += [
            "quantize",
            model,
            "--calibration",
            samples,
            "-o",
            output or Path(folder, "out.octavo"),
        ]
        start = time.perf_counter()
        process = subprocess.run([*command, "--json", *flags], capture_output=True, check=False)
        seconds = time.perf_counter() - start
        if process.returncode not in (0, 1):
            raise ValueError(process.stderr.decode())
        found = json.loads(process.stdout)
        result = (
            f"{'passed' if found['passed'] else 'failed'}, {len(found.get('widened', ()))} widened"
        )
        return Cost(seconds, int(peak.read_text()) / 1024, result)


def link_pictures(folder: Path, count: int) -> None:
    for image in sorted((models.CORPUS.parent / "pictures").glob("*/*"))[:count]:
        (folder / image.name).symlink_to(image)


def resnets(program: Path, race: Race) -> str:
    octavo = program.with_name("octavo")
    rows = [["model", "images", "recipe", "seconds", "MB", "result", "a run, ms"]]
    for layers, count in ((18, 64), (50, 100)):
        model = models.MADE / f"resnet{layers}.onnx"
        if not model.exists():
            models.MADE.mkdir(parents=True, exist_ok=True)
            networks.resnet(model, layers)
        with tempfile.TemporaryDirectory() as images, tempfile.TemporaryDirectory() as made:
            link_pictures(Path(images), count)
            costs = {}
            for recipe in ("int8", "auto"):
                output = Path(made, f"{recipe}.octavo")
                entrant = Entrant(recipe, output.resolve, [str(program), "--json"])
                flags = [*IMAGENET, "--recipe", recipe]
                costs[entrant] = measure(octavo, model, Path(images), *flags, output=output)
            with machine.pinned(1):
                times = race.run(model, list(costs))
        for entrant, (seconds, megabytes, result) in costs.items():
            run = report.duration(times[entrant], unit_us=1e3)
            figures = [f"{seconds:.1f}", f"{megabytes:.0f}", result, run]
            rows.append([f"ResNet-{layers}", str(count), entrant.name, *figures])
    return f"## Time to quantize, and what widening costs\n\n{report.table(rows)}"


def growth(octavo: Path) -> str:
    # The limit on the chain is one that int8 misses, so that the search runs.
    series: list[tuple[str, Callable[[Path, int], Path], int, Callable[[int], list[int]], str]] = [
        ("inputs of a dense layer", networks.dense, 410, lambda size: [size], "20"),
        ("steps of an LSTM", networks.lstm, 100, lambda size: [size, 32], "20"),
        ("blocks of three nodes", networks.chain, 30, lambda size: [8, 32], "36"),
    ]
    rows = [["ten times the", "from", "seconds", "then", "ratio"]]
    with tempfile.TemporaryDirectory() as folder:
        for name, write, small, shape, limit in series:
            files = []
            for size in (small, 10 * small):
                samples = Path(folder, f"{size}.npy")
                np.save(samples, np.random.default_rng(0).normal(size=[200, *shape(size)]))
                files.append((write(Path(folder, f"{size}.onnx"), size), samples))
            # The two sizes take turns, so that a slow spell of the machine meets both.
            turns = [
                [measure(octavo, *pair, "--min-sqnr", limit).seconds for pair in files]
                for _ in range(5)
            ]
            seconds = np.median(turns, axis=0)
            figures = [*(f"{x:.2f}" for x in seconds), f"{seconds[1] / seconds[0]:.1f}"]
            rows.append([name, str(small), *figures])
    return f"## How that time grows\n\n{report.table(rows)}"
