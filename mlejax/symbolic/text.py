"""Formulas written as text. Python's parser gives the tree, and nothing in it is ever executed."""

import ast
import re
import unicodedata
import warnings
from collections.abc import Callable
from functools import partial

import sympy
from mpmath.libmp import NoConvergence
from sympy import Basic, Expr
from sympy.logic.boolalg import Boolean

from mlejax.errors import ModelError, suggestion
from mlejax.symbolic.trees import as_written, variables

MOST_CHARACTERS = 5_000
MOST_DEPTH = 40
MOST_POWERS = 3  # as in a^b^c^d
MOST_DIGITS = 10_000
_LARGEST_EXACT = 10_000  # larger numbers become floats, so that no step of sympy's is slow

_NAME = re.compile(r"`[^`]+`|(?<![\w.])[^\W\d]\w*")
_KEYWORDS = frozenset(["and", "or", "not", "if", "else", "True", "False"])
CONSTANTS = {"pi": sympy.pi, "π": sympy.pi, "oo": sympy.oo, "inf": sympy.oo}
_SPELLINGS = str.maketrans({"^": "**", "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "·": "*"})
_COMPARISONS = {
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
}


_SYMPY_NAMES = {
    (1,): """exp log sin cos tan asin acos atan sinh cosh tanh sech asinh acosh atanh Abs sign floor ceiling
        gamma loggamma digamma trigamma factorial erf erfc""",
    (2,): "atan2 beta binomial rf ff polygamma lowergamma uppergamma besseli",
    (4,): "betainc betainc_regularized",
    (1, 2): "Heaviside",
    tuple(range(2, 101)): "Min Max",
}
# Each name's function, and the numbers of arguments that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., Basic], tuple[int, ...]]] = {
    name: (partial(as_written, getattr(sympy, name)), counts)
    for counts, names in _SYMPY_NAMES.items()
    for name in names.split()
} | {
    "sqrt": (sympy.sqrt, (1,)),
    "log1p": (lambda u: sympy.log(1 + u, evaluate=False), (1,)),
    "expm1": (lambda u: sympy.exp(u, evaluate=False) - 1, (1,)),
    "log2": (lambda u: sympy.log(u, evaluate=False) / sympy.log(2), (1,)),
    "log10": (lambda u: sympy.log(u, evaluate=False) / sympy.log(10), (1,)),
    "logit": (lambda p: sympy.log(p / (1 - p), evaluate=False), (1,)),
    "expit": (lambda z: 1 / (1 + sympy.exp(-z, evaluate=False)), (1,)),
    "Phi": (lambda z: sympy.erfc(-z / sympy.sqrt(2), evaluate=False) / 2, (1,)),
    "Eq": (sympy.Eq, (2,)),
    "Ne": (sympy.Ne, (2,)),
}
_ALIASES = {
    "ln": "log",
    "abs": "Abs",
    "min": "Min",
    "max": "Max",
    "Gamma": "gamma",
    "Γ": "gamma",
    "lgamma": "loggamma",
    "gammaln": "loggamma",
    "choose": "binomial",
    "Φ": "Phi",
}
_RANGES = {"Sum": sympy.Sum, "Product": sympy.Product, "Integral": sympy.Integral}
_HINTS = "Write a product with *, a power with ^ or **, and k! as factorial(k)."


def parse(text: str) -> Expr:
    if len(text) > MOST_CHARACTERS:
        raise ModelError(f"The formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}.")
    reader = _Reader()
    # Names are swapped out, because Python would refuse lambda and yield, and would respell a micro sign.
    source = " ".join(_NAME.sub(reader.stand_in, text).translate(_SPELLINGS).split())
    if stray := re.search(r"[^\w ()\[\]+\-*/.,<>=!&|~]", source):
        raise ModelError(f"The formula cannot be read: it has the character {stray[0]!a}. {_HINTS}")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise _too_deep() from None
        place = reader.restored(source[: max(error.offset or 0, (error.end_offset or 0) - 1) or None])[-40:]
        cause = error.msg.partition(". ")[0]
        raise ModelError(f"The formula cannot be read at the end of {place!r}: {cause}. {_HINTS}") from None
    return reader.number(tree, 0)


class _Reader:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}

    def stand_in(self, match: re.Match[str]) -> str:
        if match[0] in _KEYWORDS:
            return match[0]
        # Python takes the 2 of x² for a part of the name.
        if not match[0].startswith("`") and any("super" in unicodedata.decomposition(c) for c in match[0]):
            raise ModelError(f"The formula has a superscript in {match[0]!r}. {_HINTS}")
        stand_in = f"v{len(self.names)}_"
        self.names[stand_in] = match[0]
        return stand_in

    def restored(self, source: str) -> str:
        return re.sub(r"v\d+_", lambda match: self.names.get(match[0], match[0]), source)

    def refusal(self, node: ast.AST, cause: str) -> ModelError:
        return ModelError(f"The formula cannot have {self.restored(ast.unparse(node))[:60]!r}: {cause}")

    def number(self, node: ast.AST, depth: int) -> Expr:
        value = self.read(node, depth)
        return value if isinstance(value, Expr) else sympy.Piecewise((1, value), (0, True))

    def condition(self, node: ast.AST, depth: int) -> Boolean:
        value = self.read(node, depth)
        if isinstance(value, Expr):
            raise self.refusal(node, "a condition is needed there, such as x > 0 and x < 1.")
        return value

    def read(self, node: ast.AST, depth: int) -> Basic:
        if depth > MOST_DEPTH:
            raise _too_deep()
        try:
            return self.bounded(node, self.build(node, depth + 1))
        except ModelError:
            raise
        except (ArithmeticError, NoConvergence, TypeError, ValueError) as error:  # as from sqrt(-1) < x
            raise self.refusal(node, f"{str(error).strip().partition('. ')[0].rstrip('.')}.") from None

    def build(self, node: ast.AST, depth: int) -> Basic:
        number, condition = partial(self.number, depth=depth), partial(self.condition, depth=depth)
        match node:
            case ast.Constant(value=bool() as truth):
                return sympy.true if truth else sympy.false
            case ast.Constant(value=int() as whole):
                return sympy.Integer(whole)
            case ast.Constant(value=float() as real):
                return sympy.Float(real)
            case ast.Name(id=key) if key in self.names:
                return CONSTANTS.get(self.names[key]) or sympy.Symbol(self.names[key].strip("`"))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
                return -number(node.operand) if isinstance(sign, ast.USub) else number(node.operand)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                terms = _chain(node, ast.Add, ast.Sub)
                return sympy.Add(*(-number(term) if is_taken else number(term) for term, is_taken in terms))
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                factors = _chain(node, ast.Mult, ast.Div)
                return sympy.Mul(*(number(factor) ** (-1 if divides else 1) for factor, divides in factors))
            case ast.BinOp(op=ast.Pow()):
                if _tower(node) > MOST_POWERS:
                    raise ModelError(f"The formula has a tower of more than {MOST_POWERS} powers.")
                return number(node.left) ** number(node.right)
            case ast.Compare() if all(type(operator) in _COMPARISONS for operator in node.ops):
                sides = [number(side) for side in (node.left, *node.comparators)]
                tests = zip(node.ops, sides, sides[1:], strict=False)
                return sympy.And(*(_COMPARISONS[type(test)](left, right) for test, left, right in tests))
            case ast.BoolOp():
                return (sympy.And if isinstance(node.op, ast.And) else sympy.Or)(*map(condition, node.values))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as joint):
                both = condition(node.left), condition(node.right)
                return sympy.And(*both) if isinstance(joint, ast.BitAnd) else sympy.Or(*both)
            case ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return sympy.Not(condition(node.operand))
            case ast.IfExp():
                return sympy.Piecewise((number(node.body), condition(node.test)), (number(node.orelse), True))
            case ast.Subscript(value=ast.Name(id=key)) if key in self.names:
                indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                return sympy.IndexedBase(sympy.Symbol(self.names[key].strip("`")))[*map(number, indices)]
            case ast.Call(func=ast.Name(id=key), keywords=[]) if key in self.names:
                return self.call(node, self.names[key], depth)
        raise self.refusal(node, f"that is not arithmetic, a comparison or a known function. {_HINTS}")

    def call(self, node: ast.Call, name: str, depth: int) -> Basic:
        number = partial(self.number, depth=depth)
        tuples = [argument.elts if isinstance(argument, ast.Tuple) else [] for argument in node.args]
        if name == "Piecewise":
            if {len(piece) for piece in tuples} != {2}:
                raise self.refusal(node, "write Piecewise((value, condition), ..., (value, True)).")
            return sympy.Piecewise(*((number(value), self.condition(test, depth)) for value, test in tuples))
        if name in _RANGES:
            if [len(part) for part in tuples] != [0, 3] or not number(tuples[1][0]).is_Symbol:
                raise self.refusal(node, f"write {name}(term, (j, first, last)).")
            return _RANGES[name](number(node.args[0]), tuple(map(number, tuples[1])))
        if _ALIASES.get(name, name) not in _FUNCTIONS:
            known = [*_FUNCTIONS, *_RANGES, "Piecewise"]
            raise ModelError(
                f"The formula calls {name!r}, which is not a function that mlejax has."
                f"{suggestion(name, known)} If it is a factor, put * after it."
            )
        function, counts = _FUNCTIONS[_ALIASES.get(name, name)]
        if len(node.args) not in counts:
            wanted = f"{counts[0]}{' or more' * (len(counts) > 2)}"
            raise self.refusal(node, f"{name} takes {wanted} argument{'s' * (counts[0] > 1)}.")
        return function(*map(number, node.args))

    def bounded(self, node: ast.AST, value: Basic) -> Basic:
        """Keeps numbers small, so that the step which takes them is quick."""
        if not isinstance(value, Expr):
            return value
        if not variables(value) and not value.is_Rational and _is_extreme(value.evalf()):
            raise self.refusal(node, _TOO_LARGE)
        floats = {}
        for number in value.atoms(sympy.Number):
            if _is_extreme(number.evalf()):
                raise self.refusal(node, _TOO_LARGE)
            if number.is_Rational and max(abs(number.p), number.q) > _LARGEST_EXACT:
                floats[number] = sympy.Float(number, precision=53)
        return value.xreplace(floats) if floats else value


_TOO_LARGE = (
    f"it makes a number beyond 1e±{MOST_DIGITS}, as a tower of powers does. "
    "Give a large factorial or constant by its log."
)
_EXTREME = sympy.Float(10) ** MOST_DIGITS


def _is_extreme(number: Expr) -> bool:
    parts = (abs(part) for part in number.atoms(sympy.Float))
    return any(part and not 1 / _EXTREME < part < _EXTREME for part in parts)


def _too_deep() -> ModelError:
    return ModelError(f"The formula is nested more than {MOST_DEPTH} deep.")


def _chain(node: ast.AST, direct: type, inverse: type) -> list[tuple[ast.AST, bool]]:
    """The operands of a + b - c, each with whether it is taken away. A long chain is not a deep formula."""
    operands: list[tuple[ast.AST, bool]] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, direct | inverse):
        operands.append((node.right, isinstance(node.op, inverse)))
        node = node.left
    return [(node, False), *reversed(operands)]


def _tower(node: ast.AST) -> int:
    height = 0
    while isinstance(node, ast.UnaryOp) or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)):
        height, node = (height, node.operand) if isinstance(node, ast.UnaryOp) else (height + 1, node.right)
    return height
