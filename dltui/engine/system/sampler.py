"""Sampling what a consumer and its workers use."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from dltui.engine.recording.ingest import TrialIngest
from dltui.engine.recording.recorder import Recorder
from dltui.engine.system import processes, procfs, withheld
from dltui.engine.system.gpus import GpuReader
from dltui.engine.system.job_secrets import learn_from
from dltui.engine.system.machine import MachineReader
from dltui.engine.system.memory import Memory, memory_of
from dltui.engine.system.procfs import Stat
from dltui.protocol.events import CONSUMER, Levels, ProcessRow, System, Usage

# Reading memory maps is slow, so it gets this share of one core. A new trial gets more, so that a leak shows soon.
_SWEEP_SHARE = 0.004
_EARLY_SWEEP_SHARE = 0.05
_EARLY_S = 12
_ROWS_EVERY_S = 1.9
_EARLY_ROWS_EVERY_S = 0.4
# A calm session's memory is swept this seldom, unless a cheaper figure moves by this share.
_CALM_SWEEP_S = 20
_MOVED_BY = 0.02
_ALLOCATED_FOR_S = 600  # By then there have been enough sweeps.
_FRUGAL_SHARE = 0.002
_ACTIVE_S = 1.0
_MOSTLY = 0.75
_MOST_PIDS = 1024


def _total_cpu_s(tree: dict[int, Stat]) -> float:
    return sum(process.cpu_s + process.reaped_cpu_s for process in tree.values())


def _cpu_s_since(earlier: dict[int, Stat], process: Stat) -> float:
    if process.pid in earlier:
        return process.cpu_s - earlier[process.pid].cpu_s
    return process.cpu_s


def _state_of_sleeper(row: ProcessRow, has_work: bool) -> str:
    if not has_work:
        return "idle"
    if (row.get("cpu") or 0) > _MOSTLY:  # It was only seen at a brief pause.
        return "running"
    return "blocked"


class TreeUsage:
    """One process tree, and the trials that run in it."""

    def __init__(self, sampler: Sampler, root: int) -> None:
        self.root = root
        self.ingests: list[TrialIngest] = []
        self.memory: int | None = None
        self.cores_now = 0.0
        self.gpus: Callable[[], float | None] = lambda: None
        """Gives the utilisation of the root's GPUs."""
        self._pids_seen: dict[int, None] = {}
        self._sampler = sampler
        self._private: dict[int, int] = {}
        self._swept: Levels = {}
        self._sweep: asyncio.Task[None] | None = None
        self._began = self._since = self._rows_at = sampler.recorder.now()
        self._sweep_due, self._allocated = 0.0, 0
        self._last_sweep = 0.0, 0
        self._last_tree = self._tree_at_rows = self._tree_by_pid()
        self._machine = sampler.machine_times

    def tree(self) -> list[Stat]:
        return self._sampler.table.tree(self.root, without=(usage.root for usage in self._sampler.trees))

    def _tree_by_pid(self) -> dict[int, Stat]:
        return {process.pid: process for process in self.tree()}

    def ended_pids(self) -> list[int]:
        """The tree's latest processes that have ended, and whose numbers no other process has got since."""
        return [pid for pid in self._pids_seen if not processes.is_alive(pid)]

    def _is_early(self, now: float) -> bool:
        return now - self._began < _EARLY_S

    def read(self, counted: bool = True) -> None:
        now = self._sampler.recorder.now()
        tree = self._tree_by_pid()
        machine = self._sampler.machine_times
        self._pids_seen = dict.fromkeys([*self._pids_seen, *tree][-_MOST_PIDS:])
        if self.root not in tree:
            return
        cpu_s = round(max(0, _total_cpu_s(tree) - _total_cpu_s(self._last_tree)), 3)
        if now - self._since > 0.2:
            self.cores_now = cpu_s / (now - self._since)
        levels, self._swept = self._swept, {}
        rows = self._rows_if_due(tree, now)
        if rows:
            self._add_levels(levels, rows, now)
        for ingest in filter(self._is_active, self.ingests):
            usage: Usage = {
                "type": "usage",
                "since": self._since,
                "cpu_s": cpu_s,
                "consumer_cpu_s": round(_cpu_s_since(self._last_tree, tree[self.root]), 3),
                "machine_cpu_s": round(machine.busy_s - self._machine.busy_s, 3),
                "stolen_s": round(machine.stolen_s - self._machine.stolen_s, 3),
                "throttled_s": round(machine.throttled_s - self._machine.throttled_s, 3),
                "memory": self.memory,
                "counted": counted and ingest.trial.status == "measuring",
                "levels": levels,
            }
            if rows:
                usage["processes"] = self._rows_of(ingest, rows)
            if (busy := self.gpus()) is not None:
                usage["gpu_busy"] = busy
            ingest.record(usage, now)
        self._since = now
        self._last_tree = tree
        self._machine = machine
        if self._is_sweep_due(now):
            self.sweep_memory()

    def _rows_if_due(self, tree: dict[int, Stat], now: float) -> dict[int, ProcessRow]:
        every_s = _EARLY_ROWS_EVERY_S if self._is_early(now) else _ROWS_EVERY_S
        if now - self._rows_at < every_s:
            return {}
        rows = {pid: self._row(process, now) for pid, process in tree.items()}
        self._rows_at, self._tree_at_rows = now, tree
        return rows

    def _add_levels(self, levels: Levels, rows: dict[int, ProcessRow], now: float) -> None:
        if files := [row["files"] for row in rows.values() if "files" in row]:
            levels["files"] = max(files)
        allocated = {pid: procfs.resident(pid).anonymous for pid in rows}
        self._allocated = sum(allocated.values())
        if self._allocated and (now - self._began < _ALLOCATED_FOR_S or self.memory is None):
            levels["allocated"] = self._allocated
            levels["consumer_allocated"] = allocated[self.root]
        if shm := self._sampler.machine.shared_memory():
            levels["shm"], _ = shm

    def _is_sweep_due(self, now: float) -> bool:
        swept_at, allocated_then = self._last_sweep
        is_as_it_was = abs(self._allocated - allocated_then) < _MOVED_BY * allocated_then
        can_wait = is_as_it_was and now - swept_at < _CALM_SWEEP_S and self._sampler.recorder.node.is_calm
        return now >= self._sweep_due and not can_wait

    def _is_active(self, ingest: TrialIngest) -> bool:
        """While one loader of a process runs, its others (validation, say) are not charged."""
        latest = max(each.trial.last_call or 0 for each in self.ingests)
        return not ingest.trial.is_over and (ingest.trial.last_call or latest) >= latest - _ACTIVE_S

    def _row(self, process: Stat, now: float) -> ProcessRow:
        row = processes.describe(process)
        row["cpu"] = round(_cpu_s_since(self._tree_at_rows, process) / (now - self._rows_at), 3)
        if process.pid in self._private:
            row["private"] = self._private[process.pid]
        return row

    def _rows_of(self, ingest: TrialIngest, rows: dict[int, ProcessRow]) -> list[ProcessRow]:
        ingest.workers = {pid: worker for pid, worker in ingest.workers.items() if pid in rows}
        shown: list[ProcessRow] = [{"name": CONSUMER, **rows[self.root]}]
        for worker in sorted(ingest.workers.values(), key=lambda worker: worker["id"]):
            row: ProcessRow = {"name": f"worker {worker['id']}", **rows[worker["pid"]]}
            if worker["batches"] is not None:
                row["batches"] = worker["batches"]
            if row.get("state") == "waiting" and worker["busy"] is not None:
                row["state"] = _state_of_sleeper(row, has_work=worker["busy"])
            if worker["allocated"] is not None and "private" in row:
                row["copied"] = max(0, row["private"] - max(0, worker["allocated"]))
            shown.append(row)
        return shown

    def sweep_memory(self) -> asyncio.Task[None]:
        if self._sweep is None or self._sweep.done():
            self._sweep = asyncio.ensure_future(self._read_memory())
        return self._sweep

    async def _read_memory(self) -> None:
        pids = {process.pid for process in self.tree()}

        def timed() -> tuple[Memory | None, float]:
            began = time.thread_time()
            return memory_of(pids), time.thread_time() - began

        found, cost_s = await asyncio.to_thread(timed)
        now = self._sampler.recorder.now()
        share = _EARLY_SWEEP_SHARE if self._is_early(now) and not self._sampler.is_frugal else _SWEEP_SHARE
        self._sweep_due = now + cost_s / share * len(self._sampler.trees)
        self._sampler.table.refresh()
        # A fork or an exit in mid-sweep moves shared pages between processes, and would be counted twice.
        is_steady = self.memory is None or {each.pid for each in self.tree()} == pids
        if found and self.root in found.private and is_steady:
            self.memory, self._private = found
            self._last_sweep = now, self._allocated
            self._swept = {"memory": self.memory, "consumer_private": self._private[self.root]}
        elif not self._sampler.is_frugal:
            self._sweep_due = now + cost_s / _EARLY_SWEEP_SHARE


class Sampler:
    def __init__(self, recorder: Recorder, machine: MachineReader, is_frugal: bool = False) -> None:
        """A frugal one reads a large job less often, and so keeps to a small share of one core."""
        self.is_frugal, self._due = is_frugal, 0.0
        self.recorder = recorder
        self.machine = machine
        self.table = processes.ProcessTable()
        self.trees: list[TreeUsage] = []
        self.gpus = GpuReader()
        self._system_at = 0.0
        self._has_watched = self._has_told_of_gpus = False
        self.refresh()

    def refresh(self) -> None:
        self.table.refresh()
        self.machine_times = self.machine.times()

    def watch(self, root: int) -> TreeUsage:
        self.refresh()
        learn_from(self.recorder.redact, [root])  # a wrapper or a launcher may have given it secrets of its own
        self.machine.follow_into_container(root)
        if not self._has_watched:
            for line in withheld.how_to_get(self.machine.machine.withheld):
                self.recorder.notice(line)
        self._has_watched = True
        self.trees.append(TreeUsage(self, root))
        return self.trees[-1]

    def tick(self) -> None:
        now, began = self.recorder.now(), time.thread_time()
        if now < self._due:
            return
        self._read()
        if self.is_frugal:
            self._due = now + (time.thread_time() - began) / _FRUGAL_SHARE

    def _read(self) -> None:
        self.refresh()
        now = self.recorder.now()
        self.machine.workload_memory = sum(usage.memory or 0 for usage in self.trees)
        if now - self._system_at >= 0.9 or not self._system_at:
            system: System = {
                "type": "system",
                "since": self._system_at,
                "available": self.machine.available(),
                "gpus": self.gpus.readings(),
            }
            if shm := self.machine.shared_memory():
                system["shm_used"], system["shm_size"] = shm
            self.recorder.record(system, now)
            self._system_at = now
            if self.gpus.hides_pids and not self._has_told_of_gpus:
                self._has_told_of_gpus = True
                self.recorder.notice(withheld.GPU_PIDS)
        for usage in self.trees:
            usage.read()
