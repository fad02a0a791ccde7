"""Gathering what the probes and /proc tell of a job's surroundings, and logging what the surveyor makes of it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import psutil

from dltui.engine.recording.recorder import Recorder
from dltui.engine.surroundings.subject import Commission, Round, Subject, start_time
from dltui.engine.system import procfs
from dltui.engine.system.sampler import Sampler, TreeUsage
from dltui.model.resources import python_command
from dltui.model.secrets import HIDDEN
from dltui.model.waiting import in_thread
from dltui.protocol.records import Samples
from dltui.protocol.surroundings import Around, Sightings
from dltui.protocol.wire import encode
from dltui.session.store import home

# Rounds come ever more seldom, so a week has about 30.
_FIRST_PAUSE_S = 0.9
_LATER_BY = 1.5
_LAST_ROUND_PATIENCE_S = 2.5
_COLLECTING_S = 0.1
_MOST_IMPORTS = 5000
_MOST_FILES_IN_A_ROUND = 200
_MOST_PROCESSES_IN_A_ROUND = 4
_MOST_KNOWN_PROCESSES = 64


def commission_for(recorder: Recorder, command: list[str], own_folders: list[Path]) -> Commission:
    node = recorder.node
    return Commission(
        started=start_time(node.attached) if node.attached else node.started,
        command=command if node.mode == "run" else [],  # A profile's is dltui's own, and may name its outputs.
        folder=procfs.link(f"/proc/{node.attached or 'self'}/cwd"),
        key_file=str(home() / f"comparing-{os.getuid()}.key"),
        own_folders=list(map(str, own_folders)),
        is_profile=node.mode != "run",
        attached=node.attached,
        has_secrets=HIDDEN in node.command,
    )


def _end(surveyor: subprocess.Popen[bytes]) -> None:
    """Its git, which may hang too, ends with it."""
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(surveyor.pid).children():
            child.kill()
    surveyor.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):
        surveyor.wait(_COLLECTING_S)


def _rank_of(usage: TreeUsage) -> int:
    return min((ingest.trial.rank for ingest in usage.ingests), default=0)


class SurroundingsWatch:
    """One process stands for its machine: that of the lowest rank, so that equal runs choose the same."""

    def __init__(self, recorder: Recorder, sampler: Sampler, commission: Commission) -> None:
        self._recorder = recorder
        self._sampler = sampler
        self._commission = commission
        self._news = Round()
        self._processes: dict[int, Subject] = {}
        self._subject: Subject | None = None
        self._rank = 0
        self._began = self._due = 0.0
        self._surveyor: subprocess.Popen[bytes] | None = None
        self._round: asyncio.Future[None] | None = None
        self._logged: dict[str, object] = {}
        self._is_over = False

    def _process(self, pid: int) -> Subject:
        found = self._processes.get(pid) or Subject.of(pid)
        if len(self._processes) < _MOST_KNOWN_PROCESSES:
            self._processes[pid] = found
        return found

    def take(self, record: Sightings | Samples) -> None:
        news = self._news
        if record["type"] == "samples":
            # The surveyor cuts an address short, and what is then left of a secret could no longer be recognised.
            news.named += [self._recorder.redact(path) for _, _, path in record["slowest"] if path]
            del news.named[:-_MOST_FILES_IN_A_ROUND]
            return
        news.opened += record["opened"]
        del news.opened[:-_MOST_FILES_IN_A_ROUND]
        imports = news.imports
        if "python" in record:
            process = self._process(record["pid"])
            process.python, process.later_environment = record["python"], record.get("environment")
            if process is self._subject:
                news.subject = process
            if self._recorder.node.attached is None:  # A probe that comes late cannot tell what came early.
                imports = news.early_imports
        if len(imports) < _MOST_IMPORTS:
            imports.update((each["file"], each) for each in record["imports"])

    def tick(self) -> None:
        lowest = min(self._sampler.trees, key=_rank_of, default=None)
        if lowest is None or self._is_over:
            return
        now = self._recorder.now()
        if self._subject is None and self._commission.is_profile and lowest.root not in self._processes:
            return  # The trial is still building its source.
        if self._subject is None or _rank_of(lowest) < self._rank:
            self._subject = self._news.subject = self._process(lowest.root)
            self._rank = _rank_of(lowest)
            self._began = self._began or now
        if now >= self._due and (self._round is None or self._round.done()):
            self._due = now + max(_FIRST_PAUSE_S, (now - self._began) * (_LATER_BY - 1))
            self._news.pids = [process.pid for process in lowest.tree()[:_MOST_PROCESSES_IN_A_ROUND]]
            self._begin_round()

    def _begin_round(self) -> asyncio.Future[None]:
        news, self._news = self._news, Round()
        news.t = self._recorder.now() - self._began
        if (gpus := self._sampler.gpus.models()) is not None:
            self._log({"gpus": gpus})
        line, loop = encode(asdict(news)), asyncio.get_running_loop()
        asking = in_thread(lambda: self._ask(line, lambda parts: loop.call_soon_threadsafe(self._log, parts)))
        self._round = asyncio.wrap_future(asking)
        return self._round

    def _ask(self, line: bytes, on_answer: Callable[[Around], object]) -> None:
        """It runs on a thread. If the surveyor fails, what it has not told stays unknown."""
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if self._surveyor is None:
                self._surveyor = subprocess.Popen(
                    python_command(sys.executable, "dltui.engine.surroundings.surveyor"),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    cwd="/",
                    start_new_session=True,
                )
                line = encode(asdict(self._commission)) + line
            assert self._surveyor.stdin and self._surveyor.stdout
            self._surveyor.stdin.write(line)
            self._surveyor.stdin.flush()
            while answer := self._surveyor.stdout.readline().strip():
                on_answer(json.loads(answer))

    def _log(self, parts: Around) -> None:
        changed: dict[str, Any] = {name: part for name, part in parts.items() if self._logged.get(name) != part}
        if changed and not self._is_over:
            self._logged |= changed
            self._recorder.record({"type": "surroundings", "parts": cast(Around, changed)})

    async def _last_round(self) -> None:
        if self._round:
            await self._round
        self._news.is_last = True
        await self._begin_round()

    async def finish(self) -> None:
        """Before the log is closed. Storage that hangs is not waited for."""
        if self._subject is None and self._processes:  # The job has ended before the first tick.
            self._subject = self._news.subject = next(iter(self._processes.values()))
            self._began = self._recorder.now()
        if self._subject:
            self._due = float("inf")
            await asyncio.wait([asyncio.ensure_future(self._last_round())], timeout=_LAST_ROUND_PATIENCE_S)
        self._is_over = True
        if self._surveyor and self._surveyor.poll() is None:
            _end(self._surveyor)
