"""The bootstrap's intervals."""

from mlejax.resampling.fits import Method

METHODS: dict[str, Method] = {}
