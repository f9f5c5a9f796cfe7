from typing import Any


def compare(*fits: Any, **named: Any) -> Any:
    raise NotImplementedError
