#!/usr/bin/env python3
"""Draws speed-ups over the vendor, timed apart, as an SVG, on standard output.

Each argument holds the output of `tilewright bench LIST --json`, and gives one row of the chart,
named after the file.
"""

import argparse
import json
import math
import statistics
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

WIDTH = 720
LEFT, RIGHT, TOP, BOTTOM = 124, 76, 58, 30
ROW_HEIGHT = 30
TICKS = (0.25, 0.5, 0.8, 1, 1.25, 1.5, 2, 3, 4, 6, 10)
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #57606a }
.title, .mean { font-weight: 600; fill: #1f2328 }
line { stroke: #d8dee4 }
line.even { stroke: #57606a }
line.mean { stroke: #1f2328; stroke-width: 3 }
circle { fill: #0969da; fill-opacity: 0.55 }
circle.behind { fill: #bc4c00 }
"""


@dataclass(frozen=True)
class Row:
    """One list of workloads."""

    name: str
    cards: set[str]
    speedups: dict[str, float]


def read_row(path: Path) -> Row:
    """Exits with the line and the cause if the file is not what `bench` writes."""
    row = Row(path.stem, set(), {})
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        try:
            result = json.loads(line)
            row.cards.add(result["card"])
            row.speedups[result["workload"]] = float(result["speedup_apart"])
        except (ValueError, KeyError, TypeError) as error:
            sys.exit(f"{path}:{number}: no workload, card and speedup_apart here: {error!r}")
    if not row.speedups:
        sys.exit(f"{path} is empty")
    return row


def draw(rows: list[Row]) -> str:
    """The scale is logarithmic, so that a geometric mean lies amid its dots."""
    speedups = [1.0, *(value for row in rows for value in row.speedups.values())]
    low, high = min(speedups) / 1.08, max(speedups) * 1.08
    bottom = TOP + ROW_HEIGHT * len(rows)

    def x_of(speedup: float) -> int:
        share = math.log(speedup / low) / math.log(high / low)
        return round(LEFT + share * (WIDTH - LEFT - RIGHT))

    def text(x: int, y: int, words: str, anchor: str, kind: str = "") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" class="{kind}">{escape(words)}</text>'

    def rule(x: int, top: int, end: int, kind: str) -> str:
        return f'<line x1="{x}" x2="{x}" y1="{top}" y2="{end}" class="{kind}"/>'

    cards = ", ".join(sorted({card for row in rows for card in row.cards}))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + BOTTOM}">',
        f"<style>{STYLE}</style>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 22, f"Speed-up over the vendor's fastest kernel, on {cards}", "start", "title"),
        text(12, 41, "Timed apart. Each dot is a workload, and each bar a geometric mean", "start"),
    ]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        parts.append(rule(x_of(tick), TOP, bottom, "even" if tick == 1 else ""))
        parts.append(text(x_of(tick), bottom + 18, f"{tick:g}x", "middle"))
    for place, row in enumerate(rows):
        y = TOP + ROW_HEIGHT * place + ROW_HEIGHT // 2
        parts.append(text(LEFT - 12, y + 4, row.name, "end"))
        for workload, speedup in row.speedups.items():
            parts.append(
                f'<circle cx="{x_of(speedup)}" cy="{y}" r="5" class="{"behind" * (speedup < 1)}">'
                f"<title>{escape(workload)}: {speedup:.2f}x</title></circle>"
            )
        mean = statistics.geometric_mean(row.speedups.values())
        parts.append(rule(x_of(mean), y - 10, y + 10, "mean"))
        parts.append(text(WIDTH - 16, y + 4, f"{mean:.2f}x", "end", "mean"))
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    """Reads the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="files of JSON lines")
    try:
        print(draw([read_row(path) for path in parser.parse_args().results]))
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
