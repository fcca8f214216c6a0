"""The GPU as torch sees it."""

import gc
import os
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from kernelwatch_runner.worker.gate import Gate
from kernelwatch_runner.worker.loading import Refused

UNKNOWN_CACHE_BYTES = 256 * 2**20
SHARE_KEPT = 0.05
STREAMS_IN_A_POOL = 32
_FIRST_DRIVER_OF_CUDA = {"11": 450, "12": 525, "13": 580}
_BLAS_LIBRARIES = ("libcublasLt", "libhipblaslt", "libcublas", "librocblas")


class Gpu:
    def __init__(self, index: int) -> None:
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if index >= count:
            raise Refused(
                f"torch {torch.__version__} sees {count} GPUs, so there is no cuda:{index}. "
                + (_why_no_gpu() if count == 0 else "Choose another with --device.")
            )
        torch.cuda.set_device(index)
        self._properties = torch.cuda.get_device_properties(index)
        self.cache_bytes = getattr(self._properties, "L2_cache_size", 0) or UNKNOWN_CACHE_BYTES

    def describe(self) -> dict[str, Any]:
        card = self._properties
        architecture = f"sm{card.major}{card.minor}"
        if torch.version.hip:
            architecture = card.gcnArchName.split(":")[0]
        uuid = getattr(card, "uuid", None)
        return {
            "model": card.name,
            "uuid": uuid and f"GPU-{uuid}",
            "architecture": architecture,
            "compute_units": card.multi_processor_count,
            "memory_bytes": card.total_memory,
            "cache_bytes": self.cache_bytes,
        }

    @property
    def memory_bytes(self) -> int:
        return int(self._properties.total_memory)

    def warm_up(self) -> None:
        """Pay for the context now, while all the workers start together."""
        torch.ones(1, device="cuda")
        # Triton hashes its own library before its first kernel, for half a second.
        for module in ("triton.runtime.cache", "triton.compiler.compiler"):
            getattr(sys.modules.get(module), "triton_key", lambda: None)()

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.cache_bytes)

    @cached_property
    def side_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream()  # type: ignore[no-untyped-call]

    @cached_property
    def pooled_streams(self) -> list[torch.cuda.Stream]:
        """All that `torch.cuda.Stream()` hands out in turn, at the usual priority and the next."""
        new: Any = torch.cuda.Stream
        return [new(priority=one) for one in (0, -1) for _ in range(STREAMS_IN_A_POOL)]

    def answers(self) -> bool:
        """After an illegal access every later call fails, and after a failed capture, `rand`."""
        try:
            return bool(torch.rand(1, device="cuda").add(1).item())
        except RuntimeError:
            return False

    def mend_failed_capture(self) -> None:
        """torch's generator stays in its capturing state until some capture has ended well."""
        with suppress(RuntimeError):  # The first call reports the capture's error once more.
            torch.ones(1, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            graph.capture_begin(capture_error_mode="thread_local")
            torch.ones(1, device="cuda")
            graph.capture_end()
        del self.side_stream

    def held_bytes(self) -> int:
        return requested_bytes()

    def give_back_memory(self, all_of_it: bool = False) -> None:
        """The other side of a duel needs the card's memory too."""
        if holds_much := torch.cuda.memory_reserved() > SHARE_KEPT * self.memory_bytes:
            gc.collect()  # It takes a tenth of a second once `torch.compile` is imported.
        if all_of_it or holds_much:
            torch.cuda.empty_cache()

    def synchronize(self) -> None:
        torch.cuda.synchronize()


def requested_bytes(which: str = "current") -> int:
    """Bytes asked of the allocator. Those it grants vary with what was freed before."""
    stats = torch.cuda.memory_stats_as_nested_dict()
    asked, granted = (
        stats.get(f"{kind}_bytes", {}).get("all", {}) for kind in ("requested", "allocated")
    )
    return int(asked.get(which) or granted.get(which, 0))


def _why_no_gpu() -> str:
    cuda = torch.version.cuda
    if not (cuda or torch.version.hip):
        return "It is built for the CPU alone. Install a build for this GPU, or use --device cpu."
    if cuda and Path("/dev/kfd").exists() and not Path("/dev/nvidiactl").exists():
        return "It is built for CUDA, and this node has AMD's driver. Install a ROCm build."
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except RuntimeError as error:
        reason = str(error).partition(". ")[0].rstrip(".")
        if "too old" in reason and (first := _FIRST_DRIVER_OF_CUDA.get(str(cuda).split(".")[0])):
            return (
                f"{reason}: this build is for CUDA {cuda}, which needs driver {first} or newer. "
                "Upgrade the driver, or install a torch that is built for an older CUDA."
            )
        return f"{reason}. Check the driver, or use --device cpu."
    return "Check the driver, or use --device cpu."


def blas_library() -> str | None:
    """The toolkit, and the BLAS file that is loaded."""
    toolkit = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    maps = Path("/proc/self/maps")
    files = {Path(word).name for word in maps.read_text().split()} if maps.exists() else set()
    loaded = (file for name in _BLAS_LIBRARIES for file in sorted(files) if file.startswith(name))
    tuned = "TunableOp" if os.environ.get("PYTORCH_TUNABLEOP_ENABLED") == "1" else None
    return ", ".join(filter(None, [next(loaded, None), toolkit, tuned]))
