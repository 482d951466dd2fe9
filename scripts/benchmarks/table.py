"""usage: table.py PAGE <ROWS

Prints what main.py has measured, with a column for root and one for a user. The first table has the rows of PAGE's
table, in its order, and can replace it. To add a row to the page, copy it from the second table.
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

HEADER = "| what | compared with | as root | as a user |\n|---|---|---|---|\n"

# For what was measured and what it is compared with: root's figure, and a user's.
Table = dict[tuple[str, str], list[str]]


def read(page: str) -> Table:
    """The table of a page."""
    lines = page.partition(HEADER)[2].partition("\n\n")[0].splitlines()
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {(what, peer): figures for what, peer, *figures in rows}


def show(title: str, table: Table, names: Iterable[tuple[str, str]]) -> None:
    lines = [f"| {' | '.join([*name, *table[name]])} |\n" for name in names]
    if lines:
        print(f"\n{title}\n\n{HEADER}{''.join(lines)}", end="")


def main(page: str) -> None:
    table: Table = {}
    misses = []
    for row in map(json.loads, sys.stdin):
        table.setdefault((row["what"], row["peer"]), ["", ""])[0 if row["root"] else 1] = row["figure"]
        if row["missed"]:
            who = "root" if row["root"] else "a user"
            misses.append(f"- {row['what']}, as {who}: {row['figure']}, but the target is {row['missed']}")
    on_page = read(Path(page).read_text())
    show("For kern-benchmarks(7):", table, (name for name in on_page if name in table))
    show("Not on that page:", table, (name for name in table if name not in on_page))
    if misses:
        print("\nMissed targets:\n", *misses, sep="\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(sys.argv[1])
