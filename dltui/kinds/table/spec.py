"""Tables: parquet, Arrow, JSON, CSV and plain text."""

from dataclasses import dataclass

from dltui.datasets.formats import TEXT, also_compressed
from dltui.kinds.media_knobs import RECORD_KNOBS, TOGETHER
from dltui.workloads import Format, Kind, Knob, loader_knobs


@dataclass(frozen=True, kw_only=True)
class TableFormat(Format):
    reader: str
    """`MODULE:FUNCTION`. Given a path and `ReadOptions`, it returns a list of `TextFile`s or of `ArrowFile`s."""
    datasets_builder: str | None = None
    """What the `datasets` library calls this format, if `backend=datasets` can read it."""


FORMATS = (
    TableFormat(
        "parquet", ("parquet", "pq"), reader="dltui.datasets.tables.arrow:open_parquet", datasets_builder="parquet"
    ),
    TableFormat(
        "Arrow", ("arrow", "feather"), reader="dltui.datasets.tables.arrow:open_arrow", datasets_builder="arrow"
    ),
    TableFormat(
        "JSON",
        also_compressed("jsonl", "ndjson", "json"),
        may_be_labels=True,
        reader="dltui.datasets.tables.json_rows:open_json",
        datasets_builder="json",
    ),
    TableFormat(
        "CSV",
        also_compressed("csv", "tsv"),
        may_be_labels=True,
        reader="dltui.datasets.tables.csv_rows:open_csv",
        datasets_builder="csv",
    ),
    TableFormat(
        TEXT,
        also_compressed("txt"),
        may_be_labels=True,
        reader="dltui.datasets.tables.text:open_text",
        datasets_builder="text",
    ),
)

KIND = Kind(
    name="table",
    body="dltui.kinds.table.body",
    formats=FORMATS,
    knobs=(
        Knob("mode", "indexed", "By index, or as a stream through a shuffle buffer.", choices=("indexed", "streaming")),
        *loader_knobs(),
        *RECORD_KNOBS,
        TOGETHER,
        Knob(
            "separator",
            "auto",
            "What stands between the cells of a CSV file.",
            choices=("auto", "comma", "semicolon", "tab", "bar", "none"),
        ),
        Knob("header", "auto", "The number of the line that names a CSV file's columns, or none."),
        Knob("decimal", "auto", "The decimal mark in a CSV file.", choices=("auto", "point", "comma")),
        Knob("backend", "builtin", "Whose code reads the rows.", choices=("builtin", "datasets")),
    ),
)
