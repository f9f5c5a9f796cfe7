"""Pickling a study for a worker, with the user's own code as it is now."""

import io
import pkgutil
import sys
import threading
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import accumulate
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import jax

from mlejax.errors import ModelError
from mlejax.replication.fingerprint import all_steps
from mlejax.replication.libraries import home_of, installed_name, is_installed

_Cached: Any = type(cache(len))
_Jitted: Any = type(jax.jit(len))
_lock = threading.Lock()  # cloudpickle has one list of the modules that it sends by value


def pickled(value: Any) -> bytes:
    """A worker may lack the user's modules, or import them with other globals, so they go by value."""
    for by_value in (True, False):  # a module that holds a lock, say, can only be imported
        try:
            return _dumped(value, by_value, {})
        except Exception as error:
            failure = error
    raise ModelError(
        f"The study cannot be sent to another process: {failure}. One of its functions, or its data, holds "
        "such an object, as a Fit does. Let the function read only the numbers that it needs, or use a "
        "ThreadPoolExecutor or no executor."
    ) from failure


def _dumped(value: Any, by_value: bool, modules: dict[str, ModuleType]) -> bytes:
    """With the user's modules that its functions import when they are called."""
    pickler = _Pickler(file := io.BytesIO(), by_value)
    pickler.dump(_WithModules(modules, value) if modules else value)
    if by_value and pickler.imported.keys() - modules.keys():
        return _dumped(value, by_value, modules | pickler.imported)
    return file.getvalue()


class _WithModules(NamedTuple):
    modules: dict[str, ModuleType]
    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _install, tuple(self)


def _install(modules: dict[str, ModuleType], value: Any) -> Any:
    sys.modules.update(modules)
    return value


def _imports(function: FunctionType) -> Iterator[tuple[str, ModuleType]]:
    for step in all_steps(function.__code__):
        for name in (
            accumulate(step.argval.split("."), "{}.{}".format) if step.opname == "IMPORT_NAME" else ()
        ):
            if (module := sys.modules.get(name)) and name != "__main__" and not is_installed(module):
                yield name, module


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, by_value: bool) -> None:
        super().__init__(file)
        self.by_value = by_value
        self.registered: list[ModuleType] = []
        self.imported: dict[str, ModuleType] = {}

    def dump(self, value: Any) -> None:
        with _lock:
            try:
                super().dump(value)
            finally:
                for module in self.registered:
                    cloudpickle.unregister_pickle_by_value(module)

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would copy what is not found under its own name, such as jax.Array or a custom_jvp.
        if callable(value) and value is not pkgutil.resolve_name and (name := installed_name(value)):
            return pkgutil.resolve_name, (name,)
        if isinstance(value, MethodType) and installed_name(value.__self__):  # such as a class's method
            if getattr(value.__self__, value.__name__, None) == value:
                return getattr, (value.__self__, value.__name__)
        elif isinstance(value, FunctionType | type | ModuleType):
            self._register(value if isinstance(value, ModuleType) else home_of(value))
            self.imported.update(_imports(value) if isinstance(value, FunctionType) else ())
        elif isinstance(value, _Cached):  # which would go by a name that a worker's __main__ lacks
            return cache, (value.__wrapped__,)
        elif type(value) is cached_property:  # which holds a lock before Python 3.12
            return cached_property, (value.func,), {"attrname": value.attrname}
        elif isinstance(value, _Jitted):  # which would lose its name and signature
            make, arguments, state = value.__reduce_ex__(self.proto)[:3]
            return make, arguments, (state, vars(value)), None, None, _restore
        return super().reducer_override(value)

    def _register(self, module: ModuleType | None) -> None:
        if not self.by_value or module is None or is_installed(module):
            return
        name = module.__name__
        if sys.modules.get(name) is module and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.registered.append(module)


def _restore(jitted: Any, saved: tuple[Any, dict[str, Any]]) -> None:
    state, attributes = saved
    jitted.__setstate__(state)
    vars(jitted).update(attributes)
