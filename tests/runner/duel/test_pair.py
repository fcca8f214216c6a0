from random import Random

from kernelwatch_runner.duel.matching import Counterparts
from kernelwatch_runner.duel.pair import Effort, start_pair
from kernelwatch_runner.side import Bench
from tests.support.sides import side_of

SUITE = """
allowed, move = os.sched_getaffinity(0), os.sched_setaffinity

def logged(pid, cores):
    with open("moves", "a") as file:
        print(os.getpid(), *cores, file=file)
    move(pid, cores)

os.sched_setaffinity = logged
case("free")(lambda: Workload(run=lambda: os.sched_getaffinity(0) == allowed or 1 / 0))
"""


def test_both_sides_start_their_turns_on_one_core_and_may_use_all(tmp_path):
    side = side_of(tmp_path, SUITE)
    with start_pair(side, side, Bench("cpu"), Random(0)) as pair:
        measured = pair.measure(
            Counterparts(*pair.base_entries, *pair.head_entries), side.policy
        ).measured
    assert measured.base.time and measured.head.time
    moves = [line.split() for line in (side.root / "moves").read_text().splitlines()]
    processes, cores = zip(*(move for move in moves if len(move) == 2), strict=True)
    assert (len(set(processes)), len(set(cores))) == (2, 1)


IMPORTING = """
import torch

@case("late")
def late():
    names = "torch.utils.benchmark", "colorsys"
    print(*(name in sys.modules for name in names), file=open("seen", "a"))
    import colorsys, torch.utils.benchmark
    return Workload(run=lambda: 1)
"""


def test_the_other_processes_import_a_part_of_torch_along_with_the_first(tmp_path):
    side = side_of(tmp_path, IMPORTING)
    with (
        start_pair(side, side, Bench("cpu"), Random(0)) as pair,
        start_pair(side, side, Bench("cpu"), Random(0)) as spare,
    ):
        pair.spares, both = [spare], Counterparts(*pair.base_entries, *pair.head_entries)
        for one in (pair, spare):
            measured = one.measure(both, side.policy, Effort(thorough=False)).measured
            assert measured.base.time and measured.head.time
    assert (side.root / "seen").read_text().splitlines() == ["False False", *["True False"] * 3]
