"""Flat `.bin` files of tokens, and telling them from the other things that are called so.

A file's type is the widest under which its first tokens are below about a million. The chunks of litdata are refused,
and so is what looks like floats, pixels or compressed data.
"""

from __future__ import annotations

import contextlib
import os

import numpy as np

from dltui.datasets.arrays import Stored
from dltui.model.errors import UsageError

_LLM_C_MARKS = (20240520, 20240801)
_LLM_C_HEADER_BYTES = 1024
_LARGEST_VOCABULARY = 1 << 20
_LOOKED_AT_BYTES = 1 << 16
_NEARLY_ALL = 0.97
_HIGHEST_TOKENS = 65536 - 2048
"""Random bytes put 3% of their pairs above this, and no vocabulary uses its last tokens so often."""


def _are_floats(start: bytes, dtype: str) -> bool:
    """Measurements have moderate sizes. Tokens that are read as floats are tiny or huge."""
    with np.errstate(all="ignore"):
        values = np.abs(np.frombuffer(start, dtype, len(start) // np.dtype(dtype).itemsize))
        values = values[values != 0]
        low, high = (1e-3, 1e3) if dtype == "float16" else (1e-6, 1e6)
        return bool(len(values)) and np.mean((values > low) & (values < high)) >= _NEARLY_ALL


def _other_content(start: bytes, chosen: str) -> str | None:
    if chosen in ("int64", "uint32"):
        return None
    if chosen == "uint8":
        if np.mean(np.frombuffer(start, "uint8") < 128) >= _NEARLY_ALL:
            return None
        return "bytes that are no text"
    for dtype in ("float32", "float64", "float16"):
        if _are_floats(start, dtype):
            return f"{dtype} numbers"
    if np.mean(np.frombuffer(start, "uint16") >= _HIGHEST_TOKENS) > 0.015:
        return "pixels or compressed data"
    return None


def _refuse_litdata(path: str) -> None:
    with contextlib.suppress(OSError), open(os.path.join(os.path.dirname(path), "index.json"), "rb") as index:
        if b'"chunks"' in index.read(_LOOKED_AT_BYTES):
            raise UsageError(
                f"{path} is a chunk of litdata, which dltui does not read; "
                "name your litdata StreamingDataset as FILE.py:NAME to measure it"
            )


def token_array(path: str, dtype: str, is_checked: bool) -> Stored:
    """No such file says its type. It is the widest under which all tokens are within a vocabulary."""
    with open(path, "rb") as file:
        offset = 0
        if int.from_bytes(file.read(4), "little") in _LLM_C_MARKS:
            offset = _LLM_C_HEADER_BYTES
        file.seek(offset)
        start = file.read(_LOOKED_AT_BYTES)
        length = os.path.getsize(path) - offset

    def fits(name: str) -> bool:
        tokens = np.frombuffer(start, name) if length % np.dtype(name).itemsize == 0 else np.empty(0)
        return bool(len(tokens)) and tokens.min() >= 0 and tokens.max() < _LARGEST_VOCABULARY

    if dtype == "auto":
        dtype = next(filter(fits, ("int64", "uint32", "uint16")), "uint8")
        if is_checked and start and not offset:
            _refuse_litdata(path)
            if content := _other_content(start, dtype):
                raise UsageError(
                    f"{path} seems to hold {content}, and not tokens; measure your own Dataset as FILE.py:NAME, "
                    f"or if they are tokens, give their type, as with --set dtype={dtype}"
                )
    return Stored(path, (length // np.dtype(dtype).itemsize,), np.dtype(dtype), "", offset)
