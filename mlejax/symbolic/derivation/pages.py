"""A derivation's sections, laid out for a terminal and for LaTeX."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import sympy

from mlejax.display.report import Report
from mlejax.symbolic.derivation import printing
from mlejax.symbolic.derivation.tidying import size

_LONGEST = 500  # nodes in an expression that is printed
_ROOM = 2500  # nodes in a section
_WIDTH = 90

Entry = tuple[tuple[sympy.Expr, ...], sympy.Expr]  # the parameters that it is for, and its value


@dataclass(frozen=True)
class Section:
    item: str
    title: str
    entries: Sequence[Entry]
    notes: Sequence[str]

    def printable(self) -> tuple[list[Entry], list[str]]:
        """The entries that a page has room for, and the notes."""
        shown, room = [], _ROOM
        for entry in self.entries:
            if (length := size(entry[1], _LONGEST + 1)) <= min(_LONGEST, room):
                shown.append(entry)
                room -= length + 10
        left = len(self.entries) - len(shown)
        excuse = f"Too long to print: {left} of {len(self.entries)}. The attribute {self.item} has them all."
        return shown, [*self.notes, *([excuse] if left else [])]


def text(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        entries, notes = section.printable()
        labels = [", ".join(map(printing.text, symbols)) for symbols, _ in entries]
        width = max(map(len, labels), default=0)
        lines = [
            f"{f'{label}:':{width + 3}}{printing.text(value)}" if label else printing.text(value)
            for label, (_, value) in zip(labels, entries, strict=True)
        ]
        lines += [line for note in notes for line in textwrap.wrap(note, _WIDTH)]
        rows = [[section.title], *([f"  {line}"] for line in lines)]
        blocks.append(Report((), [""], rows).text().strip("\n"))  # which makes control characters visible
    return "\n\n".join(blocks)


def latex(sections: Sequence[Section]) -> str:
    lines = []
    for section in sections:
        entries, notes = section.printable()
        block = [printing.words(section.title)]
        block += [
            rf"\quad {_left(section.item, symbols)}{printing.latex(value)}" for symbols, value in entries
        ]
        block += [rf"\quad {printing.words(line)}" for note in notes for line in textwrap.wrap(note, _WIDTH)]
        lines.append(" \\\\\n".join(f"& {line}" for line in block))
    return "\\begin{aligned}\n" + " \\\\[1ex]\n".join(lines) + "\n\\end{aligned}"


def _left(item: str, symbols: Sequence[sympy.Expr]) -> str:
    match item, [printing.latex(symbol) for symbol in symbols]:
        case "log_density", _:
            return r"\ell = "
        case "score", [name]:
            return rf"\frac{{\partial \ell}}{{\partial {name}}} = "
        case "hessian", [first, second]:
            below = rf"{{{first}}}^{{2}}" if first == second else rf"{first} \, \partial {second}"
            return rf"\frac{{\partial^{{2}} \ell}}{{\partial {below}}} = "
        case "information", [first, second]:
            return rf"\mathcal{{I}}_{{{first},\, {second}}} = "
        case "estimate", [name]:
            return rf"\widehat{{{name}}} = "
    return ""
