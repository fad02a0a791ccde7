"""Tables: parquet, Arrow, JSON, CSV and plain text."""

from dltui.datasets.detection import holds
from dltui.kinds.media_knobs import RECORD_KNOBS, TOGETHER
from dltui.workloads import Kind, Knob, loader_knobs

KIND = Kind(
    name="table",
    body="dltui.kinds.table.body",
    claims=lambda source: holds(source, "table"),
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
