"""`dltui run --fast-lerobot`: the items of a script's own LeRobotDataset, from this reader.

Only the reading of one item is replaced. A `__getitems__` would be found through any wrapper that forwards attributes,
and torch would then pass that wrapper's own `__getitem__` by.
"""

from __future__ import annotations

import copy
import os
import sys
import weakref
from typing import Any

from dltui.datasets.lerobot.problems import BECAUSE_STRICT
from dltui.model.errors import one_line
from dltui.probe.measure.spans import notice
from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.patching import Patches, transparent

_READER_MODULE = "lerobot.datasets.dataset_reader"
_LOADED = "_dltui_rows"
"""On lerobot's reader: the fingerprints of its rows and episodes as they were loaded. It travels to spawned workers."""
_imported_code: list[Any] = []


def _say(text: str) -> None:
    if not notice(text):
        os.write(2, f"dltui: {text}\n".encode())


def _code() -> list[Any]:
    """lerobot's functions that an item goes through, as they are now."""
    module = sys.modules[_READER_MODULE]
    holders = (module, module.DatasetReader, sys.modules.get("lerobot.datasets.video_utils", module))
    return [each for holder in holders for each in vars(holder).values() if callable(each)]


def _is_patched(theirs: Any) -> bool:
    kind = sys.modules[_READER_MODULE].DatasetReader
    is_overridden = type(theirs) is not kind or not vars(kind).keys().isdisjoint(vars(theirs))
    return is_overridden or _code() != _imported_code


def _rows(theirs: Any) -> tuple[Any, ...]:
    return tuple(getattr(each, "_fingerprint", None) for each in (theirs.hf_dataset, theirs._meta.episodes))


def _settings(theirs: Any) -> tuple[Any, ...]:
    """All that a script might change between two items, but for the transforms."""
    windows = {key: tuple(steps) for key, steps in (theirs.delta_indices or {}).items()}
    types = theirs._return_uint8, theirs._depth_output_unit, sys.modules["torch"].get_default_dtype()
    return _rows(theirs), windows, list(theirs._meta.features), types


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    """The first field in which they are not the same to the bit."""

    def is_same(a: Any, b: Any) -> bool:
        if not (hasattr(a, "isnan") and hasattr(b, "isnan")):
            return type(a) is type(b) and bool(a == b)
        return (a.dtype, a.shape) == (b.dtype, b.shape) and bool(((a == b) | (a.isnan() & b.isnan())).all())

    return next((key for key in {**theirs, **ours} if not is_same(ours.get(key), theirs.get(key))), None)


class _Served:
    """One process's stand-in for one of lerobot's readers."""

    def __init__(self, theirs: Any) -> None:
        from dltui.datasets.lerobot.reader import LeRobotReader

        self.settings, self._order = _settings(theirs), list[str]()
        self._checked: set[str] = set()
        if getattr(theirs, _LOADED, None) != _rows(theirs):
            raise ValueError("the script has changed the dataset's rows")
        fps = theirs._meta.fps
        self._reader = LeRobotReader(
            theirs.root,
            delta_timestamps={key: [step / fps for step in own] for key, own in (theirs.delta_indices or {}).items()},
            episodes=theirs.episodes,
            return_uint8=theirs._return_uint8,
            depth_output_unit=theirs._depth_output_unit,
            strict=True,
        )
        if len(self._reader) != len(theirs.hf_dataset):
            raise ValueError(f"it has {len(self._reader):,} rows, and lerobot {len(theirs.hf_dataset):,}")

    def item(self, original: Any, theirs: Any, index: int) -> dict[str, Any]:
        """Before transforms. The first from each file is read both ways."""
        item = self._reader[index]
        item["task"] = theirs._meta.tasks.index[int(item["task_index"])]
        if not (files := self._reader._files_of(index)) <= self._checked:
            plain = copy.copy(theirs)
            plain._image_transforms = None
            if key := _difference(item, expected := original(plain, index)):
                raise ValueError(f"its {key} differs from lerobot's in row {index}")
            self._checked |= files
            self._order = list(expected)
        return {key: item[key] for key in self._order}


_served: weakref.WeakKeyDictionary[Any, _Served | None] = weakref.WeakKeyDictionary()


def _fast_item(original: Any, theirs: Any, index: Any) -> dict[str, Any] | None:
    try:
        if (served := _served.get(theirs)) is None and theirs in _served:
            return None
        if _is_patched(theirs):
            raise ValueError("the script has changed lerobot's reading code")
        is_new = served is None or served.settings != _settings(theirs)
        served = _served[theirs] = _Served(theirs) if is_new or served is None else served
        if type(index) not in (int, sys.modules["numpy"].int64) or not 0 <= index < len(theirs.hf_dataset):
            return None
        item = served.item(original, theirs, int(index))
    except Exception as error:
        raise_if_the_jobs(error)
        _served[theirs] = None
        reason = one_line(error).replace(f" {BECAUSE_STRICT}", "")
        _say(f"--fast-lerobot leaves {os.path.basename(theirs.root)} to lerobot: {reason}")
        return None
    if is_new:
        _say(f"--fast-lerobot is on: dltui reads {os.path.basename(theirs.root)}, and its first item equals lerobot's.")
    return item


@transparent
def _get_item(original: Any, theirs: Any, idx: Any) -> Any:
    if (item := _fast_item(original, theirs, idx)) is None:
        return original(theirs, idx)
    if theirs._image_transforms is not None:  # in lerobot's order, as they draw random numbers
        for key in theirs._meta.camera_keys:
            if key not in theirs._meta.depth_keys:
                item[key] = theirs._image_transforms(item[key])
    return item


@transparent
def _note_rows(original: Any, theirs: Any) -> None:
    original(theirs)
    setattr(theirs, _LOADED, _rows(theirs))


def serve() -> None:
    """Call once lerobot's dataset has been imported."""
    kind = getattr(sys.modules.get(_READER_MODULE), "DatasetReader", None)
    if kind is None or not (hasattr(kind, "get_item") and hasattr(kind, "_build_index_mapping")):
        return _say("--fast-lerobot is off: it does not know this release of lerobot, and needs 0.6.")
    patches = Patches()
    patches.wrap(kind, "_build_index_mapping", _note_rows)
    patches.wrap(kind, "get_item", _get_item)
    _imported_code[:] = _code()
    return None
