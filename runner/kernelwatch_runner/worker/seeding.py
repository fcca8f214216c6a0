"""The random numbers of `random`, NumPy and torch."""

import random
import sys
from collections.abc import Callable
from functools import partial

_UNLIKELY = 918_273_645


def seed(number: int) -> None:
    random.seed(number)
    if (numpy := sys.modules.get("numpy")) is not None:
        numpy.random.seed(number)
    if (torch := sys.modules.get("torch")) is not None:
        torch.manual_seed(number)


def reseeds(call: Callable[[], object]) -> bool:
    """Whether the call seeds torch, so that its caller draws the same numbers after each."""
    if (torch := sys.modules.get("torch")) is None:
        return False
    torch.manual_seed(_UNLIKELY)
    call()
    on_gpu = torch.cuda.initial_seed() if torch.cuda.is_initialized() else _UNLIKELY
    return bool(torch.initial_seed() != _UNLIKELY or on_gpu != _UNLIKELY)


def bookmark() -> Callable[[], None]:
    """A function that takes them all back to where they are now."""
    steps: list[Callable[[], object]] = [partial(random.setstate, random.getstate())]
    if (numpy := sys.modules.get("numpy")) is not None:
        steps.append(partial(numpy.random.set_state, numpy.random.get_state()))
    if (torch := sys.modules.get("torch")) is not None:
        steps.append(partial(torch.set_rng_state, torch.get_rng_state()))
        if torch.cuda.is_initialized():
            steps.append(partial(torch.cuda.set_rng_state, torch.cuda.get_rng_state()))

    def rewind() -> None:
        for step in steps:
            step()

    return rewind
