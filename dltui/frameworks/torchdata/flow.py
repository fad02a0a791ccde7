"""The stages, queues and settings of one graph of nodes, with the advice for each in the library's words."""

from __future__ import annotations

import weakref
from collections import Counter
from queue import Queue
from typing import Any

from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.frameworks.torchdata import graph
from dltui.probe.safety.inspecting import attributes

_MOST_ALIKE = 8
_IN_PROCESSES = 'Run it in a ParallelMapper with `method="process", num_workers={n}`.'


class _Level:
    """It holds only the queue. To let go of a node's iterator ends its threads, which is not for the probe to do."""

    def __init__(self) -> None:
        self.found: tuple[weakref.ref[Any], int] | None = None

    def __call__(self) -> tuple[int, int] | None:
        found = self.found
        if found is None or (queue := found[0]()) is None:
            return None
        return len(queue.queue) if type(queue) is Queue else queue.qsize(), found[1]


def _advice_for(node: Any, label: str) -> str:
    """For a node that works in the thread of whatever reads it."""
    if graph.is_mapper(node):
        return f"Run {label} in a ParallelMapper with num_workers={{n}}, and read that through a Prefetcher."
    return f"One thread runs {label}. Move its slow work into a ParallelMapper after it, with num_workers={{n}}."


def _limits_of(node: Any) -> dict[str, int]:
    if not (workers := graph.workers_of(node)):
        return {}
    most = attributes(node).get("max_concurrent")
    return {"num_workers": workers, "max_concurrent": most} if type(most) is int else {"num_workers": workers}


class Flow:
    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        stages.instead_of_threads = _IN_PROCESSES
        self.older_threads: dict[int, str] = {}
        """The stage of each thread that began before the hooks, while it works."""
        stages.sample_threads(self.older_threads.copy)
        self._last: dict[str, Stage] = {}
        self._alike = Counter[str]()
        self._levels: dict[str, _Level] = {}
        self._gaps: dict[str, None] = {}

    def add(self, node: Any, is_hidden: bool) -> Stage | None:
        """A hidden node, as in a generator, may be made anew for every file. It needs a stage only for its threads."""
        label, workers = graph.label_of(node), graph.workers_of(node)
        if is_hidden and not graph.has_threads(node):
            return None
        if is_hidden:
            label = f"inner {label}"
        if self._alike[label] >= (1 if is_hidden else _MOST_ALIKE):
            if not is_hidden:
                self._last[label].threads += max(1, workers)
                self.note_gap(f"{self._last[label].name} also stands for the later nodes of that name.")
            return self._last[label]
        self._alike[label] += 1
        stage = self._last[label] = self.stages.add(
            label,
            max(1, workers),
            setting="num_workers" if graph.is_mapper(node) else "",
            limits=_limits_of(node),
            advice="" if graph.has_threads(node) else _advice_for(node, label),
            runs_in="processes" if graph.uses_processes(node) else "python",
            function=graph.function_of(node),
        )
        if graph.has_threads(node):
            self._add_queue(node, stage)
        if graph.uses_processes(node):
            self.note_gap("The hand-off of items from worker processes is not timed.")
        return stage

    def _add_queue(self, node: Any, stage: Stage) -> None:
        fields = attributes(node)
        shown = {name: fields.get(name) for name in ("num_workers", "method", "prefetch_factor")}
        for name, value in shown.items():
            if type(value) is int or type(value) is str:
                self.stages.settings[f"{stage.name} {name}"] = value
        level = self._levels[stage.name] = _Level()
        self.stages.add_queue(stage, level, "prefetch_factor" if "prefetch_factor" in fields else "")

    def follow_queue(self, node: Any, stage: Stage) -> None:
        """A node makes a new queue for each epoch."""
        found = graph.queue_of(node)
        if found and stage.name in self._levels:
            self._levels[stage.name].found = weakref.ref(found[0]), found[1]
        else:
            self.note_gap("This torchdata is not built as dltui expects, so not all of its queues are seen.")

    def note_gap(self, sentence: str) -> None:
        self._gaps[sentence] = None
        self.stages.unexposed = " ".join(self._gaps)

    def close_gap(self, sentence: str) -> None:
        if sentence in self._gaps:
            del self._gaps[sentence]
            self.stages.unexposed = " ".join(self._gaps)
