"""Starting a thread in a job. Every Python process of one may import this, so it uses only modules in C."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FAULT_SIGNALS = {_signal.SIGSEGV, _signal.SIGBUS, _signal.SIGFPE, _signal.SIGILL}
_PATIENCE_S = 5


def start_unseen_thread(run: Callable[[], None]) -> None:
    """`threading` does not list it, so the job cannot join it. It blocks signals, so it takes none of the job's.

    This waits until the thread runs. One that first gets a core while Python exits can crash it (CPython gh-108987).
    """
    if sys.is_finalizing():
        raise RuntimeError("no thread can start while Python exits")
    starting = _thread.allocate_lock()
    starting.acquire()

    def begin() -> None:
        starting.release()
        run()

    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
    try:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals() - _FAULT_SIGNALS)
        _thread.start_new_thread(begin, ())
        starting.acquire(timeout=_PATIENCE_S)
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
