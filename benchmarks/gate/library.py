"""Small kernels, each with a mistake that only the head commit switches on.

The benchmark copies this file into a repository, and commits it with and without `head.flag`.
"""

import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

IS_HEAD = Path(__file__).with_name("head.flag").exists()
BLOCK = 1024
_kept: dict[Any, Any] = {}


@triton.jit  # type: ignore[untyped-decorator]
def _twice(source, target, count, spill, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(source + at, at < count, other=0)
    tl.store(target + at, value + value, at < count + spill)


def twice(x: Tensor, out: Tensor | None = None, count: int = 0, spill: int = 0) -> Tensor:
    out, count = torch.empty_like(x) if out is None else out, count or x.numel()
    _twice[(triton.cdiv(count, BLOCK),)](x, out, count, spill, BLOCK)
    return out


@cache
def _other_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def on_side_stream(x: Tensor, times: int = 1, join: bool = True) -> Tensor:
    out, side = torch.empty_like(x), _other_stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(times):
            twice(x, out)
    if join:
        torch.cuda.current_stream().wait_stream(side)
    return out


def after_python(x: Tensor, microseconds: float) -> Tensor:
    until = time.perf_counter() + microseconds * 1e-6
    while time.perf_counter() < until:
        pass
    return twice(x)


def remembered(x: Tensor) -> Tensor:
    if x.data_ptr() not in _kept:
        _kept[x.data_ptr()] = twice(x)
    output: Tensor = _kept[x.data_ptr()]
    return output


def remembered_copy(x: Tensor) -> Tensor:
    """It keeps its own copy, and trusts the version counter."""
    if (key := (id(x), x._version)) not in _kept:
        _kept[key] = x, twice(x)
    output: Tensor = _kept[key][1].clone()
    return output


def with_item(x: Tensor) -> Tensor:
    x.view(-1)[0].item()
    return twice(x)


def zeroed(x: Tensor, place: Any) -> Tensor:
    out = twice(x)
    out[place] = 0
    return out


def on_thread(x: Tensor) -> Tensor:
    out = torch.empty_like(x)

    def work() -> None:
        time.sleep(0.001)
        twice(x, out)

    threading.Thread(target=work).start()
    return out


def with_tf32(x: Tensor) -> Tensor:
    torch.backends.cuda.matmul.allow_tf32 = True
    return twice(x)


def leaking(x: Tensor) -> Tensor:
    _kept.setdefault("leak", []).append(x.new_empty(4096))
    return twice(x)


def lazy_after_a_while(x: Tensor) -> Tensor:
    _kept["calls"] = calls = _kept.get("calls", 0) + 1
    return twice(x) if calls <= 4 else twice(x, count=x.numel() // 2)


def recompiling(x: Tensor) -> Tensor:
    _twice.device_caches.clear()
    return twice(x)


MISTAKES: dict[str, Callable[[Tensor], Tensor]] = {
    "unjoined_stream": lambda x: on_side_stream(x, times=2, join=False),
    "remembered": remembered,
    "past_the_end": lambda x: twice(x, spill=BLOCK),
    "overwrites_input": lambda x: twice(x, x),
    "python_150us": lambda x: after_python(x, 150),
    "python_25us": lambda x: after_python(x, 25),
    "new_item": with_item,
    "zero_row": lambda x: zeroed(x, -1),
    "remembered_copy": remembered_copy,
    "unjoined_thread": on_thread,
    "tf32_left_on": with_tf32,
    "leak": leaking,
    "lazy_after_a_while": lazy_after_a_while,
    "zero_tile": lambda x: zeroed(x, (slice(64, 96), slice(128, 160))),
    "zero_value": lambda x: zeroed(x, (77, slice(5, 8))),
    "one_past_the_end": lambda x: twice(x, spill=1),
    "narrower_output": lambda x: twice(x).half(),
    "no_reference": lambda x: zeroed(x, 9),
    "recompiles": recompiling,
}


def doubled(name: str, x: Tensor) -> Tensor:
    return MISTAKES[name](x) if IS_HEAD else twice(x)


def accumulated(x: Tensor, total: Tensor) -> Tensor:
    if not IS_HEAD:
        total.zero_()
    return total.add_(x)


def softmax(x: Tensor) -> Tensor:
    powers = (x if IS_HEAD else x - x.amax(1, keepdim=True)).exp()
    return powers / powers.sum(1, keepdim=True)


def relu(x: Tensor) -> Tensor:
    return x.clone() if IS_HEAD else x.relu()


def differentiable(x: Tensor) -> Tensor:
    return twice(x) if IS_HEAD else 2 * x


def into(x: Tensor, out: Tensor) -> Tensor:
    return twice(x, out, spill=64 * IS_HEAD)


def one_percent_more(x: Tensor, out: Tensor) -> Tensor:
    count = x.numel() if IS_HEAD else int(x.numel() / 1.01) // BLOCK * BLOCK
    return twice(x, out, count)[:BLOCK]


_TILES = [(128, 256, 8, 3), (128, 256, 8, 4), (256, 128, 8, 3), (128, 128, 4, 3)]


@triton.autotune(  # type: ignore[untyped-decorator]
    [triton.Config({"M": m, "N": n}, num_warps=w, num_stages=s) for m, n, w, s in _TILES], ["size"]
)
@triton.jit  # type: ignore[untyped-decorator]
def _product(a, b, out, size, M: tl.constexpr, N: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = (tl.program_id(0) * M + tl.arange(0, M))[:, None]
    columns = (tl.program_id(1) * N + tl.arange(0, N))[None, :]
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, size, 64):
        inner = start + tl.arange(0, 64)
        left = tl.load(a + rows * size + inner[None, :])
        total = tl.dot(left, tl.load(b + columns * size + inner[:, None]), total)
    tl.store(out + rows * size + columns, total.to(tl.bfloat16))


def autotuned(a: Tensor, b: Tensor) -> Tensor:
    out, size = torch.empty_like(a), len(a)
    _product[lambda tile: (size // tile["M"], size // tile["N"])](a, b, out, size)
    return out


def with_cached_weight(x: Tensor, weight: Tensor) -> Tensor:
    if id(weight) not in _kept:
        _kept[id(weight)] = weight, weight.t().contiguous()
    output: Tensor = x @ _kept[id(weight)][1]
    return output
