"""A comparison in the terminal: the table first, and the verdict last, where the eye rests."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from kernelwatch import metrics
from kernelwatch.comparison.model import Comparison, Row, Verdict
from kernelwatch.reports import wording
from kernelwatch.reports.sections import is_routine, sections_of
from kernelwatch.reports.terminal.tables import (
    LONGEST_NOTE,
    OUTCOME_STYLES,
    WIDEST_TEXT,
    Column,
    plain,
    print_log,
    print_table,
    say,
    stacked,
    whereabouts,
    wrapped,
)

MOST_QUIET_ROWS = 40
"""Past this, unchanged or new rows would scroll the others away, so they are only counted."""
INTERVAL_COLUMN_FROM = 110
"""In a narrower terminal, the interval goes under the verdict."""
LEAST_ROOM, COLUMN_GAP = 20, 2

_COLUMNS = (
    Column("Result", wraps=True),
    Column("Base", is_number=True),
    Column("Head", is_number=True),
    Column("Verdict"),
    Column("95% interval"),
)
_STYLES = {Verdict.FASTER: "green", Verdict.INCONCLUSIVE: "yellow", Verdict.NEW: "cyan"}


def print_comparison(console: Console, comparison: Comparison) -> None:
    print_rows(console, comparison)
    print_verdict(console, comparison)
    print_reproduction(console, comparison)


def print_rows(console: Console, comparison: Comparison) -> None:
    base, head = comparison.base, comparison.head
    where = whereabouts(head.device, head.stack)
    if base.stack and head.stack and base.stack.name != head.stack.name:
        where = f"{whereabouts(head.device, None)}, stack {base.stack.name} -> {head.stack.name}"
    say(console, f"{wording.side_name(base)} -> {wording.side_name(head)}{where}", "bold")
    if comparison.confirmed and (packages := wording.package_changes(base, head)):
        say(console, ", ".join(packages))
    console.print()
    parts = sections_of([row for row in comparison.rows if not is_routine(row)])
    rows = [*parts.slower, *parts.broken, *parts.to_accept, *parts.inconclusive]
    rows += [*parts.faster, *parts.not_gating]
    quiet = {"new": parts.new, "unchanged": parts.unchanged}
    rows += [row for group in quiet.values() if len(group) <= MOST_QUIET_ROWS for row in group]
    print_table(console, _COLUMNS, _table(rows, console.width))
    for word, group in quiet.items():
        if len(group) > MOST_QUIET_ROWS:
            say(console, f"{len(group):,} {word} rows are not shown; --json has them.", "dim")
    logs: dict[str, list[Row]] = {}
    for row in filter(_is_log, rows):
        logs.setdefault(row.note or "", []).append(row)
    for log, (first, *others) in logs.items():
        who = f"{first.label} and {len(others):,} more" if others else first.label
        print_log(console, who, log, "red" if first.fails else "dim")
        console.print()


def _is_log(row: Row) -> bool:
    """Whether its note is too much for a cell, as a traceback is."""
    return "\n" in (row.note or "") or len(row.note or "") > LONGEST_NOTE


def print_verdict(console: Console, comparison: Comparison) -> None:
    for note in comparison.notes:
        say(console, note, "dim")
    if not comparison.confirmed:
        say(console, wording.UNCONFIRMED, "dim")
    print_warnings(console, comparison)
    say(console, comparison.summary, OUTCOME_STYLES[comparison.outcome])


def print_warnings(console: Console, comparison: Comparison) -> None:
    for warning in comparison.warnings:
        say(console, f"Warning: {warning}", "yellow")


def print_reproduction(console: Console, comparison: Comparison) -> None:
    if comparison.reproduce and any(row.fails for row in comparison.rows):
        # Wrapped by the terminal alone, so that it can be pasted.
        console.print(plain(f"Reproduce: {comparison.reproduce}"), soft_wrap=True)


def _table(rows: Sequence[Row], width: int) -> list[list[Text]]:
    """Notes are wrapped to the room that the figures leave, so that they never widen the table."""
    figures = [_figures(row, width >= INTERVAL_COLUMN_FROM) for row in rows]
    taken = sum(
        COLUMN_GAP + max(map(len, [column.title, *"\n".join(map(str, cells)).splitlines()]))
        for column, cells in zip(_COLUMNS[1:], zip(*figures, strict=True), strict=False)
        if any(cells)
    )
    wanted = max([WIDEST_TEXT - taken, *(len(wording.row_name(row)) for row in rows)])
    room = max(min(wanted, width - taken), LEAST_ROOM)
    return [[_name(row, room), *cells] for row, cells in zip(rows, figures, strict=True)]


def _name(row: Row, room: int) -> Text:
    evidence = [] if row.verdict is Verdict.SAME else row.evidence
    place = ", ".join(filter(None, [row.device, row.stack]))
    note = "" if _is_log(row) else row.note or ""
    if row.checked_by == "nothing" and not row.control and row.metric in metrics.MAIN_TIMES:
        note = "; ".join(filter(None, [note, "unchecked"]))
    details = (
        line for one in (place, note, ", ".join(evidence)) for line in wrapped(one, room, "dim")
    )
    return stacked(plain(wording.row_name(row)), *details)


def _figures(row: Row, is_wide: bool) -> list[Text]:
    style = "red" if row.fails else _STYLES.get(row.verdict, "") if row.gates else "dim"
    verdict, interval = (
        plain(wording.verdict_phrase(row), style),
        plain(wording.interval(row), "dim"),
    )
    return [
        plain(wording.value(row.base, row.unit)),
        plain(wording.value(row.head, row.unit)),
        verdict if is_wide else stacked(verdict, interval),
        interval if is_wide else Text(),
    ]
