"""Fetching with a copy of torch's fetcher, so that the real one never holds anything of the probe's."""

from __future__ import annotations

import functools
from typing import Any

from dltui.frameworks.torch import losses
from dltui.frameworks.torch.spec import FETCHERS
from dltui.probe.safety import insides
from dltui.probe.safety.patching import transparent

_FIELDS = {"dataset", "auto_collation", "collate_fn", "drop_last"}
_STREAMS_FIELDS = {*_FIELDS, "dataset_iter", "ended"}


@transparent
def fetch_with_copy(fetcher: Any, index: Any, collate: Any, items: Any, stream: Any = None) -> Any:
    """`items` takes the place of a dataset that is read by index, and any `stream` that of an iterable's iterator."""
    copy: Any = object.__new__(type(fetcher))
    vars(copy).update(vars(fetcher), collate_fn=collate)
    if "dataset_iter" not in vars(fetcher):
        copy.dataset = items
    elif stream is not None:
        copy.dataset_iter = stream
    try:
        return type(fetcher).fetch(copy, index)
    finally:
        if "ended" in vars(copy):
            fetcher.ended = copy.ended


class _OnlyIndexed:
    """A dataset that fails at any use for which the probe's stand-in would not do."""

    def __getattribute__(self, name: str) -> None:
        insides.require(name == "__getitems__", f"its fetcher reads a dataset's {name}")

    def __getitem__(self, index: int) -> int:
        insides.require(index in (1, 2), "its fetcher reads other samples than it is asked for")
        return -index


def _try_copying(kind: Any) -> None:
    is_torchs = all(method.__globals__["__name__"] == FETCHERS for method in (kind.__init__, kind.fetch))
    insides.require(is_torchs, "its fetcher has been replaced")
    fetcher = kind(range(3), True, tuple, False)
    insides.require(set(vars(fetcher)) in (_FIELDS, _STREAMS_FIELDS), "its fetcher has other fields")
    if "ended" in vars(fetcher):
        batches = [fetch_with_copy(fetcher, [None, None], list, None) for _ in range(2)]
        is_right = batches == [[0, 1], [2]] and fetcher.ended is True
    else:
        is_right = fetch_with_copy(fetcher, [1, 2], list, _OnlyIndexed()) == [-1, -2]
    insides.require(is_right, "a copy of its fetcher gives other batches")


@functools.cache
def can_be_copied(kind: type) -> bool:
    """It is tried on a few numbers, once in each process."""
    with insides.needed_for(losses.SAMPLES):
        _try_copying(kind)
        return True
    return False
