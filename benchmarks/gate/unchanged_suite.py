"""Right code of the kinds that a strict check could take for a mistake, in 51 sizes each."""

from collections.abc import Callable
from functools import cache
from typing import Any

import library  # type: ignore[import-not-found]
import torch
import torch.nn.functional as F
from torch import Tensor

from kernelwatch.suite import Workload, backward, case

_sized = [{"rows": 2048 + 128 * step + step % 3} for step in range(51)]


@cache
def _compiled() -> Callable[[Tensor], Tensor]:
    """On first use, since the compiler's import would triple the start of every worker."""
    return torch.compile(lambda x: F.gelu(x) * 2, dynamic=True)


def _normal(rows: int, columns: int = 2048) -> Tensor:
    return torch.randn(rows, columns, device="cuda", dtype=torch.bfloat16)


def _declare(build: Callable[[Tensor], tuple[Any, Any]]) -> None:
    def sized(rows: int) -> Workload:
        return Workload(*build(_normal(rows)), tolerance=1e-2)

    case(build.__name__, params=_sized)(sized)


@_declare
def plain(x: Tensor) -> tuple[Any, Any]:
    return lambda: library.twice(x), lambda: 2 * x.float()


@_declare
def in_place(x: Tensor) -> tuple[Any, Any]:
    return x.neg_, lambda: -x.float()


@_declare
def atomics(x: Tensor) -> tuple[Any, Any]:
    values, into = x[:, :256].float(), torch.randint(64, (len(x),), device="cuda")
    return lambda: values.new_zeros(64, 256).index_add_(0, into, values), None


@_declare
def dropout(x: Tensor) -> tuple[Any, Any]:
    return lambda: F.dropout(x, 0.1), None


@_declare
def joined_stream(x: Tensor) -> tuple[Any, Any]:
    return lambda: library.on_side_stream(x), lambda: 2 * x.float()


@_declare
def compiled(x: Tensor) -> tuple[Any, Any]:
    function = _compiled()
    return lambda: function(x), lambda: F.gelu(x.float()) * 2


@_declare
def cached_weight(x: Tensor) -> tuple[Any, Any]:
    weight = _normal(256)
    return lambda: library.with_cached_weight(x, weight), lambda: x.float() @ weight.float().t()


@_declare
def given_buffer(x: Tensor) -> tuple[Any, Any]:
    out, expected = torch.empty_like(x), 2 * x
    return lambda: library.twice(x, out), lambda: expected


@_declare
def launch_bound(x: Tensor) -> tuple[Any, Any]:
    few = x[: len(x) // 16].clone()
    return lambda: few.softmax(-1), None


@_declare
def gradient(x: Tensor) -> tuple[Any, Any]:
    return backward(F.silu(x.requires_grad_()), x), None
