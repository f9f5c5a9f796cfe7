"""Intervals from the modified likelihood root, and the expectations that it needs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.inference.adjusted import adjusted_limits
from mlejax.inference.expectations import Expectation
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.inference.profiler import by_quantity
from mlejax.inference.skovgaard import modified_root
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.resampling.fits import Fits, Found
from mlejax.simulation.nodes import Nodes
from mlejax.simulation.tabulation import NeedsSamplerError
from mlejax.solving.solution import Outcome

_TOLERANCE = 1e-4
_NODES, _FEWEST_NODES = 40, 20  # in each row
_DATA_SETS, _FEWEST_DATA_SETS = 4096, 128
_MOST_NUMBERS = 2**23  # in the nodes or the data sets, unless the fewest have more
_LOST_MASS = 2e-3  # beyond which nodes that were laid at other values no longer serve


def rstar(fits: Fits, z: float, targets: np.ndarray) -> Found:
    profiler, conditions = fits.inference.profiler, fits.inference.fitter.problem.conditions
    if conditions.constraints or conditions.penalty:
        raise ModelError(
            "r* is for a plain likelihood, with no constraints or penalty. Under constraints use "
            'method="calibrated", and give a measurement that a penalty holds its own model, in ml.joint.'
        )
    shape = (len(fits), len(targets), 2)
    limits = Limits(np.full(shape, np.nan), np.full(shape, Ending.INAPPLICABLE))
    is_simulated = False
    with np.errstate(all="ignore"):
        for rows, expectation, information in _expectations(fits):
            adjust = partial(modified_root, profiler, expectation, information)
            found = adjusted_limits(
                profiler, profiler.tasks(rows, targets, z), adjust, _TOLERANCE, Ending.INAPPLICABLE
            )
            limits.value[rows], limits.ending[rows] = by_quantity(found, len(rows))
            is_simulated = not isinstance(expectation.sample, Nodes)
    return Found(limits, notes=tuple(_notes(fits, limits, is_simulated)))


def _expectations(fits: Fits) -> Iterator[tuple[np.ndarray, Expectation, np.ndarray]]:
    """The regular fits in groups that can share one, with the expected information of each in its row.

    In a study, nodes that were laid at the truth serve most replicates, since their weights move.
    """
    solution = fits.inference.solution
    rows, information = np.flatnonzero(solution.outcome == Outcome.INTERIOR), np.zeros(solution.cov.shape)
    if not len(rows):
        return
    simulator = fits.simulator()
    problem = replace(simulator.experiment.replicates.problem, basis=fits.inference.fitter.problem.basis)

    def informed(rows: np.ndarray, expectation: Expectation) -> np.ndarray:
        found = expectation.covariances(solution.free[rows], solution.free[rows])
        information[rows] = found.scores
        return found.lost_mass < _LOST_MASS

    if Nodes not in simulator.shared:
        simulator.shared[Nodes] = _nodes(fits, simulator.values)
    if nodes := simulator.shared[Nodes]:
        is_served = informed(rows, Expectation(problem, nodes))
        if is_served.any():
            yield rows[is_served], Expectation(problem, nodes), information
        rows = rows[~is_served]
    for row in rows.tolist():
        values = fits.values(solution.free[row])
        try:
            own = (_nodes(fits, values) if nodes else None) or _data_sets(fits, values, fits.seed(row))
        except ModelError:  # at these values the density cannot be tabulated
            continue
        informed(np.array([row]), Expectation(problem, own))
        yield np.array([row]), Expectation(problem, own), information


def _nodes(fits: Fits, values: Values) -> Nodes | None:
    """None unless the response is one number in each of some independent rows, and is seen exactly."""
    source = fits.simulator().experiment.replicates
    rows = source.design.rows or 1
    if source.model.observation or source.model.parts:
        return None
    count = int(np.clip(_MOST_NUMBERS // rows, _FEWEST_NODES, _NODES))
    try:
        return Nodes.of(source.model, source.problem, rows, values, count, "r* cannot be computed")
    except (NeedsSamplerError, DataError):
        return None


def _data_sets(fits: Fits, values: Values, seed: int) -> jax.Array:
    source = fits.simulator().at(values, seed).replicates
    usual = np.clip(_MOST_NUMBERS // (source.design.rows or 1), _FEWEST_DATA_SETS, _DATA_SETS)
    count = -(-(fits.resamples or usual) // 16) * 16  # so that they split into equal blocks
    drawn = [np.asarray(x)[: len(usable)][usable] for x, usable in map(source.draw, source.batches(count))]
    usable = np.concatenate(drawn)
    if len(usable) < 0.99 * count:
        raise ModelError("Too many of the simulated data sets cannot be fitted.")
    return jax.device_put(np.resize(usable, (count, *usable.shape[1:])))


def _notes(fits: Fits, limits: Limits, is_simulated: bool) -> Iterator[str]:
    outcome = Outcome(fits.inference.solution.outcome[0])
    if outcome != Outcome.INTERIOR:
        yield (
            f"r* needs a regular maximum, and this fit's status is {outcome.status}. "
            'Use method="calibrated".'
        )
        return
    if (limits.ending == Ending.INAPPLICABLE).any():
        yield (
            "r* needs a support that does not depend on a parameter, and a profile that stays inside the "
            'domains. Use method="calibrated".'
        )
    if is_simulated:
        yield f"Its expectations were simulated (seed {fits.seed(0)})."
    if isinstance(fits.model.support, Integers):
        yield "For counts, r* is near the mid-p interval, which covers on average and not at every value."
