"""What surrounds a run: as a probe sees it, and as it is logged.

Names stand in fields and never as keys, as whatever a log has under a key such as `HF_TOKEN` is hidden.
"""

from __future__ import annotations

from typing import Literal, TypedDict

Mark = tuple[int, int]
"""Stands for a value that is not kept: which key made it, and 16 bits of a digest with that key."""


class Import(TypedDict):
    module: str
    file: str
    version: str | None
    """Its `__version__`."""
    is_users: bool


class _OfTheProcess(TypedDict, total=False):
    python: str
    environment: dict[str, str]


class Sightings(_OfTheProcess):
    """A probe's record of what is new. The first of a consumer has its Python and its environment too."""

    type: Literal["sightings"]
    pid: int
    imports: list[Import]
    opened: list[str]


class Variable(TypedDict):
    name: str
    value: str | None
    """None unless it is known to be harmless."""
    mark: Mark


class Package(TypedDict):
    name: str
    version: str | None
    """None if it was replaced after the job had started."""
    is_early: bool
    """Whether it was imported before the first loader began."""


class File(TypedDict):
    name: str
    """Its path from the project's folder, if it lies in that."""
    mark: Mark | None
    """Of what it held when the run began. None if it had changed before it was first read."""
    is_edited: bool
    """Whether git has it, and has another text."""
    has_changed: bool
    """While the job ran."""


class Project(TypedDict):
    commit: str | None
    """It is empty outside a repository, and None if git did not tell."""
    has_all_edits: bool
    """Whether every file that git has, and that is not among `files`, is as committed."""
    files: list[File]


class Place(TypedDict):
    """A folder from which files were read."""

    path: str
    file_system: str
    sightings: int
    since: float
    """When it was first seen, in seconds since the first loader began."""
    is_new: bool
    """Whether the file that was seen was written while the job ran."""
    has_subfolders: bool
    """Whether it stands for the many folders within it."""


class Limits(TypedDict, total=False):
    """Those of the job's own process, which a launcher may have set. What the system does not tell is left out."""

    kernel: str
    affinity: int
    quota: float | None
    memory: int | None
    shm: int
    open_files: int
    nice: int


class Invocation(TypedDict):
    """How a job could be started again."""

    typed: str
    """Its command, quoted for a shell. It is empty if that holds a secret, or would not start the job."""
    folder: str
    is_interactive: bool
    """Whether its code comes from a notebook or a prompt."""


class Around(TypedDict, total=False):
    """Of one machine. Its lowest rank gives the environment and the limits. What was not seen is left out."""

    python: str
    """Seen from outside, it has only two numbers."""
    variables: list[Variable]
    """Those with which the process started."""
    own_variables: list[Variable]
    """Those that it had set itself when its first loader began."""
    packages: list[Package]
    has_all_packages: bool
    """Without a probe, only those with compiled code are seen."""
    project: Project
    places: list[Place]
    limits: Limits
    gpus: list[str]
    invocation: Invocation


class Surroundings(TypedDict):
    """An event. Each part replaces the last of its name."""

    type: Literal["surroundings"]
    parts: Around
