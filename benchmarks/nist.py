"""NIST's nonlinear regression problems, as Gaussian likelihoods, from both of their starts.

python benchmarks/nist.py FOLDER

FOLDER holds the .dat files of the nonlinear regression section of NIST's Statistical Reference Datasets.
"""

import argparse
import ast
import operator
import re
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from reporting import print_machine, print_table

import mlejax as ml

SOLVED_DIGITS, FALSE_DIGITS = 6, 2
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
FUNCTIONS = {"exp": jnp.exp, "log": jnp.log, "sin": jnp.sin, "cos": jnp.cos, "arctan": jnp.arctan}


def evaluate(node, values):
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return np.pi if name == "pi" else values[name]
        case ast.UnaryOp(sign, operand):
            return OPERATORS[type(sign)](evaluate(operand, values))
        case ast.BinOp(left, sign, right):
            return OPERATORS[type(sign)](evaluate(left, values), evaluate(right, values))
        case ast.Call(ast.Name(name), [argument]):
            return FUNCTIONS[name](evaluate(argument, values))
    raise ValueError(f"A model holds {ast.unparse(node)}, which is not arithmetic.")


@dataclass(frozen=True)
class Regression:
    response: ast.expr
    mean: ast.expr
    columns: dict[str, np.ndarray]
    names: list[str]
    starts: np.ndarray
    certified: np.ndarray

    @classmethod
    def read(cls, path):
        text = path.read_text()
        sides = re.search(r"^\s*(y|log\[y\])\s*=(.*?)\+\s*e\s*$", text, re.MULTILINE | re.DOTALL).groups()
        response, mean = (
            ast.parse(" ".join(side.translate(str.maketrans("[]", "()")).split()), mode="eval").body
            for side in sides
        )
        names, *figures = zip(*re.findall(r"^\s*(b\d+)\s*=\s*(\S+)\s+(\S+)\s+(\S+)", text, re.M), strict=True)
        *starts, certified = np.array(figures, float)
        header, *rows = text.rpartition("Data:")[2].splitlines()
        columns = dict(zip(header.split(), np.loadtxt(rows).T, strict=True))
        return cls(response, mean, columns, list(names), np.array(starts), certified)

    def residuals(self, b):
        values = self.columns | dict(zip(self.names, b, strict=True))
        return evaluate(self.response, values) - evaluate(self.mean, values)

    def fit(self, start):
        def logpdf(sigma, **b):
            return norm.logpdf(self.residuals([b[name] for name in self.names]), 0, sigma)

        model = ml.Model(logpdf, dict.fromkeys(self.names, ml.real()) | {"sigma": ml.positive()})
        sigma = np.sqrt(np.mean(self.residuals(start) ** 2))
        return ml.fit(model, start=dict(zip(self.names, start, strict=True)) | {"sigma": sigma})

    def digits(self, b):
        with np.errstate(divide="ignore"):
            return min(11.0, -np.log10(np.max(np.abs(b / self.certified - 1))))

    def is_relabelling(self, b):
        """Whether other values give the certified curve, as when two exponentials trade places."""
        certified = self.residuals(self.certified)
        size = np.abs(evaluate(self.response, self.columns)).max()
        return np.abs(self.residuals(b) - certified).max() < 1e-6 * certified.std() + 1e-10 * size


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.dat"))
    if not paths:
        parser.error("the folder has no .dat files")
    warnings.simplefilter("ignore", ml.FitWarning)
    print_machine("jaxopt")

    rows, solved, false_successes = [], 0, 0
    for path in paths:
        regression = Regression.read(path)
        for number, start in enumerate(regression.starts, 1):
            started = time.perf_counter()
            fit = regression.fit(start)
            seconds = time.perf_counter() - started
            b = np.array([fit.params[name] for name in regression.names])
            digits = regression.digits(b)
            is_relabelled = digits < FALSE_DIGITS and regression.is_relabelling(b)
            solved += fit.status == "ok" and (digits >= SOLVED_DIGITS or is_relabelled)
            false_successes += fit.status == "ok" and not (digits >= FALSE_DIGITS or is_relabelled)
            shown = "relabelled" if is_relabelled else f"{digits:.1f}"
            rows.append([path.stem, number, fit.status, shown, f"{seconds:.2f}"])
    print_table(["Problem", "Start", "Status", "Correct digits", "Seconds"], rows)
    print(f"Solved {solved} of {len(rows)}, with {false_successes} false successes.")
    sys.exit(int(solved < len(rows)))


if __name__ == "__main__":
    main()
