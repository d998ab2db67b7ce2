"""Times contenders in turns."""

import dataclasses
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.contenders import Contender, Failure, Timing

Results = Mapping[Contender, Timing | Failure]


@dataclasses.dataclass(frozen=True)
class Race:
    rounds: int
    seconds: float

    def run(self, model: Path, contenders: Sequence[Contender]) -> Results:
        """Returns each contender's medians over the rounds.

        Turns alternate and each round starts with a different contender, so that drift in the clock
        speed or the machine's load falls on all alike.
        """
        print(f"timing {model.stem}", file=sys.stderr)
        timings: dict[Contender, list[Timing]] = {contender: [] for contender in contenders}
        results: dict[Contender, Timing | Failure] = {}
        for round_index in range(self.rounds):
            first = round_index % len(contenders)
            for contender in (*contenders[first:], *contenders[:first]):
                if contender in results:
                    continue
                result = contender.measure(model, self.seconds)
                if isinstance(result, Failure):
                    results[contender] = result
                else:
                    timings[contender].append(result)
        for contender, turns in timings.items():
            if contender not in results:
                results[contender] = dataclasses.replace(
                    turns[0],
                    median_us=statistics.median(turn.median_us for turn in turns),
                    load_us=statistics.median(turn.load_us for turn in turns),
                    first_us=statistics.median(turn.first_us for turn in turns),
                )
        return results
