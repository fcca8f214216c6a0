"""Settings of the whole process, which one call can leave changed for all that follow."""

import decimal
import gc
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from types import FunctionType
from typing import Any

from kernelwatch_runner.worker.places import is_library

State = Mapping[str, Any]

# Compilers and thread pools set these on first use, for their own purposes.
_OWN_VARIABLES = re.compile(
    r"(?!.*F32)(_|TORCH|PYTORCH|TRITON|KMP_|CUDA_|CUPTI|TEARDOWN|DISABLE_CUPTI)"
)
_VARIABLE = "the variable "
_UNREADABLE = "another value"
_RELIED_ON = (
    *("time", "math", "numpy", "torch", "torch:Tensor", "torch.nn.functional", "torch.linalg"),
    *("torch.cuda", "torch.cuda:Event", "torch.cuda:Stream", "torch.testing"),
)
"""Modules and classes whose functions the references, the checks and the timers call."""
_MOST_REPLACED = 20


@dataclass(frozen=True)
class _Switch:
    name: str
    default: Any
    get: Callable[[], Any]
    set: Callable[[Any], Any]


def _attribute(torch: Any, path: str, default: Any) -> _Switch:
    *owners, name = path.split(".")
    owner = reduce(getattr, owners, torch.backends)
    read, write = partial(getattr, owner, name, default), partial(setattr, owner, name)
    return _Switch(f"torch.backends.{path}", default, read, write)


def _of_torch(torch: Any) -> Iterator[_Switch]:
    yield _Switch(
        "torch's float32 matmul precision (TF32)",
        "highest",
        torch.get_float32_matmul_precision,
        torch.set_float32_matmul_precision,
    )
    for path, default in (
        ("cudnn.allow_tf32", True),
        ("cudnn.benchmark", False),
        ("cudnn.deterministic", False),
        ("cudnn.enabled", True),
        ("cuda.matmul.allow_fp16_reduced_precision_reduction", True),
        ("cuda.matmul.allow_bf16_reduced_precision_reduction", True),
        ("cuda.matmul.allow_fp16_accumulation", False),
    ):
        yield _attribute(torch, path, default)
    for kind in ("flash", "mem_efficient", "math"):
        get, put = (
            getattr(torch.backends.cuda, n) for n in (f"{kind}_sdp_enabled", f"enable_{kind}_sdp")
        )
        yield _Switch(f"torch's {kind} attention", True, get, put)
    yield _Switch(
        "torch's default dtype", torch.float32, torch.get_default_dtype, torch.set_default_dtype
    )
    yield _Switch("torch's grad mode", True, torch.is_grad_enabled, torch.set_grad_enabled)
    yield _Switch("torch's autocast", False, torch.is_autocast_enabled, torch.set_autocast_enabled)
    yield _Switch(
        "torch's deterministic algorithms",
        False,
        torch.are_deterministic_algorithms_enabled,
        torch.use_deterministic_algorithms,
    )
    # Python's own arithmetic obeys the same flag of the processor.
    yield _Switch(
        "flushing of denormals",
        False,
        lambda: sys.float_info.min / 2 == 0,
        torch.set_flush_denormal,
    )


def _of_process(torch: Any) -> Iterator[_Switch]:
    """These have no default: they count only if the call itself changes them."""
    yield _Switch("the working folder", None, os.getcwd, os.chdir)
    yield _Switch(
        "garbage collection", None, gc.isenabled, lambda on: (gc.disable, gc.enable)[on]()
    )
    context = decimal.getcontext()
    yield _Switch(
        "the decimal precision", None, lambda: context.prec, partial(setattr, context, "prec")
    )
    if (numpy := sys.modules.get("numpy")) is not None:
        yield _Switch("NumPy's error handling", None, numpy.geterr, lambda one: numpy.seterr(**one))
    if torch is not None:
        yield _Switch("torch's thread count", None, torch.get_num_threads, torch.set_num_threads)
        if torch.cuda.is_initialized():
            yield _Switch(
                "the current stream", None, torch.cuda.current_stream, torch.cuda.set_stream
            )


def _switches() -> list[_Switch]:
    torch = sys.modules.get("torch")
    return [*(_of_torch(torch) if torch else ()), *_of_process(torch)]


def _read(switch: _Switch) -> Any:
    try:
        return switch.get()
    except (RuntimeError, OSError):  # torch's old getters raise once its new setters were used.
        return _UNREADABLE


def current_state() -> State:
    variables = {_VARIABLE + k: v for k, v in os.environ.items() if not _OWN_VARIABLES.match(k)}
    return {**{switch.name: _read(switch) for switch in _switches()}, **variables}


def restore(state: State) -> None:
    """A library that was imported since goes back to its defaults."""
    for switch in _switches():
        wanted = state.get(switch.name, switch.default)
        if wanted is not None and wanted is not _UNREADABLE and _read(switch) != wanted:
            switch.set(wanted)


@contextmanager
def switched_to(state: State) -> Iterator[None]:
    before = current_state()
    restore(state)
    try:
        yield
    finally:
        restore(before)


def left_changed(before: State, after: State) -> dict[str, str]:
    """What a call changed, and what is not at torch's default, since an import can set that."""
    defaults = {one.name: one.default for one in _switches() if one.default is not None}
    return {
        name: _shown(name, value)
        for name, value in after.items()
        if value != defaults.get(name, before.get(name, None if _is_variable(name) else value))
    }


def replaced_functions() -> dict[str, str]:
    """Those that the project has replaced. A reference that calls one may be as wrong as it."""
    found = {}
    for path in _RELIED_ON:
        module, _, kind = path.partition(":")
        owner = getattr(sys.modules.get(module), kind, None) if kind else sys.modules.get(module)
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            if type(value) is FunctionType and not is_library(value.__code__.co_filename):
                found[f"`{path.replace(':', '.')}.{name}`"] = "a function of its own"
    return dict(list(found.items())[:_MOST_REPLACED])


def _is_variable(name: str) -> bool:
    return name.startswith(_VARIABLE)


def _shown(name: str, value: Any) -> str:
    """The same in every process, and no secret."""
    is_private = _is_variable(name) or name in ("the current stream", "the working folder")
    return _UNREADABLE if is_private else str(value)
