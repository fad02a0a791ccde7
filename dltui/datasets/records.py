"""From a row of a table or a shard to a sample, and from samples to a batch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dltui.datasets.audio import AudioDecoder, is_audio
from dltui.datasets.columns import (
    Columns,
    Row,
    Sample,
    file_near,
    is_empty,
    is_media,
    is_prose,
    numbers_of,
    text_of,
    under_another_ending,
)
from dltui.datasets.images import decode_image
from dltui.datasets.tokens import Tokenizer, token_batch
from dltui.datasets.videos import VideoDecoder, is_video
from dltui.probe.measure.spans import note_failure, span

TEXT = "__text__"
COUNT = "__samples__"
"""In a batch: how many samples it was made of. Packing and failures both leave no axis that says so."""
_MOST_SINGLE_NUMBERS = 8  # more of them become one field


@dataclass(frozen=True)
class Decoder:
    columns: Columns
    transform: Callable[[Any], Any]
    video: VideoDecoder
    audio: AudioDecoder
    is_of_table: bool = False
    """A table's rows may differ: some have an image and some only text, and a column may first appear far down."""

    def _media(self, value: Any, file: str) -> Any:
        if isinstance(value, list):
            return [self._media(each, file) for each in value]
        if isinstance(value, dict) and value.get("array") is not None:
            return self.audio.resampled(np.asarray(value["array"], np.float32), value["sampling_rate"])
        if isinstance(value, dict):
            value = value.get("bytes") or value.get("path")
        if isinstance(value, str):
            with span("read"), open(file_near(value, file) or value, "rb", buffering=0) as stream:
                value = stream.read()
        if is_video(value):
            return self.video.decode(value)
        if is_audio(value):
            return self.audio.decode(value)
        return self.transform(decode_image(value))

    def _sample(self, row: Row) -> Sample:
        columns, fields = self.columns, row.fields
        sample = {name: fields.get(name) for name in columns.names}
        for name in columns.media:
            if not is_empty(value := sample[name]) or (value := under_another_ending(name, fields)) is not None:
                sample[name] = self._media(value, row.file)
            elif self.is_of_table and any(is_prose(text_of(each)) for each in fields.values()):
                sample[name] = None
            else:
                raise ValueError(f"it has no {name}")
        if self.is_of_table and columns.known is not None and not columns.known.issuperset(fields):
            for name in fields.keys() - columns.known:
                value = fields[name]
                sample[name] = self._media(value, row.file) if is_media(value, row.file) else value
        if columns.texts:
            sample[TEXT] = "\n".join(filter(None, (text_of(sample.pop(name)) for name in columns.texts)))
            if not sample[TEXT]:
                raise ValueError(f"it has no text in {', '.join(columns.texts)}")
        if columns.tokens:
            if sample[columns.tokens] is None or (ids := np.asarray(sample[columns.tokens], np.int64)).ndim != 1:
                raise ValueError(f"its {columns.tokens} is not a list of tokens")
            mask = fields.get("attention_mask")
            sample[columns.tokens] = ids if mask is None else ids[np.asarray(mask, bool)]
        return sample

    def __call__(self, row: Row | None) -> Sample | None:
        """None, after naming the row, if it is broken."""
        try:
            if row is None:
                return None
            return self._sample(row)
        except Exception as error:  # decoders raise many types
            note_failure("decode", error, path=str(row))
            return None


def _padded(arrays: Sequence[Any]) -> Any:
    batch = np.zeros(
        (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), np.result_type(*{each.dtype for each in arrays})
    )
    for at, array in enumerate(arrays):
        batch[at, : len(array)] = array
    return batch


def as_tensor(array: Any) -> Any:
    """torch can do little with unsigned numbers wider than a byte, and nothing with another byte order."""
    is_wide = array.dtype.kind == "u" and array.dtype.itemsize > 1
    return torch.from_numpy(array.astype(np.int64 if is_wide else array.dtype.newbyteorder("="), copy=False))


def _stacked(values: list[Any]) -> Any:
    """A tensor where the values allow one. Sequences of different lengths are padded."""
    if all(isinstance(each, torch.Tensor) for each in values):
        if len({each.shape for each in values}) == 1:
            return torch.utils.data.default_collate(values)
        return values
    if all(isinstance(each, (complex, np.ndarray)) and np.iscomplexobj(each) for each in values):
        if len(set(map(np.shape, values))) == 1:
            return np.array(values)
        return values
    if not isinstance(values[0], (list, np.ndarray)):
        array = numbers_of(values)
        if array is None:
            return values
        return array
    if all(type(each) is np.ndarray for each in values) and len({(each.shape, each.dtype) for each in values}) == 1:
        if (array := numbers_of(np.array(values))) is None:
            return values
        return array
    arrays = list(map(numbers_of, values))
    if any(each is None or not each.ndim or each.shape[1:] != arrays[0].shape[1:] for each in arrays):
        return values
    return _padded(arrays)


def _sharing_memory(columns: dict[str, Any]) -> dict[str, Any]:
    """Columns of one type as rows of one tensor, which a worker hands over with one descriptor."""
    tensors: dict[str, Any] = {}
    for dtype in {each.dtype for each in columns.values()}:
        names = [name for name, each in columns.items() if each.dtype == dtype]
        if len(names) > 1:
            tensors |= dict(zip(names, as_tensor(np.array([columns[name] for name in names])), strict=True))
    return tensors


@dataclass(frozen=True)
class Collator:
    columns: Columns | None = None
    tokenizer: Tokenizer | None = None
    padding: str = "longest"
    max_length: int = 512

    def __call__(self, samples: Sequence[Mapping[str, Any] | None]) -> Sample:
        loaded = [each for each in samples if each is not None]
        batch: Sample = {}
        names = dict.fromkeys(itertools.chain.from_iterable(loaded))
        fields: dict[str, list[Any]] = {name: [each.get(name) for each in loaded] for name in names}
        if loaded and self.columns and self.columns.texts and self.tokenizer:
            with span("tokenize"):
                rows = self.tokenizer(fields.pop(TEXT))
            batch = token_batch(rows, self.padding, self.max_length)
        elif loaded and self.columns and self.columns.tokens:
            batch = token_batch(fields.pop(self.columns.tokens), self.padding, self.max_length)
        stacked = {name: _stacked(values) for name, values in fields.items()}
        single = [name for name, each in stacked.items() if isinstance(each, np.ndarray) and each.ndim == 1]
        if len(single) > _MOST_SINGLE_NUMBERS:
            stacked["features"] = np.stack([stacked.pop(name) for name in single], axis=1, dtype=np.float32)
        else:
            stacked |= _sharing_memory({name: stacked[name] for name in single})
        tensors = {name: as_tensor(each) if isinstance(each, np.ndarray) else each for name, each in stacked.items()}
        return {**batch, **{name: each for name, each in tensors.items() if name not in batch}, COUNT: len(loaded)}


def samples_in(batch: Sample) -> int:
    return int(batch[COUNT])
