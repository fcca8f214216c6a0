"""The private parts of Triton (3.4 to 3.9) and torch that replayed launches need.

`kernel[grid](...)` binds and specialises its arguments, looks the binary up and encodes every TMA
descriptor before it reaches a C function that takes plain numbers. A replay calls that function.
"""

import copy
import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import triton
from triton import knobs
from triton.runtime import jit

CAN_REPLAY = not torch.version.hip and triton.__version__.startswith(
    ("3.4.", "3.5.", "3.6.", "3.7.", "3.8.", "3.9.")
)
"""AMD's launcher also specialises on the size of a tensor's storage, and has not been tried."""

_STREAM = 3
"""The stream's place among the C function's arguments, after the grid."""
_KEPT_MAPS = 1024
"""For each descriptor of a launch. A deep model calls one shape with many addresses."""

_JIT_GLOBALS = vars(jit)
_RUNTIME = knobs.runtime

_TORCH: Any = torch._C

allocate: Callable[[Sequence[int], Sequence[int], torch.dtype], torch.Tensor]
"""What Inductor's generated code calls. `torch.empty` takes twice as long, in the dispatcher."""
allocate = _TORCH._dynamo.guards._empty_strided_cuda
restride: Callable[[torch.Tensor, Sequence[int], Sequence[int], int], torch.Tensor]
"""Likewise for `as_strided`. The last argument is added to the offset."""
restride = _TORCH._dynamo.guards._reinterpret_tensor

# A torch that was built without CUDA lacks these, and never gets as far as a replay.
_MISSING: Any = None
allocate_bytes = getattr(_TORCH, "_cuda_cudaCachingAllocator_raw_alloc", _MISSING)
free_bytes = getattr(_TORCH, "_cuda_cudaCachingAllocator_raw_delete", _MISSING)
current_device = getattr(_TORCH, "_cuda_getDevice", _MISSING)
current_stream = getattr(_TORCH, "_cuda_getCurrentRawStream", _MISSING)


class Place(NamedTuple):
    """An address that is known only at a replay: an offset into one of its buffers."""

    buffer: int
    offset: int


class Map(NamedTuple):
    """A TMA descriptor of such an address."""

    place: Place
    encode: Callable[[int], object]


STREAM = object()
"""Stands for the stream of a replay."""


class Launcher(NamedTuple):
    """A call of Triton's C function. An argument may be `STREAM`, a `Place`, a `Map` or a list."""

    function: Callable[..., None]
    arguments: list[object]
    kernel: object
    """Triton unloads a forgotten kernel."""


def is_watched() -> bool:
    """Whether a profiler, a debugger or kernelwatch's evidence expects to see Triton's launches."""
    enter, leave = _RUNTIME.launch_enter_hook, _RUNTIME.launch_exit_hook
    return bool(
        getattr(jit.JITFunction.run, "__globals__", None) is not _JIT_GLOBALS
        # One hook in Triton 3.4, and a chain of them later.
        or getattr(enter, "calls", enter)
        or getattr(leave, "calls", leave)
        or _RUNTIME.debug
    )


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its Python wrapper, which only serves `torch.func`."""
    base: Any = super(torch.autograd.Function, function)
    apply: Callable[..., Any] = base.apply
    return apply


def needs_full_apply() -> bool:
    """The compiler knows an autograd function only by its public `apply`."""
    return bool(torch.compiler.is_compiling() or _TORCH._are_functorch_transforms_active())


def in_context(encoding: Callable[[], Any]) -> Any:
    """Triton encodes descriptors before it sees to a CUDA context, and a new thread has none."""
    try:
        return encoding()
    except RuntimeError as error:
        if "invalid device context" not in str(error):
            raise
    torch.cuda.mem_get_info()  # The runtime binds the current device's context for this.
    return encoding()


def tensor_of(argument: object) -> torch.Tensor | None:
    """The tensor that a kernel's argument points to, directly or through a TMA descriptor."""
    base = getattr(argument, "base", argument)
    return base if isinstance(base, torch.Tensor) else None


def direct_launcher(
    compiled: Any, programs: int, arguments: Sequence[object], places: Sequence[Place | None]
) -> Launcher | None:
    """`places` has an entry for each argument. None if Triton must prepare each launch itself."""
    metadata = getattr(compiled, "metadata", None)
    needs = ("global_scratch_size", "profile_scratch_size", "instrumentation_mode")
    if metadata is None or any(getattr(metadata, need, None) for need in needs):
        return None
    function, head, nested = _c_call(compiled, programs, len(arguments))
    values: list[object] = []
    layouts = iter(getattr(metadata, "tensordesc_meta", None) or ())
    for argument, place in zip(arguments, places, strict=True):
        if isinstance(argument, torch.Tensor):
            values.append(place)
        elif place is None:
            values.append(argument)
        else:
            encode, expanded = _encoder(argument, next(layouts))
            values += [Map(place, encode), *expanded[1:]]
    before = [*head[:_STREAM], STREAM, *head[_STREAM + 1 :]]
    return Launcher(function, [*before, values] if nested else [*before, *values], compiled)


def _c_call(
    compiled: Any, programs: int, count: int
) -> tuple[Callable[..., None], tuple[object, ...], bool]:
    """The C function, its arguments before the kernel's, and whether those come as one sequence.

    They differ in almost every release, so a copy of Triton's launcher is asked what it would pass.
    """
    passed: list[object] = []
    twin = copy.copy(compiled.run)
    twin.launch = lambda *values: passed.extend(values)
    hooks = (None, None, None)
    twin(programs, 1, 1, 0, compiled.function, compiled.packed_metadata, *hooks, *[None] * count)
    nested = passed[-1] is not None
    function = compiled.run.launch
    if inspect.isfunction(function):  # The wrapper that encodes descriptors.
        function = inspect.getclosurevars(function).nonlocals["launcher"]
    return function, tuple(passed[: -1 if nested else -count]), nested


def _encoder(descriptor: Any, layout: object) -> tuple[Callable[[int], object], list[object]]:
    """From an address to its tensor map, and all the C arguments that the descriptor becomes.

    A map holds an address, a shape and strides, and no data, so a kept one cannot go stale.
    """
    from triton.backends.nvidia.driver import make_tensordesc_arg

    unused = [None] * (make_tensordesc_arg.__code__.co_argcount - 2)
    expanded = make_tensordesc_arg(descriptor, layout, *unused)
    kind, fields = type(descriptor), {**vars(descriptor), "base": None}

    @lru_cache(_KEPT_MAPS)
    def encode(address: int) -> object:
        moved = object.__new__(kind)
        vars(moved).update(fields, base=SimpleNamespace(data_ptr=lambda: address))
        return in_context(lambda: make_tensordesc_arg(moved, layout, *unused))[0]

    return encode, expanded
