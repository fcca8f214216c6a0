"""Cases for the GEMMs, beside `torch._scaled_mm` in the same mode and a BF16 product."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F

import kernelwatch_kernels as kernels
from kernelwatch.suite import Skip, Workload, case, faster_than, no_spills, share_of_peak, uses
from kernelwatch_kernels import Quantized, reference
from kernelwatch_kernels.gemms.dispatch import Kernel, Plan, plan
from kernelwatch_kernels.gemms.problem import Scaling, checked_problem
from kernelwatch_kernels.quantized import GROUP
from kernelwatch_kernels.suite import shapes
from kernelwatch_kernels.suite.inputs import normal, require_fp8

PRECISE_TOLERANCE = 3e-3
"""Rounding the output to BF16 alone costs 1.7e-3."""

FAST_TOLERANCE = 2e-2
"""Fast accumulation loses more as K grows."""

KERNELS: dict[str, Kernel] = {
    "auto": "auto",
    "triton_tiled": "tiled",
    "triton_persistent": "persistent",
    "triton_tma": "tma",
    "gluon": "gluon",
}
_CONTROLS = ["torch", "bf16"]
_PROVIDERS = [*KERNELS, *_CONTROLS]
_SHAPES = [*shapes.GEMM, *shapes.DECODE]
_WITH_BIAS = {**shapes.GEMM[0], "bias": True}
_BEATS_BF16 = faster_than("bf16").where(shapes.LARGE)
_IN_ANY_MODE = [
    share_of_peak(0.5).on("auto").where(shapes.LARGE),
    uses("mma"),
    uses("tma").on("triton_tma", "gluon"),
    no_spills(),
]
# Plain Triton cannot overlap the float32 additions of the precise modes with its products.
_EXPECTATIONS = [_BEATS_BF16.on("auto", "gluon"), *_IN_ANY_MODE]
_QUANTIZERS = {
    "tensor": ("quantize_tensorwise", "quantize_tensorwise"),
    "row": ("quantize_rowwise", "quantize_rowwise"),
    "block": ("quantize_groupwise", "quantize_blockwise"),
}
_CASTS_PAY = [one if one["N"] > 1024 else {**one, "scaling": "row"} for one in shapes.LARGE]
"""With 1,024 columns, casting `x` takes most of what FP8 saves, and only rowwise scales gain."""


@case(
    "gemm_rowwise",
    params=[*_SHAPES, _WITH_BIAS],
    providers=_PROVIDERS,
    quick=[shapes.GEMM[0], {"M": 16384, "N": 1024, "K": 8192}],
    quick_providers=["triton_tiled", "triton_persistent", "triton_tma", *_CONTROLS],
    control=_CONTROLS,
    expectations=[_BEATS_BF16, *_IN_ANY_MODE],
)
def gemm_rowwise(
    provider: str, device: str, M: int, N: int, K: int, bias: bool = False
) -> Workload:
    return _gemm(provider, device, (M, N, K), "row", fast=True, with_bias=bias)


@case(
    "gemm_rowwise_precise",
    params=_SHAPES,
    providers=_PROVIDERS,
    quick_providers=["auto"],
    control=_CONTROLS,
    expectations=_EXPECTATIONS,
)
def gemm_rowwise_precise(provider: str, device: str, M: int, N: int, K: int) -> Workload:
    return _gemm(provider, device, (M, N, K), "row", fast=False)


@case(
    "gemm_tensorwise",
    params=_SHAPES,
    providers=["auto", *_CONTROLS],
    quick_providers=["auto"],
    control=_CONTROLS,
    expectations=_EXPECTATIONS,
)
def gemm_tensorwise(provider: str, device: str, M: int, N: int, K: int) -> Workload:
    return _gemm(provider, device, (M, N, K), "tensor", fast=True)


@case(
    "gemm_tensorwise_precise",
    params=_SHAPES,
    providers=["auto", *_CONTROLS],
    quick=[],
    control=_CONTROLS,
    expectations=_EXPECTATIONS,
)
def gemm_tensorwise_precise(provider: str, device: str, M: int, N: int, K: int) -> Workload:
    return _gemm(provider, device, (M, N, K), "tensor", fast=False)


@case(
    "gemm_blockwise",
    params=_SHAPES,
    providers=_PROVIDERS,
    quick_providers=["auto"],
    control=_CONTROLS,
    expectations=_EXPECTATIONS,
)
def gemm_blockwise(provider: str, device: str, M: int, N: int, K: int) -> Workload:
    return _gemm(provider, device, (M, N, K), "block", fast=False)


_model_case = partial(
    case,
    params=shapes.MODELS,
    providers=["auto", "torch"],
    quick=[],
    control=["torch"],
    expectations=[uses("mma"), no_spills()],
)


@_model_case("model_gemm_rowwise")
def model_gemm_rowwise(provider: str, device: str, M: int, N: int, K: int) -> Workload:
    return _gemm(provider, device, (M, N, K), "row", fast=True)


@_model_case("model_gemm_rowwise_precise")
def model_gemm_rowwise_precise(provider: str, device: str, M: int, N: int, K: int) -> Workload:
    return _gemm(provider, device, (M, N, K), "row", fast=False)


@_model_case("model_gemm_blockwise")
def model_gemm_blockwise(provider: str, device: str, M: int, N: int, K: int) -> Workload:
    return _gemm(provider, device, (M, N, K), "block", fast=False)


@case(
    "quantize_and_gemm",
    params=[{**shape, "scaling": scaling} for scaling in _QUANTIZERS for shape in _SHAPES],
    providers=["auto", "torch", "bf16"],
    quick=[{**shapes.GEMM[0], "scaling": "row"}],
    quick_providers=["auto"],
    control=["bf16"],
    expectations=[faster_than("bf16").on("auto").where(_CASTS_PAY)],
)
def quantize_and_gemm(
    provider: str, device: str, M: int, N: int, K: int, scaling: Scaling
) -> Workload:
    """Both BF16 operands are quantized on each call. Accumulation is fast where it can be."""
    dtype = require_fp8(device).dtype("e4m3")
    x, weight = normal(device, M, K), normal(device, N, K)
    if provider == "bf16":
        return _in_bf16(x, weight, None)
    fast = scaling != "block"
    a, b = quantized_operands(x, weight, scaling, dtype)
    quantize_a, quantize_b = (getattr(kernels, name) for name in _QUANTIZERS[scaling])

    def ours() -> torch.Tensor:
        return kernels.gemm(quantize_a(x), quantize_b(weight), fast_accumulation=fast)

    def theirs() -> torch.Tensor:
        return _scaled_mm(*quantized_operands(x, weight, scaling, dtype), None, scaling, fast)()

    if provider == "auto":
        workload = gemm_workload(ours, a, b, None, fast, plan_of(a, b, "auto", fast))
    else:
        workload = gemm_workload(_if_supported(theirs), a, b, None, fast)
    return replace(workload, bytes=2 * (M * K + N * K + M * N))


def _gemm(
    provider: str,
    device: str,
    sizes: tuple[int, int, int],
    scaling: Scaling,
    fast: bool,
    with_bias: bool = False,
) -> Workload:
    dtype = require_fp8(device).dtype("e4m3")
    M, N, K = sizes
    x, weight = normal(device, M, K), normal(device, N, K)
    bias = normal(device, N) * K**0.5 if with_bias else None
    if provider == "bf16":
        return _in_bf16(x, weight, bias)
    a, b = quantized_operands(x, weight, scaling, dtype)
    if provider == "torch":
        run = _if_supported(_scaled_mm(a, b, bias, scaling, fast))
        return gemm_workload(run, a, b, bias, fast)
    kernel = KERNELS[provider]
    run = partial(kernels.gemm, a, b, bias, fast_accumulation=fast, kernel=kernel)
    return gemm_workload(run, a, b, bias, fast, plan_of(a, b, kernel, fast))


def gemm_workload(
    run: Callable[[], torch.Tensor],
    a: Quantized,
    b: Quantized,
    bias: torch.Tensor | None,
    fast: bool,
    chosen: Plan | None = None,
) -> Workload:
    (M, K), N = a.data.shape, len(b.data)
    return Workload(
        run=run,
        reference=partial(reference.gemm, a, b, bias),
        tolerance=FAST_TOLERANCE if fast else PRECISE_TOLERANCE,
        flops=2 * M * N * K,
        bytes=M * K + N * K + 2 * M * N,
        precision="fp8",
        details={"path": chosen.kernel, "tile": str(chosen.tile)} if chosen else {},
    )


def _in_bf16(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Workload:
    (M, K), N = x.shape, len(weight)
    return Workload(
        run=partial(F.linear, x, weight, bias),
        reference=lambda: F.linear(
            x.float(), weight.float(), bias if bias is None else bias.float()
        ),
        tolerance=2 * PRECISE_TOLERANCE,  # cuBLAS may add the parts of a split K in BF16.
        flops=2 * M * N * K,
        bytes=2 * (M * K + N * K + M * N),
        precision="bf16",
    )


def quantized_operands(
    x: torch.Tensor, weight: torch.Tensor, scaling: Scaling, dtype: torch.dtype
) -> tuple[Quantized, Quantized]:
    """The reference quantizes, so that a change to our casts cannot move a control."""
    quantize_a, quantize_b = (getattr(reference, name) for name in _QUANTIZERS[scaling])
    a, b = quantize_a(x, dtype), quantize_b(weight, dtype)
    a_scale = a.scale.t().contiguous().t() if scaling == "block" else a.scale
    return Quantized(a.data.contiguous(), a_scale), Quantized(b.data.contiguous(), b.scale)


def plan_of(a: Quantized, b: Quantized, kernel: Kernel, fast: bool) -> Plan:
    out = a.data.new_empty((len(a.data), len(b.data)), dtype=torch.bfloat16)
    problem = checked_problem(a, b, None, out, fast)
    chosen = plan(problem, kernel)
    if kernel not in ("auto", chosen.kernel):
        raise Skip(f"the {kernel} kernel cannot run on {problem.target.arch} with this Triton")
    return chosen


def _scaled_mm(
    a: Quantized, b: Quantized, bias: torch.Tensor | None, scaling: Scaling, fast: bool
) -> Callable[[], torch.Tensor]:
    b_scale = _for_cublas(b) if scaling == "block" else b.scale
    operands = (a.data, b.data.t(), a.scale, b_scale.t(), bias)
    return partial(torch._scaled_mm, *operands, out_dtype=torch.bfloat16, use_fast_accum=fast)


def _for_cublas(blocks: Quantized) -> torch.Tensor:
    """cuBLAS reads each row of block scales as if it were padded to a multiple of 4.

    `_scaled_mm` demands the unpadded shape and hands the pointer on, so with a K of 1280 it returns
    wrong numbers and no error. This has the shape that torch checks, over the bytes cuBLAS reads.
    """
    if any(size % GROUP for size in blocks.data.shape):
        raise Skip(f"torch._scaled_mm takes block scales only if N and K are multiples of {GROUP}")
    scale = blocks.scale
    return F.pad(scale, (0, -scale.shape[1] % 4)).flatten()[: scale.numel()].view(scale.shape)


def _if_supported(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    """The modes and shapes that `_scaled_mm` takes depend on torch, its BLAS and the card."""
    try:
        run()
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise Skip(f"torch._scaled_mm refuses these operands: {reason}") from error
    return run
