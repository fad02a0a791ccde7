"""Each loader's readings, as stretches of time.

A reading ends when a batch arrives, so a pause or a stall lies at the start of the reading that follows it. There it is
cut off, and becomes a stretch without batches.
"""

from __future__ import annotations

import contextlib
import math
import statistics
from array import array
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dltui.protocol import events
from dltui.session.fold import MALFORMED
from dltui.session.history import History
from dltui.session.reading import Entry

Column = NDArray[np.float64]
Mask = NDArray[np.bool_]

SHORTEST_S = 0.3  # A young trial reports so often that single batches would show as spikes.
MOST_STRETCHES = 1_000_000  # Past this, over all ranks, short readings are joined.
ROUNDING_S = 0.001
_LEAST_PAUSE_S = 1.0
_LEAST_PAUSE_CALLS = 4  # A pause lasts as long as this many usual calls, so that a slow step is none.
_LONGEST_REPORT_S = 3.0
_REMEMBERED_READINGS = 15
_LEAST_STACKS = 40


class Stretch(NamedTuple):
    """Some of one loader's time, with what it delivered and how long it was waited for."""

    start: float
    end: float
    batches: float = 0
    samples: float = 0
    tokens: float = 0
    wait_s: float = 0


class Stretches:
    """The stretches of one loader on one rank. Between them it delivered nothing, and was not waited for."""

    def __init__(self, shortest_s: float) -> None:
        self._shortest_s = shortest_s
        self._values = array("d")
        self.last: Stretch | None = None

    def add(self, stretch: Stretch) -> None:
        last = self.last
        if last:
            stretch = stretch._replace(start=max(stretch.start, last.end))
        if stretch.end <= stretch.start:  # The amounts of a reading without a length still count.
            stretch = stretch._replace(end=stretch.start + ROUNDING_S)
        if last and self._can_join(last, stretch):
            stretch = Stretch(last.start, stretch.end, *(a + b for a, b in zip(last[2:], stretch[2:], strict=True)))
            del self._values[-len(stretch) :]
        self._values.extend(stretch)
        self.last = stretch

    def _can_join(self, last: Stretch, new: Stretch) -> bool:
        if new.start - last.end > ROUNDING_S or bool(last.batches) != bool(new.batches):
            return False
        return last.end - last.start < self._shortest_s

    def column(self, name: str) -> Column:
        return np.array(self._values[Stretch._fields.index(name) :: len(Stretch._fields)])

    def spread(self, amounts: Column, edges: Column) -> Column:
        """How much of these amounts, one for each stretch, falls into each row."""
        if self.last is None:
            return np.zeros(len(edges) - 1)
        moments = np.column_stack([self.column("start"), self.column("end")]).ravel()
        # The running total stands still between two stretches, and rises evenly within each.
        reached = np.repeat(np.cumsum(np.append(0.0, amounts)), 2)[1:-1]
        return np.diff(np.interp(edges, moments, reached))

    def misses(self, edges: Column) -> Mask:
        """Which rows they leave uncovered for the most part."""
        return self.spread(self.column("end") - self.column("start"), edges) < np.diff(edges) / 2

    def in_rows(self, name: str, edges: Column) -> Column:
        """That field's amount in each row. A row that touches an unknown amount is NaN."""
        amounts = self.column(name)
        lengths = self.column("end") - self.column("start")
        rows = self.spread(np.nan_to_num(amounts), edges)
        rows[self.spread(np.isnan(amounts) * lengths, edges) > ROUNDING_S / 2] = math.nan
        return rows


class LoaderReadings:
    """Turns the events of one loader on one rank into stretches."""

    def __init__(self, entry: Entry, shortest_s: float) -> None:
        self.entry = entry
        """Its latest trial."""
        self.batches = Stretches(shortest_s)
        self.waits = self.batches
        if not entry.trial.is_probed:  # Batches are counted through /proc, and waits through stacks.
            self.waits = Stretches(shortest_s)
        self._call_s: deque[float] = deque(maxlen=_REMEMBERED_READINGS)
        self._reading_s: deque[float] = deque(maxlen=_REMEMBERED_READINGS)
        self._tokens_per_sample = math.nan
        self._stacks = self._waiting_stacks = 0.0
        self._stacks_since: float | None = None

    def _pause_before(self, batches: int, seconds: float) -> float:
        """The seconds at a reading's start in which no batch came, if they are far more than usual.

        In a merged reading of a long session, nothing tells where they lie, unless they dwarf the rest.
        """
        if not self._call_s or seconds < _LEAST_PAUSE_S:
            return 0
        call_s = statistics.median(self._call_s)
        pause_s = seconds - batches * call_s
        is_long = pause_s >= max(_LEAST_PAUSE_S, _LEAST_PAUSE_CALLS * call_s)
        is_at_the_start = batches * call_s <= _LONGEST_REPORT_S + call_s or pause_s > 2 * max(self._reading_s)
        if is_long and is_at_the_start:
            return pause_s
        return 0

    def _add(self, reading: Stretch, longest_call_s: float, longest_silence_s: float) -> None:
        seconds, batches = reading.end - reading.start, int(reading.batches)
        if pause_s := min(self._pause_before(batches, seconds), longest_silence_s):
            waited_s = 0.0
            if longest_call_s > statistics.median(self._call_s):
                waited_s = min(longest_call_s, pause_s)
            self.batches.add(Stretch(reading.start, reading.start + pause_s, wait_s=waited_s))
            reading = reading._replace(start=reading.start + pause_s, wait_s=reading.wait_s - waited_s)
        self.batches.add(reading)
        if batches:
            self._call_s.append(seconds / batches)
            self._reading_s.append(seconds - pause_s)

    def take_calls(self, event: events.Calls, t: float) -> None:
        in_calls_ns, _, longest_ns, _, counts = event["latency"]
        since, wait_ns = float(event["since"]), float(event["wait_ns"])
        if self.entry.node.mode != "run":  # A profile leaves out only what dltui itself does.
            since = t - event["ns"] / 1e9
        samples = float(sum(part[0] for part in event["parts"]))
        reading = Stretch(since, t, float(sum(counts)), samples, samples * self._tokens_per_sample, wait_ns / 1e9)
        # Waits that gave no batch, as for an epoch's start, go with the longest call.
        longest_wait_s = (longest_ns + wait_ns - in_calls_ns) / 1e9
        longest_step_s = (event["ns"] - wait_ns) / 1e9
        if "steps" in event and event["steps"][2]:
            longest_step_s = event["steps"][2] / 1e9
        between_epochs_s = max(0.0, t - since - event["ns"] / 1e9)
        self._add(reading, longest_wait_s, longest_wait_s + longest_step_s + between_epochs_s)

    def take_batches(self, event: events.Batches, t: float) -> None:
        if event["count"]:
            reading = Stretch(float(event["since"]), t, batches=float(event["count"]))
            self._add(reading, longest_call_s=0, longest_silence_s=math.inf)

    def take_work(self, event: events.Work, t: float) -> None:
        counts = event.get("counts", {})
        if counts.get("weighed.token_samples"):
            self._tokens_per_sample = counts["weighed.tokens"] / counts["weighed.token_samples"]
        if self.waits is self.batches:
            return
        if self._stacks_since is None:
            self._stacks_since = t
            return
        self._stacks += counts.get("spied.stacks", 0)
        self._waiting_stacks += counts.get("spied.waiting", 0)
        if self._stacks >= _LEAST_STACKS:
            wait_s = (t - self._stacks_since) * self._waiting_stacks / self._stacks
            self.waits.add(Stretch(self._stacks_since, t, wait_s=wait_s))
            self._stacks = self._waiting_stacks = 0
            self._stacks_since = t

    def finish(self) -> None:
        """A stall or a pause that has not ended has no reading yet."""
        trial, node = self.entry.trial, self.entry.node
        stuck_since = trial.waiting_since or trial.stepping_since
        if stuck_since is None and trial.loop and trial.loop.unfinished:
            stuck_since = trial.last_call
        if stuck_since is None:
            return
        start, end = stuck_since, trial.ended or node.t
        if self.batches.last:
            start = self.batches.last.end
        wait_s = 0.0
        if trial.waiting_since is not None:
            wait_s = end - trial.waiting_since
        if end > start:
            self.batches.add(Stretch(start, end, wait_s=wait_s))


def _whose(entry: Entry) -> tuple[int, str, bool]:
    return id(entry.node), entry.trial.loader_key, entry.trial.is_probed


def readings_of(history: History) -> list[LoaderReadings]:
    """Read the logs once. Loaders without any reading are left out."""
    entries = history.session.entries()
    ranks = len({entry.trial.rank for entry in entries})
    longest_s = max((entry.node.t for entry in entries), default=0)
    shortest_s = max(SHORTEST_S, longest_s * ranks / MOST_STRETCHES)
    loaders = {_whose(entry): LoaderReadings(entry, shortest_s) for entry in entries}
    kinds = ["calls", "batches"]
    if any(entry.trial.tokens_per_s or not entry.trial.is_probed for entry in entries):
        kinds.append("work")
    for entry, t, event in history.unredacted(*kinds, with_lead_in=True):  # The lead-in shows what is usual.
        if entry is None:
            continue
        loader = loaders[_whose(entry)]
        with contextlib.suppress(*MALFORMED):  # The session's gaps name such a line.
            if event["type"] == "calls":
                loader.take_calls(event, t)
            elif event["type"] == "batches":
                loader.take_batches(event, t)
            elif event["type"] == "work":
                loader.take_work(event, t)
    for loader in loaders.values():
        loader.finish()
    return [loader for loader in loaders.values() if loader.batches.last or loader.waits.last]
