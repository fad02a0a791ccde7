"""Adding a loop's stacks up by line, and finding the lines that load."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dltui.analysis.loops.doings import doing_of, is_in_model
from dltui.analysis.loops.source import Script
from dltui.probe.measure.stack_reading import Frame
from dltui.probe.safety.source import SourceLine
from dltui.protocol.loop_lines import Doing, LoopLine, SeenLoop

_MOST_PATHS = 2000
_MOST_LINES = 24
_LONGEST_CODE = 400
_READS: tuple[Doing, ...] = ("reading", "decoding")
_LOADS: tuple[Doing, ...] = (*_READS, "indexing")


class _Path(NamedTuple):
    lines: tuple[SourceLine, ...]
    """The user's, outermost first, as far as the model."""
    doing: Doing


_Paths = Counter[_Path]


def _doings(paths: _Paths) -> Counter[Doing]:
    doings = Counter[Doing]()
    for path, count in paths.items():
        doings[path.doing] += count
    return doings


def _loads(doings: Counter[Doing], feeds_step: bool, needs_step: bool) -> bool:
    """Indexing or stacking what the step has returned waits for the device, so that is no sign of loading."""
    loading = sum(doings[each] for each in (_READS if needs_step else _LOADS))
    if doings["training"]:
        return False
    if feeds_step and not needs_step:
        return loading + doings["waiting"] > 0
    return loading > 0 and 2 * (loading + doings["waiting"]) > doings.total()


class LoopTally:
    def __init__(self) -> None:
        self._paths = _Paths()
        self._scripts: dict[str, Script] = {}
        self._has_trained = False

    def add(self, stacks: Iterable[tuple[Sequence[Frame], int]], source_of: Callable[[str], list[str]]) -> None:
        """The stacks are those of one thread."""
        new = _Paths()
        for frames, count in stacks:
            for file in {each.line.file for each in frames if each.is_users} - self._scripts.keys():
                self._scripts[file] = Script(source_of(file))
            if path := self._path_of(frames):
                new[path] += count
        if not self._has_trained and _doings(new)["training"]:
            self._has_trained = True
            self._paths.clear()  # What came before may have been the job's start.
        self._paths = _Paths(dict((self._paths + new).most_common(_MOST_PATHS)))

    def _path_of(self, frames: Sequence[Frame]) -> _Path | None:
        own = [at for at, frame in enumerate(frames) if frame.is_users and not frame.is_generated]
        if not own or any(each.is_importing for each in frames[own[-1] :]):
            return None
        if is_in_model(frames[own[0] :]):
            outside = [at for at in own if not is_in_model(frames[own[0] : at])]
            return _Path(tuple(frames[at].line for at in outside), "training")
        last = frames[own[-1]].line
        doing = doing_of(frames[own[-1] + 1 :], self._scripts[last.file], last.number)
        return _Path(tuple(frames[at].line for at in own), doing)

    def _is_in_a_loop(self, line: SourceLine) -> bool | None:
        return self._scripts[line.file].is_in_a_loop(line.number)

    def _is_only_a_way_in(self, line: SourceLine, paths: _Paths, is_alone: bool, depth: int) -> bool:
        """Whether the lines that it calls say more than it does."""
        doings = _doings(paths)
        if doings["training"] and any(doings[each] for each in (*_LOADS, "waiting")):
            return True
        if any(self._is_in_a_loop(each) for path in paths for each in path.lines[:depth]):
            return False
        if self._is_in_a_loop(line):
            has_a_loop = any(self._is_in_a_loop(each) for path in paths for each in path.lines[depth + 1 :])
            return has_a_loop and bool(doings["training"])
        return is_alone or self._is_in_a_loop(line) is False

    def _by_line(self, paths: _Paths, depth: int, rows: dict[SourceLine, _Paths]) -> None:
        groups: dict[SourceLine, _Paths] = defaultdict(_Paths)
        for path, count in paths.items():
            groups[path.lines[depth]][path] = count
        for line, group in groups.items():
            deeper = _Paths({path: count for path, count in group.items() if len(path.lines) > depth + 1})
            if deeper and self._is_only_a_way_in(line, group, len(groups) == 1, depth):
                self._by_line(deeper, depth + 1, rows)
                group -= deeper
            if group:
                rows[line].update(group)

    def _code(self, line: SourceLine) -> str:
        return self._scripts[line.file].text(line.number)[:_LONGEST_CODE]

    def _row(self, line: SourceLine, paths: _Paths, training: Sequence[SourceLine]) -> LoopLine:
        doings, innermost = _doings(paths), Counter[SourceLine]()
        steps = [each.number for each in training if each.file == line.file]
        feeds_step, needs_step = self._scripts[line.file].flow(line.number, steps)
        loads = _loads(doings, feeds_step, needs_step)
        for path, count in paths.items():
            if not (loads and path.doing == "device"):
                innermost[path.lines[-1]] += count
        busiest = innermost.most_common(1)[0][0]
        doing = doings.most_common(1)[0][0]
        if loads:
            doing = max((*_LOADS, "waiting"), key=doings.__getitem__)
        elif needs_step and doing == "indexing":
            doing = "device"
        return {
            "line": line.name,
            "code": self._code(line),
            "stacks": doings.total(),
            "doing": doing,
            "loading_stacks": innermost.total() if loads else 0,
            "busiest": "" if busiest == line else busiest.name,
            "busiest_code": "" if busiest == line else self._code(busiest),
        }

    def seen(self) -> SeenLoop:
        """A stack that is in no loop of the user's counts only if it trains, as under a library's own loop."""
        paths = _Paths()
        for path, count in self._paths.items():
            if path.doing == "training" or any(self._is_in_a_loop(each) is not False for each in path.lines):
                paths[path] = count
        rows: dict[SourceLine, _Paths] = defaultdict(_Paths)
        self._by_line(paths, 0, rows)
        training = [line for line, own in rows.items() if _doings(own)["training"]]
        costliest = sorted(rows, key=lambda line: -rows[line].total())[:_MOST_LINES]
        lines = {line: self._row(line, rows[line], training) for line in costliest}
        loading = next((line for line, row in lines.items() if row["loading_stacks"]), None)
        watch = self._scripts[loading.file].watched(loading.number) if loading else ""
        if len(watch) > _LONGEST_CODE:
            watch = ""
        return {"stacks": paths.total(), "lines": list(lines.values()), "watch": watch, "unread": ""}
