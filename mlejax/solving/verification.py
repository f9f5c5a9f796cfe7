"""A second look at a maximum, from just either side of it.

Far out, a density's log-gammas cancel to rounding noise, and noise has peaks that Newton's method accepts.
And autodiff can be wrong. Beside a real maximum, the value and the gradient change as the Hessian says.
"""

import numpy as np

from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, amend, either, select
from mlejax.solving.spectra import Spectrum, irregular, times, unpinned

# In standard errors. Long steps see through rounding, and short ones through a bend in the likelihood.
_STEPS = (1e-4, 1e-2, 1e-6, 0.07, 0.3)
_MOST_BLUR = 0.15


def verify(runs: Runs, maxima: Solution) -> Solution:
    """The same maxima, with another outcome for those that do not stand up."""
    count = len(maxima.outcome)
    spectrum = Spectrum.of(unpinned(maxima)[1])
    axes = np.where(maxima.pinned[..., None], 0.0, spectrum.vectors / np.sqrt(spectrum.values[:, None, :]))
    mismatch, blur, falls = np.full(count, np.inf), np.full(count, np.inf), np.zeros(count, bool)
    for size in _STEPS:
        left = np.flatnonzero(~(falls & _agrees(mismatch, blur)))
        if len(left):
            seen_mismatch, seen_blur, seen_fall = _look(runs[left], select(maxima, left), axes[left], size)
            is_sharper = seen_blur < blur[left]
            mismatch[left[is_sharper]], blur[left[is_sharper]] = (
                seen_mismatch[is_sharper],
                seen_blur[is_sharper],
            )
            falls[left] |= seen_fall

    maxima = maxima.judged(Outcome.WRONG_HESSIAN, ~_agrees(mismatch, blur))
    maxima = maxima.judged(Outcome.ROUGH, ~(blur < _MOST_BLUR) | (maxima.is_regular & ~falls))
    maxima = amend(
        maxima, maxima.is_regular & (blur > 1e-3), lambda some: _polish(runs[some], select(maxima, some))
    )
    at_an_end = maxima.is_regular & maxima.pinned.any(axis=1)
    return amend(maxima, at_an_end, lambda some: _verify_ends(runs[some], select(maxima, some)))


def _agrees(mismatch: np.ndarray, blur: np.ndarray) -> np.ndarray:
    return (blur < _MOST_BLUR) & (mismatch < 1e-5 + 4 * blur)


def _look(
    runs: Runs, maxima: Solution, axes: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far the gradient's change is from the Hessian's, how much of that rounding or a third derivative
    could explain, and whether the value falls as it should. Along `axes` the information is the identity.
    """
    free, count = maxima.free, len(axes)
    step = (free + times(axes, size * irregular(free.shape[1]))) - free
    both = runs[np.tile(np.arange(count), 2)].evaluate(np.vstack([free + step, free - step]))
    ahead, behind = select(both, slice(count)), select(both, slice(count, None))

    def length(score: np.ndarray) -> np.ndarray:
        return np.linalg.norm(times(axes.swapaxes(1, 2), score), axis=1)

    expected = times(maxima.information, step)
    fall = np.sum(step * expected, axis=1)
    rounding = np.sqrt(np.sum(np.where(maxima.pinned, 0.0, maxima.curvature) * np.spacing(free) ** 2, axis=1))
    blur = (length(ahead.score + behind.score) / 2 + rounding) / np.sqrt(fall)
    mismatch = length((behind.score - ahead.score) / 2 - expected) / np.sqrt(fall)
    falls = np.abs(2 * (maxima.loglik - np.array([ahead.loglik, behind.loglik])) - fall) <= 0.3 * fall
    is_all_pinned = maxima.pinned.all(axis=1)
    return *np.where(is_all_pinned, 0.0, [mismatch, blur]), falls.all(axis=0) | is_all_pinned


def _polish(runs: Runs, maxima: Solution) -> Solution:
    """The Hessian was taken a tiny step before the maximum, which shows where it changes this fast."""
    again = runs.optimise(maxima.free, maxiter=5)
    return either(again.outcome == maxima.outcome, again, maxima)


def _verify_ends(runs: Runs, maxima: Solution) -> Solution:
    """A step back from an end changes nothing, unless there is noise or a parameter that vanishes there."""
    inward = runs.evaluate(maxima.free - np.sign(maxima.score) * maxima.pinned)
    is_level = np.abs(inward.loglik - maxima.loglik) < 1e-7 + 1e-14 * np.abs(maxima.loglik)
    growth = inward.curvature / maxima.curvature
    is_steady = np.where(maxima.pinned, growth > 1.2, np.abs(growth - 1) < 0.1).all(axis=1)
    return maxima.judged(Outcome.ROUGH, ~(is_level & is_steady))
