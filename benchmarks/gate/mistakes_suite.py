"""A case for each mistake in `library`, and some that only look like one."""

import library  # type: ignore[import-not-found]
import torch

from kernelwatch.suite import Workload, case

SHAPES = {
    "unjoined_stream": (8192, 4096),
    "past_the_end": (2**22 + 1,),
    "one_past_the_end": (1000, 1001),
    "python_150us": (2**20,),
    "python_25us": (3 * 2**20,),
    "zero_row": (16384, 2048),
}


def _normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def _declare(name: str) -> None:
    @case(name)
    def build() -> Workload:
        x = _normal(*SHAPES.get(name, (4096, 4096)))
        reference = None if name == "no_reference" else lambda: 2 * x.float()
        return Workload(lambda: library.doubled(name, x), reference, tolerance=1e-2)


for mistake in library.MISTAKES:
    _declare(mistake)


@case("counter_not_reset")
def counter_not_reset() -> Workload:
    x, total = _normal(4096, 4096), torch.zeros(4096, 4096, device="cuda")
    return Workload(lambda: library.accumulated(x, total), x.float)


@case("past_a_given_buffer")
def past_a_given_buffer() -> Workload:
    x, out = _normal(2**22 + 1), _normal(2**22 + 1)
    return Workload(lambda: library.into(x, out), lambda: 2 * x)


@case("overflows")
def overflows() -> Workload:
    x = _normal(4096, 4096).float()
    return Workload(lambda: library.softmax(x), lambda: x.softmax(1))


@case("only_positive")
def only_positive() -> Workload:
    x = torch.rand(4096, 4096, device="cuda")
    return Workload(lambda: library.relu(x))


@case("no_gradient")
def no_gradient() -> Workload:
    x = _normal(4096, 4096).requires_grad_()
    return Workload(lambda: library.differentiable(x), lambda: 2 * x.detach())


@case("invalid_when_negative")
def invalid_when_negative() -> Workload:
    """Unchanged, and the values that the duel makes up fail an assertion on the device."""
    x, target = torch.rand(4096, 1024, device="cuda"), torch.ones(4096, 1024, device="cuda")
    return Workload(lambda: torch.nn.functional.binary_cross_entropy(x, target, reduction="none"))


@case("autotuned", params=[{"size": 2048}, {"size": 4096}])
def autotuned(size: int) -> Workload:
    a, b = _normal(size, size), _normal(size, size)
    return Workload(lambda: library.autotuned(a, b), lambda: a @ b.t(), 1e-2, flops=2 * size**3)


@case("one_percent", params=[{"n": 2**25}, {"n": 2**27}])
def one_percent(n: int) -> Workload:
    x, out = _normal(n), _normal(n)
    return Workload(lambda: library.one_percent_more(x, out), bytes=4 * n)
