"""Candidate starts, guessed from the domains and from the size and spread of the data."""

from functools import lru_cache

import numpy as np

from mlejax.modelling.layout import Layout

CANDIDATES = 64
_BY_COVARIATES = 256
SCALES = 7
_PLAIN = 4 * SCALES  # candidates in which all coordinates follow one rule; the rest mix the rules at random
_WILD = 12  # candidates that stray far, in case the others are all impossible
_MOST_SUMMARISED = 20_000


def candidate_starts(layout: Layout, samples: np.ndarray, count: int = CANDIDATES) -> np.ndarray:
    """Free coordinates of the shape (samples, count, layout.size). `samples` has a row for each."""
    samples = samples.reshape(len(samples), -1)
    largest = np.maximum(samples.max(axis=1), -samples.min(axis=1))[:, None, None]
    if samples.shape[1] > _MOST_SUMMARISED:
        samples = samples[:, np.random.default_rng(0).integers(samples.shape[1], size=_MOST_SUMMARISED)]
    samples = np.sort(samples, axis=1)
    location_rule, scale_rule, fraction, jitter = (part[:count] for part in _design(layout))
    with np.errstate(all="ignore"):
        mean, sd = samples.mean(axis=1)[:, None, None], samples.std(axis=1)[:, None, None]
        size, one = np.hypot(mean, sd), np.ones_like(mean)
        quantile = samples[:, (fraction * samples.shape[1]).astype(int)]
        locations = [
            0 * one,
            quantile,
            np.log(size),
            (2 * fraction - 1) * jitter,
            mean + sd * np.log(fraction / (1 - fraction)) * 4,
        ]
        # Not exactly 1, at which a density may be finite at the end of its support and nowhere near.
        scales = [1.1 * one, sd, size, sd / 2, 1 / size, sd**2, 2 * largest]
        location, scale = np.choose(location_rule, locations), np.choose(scale_rule, scales) * jitter
        return _guessed(layout, location, scale, fraction)


def plain_starts(layout: Layout, sample: np.ndarray) -> np.ndarray:
    """Those of one sample's candidates in which all coordinates follow one rule."""
    return candidate_starts(layout, sample[None], _PLAIN)[0]


def covariate_starts(layout: Layout, samples: np.ndarray, covariates: list[np.ndarray]) -> np.ndarray:
    """More of them, for a parameter that is a place, a rate or a width on a covariate's own scale."""
    samples = samples.reshape(len(samples), -1)
    random, shape = np.random.default_rng(0), (_BY_COVARIATES, layout.size)
    fraction, sign = random.uniform(0.05, 0.95, shape), random.choice([-1, 1], shape)
    jitter, which = np.exp(random.normal(0, 0.7, shape)), random.integers(len(covariates), size=shape)
    place = np.take_along_axis(np.array([np.quantile(x, fraction) for x in covariates]), which[None], 0)[0]
    width = np.array([np.std(x) for x in covariates])[which] * jitter / 2
    level, spread = np.quantile(samples, fraction, axis=1), np.std(samples, axis=1)
    level, spread = np.moveaxis(level, -1, 0), spread[:, None, None] * jitter
    with np.errstate(all="ignore"):
        locations = [
            place,
            place,
            sign * width,
            sign / width,
            sign / width,
            level,
            level,
            sign * spread,
            0 * sign,
        ]
        scales = [np.abs(place), width, width, 1 / width, 1 / width, np.abs(level), spread, spread, jitter]
        rule = random.integers(len(scales), size=shape)
        return _guessed(layout, np.choose(rule, locations), np.choose(rule, scales), fraction)


def _guessed(layout: Layout, location: np.ndarray, scale: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    fraction = np.broadcast_to(fraction, location.shape)
    guesses = [
        block.free_domain.guess(*(part[..., block.coordinates] for part in (location, scale, fraction)))
        for block in layout.blocks
    ]
    starts = np.concatenate([location[..., :0], *guesses], axis=-1)
    return np.where(np.isfinite(starts), starts, 0.1)


@lru_cache(maxsize=64)
def _design(layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each candidate and coordinate: its location rule, scale rule, fraction and factor on the scale."""
    random = np.random.default_rng(0)  # the same data must give the same fit
    shape = (CANDIDATES, layout.size)
    location_rule = random.choice([0, 0, 1, 1, 1, 2, 3, 4], shape)
    scale_rule = random.choice([0, 0, 1, 1, 2, 3, 3, 4, 5, 6], shape)
    fraction = random.uniform(0.05, 0.95, shape)
    jitter = np.exp(random.normal(0, 0.3, shape))
    jitter[-_WILD:] **= 15

    plain = np.arange(_PLAIN)[:, None]
    location_rule[:_PLAIN], scale_rule[:_PLAIN] = np.array([0, 1, 1, 2])[plain // SCALES], plain % SCALES
    jitter[:_PLAIN], fraction[:_PLAIN] = 1.0, 0.5
    # Several locations are spread over the sample, as a mixture's components need.
    for block in layout.blocks:
        if len(block.free_domain.axes) > 1 and not block.free_domain.axes[0].logarithmic:
            count = len(block.free_domain.axes)
            fraction[SCALES : 2 * SCALES, block.coordinates] = (np.arange(count) + 0.5) / count
    linear = layout.linear
    fraction[2 * SCALES : 3 * SCALES, linear] = (np.arange(len(linear)) + 0.5) / max(1, len(linear))
    return location_rule, scale_rule, fraction, jitter
