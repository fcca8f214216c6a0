"""The short launch path: record a function's allocations and launches once, then replay them.

Checking arguments, choosing tiles and Triton's own launcher cost the host ten times what the launch
does. All of that depends only on the arguments' shapes, strides, types, devices and alignment, so
those are a recording's key. A replay allocates, fills in addresses and launches.
"""

import inspect
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from itertools import compress
from typing import Any, NamedTuple, TypeVar, cast, get_type_hints

from torch import Tensor

from kernelwatch_kernels import internals
from kernelwatch_kernels.internals import Launcher, Place
from kernelwatch_kernels.unrolled import Replay, Results, written_lookup, written_replay

Function = TypeVar("Function", bound=Callable[..., Results])

_MOST_RECORDINGS = 1024
"""For each function. A server sees a new count of tokens with almost every batch."""
_SCRATCH_ALIGNMENT = 512


class Launch(NamedTuple):
    compiled: Any
    programs: int
    arguments: Sequence[object]


@dataclass
class Trace:
    """What `launch.empty` and `launch.launch` did during one call."""

    allocations: list[Tensor] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    ran_torch: bool = False


class _Active(threading.local):
    trace: Trace | None = None


active = _Active()


def not_replayable() -> None:
    """Called beside a torch operator, which a replay would leave out."""
    if active.trace is not None:
        active.trace.ran_torch = True


def replayed(function: Function) -> Function:
    """Give a function the short path. It takes tensors and hashable values, by position.

    It may touch the device only through `launch.empty` and `launch.launch`, and returns tuples of
    None, tensors from `empty` and views of those that start where they do. A call that launches on
    any other tensor, such as a contiguous copy of an argument, always takes the long path.
    """
    recordings: dict[Hashable, Replay | None] = {}
    hints = get_type_hints(function)
    names = inspect.signature(function).parameters
    are_tensors = [hints[name] in (Tensor, Tensor | None) for name in names]

    def record(key: Hashable, *arguments: Any) -> Results:
        if len(recordings) >= _MOST_RECORDINGS:
            with suppress(KeyError, RuntimeError):  # Another thread got there first.
                del recordings[next(iter(recordings))]
        tensors = compress(arguments, are_tensors)
        addresses = [0 if one is None else one.data_ptr() for one in tensors]
        results, recordings[key] = _record(function, arguments, addresses)
        return results

    call = wraps(function)(written_lookup(function, are_tensors, recordings, record, active))
    return cast(Function, call) if internals.CAN_REPLAY else function


def _record(
    function: Callable[..., Results], arguments: Sequence[object], addresses: Sequence[int]
) -> tuple[Results, Replay | None]:
    trace = active.trace = Trace()
    try:
        results = function(*arguments)
    finally:
        active.trace = None
    made = {tensor.data_ptr(): tensor for tensor in trace.allocations if tensor.numel()}
    wholes = (made.get(tensor.data_ptr(), tensor) for tensor in _tensors_in(results))
    kept = list({id(tensor): tensor for tensor in wholes}.values())
    places = {address: Place(index, 0) for index, address in enumerate(addresses)}
    aliases = [places[one].buffer if one else index for index, one in enumerate(addresses)]
    for index, tensor in enumerate(kept, len(addresses)):
        places[tensor.data_ptr()] = Place(index, 0)
    # The trace keeps every allocation alive, so no two of them share an address.
    scratch = 0
    for tensor in trace.allocations:
        if tensor.data_ptr() not in places:
            places[tensor.data_ptr()] = Place(len(addresses) + len(kept), scratch)
            scratch += tensor.nbytes + -tensor.nbytes % _SCRATCH_ALIGNMENT
    launchers = [_launcher(launch, places) for launch in trace.launches]
    if trace.ran_torch or not launchers or None in launchers:
        return results, None
    device = next(one for one in arguments if isinstance(one, Tensor)).get_device()
    ready = cast(list[Launcher], launchers)
    return results, written_replay(device, aliases, kept, results, scratch, ready)


def _tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, tuple):
        return [tensor for member in value for tensor in _tensors_in(member)]
    return [value] if isinstance(value, Tensor) else []


def _launcher(launch: Launch, places: dict[int, Place]) -> Launcher | None:
    found: list[Place | None] = []
    for argument in launch.arguments:
        tensor = internals.tensor_of(argument)
        address = 0 if tensor is None else tensor.data_ptr()  # An empty tensor's is 0 too.
        if address and address not in places:
            return None
        found.append(places[address] if address else None)
    return internals.direct_launcher(*launch, found)
