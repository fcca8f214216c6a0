"""Alternating two sides' bursts until their ratio is precise enough.

A card's clock drifts with its power and heat. Bursts taken back to back see the same clock, and a
random, balanced order cancels what one leaves behind for the next.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from kernelwatch.comparison.duels import Round
from kernelwatch.statistics.ratios import level_of

Burst = Callable[[], Sequence[float]]
"""Takes samples in ms; none if its side failed."""

PRECISION_IN_CHANGES = 0.02
"""A change of 40% need not be known to 0.1%."""


@dataclass(frozen=True)
class Patience:
    """How long one pair of processes goes on. There are two pairs at least."""

    fewest: int
    most: int
    seconds: float
    """Past this, a fresh pair tells more than further rounds."""
    precision: float
    """The standard error to reach, in thresholds."""


ON_CPU = Patience(8, 64, 1.5, 0.05)
ON_GPU = Patience(4, 32, 0.75, 0.07)
"""At the default threshold two pairs then reach 0.1%, and their processes are off by more."""
FOR_CALL_TIME = Patience(2, 12, 0.2, 0.15)


def alternate(
    base: Burst, head: Burst, threshold: float, random: Random, patience: Patience = ON_CPU
) -> list[Round]:
    """It stops early if a side fails."""
    rounds: list[Round] = []
    deadline, wanted = time.monotonic() + patience.seconds, patience.precision * threshold
    while len(rounds) < patience.fewest or not (
        len(rounds) >= patience.most or time.monotonic() > deadline or is_precise(rounds, wanted)
    ):
        for base_first in random.sample([True, False], 2):
            first, second = (base, head) if base_first else (head, base)
            if not ((early := first()) and (late := second())):
                return rounds
            rounds.append(Round(early, late) if base_first else Round(late, early))
    return rounds


def is_precise(rounds: Sequence[Round], error: float) -> bool:
    if not all(one.has_ratio for one in rounds):
        return True
    ratio = level_of([one.log_ratio for one in rounds])
    return ratio.error <= max(error, PRECISION_IN_CHANGES * abs(ratio.log))
