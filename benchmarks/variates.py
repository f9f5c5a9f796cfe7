"""CPU nanoseconds for one draw: ml.variates beside jax.random and NumPy, in blocks as a study draws them.

python benchmarks/variates.py
"""

import time

import jax
import numpy as np
from reporting import print_machine, print_table

import mlejax as ml

LANES, ROWS = 64, 200
CASES = [
    ("gamma", (2.5,)),
    ("beta", (2.5, 3.8)),
    ("poisson", (4.0,)),
    ("poisson", (1000.0,)),
    ("binomial", (20, 0.3)),
    ("binomial", (1000, 0.3)),
]


def nanoseconds(draw):
    jax.block_until_ready(draw())
    started = time.process_time()
    for _ in range(30):
        jax.block_until_ready(draw())
    return f"{1e9 * (time.process_time() - started) / (30 * LANES * ROWS):.0f}"


def row(name, parameters):
    keys, random = jax.random.split(jax.random.key(0), LANES), np.random.default_rng(0)
    ours = jax.jit(jax.vmap(lambda key, p: getattr(ml.variates, name)(key, (ROWS,), *p), (0, None)))
    jaxs = jax.jit(jax.vmap(lambda key, p: getattr(jax.random, name)(key, *p, shape=(ROWS,)), (0, None)))
    return [
        f"{name}({', '.join(f'{value:g}' for value in parameters)})",
        nanoseconds(lambda: ours(keys, parameters)),
        nanoseconds(lambda: jaxs(keys, parameters)),
        nanoseconds(lambda: getattr(random, name)(*parameters, size=(LANES, ROWS))),
    ]


if __name__ == "__main__":
    print_machine("numpy")
    print_table(["Distribution", "ml.variates", "jax.random", "NumPy"], [row(*case) for case in CASES])
