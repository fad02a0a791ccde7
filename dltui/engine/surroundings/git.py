"""Asking git about a repository, such that it takes no lock, writes nothing, and runs and fetches nothing."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

_PATIENCE_S = 20
_SETTINGS = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "protocol.allow": "never",
    # In a large repository, git would set up to 20 threads on the job's cores and its storage.
    "core.preloadIndex": "false",
    "index.threads": "1",
}
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_TERMINAL_PROMPT": "0"}


def repository_of(folder: str, reach: Callable[[str], str]) -> str | None:
    """`reach` gives our path to one of the job's."""
    folders = (Path(folder), *Path(folder).parents)
    return next((str(each) for each in folders if os.path.exists(reach(str(each / ".git")))), None)


def _ask(repository: str, *question: str, settings: dict[str, str] | None = None) -> str | None:
    options = [word for name, value in (_SETTINGS | (settings or {})).items() for word in ("-c", f"{name}={value}")]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.check_output(
            ["git", "-C", repository, *options, *question],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment | _VARIABLES,
            timeout=_PATIENCE_S,
        )
        return os.fsdecode(answer)
    return None


def commit_at(repository: str, moment: float) -> str | None:
    """None if git does not tell, or if the repository has moved on since that moment."""
    answer = _ask(repository, "rev-parse", "--git-path", "logs/HEAD", "HEAD")
    if answer is None:
        return None
    history, _, commit = answer.rstrip("\n").rpartition("\n")
    with contextlib.suppress(OSError):
        if os.stat(os.path.join(repository, history)).st_mtime > moment:
            return None
    return commit[:12]


def edited_files(repository: str) -> list[str] | None:
    """Those that git has with another text, by their paths within the repository."""
    names = _ask(repository, "config", "-z", "--list", "--name-only")
    if names is None:
        return None
    # To compare a file, git would run the filters that the repository names.
    filters = {name.rpartition(".")[0] for name in names.split("\0") if name.startswith("filter.")}
    if any("=" in name for name in filters):  # No option could switch such a one off.
        return None
    off = {f"{name}.{part}": "" for name in filters for part in ("clean", "smudge", "process", "required")}
    question = "status", "--porcelain", "-z", "--untracked-files=no", "--ignore-submodules", "--no-renames"
    answer = _ask(repository, *question, settings=off)
    if answer is None:
        return None
    return [entry[3:] for entry in answer.split("\0") if entry]
