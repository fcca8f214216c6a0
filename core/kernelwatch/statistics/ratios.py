"""The ratio of two sides, with an interval that allows for a bias that lasts for a process.

Assumptions: the log ratio of one pair of processes is the true log ratio, plus sampling error,
plus a bias that no number of samples removes. Biases are independent between pairs and roughly
normal, but for an occasional outlier. One or two pairs cannot show how large the bias is, so a
prior stands in for it, and the observed spread takes over as pairs are added. The prior itself is
learned on the device, from how the pairs of all the results of a duel differ.

All inputs must be positive.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, median, stdev

from scipy.special import chdtri, stdtr, stdtrit

from kernelwatch.statistics.steps.noise import MAD_TO_SIGMA

CONFIDENCE = 0.95
MEDIAN_INEFFICIENCY = math.sqrt(math.pi / 2)
"""The standard error of a median over that of a mean, for normal samples."""
FEWEST_FOR_MAD = 5
"""Below this, the median absolute deviation is too often near zero."""
NEAR_SHARE = 0.02
"""Where a buffer lies moves its time by up to this much. A sample that is further off stalled."""
OUTLIER_SIGMAS = 4.0
FEWEST_KEPT = 3
"""Two pairs against one may themselves be the outliers."""
PRIOR_FREEDOM = 4
"""In a duel, the prior counts as much as this many pairs. Arbitrary."""
UNPAIRED_FREEDOM = 30
"""Two files can never test their prior, so it is taken as nearly known. Arbitrary."""
DEVICE_CONFIDENCE = 0.99
OWN_CONFIDENCE = 0.9
"""How sure the worst bias is to cover that of the device, and that of the result itself."""
_LARGEST_LOG = 200.0


@dataclass(frozen=True)
class Bias:
    """Standard deviations of the log ratio of two processes that run the same code.

    The interval uses the usual one. A change is claimed only if the worst cannot explain it.
    """

    usual: float
    worst: float
    restlessness: float = 0.0
    """What disturbs bursts disturbs whole processes too: the worst grows by this many errors."""
    lasting: float = 0.0
    """This many errors never average out, so many looks at a restless machine convict nobody."""
    unmeasured: float = 0.0
    """The worst that a device is taken to have, until its pairs show that it has less."""


@dataclass(frozen=True)
class Level:
    """The log of a quantity or of a ratio, with its sampling error."""

    log: float
    error: float = 0.0
    freedom: float = math.inf


@dataclass(frozen=True)
class Ratio:
    estimate: float
    low: float
    high: float
    p_value: float
    """One-sided, in the direction observed, against no change."""


def level_of(logs: Sequence[float]) -> Level:
    """The median of logs. A stalled call moves neither it nor its error."""
    centre, count = median(logs), len(logs)
    if count == 1:
        return Level(centre)
    sigma = stdev(logs) if count < FEWEST_FOR_MAD else mad_sigma(logs)
    return Level(centre, MEDIAN_INEFFICIENCY * sigma / math.sqrt(count), count - 1)


def burst_log(samples: Sequence[float]) -> float:
    """The log of a burst's mean, without its stalls. Each sample may be of other buffers."""
    centre = median(samples)
    near = [one for one in samples if abs(one - centre) <= NEAR_SHARE * centre]
    return math.log(fmean(near or [centre]))


def learned_bias(results: Sequence[Sequence[Level]], least: Bias) -> Bias:
    """A device's bias, from the pairs of processes of each result that it measured."""
    sigma, freedom = _scatter(results)
    errors = [pair.error for pairs in results for pair in pairs]
    lasting = math.sqrt(max(sigma**2 - median(errors or [0.0]) ** 2, 0.0))
    worst = _upper_bound(sigma, freedom, DEVICE_CONFIDENCE, least)
    return replace(least, usual=max(least.usual, lasting), worst=max(worst, lasting))


def _scatter(results: Sequence[Sequence[Level]]) -> tuple[float, int]:
    """The standard deviation between one result's pairs, less outliers, and its freedom."""
    gaps = [abs(a.log - b.log) / math.sqrt(2) for pairs in results for a, b in pairwise(pairs)]
    if len(gaps) >= FEWEST_FOR_MAD:
        limit = OUTLIER_SIGMAS * MAD_TO_SIGMA * median(gaps)
        gaps = [gap for gap in gaps if gap <= limit]
    return math.sqrt(fmean([gap**2 for gap in gaps] or [0.0])), len(gaps)


def _upper_bound(sigma: float, freedom: int, confidence: float, bias: Bias) -> float:
    """One gap bounds nothing: two noisy processes agree by chance too often."""
    bound = sigma * math.sqrt(freedom / chdtri(freedom, confidence)) if freedom > 1 else math.inf
    return max(bias.worst, min(bound, bias.unmeasured))


def paired_ratio(pairs: Sequence[Level], bias: Bias) -> Ratio:
    """Combine the log ratios of independent pairs of processes."""
    kept = _without_outliers(pairs, bias)
    centre = fmean([pair.log for pair in kept], _weights(kept, bias.usual))
    freedom = PRIOR_FREEDOM + len(kept) - 1
    margin = _quantile(freedom) * _error_of_mean(kept, centre, bias.usual)
    unrest = median(pair.error for pair in kept)
    # One result can be far noisier than its device, as when its buffers do not rotate.
    own = _upper_bound(*_scatter([kept]), OWN_CONFIDENCE, bias)
    worst = math.hypot(own, bias.restlessness * unrest)
    error = _error_of_mean(kept, centre, worst)
    if bias.unmeasured:  # The scatter gave the bound, and must not narrow it a second time.
        error = max(error, sum(_weights(kept, worst)) ** -0.5)
    doubt = math.hypot(error, bias.lasting * unrest)
    return _ratio(centre, margin, _tail(centre / doubt, freedom))


def unpaired_ratio(base: Level, head: Level, bias: Bias, floor: float = 0.0) -> Ratio:
    """The ratio of two single processes, whose timer may be off by `floor` in their own unit."""
    centre = head.log - base.log
    error, freedom = _welch(base, head, Level(0, bias.usual, UNPAIRED_FREEDOM))
    worst_error, worst_freedom = _welch(base, head, Level(0, bias.worst, UNPAIRED_FREEDOM))
    margin = math.hypot(_quantile(freedom) * error, floor_margin(base, floor))
    return _ratio(centre, margin, _tail(centre / worst_error, worst_freedom))


def floor_margin(base: Level, floor: float) -> float:
    """An absolute error as a margin on the log ratio."""
    return math.log1p(floor / math.exp(base.log))


def mad_sigma(values: Sequence[float]) -> float:
    centre = median(values)
    return MAD_TO_SIGMA * median(abs(value - centre) for value in values)


def _without_outliers(pairs: Sequence[Level], bias: Bias) -> list[Level]:
    """Drop up to a third of the pairs, where they stand far from the rest."""
    logs = [pair.log for pair in pairs]
    centre = median(logs)
    sigma = max(mad_sigma(logs), bias.worst if len(pairs) < FEWEST_FOR_MAD else bias.usual)
    nearest = sorted(pairs, key=lambda pair: abs(pair.log - centre))
    certain = max(len(pairs) - len(pairs) // 3, FEWEST_KEPT)
    return nearest[:certain] + [
        pair
        for pair in nearest[certain:]
        if abs(pair.log - centre) <= OUTLIER_SIGMAS * math.hypot(sigma, pair.error)
    ]


def _weights(pairs: Sequence[Level], bias: float) -> list[float]:
    return [1 / (bias**2 + pair.error**2) for pair in pairs]


def _error_of_mean(pairs: Sequence[Level], centre: float, bias: float) -> float:
    """The expected error, scaled by how far the pairs really scatter against the prior."""
    weights = _weights(pairs, bias)
    scatter = sum(w * (pair.log - centre) ** 2 for w, pair in zip(weights, pairs, strict=True))
    scale = (PRIOR_FREEDOM + scatter) / (PRIOR_FREEDOM + len(pairs) - 1)
    return math.sqrt(scale / sum(weights))


def _welch(*parts: Level) -> tuple[float, float]:
    """The error of a sum, and its degrees of freedom by Welch and Satterthwaite."""
    variance = sum(part.error**2 for part in parts)
    return math.sqrt(variance), variance**2 / sum(part.error**4 / part.freedom for part in parts)


def _quantile(freedom: float) -> float:
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2))


def _tail(t: float, freedom: float) -> float:
    return float(stdtr(freedom, -abs(t)))


def _ratio(centre: float, margin: float, p_value: float) -> Ratio:
    estimate, low, high = (
        math.exp(max(-_LARGEST_LOG, min(log, _LARGEST_LOG)))
        for log in (centre, centre - margin, centre + margin)
    )
    return Ratio(estimate, low, high, p_value)
