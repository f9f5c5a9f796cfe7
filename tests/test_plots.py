"""What the plots draw is read back from their artists, and compared with SciPy or with mathematics."""

import io

import jax.numpy as jnp
import matplotlib
import numpy as np
import pytest
from examples import BERNOULLI, GEYSER, NORMAL, doubtful_fit, load, normal
from matplotlib.figure import Figure
from PIL import Image
from scipy import optimize, stats

import mlejax as ml
from mlejax import families, plot
from mlejax.plot.empirical import Empirical

thorough = pytest.mark.thorough
X = load("normal_far_start.csv").iloc[:, 0].to_numpy()
MEAN, SD, N = X.mean(), X.std(), len(X)


def drawn(function, *arguments, **options):
    ax = Figure().subplots()
    assert function(*arguments, ax=ax, **options) is ax
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    return ax


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label().startswith(label))
    return found.get_xydata().T


def bars(ax):
    return np.array([(bar.get_x(), bar.get_x() + bar.get_width(), bar.get_height()) for bar in ax.patches]).T


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def fit():
    return ml.fit(families.normal, X, start={"mean": 0, "sd": 1})


@pytest.fixture(scope="module")
def lifetimes():
    random = np.random.default_rng(1)
    life, end = random.exponential(2, 100).round(1) + 0.1, random.uniform(0, 4, 100).round(1) + 0.1
    data = {"x": np.minimum(life, end), "died": life <= end}
    return ml.fit(ml.censored(families.exponential, event="died"), data), data


@pytest.fixture(scope="module")
def study():
    options = {"methods": ("wald", "profile"), "replicates": 300, "seed": 1, "keep": True}
    return ml.coverage(BERNOULLI, {"p": 0.1}, n=10, **options)


def test_the_histogram_and_the_densities(fit):
    ax = drawn(plot.density, fit, truth=stats.norm(150, 20))
    left, right, heights = bars(ax)
    np.testing.assert_allclose(heights, np.histogram(X, len(left), density=True)[0])
    np.testing.assert_allclose([left[0], right[-1]], [X.min(), X.max()])
    x, y = line(ax, "fitted")
    np.testing.assert_allclose(y, stats.norm.pdf(x, MEAN, SD))
    np.testing.assert_allclose(line(ax, "true")[1], stats.norm.pdf(x, 150, 20))
    np.testing.assert_allclose(
        line(drawn(plot.density, fit, truth={"mean": 150, "sd": 20}), "true"), line(ax, "true")
    )
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), np.unique(X))


@pytest.mark.thorough
def test_a_hand_written_mixture_shows_its_components_and_rounded_data_show_no_teeth():
    fit = ml.fit(GEYSER, load("faithful.csv"))
    ax, p = drawn(plot.density, fit), fit.params
    for j, share in enumerate([p["w"], 1 - p["w"]]):
        x, y = line(ax, f"component {j + 1}")
        np.testing.assert_allclose(y, share * stats.norm.pdf(x, p["mu"][j], p["sigma"][j]), rtol=1e-8)
    np.testing.assert_allclose(bars(ax)[:2] % 1, 0.5)


def test_counts_are_bars_with_probabilities_and_frequencies_count():
    fit = ml.fit(families.poisson, {"x": [0, 1, 2, 5], "f": [3, 4, 2, 1]}, frequencies="f")
    ax = drawn(plot.density, fit)
    np.testing.assert_allclose(bars(ax)[2], [0.3, 0.4, 0.2, 0, 0, 0.1], atol=1e-15)
    x, y = line(ax, "fitted")
    np.testing.assert_array_equal(x, np.arange(7))
    np.testing.assert_allclose(y, stats.poisson.pmf(x, 1.3))
    middles = stats.poisson.cdf([0, 1, 2, 5], 1.3) - stats.poisson.pmf([0, 1, 2, 5], 1.3) / 2
    np.testing.assert_allclose(line(drawn(plot.pp, fit), "data"), [[0.15, 0.5, 0.8, 0.95], middles])


def test_cdf_qq_and_pp(fit):
    positions, ordered = (np.arange(N) + 0.5) / N, np.sort(X)
    x, y = line(drawn(plot.cdf, fit), "fitted")
    np.testing.assert_allclose(y, stats.norm.cdf(x, MEAN, SD))
    np.testing.assert_allclose(
        line(drawn(plot.qq, fit), "data"), [stats.norm.ppf(positions, MEAN, SD), ordered]
    )
    np.testing.assert_allclose(
        line(drawn(plot.pp, fit), "data"), [positions, stats.norm.cdf(ordered, MEAN, SD)]
    )


def test_censored_data_are_drawn_by_kaplan_and_meier(lifetimes):
    fit, data = lifetimes
    reference = stats.ecdf(stats.CensoredData.right_censored(data["x"], ~data["died"])).cdf
    deaths, scale = np.unique(data["x"][data["died"]]), data["x"].sum() / data["died"].sum()
    middles = (reference.evaluate(deaths) + reference.evaluate(deaths - 0.01)) / 2
    expected = [stats.expon.ppf(middles, scale=scale), deaths]
    np.testing.assert_allclose(line(drawn(plot.qq, fit), "Kaplan-Meier"), expected)
    x, y = line(drawn(plot.cdf, fit), "Kaplan-Meier")
    np.testing.assert_allclose([y[x == death].max() for death in deaths], reference.evaluate(deaths))
    left, right, heights = bars(drawn(plot.density, fit))
    assert heights @ (right - left) == pytest.approx(reference.evaluate(deaths[-1]))


@pytest.mark.parametrize("seed", range(6))
def test_the_empirical_masses_maximise_the_likelihood_under_any_censoring(seed):
    """At the maximum, moving mass to any point cannot raise it."""
    random = np.random.default_rng(seed)
    lower, weights = random.integers(0, 12, 40).astype(float), random.integers(1, 4, 40).astype(float)
    upper = lower + random.choice([[0, np.inf], [0], [0, 1, 3, np.inf]][seed % 3], 40)
    if seed % 3 == 1:
        lower[::2] = -np.inf
    found = Empirical.of(lower, upper, weights)

    def holds(x):
        return np.where(lower == upper, x == lower, (x > lower) & (x <= upper))

    chances = sum(mass * holds(x) for mass, x in zip(found.mass, found.upper, strict=True))
    slopes = [np.average(holds(x) / chances, weights=weights) for x in np.arange(-1, 16, 0.5)]
    assert found.mass.sum() == pytest.approx(1, abs=1e-4)
    assert max(slopes) == pytest.approx(1, abs=1e-3)


@pytest.mark.thorough
def test_a_regression_is_drawn_as_a_mean_density_and_as_residuals():
    t = np.linspace(0, 50, N)
    fit = ml.fit(ml.regression(families.normal, "y ~ t"), {"y": X + t, "t": t})
    means = np.polyval(np.polyfit(t, X + t, 1), t)
    sd = np.std(X + t - means)
    x, y = line(drawn(plot.density, fit), "fitted")
    np.testing.assert_allclose(y, stats.norm.pdf(x[:, None], means, sd).mean(axis=1))
    np.testing.assert_allclose(line(drawn(plot.qq, fit), "data")[1], np.sort(X + t - means) / sd, atol=1e-7)
    x, y = line(drawn(plot.observation, fit, 7), "likelihood")
    np.testing.assert_allclose(y, stats.norm.pdf(X[7] + t[7], means[7], sd))


@thorough
def test_censoring_that_depends_on_a_covariate_does_not_bend_the_plots():
    random = np.random.default_rng(0)
    group = random.integers(0, 2, 20_000)
    life, end = random.exponential(1 + 9 * group), random.exponential(np.where(group, 3, 30))
    data = {"t": np.minimum(life, end), "died": life < end, "group": group}
    fit = ml.fit(ml.regression(ml.censored(families.exponential, event="died"), "t ~ group"), data)
    x, y = line(drawn(plot.cdf, fit), "Kaplan-Meier")
    assert np.nanmax(np.abs(y - stats.norm.cdf(x))) < 0.015


@thorough
def test_a_histograms_density_is_conditional_on_its_range():
    data = {"x": [0, 1, 2.0], "upper": [1, 2, 4.0], "count": [50, 30, 20]}
    fit = ml.fit(ml.binned(families.exponential, upper="upper", counts="count"), data)
    ax = drawn(plot.density, fit)
    np.testing.assert_allclose(bars(ax)[2], [0.5, 0.3, 0.1])
    x, y = line(ax, "fitted")
    scale = fit.params["scale"]
    np.testing.assert_allclose(y, stats.truncexpon.pdf(x, 4 / scale, scale=scale))


@thorough
def test_the_components_of_a_truncated_mixture_add_up_to_it():
    waiting = load("faithful.csv").waiting
    model = ml.truncated(ml.mixture(families.normal, families.normal), lower=53)
    ax = drawn(plot.density, ml.fit(model, waiting[waiting >= 53].to_numpy()))
    total = line(ax, "component 1")[1] + line(ax, "component 2")[1]
    np.testing.assert_allclose(total, line(ax, "fitted")[1])


@thorough
def test_the_bars_of_censored_counts_lie_on_the_counts_that_are_possible():
    fit = ml.fit(ml.censored(families.poisson, upper="u"), {"x": [2, 2, 5], "u": [5, 5, 8]})
    np.testing.assert_allclose(bars(drawn(plot.density, fit))[2], np.array([0, 2, 2, 2, 1, 1, 1]) / 9)


def test_rounded_lifetimes_show_no_teeth(lifetimes):
    np.testing.assert_allclose(np.cos(20 * np.pi * bars(drawn(plot.density, lifetimes[0]))[:2]), -1)


@pytest.mark.thorough
def test_a_very_close_regression_is_drawn_as_residuals():
    t = np.linspace(0, 1e6, N)
    ax = drawn(plot.density, ml.fit(ml.regression(families.normal, "y ~ t"), {"y": X + t, "t": t}))
    assert ax.get_xlabel() == "quantile residual of y"


@thorough
def test_small_whole_numbers_are_counts_without_a_support():
    fit = ml.fit(lambda x, p: x * jnp.log1p(-p) + jnp.log(p), [0, 0, 1, 3], params={"p": ml.unit()})
    x, y = line(drawn(plot.density, fit), "fitted")
    np.testing.assert_allclose([x, y], [np.arange(5), 0.5 ** np.arange(1, 6)])


@thorough
@pytest.mark.parametrize("key", ["g", "n", "level", "estimate", "parameter"])
def test_a_forest_of_groups_is_not_misled_by_their_columns_name(key):
    fits = ml.fit_groups(families.normal, {"x": X, key: np.repeat([10, 20], 50)}, key)
    ax = drawn(plot.forest, fits.confint(method="wald"), names="mean")
    assert ax.get_title("left") == "95% Wald intervals"
    assert [label.get_text() for label in ax.get_yticklabels()] == [f"{key} 10", f"{key} 20"]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), X.reshape(2, 50).mean(axis=1))


def test_one_observations_likelihood(fit, lifetimes):
    ax = drawn(plot.observation, fit, 3, params={"mean": 140})
    np.testing.assert_allclose(line(ax, "likelihood").ravel(), [X[3], stats.norm.pdf(X[3], 140, SD)])
    censored, data = lifetimes
    row = np.argmin(data["died"])
    log = -data["x"][row] / censored.params["scale"]
    assert legend(drawn(plot.observation, censored, row)) == [
        f"likelihood {np.exp(log):.4g}, log-likelihood {log:.4g}"
    ]


def test_a_profile_and_a_slice_with_their_parabolas_and_cut_offs(fit):
    top = stats.norm.logpdf(X, MEAN, SD).sum()
    ax = drawn(plot.profile, fit, "mean", (140, 160), level=0.9)
    x, y = line(ax, "profile")
    assert (x[0], x[-1]) == (140, 160)
    np.testing.assert_allclose(y, top - N / 2 * np.log1p((x - MEAN) ** 2 / SD**2))
    np.testing.assert_allclose(line(ax, "Wald")[1], top - N * (x - MEAN) ** 2 / SD**2 / 2)
    np.testing.assert_allclose(line(ax, "90% interval")[1], top - stats.chi2.ppf(0.9, 1) / 2)
    x, y = line(drawn(plot.loglik, fit, "sd", (-1, 30)), "log-likelihood")
    np.testing.assert_allclose(y, stats.norm.logpdf(X[:, None], MEAN, x).sum(axis=0))


@pytest.mark.thorough
def test_contours_lie_where_the_likelihood_ratio_has_its_quantile(fit):
    ax = drawn(plot.contours, fit, levels=0.9, wald=0.9)
    mean, sd = line(ax, "90% region")
    drops = fit.loglik - stats.norm.logpdf(X[:, None], mean, sd).sum(axis=0)
    np.testing.assert_allclose(2 * drops, stats.chi2.ppf(0.9, 2), rtol=1e-5)
    mean, sd = line(ax, "90% Wald")
    np.testing.assert_allclose(N * ((mean - MEAN) ** 2 + 2 * (sd - SD) ** 2) / SD**2, stats.chi2.ppf(0.9, 2))


def test_a_forest_has_each_interval_under_its_label(fit):
    ax = drawn(plot.forest, {"Wald": fit.confint(method="wald"), "profile": fit}, names="sd")
    (wald,), (profile,) = (each.get_segments() for each in ax.collections)
    np.testing.assert_allclose(wald[:, 0], stats.norm.interval(0.95, SD, SD / np.sqrt(2 * N)))

    def excess(sd):
        return N * (2 * np.log(sd / SD) + SD**2 / sd**2 - 1) - stats.chi2.ppf(0.95, 1)

    np.testing.assert_allclose(
        profile[:, 0], [optimize.brentq(excess, SD, end) for end in (1, 99)], rtol=1e-6
    )
    assert legend(ax) == ["Wald", "profile"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sd"]


@thorough
def test_a_fit_that_ran_away_is_drawn_with_its_status():
    data = {"x": [0] * 5 + [1] * 4, "y": [0, 0, 0, 1, 1, 1, 1, 1, 1]}
    fit = doubtful_fit("no finite maximum", ml.regression(families.bernoulli, "y ~ x"), data)
    plots = [drawn(plot.density, fit), drawn(plot.profile, fit, "p:x"), drawn(plot.forest, fit)]
    assert all("no_finite_mle" in ax.get_title("left") for ax in plots)
    np.testing.assert_allclose(line(plots[0], "fitted")[1], [1 / 3, 2 / 3], atol=1e-5)
    assert "95% interval, 0.355373 to inf" in legend(plots[1])


@pytest.mark.thorough
def test_coverage_and_the_zip_plot_count_failures_as_misses(study):
    row = study.to_frame().iloc[0]
    ax = drawn(plot.coverage, study)
    assert line(ax, "Wald")[0] == pytest.approx(100 * row.coverage)
    limits = stats.binomtest(round(300 * row.coverage), 300).proportion_ci(method="wilson")
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 0], 100 * np.array(limits), rtol=1e-6)
    ax = drawn(plot.zipper, study, method="wald")
    assert f"{row.failed:.1%} give no interval" in legend(ax)
    covering = np.array(ax.collections[0].get_segments())
    assert len(covering) == round(300 * row.coverage)
    assert ((covering[:, 0, 0] <= 0.1) & (covering[:, 1, 0] >= 0.1)).all()
    with pytest.raises(ValueError, match="'wald' and 'profile' with method="):
        plot.zipper(study)


@thorough
def test_coverage_against_n():
    study = ml.coverage(NORMAL, {"mu": 0, "sigma": 1}, n=[20, 5], replicates=500, seed=1)
    table = study.to_frame().query("parameter == 'sigma'").sort_values("n")
    np.testing.assert_allclose(
        line(drawn(plot.coverage, study, "sigma"), "Wald"), [table.n, 100 * table.coverage]
    )
    with pytest.raises(ValueError, match="keep=True"):
        plot.zipper(study, "mu", n=5)


def test_the_animations_start_at_the_start_and_end_at_the_estimates(fit):
    moving, walking = plot.animate_density(fit), plot.animate_path(fit)
    for position, (mean, sd) in {0: (0, 1), -1: (MEAN, SD)}.items():
        left, right = moving.frame(position).axes
        x, y = line(left, "density")
        np.testing.assert_allclose(y, stats.norm.pdf(x, mean, sd), atol=1e-12)
        assert y.max() > 0.9 * stats.norm.pdf(0, 0, sd)
        assert right.lines[1].get_ydata()[-1] == pytest.approx(-stats.norm.logpdf(X, mean, sd).sum())
        np.testing.assert_allclose(line(walking.frame(position).axes[0], "path")[:, -1], [mean, sd])
        for each in (moving, walking):
            assert f"Iteration {each.iterations[position]} of" in each.figure.get_suptitle()
            assert f"mean = {mean:.5g} and sd = {sd:.5g}" in each.figure.get_suptitle()


@pytest.mark.thorough
@pytest.mark.parametrize("animate", [plot.animate_path, pytest.param(plot.animate_density, marks=thorough)])
def test_an_animation_is_a_gif_or_a_player(animate, tmp_path):
    fit = ml.fit(families.normal, X, start={"mean": 151, "sd": 20})
    animation = animate(fit, fps=1)
    animation.save(tmp_path / "path.gif", dpi=40)
    with Image.open(tmp_path / "path.gif") as gif:
        assert gif.n_frames == len(fit.trace) > 2
    assert animation._repr_html_().count("data:image/png") == len(fit.trace)


def test_users_names_stay_text():
    name = "_$\\frac{a}$ \x1b[31m"
    fit = ml.fit(families.normal.columns(x=name), {name: X})
    for ax in (drawn(plot.density, fit), drawn(plot.forest, {name: fit.confint(method="wald")})):
        picture = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(picture, format="svg")
        assert "_$\\frac{a}$ \\x1b[31m</text>" in picture.getvalue()


@pytest.mark.thorough
def test_what_cannot_be_drawn_is_refused(fit):
    closed = ml.fit(lambda mu: normal(X, mu, 20), start={"mu": 150})
    lagged = ml.fit(lambda x, a: normal(x, a * jnp.roll(x, 1), 20), X, start={"a": 1})
    refusals = {
        "takes the data as an argument": lambda: plot.density(closed),
        "in that row alone": lambda: plot.density(lagged),
        "which one of mean and sd": lambda: plot.profile(fit),
        "result of ml.fit": lambda: plot.qq(X),
        "result of ml.coverage": lambda: plot.coverage(fit),
        "from 0 to 99": lambda: plot.observation(fit, 100),
        "increasing order": lambda: plot.density(fit, bins=[2, 1]),
        "Did you mean 'mean'": lambda: plot.forest(fit, names="means"),
    }
    for message, call in refusals.items():
        with pytest.raises(ValueError, match=message):
            call()
