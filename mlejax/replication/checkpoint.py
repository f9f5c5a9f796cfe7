"""A study's totals so far, kept in a file so that a later run can take them up."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.replication import archive
from mlejax.replication.fingerprint import fingerprint
from mlejax.replication.jobs import Job, batches
from mlejax.replication.libraries import versions
from mlejax.replication.replicates import read_seed

_WITNESSES = 4  # replicates, which are run again on resuming, to know the study by its results
_PAUSE = 0.5  # seconds between writes
_PAUSE_PER_WRITE = 20  # times as long as the last took, so that a large file slows nothing


class Stage(NamedTuple):
    """How far one call of `Scheduler.total` has come."""

    indices: range
    done: int = 0
    total: Any = None
    witness: Any = None  # the total of its first few replicates


@dataclass
class Checkpoint:
    path: Path
    study: dict[str, str]  # a fingerprint of each part
    seed: int
    stages: list[Stage] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=versions)  # that began it
    checksum: bytes | None = None  # of the file as this run last saw it
    suspicion: str = ""  # from fingerprints that another version made, which may differ for the same study
    reached: int = 0  # stages that this run has asked for

    @classmethod
    def open(cls, place: Any, study: Any, seed: int | None) -> "Checkpoint":
        """No file is made until there is a result, so a study that is refused leaves none behind."""
        if not isinstance(place, str | os.PathLike):
            raise ValueError(f"checkpoint must be the path of a file, such as 'study.npz', not {place!r}.")
        path, parts = Path(os.path.realpath(os.path.expanduser(place))), _fingerprints(study)
        if not os.path.exists(path):
            archive.require_writable(path)
            return cls(path, parts, read_seed(seed))

        header, arrays, checksum = archive.read(path)
        changed = [name for name in parts | header["study"] if parts.get(name) != header["study"].get(name)]
        differences = f": it differs in {listing(changed)}" * (changed != [""])
        fault = f"is of a different study{differences}" * bool(changed)
        if fault and not _upgrades(header["versions"]):
            raise archive.refusal(path, fault)
        if seed is not None and read_seed(seed) != header["seed"]:
            cure = "Give that seed or none to resume it, or give another path."
            raise archive.refusal(path, f"has the seed {header['seed']}, not {seed}", cure)
        try:
            stages = [
                Stage(
                    range(*stage["replicates"]),
                    stage["done"],
                    *(archive.rebuilt(stage[part], arrays) for part in ("total", "witness")),
                )
                for stage in header["stages"]
            ]
        except (KeyError, TypeError) as error:
            raise archive.refusal(path, "holds results of a kind that this release does not know") from error
        return cls(path, header["study"], header["seed"], stages, header["versions"], checksum, fault)

    def next_stage(self, job: Job[Any], indices: range) -> Stage:
        if self.reached == len(self.stages):
            self.stages.append(Stage(indices))
        stage, first = self.stages[self.reached], indices[:_WITNESSES]
        if stage.indices != indices:
            raise archive.refusal(self.path, "is of a study that took its replicates in other stages")
        if not stage.done:
            witness = _total(job, first)
            if _is_same(witness, _total(job, first)):  # a user's function may have randomness of its own
                stage = self.stages[self.reached] = stage._replace(witness=witness)
        elif self.suspicion if stage.witness is None else not _is_same(_total(job, first), stage.witness):
            fault = self.suspicion or "is of a different study: its first replicates had other results"
            if upgrades := _upgrades(self.versions):
                fault += f". It was begun with {upgrades}, which may draw other data"
            raise archive.refusal(self.path, fault)
        self.reached += 1
        return stage

    @contextmanager
    def recording(self) -> Iterator[Callable[[Stage], None]]:
        """Yields a function to tell of the stage's progress, which is saved soon, and however this ends.

        A thread does the saving, since the next batch may be an hour away.
        """
        archive.require_writable(self.path)
        if upgrades := _upgrades(self.versions):
            warnings.warn(
                f"The checkpoint was begun with {upgrades}. Draws can differ between versions, so the seed "
                "alone may not repeat this study.",
                stacklevel=2,
            )
        position, has_ended = self.reached - 1, threading.Event()

        def keep_saving(saved: Stage) -> None:
            pause, is_last = _PAUSE, False
            while not is_last:
                is_last = has_ended.wait(pause)
                if (stage := self.stages[position]) is not saved:
                    saved, started = stage, time.monotonic()
                    self._save()
                    pause = max(_PAUSE, _PAUSE_PER_WRITE * (time.monotonic() - started))

        def record(stage: Stage) -> None:
            self.stages[position] = stage
            if saver.done():
                saver.result()

        with ThreadPoolExecutor(1) as thread:
            try:
                saver = thread.submit(keep_saving, self.stages[position])
                yield record
            finally:
                has_ended.set()
        saver.result()

    def _save(self) -> None:
        arrays: archive.Arrays = {}
        stages = [
            {
                "replicates": [stage.indices.start, stage.indices.stop, stage.indices.step],
                "done": stage.done,
                "total": archive.flattened(stage.total, str(number), arrays),
                "witness": archive.flattened(stage.witness, f"{number}/witness", arrays),
            }
            for number, stage in enumerate(self.stages)
        ]
        header = {"versions": self.versions, "seed": self.seed, "study": self.study, "stages": stages}
        self.checksum = archive.write(self.path, header, arrays, self.checksum)


def _fingerprints(study: Any) -> dict[str, str]:
    """A part that is None is left out, so that a later release can add an option."""
    parts = study if isinstance(study, Mapping) else {"": study}
    try:
        return {str(name): fingerprint(part) for name, part in parts.items() if part is not None}
    except RecursionError:
        raise ModelError(
            "One of the study's functions reads objects that are nested too deeply to compare with a "
            "checkpoint's. Let it read only the numbers and arrays that it needs."
        ) from None


def _total(job: Job[Any], indices: range) -> Any:
    return reduce(job.merge, map(job, batches(job, indices)))


def _is_same(first: Any, second: Any) -> bool:
    """To within what another device or batch size can change in a search for a limit."""
    ours, theirs = jax.tree.leaves(first), jax.tree.leaves(second)
    return list(map(np.shape, ours)) == list(map(np.shape, theirs)) and all(
        np.allclose(a, b, 1e-3, 1e-6 * np.max(np.abs(b), where=np.isfinite(b), initial=0), True)
        for a, b in zip(ours, theirs, strict=True)
    )


def _upgrades(then: Mapping[str, str]) -> str:
    return listing(f"{name} {version}" for name, version in then.items() if versions().get(name) != version)
