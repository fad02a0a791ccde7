"""Rows of any source behind a DataLoader: decoded, collated, and by index or as a stream."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from torch.utils.data import Dataset, IterableDataset

from dltui.datasets import transforms
from dltui.datasets.audio import AudioDecoder
from dltui.datasets.columns import Columns, Row, Sample
from dltui.datasets.folders import VIDEO_SUFFIXES, first_few, suffix_of
from dltui.datasets.records import Collator, Decoder, samples_in
from dltui.datasets.streams import Turn, new_shuffler, own_pieces, shuffled
from dltui.datasets.tokens import tokenizer_named
from dltui.datasets.videos import VideoDecoder, is_video
from dltui.kinds.image_recipes import compose
from dltui.workloads import Context, UsageError, Workload, load

_ROWS_LOOKED_AT = 32
_PIECES_LOOKED_AT = 16


class Piece(Protocol):
    """A file, or a part of one, that can be read on its own. What is broken in it is named and left out."""

    def rows(self, turn: Turn) -> Iterator[Row]: ...


class Rows(Protocol):
    def __len__(self) -> int: ...

    def take(self, indices: Sequence[int]) -> list[Row | None]: ...


class RowStream(IterableDataset):
    def __init__(self, pieces: Sequence[Piece], decoder: Decoder, buffer_size: int) -> None:
        self._pieces = pieces
        self._decoder = decoder
        self._buffer_size = buffer_size
        self.transform = decoder.transform

    def __iter__(self) -> Iterator[Sample]:
        """The buffer holds rows before they are decoded, which are far smaller."""
        shuffler = new_shuffler(self._buffer_size)
        rows = itertools.chain.from_iterable(piece.rows(turn) for piece, turn in own_pieces(self._pieces, shuffler))
        return (each for each in map(self._decoder, shuffled(rows, self._buffer_size, shuffler)) if each is not None)


class IndexedRows(Dataset):
    def __init__(self, rows: Rows, decoder: Decoder) -> None:
        self._rows = rows
        self._decoder = decoder
        self.transform = decoder.transform

    def __len__(self) -> int:
        return len(self._rows)

    def __getitems__(self, indices: Sequence[int]) -> list[Sample | None]:
        return list(map(self._decoder, self._rows.take(indices)))


def _is_clip(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_clip, value))
    if isinstance(value, dict):
        return _is_clip(value.get("bytes") or value.get("path"))
    if isinstance(value, bytes):
        return is_video(value)
    return isinstance(value, str) and suffix_of(value) in VIDEO_SUFFIXES


def _describe(columns: Columns, rows: Sequence[Row], context: Context) -> None:
    decoded, passed_over = [], []
    for name in sorted(columns.media):
        are_clips = any(_is_clip(row.fields.get(name)) for row in rows)
        decoded.append(f"{name}, up to {context.knobs['max_frames']:,} frames" if are_clips else name)
    if columns.texts:
        decoded.append(f"{'+'.join(columns.texts)} into tokens")
    loaded = set(columns.names)
    raw = {name for row in rows for name, value in row.fields.items() if isinstance(value, bytes) and name in loaded}
    if raw := raw - columns.media:
        passed_over.append(f"the decoding of {first_few(sorted(raw))}")
    if columns.unfound:
        passed_over.append(f"the files that {first_few(columns.unfound)} names, which are not near the table")
    is_chosen = context.knobs["columns"] != "all"
    present = dict.fromkeys(name for row in rows for name in row.fields)
    if is_chosen and (left := [name for name in present if name not in loaded]):
        passed_over.append(f"the columns {first_few(left)}")
    context.describe(decoded=decoded, passed_over=passed_over)


def first_rows(pieces: Sequence[Piece], context: Context) -> list[Row]:
    looks = (piece.rows(Turn(0, 1)) for piece in pieces[:_PIECES_LOOKED_AT])
    if not (first := list(itertools.islice(itertools.chain.from_iterable(looks), _ROWS_LOOKED_AT))):
        raise UsageError(f"no row of {context.source} can be read")
    return first


def plan(first: Sequence[Row], context: Context) -> tuple[Decoder, Collator]:
    knobs = context.knobs
    tokenizer = tokenizer_named(knobs["tokenizer"], None if knobs["padding"] == "packed" else knobs["max_length"])
    columns = Columns.of(first, knobs["columns"], tokenizer is not None)
    if not (columns.texts or columns.tokens) and {"padding", "max_length"} & context.given.keys():
        context.warn("padding and max_length have no effect: there is no column of tokens, and no tokenizer is set.")
    _describe(columns, first, context)
    transform = compose(transforms, knobs["transforms"], knobs["image_size"])
    video = VideoDecoder(knobs["image_size"], knobs["max_frames"])
    decoder = Decoder(columns, transform, video, AudioDecoder(knobs["sample_rate"], knobs["max_seconds"]))
    return decoder, Collator(columns, tokenizer, knobs["padding"], knobs["max_length"])


def load_samples(dataset: Any, collator: Collator, context: Context, detail: str) -> Workload:
    workload = load(dataset, context, detail, collate_fn=collator)
    workload.count = samples_in
    return workload
