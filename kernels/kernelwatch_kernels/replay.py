"""The short launch path: record a function's allocations and launches once, then replay them.

Checking arguments, choosing tiles and Triton's own launcher cost the host ten times what the launch
does. All of that depends only on the arguments' shapes, strides, types, devices and alignment, so
those are a recording's key. A replay allocates, fills in addresses and launches.
"""

import inspect
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast, get_type_hints

from torch import Tensor
from torch.compiler import is_compiling

from kernelwatch_kernels import internals
from kernelwatch_kernels.internals import Launcher, Place, is_watched
from kernelwatch_kernels.unrolled import Replay, written_out

Function = TypeVar("Function", bound=Callable[..., tuple[Tensor | None, ...]])

_MOST_RECORDINGS = 1024
"""For each function. A server sees a new count of tokens with almost every batch."""
_ALIGNMENT = 16
"""The only property of an address that Triton or the choice of a kernel looks at."""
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


class _Recording(NamedTuple):
    replay: Replay
    aliases: list[tuple[int, int]]
    """Arguments that shared an address, so that a launch's pointer could be either."""


def not_replayable() -> None:
    """Called beside a torch operator, which a replay would leave out."""
    if active.trace is not None:
        active.trace.ran_torch = True


def replayed(function: Function) -> Function:
    """Give a function the short path. It takes tensors and hashable values, by position.

    It may touch the device only through `launch.empty` and `launch.launch`, and returns a tuple of
    None or whole tensors from `empty`. A call that launches on any other tensor, such as a
    contiguous copy of an argument, is not recorded and always takes the long path.
    """
    recordings: dict[tuple[object, ...], _Recording | None] = {}
    hints = get_type_hints(function)
    kinds = [hints[name] for name in inspect.signature(function).parameters]
    tensor_slots = [slot for slot, kind in enumerate(kinds) if kind in (Tensor, Tensor | None)]

    @wraps(function)
    def call(*arguments: Any) -> tuple[Tensor | None, ...]:
        if is_compiling() or active.trace is not None or is_watched():
            return function(*arguments)
        parts = list(arguments)
        addresses = []
        try:
            for slot in tensor_slots:
                if (one := parts[slot]) is not None:
                    addresses.append(address := one.data_ptr())
                    alignment = address % _ALIGNMENT
                    parts[slot] = one.shape, one.stride(), one.dtype, one.device, alignment
            recording = recordings[key := tuple(parts)]
        except KeyError:
            pass
        except (AttributeError, TypeError):  # The function's checks will name the argument.
            return function(*arguments)
        else:
            if recording is None:
                return function(*arguments)
            replay, aliases = recording
            if not aliases or all(addresses[i] == addresses[j] for i, j in aliases):
                return replay(*addresses)
        if len(recordings) >= _MOST_RECORDINGS:
            with suppress(KeyError, RuntimeError):  # Another thread got there first.
                del recordings[next(iter(recordings))]
        results, recordings[key] = _record(function, arguments, addresses)
        return results

    return cast(Function, call) if internals.CAN_REPLAY else function


def _record(
    function: Callable[..., tuple[Tensor | None, ...]],
    arguments: Sequence[object],
    addresses: Sequence[int],
) -> tuple[tuple[Tensor | None, ...], _Recording | None]:
    trace = active.trace = Trace()
    try:
        results = function(*arguments)
    finally:
        active.trace = None
    kept = [tensor for tensor in results if tensor is not None]
    places = {address: Place(index, 0) for index, address in enumerate(addresses)}
    aliases = [(i, places[one].buffer) for i, one in enumerate(addresses)]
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
    replay = written_out(device, len(addresses), results, scratch, cast(list[Launcher], launchers))
    return results, _Recording(replay, [(i, j) for i, j in aliases if i != j])


def _launcher(launch: Launch, places: dict[int, Place]) -> Launcher | None:
    found: list[Place | None] = []
    for argument in launch.arguments:
        tensor = internals.tensor_of(argument)
        address = 0 if tensor is None else tensor.data_ptr()  # An empty tensor's is 0 too.
        if address and address not in places:
            return None
        found.append(places[address] if address else None)
    return internals.direct_launcher(*launch, found)
