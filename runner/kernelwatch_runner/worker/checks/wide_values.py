"""Inputs that are large and of both signs, and an output's summary for a duel to compare.

A softmax that no longer subtracts its maximum is right on the usual random values, and so is a ReLU
that returns its input, on `rand`. Such made-up values may be invalid for a call, so they prove
something only where base copes with them and head does not.
"""

import math
from collections.abc import Mapping
from typing import Any

from kernelwatch_runner.worker.buffers import ArrayBuffer, Buffer, TensorBuffer, buffers_in

LARGEST = 128.0
"""Its exponential overflows float32, and its square still fits float16."""
SAMPLED_VALUES, SAMPLED_OUTPUTS = 2048, 8


def widened(inputs: Mapping[str, Buffer]) -> dict[str, Any]:
    """New values for the largest inputs. Small ones are often scales, which must stay positive."""
    counts = {n: math.prod(b.value.shape) for n, b in inputs.items() if isinstance(b, ArrayBuffer)}
    least = max([2, *counts.values()]) / 2
    # FP8 data fills its range already.
    chosen = [n for n, count in counts.items() if least < count < inputs[n].size]
    found = {name: _stretched(inputs[name]) for name in chosen if _is_real(inputs[name])}
    return {name: values for name, values in found.items() if values is not None}


def _stretched(buffer: Buffer) -> Any:
    """None for masks, probabilities and others whose values were made to lie in a range."""
    flat = _flat(buffer)
    low, high, some = float(flat.min()), float(flat.max()), _sample(flat)
    if not -LARGEST < low < high < LARGEST or all(one.is_integer() for one in some):
        return None
    has_both_signs = low < 0 < high
    if not (has_both_signs or _is_from_rand(some)):
        return None
    values = buffer.copy()
    if not has_both_signs:
        values -= 0.5
        low, high = low - 0.5, high - 0.5
    values /= max(-low, high)
    values *= LARGEST
    return values


def _is_from_rand(some: list[float]) -> bool:
    """By the Kolmogorov-Smirnov distance, at a level that `rand` fails once in a million times."""
    gaps = (abs(one - (at + 0.5) / len(some)) for at, one in enumerate(sorted(some)))
    return max(gaps) < 2.7 / math.sqrt(len(some)) and 0 <= min(some) <= max(some) <= 1


def summary_of(output: Any) -> dict[str, Any]:
    """Whether its floats are finite and, if so, some of each array's."""
    samples = []
    for buffer in [*filter(_is_real, buffers_in(output).values())][:SAMPLED_OUTPUTS]:
        flat = _flat(buffer)
        if not (math.isfinite(flat.min()) and math.isfinite(flat.max())):
            return {"is_finite": False, "samples": []}
        samples.append(_sample(flat))
    return {"is_finite": True, "samples": samples}


def _flat(buffer: Buffer) -> Any:
    if not isinstance(buffer, TensorBuffer):
        return buffer.value.reshape(-1)
    flat = buffer.value.data.reshape(-1)
    return flat.half() if flat.element_size() == 1 else flat


def _sample(flat: Any) -> list[float]:
    step = len(flat) // SAMPLED_VALUES | 1  # Odd, or it might keep to one column.
    return list(flat[::step].tolist())


def _is_real(buffer: Buffer) -> bool:
    is_float = isinstance(buffer, ArrayBuffer) and buffer.is_float
    return is_float and "complex" not in str(buffer.value.dtype)
