"""The same files through the `datasets` library."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dltui.datasets.columns import Row
from dltui.datasets.libraries import library
from dltui.datasets.streams import Turn


class DatasetsLoader(NamedTuple):
    builder: str
    folder: Path
    encoding: str | None
    """None for a binary format."""

    def load(self, paths: list[str], streams: bool) -> Any:
        """The library's own decoding is off, so that both backends do the same with a row."""
        datasets = library("datasets", "backend=datasets")
        datasets.disable_progress_bars()
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Local files are nothing for the Hub to hear of.
        options = {"cache_dir": str(self.folder / "datasets")}
        if self.builder == "csv" and ".tsv" in paths[0]:
            options["sep"] = "\t"
        if self.encoding:
            options["encoding"] = self.encoding
        rows = datasets.load_dataset(self.builder, data_files=paths, split="train", streaming=streams, **options)
        for name, feature in (rows.features or {}).items():
            if isinstance(feature, (datasets.Image, datasets.Audio)):
                rows = rows.cast_column(name, type(feature)(decode=False))
        return rows


class StreamedFile:
    def __init__(self, loader: DatasetsLoader, path: str) -> None:
        self._rows = loader.load([path], streams=True)
        self._path = path

    def rows(self, turn: Turn) -> Iterator[Row]:
        # Iterated plainly, the library would share the file out among the workers once more.
        batches = (dict(each) for each in self._rows.iter(64))
        fields = (
            dict(zip(each, values, strict=True)) for each in batches for values in zip(*each.values(), strict=True)
        )
        numbered = itertools.islice(enumerate(fields), turn.first, None, turn.every)
        return (Row(each, self._path, number) for number, each in numbered)


class IndexedFiles:
    def __init__(self, loader: DatasetsLoader, paths: list[str]) -> None:
        self._rows = loader.load(paths, streams=False)
        self._path = paths[0]

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, name: str) -> Iterator[object]:
        if name in self._rows.column_names:
            for batch in self._rows.select_columns(name).iter(4096):
                yield from batch[name]

    def take(self, indices: Sequence[int]) -> list[Row | None]:
        found = self._rows.__getitems__(list(indices))
        return [Row(fields, self._path, index) for index, fields in zip(indices, found, strict=True)]
