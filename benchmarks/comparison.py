"""Tables of mlejax beside its peers: times, whether the answers agree, and whether a target is met."""

import sys
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from reporting import print_table, timed

TOLERANCE = 0.05  # Minuit's default stopping rule alone allows 0.014 standard errors
LEAST_SHARE = 0.9  # of samples on which a peer must agree, since an optimiser may stop early on a flat one
DISAGREES = "DISAGREES"
UNITS = {"s": 1, "ms": 1e3, "µs": 1e6}


class Answers(NamedTuple):
    """Each has a row for each shared sample."""

    estimates: np.ndarray
    errors: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None


@dataclass
class Timing:
    seconds: float
    compiling: float = 0.0
    answers: Answers | None = None
    note: str = ""
    is_projected: bool = False


class Case(NamedTuple):
    title: str
    ours: dict[str, Timing]  # by interface
    peers: dict[str, Timing]
    target: float | None


def time_call(call, repeats, to_answers, scale=1):
    """The best later call. With no repeats, for a slow peer that compiles nothing, the only one."""
    result, first, best = timed(call, repeats)
    return Timing(best * scale, max(0.0, first - best), to_answers(result), is_projected=scale != 1)


def count_agreeing(ours, theirs):
    """Of the samples where mlejax's fit is `ok`. A limit is compared where both tools find a finite one."""
    theirs = Answers(*(part if part is None else np.atleast_2d(part) for part in theirs))
    gaps = [(theirs.estimates - ours.estimates) / ours.errors]
    if theirs.errors is not None:
        gaps.append(theirs.errors / ours.errors - 1)
    if theirs.lower is not None:
        for own, other in [(ours.lower, theirs.lower), (ours.upper, theirs.upper)]:
            gaps.append(np.where(np.isinf(own) | np.isinf(other), 0, (other - own) / (own - ours.estimates)))
    is_ok = np.isfinite(ours.estimates).all(axis=1)
    return int((np.abs(np.hstack(gaps)) < TOLERANCE).all(axis=1)[is_ok].sum()), int(is_ok.sum())


def agreement(ours, peers):
    with np.errstate(all="ignore"):
        counts = {
            name: count_agreeing(ours.answers, peer.answers) for name, peer in peers.items() if peer.answers
        }
    if not counts:
        return ""
    agreeing, compared = min(counts.values())
    apart = [name for name, (count, _) in counts.items() if count < max(1, LEAST_SHARE * compared)]
    return f"{agreeing}/{compared}" + (f" **{DISAGREES}: {', '.join(apart)}**" if apart else "")


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def verdict(is_met):
    return "yes" if is_met else "**no**"


def cell(timing, unit):
    if timing is None:
        return ""
    compiling = f" ({timing.compiling:.1f} s)" if timing.compiling >= 0.05 else ""
    return "≈" * timing.is_projected + figure(timing.seconds * UNITS[unit]) + compiling


def print_comparison(cases, unit, caption, mean_target=None):
    finished = []
    for case in cases:
        times = ", ".join(f"{name} {cell(each, unit)}" for name, each in (case.ours | case.peers).items())
        print(f"  {case.title}, {unit}: {times}", file=sys.stderr)
        finished.append(case)
    if not finished:
        return
    names = list(dict.fromkeys(name for case in finished for name in case.peers))
    rows, ratios, notes = [], {}, []
    for case in finished:
        for form, ours in case.ours.items():
            row = [case.title, form, cell(ours, unit), *(cell(case.peers.get(name), unit) for name in names)]
            if case.peers:
                ratio = min(peer.seconds for peer in case.peers.values()) / ours.seconds
                ratios.setdefault(form, []).append(ratio)
                target = [case.target, verdict(ratio >= case.target)] if case.target else ["", ""]
                row += [agreement(ours, case.peers), f"**{ratio:.2f}**", *target]
            rows.append(row)
            notes += [f"- {case.title}, as a {form}: {ours.note}."] if ours.note else []
    has_compiled = any(ours.compiling for case in finished for ours in case.ours.values())
    print(caption + " Compilation is in parentheses." * has_compiled, end="\n\n")
    judged = ["Agree", "Ratio", "Target", "Met"] if names else []
    print_table(["Work", "As a", f"mlejax, {unit}", *names, *judged], rows)
    for form, values in ratios.items() if mean_target else ():
        mean = geometric_mean(values)
        notes.append(
            f"- Geometric mean as a {form}: **{mean:.1f}**. Target {mean_target}, met: "
            f"{verdict(mean >= mean_target)}."
        )
    print("\n".join(notes))
