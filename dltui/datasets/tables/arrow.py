"""Parquet and Arrow files, a batch of rows at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dltui.datasets.columns import Row, Sample
from dltui.datasets.mapping import MappedFile
from dltui.datasets.streams import Turn
from dltui.datasets.tables.options import ReadOptions
from dltui.probe.measure.spans import note_failure, span

_BYTES_AT_ONCE = 2 << 20
_MOST_ROWS_AT_ONCE = 1024
_GROUPS_IN_A_PIECE = 16


def values_of(column: Any) -> list[Any]:
    """Lists of numbers become arrays: a Python object for each number would cost far more than reading them."""
    is_list = (
        pa.types.is_list(column.type) or pa.types.is_large_list(column.type) or pa.types.is_fixed_size_list(column.type)
    )
    if not (is_list and (pa.types.is_integer(column.type.value_type) or pa.types.is_floating(column.type.value_type))):
        try:
            return list(column.to_pylist())
        except (OverflowError, ValueError):  # Python's dates end with the year 9999, and numpy's do not.
            return list(column.to_numpy(zero_copy_only=False))
    return [
        None if each is None else each.to_numpy(zero_copy_only=False).copy() for each in (row.values for row in column)
    ]


def fields_in(batch: Any) -> list[Sample]:
    if not (names := batch.schema.names):  # Only the columns of its partition are wanted.
        return [{} for _ in range(batch.num_rows)]
    return [dict(zip(names, values, strict=True)) for values in zip(*map(values_of, batch.columns), strict=True)]


def only(batch: Any, columns: Sequence[str] | None) -> Any:
    if columns is None:
        return batch
    wanted = set(columns)
    return batch.select([at for at, name in enumerate(batch.schema.names) if name in wanted])


@dataclass(frozen=True)
class ArrowFile:
    """An Arrow file. Another columnar format overrides `read_batches`, and is copied for reading by index."""

    path: str
    columns: tuple[str, ...] | None = None
    first_row: int = 0

    def unpacked_bytes(self) -> int:
        """About what a copy takes. Most Arrow files need none."""
        return 0

    def batches_in(self, mapped: MappedFile) -> Iterator[Any]:
        buffer = pa.py_buffer(mapped.bytes)
        if mapped.bytes[:6] != b"ARROW1":
            return iter(pa.ipc.open_stream(buffer))
        reader = pa.ipc.open_file(buffer)
        return map(reader.get_batch, range(reader.num_record_batches))

    def read_batches(self) -> Iterator[Any]:
        mapped = MappedFile(self.path)
        for batch in self.batches_in(mapped):
            rows = max(1, min(_MOST_ROWS_AT_ONCE, batch.num_rows * _BYTES_AT_ONCE // max(batch.nbytes, 1)))
            for start in range(0, batch.num_rows, rows):
                yield only(batch.slice(start, rows), self.columns)
                mapped.release()

    def batches(self) -> Iterator[Any]:
        try:
            yield from self.read_batches()
        except (pa.ArrowException, OSError, ValueError) as error:
            note_failure("read", OSError(f"the rest of this file is skipped: {error}"), path=self.path)

    def column(self, name: str) -> Iterator[object]:
        for batch in replace(self, columns=(name,)).batches():
            yield from batch.column(0).to_pylist() if batch.num_columns else [None] * batch.num_rows

    def rows(self, turn: Turn) -> Iterator[Row]:
        batches, start = self.batches(), self.first_row
        while True:
            with span("read"):
                if (batch := next(batches, None)) is None:
                    return
                own = range((turn.first - start) % turn.every, batch.num_rows, turn.every)
                found = fields_in(batch if turn.every == 1 else batch.take(pa.array(own, pa.int64())))
            yield from (Row(fields, self.path, start + at) for at, fields in zip(own, found, strict=True))
            start += batch.num_rows


@dataclass(frozen=True)
class ParquetGroups(ArrowFile):
    groups: range = range(0)

    def unpacked_bytes(self) -> int:
        """Those of the columns that are loaded. Values that repeat are stored once, so a copy may take more."""
        about = pq.read_metadata(self.path)
        wanted = set(self.columns or ())
        paths = (about.schema.column(at).path for at in range(about.num_columns))
        kept = [at for at, path in enumerate(paths) if not wanted or {path, path.partition(".")[0]} & wanted]
        groups = map(about.row_group, self.groups)
        return sum(group.column(at).total_uncompressed_size for group in groups for at in kept)

    def read_batches(self) -> Iterator[Any]:
        """Through a buffer, as one group of rows may take gigabytes."""
        with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = set(self.columns or ())
            wanted = self.columns and [name for name in file.schema_arrow.names if name in names]
            for group in self.groups:
                about = file.metadata.row_group(group)
                rows = max(1, min(_MOST_ROWS_AT_ONCE, about.num_rows * _BYTES_AT_ONCE // max(about.total_byte_size, 1)))
                yield from file.iter_batches(rows, [group], wanted, use_threads=False)


def open_parquet(path: str, options: ReadOptions) -> list[ParquetGroups]:
    """Cuts the file between its groups of rows."""
    try:
        about = pq.read_metadata(path)
    except (pa.ArrowException, OSError) as error:
        note_failure("read", OSError(f"this file is skipped: {error}"), path=path)
        return []
    count = about.num_row_groups
    starts = list(itertools.accumulate((about.row_group(at).num_rows for at in range(count)), initial=0))
    each = max(1, count)
    if options.least_pieces:
        each = max(1, min(_GROUPS_IN_A_PIECE, count // options.least_pieces))
    return [ParquetGroups(path, None, starts[at], range(at, min(at + each, count))) for at in range(0, count, each)]


def open_arrow(path: str, options: ReadOptions) -> list[ArrowFile]:
    return [ArrowFile(path)]
