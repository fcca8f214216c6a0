import json
from dataclasses import replace

import pytest

from kernelwatch.errors import KernelwatchError
from kernelwatch.results import Status
from kernelwatch.selection import Selection
from kernelwatch_runner.session import PinsDiffer, SuiteError, Worker
from kernelwatch_runner.side import Bench
from tests.support.sides import measured, side_of

NOTHING = '@case("nothing")\ndef nothing():\n    return Workload(run=lambda: None)\n'


def test_a_wrong_result_is_not_timed(tmp_path):
    suite = """
    @case("sum", providers=["right", "wrong", "absent"])
    def total(provider):
        if provider == "absent":
            raise Skip("it is not installed")
        answer = 100.01 if provider == "right" else 103.0
        return Workload(run=lambda: answer, reference=lambda: 100.0, tolerance=1e-2)
    """
    right, wrong, absent = measured(side_of(tmp_path, suite)).values()
    assert right.metrics["error"].value == pytest.approx(1e-4)
    assert right.metrics["wall_time"].method == "wall/2"
    assert (wrong.status, list(wrong.metrics)) == (Status.WRONG, ["error"])
    assert "0.03" in wrong.message
    assert (absent.status, absent.message) == (Status.SKIPPED, "it is not installed")


def test_a_result_carries_what_its_case_declares(tmp_path):
    suite = """
    @case("op", params=[{"M": 1}, {"M": 2}], providers=["ours", "vendor"], control=["vendor"],
          expectations=[faster_than("vendor").where([{"M": 2}])], version=3)
    def op(M):
        return Workload(run=lambda: bytearray(M * 2**22), flops=M, details={"tile": (64, 64)})
    """
    results = measured(side_of(tmp_path, suite), sustained=False)
    ours = results["op/ours M=2"]
    assert (ours.tier, ours.version, ours.flops) == ("full", 3, 2)
    assert ours.evidence.details == {"tile": "(64, 64)"}
    assert ours.metrics["peak_memory"].value == pytest.approx(2**23, rel=0.01)
    assert [label for label, one in results.items() if one.expectations] == ["op/ours M=2"]
    assert [one.control for one in results.values()] == [False, True, False, True]


def test_inputs_are_seeded(tmp_path):
    suite = """
    import random
    @case("draw", providers=["a", "b"])
    def draw():
        import numpy
        return Workload(run=lambda: None, details={"drawn": random.random() + numpy.random.rand()})
    """
    first, second = measured(side_of(tmp_path, suite)).values()
    assert first.evidence == second.evidence


def test_sustained_time_is_its_own_metric(tmp_path):
    metrics = measured(side_of(tmp_path, NOTHING), sustained=True)["nothing"].metrics
    assert metrics["sustained_time"].method == "sustained/1"
    assert "energy" not in metrics


def test_a_worker_sees_no_secret_and_none_of_our_path(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELWATCH_TOKEN", "secret")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("PYTHONPATH", "/secret")
    suite = 'assert "secret" not in [*os.environ.values()] and "/secret" not in sys.path\n'
    side = side_of(tmp_path, suite + NOTHING)
    assert measured(side)["nothing"].status is Status.OK
    assert [path.name for path in side.root.iterdir()] == ["suite.py"]


@pytest.mark.parametrize(
    ("suite", "words"),
    [
        ("import absent_module", "No module named 'absent_module'"),
        ("os._exit(1)", "exited with status 1"),
        (NOTHING * 2, "declare nothing twice"),
        ('case("a", params=[{"dtype": float}])', "Pass a name"),
        ("", "declares no case"),
    ],
)
def test_a_suite_that_cannot_be_measured_says_why(tmp_path, suite, words):
    with pytest.raises(KernelwatchError, match=words):
        measured(side_of(tmp_path, suite))


def test_a_workload_that_is_not_valid_costs_its_case(tmp_path):
    suite = '@case("a")\ndef a():\n    return Workload(run=lambda: None, flops=-1)\n'
    results = measured(side_of(tmp_path, suite + NOTHING))
    assert "flops" in results["a"].message
    assert [one.status for one in results.values()] == [Status.CRASHED, Status.OK]


def test_a_stack_that_imports_another_version_is_refused(tmp_path):
    shadow = tmp_path / "shadow"
    shadow.mkdir()
    (shadow / "pytest.py").write_text('__version__ = "0.0.1"')
    pins = (f"pytest=={pytest.__version__}",)
    assert measured(side_of(tmp_path, NOTHING, {"pins": pins}))
    with pytest.raises(PinsDiffer, match=f"imported 0.0.1 from {shadow}"):
        measured(side_of(tmp_path, NOTHING, {"pins": pins, "overlay": shadow}))


@pytest.mark.parametrize("through", ["an installed copy", "another checkout"])
def test_tracked_code_from_elsewhere_is_refused(tmp_path, through):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "mylib.py").touch()
    side = side_of(tmp_path, "import mylib\n" + NOTHING, {"overlay": elsewhere})
    assert measured(side)
    if through == "another checkout":
        side = replace(side, foreign_roots=(elsewhere,))
    else:
        (side.root / "src").mkdir()
        (side.root / "src/mylib.py").touch()
    with pytest.raises(SuiteError, match='"mylib" is tracked code'):
        measured(side)


def test_a_namespace_package_from_another_checkout_is_refused(tmp_path):
    elsewhere = tmp_path / "elsewhere"
    (elsewhere / "space").mkdir(parents=True)
    (elsewhere / "space/mylib.py").touch()
    side = side_of(tmp_path, "import space.mylib\n" + NOTHING, {"overlay": elsewhere})
    with pytest.raises(SuiteError, match=r'"space\.mylib" is tracked code'):
        measured(replace(side, foreign_roots=(elsewhere,)))


def test_a_src_layout_is_told_what_to_add(tmp_path):
    side = side_of(tmp_path, "import mylib\n" + NOTHING)
    (side.root / "src").mkdir()
    (side.root / "src/mylib.py").touch()
    with pytest.raises(SuiteError, match='Add "src" to `paths`'):
        measured(side)


@pytest.mark.parametrize(("variables", "threads"), [({}, "1"), ({"OMP_NUM_THREADS": "3"}, "3")])
def test_the_cpu_gets_one_thread_unless_asked(tmp_path, monkeypatch, variables, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    suite = f'assert os.environ["OMP_NUM_THREADS"] == "{threads}"\n' + NOTHING
    assert measured(side_of(tmp_path, suite, {"variables": variables}))


def test_a_time_may_be_the_only_metric(tmp_path):
    with Worker(side_of(tmp_path, NOTHING), Bench("cpu")) as worker:
        trial = worker.open(worker.entries(Selection())[0], explain=False)
        assert trial.burst()
        assert list(trial.result().metrics) == ["wall_time"]


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("returned", ["slot[0]", "None"])
def test_a_call_may_put_its_output_in_a_list_of_numbers(tmp_path, library, returned):
    suite = f"""
    from {library} import ones
    @case("keep")
    def keep():
        x, slot = ones(4), [0]
        def run():
            slot[0] = 2 * x
            return {returned}
        return Workload(run=run)
    """
    (result,) = measured(side_of(tmp_path, suite)).values()
    assert (result.status, result.message) == (Status.OK, None)
    assert result.behaviour.writes == ["slot"]


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_buffer_shared_with_the_reference_hides_no_wrong_result(tmp_path, library):
    suite = f"""
    from {library} import multiply, ones
    @case("scale", params=[{{"by": 2}}, {{"by": 3}}])
    def scale(by):
        x, out = ones(4), ones(4)
        return Workload(
            run=lambda: {{"y": [multiply(x, by, out=out)]}},
            reference=lambda: {{"y": [multiply(x, 2, out=out)]}},
        )
    """
    results = measured(side_of(tmp_path, suite)).values()
    assert [one.status for one in results] == [Status.OK, Status.WRONG]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("reference=lambda: 2, error=lambda a, b: a == b", "must return a distance"),
        ("reference=lambda: 2, error=numpy.isclose", "must return a distance"),
        ("reference=lambda: 2, error=lambda a, b: a - b", "its error is 1"),
        ("reference=lambda: None", "`reference` returned None"),
        ("error=lambda a, b: 1", "`error` needs a `reference`"),
        ("reference=2", "write reference=lambda"),
    ],
)
def test_a_check_that_cannot_fail_does_not_pass(tmp_path, check, words):
    suite = f'import numpy\ncase("a")(lambda: Workload(run=lambda: 1, {check}))'
    result = measured(side_of(tmp_path, suite))["a"]
    assert result.status.broken
    assert words in result.message


@pytest.mark.parametrize("function", ["lambda: None", "lambda M: None", "lambda: string_at(0)"])
def test_a_fault_of_the_suite_shows_none_of_our_frames(tmp_path, function):
    suite = f'import numpy\nfrom ctypes import string_at\ncase("a")({function})'
    result = measured(side_of(tmp_path, suite))["a"]
    assert result.status is Status.CRASHED
    assert "kernelwatch_runner" not in result.message
    assert "Extension modules" not in result.message


def test_the_built_in_suite_says_what_it_lacks(tmp_path):
    suite = 'sys.modules["torch"] = None\nimport kernelwatch_kernels.suite'
    with pytest.raises(SuiteError, match=r"built-in kernels need torch.*`gpu` extra"):
        measured(side_of(tmp_path, suite))


def test_what_pip_installed_from_the_project_is_refused(tmp_path):
    original, installed = tmp_path / "my project", tmp_path / "site-packages"
    (record := installed / "fast-1.dist-info").mkdir(parents=True)
    (record / "RECORD").write_text("fast.py,,\nsitecustomize.py,,\n")
    (record / "direct_url.json").write_text(json.dumps({"url": original.as_uri(), "dir_info": {}}))
    (installed / "fast.py").touch()
    (installed / "sitecustomize.py").touch()
    hook_alone = side_of(tmp_path, NOTHING, {"overlay": installed})
    assert measured(replace(hook_alone, foreign_roots=(original,)))
    side = side_of(tmp_path, "import fast\n" + NOTHING, {"overlay": installed})
    assert measured(replace(side, foreign_roots=(tmp_path / "another project",)))
    with pytest.raises(SuiteError, match=r'"fast" is tracked code.*`build`'):
        measured(replace(side, foreign_roots=(original,)))
