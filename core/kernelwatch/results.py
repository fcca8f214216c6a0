"""One result of a run: its status, its metrics and how its case was defined."""

import hashlib
import statistics
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from kernelwatch import limits, metrics
from kernelwatch.behaviour import Behaviour
from kernelwatch.devices import Work
from kernelwatch.evidence import Evidence
from kernelwatch.identity import ResultKey
from kernelwatch.records import Amount, Count, Name, Number, Record, ShortText, Text
from kernelwatch.selection import Tier
from kernelwatch.units import parse_unit

LAUNCH_BOUND_FROM = 1.25
"""Arbitrary: a caller who waits a quarter longer than the device works is waiting for the host."""


class Status(StrEnum):
    OK = "ok"
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"

    @property
    def broken(self) -> bool:
        return self not in (Status.OK, Status.SKIPPED)


class Metric(Record):
    """Samples of one quantity. A known unit is converted on the way in; see `units.Dimension`."""

    unit: ShortText | None = None
    """Empty for a plain number. None means not known, which the server refuses."""
    samples: Annotated[
        list[Number], Field(min_length=1, max_length=limits.MAX_SAMPLES, fail_fast=True)
    ]
    method: Name | None = None
    """The timer and its version, such as "burst/1". Another method is another series."""
    better: Literal["lower", "higher"] | None = None
    """Needed only where neither the unit nor the metric's name tells."""
    spread: Amount | None = None
    """The relative standard deviation, from a tool that kept a summary and no samples."""
    derived: bool | None = None
    """Computed from another metric, as TFLOP/s is from a time. It never gates."""

    @model_validator(mode="after")
    def _convert(self) -> Self:
        unit = parse_unit(self.unit or "")
        if unit is None:
            return self
        if min(self.samples) < 0:
            raise ValueError(f"samples in {self.unit} cannot be negative")
        if self.unit != unit.dimension.value:
            samples = [unit.convert(sample) for sample in self.samples]
            if max(samples) > limits.MAX_MAGNITUDE:
                raise ValueError(f"samples are limited to {limits.MAX_MAGNITUDE:g} when converted")
            self.__dict__.update(unit=unit.dimension.value, samples=samples)
        return self

    @property
    def value(self) -> float:
        """The median sample."""
        return statistics.median(self.samples)

    def higher_is_better(self, name: str) -> bool:
        if self.better is not None:
            return self.better == "higher"
        return metrics.higher_is_better(name, self.unit)


class Rule(Record):
    """An expectation as it applies to one result; see `kernelwatch.suite.expectations`."""

    kind: Literal["faster_than", "share_of_peak", "memory_at_most", "uses", "no_spills"]
    other: Name | None = None
    value: Amount | None = None
    metric: Name | None = None
    """The time that `faster_than` compares. By default the main one."""


class Result(ResultKey):
    status: Status = Status.OK
    message: Text | None = None
    """Why it is not `ok`, or a caution about how it was measured."""
    control: bool = False
    tier: Tier | None = None
    """The smallest tier that holds it."""
    metrics: dict[Name, Metric] = Field(default_factory=dict, max_length=limits.MAX_METRICS)
    flops: Amount | None = None
    bytes: Amount | None = None
    precision: Name | None = None
    tolerance: Amount | None = None
    atol: Amount | None = None
    rtol: Amount | None = None
    version: Count | None = None
    checked_by: Literal["reference", "base", "nothing"] | None = None
    """What its output was compared with. None for another tool's result."""
    host_share: Amount | None = None
    """The part of `device_time` that is the host's, where the timer could not keep it out."""
    behaviour: Behaviour | None = None
    evidence: Evidence | None = None
    expectations: Annotated[list[Rule], Field(max_length=limits.MAX_PARAMS)] | None = None

    @field_validator("metrics")
    @classmethod
    def _units_fit(cls, value: dict[str, Metric]) -> dict[str, Metric]:
        for name, metric in value.items():
            dimension = metrics.DIMENSIONS.get(name)
            if dimension is not None and metric.unit not in (None, dimension.value):
                raise ValueError(
                    f'{name}.unit: "{metric.unit}" is not a unit of {dimension.name.lower()}; '
                    f'"{dimension.value}" is one'
                )
        return value

    @model_validator(mode="after")
    def _ok_has_metrics(self) -> Self:
        if self.status is Status.OK and not self.metrics:
            raise ValueError('metrics: a result with status "ok" needs at least one')
        return self

    @property
    def main_time_name(self) -> str | None:
        return next((name for name in metrics.MAIN_TIMES if name in self.metrics), None)

    @property
    def time(self) -> float | None:
        """The main time in ms, if the result is right and has one."""
        name = self.main_time_name
        return self.metrics[name].value if name and self.status is Status.OK else None

    @property
    def is_launch_bound(self) -> bool:
        """Whether a caller waits for the host to launch it, and not for the device."""
        names = metrics.DEVICE_TIME, metrics.CALL_TIME, metrics.HOST_TIME
        device, call, host = (self.metrics.get(name) for name in names)
        if not (device and call) or (host and host.value < device.value / 2):
            return False  # Calls in a row are also slower on a card that is hot, or shared.
        return call.value > LAUNCH_BOUND_FROM * device.value

    @property
    def work(self) -> Work:
        return Work(self.flops, self.bytes, self.precision)

    @property
    def definition(self) -> dict[str, Any]:
        """What it declares of the fields whose change makes a case `redefined`."""
        fields = ("flops", "bytes", "tolerance", "atol", "rtol", "version")
        return {name: value for name in fields if (value := getattr(self, name)) is not None}

    @property
    def definition_hash(self) -> int:
        """`definition` in 31 bits; 0 if it declares nothing."""
        if not (definition := self.definition):
            return 0
        return int.from_bytes(hashlib.sha256(repr(definition).encode()).digest()[:4]) >> 1 or 1
