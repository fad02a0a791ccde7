"""Which of a folder's files are read. Each step narrows them: by type, by split, by format, and into samples."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dltui.datasets.cards import CARD, configuration_of
from dltui.datasets.delta import newest_version
from dltui.datasets.detection import TEXT_OUTWEIGHS, type_of
from dltui.datasets.file_words import counted, in_words
from dltui.datasets.folders import MEDIA_SUFFIXES, suffix_of
from dltui.datasets.formats import TEXT, Format
from dltui.datasets.lining_up import Roles, roles_to_join
from dltui.datasets.masks import Pairs, chosen_masks, mask_sets, without_masks
from dltui.datasets.split_lists import by_lists
from dltui.datasets.splits import OUTWEIGHS_INDICES, TRAINING, by_split, mark_of, split_to_read
from dltui.model.errors import UsageError

_SIZED = 64
_MOST_DOCUMENTS = 0.9
_WORSE_COPY = re.compile(r"(?i)(?<![a-z])(noisy|blur(ry|red)?|hazy|degraded)(?![a-z])")
_NOT_DATA = re.compile(r"(^|/)(_[^/=]*/|cache-[0-9a-f]+[^/]*\.arrow$)")
"""Spark and Delta keep their own files in folders such as `_temporary`, and `datasets` its results in `cache-*`."""


@dataclass(frozen=True)
class Wishes:
    """The knobs of these names. A kind need not have them all."""

    files: str = "auto"
    config: str = "auto"
    split: str = "auto"
    masks: str = "none"
    together: str = "auto"
    text_encoding: str = "utf-8"


@dataclass(frozen=True)
class Chosen:
    root: str
    names: list[str]
    format: str = ""
    split: str = ""
    split_by: list[str] = field(default_factory=list)
    """The lists or the card that gave the split."""
    masks: Pairs = field(default_factory=dict)
    mask_pattern: str = ""
    roles: Roles = field(default_factory=dict)
    """Where a sample has several images. `names` are then those of one role."""
    remarks: list[str] = field(default_factory=list)
    """Phrases for the first line."""
    warnings: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [os.path.join(self.root, name) for name in self.names]


def bytes_of(root: str, names: Sequence[str]) -> float:
    """The files' total size, which is an estimate if they are many."""
    some = [os.path.join(root, name) for name in names[:: len(names) // _SIZED + 1]]
    return sum(os.path.getsize(path) for path in some if os.path.isfile(path)) * len(names) / max(len(some), 1)


def _by_format(root: str, names: Sequence[str], kind: str, formats: Sequence[Format]) -> dict[str, list[str]]:
    format_of = {suffix: form.name for form in formats for suffix in form.suffixes}
    is_media = kind in MEDIA_SUFFIXES
    by_format: dict[str, list[str]] = {}
    for name in names:
        suffix = suffix_of(name) if is_media else type_of(f"{root}/{name}")
        if suffix in format_of:
            by_format.setdefault(format_of[suffix], []).append(name)
    return by_format


def _readable(root: str, names: Sequence[str], kind: str, formats: Sequence[Format]) -> list[str]:
    by_format = _by_format(root, names, kind, formats)
    if TEXT in by_format:
        others = sum(bytes_of(root, own) for form, own in by_format.items() if form != TEXT)
        if bytes_of(root, by_format[TEXT]) < TEXT_OUTWEIGHS * others:
            del by_format[TEXT]
    readable = sorted(name for own in by_format.values() for name in own)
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


def _documents(names: list[str]) -> list[str]:
    """Leaves out the few text files that lie above nearly all others, which are lists and vocabularies."""
    [(depth, count)] = Counter(name.count("/") for name in names).most_common(1)
    if count < _MOST_DOCUMENTS * len(names):
        return names
    return [name for name in names if name.count("/") >= depth]


def _refuse_small_splits(root: str, splits: dict[str, list[str]]) -> None:
    in_splits = sum(bytes_of(root, names) for split, names in splits.items() if split)
    if bytes_of(root, splits[""]) >= OUTWEIGHS_INDICES * in_splits:
        raise UsageError(
            f"the training split, {in_words(splits[TRAINING])}, is far smaller than the files in no split, "
            f"{in_words(splits[''])}; choose with --set split=train or --set split=none"
        )


def _of_listed_split(chosen: Chosen, every: Sequence[str], wishes: Wishes) -> Chosen:
    listed = by_lists(chosen.root, chosen.names, every, wishes.split, wishes.text_encoding)
    split = split_to_read(listed.splits, wishes.split)
    warnings = [f"A list was not searched for splits: {reason}." for reason in listed.unsearched]
    lists = listed.lists.get(split, [])
    return replace(chosen, names=listed.splits[split], split=split, split_by=lists, warnings=warnings)


def _of_named_split(chosen: Chosen, every: Sequence[str], kind: str, wishes: Wishes) -> Chosen:
    splits = by_split(chosen.names, may_be_classes=kind in MEDIA_SUFFIXES)
    if splits.keys() == {""}:
        if kind in ("arrays", "table"):
            return chosen  # Their splits may lie inside the files.
        is_in_a_split = mark_of(os.path.dirname(chosen.names[0]) + "/") is not None
        if kind in MEDIA_SUFFIXES and not is_in_a_split:
            return _of_listed_split(chosen, every, wishes)
    if kind not in MEDIA_SUFFIXES and wishes.split == "auto" and {"", TRAINING} <= splits.keys():
        _refuse_small_splits(chosen.root, splits)
    split = split_to_read(splits, wishes.split)
    return replace(chosen, names=splits[split], split=split)


def _of_split(chosen: Chosen, every: Sequence[str], kind: str, wishes: Wishes) -> Chosen:
    """What the card declares comes first, then the names of the files, then the lists beside them."""
    declared = {}
    follows_card = wishes.files == "auto" or wishes.config != "auto"
    if follows_card and (config := configuration_of(chosen.root, chosen.names, wishes.config)):
        remarks = [] if config.name == "default" else [f"config {config.name}"]
        chosen = replace(chosen, names=config.files(chosen.names), remarks=chosen.remarks + remarks)
        declared = config.splits(chosen.names)
    if wishes.split == "all":
        return chosen
    if not declared:
        return _of_named_split(chosen, every, kind, wishes)
    split = split_to_read(declared, wishes.split)
    return replace(chosen, names=declared[split], split=split, split_by=[CARD])


def _of_leading_format(chosen: Chosen, kind: str, formats: Sequence[Format]) -> Chosen:
    by_format = _by_format(chosen.root, chosen.names, kind, formats)
    form = max(by_format, key=lambda each: bytes_of(chosen.root, by_format[each]))
    names = by_format[form]
    if form == TEXT:
        names = _documents(names)
    return replace(chosen, names=names, format=form)


def _masked_role(roles: Roles, sets: dict[str, Pairs]) -> str | None:
    """The role whose images have masks which lie apart from it, where no other role has any of that set."""
    for pattern, pairs in sets.items():
        masked = [role for role, names in roles.items() if not pairs.keys().isdisjoint(names)]
        if len(masked) == 1 and masked[0] not in re.split(r"[/*._-]", pattern):
            return masked[0]
    return None


def _with_roles(chosen: Chosen, sets: dict[str, Pairs], wanted: str) -> Chosen:
    """Images that line up are one sample if they share one mask, or one is named as a worse copy."""

    def are_parts(roles: Roles) -> bool:
        return _masked_role(roles, sets) is not None or any(map(_WORSE_COPY.search, roles))

    roles, remarks = roles_to_join(chosen.names, wanted, are_parts)
    if not roles:
        return replace(chosen, remarks=chosen.remarks + remarks)
    return replace(chosen, names=roles[_masked_role(roles, sets) or next(iter(roles))], roles=roles)


def _with_masks(chosen: Chosen, sets: dict[str, Pairs], wanted: str) -> Chosen:
    if (pattern := chosen_masks(chosen.names, sets, wanted)) is None:
        return chosen
    masked = [at for at, name in enumerate(chosen.names) if name in sets[pattern]]
    pairs = {chosen.names[at]: sets[pattern][chosen.names[at]] for at in masked}
    roles = {role: [names[at] for at in masked] for role, names in chosen.roles.items()}
    return replace(chosen, names=list(pairs), masks=pairs, mask_pattern=pattern, roles=roles)


def _of_images(chosen: Chosen, every: Sequence[str], formats: Sequence[Format], wishes: Wishes) -> Chosen:
    """The masks may lie outside the files that the user named."""
    images = chosen.names
    if wishes.files != "auto":
        images = _readable(chosen.root, every, "images", formats)
    sets = mask_sets(chosen.root, images)
    chosen = replace(chosen, names=without_masks(chosen.names, sets) or chosen.names, format="image")
    chosen = _of_split(chosen, every, "images", wishes)
    return _with_masks(_with_roles(chosen, sets, wishes.together), sets, wishes.masks)


def choose(root: str, every: Sequence[str], kind: str, formats: Sequence[Format], wishes: Wishes) -> Chosen:
    """Of `every` name in a folder, the kind's leading format in the training split."""
    remarks = []
    if wishes.files != "auto":
        names = matching(every, wishes.files)
    elif kind == "table":
        names, deleted = newest_version(root, every)
        if deleted:
            remarks.append(f"with {counted(deleted, 'row')} that Delta's deletion vectors mark as deleted")
    else:
        names = list(every)
    chosen = Chosen(root, _readable(root, names, kind, formats), remarks=remarks)
    if not chosen.names:
        wanted = {"images": "images", "video": "videos"}.get(kind, f"files of the kind {kind}")
        raise UsageError(f"no {wanted} in {root}")
    if kind == "images":
        return _of_images(chosen, every, formats, wishes)
    return _of_leading_format(_of_split(chosen, every, kind, wishes), kind, formats)
