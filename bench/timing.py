"""What the scripts that time a peer share, so that every peer is timed alike."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

SEED = 1
OVERHEAD_SECONDS = 0.02
WARM_UP_SECONDS = 0.05
MIN_RUNS = 3


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0)
    return parser


def parse_arguments(description: str) -> argparse.Namespace:
    return make_parser(description).parse_args()


def median_us(run: Callable[[], object], seconds: float) -> float:
    clock = time.perf_counter_ns
    for length in WARM_UP_SECONDS, seconds:
        durations: list[int] = []
        end = clock()
        deadline = end + int(length * 1e9)
        while end < deadline or len(durations) < MIN_RUNS:
            start = clock()
            run()
            end = clock()
            durations.append(end - start)
    return statistics.median(durations) / 1e3


def print_result(total_us: float, overhead_us: float, **more: float | str) -> None:
    if total_us <= overhead_us:
        sys.exit("too fast to tell from an empty model")
    print(json.dumps({"median_us": total_us - overhead_us, "overhead_us": overhead_us, **more}))
