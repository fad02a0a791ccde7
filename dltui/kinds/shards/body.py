"""Tar shards as a stream, through a real DataLoader."""

from __future__ import annotations

from collections.abc import Mapping

from dltui.datasets.archives import refuse_plain_archive
from dltui.datasets.file_words import counted
from dltui.datasets.libraries import library
from dltui.datasets.shards import Shard, WebDatasetShard
from dltui.kinds.files import encoding_of, files_of
from dltui.kinds.records import RowStream, first_rows, load_samples, plan
from dltui.kinds.shards.spec import KIND
from dltui.workloads import Context, Workload


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    if settings.get("backend") != "webdataset":
        return []
    return ["webdataset"]


def build(context: Context) -> Workload:
    is_builtin = context.knobs["backend"] == "builtin"
    if not is_builtin:
        library("webdataset", "backend=webdataset")
    paths = files_of(context, KIND).paths
    refuse_plain_archive(paths[0])
    reader = Shard if is_builtin else WebDatasetShard
    shards = [reader(path, encoding_of(context.knobs)) for path in paths]
    decoder, collator = plan(first_rows(shards, context), context)
    detail = counted(len(shards), "shard")
    return load_samples(RowStream(shards, decoder, context.knobs["buffer_size"]), collator, context, detail)
