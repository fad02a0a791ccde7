"""Finding the masks among images, and the image that each belongs to.

A mask shares its image's name, apart from folders and words such as `_mask`. It is either named as a mask, or drawn in
a few colours. The set of masks that covers the most images is taken.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from PIL import Image

from dltui.datasets.folders import suffix_of
from dltui.datasets.splits import mark_of, shared_folder
from dltui.model.errors import UsageError

Pairs = dict[str, str]
"""For each image, its mask."""


def _words(pattern: str) -> re.Pattern[str]:
    edge = r"(?<=[a-z])(?=[A-Z])"
    return re.compile(rf"(?:(?<![A-Za-z])|{edge}|(?<=train)|(?<=JPEG))(?i:{pattern})(?:(?![A-Za-z])|{edge})")


_TARGETS = "depths?|disparity|targets?|lr"
TARGET_WORD = _words(_TARGETS)
"""Other pictures that go with an image as a mask does."""
MASK_WORD = _words(rf"masks?|labels?|annotations?|annot|segmentations?|segs?|gt|ground.?truths?|trimaps?|{_TARGETS}")
_MASK_LETTERS = re.compile("mask|label|annot|seg|gt|truth|trimap|depth|disparity|target|lr")
"""It is many times faster to search for, and a folder may hold millions of names."""
IMAGE_WORD = _words(r"images?|imgs?|rgb|inputs?|hr")
_TRAILING_WORDS = re.compile(r"(?<=\d)(?:(?:[_.-][A-Za-z][A-Za-z0-9]*)+|x[2348])$")
_LAST_NUMBER = re.compile(r"[_.-]\d+$")
_LOSSY = frozenset({"jpg", "jpeg", "jfif", "webp", "avif"})
_MOST_ALIKE = 8
_MOST_SETS = 32
_STRAY = 0.02
"""So few masks are examples that lie beside the data."""
_PAIRS_LOOKED_AT = 3
_FEWEST_MASKS = 0.001
_MOST_COLOURS_IF_NAMED = 256
_MOST_COLOURS = 32


def identity(name: str) -> str:
    """What an image and its mask have in common: `a_01` of `a_01_leftImg8bit.png` and of `a_01_mask.png`."""
    stem = os.path.splitext(os.path.basename(name))[0]
    return _TRAILING_WORDS.sub("", IMAGE_WORD.sub("", MASK_WORD.sub("", stem)).strip("_.-"))


@functools.lru_cache(4096)
def _without_roles(folder: str) -> tuple[str, ...]:
    return tuple(part for part in folder.split("/") if not (MASK_WORD.search(part) or IMAGE_WORD.search(part)))


def _split_of(name: str) -> str:
    mark = mark_of(name)
    if not mark:
        return ""
    return mark.split


def _parted(group: list[str], key: Callable[[str], object]) -> list[list[str]]:
    """Parts a group by `key`, if it is too large for one scene."""
    if len(group) <= _MOST_ALIKE:
        return [group]
    parts: dict[object, list[str]] = {}
    for name in group:
        parts.setdefault(key(name), []).append(name)
    return list(parts.values())


def _groups(names: Sequence[str]) -> Iterator[list[str]]:
    """Files that may show one scene. Where every folder counts from 0, splits and folders tell them apart."""
    by_identity: dict[str, list[str]] = {}
    for name in names:
        by_identity.setdefault(identity(name), []).append(name)
    # An image may have one more number than its mask, as for a channel: `c_007_0000.png` and `c_007.png`.
    for own in list(by_identity):
        shorter = by_identity.get(_LAST_NUMBER.sub("", own), [])
        if shorter is not by_identity[own] and shorter and all(map(MASK_WORD.search, shorter)):
            by_identity[own] = [*by_identity[own], *shorter]
    for group in by_identity.values():
        for of_split in _parted(group, _split_of):
            parts = _parted(of_split, lambda name: _without_roles(os.path.dirname(name)))
            yield from (each for each in parts if 1 < len(each) <= _MOST_ALIKE)


def _may_belong(mask: str, image: str) -> bool:
    if mask == image or MASK_WORD.search(image):
        return False
    own, other = mark_of(mask), mark_of(image)
    return own is None or other is None or own.split == other.split


def _nearness(mask: str, image: str) -> tuple[int, bool, bool]:
    shared = set(mask.split("/")[:-1]) & set(image.split("/")[:-1])
    return len(shared), bool(IMAGE_WORD.search(image)), suffix_of(image) in _LOSSY


def _pattern(mask: str, image: str) -> str:
    """What sets the mask's name apart from the image's, such as `gtFine/*_color.png`."""
    *folders, file = mask.split("/")
    parts = ["*" if part in image.split("/") else part for part in folders]
    own = identity(mask)
    parts.append(file.replace(own, "*", 1) if own and own in file else re.sub(r"\d+", "*", file))
    return re.sub(r"(\*/)+\*", "*", "/".join(parts))


def _has_few_colours(image: Image.Image, most: int) -> bool:
    return (image.convert("I") if image.mode.startswith("I;") else image).getcolors(most) is not None


def _is_pair(root: str, image_name: str, mask_name: str, start: int) -> bool:
    """A class may be called `mask` too, and masks may be called anything, so the pixels have a say."""
    is_named = bool(MASK_WORD.search(mask_name[start:]))
    if is_named and IMAGE_WORD.search(os.path.dirname(image_name[start:])):
        return True
    paths = os.path.join(root, image_name), os.path.join(root, mask_name)
    # A broken file is named when it is loaded.
    with contextlib.suppress(Exception), Image.open(paths[0]) as image, Image.open(paths[1]) as mask:
        if image.size != mask.size:
            return False
        if suffix_of(mask_name) in _LOSSY:
            levels = mask.convert("L").histogram()
            return sum(levels[:16]) + sum(levels[-16:]) >= 0.9 * sum(levels)
        if is_named:
            return _has_few_colours(mask, _MOST_COLOURS_IF_NAMED)
        return _has_few_colours(mask, _MOST_COLOURS) and not _has_few_colours(image, 4 * _MOST_COLOURS)
    return False


def _may_be_a_mask(name: str) -> bool:
    if suffix_of(name) not in _LOSSY:
        return True
    return bool(_MASK_LETTERS.search(name.lower()) and MASK_WORD.search(name))


def mask_sets(root: str, names: Sequence[str]) -> dict[str, Pairs]:
    """Each set of masks, under the pattern of its names."""
    shared = shared_folder(names)
    short = [name[len(shared) :] for name in names]
    # Only these may be masks. Most folders of photos have none, or a few strays.
    candidates = {name for name in short if _may_be_a_mask(name)}
    if len(candidates) < _FEWEST_MASKS * len(short):
        return {}
    found: dict[str, Pairs] = {}
    for group in _groups(short):
        for mask in group:
            if mask not in candidates:
                continue
            if images := [name for name in group if _may_belong(mask, name)]:
                image = max(images, key=functools.partial(_nearness, mask))
                found.setdefault(_pattern(mask, image), {})[shared + image] = shared + mask
    sets = {}
    for pattern in sorted(found, key=lambda pattern: -len(found[pattern]))[:_MOST_SETS]:
        some = list(found[pattern].items())[:_PAIRS_LOOKED_AT]
        if 2 * sum(_is_pair(root, image, mask, len(shared)) for image, mask in some) > len(some):
            sets[pattern] = found[pattern]
    return sets


def chosen_masks(names: Sequence[str], sets: dict[str, Pairs], wanted: str) -> str | None:
    """A set's pattern, by the knob `masks`. Among sets that cover as many images, one of classes is likeliest."""
    images = set(names)
    covered = {pattern: len(images & pairs.keys()) for pattern, pairs in sets.items() if images & pairs.keys()}
    if wanted == "none" or (wanted == "auto" and max(covered.values(), default=0) < _STRAY * len(images)):
        return None
    ranked = sorted(covered, key=lambda each: (-covered[each], not re.search("(?i)class|label", each), each))
    options = " or ".join(f"--set {shlex.quote(f'masks={each}')}" for each in (*ranked[:4], "none"))
    if wanted == "auto" and 2 * covered[ranked[0]] < len(images):
        raise UsageError(f"only {covered[ranked[0]]:,} of {len(images):,} images have a mask; choose with {options}")
    if wanted != "auto" and wanted not in covered:
        raise UsageError(f"there are no masks {wanted}; choose with {options}")
    if wanted == "auto":
        return ranked[0]
    return wanted


def _without(word: re.Pattern[str], folder: str) -> tuple[str, str] | None:
    """A folder's parent, and its name without the word. None if it does not have the word."""
    parent, name = os.path.split(folder)
    if not word.search(name):
        return None
    return parent, word.sub("", name)


def _without_unpaired_masks(names: list[str]) -> list[str]:
    """A folder `masks` beside a folder `images` is no class, even if the names in them do not match."""
    folders = {name.rpartition("/")[0] for name in names}
    of_images = {_without(IMAGE_WORD, folder) for folder in folders} - {None}
    masks = {folder for folder in folders if _without(MASK_WORD, folder) in of_images}
    if masks:
        return [name for name in names if name.rpartition("/")[0] not in masks]
    return names


def without_masks(names: list[str], sets: dict[str, Pairs]) -> list[str]:
    """The images alone. A mask whose image is absent is left out too."""
    if not sets:
        return _without_unpaired_masks(names)
    masks = {mask for pairs in sets.values() for mask in pairs.values()}
    start = len(shared_folder(names))
    return [name for name in names if name not in masks and not MASK_WORD.search(name[start:])]
