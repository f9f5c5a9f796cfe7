"""The hardware and the versions."""

import subprocess

from peers import r
from reporting import print_machine

PEERS = ["iminuit", "numba", "optimistix", "statsmodels", "glum", "lifelines"]


def run(options):
    print_machine("jaxopt", "numpy", "scipy", "pandas", *([] if options.alone else PEERS))
    if r.IF_INSTALLED:
        print(subprocess.check_output(["Rscript", "-e", "cat(R.version.string)"], text=True))
    else:
        print("R is not installed, so it is not among the peers.")
    if options.quick:
        print("\nThe sizes are tiny, so these times say nothing about the targets.")
