"""How often a mixture's fit, with no start, reaches the best sound maximum of many runs of EM.

Usage: python benchmarks/mixtures.py [samples] [cases, such as normal3 lines2]
"""

import sys
import warnings

import numpy as np
from scipy.special import digamma, gammaln, logsumexp, polygamma

import mlejax as ml

ROWS, STARTS, FINALISTS = 200, 150, 25
CASES = [f"{kind}{k}" for kind in ("normal", "gamma", "poisson", "weibull") for k in (2, 3, 4)] + ["lines2"]


def draw(kind, k, random):
    """A sample from random parameters, its covariate, and each row's component."""
    z, t = random.choice(k, ROWS, p=random.dirichlet(np.full(k, 4.0))), random.uniform(0, 10, ROWS)

    def sizes(lowest, highest):
        return np.exp(random.uniform(lowest, highest, k))[z]

    if kind == "normal":
        y = random.normal(random.uniform(0, 5 * k, k)[z], sizes(-0.7, 0.7))
    elif kind == "poisson":
        y = random.poisson(sizes(0, 4.5)).astype(float)
    elif kind == "gamma":
        shape = sizes(0.5, 3.5)
        y = random.gamma(shape, sizes(0, 1.3 * k) / shape)
    elif kind == "weibull":
        y = random.weibull(sizes(0, 2)) * sizes(0, 1.3 * k)
    else:
        y = random.normal(0, 3, k)[z] + random.normal(0, 1, k)[z] * (t - 5)
        y += random.normal(size=ROWS) * sizes(-2.5, 0.5)
    return y, t, z


def m_step(kind, y, t, shares, spread):
    """Each component's log-density by row, and its spread. The Weibull's takes one step from the last."""

    def mean(values):
        return (shares * values).sum(axis=2, keepdims=True) / shares.sum(axis=2, keepdims=True)

    centre = mean(y)
    if kind == "poisson":
        return y * np.log(centre) - centre - gammaln(y + 1), spread
    if kind == "gamma":
        gap = np.log(centre) - mean(np.log(y))
        a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(2):
            a -= (np.log(a) - digamma(a) - gap) / (1 / a - polygamma(1, a))
        return a * np.log(a / centre) + (a - 1) * np.log(y) - a * y / centre - gammaln(a), a**-0.5
    if kind == "weibull":
        a, logs = 1 / spread, np.log(y) - mean(np.log(y))
        powers = np.exp(np.minimum(a * logs, 600))
        first, second = (mean(powers * logs**j) / mean(powers) for j in (1, 2))
        a = np.clip(a - (first - 1 / a) / (second - first**2 + 1 / a**2), a / 2, 2 * a)
        u = a * logs - np.log(mean(np.exp(np.minimum(a * logs, 600))))
        return np.log(a / y) + u - np.exp(u), 1 / a
    if kind == "lines":
        t = t - mean(t)
        centre = centre + t * mean(t * y) / mean(t * t)
    variance = mean((y - centre) ** 2)
    return -(np.log(2 * np.pi * variance) + (y - centre) ** 2 / variance) / 2, np.sqrt(variance)


def best_by_em(kind, k, y, t, z, random):
    """From the true groups, and from groups around random rows or random lines."""
    x = np.log(y) if kind in ("gamma", "weibull") else y
    first, second = random.integers(ROWS, size=(2, STARTS, k, 1))
    slopes = (x[first] - x[second]) / (t[first] - t[second]) if kind == "lines" else 0
    widths = np.exp(random.normal(size=first.shape) * random.integers(2, size=(STARTS, 1, 1)))
    groups = (np.abs(x - x[first] - slopes * (t - t[first])) * widths).argmin(axis=1)
    groups[0] = z
    shares, spread = (groups[:, None] == np.arange(k)[:, None]) + 1e-3, np.full(first.shape, 0.5)
    for iteration in range(500):
        sizes = shares.sum(axis=2, keepdims=True)
        logs, spread = m_step(kind, y, t, shares, spread)
        logs = logs + np.log(sizes / ROWS)
        terms = logsumexp(logs, axis=1, keepdims=True)
        shares, logliks = np.exp(logs - terms), terms.sum(axis=(1, 2))
        is_sound = (spread.min(axis=1) > spread.max(axis=1) / 20) & (sizes.min(axis=1) >= 5)
        logliks = np.where((is_sound[:, 0] | (kind == "poisson")) & np.isfinite(logliks), logliks, -np.inf)
        if iteration == 60:
            kept = np.argsort(-logliks)[:FINALISTS]
            shares, spread = shares[kept], spread[kept]
    return logliks.max()


def main(samples=20, *cases):
    warnings.simplefilter("ignore")
    print("case      as high as EM   worst shortfall   fits with a component of under 5 rows")
    for case in cases or CASES:
        kind, k = case[:-1], int(case[-1])
        part = ml.regression(ml.families.normal, "x ~ t") if kind == "lines" else getattr(ml.families, kind)
        model, shortfalls, small = ml.mixture(*[part] * k), [], 0
        for seed in range(int(samples)):
            random = np.random.default_rng([seed, k, 1])
            y, t, z = draw(kind, k, random)
            fit = ml.fit(model, {"x": y, "t": t})
            height = -np.inf if fit.status == "not_converged" else fit.loglik
            shortfalls.append(max(best_by_em(kind, k, y, t, z, random) - height, 0))
            small += fit.params["weights"].min() * ROWS < 5
        found = f"{np.sum(np.less(shortfalls, 1e-3))} of {samples}"
        print(f"{case:10}{found:16}{max(shortfalls):<18.2f}{small}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
