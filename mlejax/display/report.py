"""A result's printed form: heading lines, a table and notes."""

import html
import io
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas as pd

_PROSE_WIDTH = 100


@dataclass(frozen=True)
class Report:
    heading: Sequence[str]
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    labels: int = 1  # how many leading columns hold words, and so align left

    def text(self) -> str:
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, pad_edge=False)
        for position, column in enumerate(self.columns):
            table.add_column(Text(column), justify="left" if position < self.labels else "right")
        for row in self.rows:
            table.add_row(*(Text(visible(cell)) for cell in row))
        page = io.StringIO()
        Console(file=page, width=10_000, color_system=None, force_jupyter=False).print(table)
        body = "\n".join(line.rstrip() for line in page.getvalue().splitlines())
        return "\n\n".join(filter(None, [_prose(self.heading), body, _prose(self.notes)]))

    def html(self) -> str:
        def paragraphs(lines: Sequence[str]) -> str:
            return "".join(f"<p>{html.escape(visible(line))}</p>" for line in lines)

        def table_row(cells: Sequence[str], tag: str) -> str:
            sides = ("left" if position < self.labels else "right" for position in range(len(cells)))
            tagged = (
                f'<{tag} style="text-align:{side}">{html.escape(visible(cell))}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(tagged)}</tr>"

        body = "".join(table_row(row, "td") for row in self.rows)
        table = f"<table><thead>{table_row(self.columns, 'th')}</thead><tbody>{body}</tbody></table>"
        return f"<div>{paragraphs(self.heading)}{table}{paragraphs(self.notes)}</div>"


class Printable(ABC):
    """A result that shows its report when printed, at a prompt and in a notebook."""

    @abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # results cannot be changed, and the programs in them cannot be copied


def frame(columns: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)


def figures(values: Sequence[float], uncertainty: float) -> list[str]:
    """Numbers on one scale, all cut where their uncertainty has shown four digits."""
    if not (math.isfinite(uncertainty) and uncertainty > 0):
        return [f"{value:.6g}" for value in values]
    last_place = math.floor(math.log10(uncertainty)) - 3
    if -8 <= last_place <= 4:
        return [f"{value:.{max(0, -last_place)}f}" for value in values]

    def scientific(value: float) -> str:
        if value == 0 or not math.isfinite(value):
            return f"{value:g}"
        return f"{value:.{min(16, max(0, math.floor(math.log10(abs(value))) - last_place))}e}"

    return [scientific(value) for value in values]


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def _prose(lines: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(visible(line), _PROSE_WIDTH, subsequent_indent="  ") for line in lines)


def visible(text: str) -> str:
    """Users' names may hold control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
