"""A model and its parameters as a source of data sets."""
