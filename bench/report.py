"""Renders a group's results as a Markdown table."""

import itertools
import statistics
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.contenders import Contender, Failure, Timing
from bench.models import Group
from bench.race import Results

NOTE_LENGTH = 160


def duration(result: Timing | Failure, unit_us: float = 1) -> str:
    if isinstance(result, Failure):
        return "cannot run"
    time = result.median_us / unit_us
    return f"{time:,.{2 if time < 10 else 1 if time < 1000 else 0}f}"


def _ratio(ours: Timing | Failure, peer: Timing | Failure) -> float | None:
    if isinstance(ours, Failure) or isinstance(peer, Failure):
        return None
    return peer.median_us / ours.median_us


def _geometric_mean(ratios: Sequence[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio is not None]
    if not known:
        return ""
    coverage = "" if len(known) == len(ratios) else f" ({len(known)} of {len(ratios)})"
    return f"**{statistics.geometric_mean(known):.2f}**{coverage}"


def table(rows: list[list[str]]) -> str:
    """The first row is the heading. The first column is aligned left and the others right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    cells = [[row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in rows]
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _notes(results: Mapping[Path, Results]) -> list[str]:
    return [
        f"- {model.stem}, {contender.name}: {textwrap.shorten(note, NOTE_LENGTH)}"
        for model, row in results.items()
        for contender, result in row.items()
        if (note := result.reason if isinstance(result, Failure) else result.caveat)
    ]


def _share(result: Timing | Failure, peak_gops: float) -> str:
    if isinstance(result, Failure):
        return ""
    return f"{2e-3 * result.macs / result.median_us / peak_gops:.0%}"


def speed(
    group: Group,
    ours: Sequence[Contender],
    peers: Sequence[Contender],
    results: Mapping[Path, Results],
    peak_gops: float | None = None,
) -> str:
    columns = [["model", *(model.stem for model in results), "geometric mean"]]
    for contender in (*ours, *peers):
        times = (duration(row[contender]) for row in results.values())
        columns.append([f"{contender.name}, µs", *times, ""])
    if peak_gops is not None:
        shares = (_share(row[ours[0]], peak_gops) for row in results.values())
        columns.append(["share of peak", *shares, ""])
    # Only the first peer is held against every one of ours.
    for peer, octavo in itertools.product(peers, ours):
        if peer is not peers[0] and octavo is not ours[0]:
            continue
        ratios = [_ratio(row[octavo], row[peer]) for row in results.values()]
        cells = ("" if ratio is None else f"{ratio:.2f}" for ratio in ratios)
        columns.append([f"{peer.name} / {octavo.name}", *cells, _geometric_mean(ratios)])
    rows = [list(row) for row in zip(*columns, strict=True)]
    if len(results) == 1:
        rows.pop()
    blocks = [
        f"## {group.title}",
        group.remark,
        table(rows),
        "\n".join(_notes(results)),
    ]
    return "\n\n".join(filter(None, blocks))


def loading(contenders: Sequence[Contender], results: Mapping[Path, Results]) -> str:
    """The time from a file to the end of its first run, and how far that grows the process."""
    names = [contender.name for contender in contenders]
    rows = [["model", *(f"{name}, ms" for name in names), *(f"{name}, MB" for name in names)]]
    for model, row in results.items():
        timings = [found for one in contenders if isinstance(found := row[one], Timing)]
        if len(timings) == len(contenders):
            times = (f"{(timing.load_us + timing.first_us) / 1e3:.2f}" for timing in timings)
            sizes = (f"{timing.resident_bytes / 1e6:.1f}" for timing in timings)
            rows.append([model.stem, *times, *sizes])
    return f"## Loading\n\n{table(rows)}"
