import textwrap

import pytest

from kernelwatch.errors import KernelwatchError
from tests.support.duels import LENIENT, SLOW, USES_TOY, investigation, toy_policy, worse
from tests.support.repositories import POLICY, SUITE, TestRepository, kernel_source, toy_project


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return tmp_path_factory.mktemp("wheels")


def grid(found):
    return {
        (cell.code, cell.stack.split("@")[0] + "@" * ("@" in cell.stack)): cell.slow
        for cell in found.grid
    }


def test_code_that_is_slow_on_every_stack_that_builds(tmp_path, wheels):
    repository = toy_project(tmp_path, toy_policy(wheels, stable="1.0", next="3.0", gone="9"))
    repository.write({"kernel.py": SLOW})
    found = investigation(repository)
    assert (found.cause, found.cured_by) == ("code", [])
    assert grid(found) == {
        ("base", "stable"): False,
        ("head", "stable"): True,
        ("base", "next"): False,
        ("head", "next"): True,
        ("base", "gone"): None,
        ("head", "gone"): None,
    }
    assert "toy==9" in found.grid[-1].note


def test_a_pin_bump_beside_a_harmless_edit_is_the_stack(tmp_path, wheels):
    repository = toy_project(tmp_path, toy_policy(wheels, stable="1.0"))
    repository.commit({"kernel.py": USES_TOY})
    repository.write({"kernelwatch.toml": toy_policy(wheels, stable="2.0"), "notes": "x"})
    found = investigation(repository)
    assert found.cause == "stack"
    assert list(grid(found).items()) == [
        (("base", "stable@"), False),
        (("head", "stable@"), False),
        (("base", "stable"), True),
        (("head", "stable"), True),
    ]


def test_the_same_code_on_two_stacks_and_a_third_that_cures_it(tmp_path, wheels):
    repository = toy_project(tmp_path, toy_policy(wheels, old="1.0", new="2.0", next="3.0"))
    repository.write({"kernel.py": USES_TOY})
    found = investigation(repository, None, None, "old", "new")
    assert (found.cause, found.cured_by) == ("stack", ["next"])
    assert "--base-stack old --head-stack new" in found.comparison.reproduce


def test_new_code_that_is_slow_only_on_the_pins_that_came_with_it(tmp_path, wheels):
    repository = toy_project(tmp_path, toy_policy(wheels, stable="1.0"))
    base = repository.git("rev-parse", "HEAD")
    repository.write({"kernelwatch.toml": toy_policy(wheels, stable="2.0"), "kernel.py": USES_TOY})
    found = investigation(repository)
    assert (found.cause, found.cured_by) == ("code_on_stack", [f"stable@{base[:10]}"])


def test_pins_that_make_a_result_wrong(tmp_path, wheels):
    repository = toy_project(tmp_path, toy_policy(wheels, stable="1.0"))
    repository.commit({"kernel.py": USES_TOY})
    repository.write({"kernelwatch.toml": toy_policy(wheels, stable="1.2"), "notes": "x"})
    found = investigation(repository)
    assert (worse(found), found.cause) == ({"work": "broken"}, "stack")


def test_each_row_has_its_own_cause_and_only_the_slower_are_measured_again(tmp_path, wheels):
    opened = tmp_path / "opened"
    more = f"""
    import other, toy

    @case("other")
    def second():
        return Workload(run=other.work)

    @case("steady")
    def steady():
        print(toy.__version__, file=open({str(opened)!r}, "a"))
        return Workload(run=lambda: time.sleep(0.004))
    """
    policy = toy_policy(wheels, stable="2.0", next="3.0")
    repository = toy_project(tmp_path / "project", policy, SUITE + more)
    repository.commit({"other.py": (repository.path / "kernel.py").read_text()})
    repository.write({"kernel.py": USES_TOY, "other.py": SLOW})
    rows = [row for row in investigation(repository).comparison.rows if row.fails]
    causes = {row.case: (row.cause, row.cured_by) for row in rows}
    assert causes == {"work": ("code_on_stack", ["next"]), "other": ("code", [])}
    assert set(opened.read_text().split()) == {"2.0"}


def test_a_control_that_slows_as_much_leaves_the_cause_unknown(tmp_path):
    repository = toy_project(tmp_path, LENIENT)
    everything = (
        "import sys, time\n"
        "sys.setprofile(lambda _, at, f: at == 'c_call' and f is time.sleep and f(0.008))\n"
    )
    repository.write({"kernel.py": everything + (tmp_path / "kernel.py").read_text()})
    found = investigation(repository)
    assert (worse(found), found.cause) == ({"work": "slower"}, "unknown")
    assert "control moved" in found.comparison.warnings[0]


def test_an_edit_during_the_duel_is_reported(tmp_path):
    repository = toy_project(tmp_path, LENIENT)
    repository.commit({"notes": "old"})
    editing = "open('notes', 'w').write('new')\n"
    repository.write({"kernel.py": editing + (tmp_path / "kernel.py").read_text()})
    assert "working tree changed" in investigation(repository).comparison.warnings[-1]


def test_a_suite_that_the_policy_names_and_no_side_has_is_explained(tmp_path):
    repository = TestRepository(tmp_path)
    repository.commit()
    repository.write({"kernelwatch.toml": POLICY})
    with pytest.raises(
        KernelwatchError, match=r"the suite suite\.py does not exist\. Check `suites`"
    ):
        investigation(repository)


def test_the_grid_does_not_average_an_error_with_a_time(tmp_path):
    suite = textwrap.dedent(SUITE) + textwrap.dedent("""
        @case("rough")
        def rough():
            return Workload(lambda: time.sleep(0.004) or 1.0 + kernel.OFF, lambda: 1.0, 0.5)
    """)
    repository = toy_project(tmp_path)
    repository.commit({"suite.py": suite, "kernel.py": kernel_source() + "OFF = 1e-4"})
    repository.write({"kernel.py": kernel_source(0.012) + "OFF = 0.4"})
    found = investigation(repository)
    slower = {row.metric: row.ratio for row in found.comparison.rows if row.fails}
    assert slower["error"] == pytest.approx(4000)
    assert found.grid[-1].ratio == pytest.approx(slower["wall_time"])
