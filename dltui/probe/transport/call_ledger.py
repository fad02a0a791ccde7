"""The consumer's calls: cheap to note, and summed up later."""

from __future__ import annotations

from collections.abc import Callable
from operator import sub

from dltui.model.histogram import Histogram
from dltui.protocol.records import Calls

# Single calls are kept up to this allowance; past it only their counts and histogram are.
KEPT_CALLS_BURST = 100_000
KEPT_CALLS_PER_S = 2_000
_PARTS = 8
_WORTH_SETTLING = 3000
_STEPS_PER_SETTLE, _STEP_COARSENESS = 64, 4
_FINE_PARTS_NS = 3 * 10**9


class CallLedger:
    """Accounts for the consumer's time. Hold the reporter's lock for everything but `buffer.extend`."""

    def __init__(self) -> None:
        self.buffer: list[int] = []
        """Start, end and samples of each call. It is flat, as a tuple for each would set off the garbage collector."""
        self.count = 0
        self.on_settle: Callable[[list[int], list[int], int | None, float], None] | None = None
        """It gets the calls' starts and ends, when the step before them began, and the time in them."""
        self._cursor: int | None = None
        self._allowance = float(KEPT_CALLS_BURST)
        self._elapsed_ns = self._waited_before_ns = 0
        self._step_began: int | None = None
        self._open_window()

    def _open_window(self) -> None:
        self._latency, self._steps = Histogram(), Histogram()
        self._since: int | None = None
        self._ns = self._wait_ns = self._unassigned_ns = 0
        self._parts: list[list[int]] = []
        self._kept: list[tuple[int, list[int], list[int], list[int]]] = []

    @property
    def last_end(self) -> int | None:
        """When the last call returned, or the account was last resumed."""
        ends = self.buffer[-2:-1]
        return ends[0] if ends else self._cursor

    def waited_so_far(self) -> int:
        if len(self.buffer) > _WORTH_SETTLING:
            self.settle()
        calls = self.buffer[:]
        return self._waited_before_ns + self._wait_ns + sum(calls[1::3]) - sum(calls[::3])

    def resume(self, now: int) -> None:
        """Leave the time since the last call out of the account."""
        self.settle()
        self._cursor, self._step_began = now, None

    def waited(self, start: int, end: int) -> None:
        """The consumer was blocked in something that gave no item: `iter()`, or the end of an epoch."""
        self.settle()
        self._wait_ns += end - start
        self._step_began = None
        self._unassigned_ns += self._advance(start, end)

    def _advance(self, start: int, end: int) -> int:
        since = start if self._cursor is None else self._cursor
        passed = max(0, end - since)
        if self._since is None:
            self._since = since
        self._cursor = since + passed
        self._ns += passed
        self._elapsed_ns += passed
        self._allowance = min(KEPT_CALLS_BURST, self._allowance + passed * KEPT_CALLS_PER_S / 1e9)
        return passed

    def settle(self) -> None:
        """Move the buffer into the open window."""
        taken = len(self.buffer) // 3 * 3
        if not taken:
            return
        starts, ends, samples = (self.buffer[offset:taken:3] for offset in range(3))
        del self.buffer[:taken]
        durations = list(map(sub, ends, starts))
        latency = Histogram.of(durations)
        self._latency.merge(latency)
        self._wait_ns += latency.total
        if self.on_settle:
            self.on_settle(starts, ends, self._step_began, latency.total)
        self._note_steps(starts, ends)

        # Even a very short trial needs several parts for its interval.
        size = -(-len(ends) // (_PARTS if self._elapsed_ns < _FINE_PARTS_NS else 1))
        for first in range(0, len(ends), size):
            passed = self._advance(starts[first], ends[min(first + size, len(ends)) - 1])
            self._parts.append([sum(samples[first : first + size]), passed + self._unassigned_ns])
            self._unassigned_ns = 0

        keep = min(len(ends), int(self._allowance))
        if keep:
            self._allowance -= keep
            self._kept.append((self.count, starts[:keep], durations[:keep], samples[:keep]))
        self.count += len(ends)

    def _note_steps(self, starts: list[int], ends: list[int]) -> None:
        steps = list(map(sub, starts[1:_STEPS_PER_SETTLE], ends))
        if self._step_began is not None:
            steps.append(starts[0] - self._step_began)
        self._step_began = ends[-1]
        self._steps.merge(Histogram.of([ns for ns in steps if ns >= 0], _STEP_COARSENESS))

    def take(self, warmup: bool, final: bool = False) -> Calls | None:
        """Close the window. One without calls stays open, unless nothing more will come."""
        self.settle()
        if self._since is None or not (self._parts or final):
            return None
        parts = [*self._parts, [0, self._unassigned_ns]] if self._unassigned_ns else self._parts
        size = max(1, -(-len(parts) // (_PARTS if self._elapsed_ns < 2 * _FINE_PARTS_NS else 1)))
        groups = (parts[first : first + size] for first in range(0, len(parts), size))
        record: Calls = {
            "type": "calls",
            "warmup": warmup,
            "since": self._since,
            "until": self._cursor or self._since,
            "ns": self._ns,
            "wait_ns": self._wait_ns,
            "latency": self._latency.pack(),
            "parts": [[sum(column) for column in zip(*group, strict=True)] for group in groups],
            "steps": self._steps.pack(),
            "kept": self._kept,
        }
        self._waited_before_ns += self._wait_ns
        self._open_window()
        return record
