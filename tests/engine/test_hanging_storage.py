"""While a session's storage hangs. A lease on one of its files keeps whoever opens that file waiting."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import endless, finishing, goes_on
from support import cli, screen, write

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def hanging(name):
    """The kernel takes the lease away after 45 s."""
    Path("session").mkdir(exist_ok=True)
    with open("leased", "w") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # it is told of each opener, and this signal does nothing
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError:
            pytest.skip("needs a file system with leases")
        with contextlib.suppress(BlockingIOError):  # until a writer has asked for the file, readers wake at every tick
            os.open("leased", os.O_WRONLY | os.O_NONBLOCK)
        Path("leased").rename(Path("session", name))
        yield


RUN = ["run", "--session", "session", "--", sys.executable, "-c", "print('trained'); exit(7)"]


def test_the_status_comes_back_when_it_hangs_at_the_start():
    """A new session opens no file that could have a lease, so here its first step is made to."""
    code = f"""
        from dltui.cli.main import main
        from dltui.engine.client import launch
        launch.claim_log = lambda folder: open(folder / "stuck")
        exit(main({RUN}))
    """
    with hanging("stuck"):
        done = subprocess.run([sys.executable, write("start.py", code)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "trained\n")
    assert "has not answered" in done.stderr and "The command runs unwatched" in done.stderr


def test_the_status_comes_back_when_it_hangs_at_the_end():
    with hanging("events-009.log"):
        done = cli(*RUN, status=7)
    assert done.stdout == "trained\n" and "has not answered" in done.stderr and "there is no summary" in done.stderr


def test_the_dashboard_says_what_it_waits_for_and_ends_with_the_job():
    with finishing(), screen("run", "--session", "session", "--", *endless(5)) as terminal:
        terminal.expect("samples/s")
        with hanging("events-009.log"):
            terminal.expect("Waiting for the session's storage", "The training goes on")
            terminal.press("6")
            terminal.expect("step ")
            goes_on()
            Path("finish").touch()
            assert terminal.finish() == 5 and b"has not answered" in terminal.raw
