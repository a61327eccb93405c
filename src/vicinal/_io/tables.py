"""Tables of measurements as CSV, for programs and for spreadsheets."""

from __future__ import annotations

import csv
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from vicinal._io.drafts import drafting

# Each column by its name. A text stands for that text in every row.
Columns: TypeAlias = Mapping[str, NDArray[Any] | str]

_ROWS_AT_ONCE = 1024


def _as_text(text: str) -> str:
    """A spreadsheet would run a formula, and would turn the likes of 007 or 3-1 into numbers."""
    is_formula = re.match(r"[\t\r\n]|\s*[-+=@]", text)
    is_number = re.fullmatch(r"[\d\s.,:/%eE+-]*\d[\d\s.,:/%eE+-]*|(?i:true|false)", text)
    marked = f"'{text}" if is_formula or is_number else text
    return re.sub(r"(?<=[;\t])(?=\s*[-+=@])", "'", marked)  # where those part the cells


def _cells(column: NDArray[Any] | str, rows: range) -> list[Any]:
    if isinstance(column, str):
        return [_as_text(column) or None] * len(rows)
    part = column[rows.start : rows.stop]
    if part.dtype.kind == "U":
        return [*map(functools.cache(_as_text), part.tolist())]
    numbers = (part.view("u1") if part.dtype == bool else part).tolist()
    return [number if number == number else None for number in numbers]


def write_csv(
    path: Path, names: Sequence[str], tables: Iterable[Columns], *, overwrite: bool
) -> None:
    """One table after another, under one header. NaN, or a column that a table lacks, is empty."""
    with (
        drafting(path, overwrite=overwrite) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_as_text, names))
        for table in tables:
            count = max(len(column) for column in table.values() if not isinstance(column, str))
            for start in range(0, count, _ROWS_AT_ONCE):
                rows = range(start, min(start + _ROWS_AT_ONCE, count))
                writer.writerows(
                    zip(*(_cells(table.get(name, ""), rows) for name in names), strict=True)
                )
