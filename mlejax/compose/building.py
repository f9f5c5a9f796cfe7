"""What every model that is made from models needs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec

from mlejax.errors import ModelError
from mlejax.modelling.domains import Domain, Integers, Interval, Unsized
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model, altered, require_model
from mlejax.modelling.signature import Signature

P = ParamSpec("P")

_LEADING = {
    "logpdf": (),
    "logcdf": (),
    "logsf": (),
    "mean": (),
    "start": (),
    "quantile": ("probability",),
    "sample": ("key", "dims"),
}
_BY_ARGUMENT = ("column_names", "column_rules", "codings", "computed")


def call(model: Model, role: str, *arguments: Any) -> Any:
    """One of a model's functions, such as "logcdf". The last argument holds at least the values it names."""
    *leading, values = arguments
    function = getattr(model, role)
    signature = Signature.of(function, role, _LEADING[role])
    given = signature.select(
        {name: values[name] for name in (*model.column_names, *model.params) if name in values}
    )
    return function(*leading, **given) if leading else signature.call(function, given)


def lifted(model: Model, roles: Sequence[str], own: Callable[[Values], Values]) -> dict[str, Any]:
    """The functions that a model has in these roles, for values that `own` turns into the model's."""

    def lift(role: str) -> Callable[..., Any]:
        return lambda *given: call(model, role, *given[:-1], own(given[-1]))

    return {role: lift(role) for role in roles if getattr(model, role)}


def made_from(
    parts: Sequence[Model],
    name: str,
    params: Mapping[str, Domain],
    functions: Mapping[str, Callable[..., Any] | None],
    reaches: Sequence[Any] = (),
    **fields: Any,
) -> Model:
    """A model like the first of its parts, which reads the columns of them all.

    Args:
        parts: The models whose functions the new ones call.
        name: What a fit's heading calls it.
        params: Its parameters.
        functions: By role, as in `call`: `sample` is given a key, the dimensions and a mapping of values.
            The model lacks any that is left out.
        reaches: Any other functions of the user's that they call.
        fields: Other fields of `Model`. Those that map arguments or columns add to the parts' own.
    """
    for field in _BY_ARGUMENT:
        merged = {key: item for part in parts[::-1] for key, item in getattr(part, field).items()}
        fields[field] = FrozenMapping({**getattr(parts[0], field), **merged, **fields.get(field, {})})
    for formula, column in (pair for part in parts for pair in part.computed.items()):
        if column.basis != fields["computed"][formula].basis:
            raise ModelError(
                f"{name} has the formula {formula} twice, with different values of a variable, or knots, in "
                "each. Write the values into the text."
            )
    columns = fields["column_names"]
    if clash := next((argument for argument in columns if argument in params), None):
        raise ModelError(f"{clash!r} would be both a parameter and a data argument of {name}. Rename one.")
    response, codings = columns.get(parts[0].response), fields["codings"]
    if response in fields["computed"] and any(coding.is_an_end for coding in codings.values()):
        raise ModelError(
            f"The response is {response}, but the column of its upper ends or limits would not be "
            "transformed with it. Make a column of each, or use a model of the response as it is, such as "
            "the lognormal."
        )
    needed = {argument for part in parts for argument in part.signature.required}
    optional = {argument for part in parts for argument in part.signature.optional} - needed
    signature = Signature((*columns, *params), frozenset(optional), False)
    reached = [*reaches, *(getattr(part, role) for part in parts for role in _LEADING if role != "start")]

    def visible(role: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def by_keyword(reached: list[Any], /, *leading: Any, **values: Any) -> Any:
            return function(*leading, values)

        # As arguments of a partial, users' functions stay in sight of the check for changed globals.
        wrapped = partial(by_keyword, reached)
        vars(wrapped).update(signature=signature, __name__=name if role == "logpdf" else f"{name}.{role}")
        return wrapped

    fields |= {role: (function := functions.get(role)) and visible(role, function) for role in _LEADING}
    independent = [part.independent for part in parts]
    defaults = {
        "independent": False if False in independent else all(independent) or None,
        "trusts_sampler": all(part.trusts_sampler for part in parts),
        "observation": None,
        "source": None,
    }
    return altered(parts[0], params=FrozenMapping(params), signature=signature, **defaults | fields)


def require_single(model: Model) -> None:
    require_model(model)
    if model.parts:
        raise ModelError("A joint model has several data sets. Build each part's model first, and join last.")


def latent_of(model: Model) -> Model:
    """The model of the response as it was before it was censored or binned."""
    if model.observation is None:
        return model
    latent = model.observation.latent
    return altered(
        latent,
        params=model.params,
        support=model.support,
        computed=model.computed,
        column_names=FrozenMapping({name: model.column_names[name] for name in latent.column_names}),
        codings=FrozenMapping({name: model.codings[name] for name in latent.codings}),
    )


def observed_like(model: Model, latent: Model) -> Model:
    """`latent`, censored or binned as `model` is."""
    if model.observation is None:
        return latent
    own = model.column_names.keys() - model.observation.latent.column_names.keys()
    return model.observation.applied_to(latent).columns(**{name: model.column_names[name] for name in own})


def beneath_observation(
    make: Callable[Concatenate[Model, P], Model],
) -> Callable[Concatenate[Model, P], Model]:
    """Censoring happens last, whichever way round a user nests it."""

    @wraps(make)
    def made(model: Model, *arguments: P.args, **options: P.kwargs) -> Model:
        require_single(model)
        return observed_like(model, make(latent_of(model), *arguments, **options))

    return made


def scalar_support(model: Model, who: str) -> Interval | Integers | None:
    """The support, if any, of a model that must have one number of response in each independent row."""
    if model.response is None:
        raise ModelError(f"{who} needs a response, but logpdf has no data argument. Give it one.")
    if model.independent is False:
        raise ModelError(f"{who} needs independent rows, but the model says that they are not.")
    support = model.support
    if (
        support is None
        or isinstance(support, Integers)
        or (isinstance(support, Interval) and not support.shape)
    ):
        return support
    kind = "categories or a vector" if isinstance(support, Unsized) else support
    raise ModelError(f"{who} needs a response of one number in each row, but this one is {kind}.")


def with_response(model: Model, values: Values, response: Any) -> Values:
    assert model.response
    return values | {model.response: response}
