"""What every Python process of a watched job runs at its start. It imports nothing more until a loader library is."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from dltui.probe.patching import Patches


def _hook(install: Callable[[Any], None]) -> None:
    try:
        from dltui.probe.job import watcher

        if own := watcher():
            own.link.guarded(lambda: install(own))
    except Exception as error:
        with contextlib.suppress(Exception):
            print(f"dltui: this process is not watched: {error!r}", file=sys.stderr)


def start() -> None:
    imports = Patches()
    imports.when_imported("torch.utils.data.dataloader", lambda: _hook(lambda own: own.loaders.hook()))
    imports.when_imported("spdl.pipeline", lambda: _hook(lambda own: own.hook_pipelines()))
