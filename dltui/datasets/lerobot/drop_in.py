"""`dltui run --fast-lerobot`: the items of a script's own LeRobotDataset, from this reader.

Only the method of lerobot's reader that builds items is replaced. A `__getitems__` of our own would be found through
any wrapper that forwards attributes, and torch would then pass that wrapper's own `__getitem__` by.
"""

from __future__ import annotations

import inspect
import os
import sys
import weakref
from typing import Any

from dltui.datasets.lerobot.comparing import Item, Read, transformed_keys
from dltui.datasets.lerobot.problems import RefusedAsStrict
from dltui.model.errors import one_line
from dltui.probe.measure.spans import notice
from dltui.probe.safety.faults import ignoring, raise_if_the_jobs
from dltui.probe.safety.patching import Patches, transparent

_READER_MODULE = "lerobot.datasets.dataset_reader"
_LOADED = "_dltui_rows"
"""On lerobot's reader: the fingerprints of its rows and episodes as they were loaded. It travels to spawned workers."""
_imported_code: list[Any] = []

_stand_ins: weakref.WeakKeyDictionary[Any, tuple[Any, tuple[Any, ...]]] = weakref.WeakKeyDictionary()
"""For each of lerobot's readers, its stand-in and the settings that it was made for."""
_left_to_lerobot: weakref.WeakSet[Any] = weakref.WeakSet()


def _say(text: str) -> None:
    if not notice(text):
        with ignoring(OSError):
            os.write(2, f"dltui: {text}\n".encode())


def _name(holder: Any) -> str:
    return os.path.basename(str(getattr(holder, "root", "a dataset")))


def _code() -> list[Any]:
    """lerobot's functions that an item goes through, as they are now."""
    module = sys.modules[_READER_MODULE]
    holders = (module, *module.DatasetReader.__mro__[:-1], sys.modules.get("lerobot.datasets.video_utils", module))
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
    return _rows(theirs), windows, list(theirs._meta.features), types, theirs._video_backend


def _are_plain(indices: Any, length: int) -> bool:
    """lerobot has its own answers to all other indices, and its own errors."""
    kinds = int, sys.modules["numpy"].int64
    if type(indices) is not list or not indices:
        return False
    return all(type(index) in kinds and 0 <= index < length for index in indices)


def _served_items(read: Read, theirs: Any, indices: Any) -> list[Item] | None:
    from dltui.datasets.lerobot.stand_in import StandIn

    if theirs.hf_dataset is None or not _are_plain(indices, len(theirs.hf_dataset)):
        return None
    if _is_patched(theirs):
        raise ValueError("the script has changed lerobot's reading code")
    stand_in, settings = _stand_ins.get(theirs, (None, None))
    is_new = settings != _settings(theirs)
    if stand_in is None or is_new:
        if getattr(theirs, _LOADED, None) != _rows(theirs):
            raise ValueError("the script has changed the dataset's rows")
        stand_in = StandIn(theirs)
        _stand_ins[theirs] = stand_in, _settings(theirs)
    items = stand_in.items(read, theirs, [int(index) for index in indices])
    if is_new:
        _say(f"--fast-lerobot is on: dltui reads {_name(theirs)}, and its first item equals lerobot's.")
    return items


def _fast_items(read: Read, theirs: Any, indices: Any) -> list[Item] | None:
    """The items before transforms, or None if lerobot is to read them."""
    if theirs in _left_to_lerobot:
        return None
    try:
        return _served_items(read, theirs, indices)
    except Exception as error:
        raise_if_the_jobs(error)
        _left_to_lerobot.add(theirs)
        _stand_ins.pop(theirs, None)
        reason = one_line(error)
        if isinstance(error, RefusedAsStrict):  # The script has not asked for strict=True.
            reason = error.fault
        _say(f"--fast-lerobot leaves {_name(theirs)} to lerobot: {reason}")
        return None


@transparent
def _transformed(theirs: Any, items: list[Item]) -> list[Item]:
    keys = transformed_keys(theirs)
    for item in items:
        for key in keys:
            item[key] = theirs._image_transforms(item[key])
    return items


@transparent
def _get_items(original: Any, theirs: Any, indices: Any) -> Any:
    items = _fast_items(original, theirs, indices)
    if items is None:
        return original(theirs, indices)
    return _transformed(theirs, items)


@transparent
def _get_item(original: Any, theirs: Any, index: Any) -> Any:
    items = _fast_items(lambda reader, indices: [original(reader, *indices)], theirs, [index])
    if items is None:
        return original(theirs, index)
    return _transformed(theirs, items)[0]


@transparent
def _note_rows(original: Any, theirs: Any, *arguments: Any, **options: Any) -> Any:
    result = original(theirs, *arguments, **options)
    with ignoring(AttributeError):  # The first item then says what is missing.
        setattr(theirs, _LOADED, _rows(theirs))
    return result


@transparent
def _note_other_readers(original: Any, dataset: Any, *arguments: Any, **options: Any) -> None:
    original(dataset, *arguments, **options)
    reader = vars(dataset).get("reader")
    if reader is not None and not isinstance(reader, sys.modules[_READER_MODULE].DatasetReader):
        _say(f"--fast-lerobot leaves {_name(dataset)} to lerobot: dltui cannot replace its {type(reader).__name__}")


def _takes_only_indices(method: Any) -> bool:
    return inspect.isfunction(method) and len(inspect.signature(method).parameters) == 2


def serve() -> None:
    """Call once lerobot's dataset has been imported."""
    kind = getattr(sys.modules.get(_READER_MODULE), "DatasetReader", object)
    # Where lerobot reads whole batches, its single items come the same way.
    name, around = ("get_items", _get_items) if "get_items" in vars(kind) else ("get_item", _get_item)
    if not _takes_only_indices(vars(kind).get(name)) or "_build_index_mapping" not in vars(kind):
        _say("--fast-lerobot is off: dltui cannot find where this lerobot reads its items.")
        return
    patches = Patches()
    patches.wrap(sys.modules["lerobot.datasets.lerobot_dataset"].LeRobotDataset, "__init__", _note_other_readers)
    patches.wrap(kind, "_build_index_mapping", _note_rows)
    patches.wrap(kind, name, around)
    _imported_code[:] = _code()
