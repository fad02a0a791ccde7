"""Finding out beforehand whether a whole batch would take too long for a check."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Sequence

from dltui.frameworks.held import HeldLoader
from dltui.trial.checking.limits import OutOfTime, interrupted_after

_SLOW_BATCH_S = 5.0
_PATIENCE_S = 4.0
_SLOW = 3
"""The exit status of a copy that has found it so."""


def _is_slow_here(loader: HeldLoader, indices: Sequence[int]) -> bool:
    """The first sample may open files or compile code, so the second is timed."""
    try:
        with interrupted_after(_PATIENCE_S):
            loader.sample(indices[0])
            began = time.monotonic()
            loader.sample(indices[-1])
    except OutOfTime:
        return True
    except Exception:  # The real loader will show whether that happens in a worker too.
        return False
    return (time.monotonic() - began) * (loader.batch_size or 1) > _SLOW_BATCH_S


def has_slow_batches(loader: HeldLoader, indices: Sequence[int]) -> bool:
    """With workers it is tried in a copy of this process, so that they inherit nothing that a visit has opened."""
    if not loader.workers:
        return _is_slow_here(loader, indices)
    if (copy := os.fork()) == 0:
        is_slow = False
        try:
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(1)  # The parent's threads are gone.
            is_slow = _is_slow_here(loader, indices)
        finally:
            os._exit(_SLOW if is_slow else 0)
    with contextlib.suppress(OutOfTime), interrupted_after(_PATIENCE_S + 1):
        return os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1]) == _SLOW
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(copy, signal.SIGKILL)
        os.waitpid(copy, 0)
    return True
