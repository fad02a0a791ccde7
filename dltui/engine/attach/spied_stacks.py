"""From py-spy's stacks to what a probe would have reported: the wait, the loading's lines and their text."""

from __future__ import annotations

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import NamedTuple

from dltui.analysis.loops.source import Script
from dltui.engine.attach.spy import SpiedFrame, Stack
from dltui.engine.outside.crew import Tally
from dltui.engine.recording.source_files import source_files
from dltui.engine.recording.source_text import paths_of, text_of
from dltui.engine.system.containers import working_folder
from dltui.engine.system.procfs import Stat
from dltui.frameworks.contract import Framework, is_at
from dltui.frameworks.discovery import installed
from dltui.model.stack_samples import LOADING, SAMPLER
from dltui.probe.measure.stack_reading import Frame, sample_of
from dltui.probe.safety.compiling import HOOK_FILE
from dltui.probe.safety.source import SourceLine, mounts_of
from dltui.protocol.events import LoaderTraits, Setup, SiteName
from dltui.protocol.records import SourceView

_LIBRARY = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python3\.\d+t?)/(.*)\.py")
_HANDS_OVER = ("threading", "queue", "concurrent", "multiprocessing", "selectors", "contextlib", "dltui")
_PICKLED = "<dynamic-code>"  # cloudpickle keeps the line numbers of a script's function, and drops its file.
_STACK_DEPTH = 8
_CLOCK_SLACK_S = 1


def _is_marked(frame: Frame, places_of: Callable[[Framework], tuple[str, ...]]) -> bool:
    return any(is_at(places_of(framework), frame.module, frame.function) for framework in installed())


def _frame(spied: SpiedFrame) -> Frame:
    library = _LIBRARY.fullmatch(spied.file)
    path = library[1] if library else os.path.basename(spied.file).removesuffix(".py")
    module = path.replace("/", ".").removesuffix(".__init__")
    is_probes = "/dltui/probe/" in spied.file or "/dltui/frameworks/" in spied.file
    is_users = not (library or spied.file.startswith(("<frozen", HOOK_FILE)) or is_probes)
    is_compose = spied.function.endswith(("Compose.__call__", "Compose.forward"))
    image_class = ""
    if module == "PIL.ImageFile" and spied.function.rpartition(".")[2] == "load":
        image_class = "ImageFile"
    frame = Frame(SourceLine(spied.file, spied.number), module, spied.function, is_users, is_compose, image_class)
    return frame._replace(is_fetcher=_is_marked(frame, lambda framework: framework.loads_in))


def framework_waiting_in(spied: SpiedFrame) -> Framework | None:
    """The framework of the loader whose own frame this is."""
    return _framework_at(_frame(spied))


def _framework_at(frame: Frame) -> Framework | None:
    return next((each for each in installed() if is_at(each.waits_in, frame.module, frame.function)), None)


def frames_of(stack: Stack) -> list[Frame]:
    return [_frame(each) for each in stack.frames if each.file != HOOK_FILE]


def _loader_at(frames: Sequence[Frame]) -> int | None:
    """The index of the frame at which a consumer's stack enters a loader."""
    waits = (at for at, frame in enumerate(frames) if _is_marked(frame, lambda framework: framework.waits_in))
    return next(waits, None)


def _after_last(frames: list[Frame], places_of: Callable[[Framework], tuple[str, ...]]) -> list[Frame]:
    for at in reversed(range(len(frames))):
        if _is_marked(frames[at], places_of):
            return frames[at + 1 :]
    return []


def _own_frames(frames: list[Frame]) -> list[Frame]:
    """Drops the frames that a forked worker has from its parent."""
    return _after_last(frames, lambda framework: framework.worker_starts_in) or frames


def _in_fetch(frames: list[Frame]) -> list[Frame]:
    return next((frames[at:] for at, frame in enumerate(frames) if frame.is_fetcher), [])


def _is_frameworks_own(frames: list[Frame]) -> bool:
    """Whether this thread loads without having been asked for a batch, as those do that a framework starts."""
    return any(frame.is_fetcher for frame in frames[: _loader_at(frames)])


def _in_background(frames: list[Frame]) -> list[Frame]:
    """What such a thread has called. It is empty while the thread only waits for the stage before or after it."""
    fetch = _in_fetch(frames)
    passing_on = (*(each.module.partition(".")[0] for each in fetch[:1]), *_HANDS_OVER)
    return list(dropwhile(lambda frame: not frame.is_users and frame.module.partition(".")[0] in passing_on, fetch))


def _words_of(framework: Framework) -> LoaderTraits:
    """A trial that has none is taken to be a DataLoader's."""
    if framework.name == "torch":
        return {}
    traits: LoaderTraits = {"loader": framework.loader, "arguments": dict(framework.arguments)}
    if framework.how_to_add_workers:
        traits["how_to_add_workers"] = framework.how_to_add_workers
        traits["how_to_load_ahead"] = framework.how_to_load_ahead
    return traits


class _Thread(NamedTuple):
    id: str
    is_main: bool


@dataclass
class Reading:
    counts: Tally = field(default_factory=Tally)
    stacks: Counter[str] = field(default_factory=Counter)
    setup: Setup = field(default_factory=lambda: Setup(type="setup", traits={}, sites={}, code={}))


class StackReader:
    """Reads the stacks of one rank and its workers. It may wait for a source file, so it runs on a thread."""

    def __init__(self, process: Stat) -> None:
        self.has_seen_a_loader = False
        self.has_seen_loading = False
        """Whether the rank's own process has been seen to load."""
        self._waits: Counter[Framework] = Counter()
        """How often it has been seen to wait for each framework's loaders."""
        self._script = ""
        self._consumers: set[_Thread] = set()
        self._view: SourceView = {
            "pid": process.pid,
            "mounts": mounts_of(process.pid),
            "folder": working_folder(process.pid),
            "loaded_by": time.time() - process.age_s + _CLOCK_SLACK_S,
        }

    def source_of(self, path: str) -> list[str]:
        """It is empty if the file cannot be read, or has been edited since the job began."""
        if not path.endswith(".py"):
            return []
        file = source_files.request(self._view, path)
        source_files.wait_briefly()
        return file.lines(self._view)

    def _text_of(self, line: SourceLine) -> str:
        return text_of(line, {line.file: self.source_of(line.file)})

    def _note_line(self, reading: Reading, line: SourceLine | None, site: SiteName | None = None) -> None:
        if line:
            reading.setup["code"][line.name] = self._text_of(line)
            reading.setup.setdefault("paths", {}).update(paths_of([line], self._view))
            if site:
                reading.setup["sites"].setdefault(site, line.name)

    def _calls_collate(self, line: SourceLine) -> bool:
        text = self._text_of(line)
        return any(f"{each.collates_with}(" in text for each in installed() if each.collates_with)

    def _add(self, reading: Reading, frames: list[Frame], area: str, count: int) -> None:
        if frames:
            is_collating = frames[0].is_fetcher and self._calls_collate(frames[0].line)
            sample, lines = sample_of([frames[0]._replace(is_collating=is_collating), *frames[1:]], area, "")
            reading.stacks[sample.key] += count
            for line in lines:
                self._note_line(reading, line, "loads" if area == LOADING else "samples")

    def of_worker(self, stacks: Counter[Stack]) -> Reading:
        reading = Reading()
        for stack, count in stacks.most_common():
            self._add(reading, _in_fetch(_own_frames(frames_of(stack))), LOADING, count)
        return reading

    def _add_background(self, reading: Reading, frames: list[Frame], count: int) -> None:
        if called := _in_background(frames):
            self._add(reading, called, LOADING, count)
            reading.setup["traits"]["loads_in_background"] = True

    def of_helper(self, stacks: Counter[Stack]) -> Reading:
        """Of a process that the rank has started, which only its stacks can show to be a worker."""
        reading, script = Reading(), Script(self.source_of(self._script))

        def with_its_file(frame: SpiedFrame) -> SpiedFrame:
            if frame.file == _PICKLED and script.has_function(frame.function, frame.number):
                return frame._replace(file=self._script)
            return frame

        for stack, count in stacks.most_common():
            frames = frames_of(stack._replace(frames=tuple(map(with_its_file, stack.frames))))
            self._add_background(reading, frames, count)
        return reading

    def of_consumer(self, stacks: Counter[Stack], has_workers: bool) -> Reading:
        """The wait is given only where it is the training's own: a thread that only loads ahead waits at no cost."""
        threads: dict[_Thread, list[tuple[list[Frame], int]]] = defaultdict(list)
        for stack, count in stacks.most_common():
            threads[_Thread(stack.thread, stack.is_main)].append((frames_of(stack), count))
        own = [thread for thread, seen in threads.items() if any(_is_frameworks_own(each) for each, _ in seen)]
        background = [stack for thread in own if not thread.is_main for stack in threads.pop(thread)]
        loading = [
            thread
            for thread, seen in threads.items()
            if thread in self._consumers or any(_loader_at(each) is not None for each, _ in seen)
        ]
        self._consumers = {thread for thread in loading if thread.is_main}  # It may wait too seldom to be seen again.
        self.has_seen_a_loader = self.has_seen_a_loader or bool(loading)
        reading = Reading()
        for thread in loading or [thread for thread in threads if thread.is_main]:
            counts = self._read_calls(reading, threads[thread])
            trains = thread.is_main or _trains(frames for frames, _ in threads[thread])
            if trains and not reading.counts and (has_workers or self.has_seen_a_loader):
                reading.counts = counts
        for frames, count in background:
            self._add_background(reading, frames, count)
        for framework, _ in self._waits.most_common(1):
            reading.setup["traits"].update(_words_of(framework))
        self.has_seen_loading = self.has_seen_loading or any(key.startswith(LOADING) for key in reading.stacks)
        return reading

    def _read_calls(self, reading: Reading, seen: list[tuple[list[Frame], int]]) -> Tally:
        counts = Tally()
        for frames, count in seen:
            counts["spied.stacks"] += count
            if (at := _loader_at(frames)) is None:
                continue
            counts["spied.waiting"] += count
            if framework := _framework_at(frames[at]):
                self._waits[framework] += count
            if _in_fetch(frames):
                counts["spied.loading"] += count
            self._script = self._script or next((each.line.file for each in frames if each.is_users), "")
            caller = next((each.line for each in reversed(frames[:at]) if each.is_users), None)
            self._note_line(reading, caller, "iterated")
            self._add(reading, _in_fetch(frames), LOADING, count)
            self._add(reading, _after_last(frames, lambda framework: framework.samples_in), SAMPLER, count)
        return counts

    def standing(self, stacks: Sequence[Stack], reading: Reading) -> tuple[list[str], bool]:
        """Names the main thread's frame and the user's frames that led there, and says if it is in a loader."""
        frames = frames_of(next((each for each in stacks if each.is_main), stacks[0]))
        outward = _own_frames(frames)[::-1]
        callers = [each for each in outward[1:] if each.is_users] or outward[1:]
        shown = [*outward[:1], *callers][:_STACK_DEPTH]
        for frame in shown:
            self._note_line(reading, frame.line if frame.is_users else None)
        named = [f"{os.path.basename(each.line.file)}:{each.line.number} in {each.function}" for each in shown]
        return named, _loader_at(frames) is not None


def _trains(stacks: Iterable[list[Frame]]) -> bool:
    outside_loaders = (frame for frames in stacks for frame in frames[: _loader_at(frames)])
    return any(_is_marked(frame, lambda framework: framework.trains_in) for frame in outside_loaders)
