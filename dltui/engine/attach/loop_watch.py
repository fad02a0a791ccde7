"""Recording what stacks show of a loop, for as long as no loader is known in it."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict

from dltui.analysis.loops.doings import is_in_model
from dltui.analysis.loops.lines import LoopTally
from dltui.engine.attach.spied_stacks import StackReader, frames_of
from dltui.engine.attach.spy import Stack
from dltui.engine.recording.recorder import Recorder
from dltui.probe.measure.stack_reading import Frame
from dltui.protocol.loop_lines import SeenLoop

_LEAST_STACKS = 20


def _of_training_thread(stacks: Counter[Stack]) -> list[tuple[list[Frame], int]]:
    """The main thread's, unless only another is seen in a model."""
    threads: dict[str, list[tuple[list[Frame], int]]] = defaultdict(list)
    for stack in sorted(stacks, key=lambda each: not each.is_main):
        threads[stack.thread].append((frames_of(stack), stacks[stack]))
    training = (seen for seen in threads.values() if any(is_in_model(frames) for frames, _ in seen))
    return next(training, next(iter(threads.values()), []))


class LoopWatch:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tally = LoopTally()
        self._has_a_loader = False

    @property
    def is_shown(self) -> bool:
        return self._recorder.node.seen_loop is not None

    def _read(self, stacks: Counter[Stack], reader: StackReader) -> SeenLoop:
        self._tally.add(_of_training_thread(stacks), reader.source_of)
        return self._tally.seen()

    async def take(self, stacks: Counter[Stack], reader: StackReader) -> None:
        if not self._has_a_loader:
            loop = await asyncio.to_thread(self._read, stacks, reader)
            if loop["stacks"] >= _LEAST_STACKS:
                self._recorder.record({"type": "loop_lines", "loop": loop})

    def cannot_read(self, reason: str) -> None:
        if not self.is_shown:
            loop: SeenLoop = {"stacks": 0, "lines": [], "watch": "", "unread": reason}
            self._recorder.record({"type": "loop_lines", "loop": loop})

    def withdraw(self) -> None:
        """A loader has been seen, whose own figures say more."""
        self._has_a_loader = True
        if self.is_shown:
            self._recorder.record({"type": "loop_lines", "loop": None})
