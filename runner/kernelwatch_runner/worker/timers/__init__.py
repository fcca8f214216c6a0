"""Ways to time a call. A method's name changes whenever its numbers could."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, Protocol

Metrics = dict[str, dict[str, Any]]


class Mode(IntEnum):
    """How a sample's calls are made. A later one suits more calls, and is less exact.

    Both sides of a duel use the later of their two, since the modes' overheads differ.
    """

    GRAPH = 0
    QUEUE = 1
    DRAIN = 2
    """By the wall clock, until every thread and stream has finished."""


def metric(unit: str, samples: list[float], method: str) -> dict[str, Any]:
    return {"unit": unit, "samples": rounded(samples), "method": method}


def rounded(samples: list[float]) -> list[float]:
    return [float(f"{sample:.7g}") for sample in samples]


@contextmanager
def no_collection() -> Iterator[None]:
    """A garbage collection in a burst would be charged to whichever call it fell in."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Timer(Protocol):
    """Times one workload by its device's main method."""

    name: str
    method: str
    call_method: str | None
    """That of `call_time`. None where the main time is the caller's already."""
    calls: int
    """Calls in one sample. Both sides of a duel use the same number."""
    mode: Mode
    caution: str | None
    metrics: Metrics
    """What it measured on the way, such as memory."""
    evidence: dict[str, Any]
    hazards: dict[str, str]
    capture_failed: bool
    """That may leave the process unfit for the next case."""

    def use(self, mode: Mode) -> None:
        """Go over to a later mode."""

    def burst(self) -> list[float]:
        """A few samples, each in ms a call."""

    def call_burst(self) -> list[float]:
        """The same for `call_time`."""

    def last_output(self) -> Any:
        """Of the newest timed call on the workload's own buffers."""

    def sustain(self, seconds: float) -> tuple[int, float]:
        """Call without pause; give the number of calls and the ms that they took."""
