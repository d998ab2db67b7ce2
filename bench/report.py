"""Renders a group's results as a Markdown table."""

import itertools
import statistics
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.contenders import Contender, Failure, Timing
from bench.models import Group

NOTE_LENGTH = 160

Results = Mapping[Contender, Timing | Failure]


def _time(result: Timing | Failure) -> str:
    if isinstance(result, Failure):
        return "cannot run"
    decimals = 2 if result.median_us < 10 else 1 if result.median_us < 1000 else 0
    return f"{result.median_us:,.{decimals}f}"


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


def _table(rows: list[list[str]]) -> list[str]:
    """The first row is the heading. The first column is aligned left and the others right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    cells = [[row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in rows]
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    return [f"| {' | '.join(row)} |" for row in cells]


def _notes(results: Mapping[Path, Results]) -> list[str]:
    return [
        f"- {model.stem}, {contender.name}: {textwrap.shorten(note, NOTE_LENGTH)}"
        for model, row in results.items()
        for contender, result in row.items()
        if (note := result.reason if isinstance(result, Failure) else result.caveat)
    ]


def render(
    group: Group,
    ours: Sequence[Contender],
    peers: Sequence[Contender],
    all_results: Mapping[Path, Results],
) -> str:
    results = {model: all_results[model] for model in group.models}
    columns = [["model", *(model.stem for model in results), "geometric mean"]]
    for contender in (*ours, *peers):
        times = (_time(row[contender]) for row in results.values())
        columns.append([f"{contender.name}, µs", *times, ""])
    for peer, octavo in itertools.product(peers, ours):
        ratios = [_ratio(row[octavo], row[peer]) for row in results.values()]
        cells = ("" if ratio is None else f"{ratio:.2f}" for ratio in ratios)
        columns.append([f"{peer.name} / {octavo.name}", *cells, _geometric_mean(ratios)])
    rows = [list(row) for row in zip(*columns, strict=True)]
    if len(results) == 1:
        rows.pop()
    blocks = [
        f"## {group.title}",
        group.remark,
        "\n".join(_table(rows)),
        "\n".join(_notes(results)),
    ]
    return "\n\n".join(filter(None, blocks))
