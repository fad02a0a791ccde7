"""The newest state of one machine of a large job, without its charts.

A viewer of many machines has no time to fold each one's log from its last checkpoint on, and no room for all of their
charts. So each engine saves this small state every few seconds. Like a checkpoint, it is only a cache.
"""

from __future__ import annotations

import contextlib
import copy
import json
import os
from dataclasses import replace
from pathlib import Path

from dltui.model.secrets import Redactor
from dltui.protocol.events import CONSUMER
from dltui.session import checkpoints
from dltui.session.state import Node
from dltui.session.store import beside

MOST_CHARTED = 16
"""Up to this many ranks, a viewer keeps the charts of all of them, and adds them up."""
EVERY_S = 4
_KEPT = 2  # On NFS the newest may show before the lines that it stands for.


def _folder(log: Path, source: Path) -> Path:
    """`source` is the event log, or the recent part, in which the state's offset lies."""
    return beside(log, "checkpoints", "") / source.stem


def is_worth_saving(node: Node, machines: int) -> bool:
    world_size = max((trial.traits.get("world_size") or 1 for trial in node.trials), default=1)
    return machines > 1 and max(world_size, machines * len(node.ranks)) > MOST_CHARTED


def drop_charts(node: Node) -> None:
    """The consumers' lanes stay, as the screen shows those of all ranks together."""
    node.charts, node.has_charts = {}, False
    node.lanes = {key: {CONSUMER: lanes[CONSUMER]} for key, lanes in node.lanes.items() if CONSUMER in lanes}
    for trial in node.trials:
        trial.order_points = []


def take_charts(node: Node, whole: Node) -> None:
    """`whole` is the state of the same lines, with its charts."""
    node.charts, node.lanes = whole.charts, whole.lanes
    node.has_charts = True
    for trial, its in zip(node.trials, whole.trials, strict=False):
        trial.order_points = its.order_points


def freeze(node: Node) -> str:
    small = replace(node, trials=list(map(copy.copy, node.trials)))
    drop_charts(small)
    return checkpoints.freeze(small)


def load(log: Path, source: Path, until: float, redact: Redactor) -> checkpoints.Checkpoint | None:
    return checkpoints.load_from(_folder(log, source), source, until, redact)


class LatestStates:
    """Those that one engine has saved."""

    def __init__(self, log: Path, redact: Redactor) -> None:
        self._log, self._redact = log, redact
        self._saved: list[Path] = []

    def save(self, source: Path, offset: int, number: int, frozen: str, room: int) -> None:
        """`source` must have been written as far as `offset`. All that are kept must fit in `room`."""
        state, folder = self._redact.everything_in(json.loads(frozen)), _folder(self._log, source)
        with contextlib.suppress(OSError):
            data = checkpoints.packed(source, offset, number, state)
            if _KEPT * len(data) > room:
                return
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            if (path := checkpoints.write(folder, offset, state["t"], data)) not in self._saved:
                self._saved.append(path)
        while len(self._saved) > _KEPT:
            oldest = self._saved.pop(0)
            with contextlib.suppress(OSError):
                oldest.unlink()
                os.rmdir(oldest.parent)  # It goes only once it is empty.
