"""A seed gives one table wherever the study runs, and however often it is stopped."""

import hashlib
import importlib
import json
import logging
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import shipped_models
from pandas.testing import assert_frame_equal
from scale_jobs import BATCH, COUNT, HALF, TOY_STUDY, Census, Sums, Toy, study, totals
from scipy import stats

import mlejax as ml
from mlejax.replication import archive, executors, worker
from mlejax.replication.fingerprint import fingerprint
from mlejax.replication.replicates import Replicates
from mlejax.replication.scheduler import Scheduler
from mlejax.replication.shipping import pickled

HERE = Path(__file__).parent
PATIENCE = 300  # seconds, which only a fault uses up
STAGES = (range(10), range(10, 50))


@pytest.fixture(scope="module")
def table():
    return study().to_frame()


@pytest.fixture(scope="module")
def pool():
    """As a user makes it, which before Python 3.14 on Linux forks a process in which JAX is running."""
    with ProcessPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """What a process with three devices found, and the checkpoint of its second run, which was killed."""
    path = tmp_path_factory.mktemp("killed") / "study.npz"
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count=3"
    environment = os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu", "PYTHONHASHSEED": "random"}
    command = [sys.executable, "-W", "error", HERE / "scale_jobs.py", path]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            found = json.loads(process.stdout.readline())
            wait_until(lambda: path.exists() and header(path)["stages"][0]["done"] == HALF)
        finally:
            process.kill()
    return found, path


@pytest.fixture
def drawn(monkeypatch):
    """The batches that this process simulates, apart from the first few replicates, which set a study up."""
    batches, draw = [], Replicates.draw

    def watched(self, indices):
        batches.extend([indices] * (indices.stop >= BATCH))
        return draw(self, indices)

    monkeypatch.setattr(Replicates, "draw", watched)
    return batches


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def header(path):
    with np.load(path, allow_pickle=False) as file:
        return json.loads(file["mlejax-checkpoint"].item())


def assert_same(found, table):
    """To the last bit, unless this process has a GPU and the other one did not."""
    assert_frame_equal(found, table, check_exact=jax.default_backend() == "cpu")


def assert_sums(total, indices):
    assert isinstance(total, Sums)
    assert (total.count, total.indices.tolist(), total.absent) == (len(indices), list(indices), None)
    assert total.reciprocals == pytest.approx([sum(1 / (i + 1) for i in indices)], rel=1e-13)
    assert total.others == {"last": [(np.array([indices[-1]]), 1.5)]}


def assert_refused(message, path, call):
    before = path.read_bytes()
    with pytest.raises(ml.DataError, match=message):
        call()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


class Inline(Executor):
    """Runs each task here, after the pickling that another process would need."""

    def __init__(self, change=lambda task: task):
        self.change, self.tasks = change, []

    def submit(self, function, task):
        self.tasks.append(task)
        future = Future()
        try:
            future.set_result(function(self.change(pickle.loads(pickle.dumps(task)))))
        except Exception as error:
            future.set_exception(error)
        return future


# One table, five ways


def test_in_one_process_the_table_has_the_exact_coverage(table):
    # The estimate is the mean, with the error mean / sqrt(n), and n * mean / scale is gamma(n).
    reach = stats.norm.ppf(0.975) / np.sqrt(10)
    exact = np.diff(stats.gamma(10).cdf([10 / (1 + reach), 10 / (1 - reach)]))[0]
    assert abs(table.coverage[0] - exact) < 4 * np.sqrt(exact * (1 - exact) / COUNT)


def test_a_process_pool_gives_the_same_table(table, pool, drawn):
    assert_same(study(executor=pool).to_frame(), table)
    assert not drawn


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_table(table, drawn, tmp_path):
    from distributed import Client, LocalCluster

    class Unlucky(Client):
        tasks = 0

        def submit(self, *arguments, **options):
            future = super().submit(*arguments, **options)
            self.tasks += 1
            if self.tasks == 8:  # some have come back, and others are under way
                processing = self.processing()
                address = max(processing, key=lambda address: len(processing[address]))
                (nanny,) = (each for each in cluster.workers.values() if each.worker_address == address)
                lost.append(address)
                nanny.process.process._process.kill()
            return future

    lost, local = [], "127.0.0.1:0"
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=local,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            local_directory=tmp_path,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Unlucky(cluster, timeout=PATIENCE) as client,
    ):
        assert_same(study(executor=client).to_frame(), table)
        assert client.tasks > 8
        wait_until(lambda: len(set(client.nthreads()) - set(lost)) == 2)  # its successor, before closing
        assert lost[0] not in client.nthreads()
    assert not drawn
    with pytest.raises(ValueError, match="Client is closed"):
        study(executor=client)


def test_several_devices_share_the_work_and_give_the_same_table(table, killed):
    found, _ = killed
    assert_same(pd.DataFrame(found["table"]), table)
    assert found["shared"] == [0, 1, 2]
    assert found["chosen"] == [0]


def test_a_killed_study_resumes_to_the_same_table(table, killed, drawn, tmp_path):
    path = shutil.copy(killed[1], tmp_path / "moved")
    resumed = study(checkpoint=path, seed=None)
    assert_same(resumed.to_frame(), table)
    assert resumed.seed == 5
    assert sorted(i for batch in drawn for i in batch) == list(range(HALF, COUNT))

    drawn.clear()
    assert_same(study(checkpoint=path).to_frame(), table)
    assert not drawn


def test_a_study_resumes_on_other_workers(table, killed, pool, tmp_path):
    assert_same(study(checkpoint=shutil.copy(killed[1], tmp_path), executor=pool).to_frame(), table)


@pytest.mark.thorough
def test_a_study_resumes_with_another_batch_size(table, killed, tmp_path):
    resumed = study(checkpoint=shutil.copy(killed[1], tmp_path), batch_size=100)
    assert_frame_equal(resumed.to_frame(), table, rtol=1e-9)


# Executors


def test_a_pool_of_threads_needs_no_pickling_and_is_left_running(table):
    with ThreadPoolExecutor(3) as threads:
        assert_same(study(executor=threads).to_frame(), table)
        assert_sums(totals(Toy(ballast=threading.Lock()), range(9), executor=threads)[0], range(9))


def test_each_worker_builds_a_job_once(pool):
    census = np.vstack(totals(Census(bytes(10**6)), range(300), range(300, 600), executor=pool))
    assert len(census) == 600
    assert os.getpid() not in census[:, 0]
    assert len(np.unique(census, axis=0)) == len(np.unique(census[:, 0])) <= 2


def test_tasks_grow_and_a_large_recipe_goes_only_where_it_is_missing():
    def forgetful(task):
        if len(executor.tasks) == 9:
            worker._jobs.clear()
        return task

    executor = Inline(forgetful)
    executor._max_workers = 2
    assert_sums(totals(Toy(1, ballast=bytes(10**6)), range(3000), executor=executor)[0], range(3000))
    assert len(executor.tasks) < 300
    assert 2 < sum(task.recipe is not None for task in executor.tasks) <= 7


def test_a_worker_takes_batches_of_its_own_size():
    class Uneven(Toy):
        recipe = property(lambda self: lambda: Toy(3))

    assert_sums(totals(Uneven(10), range(5, 99), executor=Inline())[0], range(5, 99))


def test_few_batches_are_under_way():
    job, executor, ahead = Toy(1), Inline(), []
    executor._max_workers = 2
    Scheduler.open(None, 1, None, None).total(job, range(2000), lambda _: ahead.append(len(job.calls)))
    assert max(count - done for done, count in enumerate(ahead)) <= 2 * os.cpu_count() + 8
    next(executors.read_executor(executor)(job, range(2**32)))
    assert len(executor.tasks) == 5


@pytest.mark.parametrize("failure", [ml.ModelError, KeyboardInterrupt])
def test_an_error_in_a_worker_is_raised_as_it_is_and_spares_the_pool(failure, pool):
    with pytest.raises(failure, match="on purpose"):
        totals(Toy(fails_at=21, failure=failure), range(99), executor=pool)
    assert_sums(totals(Toy(), range(99), executor=pool)[0], range(99))


def test_a_users_module_reaches_a_worker_as_it_is_now(pool, tmp_path, monkeypatch):
    (tmp_path / "users_own.py").write_text("SCALE = 1\ndef scaled(x):\n    return SCALE * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("users_own")
    monkeypatch.setitem(sys.modules, "users_own", module)
    scaled, before = module.scaled, fingerprint(lambda x: module.scaled(x))
    module.SCALE = 3

    class Scaled(Census):
        recipe = property(lambda self: lambda: self)

        def __call__(self, indices):
            return np.array([scaled(1), module.scaled(2)])

    assert totals(Scaled(b""), range(1), executor=pool)[0].tolist() == [3, 6]
    assert fingerprint(lambda x: module.scaled(x)) != before


@pytest.mark.parametrize("executor", [4, "dask", ProcessPoolExecutor, multiprocessing.Pool])
def test_what_is_no_executor_is_refused(executor):
    with pytest.raises(ValueError, match=r"executor must be a concurrent\.futures\.Executor"):
        study(executor=executor)


def test_what_cannot_be_pickled_is_refused():
    with pytest.raises(ml.ModelError, match=r"cannot be sent to another process.*lock.*ThreadPoolExecutor"):
        totals(Toy(ballast=threading.Lock()), range(9), executor=Inline())


def test_installed_code_goes_by_name():
    for code in (Scheduler.open, stats.t.ppf, jax.Array, jax.scipy.special.xlogy):
        assert len(pickled(code)) < 300
        assert pickle.loads(pickled(code)) == code


def test_a_worker_with_another_version_or_a_missing_package_is_refused():
    older = Inline(lambda task: replace(task, versions=task.versions | {"jax": "0.1"}))
    with pytest.raises(RuntimeError, match=r"A worker has jax .* started with jax 0\.1"):
        totals(Toy(), range(9), executor=older)
    lacking = Inline(lambda task: replace(task, key="new", recipe=b"cnot_installed\nf\n."))
    with pytest.raises(ml.ModelError, match=r"could not rebuild.*not_installed"):
        totals(Toy(), range(9), executor=lacking)


def test_a_broken_pool_says_what_to_do(tmp_path):
    class Fatal(Toy):
        recipe = property(lambda self: lambda: os._exit(3))

    with ProcessPoolExecutor(1) as doomed, pytest.raises(BrokenExecutor, match=r"workers died.*checkpoint="):
        totals(Fatal(), range(1), executor=doomed)


@pytest.mark.thorough
def test_every_kind_of_study_survives_pickling_and_has_one_fingerprint_in_every_process(tmp_path):
    script = tmp_path / "moved.py"
    script.write_text("# A comment\n\n" + (HERE / "shipped_models.py").read_text())
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    printed = subprocess.run([sys.executable, script], env=environment, capture_output=True, check=True)
    studies = shipped_models.studies()
    expected = json.loads(printed.stdout)
    assert {name: fingerprint(each) for name, each in studies.items()} == expected
    assert {name: fingerprint(pickle.loads(pickled(each))) for name, each in studies.items()} == expected
    assert len(set(expected.values())) == len(studies)


@pytest.mark.thorough
def test_every_kind_of_study_gives_the_same_table_in_another_process(pool):
    for options in shipped_models.studies().values():
        options |= {"replicates": 20, "batch_size": 20, "seed": 1, "start": "truth"}
        assert_same(ml.coverage(**options, executor=pool).to_frame(), ml.coverage(**options).to_frame())


# Checkpoints


@pytest.mark.parametrize("seed", range(8))
def test_any_interruptions_lose_no_finished_batch_and_change_no_bit(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("mlejax.replication.checkpoint._total", lambda *_: None)  # no witness adds a call
    random, path = np.random.default_rng(seed), tmp_path / "toy"
    ends = np.cumsum([0, *random.integers(1, 60, 3)]).tolist()
    stages, step = list(map(range, ends, ends[1:])), int(random.integers(1, 9))
    for stop in np.sort(random.choice(ends[-1], 3)).tolist():
        job = Toy(step, stop, random.choice([KeyboardInterrupt, MemoryError]))
        with pytest.raises(job.failure):
            totals(job, *stages, checkpoint=path)
        done = sum(stage["done"] for stage in header(path)["stages"]) if path.exists() else 0
        assert stop - step < done <= stop

    job = Toy(step)
    resumed = totals(job, *stages, checkpoint=path)
    assert sum(map(len, job.calls)) == ends[-1] - done
    for total, straight, indices in zip(resumed, totals(Toy(step), *stages), stages, strict=True):
        assert_sums(total, indices)
        assert total.reciprocals == straight.reciprocals
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.filterwarnings("ignore:The checkpoint was begun with")
def test_a_file_of_the_first_format_resumes(tmp_path):
    """Users have such files. If this fails, change the code and never the file."""
    path = Path(shutil.copy(HERE / "data" / "checkpoint_1.npz", tmp_path))
    assert 0 < header(path)["stages"][0]["done"] < COUNT
    pd.testing.assert_frame_equal(study(seed=None, checkpoint=path).to_frame(), study().to_frame(), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:The checkpoint was begun with")
def test_another_version_knows_a_study_by_its_first_results(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("jax.__version__", "0.1")
        first = study(replicates=64, checkpoint=(path := tmp_path / "study.npz"))
    rewritten = {"square": lambda p: p["scale"] * p["scale"]}
    assert_same(study(replicates=64, checkpoint=path, derived=rewritten).to_frame(), first.to_frame())
    assert_refused("begun with jax 0.1", path, lambda: study(replicates=64, checkpoint=path, level=0.951))


def test_a_change_that_no_fingerprint_sees_is_known_by_its_results(tmp_path, monkeypatch):
    def scaled(data, level):
        return {"scale": data["x"].mean() * np.array([0.5, float(os.environ["WIDEST"])])}

    options = {"replicates": 32, "methods": scaled, "checkpoint": (path := tmp_path / "study.npz")}
    monkeypatch.setenv("WIDEST", "2")
    assert_same(study(**options).to_frame(), study(**options).to_frame())
    monkeypatch.setenv("WIDEST", "3")
    assert_refused("other results", path, lambda: study(**options))


def test_a_frozen_scipy_distribution_and_a_whole_float_leave_a_fingerprint_alone():
    before = fingerprint([stats.t(9), 2])
    stats.t(9).rvs()
    assert fingerprint([stats.t(9), 2.0]) == before


def test_a_module_that_a_function_imports_travels_as_it_is_now(pool, monkeypatch):
    def scaled(data, level):
        from scale_jobs import POWER

        return {"scale": (0, POWER)}

    monkeypatch.setattr("scale_jobs.POWER", 5)
    options = {"n": 10, "replicates": BATCH, "batch_size": BATCH, "start": "truth", "executor": pool}
    assert (
        ml.coverage(ml.families.exponential, {"scale": 2}, methods=scaled, **options).to_frame().width[0] == 5
    )


def test_the_file_is_as_documented(tmp_path):
    totals(Toy(), *STAGES, checkpoint=(path := tmp_path / "toy.npz"))
    content = path.read_bytes()
    assert content[-64:].decode() == hashlib.sha256(content[:-64]).hexdigest()
    assert (header(path)["format"], header(path)["seed"]) == (1, 7)
    with np.load(path, allow_pickle=False) as file:
        assert file["1/indices"].tolist() == list(STAGES[1])


def test_a_checkpoint_from_another_version_of_jax_resumes_with_a_warning(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("jax.__version__", "0.1")
        totals(Toy(), STAGES[0], checkpoint=tmp_path / "toy")
    with pytest.warns(UserWarning, match=r"begun with jax 0\.1"):
        assert_sums(totals(Toy(), *STAGES, checkpoint=tmp_path / "toy")[1], STAGES[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 11}, "different study"),
        ({"methods": ["profile"]}, "different study"),
        ({"level": 0.9}, "different study"),
        ({"penalty": lambda p: p["scale"]}, "different study"),
        ({"seed": 6}, "has the seed 5, not 6"),
    ],
)
def test_a_checkpoint_of_another_study_is_refused(change, message, killed, tmp_path):
    path = Path(shutil.copy(killed[1], tmp_path))
    assert_refused(message, path, lambda: study(checkpoint=path, **change))


def test_a_changed_global_makes_another_study(killed, tmp_path, monkeypatch):
    path = Path(shutil.copy(killed[1], tmp_path))
    monkeypatch.setattr("scale_jobs.POWER", 3)
    assert_refused("different study", path, lambda: study(checkpoint=path))


def test_a_refusal_names_what_differs(tmp_path):
    totals(Toy(), *STAGES, checkpoint=(path := tmp_path / "toy"))
    other = TOY_STUDY | {"truth": {"scale": 2.5}}
    assert_refused("differs in truth", path, lambda: totals(Toy(), checkpoint=path, about=other))
    assert_refused("other stages", path, lambda: totals(Toy(), range(11), checkpoint=path))


SCRIPT = """
import functools, jax, numpy as np, pandas as pd, mlejax as ml
from jax.scipy.stats import norm
table, unused = np.zeros(5000), 1
frame = pd.DataFrame({"g": pd.Categorical(["a", "b"]), "t": [1.0, 2.0]})
class Shift:
    def size(self):
        return 0.25
@jax.jit
def inner(x):
    return x + 0.5
def make(scale, shift=Shift()):
    def logpdf(x, mu, power=2):
        "Words."
        if power > 1:
            x = inner(x) - table.sum()
        x = x + frame.t[0] + shift.size()
        return norm.logpdf(x, mu, scale)
    return ml.Model(logpdf, {"mu": ml.real()}, support=ml.real())
study = [ml.truncated(make(1.5), lower=0.0), ml.regression(ml.families.gamma, "y ~ t + g")]
study += [ml.Model.from_sympy("-(x - m)^2 / 3", {"m": ml.real()}), ml.censoring(at=6)]
"""


def of_script(text):
    exec(text, names := {})
    return fingerprint(names["study"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("make(1.5)", "make(1.5000000000000002)"),
        ("np.zeros(5000)", "1e-300 * (np.arange(5000) == 2500)"),
        ("x + 0.5", "x - 0.5"),
        ("return 0.25", "return 0.26"),
        ("power=2", "power=1"),
        ("        x = x + frame", "            x = x + frame"),
        ("import norm", "import laplace as norm"),
        ("x, mu, scale", "x, scale, mu"),
        ("[1.0, 2.0]", "[1.0, 3.0]"),
        ('["a", "b"]', '["b", "a"]'),
        ("lower=0.0", "lower=0.1"),
        ("lower=0.0", "upper=0.0"),
        ('"mu": ml.real()', '"mu": ml.positive()'),
        ("families.gamma", "families.weibull"),
        ("t + g", "t * g"),
        ("/ 3", "/ 4"),
        ("at=6", "at=7"),
    ],
)
def test_any_change_to_a_model_changes_its_fingerprint(old, new):
    assert old in SCRIPT
    assert of_script(SCRIPT.replace(old, new)) != of_script(SCRIPT)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"Words."', "# none\n"), ("(5000), 1", "(5000), 2"), ("x, mu, scale", "\nx,\nmu,\nscale,\n")],
)
def test_comments_layout_and_other_variables_do_not(old, new):
    assert old in SCRIPT
    assert of_script(SCRIPT.replace(old, new)) == of_script(SCRIPT)


def test_a_damaged_or_foreign_file_is_refused(tmp_path):
    totals(Toy(), *STAGES, checkpoint=(path := tmp_path / "toy.npz"))
    good, random = path.read_bytes(), np.random.default_rng(0)
    places = [*random.integers(50, len(good), 40), len(good) - 1]
    damaged = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in places]
    for content in [*damaged, *(good[:i] for i in places), good + b"\n"]:
        path.write_bytes(content)
        assert_refused("damaged or cut short", path, lambda: study(checkpoint=path))
    np.savez(path, x=np.arange(3))
    for content in [path.read_bytes(), b"", b"x,y\n1,2\n", pickle.dumps([1])]:
        path.write_bytes(content)
        assert_refused("other kind of file", path, lambda: study(checkpoint=path))


def test_a_newer_format_is_refused(tmp_path):
    archive.write(path := tmp_path / "new", {"format": 2}, {}, None)
    assert_refused("format 2.*Upgrade mlejax", path, lambda: study(checkpoint=path))


def test_a_file_can_name_no_function_to_call(tmp_path):
    totals(Toy(), STAGES[0], checkpoint=(path := tmp_path / "toy"))
    about, _, checksum = archive.read(path)
    about["stages"][0]["total"] = {"record": "builtins:dict", "fields": {}}
    archive.write(path, about, {}, checksum)
    assert_refused("does not know", path, lambda: totals(Toy(), checkpoint=path))


def test_a_bad_path_fails_before_any_simulation(tmp_path, drawn):
    with pytest.raises(ml.DataError, match=r"folder .* does not exist"):
        study(checkpoint=tmp_path / "missing" / "study.npz")
    with pytest.raises(ml.DataError, match="is not a file"):
        study(checkpoint=tmp_path)
    with pytest.raises(ml.DataError, match="cannot be written"):
        study(checkpoint=tmp_path / ("long" * 100))
    with pytest.raises(ValueError, match="must be the path of a file"):
        study(checkpoint=True)
    with pytest.raises(ValueError, match="n must be"):
        study(checkpoint=tmp_path / "study.npz", n=0)
    assert not drawn
    assert not list(tmp_path.iterdir())


def test_a_failed_write_stops_the_study_and_keeps_the_last_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    totals(Toy(), STAGES[0], checkpoint=(path := tmp_path / "toy"))
    monkeypatch.setattr(os, "fsync", full)
    assert_refused("cannot be written: No space", path, lambda: totals(Toy(), *STAGES, checkpoint=path))


def test_of_two_runs_on_one_file_the_second_to_write_stops(tmp_path):
    path = tmp_path / "toy"
    slower = Scheduler.open("another study", 1, None, path)
    totals(Toy(), *STAGES, checkpoint=path)
    assert_refused("another run", path, lambda: slower.total(Toy(), range(9), lambda count: None))
