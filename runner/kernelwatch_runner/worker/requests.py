"""What the runner can ask of a worker: each public method is one request."""

import gc
import importlib.util
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker.autotuning import Overrides, Picks
from kernelwatch_runner.worker.checks import switches
from kernelwatch_runner.worker.checks.subject import Wrong
from kernelwatch_runner.worker.cpu import default_to_one_thread, describe_cpu, move_to_core
from kernelwatch_runner.worker.entries import entries_of, idle_expectations
from kernelwatch_runner.worker.heap import Heap, steered_heap
from kernelwatch_runner.worker.loading import Checkout, Refused
from kernelwatch_runner.worker.timers import Mode, rounded
from kernelwatch_runner.worker.trials import SEED, Options, Trial, seeded
from kernelwatch_runner.worker.versions import imported_versions

if TYPE_CHECKING:
    from kernelwatch_runner.worker.gpu import Gpu


class Requests:
    """An `entry` is a place in the suites' list. None is `offered`, which is a script's call."""

    offered: Workload

    def __init__(self, gpu: "Gpu | None" = None) -> None:
        self.gpu = gpu
        self.times: list[float] = []
        """The samples of `offered`, for the script that waits for them."""
        self.call_times: list[float] = []
        self._checkout: Checkout | None = None
        self._builders: list[Callable[[], Workload]] = []
        self._trials: dict[int, Trial] = {}
        self._picks, self._overrides = Picks(), Overrides()
        self._is_warm = False
        self.heap = Heap()

    def start(
        self,
        root: str,
        paths: list[str],
        foreign_roots: list[str],
        suites: list[str],
        pinned: list[str],
        gpu_index: int | None,
        params: dict[str, list[str]],
        warm_cache: bool,
    ) -> dict[str, Any]:
        self._checkout, self._is_warm = Checkout(root, paths, foreign_roots), warm_cache
        if gpu_index is None:
            default_to_one_thread()
            self.heap = steered_heap()
        blas = None if gpu_index is None else self._open_gpu(gpu_index)
        self._picks.watch()
        cases = self._checkout.load(suites)
        entries, device = entries_of(cases, params), "cuda" if self.gpu else "cpu"
        self._builders = [
            lambda one=one: one.case.build(one.provider, device, one.params)  # type: ignore[misc]
            for one in entries
        ]
        return {
            "python": platform.python_version(),
            "packages": imported_versions(pinned),
            "device": self.gpu.describe() if self.gpu else describe_cpu(),
            "blas": blas,
            "entries": [entry.describe() for entry in entries],
            "warnings": idle_expectations(cases)[:100],
        }

    def _open_gpu(self, index: int) -> str | None:
        if importlib.util.find_spec("torch") is None:
            raise Refused(
                f"timing on a GPU needs torch, and {sys.executable} has none. Install the `gpu` "
                "extra, pin torch in the stack, or use --device cpu."
            )
        from kernelwatch_runner.worker.gpu import Gpu, blas_library

        self.gpu = Gpu(index)
        with suppress(ImportError):
            importlib.import_module("triton")
        self.gpu.warm_up()
        gc.freeze()  # Or each collection would walk all of torch, for a tenth of a second.
        return blas_library()

    def open(
        self,
        trial: int,
        entry: int | None,
        calls: int | None,
        mode: int,
        explain: bool,
        thorough: bool,
        cache_bytes: int | None,
        picks: dict[str, str],
        overrides: list[dict[str, Any]],
    ) -> dict[str, Any]:
        self._picks.watch()
        self._picks.prefer(picks)
        self._overrides.apply(overrides)
        if self.gpu is not None and cache_bytes:
            self.gpu.cache_bytes = cache_bytes
        with switches.switched_to(switches.current_state()):
            opened = Trial(self._source(entry), self.gpu, self.heap)
            try:
                opened.open(Options(calls, Mode(mode), explain, thorough))
            except Wrong as wrong:
                opened.note_error(wrong.error)
                return {"result": {**opened.result, "status": "wrong", "message": str(wrong)}}
            finally:
                self.check_imports()
        self._trials[trial], timer = opened, opened.timer
        timing = {
            "metric": timer.name,
            "method": timer.method,
            "call_method": timer.call_method,
            "calls": timer.calls,
            "mode": timer.mode,
            "capture_failed": timer.capture_failed,
            "picks": self._picks.made(),
            "output_bytes": opened.subject.output_bytes,
        }
        return {"result": opened.result, "timing": timing}

    def _source(self, entry: int | None) -> Callable[[], Workload] | Workload:
        def as_asked(workload: Workload) -> Workload:
            return replace(workload, cache="warm") if self._is_warm else workload

        return (
            as_asked(self.offered) if entry is None else lambda: as_asked(self._builders[entry]())
        )

    def preload(self, module: str) -> dict[str, Any]:
        """Import now what a case makes another process import, so that it costs no turn later."""
        with suppress(Exception):
            importlib.import_module(module)
        return {}

    def has_tuned(self) -> bool:
        cudnn = sys.modules.get("torch.backends.cudnn")
        return bool(self._picks.made() or getattr(cudnn, "benchmark", False))

    def watch_autotuners(self) -> None:
        self._picks.watch()

    def explain_missing_module(self, error: ModuleNotFoundError) -> None:
        if self._checkout is not None:
            self._checkout.refuse_if_off_the_path(error.name or "")

    def check_imports(self) -> None:
        if self._checkout is not None:
            self._checkout.check_imports()

    def burst(self, trial: int, core: int | None, mode: int, of_calls: bool) -> dict[str, Any]:
        timer = self._trials[trial].timer
        if core is not None and (of_calls or self.gpu is None):
            move_to_core(core)
        with self._trials[trial].in_its_own_state():
            timer.use(Mode(mode))
            samples = timer.call_burst() if of_calls else timer.burst()
        (self.call_times if of_calls else self.times).extend(samples)
        return {"samples": rounded(samples), "caution": timer.caution}

    def recheck(self, trial: int) -> dict[str, Any]:
        with self._trials[trial].in_its_own_state():
            return self._trials[trial].recheck()

    def widen(self, trial: int, is_judged: bool, like: str | None) -> dict[str, Any] | None:
        with self._trials[trial].in_its_own_state():
            return self._trials[trial].checker.on_wide_values(is_judged, like)

    def export(self, trial: int, path: str) -> dict[str, Any]:
        self._trials[trial].export(Path(path))
        return {}

    def compare(self, trial: int, path: str) -> dict[str, Any]:
        is_comparable, fault = self._trials[trial].compare(Path(path))
        return {"is_comparable": is_comparable, "fault": fault}

    def call_once(self, entry: int | None) -> dict[str, Any]:
        """For a sanitizer around the process to look at."""
        workload = self.offered if entry is None else seeded(self._builders[entry], SEED)
        if workload.reset is not None:
            workload.reset()
        workload.run()
        if self.gpu is not None:
            self.gpu.synchronize()
        return {}

    def sustain(self, trial: int, seconds: float) -> dict[str, Any]:
        with self._trials[trial].in_its_own_state():
            calls, ms = self._trials[trial].timer.sustain(seconds)
        return {"calls": calls, "ms": ms}

    def inspect(self, trial: int, what: str, **options: Any) -> Any:
        from kernelwatch_runner.worker.inspection import inspect

        with self._trials[trial].in_its_own_state():
            return inspect(self._trials[trial].workload.run, self.gpu, what, **options)

    def close(self, trial: int) -> dict[str, Any]:
        was_checked = trial in self._trials and self._trials[trial].was_rechecked
        is_spoiled = trial in self._trials and self._trials.pop(trial).close()
        if self.gpu is not None and not self._trials:
            # How often the checks call depends on the clock. What they leave in the allocator's
            # cache would put the next result's buffers in other places on the two sides.
            self.gpu.give_back_memory(all_of_it=was_checked)
        if not self._trials:
            self.heap.shrink()
        return {"is_spoiled": is_spoiled}

    def device_answers(self) -> bool:
        return self.gpu is None or self.gpu.answers()
