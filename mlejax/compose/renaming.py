"""The same model, with other names for its parameters and data arguments."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mlejax.compose.building import call, lifted, made_from
from mlejax.modelling.domains import Unsized
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.layout import Values
from mlejax.modelling.model import ByRow, Mixing, Model, altered
from mlejax.modelling.signature import Signature

_ROLES = ("logpdf", "logcdf", "logsf", "mean", "quantile", "sample")


def renamed(model: Model, names: Mapping[str, str]) -> Model:
    """`names` has a new one for every parameter and data argument. The columns that are read stay."""

    def keyed(items: Mapping[str, Any]) -> FrozenMapping[Any]:
        return FrozenMapping({names[name]: item for name, item in items.items()})

    def own(values: Values) -> Values:
        return {old: values[new] for old, new in names.items() if new in values}

    def sized(domain: Any) -> Any:
        if not isinstance(domain, Unsized):
            return domain
        return replace(domain, arguments=tuple(names[argument] for argument in domain.arguments))

    def by_row(parameter: ByRow) -> ByRow:
        design = parameter.design and names[parameter.design]
        return ByRow(
            sized(parameter.domain), lambda values: parameter.linear(own(values)), parameter.inverse, design
        )

    def entry(key: str) -> str:
        """Such as "mu[0]" or "mean:age"."""
        return names.get(key) or re.sub(r"^[^\[:]+", lambda name: names.get(name[0], name[0]), key)

    def start(columns: Values) -> Values:
        return {entry(key): value for key, value in call(model, "start", own(columns)).items()}

    optional = frozenset(names[name] for name in model.signature.optional if name in names)
    outline = altered(
        model,
        signature=Signature(tuple(names.values()), optional, False),
        response=names[model.response] if model.response else None,
        support=sized(model.support),
        column_names=keyed(model.column_names),
        column_rules=keyed(model.column_rules),
        codings=keyed({name: coding.renamed(names) for name, coding in model.codings.items()}),
        by_row=keyed({name: by_row(each) for name, each in model.by_row.items() if name in names}),
        mixings=tuple(
            Mixing(entry(mixing.weights), tuple(tuple(map(entry, each)) for each in mixing.components))
            for mixing in model.mixings
        ),
    )
    params = keyed({name: sized(domain) for name, domain in model.params.items()})
    functions = lifted(model, _ROLES, own) | {"start": model.start and start}
    return made_from([outline], model.name, params, functions)
