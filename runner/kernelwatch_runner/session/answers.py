"""What a worker answers. It runs the tracked code, so nothing from it is taken unchecked."""

from typing import Annotated, Any

from pydantic import Field

from kernelwatch.identity import ResultKey
from kernelwatch.records import Amount, Count, Name, Record, Text
from kernelwatch.results import Rule, Status
from kernelwatch.runs import Device
from kernelwatch.selection import Tier
from kernelwatch_runner.worker.timers import Mode


class Entry(ResultKey):
    """A result that a suite offers."""

    control: bool
    tier: Tier
    version: Count
    expectations: list[Rule]


class Call(ResultKey):
    """A script's call of a timer; see `worker.scripts.names`."""

    spare: dict[Name, Any]
    place: Text
    """The same in each run of the script."""
    part: Text | None
    """The test, or the cell of a table, that makes it."""
    status: Status | None = None
    message: Text | None = None
    """These two are set if that part failed."""


class News(Record):
    """From a script that is running. It has stopped if `is_reached` is set."""

    call: Call | None = None
    gave_nan: bool = False
    is_reached: bool | None = None
    has_exited: bool = False
    tunes: bool = True
    helpers: list[Name] = Field(default_factory=list)


class Imported(Record):
    version: Name
    place: Text


class Greeting(Record):
    python: Name
    packages: dict[Name, Imported]
    device: Device
    blas: Name | None
    entries: list[Entry]
    warnings: list[Text]


class Timing(Record):
    metric: Name
    method: Name
    call_method: Name | None
    calls: Count
    mode: Mode
    capture_failed: bool
    output_bytes: Count
    picks: dict[Name, Name]
    """What the process's autotuners have chosen; see `worker.autotuning`."""


class Opened(Record):
    result: dict[str, Any]
    timing: Timing | None = None


class Burst(Record):
    samples: Annotated[list[Amount], Field(min_length=1)]
    caution: Text | None


class Compared(Record):
    is_comparable: bool
    fault: Text | None


class Widened(Record):
    """What a call gave on large values of both signs; see `worker.checks.wide_values`."""

    inputs: Name
    """A digest of their first values."""
    is_finite: bool
    samples: list[list[float]]
    fault: Text | None


class Closed(Record):
    is_spoiled: bool


class Sustained(Record):
    calls: Annotated[int, Field(gt=0)]
    ms: Amount
