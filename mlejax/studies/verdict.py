"""A study's findings in words."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import bdtr, bdtrc, ndtri

from mlejax.display.report import percent
from mlejax.errors import listing

FALSE_ALARMS = 0.01  # the chance that a study of exact intervals or tests finds fault with any
SLIGHT = 0.1  # of the nominal miss rate: 94.5% to 95.5% is near enough to 95%


class Row(NamedTuple):
    parameter: str
    method: str
    level: float
    coverage: float
    mcse: float
    below: float
    above: float
    failed: float
    width: float
    bias: float
    rmse: float


class Finding(NamedTuple):
    place: str
    title: str  # of the method
    replicates: int
    row: Row


def is_surprising(count: float, trials: float, expected: float, threshold: float) -> bool:
    """By an exact binomial test, on either side."""
    count, size = round(count), round(trials)
    return size > 0 and min(bdtr(count, size, expected), bdtrc(count - 1, size, expected)) < threshold


def verdicts(findings: Sequence[Finding]) -> list[str]:
    """Names the intervals whose coverage, or balance of tails, is off by more than chance allows."""
    threshold = FALSE_ALARMS / (4 * len(findings))  # two tests of two sides for each row
    levels = list(dict.fromkeys(finding.row.level for finding in findings))
    faults: dict[tuple[str, str, str], list[str]] = {}
    for place, title, count, row in findings:
        margin, misses = SLIGHT * (1 - row.level), count * (row.below + row.above)
        is_off = is_surprising(count * row.coverage, count, row.level, threshold)
        if is_off and abs(row.coverage - row.level) > margin:
            fault = "cover too rarely" if row.coverage < row.level else "cover more often than they claim"
            detail = f"{100 * row.coverage:.1f}%"
            if row.failed > margin:
                detail += f", with no interval in {100 * row.failed:.1f}%"
        elif (
            is_surprising(count * row.below, misses, 0.5, threshold)
            and abs(row.below - row.above) > 2 * margin
        ):
            fault = "are near their level but miss mostly on one side"
            detail = f"{100 * row.below:.1f}% below, {100 * row.above:.1f}% above"
        else:
            continue
        subject = f"{percent(row.level)} {title}" if len(levels) > 1 else title
        faults.setdefault((place, subject, fault), []).append(f"{row.parameter} ({detail})")

    notes = [
        f"At {place}, {subject} intervals {fault} for {listing(names, 12)}."
        for (place, subject, fault), names in faults.items()
    ]
    if sum(map(len, faults.values())) < len(findings):
        level, count = min(levels), min(finding.replicates for finding in findings)
        subject = "The other intervals are" if notes else "All the intervals are"
        nearness = f"{100 * SLIGHT * (1 - level):.2g} points, of {percent(level)}"
        nearness = nearness if len(levels) == 1 else "a tenth of their miss rate, of their level"
        unseen = caution("a shortfall", 1 - level, count, threshold)
        notes.append(f"{subject} within Monte Carlo error, or {nearness}.{unseen}")
    return notes


def caution(fault: str, rate: float, replicates: int, threshold: float) -> str:
    """A sentence, if a fault that matters could go unseen in a rate of misses."""
    unseen = -ndtri(threshold) * (rate * (1 - rate) / replicates) ** 0.5
    sentence = f" With this many replicates, {fault} of {100 * unseen:.1f} points could pass for that."
    return sentence * bool(unseen > 2 * SLIGHT * rate)
