"""Casts with one scale for the whole tensor, and cast_transpose, which writes both layouts."""

from typing import NamedTuple

import torch
import triton.language as tl

from kernelwatch_kernels.casts.amax import partial_maxima
from kernelwatch_kernels.casts.rounding import magnitude, scale_for, to_fp8
from kernelwatch_kernels.checks import FLOAT_TYPES, as_rows, require_dtype, require_scalar
from kernelwatch_kernels.launch import ceil_div, empty, jit, launch, next_power_of_2
from kernelwatch_kernels.quantized import Quantized
from kernelwatch_kernels.replay import replayed
from kernelwatch_kernels.targets import FP8_MAX, Format, target_of
from kernelwatch_kernels.tiles import Tile, choose_tile
from kernelwatch_kernels.tiles.order import tile_position

ROW_ALIGNMENT = 16
"""A transpose's rows are padded with zeros to a multiple of this, so that TMA can read them."""

_CACHE_LINE = 128
_SUMS = Tile(m=128, k=32)


class BothLayouts(NamedTuple):
    """A tensor quantized as it is, `(..., K)`, and transposed, `(K, rows)`. They share a scale."""

    plain: Quantized
    transposed: Quantized


def quantize_tensorwise(
    x: torch.Tensor,
    format: Format = "e4m3",
    *,
    scale: torch.Tensor | None = None,
    amax: torch.Tensor | None = None,
    tile: Tile | None = None,
) -> Quantized:
    """Quantize with one scale: the given one, or else the one that fits the largest magnitude.

    `amax`, if given, is raised in place to the largest magnitude of `x`; it is never lowered.
    Both are one-element float32 tensors. The result holds its own copy of the scale.
    """
    data, _, used, _ = cast(x, format, False, None, scale, amax, tile)
    return Quantized(data, used)


def cast_transpose(
    x: torch.Tensor,
    format: Format = "e4m3",
    *,
    scale: torch.Tensor | None = None,
    amax: torch.Tensor | None = None,
    tile: Tile | None = None,
) -> BothLayouts:
    """Like `quantize_tensorwise`, and also write the transpose that a backward pass needs.

    With a `scale`, one pass over `x` gives both layouts and the `amax`. The transpose's rows
    start at multiples of 16 bytes, so it is contiguous only if their length is one.
    """
    return _cast_transpose(x, format, scale, amax, tile)


@replayed
def _cast_transpose(
    x: torch.Tensor,
    format: Format,
    scale: torch.Tensor | None,
    amax: torch.Tensor | None,
    tile: Tile | None,
) -> BothLayouts:
    return both_layouts(*cast(x, format, True, None, scale, amax, tile)[:3])


def both_layouts(
    data: torch.Tensor, transposed: torch.Tensor | None, scale: torch.Tensor
) -> BothLayouts:
    assert transposed is not None
    if (count := data.numel()) != transposed.numel() or not count:
        transposed = transposed[:, : data.shape[:-1].numel()]
    return BothLayouts(Quantized(data, scale), Quantized(transposed, scale))


def padded(rows: int) -> int:
    """Where padding is needed at all, it goes to a whole cache line: stores then split none."""
    return ceil_div(rows, _CACHE_LINE) * _CACHE_LINE if rows % ROW_ALIGNMENT else rows


Cast = tuple[torch.Tensor, torch.Tensor | None, torch.Tensor, torch.Tensor | None]
"""The data, its padded transpose, the scale that was used, and the input summed over its rows."""


@replayed
def cast(
    x: torch.Tensor,
    format: Format,
    transpose: bool,
    sums_dtype: torch.dtype | None,
    scale: torch.Tensor | None,
    amax: torch.Tensor | None,
    tile: Tile | None,
) -> Cast:
    """The sums, which are a bias's gradient, are made only if they are given a type."""
    require_dtype("x", x.dtype, FLOAT_TYPES)
    target = target_of(x.device)
    for name, scalar in (("scale", scale), ("amax", amax)):
        if scalar is not None:
            require_scalar(name, scalar, x.device)
    rows = as_rows("x", x)
    M, K = rows.shape
    kernel = "cast_transpose" if transpose else "quantize_tensorwise"
    tile = tile or choose_tile(target.arch, kernel, M, K)
    if transpose and tile.m < ROW_ALIGNMENT:
        raise ValueError(f"the tile {tile} is too short for a transpose; m must be 16 or more")
    height = padded(M) if transpose else M
    down, across = max(ceil_div(height, tile.m), 1), max(ceil_div(K, tile.k), 1)
    data, used = empty(x, x.shape, target.dtype(format)), empty(x, (), torch.float32)
    transposed = empty(x, (K, height), data.dtype) if transpose else None
    source = partial_maxima(rows) if scale is None else scale
    tile_sums = None if sums_dtype is None else empty(x, (down, K), torch.float32)
    launch(
        cast_transpose_kernel, down * across, tile, x,
        rows, data, transposed, source, used, amax, tile_sums,
        M, K, rows.stride(0), height, source.numel(),
        MAXIMA=next_power_of_2(source.numel()) if scale is None else 0,
        FP8_MAX=FP8_MAX[data.dtype], BLOCK_M=tile.m, BLOCK_K=tile.k, GROUP_M=tile.group,
    )  # fmt: skip
    if tile_sums is None or sums_dtype is None:
        return data, transposed, used, None
    return data, transposed, used, _column_sums(tile_sums, sums_dtype)


def _column_sums(tile_sums: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    M, K = tile_sums.shape
    sums = empty(tile_sums, (K,), dtype)
    launch(
        column_sums_kernel, ceil_div(K, _SUMS.k), _SUMS, sums,
        tile_sums, sums, M, K, BLOCK_M=_SUMS.m, BLOCK_K=_SUMS.k,
    )  # fmt: skip
    return sums


@jit
def cast_transpose_kernel(
    x_ptr: tl.tensor, data_ptr: tl.tensor, transposed_ptr: tl.tensor, source_ptr: tl.tensor,
    used_ptr: tl.tensor, amax_ptr: tl.tensor, sums_ptr: tl.tensor,
    M: tl.tensor, K: tl.tensor, x_stride: tl.tensor, height: tl.tensor, sources: tl.tensor,
    MAXIMA: tl.constexpr, FP8_MAX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
) -> None:  # fmt: skip
    """`source_ptr` holds the scale or, if `MAXIMA` is not 0, partial maxima to derive it from.

    A thread takes four rows, and packs each column's four bytes into a word of the transpose.
    Asked to transpose bytes, Triton would move the input instead, cast it twice, and take so many
    registers that one program fills an SM.
    """
    down, across = max(tl.cdiv(height, BLOCK_M), 1), max(tl.cdiv(K, BLOCK_K), 1)
    tile_row, tile_column = tile_position(tl.program_id(0), down, across, GROUP_M)
    quads = tile_row.to(tl.int64) * (BLOCK_M // 4) + tl.arange(0, BLOCK_M // 4)[:, None]
    columns = tile_column.to(tl.int64) * BLOCK_K + tl.arange(0, BLOCK_K)[None, :]
    parts: tl.tuple = ()
    for part in tl.static_range(4):
        rows = 4 * quads + part
        inside = (rows < M) & (columns < K)
        parts += (tl.load(x_ptr + rows * x_stride + columns, mask=inside, other=0.0),)

    scale = _scale(source_ptr, sources, MAXIMA, FP8_MAX)
    tl.store(used_ptr, scale, mask=tl.program_id(0) == 0)

    words = tl.zeros(parts[0].shape, tl.uint32)
    sums = tl.zeros(parts[0].shape, tl.float32)
    largest = tl.zeros((BLOCK_M // 4,), tl.float32)
    for part in tl.static_range(4):
        rows = 4 * quads + part
        data = to_fp8(parts[part], scale, data_ptr.dtype.element_ty, FP8_MAX)
        tl.store(data_ptr + rows * K + columns, data, mask=(rows < M) & (columns < K))
        words |= data.to(tl.uint8, bitcast=True).to(tl.uint32) << 8 * part
        sums += parts[part].to(tl.float32)
        largest = tl.maximum(largest, tl.max(magnitude(parts[part]), axis=1))

    if transposed_ptr is not None:
        row_words = height // 16 * 4  # Written so that Triton sees the alignment.
        word_ptrs = transposed_ptr.to(tl.pointer_type(tl.uint32)) + columns * row_words + quads
        tl.store(word_ptrs, words, mask=(quads < row_words) & (columns < K))
    if sums_ptr is not None:
        sum_ptrs = sums_ptr + tile_row.to(tl.int64) * K + columns
        tl.store(sum_ptrs, tl.sum(sums, axis=0, keep_dims=True), mask=columns < K)
    if amax_ptr is not None:
        # Non-negative floats order like their bits. The default ordering would make the atomic
        # wait for the stores above.
        bits = tl.max(largest).to(tl.int32, bitcast=True)
        tl.atomic_max(amax_ptr.to(tl.pointer_type(tl.int32)), bits, sem="relaxed")


@jit
def _scale(
    source_ptr: tl.tensor, sources: tl.tensor, MAXIMA: tl.constexpr, FP8_MAX: tl.constexpr
) -> tl.tensor:
    if MAXIMA:
        slots = tl.arange(0, MAXIMA)
        scale = scale_for(tl.max(tl.load(source_ptr + slots, slots < sources, other=0.0)), FP8_MAX)
    else:
        scale = tl.load(source_ptr)
    return scale


@jit
def column_sums_kernel(
    x_ptr: tl.tensor, sums_ptr: tl.tensor, M: tl.tensor, K: tl.tensor,
    BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    columns = tl.program_id(0) * BLOCK_K + tl.arange(0, BLOCK_K)
    total = tl.zeros((BLOCK_M, BLOCK_K), tl.float32)
    for start in range(0, M, BLOCK_M):
        rows = start + tl.arange(0, BLOCK_M).to(tl.int64)[:, None]
        inside = (rows < M) & (columns[None, :] < K)
        total += tl.load(x_ptr + rows * K + columns[None, :], mask=inside, other=0.0)
    tl.store(sums_ptr + columns, tl.sum(total, axis=0), mask=columns < K)
