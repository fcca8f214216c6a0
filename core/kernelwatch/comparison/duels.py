"""Judging a duel, where the unit of evidence is a pair of fresh processes.

Measure every result in one pair, then add a pair for each of `needing_another_pair` until it
returns nothing or the time is spent, then call `judge_duel`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from statistics import median

from kernelwatch import metrics
from kernelwatch.behaviour import DIFFERS, behaviour_changes
from kernelwatch.comparison.matches import Match, Rules, presence_rows
from kernelwatch.comparison.model import Comparison, Row, SideInfo, Verdict
from kernelwatch.comparison.outcome import conclude, is_too_wide
from kernelwatch.comparison.verdicts import (
    EXACT_METRICS,
    GPU_TIMES,
    Claim,
    exact_claim,
    judge_claims,
    limit_of,
    reported_rows,
    with_ratio,
)
from kernelwatch.identity import ResultKey
from kernelwatch.policy import Policy
from kernelwatch.results import Result, Status
from kernelwatch.statistics.ratios import (
    Bias,
    Level,
    burst_log,
    learned_bias,
    level_of,
    paired_ratio,
)

GPU_BIAS = Bias(usual=0.0021, worst=0.004, unmeasured=0.035)
"""The least that is assumed. An H100 process is off by 0.15%, and so a pair by 0.21%."""
HOST_BIAS = Bias(usual=0.03, worst=0.05, unmeasured=0.1)
"""Processes that launch the same kernel on one host differ by about 2%, and so a pair by 3%."""
CPU_BIAS = Bias(usual=0.01, worst=0.05, restlessness=2.0, lasting=0.6)
"""Memory layout and the core's neighbours can shift a whole CPU process by several percent."""
FEWEST_PAIRS = 2
"""One process can be an outlier, so one pair neither convicts nor acquits."""
MOST_PAIRS = 10
MOST_CPU_PAIRS = 40
"""For a wall time that could not be judged yet: its pairs are noisy, and quick to start."""
STILL_CONTROL = 0.002
"""A control that moved by more than a pair's usual error gets a second pair. Others need none."""
MOST_PAIRS_WITHOUT_GATING = 4
"""A control or a muted case is worth confirming, but not the whole budget."""


@dataclass(frozen=True)
class Round:
    """Samples in ms, of one burst on each side, taken back to back."""

    base: Sequence[float]
    head: Sequence[float]

    @property
    def has_ratio(self) -> bool:
        return min(median(self.base), median(self.head)) > 0

    @property
    def log_ratio(self) -> float:
        return burst_log(self.head) - burst_log(self.base)


@dataclass(frozen=True)
class ProcessPair:
    """What two processes, one a side, gave for a result. None if a side's suite lacks it."""

    base: Result | None
    head: Result | None
    rounds: Sequence[Round] = ()
    """Of the main time."""
    call_rounds: Sequence[Round] = ()


@dataclass(frozen=True)
class Contest:
    """One result in all the pairs that measured it. `Policy.current_key` pairs up renamed ones."""

    key: ResultKey
    pairs: list[ProcessPair] = field(default_factory=list)


def judge_duel(
    contests: Sequence[Contest],
    policy: Policy,
    base: SideInfo,
    head: SideInfo,
    *,
    warnings: Sequence[str] = (),
    reproduce: str | None = None,
    today: date | None = None,
) -> Comparison:
    rules = Rules.of(policy, today)
    rows = reported_rows([claim for claims in _claims(contests, rules) for claim in claims])
    return conclude(rows, base, head, confirmed=True, warnings=warnings, reproduce=reproduce)


def needing_another_pair(
    contests: Sequence[Contest], policy: Policy, *, today: date | None = None
) -> list[Contest]:
    """What is not settled yet, the likeliest slowdown first. In the end, none."""
    rules = Rules.of(policy, today)
    owned = [(at, claim) for at, own in enumerate(_claims(contests, rules)) for claim in own]
    rows = judge_claims([claim for _, claim in owned])
    open_rows = [
        (at, row)
        for (at, claim), row in zip(owned, rows, strict=True)
        if _is_open(claim, row, len(contests[at].pairs))
    ]
    open_rows.sort(key=lambda one: (not one[1].gates, -(one[1].worsening or math.inf)))
    return [contests[at] for at in dict.fromkeys(at for at, _ in open_rows)]


def knows_memory(contest: Contest, policy: Policy) -> bool:
    """Whether more readings of peak memory could not change its verdict."""
    (claims,) = _claims([contest], Rules.of(policy, None))
    return any(
        claim.row.metric == metrics.PEAK_MEMORY
        and claim.repeated
        and claim.row.verdict is not Verdict.INCONCLUSIVE
        for claim in claims
    )


def needs_checking(contest: Contest) -> bool:
    """Whether the next pair must look at its behaviour: at first, and to confirm a change."""
    seen = _behaviour_changes(contest.pairs)
    return not seen or (len(seen) < FEWEST_PAIRS and bool(seen[0]))


def looks_unchanged(contest: Contest, policy: Policy) -> bool:
    """Whether one pair found nothing, so that only its second pair is outstanding."""
    (claims,) = _claims([contest], Rules.of(policy, None))
    rows = [claim.row for claim in claims if claim.row.gates and not claim.settled]
    is_level = all((row.worsening or 1.0) <= limit_of(row) for row in rows)
    return len(contest.pairs) == 1 and is_level


def _is_open(claim: Claim, row: Row, pairs: int) -> bool:
    if row.metric == metrics.WALL_TIME and is_too_wide(row):
        return pairs < MOST_CPU_PAIRS
    if claim.explains or pairs >= (MOST_PAIRS if row.gates else MOST_PAIRS_WITHOUT_GATING):
        return False
    has_moved = row.metric == metrics.DEVICE_TIME and abs((row.ratio or 1.0) - 1) > STILL_CONTROL
    if has_moved and not claim.repeated:
        return True
    if row.verdict is Verdict.INCONCLUSIVE:
        return row.gates or row.metric != metrics.CALL_TIME
    if claim.settled:
        return (claim.row.verdict.is_change or row.verdict is Verdict.BROKEN) and not claim.repeated
    may_be_faster = row.verdict is Verdict.SAME and (row.worsening or 1.0) < 1 / limit_of(row)
    return may_be_faster and pairs < MOST_PAIRS_WITHOUT_GATING


@dataclass(frozen=True)
class _Readings:
    """One metric of one result, in each pair of processes."""

    match: Match
    metric: str
    pairs: list[list[Round]]

    @cached_property
    def levels(self) -> list[Level]:
        """Empty for what has no noise, or no ratio."""
        every_round = (one for rounds in self.pairs for one in rounds)
        if self.metric in EXACT_METRICS or not all(one.has_ratio for one in every_round):
            return []
        return list(map(_log_ratio, self.pairs))


def _claims(contests: Sequence[Contest], rules: Rules) -> list[list[Claim]]:
    """Each contest's. They are made together, since all of them show the device's noise."""
    found = [_sift(contest, rules) for contest in contests]
    levels: dict[str, list[list[Level]]] = {}
    for readings in (one for measured, _ in found for one in measured):
        levels.setdefault(readings.metric, []).append(readings.levels)
    biases = {name: learned_bias(seen, _least_bias(name)) for name, seen in levels.items()}
    return [
        [_claim(one, biases[one.metric]) for one in measured] + settled
        for measured, settled in found
    ]


def _least_bias(metric: str) -> Bias:
    if metric in (metrics.CALL_TIME, metrics.HOST_TIME):
        return HOST_BIAS
    return GPU_BIAS if metric in GPU_TIMES else CPU_BIAS


def _sift(contest: Contest, rules: Rules) -> tuple[list[_Readings], list[Claim]]:
    """What statistics must judge, and what needs none."""
    if not contest.pairs:
        return [], []
    decisive = _decisive_pair(contest.pairs)
    if (rows := presence_rows(decisive.base, decisive.head, rules)) is not None:
        is_sure = not (_is_whole(decisive) and needs_checking(contest))
        return [], [Claim(row, settled=True, repeated=is_sure) for row in rows]
    matched = [
        (Match(pair.base, pair.head, rules), pair)
        for pair in contest.pairs
        if pair.base and pair.head and _is_whole(pair)
    ]
    first = matched[0][0]
    measured = [
        _Readings(first, name, [found for one in matched if (found := _rounds(name, *one))])
        for name in first.shared_metrics
    ]
    return measured, [Claim(row, settled=True) for row in first.vanished_rows()]


def _is_whole(pair: ProcessPair) -> bool:
    return bool(pair.base and pair.head and pair.base.status is pair.head.status is Status.OK)


def _decisive_pair(pairs: Sequence[ProcessPair]) -> ProcessPair:
    """A head that breaks in any process is broken; a base that breaks only costs that pair."""
    bases = [pair.base for pair in pairs if pair.base and pair.base.status.broken]
    for pair in pairs:
        if pair.head and pair.head.status.broken:
            return replace(pair, base=bases[0]) if bases else pair
    whole = next(filter(_is_whole, pairs), pairs[0])
    seen = _behaviour_changes(pairs)
    base, head = (one and one.behaviour for one in (whole.base, whole.head))
    if whole.head and base and head and not set.intersection(*seen):
        like_base = base.model_copy(update={"check": head.check})
        return replace(whole, head=whole.head.model_copy(update={"behaviour": like_base}))
    return whole


def _behaviour_changes(pairs: Sequence[ProcessPair]) -> list[set[str]]:
    """The kinds that each pair saw. A change counts only if all of them did."""
    sides = [(p.base.behaviour, p.head.behaviour) for p in pairs if p.base and p.head]
    looked = [(base, head) for base, head in sides if base and head]
    # An output that differs between base's own processes, such as an address, proves nothing.
    excused = {DIFFERS} if len({base.digest for base, _ in looked}) > 1 else set()
    return [set(behaviour_changes(*both)) - excused for both in looked]


def _claim(readings: _Readings, bias: Bias) -> Claim:
    match, metric, pairs = readings.match, readings.metric, readings.pairs
    values = [
        (median(median(r.base) for r in rounds), median(median(r.head) for r in rounds))
        for rounds in pairs
    ]
    before, after = (median(side) for side in zip(*values, strict=True))
    row = match.draft(metric, before, after).model_copy(update={"pairs": len(pairs)})
    repeated = len(pairs) >= FEWEST_PAIRS
    if not readings.levels:
        return replace(exact_claim(match, row, values), repeated=repeated)
    ratio = paired_ratio(readings.levels, bias)
    return Claim(
        with_ratio(row, ratio), ratio.p_value, repeated=repeated, explains=not match.gates(metric)
    )


def _rounds(metric: str, match: Match, pair: ProcessPair) -> list[Round]:
    """Two times are measured in alternation; another metric is one round a pair."""
    alternated = {match.base.main_time_name: pair.rounds, metrics.CALL_TIME: pair.call_rounds}
    if rounds := [one for one in alternated.get(metric, ()) if one.base and one.head]:
        return rounds
    if metric not in match.base.metrics or (name := match.head_name(metric)) is None:
        return []
    return [Round(match.base.metrics[metric].samples, match.head.metrics[name].samples)]


def _log_ratio(rounds: Sequence[Round]) -> Level:
    if len(rounds) > 1:
        return level_of([one.log_ratio for one in rounds])
    base, head = (
        level_of([math.log(sample) for sample in side if sample > 0])
        for side in (rounds[0].base, rounds[0].head)
    )
    return Level(head.log - base.log, math.hypot(base.error, head.error))
