"""A consumer's 64 rows of one tile, with each step's product added to the total in float32."""

from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import warpgroup_mma, warpgroup_mma_wait

from kernelwatch_kernels.gemms.gluon.epilogue import Factors, finish, load_factors
from kernelwatch_kernels.gemms.gluon.language import jit
from kernelwatch_kernels.gemms.gluon.ring import (
    BLOCK,
    ROWS,
    Cursor,
    Job,
    Ring,
    advance,
    await_full,
    await_products,
    release,
    zeros,
)
from kernelwatch_kernels.gemms.gluon.turns import await_turn, pass_turn

_RUN = gl.constexpr(8)
"""Steps that are unrolled and overlap. Runs of 2 and 4 are slower."""


@jit
def precise_tile(
    ring: Ring, at: Cursor, job: Job, pointers: Factors, outputs: gl.tuple,
    M: gl.tensor, N: gl.tensor, OFFSET: gl.constexpr, SCALING: gl.constexpr, BIASED: gl.constexpr,
) -> Cursor:  # fmt: skip
    """A 256-wide total and product would not both fit in the registers, so it goes by halves.

    `left` and `right` are those halves, or else the tile's one or two parts.
    """
    WIDE: gl.constexpr = ring.b[0].shape[1] > BLOCK
    LAST: gl.constexpr = len(ring.b) - 1
    left = zeros(BLOCK if WIDE else ring.b[0].shape[1])
    right = zeros(BLOCK if WIDE else ring.b[LAST].shape[1])
    row, column, middle = job.row + OFFSET, job.column, job.column + left.shape[1]
    if SCALING != "block":
        left_factors = load_factors(pointers, left, row, column, M, N, SCALING, BIASED)
        right_factors = load_factors(pointers, right, row, middle, M, N, SCALING, BIASED)
    begin = job.begin
    SQUARE: gl.constexpr = ring.a.shape[1] == BLOCK and ring.b[LAST].shape[1] == BLOCK
    if SQUARE and SCALING != "block":
        runs = (job.end - begin) // (_RUN * BLOCK)
        for _ in range(runs):
            left, at = _overlapped_steps(ring, at, left, OFFSET)
        begin += runs * (_RUN * BLOCK)
    for _ in range(begin, job.end, BLOCK):
        await_full(ring, at)
        scales = _block_scales(ring, at, left, OFFSET, SCALING)
        b = ring.b[0].index(at.stage)
        if WIDE:
            left += _multiply(ring, at, (b.slice(0, BLOCK),), OFFSET, SCALING)[0] * scales[0]
            # Neither of these waits. They keep LLVM and ptxas from moving the additions past the
            # next product, which would need 64 more registers and spill.
            left = warpgroup_mma_wait(0, deps=(left,))
            await_full(ring, at)
            products = _multiply(ring, at, (b.slice(BLOCK, BLOCK),), OFFSET, SCALING)
            release(ring, at)
            right += products[0] * scales[1]
        elif LAST:
            products = _multiply(ring, at, (b, ring.b[1].index(at.stage)), OFFSET, SCALING)
            release(ring, at)
            into = column % BLOCK
            left += _straddling(products[0], scales, into, right.shape[1], SCALING)
            right += _straddling(products[1], scales, into + left.shape[1], right.shape[1], SCALING)
        else:
            products = _multiply(ring, at, (b,), OFFSET, SCALING)
            release(ring, at)
            left += products[0] * scales[0]
        at = advance(ring, at)
    if SCALING == "block":
        left_factors = load_factors(pointers, left, row, column, M, N, SCALING, BIASED)
        right_factors = load_factors(pointers, right, row, middle, M, N, SCALING, BIASED)
    finish(left, left_factors, outputs[0], job.out_row + OFFSET, column, SCALING, BIASED)
    if WIDE or LAST:
        finish(right, right_factors, outputs[LAST], job.out_row + OFFSET, middle, SCALING, BIASED)
    return at


@jit
def _overlapped_steps(
    ring: Ring, at: Cursor, total: gl.tensor, OFFSET: gl.constexpr
) -> tuple[gl.tensor, Cursor]:
    """Each product is added while the next is made, for which a 128x128 tile has the registers."""
    product = zeros(BLOCK)
    queued = _queue(ring, at, product, OFFSET)
    for _ in gl.static_range(_RUN - 1):
        last, at = at, advance(ring, at)
        following = _queue(ring, at, product, OFFSET)
        product = warpgroup_mma_wait(1, deps=(queued,))
        release(ring, last)
        # This waits for nothing. It keeps the addition from moving past the next product.
        total = warpgroup_mma_wait(1, deps=(total + product,))
        queued = following
    product = warpgroup_mma_wait(0, deps=(queued,))
    release(ring, at)
    return total + product, advance(ring, at)


@jit
def _queue(ring: Ring, at: Cursor, spent: gl.tensor, OFFSET: gl.constexpr) -> gl.tensor:
    """It overwrites a spent product. Left to choose registers for each, ptxas spills."""
    await_full(ring, at)
    a = ring.a.index(at.stage).slice(OFFSET, ROWS)
    b = ring.b[0].index(at.stage).permute((1, 0))
    return warpgroup_mma(a, b, spent, use_acc=False, is_async=True)


@jit
def _multiply(
    ring: Ring, at: Cursor, parts: gl.tuple, OFFSET: gl.constexpr, SCALING: gl.constexpr
) -> gl.tuple:
    """`a` stays in shared memory. Held in registers for both halves, it is 8% slower."""
    a = ring.a.index(at.stage).slice(OFFSET, ROWS)
    await_turn(ring, OFFSET, SCALING)
    queued: gl.tuple = ()
    for part in gl.static_range(len(parts)):
        b, unused = parts[part].permute((1, 0)), zeros(parts[part].shape[0])
        queued += (warpgroup_mma(a, b, unused, use_acc=False, is_async=True),)
    pass_turn(ring, OFFSET, SCALING)
    return await_products(queued)


@jit
def _block_scales(
    ring: Ring, at: Cursor, total: gl.tensor, OFFSET: gl.constexpr, SCALING: gl.constexpr
) -> tuple[gl.tensor, gl.tensor]:
    """Each row's factor in the two blocks that a tile can touch. A 1 compiles to nothing."""
    first, second = gl.to_tensor(1.0), gl.to_tensor(1.0)
    if SCALING == "block":
        BY_ROW: gl.constexpr = gl.SliceLayout(1, total.type.layout)
        rows = ring.a_scales.index(at.stage).slice(OFFSET, ROWS).load(BY_ROW)
        blocks = ring.b_scales.index(at.stage)
        first = (rows * blocks.slice(0, 1).load(BY_ROW))[:, None]
        second = (rows * blocks.slice(1, 1).load(BY_ROW))[:, None]
    return first, second


@jit
def _straddling(
    product: gl.tensor, scales: gl.tuple, start: gl.tensor, RUN: gl.constexpr, SCALING: gl.constexpr
) -> gl.tensor:
    """Scale a product that begins `start` columns into a block, and may reach into the next.

    Blocks meet at a multiple of `RUN` columns, so a run shares one choice.
    """
    if SCALING == "block":
        LAYOUT: gl.constexpr = product.type.layout
        runs = gl.arange(0, product.shape[1], gl.SliceLayout(0, LAYOUT)) & -RUN
        first = gl.convert_layout(scales[0], LAYOUT, assert_trivial=True)
        second = gl.convert_layout(scales[1], LAYOUT, assert_trivial=True)
        product *= gl.where((runs < BLOCK - start)[None, :], first, second)
    return product
