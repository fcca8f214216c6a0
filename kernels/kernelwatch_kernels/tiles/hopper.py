"""The tiles that the Gluon GEMM can take, and the shared memory that each needs."""

from dataclasses import replace

from kernelwatch_kernels.tiles.tile import Tile

STEP = 128
"""The depth of a step, which is the width of a scale group."""
ROWS = 64
"""A consumer's share of a tile: rows, or columns if the operands are swapped."""
SHAPES = (
    *((m, n) for m in (8, 16, 32) for n in (64, 128)),
    *((64, n) for n in (32, 48, 64, 80, 96, 128, 192)),
    *((128, n) for n in (32, 48, 64, 80, 96, 128, 144, 160, 192, 256)),
)
"""Rows and columns. Under 64 rows, the operands are swapped."""

_SHARED_MEMORY = 228 * 1024
_RESERVED = 1024
_SWIZZLE_BYTES = 128
_MOST_STAGES = 16
_SMALL_TILE = 64 * 64
"""The most sums that fit in half of an SM's registers."""


def ceil_div(size: int, step: int) -> int:
    return (size + step - 1) // step


def is_swapped(tile: Tile) -> bool:
    return tile.m < ROWS


def consumers(tile: Tile) -> int:
    return (tile.n if is_swapped(tile) else tile.m) // ROWS


def can_cast(tile: Tile) -> bool:
    """Whether it can write FP8: from whole sums, in pieces of at least 32 bytes."""
    return not is_swapped(tile) and tile.splits == 1 and tile.n % 32 == 0


def starts_early(tile: Tile, depth: int) -> bool:
    """Whether to launch while the kernel before it ends, which saves about a microsecond.

    `depth` is K times the tiles of a program. A long run of the one tile that loads as fast as L2
    can deliver measures up to 8% slower that way, and its times spread by 5%.
    """
    return depth < 4096 or (tile.m, tile.n, tile.splits) != (128, 128, 1)


def parts(tile: Tile) -> tuple[int, ...]:
    """The one or two powers of 2 that make up the tile's width."""
    first = 1 << tile.n.bit_length() - 1
    return (first,) if first == tile.n else (first, tile.n - first)


def piece_width(tile: Tile, part: int, itemsize: int) -> int:
    """The columns of a part that are stored at once."""
    return ROWS if is_swapped(tile) else min(part, _SWIZZLE_BYTES // itemsize)


def fitted(tile: Tile, K: int, itemsize: int, block_scales: bool) -> Tile:
    """With no more splits than steps, and no more stages than shared memory holds."""
    if (tile.m, tile.n) not in SHAPES or (tile.k, tile.warps) != (STEP, 4) or tile.stages < 2:
        shapes = ", ".join(f"{m}x{n}" for m, n in SHAPES)
        raise ValueError(
            f"the gluon kernel cannot take the tile {tile}; "
            f"it needs k=128, warps=4, at least 2 stages, and an m x n of {shapes}"
        )
    splits = min(tile.splits, ceil_div(K, STEP))
    tile = replace(tile, occupancy=min(tile.occupancy, 2 if tile.m * tile.n <= _SMALL_TILE else 1))
    stages = most_stages(tile, 4 if splits > 1 else itemsize, block_scales)
    return replace(tile, splits=splits, stages=min(tile.stages, stages))


def most_stages(tile: Tile, itemsize: int, block_scales: bool) -> int:
    if is_swapped(tile):
        buffered = tile.n
    else:
        buffered = sum(min(n, 2 * piece_width(tile, n, itemsize)) for n in parts(tile))
    barriers, scales = 16, 4 * (tile.m + 2) if block_scales else 0
    # Each consumer passes a tile's column factors through shared memory, to change their layout.
    spare = 512 + (0 if block_scales else consumers(tile) * 4 * max(parts(tile)[0], 128))
    free = _SHARED_MEMORY // tile.occupancy - _RESERVED - spare - tile.m * buffered * itemsize
    return min(free // ((tile.m + tile.n) * STEP + barriers + scales), _MOST_STAGES)
