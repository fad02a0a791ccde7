"""WebDataset shards: tar files in which the files of one sample share a name up to its first dot."""

from __future__ import annotations

import gzip
import io
import json
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dltui.datasets.columns import Row
from dltui.datasets.libraries import library
from dltui.datasets.streams import Turn
from dltui.model.errors import UsageError
from dltui.model.text import GIVE_ENCODING, decode_text
from dltui.probe.measure.spans import note_failure, span

_PARSERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("cls", "cls2", "class", "index", "inx", "id"), int),
    "npy": lambda data: np.load(io.BytesIO(data), allow_pickle=False),
}
"""Nothing is unpickled: a shard may come from anywhere."""
_TEXT = ("txt", "text", "transcript", "caption")
_JSON = ("json", "jsn")
_MOST_UNZIPPED_BYTES = 2 << 30
_PIECE_BYTES = 64 << 10
Files = tuple[str, dict[str, bytes]]


def ending_of(name: str) -> str:
    """What a member holds once it is unpacked: `json` of `meta.json.gz`."""
    return name.lower().removesuffix(".gz").rpartition(".")[2]


def is_parsed(ending: str) -> bool:
    return ending in (*_PARSERS, *_TEXT, *_JSON, "npz")


def _unzipped(data: bytes) -> bytes:
    unzipped = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while piece := file.read(_PIECE_BYTES):
            unzipped.write(piece)
            if unzipped.tell() > _MOST_UNZIPPED_BYTES:
                raise ValueError(f"a gzipped member is larger than the limit of {_MOST_UNZIPPED_BYTES >> 30} GiB")
    return unzipped.getvalue()


def _parsed(files: dict[str, bytes], place: str, encoding: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, data in files.items():
        if name.endswith(".gz"):
            data = _unzipped(data)
        if (ending := ending_of(name)) == "npz":
            with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
                fields |= {f"{name}.{key}": arrays[key] for key in arrays}
        elif ending in _TEXT or ending in _JSON:
            text = decode_text(data, f"{place}.{name}", encoding, GIVE_ENCODING)
            fields[name] = json.loads(text) if ending in _JSON else text
        else:
            fields[name] = _PARSERS.get(ending, bytes)(data)
    for name in ("json", "json.gz"):
        if isinstance(fields.get(name), dict):  # its text and tokens are found as columns
            fields = fields.pop(name) | fields
    return fields


@dataclass(frozen=True)
class Shard:
    path: str
    encoding: str = "utf-8"

    def _members(self, archive: tarfile.TarFile) -> Iterator[tuple[str, str, tarfile.TarInfo]]:
        while (member := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]
            folder, slash, name = member.name.rpartition("/")
            stem, _, extension = name.partition(".")
            if member.isreg() and stem and extension and not member.name.startswith("__"):
                yield folder + slash + stem, extension.lower(), member
        if self.path.lower().endswith(".tar"):  # tarfile takes a damaged header for the end
            archive.fileobj.seek(archive.offset)
            if (end := archive.fileobj.read(tarfile.BLOCKSIZE)) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it is damaged" if len(end) == tarfile.BLOCKSIZE else "it is cut off")

    def _files(self, turn: Turn) -> Iterator[Files]:
        key = ""
        files: dict[str, bytes] = {}
        number = -1
        with tarfile.open(self.path) as archive:
            for own_key, extension, member in self._members(archive):
                if own_key != key:
                    if files:
                        yield key, files
                    key = own_key
                    files = {}
                    number += 1
                if turn.has(number):
                    archive.fileobj.seek(member.offset_data)
                    files[extension] = archive.fileobj.read(member.size)
        if files:
            yield key, files

    def rows(self, turn: Turn) -> Iterator[Row]:
        samples = self._files(turn)
        while True:
            with span("read"):
                try:
                    key, files = next(samples)
                except StopIteration:
                    return
                except Exception as error:  # decompressors raise many types
                    reason = "it is no tar file" if "could not be opened" in str(error) else error
                    note_failure("read", OSError(f"the rest of this shard is skipped: {reason}"), path=self.path)
                    return
                try:
                    row = Row(_parsed(files, key, self.encoding), self.path, key)
                except (UsageError, ValueError, EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error) as error:
                    note_failure("decode", error, path=str(Row({}, self.path, key)))
                    continue
            yield row


class WebDatasetShard(Shard):
    def _files(self, turn: Turn) -> Iterator[Files]:
        iterators = library("webdataset", "backend=webdataset").tariterators
        with open(self.path, "rb") as stream:
            samples: Iterable[Any] = iterators.group_by_keys(
                iterators.tar_file_expander([{"url": self.path, "stream": stream}])
            )
            for number, sample in enumerate(samples):
                if turn.has(number):
                    yield sample["__key__"], {name: data for name, data in sample.items() if name[:2] != "__"}
