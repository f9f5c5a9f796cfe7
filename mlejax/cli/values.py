"""Options' text as numbers, names and domains."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling import domains

_DOMAINS: dict[str, Callable[..., Any]] = {
    name: getattr(domains, name)
    for name in ("real", "positive", "unit", "interval", "integers", "ordered", "simplex", "covariance")
}


def items(texts: Iterable[str] | None) -> list[str]:
    """An option may be repeated, or hold a list with commas."""
    return [item.strip() for text in texts or () for item in text.split(",")]


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} needs a number, or several with commas, not {text!r}.") from None


def number_or_column(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def choice(option: str, text: str, choices: Collection[str]) -> str:
    """Whatever its letter case, hyphens and spaces."""

    def bare(name: str) -> str:
        return re.sub(r"[-_\s]", "", name).casefold()

    if found := [each for each in choices if bare(each) == bare(text)]:
        return found[0]
    offer = suggestion(text, choices)
    raise ValueError(f"{option} cannot be {text!r}.{offer} The choices are {listing(choices, 50)}.")


def named_values(option: str, texts: Iterable[str] | None) -> dict[str, Any]:
    """From "mu=1", "mu=1,sd=2" and, for a vector, "mu=1,2"."""
    values: dict[str, Any] = {}
    for text in texts or ():
        for pair in re.split(r"(?<=[\d.]),\s*(?=[^\W\d][^=,()]*=[^()]*$)", text):
            name, _, value = (part.strip() for part in pair.rpartition("="))
            if not name:
                raise ValueError(f"{option} needs NAME=VALUE, as in mu=1.5, not {pair!r}.")
            if name in values:
                raise ValueError(f"{option} gives {name!r} twice.")
            found = numbers(f"{option} {name}", value)
            values[name] = found if len(found) > 1 else found[0]
    return values


def named_domains(texts: Iterable[str] | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for text in texts or ():
        for pair in re.split(r",\s*(?=\w+\s*[:=])", text):
            name, *rest = (part.strip() for part in re.split("[:=]", pair, maxsplit=1))
            if name in found:
                raise ValueError(f"--param gives {name!r} twice.")
            if not rest:
                raise ValueError(f"--param needs NAME:DOMAIN, as in mu:real or sigma:positive, not {pair!r}.")
            found[name] = domain("--param", rest[0])
    return found


def domain(option: str, text: str) -> Any:
    """From "positive", "0,5" or, as in Python, "integers(1)"."""
    if "," in text and "(" not in text:
        text = f"interval({text})"
    name, _, inside = text.strip().removesuffix(")").partition("(")
    make = _DOMAINS[choice(option, name, _DOMAINS)]
    ends = inside.replace("None,", "-inf,").replace("None", "inf")
    given = numbers(option, ends) if ends.strip() else []
    try:
        return make(*(int(each) if each.is_integer() else each for each in given))
    except TypeError:
        raise ModelError(
            f"{option} {text!r} has the wrong count of numbers. Write it as interval(0,5) or ordered(2)."
        ) from None
