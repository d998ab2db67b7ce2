"""Measures Octavo beside its peers on the same cores, and prints Markdown tables."""

import argparse
import math
from pathlib import Path
from typing import TypeVar

from bench import (
    accuracy,
    charts,
    decoders,
    encoders,
    machine,
    models,
    onnx_files,
    quantizer,
    report,
    shapes,
    tasks,
)
from bench.contenders import LITERT, Contender, Octavo, Timing, peers_for
from bench.decoder_data import DECODERS
from bench.encoder_data import ENCODERS
from bench.race import Race, Results

SUITES = (
    "speed",
    "scaling",
    "shapes",
    "accuracy",
    "tasks",
    "quantizer",
    "onnx",
    "encoders",
    "decoders",
)
BATCH = 10

Known = TypeVar("Known")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="example: ./dev bench kws_int8 my_model.tflite --backend avx2 --backend gemmlowp",
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="a .tflite or .onnx file, or a model's name")
    add(
        "--suite",
        action="append",
        choices=SUITES,
        help="what to measure; repeat for more (default: all, or speed if models are named)",
    )
    add(
        "--part",
        action="append",
        choices=encoders.PARTS,
        help="what to measure of the suites encoders and decoders; repeat for more (default: all). "
        f"Their models are {', '.join([*ENCODERS, *DECODERS])}",
    )
    add("--backend", action="append", help="Octavo's back end; repeat for more (default: auto)")
    add("--avx2-only", action="store_true", help="hide later x86 extensions from all contenders")
    add("--threads", type=int, default=1, help="threads for every contender (default: 1)")
    add("--rounds", type=int, default=7, help="turns that each takes on a model (default: 7)")
    add("--seconds", type=float, default=0.2, help="length of a turn (default: 0.2)")
    add("--charts", type=Path, metavar="FOLDER", help="draw speed.svg and accuracy.svg there")
    add(
        "--program",
        type=Path,
        default=models.ROOT / "build" / "release" / "bin" / "octavo-bench",
        help="the octavo-bench to time (default: the release build's)",
    )
    return parser


def choose(names: list[str], known: dict[str, Known], kind: str) -> list[Known]:
    """Those that are named, or else all."""
    for name in names:
        if name not in known:
            raise ValueError(f"{name} is not one of the {kind}: {', '.join(known)}")
    return [known[name] for name in dict.fromkeys(names or known)]


def draw_speed(path: Path, contenders: list[Contender], results: dict[Path, Results]) -> None:
    """Beside the first peer, which follows Octavo in the list."""

    def time(row: Results, contender: Contender) -> float:
        return found.median_us if isinstance(found := row[contender], Timing) else math.nan

    series = {
        one.name: [time(row, contenders[1]) / time(row, one) for row in results.values()]
        for one in contenders
    }
    names = [model.stem.removesuffix("_int8") for model in results]
    charts.bars(path, f"Speed in int8, as a multiple of {contenders[1].name}'s", names, series)


def speed(
    groups: list[models.Group], ours: list[Octavo], threads: int, race: Race, folder: Path | None
) -> None:
    with machine.pinned(threads):
        peak = machine.peak(ours[0].program)
        if peak is not None:
            print(f"- Peak of one core: {peak.gops:.0f} GOP/s, by {peak.instruction}.")
        octavo = ours[0].program.with_name("octavo")
        lineups = [(group, peers_for(group, threads, octavo)) for group in groups]
        for name, peer in {peer.name: peer for _, peers in lineups for peer in peers}.items():
            print(f"- {name}: {peer.describe()}")
        for group, peers in lineups:
            results = {model: race.run(model, [*ours, *peers]) for model in group.models}
            gops = peak.gops * threads if peak is not None and group.with_all_peers else None
            print(f"\n{report.speed(group, ours, peers, results, gops)}", flush=True)
            if folder and peers and group is groups[0]:
                draw_speed(folder / "speed.svg", [ours[0], *peers], results)
            if group.with_all_peers and peers and peers[0].name == LITERT:
                print(f"\n{report.loading([ours[0], peers[0]], results)}", flush=True)


def scaling(group: models.Group, program: Path, backend: str, race: Race) -> None:
    variants = [
        Octavo(program, backend, name="1 thread"),
        Octavo(program, backend, threads=2, name="2 threads"),
        Octavo(program, backend, batch=BATCH, name=f"batch {BATCH}"),
    ]
    with machine.pinned(2):
        results = {model: race.run(model, variants) for model in group.models}
    titled = models.Group("Threads and batches, per sample", group.models)
    print(f"\n{report.speed(titled, variants[1:], variants[:1], results)}", flush=True)


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    threads, rounds, seconds = arguments.threads, arguments.rounds, arguments.seconds
    if not all(0 < value < math.inf for value in (threads, rounds, seconds)):
        parser.error("--threads, --rounds and --seconds must be positive")
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} is missing; ./dev build makes it")
    program = arguments.program.resolve()
    octavo = program.with_name("octavo")
    everything = not arguments.models and models.CORPUS.is_dir()
    suites = arguments.suite or (SUITES if everything else SUITES[:1])
    if arguments.part and {"encoders", "decoders"}.isdisjoint(suites):
        parser.error("--part needs --suite encoders or --suite decoders")
    backends = list(dict.fromkeys(arguments.backend or ["auto"]))
    race = Race(rounds, seconds)
    try:
        timed = "speed" in suites or "scaling" in suites
        groups = models.select(arguments.models, octavo) if timed else []
        chosen = choose(arguments.models, ENCODERS, "encoders") if "encoders" in suites else []
        languages = choose(arguments.models, DECODERS, "decoders") if "decoders" in suites else []
        print(f"- CPU: {machine.describe_cpu()}.")
        if arguments.avx2_only:
            machine.hide_extensions(program)
            print("- Every contender sees AVX2, and no later vector extension.")
        if timed:
            print(
                f"- Threads: {threads}, pinned. Times are per inference: the median of the medians "
                f"of interleaved rounds ({rounds} of {seconds:g} s each). A ratio above 1 means "
                "that Octavo is faster."
            )
        if "speed" in suites:
            ours = [Octavo(program, name, threads) for name in backends]
            speed(groups, ours, threads, race, arguments.charts)
        if "scaling" in suites:
            scaling(groups[0], program, backends[0], race)
        if "shapes" in suites:
            for subject in shapes.SUBJECTS:
                shapes.quantized(octavo, subject)
            with machine.pinned(1):
                print(f"\n{shapes.compare(program, backends[0], rounds, seconds)}", flush=True)
        if "accuracy" in suites:
            print(f"\n{accuracy.compare(octavo, arguments.charts)}", flush=True)
            print(f"\n{accuracy.by_recipe(octavo)}")
        if "tasks" in suites:
            print(f"\n{tasks.compare(octavo)}", flush=True)
        if "quantizer" in suites:
            with machine.pinned(2):
                print(f"\n{quantizer.resnets(program, race)}\n\n{quantizer.growth(octavo)}")
        if "onnx" in suites:
            with machine.pinned(1):
                print(f"\n{onnx_files.time_exports(octavo, race)}", flush=True)
            print(f"\n{onnx_files.compare_imports(octavo)}", flush=True)
        if "encoders" in suites:
            print(f"\n- ONNX Runtime: {encoders.describe_peer()}")
            suite = encoders.Suite(program, backends[0], race, chosen)
            with machine.pinned(2):
                for table in suite.tables(arguments.part or encoders.PARTS):
                    print(f"\n{table}", flush=True)
        if "decoders" in suites:
            with machine.pinned(2):
                timer = decoders.Suite(program, backends[0], rounds, languages, arguments.avx2_only)
                for text in timer.tables(arguments.part or decoders.PARTS):
                    print(f"\n{text}", flush=True)
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
