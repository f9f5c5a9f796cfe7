"""`vmap` of jaxopt's and Optimistix's solvers, in blocks that fit the cache.

Bounded parameters are optimised as logs or logits, or one step outside keeps a whole block to the last
iteration.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from problems import COUNT_DESIGN, LOGISTIC_DESIGN, MARIA_DESIGN, PROBLEMS

jax.config.update("jax_enable_x64", True)

MOST_STEPS = 100
COUNTS = np.arange(128)  # beyond any that is drawn


def beta(x):
    n, sum_log, sum_log1m = len(x), jnp.log(x).sum(), jnp.log(1 - x).sum()
    return lambda p: n * (gammaln(p).sum() - gammaln(p.sum())) - (p[0] - 1) * sum_log - (p[1] - 1) * sum_log1m


def weibull(x):
    log_x = jnp.log(x)

    def cost(p):
        z = p[1] * (log_x - jnp.log(p[0]))
        return jnp.sum(jnp.exp(z) - z) - len(x) * jnp.log(p[1])

    return cost


def mixture(x):
    def part(weight, mean, sd):
        return weight / sd * jnp.exp(-(((x - mean) / sd) ** 2) / 2)

    return lambda p: -jnp.log(part(p[0], p[1], p[3]) + part(1 - p[0], p[2], p[4])).sum()


def logistic(y):
    sums = y @ LOGISTIC_DESIGN
    return lambda p: jnp.log(1 + jnp.exp(LOGISTIC_DESIGN @ p)).sum() - sums @ p


def student_t(x):
    def cost(p):
        loc, scale, df = p
        constant = gammaln(df / 2) - gammaln((df + 1) / 2) + jnp.log(scale) + jnp.log(df) / 2
        return (df + 1) / 2 * jnp.log(1 + ((x - loc) / scale) ** 2 / df).sum() + len(x) * constant

    return cost


def gev(x):
    def cost(p):
        t = 1 + p[2] * (x - p[0]) / p[1]
        log_t = jnp.log(jnp.where(t > 0, t, 1))
        terms = jnp.where(t > 0, (1 + 1 / p[2]) * log_t + jnp.exp(-log_t / p[2]), 1e6)
        return terms.sum() + len(x) * jnp.log(p[1])

    return cost


def negative_binomial(y):
    sums, exceeding = y @ COUNT_DESIGN, len(y) - jnp.bincount(y.astype(int), length=len(COUNTS)).cumsum()

    def cost(p):
        slopes, size = p[:-1], p[-1]
        constant = len(y) * size * jnp.log(size) + exceeding @ jnp.log(size + COUNTS)
        return (y + size) @ jnp.log(size + jnp.exp(COUNT_DESIGN @ slopes)) - sums @ slopes - constant

    return cost


def maria(y):
    return lambda p: jnp.sum(MARIA_DESIGN @ p - y - y * jnp.log(MARIA_DESIGN @ p / y))


COSTS = {
    cost.__name__: cost
    for cost in (beta, weibull, mixture, logistic, student_t, gev, negative_binomial, maria)
}


def fitter(name, minimise):
    problem = PROBLEMS[name]
    is_positive, is_unit = (np.isin(range(len(problem.truth)), at) for at in (problem.positive, problem.unit))
    start = problem.truth.copy()
    start[is_positive] = np.log(start[is_positive])
    start[is_unit] = np.log(start[is_unit] / (1 - start[is_unit]))

    def to_params(free):
        params = jnp.where(is_positive, jnp.exp(free * is_positive), free) if problem.positive else free
        return jnp.where(is_unit, jax.nn.sigmoid(free), params) if problem.unit else params

    def fit_one(sample):
        cost = COSTS[name](sample)
        estimate = to_params(minimise(lambda free: cost(to_params(free)), jnp.array(start)))
        return estimate, jnp.sqrt(jnp.diag(jnp.linalg.inv(jax.hessian(cost)(estimate))))

    fit_all = jax.jit(lambda samples: jax.lax.map(fit_one, samples, batch_size=16 if problem.n > 2 else 128))
    return lambda samples: jax.device_get(fit_all(samples))


def jaxopt_lbfgs(name):
    import jaxopt

    def minimise(cost, start):
        solver = jaxopt.LBFGS(cost, maxiter=MOST_STEPS, implicit_diff=False, unroll=False)
        return solver.run(start).params

    return fitter(name, minimise)


def optimistix_bfgs(name):
    import optimistix as optx

    def minimise(cost, start):
        solver = optx.BFGS(rtol=1e-5, atol=1e-5)
        return optx.minimise(lambda p, _: cost(p), solver, start, max_steps=2 * MOST_STEPS, throw=False).value

    return fitter(name, minimise)


def optimistix_newton(name):
    import optimistix as optx

    def minimise(cost, start):
        solver = optx.Newton(rtol=1e-3, atol=1e-3)
        return optx.root_find(lambda p, _: jax.grad(cost)(p), solver, start, max_steps=20, throw=False).value

    return fitter(name, minimise)
