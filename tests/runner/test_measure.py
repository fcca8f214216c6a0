from itertools import cycle
from types import SimpleNamespace

import pytest

from kernelwatch_runner.measure import FEWEST_CALL_ROUNDS, FEWEST_ROUNDS, MOST_ROUNDS, alternate


def answering(call_times):
    """A trial of a steady device, whose host gives these times in turn."""
    trial = SimpleNamespace(ok=True, has_call_time=True, rounds=[], call_rounds=[])
    times = cycle(call_times)
    trial.burst = lambda: trial.rounds.append([1.0])
    trial.call_burst = lambda: trial.call_rounds.append([next(times)])
    return trial


@pytest.mark.parametrize(
    ("call_times", "rounds"), [([1.0, 1.01], FEWEST_CALL_ROUNDS), ([1.0, 2.0], MOST_ROUNDS)]
)
def test_a_restless_host_gets_more_rounds_for_every_provider(call_times, rounds):
    trials = [answering([1.0]), answering(call_times)]
    alternate(trials, SimpleNamespace(observe=lambda: None))
    assert [(len(one.rounds), len(one.call_rounds)) for one in trials] == 2 * [
        (FEWEST_ROUNDS, rounds)
    ]
