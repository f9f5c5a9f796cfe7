"""Coverage studies: CPU time for one replicate, once compiled."""

import time
import warnings

import peers
from comparison import Case, print_comparison
from problems import PROBLEMS
from workloads import FORMS, WORKLOADS, time_study

import mlejax as ml


def cases(options, method, peers_for, shared, target):
    warnings.simplefilter("ignore", ml.FitWarning)
    for name in options.chosen(PROBLEMS):
        samples, ours, theirs = peers.shared_samples(name, shared), {}, {}
        for form, workloads in FORMS.items():
            workload = workloads[name]
            ours[form] = time_study(workload, replicates(options), [method], time.process_time)
            if not options.alone:
                fits = [workload.fit(sample, start=workload.truth) for sample in samples]
                ours[form].answers = workload.answers(fits, with_limits=method == "profile")
        for peer in [] if options.alone else peers_for(name):
            theirs[peer] = peers.measure(peer, name, samples, seconds=options.size(0.7, 0.05))
        yield Case(WORKLOADS[name].title, ours, theirs, target)


def replicates(options):
    return options.size(50_000, 500)


def caption(options):
    return f"CPU time for one replicate. mlejax's is from a whole call of {replicates(options):,}."


def wald(options):
    print_comparison(cases(options, "wald", peers.for_wald, peers.BATCH, 5), "µs", caption(options), 10)


def profile(options):
    found = cases(options, "profile", lambda name: ["iminuit `minos`"], 32, None)
    print_comparison(found, "µs", caption(options), 10)
