"""A step that was found in a window, its impact, and the row that stores it."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta

from kernelwatch.comparison.model import Row, Verdict
from kernelwatch.reports import wording
from kernelwatch_server.db.tables.detection import StepRow
from kernelwatch_server.detection.window import Window

DETECTOR_VERSION = 4
"""Raise it when the same runs would give other steps. Every platform is then judged again."""

# Arbitrary. They rank a broken result with a tenfold slowdown, and cap one row there.
LARGEST_IMPACT = math.log(10)
_IMPACTS = {
    Verdict.BROKEN: LARGEST_IMPACT,
    Verdict.MISSING: math.log(1.1),
    Verdict.REDEFINED: math.log(1.02),
}

FRESH_FOR = timedelta(days=14)
"""Arbitrary. An older run gets no job unasked, or an import would fill the queue for weeks."""


@dataclass(frozen=True)
class Finding:
    row: Row
    subject: str
    series_id: int | None
    before: int
    after: int
    """Indices into the window's runs, as the next two are."""
    earliest: int
    latest: int
    lasting: bool
    noise: float = 0.0

    def spans(self, index: int) -> bool:
        """Whether that run may be its first."""
        return self.earliest < index <= self.latest

    def as_same(self) -> "Finding":
        """It keeps its ratio and still gates, so that drift counts a gain against its loss."""
        return replace(self, row=self.row.model_copy(update={"verdict": Verdict.SAME}))


def step_row(window: Window, finding: Finding) -> StepRow:
    runs = window.runs
    return StepRow(
        platform_id=window.platform.id,
        series_id=finding.series_id,
        subject=finding.subject,
        row_data=finding.row.model_dump(mode="json"),
        noise=finding.noise,
        lasting=finding.lasting,
        drift=False,
        before_run_id=runs[finding.before].id,
        after_run_id=runs[finding.after].id,
        earliest_run_id=runs[finding.earliest].id,
        latest_run_id=runs[finding.latest].id,
        detector_version=DETECTOR_VERSION,
    )


def row_impact(row: Row) -> float:
    """Negative for an improvement."""
    if not row.verdict.is_change:
        return _IMPACTS.get(row.verdict, 0.0)
    size = math.log(wording.severity(row) or math.exp(-LARGEST_IMPACT))
    return max(-LARGEST_IMPACT, min(size, LARGEST_IMPACT))
