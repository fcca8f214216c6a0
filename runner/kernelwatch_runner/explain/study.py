"""All that is learnt about one slower result, and the explanation that it adds up to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from kernelwatch.comparison.explanation import (
    MOST_ROWS,
    TRACE_FILE,
    Cure,
    Explanation,
    KernelAccount,
    Reason,
    Share,
)
from kernelwatch.comparison.model import Row
from kernelwatch.records import clip
from kernelwatch.runs import Device
from kernelwatch_runner.explain import account, counters, cures, diffs, findings, timeline
from kernelwatch_runner.explain.account import Facts, KernelPair, code, first_line
from kernelwatch_runner.explain.answers import Event, HostProfile, Kernel, Recipe
from kernelwatch_runner.explain.listings import Listings
from kernelwatch_runner.explain.timeline import Timeline
from kernelwatch_runner.session import Trial
from kernelwatch_runner.session.process import Fault
from kernelwatch_runner.telemetry.discovery import is_cpu

TRACED_CALLS = 4
DISTURBED_FROM = 2.0
DISTURBED = (
    "Base's kernels add up to over twice its time in the duel. Unless they overlap, another "
    "process used the card during the trace, and their times are too long."
)
MOST_KERNELS = 3
MOST_FUNCTIONS = 12
SMALLEST_SHARE = 0.15
"""A kernel with less of the slowdown is not looked into."""

_EVENTS = TypeAdapter(list[Event])
_KERNELS = TypeAdapter(list[Kernel])


@dataclass(eq=False)
class Study:
    row: Row
    stack_change: str | None = None
    facts: Facts | None = None
    identities: Sequence[str] = ()
    timelines: Sequence[Timeline] = ()
    accounts: list[KernelAccount] = field(default_factory=list)
    """One for each of the facts' kernels."""
    recipe: Recipe | None = None
    search: cures.Search | None = None
    search_seconds: float = 0.0
    cure: Cure | None = None
    notes: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    raw_files: dict[str, str] = field(default_factory=dict)

    @property
    def suspect(self) -> KernelPair | None:
        """The kernel that slowed the most."""
        return self.facts.kernels[0] if self.facts and self.facts.kernels else None

    @property
    def turn(self) -> int:
        return self.suspect.turn if self.suspect else 0

    @property
    def lost_in_turn(self) -> float:
        """The ms by which that one launch of the suspect grew."""
        name = self.suspect.name if self.suspect else ""
        times = [side.launches(name)[self.turn :][:1] for side in self.timelines]
        return (times[1][0] - times[0][0]) / 1e3 if times and all(times) else 0.0

    def look(self, base: Trial, head: Trial, device: Device) -> None:
        trials = base, head
        self.identities = [trial.entry.identity for trial in trials]
        profiles = [HostProfile.model_validate(trial.inspect("host")) for trial in trials]
        facts = Facts(
            lost_ms=(self.row.head or 0) - (self.row.base or 0),
            functions=timeline.host_growth(*profiles),
            host_ms=(profiles[0].ms, profiles[1].ms),
            stack_change=self.stack_change,
        )
        if not is_cpu(device):
            self._trace(facts, base, head)
        slowed = _slowed(facts)
        turns = [
            timeline.worst_turn(
                self.timelines[0].launches(old.name), self.timelines[1].launches(new.name)
            )
            for old, new in slowed
        ]
        before, after = (
            self._kernels_of(
                trial, {pair[at].name: turn for pair, turn in zip(slowed, turns, strict=True)}
            )
            for at, trial in enumerate(trials)
        )
        facts.rewritten = {
            name
            for name, old in before.items()
            if (new := after.get(name))
            and (old.source, old.constants) != (new.source, new.constants)
        }
        pairs = [
            KernelPair(
                new.name, old.base, new.head, before.get(old.name), after.get(new.name), turn
            )
            for (old, new), turn in zip(slowed, turns, strict=True)
        ]
        if is_cpu(device):
            pairs = _interpreted(facts, before, after)
        for pair in pairs:
            # Two kernels of different names can be compared only if both are Triton's.
            if (pair.base and pair.head) or not facts.launches_changed_most:
                self.accounts.append(self._compare(pair, device))
                facts.kernels.append(pair)
        # Half of the facts would say that the profilers found nothing.
        self.facts = facts

    def _trace(self, facts: Facts, base: Trial, head: Trial) -> None:
        def events(trial: Trial, calls: int, lines: bool) -> list[Event]:
            return _EVENTS.validate_python(trial.inspect("trace", calls=calls, lines=lines))

        origins = [timeline.origins_in(events(trial, 1, True)) for trial in (base, head)]
        calls: dict[Trial, list[timeline.Call]] = {base: [], head: []}
        for trial in (base, head, head, base):  # So that a drifting clock favours neither.
            calls[trial] += timeline.calls_in(events(trial, TRACED_CALLS, False))
        if not all(calls.values()):
            self.notes.append("torch's profiler recorded no whole call on this GPU.")
            return
        undisturbed = map(timeline.quicker_half, calls.values())
        self.timelines = [Timeline(*side) for side in zip(undisturbed, origins, strict=True)]
        facts.shares = timeline.device_shares(*self.timelines)
        traced = sum(one.base for one in facts.shares if one.kind in ("kernel", "copy"))
        if self.row.base and traced > DISTURBED_FROM * self.row.base:
            self.notes.append(DISTURBED)
        self.files[TRACE_FILE] = timeline.perfetto_trace(*self.timelines)

    def _kernels_of(self, trial: Trial, turns: dict[str, int]) -> dict[str, Kernel]:
        """With a Triton that cannot be looked into, the trace still names the slow kernel."""
        try:
            kernels = _KERNELS.validate_python(trial.inspect("kernels", turns=turns))
        except Fault as fault:
            note = f"Its kernels could not be read: {first_line(fault).rstrip('.')}."
            if note not in self.notes:
                self.notes.append(note)
            return {}
        return {kernel.name: kernel for kernel in kernels}

    def _compare(self, pair: KernelPair, device: Device) -> KernelAccount:
        base, head = pair.base, pair.head
        stages = {}
        if base and head:
            stages["source"] = diffs.source_diff(base.source, head.source)
        stem = f"{len(self.accounts) + 1}-{re.sub(r'[^A-Za-z0-9_]', '_', pair.name)[:80]}"
        if base and head and base.binary and head.binary:
            old, new = Listings(base.binary), Listings(head.binary)
            pair.ranked = findings.compare(old, new, (base.grid, head.grid), device.compute_units)
            for stage in [stage for stage in new.stages if stage in old.stages]:
                stages[stage] = diffs.diff_of(old.stages[stage], new.stages[stage])
            pair.same_binary = base.grid == head.grid and not any(stages.values())
            for label, side in (("base", old), ("head", new)):
                for stage in side.stages.keys() & side.binary.stages.keys():
                    self.raw_files[f"{stem}.{label}.{stage}"] = side.binary.stages[stage]
        named = {stage: f"{stem}.{stage}.diff" for stage, text in stages.items() if text}
        self.files |= {name: stages[stage] for stage, name in named.items()}
        return KernelAccount(
            name=pair.name,
            settings=[clip(one) for one in pair.settings[:MOST_ROWS]],
            findings=[one.finding for one in pair.ranked],
            diffs=named,
        )

    def launched(self, side: int) -> list[str]:
        """The functions that a call of base (0) or head (1) launches, in order."""
        work = self.timelines[side].typical.device
        in_order = sorted(work, key=lambda event: event.correlation or 0)
        return [timeline.function_name(one.name) for one in in_order if one.category == "kernel"]

    @property
    def functions(self) -> list[str]:
        """The suspect's name on each side, as a profiler knows it."""
        if (pair := self.suspect) is None or not self.timelines:
            return []
        names = pair.base.name if pair.base else pair.name, pair.name
        found = [
            [one.name for one in side.typical.device if timeline.short_name(one.name) == name]
            for side, name in zip(self.timelines, names, strict=True)
        ]
        return [timeline.function_name(one[0]) for one in found] if all(found) else []

    def picked(self, side: int) -> list[dict[str, object]]:
        kernel = self.suspect and (self.suspect.base, self.suspect.head)[side]
        return [cures.Candidate(kernel, {}).override()] if kernel and kernel.candidates else []

    def add_counters(self, base: counters.Readings, head: counters.Readings) -> None:
        sentence, changed = counters.compare_counters(base, head)
        ranked = self.suspect.ranked if self.suspect else []
        ranked += counters.counted_reasons(base, head)
        ranked.sort(key=lambda one: -one.weight)
        update = {
            "hardware": sentence,
            "counters": changed,
            "findings": [r.finding for r in ranked],
        }
        self.accounts[0] = self.accounts[0].model_copy(update=update)

    def conclude(self) -> Explanation:
        row, facts, search = self.row, self.facts, self.search
        reason, sentence = Reason.UNKNOWN, "It could not be explained."
        if facts is not None:
            reason, sentence = account.first_sentence(facts)
        notes = [account.note_on_settings(self.suspect)] if self.suspect else []
        if search and search.attempts and not self.cure:
            ending = ", and the budget ran out" if search.ran_out else ""
            notes.append(f"No cure was among the {len(search.attempts)} configs tried{ending}.")
        on_stacks = [
            Cure(sentence=f"On the stack {code(name)}, head is not slow.", stack=name)
            for name in row.cured_by
        ]
        on_host = reason in (Reason.PYTHON, Reason.UNKNOWN)
        return Explanation(
            **dict(row.key),
            metric=row.metric,
            base=row.base or 0.0,
            head=row.head or 0.0,
            reason=reason,
            sentence=clip(sentence),
            cures=[*filter(None, [self.cure]), *on_stacks],
            shares=_most_telling(facts.shares) if facts else [],
            functions=_listed(facts.functions) if facts and on_host else [],
            kernels=self.accounts,
            attempts=search.attempts if search else [],
            search_seconds=self.search_seconds if self.cure else None,
            notes=[*filter(None, notes), *self.notes][:MOST_ROWS],
            files={
                name: clip(text, len(text) + 1)
                for name, text in (self.files | self.raw_files).items()
            },
        )


def _slowed(facts: Facts) -> list[tuple[Share, Share]]:
    """The kernels to look into, as base and head launch them. One may have replaced another."""
    if not facts.is_on_device:
        return []
    if facts.launches_changed_most:
        return [(facts.dropped[0], facts.added[0])] if facts.is_swap else []
    slowed = facts.slowed[:MOST_KERNELS]
    worth = slowed[:1] + [one for one in slowed[1:] if (one.share or 0) >= SMALLEST_SHARE]
    return [(one, one) for one in worth]


def _interpreted(
    facts: Facts, before: dict[str, Kernel], after: dict[str, Kernel]
) -> list[KernelPair]:
    """Under Triton's interpreter a kernel is a Python function, and a lone one is the call."""
    if len(after) != 1 or before.keys() != after.keys():
        return []
    (name,) = after
    pair = KernelPair(name, *facts.host_ms, before[name], after[name])
    return [pair] if pair.changed else []


def _listed(functions: Sequence[timeline.Growth]) -> list[Share]:
    """The user's first, if there is no room for all."""
    kept = sorted(functions, key=lambda one: not one.is_users)[:MOST_FUNCTIONS]
    return [one.share for one in functions if one in kept]


def _most_telling(shares: Sequence[Share]) -> list[Share]:
    kept = sorted(shares, key=lambda one: -abs(one.growth))[:MOST_ROWS]
    return [one for one in shares if one in kept]
