"""The arrays in .npy, .npz and HDF5 files, and reading parts of them."""

from __future__ import annotations

import contextlib
import hashlib
import io
import math
import os
import shutil
import struct
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from dltui.datasets.images import decode_image, is_image
from dltui.datasets.libraries import library
from dltui.datasets.mapping import MappedFile

_NUMBERS = "biufc"
_ZIP_HEADER = struct.Struct("<26xHH")
_MOST_PICTURE_BYTES = 64 << 20


@dataclass(frozen=True)
class Stored:
    """One array in a file."""

    path: str
    shape: tuple[int, ...]
    dtype: Any
    name: str = ""
    """Within an HDF5 or .npz file."""
    offset: int = 0
    is_fortran: bool = False
    is_hdf5: bool = False
    is_compressed: bool = False
    """In an .npz file, where it must be unpacked before it can be mapped."""
    encoded: str = ""
    """`row` or `array`, if each of those is an image file's bytes."""

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def holds_numbers(self) -> bool:
        return self.dtype.kind in _NUMBERS


def _header(file: IO[bytes], path: str, name: str = "") -> Stored:
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    return Stored(path, shape, dtype, name, file.tell(), is_fortran)


def npy_array(path: str) -> Stored:
    with open(path, "rb") as file:
        stored = _header(file, path)
    if not stored.holds_numbers:
        raise ValueError(f"it holds {stored.dtype}, and not numbers")
    if os.path.getsize(path) < stored.offset + stored.bytes:
        raise ValueError("it is cut off")
    return stored


def npz_arrays(path: str) -> list[Stored]:
    arrays = []
    try:
        with open(path, "rb") as file, zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.filename.endswith(".npy"):
                    continue
                with archive.open(member) as inner:
                    stored = _header(inner, path, member.filename.removesuffix(".npy"))
                if member.compress_type == zipfile.ZIP_STORED:
                    file.seek(member.header_offset)
                    lengths = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
                    arrays.append(replace(stored, offset=file.tell() + sum(lengths) + stored.offset))
                else:
                    arrays.append(replace(stored, is_compressed=True))
    except zipfile.BadZipFile as error:
        raise ValueError(f"it is cut off or damaged: {error}") from None
    return arrays


def unpacked_path(stored: Stored, folder: Path) -> Path:
    identity = repr((stored.path, stored.name, os.stat(stored.path).st_mtime_ns))
    return folder / f"array-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.npy"


def unpacked(stored: Stored, folder: Path) -> Stored:
    """A compressed array as a file of its own, which all workers can map."""
    if not (path := unpacked_path(stored, folder)).exists():
        partial = path.with_suffix(".partial")
        with zipfile.ZipFile(stored.path) as archive, partial.open("wb") as file:
            shutil.copyfileobj(archive.open(f"{stored.name}.npy"), file)
        partial.replace(path)
    return replace(stored, path=str(path), is_compressed=False)


def whole_file(path: str, names: tuple[str, ...]) -> dict[str, Any]:
    """The array of an .npy file, under the empty name, or those of an .npz file that have these names."""
    with open(path, "rb", buffering=0) as file:
        loaded = np.load(io.BytesIO(file.read()), allow_pickle=False)
    if not isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in names}
    if loaded.dtype.kind not in _NUMBERS:
        raise ValueError(f"it holds {loaded.dtype}, and not numbers")
    return {"": np.atleast_1d(loaded)}


def hdf5_arrays(path: str) -> list[Stored]:
    h5py, found = library("h5py", "HDF5", "hdf5"), []

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found.append(Stored(path, item.shape, item.dtype, name, is_hdf5=True))

    with h5py.File(path, "r") as file:
        file.visititems(note)
    return found


def values_of(stored: Stored, part: slice = slice(None)) -> Any:
    """The values of a small array in an HDF5 or .npz file."""
    if stored.is_hdf5:
        return OpenFile(stored).read(stored, part)
    with np.load(stored.path, allow_pickle=False) as file:
        return file[stored.name][part]


def bytes_in(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return np.asarray(value).tobytes()


def marked_if_images(arrays: list[Stored]) -> list[Stored]:
    """The parts of a field, marked if the first holds the bytes of images."""
    first = arrays[0]
    axes_of_a_file = 1 if first.dtype == "uint8" else 0
    rows = len(first.shape) - axes_of_a_file
    may_hold_bytes = first.dtype == "uint8" or first.dtype.kind in "SV" or (first.dtype.kind == "O" and first.is_hdf5)
    if not may_hold_bytes or first.is_compressed or rows not in (0, 1):
        return arrays
    if math.prod(first.shape[rows:]) * first.dtype.itemsize > _MOST_PICTURE_BYTES:
        return arrays
    with contextlib.suppress(Exception):  # Pixels may begin like a file by chance, and then do not decode.
        if is_image(data := bytes_in(OpenFile(first).read(first, 0 if rows else ()))) and decode_image(data):
            return [replace(each, encoded="row" if rows else "array") for each in arrays]
    return arrays


class OpenFile:
    def __init__(self, stored: Stored) -> None:
        self._arrays: dict[str, Any] = {}
        self._mapped: MappedFile | None = None
        self._hdf5: Any = None
        if stored.is_hdf5:
            self._hdf5 = library("h5py", "HDF5", "hdf5").File(stored.path, "r")
        else:
            self._mapped = MappedFile(stored.path)

    def _array(self, stored: Stored) -> Any:
        if self._hdf5 is not None:
            return self._hdf5[stored.name]
        assert self._mapped
        return np.ndarray(
            stored.shape, stored.dtype, self._mapped.bytes, stored.offset, order="F" if stored.is_fortran else "C"
        )

    def read(self, stored: Stored, part: int | slice | tuple[()]) -> Any:
        if stored.name not in self._arrays:
            self._arrays[stored.name] = self._array(stored)
        values = self._arrays[stored.name][part]
        if self._mapped:
            values = values.copy()
            self._mapped.note_read()
        return values
