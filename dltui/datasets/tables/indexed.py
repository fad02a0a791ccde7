"""Rows by their number. What cannot be read at random is first copied to a form that can."""

from __future__ import annotations

import array
import bisect
import functools
import hashlib
import itertools
import os
import resource
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from dltui.datasets.caching import Lru, PerProcess
from dltui.datasets.columns import Row
from dltui.datasets.errors import DatasetError
from dltui.datasets.mapping import MappedFile
from dltui.datasets.tables.arrow import ArrowFile, fields_in, only
from dltui.datasets.tables.text import TextFile, first_records, utf8_length
from dltui.model.units import size
from dltui.probe.measure.spans import note_failure, span

_MOST_OPEN_PARTS = 4096
_ENTRY_BYTES = 24
_ENTRIES_AT_ONCE = 1 << 14
_CHARACTERS_AT_ONCE = 16 << 20
_USUAL_PACKING = 3  # Text unpacks to about this many times its packed size.


def _bytes_needed(piece: Any) -> int:
    """An estimate for its copy, from before any of it is read."""
    if isinstance(piece, ArrowFile):
        return piece.unpacked_bytes()
    if piece.can_be_read_in_place:
        return 0
    return sum(map(os.path.getsize, piece.paths)) * (_USUAL_PACKING if piece.compression else 1)


class Workshop:
    """The folder for copies and indices. They may take half of the disk that is free."""

    def __init__(self, folder: Path, progress: Callable[[str], None]) -> None:
        self._folder = folder
        self._progress = progress
        self._room = shutil.disk_usage(folder).free // 2
        self._rows = self._written = self._files_to_make = 0
        self._stems: list[Path] = []

    def _stem(self, piece: Any) -> Path:
        paths = piece.paths if isinstance(piece, TextFile) else [piece.path]
        about = repr((piece, [(found.st_size, found.st_mtime_ns) for found in map(os.stat, paths)]))
        return self._folder / f"table-{hashlib.sha256(about.encode()).hexdigest()[:16]}"

    def _no_room(self, needed: str) -> DatasetError:
        return DatasetError(
            f"indexed reading needs {needed} for this table in {self._folder}, and the limit is half of the free "
            f"disk, {size(self._room)}; --set mode=streaming needs none, and TMPDIR chooses another disk"
        )

    def check_room(self, pieces: Sequence[Any]) -> None:
        unmade = [each for each in pieces if not self._stem(each).with_suffix(".done").exists()]
        self._files_to_make = len(unmade)
        if (needed := sum(map(_bytes_needed, unmade))) > self._room:
            raise self._no_room(f"about {size(needed)}")

    def _spend(self, rows: int, written: int) -> None:
        self._rows += rows
        self._written += written
        if self._written > self._room:
            for stem in self._stems:
                for ending in (".done", "", ".index", ".text", ".empty"):
                    stem.with_suffix(ending).unlink(missing_ok=True)
            raise self._no_room(f"more than {size(self._room)}")
        place = f"file {len(self._stems):,} of {self._files_to_make:,}"
        self._progress(f"Indexing {place}: {self._rows:,} rows so far; mode=streaming needs no index")

    def made(self, piece: Any, write: Callable[[str, Callable[[int, int], None]], int]) -> tuple[str, int]:
        """The stem of its files, and its rows. An earlier trial may have written them."""
        stem = self._stem(piece)
        if not (note := stem.with_suffix(".done")).exists():
            self._stems.append(stem)
            note.write_text(str(write(str(stem), self._spend)))
        return str(stem), int(note.read_text())


class _ArrowPart:
    def __init__(self, piece: ArrowFile, workshop: Workshop) -> None:
        self._piece = piece
        self._path = piece.path
        self.rows = 0
        if type(piece) is ArrowFile:  # Its subclasses read other formats, which cannot be mapped.
            self.rows = self._count_in_place()
        if not self.rows:
            self._path, self.rows = workshop.made(piece, self._copy)

    def _count_in_place(self) -> int:
        """0 for a file that is compressed or broken."""
        try:
            rows = 0
            before = pa.total_allocated_bytes()
            mapped = MappedFile(self._path)
            for batch in self._piece.batches_in(mapped):
                if pa.total_allocated_bytes() > before + batch.nbytes // 2:
                    return 0
                rows += batch.num_rows
                mapped.note_read()
            return rows
        except (pa.ArrowException, OSError, ValueError):
            return 0

    def _copy(self, stem: str, spend: Callable[[int, int], None]) -> int:
        batches, rows = self._piece.batches(), 0
        if (first := next(batches, None)) is not None:
            with pa.ipc.new_stream(stem, first.schema) as writer:
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
                    rows += batch.num_rows
                    spend(batch.num_rows, batch.nbytes)
        return rows

    def open(self) -> tuple[MappedFile, list[Any], list[int]]:
        mapped = MappedFile(self._path)
        batches = []
        for batch in self._piece.batches_in(mapped):
            batches.append(only(batch, self._piece.columns))
            mapped.note_read()
        mapped.release()
        return mapped, batches, list(itertools.accumulate((each.num_rows for each in batches), initial=0))

    def take(self, opened: tuple[MappedFile, list[Any], list[int]], numbers: Sequence[int]) -> list[Row | None]:
        mapped, batches, starts = opened
        with span("read"):
            places = ((bisect.bisect_right(starts, number) - 1, number) for number in numbers)
            found = fields_in(pa.concat_batches([batches[at].slice(number - starts[at], 1) for at, number in places]))
            mapped.release()
        piece = self._piece
        return [
            Row(fields, piece.path, piece.first_row + number) for number, fields in zip(numbers, found, strict=True)
        ]


class _TextPart:
    def __init__(self, file: TextFile, workshop: Workshop) -> None:
        self._file = file
        self._stem, self.rows = workshop.made(file, self._index)
        self.empty_rows = int(Path(f"{self._stem}.empty").read_text())

    def _index(self, stem: str, spend: Callable[[int, int], None]) -> int:
        """Each row's entry is its line, its offset and its length."""
        records = self._file.readable_records()
        is_in_place = self._file.can_be_read_in_place
        rows = 0
        with open(f"{stem}.index", "wb") as index, open(f"{stem}.text", "wb") as copy:
            while some := first_records(records, _ENTRIES_AT_ONCE, _CHARACTERS_AT_ONCE):
                entries, before = array.array("q"), copy.tell()
                end = before
                for line, offset, text in some:
                    if is_in_place:
                        entries.extend((line, offset, utf8_length(text)))
                    else:
                        length = copy.write(text.encode())
                        entries.extend((line, end, length))
                        end += length
                entries.tofile(index)
                rows += len(some)
                spend(len(some), len(some) * _ENTRY_BYTES + end - before)
        Path(f"{stem}.empty").write_text(str(self._file.empty_rows()))
        return rows

    def open(self) -> tuple[IO[bytes], IO[bytes]]:
        text = self._file.path if self._file.can_be_read_in_place else f"{self._stem}.text"
        return open(f"{self._stem}.index", "rb", buffering=0), open(text, "rb", buffering=0)

    def take(self, opened: tuple[IO[bytes], IO[bytes]], numbers: Sequence[int]) -> list[Row | None]:
        index, text = (each.fileno() for each in opened)
        with span("read"):
            entries = b"".join(os.pread(index, _ENTRY_BYTES, number * _ENTRY_BYTES) for number in numbers)
            places = np.frombuffer(entries, np.int64).reshape(-1, 3).tolist()
            records = [(line, os.pread(text, length, offset).decode()) for line, offset, length in places]
        with span("parse"):
            return list(itertools.starmap(self._file.parse, records))


def _is_there(piece: Any) -> bool:
    try:
        os.stat(piece.path)
    except OSError as error:
        note_failure("read", error, path=piece.path)
        return False
    return True


def _most_open_parts() -> int:
    """Each holds up to two descriptors, and half of them are left to the loader."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return _MOST_OPEN_PARTS
    return min(_MOST_OPEN_PARTS, descriptors // 4)


class IndexedTable:
    def __init__(self, pieces: Sequence[Any], workshop: Workshop) -> None:
        pieces = list(filter(_is_there, pieces))
        workshop.check_room(pieces)
        self._parts: list[Any] = [
            _TextPart(piece, workshop) if isinstance(piece, TextFile) else _ArrowPart(piece, workshop)
            for piece in pieces
        ]
        self._starts = list(itertools.accumulate((part.rows for part in self._parts), initial=0))
        self.empty_rows = sum(part.empty_rows for part in self._parts if isinstance(part, _TextPart))
        self._opened: PerProcess[Lru[Any]] = PerProcess(functools.partial(Lru, _most_open_parts()))

    def __len__(self) -> int:
        return self._starts[-1]

    def take(self, indices: Sequence[int]) -> list[Row | None]:
        wanted: dict[int, list[int]] = {}
        for index in indices:
            wanted.setdefault(bisect.bisect_right(self._starts, index) - 1, []).append(index)
        found: dict[int, Row | None] = {}
        for at, own in wanted.items():
            part = self._parts[at]
            numbers = [index - self._starts[at] for index in own]
            found.update(zip(own, part.take(self._opened().get(at, part.open), numbers), strict=True))
        return [found[index] for index in indices]
