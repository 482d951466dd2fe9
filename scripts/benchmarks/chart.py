"""usage: chart.py PAGE PICTURE

Draws an ordinary user's figures for `print(1)` against bare Python, from the table of kern-benchmarks(7).
"""

import re
import sys
from pathlib import Path
from xml.sax.saxutils import escape

import table

CELL = "`print(1)` "
OTHER_SANDBOXES = "bubblewrap", "sandlock", "pydantic-monty"
BLUE, GREY = "#0969da", "#8c959f"
WIDTH, LEFT, LONGEST, TOP, ROW = 720, 260, 330, 36, 22

# Its ratio to bare Python, its label, and the figure as the page has it.
Bar = tuple[float, str, str]


def read(page: str) -> list[Bar]:
    bars = []
    for (what, peer), (_, figure) in table.read(page).items():
        ratio = re.search(r"\(([\d.]+)×\)", figure)
        if what.startswith(CELL) and peer == "bare Python" and ratio:
            how = what.removeprefix(CELL).replace("`", "")
            other = how.removeprefix("in ")
            bars.append(
                (float(ratio[1]), other if other.startswith(OTHER_SANDBOXES) else f"kern, {how}", figure)
            )
    return bars


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(bars: list[Bar]) -> str:
    height, unit = TOP + ROW * len(bars) + 6, LONGEST / max(bars)[0]
    size = f'viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(10, 20, "The time of one print(1); shorter is faster", 'font-weight="bold"'),
    ]
    for number, (ratio, label, figure) in enumerate(sorted(bars)):
        y, colour = TOP + ROW * number, BLUE if label.startswith("kern") else GREY
        parts.append(text(LEFT - 8, y + 12, label, 'text-anchor="end"'))
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{unit * ratio:.1f}" height="16" fill="{colour}"/>')
        parts.append(text(LEFT + unit * ratio + 6, y + 12, figure))
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    found = read(Path(sys.argv[1]).read_text())
    if not found:
        raise SystemExit(
            f"{sys.argv[1]} has no user's figure for print(1); paste the table of make bench into it"
        )
    Path(sys.argv[2]).write_text(draw([*found, (1, "Python with no sandbox", "1×")]))
