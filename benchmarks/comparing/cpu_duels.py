"""How often `kernelwatch duel` is right about Python and NumPy code on this machine's CPU.

python benchmarks/comparing/cpu_duels.py [--duels N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

from kernelwatch.git import Repository

LIBRARY = """
import numpy

WORK = {work}

def squares(count):
    total = 0
    for number in range(count):
        total += number * number

def norm(x, out):
    return x / numpy.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6)

def polynomial(x, out):
    return x * x + (x + 1) * (x - 2)

def square_into(x, out):
    return numpy.multiply(x, x, out=out)

def arguments(rows):
    x = numpy.random.rand(int(rows * WORK), 256).astype(numpy.float32)
    return x, numpy.empty_like(x)
"""
SUITE = """
import random

import numpy

import library
from kernelwatch.suite import Workload, case

@case("loop", params=[{"n": 50}, {"n": 20_000}, {"n": 200_000}])
def loop(n):
    count = int(n * library.WORK)
    return Workload(run=lambda: library.squares(count))

@case("sort")
def sort():
    numbers = [random.random() for _ in range(int(20_000 * library.WORK))]
    return Workload(run=lambda: sorted(numbers))

@case("matmul")
def matmul():
    left, right = numpy.random.rand(int(320 * library.WORK), 256), numpy.random.rand(256, 256)
    return Workload(run=lambda: left @ right)

@case("rows", params=[{"n": 32}, {"n": 512}], providers=["norm", "polynomial", "square_into"])
def rows(n, provider):
    call, (x, out) = getattr(library, provider), library.arguments(n)
    return Workload(run=lambda: call(x, out))
"""
SCRIPT = """
import timeit

import library

for rows in (32, 96, 512):
    x, out = library.arguments(rows)
    timeit.timeit(lambda: library.norm(x, out), number=10)
    timeit.timeit(lambda: library.polynomial(x, out), number=10)
    timeit.timeit(lambda: library.square_into(x, out), number=10)
"""
POLICY = 'suites = ["suite.py"]\n[[scripts]]\npath = "bench.py"\n'
UNCHANGED = LIBRARY.format(work=1.0)


def edited_elsewhere(random: Random) -> str:
    """It keeps some memory and leaves holes, which moves all that the process allocates later."""
    sizes = [int(2 ** random.uniform(10, 21)) for _ in range(8)]
    size, count = random.randrange(600, 3000), random.randrange(100, 2000)
    return (
        f"{UNCHANGED}\nKEPT = [bytearray(size) for size in {sizes}][::2]\n"
        f"LAST = [bytearray({size}) for _ in range({count})][-1]\n"
    )


HEADS: dict[str, Callable[[Random], str]] = {
    "unchanged": lambda _: UNCHANGED,
    "edited elsewhere": edited_elsewhere,
    "20% more work": lambda _: LIBRARY.format(work=1.2),
}


def make_project(folder: Path) -> None:
    (folder / "kernelwatch.toml").write_text(POLICY)
    (folder / "suite.py").write_text(SUITE)
    (folder / "bench.py").write_text(SCRIPT)
    (folder / "library.py").write_text(UNCHANGED)
    repository = Repository(folder)
    repository.text("init", "--quiet")
    repository.text("add", ".")
    repository.text("-c", "user.name=A", "-c", "user.email=a@example.invalid", "commit", "-m", "A")


def duel(folder: Path, head: str) -> tuple[int, list[str], float]:
    """Its exit status, the verdict on each time, and the seconds that it took."""
    (folder / "library.py").write_text(head)
    command = [sys.executable, "-m", "kernelwatch_cli", "duel", "--base", "HEAD"]
    started = time.monotonic()
    done = subprocess.run(
        [*command, "--device", "cpu", "--json"], cwd=folder, capture_output=True, check=False
    )
    if not done.stdout:
        sys.exit(done.stderr.decode())
    rows = json.loads(done.stdout)["rows"]
    verdicts = [row["verdict"] for row in rows if row["metric"] == "wall_time"]
    return done.returncode, verdicts, time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duels", type=int, default=5)
    duels = parser.parse_args().duels
    with tempfile.TemporaryDirectory() as name:
        make_project(folder := Path(name))
        for title, head in HEADS.items():
            held = (duel(folder, head(Random(seed))) for seed in range(duels))
            statuses, verdicts, seconds = zip(*held, strict=True)
            counts = Counter(verdict for one in verdicts for verdict in one)
            print(
                f"{title}: exit statuses {list(statuses)}; {dict(counts)}; "
                f"median {statistics.median(seconds):.0f} s; load {os.getloadavg()[1]:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
