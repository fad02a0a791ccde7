"""Files that line up one to one, such as `A/7.png` and `B/7.png`. They may be parts of one sample, or classes.

They are one sample only where the files show it:

- Text files are named for languages, or for source and target, and have as many lines each.
- Sounds are equally long, and one is named as a mixture, or each sample has a folder and a length of its own.
- Images share one mask, or one is named as a noisy or blurred copy.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from dltui.datasets.folders import first_few
from dltui.datasets.splits import mark_of, shared_folder
from dltui.model.errors import UsageError

Roles = dict[str, list[str]]
"""For each role, such as `A` and `B`, the files of the samples in the same order."""
KeyedFiles = dict[str, dict[str, str]]
"""For each role, its files by the key of their sample."""
MOST_ROLES = 8
_MOST_REMARKED = 4
"""More roles than these, with nothing to tie them together, are classes whose files are numbered alike."""
_NEARLY_ALL = 0.9
_LOOKED_AT = 128
_PLACES = tuple(
    re.compile(place)
    for place in (
        r"(?:.*/)?([^/]+)/[^/]+",  # A/7.png
        r"(?:.*/)?([^/]+)/[^/]+/[^/]+",  # A/city/7.png
        r"(?:.*/)?([^/.]*[^\W\d][^/]*)\.[^/.]+",  # 7/vocals.wav
        r".*[._-]([A-Za-z]+\d?)\.[^/.]+",  # 7_left.png, train.en.txt
        r"(?:.*/)?([A-Za-z]+)[._-][^/]+\.[^/.]+",  # left_7.png
        r".*\.([A-Za-z]+)",  # train.en
    )
)
"""Where in a name its role may stand. The rest of the name then says which sample it is of."""


def _has_few_roles(names: Sequence[str], start: int, place: re.Pattern[str]) -> bool:
    """A look at some names, which spares most folders a pass over all of them."""
    some = [*names[:_LOOKED_AT], *names[:: len(names) // _LOOKED_AT + 1]]
    return 1 < len({found[1] for name in some if (found := place.fullmatch(name, start))}) <= MOST_ROLES


def group_by_role(files: Iterable[tuple[str, str, str]]) -> KeyedFiles:
    """Each file is a role, a key and a name. It stops at the first role beyond `MOST_ROLES`."""
    grouped: KeyedFiles = {}
    for role, key, name in files:
        grouped.setdefault(role, {})[key] = name
        if len(grouped) > MOST_ROLES:
            break
    return grouped


def whole_samples(grouped: KeyedFiles, least_files: float) -> Roles | None:
    """The samples that have a file in every role. None if there are too many roles, or too few such files."""
    if len(grouped) > MOST_ROLES:
        return None
    keys = sorted(set.intersection(*map(set, grouped.values())))
    if len(keys) * len(grouped) < least_files:
        return None
    return {role: [files[key] for key in keys] for role, files in grouped.items()}


def _with_role_at(names: Sequence[str], start: int, place: re.Pattern[str]) -> Iterator[tuple[str, str, str]]:
    for name in names:
        if found := place.fullmatch(name, start):
            rest = name[: found.start(1)] + name[found.end(1) :]
            yield found[1], rest.rpartition(".")[0], name


def _are_of_several_splits(roles: Roles) -> bool:
    return len({mark.split for role in roles if (mark := mark_of(role))}) > 1


def line_ups(names: Sequence[str]) -> Iterator[Roles]:
    start = len(shared_folder(names))
    for place in _PLACES:
        if not _has_few_roles(names, start, place):
            continue
        grouped = group_by_role(_with_role_at(names, start, place))
        roles = whole_samples(grouped, _NEARLY_ALL * len(names))
        if roles and not _are_of_several_splits(roles):
            yield {role: roles[role] for role in sorted(roles)}


def samples_of(roles: Roles) -> list[tuple[str, ...]]:
    return list(zip(*roles.values(), strict=True))


def roles_to_join(names: Sequence[str], wanted: str, are_parts: Callable[[Roles], bool]) -> tuple[Roles, list[str]]:
    """The roles that make one sample, or else a phrase for the first line if some line up and are read apart.

    `wanted` is the knob `together`, and `are_parts` says whether the files prove that they belong together.
    """
    found = [] if wanted == "no" else sorted(line_ups(names), key=len)
    if proven := next(filter(are_parts, found), None):
        return proven, []
    if wanted == "yes":
        if not found:
            raise UsageError(f"together=yes needs files whose names line up one to one, unlike {first_few(names)}")
        return found[0], []
    if found and len(found[0]) <= _MOST_REMARKED and len(names) >= 2 * len(found[0]):
        return {}, [f"{first_few(list(found[0]))} as separate samples"]
    return {}, []
