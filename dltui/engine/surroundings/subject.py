"""The process whose surroundings are recorded, and what the engine tells the surveyor of it."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from dltui.engine.system import procfs
from dltui.engine.system.containers import working_folder
from dltui.model.rooted import within
from dltui.protocol.surroundings import Import


def start_time(pid: int) -> float:
    """By the wall clock. A process that has gone is taken to have started now."""
    process = procfs.stat(pid)
    if process is None:
        return time.time()
    # The kernel rounds the start down, and a script that was written just before must not seem newer.
    return time.time() - process.age_s + 2 * procfs.TICK_S


def _root_of(pid: int) -> str:
    theirs, ours = ([procfs.link(f"/proc/{each}/{link}") for link in ("ns/mnt", "root")] for each in (pid, "self"))
    if theirs == ours or not any(theirs):
        return ""
    return f"/proc/{pid}/root"


@dataclass
class Subject:
    pid: int
    started: float
    command: list[str]
    folder: str
    root: str
    """What goes before its paths, if it sees other mounts than dltui does."""
    environment: dict[str, str]
    """As it started. It is empty if /proc does not tell, as when the process has given itself a title."""
    python: str | None = None
    later_environment: dict[str, str] | None = None
    """These two come from its probe."""

    @classmethod
    def of(cls, pid: int) -> Subject:
        folder = working_folder(pid)
        return cls(pid, start_time(pid), procfs.command(pid), folder, _root_of(pid), procfs.environment(pid))

    def reach(self, path: str) -> str:
        """Our path to one of its files. A link in a container does not lead out of it."""
        return within(self.root, path)


@dataclass
class Round:
    """What is new since the last one."""

    subject: Subject | None = None
    """If it is another than before, or more is known of it."""
    pids: list[int] = field(default_factory=list)
    """Its process and its workers."""
    t: float = 0
    """The seconds since the first loader began."""
    early_imports: dict[str, Import] = field(default_factory=dict)
    imports: dict[str, Import] = field(default_factory=dict)
    """Both are by file."""
    opened: list[str] = field(default_factory=list)
    """Files that the loading was seen to open."""
    named: list[str] = field(default_factory=list)
    """What a dataset gives as its samples' paths. Not all of these are files."""
    is_last: bool = False


@dataclass
class Commission:
    """What the surveyor is told as it starts."""

    started: float
    """When the job did, which may be long before the subject."""
    command: list[str]
    folder: str
    """The one in which that command was given."""
    key_file: str
    own_folders: list[str]
    """The session's and the engine's."""
    is_profile: bool
    attached: int | None = None
    """The process whose command that is, if the job was already running."""
    has_secrets: bool = False
    """Whether the command holds any."""
