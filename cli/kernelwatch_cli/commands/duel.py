"""`kernelwatch duel`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kernelwatch.comparison.model import Verdict
from kernelwatch.errors import KernelwatchError
from kernelwatch.reports.json_report import investigation_json
from kernelwatch.reports.markdown import render_markdown
from kernelwatch.reports.terminal import print_explanations, print_investigation
from kernelwatch.reports.terminal.comparisons import print_warnings
from kernelwatch.runs import Run
from kernelwatch_cli.console import err, out
from kernelwatch_cli.duel_options import Budget, Threshold, with_threshold
from kernelwatch_cli.explaining import CureBudget, Explain, NoCounters, Worst, write_explanations
from kernelwatch_cli.options import AsJson, Device, Filters, Tier, TierName, Verbose, selection_of
from kernelwatch_cli.script_options import Arguments, Scripts, SuiteFrom, Tests, Timers
from kernelwatch_cli.workspaces import Asked, Params, Sanitize, Timeout, WarmCache, open_workspace
from kernelwatch_runner.duel.targets import choose_sides
from kernelwatch_runner.explain import Effort
from kernelwatch_runner.investigation import Findings, Inquiry, investigate
from kernelwatch_runner.investigation.suspicion import inquiry_into

app = typer.Typer(add_completion=False)


@app.command()
def duel(
    context: typer.Context,
    base: Annotated[
        str | None, typer.Option(help="A revision. By default, where head left the tracked branch.")
    ] = None,
    head: Annotated[str | None, typer.Option(help="By default the working tree.")] = None,
    stack: Annotated[str | None, typer.Option(help="For both sides: NAME or NAME@REV.")] = None,
    base_stack: Annotated[str | None, typer.Option(help="For base alone.")] = None,
    head_stack: Annotated[str | None, typer.Option(help="For head alone.")] = None,
    confirm: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="BASE HEAD", help="Take the sides and suspects from two run files."),
    ] = None,
    scripts: Scripts = None,
    tests: Tests = None,
    timers: Timers = None,
    arguments: Arguments = None,
    suite_from: SuiteFrom = None,
    params: Params = None,
    warm_cache: WarmCache = False,
    sanitize: Sanitize = False,
    timeout: Timeout = None,
    filters: Filters = None,
    tier: Tier = TierName.FULL,
    device: Device = None,
    threshold: Threshold = None,
    budget: Budget = None,
    no_cause: Annotated[bool, typer.Option("--no-cause", help="Stop at the verdicts.")] = False,
    explain: Explain = False,
    worst: Worst = Effort.results,
    cure_budget: CureBudget = Effort.cure_seconds,
    no_counters: NoCounters = False,
    folder: Annotated[
        Path | None, typer.Option("--out", help="A folder for both runs and the report.")
    ] = None,
    as_json: AsJson = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    verbose: Verbose = False,
) -> None:
    """Alternate two commits or stacks. Exits 1 if head is worse, and 2 if it cannot tell."""
    selection = selection_of(tier, filters)
    if as_json and markdown:
        raise KernelwatchError("choose --json or --markdown. --out DIR writes both.")
    if confirm and any((base, head, stack, base_stack, head_stack)):
        raise KernelwatchError("--confirm takes the commits and stacks from its files; name none.")
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    asked = Asked(
        scripts, tests, timers, arguments, suite_from, timeout, params, warm_cache, sanitize
    )
    with open_workspace(device, verbose, asked) as (workspace, progress):
        if confirm:
            inquiry = inquiry_into(workspace, _run_in(confirm[0]), _run_in(confirm[1]), selection)
        else:
            sides = choose_sides(workspace, base, head, base_stack or stack, head_stack or stack)
            inquiry = Inquiry(*sides, selection)
        inquiry = with_threshold(inquiry, workspace, threshold)
        inquiry = replace(inquiry, cause=not no_cause, budget=budget)
        if explain:
            inquiry = replace(inquiry, explain=Effort(worst, cure_budget, not no_counters))
        findings = investigate(workspace, inquiry, progress=progress)
    found = findings.investigation
    try:
        if folder is not None:
            _write(folder, findings)
            if explain:
                err.print(f"The page is {write_explanations(folder, found)}")
    finally:
        if as_json or markdown:
            print(investigation_json(found) if as_json else render_markdown([found]).rstrip())
        else:
            # What is broken has no explanation besides its row.
            is_broken = any(row.verdict is Verdict.BROKEN for row in found.comparison.rows)
            is_brief = context.info_name == "explain" and not is_broken
            if not is_brief:
                print_investigation(out, found)
            if explain:
                print_explanations(out, found)
            if is_brief:
                print_warnings(out, found.comparison)
    raise typer.Exit(found.comparison.outcome.exit_status)


def _run_in(file: Path) -> Run:
    from kernelwatch.importers import read_runs

    runs = read_runs(file)
    if len(runs) != 1:
        raise KernelwatchError(f"{file} holds {len(runs)} runs; --confirm needs one in each file.")
    return runs[0]


def _write(folder: Path, findings: Findings) -> None:
    files = {
        "base.json": findings.base.to_json(),
        "head.json": findings.head.to_json(),
        "report.json": investigation_json(findings.investigation),
        "report.md": render_markdown([findings.investigation]),
    }
    for name, text in files.items():
        (folder / name).write_text(text.rstrip() + "\n", encoding="utf-8")
