"""Paired history with made-up times: a real repository and queue, and runners that only answer."""

from dataclasses import dataclass
from uuid import uuid4

import pytest

from kernelwatch.comparison.findings import Investigation
from kernelwatch.comparison.model import Cause, Row, SideInfo
from kernelwatch.comparison.outcome import conclude
from kernelwatch.jobs import JobAnswer, RunSpec, read_spec
from kernelwatch.leases import PROTOCOL, Ending
from kernelwatch_server.incidents.pairings import plan_drift_duels
from kernelwatch_server.jobs.leases import lock_attempt
from kernelwatch_server.jobs.pairing import take_pairing
from kernelwatch_server.jobs.triggers import plan_project
from tests.support.incidents import History
from tests.support.queues import Queue
from tests.support.repositories import POLICY, toy_project
from tests.support.runs import result_json, run_json
from tests.support.servers import drain, opened_service, store

MODEL = "Test Device"
CARDS = {"usual": 1.0, "slow": 1.1, "fast": 0.95}
MARGIN = 1.003


@dataclass
class Try:
    lease: object
    job: object
    card: str

    @property
    def spec(self):
        return read_spec(self.job.spec)


class PairedProject(History):
    """Its cases are "gemm" and "cast", which take 1 ms at the first commit."""

    def __init__(self, service, folder, policy=""):
        super().__init__(service)
        self.origin = toy_project(folder / "origin", POLICY + policy)
        self.shas = [self.origin.git("rev-parse", "HEAD")]
        self.times = {self.shas[0]: {"gemm": 1.0, "cast": 1.0}}
        self.extra_rows = {}
        self.behaviours = {}
        """By commit, what "cast" does from there on."""
        self.queue = Queue.tracking(service, self.origin, model=MODEL)
        self.queue.ask(name="usual", paused="not yet")
        drain(service)
        self.work()

    def push(self, files=None, **factors):
        times = {case: ms * factors.get(case, 1) for case, ms in self.times[self.shas[-1]].items()}
        self.shas.append(self.origin.commit(files))
        self.times[self.shas[-1]] = times
        self.queue.sync()
        drain(self.service)
        return self.shas[-1]

    def step(self, card="usual", files=None, **factors):
        """Push a commit, and do what comes of it."""
        sha = self.push(files, **factors)
        self.work(card)
        return sha

    def a_day_later(self, card="usual"):
        plan_drift_duels(self.service)
        self.queue.pass_time(days=1, minutes=1)
        plan_project(self.service, self.project.id)
        self.work(card)
        plan_drift_duels(self.service)
        return self.work(card)

    def take(self, card="usual", protocol=PROTOCOL):
        lease = uuid4()
        job = self.queue.ask(lease, name=card, offer={"protocol": protocol}).job
        return job and Try(lease, job, card)

    def work(self, card="usual"):
        """The specs of the jobs that were queued, all of which it does."""
        specs = []
        while taken := self.take(card):
            self.finish(taken)
            specs.append(taken.spec)
        return specs

    def finish(self, taken, driver="1"):
        spec, scale, run_id = taken.spec, CARDS[taken.card], None
        if not isinstance(spec, RunSpec):
            found = self.duel(spec.base.sha, spec.head.sha, scale, spec.kind == "investigate")
        else:
            against, run_id = spec.against, taken.job.run_id
            found = against and self.duel(against.sha, spec.side.sha, scale, against.investigate)
            if found:
                with self.service.database.write() as session:
                    take_pairing(session, lock_attempt(session, taken.lease).job, found)
            results = [result_json(c, ms * scale) for c, ms in self.times[spec.side.sha].items()]
            so_far = self.shas[: self.shas.index(spec.side.sha) + 1]
            known = [self.behaviours[sha] for sha in so_far if sha in self.behaviours]
            results[1]["behaviour"] = known[-1] if known else {"inputs": ["a"], "fingerprint": "0"}
            fields = {
                "id": str(run_id),
                "commit": {"sha": spec.side.sha, "branch": "main"},
                "stack": {"name": "default"},
                "device": {"model": MODEL, "uuid": f"card-of-{taken.card}", "driver": driver},
                "selection": spec.selection.model_dump(),
            }
            store(self.service, run_json(results=results, **fields))
            drain(self.service)
        answer = JobAnswer(run_id=run_id, investigation=found)
        self.queue.report(taken.lease, Ending.DONE, answer=answer)
        drain(self.service)

    def duel(self, base, head, scale, bisect):
        before, after = self.times[base], self.times[head]
        rows = {case: _row(case, before[case] * scale, after[case] * scale) for case in before}
        rows |= {row.case: row for row in self.extra_rows.get(head, [])}
        sides = (SideInfo(label=sha[:10], sha=sha) for sha in (base, head))
        found = Investigation(comparison=conclude(list(rows.values()), *sides, confirmed=True))
        if not (failing := [row for row in rows.values() if row.fails]):
            return found
        case, between = failing[0].case, self.shas[self.shas.index(base) + 1 :]
        first_bad = next((s for s in between if self.times[s][case] > 1.02 * before[case]), head)
        return found.model_copy(
            update={"cause": Cause.CODE, "first_bad": first_bad if bisect else None}
        )


def _row(case, base, head):
    ratio = head / base
    verdict = "slower" if ratio > 1.02 else "faster" if ratio < 1 / 1.02 else "same"
    figures = {"ratio": ratio, "low": ratio / MARGIN, "high": ratio * MARGIN, "pairs": 2}
    named = {"case": case, "metric": "device_time", "unit": "ms", "threshold": 0.02}
    return Row(**named, verdict=verdict, base=base, head=head, **figures)


@pytest.fixture
def paired(tmp_path):
    """On SQLite."""
    with opened_service(tmp_path / "data", sweep_every="0.001s") as service:
        yield PairedProject(service, tmp_path)
