"""Which of a source's files are read, and what is passed over."""

from __future__ import annotations

import fnmatch
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from dltui.datasets.delta import outdated
from dltui.datasets.detection import FORMATS, MEDIA_KINDS, TEXT, TEXT_OUTWEIGHS, type_of
from dltui.datasets.folders import first_few, suffix_of
from dltui.datasets.masks import IMAGE_WORD, MASK_WORD, Pairs, mask_sets
from dltui.datasets.splits import (
    LIST_SUFFIXES,
    OUTWEIGHS_INDICES,
    TRAINING,
    by_lists,
    by_split,
    mark_of,
    shared_folder,
    split_to_read,
)
from dltui.model.errors import UsageError

_SIZED = 64
_MOST_COMPARED = 64
_ALIKE = 0.7
_MOST_DOCUMENTS = 0.9
_MOST_PLACES = 8
_STRAY = 0.02
"""So few masks are examples that lie beside the data."""
_CLEARLY_LARGER = 4
"""A table or a set of arrays with so many times the bytes of any other is the one that is meant."""
_NOT_DATA = re.compile(r"(^|/)(_[^/=]*/|cache-[0-9a-f]+[^/]*\.arrow$)")
"""Spark and Delta keep their own files in folders such as `_temporary`, and `datasets` its results in `cache-*`."""


@dataclass(frozen=True)
class Chosen:
    root: str
    names: list[str]
    format: str
    split: str = ""
    masks: Pairs = field(default_factory=dict)
    mask_pattern: str = ""

    @property
    def paths(self) -> list[str]:
        return [os.path.join(self.root, name) for name in self.names]


def _bytes_of(root: str, names: Sequence[str]) -> float:
    """Of many files, an estimate."""
    some = [os.path.join(root, name) for name in names[:: len(names) // _SIZED + 1]]
    return sum(os.path.getsize(path) for path in some if os.path.isfile(path)) * len(names) / max(len(some), 1)


def _by_format(root: str, names: Sequence[str], kind: str) -> dict[str, list[str]]:
    format_of = {suffix: form for form, suffixes in FORMATS[kind].items() for suffix in suffixes}
    formats: dict[str, list[str]] = {}
    for name in names:
        if (suffix := suffix_of(name)) in format_of and (kind in MEDIA_KINDS or type_of(f"{root}/{name}") == suffix):
            formats.setdefault(format_of[suffix], []).append(name)
    return formats


def _readable(root: str, names: Sequence[str], kind: str) -> list[str]:
    formats = _by_format(root, names, kind)
    if TEXT in formats:
        others = sum(_bytes_of(root, own) for form, own in formats.items() if form != TEXT)
        if _bytes_of(root, formats[TEXT]) < TEXT_OUTWEIGHS * others:
            del formats[TEXT]
    readable = sorted(name for own in formats.values() for name in own)
    if kind == "table":
        return [name for name in readable if not _NOT_DATA.search(name)] or readable
    return readable


def matching(names: Sequence[str], pattern: str) -> list[str]:
    """`pattern` is the knob `files`: names, folders or globs, joined by `+`."""
    globs = [each.removeprefix("./").rstrip("/") for each in (pattern, *pattern.split("+"))]
    regex = re.compile("|".join(f"{fnmatch.translate(each)}|{re.escape(each)}(/|$)" for each in globs))
    if not (found := [name for name in names if regex.match(name)]):
        raise UsageError(f"files={pattern} matches no file; there are {in_words(names)}")
    return found


def _with_masks(chosen: Chosen, sets: dict[str, Pairs], wanted: str) -> Chosen:
    """`wanted` is the knob `masks`. Among sets that cover as many images, one of classes is the likeliest."""
    images = set(chosen.names)
    covered = {pattern: len(images & pairs.keys()) for pattern, pairs in sets.items() if images & pairs.keys()}
    if wanted == "none" or (wanted == "auto" and max(covered.values(), default=0) < _STRAY * len(images)):
        return chosen
    ranked = sorted(covered, key=lambda each: (-covered[each], not re.search("(?i)class|label", each), each))
    options = " or ".join(f"--set {shlex.quote(f'masks={each}')}" for each in (*ranked[:4], "none"))
    if wanted == "auto" and 2 * covered[ranked[0]] < len(images):
        raise UsageError(f"only {covered[ranked[0]]:,} of {len(images):,} images have a mask; choose with {options}")
    if wanted != "auto" and wanted not in covered:
        raise UsageError(f"there are no masks {wanted}; choose with {options}")
    pattern = ranked[0] if wanted == "auto" else wanted
    pairs = {name: sets[pattern][name] for name in chosen.names if name in sets[pattern]}
    return replace(chosen, names=list(pairs), masks=pairs, mask_pattern=pattern)


def _without_masks(names: list[str], sets: dict[str, Pairs]) -> list[str]:
    """The images alone. A mask whose image is absent is left out too."""
    masks = {mask for pairs in sets.values() for mask in pairs.values()}
    start = len(shared_folder(names))
    return [name for name in names if name not in masks and not MASK_WORD.search(name[start:])]


def _without(word: re.Pattern[str], folder: str) -> tuple[str, str] | None:
    """A folder's parent, and its name without the word. None if it does not have the word."""
    parent, name = os.path.split(folder)
    return (parent, word.sub("", name)) if word.search(name) else None


def _documents(names: list[str]) -> list[str]:
    """Where nearly all text files lie equally deep, the few above them are lists and vocabularies."""
    [(depth, count)] = Counter(name.count("/") for name in names).most_common(1)
    if count < _MOST_DOCUMENTS * len(names):
        return names
    return [name for name in names if name.count("/") >= depth]


def _without_unpaired_masks(names: list[str]) -> list[str]:
    """A folder `masks` beside a folder `images` is no class, even if the names in them do not match."""
    folders = {name.rpartition("/")[0] for name in names}
    of_images = {_without(IMAGE_WORD, folder) for folder in folders} - {None}
    masks = {folder for folder in folders if _without(MASK_WORD, folder) in of_images}
    return [name for name in names if name.rpartition("/")[0] not in masks] if masks else names


def _refuse_small_splits(root: str, splits: dict[str, list[str]]) -> None:
    in_splits = sum(_bytes_of(root, names) for split, names in splits.items() if split)
    if _bytes_of(root, splits[""]) >= OUTWEIGHS_INDICES * in_splits:
        raise UsageError(
            f"the training split, {in_words(splits[TRAINING])}, is far smaller than the files in no split, "
            f"{in_words(splits[''])}; choose with --set split=train or --set split=none"
        )


def choose(root: str, every: Sequence[str], kind: str, files: str, split: str, masks: str = "none") -> Chosen:
    """Of all the names in a folder, the kind's leading format in the training split. The rest are the knobs."""
    if kind == "table" and files == "auto" and (old := outdated(root, every)):
        every = [name for name in every if name not in old]
    if not (names := _readable(root, every if files == "auto" else matching(every, files), kind)):
        wanted = {"images": "images", "video": "videos"}.get(kind, f"files of the kind {kind}")
        raise UsageError(f"no {wanted} in {root}")
    sets = {}
    if kind == "images":
        sets = mask_sets(root, names if files == "auto" else _readable(root, every, kind))
        names = (_without_masks(names, sets) if sets else _without_unpaired_masks(names)) or names
    taken = ""
    if split != "all":
        splits = by_split(names, kind in MEDIA_KINDS)
        if kind in MEDIA_KINDS and splits.keys() == {""} and not mark_of(names[0].rpartition("/")[0] + "/"):
            splits = by_lists(root, names, [name for name in every if suffix_of(name) in LIST_SUFFIXES])
        if kind not in MEDIA_KINDS and split == "auto" and {"", TRAINING} <= splits.keys():
            _refuse_small_splits(root, splits)
        # The splits of arrays may lie inside their files.
        if not (kind == "arrays" and splits.keys() == {""}):
            names = splits[taken := split_to_read(splits, split)]
    formats = _by_format(root, names, kind)
    form = max(formats, key=lambda each: _bytes_of(root, formats[each]))
    names = _documents(formats[form]) if form == TEXT else formats[form]
    return _with_masks(Chosen(root, names, form, taken), sets, masks)


def _glob_of(names: Sequence[str], others: Sequence[str]) -> str:
    """A value of the knob `files` that gives these names and none of the others."""
    glob = os.path.commonprefix(list(names)) + "*"
    return glob if len(names) > 1 and not fnmatch.filter(others, glob) else "+".join(names)


def is_clearly_larger(amount: float, other: float) -> bool:
    return amount >= _CLEARLY_LARGER * other


def _series(name: str) -> str:
    return re.sub(r"\d+", "", name)


def of_one_table(chosen: Chosen, columns_of: Callable[[str], set[str]]) -> Chosen:
    """A folder may hold several tables. Files are of one if their columns are alike."""
    series: dict[str, list[str]] = {}
    for name in chosen.names:  # of many files, one stands for all that differ from it only in their numbers
        series.setdefault(name if len(chosen.names) <= _MOST_COMPARED else _series(name), []).append(name)
    if not 1 < len(series) <= _MOST_COMPARED:
        return chosen
    tables: list[tuple[set[str], list[str]]] = []
    broken, refused = list[str](), list[str]()
    for names in series.values():
        try:
            own = columns_of(names[0])
        except UsageError:
            refused += names
            continue
        alike = (kept for columns, kept in tables if len(own & columns) >= _ALIKE * len(own | columns))
        if not own:
            broken += names
        elif (table := next(alike, None)) is None:
            tables.append((own, list(names)))
        else:
            table += names
    readable = [name for _, names in tables for name in names]
    if refused:
        # A small file of another name is a side file. Any other may be the data, and its reader says what is wrong.
        is_a_part = not {_series(name) for name in readable}.isdisjoint(map(_series, refused))
        if is_a_part or not is_clearly_larger(_bytes_of(chosen.root, readable), _bytes_of(chosen.root, refused)):
            return chosen
        chosen = replace(chosen, names=sorted(readable + broken))
    if len(tables) < 2:
        return chosen
    groups = sorted((names for _, names in tables), key=lambda names: -_bytes_of(chosen.root, names))
    marks = [mark_of(os.path.basename(names[0])) for names in groups]
    plain = [names for names, mark in zip(groups, marks, strict=True) if mark == (TRAINING, "", False)]
    if len(plain) == 1 and os.path.dirname(plain[0][0]) + "/" in ("/", shared_folder(chosen.names)):
        return replace(chosen, names=sorted(plain[0]))
    has_configurations = len({os.path.dirname(names[0]) for names in groups}) > 1 and all(marks)
    if has_configurations or not is_clearly_larger(*(_bytes_of(chosen.root, names) for names in groups[:2])):
        globs = [_glob_of(names, sorted(set(chosen.names) - set(names))) for names in groups]
        options = first_few([f"--set {shlex.quote(f'files={glob}')}" for glob in globs], 8)
        raise UsageError(f"{chosen.root} holds {len(groups)} tables with different columns; choose one: {options}")
    return replace(chosen, names=sorted(groups[0] + broken))


def _by_type(names: Sequence[str]) -> str:
    counts = Counter(map(suffix_of, names)).most_common()
    return first_few([f"{count:,} {f'.{suffix}' if suffix else 'plain'}" for suffix, count in counts], 3)


def in_words(names: Sequence[str], beside: Sequence[str] = ()) -> str:
    """Such as `test.csv, val/ (500 .jpg)`. A folder is named as high up as it holds none of the names `beside`."""
    taken = {""}
    for folder in {name.rpartition("/")[0] for name in beside}:
        while folder not in taken:
            taken.add(folder)
            folder = folder.rpartition("/")[0]
    by_folder: dict[str, list[str]] = {}
    for name in names:
        by_folder.setdefault(name.rpartition("/")[0], []).append(name)
    groups: dict[str, list[str]] = {}
    for folder, own in by_folder.items():
        while folder not in taken and folder.rpartition("/")[0] not in taken:
            folder = folder.rpartition("/")[0]
        groups.setdefault(folder, []).extend(own)
    by_size = sorted(groups.items(), key=lambda group: -len(group[1]))
    if len(groups) > _MOST_PLACES:
        return f"{_by_type(names)} files in {len(groups):,} folders, such as {by_size[0][0] or '.'}/"
    phrases = []
    for folder, own in by_size:
        if len(own) <= (1 if folder else 6):
            phrases += own
        else:
            phrases.append(f"{_by_type(own)} in {folder}/" if folder else f"{_by_type(own)} files")
    return ", ".join(phrases)
