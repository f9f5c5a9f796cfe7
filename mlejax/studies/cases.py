"""What a study's `truth` and `generator` say: how the data are drawn, and what the intervals aim at."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlejax.compose.building import latent_of, observed_like
from mlejax.errors import DataError, ModelError, listing, suggestion
from mlejax.modelling.data import Data, bind, table_for
from mlejax.modelling.domains import Interval
from mlejax.modelling.layout import Values, read_all_values, read_values
from mlejax.modelling.model import Model
from mlejax.modelling.readers import Stack
from mlejax.replication.replicates import read_designs
from mlejax.simulation.schemes import CensoringScheme
from mlejax.simulation.source import OtherModel

_FORMS = "a model, (model, params), or either with a censoring scheme, as in (model, params, scheme)"


class Case(NamedTuple):
    """One point of a grid of true values."""

    truth: Values  # of the fitted model; NaN where its pseudo-true value is meant
    drawn: Values | None = None  # of another model, if one draws the data
    derived: Mapping[str, Any] = {}  # targets that were given for derived quantities


@dataclass(frozen=True)
class Grid:
    """Each design is crossed with each case."""

    model: Model  # with its sizes settled
    fixed: Values
    designs: list[Data]
    cases: list[Case]
    censoring: Any
    other: tuple[Model, Data] | None = None  # the model that draws the data, and its covariates
    is_listed: bool = False  # the cases came as a list
    has_targets: bool = False  # a truth was given beside the other model's own parameters

    @classmethod
    def of(
        cls,
        model: Model,
        truth: Any,
        n: Any,
        data: Any,
        generator: Any,
        fixed: Any = None,
        sampling_weights: Any = None,
        derived: Collection[str] = (),
        role: str = "truth",
    ) -> "Grid":
        other, params, censoring = split_generator(generator)
        truths, is_listed = _listed(truth, role), isinstance(truth, Sequence) or isinstance(params, Sequence)
        if other is None:
            model, designs = read_designs(model, n, data, truths[0], sampling_weights, censoring)
            held = read_values(model.params, fixed, "fixed")
            cases = [Case(read_all_values(model.params, each, role, held)) for each in truths]
            return cls(model, held, designs, cases, censoring, None, is_listed)

        if params is None and truth is None:
            raise ModelError(
                f"{role} must give the generator's parameters, {listing(other.params, 12)}. Or give them "
                "beside it, as generator=(model, params)."
            )
        truths = [{} if each is None else each for each in truths]
        drawn = truths if params is None else _listed(params, "The generator's params")
        if len(truths) != len(drawn) and 1 not in (len(truths), len(drawn)):
            raise ModelError(f"{role} has {len(truths)} cases, but the generator has {len(drawn)}.")
        other = _drawing(model, other)
        table = data.table if isinstance(data, Data) else table_for(model, data, with_response=False)
        other, covariates = bind(other, table, with_response=False, values=drawn[0])
        rows = covariates.rows if n is None else n
        model, designs = read_designs(
            model, rows, data, {**drawn[0], **truths[0]}, sampling_weights, censoring
        )
        if any(covariates.rows not in (None, design.rows) for design in designs):
            raise DataError(
                f"The generator's covariates have {covariates.rows} rows, which sets the sample size. "
                "Leave n out."
            )
        cases = [
            _case(model, other, truths[k % len(truths)], params and drawn[k % len(drawn)], derived, role)
            for k in range(max(len(truths), len(drawn)))
        ]
        held = read_values(model.params, fixed, "fixed")
        has_targets = params is not None and any(map(len, truths))
        return cls(model, held, designs, cases, censoring, (other, covariates), is_listed, has_targets)

    def generator(self, design: Data, case: Case) -> Any:
        """As `make_source` takes it."""
        if self.other is None or case.drawn is None:
            return self.censoring
        model, covariates = self.other
        return OtherModel(model, replace(covariates, rows=design.rows), case.drawn, self.censoring)

    @property
    def labels(self) -> list[dict[str, float]]:
        """For each case, the true values that differ between cases, by name."""
        each = [_by_entry(self.model, case.truth) for case in self.cases]
        if self.other:
            each = [own | _by_entry(self.other[0], c.drawn) for own, c in zip(each, self.cases, strict=True)]
        names = [name for name in each[0] if len(np.unique([own[name] for own in each])) > 1]
        return [{name: own[name] for name in names} for own in each]


def split_generator(generator: Any) -> tuple[Model | None, Any, Any]:
    """The other model, its parameters and the censoring scheme, each of which may be None."""
    if isinstance(generator, Model):
        return generator, None, None
    if not isinstance(generator, tuple | list):
        return None, None, generator
    model, *rest = generator or [None]
    censoring = rest.pop() if rest and isinstance(rest[-1], CensoringScheme) else None
    if not isinstance(model, Model) or len(rest) > 1:
        raise ModelError(f"generator must be {_FORMS}.")
    return model, rest[0] if rest else None, censoring


def _listed(given: Any, role: str) -> list[Any]:
    cases = list(given) if isinstance(given, list | tuple) else [given]
    if not cases or not all(hasattr(case, "items") for case in cases if given is not None):
        raise ModelError(f"{role} must map names to values, or be a list of such mappings, not {given!r}.")
    return cases


def _drawing(model: Model, other: Model) -> Model:
    """The model whose draws stand for the fitted model's response."""
    if model.parts or other.parts:
        raise ModelError("A joint model can neither be a generator nor be fitted to another model's draws.")
    if model.response is None or other.response is None:
        raise ModelError("Both the model and the generator must take the response as an argument of logpdf.")
    if other.observation and type(other.observation) is not type(model.observation):
        raise ModelError(
            f"The generator censors or bins its data, but {model.name} would not read that. Give the "
            "generator without it, or censor or bin the fitted model likewise."
        )
    names = [each.column_names[str(each.response)] for each in (model, other)]
    for each, name in zip((model, other), names, strict=True):
        if names[0] != names[1] and name in each.computed and not isinstance(each.computed[name], Stack):
            raise ModelError(
                f"The model's response is {names[0]} and the generator's is {names[1]}, but draws are not "
                f"transformed. Write both models for {name}, or both for a plain column."
            )
    if not model.counts:
        return latent_of(other)
    return other if other.counts else observed_like(model, other.columns(**{other.response: names[0]}))


def _case(model: Model, other: Model, truth: Any, params: Any, derived: Collection[str], role: str) -> Case:
    targets = {name: value for name, value in truth.items() if name in derived}
    is_read = _names(other) if params is None else []
    truth = {name: value for name, value in truth.items() if name not in targets or name in is_read}
    if params is not None:
        drawn = read_all_values(other.params, params, "The generator's params")
        return Case(read_values(model.params, truth, role), drawn, targets)

    known, fitted = _names(other), _names(model)
    if strays := [name for name in truth if name not in known and name not in fitted]:
        raise ModelError(
            f"{role} names {strays[0]!r}, but the generator's parameters are {listing(other.params, 12)}, "
            f"and the model's are {listing(model.params, 12)}.{suggestion(strays[0], known + fitted)}"
        )
    own = {name: value for name, value in truth.items() if name in known}
    drawn = read_all_values(other.params, own, f"With generator={other.name}, {role}")
    rest = {name: value for name, value in truth.items() if name not in known}
    return Case(read_values(model.params, _shared(model, other, drawn) | rest, role), drawn, targets)


def _shared(model: Model, other: Model, drawn: Values) -> Values:
    """The generator's values that the fitted model has names for. Coefficients are matched one by one."""
    shared, entries = dict[str, Any](), _by_entry(other, drawn)
    for name, domain in model.params.items():
        if domain.labels and isinstance(domain, Interval):
            shared |= {label: entries[label] for label in domain.entries(name).values() if label in entries}
        elif name in drawn and (domain.shape, domain.labels) == (
            drawn[name].shape,
            other.params[name].labels,
        ):
            shared[name] = drawn[name]
    return shared


def _names(model: Model) -> list[str]:
    entries = (label for name, domain in model.params.items() for label in domain.entries(name).values())
    return [*model.params, *entries]


def _by_entry(model: Model, values: Any) -> dict[str, float]:
    return {
        label: float(values[name][index])
        for name, domain in model.params.items()
        for index, label in domain.entries(name).items()
    }
