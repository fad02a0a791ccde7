"""Checking a LeRobot dataset, in this Python or in one that is borrowed for its libraries."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.resources import python_command, with_dltui
from dltui.trial.missing_packages import PROFILING_PACKAGES, advice, missing_among

Tell = Callable[[str], None]

_NEEDED_MODULES = ("numpy", "pyarrow", "av", "PIL")


def check_dataset(location: str, python: str | None, notice: Tell, progress: Tell) -> list[dict[str, Any]]:
    """Returns the dataset's problems, as they are written to JSON."""
    if python:
        return _check_with(python, location, notice, progress)
    missing = missing_among(_NEEDED_MODULES)
    if missing:
        raise UsageError(advice("checking a dataset", missing[0], missing))
    try:
        return _check_here(location, notice, progress)
    except ModuleNotFoundError as error:  # Only some datasets need the Hub's library.
        if error.name not in PROFILING_PACKAGES:
            raise
        raise UsageError(advice("checking this dataset", error.name)) from None


def _check_here(location: str, notice: Tell, progress: Tell) -> list[dict[str, Any]]:
    from dltui.datasets.lerobot.checking import problems_of
    from dltui.datasets.lerobot.fixes import KINDS
    from dltui.datasets.lerobot.opening import store_in_use
    from dltui.datasets.lerobot_names import hub_name
    from dltui.datasets.stores import LocalStore

    store = store_in_use(location)
    if isinstance(store, LocalStore) and hub_name(location):
        notice(f"Checking the copy in {store.name}")
    problems = []
    for problem in problems_of(store, progress):
        kind = KINDS[problem.kind]
        problems.append({"severity": kind.severity, **asdict(problem), "fix": problem.fix or kind.fix})
    return problems


def _check_with(python: str, location: str, notice: Tell, progress: Tell) -> list[dict[str, Any]]:
    """The other Python runs `main`. It answers on a pipe of its own, since its libraries may print."""
    reading, writing = os.pipe()
    with open(reading, "rb") as answers:
        with open(writing, "wb"), os_errors_as_usage(f"cannot run {python}"):
            process = subprocess.Popen(
                python_command(python, __name__, writing, location),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[writing],
                env=with_dltui(os.environ),
            )
        with process:
            try:
                for line in answers:
                    kind, content = json.loads(line)
                    if kind == "problems":
                        return content
                    if kind == "refusal":
                        raise UsageError(content)
                    if kind == "notice":
                        notice(content)
                    else:
                        progress(content)
            except BaseException:
                process.kill()
                raise
    raise UsageError(f"{python} ended with status {process.returncode} before it had checked the dataset")


def main() -> None:
    descriptor, location = int(sys.argv[1]), sys.argv[2]

    def answer(kind: str, content: object) -> None:
        print(json.dumps([kind, content]), file=answers, flush=True)

    # Ctrl-C reaches the command line too, which gives the exit status.
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError), open(descriptor, "w") as answers:
        try:
            problems = check_dataset(
                location, None, lambda text: answer("notice", text), lambda text: answer("progress", text)
            )
        except (UsageError, OSError) as error:
            answer("refusal", str(error))
        else:
            answer("problems", problems)
