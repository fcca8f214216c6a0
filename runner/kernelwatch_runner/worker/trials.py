"""One result in a worker: its buffers are built, its output checked, and it is warmed and timed."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker import seeding
from kernelwatch_runner.worker.checks import record, switches
from kernelwatch_runner.worker.checks.checker import Checker
from kernelwatch_runner.worker.checks.outputs import Limits
from kernelwatch_runner.worker.checks.subject import Subject
from kernelwatch_runner.worker.heap import Heap
from kernelwatch_runner.worker.timers import Mode, Timer, metric
from kernelwatch_runner.worker.timers.wall import WallTimer
from kernelwatch_runner.worker.triton_kernels import plain_value

if TYPE_CHECKING:
    from kernelwatch_runner.worker.gpu import Gpu

SEED, OTHER_SEED = 0, 2

Build = Callable[[], Workload]


@dataclass(frozen=True)
class Options:
    calls: int | None
    mode: Mode
    """These two are the other side's, in a duel."""
    explain: bool
    """Whether to gather evidence."""
    thorough: bool
    """Whether `recheck` will follow."""


class Trial:
    """A script's workload has no `build`: there is one of it, and it cannot be made again."""

    timer: Timer

    def __init__(self, source: Build | Workload, gpu: "Gpu | None", heap: Heap) -> None:
        self._gpu, self._heap = gpu, heap
        heap.fill()
        self._build = None if isinstance(source, Workload) else source
        held_before = gpu.held_bytes() if gpu else 0
        self.workload = source if isinstance(source, Workload) else seeded(source, SEED)
        self._input_bytes = gpu.held_bytes() - held_before if gpu else 0
        self.result = _declared(self.workload)
        self._failed = self.was_rechecked = False
        self._state = switches.current_state()

    def open(self, options: Options) -> None:
        """Raises `Wrong` if the first call is."""
        workload = self.workload
        self.subject = subject = Subject(workload, self._gpu, options.thorough)
        self.checker = Checker(subject)
        self.note_error(subject.difference.error)
        if self._gpu is None:
            arguments = options.calls, options.mode, options.explain
            self.timer = WallTimer(workload, subject.threads, self._heap, *arguments)
        else:
            from kernelwatch_runner.worker.timers.burst import BurstTimer

            inputs = self._input_bytes if self._build else sum(one.size for one in subject.inputs)
            sets = self._build, inputs + subject.output_bytes, options.calls
            self.timer = BurstTimer(
                self._gpu, workload, subject, *sets, options.mode, options.explain
            )
        self.result["metrics"].update(self.timer.metrics)
        details = {str(name): plain_value(value) for name, value in workload.details.items()}
        if self.timer.evidence or details:
            self.result["evidence"] = {**self.timer.evidence, "details": details}
        self._state = switches.current_state()

    def note_error(self, error: float | None) -> None:
        if error is not None:
            self.result["metrics"]["error"] = metric("", [min(error, 1e30)], "reference/1")

    @contextmanager
    def in_its_own_state(self) -> Iterator[None]:
        """Providers take turns in one process, and one's switches must not reach the next."""
        with switches.switched_to(self._state):
            yield

    def recheck(self) -> dict[str, Any]:
        self.subject.hazards.update(self.timer.hazards)
        rebuild = self._build and partial(seeded, self._build, OTHER_SEED)
        self._failed = self.was_rechecked = True
        behaviour = self.checker.recheck(self.timer.last_output(), rebuild)
        self._failed = False
        return behaviour

    def export(self, path: Path) -> None:
        record.save(self.checker.records(), path)

    def compare(self, path: Path) -> tuple[bool, str | None]:
        return record.against_base(self.checker.records(), path, self.workload)

    def close(self) -> bool:
        """Whether it leaves the process unfit for the next case."""
        self.subject.put_back()
        hazards = self.subject.hazards.keys() & {"leak", "overrun"}
        in_doubt = self._failed or self.timer.capture_failed or self.subject.threads.spoil_others
        return bool(hazards) or in_doubt


def seeded(build: Build, seed: int) -> Workload:
    """A case that imports NumPy or torch itself drew unseeded numbers, so it is built again."""
    late = {"numpy", "torch"} - sys.modules.keys()
    seeding.seed(seed)
    workload = build()
    if late.isdisjoint(sys.modules):
        return workload
    del workload
    return seeded(build, seed)


def _declared(workload: Workload) -> dict[str, Any]:
    limits = vars(Limits.of(workload)) if workload.reference else {}
    amounts = {"flops": workload.flops, "bytes": workload.bytes, **limits}
    return {
        **{name: float(value) for name, value in amounts.items() if value is not None},
        "precision": workload.precision,
        "checked_by": "reference" if workload.reference else "nothing",
        "metrics": {},
    }
