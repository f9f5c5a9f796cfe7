"""Grids, other generators, users' intervals, rounds and kept results, against exact answers."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from examples import BERNOULLI, NORMAL
from scipy import integrate, optimize, stats

import mlejax as ml
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.resampling.fits import Found, Method
from mlejax.studies.interval_job import METHODS
from mlejax.studies.rounds import Effort

F = ml.families
STANDARD = {"mu": 0.0, "sigma": 1.0}
TRUTHS, LEVELS = [{"mu": 1, "sigma": 2}, {"mu": 1, "sigma": 3e6}], [0.8, 0.95]
GAMMA = (F.gamma, {"shape": 2, "scale": 3})


def normal_study(truth=STANDARD, **options):
    return ml.coverage(NORMAL, truth, **{"n": 10, "seed": 1, "start": "truth", "replicates": 20} | options)


def student(data, level):
    x = data["x"]
    reach = stats.t.ppf((1 + level) / 2, len(x) - 1) * x.std(ddof=1) / np.sqrt(len(x))
    return {"mu": (x.mean() - reach, x.mean() + reach)}


def assert_share(found, expected, replicates):
    assert abs(found - expected) <= 4 * np.sqrt(expected * (1 - expected) / replicates)


@pytest.fixture(scope="module")
def grid():
    return normal_study(
        TRUTHS, level=LEVELS, methods=["wald", "sandwich", student], replicates=400, keep=True
    )


def test_a_grid_has_a_row_for_each_truth_and_level_with_its_exact_coverage(grid):
    table = grid.to_frame()
    assert list(table)[:6] == ["n", "case", "true_sigma", "parameter", "method", "level"]
    assert len(table) == 2 * 2 * (3 + 2)  # the function has no row for sigma
    for row in table.query("parameter == 'mu'").itertuples():
        wald = 1 - 2 * stats.t.sf(stats.norm.ppf((1 + row.level) / 2) * np.sqrt(0.9), 9)
        assert_share(row.coverage, row.level if row.method == "student" else wald, 400)
    np.testing.assert_array_equal(grid.truth, [[1, 2], [1, 3e6]])
    assert list(grid.statuses().true_sigma) == [2, 3e6]
    assert "At n = 10 and sigma = 3e+06, 95% Wald intervals cover too rarely for sigma" in str(grid)


def test_a_case_has_the_samples_that_it_would_have_alone_and_compiles_nothing_more(grid, compilations):
    alone = normal_study(TRUTHS[1], replicates=400)
    rows = grid.to_frame().query("case == 1 and level == 0.95 and method == 'wald'")
    pd.testing.assert_frame_equal(rows[list(alone.to_frame())].reset_index(drop=True), alone.to_frame())
    np.testing.assert_array_equal(grid.data(7, case=1)["x"], alone.data(7)["x"])
    assert not compilations
    with pytest.raises(ValueError, match="Give case"):
        grid.data(7)


def test_kept_intervals_are_the_textbook_ones_and_add_up_to_the_table(grid):
    kept = grid.results()
    samples = ml.simulate(NORMAL, TRUTHS[0], n=10, replicates=400, seed=1)
    x = np.array([data["x"] for data in samples])
    errors = {
        "wald": x.std(axis=1) / np.sqrt(20),
        "sandwich": ((x - x.mean(axis=1)[:, None]) ** 2).std(axis=1) / (2 * x.std(axis=1) * np.sqrt(10)),
    }
    for method, se in errors.items():
        rows = kept.query(f"case == 0 and parameter == 'sigma' and level == 0.8 and method == '{method}'")
        np.testing.assert_array_equal(rows.replicate, np.arange(400))
        np.testing.assert_allclose(rows.se, se, rtol=1e-6)
        np.testing.assert_allclose(rows.upper, x.std(axis=1) + stats.norm.ppf(0.9) * se, rtol=1e-6)
    keys = ["case", "parameter", "method", "level"]
    shares = (kept.result == "below").groupby([kept[key] for key in keys], sort=False).mean()
    np.testing.assert_allclose(shares, grid.to_frame().below)
    assert set(kept.status) == {"ok"}


def test_kept_results_are_joined_in_order_across_calls(monkeypatch):
    whole = normal_study(keep=True).results()
    monkeypatch.setattr("mlejax.studies.rounds._KEPT_AT_ONCE", 7)
    pd.testing.assert_frame_equal(normal_study(keep=True).results(), whole, rtol=1e-10)


def test_clusters_go_to_the_sandwich_alone_when_it_is_beside_wald():
    kept = normal_study(methods=["wald", "sandwich"], cluster=np.arange(10) // 2, keep=True)
    x, se = kept.data(0)["x"], kept.results().query("replicate == 0 and parameter == 'mu'").se
    totals = (x - x.mean()).reshape(5, 2).sum(axis=1)
    assert list(se) == pytest.approx([x.std() / np.sqrt(10), np.sqrt(totals @ totals * 5 / 4) / 10])


def test_a_function_is_given_what_it_names_and_its_nans_are_counted():
    def own(data, level, estimates, se):
        x = data["x"]
        assert (estimates["mu"], se["mu"]) == pytest.approx((x.mean(), x.std() / np.sqrt(10)))
        return {"sigma": (np.nan if x.mean() < 0 else 0.0, np.inf)}

    study = normal_study(methods={"[bold]mine": own})
    negative = [i for i in range(20) if study.data(i)["x"].mean() < 0]
    (row,), (failure,) = study.to_frame().itertuples(), study.failures().itertuples()
    assert (row.parameter, row.method, row.failed) == ("sigma", "[bold]mine", len(negative) / 20)
    assert (failure.cause, failure.examples) == ("not_returned", negative[:5])
    assert "[bold]mine" in str(study)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda data, level: 1 / 0, ZeroDivisionError, "on replicate 0"),
        (lambda data, level: (0, 1), ml.ModelError, "must return a mapping"),
        (lambda data, level: {"mew": (0, 1)}, ml.ModelError, "the study has mu and sigma"),
        (lambda data, level: {"mu": (1, 0)}, ml.ModelError, "lower limit above"),
        (lambda data, level: {"mu": 1}, ml.ModelError, r"must be \(lower, upper\)"),
        (lambda data: {}, ml.ModelError, "data and level"),
        (lambda data, level, estimate: {}, ml.ModelError, "Did you mean 'estimates'"),
    ],
)
def test_a_faulty_function_stops_the_study(function, error, message):
    with pytest.raises(error, match=message):
        normal_study(methods=function)


def test_a_method_has_its_own_bias_and_causes(monkeypatch):
    def find(fits, z, targets):
        endings = np.tile([[Ending.INAPPLICABLE], [Ending.FAILED]], (len(fits), 1, 2))
        return Found(Limits(np.full(endings.shape, np.nan), endings), fits.inference.estimates.value + 5)

    monkeypatch.setitem(METHODS, "shifted", Method("shifted", find))
    study = normal_study(methods=["wald", "shifted"])
    assert np.diff(study.to_frame().bias)[::2] == pytest.approx([5, 5])
    assert list(study.failures().cause) == ["inapplicable", "no_limit"]


def test_rounds_reach_the_wanted_error_and_a_cap_is_reported():
    study = normal_study(mcse=0.004, replicates=None)
    assert 0.0036 < study.to_frame().mcse.max() <= 0.004
    same = normal_study(replicates=study.replicates).to_frame()
    pd.testing.assert_frame_equal(study.to_frame()[list(same)], same, rtol=1e-9)
    capped = normal_study(mcse=0.004, replicates=300)
    assert capped.replicates == 300
    assert "The cap on replicates came before" in str(capped)


def test_rounds_always_end_with_a_small_error_and_never_on_a_lucky_start():
    random = np.random.default_rng(0)
    for share, mcse in zip(random.beta(0.3, 0.1, 300), 10 ** random.uniform(-3.5, -1, 300), strict=True):
        effort = Effort.of(None, mcse)
        done, hits, end = 0, 0, effort.first([0.999])
        while end > done:
            done, hits = end, hits + random.binomial(end - done, share)
            end = effort.after(done, np.array([hits]))
        assert hits / done * (1 - hits / done) <= done * mcse**2
        assert done > 1 / mcse


@pytest.fixture(scope="module")
def skewed():
    return normal_study({"mu": 9}, generator=GAMMA, keep=True)


def test_targets_are_the_given_ones_and_else_the_pseudo_true(skewed):
    targets = skewed.targets()
    assert (abs(targets.pseudo_true - [6, np.sqrt(18)]) < 4 * targets.mcse).all()
    assert (targets.mcse < 0.001).all()
    assert list(targets.target) == [9, targets.pseudo_true[1]]
    assert "aims at another value than the truth for mu (6, not 9)." in " ".join(str(skewed).split())


def test_the_generator_draws_the_data_and_the_fitted_model_any_more(skewed, monkeypatch):
    drawn = ml.simulate(*GAMMA, n=10, replicates=4, seed=1)[3]["x"]
    np.testing.assert_array_equal(skewed.data(3)["x"], drawn)
    np.testing.assert_array_equal(
        ml.simulate(NORMAL, n=10, generator=GAMMA, replicates=4, seed=1)[3]["x"], drawn
    )
    inner = []

    def find(fits, z, targets):
        inner.append(np.asarray(fits.simulator().experiment.replicates.draw(range(200))[0])[:200].ravel())
        return METHODS["wald"].find(fits, z, targets)

    monkeypatch.setitem(METHODS, "looking", Method("looking", find))
    normal_study(GAMMA[1], generator=F.gamma, methods="looking")
    assert stats.kstest(inner[0], stats.norm(6, np.sqrt(18)).cdf).pvalue > 1e-3


@pytest.mark.thorough
def test_an_omitted_covariate_moves_the_coefficients_to_the_projection():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    data, truth = {"x": x, "z": x + noise}, {"mean": [1, 2, 3], "sd": 1}
    generator = ml.regression(F.normal, "w ~ x + z")
    study = ml.coverage(
        ml.regression(F.normal, "y ~ x"), truth, data=data, generator=generator, replicates=50
    )
    mean = 1 + 2 * x + 3 * data["z"]
    line = np.polyfit(x, mean, 1)
    targets, exact = study.targets(), [*line[::-1], np.sqrt(1 + np.var(mean - np.polyval(line, x)))]
    assert list(targets.target) == [1, 2, 1]
    assert (abs(targets.pseudo_true - exact) < 4 * targets.mcse).all()
    assert set(study.data(0)) == {"x", "y"}


@pytest.mark.thorough
def test_a_generator_combines_with_censoring():
    generator = (F.weibull, [{"scale": 1e9, "shape": k} for k in (1, 2)], ml.censoring(at=1e9))
    study = ml.coverage(ml.censored(F.exponential, event="e"), n=20, generator=generator, replicates=50)
    exposures = [integrate.quad(stats.weibull_min(k).sf, 0, 1)[0] for k in (1, 2)]
    assert study.truth[:, 0] == pytest.approx(1e9 * np.array(exposures) / (1 - np.exp(-1)), rel=1e-4)


@pytest.mark.thorough
def test_draws_outside_the_fitted_support_are_counted():
    study = ml.coverage(F.gamma, n=10, generator=(F.normal, {"mean": 2, "sd": 1}), replicates=2000, seed=1)
    assert_share(study.to_frame().failed[0], 1 - stats.norm.cdf(2) ** 10, 2000)
    assert set(study.failures().cause) == {"outside_support"}
    with pytest.raises(ml.ModelError, match="Hardly any data set"):
        ml.coverage(F.poisson, n=10, generator=(F.normal, {"mean": 2, "sd": 1}))


@pytest.mark.thorough
def test_a_histogram_of_another_models_draws():
    edges, model = np.array([-np.inf, 3, 6, 9, np.inf]), ml.binned(F.normal, upper="to", counts="count")
    data = {"x": edges[:-1], "to": edges[1:], "count": [50, 50, 50, 50]}
    generator = (F.logistic, {"loc": 5, "scale": 2})
    study = ml.coverage(model, data=data, generator=generator, replicates=50)
    masses = np.diff(stats.logistic.cdf(edges, 5, 2))
    best = optimize.minimize(
        lambda p: -masses @ np.log(np.diff(stats.norm.cdf(edges, *p))), [5, 3], tol=1e-10
    )
    assert (abs(study.truth - best.x) < 4 * study.targets().mcse).all()


@pytest.mark.thorough
def test_an_infinite_expectation_has_no_pseudo_true_value():
    cauchy = (F.student_t, {"loc": 0, "scale": 1, "df": 1})
    with pytest.raises(ml.ModelError, match="No pseudo-true value was found for mu and sigma"):
        normal_study(None, generator=cauchy)
    assert list(normal_study(generator=cauchy).truth) == [0, 1]


@pytest.mark.thorough
def test_rounds_do_not_depend_on_the_batch_size():
    usual, other = (
        ml.coverage(BERNOULLI, {"p": 0.1}, n=10, mcse=0.02, seed=5, batch_size=size, keep=True)
        for size in (None, 7)
    )
    pd.testing.assert_frame_equal(usual.results(), other.results(), rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": []}, "list of such mappings"),
        ({"truth": [STANDARD, {"mu": 0}]}, "lacks sigma"),
        ({"level": [0.9, 0.9]}, "different ones"),
        ({"mcse": 0}, "mcse must"),
        ({"resamples": 0.5}, "resamples must"),
        ({"keep": True, "replicates": 10**8}, "at most replicates=5000000"),
        ({"keep": True, "replicates": None, "mcse": 1e-4}, "keep=True could hold"),
        ({"methods": [lambda data, level: {}, lambda data, level: {}]}, "a label for each"),
        ({"generator": F.gamma}, "With generator=gamma, truth must give .* lacks scale and shape"),
        ({"generator": F.gamma, "truth": None}, "must give the generator's parameters"),
        ({"generator": F.gamma, "truth": {"shape": 1, "scael": 1}}, "Did you mean 'scale'"),
        ({"generator": GAMMA, "truth": GAMMA[1]}, "the parameters are mu and sigma"),
        ({"generator": GAMMA[::-1]}, "generator must be a model"),
        ({"generator": (*GAMMA, ml.censoring(at=1))}, "would not read that"),
        ({"generator": (ml.regression(F.normal, "log(y) ~ 1"), {"mean": 0, "sd": 1})}, "not transformed"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        normal_study(**options)


@pytest.mark.thorough
def test_a_target_that_a_heavy_tail_hides_must_be_given_and_spoils_no_other():
    options = {
        "n": 30,
        "generator": (ml.families.student_t, {"loc": 0, "scale": 1, "df": 2.5}),
        "replicates": 10,
    }
    with pytest.raises(ml.ModelError, match="found for sd:"):
        ml.coverage(ml.families.normal, **options)
    study = ml.coverage(ml.families.normal, {"sd": 5**0.5}, **options)
    np.testing.assert_allclose(study.truth, [0, 5**0.5], atol=0.01)


@pytest.mark.thorough
def test_a_derived_name_may_be_a_parameter_of_the_generator():
    derived = {"mean": lambda p: jnp.exp(p["meanlog"] + p["sdlog"] ** 2 / 2)}
    options = {"n": 30, "generator": ml.families.inverse_gaussian, "derived": derived, "replicates": 10}
    assert ml.coverage(ml.families.lognormal, {"mean": 2, "shape": 3}, **options).truth[-1] == 2


@pytest.mark.thorough
def test_a_square_of_limits_is_refused_as_ambiguous():
    model, data = ml.regression(ml.families.poisson, "y ~ x"), {"x": np.linspace(-1, 1, 20)}
    with pytest.raises(ml.ModelError, match="by rows or by columns"):
        ml.coverage(
            model, {"mean": [1, 0]}, data=data, methods=lambda data, level: {"mean": [[-1, 0], [1, 2]]}
        )
