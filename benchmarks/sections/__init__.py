"""The tables of performance.py, each of which runs in a process of its own."""
