"""Running kernels over many data sets: keys, batches and cores."""
