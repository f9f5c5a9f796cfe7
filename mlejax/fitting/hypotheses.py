from typing import Any


def lr_test(null: Any, alternative: Any) -> Any:
    raise NotImplementedError


def test_hypothesis(fit: Any, hypothesis: Any, method: str | None) -> Any:
    raise NotImplementedError
