"""One result in the making: open in a worker, timed a burst at a time, and checked again."""

import statistics
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Protocol, Self, TypeVar

from pydantic import ValidationError

from kernelwatch import limits, metrics
from kernelwatch.behaviour import DIFFERS, Behaviour
from kernelwatch.devices import Work
from kernelwatch.errors import describe_invalid
from kernelwatch.records import Record, clip
from kernelwatch.results import Metric, Result, Status
from kernelwatch.runs import Device
from kernelwatch_runner.session.answers import (
    Burst,
    Closed,
    Compared,
    Entry,
    Opened,
    Sustained,
    Timing,
    Widened,
)
from kernelwatch_runner.session.plausibility import impossible
from kernelwatch_runner.session.process import Fault, Untrustworthy
from kernelwatch_runner.worker.timers import Mode

Answer = TypeVar("Answer", bound=Record)

SUSTAINED_METHOD = "sustained/1"
SUSTAIN_SECONDS = 2.0
LONGEST_MESSAGE = 4000
_OUT_OF_MEMORY = "OutOfMemoryError"


class Process(Protocol):
    """What a trial needs of a worker, which in a notebook is this very process."""

    alive: bool
    trials: int
    """How many it has opened."""
    is_replaceable: bool
    """False for a script's, whose state is the script's own."""
    scratch: Path

    def send(self, do: str, **arguments: object) -> None: ...

    def receive(self, seconds: float) -> Any: ...

    def end(self) -> None: ...


class Trial:
    """A fault fails this trial alone. If another one killed the process, this one reopens."""

    def __init__(
        self,
        entry: Entry,
        device: Device,
        ready_process: Callable[[], Process],
        request: dict[str, Any],
        seconds: float,
        refuse: Callable[[str], Exception],
    ) -> None:
        self.entry = entry
        self.rounds: list[list[float]] = []
        self.call_rounds: list[list[float]] = []
        self.mode = Mode(request["mode"])
        """It may be set to a later one."""
        self.may_be_spoiled = False
        """Whether its failure may be the fault of an earlier case, or of another process."""
        self._device = device
        self._ready_process = ready_process
        self._request = request
        self._seconds = seconds
        self._refuse = refuse
        self._fields: dict[str, Any] = {"metrics": {}}
        self._timing: Timing | None = None
        self._process: Process | None = None
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # After an interrupt the worker may be in mid-case; it is about to be killed anyway.
        if error is None and (process := self._live_process):
            process.send("close", trial=self._request["trial"])
            try:
                is_spoiled = Closed.model_validate(process.receive(self._seconds)).is_spoiled
            except (Fault, ValidationError):
                return process.end()
            if is_spoiled and process.is_replaceable:
                process.end()
        return None

    @property
    def ok(self) -> bool:
        return "status" not in self._fields

    @property
    def calls(self) -> int | None:
        return self._timing.calls if self._timing else None

    @property
    def picks(self) -> dict[str, str]:
        return self._timing.picks if self._timing else {}

    @property
    def capture_failed(self) -> bool:
        return self._timing is not None and self._timing.capture_failed

    @property
    def has_call_time(self) -> bool:
        return self.ok and self._timing is not None and self._timing.call_method is not None

    def inspect(self, what: str, **options: object) -> Any:
        """See `worker.inspection`. The answer is not checked, and a `Fault` is the caller's."""
        if (process := self._reopened()) is None:
            raise Fault(self._fields["status"], self._fields["message"])
        process.send("inspect", trial=self._request["trial"], what=what, **options)
        return process.receive(self._seconds)

    def burst(self, core: int | None = None) -> list[float]:
        """One more round of samples, in ms, started on that core. Empty once it has failed."""
        answer = self._measure(Burst, "burst", core=core, mode=self.mode, of_calls=False)
        if answer is None or self._timing is None:
            return []
        self.rounds.append(answer.samples)
        self._fields["message"] = answer.caution
        flops, moved, precision = map(self._fields.get, ("flops", "bytes", "precision"))
        work = Work(flops, None if self._timing.method.startswith("warm/") else moved, precision)
        time_ms = statistics.median(answer.samples)
        if answer.caution and (kernels := self._fields["metrics"].get(metrics.KERNEL_TIME)):
            self._fields["host_share"] = _share_outside(Metric.model_validate(kernels), time_ms)
        reason = impossible(work, time_ms, self._timing.output_bytes, self._device.peaks)
        if reason is not None:
            self._fail(Status.WRONG, reason)
        return answer.samples if self.ok else []

    def call_burst(self, core: int | None = None) -> list[float]:
        """The same for `call_time`."""
        answer = self._measure(Burst, "burst", core=core, mode=self.mode, of_calls=True)
        self.call_rounds += [answer.samples] if answer else []
        return answer.samples if answer else []

    def recheck(self) -> None:
        """After the timing, if it was opened as `thorough`."""
        if (behaviour := self._measure(Behaviour, "recheck")) is not None:
            self._fields["behaviour"] = behaviour

    def check_against(self, base: "Trial") -> None:
        """Compare the outputs of two trials that have been rechecked. They seldom need to move."""
        if not (self.ok and base.ok and self._fingerprint and base._fingerprint):
            return
        found = Compared(is_comparable=True, fault=None)
        if self._fingerprint != base._fingerprint and (found := self._compared_with(base)).fault:
            self.add_hazard(DIFFERS, f"it differs from base: {found.fault}")
        if found.is_comparable and self._fields["checked_by"] == "nothing":
            self._fields["checked_by"] = "base"

    def add_hazard(self, kind: str, sentence: str) -> None:
        behaviour = self._fields["behaviour"]
        hazards = {**(behaviour.hazards or {}), kind: clip(sentence)}
        self._fields["behaviour"] = behaviour.model_copy(update={"hazards": hazards})

    def on_wide_values(
        self, is_judged: bool, seconds: float, like: Widened | None = None
    ) -> Widened | None:
        """None if it has no input to widen. A `Fault` is the caller's, and the result stands.

        A script is spared: it would go on with whatever its objects learned from those values.
        """
        if (process := self._live_process) is None or not process.is_replaceable:
            return None
        options = {"is_judged": is_judged, "like": like and like.inputs}
        process.send("widen", trial=self._request["trial"], **options)
        answer = process.receive(min(seconds, self._seconds))
        return None if answer is None else Widened.model_validate(answer)

    def _compared_with(self, base: "Trial") -> Compared:
        """Another stack may be unable to read the file, and that is no fault of either side."""
        if (theirs := base._live_process) and (ours := self._live_process):
            path = theirs.scratch / "outputs"
            with suppress(Fault, ValidationError):
                theirs.send("export", trial=base._request["trial"], path=str(path))
                theirs.receive(self._seconds)
                ours.send("compare", trial=self._request["trial"], path=str(path))
                return Compared.model_validate(ours.receive(self._seconds))
        return Compared(is_comparable=False, fault=None)

    def sustain(self, joules: Callable[[], float | None], seconds: float = SUSTAIN_SECONDS) -> None:
        """Add the time and energy of a call under steady load, when the card is at its cap."""
        self._measure(Sustained, "sustain", seconds=seconds / 2)
        before = joules()
        load = self._measure(Sustained, "sustain", seconds=seconds)
        after = joules()
        if load is None:
            return
        self._add(metrics.SUSTAINED_TIME, "ms", load.ms / load.calls)
        if before is not None and after is not None and after > before:
            self._add(metrics.ENERGY, "J", (after - before) / load.calls)

    def result(self) -> Result:
        return self._result_of(self.rounds)

    def _result_of(self, rounds: list[list[float]]) -> Result:
        measured = dict(self._fields["metrics"])
        if not self.ok:
            measured = {name: one for name, one in measured.items() if name == metrics.ERROR}
        elif (timing := self._timing) is not None and rounds:
            times = {timing.metric: _pooled(rounds, timing.method)}
            if self.call_rounds:
                times[metrics.CALL_TIME] = _pooled(self.call_rounds, timing.call_method)
            measured = {**times, **measured}
        declared = {**dict(self.entry), "expectations": self.entry.expectations or None}
        return Result.model_validate({**self._fields, **declared, "metrics": measured})

    @property
    def _fingerprint(self) -> str | None:
        behaviour: Behaviour | None = self._fields.get("behaviour")
        return behaviour.fingerprint if behaviour else None

    @property
    def _live_process(self) -> Process | None:
        return self._process if self._process and self._process.alive else None

    def _open(self) -> None:
        try:
            self._process = process = self._ready_process()
        except Fault as fault:
            self._process = None
            return self._fail(fault.status, str(fault))
        process.trials += 1
        if (opened := self._ask(process, Opened, "open", **self._request)) is None:
            return None
        self._fields, self._timing = opened.result, opened.timing
        self.mode = max(self.mode, opened.timing.mode if opened.timing else self.mode)
        try:
            found = self._result_of([[1.0]])  # A result needs a metric, and has not been timed.
        except ValidationError as error:
            self._fields = {"metrics": {}}
            return self._fail(
                Status.CRASHED, f"its Workload is not valid: {describe_invalid(error)}"
            )
        return None if self.ok else self._fail(found.status, found.message or "")

    def _reopened(self) -> Process | None:
        if self.ok and self._live_process is None:
            self._open()
        return self._process if self.ok else None

    def _measure(self, kind: type[Answer], do: str, **arguments: object) -> Answer | None:
        if (process := self._reopened()) is None:
            return None
        return self._ask(process, kind, do, trial=self._request["trial"], **arguments)

    def _ask(
        self, process: Process, kind: type[Answer], do: str, **arguments: object
    ) -> Answer | None:
        process.send(do, **arguments)
        try:
            return kind.model_validate(process.receive(self._seconds))
        except Untrustworthy as reason:
            raise self._refuse(str(reason)) from None
        except Fault as fault:
            self._fail(fault.status, str(fault))
        except ValidationError as error:
            self._fail(Status.CRASHED, f"the worker's answer is bad: {describe_invalid(error)}")
        return None

    def _fail(self, status: Status, message: str) -> None:
        self._fields.update(status=status, message=clip(message[:LONGEST_MESSAGE]))
        process = self._process
        was_shared = process is not None and process.is_replaceable and process.trials > 1
        # A neighbour on the card can take its memory for a moment.
        self.may_be_spoiled = status.broken and (was_shared or message.startswith(_OUT_OF_MEMORY))

    def _add(self, name: str, unit: str, value: float) -> None:
        self._fields["metrics"][name] = Metric(unit=unit, samples=[value], method=SUSTAINED_METHOD)


def _share_outside(kernels: Metric, time_ms: float) -> float:
    return round(1 - kernels.value / time_ms, 2) if time_ms > kernels.value else 0.0


def _pooled(rounds: list[list[float]], method: str | None) -> Metric:
    samples = [sample for one in rounds for sample in one][: limits.MAX_SAMPLES]
    return Metric(unit="ms", samples=samples, method=method)
