"""Users' functions as flat graphs of JAX primitives, traced once and compared by structure."""
