"""From a batch to its fields: first what each one is, and then a page of its rows."""

from __future__ import annotations

import contextlib
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

from dltui.probe.preview import pictures, texts
from dltui.probe.preview.arrays import Array, as_array, numpy
from dltui.probe.preview.columns import MOST_FIELDS, Column, Splitter, page_of
from dltui.probe.preview.ranges import RangeReader
from dltui.probe.preview.vocabularies import TokenizerFinder, Vocabulary, vocabulary_of
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.inspecting import entries_of, is_sequence, length_of
from dltui.probe.safety.mapped import MemoryMap
from dltui.protocol.previews import Field, Row, Wish

_FIELDS_WITH_ROWS = 16
_FIRST_NUMBERS = 48
_MOST_SCALAR_ROWS = 4096
_PIXELS_OF_THE_CHOSEN, _PIXELS_OF_ANOTHER = 120_000, 25_000
_MOST_DECODED_FIELDS = 4
_MOST_WORDS, _LONGEST_WORD = 100, 3000


class _Opened(NamedTuple):
    field: Field
    rows: dict[int | None, Array]
    """The rows of the wanted page that can be read, each as an array of its own."""


def _is_string(value: Any) -> bool:
    return issubclass(type(value), str) or type(value) is bytes


def _as_words(value: Any) -> str | None:
    """A sample that is a list of strings, as Python would print it."""
    words = entries_of(value, slice(_MOST_WORDS)) if is_sequence(value) else None
    if not words or any(type(each) is not str for each in words):
        return None
    shown = ", ".join(repr(each) if len(each) <= _LONGEST_WORD else f"<{len(each):,} characters>" for each in words)
    return f"[{shown}]" if len(words) == length_of(value) else f"[{shown}, ...]"


def _named_apart(columns: list[Column]) -> list[Column]:
    """The viewer chooses a field by its name, and two keys may be written alike."""
    seen, named = Counter[str](), []
    for column in columns:
        seen[column.name] += 1
        named.append(column if seen[column.name] == 1 else column._replace(name=f"{column.name} {seen[column.name]}"))
    return named


def _only_its_page(column: Column, wish: Wish) -> Column:
    """Among very many fields, fewer entries of each list are read."""
    if column.entries is None:
        return column
    return column._replace(entries={at: column.entries[at] for at in page_of(column.length, wish["first_row"])})


def _field(name: str, array: Array, length: int) -> Field:
    return Field(
        name=name,
        shape=None if array.shape is None else list(array.shape),
        dtype=array.dtype,
        bytes=array.bytes,
        range=None,
        remark=array.remark,
        length=length,
        rows=[],
        drawn_as="",
        has_classes=False,
    )


def _of_strings(column: Column, strings: dict[Any, Any], wish: Wish) -> _Opened:
    """Each character counts as a byte, as it does for the session's figures."""
    size = sum(len(each) if type(each) is bytes else str.__len__(each) for each in strings.values())
    dtype = "bytes" if type(next(iter(strings.values()))) is bytes else "str"
    shape = () if column.entries is None else (column.length,)
    field = _field(column.name, Array(shape, dtype, size * column.length // len(strings)), column.length)
    page = page_of(column.length, wish["first_row"])
    for at, string in strings.items():
        if at is None or at in page:
            field["rows"].append(Row(index=at, runs=texts.runs_of_string(string)))
    return _Opened(field, {})


def _of_entries(column: Column, entries: dict[int, Any], wish: Wish, ranges: RangeReader, memory: MemoryMap) -> _Opened:
    arrays = {at: as_array(entry, memory) for at, entry in entries.items()}
    first = next((each for each in arrays.values() if each.shape is not None), None)
    first = first or next(iter(arrays.values()), Array(None, "list"))
    shapes = [each.shape for each in arrays.values() if each.shape is not None]
    shared = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=False)]
    sizes = [each.bytes for each in arrays.values() if each.bytes is not None]
    size = sum(sizes) * column.length // len(arrays) if sizes else None
    field = _field(column.name, first._replace(shape=(column.length, *shared), bytes=size), column.length)
    field["range"] = ranges.of_entries(arrays, column.length)
    page = page_of(column.length, wish["first_row"])
    return _Opened(field, {at: each for at, each in arrays.items() if at in page and _has_rows(each)})


def _has_rows(array: Array) -> bool:
    return array.view is not None and array.has_rows


def _is_one_row(array: Array, samples: int) -> bool:
    """A loader that does not batch gives single pictures, sounds and rows of tokens."""
    shape = array.view.shape
    if len(shape) <= 1:
        return shape != (samples,) or samples > _MOST_SCALAR_ROWS
    return array.dtype.startswith("PIL") or (array.dtype == "uint8" and len(shape) == 3 and shape[-1] == 3)


def _of_array(column: Column, samples: int, wish: Wish, ranges: RangeReader, memory: MemoryMap) -> _Opened:
    array = as_array(column.value, memory)
    field = _field(column.name, array, 1)
    field["range"] = ranges.of_array(array)
    if not _has_rows(array):
        return _Opened(field, {})
    if _is_one_row(array, samples):
        return _Opened(field, {None: array})
    field["length"] = len(array.view)
    page = page_of(field["length"], wish["first_row"])
    return _Opened(field, {at: array._replace(view=array.view[at, ...]) for at in page})


def _opened(column: Column, samples: int, wish: Wish, ranges: RangeReader, memory: MemoryMap) -> _Opened:
    if column.entries is None:
        if _is_string(column.value):
            return _of_strings(column, {None: column.value}, wish)
        return _of_array(column, samples, wish, ranges, memory)
    if strings := {at: entry for at, entry in column.entries.items() if _is_string(entry)}:
        return _of_strings(column, strings, wish)
    if strings := {at: words for at, entry in column.entries.items() if (words := _as_words(entry))}:
        return _of_strings(column, strings, wish)
    return _of_entries(column, column.entries, wish, ranges, memory)


def _add_rows(opened: _Opened, wish: Wish) -> None:
    field, planes = opened.field, []
    for at, array in opened.rows.items():
        first = array.numbers(array.view.flat[:_FIRST_NUMBERS])
        row = Row(index=at, size=array.view.size, numbers=first.tolist())
        field["rows"].append(row)
        if wave := pictures.wave_of(array, array.view):
            row["wave"] = wave
        planes += [(row, array, plane) for plane in pictures.planes_of(array.view)]
    if not planes:
        return
    most_values = _PIXELS_OF_THE_CHOSEN if field["name"] == wish["field"] else _PIXELS_OF_ANOTHER
    thumbnails = [
        pictures.shrunk(array, plane, wish["pixels"], most_values // len(planes)) for _, array, plane in planes
    ]
    shading = pictures.shading_of(thumbnails, field["range"])
    field["drawn_as"], field["has_classes"] = str(shading), shading.has_classes
    for (row, _, plane), thumbnail in zip(planes, thumbnails, strict=True):
        row.setdefault("pictures", []).append(pictures.picture_of(plane, thumbnail, shading))


def _vocabulary(finder: TokenizerFinder) -> tuple[Vocabulary | None, str]:
    """The job's vocabulary, or else why there is none. Copies of one tokenizer count as one."""
    tokenizers, distinct = finder.find(), {}
    if not tokenizers:
        return None, "no tokenizer was found"
    with ignoring(Exception):
        for vocabulary in map(vocabulary_of, tokenizers):
            if vocabulary is None:
                return None, "only the job's own code could decode them"
            distinct[vocabulary.size, vocabulary.decode([vocabulary.size // 2, vocabulary.size // 3])] = vocabulary
        if len(distinct) > 1:
            return None, f"the job has {len(distinct)} tokenizers"
        return distinct.popitem()[1], ""
    return None, "its tokenizer cannot be read"


def _lines_of(opened: _Opened) -> dict[int | None, Any]:
    """Its rows as whole numbers, if each is a single line of them."""
    views = {at: array.view.squeeze() for at, array in opened.rows.items() if array.dtype != "bfloat16"}
    return {at: view for at, view in views.items() if view.ndim == 1 and 0 < len(view) <= texts.LONGEST_ROW}


def _add_text(
    opened: _Opened, lines: dict[str, dict[int | None, Any]], vocabulary: Vocabulary | None, why: str
) -> None:
    field, own = opened.field, lines[opened.field["name"]]
    if vocabulary and not texts.could_be_tokens(list(own.values()), vocabulary.size):
        why = f"they do not fit the job's {vocabulary.name}"
        vocabulary = None
    for row in field["rows"]:
        if (line := own.get(row["index"])) is None:
            continue
        ids = line.astype("int64")
        others = {name: each for name, each in lines.items() if name != field["name"] and row["index"] in each}
        marks = texts.marks_of(
            field["name"], ids, {name: each[row["index"]] for name, each in others.items()}, vocabulary
        )
        if vocabulary:
            row["runs"], row["tokens"] = texts.runs_of_tokens(ids, marks, vocabulary.decode)
            field["drawn_as"] = f"read with the job's {vocabulary.name}"
        elif marks.is_masked is not None or marks.is_padding is not None:
            row["runs"], row["tokens"] = texts.runs_of_tokens(ids, marks, texts.as_numbers)
            field["drawn_as"] = f"not decoded: {why}"


def _add_texts(nearest: list[_Opened], finder: TokenizerFinder) -> None:
    lines = {each.field["name"]: _lines_of(each) for each in nearest}
    candidates = (each for each in nearest if texts.could_be_tokens(list(lines[each.field["name"]].values())))
    if chosen := list(islice(candidates, _MOST_DECODED_FIELDS)):
        vocabulary, why = _vocabulary(finder)
        for opened in chosen:
            with ignoring(Exception):  # A tokenizer may refuse an id. The row's numbers are shown then.
                _add_text(opened, lines, vocabulary, why)


def fields_in(batch: Any, samples: int, wish: Wish, finder: TokenizerFinder) -> tuple[list[Field], bool]:
    """The first fields of a batch, and whether it has more. Only those near the chosen one get their rows."""
    splitter = Splitter(samples, wish["first_row"])
    ranges = RangeReader()
    memory = MemoryMap()
    columns = _named_apart(list(islice(splitter.columns(batch), MOST_FIELDS + 1)))
    # The job may have told numpy to raise or to warn at each NaN.
    with numpy().errstate(all="ignore") if numpy() else contextlib.nullcontext():
        if len(columns) > _FIELDS_WITH_ROWS:
            columns = [_only_its_page(column, wish) for column in columns]
        opened = [_opened(column, samples, wish, ranges, memory) for column in columns[:MOST_FIELDS]]
        chosen = next((at for at, each in enumerate(opened) if each.field["name"] == wish["field"]), 0)
        by_distance = [opened[at] for at in sorted(range(len(opened)), key=lambda at: abs(at - chosen))]
        for each in by_distance[:_FIELDS_WITH_ROWS]:
            _add_rows(each, wish)
        for each in by_distance[_FIELDS_WITH_ROWS:]:
            each.field["rows"].clear()
        _add_texts(by_distance[:_FIELDS_WITH_ROWS], finder)
    return [each.field for each in opened], len(columns) > MOST_FIELDS or splitter.has_stopped_short
