"""The configurations and splits that a dataset's card declares, in the YAML at the top of its README.md."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dltui.datasets.folders import first_few
from dltui.datasets.libraries import library
from dltui.datasets.splits import TRAINING
from dltui.model.errors import UsageError
from dltui.model.text import decode_text, read_at_most

CARD = "README.md"
_MOST_BYTES = 32 << 20
_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*---[ \t]*\r?\n(.*?\n)---", re.DOTALL)
_WITHOUT_IT = "--set 'files=*' reads the folder without its card"


@dataclass(frozen=True)
class Configuration:
    name: str
    is_default: bool
    folder: str
    patterns: dict[str, list[str]]
    """By split. Empty if the names of the files in the folder give the splits."""

    def _matching(self, names: Sequence[str], patterns: Sequence[str]) -> list[str]:
        globs = [posixpath.normpath(posixpath.join(self.folder, each)) for each in patterns]
        starts = tuple(re.split(r"[*?\[]", glob)[0] for glob in globs)
        near = (name for name in names if name.startswith(starts))
        return [name for name in near if any(_matches(name.split("/"), glob.split("/")) for glob in globs)]

    def splits(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Those that have a file among these."""
        found = {split: self._matching(names, patterns) for split, patterns in self.patterns.items()}
        return {split: own for split, own in found.items() if own}

    def files(self, names: Sequence[str]) -> list[str]:
        return self._matching(names, [each for own in self.patterns.values() for each in own] or ["**"])


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    """`*` stays within a folder, and `**` stands for any number of them."""
    if not (parts and glob):
        return not (parts or glob)
    if glob[0] == "**":
        return len(glob) == 1 or any(_matches(parts[at:], glob[1:]) for at in range(len(parts)))
    return fnmatch.fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value]


def _patterns(data_files: Any) -> dict[str, list[str]]:
    """A pattern without a split is of the training split."""
    patterns: dict[str, list[str]] = {}
    for entry in _listed(data_files or []):
        split, paths = (TRAINING, entry) if isinstance(entry, str) else (entry["split"], entry["path"])
        patterns.setdefault(str(split), []).extend(map(os.fspath, _listed(paths)))
    return patterns


def _configurations(path: Path) -> list[Configuration]:
    found = _FRONT_MATTER.match(read_at_most(path, _MOST_BYTES))
    if not (found and re.search(rb"(?m)^configs:", found[1])):
        return []
    yaml = library("yaml", "a dataset's card")
    try:
        # Early cards list only the names of their configurations.
        declared = [each for each in yaml.safe_load(decode_text(found[1], path))["configs"] or () if type(each) is dict]
        return [
            Configuration(
                str(each["config_name"]),
                each["config_name"] == "default" or bool(each.get("default")),
                os.fspath(each.get("data_dir") or ""),
                _patterns(each.get("data_files")),
            )
            for each in declared
        ]
    except KeyError as error:
        raise UsageError(f"an entry under configs in {path} has no {error}; {_WITHOUT_IT}") from None
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the configs in {path}: {' '.join(str(error).split())}; {_WITHOUT_IT}") from None


def configuration_of(root: str, names: Sequence[str], wanted: str) -> Configuration | None:
    """`wanted` is the knob `config`. A download may be partial, so only those with a file among `names` count."""
    card = Path(root, CARD)
    present = {}
    if card.is_file():
        present = {each.name: each for each in _configurations(card) if each.files(names)}
    if wanted != "auto":
        if wanted not in present:
            raise UsageError(f"{card} declares no config {wanted} whose files are here; {_options(list(present))}")
        return present[wanted]
    likeliest = [each for each in present.values() if each.is_default] or list(present.values())
    if len(likeliest) > 1:
        raise UsageError(f"{card} declares {len(present):,} configs, and no one default; {_options(list(present))}")
    if not likeliest:
        return None
    return likeliest[0]


def _options(names: Sequence[str]) -> str:
    return "choose one: " + first_few([f"--set {shlex.quote(f'config={name}')}" for name in names or ["auto"]], 8)
