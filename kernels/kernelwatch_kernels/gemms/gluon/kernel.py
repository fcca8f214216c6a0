"""The Gluon GEMM's launcher and its split into partitions."""

from functools import cache

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from kernelwatch_kernels.gemms.gluon.epilogue import Factors, Output
from kernelwatch_kernels.gemms.gluon.fast import fast_tile
from kernelwatch_kernels.gemms.gluon.language import await_earlier_kernels, jit
from kernelwatch_kernels.gemms.gluon.precise import precise_tile
from kernelwatch_kernels.gemms.gluon.producer import produce
from kernelwatch_kernels.gemms.gluon.ring import (
    ROWS,
    Ring,
    allocate_ring,
    allocate_tiles,
    job_at,
    job_count,
    start,
)
from kernelwatch_kernels.gemms.gluon.swapped import swapped_tile
from kernelwatch_kernels.gemms.gluon.turns import await_turn, pass_turn
from kernelwatch_kernels.gemms.problem import Problem
from kernelwatch_kernels.gemms.splits import add_splits
from kernelwatch_kernels.launch import ceil_div, empty, launch
from kernelwatch_kernels.tiles import Tile
from kernelwatch_kernels.tiles.hopper import consumers, is_swapped, parts, piece_width, starts_early

# A program's warpgroups share 64 Ki registers, or half of that with an occupancy of 2. They start
# with equal shares, and then the producer gives most of its own to the consumers.
_HALF_SHARE_BY_CONSUMERS = {1: 128, 2: 80}
_CONSUMER_REGISTERS_BY_OCCUPANCY = {1: 240, 2: 104}
_PRODUCER_REGISTERS = gl.constexpr(24)


def run(p: Problem, tile: Tile) -> None:
    M, N, K = p.sizes
    out, bias = p.out, p.bias
    if tile.splits > 1:
        out, bias = empty(p.a, (tile.splits * max(M, tile.m), N), torch.float32), None
    b_parts = [_tiles(p.b, width, tile.k) for width in parts(tile)]
    out_rows = min(tile.m, ROWS.value)
    out_parts = [_tiles(out, out_rows, piece_width(tile, n, out.itemsize)) for n in parts(tile)]
    # A partition's arguments cannot be None, so a pointer that is never read stands in.
    optional = (p.b_scale if one is None else one for one in (bias, p.gelu_scale))
    programs = p.resident_programs(tile, tile.splits)
    early = starts_early(tile, K * ceil_div(p.tiles(tile), programs))
    share = _HALF_SHARE_BY_CONSUMERS[consumers(tile)] if tile.occupancy > 1 else None
    launch(
        gemm_gluon_kernel, programs, tile, p.a,
        _tiles(p.a, tile.m, tile.k), *[*b_parts, None][:2], *[*out_parts, None][:2],
        p.a_scale, p.b_scale, *optional, M, N, K,
        SPLITS=tile.splits, SCALING=p.scaling, PRECISE=p.precise, BIASED=bias is not None,
        GELU=p.gelu_scale is not None, SWAPPED=is_swapped(tile), CONSUMERS=consumers(tile),
        REGISTERS=_CONSUMER_REGISTERS_BY_OCCUPANCY[tile.occupancy],
        BLOCK_M=tile.m, BLOCK_N=tile.n, STAGES=tile.stages, GROUP_M=tile.group,
        maxnreg=share, launch_pdl=early,
    )  # fmt: skip
    if tile.splits > 1:
        add_splits(out, tile.splits, p)


def _tiles(matrix: torch.Tensor, rows: int, columns: int) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(matrix, [rows, columns], _layout(columns, matrix.itemsize))


@cache
def _layout(columns: int, itemsize: int) -> gl.NVMMASharedLayout:
    return gl.NVMMASharedLayout(min(columns * itemsize, 128), 8 * itemsize, rank=2)


# Every count of tokens shares one binary.
@gluon.jit(do_not_specialize=["M"])  # type: ignore[untyped-decorator]
def gemm_gluon_kernel(
    a_tiles: gl.tensor, b_tiles: gl.tensor, b_rest: gl.tensor,
    out_tiles: gl.tensor, out_rest: gl.tensor,
    a_scale_ptr: gl.tensor, b_scale_ptr: gl.tensor, bias_ptr: gl.tensor, gelu_scale_ptr: gl.tensor,
    M: gl.tensor, N: gl.tensor, K: gl.tensor, SPLITS: gl.constexpr,
    SCALING: gl.constexpr, PRECISE: gl.constexpr, BIASED: gl.constexpr, GELU: gl.constexpr,
    SWAPPED: gl.constexpr, CONSUMERS: gl.constexpr, REGISTERS: gl.constexpr,
    BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, STAGES: gl.constexpr, GROUP_M: gl.constexpr,
) -> None:  # fmt: skip
    b_parts = (b_tiles,) if b_rest is None else (b_tiles, b_rest)
    out_parts = (out_tiles,) if out_rest is None else (out_tiles, out_rest)
    ring = allocate_ring(a_tiles, b_parts, STAGES, CONSUMERS, SCALING)
    pointers = Factors(a_scale_ptr, b_scale_ptr, bias_ptr, gelu_scale_ptr)
    upper = _outputs(ring, out_parts, SWAPPED)
    if CONSUMERS == 1:
        gl.warp_specialize(
            [
                (_consume, (ring, pointers, upper, M, N, K, SPLITS, 0,
                            SCALING, PRECISE, BIASED, GELU, SWAPPED, BLOCK_N, GROUP_M)),
                (produce, (ring, a_tiles, b_parts, pointers, M, N, K, SPLITS,
                           SCALING, BLOCK_N, GROUP_M)),
            ],
            [1],
            [_PRODUCER_REGISTERS],
        )  # fmt: skip
    else:
        lower = _outputs(ring, out_parts, SWAPPED)
        gl.warp_specialize(
            [
                (_consume, (ring, pointers, upper, M, N, K, SPLITS, 0,
                            SCALING, PRECISE, BIASED, GELU, SWAPPED, BLOCK_N, GROUP_M)),
                (_consume, (ring, pointers, lower, M, N, K, SPLITS, ROWS,
                            SCALING, PRECISE, BIASED, GELU, SWAPPED, BLOCK_N, GROUP_M)),
                (produce, (ring, a_tiles, b_parts, pointers, M, N, K, SPLITS,
                           SCALING, BLOCK_N, GROUP_M)),
            ],
            [4, 1],
            [REGISTERS, _PRODUCER_REGISTERS],
        )  # fmt: skip


@jit
def _outputs(ring: Ring, out_parts: gl.tuple, SWAPPED: gl.constexpr) -> gl.tuple:
    """One consumer's. A part that is stored in several pieces has two buffers."""
    outputs: gl.tuple = ()
    for part in gl.static_range(len(out_parts)):
        tiles = out_parts[part]
        if SWAPPED or tiles.block_type.shape[1] == ring.b[part].shape[1]:
            outputs += (Output(tiles, allocate_tiles(tiles, 1)),)
        else:
            outputs += (Output(tiles, allocate_tiles(tiles, 2)),)
    return outputs


@jit
def _consume(
    ring: Ring, pointers: Factors, outputs: gl.tuple,
    M: gl.tensor, N: gl.tensor, K: gl.tensor, SPLITS: gl.constexpr,
    OFFSET: gl.constexpr, SCALING: gl.constexpr, PRECISE: gl.constexpr, BIASED: gl.constexpr,
    GELU: gl.constexpr, SWAPPED: gl.constexpr, BLOCK_N: gl.constexpr, GROUP_M: gl.constexpr,
) -> None:  # fmt: skip
    BLOCK_M: gl.constexpr = ring.a.shape[1]
    at = start()
    if OFFSET:
        pass_turn(ring, OFFSET, SCALING)
    jobs = job_count(M, N, SPLITS, BLOCK_M, BLOCK_N)
    for index in range(gl.program_id(0), jobs, gl.num_programs(0)):
        job = job_at(index, M, N, K, SPLITS, BLOCK_M, BLOCK_N, GROUP_M)
        await_earlier_kernels()
        if SWAPPED:
            at = swapped_tile(
                ring, at, job, pointers, outputs[0], M, N, OFFSET, SCALING, PRECISE, BIASED
            )
        elif PRECISE:
            at = precise_tile(ring, at, job, pointers, outputs, M, N, OFFSET, SCALING, BIASED)
        else:
            at = fast_tile(ring, at, job, pointers, outputs, M, N, OFFSET, SCALING, BIASED, GELU)
    if not OFFSET:
        await_turn(ring, OFFSET, SCALING)  # Leaves no barrier half full.
    tma.store_wait(0)
