"""One worker process, and requests to it that cannot hang."""

import json
import os
import queue
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from kernelwatch import limits
from kernelwatch.results import Status
from kernelwatch_runner import children
from kernelwatch_runner.cache import digest
from kernelwatch_runner.output import Output
from kernelwatch_runner.session.staging import stage
from kernelwatch_runner.side import Bench, Side
from kernelwatch_runner.worker.channel import MARK

POLL_SECONDS = 0.2
KEPT_CHARACTERS = 20_000
TAIL_CHARACTERS = 2000
_STATUSES = {"skipped": Status.SKIPPED, "wrong": Status.WRONG}
# What faulthandler prints besides the case's own frames. torch alone has dozens of extensions.
_DUMP_NOISE = re.compile(
    r'^  File "(<frozen |<string>|.*/kernelwatch_runner/worker/).*", line \d+ in .*\n?'
    r"|^(Extension modules: |Current thread 0x|Thread 0x).*\n?",
    re.MULTILINE,
)

# `-c` puts the working folder first on the path; the stage takes its place.
_BOOT = (
    "import runpy, sys; first, last = sys.argv[1:]; del sys.argv[1:]; "
    "sys.version_info < (3, 10) and sys.exit('A stack needs Python 3.10 or newer.'); "
    "sys.path[:] = [first, *filter(None, sys.path), last]; "
    "runpy.run_module('kernelwatch_runner.worker')"
)


class Fault(Exception):
    """A request that gave no value."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Untrustworthy(Exception):
    """The worker found that nothing it measures can be believed."""


class WorkerProcess:
    def __init__(self, side: Side, bench: Bench, scratch: Path | None = None) -> None:
        staged, stack = stage(bench.cache), side.environment
        self.is_quiet = False
        self.scratch = scratch or make_scratch(side)
        """A folder that it may write and the other side may read, until it ends."""
        python = [str(stack.python), "-X", "faulthandler", "-c", _BOOT]
        self._child = children.spawn(
            [*python, str(staged.worker), str(staged.kernels)],
            folder=side.root,
            variables=variables_of(side),
            sandbox=bench.sandbox,
            writable=[stack.compile_cache],
        )
        self._bench = bench
        self._output = Output(self._log, KEPT_CHARACTERS)
        self._answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._printing = threading.Thread(
            target=self._read_prints, args=(self._child.stderr,), daemon=True
        )
        self._printing.start()
        threading.Thread(target=self._read_answers, args=(self._child.stdout,), daemon=True).start()
        self.alive = self.is_replaceable = True
        self.trials = 0
        self.on_import: Callable[[str], object] | None = None
        """Told of what it imports while it opens a result; see `worker.imports`."""

    def send(self, do: str, **arguments: object) -> None:
        assert self._child.stdin is not None
        if do != "start":  # A sandbox that failed at once has said why already.
            self._output.tail = ""
        with suppress(BrokenPipeError):  # `receive` reports the death.
            self._child.stdin.write(json.dumps({"do": do, **arguments}).encode() + b"\n")
            self._child.stdin.flush()

    def receive(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        try:
            while "importing" in (answer := json.loads(self._next_line(deadline, seconds))):
                if self.on_import is not None:
                    self.on_import(str(answer["importing"]))
            if "value" in answer:
                return answer["value"]
            failure, message = answer["failure"], str(answer["message"])
        except (ValueError, TypeError, KeyError):
            self.end()
            raise Fault(Status.CRASHED, "the case wrote into the worker's own output") from None
        if answer.get("fatal"):
            self.end()
        if failure == "refused":
            raise Untrustworthy(message)
        raise Fault(_STATUSES.get(str(failure), Status.CRASHED), message)

    def finish(self, seconds: float) -> None:
        with suppress(BrokenPipeError, subprocess.TimeoutExpired):
            assert self._child.stdin is not None
            self._child.stdin.close()
            self._child.wait(seconds)
        self.end()

    def end(self) -> None:
        if self.alive:
            self.alive = False
            children.end(self._child)
            with suppress(BrokenPipeError):
                assert self._child.stdin is not None
                self._child.stdin.close()
            self._printing.join(1)
            shutil.rmtree(self.scratch, ignore_errors=True)

    def _next_line(self, deadline: float, seconds: float) -> bytes:
        while time.monotonic() < deadline:
            self._bench.pulse()
            try:
                line = self._answers.get(timeout=POLL_SECONDS)
            except queue.Empty:
                # A process that the case forked can keep the pipe open after the worker's death.
                if self._child.poll() is None:
                    continue
                line = None
            if line is None:
                raise self._death()
            return line
        self.end()
        raise Fault(Status.TIMEOUT, self._with_output(f"it gave no answer in {seconds:g} s"))

    def _death(self) -> Fault:
        deadline = time.monotonic() + 2
        while self._child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        self.end()
        code = self._child.returncode
        how = f"exited with status {code}"
        if code < 0:
            hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
            how = f"died: {signal.strsignal(-code)}{hint}"
        return Fault(Status.CRASHED, self._with_output(f"the worker {how}"))

    def _with_output(self, headline: str) -> str:
        tail = _DUMP_NOISE.sub("", self._output.tail)[-TAIL_CHARACTERS:]
        return f"{headline}\n{tail}".rstrip()

    def _read_answers(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(limits.MAX_BODY_BYTES):
                if line.startswith(MARK):
                    self._answers.put(line[len(MARK) :])
        self._answers.put(None)

    def _read_prints(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := os.read(stream.fileno(), 65536):
                self._output.add(chunk)
        self._output.end()

    def _log(self, text: str) -> None:
        if not self.is_quiet:
            self._bench.log(text)


def make_scratch(side: Side) -> Path:
    side.environment.compile_cache.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="scratch-", dir=side.environment.compile_cache))


def variables_of(side: Side) -> dict[str, str]:
    stack = side.environment
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep) if stack.inherits_path else []
    declared = stack.variables.get("PYTHONPATH")
    path = [stack.overlay, declared, *(os.path.realpath(one) for one in inherited if one)]
    return {
        **children.clean_variables(),
        "TRITON_CACHE_DIR": str(stack.compile_cache / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(stack.compile_cache / "inductor"),
        # torch builds an extension in a folder named for it alone, so two sides would share one.
        "TORCH_EXTENSIONS_DIR": str(stack.compile_cache / "extensions" / digest(side.root)),
        # NVML's order, so that cuda:N is the same card for the worker and the telemetry.
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "PYTHONUNBUFFERED": "1",
        **stack.variables,
        "PYTHONPATH": os.pathsep.join(str(one) for one in path if one),
    }
