"""Tensors, arrays and lists of numbers, behind one interface, and the structures that hold them."""

import array
import dataclasses
import hashlib
import math
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from numbers import Number
from typing import Any

MOST_SIGNATURES = 100
LONGEST_NAME = 200
_SUMMED_ROW = 2048
_SCALE = 0.75
"""Scaling keeps what other changes would break: signs, order, zeros, symmetry and range."""


class Buffer:
    """Memory that a call reads or writes. This one is a list, a bytearray or an `array.array`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def size(self) -> int:
        """In bytes."""
        return 8 * len(self.value)

    @property
    def is_float(self) -> bool:
        return any(isinstance(one, float | complex) for one in self.value)

    @property
    def signature(self) -> str | None:
        """What a caller relies on besides the values."""
        return None

    def copy(self) -> Any:
        return self.value[:]

    def holds(self, copy: Any) -> bool:
        """Bit for bit, so that NaN equals itself."""
        try:
            return bool(self.value == copy)
        except (ValueError, RuntimeError):  # The call has put an array or a tensor in the list.
            return False

    def assign(self, copy: Any) -> None:
        self.value[:] = copy

    def spoiled(self) -> Any:
        """A copy full of NaN, or of a number that no output is likely to be."""
        copy = self.copy()
        for at, one in enumerate(copy):
            copy[at] = math.nan if isinstance(one, float) else 85
        return copy

    def altered(self) -> Any:
        """A copy with other values that are as valid."""
        if not self.is_float:
            return self.value[::-1]
        copy = self.copy()
        for at, one in enumerate(copy):
            copy[at] = one * _SCALE if isinstance(one, float) else one
        return copy

    def fits(self, other: "Buffer") -> bool:
        return type(self.value) is type(other.value) and len(self.value) == len(other.value)

    def overlaps(self, other: "Buffer") -> bool:
        return self.value is other.value

    def is_zero(self) -> bool:
        return not any(self.value)

    def surroundings(self) -> "Buffer | None":
        """The allocation that it is only a part of."""
        return None

    def digest(self) -> str:
        return digest_of(repr(self.value).encode())


class ArrayBuffer(Buffer):
    @property
    def size(self) -> int:
        return int(self.value.nbytes)

    @property
    def is_float(self) -> bool:
        return self.value.dtype.kind in "fc"

    @property
    def signature(self) -> str:
        return _signature(str(self.value.dtype), self.value.flags.c_contiguous)

    def copy(self) -> Any:
        return self.value.copy()

    def holds(self, copy: Any) -> bool:
        return self.fits(ArrayBuffer(copy)) and bool(self.value.tobytes() == copy.tobytes())

    def assign(self, copy: Any) -> None:
        if self.value.flags.writeable:
            self.value[...] = copy

    def spoiled(self) -> Any:
        copy = self.copy()
        copy[...] = math.nan if self.is_float else 85
        return copy

    def altered(self) -> Any:
        if self.is_float:
            return (self.value * _SCALE).astype(self.value.dtype)
        return self.value.ravel()[::-1].reshape(self.value.shape).copy()

    def fits(self, other: Buffer) -> bool:
        mine, theirs = self.value, other.value
        return type(other) is type(self) and (mine.shape, mine.dtype) == (
            theirs.shape,
            theirs.dtype,
        )

    def overlaps(self, other: Buffer) -> bool:
        shares = sys.modules["numpy"].may_share_memory
        return type(other) is ArrayBuffer and bool(shares(self.value, other.value))

    def is_zero(self) -> bool:
        return not self.value.any()

    def surroundings(self) -> Buffer | None:
        whole = buffer_of(self.value.base)
        return whole if type(whole) is ArrayBuffer and whole.size > self.size else None

    def digest(self) -> str:
        return digest_of(repr(self.value.shape).encode() + self.value.tobytes())


class TensorBuffer(ArrayBuffer):
    """It works on `.data`, so that neither autograd nor a cache that watches versions sees it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._torch = sys.modules["torch"]

    @property
    def size(self) -> int:
        return int(self.value.numel() * self.value.element_size())

    @property
    def is_float(self) -> bool:
        return bool(self.value.is_floating_point() or self.value.is_complex())

    @property
    def signature(self) -> str:
        kind = str(self.value.dtype).removeprefix("torch.")
        return f"{_signature(kind, self.value.is_contiguous())} on {self.value.device.type}"

    def copy(self) -> Any:
        return self.value.data.clone()

    def holds(self, copy: Any) -> bool:
        other = TensorBuffer(copy)
        return self.fits(other) and bool(self._torch.equal(self._bits(), other._bits()))

    def assign(self, copy: Any) -> None:
        target = self.value.data
        for dim, stride in enumerate(target.stride()):
            if stride == 0 and target.shape[dim] > 1:  # An expanded tensor cannot be written.
                target, copy = target.narrow(dim, 0, 1), copy.narrow(dim, 0, 1)
        with self._torch.inference_mode(target.is_inference()):
            target.copy_(copy)

    def spoiled(self) -> Any:
        spoilt = self._torch.empty(self.size, dtype=self._torch.uint8, device=self.value.device)
        filling = 1 if self.value.dtype is self._torch.bool else 0xFF
        return spoilt.fill_(filling).view(self.value.dtype).view(self.value.shape)

    def altered(self) -> Any:
        data = self.value.data
        if self.is_float:
            return ((data.float() if data.element_size() == 1 else data) * _SCALE).to(data.dtype)
        # On a GPU, indices in another order could send a kernel out of bounds.
        return data.clone() if data.is_cuda else data.flatten().flip(0).view(data.shape)

    def fits(self, other: Buffer) -> bool:
        return super().fits(other) and bool(self.value.device == other.value.device)

    @property
    def address(self) -> int:
        """Of its whole allocation."""
        return int(self.value.untyped_storage().data_ptr())

    def overlaps(self, other: Buffer) -> bool:
        return isinstance(other, TensorBuffer) and self.address == other.address

    def is_zero(self) -> bool:
        return not self._bits().any()

    def allocation(self) -> Any:
        """All the bytes of its storage."""
        whole = self._torch.empty(0, dtype=self._torch.uint8, device=self.value.device)
        return whole.set_(self.value.untyped_storage())

    def surroundings(self) -> Buffer | None:
        whole = TensorBuffer(self.allocation())
        return whole if whole.size > self.size else None

    def digest(self) -> str:
        """Sums along both axes of a grid, so that the bytes need not leave the device."""
        bits = self._bits()
        whole = len(bits) - len(bits) % _SUMMED_ROW
        grid, wide = bits[:whole].view(-1, _SUMMED_ROW), self._torch.int64
        parts = grid.sum(0, dtype=wide), grid.sum(1, dtype=wide), bits[whole:].to(wide)
        numbers = array.array("q", [*self.value.shape, *self._torch.cat(parts).tolist()])
        return digest_of(numbers.tobytes())

    def _bits(self) -> Any:
        flat = self.value.data.resolve_conj().resolve_neg().contiguous().view(-1)
        raw = flat.as_strided(flat.shape, (1,)).view(self._torch.uint8)
        is_aligned = self.size % 4 == 0 and raw.storage_offset() % 4 == 0
        return raw.view(self._torch.int32) if is_aligned else raw


def _signature(kind: str, is_contiguous: bool) -> str:
    return f"{'contiguous' if is_contiguous else 'strided'} {kind}"


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def buffer_of(value: Any) -> Buffer | None:
    """None for anything else, and for what has no plain memory, such as a sparse tensor."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch is not None and type(value) in (torch.Tensor, torch.nn.Parameter):
        is_plain = value.layout is torch.strided and not (
            value.is_meta or value.is_quantized or value.is_nested
        )
        return TensorBuffer(value) if is_plain and value.numel() else None
    if numpy is not None and type(value) is numpy.ndarray:
        return ArrayBuffer(value) if value.size and value.dtype.kind in "biufc" else None
    is_sequence = isinstance(value, bytearray | array.array) or is_vector(value)
    return Buffer(value) if is_sequence and len(value) else None


def is_vector(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(one, Number) for one in value)


def parts_of(value: Any) -> dict[str, Any] | None:
    """A structure's members, by how they are reached: "[0]", "['q']", ".scale". None for a leaf."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": part for key, part in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and not _is_array(value):
        return {f".{one.name}": getattr(value, one.name, None) for one in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {f".{name}": part for name, part in zip(value._fields, value, strict=True)}
    if isinstance(value, list | tuple) and not is_vector(value):
        return {f"[{at}]": part for at, part in enumerate(value)}
    return None


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def leaves_of(value: Any, name: str = "output") -> Iterator[tuple[str, Any]]:
    if (parts := parts_of(value)) is None:
        yield name, value
        return
    for step, part in parts.items():
        yield from leaves_of(part, name + step)


def buffers_in(value: Any, name: str = "output") -> dict[str, Buffer]:
    found = ((path, buffer_of(leaf)) for path, leaf in leaves_of(value, name))
    return {path: buffer for path, buffer in found if buffer is not None}


def signatures_of(output: Any) -> dict[str, str]:
    """Of its tensors and arrays. A class of its own may put its work off until it is read."""
    found = {}
    for name, leaf in islice(leaves_of(output), MOST_SIGNATURES):
        if (buffer := buffer_of(leaf)) is not None and buffer.signature:
            found[name[:LONGEST_NAME]] = buffer.signature
        elif _is_array(leaf) and not type(leaf).__module__.startswith(("numpy", "torch")):
            found[name[:LONGEST_NAME]] = "an object of a class of its own"
    return found


def tracked_in(output: Any) -> set[str]:
    """The tensors that a gradient can flow back from."""
    return {name for name, leaf in leaves_of(output) if getattr(leaf, "grad_fn", None) is not None}
