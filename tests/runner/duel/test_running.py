import psutil
import pytest

from kernelwatch.comparison.model import Outcome
from kernelwatch.errors import KernelwatchError
from kernelwatch.policy import Policy
from kernelwatch.reports.wording import cause_sentence, grid_finding
from kernelwatch.selection import Selection
from kernelwatch_runner.duel.running import DuelRunner, _Session
from kernelwatch_runner.side import Bench
from kernelwatch_runner.workspace import Workspace
from tests.support.duels import LENIENT, SLOW, findings, investigation, worse
from tests.support.repositories import SUITE, kernel_source, toy_project


@pytest.fixture
def repository(tmp_path):
    return toy_project(tmp_path / "project", LENIENT)


def test_a_suspect_is_confirmed_in_fresh_processes(repository, tmp_path):
    noting = f"import os\nprint(os.getpid(), file=open({str(tmp_path / 'pids')!r}, 'a'))\n"
    repository.write({"kernel.py": noting + SLOW})
    found = findings(repository, cause=False)
    [row] = [row for row in found.investigation.comparison.rows if row.fails]
    assert (row.case, row.verdict) == ("work", "slower")
    assert len(set((tmp_path / "pids").read_text().split())) >= row.pairs >= 2
    assert found.head.results[0].time > 1.5 * found.base.results[0].time


def test_pairs_that_started_early_are_used_and_none_is_left(repository, tmp_path, monkeypatch):
    monkeypatch.setattr(_Session, "_spare_pairs", lambda _: 2)
    noting = f"import os\nprint(os.getpid(), file=open({str(tmp_path / 'pids')!r}, 'a'))\n"
    repository.write({"kernel.py": noting + SLOW})
    rows = findings(repository, cause=False).investigation.comparison.rows
    heads = list(map(int, (tmp_path / "pids").read_text().split()))
    assert [row.case for row in rows if row.fails] == ["work"]
    assert len(heads) == max(3, *(row.pairs or 0 for row in rows))
    assert not any(map(psutil.pid_exists, heads))


def test_one_slow_process_convicts_nobody(repository, tmp_path):
    repository.write(
        {
            "kernel.py": f"""
                import pathlib, time
                seen = pathlib.Path({str(tmp_path / "seen")!r})
                delay = 0.004 if seen.exists() else 0.012
                seen.touch()

                def work():
                    time.sleep(delay)
                    return 42.0
            """
        }
    )
    found = investigation(repository)
    assert worse(found) == {}
    assert found.comparison.rows[0].pairs > 2


def test_with_no_budget_a_suspect_is_neither_convicted_nor_passed(repository):
    repository.write({"kernel.py": SLOW})
    comparison = investigation(repository, budget=0).comparison
    assert comparison.outcome is Outcome.UNJUDGED
    assert any("--budget" in warning for warning in comparison.warnings)


@pytest.mark.parametrize(
    ("files", "verdicts"),
    [
        ({"suite.py": SUITE.replace("42.0", "42.0, tolerance=0.5")}, {"work": "redefined"}),
        (
            {"suite.py": SUITE.replace("42.0", "41.0"), "kernel.py": kernel_source(answer=41.0)},
            {"work": "redefined"},
        ),
        ({"suite.py": SUITE.replace("lambda: 42.0", "kernel.work")}, {"work": "redefined"}),
        ({"suite.py": SUITE.replace("42.0", "42.0, error=lambda a, b: 0")}, {"work": "redefined"}),
        ({"suite.py": SUITE.replace('@case("work")', "")}, {"work": "missing"}),
        ({"kernel.py": kernel_source(answer=41.0)}, {"work": "broken"}),
        ({"kernel.py": "import os\nwork = os.abort"}, {"work": "broken"}),
        ({"kernel.py": "not python at all"}, {"work": "broken", "idle": "broken"}),
    ],
    ids=["tolerance", "reference", "own reference", "error", "deleted", "wrong", "crash", "import"],
)
def test_a_head_that_is_not_comparable_does_not_pass(repository, files, verdicts):
    repository.write(files)
    found = investigation(repository)
    assert (found.comparison.outcome, worse(found)) == (Outcome.FAILED, verdicts)
    assert found.cause == "code"


def test_a_comment_in_the_check_is_no_redefinition_and_an_idle_rule_is_named(repository):
    rule = '@case("work", expectations=[no_spills().on("defualt").where([{"M": 1}])])'
    suite = SUITE.replace("Workload, case", "Workload, case, no_spills  # Moved down.\n")
    repository.write({"suite.py": suite.replace('@case("work")', rule)})
    found = investigation(repository)
    assert worse(found) == {}
    assert [".on('defualt')" in one for one in found.comparison.warnings] == [True, False]
    assert "where([{'M': 1}])" in found.comparison.warnings[1]


def test_a_broken_head_is_never_called_slow(repository, tmp_path):
    stacks = LENIENT + "[stacks.one]\n[stacks.other.env]\nA = '1'\n"
    repository.commit({"kernelwatch.toml": stacks})
    repository.write({"kernel.py": "def work():\n    raise ValueError('a fault of head')"})
    found = investigation(repository)
    cells = [(cell.code, grid_finding(cell), cell.note) for cell in found.grid]
    assert cells == [("base", "works", None), ("head", "broken", None)] * 2
    assert "broken on every stack" in cause_sentence(found.cause, found.comparison.rows)


def test_head_cannot_loosen_its_own_gate(repository):
    mute = '[[mutes]]\npattern = "toil"\nreason = "r"\nuntil = 2999-01-01\n'
    repository.commit({"kernelwatch.toml": LENIENT + mute})
    policy = LENIENT.replace("30%", "900%") + 'controls = ["*"]\nrenamed = {work = "toil"}\n'
    suite = SUITE.replace('"work"', '"toil", control=True')
    repository.write({"kernelwatch.toml": policy, "suite.py": suite, "kernel.py": SLOW})
    found = findings(repository)
    assert worse(found.investigation) == {"toil": "slower"}
    assert "renamed from work" in found.investigation.comparison.rows[0].note
    assert (found.base.results[0].case, found.head.results[0].case) == ("work", "toil")


def test_the_reason_for_skipping_is_kept(repository):
    skipping = "from kernelwatch.suite import Skip\ndef work():\n    raise Skip('needs Hopper')"
    repository.commit({"kernel.py": skipping})
    assert "Both sides skipped 1 result: needs Hopper" in investigation(repository).comparison.notes


def test_a_base_that_does_not_import_is_an_error(repository):
    repository.commit({"kernel.py": "import absent"})
    repository.write({"kernel.py": kernel_source()})
    with pytest.raises(KernelwatchError, match=r"cannot measure HEAD.*absent"):
        investigation(repository)


def test_progress_cancels_a_case_that_hangs(repository, tmp_path):
    hung = tmp_path / "hung"
    work = f"import time\ndef work():\n    open({str(hung)!r}, 'w')\n    time.sleep(1000)"
    repository.write({"kernel.py": work})

    def cancel(text, done, total):
        if hung.exists():
            raise InterruptedError

    before = set(psutil.Process().children())
    with Workspace(repository.path, Bench("cpu")) as workspace, pytest.raises(InterruptedError):
        duels = DuelRunner(workspace.bench, Policy(), Policy(), progress=cancel)
        duels.duel(workspace.side("HEAD"), workspace.side(), Selection())
    assert set(psutil.Process().children()) <= before
