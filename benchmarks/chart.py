"""Draws the speed-ups in tables that `run.py` has printed, side by side.

python benchmarks/chart.py docs/speed.png "A title" cpu.md "Another title" gpu.md
"""

import sys
from pathlib import Path

from matplotlib import pyplot


def _speed_ups(path):
    lines = Path(path).read_text("utf-8").splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines if "|" in line)
    return {f"{row[1]}, {row[2]}": float(row[names.index("Speed-up")]) for row in rows}


def main(target, *titles_and_tables):
    titles, tables = titles_and_tables[::2], [*map(_speed_ups, titles_and_tables[1::2])]
    figure, panels = pyplot.subplots(1, len(tables), sharey=True, figsize=(9, 8), squeeze=False)
    for panel, title, table in zip(panels[0], titles, tables, strict=True):
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in table.values()]
        panel.barh([*table], [ratio - 1 for ratio in table.values()], left=1, color=colours)
        panel.set(xscale="log", xlim=(0.5, 500), title=title, xlabel="Times the fastest peer")
        panel.set_xticks(ticks := [0.5, 1, 2, 5, 10, 30, 100, 300], map(str, ticks))
        panel.grid(axis="x", alpha=0.3)
        panel.margins(y=0.01)
    panels[0, 0].invert_yaxis()
    figure.tight_layout()
    figure.savefig(target, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
