"""Measuring one side once."""

import math
import random
import re
import statistics
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from kernelwatch.errors import KernelwatchError
from kernelwatch.progress import Progress, silent
from kernelwatch.records import clip
from kernelwatch.results import Result, Status
from kernelwatch.runs import Purpose, Run
from kernelwatch.selection import Selection
from kernelwatch_runner.session import Entry, Trial, Worker
from kernelwatch_runner.session.sanitizer import sanitize
from kernelwatch_runner.side import Bench, Side
from kernelwatch_runner.telemetry import Watch
from kernelwatch_runner.telemetry.discovery import is_cpu

FEWEST_ROUNDS = 5
MOST_ROUNDS = 20
FEWEST_CALL_ROUNDS = 3
MOST_CPU_ROUNDS = 100
"""Its bursts are short, and together they should span the swings of a core's speed."""
PRECISE_ENOUGH = 0.001
"""The standard error at which more rounds stop helping: a process's own bias is about that."""
CALLS_PRECISE_ENOUGH = 0.02
"""The same for `call_time`."""
SECONDS_FOR_A_RESULT = 0.5


def measure_run(
    side: Side,
    bench: Bench,
    selection: Selection,
    *,
    purpose: Purpose = Purpose.HISTORY,
    sustained: bool = False,
    progress: Progress = silent,
) -> Run:
    """The providers of each case alternate, so that their ratios are free of drift."""
    progress("Starting the worker", 0, 0)
    with Worker(side, bench) as worker:
        entries = _selected_entries(worker, selection)
        watch = Watch(worker.device)
        results: list[Result] = []
        worker.scripts.finishes = True
        # A script is at one call at a time, so its providers cannot take turns.
        for _, group in groupby(
            entries, lambda e: e.identity if e in worker.scripts else e.case_identity
        ):
            providers = list(group)
            progress(providers[0].label, len(results), len(entries))
            results += _measure_case(worker, providers, watch, sustained)
        worker.scripts.finish()
        results = [_excused(one) for one in results] if side.is_borrowing else results
        sanitized = sanitize(side, bench, entries, progress)
        conditions = watch.conditions(worker.blas)
        warnings = [one for one in (*worker.warnings, sanitized.warning) if one]
        return Run(
            project=project_name(side),
            purpose=purpose,
            commit=side.commit,
            label=None if side.commit else side.label,
            time=datetime.now(UTC),
            stack=worker.stack,
            device=worker.device,
            conditions=conditions.model_copy(update={"warnings": warnings or None}),
            selection=selection,
            results=list(map(sanitized.applied_to, results)),
        )


def _measure_case(
    worker: Worker, providers: list[Entry], watch: Watch, sustained: bool, again: bool = False
) -> list[Result]:
    with ExitStack() as stack:
        trials = [stack.enter_context(worker.open(entry, thorough=True)) for entry in providers]
        alternate(trials, watch, MOST_CPU_ROUNDS if is_cpu(worker.device) else MOST_ROUNDS)
        for trial in trials:
            trial.recheck()
        for trial in trials if sustained else ():
            trial.sustain(watch.joules)
        results = [trial.result() for trial in trials]
    for at, trial in enumerate(trials):
        if worker.deserves_a_retry(trial) and not again:
            worker.restart()
            (results[at],) = _measure_case(worker, [trial.entry], watch, sustained, again=True)
    return results


def _excused(result: Result) -> Result:
    """A case that old code cannot run did not exist yet, and is no fault of that code."""
    if result.status is not Status.CRASHED:
        return result
    message = clip(f"this commit cannot run it: {result.message}")
    return result.model_copy(update={"status": Status.SKIPPED, "message": message})


def list_entries(side: Side, bench: Bench, selection: Selection) -> list[Entry]:
    """A suite declares its cases on any device, but a script has to run."""
    with Worker(side, bench if side.policy.scripts else replace(bench, device="cpu")) as worker:
        return _selected_entries(worker, selection)


def _selected_entries(worker: Worker, selection: Selection) -> list[Entry]:
    if entries := worker.entries(selection):
        return entries
    if stopped := [
        one for one in worker.entries(Selection()) if worker.scripts.stands_for_a_script(one)
    ]:
        return stopped
    if not worker.entries(Selection()):
        suites = ", ".join(worker.side.policy.suites)
        raise KernelwatchError(f"{suites} declares no case. Decorate a function with @case.")
    raise KernelwatchError(
        f"nothing in the {selection.tier} tier matches. `kernelwatch run --list` shows what does."
    )


def project_name(side: Side) -> str:
    return side.policy.project or name_of_folder(side.root)


def name_of_folder(root: Path) -> str:
    """The name of a project whose policy gives none."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", root.name).strip("._-")[:100] or "default"


def alternate(trials: list[Trial], watch: Watch, most_rounds: int = MOST_ROUNDS) -> None:
    """Rounds of one burst each, in random order, until all are precise or the time is spent."""
    deadline = time.monotonic() + SECONDS_FOR_A_RESULT * len(trials)
    for rounds in range(1, most_rounds + 1):
        running = [trial for trial in trials if trial.ok]
        for trial in random.sample(running, len(running)):
            trial.burst()
        watch.observe()
        taken = [trial.rounds for trial in running if trial.ok]
        if rounds >= FEWEST_ROUNDS and _are_done(taken, PRECISE_ENOUGH, deadline):
            break
    _alternate_calls(trials)


def _alternate_calls(trials: list[Trial]) -> None:
    """A busy host stalls whole bursts, and three of them could put the wrong provider first."""
    deadline = time.monotonic() + SECONDS_FOR_A_RESULT * len(trials)
    for rounds in range(1, MOST_ROUNDS + 1):
        running = [trial for trial in trials if trial.has_call_time]
        for trial in random.sample(running, len(running)):
            trial.call_burst()
        taken = [trial.call_rounds for trial in running if trial.ok]
        if rounds >= FEWEST_CALL_ROUNDS and _are_done(taken, CALLS_PRECISE_ENOUGH, deadline):
            return


def _are_done(taken: list[list[list[float]]], precision: float, deadline: float) -> bool:
    return time.monotonic() > deadline or all(_is_precise(rounds, precision) for rounds in taken)


def _is_precise(rounds: list[list[float]], precision: float) -> bool:
    levels = [statistics.median(samples) for samples in rounds]
    error = statistics.stdev(levels) / math.sqrt(len(levels))
    return error <= precision * statistics.median(levels)
