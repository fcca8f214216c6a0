"""Where a call's time went: on the device from a trace, and on the host from a profile."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from kernelwatch.comparison.explanation import Place, Share
from kernelwatch.records import clip
from kernelwatch_runner.explain.answers import Event, Function, HostProfile

GAPS = "gaps between kernels"
LONGEST_NAME = 120
SMALLEST_GROWTH = 0.05
"""A function that grew by less of the whole growth is not listed."""

_MARKER = re.compile(r"bitwise_not.*short")
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_ON_HOST = ("cuda_runtime", "cuda_driver")
# Freeing device memory waits for the device too, and so does a copy with no "Async" in its name.
_WAIT = re.compile(r"Synchronize|^(cuda|hip)(Free|Memcpy|MemcpyWithStream)$")
_COPY = re.compile(r"copy_kernel|CatArrayBatchedCopy")
_FUNCTOR = re.compile(r"\w*Functor\w*|\w+_kernel_(?:cuda|impl)\w*|launch_\w+|\w+Ops?\b")

Kind = Literal["kernel", "copy", "gap", "wait", "python"]
Key = tuple[Kind, str]


@dataclass(frozen=True)
class Call:
    """The events between two markers."""

    device: list[Event]
    host: list[Event]
    """The calls of the GPU's runtime."""
    start: float
    end: float

    @property
    def waits(self) -> list[Event]:
        return [event for event in self.host if _WAIT.search(event.name)]

    def parts(self) -> dict[Key, list[Event]]:
        parts = defaultdict(list)
        for event in (*self.device, *self.waits):
            parts[_kind(event), short_name(event.name)].append(event)
        return parts

    @property
    def idle(self) -> float:
        """The µs in which no stream worked."""
        idle, reached = 0.0, self.start
        for event in self.device:
            idle += max(0.0, event.start - reached)
            reached = max(reached, event.end)
        return idle + max(0.0, self.end - reached)


def calls_in(events: Sequence[Event]) -> list[Call]:
    """Work belongs to the call that queued it, on whatever stream and whenever it ran."""
    host = [event for event in events if event.category in _ON_HOST]
    places = {event.correlation: at for at, event in enumerate(host)}
    device = [one for one in events if one.category in _ON_DEVICE and one.correlation in places]
    markers = [event for event in device if _MARKER.search(event.name)]
    calls = []
    for first, last in zip(markers[::2], markers[1::2], strict=False):
        inside = range(places[first.correlation] + 1, places[last.correlation])
        work = [event for event in device if places[event.correlation] in inside]
        end = max([last.start, *(event.end for event in work)])
        calls.append(Call(work, host[inside.start : inside.stop], first.end, end))
    return calls


def quicker_half(calls: Sequence[Call]) -> list[Call]:
    """Another process's turn on the card counts as part of the kernel that it interrupts."""
    return sorted(calls, key=lambda call: call.end - call.start)[: (len(calls) + 1) // 2]


def _kind(event: Event) -> Kind:
    if event.category in _ON_HOST:
        return "wait"
    return "copy" if event.category == "gpu_memcpy" or _COPY.search(event.name) else "kernel"


def function_name(name: str) -> str:
    """A kernel's name without its namespaces, template arguments and parameters."""
    plain = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    return re.split(r"[<(]", plain)[0].rpartition("::")[2].strip() or name


def short_name(name: str) -> str:
    """torch's kernels share a few templates, so the operation in the arguments is kept."""
    if "<" not in name:
        # Triton 2 appends the arguments' specialisation: gemm_0d1d2de.
        return re.sub(r"_0[cde]{0,2}1[\dcde]*$", "", name)[:LONGEST_NAME]
    operations = [one for one in _FUNCTOR.findall(name.partition("<")[2]) if "gpu_" not in one]
    generic = ("AUnaryFunctor", "BUnaryFunctor", "BinaryFunctor", "ReduceOp")
    operation = next((one for one in operations if one not in generic), None)
    return (function_name(name) + (f"<{operation}>" if operation else ""))[:LONGEST_NAME]


Origin = tuple[str | None, Place | None]


def origins_in(events: Sequence[Event]) -> dict[Key, list[Origin]]:
    """The operator and the user's line behind each event of a call traced with its lines."""
    marks = [event for event in events if event.name.startswith("line:")]
    starts = [mark.start for mark in marks]
    operators = [event for event in events if event.category == "cpu_op"]
    launches = {event.correlation: event for event in events if event.category in _ON_HOST}

    def origin(event: Event) -> Origin:
        time = (event if event.category in _ON_HOST else launches[event.correlation]).start
        around = (one.name for one in operators if one.start <= time <= one.end)
        operator = next((name for name in around if name.startswith("aten::")), None)
        at = bisect_right(starts, time)
        return operator and clip(operator, LONGEST_NAME), _place(marks[at - 1]) if at else None

    parts = calls[0].parts() if (calls := calls_in(events)) else {}
    return {key: list(map(origin, part)) for key, part in parts.items()}


def _place(mark: Event) -> Place | None:
    try:
        file, line, text = json.loads(bytes.fromhex(mark.name.removeprefix("line:")))
        return Place(file=file, line=line, text=text)
    except ValueError:
        return None


@dataclass(frozen=True)
class Timeline:
    """One side's calls."""

    calls: Sequence[Call]
    origins: dict[Key, list[Origin]]

    def totals(self) -> dict[Key, tuple[float, float]]:
        """Each part's median time in ms, and its median count."""
        parts = [call.parts() for call in self.calls]
        totals = {
            key: (
                median(sum(event.duration for event in one.get(key, ())) for one in parts) / 1e3,
                float(median(len(one.get(key, ())) for one in parts)),
            )
            for key in dict.fromkeys(key for one in parts for key in one)
        }
        return {**totals, ("gap", GAPS): (median(call.idle for call in self.calls) / 1e3, 0.0)}

    def launches(self, name: str) -> list[float]:
        """The median µs of a kernel's first launch in a call, of its second, and so on."""
        each = (call.parts().get(("kernel", name), []) for call in self.calls)
        queued = (sorted(events, key=lambda event: event.correlation or 0) for events in each)
        return [median(event.duration for event in turn) for turn in zip(*queued, strict=False)]

    @property
    def typical(self) -> Call:
        return sorted(self.calls, key=lambda call: call.end - call.start)[len(self.calls) // 2]


def worst_turn(base: Sequence[float], head: Sequence[float]) -> int:
    """Which of a kernel's launches grew the most."""
    growth = [after - before for before, after in zip(base, head, strict=False)]
    return growth.index(max(growth)) if growth else 0


def device_shares(base: Timeline, head: Timeline) -> list[Share]:
    """The largest growth first, and the waits last."""
    before, after = base.totals(), head.totals()
    nothing = 0.0, 0.0
    growth = {
        key: after.get(key, nothing)[0] - before.get(key, nothing)[0] for key in after | before
    }
    whole = sum(ms for (kind, _), ms in growth.items() if kind != "wait")
    shares = []
    for key in sorted(growth, key=lambda key: (key[0] == "wait", -growth[key])):
        (base_ms, base_count), (head_ms, head_count) = (
            side.get(key, nothing) for side in (before, after)
        )
        operator, place = _new_origin(base.origins.get(key, []), head.origins.get(key, []))
        shares.append(
            Share(
                kind=key[0],
                name=key[1],
                base=base_ms,
                head=head_ms,
                base_count=base_count,
                head_count=head_count,
                share=growth[key] / whole if whole > 0 and key[0] != "wait" else None,
                operator=operator,
                place=place,
            )
        )
    return [one for one in shares if one.base or one.head]


def _new_origin(base: Sequence[Origin], head: Sequence[Origin]) -> Origin:
    """Where the same thing comes from several lines, the one that base lacks."""
    known = {(operator, place and place.text) for operator, place in base}
    new = [one for one in head if (one[0], one[1] and one[1].text) not in known]
    return next(iter((*new, *head, *base)), (None, None))


@dataclass(frozen=True)
class Growth:
    """A Python function that takes longer."""

    share: Share
    is_users: bool
    mostly_in: str | None
    """The function that it calls and that holds most of its growth."""


def host_growth(base: HostProfile, head: HostProfile) -> list[Growth]:
    """Callers come before those that they call."""
    whole = head.ms - base.ms
    if whole <= 0:
        return []
    before = _by_name(base.functions)
    grown = []
    for key, new in _by_name(head.functions).items():
        old = before.get(key) or new.model_copy(update={"ms": 0.0, "calls": 0.0, "callees": {}})
        if (growth := new.ms - old.ms) < SMALLEST_GROWTH * whole:
            continue
        share = Share(
            kind="python",
            name=new.name,
            base=old.ms,
            head=new.ms,
            base_count=old.calls,
            head_count=new.calls,
            share=growth / whole,
            place=new.place,
        )
        inner = (
            one for one, ms in new.callees.items() if ms - old.callees.get(one, 0) > growth / 2
        )
        grown.append(Growth(share, not new.library, next(inner, None)))
    return sorted(grown, key=lambda one: -one.share.head)


def _by_name(functions: Iterable[Function]) -> dict[tuple[str, str], Function]:
    """Not by line, since an edit above a function moves it. A file's lambdas may share a name."""
    named: dict[tuple[str, str], Function] = {}
    for one in functions:
        key = one.place.file if one.place else "", one.name
        if (first := named.setdefault(key, one)) is not one:
            sums = {"ms": first.ms + one.ms, "calls": first.calls + one.calls}
            named[key] = first.model_copy(update=sums)
    return named


def perfetto_trace(base: Timeline, head: Timeline) -> str:
    """Each side's median call, both from time zero, in Chrome's trace format."""
    events: list[dict[str, object]] = []
    for process, (label, side) in enumerate((("base", base), ("head", head)), 1):
        call = side.typical
        tracks = {0: "host"} | {
            (one.stream or 0) + 1: f"stream {one.stream}" for one in call.device
        }
        naming = {"ph": "M", "pid": process}
        events.append({**naming, "name": "process_name", "args": {"name": label}})
        events += [
            {**naming, "name": "thread_name", "tid": track, "args": {"name": name}}
            for track, name in tracks.items()
        ]
        # The host queues its work while the stream is held, so its times begin below zero.
        origin = call.start - max(_lead(base.typical), _lead(head.typical))
        events += [
            {
                "ph": "X",
                "pid": process,
                "tid": 0 if event.category in _ON_HOST else (event.stream or 0) + 1,
                "cat": event.category,
                "name": short_name(event.name),
                "ts": round(event.start - origin, 3),
                "dur": event.duration,
                "args": {"name": event.name, "bytes": event.bytes},
            }
            for event in (*call.host, *call.device)
        ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"})


def _lead(call: Call) -> float:
    return max([0.0, *(call.start - event.start for event in call.host)])
