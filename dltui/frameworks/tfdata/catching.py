"""Stopping a command at the tf.data dataset that it trains on."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from dltui.frameworks.catching import Catching
from dltui.frameworks.tfdata.situation import is_eager, origin_here
from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.patching import transparent

_MOST_IN_A_LOOK = 3


def _is_a_look(dataset: Any) -> bool:
    """Scripts show a batch or two by `dataset.take(1)` before they train."""
    with contextlib.suppress(AttributeError, TypeError):
        return type(dataset).__name__ == "_TakeDataset" and 0 <= int(dataset._count) <= _MOST_IN_A_LOOK
    return False


class TfDataCatching(Catching):
    def name_of(self, loader: Any) -> str:
        return origin_here().name_for(self.framework.loader)

    def is_in_a_worker(self) -> bool:
        return any(module_of(each) == "tensorflow.python.ops.script_ops" for each in outward(sys._getframe()))

    @transparent
    def _iterated(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_eager() or _is_a_look(loader):
            return original(loader, *args, **kwargs)
        return super()._iterated(original, loader, *args, **kwargs)
