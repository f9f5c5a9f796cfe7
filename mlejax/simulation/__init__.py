"""A model and its parameters as a source of data sets, and of averages over them."""
