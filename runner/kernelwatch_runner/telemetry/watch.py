"""The conditions of a run, gathered between its bursts."""

import os
import socket
import time

import psutil

from kernelwatch import __version__
from kernelwatch.runs import Conditions, Device
from kernelwatch.units import format_quantity
from kernelwatch_runner.telemetry.card import Card, CardProcess, Reading
from kernelwatch_runner.telemetry.discovery import card_of, is_cpu, why_no_telemetry

SECONDS_BETWEEN_READINGS = 0.25
NO_TELEMETRY = "No telemetry, so the clocks, throttling and other users are not known: {why}"
ON_THE_CPU = "Measured on the CPU, by the wall clock."


def other_processes(card: Card, own_workers: int = 0) -> list[CardProcess]:
    """Those on the card that we did not start.

    In a container the driver gives the host's ids, which we cannot match; `own_workers` of the
    unknown ones are then taken to be ours.
    """
    ours = {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}
    running = card.processes() or []
    others = [one for one in running if one.pid not in ours]
    return others if len(others) < len(running) else others[own_workers:]


class Watch:
    """Call `observe` right after a burst: a reading taken during one could disturb it."""

    def __init__(self, device: Device, own_workers: int = 1) -> None:
        self._on_cpu = is_cpu(device)
        self._card = card_of(device)
        self.own_workers = own_workers
        self._last = self._card.read() if self._card else None
        self._readings: list[Reading] = []
        self._others: dict[int, str] = {}
        self._next_reading = 0.0

    def observe(self) -> None:
        if self._card is None or time.monotonic() < self._next_reading:
            return
        self._last = self._card.read(since=self._last)
        self._readings.append(self._last)
        for other in other_processes(self._card, self.own_workers):
            memory = f", {format_quantity(other.memory_bytes, 'B')}" if other.memory_bytes else ""
            self._others[other.pid] = f"process {other.pid}{memory}"
        self._next_reading = time.monotonic() + SECONDS_BETWEEN_READINGS

    def joules(self) -> float | None:
        return self._card.joules() if self._card else None

    def conditions(self, blas: str | None = None) -> Conditions:
        clocks = [one.clock_mhz for one in self._readings if one.clock_mhz]
        memory = [one.memory_clock_mhz for one in self._readings if one.memory_clock_mhz]
        heat = [one.temperature_celsius for one in self._readings if one.temperature_celsius]
        return Conditions(
            host=socket.gethostname() or None,
            runner_version=__version__,
            blas=blas,
            lowest_clock_mhz=min(clocks, default=None),
            highest_clock_mhz=max(clocks, default=None),
            memory_clock_mhz=min(memory, default=None),
            highest_temperature_celsius=max(heat, default=None),
            throttle_reasons=sorted(
                {why for one in self._readings for why in one.throttle_reasons}
            ),
            other_processes=list(self._others.values()),
            notes=self._notes(),
        )

    def _notes(self) -> list[str]:
        if self._on_cpu:
            return [ON_THE_CPU]
        why = why_no_telemetry(self._card)
        return [NO_TELEMETRY.format(why=why)] if why else []
