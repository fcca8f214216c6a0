"""The short launch path, written out as Python with no loops.

Loops over the arguments, results and launches would show in a small call's time.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from kernelwatch_kernels import internals
from kernelwatch_kernels.internals import STREAM, Launcher, Map, Place

Results = tuple[Any, ...]
Replay = Callable[..., Results | None]
"""It takes the addresses of the tensor arguments, and gives None if it does not suit them."""

# In both texts, an `a` is an argument, a `b` the address of a buffer, an `r` a result and a `c` a
# constant of the recording.
_LOOKUP = """
def call({arguments}):
    if is_compiling() or active.trace is not None or is_watched():
        return function({arguments})
    try:
        {addresses}
        replay = find(key := ({key},), unknown)
    except (AttributeError, TypeError):  # The function's checks will name the argument.
        replay = None
    if replay is None:
        return function({arguments})
    results = replay({buffers})
    return record(key, {arguments}) if results is None else results
"""
# Alignment is the only property of an address that Triton or the choice of a kernel looks at.
# Nothing steps along a stride that `is_contiguous` disregards.
_LAYOUT = (
    "None if {a} is None else "
    "({a}.shape, {a}.is_contiguous() or {a}.stride(), {a}.dtype, {a}.get_device(), {b} % 16)"
)
_REPLAY = """
def replay({arguments}):
    if {aliases_differ}:
        return None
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
    return {results}
"""


def written_lookup(
    function: Callable[..., Results],
    are_tensors: Sequence[bool],
    recordings: Mapping[Hashable, Replay | None],
    record: Callable[..., Results],
    active: object,
) -> Callable[..., Results]:
    """It replays the recording that fits its arguments, or else has them recorded under a key."""
    arguments = [f"a{slot}" for slot in range(len(are_tensors))]
    buffers = {a: f"b{slot}" for slot, a in enumerate(arguments) if are_tensors[slot]}
    source = _LOOKUP.format(
        arguments=", ".join(arguments),
        addresses="; ".join(
            f"{b} = 0 if {a} is None else {a}.data_ptr()" for a, b in buffers.items()
        ),
        key=", ".join(_LAYOUT.format(a=a, b=buffers[a]) if a in buffers else a for a in arguments),
        buffers=", ".join(buffers.values()),
    )
    scope: dict[str, Any] = {"function": function, "record": record, "active": active}
    scope |= {"find": recordings.get, "unknown": lambda *addresses: None}
    scope |= {"is_compiling": torch.compiler.is_compiling, "is_watched": internals.is_watched}
    exec(_compiled(source), scope)
    call: Callable[..., Results] = scope["call"]
    return call


def written_replay(
    device: int,
    aliases: Sequence[int],
    kept: Sequence[Tensor],
    results: Results,
    scratch_bytes: int,
    launchers: Sequence[Launcher],
) -> Replay:
    """Its buffers are the tensor arguments, those `kept` for the results, and one scratch.

    Where arguments shared an address, a launch's pointer could be either's. So `aliases` gives,
    for each, the one that it was taken for.
    """
    writer = _Writer(kept, first_number=len(aliases))
    source = _REPLAY.format(
        arguments=", ".join(f"b{index}" for index in range(len(aliases))),
        aliases_differ=" or ".join(f"b{i} != b{j}" for i, j in enumerate(aliases) if i != j) or 0,
        allocations="; ".join(map(writer.allocation, kept)),
        scratch=f"b{len(aliases) + len(kept)}",
        launches="; ".join(writer.call(writer.text(o.function), *o.arguments) for o in launchers),
        results=writer.result(results),
    )
    scope = {**writer.constants, "internals": internals, "torch": torch, "new": tuple.__new__}
    scope |= {"device": device, "scratch_bytes": scratch_bytes, "launchers": launchers}
    exec(_compiled(source), scope)
    replay: Replay = scope["replay"]
    return replay


class _Writer:
    """Closures that called themselves would keep the results alive until a garbage collection."""

    def __init__(self, kept: Sequence[Tensor], first_number: int) -> None:
        self.constants: dict[str, Any] = {}
        self._kept = kept
        self._numbers = {id(one): number for number, one in enumerate(kept, first_number)}

    def text(self, value: object) -> str:
        if value is STREAM:
            return "stream"
        if isinstance(value, Place):
            return f"b{value.buffer}" + (f" + {self.text(value.offset)}" if value.offset else "")
        if isinstance(value, Map):
            return self.call(self.text(value.encode), value.place)
        if isinstance(value, list):
            return f"[{', '.join(map(self.text, value))}]"
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def call(self, function: str, *arguments: object) -> str:
        return f"{function}({', '.join(map(self.text, arguments))})"

    def allocation(self, tensor: Tensor) -> str:
        number = self._numbers[id(tensor)]
        made = self.call("internals.allocate", tuple(tensor.shape), tensor.stride(), tensor.dtype)
        return f"r{number} = {made}; b{number} = r{number}.data_ptr()"

    def result(self, value: Any) -> str:
        if isinstance(value, tuple):
            members = f"({''.join(f'{self.result(one)}, ' for one in value)})"
            # A named tuple's own constructor is slower.
            return members if type(value) is tuple else f"new({self.text(type(value))}, {members})"
        if value is None:
            return "None"
        if id(value) in self._numbers:
            return f"r{self._numbers[id(value)]}"
        whole = next(one for one in self._kept if one.data_ptr() == value.data_ptr())
        layout = f"{self.text(tuple(value.shape))}, {self.text(value.stride())}"
        return f"internals.restride({self.result(whole)}, {layout}, 0)"


@lru_cache(256)
def _compiled(source: str) -> CodeType:
    """Recordings that differ only in their sizes share it."""
    return compile(source, "<replay>", "exec")
