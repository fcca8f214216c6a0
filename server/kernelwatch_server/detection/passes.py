"""One pass over a platform: judge a few of the blocks that changed, and store their steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from kernelwatch.metrics import CALL_TIME
from kernelwatch.policy import Policy
from kernelwatch_server.db.database import batches, now, short_hash
from kernelwatch_server.db.tables.detection import FailedExpectationRow, PlatformStateRow, StepRow
from kernelwatch_server.db.tables.history import PlatformRow, ProjectRow, RunRow
from kernelwatch_server.detection import latest
from kernelwatch_server.detection.baselines import last_baseline_run
from kernelwatch_server.detection.behaviours import follow_faults
from kernelwatch_server.detection.blocks import Block, Listing, list_runs, plan_blocks, up_to
from kernelwatch_server.detection.drift import POINTS_A_SIDE, DriftCheck
from kernelwatch_server.detection.duelled_drift import DuelledDrift, drift_duels, duelled_drift
from kernelwatch_server.detection.findings import DETECTOR_VERSION, FRESH_FOR, step_row
from kernelwatch_server.detection.latest import successors_of
from kernelwatch_server.detection.levels import level_findings
from kernelwatch_server.detection.machines import allow_for_machines
from kernelwatch_server.detection.pairings import PairedSteps
from kernelwatch_server.detection.presence import presence_findings
from kernelwatch_server.detection.reverts import excuse_reverts
from kernelwatch_server.detection.tolerances import excuse_inexact
from kernelwatch_server.detection.window import (
    Watched,
    Window,
    measured_offsets,
    read_window,
    watched_tracks,
)
from kernelwatch_server.projects import policy_of

BLOCKS_A_PASS = 4
"""A long history takes many passes, so that other work gets its turn and a restart loses little."""

_FOR_STEPS = {"threshold", "thresholds", "gate", "controls", "renamed"}
_FOR_LATEST = {"expectations", "baseline", "history"}


@dataclass(frozen=True)
class _Reading:
    window: Window
    watched: list[Watched]


@dataclass(frozen=True)
class Judged:
    block: Block
    steps: list[StepRow]


@dataclass(frozen=True)
class Newest:
    """What the last block's window says of the present."""

    window: Window
    policy: Policy
    watched: list[Watched]
    series_states: list[dict[str, Any]]
    failed_expectations: list[FailedExpectationRow]
    drift: DriftCheck | DuelledDrift | None


@dataclass(frozen=True)
class Pass:
    platform: PlatformRow
    revision: int
    """Of the platform's state when the pass began."""
    runs: Listing
    judged: list[Judged]
    digests: list[str]
    """Of all that is up to date once this pass is stored."""
    is_last: bool
    newest: Newest | None
    """In the last pass, unless the platform has no history."""


@dataclass(frozen=True)
class Changed:
    """What storing a pass changed."""

    steps: list[list[StepRow]]
    """For each block, those that came, went or may have moved."""
    drift: bool
    to_measure_again: list[RunRow]
    """Runs by a timing method that has been replaced, which the new series need as a baseline."""


def next_pass(session: Session, platform_id: int) -> Pass | None:
    """None if the platform is up to date."""
    state = session.get(PlatformStateRow, platform_id)
    done = set(state.blocks if state else [])
    platform = session.get_one(PlatformRow, platform_id)
    project = session.get_one(ProjectRow, platform.project_id)
    policy, runs = policy_of(project), list_runs(session, platform)
    can_duel = project.repository is not None
    blocks = plan_blocks(runs, f"{_salt(session, platform, policy)} {can_duel}")
    baseline_run = last_baseline_run(session, project, platform)
    digests = [block.digest for block in blocks]
    duels = [pairing.id for pairing, _ in drift_duels(session, platform)]
    for_latest = policy.model_dump_json(include=_FOR_LATEST), str(baseline_run), str(duels)
    whole = short_hash(*digests, *for_latest)
    if whole in done:
        return None
    # Newest first: a step back is then known before the slowdown that it ends.
    stale = [block for block in reversed(blocks) if block.digest not in done]
    is_last = len(stale) <= BLOCKS_A_PASS
    judged, last_block = [], None
    for block in stale[:BLOCKS_A_PASS]:
        reading = _read(session, platform, block, policy)
        judged.append(_judge(session, block, reading, policy, can_duel))
        last_block = reading if block is blocks[-1] else last_block
    newest = None
    if is_last and blocks:
        reading = last_block or _read(session, platform, blocks[-1], policy)
        newest = _newest(session, reading, policy, runs, baseline_run)
    done |= {one.block.digest for one in judged}
    kept = [digest for digest in digests if digest in done] + [whole] * is_last
    return Pass(platform, state.revision if state else 0, runs, judged, kept, is_last, newest)


def _salt(session: Session, platform: PlatformRow, policy: Policy) -> str:
    cards = [
        repr((one.device_uuid, one.ratios, one.until))
        for one in measured_offsets(session, platform)
    ]
    return short_hash(str(DETECTOR_VERSION), policy.model_dump_json(include=_FOR_STEPS), *cards)


def _read(session: Session, platform: PlatformRow, block: Block, policy: Policy) -> _Reading:
    window = read_window(session, platform, block.window, policy)
    watched = watched_tracks(window, policy)
    allow_for_machines(window, watched)
    return _Reading(window, watched)


def _judge(
    session: Session, block: Block, reading: _Reading, policy: Policy, can_duel: bool
) -> Judged:
    window = reading.window
    paired = PairedSteps(session, window, reading.watched, policy)
    levels = excuse_reverts(paired.levels(level_findings(window, reading.watched, can_duel)))
    seen = list(presence_findings(window))
    findings = [*follow_faults(session, window, policy, paired.unseen(seen), levels), *seen]
    steps = (step_row(window, one) for one in findings if one.after in block.own)
    return Judged(block, excuse_inexact(session, steps, policy))


def _newest(
    session: Session, reading: _Reading, policy: Policy, runs: Listing, baseline_run: int | None
) -> Newest:
    window = reading.window
    ranks = {run_id: rank for rank, run_id in enumerate(runs.ids.tolist())}
    check: DriftCheck | DuelledDrift | None
    check = duelled_drift(session, window.platform, policy, ranks, baseline_run)
    if check is None and baseline_run is not None and baseline_run in ranks:
        run_ids = up_to(runs, ranks[baseline_run], POINTS_A_SIDE)
        check = DriftCheck(read_window(session, window.platform, run_ids, policy), window, ranks)
    return Newest(
        window=window,
        policy=policy,
        watched=reading.watched,
        series_states=latest.series_states(window, reading.watched),
        failed_expectations=latest.failed_expectations(session, window, policy),
        drift=check,
    )


def store_pass(session: Session, done: Pass) -> Changed | None:
    """None, with nothing stored, if another server has analysed the platform meanwhile.

    The caller holds a lock on the project.
    """
    platform_id = done.platform.id
    state = session.get(PlatformStateRow, platform_id) or _new_state(session, platform_id)
    if state.revision != done.revision:
        return None
    state.revision, state.blocks = done.revision + 1, done.digests
    own = (StepRow.platform_id == platform_id) & ~StepRow.drift
    left = select(RunRow.id).where(RunRow.platform_id == platform_id, ~RunRow.in_history)
    touched = [_replace(session, own & StepRow.after_run_id.in_(left), [])]
    for one in done.judged:
        in_block = StepRow.after_run_id.in_(one.block.own_run_ids)
        touched.append(_replace(session, in_block & ~StepRow.drift, one.steps))
    return Changed(
        steps=[steps for steps in touched if steps],
        drift=done.is_last and _store_latest(session, state, done),
        to_measure_again=_note_new_methods(session, state, done.newest) if done.newest else [],
    )


def forget_passes(session: Session, project: ProjectRow) -> None:
    """Make the next passes judge every block again."""
    platforms = select(PlatformRow.id).where(PlatformRow.project_id == project.id)
    forget = update(PlatformStateRow).where(PlatformStateRow.platform_id.in_(platforms))
    session.execute(forget.values(blocks=[], revision=PlatformStateRow.revision + 1))


def is_analysed(session: Session, run: RunRow) -> bool:
    """In a burst of runs, the first task does the work of all. Ids can commit out of order."""
    state = session.get(PlatformStateRow, run.platform_id)
    if state is None or run.id > state.last_run_id:
        return False
    seen = select(func.count()).where(
        RunRow.platform_id == run.platform_id, RunRow.in_history, RunRow.id <= state.last_run_id
    )
    return session.scalar(seen) == state.run_count


def _new_state(session: Session, platform_id: int) -> PlatformStateRow:
    state = PlatformStateRow(
        platform_id=platform_id, revision=0, blocks=[], run_count=0, last_run_id=0, methods=[]
    )
    session.add(state)
    return state


def _store_latest(session: Session, state: PlatformStateRow, done: Pass) -> bool:
    """Returns whether the platform's drift changed."""
    newest, ids = done.newest, done.runs.ids
    state.run_count, state.last_run_id = len(ids), int(ids.max(initial=0))
    failed = newest.failed_expectations if newest else []
    latest.store_failed_expectations(session, done.platform.id, failed)
    drifts: list[StepRow] = []
    if newest is not None:
        latest.store_series_states(session, newest.series_states)
        found = newest.drift.steps(session, newest.watched) if newest.drift else []
        drifts = [one for one in excuse_inexact(session, found, newest.policy) if one.row.gates]
    return bool(
        _replace(session, (StepRow.platform_id == done.platform.id) & StepRow.drift, drifts)
    )


def _replace(session: Session, stored: ColumnElement[bool], steps: list[StepRow]) -> list[StepRow]:
    """Returns the old ones and the new: even one that stays may have moved with its runs."""
    old = {_content(step): step for step in session.scalars(select(StepRow).where(stored))}
    new = {_content(step): step for step in steps}
    gone = [step for content, step in old.items() if content not in new]
    come = [step for content, step in new.items() if content not in old]
    _remove(session, gone)
    session.add_all(come)
    session.flush()
    return [*old.values(), *come]


def _remove(session: Session, steps: Sequence[StepRow]) -> None:
    for step in steps:
        session.expunge(step)
    for ids in batches(step.id for step in steps):
        session.execute(delete(StepRow).where(StepRow.id.in_(ids)))


def _content(step: StepRow) -> str:
    return repr((step.content(), step.detector_version))


def _note_new_methods(session: Session, state: PlatformStateRow, newest: Newest) -> list[RunRow]:
    """The last run before each timing method that has just taken over from another."""
    window, time = newest.window, now(session)
    last_old_runs: dict[str, int] = {}
    # The method of a call's time names the host's CPU, which no job can ask for.
    for one in (one for one in newest.watched if one.track.series.metric != CALL_TIME):
        for successor in successors_of(one.track, window.tracks[one.track.identity]):
            method, first = successor.series.method or "", window.runs[successor.indices[0]]
            if method not in state.methods and time - first.measured_at < FRESH_FOR:
                last = int(one.track.indices[-1])
                last_old_runs[method] = max(last, last_old_runs.get(method, last))
    state.methods = sorted({*state.methods, *last_old_runs})
    return [window.runs[index] for index in sorted(set(last_old_runs.values()))]
