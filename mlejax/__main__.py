"""`python -m mlejax` is the `mlejax` command."""

from mlejax.cli.main import run

if __name__ == "__main__":
    run()
