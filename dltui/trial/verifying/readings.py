"""Batches as digests and pooled summaries. Nothing is kept from which a sample could be read."""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy

from dltui.protocol.baselines import Column, Print, Reading, Summary
from dltui.trial.held.fields import WHOLE, Field, fields_of, samples_of
from dltui.trial.held.seeding import SEEDING, number_from

_MOST_COLUMNS = 48
_OTHERS = "other fields"
_ANY_POSITION = re.compile(r"(?<=[.[])\d+(?=[].]|$)")
_INNER_POSITION = re.compile(rf"(?<!^{WHOLE}\[){_ANY_POSITION.pattern}")
_SKETCH_SUMS = 16
_CHUNK = 1 << 18
# A summary of fewer numbers than this could be solved for them.
_LEAST_SUMMARISED = 4 * _SKETCH_SUMS
_LARGEST = 1e140  # Squares of larger numbers would overflow.
_MOST_REMEMBERED = 1_000_000


class _Sums:
    """What a summary is made of."""

    def __init__(self, seed: int) -> None:
        self._signs = numpy.random.PCG64(seed)
        self._count = self._not_finite = 0
        self._sum = self._squares = 0.0
        self._sketch = numpy.zeros(_SKETCH_SUMS)

    def add(self, array: numpy.ndarray) -> None:
        flat = numpy.ascontiguousarray(array).reshape(-1)
        if flat.dtype.kind == "c":
            flat = flat.view(flat.real.dtype)
        for start in range(0, flat.size, _CHUNK):
            self._add_chunk(flat[start : start + _CHUNK])

    def _add_chunk(self, chunk: numpy.ndarray) -> None:
        values = numpy.zeros(math.ceil(chunk.size / 64) * 64)
        values[: chunk.size] = chunk
        is_wild = ~(numpy.abs(values) < _LARGEST)
        values[is_wild] = 0
        self._count += chunk.size
        self._not_finite += int(numpy.count_nonzero(is_wild))
        self._sum += float(values.sum())
        self._squares += float(numpy.square(values).sum())
        bits = numpy.unpackbits(self._signs.random_raw(values.size // 64).view(numpy.uint8))
        values *= bits.view(numpy.int8) * 2 - 1
        # The roll spreads short fields over all sums.
        self._sketch = numpy.roll(self._sketch, 1) + values.reshape(-1, _SKETCH_SUMS).sum(axis=0)

    def summary(self) -> Summary | None:
        if self._count < _LEAST_SUMMARISED:
            return None
        mean = self._sum / self._count
        deviation = math.sqrt(max(0.0, self._squares / self._count - mean**2))
        return Summary(
            count=self._count,
            not_finite=self._not_finite,
            mean=float(f"{mean:.3g}"),
            deviation=float(f"{deviation:.3g}"),
            sketch=self._sketch.tolist(),
        )


def _temporary_folders() -> re.Pattern[str]:
    """Each run has other ones, so their names are no part of the data."""
    patterns = [re.escape(folder) for folder in sorted(SEEDING.temporary_folders, key=len, reverse=True)]
    if own := os.environ.get("TMPDIR"):  # dltui makes it anew for each run.
        patterns.append(re.escape(own) + r"(/tmp\w{8})?")
    return re.compile("|".join(patterns) or "(?!)")


def _as_number(digest: bytes) -> int:
    return int.from_bytes(digest[:8], "big") >> 1


def _type_of(field: Field) -> str:
    kind = "list" if field.kind == "tuple" else field.kind
    if kind == field.dtype:
        return kind
    return f"{field.dtype} {kind}"


def _shape_of(field: Field) -> list[int]:
    if field.array is not None:
        return list(field.array.shape)
    return [len(field.texts or ())]


def _count_of_values(fields: list[Field]) -> int:
    return sum(math.prod(_shape_of(field)) for field in fields)


def _grouped(fields: list[Field]) -> dict[str, list[Field]]:
    """Group the fields by column. Many numbered ones, such as `targets.7.boxes`, share a column."""
    names = [field.name for field in fields]
    for positions in (_INNER_POSITION, _ANY_POSITION):
        if len(set(names)) > _MOST_COLUMNS // 2:
            names = [positions.sub("*", name) for name in names]
    groups = defaultdict(list)
    for name, field in zip(names, fields, strict=True):
        groups[name].append(field)
    return groups


class Reader:
    """Takes batches one at a time, and gives their `Reading`."""

    def __init__(self, salt: str) -> None:
        self._salt, self._temporary = salt, _temporary_folders()
        self._sizes: list[int] = []
        self._contents: list[int] = []
        self._prints: dict[str, dict[int, Print]] = {}
        self._sums: dict[str, _Sums] = {}
        self._unreadable: set[str] = set()
        self._unsplit: set[str] = set()
        self._seen: set[int] = set()
        self._repeats = 0

    def __len__(self) -> int:
        return len(self._sizes)

    def add(self, batch: Any, size: int) -> None:
        columns: dict[str, list[Field]] = defaultdict(list)
        for name, group in _grouped(fields_of(batch)).items():
            columns[self._column_for(name)] += group
        for name, group in columns.items():
            self._add_to_column(name, group)
        samples = self._digests_of_samples(batch, columns, size)
        self._repeats += len(samples) - len(set(samples) - self._seen)
        if len(self._seen) < _MOST_REMEMBERED:
            self._seen.update(samples)
        self._contents.append(sum(samples) % 2**63)
        self._sizes.append(size)

    def reading(self, is_whole: bool = False) -> Reading:
        columns = [
            Column(
                name=name,
                prints=[prints.get(position) for position in range(len(self))],
                summary=self._sums[name].summary(),
                is_readable=name not in self._unreadable,
            )
            for name, prints in self._prints.items()
        ]
        return Reading(
            sizes=self._sizes,
            columns=columns,
            contents=self._contents,
            repeats=self._repeats,
            is_whole=is_whole,
            unsplit=sorted(self._unsplit),
        )

    def _column_for(self, name: str) -> str:
        if name not in self._prints and len(self._prints) >= _MOST_COLUMNS:
            name = _OTHERS
        if name not in self._prints:
            self._prints[name], self._sums[name] = {}, _Sums(number_from(self._salt, name))
        return name

    def _add_to_column(self, name: str, group: list[Field]) -> None:
        for field in group:
            if field.array is not None:
                self._sums[name].add(field.array)
            elif not field.is_readable:
                self._unreadable.add(name)
        shape = _shape_of(group[0])
        if len(group) > 1:
            shape = [_count_of_values(group)]
        kind = " and ".join(sorted({_type_of(field) for field in group}))
        self._prints[name][len(self)] = kind, shape, self._digest(group)

    def _digests_of_samples(self, batch: Any, columns: dict[str, list[Field]], size: int) -> list[int]:
        fields = [field for group in columns.values() for field in group]
        if fields and all(field.array is not None and field.array.shape[:1] == (size,) for field in fields):
            return self._digests_of_rows(fields, size)
        samples = samples_of(batch, size) or [fields]
        parts = [field for sample in samples for field in sample]
        if _count_of_values(parts) < _count_of_values(fields):
            names = {field.name for field in parts}
            self._unsplit.update(name for name, group in columns.items() if {each.name for each in group} - names)
        return [self._digest(sample) for sample in samples]

    def _digests_of_rows(self, fields: list[Field], size: int) -> list[int]:
        """What `_digest` gives for each sample. Hashing rows is much quicker than splitting the batch."""

        def in_each_row(data: bytes) -> numpy.ndarray:
            return numpy.tile(numpy.frombuffer(data, numpy.uint8), (size, 1))

        parts = [in_each_row(self._salt.encode())]
        for field in sorted(fields, key=lambda each: each.name):
            assert field.array is not None
            rows = numpy.frombuffer(field.array.tobytes(), numpy.uint8).reshape(size, field.array.nbytes // size)
            parts += [in_each_row(self._heading(field, _shape_of(field)[1:])), rows]
        joined = numpy.ascontiguousarray(numpy.concatenate(parts, axis=1))
        return [_as_number(hashlib.sha256(row.data).digest()) for row in joined]

    def _heading(self, field: Field, shape: list[int]) -> bytes:
        return ascii((self._temporary.sub("", field.name), field.dtype, shape)).encode()

    def _digest(self, fields: Iterable[Field]) -> int:
        digest = hashlib.sha256(self._salt.encode())
        for field in sorted(fields, key=lambda each: each.name):
            digest.update(self._heading(field, _shape_of(field)))
            if field.array is not None:
                digest.update(field.array.tobytes())
            for text in field.texts or ():
                data = text if isinstance(text, bytes) else self._temporary.sub("", text).encode(errors="surrogatepass")
                digest.update(b"%d:%b" % (len(data), data))
        return _as_number(digest.digest())
