import io
import sys

import numpy as np
import pytest
from examples import NORMAL

import mlejax as ml
from mlejax.display import progress
from mlejax.display.report import figures

X = np.array([2.0, 4, 4, 5, 7, 8])


def test_the_printed_summary():
    assert str(ml.fit(NORMAL, X)) == (
        "Maximum-likelihood fit of normal to 6 observations\n"
        "Status: ok\n"
        "\n"
        "       estimate  std. error  Wald 2.5%  Wald 97.5%\n"
        "mu       5.0000      0.8165     3.3997      6.6003\n"
        "sigma    2.0000      0.5774     0.8684      3.1316\n"
        "\n"
        "Log-likelihood -12.6725   AIC 29.35   BIC 28.93"
    )


def test_a_doubtful_fit_prints_its_warning():
    with pytest.warns(ml.FitWarning):
        text = str(ml.fit(NORMAL, np.full(6, 3.0)))
    assert "Status: no_finite_mle" in text
    assert "grows without bound as sigma runs" in " ".join(text.split())


@pytest.mark.parametrize(
    ("value", "se", "expected"),
    [
        (100000002.5, 0.559, "100000002.5000"),
        (2.37895e-5, 5.981e-7, "2.37895e-05"),
        (3e6, 1224745.0, "3000000"),
        (0.25, np.nan, "0.25"),
    ],
)
def test_digits_follow_the_standard_error(value, se, expected):
    assert figures([value], se) == [expected]


def test_every_result_has_a_table_for_a_notebook_and_a_frame():
    fit = ml.fit(NORMAL, X)
    derived = fit.derive(lambda p: p["sigma"] ** 2)
    study = fit.coverage(n=10, replicates=10, methods="wald")
    for result in (fit, fit.trace, fit.confint(), derived, derived.confint(method="wald"), study):
        assert result._repr_html_().count("<tr>") == len(result.to_frame()) + 1


def test_users_names_stay_text():
    derived = ml.fit(NORMAL, X).derive(lambda p: p["sigma"] ** 2, name="<script>[bold]\x1b[2J")
    assert "<script>[bold]\\x1b[2J" in str(derived)
    assert "&lt;script&gt;" in derived._repr_html_()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_in_a_terminal_and_not_in_a_pipe(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    ml.coverage(NORMAL, {"mu": 0, "sigma": 1}, n=10, replicates=100)
    assert ("Simulating" in stream.getvalue()) if is_terminal else (stream.getvalue() == "")
