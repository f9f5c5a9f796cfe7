"""Intervals that draw more data: r*, calibration and the bootstrap."""
