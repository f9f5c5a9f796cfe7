"""One small fit with standard errors, once compiled. Every tool starts from the true values."""

import warnings

import peers
from comparison import Case, print_comparison, time_call
from problems import PROBLEMS
from workloads import FORMS, WORKLOADS

import mlejax as ml

BY_DEFAULT = ["beta", "weibull", "mixture", "logistic"]
SAMPLES = 32


def time_mlejax(workload, samples, repeats):
    def fit_all():
        return [workload.fit(sample, start=workload.truth) for sample in samples]

    timing = time_call(fit_all, repeats, workload.answers)
    timing.seconds /= len(samples)
    return timing


def case(name, options):
    samples = peers.shared_samples(name, SAMPLES)
    ours = {form: time_mlejax(each[name], samples, options.size(3, 1)) for form, each in FORMS.items()}
    theirs = {
        peer: peers.measure(
            peer, name, samples, seconds=options.size(0.5, 0.05), simulate=False, clock="wall"
        )
        for peer in ([] if options.alone else [*peers.r.IF_INSTALLED, "`scipy.optimize`"])
    }
    return Case(WORKLOADS[name].title, ours, theirs, 2)


def run(options):
    warnings.simplefilter("ignore", ml.FitWarning)
    cases = (case(name, options) for name in options.chosen(PROBLEMS, BY_DEFAULT))
    print_comparison(cases, "µs", "Wall time of one fit with standard errors, from a given start.")
