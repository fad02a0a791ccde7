"""The process that asks the storage, git and /proc about a job's surroundings.

It reads a commission and then one round after another, each as a line of JSON. It answers each part on a line of its
own, those first that are least likely to hang, and ends a round with an empty line.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

from dltui.engine.surroundings import open_files, variables
from dltui.engine.surroundings.invocation import invocation_of
from dltui.engine.surroundings.marks import Marker, key_in
from dltui.engine.surroundings.packages import Packages
from dltui.engine.surroundings.places import Places
from dltui.engine.surroundings.project import ProjectFiles
from dltui.engine.surroundings.subject import Commission, Round, Subject
from dltui.model.cgroup import Cgroup
from dltui.protocol.surroundings import Around, Limits

_PYTHON = re.compile(r"/(?:lib)?python(3\.\d+)")
_ENOUGH_SIGHTINGS = 10
_GLIMPSES_AFTER_S = 1.5  # By then a probe has told of the files that it sees.
_MOST_GLIMPSES = 5
_MOST_GLIMPSED_PROCESSES = 3


def limits_of(subject: Subject) -> Limits:
    limits: Limits = {"kernel": os.uname().release}
    with contextlib.suppress(OSError):
        group = Cgroup(pid=subject.pid)
        limits["affinity"] = len(os.sched_getaffinity(subject.pid))
        limits["quota"] = group.quota
        limits["memory"] = group.memory_limit
        limits["nice"] = os.getpriority(os.PRIO_PROCESS, subject.pid)
        limits["open_files"] = resource.prlimit(subject.pid, resource.RLIMIT_NOFILE)[0]
    with contextlib.suppress(OSError):
        shared = os.statvfs(subject.reach("/dev/shm"))
        limits["shm"] = shared.f_blocks * shared.f_frsize
    return limits


def _environment_of(subject: Subject, marker: Marker) -> Around:
    parts: Around = {}
    if at_start := subject.environment or subject.later_environment:
        parts["variables"] = variables.logged(variables.lasting(at_start), marker)
    if at_start and subject.later_environment:
        parts["own_variables"] = variables.logged(variables.set_by_itself(at_start, subject.later_environment), marker)
    return parts


class Survey:
    def __init__(self, commission: Commission, subject: Subject) -> None:
        self._commission = commission
        self._subject = subject
        self._marker = Marker(key_in(Path(commission.key_file)))
        self._packages = Packages(subject.root, subject.started)
        self._places = Places(commission, subject)
        self._project: ProjectFiles | None = None
        self._glimpses_left = 0 if commission.is_profile else _MOST_GLIMPSES  # A trial is not to be disturbed.

    def make(self, news: Round) -> Iterator[Around]:
        mapped = {file for pid in news.pids for file in open_files.mapped(pid)}
        held = {file for pid in news.pids for file in open_files.open_to_read(pid)}
        if subject := news.subject:
            self._subject = subject
            yield _environment_of(subject, self._marker) | {"limits": limits_of(subject)}
            if python := subject.python or next((match[1] for match in map(_PYTHON.search, mapped) if match), None):
                yield {"python": python}
            if not self._commission.is_profile:
                yield {"invocation": invocation_of(self._commission, subject)}
        own_files = self._take_imports(news)
        self._packages.take_mapped(mapped)
        yield {"packages": self._packages.logged(), "has_all_packages": self._subject.python is not None}
        yield self._look_at_project(own_files, news.is_last)
        yield self._look_at_places(held | mapped, news)

    def _take_imports(self, news: Round) -> list[str]:
        """Returns the files that are the user's own."""
        own_files = []
        for file, imported in sorted((news.imports | news.early_imports).items()):
            is_installed = self._packages.take_import(imported, is_early=file in news.early_imports)
            if imported["is_users"] and not is_installed:
                own_files.append(file)
        return own_files

    def _look_at_project(self, imported: list[str], is_last: bool) -> Around:
        if self._project is None:
            self._project = ProjectFiles(self._commission, self._subject, self._marker)
        elif is_last:
            self._project.add_later_changes()
        self._project.add(imported)
        self._project.look_for_changes()
        return {"project": self._project.logged()}

    def _look_at_places(self, held: set[str], news: Round) -> Around:
        places = self._places
        places.take_held(held, news.t)
        places.take_opened(news.opened, news.t)
        places.take_named(news.named, news.t)
        is_in_doubt = sum(place["sightings"] for place in places.logged()) < _ENOUGH_SIGHTINGS
        if is_in_doubt and self._glimpses_left and news.t >= _GLIMPSES_AFTER_S and news.pids:
            self._glimpses_left -= 1
            places.take_opened(open_files.glimpse(news.pids[-_MOST_GLIMPSED_PROCESSES:]), news.t)
        return {"places": places.logged()}


def main() -> None:
    commission = Commission(**json.loads(sys.stdin.readline()))
    survey = None
    for line in sys.stdin:
        fields = json.loads(line)
        subject = fields["subject"] and Subject(**fields["subject"])
        survey = survey or Survey(commission, subject)
        for parts in survey.make(Round(**{**fields, "subject": subject})):
            print(json.dumps(parts), flush=True)
        print(flush=True)
