"""A model and its data as a smooth function. The only layer that differentiates a density."""
