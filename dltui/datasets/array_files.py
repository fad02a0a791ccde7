"""Which .npy files make one sample, where each file is a part of one."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence

from dltui.datasets.array_layouts import are_classes
from dltui.datasets.array_names import NUMBER
from dltui.datasets.arrays import Stored
from dltui.datasets.masks import identity

_MOST_ROLES = 8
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


def _paired(names: Sequence[str], role_and_key: Callable[[str], tuple[str, str]]) -> dict[str, list[str]] | None:
    """None unless most files have a partner in each role."""
    roles: dict[str, dict[str, str]] = {}
    for name in names:
        role, key = role_and_key(name)
        roles.setdefault(role or "values", {})[key] = name
        if len(roles) > _MOST_ROLES:
            break
    roles = {role: files for role, files in roles.items() if len(files) > 1}  # A lone `mean.npy` is no field.
    if not 1 < len(roles) <= _MOST_ROLES or sum(map(len, roles.values())) < _PAIRED * len(names):
        return None
    keys = sorted(set.intersection(*map(set, roles.values())))
    if len(keys) < _PAIRED * max(map(len, roles.values())):
        return None
    return {role: [files[key] for key in keys] for role, files in roles.items()}


def paired_files(names: Sequence[str], header_of: Callable[[str], Stored]) -> dict[str, list[str]]:
    """By field, the files of each sample in the same order."""
    for role_and_key in (_by_number, _by_top_folder, _by_file):
        roles = _paired(names, role_and_key)
        if roles and not are_classes({role: header_of(files[0]) for role, files in roles.items()}):
            return roles
    return {"values": list(names)}
