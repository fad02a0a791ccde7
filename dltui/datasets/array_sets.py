"""Datasets over stored arrays: by rows, by whole arrays, or by windows of tokens."""

from __future__ import annotations

import bisect
import functools
import itertools
import zipfile
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from torch.utils.data import Dataset

from dltui.datasets.arrays import OpenFile, Stored, bytes_in, whole_file
from dltui.datasets.caching import Lru, PerProcess
from dltui.datasets.columns import Sample
from dltui.datasets.images import decode_image
from dltui.datasets.listing import PathList
from dltui.probe.measure.spans import note_failure, span

_OPEN_FILES = 128


class Field:
    """Each of its arrays gives so many samples, and `place` says where one lies."""

    def __init__(self, arrays: Sequence[Stored], samples: Callable[[Stored], int], window: int | None) -> None:
        self.arrays = arrays
        self._window = window
        self._starts = list(itertools.accumulate(map(samples, arrays), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def place(self, index: int) -> tuple[Stored, int | slice | tuple[()]]:
        at = bisect.bisect_right(self._starts, index) - 1
        number, window = index - self._starts[at], self._window
        if window is None:
            return self.arrays[at], number
        if window == 0:  # The sample is the whole array.
            return self.arrays[at], ()
        return self.arrays[at], slice(number * window, (number + 1) * window)

    @classmethod
    def of_rows(cls, arrays: Sequence[Stored]) -> Field:
        return cls(arrays, lambda each: each.shape[0], None)

    @classmethod
    def of_wholes(cls, arrays: Sequence[Stored]) -> Field:
        return cls(arrays, lambda each: 1, 0)

    @classmethod
    def of_windows(cls, arrays: Sequence[Stored], length: int) -> Field:
        return cls(arrays, lambda each: each.shape[0] // length, length)


class ArrayFields(Dataset):
    """`numbers` are those of the fields' samples that it has, if not all."""

    def __init__(
        self, fields: dict[str, Field], transform: Callable[[Any], Any] | None = None, numbers: Any = None
    ) -> None:
        self._fields = fields
        self.transform = transform
        self._numbers = numbers
        self._encoded = [name for name, field in fields.items() if field.arrays[0].encoded]
        self._opened: PerProcess[Lru[OpenFile]] = PerProcess(functools.partial(Lru, _OPEN_FILES))

    def __len__(self) -> int:
        if self._numbers is not None:
            return len(self._numbers)
        return len(next(iter(self._fields.values())))

    def _sample(self, index: int, opened: dict[str, OpenFile]) -> Sample | None:
        sample = {}
        for name, field in self._fields.items():
            stored, part = field.place(index)
            try:
                if (file := opened.get(stored.path)) is None:
                    file = self._opened().get(stored.path, functools.partial(OpenFile, stored))
                    if len(opened) < _OPEN_FILES:
                        opened[stored.path] = file
                values: Any = file.read(stored, part)
            except (OSError, ValueError, KeyError) as error:
                note_failure("read", error, index, stored.path)
                return None
            sample[name] = bytes_in(values) if stored.encoded else _plain(values)
        return sample

    def _decoded(self, sample: Sample | None, index: int) -> Sample | None:
        if sample is None or self.transform is None:
            return sample
        for name in self._encoded:
            try:
                sample[name] = self.transform(decode_image(sample[name]))
            except Exception as error:  # Pillow's decoders raise many types
                note_failure("decode", error, index, self._fields[name].place(index)[0].path)
                return None
        return sample

    def __getitems__(self, indices: Sequence[int]) -> list[Sample | None]:
        if self._numbers is not None:
            indices = self._numbers[list(indices)].tolist()
        with span("read"):
            opened: dict[str, OpenFile] = {}
            samples = [self._sample(index, opened) for index in indices]
        if self._encoded:
            return list(map(self._decoded, samples, indices))
        return samples


def _plain(values: Any) -> Any:
    if values.ndim:
        return values
    return values.item()


class ArrayFiles(Dataset):
    """A sample is one file of each list. `names` are the arrays to take from an .npz file."""

    def __init__(self, files: dict[str, PathList], names: tuple[str, ...] = ()) -> None:
        self._files = files
        self._names = names
        self.paths = next(iter(files.values()))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample | None:
        sample: Sample = {}
        with span("read"):
            for field, paths in self._files.items():
                try:
                    arrays = whole_file(paths[index], self._names)
                except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
                    note_failure("read", error, index, paths[index])
                    return None
                sample |= {name or field: _plain(values) for name, values in arrays.items()}
        return sample
