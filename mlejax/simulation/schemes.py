from typing import Any


def censoring(at: Any = None, *, visits: Any = None) -> Any:
    raise NotImplementedError
