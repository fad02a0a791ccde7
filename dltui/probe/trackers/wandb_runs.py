"""Weights & Biases. The figures join the row that the job is writing, so its step is never moved."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.trackers.feed import Feed
from dltui.protocol.commands import TrackerFigures


def _is_open(run: object) -> bool:
    return run is not None and not attributes(run).get("_is_finished")


class WandbRuns:
    def __init__(self) -> None:
        self._runs: list[weakref.ref[Any]] = []
        os.register_at_fork(after_in_child=self._runs.clear)

    def add(self, run: object) -> None:
        self._runs[:] = [*(each for each in self._runs if _is_open(each())), weakref.ref(run)]

    def _newest(self) -> Any:
        return next(filter(_is_open, (each() for each in self._runs[::-1])), None)

    def has_open_run(self) -> bool:
        return self._newest() is not None

    def log(self, figures: TrackerFigures) -> None:
        if (run := self._newest()) is not None:
            run.log(dict(figures["values"]), commit=False)


_runs = WandbRuns()
_feed = Feed(_runs)


@transparent
def _init(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    run = original(*args, **kwargs)
    _feed.note(lambda: _runs.add(run))
    return run


def install(module: str) -> None:
    wandb, patches = sys.modules[module], Patches()
    original = wandb.init
    patches.wrap(wandb, "init", _init)
    home = sys.modules.get(original.__module__)
    if attributes(home).get("init") is original:  # pickle looks for the function there.
        patches.set(home, "init", wandb.init)
