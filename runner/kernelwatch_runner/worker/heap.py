"""Where `malloc` puts a CPU workload's buffers. Only glibc's can be steered.

It aligns a block to 16 bytes, and a loop that stores across cache lines can take twice as long.
A block's place follows from all that the process did before, so it is the same in each process of
one side, and an edit anywhere can move it. Fresh processes would confirm that as a slowdown.

So a buffer that is made before the timing gets pages of its own, at the same offset on every side.
Those that a timed call makes come from the heap, and take each alignment in turn. The heap keeps
their pages, or a call would wait for new ones only on the side that has no old hole to use.
"""

import ctypes
import mmap
import os
import platform
from random import Random

ALIGNMENTS = (0, 16, 32, 48)
"""The places in a cache line where a block can start."""
LINE = 64
ALIASING = 4096
"""A load waits for an earlier store whose address differs from its own by a multiple of this."""
SMALLEST_BUFFER = 4096
USUAL_GROWTH = 2**17
ROOMY = 2**23
"""Calls are kept out of smaller old holes, which could part their buffers on one side only."""
MOST_MAPPINGS = 2**14
"""Linux allows a process about four times as many. Further buffers come from the heap."""
MOST_PASSES = 5
"""A pass that fills many holes leaves new ones, where its own list of them was."""
SMALLEST_SPACER = 17 * LINE
"""A smaller block would go to a cache when it is freed, and not join its neighbours."""
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4
_NEVER = -1
_HEADER = 8


class _Use(ctypes.Structure):
    """`struct mallinfo2`."""

    _NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in _NAMES.split()]


def _glibc() -> ctypes.CDLL | None:
    """By its name, so that an allocator which was preloaded in its place is left alone."""
    libc = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None
    if libc is None or not hasattr(libc, "mallinfo2"):
        return None
    address, size = ctypes.c_void_p, ctypes.c_size_t
    libc.mallinfo2.restype = _Use
    libc.malloc.argtypes, libc.malloc.restype = [size], address
    libc.realloc.argtypes, libc.realloc.restype = [address, size], address
    libc.malloc_usable_size.argtypes, libc.malloc_usable_size.restype = [address], size
    libc.free.argtypes = [address]
    return libc


def held_bytes() -> int:
    """What the `malloc` in use has handed out, which takes in NumPy, torch and C."""
    if (mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        return 0
    mallinfo.restype = _Use
    use = mallinfo()
    return int(use.uordblks + use.hblkhd)


class Heap:
    """It steers nothing. That suits a GPU's worker, and a process that is not ours."""

    def fill(self) -> None:
        """Leave the heap no room for a buffer, so that the next ones get pages of their own."""

    def offer(self, alignment: int) -> None:
        """Let the next buffers come from the heap, at this place in a line drawn by chance."""

    def shrink(self) -> None:
        """Give back the room that calls have used, once no result is open."""


class _SteeredHeap(Heap):
    def __init__(self, libc: ctypes.CDLL) -> None:
        self._libc, self._random = libc, Random()
        self._until_fill: list[int] = []
        self._until_offer: list[int] = []
        """The blocks that we hold, by when they are freed."""
        libc.mallopt(_MMAP_THRESHOLD, SMALLEST_BUFFER)
        libc.mallopt(_TRIM_THRESHOLD, _NEVER)
        # A pool of processes that a case starts must not map and unmap every buffer of its calls.
        os.register_at_fork(after_in_child=self._use_the_heap)
        self.fill()

    def fill(self) -> None:
        self._free(self._until_fill, self._until_offer)
        for _ in range(MOST_PASSES):
            if not self._hold_free_stretches():
                return

    def offer(self, alignment: int) -> None:
        self._free(self._until_offer)
        offset = self._random.randrange(alignment, ALIASING, LINE)
        for first, *others in self._take_free_stretches():
            spacer = SMALLEST_SPACER + (offset - first) % ALIASING - _HEADER
            at_most = self._libc.malloc_usable_size(first)
            self._until_offer.append(self._libc.realloc(first, min(spacer, at_most)))
            self._free(others)
        self._use_the_heap()

    def shrink(self) -> None:
        self._free(self._until_fill, self._until_offer)
        self._libc.malloc_trim(0)
        self.fill()

    def _hold_free_stretches(self) -> bool:
        """Say whether there were any."""
        stretches = self._take_free_stretches()
        for blocks in stretches:
            is_roomy = sum(map(self._libc.malloc_usable_size, blocks)) >= ROOMY
            (self._until_offer if is_roomy else self._until_fill).extend(blocks)
        return bool(stretches)

    def _take_free_stretches(self) -> list[list[int]]:
        """Allocate all that could hold a buffer. Give the blocks of each stretch, in order."""
        libc, ends = self._libc, {}
        libc.mallopt(_MMAP_MAX, 2 * MOST_MAPPINGS)  # Or a probe that fits nowhere grows the heap.
        libc.mallopt(_TOP_PAD, 0)
        free = libc.mallinfo2().fordblks
        size = 1 << free.bit_length()
        while size >= SMALLEST_BUFFER:
            if size <= free and (block := libc.malloc(size)):
                end = block + libc.malloc_usable_size(block)
                if end % mmap.PAGESIZE:  # Only a block with pages of its own ends with a page.
                    ends[block], free = end, free - size
                    continue
                libc.free(block)
            size //= 2
        libc.mallopt(_MMAP_MAX, MOST_MAPPINGS)
        by_end: dict[int, list[int]] = {}
        for block, end in sorted(ends.items()):
            by_end[end] = [*by_end.pop(block - _HEADER, []), block]
        return list(by_end.values())

    def _use_the_heap(self) -> None:
        self._libc.mallopt(_MMAP_MAX, 0)
        self._libc.mallopt(_TOP_PAD, USUAL_GROWTH)

    def _free(self, *held: list[int]) -> None:
        for blocks in held:
            while blocks:
                self._libc.free(blocks.pop())


def steered_heap() -> Heap:
    """It changes the allocator's settings for the rest of this process."""
    return Heap() if (libc := _glibc()) is None else _SteeredHeap(libc)
