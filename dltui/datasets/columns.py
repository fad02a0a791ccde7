"""The rows of a table or a shard, and what their columns hold."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dltui.datasets.audio import is_audio
from dltui.datasets.folders import MEDIA_SUFFIXES, peek, suffix_of
from dltui.datasets.images import is_image
from dltui.datasets.tokens import TEXT_COLUMNS, TOKEN_COLUMNS
from dltui.datasets.videos import is_video
from dltui.model.errors import UsageError

Sample = dict[str, Any]
_ENDINGS_ALIKE = tuple(MEDIA_SUFFIXES.values())
_MEDIA_SUFFIXES = frozenset().union(*_ENDINGS_ALIKE)
_BESIDE_TOKENS = ("attention_mask", "token_type_ids", "labels", "special_tokens_mask", "position_ids")
_SEVERAL_WORDS = re.compile(r"[^\W\d]\W? | \W?[^\W\d]|[\u0e00-\u0eff\u3040-\u9fff]{4}")
_CHATS = ("messages", "conversations", "conversation", "chosen", "rejected")
_ROWS_TRIED = 8
_ENTRIES_LOOKED_AT = 200
_LONGEST_NAME = 1024


class Row(NamedTuple):
    fields: Sample
    file: str
    place: str | int
    """A row's number, or a sample's key."""

    def __str__(self) -> str:
        return f"{self.file}, {self.place if isinstance(self.place, str) else f'row {self.place + 1:,}'}"


def numbers_of(value: Any) -> Any:
    """An array, or None if it holds anything else or is ragged."""
    if isinstance(value, list) and value and not isinstance(value[0], (int, float, list)):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    if array.dtype.kind not in "biuf":
        return None
    return array


def _is_of_tokens(value: Any) -> bool:
    if not isinstance(value, (list, np.ndarray)):
        return False
    array = numbers_of(value)
    return array is not None and array.ndim == 1 and array.dtype.kind in "iu"


def text_of(value: Any) -> str:
    """The text of a string, or of a chat, which is a list of messages."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(text_of, value)))
    if isinstance(value, dict):
        return text_of(next((value[name] for name in ("content", "value", "text") if name in value), ""))
    if not isinstance(value, str):
        return ""
    return value


def under_another_ending(name: str, fields: Sample) -> Any:
    """Shards mix `.jpg` and `.png`, or `.wav` and `.flac`."""
    endings = next((each for each in _ENDINGS_ALIKE if name in each), ())
    return next((value for ending, value in fields.items() if ending in endings), None)


@functools.lru_cache(64)
def _folders_near(folder: str) -> list[str]:
    """A table's own, the working directory, its parent, and the folders in both. `file_near` reorders the list."""
    parent = os.path.dirname(folder)
    found = [folder, "", parent]
    for each in (folder, parent):
        subfolders, _ = peek(each, _ENTRIES_LOOKED_AT, skips_junk=False)
        subfolders.sort(key=lambda name: "train" not in name)
        found += [os.path.join(each, name) for name in subfolders]
    return found


def file_near(name: str, table: str) -> str | None:
    folders = _folders_near(os.path.dirname(table))
    for at, folder in enumerate(folders):
        if os.path.isfile(path := os.path.join(folder, name)):
            folders.insert(0, folders.pop(at))  # the next file is likely to be there too
            return path
    return None


def _names_media(value: Any) -> bool:
    is_local = isinstance(value, str) and len(value) < _LONGEST_NAME and "://" not in value
    return is_local and suffix_of(value) in _MEDIA_SUFFIXES


def is_media(value: Any, file: str) -> bool:
    """Its bytes, the name of its file, the `datasets` library's record of either, or a list of those."""
    if isinstance(value, list):
        return bool(value) and is_media(value[0], file)
    if isinstance(value, dict):
        return {"array", "sampling_rate"} <= value.keys() or is_media(value.get("bytes") or value.get("path"), file)
    if isinstance(value, bytes):
        return is_image(value) or is_audio(value) or is_video(value)
    return _names_media(value) and file_near(value, file) is not None


def _holds_media(name: str, rows: Sequence[Row]) -> bool:
    filled = (row for row in rows if not is_empty(row.fields.get(name)))
    return any(is_media(row.fields[name], row.file) for row in itertools.islice(filled, _ROWS_TRIED))


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, (str, list)) and not value)


def is_prose(text: str) -> bool:
    """Whether it has several words. Chinese, Japanese and Thai put no spaces between them, and a date has no letter."""
    return _SEVERAL_WORDS.search(text) is not None


def _texts(rows: Sequence[Row], names: Sequence[str], are_chosen: bool) -> tuple[str, ...]:
    """The column that is named as the text, or else all that hold more than a word."""
    texts = {}
    for name in names:
        filled = [text for row in rows if (text := text_of(row.fields.get(name)))]
        if filled:
            texts[name] = filled
    if not texts:
        raise UsageError(f"a tokenizer needs a column of text, and none of these is one: {', '.join(names)}")
    if not are_chosen and (named := [name for usual in TEXT_COLUMNS for name in texts if name.lower() == usual]):
        return (named[0],)
    chats = [name for name in texts if name in _CHATS and any(isinstance(row.fields.get(name), list) for row in rows)]
    if chats:
        return tuple(chats)
    if prose := [name for name, own in texts.items() if 2 * sum(map(is_prose, own)) > len(own)]:
        return tuple(prose)
    longest = max(texts, key=lambda name: sum(map(len, texts[name])))
    return (longest,)


def _without_other_endings(names: list[str], rows: Sequence[Row]) -> list[str]:
    """Endings that no sample has two of are one column."""
    for endings in _ENDINGS_ALIKE:
        if all(len(endings & row.fields.keys()) < 2 for row in rows):
            others = [name for name in names if name in endings][1:]
            names = [name for name in names if name not in others]
    return names


@dataclass(frozen=True)
class Columns:
    """What the first rows show of a source's columns."""

    names: tuple[str, ...]
    tokens: str | None = None
    texts: tuple[str, ...] = ()
    """Those that are joined and tokenized."""
    media: frozenset[str] = frozenset()
    unfound: tuple[str, ...] = ()
    """Those that name images or sound which are not there."""
    known: frozenset[str] | None = None
    """All that the first rows have, loaded or not. None if the user chose the columns."""

    @classmethod
    def of(cls, rows: Sequence[Row], wanted: str, tokenizes: bool) -> Columns:
        first = {name: value for row in reversed(rows) for name, value in row.fields.items() if value is not None}
        names = list(dict.fromkeys(name for row in rows for name in row.fields))
        known = None
        if wanted == "all":
            known = frozenset(names)
            names = _without_other_endings(names, rows)
        elif unknown := [name for name in wanted.split("+") if name not in names]:
            raise UsageError.unknown("column", unknown[0], names)
        else:
            names = wanted.split("+")
        media = frozenset(name for name in names if _holds_media(name, rows))
        unfound = tuple(name for name in names if not media and _names_media(first.get(name)))
        texts: tuple[str, ...] = ()
        tokens = None
        if tokenizes:
            texts = _texts(rows, [name for name in names if name not in media], are_chosen=wanted != "all")
        else:
            named = (name for name in names if name.partition(".")[0] in TOKEN_COLUMNS)
            tokens = next((name for name in named if _is_of_tokens(first.get(name))), None)
        if tokens or texts:
            of_tokens = [name for name in (*TOKEN_COLUMNS, *_BESIDE_TOKENS) if _is_of_tokens(first.get(name))]
            names = [name for name in names if name == tokens or name not in of_tokens]
        return cls(tuple(names), tokens, texts, media, unfound, known)
