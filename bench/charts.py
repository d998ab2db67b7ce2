"""Draws the README's charts, as SVG that reads on a light page and on a dark one."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

WIDTH, HEIGHT = 480, 250
LEFT, TOP, BOTTOM = 30, 58, 208
COLOURS = ("#2b7bd6", "#8b949e", "#d9a05b", "#7bb59b")
"""Octavo's comes first."""
STYLE = "text{font:11px system-ui,sans-serif;fill:#7d8590}line{stroke:#7d859044}"


def _text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}"{more}>{escape(words)}</text>'


def bars(
    path: Path, title: str, groups: Sequence[str], series: Mapping[str, Sequence[float]]
) -> None:
    """Each series has a value for each group, or NaN for no bar."""
    largest = max(value for values in series.values() for value in values if not math.isnan(value))
    unit = 10 ** math.floor(math.log10(largest))
    top = math.ceil(largest / unit) * unit

    def y(value: float) -> float:
        return float(BOTTOM - (BOTTOM - TOP) * value / top)

    parts = [_text(0, 14, title, ' style="font-size:13px;font-weight:600"')]
    for level in (step * unit for step in range(round(top / unit) + 1)):
        parts.append(f'<line x1="{LEFT}" x2="{WIDTH}" y1="{y(level):.1f}" y2="{y(level):.1f}"/>')
        parts.append(_text(LEFT - 6, y(level) + 4, f"{level:g}", ' text-anchor="end"'))
    pitch = (WIDTH - LEFT) / len(groups)
    width = 0.8 * pitch / len(series)
    for index, (name, values) in enumerate(series.items()):
        fill, key = f'fill="{COLOURS[index % len(COLOURS)]}"', LEFT + 105 * index
        parts.append(f'<rect x="{key}" y="28" width="10" height="10" {fill}/>')
        parts.append(_text(key + 14, 37, name))
        for place, value in enumerate(values):
            if math.isnan(value):
                continue
            x = LEFT + pitch * (place + 0.1) + width * index
            size = f'width="{width - 1:.1f}" height="{BOTTOM - y(value):.1f}"'
            parts.append(f'<rect x="{x:.1f}" y="{y(value):.1f}" {size} {fill}/>')
            if index == 0:
                parts.append(
                    _text(x + width / 2, y(value) - 3, f"{value:.1f}", ' text-anchor="middle"')
                )
    for place, name in enumerate(groups):
        # Long names take turns on two lines.
        lowered = place % 2 if 6 * max(map(len, groups)) > pitch else 0
        x = LEFT + pitch * (place + 0.5)
        parts.append(_text(x, BOTTOM + 15 + 14 * lowered, name, ' text-anchor="middle"'))
    size = f'viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" height="{HEIGHT}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{STYLE}</style>'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([start, *parts, "</svg>\n"]), encoding="utf-8")
