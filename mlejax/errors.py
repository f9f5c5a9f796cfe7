"""The errors and the warning that users meet, and the phrases that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class DataError(ValueError):
    """The data cannot be used. The message names the column or row, and the cure."""


class ModelError(ValueError):
    """The model, or a value given for one of its parameters, cannot be used."""


class FitWarning(UserWarning):
    """A result was returned, but cannot be trusted in the usual way."""


def listing(items: Iterable[object], most: int = 6) -> str:
    """Items as prose: "a, b and c", or "a, b and 7 more"."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def in_bytes(count: float) -> str:
    return f"{count / 1e12:,.1f} TB" if count >= 1e12 else f"{count / 1e9:.1f} GB"


def suggestion(name: object, choices: Iterable[object]) -> str:
    """A sentence offering the choice nearest to a misspelt name, or nothing."""
    by_folded = {str(choice).strip().casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def whole_number(name: str, value: object, lowest: int, highest: int) -> int:
    """An option that must be a whole number in a range. Floats such as 1e6 are welcome."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise ValueError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}.")
    return int(value)
