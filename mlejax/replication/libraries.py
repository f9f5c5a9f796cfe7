"""Telling installed code, which a name identifies, from a user's own, which may change at any time."""

import sys
import sysconfig
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def versions() -> dict[str, str]:
    """Of what decides the draws, and the bytecode of users' functions."""
    packages = {name: sys.modules[name].__version__ for name in ("mlejax", "jax")}
    return packages | {"Python": "{}.{}".format(*sys.version_info)}


def is_installed(module: ModuleType | None) -> bool:
    if module is None or module.__name__ in ("__main__", "__mp_main__"):
        return False
    package, file = module.__name__.partition(".")[0], vars(module).get("__file__")
    if package == "mlejax":
        return True
    if file is None:
        home = sys.modules.get(package)
        return package in sys.builtin_module_names or (home is not module and is_installed(home))
    path = Path(file)
    return path.is_relative_to(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(
        path.parts
    )


def home_of(value: Any) -> ModuleType | None:
    """The module in which a function, a class or an object's class says that it was defined."""
    name = getattr(value, "__module__", None)
    return sys.modules.get(name) if isinstance(name, str) else None


def installed_name(value: Any) -> str | None:
    """As "module:name", if the value is a global of an installed module, such as `scipy.stats.t`."""
    module = home_of(value)
    if module is None or not is_installed(module):
        return None
    name = getattr(value, "__qualname__", None)
    with suppress(AttributeError):
        if isinstance(name, str) and attrgetter(name)(module) is value:
            return f"{module.__name__}:{name}"
    names = [name for name, item in list(vars(module).items()) if item is value]
    return f"{module.__name__}:{names[0]}" if names else None
