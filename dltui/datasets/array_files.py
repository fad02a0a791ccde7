"""Which .npy files make one sample, where each file is a part of one."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence

from dltui.datasets.array_layouts import are_classes
from dltui.datasets.array_names import NUMBER
from dltui.datasets.arrays import Stored
from dltui.datasets.lining_up import Roles, group_by_role, whole_samples
from dltui.datasets.masks import identity

_PAIRED = 0.8


def _by_number(name: str) -> tuple[str, str]:
    return NUMBER.sub("", os.path.splitext(name)[0]).strip("/"), "/".join(re.findall(r"\d+", name))


def _by_top_folder(name: str) -> tuple[str, str]:
    top, _, inner = os.path.dirname(name).partition("/")
    return f"{top}/{_affix(name)}".strip("/"), f"{inner}/{identity(name)}"


def _by_file(name: str) -> tuple[str, str]:
    return os.path.splitext(os.path.basename(name))[0], os.path.dirname(name)


def _affix(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0].replace(identity(name), "", 1).strip("_.-")


def _with_roles(names: Sequence[str], role_and_key: Callable[[str], tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    for name in names:
        role, key = role_and_key(name)
        yield role or "values", key, name


def _paired(names: Sequence[str], role_and_key: Callable[[str], tuple[str, str]]) -> Roles | None:
    """None unless most files have a partner in each role."""
    grouped = group_by_role(_with_roles(names, role_and_key))
    fields = {role: files for role, files in grouped.items() if len(files) > 1}  # A lone `mean.npy` is no field.
    counts = [len(files) for files in fields.values()]
    if len(fields) < 2 or sum(counts) < _PAIRED * len(names):
        return None
    return whole_samples(fields, math.ceil(_PAIRED * max(counts)) * len(fields))


def paired_files(names: Sequence[str], header_of: Callable[[str], Stored]) -> Roles:
    """By field, the files of each sample in the same order."""
    for role_and_key in (_by_number, _by_top_folder, _by_file):
        roles = _paired(names, role_and_key)
        if roles and not are_classes({role: header_of(files[0]) for role, files in roles.items()}):
            return roles
    return {"values": list(names)}
