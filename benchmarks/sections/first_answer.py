"""From the start of Python to a printed fit of Old Faithful, against importing JAX and jaxopt."""

import subprocess
import tempfile

from comparison import verdict
from processes import FOLDER, wall_seconds
from reporting import print_table

DATA = FOLDER.parent / "models" / "data" / "faithful.csv"
DENSITY = """
import jax.numpy as jnp
from jax.scipy.stats import norm

def geyser(waiting, w, mu, sigma):
    short = jnp.log(w) + norm.logpdf(waiting, mu[0], sigma[0])
    long = jnp.log1p(-w) + norm.logpdf(waiting, mu[1], sigma[1])
    return jnp.logaddexp(short, long)

model = ml.Model(geyser, {"w": ml.unit(), "mu": ml.ordered(2), "sigma": ml.positive(2)}, support=ml.real())
"""


def script(model):
    lines = [
        "import numpy as np",
        "import mlejax as ml",
        model,
        f"fit = ml.fit(model, np.genfromtxt({str(DATA)!r}, delimiter=',', names=True)['waiting'])",
        "print(fit)",
        "assert fit.status == 'ok' and abs(fit.loglik + 1034.0017) < 1e-3",
    ]
    return ["-c", "\n".join(lines)]


COMMANDS = {
    "density": ("A script, with a density", script(DENSITY)),
    "family": (
        "A script, with families",
        script("model = ml.mixture(ml.families.normal, ml.families.normal)"),
    ),
    "command": (
        "`python -m mlejax fit`, a gamma",
        ["-m", "mlejax", "fit", str(DATA), "--column", "waiting", "--family", "gamma"],
    ),
}
TARGETS = {"cold": 3, "warm": 1.6}


def best(command, repeats, **environment):
    return min(wall_seconds(command, **environment) for _ in range(repeats))


def cold_and_warm(command, repeats):
    with tempfile.TemporaryDirectory() as folder:
        cache = {
            "JAX_ENABLE_COMPILATION_CACHE": "true",
            "JAX_COMPILATION_CACHE_DIR": folder,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        }
        wall_seconds(command, **cache)
        return best(command, repeats, JAX_ENABLE_COMPILATION_CACHE="false"), best(command, repeats, **cache)


def run(options):
    if not (names := options.chosen(COMMANDS)):
        return
    rows, imports = [], best(["-W", "ignore", "-c", "import jax, jaxopt"], options.size(5, 1))
    for name in names:
        title, command = COMMANDS[name]
        try:
            times = cold_and_warm(command, options.size(2, 1))
        except subprocess.CalledProcessError:
            if name != "command":
                raise
            rows.append([title, *[""] * 6])
            continue
        for seconds, (cache, target) in zip(times, TARGETS.items(), strict=True):
            ratio = seconds / imports
            judged = [f"**{ratio:.2f}**", f"at most {target}", verdict(ratio <= target)]
            rows.append([title, cache, f"{seconds:.2f}", f"{imports:.2f}", *judged])
    print_table(["First answer", "Cache", "Seconds", "`import jax, jaxopt`", "Ratio", "Target", "Met"], rows)
