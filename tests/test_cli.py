"""The mlejax command."""

import io
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from examples import ROOT
from scipy import stats

import mlejax as ml
from mlejax.cli import cache
from mlejax.cli.main import main
from mlejax.cli.options import Base, Shape
from mlejax.cli.ranking import _suited
from mlejax.cli.typed_density import typed_model
from mlejax.cli.values import domain, named_values
from mlejax.cli.wording import in_options

WAITS = np.random.default_rng(1).gamma(3, 2, 40).round(3)
FIT = "fit waits.csv --column wait --family exponential"
WALD = f"{FIT} --interval wald"
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and signals")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("MLEJAX_NO_CACHE", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    rows = np.arange(len(WAITS))
    table = {"wait": WAITS, "seen": (rows % 4 > 0) * 1, "group": rows % 2, "count": WAITS.astype(int)}
    pd.DataFrame(table).to_csv("waits.csv", index=False)
    return tmp_path


@pytest.fixture
def command(capsys):
    def run(line):
        code = main(shlex.split(line))
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def result(command):
    def run(line, expected=0):
        code, out, err = command(f"{line} --json")
        assert code == expected, err
        return json.loads(out, parse_constant=pytest.fail)

    return run


def process(line, *python, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *python, "-m", "mlejax", *shlex.split(line)], **pipes | options)


def columns(record):
    return {column["name"]: column["values"] for column in record["table"]}


def test_a_fit_has_the_exponentials_closed_form(result):
    fit, mean = result(f"{WALD} --level 0.9"), WAITS.mean()
    assert (fit["status"], fit["nobs"]) == ("ok", 40)
    assert fit["params"]["scale"] == pytest.approx(mean)
    assert fit["se"]["scale"] == pytest.approx(mean / 40**0.5)
    assert fit["loglik"] == pytest.approx(-40 * (np.log(mean) + 1))
    assert fit["intervals"]["limits"]["scale"] == pytest.approx(
        stats.norm.interval(0.9, mean, mean / 40**0.5)
    )


def test_one_column_on_standard_input_needs_no_name(command, monkeypatch):
    text = "\n".join(["wait", *map(str, WAITS)])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    code, out, err = command("fit --family Exponential --interval wald")
    assert (code, err) == (0, "")
    assert f"{WAITS.mean():.4f}" in out


def test_missing_rows_are_refused_by_line_and_dropped_on_request(result, folder):
    (folder / "gaps.csv").write_text("a,wait\n1,2.5\n2,\n3,-1\n4,2\n")
    line = "fit gaps.csv --column wait --family exponential"
    assert re.search(r"line 3\b.*--drop-missing", result(line, 2)["error"])
    assert re.search(r"support positive in line 4\b", result(f"{line} --drop-missing", 2)["error"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit waits.csv --column wait --family gama", "Did you mean 'gamma'"),
        ("fit waits.csv --column wiat --family gamma", "Did you mean 'wait'"),
        ("fit waits.csv --family gamma", "--column or --formula"),
        ("fit waits.csv --column wait", "one of --family"),
        ("fit nowhere.csv --family gamma", "nowhere.csv"),
        ("fits waits.csv", "No such command"),
        (f"{FIT} --famly x", "--famly"),
        (f"{FIT} --seed x", "--seed"),
        (f"{FIT} --level 95", "between 0 and 1"),
        (f"{FIT} --interval walt", "Did you mean 'wald'"),
        (f"{FIT} --start scale", "NAME=VALUE"),
        (f"{FIT} --fixed scale=-1", "--fixed gives scale the value -1.0, outside its domain positive."),
        (f"{FIT} --param scale:unit", "takes no --param"),
        (f"{FIT} --side left", "needs --event"),
        (f"{FIT} --trials 5", "for a binomial"),
        (f"{FIT} --replicates 5", "needs --coverage"),
        (f"{FIT} --formula 'wait ~ group'", "leave out --column"),
        (f"{FIT} --save waits.csv", "is an input"),
        (f"{FIT} --report ./waits.csv", "is an input"),
        (f"{FIT} --save fit.xlsx", "must end in"),
        (f"{FIT} --report no/fit.html", "does not exist"),
        ("fit waits.csv --model nowhere.py:f", "no file 'nowhere.py'"),
        ("compare waits.csv --column count --family poisson,gamma", "cannot be ranked together"),
        ("compare waits.csv --column wiat", "Did you mean 'wait'"),
        ("coverage --family gamma --truth scale=1,shape=2", "--n"),
        ("coverage --family gamma --truth scale=1 --n 10", "--truth must give a value for every parameter"),
    ],
)
def test_bad_input_is_one_error_object_that_names_the_cause(command, folder, line, words):
    before = (folder / "waits.csv").read_bytes()
    code, out, err = command(f"{line} --json")
    assert code == 2
    assert words in json.loads(out)["error"]
    assert err.startswith("Error: ")
    assert err.count("\n") == 1
    assert command(line) == (2, "", err)
    assert (folder / "waits.csv").read_bytes() == before


def test_users_text_stays_text(command):
    _, _, err = command("fit waits.csv --model '[red]\x1b[2J.py' --column x --save '\x1b[2J[bold]'")
    assert "\\x1b[2J[bold]" in err
    _, _, err = command("fit waits.csv '--\x1b[2J'")
    assert "\x1b" not in err


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = 1\n1 / 0\n", "own.py, line 2: ZeroDivisionError"),
        ("x = 1\ndef f(:\n", "own.py, line 2"),
        ("import sys\nsys.exit(0)\n", "own.py, line 2: SystemExit"),
        ("def f(x, a):\n    return x * missing\n", "own.py, line 2"),
        ("def ff(x, a):\n    return x\n", "Did you mean 'ff'"),
    ],
)
def test_a_fault_in_a_model_file_names_its_line(result, folder, code, words):
    (folder / "own.py").write_text(code)
    assert words in result("fit waits.csv --column wait --model own.py:f --param a:real", 2)["error"]


def test_a_doubtful_fit_has_its_own_code_and_one_warning(command, folder):
    (folder / "zeros.csv").write_text("k\n0\n0\n0\n")
    line = "fit zeros.csv --family poisson --interval wald"
    code, out, err = command(line)
    assert (code, err) == (3, "")
    assert out.count("The maximum is on the boundary") == 1
    assert "fit.co" not in out
    code, out, err = command(f"{line} --json")
    assert (code, json.loads(out)["status"]) == (3, "boundary")
    assert err.startswith("Warning: The maximum is on the boundary")


@pytest.mark.parametrize(
    ("text", "domains"),
    [
        ("r * e^(-r * x)", {"r": ml.real()}),
        ("b^a * x^(a - 1) * exp(-b * x) / gamma(a)", {"b": ml.positive(), "a": ml.positive()}),
        ("p^x * (1 - p)^(1 - x)", {"p": ml.unit()}),
        ("w * exp(-x) + (1 - w) * r * exp(-r * x)", {"w": ml.unit(), "r": ml.real()}),
        ("(1 - a) * x^(-a)", {"a": ml.real()}),
        ("e * x^(e - 1)", {"e": ml.real()}),
    ],
)
def test_a_typed_densitys_form_gives_the_domains_that_were_left_out(text, domains):
    assert dict(typed_model(Base(density=text), None, None, False).params) == domains


def test_a_letter_is_not_taken_for_a_column_in_another_case(command, folder):
    (folder / "b.csv").write_text("y,B\n1,2\n3,5\n")
    code, _, error = command("fit b.csv --column y --density 'b * exp(-b * y)'")
    assert code == 2
    assert "b could be a parameter or the column 'B'" in error


def test_a_typed_density_is_fitted_only_if_its_total_is_one(command, result):
    line = "fit waits.csv --column wait --interval wald --density"
    code, out, _ = command(f"{line} 'rate * exp(-rate * x)'")
    assert code == 0
    assert f"{1 / WAITS.mean():.5f}" in out
    assert "Its parameters are rate:" in " ".join(out.split())
    assert "total must be 1" in result(f"{line} 'rate * exp(-rate * x)' --support 0,40", 2)["error"]


def test_a_scale_that_is_only_squared_is_positive():
    base = Base(density="exp(-((x - mu) / sigma)^2 / 2) / sqrt(2 * pi * sigma^2)")
    assert dict(typed_model(base, None, None, False).params) == {"mu": ml.real(), "sigma": ml.positive()}


@pytest.mark.thorough
def test_a_kernel_is_refused_until_it_is_normalised(result):
    line = "fit waits.csv --column wait --interval wald --density 'rate * exp(-rate * x^2)'"
    assert "--normalise" in result(line, 2)["error"]
    fit = result(f"{line} --param rate:positive --support positive --normalise")
    assert fit["params"]["rate"] == pytest.approx(1 / (2 * np.mean(WAITS**2)))


@pytest.mark.thorough
def test_the_daily_kit_has_the_exponentials_closed_forms(result):
    data = pd.read_csv("waits.csv")
    means = data.groupby("group")["wait"].mean()
    scales = {
        "--event seen": WAITS.sum() / data["seen"].sum(),
        "--truncate-below 0.25": WAITS.mean() - 0.25,
        "--frequencies count": np.average(WAITS, weights=data["count"]),
        "--sampling-weights count": np.average(WAITS, weights=data["count"]),
        "--formula '~ group'": [np.log(means[0]), np.log(means[1] / means[0])],
        "--formula '~ group' --link identity": [means[0], means[1] - means[0]],
    }
    for options, scale in scales.items():
        assert result(f"{WALD} {options}")["params"]["scale"] == pytest.approx(scale), options
    assert result(f"{WALD} --robust")["se"]["scale"] == pytest.approx(WAITS.std() / 40**0.5)
    fit = result("fit waits.csv --column count --family binomial --trials 30 --interval wald")
    assert fit["params"]["p"] == pytest.approx(data["count"].mean() / 30)


def test_compare_ranks_by_aic_and_says_what_it_could_not_fit(result):
    ranking = result("compare waits.csv --column wait --family exponential,beta,log-normal")
    logs = np.log(WAITS)
    lognormal = 4 - 2 * stats.lognorm.logpdf(WAITS, logs.std(), scale=np.exp(logs.mean())).sum()
    assert columns(ranking)["model"] == ["lognormal", "exponential"]
    assert columns(ranking)["aic"] == pytest.approx([lognormal, 2 + 80 * (np.log(WAITS.mean()) + 1)])
    assert re.match(r"beta could not be fitted.*outside the support unit in line", ranking["notes"][-1])


def test_default_families_are_of_one_kind_and_can_hold_the_data():
    random = np.random.default_rng(2)
    for _ in range(200):
        values = random.uniform(*np.sort(random.choice([-5, 0, 1, 8, 50, 90], 2, replace=False)), 6)
        values = values.round(random.choice([0, 6]))
        supports = [getattr(ml.families, name).support for name in _suited(values, Shape(), None)[0]]
        assert len({type(support) for support in supports}) == 1
        assert all(support.contains(values).all() for support in supports)


@pytest.mark.thorough
def test_a_study_finds_the_exact_coverage_of_an_exponentials_wald_interval(result):
    line = "coverage --family exponential --truth scale=2 --n 10 --interval wald --replicates 4000 --seed 1"
    study = columns(result(line))
    # The interval covers if the mean over the truth, which is gamma, is between 1 / (1 ± z / sqrt(n)).
    ends = 1 / (1 + np.array(stats.norm.interval(0.95)) / 10**0.5)
    exact = -np.diff(stats.gamma.cdf(ends, 10, scale=0.1))
    assert study["coverage"] == pytest.approx(exact, abs=4 * study["mcse"][0])


@pytest.mark.thorough
def test_a_fits_study_is_the_same_from_either_command(result):
    options = "waits.csv --column wait --family exponential --event seen --replicates 200 --seed 1"
    study = result(f"coverage {options}")
    assert columns(study) == columns(result(f"fit {options} --coverage")["coverage"])
    assert study["truth"] == [study["fit"]["params"]["scale"]]


def test_a_saved_result_reads_back(command):
    assert command(f"{WALD} --save fit.json")[0] == command(f"{WALD} --save fit.csv")[0] == 0
    assert ml.load("fit.json").params["scale"] == pytest.approx(WAITS.mean())
    assert pd.read_csv("fit.csv")["estimate"].item() == pytest.approx(WAITS.mean())


@pytest.mark.thorough
@pytest.mark.parametrize(
    "line",
    [
        FIT,
        "compare waits.csv --column wait --family exponential,lognormal",
        "coverage --family exponential --truth scale=2 --n 10,20 --replicates 200 --censor-at 3",
    ],
)
def test_each_command_writes_a_report(command, folder, line):
    assert command(f"{line} --report page.html")[::2] == (0, "")
    assert re.search("<img|<svg", (folder / "page.html").read_text(encoding="utf-8"))


def test_values_and_domains_are_read_from_text():
    texts = ["a=1,b=-2e3, c=1,2", "m:C(g, levels=[1, 2])[T.2]=3", "S[1,0]=4"]
    expected = {"a": 1, "b": -2000, "c": [1, 2], "m:C(g, levels=[1, 2])[T.2]": 3, "S[1,0]": 4}
    assert named_values("--start", texts) == expected
    for each in (
        ml.positive(),
        ml.interval(-1, 2.5),
        ml.integers(1, 6),
        ml.integers(),
        ml.integers(None),
        ml.ordered(2),
    ):
        assert domain("--support", in_options(repr(each))) == each
    assert domain("--param", "1,inf") == ml.interval(1, np.inf)


def test_quoted_names_are_not_reworded():
    message = "The fit's column 'fixed= ml.real()' needs fixed=. A restart= stays."
    assert in_options(message) == "The fit's column 'fixed= ml.real()' needs --fixed. A restart= stays."


def compile_afresh():
    """Whether a new function's program came from the cache. Any warning is an error."""
    hits = []

    def listen(name, **details):
        hits.append(name.endswith("cache_hits"))

    jax.monitoring.register_event_listener(listen)
    with warnings.catch_warnings(action="error"), cache.compilation_cache(True):
        assert jax.jit(lambda x: 3 * x + 1)(2.0) == 7
    jax.monitoring.unregister_event_listener(listen)
    return any(hits)


def entries(folder):
    return list(folder.rglob("*-cache"))


@posix
def test_the_cache_is_private_and_mends_itself(folder):
    assert [compile_afresh(), compile_afresh()] == [False, True]
    for entry in entries(folder):
        assert [each.stat().st_mode & 0o777 for each in entry.parents[:2]] == [0o700, 0o700]
        entry.write_bytes(b"damaged")
    assert [compile_afresh() for _ in range(3)] == [False, False, True]


@posix
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_cache_that_others_can_write_is_not_used(folder, depth):
    compile_afresh()
    entries(folder)[0].parents[depth].chmod(0o777)
    assert not compile_afresh()


def test_the_cache_is_bounded(folder, monkeypatch):
    compile_afresh()
    monkeypatch.setattr(cache, "MOST_BYTES", 3 * entries(folder)[0].stat().st_size)
    with cache.compilation_cache(True):
        for power in range(2, 8):
            jax.jit(lambda x, power=power: x**power)(2.0)
    assert 0 < sum(entry.stat().st_size for entry in entries(folder)) <= cache.MOST_BYTES


def test_a_cache_that_cannot_be_made_is_passed_over(folder):
    (folder / "cache").write_text("a file")
    assert not compile_afresh()


def test_the_users_own_cache_folder_is_kept_to(folder):
    jax.config.update("jax_compilation_cache_dir", str(folder / "own"))
    try:
        with cache.compilation_cache(False):
            jax.jit(lambda x: 5 * x)(2.0)
        assert not entries(folder)
        compile_afresh()
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
    assert {entry.parent.name for entry in entries(folder)} == {"own"}


NOISY = """
import atexit, os, sys
import jax
import mlejax as ml

model = ml.families.exponential
print("from print")
os.write(1, b"from C")
atexit.register(lambda: print("heavy:", sorted({"sympy", "matplotlib", "formulaic"} & set(sys.modules))))
jax.monitoring.register_event_listener(lambda name, **details: print(name))
"""


def test_a_process_prints_only_json_and_imports_and_compiles_no_more_than_it_must(folder, monkeypatch):
    monkeypatch.delenv("MLEJAX_NO_CACHE")
    (folder / "noisy.py").write_text(NOISY)
    line = "fit waits.csv --column wait --model noisy.py --interval wald --json"
    (first, cold), (second, warm) = (process(line, text=True).communicate() for _ in range(2))
    assert json.loads(first)["params"]["scale"] == pytest.approx(WAITS.mean())
    assert first == second
    assert all(words in cold for words in ("from print", "from C", "heavy: []", "cache_misses"))
    assert "cache_misses" not in warm
    assert "cache_hits" in warm


@pytest.mark.thorough
def test_output_survives_an_ascii_terminal(folder, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    line = "fit waits.csv --column wait --density 'λ * exp(-λ * x)' --interval wald"
    out, err = process(line).communicate()
    assert (b"\\u03bb" in out, err) == (True, b"")


@posix
@pytest.mark.thorough
def test_a_closed_pipe_and_an_interrupt_are_quiet(folder):
    with process(WALD) as closed:
        closed.stdout.close()
        assert (closed.stderr.read(), closed.wait()) == (b"", 141)
    (folder / "slow.py").write_text("import time\nprint('started', flush=True)\ntime.sleep(60)\n")
    with process("fit waits.csv --model slow.py") as stopped:
        assert stopped.stderr.readline() == b"started\n"
        stopped.send_signal(signal.SIGINT)
        assert (stopped.communicate(), stopped.wait()) == ((b"", b""), -signal.SIGINT)


def documented_commands():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
        lines = blocks.replace("\\\n", " ").splitlines()
        if commands := [line for line in lines if re.search(r"(^|\| *)mlejax ", line)]:
            yield pytest.param(commands, id=page.name)


@posix
@pytest.mark.thorough
@pytest.mark.parametrize("commands", list(documented_commands()))
def test_the_commands_on_a_page_run(folder, commands):
    shutil.copytree(ROOT / "models", folder / "models")
    shutil.copytree(ROOT / "models" / "data", folder, dirs_exist_ok=True)
    for line in commands:
        script = f'mlejax() {{ {shlex.quote(sys.executable)} -m mlejax "$@"; }}\n{line}'
        done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
