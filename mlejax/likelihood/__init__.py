"""A model and its data as a smooth function of free coordinates. The only layer that differentiates a density."""
