"""How long the built-in quick tier takes with warm caches, and a duel of it against itself.

python -m benchmarks.timing.quick_tier [--warm] [--beside CHECKOUT] [--duels N] [--out FOLDER]

`--beside` holds the same duel with another checkout of kernelwatch and its own quick tier. This
one may take 1.3 times as long. Without the controls, its error between the unchanged sides may not
be larger.
"""

import argparse
import json
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from scipy.stats import f

from benchmarks.commands import Checks, commit_all, kernelwatch

RUN_SECONDS = 60
DUEL_SECONDS = 180
MOST_OVER_PEER = 1.3
RUN = "run", "--tier", "quick"
DUEL = "duel", "--base", "HEAD", "--head", "HEAD", "--tier", "quick"


@dataclass(frozen=True)
class Timed:
    report: dict[str, Any]
    seconds: float

    @property
    def errors(self) -> list[float]:
        """Of a duel, the log of each ratio of device times."""
        rows = self.report["rows"]
        return [math.log(row["ratio"]) for row in rows if row["metric"] == "device_time"]

    @property
    def rms(self) -> float:
        return math.sqrt(fmean(error**2 for error in self.errors))

    @property
    def without_controls(self) -> "Timed":
        return Timed({"rows": [row for row in self.report["rows"] if row["gates"]]}, self.seconds)

    @property
    def summary(self) -> str:
        rows = [row for row in self.report["rows"] if row["metric"] == "device_time"]
        pairs = max(row.get("pairs") or 1 for row in self.report["rows"])
        worst = "; ".join(
            f"{row['case']}/{row['provider']} {row['params']} {row['ratio'] - 1:+.2%}"
            for row in sorted(rows, key=lambda row: -abs(row["ratio"] - 1))[:3]
        )
        return f"{self.seconds:.1f} s, {pairs} pairs, error {self.rms:.2%}; most in {worst}"


def timed(*words: str, folder: Path, checkout: Path | None) -> Timed:
    began = time.monotonic()
    answer = kernelwatch(*words, "--json", folder=folder, statuses=(0, 1, 2), checkout=checkout)
    return Timed(json.loads(answer), time.monotonic() - began)


def joined(duels: Sequence[Timed]) -> Timed:
    rows = [row for one in duels for row in one.report["rows"]]
    return Timed({"rows": rows}, fmean(one.seconds for one in duels))


def measure(peer: Path | None, is_warm: bool, duels: int) -> tuple[Timed, list[Timed]]:
    """A run, and each checkout's duels, which take turns. All have warm caches."""
    held: dict[Path | None, list[Timed]] = {None: [], peer: []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernelwatch.toml").write_text('project = "quick"\n')
        commit_all(folder, "Use the built-in suite")
        for checkout in () if is_warm else held:
            timed(*RUN, folder=folder, checkout=checkout)
        run = timed(*RUN, folder=folder, checkout=None)
        for checkout in duels * list(held):
            held[checkout].append(one := timed(*DUEL, folder=folder, checkout=checkout))
            print(f"{checkout or 'here'}: {one.summary}", flush=True)
    return run, list(map(joined, held.values()))


def check_beside(duel: Timed, peer: Timed, checks: Checks) -> None:
    ratio = duel.seconds / peer.seconds
    checks.that(ratio <= MOST_OVER_PEER, f"it takes {ratio:.2f} of the peer's {peer.seconds:.0f} s")
    print(f"with the controls, its error is {duel.rms:.2%}, and the peer's {peer.rms:.2%}")
    # One control runs at one of two speeds for the life of a process, in any version. Whether a
    # few duels meet both speeds would decide the comparison.
    duel, peer = duel.without_controls, peer.without_controls
    # Each error is estimated from a few dozen ratios, so equal ones differ by chance.
    limit = math.sqrt(f.ppf(0.95, len(duel.errors), len(peer.errors)))
    checks.that(
        duel.rms <= limit * peer.rms,
        f"without them it is {duel.rms:.2%}, and the peer's {peer.rms:.2%}",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warm", action="store_true", help="the caches are filled already")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--duels", type=int, default=3, help="of each checkout")
    parser.add_argument("--out", type=Path, help="keep the run and the duel here")
    options, checks = parser.parse_args(), Checks()
    beside = options.beside and options.beside.resolve()
    run, (duel, *peers) = measure(beside, options.warm, options.duels)
    files = zip(("run", "duel", "peer"), (run, duel, *peers), strict=False)
    for name, kept in files if options.out else ():
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / f"{name}.json").write_text(json.dumps(kept.report))
    statuses = Counter(result["status"] for result in run.report["results"])
    checks.that(set(statuses) == {"ok"}, f"every result is measured: {dict(statuses)}")
    for name, one, most in (("run", run, RUN_SECONDS), ("duel", duel, DUEL_SECONDS)):
        checks.that(one.seconds <= most, f"the {name} takes {one.seconds:.0f} s (at most {most})")
    verdicts = Counter(row["verdict"] for row in duel.report["rows"])
    checks.that(set(verdicts) == {"same"}, f"its verdicts: {dict(verdicts)}")
    print(f"its error is {duel.rms:.2%}, and at most {max(map(abs, duel.errors)):.2%}")
    for peer in peers:
        check_beside(duel, peer, checks)
    return checks.exit_status


if __name__ == "__main__":
    sys.exit(main())
