"""Whether a test's statistic has the distribution that theory gives it, and if not, why not."""

from typing import NamedTuple

import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.fitting.null_fit import Null
from mlejax.fitting.result import Fit
from mlejax.inference.neighbourhood import Neighbourhood, Point
from mlejax.inference.restrictions import Directions, unit_rows
from mlejax.solving.solution import Outcome

_SIMULATE = "Calibrate the statistic by refitting data simulated from the smaller model"
_TOUCHING = 1e-5  # standard errors


class Geometry(NamedTuple):
    """The model around the null fit, in free coordinates."""

    directions: Directions
    edges: np.ndarray  # the inward normal of each that the hypothesis holds the parameters on
    names: list[str]  # of those edges
    strays: np.ndarray  # likewise, for the edges that the null fit reached by itself
    stray_names: list[str]

    @classmethod
    def of(cls, around: Neighbourhood, point: Point, restrictions: np.ndarray) -> "Geometry":
        conditions, scale = around.problem.conditions, around.scale(point.free)
        margins, normals = around.margins(point.free)
        directions = around.directions(point.free, restrictions)
        is_near = margins < _TOUCHING * np.linalg.norm(normals / scale, axis=1)
        touched, ends = np.flatnonzero(~conditions.is_equality & is_near), np.flatnonzero(point.ends)
        inward = unit_rows(np.vstack([-np.diag(point.ends)[ends], normals[touched]]) / scale) * scale
        names = [listing(owners(around, np.arange(len(scale)) == j)) for j in ends]
        names += [conditions.named(np.arange(len(margins)) == k) for k in touched]

        moves, distinct = inward @ np.hstack(directions), list[int]()
        for k in np.flatnonzero(np.linalg.norm(moves, axis=1) > _TOUCHING).tolist():
            if not (unit_rows(moves[distinct]) @ unit_rows(moves[k]) > 1 - 1e-10).any():
                distinct.append(k)  # a constraint may repeat a domain's end
        is_stray = np.linalg.norm(inward @ directions.nuisance, axis=1) > 0.01
        held, stray = ([k for k in distinct if is_stray[k] == kind] for kind in (False, True))
        return cls(
            directions, inward[held], [names[k] for k in held], inward[stray], [names[k] for k in stray]
        )


def owners(around: Neighbourhood, coordinates: np.ndarray) -> list[str]:
    return around.problem.layout.owners(around.problem.out_of_basis(coordinates) != 0)


def require_identified(fit: Fit, null: Null, around: Neighbourhood) -> None:
    """A parameter that only the alternative has can chase noise, so the statistic is larger than it seems."""
    if fit._outcome > Outcome.RUNAWAY:
        return
    names = []
    if null.fit._outcome == Outcome.RIDGE:
        names = [name for name, se in zip(null.fit.names, null.fit._table.se, strict=True) if np.isnan(se)]
    elif null.is_placed or null.point.ends.any():
        is_lost = around.lost(null.point)
        names = owners(
            around, is_lost if is_lost.any() or not null.is_placed else around.confounded(null.point)
        )
    if names:
        raise ModelError(
            f"Under the null hypothesis the data cannot identify {listing(names)}, as when a mixture loses a "
            f"component. The statistic is then not chi-square at any sample size. {_SIMULATE}, hold such "
            "parameters with fixed=, or use ml.compare."
        )


def require_fixed_support(fit: Fit, null: Fit) -> None:
    """A wall that both fits lean on is known too precisely to matter."""
    walls = [_blamed(each) if each._outcome == Outcome.WALL else [] for each in (fit, null)]
    if walls[0] != walls[1] or (walls[0] and null._problem.conditions.constraints):
        raise ModelError(
            f"The support depends on {listing(dict.fromkeys(walls[0] + walls[1]))}, and meets the data. The "
            f"statistic is then not chi-square at any sample size. {_SIMULATE}."
        )


def doubts(fit: Fit, null: Fit, method: str) -> list[str]:
    """The reasons, in the fits' statuses, for giving no p-value."""
    reasons, has_penalty = [], fit._problem.conditions.penalty is not None
    for role, each in {"The fit": fit, "The null fit": null}.items():
        is_needed = method != ("score" if each is fit else "wald")
        if each._outcome == Outcome.KINK and (has_penalty or (is_needed and method != "lr")):
            cure = "Under a penalty such as the lasso, no test has a known distribution."
            cure = cure if has_penalty else 'Use method="lr".'
            reasons.append(f"{role} is at a kink, in {listing(_blamed(each))}. {cure}")
        elif each._outcome == Outcome.WALL and method == "score" and is_needed:
            reasons.append(f'{role} is where the support meets the data, and has no score. Use method="lr".')
        elif each._outcome >= Outcome.RIDGE and (is_needed or each is fit):
            reasons.append(f"{role} has the status {each.status}. {' '.join(each.messages)}")
    return reasons


def edges_reached(null: Fit) -> list[str]:
    """The parameters that a fit found at an end of their domains or at infinity, and what binds there."""
    layout, solution = null._problem.layout, null._inference.solution
    if null._outcome == Outcome.RUNAWAY:
        return [name for name, x in zip(layout.names, null._table.value, strict=True) if np.isinf(x)] or [
            "a parameter"
        ]
    if null._outcome != Outcome.BOUNDARY:
        return []
    conditions = null._problem.conditions
    binding = (np.arange(solution.binding.shape[1]) == k for k in np.flatnonzero(solution.binding[0]))
    return layout.owners(solution.pinned[0]) + [conditions.named(each) for each in binding]


def _blamed(fit: Fit) -> list[str]:
    return fit._problem.layout.owners(fit._problem.out_of_basis(fit._inference.solution.blamed[0]) != 0)
