"""The text of a regression formula, as formulaic parses it."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from mlejax.errors import ModelError, listing

_QUOTED = re.compile(r"""`([^`]*)`|\bQ\(['"](.*?)['"]\)""")
_NAME = re.compile(r"`[^`]*`|[^\W\d][\w.]*")


def parse(text: Any) -> tuple[str, SimpleFormula]:
    """The response's text, which may be empty, and the terms that follow it."""
    if not isinstance(text, str):
        raise ModelError(f'A formula is text, such as "y ~ x + group", not {text!r}.')
    # The first ~ outside all brackets and quotes, since Python has one too.
    bare = _QUOTED.sub(lambda match: "_" * len(match[0]), text)
    outer = (
        i for i, letter in enumerate(bare) if letter == "~" and bare.count("(", 0, i) == bare.count(")", 0, i)
    )
    tilde = next(outer, -1)
    return text[: max(tilde, 0)].strip(), terms(text[tilde + 1 :], text)


def terms(side: str, text: str) -> SimpleFormula:
    """`text` is the whole formula, for messages."""
    try:
        formula = Formula(side, _context={"__formulaic_variables_available__": ["."]})
    except (FormulaicError, SyntaxError) as error:
        hint = " Random effects are not supported." * ("|" in text)
        raise ModelError(f"The formula {text!r} cannot be read: {first_line(error)}{hint}") from None
    if not isinstance(formula, SimpleFormula):
        raise ModelError(
            f"The formula {text!r} has several parts. Give each parameter its own, in formulas=."
        )
    if any(factor.expr == "." for factor in factors(formula)):
        raise ModelError(f"The formula {text!r} has a dot. Name the columns that it stands for.")
    _require_distinct_names(formula)
    return formula


def response_parts(left: str, is_vector: bool) -> tuple[list[str], SimpleFormula | None]:
    """The columns that the left side names, or else its terms. It is arithmetic, but a vector's + lists."""
    if is_vector:
        listed = re.fullmatch(r"cbind\((.*)\)", left)
        side = terms(f"0 + {listed[1].replace(',', '+') if listed else left}", left)
        is_plain = all(len(term.factors) == 1 and is_lookup(term.factors[0]) for term in side)
        return ([factor.expr for factor in factors(side)], None) if is_plain else ([], side)
    if _NAME.fullmatch(left):
        return [left.strip("`")], None
    return [], terms(f"0 + I({left})", left)


def factors(side: SimpleFormula) -> Iterator[Any]:
    return (factor for term in side for factor in term.factors)


def is_lookup(factor: Any) -> bool:
    return factor.eval_method.value == "lookup"


def is_offset(term: Any) -> bool:
    return len(term.factors) == 1 and term.factors[0].expr.startswith("offset(")


def variables(factor: Any) -> list[str]:
    """formulaic's own list leaves out those inside a spline."""
    if is_lookup(factor):
        return [factor.expr]
    nodes, names = _nodes(factor)
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    found = (node.id for node in nodes if isinstance(node, ast.Name) and node not in functions)
    return [names.get(name, name) for name in found]


def refuse_sums_of_booleans(side: SimpleFormula, booleans: Collection[str]) -> None:
    """To NumPy, True + True is True."""
    for factor in (factor for factor in factors(side) if not is_lookup(factor)):
        nodes, names = _nodes(factor)
        sums = (node for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add))
        own = {*booleans, *(alias for alias, name in names.items() if name in booleans)}
        if any(_is_boolean(each.left, own) and _is_boolean(each.right, own) for each in sums):
            raise ModelError(
                f"{factor.expr} adds booleans, which NumPy takes to mean 'or'. To count them write 1 * a + "
                "b, and for either write a | b."
            )


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _is_boolean(node: ast.AST, booleans: Collection[str]) -> bool:
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.Mult(), right):
            return _is_boolean(left, booleans) and _is_boolean(right, booleans)
        case ast.UnaryOp(ast.Invert(), inner) | ast.Call(ast.Name("I"), [inner]):
            return _is_boolean(inner, booleans)
    return isinstance(node, ast.Compare) or (isinstance(node, ast.Name) and node.id in booleans)


def _nodes(factor: Any) -> tuple[list[ast.AST], dict[str, str]]:
    """Of its Python, in which each quoted name has an alias."""
    names: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        names[f"_quoted_{len(names)}"] = match[1] or match[2]
        return next(reversed(names))

    return list(ast.walk(ast.parse(_QUOTED.sub(alias, factor.expr).strip()))), names


def _require_distinct_names(side: SimpleFormula) -> None:
    """formulaic would keep one set of knots for `cost $` and `cost %`."""
    alike: dict[str, set[str]] = {}
    for name in (name for factor in factors(side) if not is_lookup(factor) for name in variables(factor)):
        alike.setdefault(re.sub(r"\W", "_", name), set()).add(name)
    if names := next((sorted(names) for names in alike.values() if len(names) > 1), None):
        raise ModelError(
            f"Inside functions, a formula cannot tell {listing(map(repr, names))} apart. Rename one of them."
        )
