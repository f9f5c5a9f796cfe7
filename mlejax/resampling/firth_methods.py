"""Firth's estimates and their intervals."""

from mlejax.resampling.fits import Method

METHODS: dict[str, Method] = {}
