"""Many files in a few words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dltui.datasets.folders import first_few, suffix_of

_MOST_PLACES = 8


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def _by_type(names: Sequence[str]) -> str:
    counts = Counter(map(suffix_of, names)).most_common()
    phrases = []
    for suffix, count in counts:
        sort = f".{suffix}" if suffix else "plain"
        phrases.append(f"{count:,} {sort}")
    return first_few(phrases, 3)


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
        elif folder:
            phrases.append(f"{_by_type(own)} in {folder}/")
        else:
            phrases.append(f"{_by_type(own)} files")
    return ", ".join(phrases)
