"""Accounts of the changes in `benchmarks/explaining/planted.py`, from what an H100 recorded."""

import gzip
import json
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelwatch.comparison.model import Row
from kernelwatch.results import Status
from kernelwatch.runs import Device
from kernelwatch_runner.explain import counters
from kernelwatch_runner.explain.study import Study
from kernelwatch_runner.session.process import Fault

RECORDED = Path(__file__).parent / "recorded"
CALLS = json.loads(gzip.decompress((RECORDED / "h100-calls.json.gz").read_bytes()))
H100 = Device(model="NVIDIA H100 80GB HBM3", architecture="sm90")


def explained(case, base_us, head_us, sides=("base", "head"), failing=None):
    def replaying(answers):
        def inspect(self, what, lines=False, **options):
            if what == failing:
                raise Fault(Status.CRASHED, "AttributeError: no `run`\nTraceback")
            return answers[what + "_lines" * lines]

        return type("Replay", (), {"inspect": inspect, "entry": SimpleNamespace(identity=case)})()

    times = {"base": base_us / 1e3, "head": head_us / 1e3}
    study = Study(Row(case=case, metric="device_time", verdict="slower", **times))
    with pytest.raises(Fault) if failing == "trace" else nullcontext():
        study.look(*(replaying(CALLS[case][side]) for side in sides), H100)
    return study.conclude()


@pytest.mark.parametrize(
    ("case", "times", "words"),
    [
        ("copy", (48, 131), "Head adds a copy: `aten::contiguous` at `operators.py:78` takes 8"),
        ("fusion", (47, 93), "the work of 1 kernel now takes 2, and the new `aten::relu` at `op"),
        ("sync", (19, 90), "Head adds a synchronisation: `aten::item` at `operators.py:83` makes"),
    ],
)
def test_the_sentence_names_the_operator_and_its_line(case, times, words):
    found = explained(case, *times)
    assert words in found.sentence
    assert found.shares[0].share > 0.9
    assert sum(one.share or 0 for one in found.shares) == pytest.approx(1)


@pytest.mark.parametrize(("base_us", "is_doubted"), [(48, False), (15, True)])
def test_a_trace_that_the_duel_contradicts_is_doubted(base_us, is_doubted):
    assert ("another process" in str(explained("copy", base_us, 131).notes)) == is_doubted


def test_a_slowdown_that_the_profilers_do_not_see_gets_no_reason():
    found = explained("copy", 48, 131, sides=("base", "base"))
    assert (found.reason, found.kernels) == ("unknown", [])


def test_kernels_that_cannot_be_read_leave_what_the_trace_shows():
    found = explained("copy", 48, 131, failing="kernels")
    assert found.sentence.startswith("Head adds a copy")
    assert found.notes == ["Its kernels could not be read: AttributeError: no `run`."]


def test_a_profiler_that_failed_is_not_said_to_have_found_nothing():
    found = explained("copy", 48, 131, failing="trace")
    assert (found.sentence, found.functions) == ("It could not be explained.", [])


def test_the_trace_holds_each_sides_call_and_nothing_around_it():
    events = json.loads(explained("fusion", 47, 93).files["trace.json"])["traceEvents"]
    labels = {one["pid"]: one["args"]["name"] for one in events if one["name"] == "process_name"}
    assert [(labels[one["pid"]], one["name"]) for one in events if one.get("cat") == "kernel"] == [
        ("base", "scale_kernel"),
        ("head", "scale_kernel"),
        ("head", "vectorized_elementwise_kernel<launch_clamp_scalar>"),
    ]
    assert min(one["ts"] for one in events if "ts" in one) >= 0


def test_the_counters_name_the_limit_and_the_stall_and_leave_out_the_rest():
    texts = [(RECORDED / f"h100-ncu-{side}.csv").read_text() for side in ("base", "head")]
    base, head = (counters.read_launches(f"a case printed this\n{text}") for text in texts)
    assert len(base) == len(head) == 4
    sentence, changed = counters.compare_counters(base[1], head[1])  # The lost pipeline stage.
    assert sentence == (
        "Head is limited by latency (no unit above 36% of its peak), and base by the matrix units "
        "(59% of peak); head's warps wait for global or local memory 46% of the time (16% before)."
    )
    assert "DRAM traffic" not in [one.name for one in changed]
    assert counters.compare_counters(base[1], base[1])[1] == []


def test_ncu_leaves_the_clocks_alone_and_its_refusal_is_quoted():
    assert "--clock-control=none" in counters.ncu_command("ncu", {"k"})
    warning = (RECORDED / "h100-ncu-base.csv").read_text().splitlines()[0]
    assert counters.refusal_in(f"{warning}\n==ERROR== The driver is busy.") == "The driver is busy"


def test_counters_give_a_reason_only_where_they_grew_and_matter():
    gemm = counters.read_launches((RECORDED / "h100-ncu-base.csv").read_text())[1]
    conflicts = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"
    accesses = gemm["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"]

    def reasons(share):
        head = {**gemm, conflicts: share * accesses}
        return [
            one.finding.reason for one in counters.counted_reasons({**gemm, conflicts: 1}, head)
        ]

    assert (reasons(0.05), reasons(0.5)) == ([], ["bank_conflicts"])
