"""One study from the start of Python to its exit, against the fastest peer in a process on each core."""

import time

import peers
from comparison import Case, Timing, print_comparison
from problems import PROBLEMS
from processes import call, calling, wall_seconds

BY_DEFAULT = ["weibull", "mixture"]  # one that is cheap for the peers, and one that is costly


def projected(peer, name, share):
    """From a short run on one core, since the slower peers would take minutes."""
    started, trial = time.perf_counter(), 0.3
    each = call("peers.seconds_each", peer, name, {"seconds": trial}, cores=[0])
    return Timing(time.perf_counter() - started - trial + share * each, is_projected=True)


def time_peers(name, share):
    """Peers run in full until the fastest time is one that was measured."""
    timings = {peer: projected(peer, name, share) for peer in peers.for_wald(name)}
    while timings[fastest := min(timings, key=lambda peer: timings[peer].seconds)].is_projected:
        command = calling("peers.seconds_each", fastest, name, {"replicates": share})
        timings[fastest] = Timing(wall_seconds(command, each_on=[[0], [1]]))
    return timings


def case(name, replicates, options):
    ours = {
        form: Timing(wall_seconds(calling("workloads.print_study", form, name, replicates)))
        for form in ("density", "family")
    }
    theirs = {} if options.alone else time_peers(name, replicates // 2)
    return Case(f"{PROBLEMS[name].title}, n = {PROBLEMS[name].n}", ours, theirs, 3)


def run(options):
    replicates = options.size(100_000, 1000)
    cases = (case(name, replicates, options) for name in options.chosen(PROBLEMS, BY_DEFAULT))
    caption = (
        f"Wall time of {replicates:,} replicates, with imports and compilation. A peer has two processes of "
        "half each. A time marked ≈ is projected from a short run."
    )
    print_comparison(cases, "s", caption)
