"""NVIDIA GPUs through NVML, which creates no CUDA context and never touches the job's process."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from dltui.engine.system.containers import container_of
from dltui.protocol.events import GpuReading
from dltui.protocol.records import GpuChoice

T = TypeVar("T")
_EVERY_S = 1
_ALIKE = 0.1
_BUSY_NEIGHBOURS = 0.05


@dataclass(frozen=True)
class Card:
    reading: GpuReading
    uuid: str = ""
    model: str = ""
    slices: tuple[str, ...] = ()
    """The UUIDs of its MIG devices."""
    pids: frozenset[int] = field(default_factory=frozenset)
    shares: dict[int, float] | None = None
    """The share of the time in which it worked for each process, where the driver tells."""

    @property
    def is_shared(self) -> bool:
        return len(self.pids) > 1

    def may_work_for_others(self, pid: int) -> bool:
        """Its utilisation is that of all its processes together."""
        if self.shares is None or pid not in self.pids:  # In a container, none of its pids is known to be this one.
            return self.is_shared
        return sum(share for each, share in self.shares.items() if each != pid) > _BUSY_NEIGHBOURS

    def is_named(self, name: str, numbers_are_known: bool) -> bool:
        if name.isdecimal():
            return numbers_are_known and int(name) == self.reading["index"]
        whole = name.removeprefix("MIG-").partition("/")[0]  # the older form of a slice's name holds its card's UUID
        return self.uuid.startswith(whole) or any(each.startswith(name) for each in self.slices)


def _asked(question: Callable[[], T]) -> T | None:
    """NVML may deny any one question about any one card, and an older library lacks some."""
    with contextlib.suppress(Exception):
        return question()
    return None


def _text(value: bytes | str | None) -> str:
    if isinstance(value, bytes):
        return value.decode()
    return value or ""


def _utilisation(nvml: Any, handle: Any, since_us: int) -> float | None:
    """The driver measures five times a second. Its latest figure alone could always meet the same part of a step."""
    if found := _asked(lambda: nvml.nvmlDeviceGetSamples(handle, nvml.NVML_GPU_UTILIZATION_SAMPLES, since_us)[1]):
        return fmean(each.sampleValue.uiVal for each in found) / 100
    return _asked(lambda: nvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100)


def _memory(nvml: Any, handle: Any) -> Any:
    """The first form of the call counts the driver's reserve as used. Drivers before 510 have no other."""
    second = _asked(lambda: nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2))
    return second or _asked(lambda: nvml.nvmlDeviceGetMemoryInfo(handle))


def _shares(nvml: Any, handle: Any, since_us: int) -> dict[int, float]:
    return {each.pid: each.smUtil / 100 for each in nvml.nvmlDeviceGetProcessUtilization(handle, since_us)}


def _read_card(nvml: Any, index: int) -> Card | None:
    if (handle := _asked(lambda: nvml.nvmlDeviceGetHandleByIndex(index))) is None:
        return None

    def slice_uuid(number: int) -> str:
        return _text(_asked(lambda: nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, number))))

    reading: GpuReading = {"index": index}
    since_us = round((time.time() - _EVERY_S) * 1e6)
    if (utilisation := _utilisation(nvml, handle, since_us)) is not None:
        reading["utilisation"] = utilisation
    if memory := _memory(nvml, handle):
        reading["memory_used"], reading["memory_total"] = memory.used, memory.total
    return Card(
        reading,
        _text(_asked(lambda: nvml.nvmlDeviceGetUUID(handle))),
        _text(_asked(lambda: nvml.nvmlDeviceGetName(handle))),
        tuple(filter(None, map(slice_uuid, range(_asked(lambda: nvml.nvmlDeviceGetMaxMigDeviceCount(handle)) or 0)))),
        frozenset(each.pid for each in _asked(lambda: nvml.nvmlDeviceGetComputeRunningProcesses(handle)) or ()),
        _asked(lambda: _shares(nvml, handle, since_us)),
    )


def visible_cards(cards: list[Card], choice: GpuChoice) -> list[Card]:
    """The cards that a process sees, in CUDA's order.

    CUDA numbers the fastest card first, so its numbers are NVML's only if all cards are of one model.
    """
    if choice["visible"] is None:
        return cards
    numbers_are_known = choice["in_bus_order"] or len({card.model for card in cards}) == 1
    names = filter(None, map(str.strip, choice["visible"].split(",")))
    return [card for name in names for card in cards if card.is_named(name, numbers_are_known)]


def _has_foreign_pids(cards: list[Card]) -> bool:
    """Whether processes use these cards, and none of them is known here."""
    pids = {pid for card in cards for pid in card.pids}
    return bool(pids) and not any(os.path.exists(f"/proc/{pid}") for pid in pids)


def busy_share(cards: list[Card], pid: int, choice: GpuChoice) -> float | None:
    """The utilisation of the cards that this process computes on, or None if that cannot be told."""
    visible = visible_cards(cards, choice)
    own = [card for card in cards if pid in card.pids]
    # In a container NVML gives the host's pids, which mean nothing here. A pid that does exist is another job's.
    if not own and not any(os.path.exists(f"/proc/{each}") for card in visible for each in card.pids):
        own = visible
    # A rank often holds a context on the first card too, and never computes there.
    own = [card for card in own if card.shares and card.shares.get(pid)] or own
    if len(own) > 1 and choice["local_rank"] is not None and choice["local_rank"] < len(visible):
        own = [card for card in own if card is visible[choice["local_rank"]]] or own
    shares = [card.reading.get("utilisation") for card in own]
    is_sliced = "MIG-" in (choice["visible"] or "") or any(card.slices for card in own)
    if not shares or is_sliced or None in shares:
        return None
    least, most = (extreme(share or 0 for share in shares) for extreme in (min, max))
    if most and any(card.may_work_for_others(pid) for card in own):
        return None
    if most - least <= _ALIKE or all(pid in card.pids for card in own):
        return most
    return None


class GpuReader:
    """It reads on a thread of its own, since a driver in trouble can block for minutes."""

    def __init__(self) -> None:
        self._latest: tuple[float, list[Card]] = (0, [])
        self._choices: list[GpuChoice] = []
        self._contained: set[int] = set()
        """Processes in containers. These number the cards in their own way, so only NVML's pids tell theirs."""
        self.hides_pids = False
        """Whether a figure was absent while NVML gave only pids from outside this container."""
        self._reading = threading.Thread(target=self._read, daemon=True)
        self._reading.start()

    def _cards(self) -> list[Card]:
        at, cards = self._latest
        if time.monotonic() - at >= 5 * _EVERY_S:
            return []
        return cards

    def of_process(self, pid: int, choice: GpuChoice) -> Callable[[], float | None]:
        """From now on its cards are among those shown. Returns what gives their utilisation."""
        if container_of(pid):
            self._contained.add(pid)
        elif choice not in self._choices:
            self._choices.append(choice)
        has_worked = False

        def utilisation() -> float | None:
            """A card that has never worked is most likely not in use at all. Once it has, its idle time counts."""
            nonlocal has_worked
            cards = self._cards()
            share = busy_share(cards, pid, choice)
            if share is None and _has_foreign_pids([card for card in visible_cards(cards, choice) if card.is_shared]):
                self.hides_pids = True
            has_worked = has_worked or bool(share)
            return share if has_worked else None

        return utilisation

    def _jobs_cards(self) -> list[Card]:
        """Until it has said which those are, dltui's own environment decides."""
        own: GpuChoice = {"visible": os.environ.get("CUDA_VISIBLE_DEVICES"), "in_bus_order": True, "local_rank": None}
        cards = self._cards()
        choices = self._choices if self._choices or self._contained else [own]
        shown = {card.reading["index"] for choice in choices for card in visible_cards(cards, choice)}
        return [card for card in cards if card.reading["index"] in shown or card.pids & self._contained]

    def readings(self) -> list[GpuReading]:
        return [card.reading for card in self._jobs_cards()]

    def models(self) -> list[str] | None:
        """Those of the job's cards. None while the driver has not answered."""
        if not self._cards() and self._reading.is_alive():
            return None
        return sorted(card.model for card in self._jobs_cards())

    def _read(self) -> None:
        with contextlib.suppress(Exception):  # no library, no driver or no GPU: the panel is absent
            import pynvml

            pynvml.nvmlInit()
            while count := pynvml.nvmlDeviceGetCount():
                cards = [card for index in range(count) if (card := _read_card(pynvml, index))]
                self._latest = time.monotonic(), cards
                time.sleep(_EVERY_S)
