"""A trial's measurements, as the quantities that causes are told apart by."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

from dltui.session.reading import Entry
from dltui.session.totals import StageTotals

_FULL = 0.85


def _cpus_in(ranges: object) -> set[int]:
    cpus: set[int] = set()
    for first, last in re.findall(r"(\d{1,4})(?:-(\d{1,4}))?", str(ranges)):
        cpus.update(range(int(first), int(last or first) + 1))
    return cpus


class Evidence:
    def __init__(self, entry: Entry, ranks: Sequence[Entry] = ()) -> None:
        self.ranks = ranks
        """The same loader on every rank, if there are several."""
        self.entry, self.trial, self.machine = entry, entry.trial, entry.node.machine
        self.now = entry.trial.ended or entry.node.t
        totals = self.totals = entry.trial.recent()
        self.wait = totals.wait_share or 0.0
        self.is_enough = (totals.seconds >= 0.75 and totals.calls >= 8) or (totals.seconds >= 5 and totals.calls >= 3)
        self.workers = int(self.number("workers", "num_workers"))
        self.loading = entry.trial.processes[1:] or entry.trial.processes
        """The rows of the processes that do the loading."""
        allowed = set().union(*(_cpus_in(row.get("affinity", "")) for row in self.loading))
        self.cores = min(entry.trial.cores or self.machine.cores, len(allowed) or self.machine.cores)
        self.cpu = totals.cpu_cores or 0.0
        self.machine_cpu = totals.usage.machine_cpu_s / totals.usage.seconds if totals.usage.seconds else 0.0

        # What the loading took, in nanoseconds over all workers.
        count = totals.count
        self.wall, self.delay, self.disk_bytes = count("fetch.wall"), count("fetch.delay"), count("fetch.disk")
        self.own_cpu, self.all_cpu = count("fetch.own_cpu"), count("fetch.cpu")
        if not self.wall and count("call.wall"):
            self._take_times_of_calls()
        elif not self.wall and entry.node.mode != "run":  # in a trial, all CPU time is the loading's
            self.wall, self.all_cpu = totals.wait_ns, self.cpu * totals.ns
            self.own_cpu = count("consumer.own_cpu") or self.all_cpu
            self.delay = min(count("consumer.delay"), self.wall)

    def _take_times_of_calls(self) -> None:
        """Without a DataLoader, the loading is what happens in the consumer's calls, and in its child processes."""
        totals, count, usage = self.totals, self.totals.count, self.totals.usage
        scale = totals.wait_ns / count("call.wall")
        children = max(0.0, usage.cpu_s - usage.consumer_cpu_s) / usage.seconds if usage.seconds else 0
        self.wall, self.delay = totals.wait_ns, min(count("call.delay") * scale, totals.wait_ns)
        self.own_cpu, self.all_cpu = count("call.own_cpu") * scale, count("call.cpu") * scale + children * totals.ns
        self.disk_bytes = count("call.disk")

    def number(self, *knobs: str) -> float:
        for knob in knobs:
            with contextlib.suppress(KeyError, TypeError, ValueError):
                return float(self.trial.knobs[knob])
        return 0

    def stage(self, name: str) -> StageTotals:
        return self.totals.stages.get(name) or StageTotals()

    @property
    def machine_is_full(self) -> bool:
        return self.machine_cpu >= 0.92 * self.machine.affinity

    @property
    def saturated(self) -> bool:
        """The workload fills its cores, or fills what other processes leave of them."""
        crowded = self.machine_is_full and (not self.wall or self.delay > 0.15 * self.wall)
        return self.cpu >= _FULL * self.cores or crowded

    @property
    def between_epochs_ns(self) -> float:
        """The consumer's waits that gave no item: in `iter()`, and in the call that finds an epoch at its end."""
        return self.totals.wait_ns - self.totals.latency.total

    @property
    def batch_s(self) -> float:
        """What one worker takes for one batch."""
        return self.wall / max(1, self.totals.count("fetch.batches") or self.totals.calls) / 1e9

    @property
    def worker_load(self) -> float:
        """The share of their time that workers spend fetching."""
        measured = self.workers and self.totals.count("fetch.wall") and self.totals.ns
        return min(1.0, self.wall / (self.workers * self.totals.ns)) if measured else 1.0

    @property
    def extra_threads(self) -> float:
        """The threads of the loading processes, beyond those that torch and the probe need."""
        usual = 4 if len(self.trial.processes) > 1 else 2
        return sum(max(0, float(row.get("threads") or 0) - usual) for row in self.loading)

    @property
    def helpers_share(self) -> float:
        """The part of the fetches' CPU time that went to other threads than the fetching one."""
        return max(0.0, 1 - self.own_cpu / self.all_cpu) if self.all_cpu else 0.0

    def gain(self, speed_up: float | None) -> float | None:
        """No fix gains more than the consumer waits."""
        limits = ([1 / (1 - self.wait)] if self.wait < 0.95 else []) + ([speed_up] if speed_up else [])
        return min(limits) - 1 if limits and min(limits) > 1.02 else None

    def gain_without(self, share: float) -> float | None:
        return self.gain(1 / (1 - share) if share < 0.95 else None)
