"""A recording as a function with no loops, which would be a tenth of a small call's time.

That of `quantize_rowwise` is about this, where each `c` is a constant of the recording:

    def replay(b0):
        r1 = allocate(c0, c1, c2); b1 = r1.data_ptr()
        r2 = allocate(c3, c4, c5); b2 = r2.data_ptr()
        stream = current_stream(device)
        c6(c7, c8, c9, stream, ..., b0, b1, b2, c20, c21)
        return r1, r2
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from kernelwatch_kernels import internals
from kernelwatch_kernels.internals import STREAM, Launcher, Map, Place

Replay = Callable[..., tuple[Tensor | None, ...]]
"""It takes the addresses of the tensor arguments."""

_SOURCE = """
def replay({arguments}):
    if internals.current_device() != device:
        with torch.cuda.device(device):
            return replay({arguments})
    {allocations}
    stream = internals.current_stream(device)
    {scratch} = scratch_bytes and internals.allocate_bytes(scratch_bytes, stream)
    try:
        {launches}
    finally:
        if {scratch}:  # As a tensor's memory is freed: for later work on this stream.
            internals.free_bytes({scratch})
    return ({results})
"""


def written_out(
    device: int,
    tensors: int,
    results: Sequence[Tensor | None],
    scratch_bytes: int,
    launchers: Sequence[Launcher],
) -> Replay:
    """Its buffers are that many tensor arguments, the results, and one scratch for all the rest."""
    scope: dict[str, Any] = {"internals": internals, "torch": torch, "launchers": launchers}
    scope |= {"device": device, "scratch_bytes": scratch_bytes}

    def text(value: object) -> str:
        if value is STREAM:
            return "stream"
        if isinstance(value, Place):
            return f"b{value.buffer}" + (f" + {text(value.offset)}" if value.offset else "")
        if isinstance(value, Map):
            return f"{text(value.encode)}({text(value.place)})"
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        scope[name := f"c{len(scope)}"] = value
        return name

    def call(function: str, *arguments: object) -> str:
        return f"{function}({', '.join(map(text, arguments))})"

    allocations, names, buffer = [], [], tensors
    for one in results:
        names.append("None" if one is None else f"r{buffer}")
        if one is not None:
            made = call("internals.allocate", tuple(one.shape), one.stride(), one.dtype)
            allocations.append(f"r{buffer} = {made}; b{buffer} = r{buffer}.data_ptr()")
            buffer += 1
    source = _SOURCE.format(
        arguments=", ".join(f"b{index}" for index in range(tensors)),
        allocations="; ".join(allocations),
        scratch=f"b{buffer}",
        launches="; ".join(call(text(one.function), *one.arguments) for one in launchers),
        results="".join(f"{name}, " for name in names),
    )
    exec(_compiled(source), scope)
    replay: Replay = scope["replay"]
    return replay


@lru_cache(256)
def _compiled(source: str) -> CodeType:
    """Recordings that differ only in their sizes share it."""
    return compile(source, "<replay>", "exec")
