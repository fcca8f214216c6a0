import math
import random

import pytest
from scipy.stats import false_discovery_control

from kernelwatch.statistics.discoveries import discovery_cutoff
from kernelwatch.statistics.ratios import Bias, Level, burst_log, level_of, paired_ratio

BIAS = Bias(usual=0.002, worst=0.004)


@pytest.mark.parametrize(
    ("samples", "time"),
    [([100, 100, 101.5], 100.5), ([100, 101, 900, 102, 101], 101), ([100, 300], 200), ([7], 7)],
    ids=["buffers differ", "one stall", "every other call is slow", "one sample"],
)
def test_a_burst_s_time_is_the_mean_of_its_usual_samples(samples, time):
    assert math.exp(burst_log(samples)) == pytest.approx(time)


def test_the_interval_covers_the_truth_about_as_often_as_it_claims():
    rng = random.Random(1)
    draws = [[Level(rng.gauss(0, BIAS.usual)) for _ in range(3)] for _ in range(2000)]
    ratios = [paired_ratio(pairs, BIAS) for pairs in draws]
    assert 0.95 <= sum(one.low <= 1 <= one.high for one in ratios) / 2000 < 0.999


def test_no_number_of_samples_removes_the_bias_of_a_process():
    assert paired_ratio([level_of([0.0] * 10_000)], BIAS).high > 1 + 2 * BIAS.usual


def test_a_stalled_call_moves_neither_the_level_nor_its_error():
    level = level_of([0.0, 0.001, -0.001, 0.0, 0.001, math.log(50)])
    assert abs(level.log) < 0.001
    assert level.error < 0.001


def test_discoveries_agree_with_scipy():
    rng = random.Random(2)
    p_values = [rng.random() ** 6 for _ in range(200)]
    cutoff = discovery_cutoff(p_values, 0.01)
    assert [p <= cutoff for p in p_values] == list(false_discovery_control(p_values) <= 0.01)


def test_many_restless_pairs_do_not_make_a_small_lean_significant():
    bias = Bias(usual=0.01, worst=0.05, restlessness=2.0, lasting=0.6)
    restless, quiet = ([Level(0.04, error)] * 40 for error in (0.03, 0.001))
    assert paired_ratio(restless, bias).p_value > 0.005 > paired_ratio(quiet, bias).p_value
