"""A table's rows through a real DataLoader."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dltui.datasets.choosing import Chosen
from dltui.datasets.columns import Columns
from dltui.datasets.folders import first_few
from dltui.datasets.streams import Turn
from dltui.datasets.tables.arrow import ArrowFile, parquet_pieces
from dltui.datasets.tables.csv_rows import CsvFile
from dltui.datasets.tables.indexed import IndexedTable, Workshop
from dltui.datasets.tables.json_rows import JsonFile
from dltui.datasets.tables.layout import Choices
from dltui.datasets.tables.partitions import Partitioned, partition_columns
from dltui.datasets.tables.preview import Preview
from dltui.datasets.tables.text import TextFile
from dltui.kinds.files import files_of
from dltui.kinds.records import IndexedRows, RowStream, encoding_of, load_samples, plan
from dltui.kinds.table.datasets_backend import IndexedFiles, StreamedFile
from dltui.workloads import Context, UsageError, Workload

_ROWS_COMPARED = 32
_FILES_TOLD_OF = 16


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return ["datasets"] * (settings.get("backend") == "datasets")


def _choices(knobs: Mapping[str, Any]) -> Choices:
    header = knobs["header"].lower()
    if header not in ("auto", "none") and not (header.isdecimal() and int(header) > 0):
        raise UsageError(f"header must be the number of a line, such as 1, or none or auto, not '{header}'")
    return Choices(knobs["separator"], header, knobs["decimal"])


def _pieces(chosen: Chosen, knobs: Mapping[str, Any], readers: int = 0) -> list[Any]:
    """A parquet file is cut into pieces, so that there are enough for this many readers."""
    if chosen.format == "parquet":
        return [piece for path in chosen.paths for piece in parquet_pieces(path, -(-readers // len(chosen.names)))]
    if chosen.format == "Arrow":
        return [ArrowFile(path) for path in chosen.paths]
    encoding = encoding_of(knobs)
    if chosen.format == "CSV":
        return [CsvFile(path, encoding, _choices(knobs)) for path in chosen.paths]
    if chosen.format == "JSON Lines":
        return [JsonFile(path, encoding) for path in chosen.paths]
    return [TextFile(path, encoding) for path in chosen.paths]


def _columns_of(file: Chosen, knobs: Mapping[str, Any]) -> set[str]:
    rows = (row for piece in _pieces(file, knobs) for row in piece.rows(Turn(0, 1)))
    return {column for row in itertools.islice(rows, _ROWS_COMPARED) for column in row.fields}


def _narrowed(pieces: list[Any], columns: Columns) -> list[Any]:
    """Columnar files are spared the columns that are not loaded."""
    wanted = (*columns.names, *["attention_mask"] * bool(columns.tokens))
    return [replace(each, columns=wanted) if isinstance(each, ArrowFile) else each for each in pieces]


def _tell_of_layouts(files: list[TextFile], root: str, context: Context) -> None:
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


def build(context: Context) -> Workload:
    knobs, folder = context.knobs, context.cache or context.scratch
    chosen = files_of(context, "table", lambda file: _columns_of(file, knobs))
    streams, is_builtin = knobs["mode"] == "streaming", knobs["backend"] == "builtin"
    pieces = _pieces(chosen, knobs, max(4 * knobs["workers"], 1) if streams else 0)
    partitions = partition_columns(chosen.root, chosen.names) if is_builtin else {}

    def with_partitions(source: Any) -> Any:
        return Partitioned(source, partitions) if partitions else source

    is_text = chosen.format not in ("parquet", "Arrow")
    if is_text and is_builtin:
        _tell_of_layouts(pieces, chosen.root, context)
    decoder, collator = plan(list(map(with_partitions, [Preview(pieces)] if is_text else pieces)), context)
    decoder = replace(decoder, is_of_table=True)
    pieces = _narrowed(pieces, decoder.columns)
    form = "JSON" if chosen.format == "JSON Lines" else chosen.format  # The files may be arrays too.
    detail = f"{len(chosen.names):,} {form} {'file' if len(chosen.names) == 1 else 'files'}"
    if streams:
        if not is_builtin:
            pieces = [StreamedFile(chosen.format, path, folder, encoding_of(knobs)) for path in chosen.paths]
        stream = RowStream(list(map(with_partitions, pieces)), decoder, knobs["buffer_size"])
        return load_samples(stream, collator, context, detail)
    if is_builtin:
        table = IndexedTable(pieces, Workshop(folder, context.progress))
        if table.empty_rows:
            context.describe(passed_over=[f"{table.empty_rows:,} empty {'row' if table.empty_rows == 1 else 'rows'}"])
        rows = with_partitions(table)
    else:
        rows = IndexedFiles(chosen, folder, encoding_of(knobs))
    return load_samples(IndexedRows(rows, decoder), collator, context, f"{len(rows):,} rows in {detail}")
