"""Telling the runner which parts of torch or Triton a case makes this process import.

A first backward pass imports for seconds. A duel's other processes then do so at the same time,
and not one after the other.
"""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PACKAGES = ("torch.", "triton.")
"""Importing any other could change what the other side does."""


class _Finder:
    """It finds nothing, so the import goes on as usual."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._thread = tell, threading.current_thread()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        is_ours = threading.current_thread() is self._thread
        if is_ours and name.startswith(PACKAGES) and not _is_nested():
            self._tell(name)


def _is_nested() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    modules = (f.f_globals.get("__name__") for f in frames if f.f_code.co_name == "<module>")
    return any(f"{name}.".startswith(PACKAGES) for name in modules)


@contextmanager
def announcing_imports(tell: Callable[[str], None]) -> Iterator[None]:
    sys.meta_path.insert(0, finder := _Finder(tell))
    try:
        yield
    finally:
        sys.meta_path[:] = [one for one in sys.meta_path if one is not finder]
