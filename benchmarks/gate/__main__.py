"""Duels of commits that are wrong or slow in ways that hide, and of code that did not change.

python -m benchmarks.gate mistakes | python | unchanged [-k PATTERN] [--at-once N] [--out FOLDER]
"""

import argparse
import json
import math
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.commands import Checks, commit_all, kernelwatch
from kernelwatch.comparison.model import Row, Verdict

POLICY = """
project = "gate"
suites = ["suite.py"]
thresholds = [{pattern = "one_percent", threshold = "0.5%"}]
"""
FEWEST_UNCHANGED = 500
UNCHANGED = (
    *("in_place", "atomics", "dropout", "joined_stream", "compiled", "cached_weight"),
    *("plain", "given_buffer", "launch_bound", "gradient"),
)
"""Each gets a duel of its own, so that a run which is cut short still says something."""
EXPECTED = {
    "unjoined_stream": ("broken", "stream"),
    "remembered": ("broken", "remembered"),
    "counter_not_reset": ("broken", "`total`"),
    "past_the_end": ("broken", "past the end"),
    "overwrites_input": ("broken", "input `x`"),
    "python_150us": ("slower", "bound by its launch"),
    "new_item": ("slower", "synchronisations 0 -> 1 at library.py"),
    "zero_row": ("broken", "[16383, :]"),
    "autotuned": ("same", ""),
    "one_percent": ("slower", ""),
    "remembered_copy": ("broken", "remembered"),
    "unjoined_thread": ("broken", "thread"),
    "tf32_left_on": ("broken", "TF32"),
    "leak": ("broken", "memory grows"),
    "lazy_after_a_while": ("broken", "first"),
    "zero_tile": ("broken", "[64:96, 128:160]"),
    "zero_value": ("broken", "[77, "),
    "one_past_the_end": ("broken", "past the end"),
    "past_a_given_buffer": ("broken", "past the end of `out`"),
    "narrower_output": ("broken", "float16"),
    "no_reference": ("broken", "differs from base"),
    "recompiles": ("slower", "recompiles 0 -> 1"),
    "python_25us": ("slower", ""),
    "overflows": ("broken", "large and negative input values"),
    "only_positive": ("broken", "large and negative input values"),
    "no_gradient": ("broken", "no gradient flows back"),
    "invalid_when_negative": ("same", ""),
}
"""The verdict of each case, and words that its reason must hold."""


def make_project(folder: Path, suite: str) -> None:
    here = Path(__file__).parent
    shutil.copy(here / "library.py", folder)
    shutil.copy(here / suite, folder / "suite.py")
    (folder / "kernelwatch.toml").write_text(POLICY)
    commit_all(folder, "Add the kernels")
    (folder / "head.flag").touch()
    commit_all(folder, "Make the mistakes")


def duel(folder: Path, chosen: Sequence[str], out: Path | None) -> list[Row]:
    began = time.monotonic()
    options = ["--base", "HEAD~1", "--head", "HEAD", *chosen]
    answer = kernelwatch(
        "duel", *options, "--no-cause", "--json", folder=folder, statuses=(0, 1, 2)
    )
    report = json.loads(answer)
    print(f"{time.monotonic() - began:.0f} s: {report['summary']}", flush=True)
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        (out / f"duel-{time.time_ns()}.json").write_text(answer)
    return list(map(Row.model_validate, report["rows"]))


def score_mistakes(rows: Sequence[Row], checks: Checks) -> None:
    for label in dict.fromkeys(row.label for row in rows):
        own = [row for row in rows if row.label == label]
        row = next((one for one in own if one.fails), own[0])
        verdict, words = EXPECTED[row.case]
        size = f" {row.ratio:.3f}x {row.metric}" if row.ratio else ""
        reason = "; ".join(filter(None, [row.note, *row.evidence]))
        is_right = row.verdict == verdict and words in reason
        checks.that(is_right, f"{label}: {row.verdict}{size}. {reason[:200]}")


def score_unchanged(rows: Sequence[Row], checks: Checks) -> None:
    alarms = [row for row in rows if row.fails]
    for row in alarms:
        print(f"{row.label} [{row.metric}]: {row.verdict} {row.ratio or ''} {row.note}")
    for metric in ("device_time", "call_time"):
        own = [row for row in rows if row.metric == metric and row.ratio]
        errors = [math.log(row.ratio or 1.0) for row in own]
        verdicts = dict(Counter(row.verdict.value for row in own))
        spread = math.sqrt(statistics.fmean(error**2 for error in errors))
        print(f"{metric}: {verdicts}; rms {spread:.2%}, at most {max(map(abs, errors)):.1%}")
    results = sum(row.metric == "device_time" for row in rows)
    checks.that(not alarms, f"{len(alarms)} false alarms")
    checks.that(results >= FEWEST_UNCHANGED, f"{results} results (at least {FEWEST_UNCHANGED})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["mistakes", "python", "unchanged"])
    parser.add_argument("-k", action="append", default=[], help="only these results")
    parser.add_argument("--duels", type=int, help="1, 5 and 1 by default")
    parser.add_argument("--at-once", type=int, default=1, help="duels that share the card")
    parser.add_argument("--budget", help="as for `kernelwatch duel`")
    parser.add_argument("--out", type=Path, help="keep the reports here")
    options, checks = parser.parse_args(), Checks()
    duels = options.duels or {"mistakes": 1, "python": 5, "unchanged": 1}[options.what]
    filters = ["python_25us"] if options.what == "python" else options.k
    chosen = [f"--filter={one}" for one in filters]
    chosen += ["--budget", options.budget] if options.budget else []
    is_unchanged = options.what == "unchanged"
    each = [[*chosen, f"--filter=case={case}"] for case in UNCHANGED]
    parts = each if is_unchanged and not filters else [chosen]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(options.at_once) as pool:
        make_project(Path(name), "unchanged_suite.py" if is_unchanged else "mistakes_suite.py")
        held = list(pool.map(lambda one: duel(Path(name), one, options.out), duels * parts))
    if is_unchanged:
        score_unchanged([row for rows in held for row in rows], checks)
    else:
        for rows in held:
            score_mistakes([row for row in rows if row.verdict is not Verdict.NEW], checks)
    return checks.exit_status


if __name__ == "__main__":
    sys.exit(main())
