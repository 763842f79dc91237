"""Numbers and tables for people to read, as text and as HTML."""

import linecache
import os
import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple


def _scaled(value: float, units: Sequence[str]) -> str:
    """Three significant digits, in units that are each 1000 of the one before."""
    steps = 0
    while value >= 999.5 and steps < len(units) - 1:
        value, steps = value / 1000, steps + 1
    return f"{number(value)} {units[steps]}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e6, ("µs", "ms", "s"))


def amount(nbytes: float) -> str:
    return _scaled(nbytes, ("B", "kB", "MB", "GB", "TB"))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def line_name(file: str, row: int) -> str:
    in_cell = re.search(r"ipykernel_\d+|<ipython-input|<cell", file)
    return f"line {row} of a cell" if in_cell else f"{os.path.basename(file)}:{row}"


def code_at(file: str, row: int) -> str:
    return linecache.getline(file, row).strip()


def place(file: str, row: int) -> str:
    """A short name for a line, and the code there."""
    return ": ".join(filter(None, [line_name(file, row), code_at(file, row)]))


class Table(NamedTuple):
    """Cells of text. The first `labels` columns are aligned left, and the rest right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def text(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows)]
        aligns = [str.ljust if i < self.labels else str.rjust for i in range(len(widths))]
        lines = ("  ".join(f(cell, w) for f, cell, w in zip(aligns, row, widths)) for row in rows)
        return "\n".join(line.rstrip() for line in lines)

    def html(self) -> str:
        def cells(tag: str, row: Sequence[str]) -> str:
            return "".join(
                f'<{tag} style="text-align:{"left" if i < self.labels else "right"}">'
                f"{escape(cell)}</{tag}>"
                for i, cell in enumerate(row)
            )

        body = "".join(f"<tr>{cells('td', row)}</tr>" for row in self.rows)
        head = f"<tr>{cells('th', self.header)}</tr>"
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


class Report:
    """Something that shows as paragraphs and tables, in a terminal and in a notebook."""

    def _parts(self) -> list[str | Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(p.text() if isinstance(p, Table) else p for p in self._parts())

    def _repr_html_(self) -> str:
        return "".join(p.html() if isinstance(p, Table) else paragraph(p) for p in self._parts())


def paragraph(text: str) -> str:
    return "<p>" + escape(text).replace("\n", "<br>") + "</p>"
