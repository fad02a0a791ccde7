"""Sampling what a consumer and its workers use."""

from __future__ import annotations

import asyncio
import time
from typing import Any

import psutil

from dltui.engine import processes
from dltui.engine.feed import Feed
from dltui.engine.gpus import GpuReader
from dltui.engine.machine import MachineReader
from dltui.engine.recorder import Recorder

# The share of one core for reading memory maps, which is slow. A young trial gets more, to show a leak soon.
_SWEEP_SHARE, _EARLY_SWEEP_SHARE, _EARLY_S = 0.004, 0.05, 12
_ROWS_EVERY_S = 1.9
_ACTIVE_S = 1.0


class UsageMeter:
    """One process tree, and the trials that run in it."""

    def __init__(self, sampler: Sampler, root: int, sharing: int | None = None) -> None:
        """`sharing` is the process that the root was forked from: it holds its part of their shared pages."""
        self.root = root
        self.feeds: list[Feed] = []
        self.memory: int | None = None
        self.cores_now = 0.0
        self._sampler = sampler
        self._sharing = sharing
        self._private: dict[int, int] = {}
        self._swept: dict[str, int] = {}
        self._sweep: asyncio.Task[None] | None = None
        self._began = self._since = self._rows_at = sampler.recorder.now()
        self._sweep_due = 0.0
        self._cpu = self._rows_cpu = processes.cpu_seconds(self.tree())
        self._machine = sampler.machine_times

    def tree(self) -> list[psutil.Process]:
        return self._sampler.table.tree(self.root, without=(meter.root for meter in self._sampler.meters))

    def read(self, counted: bool = True) -> None:
        now, tree = self._sampler.recorder.now(), self.tree()
        cpu, machine = processes.cpu_seconds(tree), self._sampler.machine_times
        if self.root not in cpu:
            return
        event: dict[str, Any] = {
            "since": self._since,
            "cpu_s": round(max(0, sum(map(sum, cpu.values())) - sum(map(sum, self._cpu.values()))), 3),
            "consumer_cpu_s": round(cpu[self.root][0] - self._cpu.get(self.root, (0,))[0], 3),
            **{name: round(total - self._machine[name], 3) for name, total in machine.items()},
            "memory": self.memory,
        }
        if now - self._since > 0.2:
            self.cores_now = event["cpu_s"] / (now - self._since)
        levels, self._swept = self._swept, {}
        rows = None
        if now - self._rows_at >= (_ROWS_EVERY_S if now - self._began > _EARLY_S else 0.4):
            rows = {process.pid: self._row(process, cpu, now) for process in tree}
            self._rows_at, self._rows_cpu = now, cpu
            levels["files"] = max(row.get("files", 0) for row in rows.values())
            levels["shm"] = self._sampler.machine.shared_memory().get("shm_used", 0)
        for feed in self.feeds:
            if self._is_active(feed):
                shown = {} if rows is None else {"processes": self._rows_of(feed, rows)}
                measuring = counted and feed.trial.status == "measuring"
                feed.record("usage", now, **event, **shown, counted=measuring, levels=levels)
        self._since, self._cpu, self._machine = now, cpu, machine
        if now >= self._sweep_due:
            self.sweep_memory()

    def _is_active(self, feed: Feed) -> bool:
        """While one loader of a process runs, its others (validation, say) are not charged."""
        latest = max(each.trial.last_call or 0 for each in self.feeds)
        return not feed.trial.is_over and (feed.trial.last_call or latest) >= latest - _ACTIVE_S

    def _row(self, process: psutil.Process, cpu: dict[int, tuple[float, float]], now: float) -> dict[str, Any]:
        row, pid = processes.describe(process), process.pid
        if pid in cpu:
            row["cpu"] = round((cpu[pid][0] - self._rows_cpu.get(pid, (0,))[0]) / (now - self._rows_at), 3)
        return row | ({"private": self._private[pid]} if pid in self._private else {})

    def _rows_of(self, feed: Feed, rows: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
        feed.workers = {pid: word for pid, word in feed.workers.items() if pid in rows}
        shown = [{"name": "consumer", **rows[self.root]}]
        for pid, word in sorted(feed.workers.items(), key=lambda entry: entry[1]["id"]):
            row = {"name": f"worker {word['id']}", **rows[pid], "batches": word["batches"]}
            if row.get("state") == "waiting":
                row["state"] = "blocked" if word["busy"] else "idle"
            if "allocated" in word and "private" in row:
                row["copied"] = max(0, row["private"] - max(0, word["allocated"]))
            shown.append(row)
        return shown

    def sweep_memory(self) -> asyncio.Task[None]:
        if self._sweep is None or self._sweep.done():
            self._sweep = asyncio.ensure_future(self._read_memory())
        return self._sweep

    async def _read_memory(self) -> None:
        table, tree = self._sampler.table, self.tree()
        sharing = table.get(self._sharing) if self._sharing else None

        def timed() -> tuple[dict[int, tuple[int, int]], int, float]:
            began = time.thread_time()
            return (
                processes.memory_of(tree),
                processes.lent_bytes(sharing) if sharing else 0,
                time.thread_time() - began,
            )

        found, lent, cost_s = await asyncio.to_thread(timed)
        now = self._sampler.recorder.now()
        share = _EARLY_SWEEP_SHARE if now - self._began < _EARLY_S else _SWEEP_SHARE
        self._sweep_due = now + cost_s / share * len(self._sampler.meters)
        table.refresh()
        # A fork or an exit in mid-sweep moves shared pages between processes, and would be counted twice.
        if self.root in found and (self.memory is None or {each.pid for each in self.tree()} == {p.pid for p in tree}):
            self.memory = lent + sum(proportional for proportional, _ in found.values())
            self._private = {pid: private for pid, (_, private) in found.items()}
            self._swept = {"memory": self.memory, "consumer_private": self._private[self.root]}
        else:
            self._sweep_due = now + cost_s / _EARLY_SWEEP_SHARE


class Sampler:
    def __init__(self, recorder: Recorder, machine: MachineReader) -> None:
        self.recorder = recorder
        self.machine = machine
        self.table = processes.ProcessTable()
        self.meters: list[UsageMeter] = []
        self._gpus = GpuReader()
        self._system_at = 0.0
        self.refresh()

    def refresh(self) -> None:
        self.table.refresh()
        self.machine_times = self.machine.times()

    def watch(self, root: int, sharing: int | None = None) -> UsageMeter:
        self.refresh()
        self.meters.append(UsageMeter(self, root, sharing))
        return self.meters[-1]

    def tick(self) -> None:
        self.refresh()
        now = self.recorder.now()
        if now - self._system_at >= 0.9 or not self._system_at:
            reading = {"available": self.machine.available(), **self.machine.shared_memory()}
            self.recorder.record("system", now, since=self._system_at, **reading, gpus=self._gpus.readings())
            self._system_at = now
        for meter in self.meters:
            meter.read()
