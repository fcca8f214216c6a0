"""The steps of the layers, as operators that `torch.compile` calls without looking inside."""

import math
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

import torch
from torch import Tensor

from kernelwatch_kernels.casts.delayed import cast_and_advance, prime
from kernelwatch_kernels.casts.rowwise import quantize_rowwise
from kernelwatch_kernels.casts.tensorwise import ROW_ALIGNMENT, cast, padded
from kernelwatch_kernels.checks import FLOAT_TYPES, require_dtype
from kernelwatch_kernels.gemms.dispatch import gemm
from kernelwatch_kernels.launch import empty
from kernelwatch_kernels.layers.hidden import hidden_activations
from kernelwatch_kernels.quantized import Quantized
from kernelwatch_kernels.replay import not_replayable
from kernelwatch_kernels.targets import Format, target_of

P = ParamSpec("P")
R = TypeVar("R")

_LIBRARY: Any = torch.library.Library("kernelwatch", "FRAGMENT")  # type: ignore[no-untyped-call]
_HIDES_A_LAUNCH = 2.5e11
"""Multiplications that take an H100 about a third of a millisecond."""


def _operator(
    outputs: Callable[..., object], mutates: tuple[str, ...] = ()
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Register a function as an operator. `outputs` makes empty results of the right shape.

    `custom_op` would wrap each call in more Python, above all one that may mutate.
    """

    def register(function: Callable[P, R]) -> Callable[P, R]:
        name = function.__name__
        schema = torch.library.infer_schema(function, mutates_args=mutates, op_name=name)
        _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
        _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
        operator = getattr(torch.ops.kernelwatch, name).default
        torch.library.register_fake(operator, outputs, lib=_LIBRARY)
        if not mutates:  # torch takes no formula for a cast, but its results all go to a product.
            torch.library.register_autograd(operator, _refuse_backward, lib=_LIBRARY)

        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            # Eager code skips the dispatcher, which would take longer than the launch.
            chosen: Callable[P, R] = operator if torch.compiler.is_compiling() else function
            return chosen(*args, **kwargs)

        return call

    return register


def _refuse_backward(*_: object) -> NoReturn:
    """Export drops a layer's own backward pass, and torch would only warn of the lost gradients."""
    raise RuntimeError("an exported FP8 layer has no backward pass; train the layer itself")


def _format(gradient: bool) -> Format:
    return "e5m2" if gradient else "e4m3"


def _cast_outputs(
    x: Tensor, gradient: bool, transpose: bool, sums_dtype: torch.dtype | None, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    require_dtype("the input", x.dtype, FLOAT_TYPES)
    data = x.new_empty(x.shape, dtype=target_of(x.device).dtype(_format(gradient)))
    M, K = math.prod(x.shape[:-1]), x.shape[-1]
    scale = x.new_empty((), dtype=torch.float32)
    sums = scale.new_empty(0) if sums_dtype is None else x.new_empty(K, dtype=sums_dtype)
    return data, data.new_empty((K, padded(M)) if transpose else 0), scale, sums


@_operator(_cast_outputs, mutates=("history", "delayed_scale"))
def cast_operand(
    x: Tensor,
    gradient: bool,
    transpose: bool,
    sums_dtype: torch.dtype | None,
    history: Tensor | None,
    delayed_scale: Tensor | None,
    margin: int,
    most_recent: bool,
    first_use: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A tensor's data, transpose, scale and column sums; what is not asked for is empty.

    With no history, the scaling is dynamic.
    """
    require_dtype("the input", x.dtype, FLOAT_TYPES)
    format = _format(gradient)
    if history is None or delayed_scale is None:
        results = cast(x, format, transpose, sums_dtype, None, None, None)
    else:
        if first_use:
            prime(x, format, history, delayed_scale, margin)
        state = (history, delayed_scale, margin, most_recent)
        results = cast_and_advance(x, format, transpose, sums_dtype, *state)
    data, transposed, scale, sums = results
    # An operator cannot return None.
    transposed = empty(x, (0,), data.dtype) if transposed is None else transposed
    return data, transposed, scale, empty(x, (0,), torch.float32) if sums is None else sums


def _product_output(a: Tensor, b: Tensor, dtype: torch.dtype, *_: object) -> Tensor:
    return a.new_empty((*a.shape[:-1], b.shape[0]), dtype=dtype)


@_operator(_product_output)
def product(
    a: Tensor,
    b: Tensor,
    dtype: torch.dtype,
    a_scale: Tensor,
    b_scale: Tensor,
    bias: Tensor | None,
    fast: bool,
) -> Tensor:
    """`a @ b.T`. Columns of `b` past those of `a` are a transpose's padding."""
    if b.shape[1] > a.shape[-1]:
        b = b[:, : a.shape[-1]]
    if not fast and bias is None and _suits_cublas(a, b):
        not_replayable()
        return torch._scaled_mm(a, b.t(), a_scale, b_scale, out_dtype=dtype)
    left, right = Quantized(a, a_scale), Quantized(b, b_scale)
    return gemm(left, right, bias, fast_accumulation=fast, out_dtype=dtype)


def _suits_cublas(a: Tensor, b: Tensor) -> bool:
    """On Hopper its precise tensorwise GEMM is up to 4% faster than ours, and slower to launch."""
    if len(a) * b.numel() < _HIDES_A_LAUNCH or any(size % ROW_ALIGNMENT for size in b.shape):
        return False
    return a.is_cuda and target_of(a.device).arch == "sm90"


def _feed_forward_output(x: Tensor, dtype: torch.dtype, *_: object) -> Tensor:
    return x.new_empty(x.shape, dtype=dtype)


@_operator(_feed_forward_output)
def feed_forward(
    x: Tensor,
    dtype: torch.dtype,
    up: Tensor,
    up_bias: Tensor | None,
    down: Tensor,
    down_bias: Tensor | None,
) -> Tensor:
    hidden = Quantized(*hidden_activations(x, up, up_bias, dtype))
    return gemm(hidden, quantize_rowwise(down), down_bias, fast_accumulation=True, out_dtype=dtype)
