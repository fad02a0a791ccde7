"""What differed around two runs: whatever is neither their timing nor their loaders' settings.

Only what both have recorded can differ. The rest is unknown.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from dltui.analysis.places import places_only_in, with_other_file_system
from dltui.model import units
from dltui.protocol.surroundings import Around, File, Mark, Project, Variable
from dltui.session.reading import Session
from dltui.session.state import Machine, Node

_LEAST_LOAD_S = 2
# Other load differs once it has moved by this many cores, or on a small machine by this share of it,
_LOAD_CORES = 0.75
_LOAD_OF_A_SMALL_MACHINE = 0.4
# and on a large one by this share.
_LOAD_OF_A_LARGE_MACHINE = 0.15
_MOST_NAMED = 4
_MOST_FILES = 12
_CONTAINERS_NAME = re.compile(r"[\da-f]{12}")


@dataclass(frozen=True)
class Difference:
    what: str
    a: str | None
    b: str | None
    """None is for what a run did not have."""


@dataclass
class _Surroundings:
    """What surrounded one machine's part of a run."""

    is_job: bool
    command: str | None = None
    machine: Machine | None = None
    other_load: float | None = None
    """The cores that other processes kept busy."""
    seconds: float = 0
    """The time from its first loader on."""
    around: Around = field(default_factory=lambda: Around())


Recorded = Session | Mapping[str, Any] | None
"""A session, what `described` has made of one, or None for a run of which nothing is known."""
_Found = Iterator[Difference | str]
"""A text names what could not be compared."""


def _other_load(node: Node) -> float | None:
    """What ran on the job's cores beside its ranks and their workers."""
    by_rank = defaultdict(list)
    for trial in node.trials:
        if (usage := trial.totals().usage).seconds:
            by_rank[trial.rank].append(usage)
    usages = [usage for each in by_rank.values() for usage in each]
    seconds = sum(usage.seconds for usage in usages)
    if not (usages and node.machine.shows_load) or seconds < _LEAST_LOAD_S * len(by_rank):
        return None
    own = sum(sum(usage.cpu_s for usage in each) / sum(usage.seconds for usage in each) for each in by_rank.values())
    return round(max(0.0, sum(usage.machine_cpu_s for usage in usages) / seconds - own), 2)


def _of_node(node: Node) -> _Surroundings:
    seconds = node.t - min((trial.began for trial in node.trials), default=node.t)
    found = _Surroundings(node.mode == "run", other_load=_other_load(node), seconds=seconds, around=node.surroundings)
    if not node.lost_its_header:
        found.command, found.machine = node.command, node.machine
    return found


def _by_machine(run: Recorded) -> list[_Surroundings]:
    """The machines come in the order of their ranks."""
    if isinstance(run, Session):
        nodes = sorted(run.nodes, key=lambda node: min((trial.rank for trial in node.trials), default=float("inf")))
        return list(map(_of_node, nodes))
    try:
        return msgspec.convert((run or {}).get("machines", []), list[_Surroundings])
    except (msgspec.ValidationError, AttributeError):
        return []


def described(session: Session) -> dict[str, Any]:
    """Plain JSON that can be compared in the session's place. It has the first machine's details alone."""
    machines = _by_machine(session)
    for each in machines[1:]:
        each.around = Around(limits=each.around.get("limits", {}))
    return {"machines": json.loads(json.dumps(msgspec.to_builtins(machines)))}


def _listed(texts: Iterable[str]) -> str:
    distinct = sorted(set(texts))
    if len(distinct) <= _MOST_NAMED:
        return ", ".join(distinct)
    return f"{', '.join(distinct[: _MOST_NAMED - 1])} and {len(distinct) - _MOST_NAMED + 1} more"


def _is_same(a: Mark | None, b: Mark | None) -> bool | None:
    """None if that cannot be told."""
    if a is None or b is None:
        return None
    (a_key, a_digest), (b_key, b_digest) = a, b
    if a_key != b_key:
        return None
    return a_digest == b_digest


def _commands(a: _Surroundings, b: _Surroundings) -> _Found:
    """A profile's command only gives its source and its settings."""
    if a.command is None or b.command is None:
        yield "the command"
    elif a.is_job and b.is_job and a.command != b.command:
        yield Difference("command", a.command, b.command)


def _packages(a: _Surroundings, b: _Surroundings) -> _Found:
    one, other = a.around.get("python"), b.around.get("python")
    if one and other and any(x != y for x, y in zip(one.split("."), other.split("."), strict=False)):
        yield Difference("Python", one, other)
    if "packages" not in a.around or "packages" not in b.around:
        yield "the packages"
        return
    has_all = a.around.get("has_all_packages") and b.around.get("has_all_packages")
    if not has_all:
        yield "the packages without compiled code, as a job was seen only from outside"
    old, new = ({package["name"]: package for package in each.around["packages"]} for each in (a, b))
    for name in sorted(old.keys() | new.keys()):
        versions = [side[name]["version"] if name in side else None for side in (old, new)]
        if name in old and name in new:
            if None in versions:
                yield f"the version of {name}, which was replaced while a job ran"
            elif versions[0] != versions[1]:
                yield Difference(f"package {name}", *versions)
        # What is imported late may be missing only because the other run did not get so far.
        elif has_all and a.is_job == b.is_job and (old | new)[name]["is_early"] and any(versions):
            yield Difference(f"package {name}", *versions)


def _file_states(a: File | None, b: File | None) -> tuple[str, str]:
    a_is_edited, b_is_edited = a and a["is_edited"], b and b["is_edited"]
    if a_is_edited and b_is_edited:
        return "edited", "edited otherwise"
    if a_is_edited:
        return "edited", "as committed"
    if b_is_edited:
        return "as committed", "edited"
    return "one text", "another text"


def _has_same_text(a: File | None, b: File | None, projects: tuple[Project, Project]) -> bool | None:
    """None if that cannot be told. A file that only one run imported makes no difference."""
    if a and b:
        is_same = _is_same(a["mark"], b["mark"])
        if not (a["has_changed"] and b["has_changed"]) or a["name"].endswith(".py"):
            return is_same
        # It is the job's output if it changed at once. Otherwise the user may also have been editing it.
        if is_same or None in (a["mark"], b["mark"]):
            return True
        return None
    file, other = (a, projects[1]) if a else (b, projects[0])
    if not (file and file["is_edited"]):
        return True
    if other["has_all_edits"] and file["mark"]:
        return False
    return None


def _project(a: _Surroundings, b: _Surroundings) -> _Found:
    if "project" not in a.around or "project" not in b.around:
        yield "the code"
        return
    projects = a.around["project"], b.around["project"]
    commits = [project["commit"] for project in projects]
    if None in commits:
        yield "the git commit"
    elif commits[0] != commits[1]:
        yield Difference("git commit", commits[0] or None, commits[1] or None)
    old, new = ({file["name"]: file for file in project["files"]} for project in projects)
    is_same = {name: _has_same_text(old.get(name), new.get(name), projects) for name in sorted(old | new)}
    edited = [name for name in is_same if is_same[name] is False]
    for name in edited[:_MOST_FILES]:
        yield Difference(f"file {name}", *_file_states(old.get(name), new.get(name)))
    if more := edited[_MOST_FILES:]:
        yield Difference(f"{units.plural(len(more), 'more file')}: {_listed(more)}", "one text", "another text")
    if doubtful := [name for name in is_same if is_same[name] is None]:
        yield f"the text of {_listed(doubtful)}"


def _places(a: _Surroundings, b: _Surroundings) -> _Found:
    old, new = a.around.get("places"), b.around.get("places")
    if old is None or new is None or bool(old) != bool(new):
        yield "the places read"
        return
    gone, come = places_only_in(old, new, b.seconds), places_only_in(new, old, a.seconds)
    # A probe sees more than /proc does, so then only a place that has taken another's counts.
    is_seen_alike = a.around.get("has_all_packages") == b.around.get("has_all_packages")
    if (gone and come) or (is_seen_alike and (gone or come)):
        yield Difference("places read", _listed(gone) or None, _listed(come) or None)
    for path, before, after in with_other_file_system(old, new):
        yield Difference(f"file system of {path}", before, after)


def _machine_facts(side: _Surroundings, *, has_limits: bool) -> dict[str, str]:
    """The limits of dltui's process stand in where those of the job's are not known."""
    facts: dict[str, str] = {}
    if machine := side.machine:
        facts["host"] = "a container" if _CONTAINERS_NAME.fullmatch(machine.host) else machine.host
        facts["CPU"] = machine.cpu_model
        facts["cores of the host"] = str(machine.host_cores)
        facts["cores allowed (affinity)"] = str(machine.affinity)
        facts["CPU quota"] = f"{machine.quota:g} cores" if machine.quota else "none"
        facts["memory"] = units.size(machine.memory)
    if "gpus" in side.around:
        models = Counter(side.around["gpus"])
        facts["GPUs"] = ", ".join(f"{count} x {model}" for model, count in models.items()) or "none"
    limits = side.around.get("limits", {})
    if has_limits:
        facts["cores allowed (affinity)"] = str(limits["affinity"])
        facts["CPU quota"] = f"{quota:g} cores" if (quota := limits.get("quota")) else "none"
        if memory := limits.get("memory"):
            facts["memory"] = units.size(min(memory, machine.memory) if machine else memory)
    if machine and "cgroup" in machine.withheld:
        del facts["CPU quota"], facts["memory"]
    if "shm" in limits:
        facts["size of /dev/shm"] = units.size(limits["shm"])
    plain: dict[Literal["open_files", "nice", "kernel"], str] = {
        "open_files": "limit on open files",
        "nice": "priority (nice)",
        "kernel": "kernel",
    }
    return facts | {what: str(limits[name]) for name, what in plain.items() if name in limits}


def machine_facts(node: Node) -> dict[str, str]:
    """What is known of one machine, in words, by the names under which two runs are compared."""
    return _machine_facts(_of_node(node), has_limits="affinity" in node.surroundings.get("limits", {}))


def _machines(a: list[_Surroundings], b: list[_Surroundings]) -> _Found:
    """Of several machines, the values that occur are compared."""
    if len(a) != len(b):
        yield Difference("machines", str(len(a)), str(len(b)))
    if not all(each.machine for each in (*a, *b)):
        yield "the machine"
    has_limits = all("affinity" in each.around.get("limits", {}) for each in (*a, *b))
    if not has_limits:
        yield "the limits of the job's own process"
    sides = [[_machine_facts(each, has_limits=has_limits) for each in side] for side in (a, b)]
    for what in sides[0][0]:
        if all(what in facts for side in sides for facts in side):
            old, new = ({facts[what] for facts in side} for side in sides)
            if old != new:
                common = old & new if len(old | new) > _MOST_NAMED else set()
                yield Difference(what, _listed(old - common) or None, _listed(new - common) or None)


def _load(a: list[_Surroundings], b: list[_Surroundings]) -> _Found:
    """A job is as slow as its busiest machine."""
    old, new = ([each.other_load for each in side if each.other_load is not None] for side in (a, b))
    if not (old and new):
        yield "the machine's other load"
        return
    cores = max((each.machine.affinity for each in (*a, *b) if each.machine), default=1)
    least = max(min(_LOAD_CORES, _LOAD_OF_A_SMALL_MACHINE * cores), _LOAD_OF_A_LARGE_MACHINE * cores)
    if abs(max(old) - max(new)) >= least:
        yield Difference("other load on the machine", f"{max(old):.1f} cores", f"{max(new):.1f} cores")


def _variable_words(variable: Variable | None, hidden: str = "set") -> str | None:
    if variable is None:
        return None
    if variable["value"] is None:
        return hidden
    return variable["value"] or "empty"


def _has_same_value(a: Variable | None, b: Variable | None) -> bool | None:
    if a is None or b is None:
        return False
    if a["value"] is not None or b["value"] is not None:
        return a["value"] == b["value"]
    return _is_same(a["mark"], b["mark"])


def _environment(a: _Surroundings, b: _Surroundings) -> _Found:
    if "variables" not in a.around or "variables" not in b.around:
        yield "the environment"
        return
    old, new = ({variable["name"]: variable for variable in each.around["variables"]} for each in (a, b))
    if "own_variables" in a.around and "own_variables" in b.around and a.is_job == b.is_job:
        old |= {variable["name"]: variable for variable in a.around["own_variables"]}
        new |= {variable["name"]: variable for variable in b.around["own_variables"]}
    doubtful = []
    for name in sorted(old | new):
        is_same = _has_same_value(old.get(name), new.get(name))
        if is_same is None:
            doubtful.append(name)
        elif not is_same:
            hidden = "set, another value" if name in old else "set"
            yield Difference(f"variable {name}", _variable_words(old.get(name)), _variable_words(new.get(name), hidden))
    if doubtful:
        yield f"the values of {_listed(doubtful)}, which were recorded with different keys"


def _compared(run_a: Recorded, run_b: Recorded) -> _Found:
    a, b = _by_machine(run_a), _by_machine(run_b)
    if not (a and b):
        yield "what surrounded the runs"
        return
    for compare in (_commands, _packages, _project, _places):
        yield from compare(a[0], b[0])
    yield from _machines(a, b)
    yield from _load(a, b)
    yield from _environment(a[0], b[0])


def differences(a: Recorded, b: Recorded) -> list[Difference]:
    return [each for each in _compared(a, b) if isinstance(each, Difference)]


def unknown(a: Recorded, b: Recorded) -> list[str]:
    """What could not be compared, each as a phrase such as "the packages"."""
    return [each for each in _compared(a, b) if isinstance(each, str)]
