"""The steps of paired history, which duels have judged already.

Errors add up along a chain of ratios, so no level is fitted to it. A step is a duel's verdict on
one link, and what many small links add up to is left to the duel against an old commit.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelwatch.comparison.matches import STATUS_METRIC
from kernelwatch.comparison.model import Row, Verdict
from kernelwatch.comparison.verdicts import limit_of
from kernelwatch.gating import Gate
from kernelwatch.policy import Policy
from kernelwatch_server.db.database import among
from kernelwatch_server.db.tables.history import PairingRow, PlatformRow, PointRow, RunRow
from kernelwatch_server.detection.findings import Finding
from kernelwatch_server.detection.levels import KEPT_SHARE
from kernelwatch_server.detection.window import Watched, Window, subject_of
from kernelwatch_server.history.pairings import Link, chain_ratios, is_sure_of_a_change, moved_rows

LEAST_DUELLED_SHARE = 0.5
"""Of a step in the measured values, which one duel across it must show too. Arbitrary."""


@dataclass(frozen=True)
class _Duel:
    base_commit: int
    before: int
    after: int
    """Indices into the window's runs."""
    rows: list[Row]


class PairedSteps:
    """What the duels of a window's runs say of it."""

    def __init__(
        self, session: Session, window: Window, watched: Sequence[Watched], policy: Policy
    ) -> None:
        self._session, self._window, self._policy = session, window, policy
        self._watched = {int(one.track.series.id): one for one in watched}
        self._duels = _duels_of(session, window)
        self._bases = {duel.after: duel.base_commit for duel in self._duels}

    def levels(self, fitted: list[Finding]) -> list[Finding]:
        """The duels' steps, and those fitted to the measured values that the duels leave open."""
        if not self._duels:
            return fitted
        found: defaultdict[str, list[Finding]] = defaultdict(list)
        # A night's duel spans those of the day's commits, and adds only what they do not explain.
        for duel in sorted(self._duels, key=lambda one: one.after - one.before):
            for row in (one for one in duel.rows if one.verdict.is_measured):
                if (watched := self._watched_for(row, duel.after)) is not None:
                    self._add_step(found[watched.track.subject], watched, duel, row)
        unsettled = [one for one in fitted if not _repeats(one, found[one.subject])]
        ratios = self._ratios(unsettled)
        kept = [one for one in unsettled if not self._is_refuted(one, ratios)]
        steps = [*kept, *(step for steps in found.values() for step in steps)]
        return sorted(steps, key=lambda one: one.after)

    def unseen(self, seen: list[Finding]) -> list[Finding]:
        """Only a duel sees a result that passes its check, yet behaves otherwise than it did."""
        known = defaultdict(list)
        for one in seen if self._duels else ():
            known[one.row.identity, one.row.verdict].append(one.after)
        platform, added = self._window.platform, []
        for duel in sorted(self._duels, key=lambda one: one.after - one.before):
            for row in (one for one in duel.rows if one.fails and not one.verdict.is_change):
                key = self._policy.current_key(row)
                alike = known[key.identity, row.verdict]
                if not any(duel.before < index <= duel.after for index in alike):
                    alike.append(duel.after)
                    where = {"stack": platform.stack_name, "device": platform.device_model}
                    watched = self._watched_for(row, duel.after)
                    added.append(
                        _finding(
                            row.model_copy(update=dict(key) | where),
                            subject_of(key.identity, STATUS_METRIC),
                            watched.track.series.id if watched else None,
                            duel,
                        )
                    )
        return added

    def _watched_for(self, row: Row, index: int) -> Watched | None:
        for track in self._window.tracks.get(self._policy.current_key(row).identity, []):
            if track.series.metric == row.metric and not math.isnan(track.measured[index]):
                by_duel = Watched(track, Gate(limit_of(row) - 1), row.control)
                return self._watched.get(track.series.id, by_duel if row.gates else None)
        return None

    def _add_step(self, steps: list[Finding], watched: Watched, duel: _Duel, row: Row) -> None:
        inside = [one for one in steps if duel.before < one.after <= duel.after]
        explaining = [one.row for one in inside if one.row.gates]
        step = step_beyond(row, explaining, watched, self._window.platform)
        if step is None or (inside and not step.gates):
            return
        steps[:] = [one for one in steps if one.row.gates or one not in inside]
        series_id = int(watched.track.series_ids[duel.after])
        steps.append(_finding(step, watched.track.subject, series_id, duel))

    def _ratios(self, findings: Sequence[Finding]) -> dict[tuple[int, int], float | None]:
        """By run and series, of the results that have a finding."""
        tracks = (t for one in findings for t in self._window.tracks[one.row.identity])
        wanted = {int(one) for track in tracks for one in track.series_ids[track.indices]}
        points = select(PointRow.run_id, PointRow.series_id, PointRow.ratio).where(
            PointRow.run_id.in_([self._window.runs[index].id for index in self._bases]),
            among(self._session, PointRow.series_id, wanted),
        )
        return {(run, series): ratio for run, series, ratio in self._session.execute(points)}

    def _is_refuted(self, fitted: Finding, ratios: dict[tuple[int, int], float | None]) -> bool:
        """Whether duels lead across it, and none of them shows it."""
        runs, size = self._window.runs, fitted.row.ratio
        if not size or _is_hidden_from_duels(runs[fitted.before], runs[fitted.after]):
            return False
        tracks = self._window.tracks[fitted.row.identity]
        track = next(one for one in tracks if one.series_ids[fitted.after] == fitted.series_id)
        indices = track.indices.tolist()
        levels = chain_ratios(
            Link(
                runs[index].commit_id,
                self._bases.get(index),
                ratios.get((runs[index].id, int(track.series_ids[index]))),
                track.measured[index],
            )
            for index in indices
        )
        across = levels[indices.index(fitted.earliest) : indices.index(fitted.latest) + 1]
        if len({level.chain for level in across}) > 1:
            return False
        # Several small links are drift, however abrupt a change of cards makes them look.
        links = (later.log - one.log for one, later in pairwise(across))
        largest = max(link * math.copysign(1, size - 1) for link in links)
        least = LEAST_DUELLED_SHARE * abs(math.log(size)), math.log(limit_of(fitted.row))
        return largest < max(least)


def _duels_of(session: Session, window: Window) -> list[_Duel]:
    """While its base's run is still on its way, a duel counts from the run before its own."""
    index_of = {run.uuid: index for index, run in enumerate(window.runs)}
    last_of = {run.commit_id: index for index, run in enumerate(window.runs)}
    duels = []
    stored = select(PairingRow).where(PairingRow.run_uuid.in_(index_of), ~PairingRow.drift)
    for pairing in session.scalars(stored):
        after = index_of[pairing.run_uuid]
        if (before := min(last_of.get(pairing.base_commit_id, after), after - 1)) >= 0:
            duels.append(_Duel(pairing.base_commit_id, before, after, moved_rows(pairing)))
    return sorted(duels, key=lambda duel: duel.after)


def _finding(row: Row, subject: str, series_id: int | None, duel: _Duel) -> Finding:
    ends = duel.before, duel.after
    return Finding(row, subject, series_id, *ends, *ends, lasting=True)


def _repeats(fitted: Finding, duelled: Iterable[Finding]) -> bool:
    return any(
        one.row.verdict is fitted.row.verdict
        and (one.row.gates or not fitted.row.gates or one.row.verdict is Verdict.FASTER)
        and one.before < fitted.latest
        and fitted.earliest < one.after
        for one in duelled
    )


def _is_hidden_from_duels(before: RunRow, after: RunRow) -> bool:
    """Both sides of a duel get today's driver, and today's version of a package with no pin."""
    has_same_pins = before.stack_fingerprint == after.stack_fingerprint
    return before.driver != after.driver or (has_same_pins and before.packages != after.packages)


def step_beyond(
    row: Row, explaining: Sequence[Row], watched: Watched, platform: PlatformRow
) -> Row | None:
    """What is left of a duel's row, once the steps between its two commits are taken out."""
    if row.base is None or row.head is None:
        return None
    before, after = row.base, row.head if row.ratio is None else row.base * row.ratio
    low, high = row.low or row.ratio or 1.0, row.high or row.ratio or 1.0
    for one in explaining:
        if not one.ratio or not before:
            return None
        before *= one.ratio
        low, high = low / (one.high or one.ratio), high / (one.low or one.ratio)
    has_verdict = row.verdict.is_change and (not explaining or not low <= 1 <= high)
    # An error that passes its tolerance fails, however little it grew.
    is_as_judged = not explaining and row.threshold == watched.gate.threshold
    gates = has_verdict and (is_as_judged or watched.is_past(before, after))
    if not gates and not (is_sure_of_a_change(row) and watched.is_past(before, after, KEPT_SHARE)):
        return None
    interval = {"low": low, "high": high} if row.low else {}
    known = {"gates": gates, "pairs": row.pairs or 1, "evidence": row.evidence, **interval}
    return watched.row(platform, before, after).model_copy(update=known)
