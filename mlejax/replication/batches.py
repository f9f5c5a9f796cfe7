"""A kernel mapped over many items, in vectorised blocks that suit the device."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.devices import devices, fetched, platform
from mlejax.solving.solution import join, select

T = TypeVar("T")
U = TypeVar("U")

LANES = "lanes"  # the name of the vectorised axis, where a plan has more than one

# Batches already fill the cores, so splitting each loop across them only adds waiting. Without the tree
# rewriter, and with the vector library kept to matrix products, XLA fuses each sum with the arithmetic that
# feeds it.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
}
_OLDER_EMITTERS = {"xla_cpu_use_fusion_emitters": False}  # as fast, in half the compile time; gone in 0.12


@dataclass(frozen=True)
class Plan:
    lanes: int  # items that are vectorised together
    blocks: int  # of lanes, in one call

    @property
    def capacity(self) -> int:
        return self.lanes * self.blocks

    def narrowed(self, lanes: int) -> "Plan":
        """With no more lanes than these, and as many items in a call."""
        return self if self.lanes <= lanes else Plan(lanes, self.capacity // lanes)

    @classmethod
    def for_replicates(cls, numbers: int, parameters: int, batch_size: int | None = None) -> "Plan":
        """For data sets of this many numbers. A block fits a CPU's cache, or keeps a GPU busy."""
        numbers += 4 * parameters**2
        on_cpu = platform() == "cpu"
        lanes = min(2**15 // numbers, 128) if on_cpu else min(2**22 // numbers, 2**15)
        lanes = 1 << (max(lanes, 1).bit_length() - 1)
        blocks = max(1, min(32, 2**20 // numbers)) if on_cpu else max(1, min(4, 2**26 // numbers))
        if batch_size is not None:
            lanes = min(lanes, batch_size)
            blocks = min(blocks, batch_size // lanes)
        return cls(lanes, blocks)


def over_items(
    kernel: Callable[..., Any],
    settings: tuple[Hashable, ...],
    plan: Plan,
    shared: tuple[Any, ...],
    *items: Any,
) -> Any:
    """`kernel(*settings, *shared, *item)` for each item, as NumPy arrays. All counts share a compilation."""
    count = len(jax.tree.leaves(items)[0])
    parts = []
    for first in range(0, count, plan.capacity):
        used = min(plan.capacity, count - first)
        # Spare lanes repeat real items, so that they finish no later.
        positions = (
            slice(first, first + used) if used == plan.capacity else first + np.arange(plan.capacity) % used
        )
        results = run_batch(kernel, settings, plan, shared, used, *select(items, positions))
        parts.append(select(fetched(results), slice(used)))
    return parts[0] if len(parts) == 1 else join(parts)


def run_batch(
    kernel: Callable[..., Any],
    settings: tuple[Hashable, ...],
    plan: Plan,
    shared: tuple[Any, ...],
    used: int,
    *items: Any,
) -> Any:
    """One call on `plan.capacity` items, of which `used` matter. Results stay on the device."""
    return _compiled(platform())(kernel, settings, plan, shared, np.int32(-(-used // plan.lanes)), items)


@cache
def _compiled(platform: str) -> Callable[..., Any]:
    choices = [_CPU_OPTIONS | _OLDER_EMITTERS, _CPU_OPTIONS] if platform == "cpu" else []
    options = next(filter(_accepts, choices), None)
    return jax.jit(_run_blocks, static_argnums=(0, 1, 2), compiler_options=options)


def _accepts(options: dict[str, Any]) -> bool:
    """XLA renames its options from time to time, and these only add speed."""
    try:
        jax.jit(lambda x: x, compiler_options=options).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _run_blocks(
    kernel: Callable[..., Any],
    settings: tuple[Hashable, ...],
    plan: Plan,
    shared: tuple[Any, ...],
    blocks: jax.Array,
    items: Any,
) -> Any:
    @jax.jit  # traced once, for its shapes and for the loop
    def run_block(block: Any) -> Any:
        if plan.lanes == 1:  # a vmap of one is slower, to compile and to run
            return select(kernel(*settings, *shared, *select(block, 0)), None)
        return jax.vmap(lambda item: kernel(*settings, *shared, *item), axis_name=LANES)(block)

    def block_at(index: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, index * plan.lanes, plan.lanes), items
        )

    def store(index: jax.Array, results: Any) -> Any:
        def write(leaf: jax.Array, part: jax.Array) -> jax.Array:
            return jax.lax.dynamic_update_slice_in_dim(leaf, part, index * plan.lanes, 0)

        return jax.tree.map(write, results, run_block(block_at(index)))

    shapes = run_block.eval_shape(block_at(0))
    blank = jax.tree.map(lambda leaf: jnp.zeros((plan.capacity, *leaf.shape[1:]), leaf.dtype), shapes)
    return jax.lax.fori_loop(0, blocks, store, blank)


def in_parallel(
    function: Callable[[T], U], tasks: Iterable[T], pool: ThreadPoolExecutor | None = None
) -> Iterator[U]:
    """Results in order, from threads that fill the cores, with the devices taking tasks in turn.

    Only a few tasks are under way, so memory is bounded. A user's `pool` is left running.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    own = devices()  # the default is a setting of this thread alone
    # The spare thread keeps a core busy while another is in Python.
    workers = max(len(own), cores + 1 if platform() == "cpu" else min(cores, 4 * len(own)))

    def work(task: T, device: Any) -> U:
        with jax.default_device(device):
            return function(task)

    pending: deque[Future[U]] = deque()
    with nullcontext(pool) if pool else ThreadPoolExecutor(workers) as threads:
        try:
            for task, device in zip(tasks, cycle(own)):
                pending.append(threads.submit(work, task, device))
                if len(pending) > 2 * threads._max_workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
