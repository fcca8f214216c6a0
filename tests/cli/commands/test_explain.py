"""`kernelwatch explain` on the CPU. Under Triton's interpreter, a kernel's programs run in turn."""

import json

from tests.support.cli import kernelwatch
from tests.support.duels import LENIENT, tree_state
from tests.support.repositories import toy_project
from tests.support.scripts import command, library, script_project

VALIDATING = """
    import time

    def validate():
        time.sleep(0.010)

    def work():
        validate()
        time.sleep(0.004)
        return 42.0
"""
TRITON_SUITE = """
    import torch, kernel
    from kernelwatch.suite import Workload, case

    @case("double", params=[{"how": "tuned"}, {"how": "fixed"}])
    def double(how):
        x = torch.arange(128.0)
        return Workload(run=lambda: getattr(kernel, how)(x), reference=lambda: 2 * x)
"""
TRITON_KERNEL = """
    import time, torch, triton, triton.language as tl

    def timer(launch, quantiles):
        began = time.perf_counter()
        launch()
        return [time.perf_counter() - began] * 3

    @triton.jit
    def double(source, out, BLOCK: tl.constexpr, SCALE: tl.constexpr):
        time.sleep(0.004)
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, SCALE * tl.load(source + at))

    configs = [triton.Config({"BLOCK": size}) for size in SIZES]
    tuner = triton.autotune(configs, [], do_bench=timer)(double)

    def tuned(x):
        out = torch.zeros(128)
        tuner[lambda meta: (128 // meta["BLOCK"],)](x, out, SCALE=2)
        return out

    def fixed(x):
        out = torch.zeros(128)
        double[(128 // FIXED,)](x, out, FIXED, 2)
        return out
"""


def test_it_names_the_python_function_that_grew(tmp_path):
    repository = toy_project(tmp_path / "toy", LENIENT)
    repository.write({"kernel.py": VALIDATING})
    done = kernelwatch("explain", "--device", "cpu", "-k", "work", cwd=repository.path)
    assert done.returncode == 1, done.stderr
    headline, sentence = done.stdout.splitlines()[:2]
    assert headline.startswith("work is ")
    assert "because the Python function `validate` at `kernel.py:4` is new" in sentence
    assert "mostly in `time.sleep`" in sentence


def test_a_wrong_result_is_shown_with_its_fault(tmp_path):
    repository = toy_project(tmp_path / "toy", LENIENT)
    repository.write({"kernel.py": "def work():\n    return 41.0\n"})
    done = kernelwatch("explain", "--device", "cpu", "-k", "work", cwd=repository.path)
    assert (done.returncode, "its error is 0.0238" in done.stdout) == (1, True)


def test_unchanged_code_has_nothing_to_explain(tmp_path):
    repository = toy_project(tmp_path / "toy", LENIENT)
    arguments = "explain", "--device", "cpu", "-k", "work", "--out", tmp_path / "out"
    done = kernelwatch(*arguments, cwd=repository.path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("There is nothing to explain.")
    assert "There is nothing to explain." in (tmp_path / "out" / "explanation.html").read_text()


def test_it_blames_the_settings_and_cures_each_result_with_its_own(tmp_path):
    def kernel(sizes, fixed):
        return {"kernel.py": TRITON_KERNEL.replace("SIZES", sizes).replace("FIXED", fixed)}

    repository = toy_project(tmp_path / "toy", LENIENT, TRITON_SUITE)
    repository.commit(kernel("(8, 128)", "64"))
    repository.commit(kernel("(8, 16)", "8"))
    before = tree_state(repository.path)
    done = kernelwatch(
        *("duel", "--explain", "--head", "main", "--device", "cpu", "--json"),
        *("--out", tmp_path / "out"),
        cwd=repository.path,
        env={"TRITON_INTERPRET": "1"},
    )
    assert done.returncode == 1, done.stderr
    found = {one["params"]["how"]: one for one in json.loads(done.stdout)["explanations"]}
    assert found["tuned"]["reason"] == "autotuner"
    assert (
        "the autotuner picked `BLOCK=16` instead of `BLOCK=128`, "
        "which is no longer among its configs"
    ) in found["tuned"]["sentence"]
    assert (
        "because it is launched with `BLOCK=8` instead of `BLOCK=64`" in found["fixed"]["sentence"]
    )
    for how, settings in (("tuned", "BLOCK=128"), ("fixed", "BLOCK=64, grid=[2]")):
        (cure,) = found[how]["cures"]
        assert (cure["settings"], cure["gives_back"] > 0.8) == (settings, True)
    assert tree_state(repository.path) == before


def test_a_faster_config_with_another_output_is_no_cure(tmp_path):
    suite = """
        import torch, kernel
        from kernelwatch.suite import Workload, case

        @case("count")
        def count():
            return Workload(run=lambda: kernel.launch(torch.zeros(1)))
    """
    source = """
        import time, triton, triton.language as tl

        @triton.jit
        def count(out, BLOCK_K: tl.constexpr):
            time.sleep(PAUSE * BLOCK_K)
            tl.store(out, BLOCK_K)

        def launch(out):
            count[(1,)](out, 2, num_warps=WARPS)
            return out
    """
    repository = toy_project(tmp_path / "toy", LENIENT, suite)
    for pause, warps in (("0.002", "32"), ("0.015", "1")):
        repository.commit({"kernel.py": source.replace("PAUSE", pause).replace("WARPS", warps)})
    arguments = "explain", "--head", "main", "--device", "cpu", "--json"
    done = kernelwatch(*arguments, cwd=repository.path, env={"TRITON_INTERPRET": "1"})
    (found,) = json.loads(done.stdout)["explanations"]
    notes = {one["settings"].split(", ")[-1]: one["note"] for one in found["attempts"]}
    assert any((note or "").startswith("it differs from base") for note in notes.values())
    assert (found["cures"], "because it is launched" in found["sentence"]) == ([], False)
    assert "the compiled code" in found["notes"][0]


def test_a_script_is_explained_as_it_stands(tmp_path):
    repository = script_project(tmp_path / "scripts")
    repository.write({"src/mylib.py": library(0.012)})
    report, _ = command(repository, "explain", "-k", "size=20", "--script", "benchmarks/bench.py")
    (found,) = report["explanations"]
    assert "the Python function `total` at `src/mylib.py:4` grew" in found["sentence"]
