"""Times Octavo beside its peers on the same cores, and prints Markdown tables."""

import argparse
import dataclasses
import math
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import machine, models, report
from bench.contenders import Contender, Failure, Octavo, Timing, peers_for


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="example: ./dev bench kws_int8 my_model.tflite --backend avx2 --backend gemmlowp",
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="a .tflite or .onnx file, or a corpus model")
    add("--backend", action="append", help="Octavo's back end; repeat for more (default: auto)")
    add("--threads", type=int, default=1, help="threads for every contender (default: 1)")
    add("--rounds", type=int, default=9, help="turns that each takes on a model (default: 9)")
    add("--seconds", type=float, default=0.2, help="length of a turn (default: 0.2)")
    add(
        "--program",
        type=Path,
        default=models.ROOT / "build" / "release" / "bin" / "octavo-bench",
        help="the octavo-bench to time (default: the release build's)",
    )
    return parser


def race(
    model: Path, contenders: Sequence[Contender], threads: int, rounds: int, seconds: float
) -> report.Results:
    """Returns each contender's median over the rounds.

    Turns alternate and each round starts with a different contender, so that drift in the clock
    speed or the machine's load falls on all alike.
    """
    timings: dict[Contender, list[Timing]] = {contender: [] for contender in contenders}
    results: dict[Contender, Timing | Failure] = {}
    for round_index in range(rounds):
        first = round_index % len(contenders)
        for contender in (*contenders[first:], *contenders[:first]):
            if contender in results:
                continue
            result = contender.measure(model, threads, seconds)
            if isinstance(result, Failure):
                results[contender] = result
            else:
                timings[contender].append(result)
    for contender, turns in timings.items():
        if contender not in results:
            median_us = statistics.median(turn.median_us for turn in turns)
            results[contender] = dataclasses.replace(turns[0], median_us=median_us)
    return results


def backends_used(octavo: Contender, results: Sequence[report.Results]) -> str:
    timings = (row[octavo] for row in results)
    names = sorted({timing.backend for timing in timings if isinstance(timing, Timing)})
    return f"back end {', '.join(names)}" if names else "ran no model"


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    threads, rounds, seconds = arguments.threads, arguments.rounds, arguments.seconds
    if not all(0 < value < math.inf for value in (threads, rounds, seconds)):
        parser.error("--threads, --rounds and --seconds must be positive")
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} is missing; ./dev build makes it")
    try:
        groups = models.select(arguments.models)
        cpus = machine.pin(threads)
    except ValueError as error:
        parser.error(str(error))

    backends = dict.fromkeys(arguments.backend or ["auto"])
    ours = [Octavo(arguments.program.resolve(), backend) for backend in backends]
    results: dict[Path, report.Results] = {}
    for group in groups:
        for model in group.models:
            print(f"timing {model.stem}", file=sys.stderr)
            contenders = [*ours, *peers_for(group.models)]
            results[model] = race(model, contenders, threads, rounds, seconds)

    print(f"- CPU: {machine.describe_cpu()}.")
    print(f"- Threads: {threads}, pinned to CPU {', '.join(map(str, cpus))}.")
    for octavo in ours:
        print(f"- {octavo.name}: {backends_used(octavo, list(results.values()))}.")
    for peer in peers_for(list(results)):
        print(f"- {peer.name}: {peer.describe()}")
    print(
        f"- Times are per inference: the median of the medians of interleaved rounds ({rounds} of "
        f"{seconds:g} s each). A ratio above 1 means that Octavo is faster."
    )
    for group in groups:
        print(f"\n{report.render(group, ours, peers_for(group.models), results)}")


if __name__ == "__main__":
    main()
