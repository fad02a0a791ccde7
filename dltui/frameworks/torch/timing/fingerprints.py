"""Checksums of a worker's first samples and of its random generators, which the engine compares across workers.

Only checksums leave the process. Reading a generator's state does not advance it.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from typing import Any

from dltui.frameworks.torch.timing.dataset_inspection import generators_of, global_generators
from dltui.probe.safety.inspecting import family_of, fields_of, is_a, is_exactly, numbers_in, text_of
from dltui.probe.tracing.draws import state_of
from dltui.probe.transport.reporter import Reporter

_REPORT_AT = (16, 64, 256, 1024)
_GENERATOR_BATCHES = 6
_MOST_FIELDS = 8
_ELEMENTS = 64


def _leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    fields = None if depth > 2 else fields_of(value, _MOST_FIELDS)
    if family_of(value) == "list" and not any(family_of(each) in ("tensor", "ndarray") for _, each in fields or ()):
        fields = None  # A list of numbers or words is one value.
    if fields is None:
        yield name, value
    for key, each in fields or ():
        yield from _leaves(each, f"{name}[{text_of(key)[:20]}]", depth + 1)


def _checksum(value: Any) -> tuple[bool, int] | None:
    """Whether it could be an identifier, and its checksum. None for a type that is not safe to look into."""
    if type(value).__module__ == "numpy" and is_a(value, "numpy", "generic"):
        value = value.item()
    elif (numbers := numbers_in(value, _ELEMENTS)) is not None:
        value = numbers[0] if len(numbers) == 1 else numbers
    if type(value) is list and all(is_exactly(each, int, float, str) for each in value[:_ELEMENTS]):
        value = value[:_ELEMENTS]
    elif is_exactly(value, str, bytes):
        value = value[:4096]
    elif not is_exactly(value, int, float):
        return None
    return is_exactly(value, int, str), zlib.crc32(ascii(value).encode())


class Fingerprints:
    def __init__(self, reporter: Reporter, dataset: Any, worker: int, generation: int) -> None:
        self.generation = generation
        self._reporter = reporter
        self._dataset = dataset
        self._worker = worker
        self._iterable = is_a(dataset, "torch.utils.data", "IterableDataset")
        self._first_states = {name: state_of(each) for name, each in generators_of(dataset).items()}
        self._states: dict[str, list[tuple[int, int]]] = {}
        self._fields: dict[str, tuple[bool, list[int]]] = {}
        self._batches = self._samples = 0
        self._due = list(_REPORT_AT) if self._iterable else []

    @property
    def wanted(self) -> bool:
        return bool(self._due) or self._batches < _GENERATOR_BATCHES

    def end_epoch(self) -> None:
        """Finish the comparison. It covers the first epoch alone, as later ones are meant to repeat its samples."""
        if self._samples and self._due:
            self._report_samples()
            self._due = []

    def take(self, samples: list[Any]) -> None:
        self._batches += 1
        if self._batches <= _GENERATOR_BATCHES:
            self._take_states()
        for sample in samples if self._due else ():
            for name, value in _leaves(sample):
                if checksum := _checksum(value):
                    self._fields.setdefault(name, (checksum[0], []))[1].append(checksum[1])
            self._samples += 1
            if self._samples == self._due[0]:
                self._report_samples()
                del self._due[0]
                if not self._due:
                    break

    def _report_samples(self) -> None:
        varied = {
            name: field for name, field in self._fields.items() if len(set(field[1])) >= max(8, 0.98 * len(field[1]))
        }
        if varied:
            self._reporter.emit(
                {"type": "fingerprints", "worker": self._worker, "generation": self.generation, "fields": varied}
            )

    def _take_states(self) -> None:
        for name, generator in generators_of(self._dataset).items():
            if (state := state_of(generator)) and state != self._first_states.get(name):
                self._states.setdefault(name, []).append(state)
        # An iterable dataset is meant to shuffle its shards alike in every worker, so its first draws do not count.
        drawing = {
            name: [each[1] for each in seen] for name, seen in self._states.items() if len(set(seen)) > self._iterable
        }
        if drawing:
            self._reporter.emit(
                {
                    "type": "generators",
                    "pid": os.getpid(),
                    "worker": self._worker,
                    "states": drawing,
                    "global_ones": list(global_generators()),
                }
            )
