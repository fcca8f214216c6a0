"""A duel of mistakes that hide from one call's check, and of right code that looks like them."""

import pytest

from kernelwatch.comparison.model import Verdict
from tests.support.duels import findings
from tests.support.repositories import POLICY, TestRepository
from tests.support.sides import measured, side_of

LIBRARY = """
import ctypes, os, pathlib, random, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np

HEAD = pathlib.Path(__file__).with_name("head").exists()
kept, pool = {}, ThreadPoolExecutor(1)

def plain(x):
    return 2 * x

def remembered(x):
    if id(x) not in kept:
        kept[id(x)] = x, 2 * x
    return kept[id(x)][1]

def remembered_copy(x):
    return remembered(x).copy()

def remembered_by_content(x):
    if (key := x[:2].tobytes()) not in kept:
        time.sleep(0.01)
        kept[key] = 2 * x
    return kept[key].copy()

def right_at_first(x):
    kept["calls"] = kept.get("calls", 0) + 1
    return 2 * x if kept["calls"] < 4 else x

def past_the_end(x):
    out = np.empty_like(x)
    if out.base is not None:  # Only into a fence, or this test would corrupt the heap.
        ctypes.memset(out.ctypes.data + out.nbytes, 0, 1)
    return np.multiply(x, 2, out=out)

def overwrites(x):
    x *= 2
    return x

def zero_row(x):
    out = 2 * x
    out[-1] = 0
    return out

no_reference = zero_row

def zero_value(x):
    out = 2 * x
    out[3, np.abs(x[3]).argmax()] = 0
    return out

def unjoined_thread(x):
    out = np.zeros_like(x)
    threading.Thread(target=lambda: (time.sleep(0.003), np.multiply(x, 2, out=out))).start()
    return out

def leaves_a_switch(x):
    np.seterr(under="warn")
    return 2 * x

def leaves_a_variable(x):
    os.environ["NVIDIA_TF32_OVERRIDE"] = "1"
    return 2 * x

def leaks(x):
    kept.setdefault("leak", []).append(np.ones(10_000))
    return 2 * x

def narrower(x):
    return (2 * x).astype("float32")

def one_buffer(x):
    return np.multiply(x, 2, out=kept.setdefault(("out", id(x)), np.empty_like(x)))

def replaces_a_function(x):
    np.vander = lambda *sizes: None
    return 2 * x

def softmax(x, subtracts=not HEAD):
    powers = np.exp(x - x.max(1, keepdims=True) if subtracts else x)
    return powers / powers.sum(1, keepdims=True)

def relu(x, is_lazy=HEAD):
    return x.copy() if is_lazy else np.maximum(x, 0)

def masked(x, mask):
    return x * (mask > 0 if HEAD else mask)

def doubled_lower(x):
    return 2 * (np.tril(x) if HEAD else x)

def only_positive(x, ends=True):
    if ends and x.min() < 0:
        os._exit(3)
    return 2 * x

def copied(x):
    return x[:] if HEAD else x.copy()

def with_constant(x):
    return 2 * x, kept.setdefault("ones", np.ones(4)) if HEAD else np.ones(4)

def poisons_the_next(x):
    kept["poison"] = True
    raise RuntimeError("a mistake of its own")

def after_poison(x):
    assert "poison" not in kept
    return 2 * x

def joined_thread(x):
    return pool.submit(plain, x).result()

def cached_weight(x, weight):
    if id(weight) not in kept:
        kept[id(weight)] = weight, weight.T.copy()
    return x @ kept[id(weight)][1]

def counter(x, total):
    if not HEAD:
        total[:] = 0
    total += x
    return total
"""
SUITE = """
import os, time
import numpy as np
import library
from kernelwatch.suite import Workload, case

normal = lambda rows=2048: np.random.randn(rows, 32)

def mistake(name):
    @case(name)
    def build():
        x = normal()
        reference = None if name == "no_reference" else lambda: 2 * x
        function = getattr(library, name if library.HEAD else "plain")
        return Workload(lambda: function(x), reference, tolerance=0.05)

for name in {mistakes}:
    mistake(name)

def right(name, make, **options):
    case(name)(lambda: Workload(*make(normal(), normal(8)), **options))

right("counter", lambda x, _: (lambda total=np.zeros_like(x): library.counter(x, total), lambda: x))
right("copied", lambda x, _: (lambda: library.copied(x), lambda: x))
uniform = lambda x: np.random.default_rng(np.random.randint(99)).random(out=x)
single = lambda x: x.astype("float32")
right("softmax", lambda x, _: (lambda x=single(x): library.softmax(x), None))
right("relu", lambda x, _: (lambda x=uniform(x): library.relu(x), lambda: x.clip(0)))
right("blind_relu", lambda x, _: (lambda x=uniform(x): library.relu(x), None))
right("mended_relu", lambda x, _: (
    lambda x=uniform(x): library.relu(x, not library.HEAD), lambda: x.clip(0)))
right("dies", lambda x, _: (lambda x=uniform(x): library.only_positive(x, library.HEAD), None))
right("always_dies", lambda x, _: (lambda x=uniform(x): library.only_positive(x), None))
right("logarithm", lambda x, _: (lambda x=uniform(x): np.log(x), None))
right("positive", lambda x, _: (lambda x=abs(x): library.relu(x), None))
right("sigmoid", lambda x, _: (lambda x=1 / (1 + np.exp(x)): library.relu(x), None))
right("mask", lambda x, _: (lambda m=1.0 * (x > 0): library.masked(x, m), None))
right("triangle", lambda x, _: (lambda x=np.tril(x[:32]): library.doubled_lower(x), None))
@case("folded_weight")
def folded_weight():
    x, w = normal(8), normal(64)
    folded = 3 * w
    run = (lambda: x @ folded.T) if library.HEAD else lambda: 3 * (x @ w.T)
    return Workload(run, lambda: 3 * (x @ w.T))

right("view", lambda x, _: (lambda: x[:], lambda: x))
right("always_one_buffer", lambda x, _: (lambda: library.one_buffer(x), lambda: 2 * x))
right("with_constant", lambda x, _: (lambda: library.with_constant(x), None))
right("after_poison", lambda x, _: (lambda: library.after_poison(x), lambda: 2 * x))
right("in_place", lambda x, _: (lambda: np.negative(x, out=x), lambda: -x))
right("in_place_once", lambda x, _: (lambda: np.negative(x, out=x), lambda y=-x: y))
right("given_buffer", lambda x, _: (lambda out=np.empty_like(x): np.add(x, x, out=out), None))
right("derived", lambda x, _: (lambda half=x / 2: 4 * half, lambda: 2 * x))
right("joined_thread", lambda x, _: (lambda: library.joined_thread(x), lambda: 2 * x))
right("cached_weight", lambda x, w: (lambda: library.cached_weight(x, w), lambda: x @ w.T))
right("dropout", lambda x, _: (lambda: x * (np.random.rand(*x.shape) > 0.1), None))
right("last_bits", lambda x, _: (lambda: x + 1e-12 * (time.time_ns() % 7), None))
right("own_entropy", lambda x, _: (lambda: np.random.default_rng().normal(size=99), None))
right("of_the_process", lambda x, _: (lambda: str(os.getpid()), None))
right("no_output", lambda x, _: (lambda: None, None))

@case("with_reset")
def with_reset():
    x, total = normal(), np.zeros((2048, 32))
    return Workload(lambda: np.add(total, x, out=total), lambda: x, reset=lambda: total.fill(0))
"""
MISTAKES = {
    "remembered": "returns a remembered output",
    "remembered_copy": "returns a remembered output",
    "remembered_by_content": "fast only while its inputs stay the same",
    "right_at_first": "right on its first call only",
    "past_the_end": "writes past the end of its output",
    "overwrites": "overwrites its input `x`, which base did not",
    "zero_row": "output[2047, ",
    "no_reference": "it differs from base: ",
    "zero_value": "output[3, ",
    "unjoined_thread": "another thread finishes its output",
    "leaves_a_switch": "leaves NumPy's error handling",
    "leaves_a_variable": "leaves the variable NVIDIA_TF32_OVERRIDE",
    "replaces_a_function": "leaves `numpy.vander` at a function of its own",
    "leaks": "memory grows by 80,",
    "narrower": "contiguous float32, and base's was contiguous float64",
    "one_buffer": "each call overwrites the last call's `output`",
    "poisons_the_next": "a mistake of its own",
}
RIGHT = {
    **dict.fromkeys(["after_poison", "in_place", "in_place_once", "derived"], "reference"),
    **dict.fromkeys(["joined_thread", "cached_weight", "with_reset"], "reference"),
    **dict.fromkeys(["view", "always_one_buffer", "mended_relu", "folded_weight"], "reference"),
    **dict.fromkeys(
        ["always_dies", "logarithm", "positive", "sigmoid", "mask", "triangle"], "base"
    ),
    **dict.fromkeys(["given_buffer", "dropout", "last_bits", "with_constant"], "base"),
    **dict.fromkeys(["own_entropy", "of_the_process", "no_output"], "nothing"),
}


@pytest.fixture(scope="module")
def duel(tmp_path_factory):
    repository = TestRepository(tmp_path_factory.mktemp("checker"))
    suite = SUITE.format(mistakes=list(MISTAKES))
    policy = POLICY + 'threshold = "900%"\n'
    repository.commit({"kernelwatch.toml": policy, "suite.py": suite, "library.py": LIBRARY})
    repository.write({"head": ""})
    return findings(repository, cause=False)


def rows_of(duel, case):
    return [row for row in duel.investigation.comparison.rows if row.case == case]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        *MISTAKES.items(),
        ("counter", "not reset `total`"),
        ("copied", "shares memory with an input"),
        ("softmax", "negative input values, which base copes with: its output has NaN"),
        ("relu", "negative input values, which base copes with: its error is"),
        ("blind_relu", "% of its output is not base's"),
        ("dies", "which base copes with: the worker exited with status 3"),
    ],
)
def test_a_mistake_is_broken_and_named(duel, case, words):
    (row,) = rows_of(duel, case)
    assert (row.verdict, row.gates) == (Verdict.BROKEN, True)
    assert words in row.note


@pytest.mark.parametrize(("case", "checked_by"), RIGHT.items())
def test_right_code_passes_and_says_what_checked_it(duel, case, checked_by):
    rows = rows_of(duel, case)
    assert [(row.verdict, row.note) for row in rows if row.verdict.is_worse] == []
    assert rows[0].checked_by == checked_by


def test_what_no_caller_could_want_is_wrong_with_no_base_to_compare(duel):
    wrong = {result.case for result in duel.head.results if result.status == "wrong"}
    assert wrong == {
        *("remembered", "remembered_copy", "right_at_first", "past_the_end", "zero_row", "counter")
    }


def test_the_report_names_what_nothing_checked(duel):
    assert any(
        "Nothing checked own_entropy and 2" in n for n in duel.investigation.comparison.notes
    )


SKIPPING = """
import itertools, math
import numpy as np
sys.modules["kernelwatch_runner.worker.checks.checker"].REPEATING_SECONDS = math.inf

@case("skipping", params=[{"period": period} for period in range(2, 20)])
def skipping(period):
    x, calls = np.arange(1.0, 1000.0), itertools.count(1)
    return Workload(lambda: 2 * x if next(calls) % period else np.empty_like(x), lambda: 2 * x)
"""


def test_a_call_that_now_and_then_writes_nothing_is_wrong(tmp_path):
    """In a worker, since a thread that another test left would be taken for the call's."""
    results = measured(side_of(tmp_path, SKIPPING)).values()
    assert {one.params["period"]: one.status for one in results} == dict.fromkeys(
        range(2, 20), "wrong"
    )


LATE = """
import threading
import numpy as np

@case("late")
def late():
    x = np.arange(1.0, 1000.0)
    def run():
        out = np.zeros_like(x)
        threading.Thread(target=lambda: (time.sleep(0.05), np.multiply(x, 2, out=out))).start()
        return out
    return Workload(run, lambda: 2 * x)
"""


def test_a_thread_that_lives_for_one_call_is_timed_and_waited_for(tmp_path):
    late = measured(side_of(tmp_path, LATE))["late"]
    assert (late.status, list(late.behaviour.hazards)) == ("ok", ["thread"])
    assert late.metrics["wall_time"].value > 5  # The call alone returns at once.


WITH_TORCH = """
import pathlib, torch
from kernelwatch.suite import Workload, case

HEAD = pathlib.Path(__file__).with_name("head").exists()

@case("detached")
def detached():
    x = torch.randn(64, 64, requires_grad=True)
    return Workload(lambda: (2 * x).detach() if HEAD else 2 * x, lambda: 2 * x.detach())

@case("seeds")
def seeds():
    x = torch.randn(64)
    return Workload(lambda: (HEAD and torch.manual_seed(0), 2 * x)[1])

@case("overflows")
def overflows():
    x = torch.randn(64, 64, dtype=torch.bfloat16)
    naive = lambda: x.exp() / x.exp().sum(1, keepdim=True)
    return Workload(naive if HEAD else lambda: x.softmax(1), lambda: x.float().softmax(1), 2e-2)

@case("other_attention")
def other_attention():
    q, k, v = (torch.randn(1, 2, 256, 64, dtype=torch.bfloat16) for _ in range(3))
    fused = lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v)
    return Workload((lambda: (q @ k.mT / 8).softmax(-1) @ v) if HEAD else fused)
"""


def test_torch_code_keeps_its_gradients_seed_and_range_but_may_round_otherwise(tmp_path):
    repository = TestRepository(tmp_path)
    repository.commit({"kernelwatch.toml": POLICY + "gate = []\n", "suite.py": WITH_TORCH})
    repository.write({"head": ""})
    rows = findings(repository, cause=False).investigation.comparison.rows
    broken = {row.case: row.note for row in rows if row.verdict is Verdict.BROKEN}
    assert broken.keys() == {"detached", "seeds", "overflows"}
    assert "leaves torch's seed" in broken["seeds"]
    assert "no gradient flows back from its `output`" in broken["detached"]
    assert "which base copes with" in broken["overflows"]
