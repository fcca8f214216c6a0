"""An incident in words: its commit, title and impact, and what its two runs say of it.

All of it is plain text. Whoever shows it escapes it.
"""

from collections.abc import Iterator, Sequence

from sqlalchemy import select

from kernelwatch.comparison.cautions import cautions
from kernelwatch.comparison.matches import Rules, presence_rows
from kernelwatch.comparison.model import Row, SideInfo, Verdict
from kernelwatch.evidence import evidence_changes
from kernelwatch.policy import Policy
from kernelwatch.records import clip
from kernelwatch.reports import wording
from kernelwatch.runs import UNKNOWN_DEVICE, Conditions, Run
from kernelwatch_server.db.tables.history import CommitRow, RunRow
from kernelwatch_server.db.tables.incidents import IncidentRow
from kernelwatch_server.history.order import run_before
from kernelwatch_server.incidents.changes import impact_of, is_worse, rank, shown_row, suspects
from kernelwatch_server.incidents.context import Context

SHORT_SHA = 10

MOST_NAMES = 2
LONGEST_NAME = 80

_VERBS = {
    Verdict.BROKEN: "broke",
    Verdict.MISSING: "went missing",
    Verdict.REDEFINED: "changed definition",
}

NOTABLE_CLOCK_CHANGE = 0.03
LONGEST_DIFFERENCE = 1_000


def describe(context: Context, incident: IncidentRow) -> None:
    _name_commit(context, incident)
    # What is back no longer counts, until all of it is: then the title says what it was.
    counted = [c for c in suspects(incident) if c.recovered_run_id is None] or suspects(incident)
    worse = [shown_row(change) for change in counted]
    incident.impact = impact_of(worse)
    # With nothing left against it, it is known by what it was suspected of.
    worse = worse or [change.row for change in incident.changes if is_worse(change)]
    shown = (shown_row(change) for change in incident.changes if not is_worse(change))
    improved = [row for row in shown if row.verdict is Verdict.FASTER and not row.control]
    incident.title = title(sorted(worse, key=rank), improved, _when(incident))


def find_commit(context: Context, sha: str) -> CommitRow | None:
    return context.session.scalar(
        select(CommitRow).where(CommitRow.project_id == context.project.id, CommitRow.sha == sha)
    )


def _name_commit(context: Context, incident: IncidentRow) -> None:
    good, bad = incident.before_run.commit, incident.after_run.commit
    if incident.first_bad is not None:
        bad = find_commit(context, incident.first_bad)
    elif incident.baseline is not None:
        bad = None
    incident.commit = incident.first_bad or (bad.sha if bad else None)
    incident.exact = incident.first_bad is not None or _follows(bad, good)
    incident.commit_subject = bad.subject if bad else None
    incident.commit_author = bad.author if bad else None


def _follows(commit: CommitRow | None, earlier: CommitRow | None) -> bool:
    if commit is None or earlier is None:
        return False
    if commit.position is not None and earlier.position is not None:
        return commit.position == earlier.position + 1
    return commit.parent == earlier.sha


def _when(incident: IncidentRow) -> str:
    if incident.machine is not None and incident.confirmed:
        return f"with {incident.machine}"
    if incident.baseline is not None:
        return f"by drift since {incident.baseline}"
    if incident.commit is not None and incident.exact:
        return f"at {incident.commit[:SHORT_SHA]}"
    before, after = (
        run_name(run) if run.commit else f'"{run_name(run)}"'
        for run in (incident.before_run, incident.after_run)
    )
    return f"between two runs of {after}" if before == after else f"between {before} and {after}"


def when_back(context: Context, run: RunRow) -> str:
    """A range, if commits before the first good run went unmeasured."""
    before = run_before(context.session, run)
    if before is None or before.commit is None or run.commit is None:
        return f"at {run_name(run)}"
    is_exact = before.commit_id == run.commit_id or _follows(run.commit, before.commit)
    return f"at {run_name(run)}" if is_exact else f"between {run_name(before)} and {run_name(run)}"


def run_name(run: RunRow) -> str:
    return run.commit.sha[:SHORT_SHA] if run.commit else run.label or str(run.uuid)


def title(worse: Sequence[Row], improved: Sequence[Row], when: str) -> str:
    """ "gemm got up to 1.67x slower in 5 results at 9f2c41aa07 on H100; 1 improved."

    `worse` has the worst row first.
    """
    words = wording.verdict_word(worse[0])
    alike = [row for row in worse if wording.verdict_word(row) == words]
    results = len({row.identity for row in alike})
    many = f" in {results:,} results" if results > 1 else ""
    sentence = f"{_names(alike)} {_what_happened(alike)}{many} {when}{_where(alike)}"
    rest = _tally([row for row in worse if wording.verdict_word(row) != words])
    if better := len({row.identity for row in improved}):
        rest.append(f"{better:,} improved")
    return f"{sentence}; {wording.listed(rest)}." if rest else f"{sentence}."


def _what_happened(rows: Sequence[Row]) -> str:
    if (verb := _VERBS.get(rows[0].verdict)) is not None:
        return verb
    size = wording.change(rows[0])
    differ = any(wording.change(row) != size for row in rows) and size[0].isdigit()
    verb = "took" if size.endswith("memory") else "had" if size.endswith("error") else "got"
    return f"{verb} {'up to ' * differ}{size}"


def _names(rows: Sequence[Row]) -> str:
    """The most exact name that they share."""
    if len({row.identity for row in rows}) == 1:
        return _short(rows[0].label)
    if len({(row.case, row.provider) for row in rows}) == 1:
        return _short(rows[0].model_copy(update={"params": {}}).label)
    cases = list(dict.fromkeys(row.case for row in rows))
    shown = [_short(case) for case in cases[:MOST_NAMES]]
    if others := len(cases) - len(shown):
        shown.append(wording.count(others, "other case"))
    return wording.listed(shown)


def _where(rows: Sequence[Row]) -> str:
    devices = list(dict.fromkeys(row.device for row in rows if row.device))
    if len(devices) > 1:
        return f" on {len(devices)} device models"
    return f" on {_short(devices[0])}" if devices and devices != [UNKNOWN_DEVICE] else ""


def _tally(rows: Sequence[Row]) -> list[str]:
    results: dict[str, set[str]] = {}
    for row in rows:
        results.setdefault(wording.verdict_word(row), set()).add(row.identity)
    return [f"{len(identities):,} {words}" for words, identities in results.items()]


def _short(name: str) -> str:
    line = " ".join(name.split())
    return line if len(line) <= LONGEST_NAME else line[: LONGEST_NAME - 1] + "…"


def explained(context: Context, row: Row, before_run_id: int, after_run_id: int) -> Row:
    """The row with its evidence, and with why it broke or how it was redefined."""
    base, head = (context.results(one).get(row.identity) for one in (before_run_id, after_run_id))
    if row.verdict.is_change:
        evidence = evidence_changes(base.evidence, head.evidence) if base and head else []
        return row.model_copy(
            update={"evidence": evidence, "note": "a control" * row.control or None}
        )
    # No policy: an incident applies its mutes itself, as they come and go.
    told = presence_rows(base, head, Rules.of(Policy(), None))
    note = told[0].note if told else f"{row.metric} is no longer measured"
    if head is None:
        asked = context.document(after_run_id).selection is not None
        note = (
            "it was asked for, and the run does not have it" if asked else "runs no longer have it"
        )
    return row.model_copy(update={"note": note, "evidence": told[0].evidence if told else []})


def differences(context: Context, before_run_id: int, after_run_id: int) -> list[str]:
    """Sentences on what differed besides the code."""
    base, head = context.document(before_run_id), context.document(after_run_id)
    found = [
        *cautions(base, head, _side(base), _side(head), [], []),
        *_conditions(base.conditions or Conditions(), head.conditions or Conditions()),
    ]
    return [clip(sentence, LONGEST_DIFFERENCE) for sentence in found]


def _side(run: Run) -> SideInfo:
    return SideInfo(label=run.title, stack=run.stack, device=run.device)


def _conditions(before: Conditions, after: Conditions) -> Iterator[str]:
    if before.blas and after.blas and before.blas != after.blas:
        yield f"The BLAS libraries differ: {before.blas} -> {after.blas}."
    if new := [
        reason for reason in after.throttle_reasons if reason not in before.throttle_reasons
    ]:
        yield f"Only the later run was throttled by {wording.listed(new)}."
    old_clock, new_clock = before.highest_clock_mhz, after.highest_clock_mhz
    if old_clock and new_clock and abs(new_clock / old_clock - 1) > NOTABLE_CLOCK_CHANGE:
        yield f"The highest clocks differ: {old_clock:g} MHz -> {new_clock:g} MHz."
    if before.host and after.host and before.host != after.host:
        yield f"The hosts differ: {before.host} -> {after.host}."
