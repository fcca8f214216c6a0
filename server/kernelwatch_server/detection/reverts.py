"""Undoing a slowdown also undoes the gains that came with it, and that is no new slowdown."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kernelwatch.comparison.model import Verdict
from kernelwatch.comparison.verdicts import limit_of
from kernelwatch_server.detection.findings import Finding, row_impact

NOISE_SIGMAS = 3.0
"""Arbitrary. Either level may have been read from a single run."""


@dataclass(frozen=True)
class _Trip:
    """A step, and the next one the other way, which leaves the result no worse than it began."""

    out: Finding
    back: Finding

    @property
    def place(self) -> tuple[int, int, int, int]:
        return self.out.earliest, self.out.latest, self.back.earliest, self.back.latest

    def goes_with(self, other: "_Trip") -> bool:
        return _coincide(self.out, other.out) and _coincide(self.back, other.back)


def excuse_reverts(findings: Sequence[Finding]) -> list[Finding]:
    """The same steps, but one that only gives back the gain of a reverted slowdown is `same`.

    Each subject's steps must come oldest first.
    """
    trips = list(_round_trips(findings))
    mended = [trip for trip in trips if trip.out.row.verdict is Verdict.SLOWER]
    lost = [trip for trip in trips if trip.out.row.verdict is Verdict.FASTER]
    # Losing a broad gain is news, though it mends the few results that had paid for it.
    reverted = {
        place
        for place, trip in {trip.place: trip for trip in lost}.items()
        if _weight(filter(trip.goes_with, mended)) > _weight(filter(trip.goes_with, lost))
    }
    excused = {(trip.back.subject, trip.back.after) for trip in lost if trip.place in reverted}
    return [one.as_same() if (one.subject, one.after) in excused else one for one in findings]


def _round_trips(findings: Sequence[Finding]) -> Iterator[_Trip]:
    """A step back starts no trip: landing a reverted change again is a slowdown again."""
    away: dict[str, Finding] = {}
    for step in (one for one in findings if one.row.gates and not one.row.control):
        out = away.pop(step.subject, None)
        if out and out.row.verdict is not step.row.verdict and _is_no_worse(out, step):
            yield _Trip(out, step)
        else:
            away[step.subject] = step


def _is_no_worse(out: Finding, back: Finding) -> bool:
    start, end = out.row.base or 0.0, back.row.head or 0.0
    if out.row.pairs or back.row.pairs:  # Two duels may have been held on different cards.
        end = (out.row.head or 0.0) * (back.row.ratio or 0.0)
    limit = max(limit_of(out.row), 1 + NOISE_SIGMAS * out.noise)
    return start <= end * limit if out.row.higher_is_better else end <= start * limit


def _coincide(one: Finding, other: Finding) -> bool:
    return one.earliest < other.latest and other.earliest < one.latest


def _weight(trips: Iterable[_Trip]) -> tuple[int, float]:
    """The number of results decides, and then the size of their steps."""
    sizes = sorted(abs(row_impact(trip.out.row)) for trip in trips)
    return len(sizes), sum(sizes)
