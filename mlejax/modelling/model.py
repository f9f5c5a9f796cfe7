"""A log-density with its parameters' domains."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.domains import Domain, Integers, Interval
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.parts import Parts, qualified
from mlejax.modelling.readers import Coding, Computed, Stack
from mlejax.modelling.signature import Signature


@dataclass(frozen=True)
class ColumnRule:
    """What a formula takes a column to be."""

    domain: Interval | Integers
    reason: str  # a sentence
    excludes_zero: bool = False


@dataclass(frozen=True)
class ByRow:
    """A parameter that a formula gives a value in each row."""

    domain: Domain
    linear: Callable[[dict[str, Any]], Any]  # from the model's parameters and data
    inverse: Callable[[Any], Any] | None  # the link's; None if it is not monotone, and so is in `linear`
    design: str | None  # the data argument that holds it, unless it is only an intercept

    def value(self, values: dict[str, Any]) -> Any:
        return self.inverse(self.linear(values)) if self.inverse else self.linear(values)


@dataclass(frozen=True)
class Mixing:
    """Which parameters belong to each component of a mixture."""

    weights: str
    components: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Observation(ABC):
    """How the response of a latent model is seen, when it is not seen exactly."""

    latent: "Model"
    outcomes: tuple[str, ...]  # the data arguments that are random
    counts: str | None  # the one that says how many observations each row stands for

    @abstractmethod
    def applied_to(self, latent: "Model") -> "Model":
        """Another latent model, seen in the same way."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A log-density, and the domain of each of its parameters.

    Args:
        logpdf: A JAX function, called by keyword with whole columns. It returns one term per
            observation, or a scalar. Its arguments that are not in `params` are data.
        params: The domain of each parameter, such as `{"mu": ml.real(), "sigma": ml.positive()}`.
        response: The data argument that is random. The default is the first.
        support: The response's domain. Data are checked against it, and with it the model can be
            simulated from its density alone.
        independent: Whether each term depends on its own row's response alone. None finds out.
        sample: `sample(key, dims, /, ...)` draws the response, given the parameters and data it names.
        start: `start(...)` returns starting values, given the data that it names.
        logcdf: The log of the distribution function, with the arguments of `logpdf`. Without it, what
            needs one integrates the density.
        logsf: The log of the survival function, likewise.
        quantile: `quantile(probability, /, ...)`, which simulates by inversion if there is no `sample`.
        mean: `mean(...)` is the response's expectation, for predictions. Without it, that is integrated.
    """

    logpdf: Callable[..., Any]
    params: Mapping[str, Domain]
    _: KW_ONLY
    response: str | None = None
    support: Domain | Integers | None = None
    independent: bool | None = None
    sample: Callable[..., Any] | None = None
    start: Callable[..., Mapping[str, Any]] | None = None
    logcdf: Callable[..., Any] | None = None
    logsf: Callable[..., Any] | None = None
    quantile: Callable[..., Any] | None = None
    mean: Callable[..., Any] | None = None
    signature: Signature = field(init=False)
    column_names: Mapping[str, str] = field(init=False)  # the column that each data argument reads
    column_rules: Mapping[str, ColumnRule] = field(init=False, default_factory=dict)
    codings: Mapping[str, Coding] = field(init=False, default_factory=dict)  # by argument
    computed: Mapping[str, Computed] = field(init=False, default_factory=dict)  # columns, by their names
    by_row: Mapping[str, ByRow] = field(init=False, default_factory=dict)  # by their coefficients' name
    observation: Observation | None = field(init=False, default=None)
    mixings: tuple[Mixing, ...] = field(init=False, default=())  # the outer mixture before any inside it
    parts: Parts | None = field(init=False, default=None)  # of a joint model
    source: Any = field(init=False, default=None)  # the formula, if the model was made from one
    trusts_sampler: bool = field(init=False, default=False)  # no user wrote it, so it needs no check

    def __post_init__(self) -> None:
        signature = Signature.of(self.logpdf, "logpdf")
        _check_params(self.params, signature)
        bound = self.logpdf.keywords if isinstance(self.logpdf, partial) else {}
        data = [name for name in signature.names if name not in self.params and name not in bound]
        response = self.response or next((name for name in data if name not in signature.optional), None)
        if response is not None and response not in data:
            raise ModelError(
                f"response={response!r} is not a data argument; logpdf has {listing(data) or 'none'}."
            )
        if self.support is not None and not isinstance(self.support, Domain | Integers):
            raise ModelError(
                f"support must be a domain such as ml.real() or ml.integers(), not {self.support!r}."
            )
        object.__setattr__(self, "signature", signature)
        object.__setattr__(self, "params", FrozenMapping(dict(self.params)))
        object.__setattr__(self, "response", response)
        object.__setattr__(self, "column_names", FrozenMapping({name: name for name in data}))

        given = [name for name in signature.names if name != response] + list(self.params)
        _check_helper(self.sample, "sample", ("key", "dims"), given)
        _check_helper(self.quantile, "quantile", ("probability",), given)
        _check_helper(self.mean, "mean", (), given)
        _check_helper(self.start, "start", (), data)

    @staticmethod
    def from_sympy(
        log_density: Any, params: Any = None, *, response: Any = None, support: Any = None, **options: Any
    ) -> "Model":
        """A model from one observation's log-density as a formula, which is rewritten to be stable.

        Args:
            log_density: A sympy expression, text such as `"a*log(x) - x/s - loggamma(a + 1)"`, or a random
                variable from `sympy.stats`. Its symbols that are not in `params` are data.
            params: The parameters' domains, by name or by Symbol. In a plain list, each takes its domain
                from its symbol's assumptions.
            response: The data symbol that is random, where that is not evident.
            support: The response's domain, if its assumptions do not give it.
            options: Any other argument of `Model`.
        """
        from mlejax.symbolic.model import symbolic_model

        return symbolic_model(log_density, True, params, response, support=support, **options)

    @staticmethod
    def from_density(
        density: Any, params: Any = None, *, response: Any = None, support: Any = None, **options: Any
    ) -> "Model":
        """Like `from_sympy`, for a formula that is the density itself."""
        from mlejax.symbolic.model import symbolic_model

        return symbolic_model(density, False, params, response, support=support, **options)

    def derivation(self, seconds: float = 5) -> Any:
        """The score, information, sufficient statistics and estimate of a formula, as sympy objects.

        Each is worked out when it is first asked for, and given up after `seconds`.
        """
        if self.source is None:
            raise ModelError(
                f"{self.name} is a JAX function, which has no derivation to show. Write it with "
                "ml.Model.from_sympy, or get its derivatives as numbers from ml.Likelihood."
            )
        return self.source.derivation(self, seconds)

    def columns(self, /, **names: str | Sequence[str]) -> "Model":
        """The same model reading other columns: `model.columns(x="time")`. A list makes a matrix of them."""
        if self.parts:
            raise ModelError("Each part of a joint model reads its own columns. Rename them before joining.")
        by_column = {column: argument for argument, column in self.column_names.items()}
        renamed, computed = dict(self.column_names), dict(self.computed)
        for name, column in names.items():
            argument = name if name in renamed else by_column.get(name)
            if argument is None:
                raise ModelError(f"The model has no data argument {name!r}.{suggestion(name, renamed)}")
            if isinstance(column, list):
                stack = Stack(tuple(column))
                column = ", ".join(map(str, column))
                computed[column] = stack
            renamed[argument] = column  # type: ignore[assignment]
        return altered(self, column_names=FrozenMapping(renamed), computed=FrozenMapping(computed))

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The data arguments that are random."""
        if self.parts:
            return tuple(
                qualified(name, each) for name, part in self.parts.models.items() for each in part.outcomes
            )
        if self.observation:
            return self.observation.outcomes
        return (self.response,) if self.response else ()

    @property
    def counts(self) -> str | None:
        """The data argument that holds a histogram's counts."""
        return self.observation.counts if self.observation else None

    @property
    def name(self) -> str:
        return getattr(self.logpdf, "__name__", type(self.logpdf).__name__)

    def __repr__(self) -> str:
        support = "" if self.support is None else f", support={self.support}"
        return f"Model({self.name}, {dict(self.params)}{support})"


def altered(model: Model, **fields: Any) -> Model:
    """A copy with other values in some fields, which are not checked."""
    model = copy.copy(model)
    for name, value in fields.items():
        object.__setattr__(model, name, value)
    return model


def _check_params(params: object, signature: Signature) -> None:
    if not isinstance(params, Mapping) or not params:
        raise ModelError('params must map each parameter to its domain, as in {"sigma": ml.positive()}.')
    for name, domain in params.items():
        if not isinstance(name, str) or (name not in signature.names and not signature.takes_any):
            raise ModelError(
                f"The parameter {name!r} is not an argument of logpdf, which takes "
                f"{listing(signature.names) or 'none'}.{suggestion(name, signature.names)}"
            )
        if isinstance(domain, Integers):
            raise ModelError(f"The parameter {name!r} must be continuous: ml.integers is for a support.")
        if not isinstance(domain, Domain):
            raise ModelError(
                f"The parameter {name!r} needs a domain such as ml.real() or ml.positive(), with the "
                f"parentheses, not {domain!r}."
            )


def _check_helper(function: Any, role: str, leading: tuple[str, ...], available: list[str]) -> None:
    if function is None:
        return
    for name in Signature.of(function, role, leading).required:
        if name not in available:
            form = ", ".join([*leading, *dict.fromkeys(available)])
            raise ModelError(
                f"{role} asks for {name!r}, which it cannot be given. It may take {role}({form})."
                f"{suggestion(name, available)}"
            )


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise ModelError(
            f"An ml.Model is needed here, not a {type(model).__name__}: "
            'ml.Model(logpdf, {"mu": ml.real(), ...}, support=ml.real()).'
        )
