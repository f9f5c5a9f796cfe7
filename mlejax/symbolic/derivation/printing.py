"""Expressions and sentences as plain text and as LaTeX, in which a user's names stay text."""

import re
import unicodedata
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

_GREEK = {
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu"),
    *("nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
    *("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega"),
}
_ESCAPES = {letter: "\\" + letter for letter in "_%$#&{}"} | {"\\": r"\backslash "}
_PLAIN = r"[A-Za-z0-9 .,:;()\[\]'=+*/-]+"


def text(expression: sympy.Basic) -> str:
    return _Text().doprint(expression)


def latex(expression: sympy.Basic) -> str:
    # Names that are words would run together without a space.
    has_words = any(r"\text" in _name(symbol.name) for symbol in expression.atoms(sympy.Symbol))
    return _Latex({"mul_symbol": r"\," if has_words else None}).doprint(expression)


def words(sentence: str) -> str:
    """Any text, for LaTeX's maths mode. Escapes stand outside \\text, within which MathJax reads none."""
    pieces = []
    for plain, other in re.findall(f"({_PLAIN})|(.)", sentence, re.DOTALL):
        if plain or other.isalpha():
            pieces.append(rf"\text{{{plain or other}}}")
        else:
            pieces.append(_ESCAPES.get(other, rf"\text{{[U+{ord(other):04X}]}}"))
    return "".join(pieces)


def _name(name: str) -> str:
    """sympy's own reads a name as LaTeX, and takes the end of "term" or "scal" for a font."""
    parts = re.fullmatch(r"([^\W\d_]+)(?:([0-9]+)|_([A-Za-z0-9]+))?", name)
    if not parts:
        return f"{{{words(name)}}}"
    stem, subscript = parts[1], parts[2] or parts[3]
    if len(stem) == 1 and (greek := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(stem, ""))):
        spelt = greek[2].replace("LAMDA", "LAMBDA").lower()
        spelt = spelt if greek[1] == "SMALL" else spelt.capitalize()
        stem = spelt if spelt in _GREEK else stem
    if stem in _GREEK:
        stem = "\\" + stem
    elif len(stem) > 1 or not stem.isascii():
        stem = words(stem)
    if not subscript:
        return stem
    return f"{stem}_{{{subscript if subscript.isdigit() else _name(subscript)}}}"


def _plus_first(terms: list[sympy.Expr]) -> list[sympy.Expr]:
    """Prints x - mu, where sympy has -mu + x."""
    first = next((k for k, term in enumerate(terms) if not term.could_extract_minus_sign()), 0)
    return [terms[first], *terms[:first], *terms[first + 1 :]]


class _Text(StrPrinter):
    def _as_ordered_terms(self, expr: sympy.Expr, order: Any = None) -> list[sympy.Expr]:
        return _plus_first(super()._as_ordered_terms(expr, order))

    def _print_Symbol(self, expr: sympy.Symbol) -> str:
        return expr.name if expr.name.isidentifier() else f"`{expr.name}`"

    _print_Dummy = _print_Symbol

    def _print_Pow(self, expr: sympy.Pow, rational: bool = False) -> str:
        if expr.exp.is_Integer and expr.exp < -1:
            return f"1/{self._print(sympy.Pow(expr.base, -expr.exp, evaluate=False))}"
        return super()._print_Pow(expr, rational)

    def _print_polygamma(self, expr: sympy.polygamma) -> str:
        name = {0: "digamma", 1: "trigamma"}.get(expr.args[0])
        return f"{name}({self._print(expr.args[1])})" if name else self._print_Function(expr)


class _Latex(LatexPrinter):
    def _as_ordered_terms(self, expr: sympy.Expr, order: Any = None) -> list[sympy.Expr]:
        return _plus_first(super()._as_ordered_terms(expr, order))

    def _print_Symbol(self, expr: sympy.Symbol, style: str = "plain") -> str:
        return _name(expr.name)

    def _print_polygamma(self, expr: sympy.polygamma, exp: str | None = None) -> str:
        order, argument = expr.args
        name = {0: r"\psi", 1: r"\psi'"}.get(order, rf"\psi^{{({self._print(order)})}}")
        return self._applied(name, argument, exp)

    def _print_loggamma(self, expr: sympy.loggamma, exp: str | None = None) -> str:
        return self._applied(r"\log\Gamma", expr.args[0], exp)

    def _applied(self, name: str, argument: sympy.Expr, exp: str | None) -> str:
        call = rf"{name}\left({self._print(argument)}\right)"
        return rf"\left({call}\right)^{{{exp}}}" if exp else call
