"""What the user is told of the hook, without which a job on a Python before 3.14 cannot be entered."""

from __future__ import annotations

import shlex

OFFER = "Run that now? It puts two small files into the job's environment, and helps from the next run on."


def how_to_install(python: str) -> str:
    return f"`dltui hook install --python {shlex.quote(python)}` lets dltui into the jobs that start after it"


def installed_in(folder: object) -> str:
    return f"The hook is installed in {folder}. dltui can go inside the jobs that start from now on."
