"""One trace: Python's tracing hooks are on in this thread while it loads one sample, or collates one batch.

The clock stands still while the hooks work. Ever less is followed as their cost grows, and at last nothing.
"""

from __future__ import annotations

import inspect
import sys
import zlib
from collections.abc import Callable, Iterable
from time import perf_counter_ns, thread_time_ns
from types import CodeType, FrameType
from typing import Any

from dltui.probe.measure.sightings import note_opened
from dltui.probe.safety.compiling import HOOK_FILE, PROBE_PACKAGES
from dltui.probe.safety.fragile import may_be_fragile, must_not_be_traced
from dltui.probe.safety.frames import is_users, module_of, outward
from dltui.probe.safety.inspecting import as_path
from dltui.probe.safety.read_counts import bytes_read
from dltui.probe.safety.source import SourceLine
from dltui.probe.tracing import images
from dltui.probe.tracing.draws import Draws
from dltui.probe.tracing.examining import Examination
from dltui.probe.tracing.reading import file_at, next_descriptor
from dltui.probe.tracing.steps import COSTLY, ENOUGH_TURNS, MANY_TURNS, Site, Step
from dltui.probe.tracing.variables import MAKES_COPIES, Copies, is_readable, is_yielding, variables_of
from dltui.protocol.records import TracedStep

_MOST_CALLS = 150_000
_MOST_FOLLOWED = 2000
_MOST_LINES = 2000
_MOST_BUILT_IN_EVENTS = 20_000
_MOST_VISITS, _MOST_DEEP_VISITS = 200, 16
_MOST_EXAMINING_NS, _MOST_FOR_DEEP_STEPS_NS = 40_000_000, 6_000_000
_DEEPEST, _ALWAYS_FOLLOWED_DEPTH = 28, 10
_MOST_STEPS = 80
# What Python spends on calling a hook, and a hook on what it does not time.
_CALL_NS, _EVENT_NS = 500, 250
_METHODS_NAMED_BY_CLASS = ("__call__", "forward", "_wrapped_call_impl", "__init__")
_ALWAYS_LOOKED_AT = frozenset(("__call__", "forward", "open", "load", "resize", "compile_wrapper", "_fn"))
_REQUESTS = {
    "connect": "connections",
    "connect_ex": "connections",
    "listdir": "listings",
    "scandir": "listings",
    "fork_exec": "processes",
    "posix_spawn": "processes",
    "system": "processes",
}
_NOTED_BUILT_INS = frozenset(("open", "urandom", *_REQUESTS))
# Before 3.13, Python writes its copy of a frame's variables back after a hook. That would undo another thread's
# assignment to a shared one, so the copy is made afresh as the hook's last act. Python 3.10 makes one for every hook.
_ALWAYS_WRITES_BACK = sys.version_info < (3, 11)


def _may_follow_built_ins() -> bool:
    """numba gives a profiling hook frames without cells, and Python 3.10 crashes as it writes back to those."""
    return not (_ALWAYS_WRITES_BACK and "numba" in sys.modules)


def _name_of(code: CodeType) -> str:
    return getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2]


def _is_worth_naming(code: CodeType) -> bool:
    """A library's lambdas and comprehensions would tell the user nothing."""
    return code.co_filename != HOOK_FILE and (not code.co_name.startswith("<") or is_users(code.co_filename))


class _Visit:
    __slots__ = ("began", "examination", "frame", "step")

    def __init__(self, step: Step, frame: int, began: int) -> None:
        self.step = step
        self.frame = frame
        self.began = began
        self.examination: Examination | None = None


class Trace:
    def __init__(
        self,
        root: Site,
        generators: Iterable[Any],
        on_fault: Callable[[Exception], None],
        goes_on_after: Callable[[FrameType, SourceLine], bool] | None = None,
    ) -> None:
        """`goes_on_after` is asked after each line of the user's, until it says no. No step is examined then."""
        self._goes_on_after = goes_on_after
        self.images = images.Images()
        self.met_compiler = False
        self.met_fragile_code = False
        """Then it has ended early, and its steps tell nothing."""
        self.ns = 0
        """What the loading would have taken without the hooks."""
        self._on_fault = on_fault
        self._draws = Draws(generators)
        self._copies = Copies()
        self._root = Step(root, None, 0, visits=1)
        self._steps = {root: self._root}
        self._open = [_Visit(self._root, 0, 0)]
        self._counts: dict[int, int] = {}
        self._often_called: dict[int, tuple[str, Step]] = {}
        self._calls = self._followed = self._lines = self._events = self._own_ns = self._lineage = self._began = 0
        self._examining_ns = _MOST_EXAMINING_NS if goes_on_after else 0
        self._opening: int | None = None
        self._is_on = False
        self._read_before = bytes_read()

    def start(self) -> None:
        """Follow what the calling frame calls."""
        self._is_on = True
        self._began = perf_counter_ns()
        try:
            self._open[0].frame = id(sys._getframe(1))
            if _may_follow_built_ins():
                sys.setprofile(self._on_built_in)
            sys.settrace(self._on_call)
        except Exception as error:  # An audit hook of the job's may forbid it.
            self.stop()
            self._on_fault(error)

    def stop(self) -> None:
        """A hook that the job has set meanwhile stays."""
        self._is_on = False
        if getattr(sys.gettrace(), "__self__", None) is self:
            sys.settrace(None)
        self._stop_built_ins()
        if len(self._open) > 1:
            self._leave_frames()

    def release(self) -> None:
        """Once the loading has ended, in whichever way."""
        self.stop()
        self._copies.empty(None)

    def _leave_frames(self) -> None:
        """A generator's frame would keep the hook, and a debugger would miss its lines."""
        for frame in outward(sys._getframe()):
            if getattr(frame.f_trace, "__self__", None) is self:
                frame.f_trace, frame.f_trace_lines = None, True

    def _stop_built_ins(self) -> None:
        if getattr(sys.getprofile(), "__self__", None) is self:
            sys.setprofile(None)

    def _clock(self, now: int) -> int:
        return now - self._began - self._own_ns - self._calls * _CALL_NS - self._events * _EVENT_NS

    def _work(self, action: Callable[[FrameType, Any, int], Any], frame: FrameType, argument: Any) -> Any:
        began = perf_counter_ns()
        try:
            return action(frame, argument, self._clock(began))
        except Exception as error:
            self.stop()
            self._on_fault(error)
            return None
        finally:
            self._own_ns += perf_counter_ns() - began + _CALL_NS

    # The hooks.

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, hook = frame.f_code, None
        self._calls += 1
        if self._copies.latest is not None:
            self._copies.empty(frame)
        count = self._counts[id(code)] = self._counts.get(id(code), 0) + 1
        if count == MANY_TURNS and _is_worth_naming(code):
            self._often_called[id(code)] = _name_of(code), self._open[-1].step
        if count == 1 and may_be_fragile(code):
            self._work(self._stop_if_fragile, frame, None)
        has_worked = count <= _MOST_VISITS and (
            code.co_name in _ALWAYS_LOOKED_AT or id(frame.f_back) == self._open[-1].frame
        )
        if self._calls > _MOST_CALLS or not self._is_on:
            self.stop()
            has_worked = False
        elif has_worked:
            hook = self._work(self._enter, frame, None)
        if hook and MAKES_COPIES and (_ALWAYS_WRITES_BACK or is_readable(frame)):
            self._copies.renew(frame, lives_on=True)
        elif (_ALWAYS_WRITES_BACK or (has_worked and MAKES_COPIES)) and (code.co_freevars or code.co_cellvars):
            _ = (_ALWAYS_WRITES_BACK or not code.co_flags & inspect.CO_GENERATOR) and frame.f_locals
        return hook

    def _in_frame(self, frame: FrameType, event: str, argument: Any) -> None:
        """Returning None leaves this hook on the frame."""
        self._copies.empty(frame)
        if event == "return" or not self._is_on:  # A generator's frame lives on.
            frame.f_trace, frame.f_trace_lines = None, True
        if self._is_on and event == "line":
            self._work(self._next_line, frame, None)
        elif self._is_on and event == "return":
            self._work(self._leave, frame, argument)
        # A stale copy would also keep alive what the last line has let go of.
        if MAKES_COPIES and (_ALWAYS_WRITES_BACK or is_readable(frame)):
            self._copies.renew(frame, lives_on=event != "return" or is_yielding(frame))

    def _on_built_in(self, frame: FrameType, event: str, function: Any) -> None:
        self._events += 1
        if self._events > _MOST_BUILT_IN_EVENTS or not self._is_on:
            self._stop_built_ins()
        elif event[:2] == "c_" and function.__name__ in _NOTED_BUILT_INS:
            self._work(self._note_built_in, frame, (event, function.__name__))
        if _ALWAYS_WRITES_BACK and (frame.f_code.co_freevars or frame.f_code.co_cellvars):
            _ = frame.f_locals

    # What they do.

    def _stop_if_fragile(self, frame: FrameType, _: None, now: int) -> None:
        if must_not_be_traced(frame.f_code):
            self.met_fragile_code = True
            self.stop()

    def _enter(self, frame: FrameType, _: None, now: int) -> Any:
        code, module = frame.f_code, module_of(frame)
        top = self._open[-1]
        if module.startswith("torch._dynamo"):
            self.met_compiler = True
            self.stop()
            return None
        if module.startswith(PROBE_PACKAGES) or not code.co_flags & inspect.CO_OPTIMIZED:
            return None
        name, which = _name_of(code), (module, code.co_name)
        decodes = False
        if which == images.OPEN:
            self.images.note_opening(frame)
        elif which == images.LOAD:
            decodes = self.images.note_loading(frame.f_locals.get("self"))
        elif code.co_name in _METHODS_NAMED_BY_CLASS and code.co_argcount and (variables := variables_of(frame)):
            owner = variables.get(code.co_varnames[0])
            name = type(owner).__name__
            self._draws.watch_those_of(owner)
        is_next = id(frame.f_back) == top.frame and top.step.site.is_entered
        has_pixels = decodes or which == images.RESIZE
        if not (has_pixels or is_next):
            return None
        site = top.step.site.child(name)
        if not (has_pixels or self._has_room_for(site)):
            if site in self._steps:
                self._steps[site].visits += 1
            return None
        self._followed += 1
        site.is_of_an_object = code.co_name in ("__call__", "forward", "__init__", "__getitem__")
        step = self._begin(site, frame, now)
        step.decodes_image |= has_pixels
        step.classes.add(module)
        frame.f_trace_lines = is_users(code.co_filename) and step.site.is_entered
        if frame.f_trace_lines and code.co_flags & inspect.CO_GENERATOR:  # It goes on in the middle of a line.
            self._next_line(frame, None, now)
        return self._in_frame

    def _has_room_for(self, site: Site) -> bool:
        is_a_detail = site.depth > 1 and site in self._steps and self._steps[site].visits >= _MOST_DEEP_VISITS
        # The details of an early step must not crowd out the later steps.
        deepest = _DEEPEST if site.is_costly or self._followed < _MOST_FOLLOWED / 4 else _ALWAYS_FOLLOWED_DEPTH
        return self._followed < _MOST_FOLLOWED and len(self._open) < deepest and not is_a_detail

    def _begin(self, site: Site, frame: FrameType, now: int) -> Step:
        step = self._steps.get(site) or self._steps.setdefault(site, Step(site, self._open[-1].step, now))
        visit = _Visit(step, id(frame), now)
        self._open.append(visit)
        most_ns = _MOST_FOR_DEEP_STEPS_NS if site.depth > 1 else _MOST_EXAMINING_NS
        if step.visits < site.visits_to_examine and self._examining_ns < most_ns:
            began = thread_time_ns()
            visit.examination = Examination(step, frame, self._draws, self._lineage)
            self._examining_ns += thread_time_ns() - began
        step.visits += 1
        return step

    def _end(self, frame: FrameType | None, returned: Any, now: int) -> None:
        visit = self._open.pop()
        step, ns = visit.step, max(0, now - visit.began)
        step.ns += ns
        if step.parent:
            step.parent.turns = max(step.parent.turns, step.turns, step.visits)
        if self._goes_on_after and frame and step.site.line and not self._goes_on_after(frame, step.site.line):
            self._goes_on_after = None
        if visit.examination and frame:
            began = thread_time_ns()
            visit.examination.finish(frame, returned, ns)
            self._examining_ns += thread_time_ns() - began

    def _next_line(self, frame: FrameType, _: None, now: int) -> None:
        if self._open[-1].frame != id(frame):
            return
        last = self._open[-1].step
        if last.site.line:
            self._end(frame, None, now)
        self._lines += 1
        # A long comprehension must not use up the lines that are left for the code after it.
        is_known = last.visits >= ENOUGH_TURNS and frame.f_code.co_name.startswith("<")
        if self._lines > _MOST_LINES or is_known:
            frame.f_trace_lines = False
        else:
            line = SourceLine.of(frame)
            self._begin(self._open[-1].step.site.child(line.name, line), frame, now)

    def _leave(self, frame: FrameType, returned: Any, now: int) -> None:
        if (module_of(frame), frame.f_code.co_name) == images.RESIZE:
            self.images.note_resizing(frame)
        while len(self._open) > 1 and self._open[-1].frame == id(frame):
            self._end(frame, returned, now)

    def _note_built_in(self, frame: FrameType, what: tuple[str, str], now: int) -> None:
        if what == ("c_call", "open"):
            self._opening = next_descriptor()
        elif what == ("c_return", "open") and (path := file_at(self._opening)):
            self._note_file(path, frame)
        elif what == ("c_call", "urandom"):
            self._draws.seen += 1
        elif what[0] == "c_call" and what[1] in _REQUESTS:
            for visit in self._open:
                visit.step.requests[_REQUESTS[what[1]]] += 1

    def _note_file(self, path: str, frame: FrameType) -> None:
        note_opened(path)
        code = frame.f_code
        # Several links may lead to one file, so the name that was asked for counts too.
        is_plain = code.co_argcount and not (code.co_freevars or code.co_cellvars or is_users(code.co_filename))
        if is_plain and (variables := variables_of(frame)):
            path += as_path(variables.get(code.co_varnames[0])) or ""
        checksum = zlib.crc32(path.encode(errors="replace"))
        self._lineage = hash((self._lineage, checksum))
        for visit in self._open:
            visit.step.files.append(checksum)

    # Afterwards.

    @property
    def has_run_much_python(self) -> bool:
        return self._lines > ENOUGH_TURNS or self._calls > _MOST_CALLS

    def finish(self) -> list[tuple[TracedStep, SourceLine | None]]:
        """The steps that matter, each after the one that it lies in."""
        self.ns = max(1, self._clock(perf_counter_ns()))
        while self._open:
            self._end(None, None, self.ns)
        self._root.read = (bytes_read() or 0) - (self._read_before or 0)
        for key, (name, step) in sorted(self._often_called.items(), key=lambda each: self._counts[each[0]]):
            while step.parent and (step.visits >= MANY_TURNS or step.ns < COSTLY * self.ns) and not step.site.line:
                step = step.parent
            step.busiest = name, self._counts[key]
        kept = {self._root.site: self._root}
        for site, step in self._steps.items():
            site.note_share(step.ns / self.ns, step.parent.site if step.parent else None)
            site.loops = site.line is not None and step.visits >= MANY_TURNS
            matters = site.is_costly or step.requests or step.decodes_image
            while matters and step.parent and step.site not in kept and len(kept) < _MOST_STEPS:
                kept[step.site], step = step, step.parent
        return [(step.packed(self.ns), site.line) for site, step in self._steps.items() if site in kept]
