"""Delayed scaling: a tensor is cast with a scale from earlier steps, so it is read only once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
import triton.language as tl

from kernelwatch_kernels.casts.amax import partial_maxima
from kernelwatch_kernels.casts.rounding import SMALLEST_SCALE, scale_for
from kernelwatch_kernels.casts.tensorwise import BothLayouts, Cast, both_layouts, cast
from kernelwatch_kernels.checks import FLOAT_TYPES, as_rows, require_device, require_dtype
from kernelwatch_kernels.launch import jit, launch, next_power_of_2
from kernelwatch_kernels.replay import not_replayable, replayed
from kernelwatch_kernels.targets import FP8_MAX, Format, target_of
from kernelwatch_kernels.tiles import Tile

_LONGEST_HISTORY = 16384
"""One program holds the whole history in registers."""

_WIDEST_MARGIN = 32
_ONE_PROGRAM = Tile()


@dataclass(frozen=True)
class DelayedScaling:
    """The recipe. The defaults and the history's layout are those of Transformer Engine.

    Attributes:
        history: How many steps' maxima are remembered.
        margin: Headroom, in powers of 2, for a maximum that grows.
        amax: Whether the scale follows the history's largest entry or its newest.
    """

    history: int = 1024
    margin: int = 0
    amax: Literal["max", "most_recent"] = "max"

    def __post_init__(self) -> None:
        if not 1 <= self.history <= _LONGEST_HISTORY:
            raise ValueError(f"history is {self.history}; it must be 1 to {_LONGEST_HISTORY}")
        if not 0 <= self.margin <= _WIDEST_MARGIN:
            raise ValueError(f"margin is {self.margin}; it must be 0 to {_WIDEST_MARGIN}")
        if self.amax not in ("max", "most_recent"):
            raise ValueError(f'amax is {self.amax!r}; it must be "max" or "most_recent"')


class DelayedScaler(torch.nn.Module):
    """One tensor's scale and history of maxima. Calling it is `cast_transpose`, then an update.

    The state stays on the device, so the host never waits. The first call has no history to go
    by, and reads its input twice.
    """

    scale: torch.Tensor
    history: torch.Tensor

    def __init__(
        self,
        recipe: DelayedScaling | None = None,
        format: Format = "e4m3",
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        self.recipe = recipe or DelayedScaling()
        self.format = format
        self.unused = True
        history = torch.zeros(self.recipe.history, dtype=torch.float32, device=device)
        self.register_buffer("history", history)
        self.register_buffer("scale", history.new_ones(()))

    def forward(self, x: torch.Tensor) -> BothLayouts:
        if self.unused:
            prime(x, self.format, self.history, self.scale, self.recipe.margin)
            self.first_use()
        state = (self.history, self.scale, self.recipe.margin, self.recipe.amax == "most_recent")
        return both_layouts(*cast_and_advance(x, self.format, True, None, *state)[:3])

    def first_use(self) -> bool:
        """Note a use, and say whether it was the first. A refused input must not count."""
        was_unused, self.unused = self.unused, False
        return was_unused

    def reset_parameters(self) -> None:
        self.history.zero_()
        self.scale.fill_(1.0)
        self.unused = True

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        """Follow `model.to(device)`, but stay float32 through `model.bfloat16()`."""

        def keeping_dtype(tensor: torch.Tensor) -> torch.Tensor:
            applied = fn(tensor)
            return applied if applied.dtype == tensor.dtype else tensor.to(applied.device)

        apply: Callable[..., Any] = super()._apply
        return apply(keeping_dtype, recurse)


def prime(
    x: torch.Tensor, format: Format, history: torch.Tensor, scale: torch.Tensor, margin: int
) -> None:
    """Fit the scale to `x` if the history is empty. One from a checkpoint is left alone."""
    require_dtype("x", x.dtype, FLOAT_TYPES)
    largest = FP8_MAX[target_of(x.device).dtype(format)]
    require_device("the delayed scale", scale, x.device)
    not_replayable()
    amax = partial_maxima(as_rows("x", x)).amax()
    usable = (history.amax() == 0) & (amax > 0) & amax.isfinite()
    fitted = (amax * (2.0**margin / largest)).clamp(min=SMALLEST_SCALE)
    scale.copy_(torch.where(usable, fitted, scale))


@replayed
def cast_and_advance(
    x: torch.Tensor,
    format: Format,
    transpose: bool,
    sums_dtype: torch.dtype | None,
    history: torch.Tensor,
    scale: torch.Tensor,
    margin: int,
    most_recent: bool,
) -> Cast:
    """Cast, set the next step's scale, and move slot 0, with this step's amax, to the end."""
    results = cast(x, format, transpose, sums_dtype, scale, history[0], None)
    largest = FP8_MAX[results[0].dtype]
    launch(
        advance_history_kernel, 1, _ONE_PROGRAM, history,
        history, scale, LENGTH=len(history), BLOCK=next_power_of_2(len(history)),
        CEILING=largest / 2.0**margin, MOST_RECENT=most_recent,
    )  # fmt: skip
    return results


@jit
def advance_history_kernel(
    history_ptr: tl.tensor, scale_ptr: tl.tensor,
    LENGTH: tl.constexpr, BLOCK: tl.constexpr, CEILING: tl.constexpr, MOST_RECENT: tl.constexpr,
) -> None:  # fmt: skip
    slots = tl.arange(0, BLOCK)
    history = tl.load(history_ptr + slots, mask=slots < LENGTH, other=0.0)
    # An overflow is forgotten at once. Kept, it would freeze the scale for the whole window.
    history = tl.where(history < float("inf"), history, 0.0)
    amax = tl.max(tl.where(slots == 0, history, 0.0) if MOST_RECENT else history)
    tl.store(scale_ptr, scale_for(amax, CEILING), mask=amax > 0)

    tl.debug_barrier()  # Every slot is read before any is overwritten.
    # The oldest entry, in slot 1, lands in slot 0 as a zero.
    shifted = tl.where((slots == 1) | (LENGTH == 1), 0.0, history)
    tl.store(history_ptr + (slots + LENGTH - 1) % LENGTH, shifted, mask=slots < LENGTH)
