"""The same files through the `datasets` library."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dltui.datasets.choosing import Chosen
from dltui.datasets.columns import Row
from dltui.datasets.libraries import library
from dltui.datasets.streams import Turn


def _opened(form: str, paths: list[str], folder: Path, encoding: str, streams: bool) -> Any:
    """Its own decoding is off, so that both backends do the same with a row."""
    datasets = library("datasets", "backend=datasets")
    datasets.disable_progress_bars()
    options = {"sep": "\t"} if form == "CSV" and ".tsv" in paths[0] else {}
    if form not in ("parquet", "Arrow"):
        options["encoding"] = encoding
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # local files are nothing for the Hub to hear of
    builder, cache = form.split()[0].lower(), str(folder / "datasets")
    rows = datasets.load_dataset(
        builder, data_files=paths, split="train", streaming=streams, cache_dir=cache, **options
    )
    for name, feature in (rows.features or {}).items():
        if isinstance(feature, (datasets.Image, datasets.Audio)):
            rows = rows.cast_column(name, type(feature)(decode=False))
    return rows


class StreamedFile:
    def __init__(self, form: str, path: str, folder: Path, encoding: str) -> None:
        self._rows, self._path = _opened(form, [path], folder, encoding, streams=True), path

    def rows(self, turn: Turn) -> Iterator[Row]:
        # Iterated plainly, the library would share the file out among the workers once more.
        batches = (dict(each) for each in self._rows.iter(64))
        fields = (
            dict(zip(each, values, strict=True)) for each in batches for values in zip(*each.values(), strict=True)
        )
        numbered = itertools.islice(enumerate(fields), turn.first, None, turn.every)
        return (Row(each, self._path, number) for number, each in numbered)


class IndexedFiles:
    def __init__(self, chosen: Chosen, folder: Path, encoding: str) -> None:
        self._rows, self._path = _opened(chosen.format, chosen.paths, folder, encoding, streams=False), chosen.paths[0]

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, name: str) -> Iterator[object]:
        if name in self._rows.column_names:
            for batch in self._rows.select_columns(name).iter(4096):
                yield from batch[name]

    def take(self, indices: Sequence[int]) -> list[Row | None]:
        found = self._rows.__getitems__(list(indices))
        return [Row(fields, self._path, index) for index, fields in zip(indices, found, strict=True)]
