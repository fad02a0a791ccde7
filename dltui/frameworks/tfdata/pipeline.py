"""A dataset's stages as the script wrote them, with the figures that tf.data keeps for its own tuning."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from time import monotonic, thread_time
from typing import Any

from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.frameworks.tfdata.python_calls import InPython, PythonCalls, tokens_in
from dltui.frameworks.tfdata.situation import CONTEXT
from dltui.model.errors import one_line
from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.source import SourceLine

_MOST_NODES = 2000
_YOUNG_INTERVAL_S, _LONGEST_INTERVAL_S = 0.25, 10
_INTERVAL_S = 0.8  # An older trial reports once a second, and each report should have a reading.
_BUDGET = 0.002
# A dataset's class and its node in the statistics share one of these words. The first that fits counts.
_KINDS = {
    "FlatMap": "flat_map",
    "Interleave": "interleave",
    "Map": "map",
    "Filter": "filter",
    "Unbatch": "unbatch",
    "Batch": "batch",
    "Shuffle": "shuffle",
    "Prefetch": "prefetch",
    "TFRecord": "TFRecord",
    "TextLine": "TextLine",
    "TensorSlice": "slices",
    "Range": "range",
}
_HAVE_INNER_DATASETS = ("flat_map", "interleave")
_ADVICE = {
    "map": "Give this map `num_parallel_calls={n}`, and end the pipeline with .prefetch(tf.data.AUTOTUNE).",
    "interleave": "Give this interleave `num_parallel_calls={n}`, and a cycle_length at least as large.",
    "flat_map": "This runs in one thread. Move its work into a map with num_parallel_calls={n}, or read several "
    "sources at once by interleave with num_parallel_calls.",
    "filter": "A filter runs in one thread. Work out its condition in a map with num_parallel_calls={n} before it.",
    "batch": "Give this batch `num_parallel_calls={n}`.",
    "TFRecord": "Split the data into several files, and give TFRecordDataset `num_parallel_reads={n}`.",
    "TextLine": "Split the data into several files, and give TextLineDataset `num_parallel_reads={n}`.",
}
_ALREADY_TUNED = (
    "tf.data tunes this stage's num_parallel_calls, up to the number of cores. If it waits for storage, give it "
    "`num_parallel_calls={n}`. If it computes, make it cheaper, or .cache() what is the same in every epoch."
)
_UNEXPOSED = "tf.data tells no CPU time for a graph, and the level of no buffer but prefetch's."


def _kind(name: str) -> str | None:
    return next((kind for word, kind in _KINDS.items() if word in name), None)


def _datasets(last: Any) -> Iterator[tuple[Any, bool]]:
    """From the consumer to the sources, each with whether a cache stands between it and the consumer."""
    waiting = [(last, False)]
    while waiting:
        dataset, is_cached = waiting.pop()
        yield dataset, is_cached
        is_cached = is_cached or "Cache" in type(dataset).__name__
        waiting += [(each, is_cached) for each in reversed(dataset._inputs())]


def _nodes(model: Any) -> Iterator[tuple[Any, list[Any]]]:
    """In the order of `_datasets`, each with the nodes of the datasets that its function has made."""
    nodes = model.nodes

    def inputs(node: Any) -> list[Any]:
        return [nodes[each] for each in node.inputs if each in nodes]

    waiting = [nodes[model.output]] if model.output in nodes else []
    while waiting:
        node = waiting.pop()
        outer, inner = inputs(node), []
        if _kind(node.name) in _HAVE_INNER_DATASETS:
            outer, inner = outer[:1], outer[1:]
        for each in islice(inner, _MOST_NODES):
            inner += inputs(each)
        yield node, inner
        waiting += reversed(outer)


class Pipeline:
    """It holds nothing of TensorFlow's, so the probe's thread never runs or frees any of that."""

    def __init__(self, stages: Stages, calls: PythonCalls) -> None:
        self._stages, self._calls = stages, calls
        self._written: dict[str, list[tuple[Stage, bool]]] = defaultdict(list)
        """By kind, from the consumer to the sources."""
        self._rewritten: dict[tuple[str, int], Stage] = {}
        self._totals: dict[int, tuple[int, int]] | None = None
        self._levels: dict[str, tuple[int, int]] = {}
        self._in_python: dict[str, InPython] = {}
        self._due = float("inf")

    def describe(self, iterator: Any, made_at: Mapping[Any, SourceLine]) -> None:
        stages = self._stages
        stages.unexposed = _UNEXPOSED
        stages.instead_of_threads = "Write it with TensorFlow's own operations, which do not hold the GIL."
        if iterator._dataset._options_attr.autotune.enabled is False:
            stages.unexposed = "tf.data keeps no figures for its stages, as autotune is off in the dataset's options."
            return
        for dataset, is_cached in reversed(list(islice(_datasets(iterator._dataset), _MOST_NODES))):
            # The public readers, such as TFRecordDataset, name no inputs and are one node.
            if kind := _kind(type(dataset).__name__):
                self._written[kind].insert(0, (self._add(kind, dataset, made_at.get(dataset)), is_cached))
        stages.sample_threads(partial(self._calls.stages_at_work, stages.threads))
        self._due = 0

    def _add(self, kind: str, dataset: Any, line: SourceLine | None) -> Stage:
        wrappers = dataset._functions()
        function = getattr(wrappers[0], "_func", None) if wrappers else None
        tokens = [token for each in wrappers for token in tokens_in(each.function.graph)]
        name = getattr(function, "__name__", "")
        is_parallel = "Parallel" in type(dataset).__name__
        stage = self._stages.add(
            f"{kind} {name}" if type(name) is str and name.isidentifier() and name != "flat_map_fn" else kind,
            setting="num_parallel_calls" if is_parallel or kind in ("map", "interleave") else "",
            advice="" if is_parallel else _ADVICE.get(kind, ""),
            runs_in="python" if tokens else "native",
            function=function,
        )
        stage.line = line or stage.line
        if tokens:
            part = self._in_python[stage.name] = InPython(stage, self._stages.threads)
            self._calls.by_token.update(dict.fromkeys(tokens, part))
        return stage

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._due

    def read(self, iterator: Any) -> None:
        """It is called in the job's thread, just before a batch is asked for."""
        self._due, began = float("inf"), thread_time()
        try:
            # Where operations run asynchronously, reading a result would wait for the training step.
            if not sys.modules[CONTEXT].is_async():
                self._take(sys.modules["tensorflow"].data.experimental.get_model_proto(iterator))
        except Exception as error:
            raise_if_the_jobs(error)
            self._levels.clear()
            self._stages.unexposed = f"This TensorFlow gives no figures for its stages ({one_line(error)})."
            return
        cost = thread_time() - began if self._totals else 0
        interval_s = _YOUNG_INTERVAL_S if self._stages.reporter.connection.is_young else _INTERVAL_S
        self._due = monotonic() + min(max(interval_s, cost / _BUDGET), _LONGEST_INTERVAL_S)

    def _take(self, model: Any) -> None:
        found = [(kind, *each) for each in islice(_nodes(model), _MOST_NODES) if (kind := _kind(each[0].name))]
        before = self._totals
        self._totals = {number: (node.num_elements, node.processing_time) for number, node in model.nodes.items()}
        if before is None:  # It may have run for hours, and before the first batch some nodes are missing.
            return
        counts = Counter(kind for kind, _, _ in found)
        seen: Counter[str] = Counter()
        for kind, node, inner in found:
            stage = self._stage(kind, seen[kind], counts[kind])
            seen[kind] += 1
            calls = node.num_elements - before.get(node.id, (0, 0))[0]
            spent = sum(each.processing_time - before.get(each.id, (0, 0))[1] for each in (node, *inner))
            spent, part = max(0, spent), self._in_python.get(stage.name)
            stage.add(max(0, calls), spent, part.take_cpu(spent) if part else None)
            self._take_settings(kind, stage, node)

    def _stage(self, kind: str, position: int, count: int) -> Stage:
        """tf.data fuses, drops and adds stages. Where that leaves a doubt, no line of the script is named."""
        written = self._written[kind]
        for stages in ([stage for stage, _ in written], [stage for stage, is_cached in written if not is_cached]):
            if len(stages) == count:
                return stages[position]
        if kind == "prefetch" and count == len(written) + 1 and position:  # It adds one only at the very end.
            return written[position - 1][0]
        if (kind, position) not in self._rewritten:
            stage = self._stages.add(f"{kind} (by tf.data)", advice=_ADVICE.get(kind, ""), runs_in="native")
            self._rewritten[kind, position] = stage
        return self._rewritten[kind, position]

    def _take_settings(self, kind: str, stage: Stage, node: Any) -> None:
        for parameter in node.parameters:
            value = int(parameter.state_value if parameter.state_value > 0 else parameter.value)
            if parameter.name == "parallelism":
                stage.threads = max(1, value)
                if parameter.tunable:
                    stage.facts["advice"] = _ALREADY_TUNED
            elif parameter.name == "buffer_size" and kind == "prefetch" and value > 0:
                levels = self._levels
                if stage.name not in levels:
                    self._stages.add_queue(stage, partial(levels.get, stage.name), setting="prefetch")
                levels[stage.name] = min(max(0, node.buffered_elements), value), value
