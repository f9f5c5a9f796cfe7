"""A study's findings in words."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import bdtr, bdtrc, ndtri

from mlejax.display.report import percent
from mlejax.errors import listing
from mlejax.resampling.methods import METHODS
from mlejax.studies.tally import Result

_FALSE_ALARMS = 0.01  # the chance that a study of exact intervals finds fault with any
_SLIGHT = 0.1  # of the nominal miss rate: 94.5% to 95.5% is near enough to 95%

CAUSES = {
    Result.BOUNDARY: "the estimate was on the boundary",
    Result.SUPPORT_BOUNDARY: "the estimate was where the support meets the data",
    Result.NO_FINITE_MLE: "there was no finite maximum",
    Result.NOT_IDENTIFIED: "the maximum was a ridge",
    Result.NON_SMOOTH: "the maximum was at a kink",
    Result.NOT_CONVERGED: "the fit found no maximum",
    Result.UNUSABLE_DRAW: "a draw overflowed or rounded onto an end of the support",
    Result.PROFILE_FAILED: "the profile could not be followed to a limit",
    Result.BETTER_MAXIMUM: "the profile found a higher maximum than the fit",
    Result.NO_STANDARD_ERROR: "a derived quantity had no finite value and slope",
}


class Row(NamedTuple):
    n: int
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


def verdicts(rows: Sequence[Row], replicates: int) -> list[str]:
    """Names the intervals whose coverage, or balance of tails, is off by more than chance allows."""
    threshold = _FALSE_ALARMS / (4 * len(rows))  # two tests of two sides for each row

    def is_surprising(share: float, trials: float, expected: float) -> bool:
        count, size = round(share * replicates), round(trials * replicates)
        return size > 0 and min(bdtr(count, size, expected), bdtrc(count - 1, size, expected)) < threshold

    findings: dict[tuple[int, str, str], list[str]] = {}
    for row in rows:
        margin = _SLIGHT * (1 - row.level)
        if is_surprising(row.coverage, 1, row.level) and abs(row.coverage - row.level) > margin:
            fault = "cover too rarely" if row.coverage < row.level else "cover more often than they claim"
            detail = f"{100 * row.coverage:.1f}%"
            if row.failed > margin:
                detail += f", with no interval in {100 * row.failed:.1f}%"
        elif is_surprising(row.below, row.below + row.above, 0.5) and abs(row.below - row.above) > 2 * margin:
            fault = "are near their level but miss mostly on one side"
            detail = f"{100 * row.below:.1f}% below, {100 * row.above:.1f}% above"
        else:
            continue
        findings.setdefault((row.n, row.method, fault), []).append(f"{row.parameter} ({detail})")

    notes = [
        f"At n = {n}, {METHODS[method].title} intervals {fault} for {listing(names, 12)}."
        for (n, method, fault), names in findings.items()
    ]
    if sum(map(len, findings.values())) < len(rows):
        level = rows[0].level
        subject = "The other intervals are" if notes else "All the intervals are"
        margin, unseen = _SLIGHT * (1 - level), -ndtri(threshold) * (level * (1 - level) / replicates) ** 0.5
        caution = f" With this many replicates, a shortfall of {100 * unseen:.1f} points could pass for that."
        notes.append(
            f"{subject} within Monte Carlo error, or {100 * margin:.2g} points, of {percent(level)}."
            + caution * bool(unseen > 2 * margin)
        )
    return notes
