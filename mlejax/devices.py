"""Where computations run, and how arrays get there and back."""

import gc
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")

_ALIGNMENT = 64  # bytes; on a CPU, JAX uses such an array where it lies
_LARGE = 2**22  # bytes
_MOST_PASSED = 2048  # numbers that are quicker to hand to each call than to place once


def platform() -> str:
    """Where computations go, which `jax.default_device` can change."""
    device = jax.default_device.value
    return getattr(device, "platform", device) or jax.default_backend()


def devices() -> list[Any]:
    """Those to share work between, each as a value for `jax.default_device`."""
    if (chosen := jax.default_device.value) is not None:
        return [chosen]
    return [None, *jax.local_devices()[1:]]  # naming the first would compile again what has run on it


def placed(tree: T) -> T:
    """Arrays that many calls of compiled code will take, and that nothing will change."""
    if platform() != "cpu":
        return jax.device_put(tree)

    def place(array: Any) -> Any:
        if not isinstance(array, np.ndarray) or array.size <= _MOST_PASSED:
            return array
        is_usable = array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT == 0
        return jax.device_put(array if is_usable else aligned_copy(array, array.dtype))

    return jax.tree.map(place, tree)


def fetched(tree: T) -> T:
    """As NumPy arrays. `device_get` overlaps its transfers, which on a CPU only adds to their cost."""
    return jax.tree.map(np.asarray, tree) if platform() == "cpu" else jax.device_get(tree)


def aligned_copy(values: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """One that `placed` need not copy again."""
    size = values.size * np.dtype(dtype).itemsize
    if size > _LARGE:
        gc.collect(0)  # until a collection, JAX holds on to the data of a fit that is gone
    room = np.empty(size + _ALIGNMENT, np.uint8)
    copy = np.ndarray(values.shape, dtype, room, offset=-room.ctypes.data % _ALIGNMENT)
    copy[...] = values
    return copy
