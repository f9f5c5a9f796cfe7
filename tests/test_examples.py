"""The worked analyses and the code in the README and docs all run."""

import re
import runpy

import matplotlib.pyplot as plt
import pytest
from examples import ROOT, with_thorough

EXPECTED = {
    "animations.py": ["mu = 152.178"],
    "old_faithful_picture.py": ["54.6149"],
    "articles.py": ["-1549.9909", "-1560.9583"],
    "lung_cancer.py": ["-1132.4387", "Coverage of 95% intervals in 2,000 replicates"],
    "sea_level.py": ["4.6884  4.3771  4.9997", "4.6884  4.4904  5.2607"],
    "beta.py": ["2.3493", "3.7312"],
    "beta_symmetric.py": [
        "2.3143",
        "2*trigamma(a) - 4*trigamma(2*a)",
        "is 0.243235, and from the fit 0.243235",
    ],
    "far_start.py": ["152.178", "ratio is 1.005038, and sqrt(n / (n - 1)) is 1.005038"],
    "hurricane_maria.py": [
        "Wald 607 to 1037, profile 605 to 1036",
        "Wald 1153 to 1521, profile 1154 to 1522",
    ],
    "normal.py": ["1.52421  1.85463"],
    "normal_known_sigma.py": ["9.6346  10.4186", "9.6346 to 10.4186"],
    "old_faithful_formula.py": ["54.6149", "Coverage of 95% intervals in 2,000 replicates"],
    "old_faithful.py": ["54.6149", "Coverage of 95% intervals in 10,000 replicates"],
}
SCRIPTS = {script.name: script for script in sorted((ROOT / "models").glob("*.py"))}
PAGES = {
    page.name: page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in page.read_text()
}

# Left to `make test-all`: the scripts and pages whose models other tests fit too.
THOROUGH_SCRIPTS = [
    "animations.py",
    "old_faithful_picture.py",
    "lung_cancer.py",
    "articles.py",
    "old_faithful.py",
    "beta_symmetric.py",
    "hurricane_maria.py",
    "beta.py",
    "normal.py",
    "old_faithful_formula.py",
]
THOROUGH_PAGES = [
    "censoring.md",
    "checking.md",
    "groups.md",
    "mixtures.md",
    "tests.md",
    "models.md",
    "families.md",
    "weights.md",
    "fitting.md",
    "constraints.md",
    "simulation.md",
    "joint.md",
    "regression.md",
    "coverage.md",
    "intervals.md",
    "normalising.md",
    "scale.md",
    "small-samples.md",
    "bootstrap.md",
    "bias.md",
    "power.md",
    "plots.md",
    "saving.md",
    "choosing.md",
    "coming-from.md",
    "getting-started.md",
]


@pytest.mark.parametrize("script", with_thorough(SCRIPTS, THOROUGH_SCRIPTS))
def test_a_worked_analysis_prints_its_known_answers(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(SCRIPTS[script]))
    output = capsys.readouterr().out
    for text in EXPECTED[script]:
        assert text in output


@pytest.mark.parametrize("page", with_thorough(PAGES, THOROUGH_PAGES))
def test_the_code_on_a_page_runs_and_its_fits_succeed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page].read_text(), re.DOTALL)), names)
    plt.close("all")
    assert names["fit"].status == "ok"
