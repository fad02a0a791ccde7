"""A table's rows through a real DataLoader."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dltui.datasets.choosing import Chosen
from dltui.datasets.columns import Columns, Row
from dltui.datasets.file_words import counted
from dltui.datasets.folders import first_few
from dltui.datasets.formats import TEXT
from dltui.datasets.streams import Turn
from dltui.datasets.tables.arrow import ArrowFile
from dltui.datasets.tables.indexed import IndexedTable, Workshop
from dltui.datasets.tables.options import ReadOptions
from dltui.datasets.tables.partitions import Partitioned, partition_columns
from dltui.datasets.tables.preview import Preview
from dltui.datasets.tables.text import TextFile
from dltui.kinds.files import encoding_of, files_of
from dltui.kinds.records import IndexedRows, Rows, RowStream, first_rows, load_samples, plan
from dltui.kinds.table.datasets_backend import DatasetsLoader, IndexedFiles, StreamedFile
from dltui.kinds.table.sides import parallel_pieces
from dltui.kinds.table.spec import FORMATS, KIND
from dltui.kinds.table.split_column import SplitPiece, SplitRows, split_column
from dltui.workloads import Context, UsageError, Workload

_ROWS_COMPARED = 32
_FILES_TOLD_OF = 16
_FORMATS = {form.name: form for form in FORMATS}


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    modules = [form.reader.partition(":")[0] for form in FORMATS]
    if settings.get("backend") == "datasets":
        modules.append("datasets")
    return modules


def _pieces(chosen: Chosen, knobs: Mapping[str, Any], readers: int = 0) -> list[Any]:
    """Files are cut into pieces where their format allows, so that there are enough for this many readers."""
    open_file = pkgutil.resolve_name(_FORMATS[chosen.format].reader)
    options = ReadOptions(encoding_of(knobs), math.ceil(readers / len(chosen.names)), knobs)
    return [piece for path in chosen.paths for piece in open_file(path, options)]


def _columns_of(file: Chosen, knobs: Mapping[str, Any]) -> set[str]:
    rows = (row for piece in _pieces(file, knobs) for row in piece.rows(Turn(0, 1)))
    return {column for row in itertools.islice(rows, _ROWS_COMPARED) for column in row.fields}


def _narrowed(pieces: list[Any], columns: Columns, *also: str) -> list[Any]:
    """Columnar files are spared the columns that are not loaded."""
    wanted = (*columns.names, *also)
    if columns.tokens:
        wanted += ("attention_mask",)
    return [replace(each, columns=wanted) if isinstance(each, ArrowFile) else each for each in pieces]


def _tell_of_layouts(files: Sequence[TextFile], root: str, context: Context) -> None:
    """What several files have in common is said once, of the first."""
    notes: dict[str, list[str]] = {}
    passed_over: dict[str, list[str]] = {}
    for file in files[:_FILES_TOLD_OF]:
        name = os.path.relpath(file.path, root or ".")
        with contextlib.suppress(OSError):  # The file is named when its rows are read.
            for note in file.notes():
                notes.setdefault(note, []).append(name)
            for phrase in file.passed_over():
                passed_over.setdefault(phrase, []).append(name)
    for note, names in notes.items():
        context.warn(f"{first_few(names, 1)}, {note}.")
    context.describe(passed_over=[f"{phrase} of {first_few(names, 1)}" for phrase, names in passed_over.items()])


class _Table:
    """The chosen files, and the ways to read them."""

    def __init__(self, chosen: Chosen, context: Context) -> None:
        knobs = context.knobs
        self._chosen = chosen
        self._context = context
        self._folder = context.cache or context.scratch
        self._is_builtin = knobs["backend"] == "builtin"
        self._partitions = {}
        if self._is_builtin:
            self._partitions = partition_columns(chosen.root, chosen.names)
        self._pieces = self._open()
        self._is_text = any(isinstance(piece, TextFile) for piece in self._pieces)
        if self._is_text and self._is_builtin:
            _tell_of_layouts(self._pieces, chosen.root, context)

    def _open(self) -> list[Any]:
        knobs = self._context.knobs
        if self._chosen.format == TEXT and (parallel := parallel_pieces(self._chosen, self._context)):
            if not self._is_builtin:
                raise UsageError("backend=datasets cannot read text side by side; add --set together=no")
            return parallel
        if knobs["mode"] == "streaming":
            return _pieces(self._chosen, knobs, readers=max(4 * knobs["workers"], 1))
        return _pieces(self._chosen, knobs)

    def _datasets_loader(self) -> DatasetsLoader:
        builder = _FORMATS[self._chosen.format].datasets_builder
        if builder is None:
            raise UsageError(f"backend=datasets cannot read {self._chosen.format} files; use backend=builtin")
        encoding = None
        if self._is_text:
            encoding = encoding_of(self._context.knobs)
        return DatasetsLoader(builder, self._folder, encoding)

    def _with_partitions(self, source: Any) -> Any:
        if self._partitions:
            return Partitioned(source, self._partitions)
        return source

    def _column(self, name: str) -> Iterator[object]:
        return itertools.chain.from_iterable(piece.column(name) for piece in self._pieces)

    def first_rows(self) -> list[Row]:
        pieces = [Preview(self._pieces)] if self._is_text else self._pieces
        return first_rows(list(map(self._with_partitions, pieces)), self._context)

    def stream(self, first: list[Row], columns: Columns) -> list[Any]:
        chosen, context = self._chosen, self._context
        split = split_column(chosen, first, self._column, context)
        if not self._is_builtin:
            loader = self._datasets_loader()
            pieces: list[Any] = [StreamedFile(loader, path) for path in chosen.paths]
        elif split:
            pieces = _narrowed(self._pieces, columns, split.name)
        else:
            pieces = _narrowed(self._pieces, columns)
        if split:
            pieces = [SplitPiece(piece, split) for piece in pieces]
        return list(map(self._with_partitions, pieces))

    def indexed(self, first: list[Row], columns: Columns) -> Rows:
        chosen, context = self._chosen, self._context
        if self._is_builtin:
            split = split_column(chosen, first, self._column, context)
            table = IndexedTable(_narrowed(self._pieces, columns), Workshop(self._folder, context.progress))
            if table.empty_rows:
                context.describe(passed_over=[counted(table.empty_rows, "empty row")])
            rows = self._with_partitions(table)
        else:
            rows = IndexedFiles(self._datasets_loader(), chosen.paths)
            split = split_column(chosen, first, rows.column, context)
        if split:
            return SplitRows(rows, split.numbers())
        return rows


def build(context: Context) -> Workload:
    knobs = context.knobs
    chosen = files_of(context, KIND, lambda file: _columns_of(file, knobs))
    table = _Table(chosen, context)
    first = table.first_rows()
    decoder, collator = plan(first, context)
    decoder = replace(decoder, is_of_table=True)
    detail = counted(len(chosen.names), f"{chosen.format} file")
    if knobs["mode"] == "streaming":
        stream = RowStream(table.stream(first, decoder.columns), decoder, knobs["buffer_size"])
        return load_samples(stream, collator, context, detail)
    rows = table.indexed(first, decoder.columns)
    return load_samples(IndexedRows(rows, decoder), collator, context, f"{counted(len(rows), 'row')} in {detail}")
