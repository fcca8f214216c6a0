"""Whether head still copes with the large and negative input values that base copes with."""

import math
from collections.abc import Sequence
from statistics import fmean

from pydantic import ValidationError

from kernelwatch.behaviour import DIFFERS, NARROWER, STRAY_ERROR
from kernelwatch_runner.session import Trial
from kernelwatch_runner.session.answers import Widened
from kernelwatch_runner.session.process import Fault

SECONDS = 30.0
"""A call that iterates until it converges may never end on such values."""
SHARE_OFF = 0.25
"""Large values magnify rounding: a softmax becomes a choice, which flips in a few rows."""


class RangeCheck:
    """It comes last, since the values may be invalid and cost a side its process."""

    def __init__(self) -> None:
        self._unsuited: set[str] = set()
        """Cases that base failed on. Their other results are spared the restart."""

    def check(self, base: Trial, head: Trial) -> None:
        if base.entry.case in self._unsuited or not (base.ok and head.ok):
            return
        old, new = base.result(), head.result()
        if not (old.behaviour and new.behaviour) or new.checked_by == "nothing":
            return
        if {DIFFERS, "unsteady"} & {*(old.behaviour.hazards or ()), *(new.behaviour.hazards or ())}:
            return
        if (before := self._if_it_copes(base, is_judged=False)) is None:
            return
        # Where they differ, head may be the one that is right.
        has_reference = new.checked_by == "reference"
        fault = _fault_of(head, before, has_reference)
        if fault and (not has_reference or self._if_it_copes(base, is_judged=True)):
            where = "on large and negative input values, which base copes with"
            head.add_hazard(NARROWER, f"it fails {where}: {fault}")

    def _if_it_copes(self, base: Trial, is_judged: bool) -> Widened | None:
        try:
            found = base.on_wide_values(is_judged, SECONDS)
        except (Fault, ValidationError):
            self._unsuited.add(base.entry.case)
            return None
        return found if found and found.is_finite and not found.fault else None


def _fault_of(head: Trial, base: Widened, has_reference: bool) -> str | None:
    try:
        found = head.on_wide_values(False, 2 * SECONDS, base)
        fault = _difference(base, found) if found else None
        judged = head.on_wide_values(True, 2 * SECONDS, base) if fault and has_reference else None
    except (Fault, ValidationError) as crash:
        return str(crash).partition("\n")[0]
    return judged.fault if judged else fault


def _difference(base: Widened, head: Widened) -> str | None:
    if not head.is_finite:
        return "its output has NaN or infinity"
    pairs = zip(base.samples, head.samples, strict=False)
    share = max((_share_off(old, new) for old, new in pairs if len(old) == len(new)), default=0)
    return f"about {share:.0%} of its output is not base's" if share > SHARE_OFF else None


def _share_off(base: Sequence[float], head: Sequence[float]) -> float:
    typical = math.hypot(*base) / math.sqrt(len(base))
    pairs = zip(base, head, strict=True)
    return fmean(abs(new - old) > STRAY_ERROR * max(abs(old), typical) for old, new in pairs)
