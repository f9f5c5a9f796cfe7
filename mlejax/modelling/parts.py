"""The models of a joint fit, each with a data set of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlejax.errors import DataError, ModelError, listing
from mlejax.modelling.domains import Domain, Unsized

if TYPE_CHECKING:
    from mlejax.modelling.model import Model


def qualified(part: str, argument: str) -> str:
    """What the joint model calls a part's data argument."""
    return f"{part}.{argument}"


@dataclass(frozen=True)
class Parts:
    models: Mapping[str, "Model"]
    names: Mapping[str, Mapping[str, str]]  # for each part, what the joint model calls its parameters

    @property
    def params(self) -> dict[str, Domain]:
        params: dict[str, Domain] = {}
        for part, model in self.models.items():
            for own, domain in model.params.items():
                first = params.setdefault(self.names[part][own], domain)
                is_known = not (isinstance(first, Unsized) or isinstance(domain, Unsized))
                if is_known and (first, first.labels) != (domain, domain.labels):
                    kinds = (listing(each.labels) if each.labels else each for each in (first, domain))
                    raise ModelError(
                        f"The parts share {self.names[part][own]}, but it is {next(kinds)} in one and "
                        f"{next(kinds)} in {part!r}. Make those agree, or list it in separate=."
                    )
        return params

    def require_shared_bases(self) -> None:
        """Each part learns its levels and knots from its own data, so like names may hide unlike meanings."""
        bases: dict[str, str] = {}
        for part, model in self.models.items():
            for own, formula in model.by_row.items():
                basis = model.computed[model.column_names[formula.design]].basis if formula.design else ""
                if own in model.params and bases.setdefault(name := self.names[part][own], basis) != basis:
                    raise DataError(
                        f"The parts share {name}, but {part!r} gives its formula other levels, knots or "
                        "centring. Write those into the formula, as in C(g, levels=[...]) or I(x - 50), or "
                        "list it in separate=."
                    )

    def own(self, part: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the joint model's parameters and data that are this part's, under its names."""
        arguments = {argument: qualified(part, argument) for argument in self.models[part].column_names}
        return {
            own: values[name] for own, name in (arguments | dict(self.names[part])).items() if name in values
        }

    def by_part(self, data: Any, option: str = "data") -> Mapping[str, Any]:
        """Checks a mapping that may have an entry for each."""
        if data is not None and not (isinstance(data, Mapping) and set(data) <= set(self.models)):
            example = ", ".join(f"{part!r}: ..." for part in self.models)
            raise DataError(f"For a joint model, {option} must be a mapping by part: {{{example}}}.")
        return {part: (data or {}).get(part) for part in self.models}
