"""The result of fitting one model to each of many groups."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mlejax.display.report import Printable, Report, figures, percent
from mlejax.errors import DataError, FitWarning, listing
from mlejax.fitting.derived import name_of
from mlejax.fitting.diagnosis import diagnose
from mlejax.fitting.fit import fit_request
from mlejax.fitting.grouping import Grouping
from mlejax.fitting.intervals import ending_names
from mlejax.fitting.request import Request
from mlejax.fitting.result import Fit
from mlejax.inference.intervals import METHODS, Inference, read_method
from mlejax.inference.profile_search import Ending
from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.inference.wald import critical_value, wald_limits
from mlejax.modelling.frozen import FrozenMapping, frozen
from mlejax.modelling.layout import named_values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import observations
from mlejax.replication.batches import in_parallel
from mlejax.replication.stacks import Groups
from mlejax.solving.solution import Outcome, Status, select

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 12
_NO_MAXIMUM = "No maximum was found, so the values shown are not estimates. The group's own fit says more."


@dataclass(frozen=True, eq=False)
class Part:
    """The fits of some groups, which share a problem."""

    numbers: np.ndarray
    inference: Inference

    def __getitem__(self, positions: Any) -> "Part":
        fitter, solution = self.inference.fitter[positions], select(self.inference.solution, positions)
        return Part(self.numbers[positions], replace(self.inference, fitter=fitter, solution=solution))

    def changed(self, **fields: Any) -> "Part":
        return Part(self.numbers, replace(self.inference, **fields))

    def renumbered(self) -> "Part":
        """With its own responses first, where a profile and the checks of a single fit look for them."""
        fitter = self.inference.fitter
        responses = np.asarray(fitter.responses)[np.resize(fitter.rows, len(fitter.responses))]
        rows = np.arange(len(fitter.rows))
        return self.changed(fitter=replace(fitter, responses=jax.device_put(responses), rows=rows))


@dataclass(frozen=True, repr=False, eq=False)
class GroupFits(Printable):
    """Made by `ml.fit_groups`. Arrays have a row for each group, in the order of their sorted labels.

    Iterating gives the groups' keys, and `result[key]` one group's full `Fit`.
    """

    _grouping: Grouping
    _groups: Groups
    _request: Request
    _parts: tuple[Part, ...]
    _unfitted: Mapping[int, str]  # why, for each group that is in no part
    _cautions: tuple[str, ...]  # about the model itself
    _derived: str | None = None  # the name of the quantity that is shown in place of the parameters

    def __len__(self) -> int:
        return len(self._groups.sizes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._grouping.keys)

    def __contains__(self, key: Any) -> bool:
        try:
            self._grouping.number_of(key)
        except KeyError:
            return False
        return True

    def __getitem__(self, key: Any) -> Fit:
        """Fits the group afresh. If it has no start or no rows, the error says why."""
        number = self._grouping.number_of(key)
        if not self._groups.sizes[number]:
            raise DataError(self._unfitted[number])
        request = self._request._replace(data=self._groups[number], dropped=0)
        fit = fit_request(request)
        if self.status[number] == Status.OK and not fit.loglik > self.loglik[number] - 1e-4:
            fit = fit_request(request._replace(start=self._estimate_of(number)))  # the higher of two maxima
        return fit.robust() if self._sandwich else fit

    @property
    def model(self) -> Model:
        """With the sizes and the factors' levels that the whole table gave it."""
        return self._request.model

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of `estimates` and `se`."""
        quantities = self._parts[0].inference.quantities
        return tuple(quantities.names([self._derived] if self._derived else [])[self._first :])

    @cached_property
    def estimates(self) -> np.ndarray:
        return self._gather(lambda inference: inference.estimates.value[:, self._first :], np.nan)

    @cached_property
    def se(self) -> np.ndarray:
        """NaN where they have no meaning."""
        return self._gather(lambda inference: inference.estimates.se[:, self._first :], np.nan)

    @cached_property
    def loglik(self) -> np.ndarray:
        """What was maximised, and so less any penalty."""
        return self._gather(lambda inference: inference.solution.loglik, np.nan)

    @cached_property
    def status(self) -> np.ndarray:
        """Each group's `Status`, as text."""
        return frozen(np.array([str(outcome.status) for outcome in Outcome])[self._outcomes])

    @cached_property
    def nobs(self) -> np.ndarray:
        """Each group's rows, or the sum of their frequencies."""
        counts = observations(self.model, self._groups.data)
        return frozen(self._groups.sizes if counts is None else self._groups.totals(counts).astype(int))

    @property
    def groups(self) -> "pd.DataFrame":
        """A row for each group: its labels, n, loglik and status."""
        return self._grouping.frame(1, {"n": self.nobs, "loglik": self.loglik, "status": self.status})

    @cached_property
    def messages(self) -> Mapping[Any, str]:
        """By key, what went wrong in each group that is not ok."""
        messages = dict(self._unfitted)
        for part in self._parts:
            solution = part.inference.solution
            for k in np.flatnonzero(solution.outcome != Outcome.INTERIOR):
                alone = part[[k]].changed(quantities=Quantities((), part.inference.quantities.layout))
                messages[part.numbers[k]] = (
                    _NO_MAXIMUM if solution.has_failed[k] else diagnose(alone.inference)[0]
                )
        return FrozenMapping({self._grouping.keys[number]: messages[number] for number in sorted(messages)})

    def to_frame(self) -> "pd.DataFrame":
        """A row for each group and each of `names`, with its standard error and 95% Wald limits."""
        limits = wald_limits(self.estimates, self.se, critical_value(0.95))
        columns = {"se": self.se, "lower": limits[..., 0], "upper": limits[..., 1]}
        return self._frame(columns | {"loglik": self.loglik[:, None]})

    def confint(self, level: float = 0.95, method: str | None = None) -> "GroupIntervals":
        """Profile-likelihood intervals, or the estimates ± z standard errors for "wald" or robust fits."""
        method = read_method(("wald" if self._sandwich else "profile") if method is None else method)
        z, targets = critical_value(level), self._first + np.arange(len(self.names))

        def find(inference: Inference) -> np.ndarray:
            if method != "wald":
                inference = Part(inference.fitter.rows, inference).renumbered().inference
            return np.stack(inference.limits(method, z, targets), axis=-1)

        limits, codes = np.moveaxis(self._gather(find, np.array([np.nan, Ending.FAILED])), -1, 0)
        intervals = GroupIntervals(limits, frozen(ending_names(codes, limits)), method, float(level), self)
        if method != "wald" and (troubles := intervals._troubles()):
            warnings.warn(" ".join(troubles), FitWarning, stacklevel=2)
        return intervals

    def robust(self) -> "GroupFits":
        """The same fits with sandwich covariances, which allow for a wrong distribution."""
        sandwich = Sandwich.of(self.model, self._groups.data, self._parts[0].inference.fitter.problem)
        return replace(self, _parts=tuple(part.changed(sandwich=sandwich) for part in self._parts))

    def derive(self, function: Callable[[Mapping[str, Any]], Any], name: str | None = None) -> "GroupFits":
        """The same fits, showing a smooth JAX function of the parameters in their place."""
        name = name or name_of(function)
        quantities = Quantities.of(self.model, self._parts[0].inference.quantities.layout, {name: function})
        parts = tuple(part.changed(quantities=quantities) for part in self._parts)
        return replace(self, _parts=parts, _derived=name)

    @property
    def _first(self) -> int:
        return len(self._parts[0].inference.quantities.layout.names) if self._derived else 0

    @property
    def _sandwich(self) -> Sandwich | None:
        return self._parts[0].inference.sandwich

    @cached_property
    def _outcomes(self) -> np.ndarray:
        return self._gather(lambda inference: inference.solution.outcome, int(Outcome.BAD_START))

    def _gather(self, read: Callable[[Inference], np.ndarray], blank: Any) -> np.ndarray:
        found = list(in_parallel(read, (part.inference for part in self._parts)))
        values = np.full((len(self), *found[0].shape[1:]), blank)
        values[np.concatenate([part.numbers for part in self._parts])] = np.concatenate(found)
        return frozen(values)

    def _estimate_of(self, number: int) -> dict[str, Any]:
        part = next(part for part in self._parts if number in part.numbers)
        problem, free = part.inference.fitter.problem, part.inference.solution.free[part.numbers == number][0]
        return named_values(self.model.params, jax.device_get(problem.params(free)))

    def _frame(self, columns: Mapping[str, Any]) -> "pd.DataFrame":
        """The tidy table, with these columns between the estimate and the status."""
        before = {"n": self.nobs[:, None], "parameter": np.array(self.names, str), "estimate": self.estimates}
        columns = {**before, **columns, "status": self.status[:, None]}
        flat = {
            name: np.broadcast_to(values, self.estimates.shape).flatten() for name, values in columns.items()
        }
        return self._grouping.frame(len(self.names), flat)

    def _table(
        self,
        heading: Sequence[str],
        titles: Sequence[str],
        numbers: np.ndarray,
        sizes: np.ndarray,
        notes: Sequence[str],
    ) -> Report:
        """The first groups. `numbers` has a last axis for `titles`, and `sizes` their uncertainty."""
        shown = min(len(self), max(1, _ROWS_SHOWN // max(1, len(self.names))))
        labels, rows = self._grouping.labels[:shown].astype(str).to_numpy(), []
        for group, j in np.ndindex(shown, len(self.names)):
            about = [*labels[group], f"{self.nobs[group]:,}", self.status[group]]
            about = [""] * len(about) if j else about
            rows.append([*about, self.names[j], *figures(numbers[group, j].tolist(), sizes.item(group, j))])
        notes = [f"These are the first {shown}. to_frame() has them all."] * (shown < len(self)) + [*notes]
        notes += [self._sandwich.describe()] if self._sandwich else []
        columns = [*map(str, self._grouping.labels), "n", "status", ""]
        return Report(heading, [*columns, *titles], rows, notes, labels=len(columns))

    def _tally(self, statuses: Sequence[Status]) -> str:
        counts = {status: np.count_nonzero(self.status == status) for status in statuses}
        return listing((f"{count:,} {status}" for status, count in counts.items() if count), len(Status))

    def _warning(self) -> str:
        if not len(others := np.flatnonzero(self.status != Status.OK)):
            return " ".join(self._cautions)
        count = (
            f"{len(others):,} of {len(self):,} groups {'are' if len(others) > 1 else 'is'} not ok "
            f"({self._tally(list(Status)[1:])}): {self._grouping.named(others)}. Look at each group's status "
            "before using its estimates. The result's messages say what went wrong."
        )
        return " ".join([*self._cautions, count])

    def _report(self) -> Report:
        subject = f" of {self.model.name}" if "<" not in self.model.name else ""
        low, high = self.nobs.min(), self.nobs.max()
        sizes = f"{low:,}" + f" to {high:,}" * bool(high > low) + f" observation{'s' * bool(high > 1)}"
        heading = [
            f"Maximum-likelihood fits{subject} to {len(self):,} group{'s' * (len(self) > 1)} of {sizes}",
            f"Status: {self._tally(list(Status))}",
        ]
        notes = ["The standard errors are by the delta method."] * bool(self._derived)
        if fixed := self._request.fixed:
            notes.append(f"Fixed: {listing(fixed, 12)}")
        if self._request.penalty:
            notes.append("The log-likelihoods and the errors include a penalty.")
        if dropped := self._request.dropped:
            notes.append(f"Dropped {dropped:,} row{'s' * (dropped > 1)} with a missing value.")
        limits = wald_limits(self.estimates, self.se, critical_value(0.95))
        numbers = np.dstack([self.estimates, self.se, limits])
        titles = ["estimate", "std. error", "Wald 2.5%", "Wald 97.5%"]
        return self._table(heading, titles, numbers, self.se, [*notes, *filter(None, [self._warning()])])


@dataclass(frozen=True, repr=False, eq=False)
class GroupIntervals(Printable):
    """`limits` has the shape (groups, names, 2), and `endings` says how each limit came about."""

    limits: np.ndarray
    endings: np.ndarray
    method: str
    level: float
    _fits: GroupFits

    def to_frame(self) -> "pd.DataFrame":
        columns = {"lower": self.limits[..., 0], "upper": self.limits[..., 1], "method": self.method}
        endings = {"lower_ending": self.endings[..., 0], "upper_ending": self.endings[..., 1]}
        return self._fits._frame(columns | {"level": self.level} | endings)

    def _troubles(self) -> list[str]:
        """Those of the profile itself. Where there is no maximum, or it is at a wall, the status has told."""
        outcomes = self._fits._outcomes[:, None]
        is_due = (outcomes <= Outcome.RIDGE) & ~((outcomes == Outcome.WALL) & np.isnan(self._fits.se))
        troubles = {
            "failed": "The profile could not be followed to some limit in {}. NaN is shown.",
            "better_maximum": (
                "The profile found a higher likelihood than the fit's in {}. Those fits are only local "
                "maxima, so fit them again from other starts."
            ),
        }
        notes = []
        for ending, note in troubles.items():
            if len(some := np.flatnonzero(((self.endings == ending) & is_due[..., None]).any(axis=(1, 2)))):
                count = f"{len(some):,} group{'s' * (len(some) > 1)}"
                notes.append(note.format(f"{count}: {self._fits._grouping.named(some)}"))
        return notes

    def _report(self) -> Report:
        kind = "profile-likelihood" if self.method == "profile" else METHODS[self.method]
        with np.errstate(invalid="ignore"):
            sizes = np.diff(self.limits)[..., 0] / 4
        return self._fits._table(
            [f"{percent(self.level)} {kind} intervals"],
            ["estimate", "lower", "upper"],
            np.dstack([self._fits.estimates, self.limits]),
            sizes,
            self._troubles() if self.method != "wald" else [],
        )
