"""Strings, and rows of tokens as text with their masked and padded parts."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from dltui.model.ignored_labels import IGNORED_LABEL
from dltui.probe.preview.arrays import numpy
from dltui.probe.preview.vocabularies import Vocabulary
from dltui.protocol.previews import Run, RunKind, TokenCounts

LONGEST_ROW = 1 << 17
_LONGEST_STRING = 3000
_MOST_RUNS = 100
_TOKENS_OF_A_ROW = 800
_LEAST_OF_A_RUN = 40
_LEAST_TOKENS = 4
_LEAST_TOP_ID = 100  # Classes, segments and flags stay below this.
_KINDS: tuple[RunKind, ...] = ("plain", "masked", "padding")
# A secret that was cut in two could not be recognised, so the word at a cut goes too.
_WORD = re.compile("[!-~]{0,200}")

Decode = Callable[[list[int]], str]


def _without_first_word(text: str) -> str:
    return _WORD.sub("", text, count=1)


def _without_last_word(text: str) -> str:
    return _without_first_word(text[::-1])[::-1]


def runs_of_string(value: str | bytes) -> list[Run]:
    if isinstance(value, str):
        length, text = str.__len__(value), str.__getitem__(value, slice(_LONGEST_STRING))
    else:
        length, text = len(value), repr(value[:_LONGEST_STRING])
    if length <= _LONGEST_STRING:
        return [Run(kind="plain", text=text, count=length)]
    kept = Run(kind="plain", text=_without_last_word(text), count=_LONGEST_STRING)
    return [kept, Run(kind="left_out", text="", count=length - _LONGEST_STRING)]


def could_be_tokens(rows: list[Any], vocabulary_size: int | None = None) -> bool:
    """Whole numbers that reach far into the vocabulary, and do not just count up or stand still, as positions do."""
    np = numpy()
    if not rows or any(row.ndim != 1 or row.dtype.kind not in "iu" for row in rows):
        return False
    values = np.concatenate([row[:LONGEST_ROW] for row in rows]).astype("int64")
    ids = values[values != IGNORED_LABEL]
    if len(ids) < _LEAST_TOKENS or ids.min() < 0:
        return False
    steps = np.diff(ids)
    if np.count_nonzero(steps == 1) >= np.count_nonzero(steps) * 0.8:
        return False
    if vocabulary_size is None:
        return True
    # Added tokens lie beyond the vocabulary's own size, but they are few.
    is_within = np.count_nonzero(ids < vocabulary_size) > 0 and ids.max() < vocabulary_size * 1.1 + 1000
    return bool(is_within and ids.max() >= min(_LEAST_TOP_ID, vocabulary_size // 4))


class Marks(NamedTuple):
    """For each token of a row. Either is None where the batch does not tell."""

    is_masked: Any
    is_padding: Any


def _are_labels_of(ids: Any, labels: Any) -> bool:
    """Labels repeat the tokens, in place or one ahead. Those of a translation do not, and mask none of them."""
    is_kept = labels != IGNORED_LABEL
    return bool((labels == ids)[is_kept].all() or (labels[:-1] == ids[1:])[is_kept[:-1]].all())


def _is_scattered(labels: Any) -> bool:
    """Those of masked words are. Those of a translation are one run from the start."""
    return bool((numpy().diff((labels != IGNORED_LABEL).astype("int8")) > 0).any())


def marks_of(name: str, ids: Any, beside: dict[str, Any], vocabulary: Vocabulary | None) -> Marks:
    """`beside` has the same sample's row of each other field."""
    alike = {other: row for other, row in beside.items() if row.shape == ids.shape}
    nearest_first = sorted(alike, key=lambda other: -len(os.path.commonprefix([name, other])))
    is_masked = is_padding = None
    if (ids == IGNORED_LABEL).any():
        return Marks(ids == IGNORED_LABEL, None)
    for other in nearest_first:
        row = alike[other]
        if other.endswith("attention_mask"):
            is_its_own = name.startswith(other.removesuffix("attention_mask"))
            if is_padding is None and is_its_own and row.min() >= 0:
                is_padding = row == 0
        elif is_masked is None and ("label" in other or (row == IGNORED_LABEL).any()):
            is_of_others = "label" in other and not name.startswith(other.partition("label")[0])
            is_of_masked_words = other == name.replace("input_ids", "labels") and _is_scattered(row)
            if not is_of_others and (_are_labels_of(ids, row) or is_of_masked_words):
                is_masked = row == IGNORED_LABEL
    if is_padding is None and vocabulary and vocabulary.padding_token:
        is_padding = _padding_at_the_ends(ids, vocabulary)
    return Marks(is_masked, is_padding)


def _padding_at_the_ends(ids: Any, vocabulary: Vocabulary) -> Any:
    """A single one does not count, since the token for padding is often the one that ends a text."""
    np = numpy()
    is_padding = np.zeros(len(ids), bool)
    for way in (slice(None), slice(None, None, -1)):
        end = ids[way]
        if len(end) > 1 and end[0] == end[1] and vocabulary.decode([int(end[0])]).strip() == vocabulary.padding_token:
            is_padding[way] |= np.logical_and.accumulate(end == end[0])
    return is_padding


def as_numbers(ids: list[int]) -> str:
    return "".join(f"{each} " for each in ids)


def _text_of(ids: Any, start: int, end: int, decode: Decode) -> str:
    """The token before decides whether a word begins with a space."""
    before = ids[max(0, start - 1) : start].tolist()
    own = ids[start:end].tolist()
    if IGNORED_LABEL in own:
        return ""
    if before and IGNORED_LABEL not in before:
        whole, lead = decode(before + own), decode(before)
        if whole.startswith(lead):
            return whole[len(lead) :]
    return decode(own)


def runs_of_tokens(ids: Any, marks: Marks, decode: Decode) -> tuple[list[Run], TokenCounts]:
    """A long run keeps its start and its end, so that what follows a long prompt still shows."""
    np = numpy()
    kinds = np.zeros(len(ids), "int8")
    counts = TokenCounts(total=len(ids), masked=None, padding=None)
    if marks.is_masked is not None:
        kinds[marks.is_masked] = _KINDS.index("masked")
    if marks.is_padding is not None:
        kinds[marks.is_padding] = _KINDS.index("padding")
        counts["padding"] = int(np.count_nonzero(marks.is_padding))
    if marks.is_masked is not None:
        counts["masked"] = int(np.count_nonzero(kinds == _KINDS.index("masked")))
    edges = [0, *(np.flatnonzero(np.diff(kinds))[:_MOST_RUNS] + 1).tolist(), len(ids)][: _MOST_RUNS + 1]
    half = max(_LEAST_OF_A_RUN, _TOKENS_OF_A_ROW // (len(edges) - 1)) // 2
    runs = []
    for start, end in pairwise(edges):
        kind = _KINDS[kinds[start]]
        if kind == "padding" or ids[start] == IGNORED_LABEL:
            runs.append(Run(kind=kind, text="", count=end - start))
        elif end - start <= max(2 * half, _TOKENS_OF_A_ROW if len(ids) <= _TOKENS_OF_A_ROW else 0):
            runs.append(Run(kind=kind, text=_text_of(ids, start, end, decode), count=end - start))
        else:
            head, tail = _text_of(ids, start, start + half, decode), _text_of(ids, end - half, end, decode)
            runs.append(Run(kind=kind, text=_without_last_word(head), count=half))
            runs.append(Run(kind="left_out", text="", count=end - start - 2 * half))
            runs.append(Run(kind=kind, text=_without_first_word(tail), count=half))
    if edges[-1] < len(ids):
        runs[-1]["text"] = _without_last_word(runs[-1]["text"])
        runs.append(Run(kind="left_out", text="", count=len(ids) - edges[-1]))
    return runs, counts
