"""A script in mid-run: it stops at each call of a timer that the runner wants to measure.

The script owns the main thread, so the runner's requests are answered from inside its timer call.
While a script is only being listed it never stops, and each call is announced as it happens.
"""

import dataclasses
import json
import math
import os
import sys
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker import seeding
from kernelwatch_runner.worker.answering import answer, describe_error
from kernelwatch_runner.worker.channel import Channel
from kernelwatch_runner.worker.places import is_library
from kernelwatch_runner.worker.requests import Requests
from kernelwatch_runner.worker.scripts.names import Name, name_of_call

LONGEST_MESSAGE = 4000
_TUNERS = ("autotun", "/torch/_inductor/", "/torch/_dynamo/")


@dataclass(frozen=True)
class Times:
    """What a script gets back, in ms a call. NaN if it was not timed."""

    main: list[float]
    by_the_clock: list[float]
    is_measured: bool = False


NOT_TIMED = Times([math.nan], [math.nan])


class Session:
    def __init__(
        self, channel: Channel, requests: Requests, path: str, takes_nan: bool, are_tests: bool
    ) -> None:
        """A script that `takes_nan` gets that where a real number would be costly and unwanted."""
        self.path, self.takes_nan = path, takes_nan
        self.part: Name | None = None
        """The name of the table's cell or of the test that is running."""
        self._needs_all = not takes_nan and not are_tests
        self._channel, self._requests = channel, requests
        self._wanted: dict[str, Any] | None = None
        self._seen: Counter[str] = Counter()
        self._process, self._depth = os.getpid(), 0

    def begin(self, request: dict[str, Any]) -> None:
        """`list` runs it to its end. `reach` names the call to stop at, or none to finish."""
        self._wanted = None if request["do"] == "list" else request

    @property
    def has_met(self) -> bool:
        return bool(self._seen)

    def takes_over(self) -> bool:
        """A timer is left alone inside another one, and where a tuner calls it."""
        is_main = threading.current_thread() is threading.main_thread()
        if self._depth or not is_main or os.getpid() != self._process:
            return False
        frame = sys._getframe().f_back
        while frame is not None:
            file = frame.f_code.co_filename
            if any(word in file for word in _TUNERS) and is_library(file):
                return False
            frame = frame.f_back
        return True

    @contextmanager
    def inside_a_timer(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def running(self, part: Name) -> Iterator[None]:
        outer, self.part = self.part, part
        self._requests.heap.fill()
        try:
            yield
        finally:
            self.part = outer

    def wants(self, part: Name) -> bool:
        """Whether a part must run. One with no call that is wanted can be left out whole."""
        return self._wanted is None or self._wanted["part"] == key_of(part) or self._needs_all

    def name_for(self, timed: Any) -> Name:
        found = name_of_call(timed, sys._getframe(), self.path)
        if self.part is None:
            return found
        return dataclasses.replace(self.part, spare={**found.params, **found.spare})

    def meet(self, name: Name, workload: Workload, may_give_nan: bool = False) -> Times:
        """One call of a timer. What is not measured is called once, so the script can go on."""
        key = key_of(name)
        self._seen[key] += 1
        place = f"{key} {self._seen[key]}"
        call = {**dataclasses.asdict(name), "place": place, "part": self.part and key_of(self.part)}
        gives_nan = may_give_nan and self.takes_nan
        self._tell({"call": call, "gave_nan": gives_nan})
        with self.inside_a_timer():
            times = (
                self._serve(workload) if self._wanted and self._wanted["place"] == place else None
            )
            times = times or (NOT_TIMED if gives_nan else self._once(workload))
        # The two sides may differ in what they drew before, and must not in what they draw next.
        self.reseed(place)
        self._requests.heap.fill()
        return times

    def reseed(self, place: str) -> None:
        seeding.seed(zlib.crc32(place.encode()))

    def _tell(self, news: dict[str, Any]) -> None:
        """Outside a listing, it only shows that the script is getting on."""
        self._channel.send({"value": news if self._wanted is None else {}})

    def part_failed(self, part: Name, status: str, error: BaseException | str) -> None:
        message = (error if isinstance(error, str) else describe_error(error))[:LONGEST_MESSAGE]
        names = {**dataclasses.asdict(part), "part": key_of(part), "place": key_of(part)}
        self._tell({"call": {**names, "status": status, "message": message}})

    def _serve(self, workload: Workload) -> Times | None:
        requests = self._requests
        requests.offered, requests.times, requests.call_times = workload, [], []
        self._channel.send({"value": {"is_reached": True}})
        while (request := self._channel.receive())["do"] != "reach":
            self._channel.send(answer(requests, request))
        self._wanted = request
        del requests.offered
        return (
            Times(requests.times, requests.call_times or requests.times, True)
            if requests.times
            else None
        )

    def _once(self, workload: Workload) -> Times:
        finish: Callable[[], None] = (
            self._requests.gpu.synchronize if self._requests.gpu else _nothing
        )
        if workload.reset is not None:
            workload.reset()
        finish()
        began = time.perf_counter()
        workload.run()
        finish()
        taken = [(time.perf_counter() - began) * 1e3]
        return Times(taken, taken)


def key_of(name: Name) -> str:
    return json.dumps([name.case, name.provider, name.params], sort_keys=True)


def _nothing() -> None:
    pass
