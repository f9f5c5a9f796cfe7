import jax
import numpy as np
import pandas as pd
import pytest
from examples import BERNOULLI, GEYSER, GEYSER_TRUTH, POISSON, load, logistic

import mlejax as ml

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")]

DESIGN = {"X": np.random.default_rng(0).normal(size=(200, 8))}
SAMPLED = ml.Model(
    POISSON.logpdf, POISSON.params, sample=lambda key, dims, mean: ml.variates.poisson(key, dims, mean)
)
STUDIES = {
    "mixture": (GEYSER, GEYSER_TRUTH, {"n": 272}),
    "boundary": (BERNOULLI, {"p": 0.1}, {"n": 10}),
    "regression": (
        ml.Model(logistic, {"beta": ml.real(8)}, support=ml.integers(0, 1)),
        {"beta": 0.3},
        {"data": DESIGN},
    ),
    "sampler": (SAMPLED, {"mean": 40}, {"n": 15}),
}


def on_both(compute):
    on_gpu = compute()
    with jax.default_device(jax.devices("cpu")[0]):
        return on_gpu, compute()


def test_a_fit_and_its_intervals_equal_the_cpus():
    on_gpu, on_cpu = on_both(lambda: ml.fit(GEYSER, load("faithful.csv")).confint().to_frame())
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-8)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_equals_the_cpus(name):
    model, truth, design = STUDIES[name]
    options = {"replicates": 3000, "methods": ("wald", "profile"), "seed": 1, **design}
    on_gpu, on_cpu = on_both(lambda: ml.coverage(model, truth, **options).to_frame())
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-7)


def test_a_study_of_the_small_sample_methods_equals_the_cpus():
    options = {"n": 12, "replicates": 500, "methods": ("rstar", "firth"), "seed": 1, "start": "truth"}
    truth = {"shape": 2, "scale": 1}
    on_gpu, on_cpu = on_both(lambda: ml.coverage(ml.families.gamma, truth, **options).to_frame())
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-4)  # the tolerance of r*'s search


@pytest.mark.parametrize("kind", ["parametric", "rows"])
def test_a_bootstrap_equals_the_cpus(kind):
    x = np.random.default_rng(0).weibull(1.7, 40)
    on_gpu, on_cpu = on_both(lambda: ml.fit(ml.families.weibull, x).bootstrap(kind, seed=1).to_frame())
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-6)
