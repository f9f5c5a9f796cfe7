"""Saved results, exported tables and reports."""

import base64
import csv
import json
import re
from collections.abc import Mapping
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from examples import BERNOULLI, NORMAL, ROOT, doubtful_fit, load, with_thorough

import mlejax as ml
from mlejax import families

X = load("normal_far_start.csv").iloc[:, 0].to_numpy()
HOSTILE = ["=1+1", "<script>alert(1)</script>", "Infinity", '@"a";=b\n$c$', "é\N{SNOWMAN}\x1b[31m"]


def normal_fit():
    return ml.fit(families.normal, X)


def ratio(p):
    return p["mean"] / p["sd"]


def separated():
    data = {"x": [0] * 5 + [1] * 4, "y": [0, 0, 0, 1, 1, 1, 1, 1, 1]}
    return doubtful_fit("no finite maximum", ml.regression(families.bernoulli, "y ~ x"), data)


def study():
    options = {"methods": ("wald", "profile"), "replicates": 300, "seed": 1, "keep": True}
    return ml.coverage(BERNOULLI, {"p": 0.1}, n=10, **options)


def groups():
    days = pd.to_datetime(["2024-01-01", "2024-07-29"] * 50).tz_localize("Europe/London")
    return ml.fit_groups(families.normal, {"x": X, "g": np.repeat(HOSTILE, 20), "day": days}, by=["g", "day"])


RESULTS = {
    "fit": normal_fit,
    "fixed": lambda: ml.fit(families.normal, X, fixed={"sd": 20}),
    "intervals": lambda: normal_fit().confint(),
    "trace": lambda: normal_fit().trace,
    "maxima": lambda: normal_fit().maxima,
    "profile": lambda: normal_fit().profile("sd", [-1, 20]),
    "comparison": lambda: ml.compare(a=normal_fit(), b=normal_fit()),
    "study": study,
    "separated": separated,
    "open intervals": lambda: separated().confint(),
    "firth": lambda: ml.fit(families.normal, X, bias="firth"),
    "robust": lambda: normal_fit().robust(),
    "derived": lambda: normal_fit().derive(ratio),
    "derived interval": lambda: normal_fit().derive(ratio).confint(),
    "prediction": lambda: normal_fit().predict(quantile=[0.1, 0.9]),
    "region": lambda: normal_fit().region("mean", "sd", points=8),
    "test": lambda: normal_fit().test({"mean": 150}),
    "goodness": lambda: normal_fit().goodness_of_fit(99, seed=1),
    "bootstrap": lambda: normal_fit().bootstrap(replicates=199, seed=1),
    "derived bootstrap": lambda: normal_fit().bootstrap(replicates=199, seed=1).derive(ratio),
    "groups": groups,
    "group intervals": lambda: groups().confint(),
    "power": lambda: ml.power(BERNOULLI, {"p": 0.3}, {"p": 0.5}, n=20, replicates=100, seed=1, keep=True),
    "size": lambda: ml.sample_size(
        NORMAL, {"mu": 1, "sigma": 1}, {"mu": 0}, power=0.8, replicates=200, seed=1
    ),
}
QUICK = ("fit", "intervals", "trace", "maxima", "comparison")


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def assert_same(saved, original):
    if isinstance(saved, ml.Saved):
        assert str(saved) == str(original)
        assert saved._repr_html_() == original._repr_html_()
        assert_same(saved.to_frame(), original.to_frame())
        for name in saved._fields.keys() & set(dir(original)) - {"model", "robust"}:
            assert_same(getattr(saved, name), getattr(original, name))
    elif callable(original):
        assert_same(saved(), original())
    elif isinstance(original, pd.DataFrame):
        pd.testing.assert_frame_equal(saved.astype(object), original.astype(object), check_exact=True)
    elif isinstance(original, Mapping):
        assert list(saved) == list(original)
        for name in original:
            assert_same(saved[name], original[name])
    else:
        np.testing.assert_array_equal(saved, original)
        assert np.shape(saved) == np.shape(original)


@pytest.mark.parametrize("name", with_thorough(RESULTS, RESULTS.keys() - QUICK))
def test_a_result_is_read_back_to_the_last_bit_and_can_be_saved_again(name, tmp_path):
    result, first, second = RESULTS[name](), tmp_path / "first.json", tmp_path / "second.json"
    ml.save(result, first)
    strict(first.read_text())
    assert_same(ml.load(first), result)
    ml.save(ml.load(first), second)
    assert first.read_text() == second.read_text()


def test_a_fit_keeps_what_is_attached_and_can_start_another(tmp_path):
    fit, path = normal_fit(), tmp_path / "fit.json"
    ml.save(fit, path, intervals=fit.confint())
    record, saved = strict(path.read_text()), ml.load(path)
    assert record["params"] == pytest.approx({"mean": X.mean(), "sd": X.std()})
    assert (record["status"], record["nobs"], record["version"]) == ("ok", 100, 1)
    np.testing.assert_array_equal(saved.intervals["sd"], fit.confint()["sd"])
    assert ml.fit(families.normal, X, start=saved.params).loglik == pytest.approx(saved.loglik)
    with pytest.raises(AttributeError, match="holds no model"):
        saved.confint()
    with pytest.raises(ValueError, match="already has 'se'"):
        ml.save(fit, path, se=fit)
    assert strict(path.read_text()) == record


def test_a_file_of_format_1_opens_whole():
    """A separated logistic regression, whose answers are known: log(2/3), and infinity for the slope."""
    saved = ml.load(ROOT / "tests" / "data" / "saved_1.json")
    assert saved.status == "no_finite_mle"
    assert saved.params["p:Intercept"] == pytest.approx(np.log(2 / 3))
    assert saved.params["p"][1] == np.inf
    np.testing.assert_allclose(saved.se["p"], [np.sqrt(1 / 2 + 1 / 3), np.nan], rtol=1e-5)
    np.testing.assert_allclose(saved.intervals["p:x"], [0.355373, np.inf], rtol=1e-5)
    assert saved.intervals.endings["p:x"].tolist() == ["crossed", "unbounded"]
    assert "Status: no_finite_mle" in str(saved)
    assert saved.to_frame().parameter.tolist() == ["p:Intercept", "p:x"]
    results = saved.study.results()
    assert (results.result == "covered").mean() == saved.study.to_frame().coverage.item()
    assert saved.study.statuses().ok.item() == (results.status == "ok").sum()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[1, 2]", "not a result"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade mlejax"),
        (lambda text: text.replace('"loglik"', '"other"', 1), "damaged: it lacks 'loglik'"),
        (lambda text: text.replace('"Infinity"', '"much"'), "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(change, message, tmp_path):
    (tmp_path / "a.json").write_text(change((ROOT / "tests" / "data" / "saved_1.json").read_text()))
    with pytest.raises(ml.DataError, match=message):
        ml.load(tmp_path / "a.json")


def test_text_in_a_csv_is_no_formula_and_numbers_keep_their_digits(tmp_path):
    comparison = ml.compare(dict.fromkeys(HOSTILE, normal_fit()))
    ml.save(comparison, tmp_path / "table.csv")
    with open(tmp_path / "table.csv", encoding="utf-8-sig", newline="") as file:
        _, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert [row[0] for row in rows] == ["'=1+1", *HOSTILE[1:3], f"'{HOSTILE[3]}", HOSTILE[4]]
    assert rows[0][2] == comparison.best.loglik < 0


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        assert "href" not in attributes
        if "src" in attributes:
            (content,) = re.fullmatch(r"data:image/svg\+xml;base64,(.*)", attributes["src"]).groups()
            self.pictures[attributes["alt"]] = "".join(ElementTree.XML(base64.b64decode(content)).itertext())

    def handle_data(self, data):
        self.text += data


def test_a_report_is_one_page_on_which_users_text_stays_text(tmp_path):
    name = "<script>$a$</script>\N{CJK UNIFIED IDEOGRAPH-4E2D}"
    fit = ml.fit(BERNOULLI.columns(y=name), {name: [1, 1, 0, 0, 0, 0, 0, 0, 0, 0]})
    ml.report(fit, tmp_path / "fit.html", title=name, coverage=False)
    page = Page(tmp_path / "fit.html")
    assert not page.tags & {"script", "link"}
    for text in (name, "Status: ok", "0.1265", "profile-likelihood intervals"):
        assert text in page.text  # 0.1265 is sqrt(0.2 * 0.8 / 10)
    assert name in page.pictures["the data and the fitted distribution"]
    assert "likelihood of p" in page.pictures


@pytest.mark.thorough
def test_a_report_runs_its_own_study(tmp_path):
    fit = normal_fit()
    ml.report(fit, tmp_path / "fit.html", intervals=fit.confint(0.9), seed=1)
    page = Page(tmp_path / "fit.html")
    assert "90% intervals in 2,000 replicates (seed 1)" in page.text
    assert {
        "Q-Q plot",
        "P-P plot",
        "distribution function",
        "joint confidence regions",
    } <= page.pictures.keys()
    assert sum(name.startswith("zip plot") for name in page.pictures) == 4
    assert "Not drawn" not in page.text


@pytest.mark.thorough
def test_the_report_of_a_bad_fit_leads_with_the_diagnosis(tmp_path):
    fit = separated()
    ml.report(fit, tmp_path / "fit.html")
    page = Page(tmp_path / "fit.html")
    assert page.text.index(fit.messages[0]) < page.text.index("Estimates")
    assert "No study was run. This fit found no finite maximum" in page.text
    assert all("no_finite_mle" in text for text in page.pictures.values())


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["comparison", "study", "test"])
def test_other_results_have_reports(name, tmp_path):
    result = RESULTS[name]()
    ml.report(result, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert str(result).splitlines()[0] in page.text
    assert len(page.pictures) == {"comparison": 2, "study": 3, "test": 0}[name]
