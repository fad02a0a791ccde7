"""The probe's locks under a signal handler that raises."""

import contextlib
import signal

from dltui.probe.safety.locking import RLock


def test_an_exception_from_a_handler_never_leaves_the_lock_held():
    def expire(*_):
        raise TimeoutError

    def lock_until_interrupted():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
        while True:
            with lock:
                pass

    lock, handler = RLock(), signal.signal(signal.SIGVTALRM, expire)
    try:
        for _ in range(50):
            with contextlib.suppress(TimeoutError):
                lock_until_interrupted()
            assert not lock._is_owned()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
