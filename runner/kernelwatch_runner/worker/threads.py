"""Work that a call leaves running on other Python threads when it returns."""

import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType

LISTENER = "kernelwatch listener"
PATIENCE_SECONDS = 1.0
"""A thread that does not come to rest in this time is not the call's, and is never waited for."""
POLL_SECONDS = 5e-5
WAKING_SECONDS = 0.002
CONFIRMING_CALLS = 8
CONFIRMATIONS = 2
_WAITING = {"threading.py": "wait", "thread.py": "_worker", "selectors.py": "select"}
"""Where the standard library's idle threads stand."""

Place = tuple[object, int]


class Threads:
    """Made before the first call: a thread that exists then is taken to be at rest."""

    def __init__(self) -> None:
        self._resting: dict[threading.Thread, Place] = {
            thread: _place(frame) for thread, frame in _others().items()
        }
        self.endless: set[threading.Thread] = set()
        self._began = set(self._resting)

    @property
    def spoil_others(self) -> bool:
        """Whether one that the call started would run on beside the next case."""
        return any(thread.is_alive() for thread in self.endless - self._began)

    def exist(self) -> bool:
        return bool(_others().keys() - self.endless)

    def finish(self) -> bool:
        """Wait for them, and say whether any still had work. It is slow if there are threads."""
        if not (alive := _others().keys() - self.endless):
            return False
        before = {thread: _nanoseconds_run(thread) for thread in alive}
        was_busy = bool(self._busy())
        time.sleep(WAKING_SECONDS)
        self.wait()
        return was_busy or any(_nanoseconds_run(one) != run for one, run in before.items())

    def work_after(self, call: Callable[[], object]) -> bool:
        """Whether they keep doing so. A library's own thread wakes now and then, after any call."""
        seen = 0
        for _ in range(CONFIRMING_CALLS):
            call()
            if (seen := seen + self.finish()) == CONFIRMATIONS:
                return True
        return False

    def wait(self) -> None:
        """Twice at rest, with a pause between in which a thread that was woken can start."""
        deadline, quiet = time.monotonic() + PATIENCE_SECONDS, 0
        while quiet < 2:
            time.sleep(POLL_SECONDS)
            quiet = 0 if (busy := self._busy()) else quiet + 1
            if busy and time.monotonic() > deadline:
                return self._give_up(busy)
        return None

    def _give_up(self, busy: list[threading.Thread]) -> None:
        """One that has stopped moving waits for its next task; the rest never stop."""
        before = list(map(_nanoseconds_run, busy))
        time.sleep(25 * WAKING_SECONDS)
        frames = _others()
        for thread, run in zip(busy, before, strict=True):
            if thread in frames and _nanoseconds_run(thread) == run:
                self._resting[thread] = _place(frames[thread])
            else:
                self.endless.add(thread)

    def _busy(self) -> list[threading.Thread]:
        return [
            thread
            for thread, frame in _others().items()
            if thread not in self.endless
            and self._resting.get(thread) != _place(frame)
            and (isinstance(thread, threading.Timer) or not _is_waiting(frame))
        ]


def _others() -> dict[threading.Thread, FrameType]:
    frames = sys._current_frames()
    del frames[threading.get_ident()]  # It would make a cycle that keeps callers' tensors alive.
    return {
        thread: frames[thread.ident]
        for thread in threading.enumerate()
        if thread.ident in frames
        and thread.name != LISTENER
        and not isinstance(thread, threading._DummyThread)  # Autograd's, which a call waits for.
    }


def _place(frame: FrameType) -> Place:
    return frame.f_code, frame.f_lineno


def _is_waiting(frame: FrameType) -> bool:
    return _WAITING.get(frame.f_code.co_filename.rpartition("/")[2]) == frame.f_code.co_name


def _nanoseconds_run(thread: threading.Thread) -> str | None:
    try:
        return Path(f"/proc/self/task/{thread.native_id}/schedstat").read_text().split()[0]
    except OSError:
        return None
