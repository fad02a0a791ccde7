"""dltui's threads in a job."""

import _thread
import signal
import threading
import time
from pathlib import Path
from queue import SimpleQueue

import dltui
from dltui.probe.safety.threads import start_unseen_thread


def test_a_thread_that_gets_a_core_late_has_begun_before_the_job_can_exit(monkeypatch):
    start, have_begun = _thread.start_new_thread, []

    def late(run):
        time.sleep(0.1)
        have_begun.append(run)
        run()

    monkeypatch.setattr(_thread, "start_new_thread", lambda run, _: start(late, (run,)))
    start_unseen_thread(lambda: None)
    assert have_begun


def test_it_is_unlisted_and_leaves_the_jobs_signals_to_the_job():
    seen, mask = SimpleQueue(), signal.pthread_sigmask(signal.SIG_BLOCK, ())

    def look():
        is_listed = threading.get_ident() in [each.ident for each in threading.enumerate()]
        seen.put((is_listed, signal.pthread_sigmask(signal.SIG_BLOCK, ())))

    start_unseen_thread(look)
    is_listed, blocked = seen.get(timeout=30)
    assert not is_listed and signal.SIGINT in blocked and signal.SIGSEGV not in blocked
    assert signal.pthread_sigmask(signal.SIG_BLOCK, ()) == mask


def test_no_thread_is_started_in_another_way():
    files = Path(dltui.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "start_new_thread(" in file.read_text()] == ["threads.py"]
