"""The study and the toy jobs of test_scale.py. As a script, it runs the study twice, and stalls."""

import json
import os
import sys
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

import mlejax as ml
from mlejax.replication.replicates import Replicates
from mlejax.replication.scheduler import Scheduler

COUNT, HALF, BATCH = 3200, 1600, 32
POWER = 2
TOY_STUDY = {"model": ml.families.exponential, "truth": {"scale": 2.0}, "data": {"x": np.arange(3.0)}}


def study(**options):
    settings = {"n": 10, "replicates": COUNT, "start": "truth", "seed": 5, "batch_size": BATCH}
    derived = {"square": lambda p: p["scale"] ** POWER}
    return ml.coverage(ml.families.exponential, {"scale": 2.0}, **settings | {"derived": derived} | options)


class Sums(NamedTuple):
    count: np.integer
    reciprocals: np.ndarray  # whose rounding depends on the order of adding
    indices: np.ndarray
    absent: None
    others: dict


@dataclass(frozen=True)
class Toy:
    step: int = 4
    fails_at: int | None = None
    failure: type = KeyboardInterrupt
    ballast: bytes = b""
    calls: list = field(default_factory=list)

    @property
    def recipe(self):
        return lambda: self

    def __call__(self, indices):
        if self.fails_at in indices:
            raise self.failure("on purpose")
        self.calls.append(indices)
        i = np.array(indices)
        return Sums(np.int64(len(i)), (1 / (i + 1.0)).sum(keepdims=True), i, None, {"last": [(i[-1:], 1.5)]})

    def merge(self, earlier, later):
        indices = np.concatenate([earlier.indices, later.indices])
        return Sums(earlier[0] + later[0], earlier[1] + later[1], indices, None, later.others)


@dataclass(frozen=True)
class Census:
    """Its results are the process that ran each batch, and a number drawn when it was built there."""

    ballast: bytes
    build: int = 0
    step: int = 1

    @property
    def recipe(self):
        return lambda: Census(self.ballast, int.from_bytes(os.urandom(7)))

    def __call__(self, indices):
        return np.array([[os.getpid(), self.build]])

    def merge(self, earlier, later):
        return np.vstack([earlier, later])


def totals(job, *stages, about=TOY_STUDY, seed=7, executor=None, checkpoint=None):
    scheduler = Scheduler.open(about, seed, executor, checkpoint)
    return [scheduler.total(job, indices, lambda count: None) for indices in stages]


def main(checkpoint):
    from mlejax.replication import batches

    run_batch, draw, places = batches.run_batch, Replicates.draw, {}

    def watched(kernel, *arguments):
        results = run_batch(kernel, *arguments)
        places.setdefault(kernel.__name__, set()).add(jax.tree.leaves(results)[0].device.id)
        return results

    def stalling(self, indices):
        if indices.start >= HALF:
            threading.Event().wait(600)
            os._exit(1)
        return draw(self, indices)

    batches.run_batch = watched
    table = study().to_frame().to_dict("list")
    shared = sorted(places.pop("_solve"))
    with jax.default_device(jax.devices()[0]):
        chosen = set(batches.in_parallel(lambda x: jax.device_put(x).device.id, range(6)))
    print(json.dumps({"table": table, "shared": shared, "chosen": sorted(chosen)}), flush=True)
    Replicates.draw = stalling
    study(checkpoint=checkpoint)


if __name__ == "__main__":
    main(sys.argv[1])
