import itertools
import random

import pytest

from benchmarks.comparing import simulated_duels
from kernelwatch.comparison.duels import (
    MOST_CPU_PAIRS,
    MOST_PAIRS,
    Contest,
    ProcessPair,
    Round,
    judge_duel,
    knows_memory,
    needing_another_pair,
    needs_checking,
)
from kernelwatch.comparison.model import SideInfo
from kernelwatch.policy import Policy
from kernelwatch.results import Result
from tests.support.comparing import JITTER, timed, verdicts


def pair(ratio, name="device_time"):
    rounds = [Round([1.0], [ratio * one]) for one in JITTER]
    return ProcessPair(timed(1.0, name=name), timed(ratio, name=name), rounds)


def judged(*pairs):
    contest = Contest(timed().key, list(pairs))
    return judge_duel([contest], Policy(), SideInfo(label="a"), SideInfo(label="b"))


def duel(ratios, name="device_time"):
    contest, ratios = Contest(timed().key), itertools.cycle(ratios)
    while not contest.pairs or needing_another_pair([contest], Policy()):
        contest.pairs.append(pair(next(ratios), name))
    return judged(*contest.pairs)


@pytest.mark.parametrize(
    ("ratios", "verdict", "pairs"),
    [
        ([1.002], "same", 2),
        ([1.029, 1.032], "slower", 4),
        ([0.9], "faster", 2),
        ([1.1, 1.0, 1.001, 0.999], "same", 8),
        ([1.019, 1.0205], "inconclusive", MOST_PAIRS),
    ],
)
def test_a_gpu_duel_stops_when_it_knows(ratios, verdict, pairs):
    (row,) = duel(ratios).rows
    assert (row.verdict, row.pairs) == (verdict, pairs)


@pytest.mark.parametrize(("ratio", "pairs"), [(1.001, 1), (0.985, 2), (1.5, 2)])
def test_a_control_that_moved_is_measured_once_more(ratio, pairs):
    base, head = timed(control=True), timed(ratio, control=True)
    contest = Contest(base.key)
    while not contest.pairs or needing_another_pair([contest], Policy()):
        contest.pairs.append(ProcessPair(base, head, pair(ratio).rounds))
    assert len(contest.pairs) == pairs


def test_one_pair_never_convicts():
    comparison = judged(pair(3.0))
    assert (verdicts(comparison), comparison.outcome.exit_status) == (["inconclusive"], 2)
    assert "twice the threshold" in comparison.summary


def test_uneven_cpu_processes_do_not_convict_but_a_real_slowdown_does():
    assert verdicts(duel([1.07, 1.05, 0.95, 1.0, 0.94], "wall_time")) != ["slower"]
    assert verdicts(duel([1.27, 1.15, 1.2, 1.24], "wall_time")) == ["slower"]


def test_a_head_that_breaks_in_any_process_is_broken_but_a_base_only_costs_its_pair():
    crashed = Result(case="gemm", status="crashed")
    assert verdicts(judged(pair(1.0), ProcessPair(timed(), crashed))) == ["broken"]
    assert verdicts(judged(ProcessPair(crashed, timed()), pair(1.0), pair(1.0))) == ["same"]


def test_more_memory_is_confirmed_in_a_second_pair():
    sides = ProcessPair(*(timed(also={"peak_memory": (mib, "MiB")}) for mib in (10, 20)))
    assert needing_another_pair([Contest(timed().key, [sides])], Policy())
    assert verdicts(judged(sides, sides)) == ["same", "slower"]
    alike = ProcessPair(sides.base, sides.base)
    known = [
        knows_memory(Contest(timed().key, p), Policy()) for p in ([sides], [sides] * 2, [alike] * 2)
    ]
    assert known == [False, True, True]


def test_only_a_cpu_result_that_cannot_be_judged_yet_gets_more_than_ten_pairs():
    restless = [1.08, 0.94, 1.04, 0.92, 1.1, 0.98]
    on_cpu = duel(restless, "wall_time")
    assert (on_cpu.outcome.exit_status, on_cpu.rows[0].pairs > MOST_PAIRS) == (0, True)
    assert duel(restless).rows[0].pairs == MOST_PAIRS
    assert duel([1.3, 0.8, 1.15, 0.9], "wall_time").rows[0].pairs == MOST_CPU_PAIRS


def test_one_pair_never_acquits():
    assert (verdicts(judged(pair(1.0))), judged(pair(1.0)).outcome) == (
        ["inconclusive"],
        "unjudged",
    )
    assert verdicts(duel([1.0, 1.1, 1.1, 1.101, 1.099, 1.1])) == ["slower"]


def test_the_noise_of_a_device_is_learned_from_all_its_results():
    def verdict(others):
        contests = [Contest(timed().key, [pair(one) for one in (1.03, 1.031, 1.029, 1.03)])]
        for at in range(12):
            pairs = [pair(1 + others * step) for step in (1, -1, -0.5, 0.5)]
            contests.append(Contest(timed(case=f"other{at}").key, pairs))
        sides = SideInfo(label="a"), SideInfo(label="b")
        return judge_duel(contests, Policy(), *sides).rows[0].verdict

    assert (verdict(0.001), verdict(0.03)) == ("slower", "inconclusive")


@pytest.mark.parametrize("noise", [0.001, 0.01, 0.02])
def test_simulated_duels_are_not_judged_the_wrong_way(noise):
    machine, rng = (
        simulated_duels.Machine("", "device_time", noise, 0.002, 0.02, 0.1),
        random.Random(1),
    )
    duels = [simulated_duels.duel(machine, 4, rng) for _ in range(25)]
    assert "slower" not in {row.verdict for rows in duels for row in rows[:-1]}
    assert "same" not in {rows[-1].verdict for rows in duels}


def with_memory(*mebibytes):
    pairs = [[timed(also={"peak_memory": (one, "MiB")}) for one in (10, mib)] for mib in mebibytes]
    return judged(*(ProcessPair(*sides) for sides in pairs))


def test_memory_that_doubles_in_some_processes_is_not_the_same():
    unsure = with_memory(20, 10, 20, 10)
    assert (verdicts(unsure)[1], unsure.outcome) == ("inconclusive", "unjudged")
    assert (unsure.rows[1].ratio, unsure.rows[1].note) == (2, "worse in 2 of 4 pairs of processes")
    assert verdicts(with_memory(10, *[20] * 7))[1] == "slower"
    assert verdicts(with_memory(20, 10, 10, 10))[1] == "same"


def test_a_duel_that_measured_only_a_control_judged_nothing():
    crashed, control = Result(case="gemm", status="crashed"), timed(case="copy", control=True)
    contests = [
        Contest(crashed.key, [ProcessPair(crashed, crashed)]),
        Contest(control.key, [ProcessPair(control, control)] * 2),
    ]
    comparison = judge_duel(contests, Policy(), SideInfo(label="a"), SideInfo(label="b"))
    assert comparison.outcome.exit_status == 2
    assert "only controls were measured on both sides (1 broken)" in comparison.summary


def erring(base, head, ms=1.0):
    sides = ((base, 1.0), (head, ms))
    return ProcessPair(*(timed(t, tolerance=0.01, also={"error": (e, "")}) for e, t in sides))


def test_an_error_that_leaves_zero_is_a_note_and_never_outranks_a_slowdown():
    assert judged(*[erring(0.0, 1e-4)] * 2).outcome == "passed"
    assert "well inside" in judged(*[erring(0.0, 1e-4)] * 2).rows[1].note
    assert judged(*[erring(0.0, 9e-3)] * 2).outcome == "failed"
    assert judged(*[erring(1e-6, 9e-3, ms=42.0)] * 2).summary.endswith("at worst 42.0x slower.")


def calling(ratio):
    sides = (timed(0.005, also={"call_time": (0.02 * one, "ms")}) for one in (1.0, ratio))
    return ProcessPair(*sides, call_rounds=[Round([0.02], [0.02 * ratio * one]) for one in JITTER])


def test_the_call_time_gates_above_the_noise_of_a_host():
    assert verdicts(judged(*[calling(1.05)] * 3)) == ["same", "same"]
    device, call = judged(*[calling(2.2)] * 2).rows
    assert (device.verdict, call.verdict, call.gates) == ("same", "slower", True)
    assert call.evidence == ["bound by its launch"]


def test_a_device_time_that_is_mostly_the_hosts_gates_above_the_noise_of_a_host():
    def waiting(ratio, share):
        sides = timed(host_share=share), timed(ratio, host_share=share)
        return ProcessPair(*sides, [Round([1.0], [ratio * one]) for one in JITTER])

    assert verdicts(judged(*[waiting(1.06, 0.9)] * 4)) == ["same"]
    assert verdicts(judged(*[waiting(1.06, 0.05)] * 4)) == ["slower"]
    assert verdicts(judged(*[waiting(1.3, 0.9)] * 4)) == ["slower"]


def behaving(base, head):
    return ProcessPair(*(timed(behaviour={"inputs": ["x"], **one}) for one in (base, head)))


def test_a_change_of_behaviour_breaks_head_only_if_a_second_pair_sees_it():
    changed, alike = behaving({}, {"writes": ["x"]}), behaving({"writes": ["x"]}, {"writes": ["x"]})
    assert needs_checking(contest := Contest(timed().key, [changed]))
    assert needing_another_pair([contest], Policy())
    assert verdicts(judged(changed, changed)) == ["broken"]
    assert verdicts(judged(changed, alike)) == verdicts(judged(alike, alike)) == ["same"]
