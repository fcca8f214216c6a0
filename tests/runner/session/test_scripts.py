"""Scripts through the real commands, in repositories that have no file of kernelwatch's."""

import pytest

from tests.support.scripts import BENCH, command, label, library, not_the_same, script_project

SCRIPT = ("--script", "benchmarks/bench.py")
SLOWED = {"measure/mylib.total size=20": "slower"}


@pytest.fixture
def repository(tmp_path):
    return script_project(tmp_path)


def test_a_duel_names_exactly_the_slowed_result_whatever_else_was_edited(repository):
    edited = BENCH.replace("        data = ", "        unrelated, note = 7, 'x'\n\n        data = ")
    repository.write({"src/mylib.py": library(0.01), "benchmarks/bench.py": edited})
    report, done = command(repository, "duel", *SCRIPT)
    assert (done.returncode, not_the_same(report), report["cause"]) == (1, SLOWED, "code")
    assert {row["checked_by"] for row in report["rows"]} == {"base"}


def test_a_head_that_gives_another_answer_is_broken(repository):
    repository.write({"src/mylib.py": library().replace("max(data)", "min(data)")})
    report, _ = command(repository, "duel", "--no-cause", "-k", "size=10", *SCRIPT)
    assert not_the_same(report) == {"measure/mylib.top size=10": "broken"}


def test_sides_that_make_other_calls_in_another_order_meet_by_name(repository):
    repository.write({"benchmarks/bench.py": BENCH.replace("(10, 20)", "(30, 20, 10)")})
    repository.commit({"benchmarks/bench.py": BENCH.replace("(10, 20)", "(10, 20, 40)")})
    repository.write({"benchmarks/bench.py": BENCH.replace("(10, 20)", "(30, 20, 10)")})
    report, _ = command(repository, "duel", "--no-cause", "-k", "total", *SCRIPT)
    names = "measure/mylib.total size=30", "measure/mylib.total size=40"
    assert not_the_same(report) == dict(zip(names, ("new", "missing"), strict=True))


@pytest.mark.parametrize(
    ("fault", "verdict", "words"),
    [
        ("raise ValueError('half-way')", "broken", "ValueError: half-way"),
        ("__import__('sys').exit()", "missing", "exited with status 0"),
        ("__import__('os')._exit(3)", "broken", "exited with status 3"),
        ("input()", "broken", "EOFError"),
        ("__import__('time').sleep(600)", "broken", "no answer in 6 s"),
    ],
)
def test_a_script_that_stops_costs_only_its_remaining_results(repository, fault, verdict, words):
    child = "__import__('subprocess').Popen(['sleep', '600'])"
    stopping = f"{BENCH}            {child}\n            {fault}\n"
    repository.write({"benchmarks/bench.py": stopping})
    report, done = command(repository, "duel", "--no-cause", "--timeout=6", "-k", "top", *SCRIPT)
    assert (done.returncode, not_the_same(report)) == (1, {"measure/mylib.top size=20": verdict})
    assert any(row["verdict"] == "same" and row["params"] == {"size": 10} for row in report["rows"])
    assert any(words in (row["note"] or "") for row in report["rows"])


@pytest.mark.parametrize(
    ("failing", "status", "is_flaky"),
    [("1, 2", 0, True), ("2, 3", 0, True), ("1, 2, 3", 1, False), ("2, 3, 4", 1, True)],
)
def test_an_assertion_that_fails_by_chance_is_a_warning(tmp_path, failing, status, is_flaky):
    """Head's first run lists its calls, and the next is to be measured."""
    runs = tmp_path / "runs"
    check = f"""
print(end="x", file=open({str(runs)!r}, "a"), flush=True)
assert len(open({str(runs)!r}).read()) not in ({failing}), "just over the limit"
"""
    repository = script_project(tmp_path / "project")
    repository.write({"src/mylib.py": library() + check})
    report, done = command(repository, "duel", "--no-cause", "-k", "top size=10", *SCRIPT)
    assert done.returncode == status
    assert ("not on others: AssertionError: just over" in str(report["warnings"])) == is_flaky


def test_a_script_learns_no_values_beyond_its_own(tmp_path):
    script = """
        import timeit, types, numpy as np
        x, seen = np.random.randn(64, 64), types.SimpleNamespace(most=0.0)
        def observe():
            seen.most = max(seen.most, float(x.max()))
            return 2 * x
        timeit.timeit(observe)
        assert seen.most == x.max()
        timeit.timeit(x.sum)
    """
    repository = script_project(tmp_path, {"benchmarks/bench.py": script})
    report, _ = command(repository, "duel", "--no-cause", *SCRIPT)
    assert "AssertionError" not in str(report) and len({r["provider"] for r in report["rows"]}) == 2


def test_a_run_keeps_what_came_before_a_crash_and_fails(repository):
    repository.write({"benchmarks/bench.py": BENCH + "            1 / 0\n"})
    run, done = command(repository, "run", *SCRIPT)
    assert [one["status"] for one in run["results"]] == ["ok", "ok", "crashed"]
    assert (done.returncode, "ZeroDivisionError" in run["results"][-1]["message"]) == (1, True)


def test_calls_of_one_name_are_told_apart_and_the_unselected_are_called_once(tmp_path):
    script = f"""
        import timeit
        def count(name):
            print(name, file=open({str(tmp_path / "calls")!r}, "a"))
        def bench(title, function):
            return timeit.timeit(function)
        def main():
            width = 2
            while width < 5:
                bench("first", lambda: count("wanted"))
                width += 2
            for _ in range(2):
                bench("second", lambda: count("other"))
        main()
    """
    repository = script_project(tmp_path / "project", {"many.py": script})
    run, _ = command(repository, "run", "--script", "many.py", "-k", "title=first")
    assert list(map(label, run["results"])) == [f"many/count title=first width={n}" for n in (2, 4)]
    assert (tmp_path / "calls").read_text().count("other") == 4  # When listed, and when run.


def test_a_script_that_cannot_take_nan_gets_real_numbers(repository):
    script = """
        import time
        def bench(fn):
            began = time.perf_counter()
            fn()
            return time.perf_counter() - began
        for n in (1, 2, 3):
            assert bench(lambda: sum(range(n))) > 0
    """
    repository.write({"own.py": script})
    _, refused = command(repository, "run", "--script", "own.py")
    assert (refused.returncode, "Try --timer own:bench." in refused.stderr) == (2, True)
    run, done = command(
        repository, "run", "--script", "own.py", "--timer", "own:bench", "-k", "n=3"
    )
    assert (done.returncode, list(map(label, run["results"]))) == (0, ["own/sum n=3"])


def test_one_bisect_names_the_bad_commit_with_a_script_that_was_never_committed(repository):
    good = repository.commit({"benchmarks/bench.py": None})
    repository.commit({"notes.txt": "a"})
    bad = repository.commit({"src/mylib.py": library(0.01)}, "Slow the sum")
    repository.commit({"notes.txt": "b"})
    repository.write({"benchmarks/bench.py": BENCH})
    found, done = command(repository, "bisect", "--good", good, "-k", "size=20", *SCRIPT)
    assert (done.returncode, found["first_bad"]) == (0, bad)
    assert "has no benchmarks/bench.py, so every side is measured with" in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--script", "absent.py"), "there is no absent.py"),
        (("--script", "/bin/sh"), "is outside the project"),
        (("--timer", "a:b"), "--timer is for a script"),
        ((*SCRIPT, "--timer", "mylib:absent"), "names absent, which mylib does not have"),
        ((*SCRIPT, "--timer", "a b"), "as MODULE:FUNCTION"),
    ],
)
def test_a_mistake_in_the_options_is_named(repository, options, words):
    _, done = command(repository, "run", *options)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_functions_that_a_loop_times_are_providers_of_one_case(tmp_path):
    script = """
        import timeit
        def mine(): pass
        def theirs(): pass
        for size in (1, 2):
            for function in (mine, theirs):
                timeit.timeit(function)
    """
    repository = script_project(tmp_path, {"loop.py": script})
    run, _ = command(repository, "run", "--script", "loop.py")
    names = [f"loop/{name} size={size}" for size in (1, 2) for name in ("mine", "theirs")]
    assert list(map(label, run["results"])) == names
