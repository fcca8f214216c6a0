"""Running one step of a build: sandboxed, logged, bounded in time and open to cancelling."""

import os
import selectors
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelwatch.errors import KernelwatchError
from kernelwatch.progress import Progress, silent
from kernelwatch_runner import children
from kernelwatch_runner.output import Output
from kernelwatch_runner.side import Bench

TIMEOUT_SECONDS = 4 * 3600
"""Arbitrary. Large CUDA extensions take hours."""
POLL_SECONDS = 0.2
KEPT_CHARACTERS = 1_000_000
SHOWN_CHARACTERS = 3000


class BuildError(KernelwatchError):
    """A stack or a checkout could not be made ready. Bisect steps over it."""


@dataclass(frozen=True)
class Builder:
    bench: Bench
    progress: Progress = silent

    def run(
        self,
        doing: str,
        command: Sequence[str],
        *,
        folder: Path,
        variables: Mapping[str, str],
        writable: Iterable[Path] = (),
        quiet: bool = False,
    ) -> str:
        """Return what the command printed. `doing` is as in "Building main"."""
        self.progress(doing, 0, 0)
        child = children.spawn(
            command,
            folder=folder,
            variables=variables,
            sandbox=self.bench.sandbox,
            writable=writable,
            merge_output=True,
        )
        output = Output((lambda text: None) if quiet else self.bench.log, KEPT_CHARACTERS)
        with child:
            try:
                for data in self._follow(child, doing):
                    output.add(data)
            finally:
                children.end(child)
                output.end()
        if child.returncode != 0:
            tail = output.tail.strip()[-SHOWN_CHARACTERS:] or "It printed nothing."
            raise BuildError(f"{doing} failed with status {child.returncode}:\n{tail}")
        return output.tail

    def _follow(self, child: subprocess.Popen[bytes], doing: str) -> Iterator[bytes]:
        """Its output until it exits; a daemon that it started may keep the pipe open."""
        assert child.stdin and child.stdout
        child.stdin.close()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with selectors.DefaultSelector() as selector:
            selector.register(child.stdout, selectors.EVENT_READ)
            while time.monotonic() < deadline:
                exited = child.poll() is not None
                if selector.select(0 if exited else POLL_SECONDS):
                    if data := os.read(child.stdout.fileno(), 2**20):
                        yield data
                    else:
                        selector.unregister(child.stdout)
                        _wait_briefly(child)
                        continue
                if exited:
                    return
                self.bench.pulse()
                self.progress(doing, 0, 0)
        raise BuildError(f"{doing} took over {TIMEOUT_SECONDS // 3600} hours, and was stopped.")


def _wait_briefly(child: subprocess.Popen[bytes]) -> None:
    try:
        child.wait(POLL_SECONDS)
    except subprocess.TimeoutExpired:
        return
