"""The named families, against scipy and mpmath."""

from functools import cache, partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from examples import doubtful_fit
from family_cases import CASES
from reference_models import REFERENCES, data_of
from scipy import stats

import mlejax as ml
from mlejax.likelihood.problem import Problem
from mlejax.likelihood.statistics import summed
from mlejax.modelling.data import bind
from mlejax.modelling.layout import read_values

PROBABILITIES = np.array([1e-6, 0.02, 0.3, 0.55, 0.9, 1 - 1e-6])
DIRECTION = np.array([0.7, -0.45, 0.3])  # no entry of a gradient or a Hessian drops out along it
DRAWS = 20_000
QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 12):
    QUICK_TO_COMPILE["xla_cpu_use_fusion_emitters"] = False


@pytest.fixture(scope="module", params=CASES)
def name(request):
    """A fixture keeps one family's tests together, so that one worker compiles it."""
    return request.param


def is_discrete(name):
    return isinstance(CASES[name].scipy(*CASES[name].usual).dist, stats.rv_discrete)


def direction_at(model, params):
    """A positive parameter moves in proportion to its value. The trials stay as they are."""
    moves, first = np.zeros(params.shape), params.shape[-1] - len(model.params)
    for k, domain in enumerate(model.params.values()):
        value = params[..., first + k]
        moves[..., first + k] = DIRECTION[k] * np.where((domain.lower == 0) & (value > 0), value, 1)
    return moves


@cache
def results(name):
    """All of a family's functions from one compilation, each on all its points at once."""
    model, case = getattr(ml.families, name), CASES[name]
    reference = case.scipy(*case.usual)
    lower, upper = (-np.pi, np.pi) if name == "von_mises" else reference.support()
    quantiles = reference.ppf(PROBABILITIES)
    invalid = [
        np.where(np.arange(len(case.usual)) == k, value, case.usual)
        for k, domain in enumerate(model.params.values(), len(case.usual) - len(model.params))
        for value in (domain.lower - 0.5, domain.upper + 0.5, np.nan)
    ]
    groups = {
        "usual": [(x, *case.usual) for x in quantiles],
        "hard": [(x, *case.usual) for x in [*quantiles[1:-1:2], *case.far] if x < upper] + list(case.limits),
        "outside": [(x, *case.usual) for x in (-np.inf, lower - 7, upper + 7, np.inf, np.nan)],
        "fraction": [(quantiles[2] + 0.5, *case.usual)],
        "invalid": [(x, *params) for params in invalid for x in (quantiles[2], -np.inf)],
    }
    points = np.concatenate(list(groups.values()))

    def with_derivatives(function, params, direction):
        return jax.jvp(lambda p: jax.jvp(function, (p,), (direction,)), (params,), (direction,))

    def everything(x, params, direction, probability, usual):
        def logs(params):
            return jnp.stack([f(x, *params) for f in (model.logpdf, model.logcdf, model.logsf)], axis=1)

        (value, slope), (_, curvature) = with_derivatives(logs, params, direction)
        quantile = model.quantile(probability, *usual)
        return value, slope, curvature, quantile, model.sample(jax.random.key(1), (DRAWS,), *usual)

    arguments = (points[:, 0], points[:, 1:].T, direction_at(model, points[:, 1:]).T)
    probabilities = np.append(PROBABILITIES, [0, 1, -0.1, 1.1])
    run = jax.jit(everything, compiler_options=QUICK_TO_COMPILE)
    *by_point, quantile, draws = map(np.asarray, run(*arguments, probabilities, np.array(case.usual, float)))
    which = np.repeat(list(groups), [len(group) for group in groups.values()])
    return SimpleNamespace(
        reference=reference,
        ends=(lower, upper),
        quantile=quantile,
        draws=draws,
        **{group: [part[which == group] for part in (points, *by_point)] for group in groups},
    )


def exact_logs(name, point):
    """The three logs and their two derivatives along the direction, by differences at 80 digits."""
    direction = direction_at(getattr(ml.families, name), point[1:])
    with mp.workdps(80):
        step = mp.mpf(10) ** -20

        def logs(move):
            params = (mp.mpf(p) + move * mp.mpf(d) for p, d in zip(point[1:], direction, strict=True))
            density, lower, upper = CASES[name].exact(mp.mpf(point[0]), *params)
            tails = (mp.log(a) if a < b else mp.log1p(-b) for a, b in [(lower, upper), (upper, lower)])
            return np.array([mp.log(density), *tails])

        below, at, above = logs(-step), logs(0), logs(step)
        return np.array([at, (above - below) / (2 * step), (above - 2 * at + below) / step**2], float)


def test_the_table_has_every_family():
    sized = ["categorical", "multivariate_normal", "ordinal", "ordinal_cloglog", "ordinal_probit"]
    assert sorted([*CASES, *sized]) == ml.families.__all__


def test_a_family_is_the_scipy_distribution_that_the_manual_says(name):
    found = results(name)
    (points, value, _, _), reference = found.usual, found.reference
    density = reference.logpmf if is_discrete(name) else reference.logpdf
    np.testing.assert_allclose(value[:, 0], density(points[:, 0]), rtol=1e-9)
    for column, tail in [(1, reference.cdf), (2, reference.sf)]:
        np.testing.assert_allclose(np.exp(value[:, column]), tail(points[:, 0]), rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(found.quantile, [*points[:, 0], *found.ends, np.nan, np.nan], rtol=1e-9)


def test_logs_and_two_derivatives_match_mpmath_in_the_tails_and_at_the_limits(name):
    for point, *actual in zip(*results(name).hard, strict=True):
        expected = exact_logs(name, point)
        np.testing.assert_allclose(actual[0], expected[0], rtol=1e-11, err_msg=f"at {point}")
        np.testing.assert_allclose(actual[1], expected[1], rtol=1e-8, err_msg=f"at {point}")
        # A curvature can pass through 0, so it is measured beside the slope.
        assert np.all(abs(actual[2] - expected[2]) <= 1e-8 * abs(expected[1:]).max(axis=0)), point


def test_values_outside_the_support_and_invalid_parameters(name):
    found = results(name)
    _, value, slope, _ = found.outside
    below, above = [-np.inf, -np.inf, 0], [-np.inf, 0, -np.inf]
    np.testing.assert_array_equal(value, [below, below, above, above, [np.nan] * 3])
    np.testing.assert_array_equal(slope[:4, 1:], 0)
    assert not np.isfinite(found.invalid[1]).any()
    if is_discrete(name):
        np.testing.assert_allclose(found.fraction[1][0], [-np.inf, *found.usual[1][2, 1:]], rtol=1e-14)


def test_the_sampler_follows_the_density(name):
    found = results(name)
    edges = np.unique(found.reference.ppf(np.linspace(0.02, 0.98, 25)))
    edges = edges[edges < found.ends[1]]
    counts = np.bincount(np.searchsorted(edges, found.draws), minlength=len(edges) + 1)
    assert np.all((found.ends[0] <= found.draws) & (found.draws <= found.ends[1]))
    assert stats.chisquare(counts, DRAWS * np.diff([0, *found.reference.cdf(edges), 1])).pvalue > 1e-4


def test_a_quantile_found_by_iteration_has_two_derivatives_in_reverse_mode():
    def quantile(shape, probability):
        return ml.families.gamma.quantile(probability, scale=2, shape=shape)

    both = jax.vmap(jax.value_and_grad(jax.grad(quantile)), (None, 0))
    actual = jax.jit(both, compiler_options=QUICK_TO_COMPILE)(3.5, PROBABILITIES[:5:2])

    def exact(shape, probability):
        guess = stats.gamma.ppf(probability, 3.5)
        return 2 * mp.findroot(
            lambda x: mp.gammainc(shape, 0, x, regularized=True) - probability, (guess, guess * 1.001)
        )

    with mp.workdps(30):
        expected = [list(mp.diffs(partial(exact, probability=p), 3.5, 2))[1:] for p in PROBABILITIES[:5:2]]
    np.testing.assert_allclose(np.transpose(actual), np.array(expected, float), rtol=1e-10)


def test_a_familys_mean_is_scipys():
    points = [(name, case.usual) for name, case in CASES.items() if name != "von_mises"]
    points += [("gev", (1.0, 2.0, shape)) for shape in (0.0, 9e-5, -0.3)]
    found = jax.jit(lambda: [getattr(ml.families, name).mean(*point) for name, point in points])()
    expected = [CASES[name].scipy(*point).mean() for name, point in points]
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_a_gev_started_at_shape_zero_does_not_stop_at_the_gumbel_fit():
    x = [9.1, 9.8, 10.2, 10.5, 10.9, 11.4, 12.2, 13.1, 14.8, 18.5]
    fit = ml.fit(ml.families.gev, x, start={"shape": 0})
    assert fit.status == "ok"
    expected = [10.628321, 1.499686, 0.314643, -21.628275]
    np.testing.assert_allclose([*fit.params.values(), fit.loglik], expected, rtol=0, atol=1e-6)


def test_a_start_that_the_users_values_make_impossible_is_searched_for_instead():
    data, reference = data_of("gpd_alae"), REFERENCES["gpd_alae"]
    fit = ml.fit(ml.families.gpd.columns(x="excess"), data, start={"shape": -0.3})
    assert fit.loglik == pytest.approx(reference["loglik"], rel=0, abs=1e-8)


@pytest.mark.parametrize(
    "name",
    [
        "bernoulli",
        "binomial",
        "geometric",
        "poisson",
        "beta",
        "exponential",
        "gamma",
        "inverse_gaussian",
        "lognormal",
        "normal",
        "von_mises",
    ],
)
def test_an_exponential_family_is_summed_before_the_parameters_come_in(name):
    model = getattr(ml.families, name)
    _, data = bind(model, {"x": [0, 1, 1] if is_discrete(name) else [0.2, 0.7, 0.4], "trials": [2, 3, 4]})
    problem = Problem.of(model, data, read_values(model.params, None, "fixed"))
    assert summed(problem.density, problem.layout, problem.fixed, dict(data.columns)) is not problem.density


def test_a_family_is_drawn_from_its_table_unless_that_is_refused():
    by_hand = ml.Model(ml.families.binomial.logpdf, {"p": ml.unit()}, support=ml.integers())
    ours, theirs = (
        ml.simulate(model, {"p": 0.3}, data={"trials": np.arange(20)}, seed=1)[0]
        for model in (ml.families.binomial, by_hand)
    )
    np.testing.assert_array_equal(ours["x"], theirs["x"])

    trials = np.arange(200_001)
    (data,) = ml.simulate(ml.families.binomial, {"p": 0.3}, data={"trials": trials}, seed=1)
    assert stats.binomtest(data["x"].sum(), trials.sum(), 0.3).pvalue > 1e-4


def test_angles_may_follow_either_convention_but_not_be_degrees():
    model, angles = ml.families.von_mises, np.array([2.8, 3.1, 3.5, 4.0, 3.9])
    mean = stats.circmean(angles)
    assert model.start(angles)["mean"] == pytest.approx(mean)
    assert model.start(angles - 2 * np.pi * (angles > np.pi))["mean"] == pytest.approx(mean - 2 * np.pi)
    assert model.support.contains(angles).all()
    with pytest.raises(ml.DataError, match="radians"):
        ml.fit(model, np.degrees(angles))


def test_trials_must_be_counts():
    with pytest.raises(ml.DataError, match=r"'trials' is 2.5 in row 1"):
        ml.fit(ml.families.binomial, {"x": [1, 2], "trials": [3, 2.5]})


@pytest.mark.parametrize("name", ["gamma", "weibull"])
def test_a_zero_is_possible_when_the_shape_is_held_at_one(name):
    fit = ml.fit(getattr(ml.families, name), [0, 1, 2, 3, 5], fixed={"shape": 1})
    assert fit.params["scale"] == pytest.approx(2.2)


@pytest.mark.thorough
def test_a_beta_binomial_never_fits_worse_than_the_binomial_in_it():
    x, trials = np.array([[5, 2, 6, 2, 0, 1, 2, 0, 522, 436], [5, 5, 9, 2, 3, 6, 11, 3, 984, 843]])
    fit = doubtful_fit("boundary", ml.families.beta_binomial, {"x": x, "trials": trials})
    assert fit.loglik == pytest.approx(stats.binom.logpmf(x, trials, x.sum() / trials.sum()).sum())


def test_a_quantity_that_moves_in_steps_has_no_standard_error():
    fit = ml.fit(ml.families.poisson, [3, 4, 1, 7] * 3)
    derived = fit.derive(lambda p: jnp.stack([jnp.floor(p["mean"]), 0 * p["mean"] + 1]))
    np.testing.assert_array_equal(derived.se, [np.nan, 0])
