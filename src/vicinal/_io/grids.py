"""Weights and footprints from text, as spreadsheets save it and as people type it."""

from __future__ import annotations

import csv
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal import _io

_LARGEST_FILE = 64 << 20


def read_grid(path: Path) -> NDArray[Any]:
    if path.suffix.lower() == ".npy":
        return _io.read(path).load()
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is over {_LARGEST_FILE >> 20} MB: save it as .npy")
    try:
        rows = _rows(path.read_text(encoding="utf-8-sig"))
        grid = _grid(rows)
        _check_last_column(rows, grid.shape)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    return grid


def _check_last_column(rows: dict[int, list[str]], shape: tuple[int, ...]) -> None:
    """One separator may trail each line, unless a column after it would make the grid square."""
    height, width = shape
    for line, cells in rows.items():
        used = max(index for index, cell in enumerate(cells, 1) if cell)
        if len(cells) - used > (height != width + 1 or width == 1):
            raise ValueError(
                f"line {line}, column {used + 1} is empty, as that column is in every row: write 0 "
                f"there, or remove the last separators for a grid of {height}×{width}"
            )


def parse_number(text: str) -> int | float:
    """A decimal, or a fraction such as 1/9. Whole numbers stay exact."""
    above, slash, below = text.replace("−", "-").partition("/")
    try:
        number = int(above) if re.fullmatch(r"\s*[-+]?\d{1,30}\s*", above) else float(above)
        return number / float(below) if slash else number
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text[:40]!r} is not a number") from None


def _grid(rows: dict[int, list[str]]) -> NDArray[Any]:
    if not rows:
        raise ValueError("it holds no numbers")
    filled = [i for cells in rows.values() for i, cell in enumerate(cells) if cell]
    columns = range(min(filled), max(filled) + 1)  # a table need not start in a sheet's corner
    grid = [[_cell(cells, line, column) for column in columns] for line, cells in rows.items()]
    if len(grid) - 1 == len(columns) > 2 and grid[0] == list(range(len(columns))):
        raise ValueError("its first line seems to number the columns: save it without a header")
    if len(columns) == 2 and all(re.fullmatch(r"-?0,\d+", ",".join(r)) for r in rows.values()):
        raise ValueError("it may be one column with decimal commas: write 0.5, not 0,5")
    fits = all(isinstance(n, int) and abs(n) < 2**63 for row in grid for n in row)
    return np.array(grid, np.int64 if fits else np.float64)


def _rows(text: str) -> dict[int, list[str]]:
    """The cells of each line that has any, by line number."""
    # A comment needs its space: #DIV/0! is a broken cell.
    lines = [re.sub(r"#\s.*", "", line, count=1) for line in text.splitlines()]
    declared = re.fullmatch(r"sep=(.)", lines[0].strip('"')) if lines else None
    if declared:  # Excel's hint
        lines[0] = ""
    inner = "".join(line.strip() for line in lines)
    marks = ";,|" if re.search(r",\s|\t,", inner) else ";\t|,"
    separator = declared[1] if declared else next((m for m in marks if m in inner), None)
    cells = (
        csv.reader(lines, delimiter=separator, skipinitialspace=True)
        if separator
        else map(str.split, lines)
    )
    rows = {number: [cell.strip() for cell in row] for number, row in enumerate(cells, 1)}
    return {number: row for number, row in rows.items() if any(row)}


def _cell(cells: list[str], line: int, column: int) -> int | float:
    place = f"line {line}, column {column + 1}"
    if column >= len(cells) or not cells[column]:
        raise ValueError(f"{place} is empty: every row needs the same count of numbers, 0 included")
    text = cells[column]
    if re.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{place}: the comma in {text} may mark thousands or decimals: remove it")
    try:
        number = parse_number(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{place}: {text[:40]!r} is not a number; keep only the grid") from None
    if not math.isfinite(number):
        raise ValueError(f"{place}: {text[:40]} is not finite")
    return number
