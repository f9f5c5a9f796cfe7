"""Worked cases, against answers from R, mpmath and closed forms. Each case names its reference.

R's answers were polished until their scores vanished, so they are closer than its own tolerances.
"""

import numpy as np
import pytest
from examples import with_thorough
from reference_models import CASES, REFERENCES, data_of

import mlejax as ml

LOGLIK_TOLERANCES = {"maria_binomial": 1e-6}  # float64 log-gammas of 1e8 lose 2e-7
# Most of the others are also in test_built_cases.py, from ready-made parts.
QUICK = {
    "normal_far_start",
    "maria_binomial",
    "arma11_lakehuron",
}


def assert_close(actual, expected, se, what):
    """To a millionth of a standard error. Limits have their two ends along the last axis."""
    errors = np.subtract(actual, expected).T / se
    np.testing.assert_allclose(errors, 0, rtol=0, atol=1e-6, err_msg=what)


def assert_same_maximum(fit, name):
    reference = REFERENCES[name]
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(reference["loglik"], rel=0, abs=LOGLIK_TOLERANCES.get(name, 1e-8))
    for parameter, se in reference["se"].items():
        assert_close(fit.params[parameter], reference["estimate"][parameter], se, parameter)
        assert_close(fit.se[parameter], se, se, f"the standard error of {parameter}")


@pytest.mark.parametrize("name", with_thorough(REFERENCES, REFERENCES.keys() - QUICK))
def test_case_matches_with_no_start(name):
    case, reference, data = CASES[name], REFERENCES[name], data_of(name)
    fit = ml.fit(case.model, data)
    assert_same_maximum(fit, name)

    intervals = fit.confint()
    for parameter, limits in reference["profile95"].items():
        assert_close(intervals[parameter], limits, reference["se"][parameter], f"the limits of {parameter}")

    if expected := reference.get("derived"):
        derived, se = fit.derive(case.derived), expected["se"]
        assert_close([derived.value, derived.se], [expected["estimate"], se], se, "the derived quantity")
        assert_close(derived.confint(method="wald"), expected["wald95"], se, "its Wald limits")
        assert_close(derived.confint(), expected["profile95"], se, "its profile limits")

    if "start" in reference:  # here, where the fit is already compiled
        assert_same_maximum(ml.fit(case.model, data, start=reference["start"]), name)


@pytest.mark.parametrize("solver", ["bfgs", "lbfgs"])
@pytest.mark.parametrize("name", ["normal_far_start", "maria_binomial"])
def test_quasi_newton_solvers_reach_the_same_answer(name, solver):
    fit = ml.fit(CASES[name].model, data_of(name), start=REFERENCES[name]["start"], solver=solver)
    assert_same_maximum(fit, name)
