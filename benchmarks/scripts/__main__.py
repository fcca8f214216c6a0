"""Duels of public benchmark scripts: each against itself, and against a commit with a slow kernel.

python -m benchmarks.scripts FOLDER [-k NAME] [--only same|slowed|list] [--out FOLDER]

FOLDER holds `tutorials/` (Triton's python/tutorials), `liger/` (Liger-Kernel, with its package's
metadata installed) and `ao/` (torchao). Nothing in it is changed.
"""

import argparse
import ast
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.commands import Checks, commit_all, kernelwatch
from kernelwatch.comparison.model import Row, Verdict
from kernelwatch.selection import matches

NAP = (
    'tl.inline_asm_elementwise("nanosleep.u32 100000; mov.u32 $0, 0;", "=r", [], '
    "dtype=tl.int32, is_pure=False, pack=1)"
)
"""A statement that delays each program of a Triton kernel, and changes no output.

It must be long: where a kernel waits for memory, other programs fill a nap of a few microseconds.
"""


@dataclass(frozen=True)
class Subject:
    folder: str
    script: str
    narrowed: str
    """The pattern that keeps the duel short."""
    function: str
    """The one that is slowed, as `file:name`. With no file, it is in the script."""
    slowed: str
    """The pattern of the results that this must slow."""
    statement: str = NAP
    arguments: tuple[str, ...] = ()


SUBJECTS = {
    "01": Subject(
        "tutorials",
        "01-vector-add.py",
        "size=4096,1048576,67108864",
        ":add_kernel",
        "provider=triton",
    ),
    "02": Subject(
        "tutorials", "02-fused-softmax.py", "N=1024,12672", ":softmax_kernel", "provider=triton"
    ),
    "03": Subject(
        "tutorials",
        "03-matrix-multiplication.py",
        "fp16 M=2048",
        ":matmul_kernel",
        "provider=triton",
    ),
    "05": Subject(
        "tutorials",
        "05-layer-norm.py",
        "N=8192,15872",
        ":_layer_norm_bwd_dx_fused",
        "provider=triton",
    ),
    "liger": Subject(
        "liger",
        "benchmark/scripts/benchmark_rms_norm.py",
        "x=8192",
        "src/liger_kernel/ops/rms_norm.py:_rms_norm_forward_kernel",
        "provider=liger not kernel_operation_mode=backward",
    ),
    "ao": Subject(
        "ao",
        "benchmarks/float8/bench_linear_float8.py",
        "bench_linear_float8",
        "torchao/float8/float8_utils.py:to_fp8_saturated",
        "provider=float8_*",
        statement="x = torch.minimum(x, x.flatten().sort().values[-1])",
        arguments=("-n", "1", "--shape_gen_name", "pow2"),
    ),
}


def slow_down(file: Path, function: str, statement: str) -> None:
    """Put the statement before the function's last one."""
    lines = file.read_text().splitlines(keepends=True)
    nodes = ast.walk(ast.parse("".join(lines)))
    last = next(n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == function).body[-1]
    lines.insert(last.lineno - 1, f"{' ' * last.col_offset}{statement}\n")
    file.write_text("".join(lines))


def make_project(folder: Path, sources: Path, subject: Subject) -> None:
    shutil.copytree(sources / subject.folder, folder, ignore=shutil.ignore_patterns(".git"))
    commit_all(folder, "Take the files as they are")
    file, _, function = subject.function.partition(":")
    slow_down(folder / (file or subject.script), function, subject.statement)
    commit_all(folder, "Slow one kernel")


def duel(folder: Path, subject: Subject, head: str, out: Path | None) -> list[Row]:
    began = time.monotonic()
    options = "--base", "HEAD~1", "--head", head, "-k", subject.narrowed, "--no-cause", "--json"
    script = "--script", subject.script, "--", *subject.arguments
    answer = kernelwatch("duel", *options, *script, folder=folder, statuses=(0, 1, 2))
    report = json.loads(answer)
    print(f"{subject.script}, {time.monotonic() - began:.0f} s: {report['summary']}", flush=True)
    if out is not None:
        (out / f"{Path(subject.script).stem}-{head}.json").write_text(answer)
    return list(map(Row.model_validate, report["rows"]))


def score(rows: list[Row], slowed: str | None, checks: Checks) -> None:
    wanted = {row.label for row in rows if slowed and matches(slowed, row)}
    failing = {row.label: row for row in rows[::-1] if row.fails}
    for row in failing.values():
        print(f"  {row.label}: {row.verdict} {row.ratio or ''} {row.note or ''}")
    verdicts = dict(Counter(row.verdict.value for row in rows if row.metric == "device_time"))
    is_exact = failing.keys() == wanted and all(
        r.verdict is Verdict.SLOWER for r in failing.values()
    )
    claim = f"names exactly the {len(wanted)} slowed" if slowed else "raises no alarm"
    checks.that(
        is_exact and bool(verdicts) and bool(wanted) == bool(slowed), f"{claim}: {verdicts}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-k", action="append", choices=list(SUBJECTS), help="only these scripts")
    parser.add_argument("--only", choices=["same", "slowed", "list"])
    parser.add_argument("--out", type=Path, help="keep the reports here")
    options, checks = parser.parse_args(), Checks()
    for subject in map(SUBJECTS.__getitem__, options.k or SUBJECTS):
        with tempfile.TemporaryDirectory() as name:
            make_project(folder := Path(name, subject.folder), options.folder, subject)
            if options.only == "list":
                script = "--script", subject.script, "--", *subject.arguments
                print(kernelwatch("run", "--list", *script, folder=folder))
            if options.only in (None, "same"):
                score(duel(folder, subject, "HEAD~1", options.out), None, checks)
            if options.only in (None, "slowed"):
                score(duel(folder, subject, "HEAD", options.out), subject.slowed, checks)
    return checks.exit_status


if __name__ == "__main__":
    sys.exit(main())
