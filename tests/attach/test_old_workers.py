"""Before release 2.5, torch gives its workers no name to be found by."""

import faulthandler
import multiprocessing
import os
import signal

import pytest
import torch

from dltui.engine.system import procfs
from dltui.engine.system.training_jobs import is_worker


def start_as_a_trainer():
    signal.signal(signal.SIGTERM, print)


def start_with_a_crash_reporter():
    faulthandler.enable(2)
    start_as_a_trainer()


@pytest.mark.parametrize(
    ("start", "expected"),
    [(torch._C._set_worker_signal_handlers, True), (start_as_a_trainer, False), (start_with_a_crash_reporter, False)],
)
@pytest.mark.slow
def test_a_worker_is_told_by_the_signals_that_it_catches(start, expected):
    def answer():
        faulthandler.disable()
        start()
        os._exit(10 + is_worker(procfs.stat(os.getpid())))

    child = multiprocessing.Process(target=answer)
    child.start()
    child.join()
    assert child.exitcode == 10 + expected
