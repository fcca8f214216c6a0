"""A call's inputs: the buffers that its function can reach, under their variables' names.

A workload declares none, and a script's call cannot. They are found through the closure, the
arguments of a partial, and the objects that those hold. A library's own globals are its state and
not inputs, so the search does not enter them.
"""

import functools
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from kernelwatch_runner.worker.buffers import (
    LONGEST_NAME,
    Buffer,
    TensorBuffer,
    buffer_of,
    parts_of,
)
from kernelwatch_runner.worker.places import is_library

MOST_INPUTS = 500
MOST_VISITS = 20_000
LARGEST_SURROUNDINGS = 2**28
SUITE_MODULES = ("__main__", "kernelwatch_suite_")
_WRAPPED = ("__wrapped__", "_torchdynamo_orig_callable")

Members = Iterator[tuple[str, Any]]


def find_buffers(function: Callable[..., Any] | None) -> dict[str, Buffer]:
    """Breadth first, so that each gets its shortest name."""
    found: dict[str, Buffer] = {}
    seen: dict[int, Any] = {}
    waiting: deque[tuple[str, Any]] = deque([("", function)])
    while waiting and len(seen) < MOST_VISITS and len(found) < MOST_INPUTS:
        name, value = waiting.popleft()
        if id(value) in seen or isinstance(value, _NEVER_INPUTS) or len(name) > LONGEST_NAME:
            continue
        seen[id(value)] = value
        name = name.lstrip(".")
        if (buffer := buffer_of(value)) is not None:
            found.setdefault(name or "self", buffer)
        waiting.extend(_members(name, value))
    return found


_NEVER_INPUTS = (types.ModuleType, type, str, bytes, int, float, types.NoneType)


def _members(name: str, value: Any) -> Members:
    torch = sys.modules.get("torch")
    if isinstance(value, functools.partial):
        yield from _arguments(name, value)
    elif isinstance(value, types.MethodType | types.BuiltinMethodType):
        yield name or "self", value.__self__
    elif isinstance(value, types.FunctionType):
        yield from _variables(value)
    elif torch is not None and isinstance(value, torch.Tensor):
        yield from _graph_leaves(name, value)
        yield from ((f"{name}.{key}", part) for key, part in vars(value).items())
    elif torch is not None and isinstance(value, torch.nn.Module):
        held = {**value._parameters, **value._buffers, **value._modules}
        plain = {key: part for key, part in vars(value).items() if torch.is_tensor(part)}
        yield from ((f"{name}.{key}", part) for key, part in {**held, **plain}.items())
    elif (parts := parts_of(value)) is not None:
        yield from ((name + step, part) for step, part in parts.items())
    elif isinstance(value, types.SimpleNamespace) or _is_the_users(type(value)):
        yield from ((f"{name}.{key}", part) for key, part in getattr(value, "__dict__", {}).items())


def _is_the_users(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ == "__main__" or (isinstance(file, str) and not is_library(file))


def _arguments(name: str, call: functools.partial[Any]) -> Members:
    code = getattr(call.func, "__code__", None)
    names = code.co_varnames[hasattr(call.func, "__self__") : code.co_argcount] if code else ()
    for at, argument in enumerate(call.args):
        yield names[at] if at < len(names) else f"argument {at}", argument
    yield from call.keywords.items()
    yield name, call.func


def _variables(function: types.FunctionType) -> Members:
    code = function.__code__
    yield from (("", vars(function)[name]) for name in _WRAPPED if name in vars(function))
    is_in_suite = str(function.__module__).startswith(SUITE_MODULES)
    is_ours = str(function.__module__).startswith("kernelwatch.suite")
    if is_library(code.co_filename) and not (is_in_suite or is_ours or "<lambda>" in code.co_name):
        return
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been assigned yet.
            yield name, cell.cell_contents
    names = code.co_varnames[: code.co_argcount][::-1]
    yield from zip(names, (function.__defaults__ or ())[::-1], strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    if is_in_suite or code.co_name == "<lambda>":
        scope = function.__globals__
        yield from ((name, scope[name]) for name in names_in(code) if name in scope)


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _graph_leaves(name: str, tensor: Any) -> Members:
    """A backward pass writes the gradients of tensors that only the graph holds."""
    nodes, count = deque([tensor.grad_fn]), 0
    seen: set[Any] = set()
    while nodes and len(seen) < MOST_VISITS:
        if (node := nodes.popleft()) is None or node in seen:
            continue
        seen.add(node)
        if hasattr(node, "variable"):
            yield f"{name}.leaves[{count}]", node.variable
            count += 1
        nodes.extend(following for following, _ in node.next_functions)


def runs_backward(call: Callable[[], object], inputs: Iterable[Buffer]) -> bool:
    """Whether the call goes back through a graph that was built before it."""
    reached: list[object] = []
    nodes = filter(None, (getattr(one.value, "grad_fn", None) for one in inputs))
    if hooks := [node.register_prehook(reached.append) for node in nodes]:
        call()
    for hook in hooks:
        hook.remove()
    return bool(reached)


class Inputs:
    """Buffers with a copy of their first values, and of their gradients."""

    def __init__(self, buffers: Mapping[str, Buffer], most_bytes: float) -> None:
        """If copies would take more than `most_bytes`, the largest are left out."""
        self.buffers: dict[str, Buffer] = {}
        for name, buffer in sorted(buffers.items(), key=lambda one: one[1].size):
            most_bytes -= buffer.size
            if most_bytes >= 0:
                self.buffers[name] = buffer
        self.first = self.values()
        self._gradients = {
            name: (one.value, one.value.grad is not None and one.value.grad.clone())
            for name, one in self.buffers.items()
            if isinstance(one, TensorBuffer) and one.value.is_leaf and one.value.requires_grad
        }
        wholes = {name: one.surroundings() for name, one in self.buffers.items()}
        self._surroundings = {
            name: (whole, whole.copy())
            for name, whole in wholes.items()
            if whole is not None
            and whole.size <= min(LARGEST_SURROUNDINGS, most_bytes / len(wholes))
        }

    def values(self) -> dict[str, Any]:
        return {name: buffer.copy() for name, buffer in self.buffers.items()}

    def changed(self) -> set[str]:
        return {name for name, one in self.buffers.items() if not one.holds(self.first[name])}

    def assign(self, values: Mapping[str, Any], names: Iterable[str] | None = None) -> None:
        """The gradients go back to their first values too."""
        for name in values if names is None else names:
            self.buffers[name].assign(values[name])
        for tensor, gradient in self._gradients.values():
            tensor.grad = None if gradient is False else gradient.clone()

    def gradients(self) -> dict[str, Any]:
        found = {f"{name}.grad": tensor.grad for name, (tensor, _) in self._gradients.items()}
        return {name: gradient for name, gradient in found.items() if gradient is not None}

    def written_around(self) -> list[str]:
        """Inputs whose allocation changed beside them. The first values must be in place."""
        changed = [n for n, (whole, copy) in self._surroundings.items() if not whole.holds(copy)]
        for whole, copy in map(self._surroundings.__getitem__, changed):
            whole.assign(copy)
        return changed


class Relocation:
    """Copies of tensors elsewhere in memory, which can take the originals' place for a while.

    Whatever kept a pointer to an original, as a CUDA graph does, goes on using that.
    """

    def __init__(self, buffers: Iterable[Buffer], margin: int = 0) -> None:
        """Each copy lies `margin` bytes inside its entry of `allocations`, by address."""
        self.allocations: dict[int, Any] = {}
        self._places: list[tuple[Any, Any, Any]] = []
        for buffer in buffers:
            if isinstance(buffer, TensorBuffer) and not buffer.value.is_inference():
                self._add(buffer, margin)

    def _add(self, buffer: TensorBuffer, margin: int) -> None:
        tensor, source = buffer.value, buffer.allocation()
        if len(source) > 2 * buffer.size + LARGEST_SURROUNDINGS:
            return
        if buffer.address not in self.allocations:
            self.allocations[buffer.address] = source.new_empty(len(source) + 2 * margin)
            self.allocations[buffer.address][margin : margin + len(source)] = source
        storage = self.allocations[buffer.address].untyped_storage()[margin : margin + len(source)]
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        self._places.append((tensor, tensor.data, tensor.data.new_empty(0).set_(storage, *layout)))

    def __enter__(self) -> None:
        for tensor, _, copy in self._places:
            tensor.data = copy

    def __exit__(self, *exception: object) -> None:
        for tensor, original, _ in self._places:
            tensor.data = original
