"""Standard errors and intervals as pure kernels, for one fit or under `vmap`."""
