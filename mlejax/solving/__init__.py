"""Starts, optimisers, and the diagnosis of where they stopped. The only layer that imports jaxopt."""
