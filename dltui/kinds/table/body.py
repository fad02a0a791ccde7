"""A table's rows through a real DataLoader."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dltui.datasets.choosing import Chosen
from dltui.datasets.columns import Columns
from dltui.datasets.folders import first_few
from dltui.datasets.streams import Turn
from dltui.datasets.tables.arrow import ArrowFile, parquet_pieces
from dltui.datasets.tables.indexed import IndexedTable, Workshop
from dltui.datasets.tables.text import CsvFile, TextFile
from dltui.kinds.files import files_of
from dltui.kinds.records import IndexedRows, Rows, RowStream, load_samples, plan
from dltui.kinds.table.datasets_backend import IndexedFiles, StreamedFile
from dltui.workloads import Context, Workload

_MOST_INDEXED_BYTES = 2 << 30
_MOST_COMPARED, _ROWS_COMPARED, _ALIKE = 64, 32, 0.7
_READERS = {"Arrow": ArrowFile, "JSON Lines": TextFile, "CSV": CsvFile}


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return ["datasets"] * (settings.get("backend") == "datasets")


def _pieces(chosen: Chosen, readers: int) -> list[Any]:
    if chosen.format != "parquet":
        return list(map(_READERS[chosen.format], chosen.paths))
    return [piece for path in chosen.paths for piece in parquet_pieces(path, -(-readers // len(chosen.names)))]


def _of_one_table(chosen: Chosen, context: Context) -> Chosen:
    """A folder may hold several tables. Files are passed over whose columns are not like the largest one's."""

    def columns(name: str) -> set[str]:
        rows = (row for piece in _pieces(replace(chosen, names=[name]), 1)[:1] for row in piece.rows(Turn(0, 1)))
        return {column for row in itertools.islice(rows, _ROWS_COMPARED) for column in row.fields}

    if not 1 < len(chosen.names) <= _MOST_COMPARED:
        return chosen
    found = {name: columns(name) for name in chosen.names}
    sizes = {name: os.path.getsize(os.path.join(chosen.root, name)) for name in chosen.names if found[name]}
    wanted = found[largest := max(sizes, key=sizes.__getitem__, default=chosen.names[0])]
    others = [name for name in sizes if len(found[name] & wanted) < _ALIKE * len(found[name] | wanted)]
    if others:
        context.warn(f"Passed over, as their columns differ from those of {largest}: {first_few(others)}.")
    return replace(chosen, names=[name for name in chosen.names if name not in others])


def _narrowed(pieces: list[Any], columns: Columns) -> list[Any]:
    """Columnar files are spared the columns that are not loaded."""
    wanted = (*columns.names, *["attention_mask"] * bool(columns.tokens))
    return [replace(each, columns=wanted) if isinstance(each, ArrowFile) else each for each in pieces]


def _indexed(pieces: list[Any], context: Context) -> Rows:
    folder = context.cache or context.scratch
    workshop = Workshop(folder, min(_MOST_INDEXED_BYTES, shutil.disk_usage(folder).free // 4), context.progress)
    table = IndexedTable(pieces, workshop)
    if workshop.budget <= 0:
        context.warn(
            f"Only the first {len(table):,} rows were indexed, to spare time and disk. mode=streaming reads all."
        )
    return table


def build(context: Context) -> Workload:
    knobs, folder = context.knobs, context.cache or context.scratch
    chosen = _of_one_table(files_of(context, "table"), context)
    streams, is_builtin = knobs["mode"] == "streaming", knobs["backend"] == "builtin"
    pieces = _pieces(chosen, 4 * knobs["workers"] if streams and knobs["workers"] else 1)
    decoder, collator = plan(pieces, context)
    pieces, detail = (
        _narrowed(pieces, decoder.columns),
        f"{len(chosen.names):,} {chosen.format} file{'s' * (len(chosen.names) != 1)}",
    )
    if streams:
        pieces = pieces if is_builtin else [StreamedFile(chosen.format, path, folder) for path in chosen.paths]
        return load_samples(RowStream(pieces, decoder, knobs["buffer_size"]), collator, context, detail)
    rows = _indexed(pieces, context) if is_builtin else IndexedFiles(chosen, folder)
    return load_samples(IndexedRows(rows, decoder), collator, context, f"{len(rows):,} rows in {detail}")
