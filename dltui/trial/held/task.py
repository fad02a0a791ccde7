"""What a held command's processes are to run. Each imports this as it starts."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable
from typing import Any

from dltui.probe.safety.importing import import_apart_from_project
from dltui.protocol.holding import EXAMINE_VARIABLE, Task


@functools.cache
def given_task() -> Task | None:
    """It is None in a command that is profiled."""
    if not (path := os.environ.get(EXAMINE_VARIABLE)):
        return None
    with open(path, "rb") as file:
        return json.load(file)


def function_at(reference: str) -> Callable[..., Any]:
    module, _, name = reference.partition(":")
    return getattr(import_apart_from_project(module), name)


def run_at_start() -> None:
    if (task := given_task()) and task["at_start"]:
        function_at(task["at_start"])(task["arguments"])
