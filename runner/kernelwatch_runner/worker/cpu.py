"""The CPU as a device."""

import os
import platform
import re
from functools import cache
from pathlib import Path
from typing import Any

CPU_PREFIX = "CPU "
"""Starts the model's name, so that no page or report can pass it off as a GPU."""


def default_to_one_thread() -> None:
    """Call it before NumPy or torch is imported.

    Their idle threads spin, so one side's pool would run into the other side's bursts; and on a
    busy machine a pool waits for whichever of its threads was descheduled.
    """
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def move_to_core(core: int) -> None:
    """Go there, and stay free to leave: threads that the call starts must get every core."""
    allowed = os.sched_getaffinity(0)
    if core in allowed:
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, allowed)


def memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@cache
def host_name() -> str:
    """The processor's model."""
    information = Path("/proc/cpuinfo")
    text = information.read_text() if information.exists() else ""
    named = re.search(r"^model name\s*:\s*(.+)$", text, re.MULTILINE)
    return " ".join(named[1].split()) if named else platform.machine()


def describe_cpu() -> dict[str, Any]:
    return {
        "model": CPU_PREFIX + host_name(),
        "architecture": platform.machine(),
        "compute_units": os.cpu_count(),
    }
