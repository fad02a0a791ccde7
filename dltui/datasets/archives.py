"""Telling a WebDataset shard from a folder that was only packed for its download."""

from __future__ import annotations

import contextlib
import itertools
import os
import tarfile
from collections import Counter

from dltui.datasets.folders import MEDIA_SUFFIXES, first_few, is_junk
from dltui.datasets.shards import ending_of, is_parsed
from dltui.datasets.splits import by_split
from dltui.model.errors import UsageError

_MOST_MEMBERS = 400
_MOST_BYTES = 32 << 20
_MEDIA_OF = {suffix: kind for kind, suffixes in MEDIA_SUFFIXES.items() for suffix in suffixes}
_WHOLE_SETS = frozenset({"tar", "tgz", "zip", "csv", "tsv", "jsonl", "parquet", "arrow", "h5", "hdf5", "tfrecord"})
_SAMPLES_OF_THEIR_OWN = frozenset({"pth", "pt", "pyd", "pickle", "pkl", "ten", "tb", "mp", "msg", "msgpack", "cbor"})
_A_TENTH = 0.1


def _first_members(path: str) -> list[tarfile.TarInfo]:
    members = []
    # A broken shard is named when it is read, and decompressors raise many types.
    with contextlib.suppress(Exception), tarfile.open(path) as archive:
        for member in itertools.islice(archive, _MOST_MEMBERS):
            if member.isreg() and not any(map(is_junk, os.path.normpath(member.name).split("/"))):
                members.append(member)
            if member.offset_data + member.size > _MOST_BYTES:
                break
    return members


def _why_no_shard(members: list[tarfile.TarInfo]) -> str | None:
    named = [each for each in members if "." in os.path.basename(each.name)]
    if 2 * sum(each.size for each in named) < sum(each.size for each in members):
        return "most of it is in files without an ending"
    places = [os.path.split(each.name) for each in named]
    keys = [(folder, file.partition(".")[0]) for folder, file in places]
    samples = sum(1 for _ in itertools.groupby(keys))
    if not named or samples < (1 - _A_TENTH) * len(named):
        return None
    sorts = Counter(_MEDIA_OF.get(ending := ending_of(each.name), ending) for each in named)
    common = [sort for sort, count in sorts.items() if count >= _A_TENTH * len(named)]
    if len(common) != 1 or len(set(keys)) < (1 - _A_TENTH) * samples:
        return "the files of a sample do not lie side by side under one name"
    is_in_folders = any(os.path.normpath(folder) != "." for folder, _ in places)
    is_read = common[0] in MEDIA_SUFFIXES or is_parsed(common[0]) or common[0] in _SAMPLES_OF_THEIR_OWN
    if common[0] in _WHOLE_SETS or (is_in_folders and not is_read):
        return f"it begins with .{common[0]} files, which are no samples"
    if len(by_split([each.name for each in named], may_be_classes=True)) > 1:
        return "it holds several splits"
    endings_by_stem = {(stem, ending_of(each.name)) for (_, stem), each in zip(keys, named, strict=True)}
    if len({stem for _, stem in keys}) < (1 - _A_TENTH) * len(endings_by_stem):
        return "the files of a sample lie in different folders"
    return None


def refuse_plain_archive(path: str) -> None:
    if reason := _why_no_shard(members := _first_members(path)):
        some = first_few([each.name for each in members], 2)
        raise UsageError(f"{path} is no WebDataset shard: {reason} ({some}); unpack it, and name the folder")
