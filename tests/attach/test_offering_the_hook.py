"""A job without the hook cannot be entered, so dltui offers to install it for the next run."""

import sys

import pytest
from running_jobs import bare_python, goes_on, started, training
from support import DLTUI, newest_session, refusal, screen, until
from warm import warm_processes  # noqa: F401

from dltui.engine.attach.hook import Hook

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.version_info >= (3, 14), reason="this Python needs no hook")]


def test_the_hook_is_installed_in_the_jobs_environment_only_after_a_yes():
    hook = Hook(python := bare_python())
    with training(python) as job:
        with started(*DLTUI, "attach", job.pid, "--headless", "--allow-changes"):
            until(lambda: newest_session().entries())
            session = newest_session().folder.name
            assert f"dltui hook install --python {python}" in refusal("tune", "--session", session)
            with screen("tune", "--session", session) as terminal:
                terminal.expect("has no hook", "[y/N]")
                terminal.press("n\n")
                assert terminal.finish() == 2 and hook.status() == "not installed"
            with screen("set", "workers=3", "--session", session) as terminal:
                terminal.expect("[y/N]")
                terminal.press("y\n")
                assert terminal.finish() == 2 and hook.status() == "installed"
        hook.remove()
        with screen("attach", job.pid, "--level", "outside") as terminal:
            terminal.expect("batches/s")
            terminal.press("i")
            terminal.expect("Go inside")
            terminal.press("y")
            terminal.expect("has no hook", "Please confirm")  # Its lines break wherever the path ends.
            assert "??" not in terminal.read()  # A dialog prints control characters so.
            assert hook.status() == "not installed"
            terminal.press("y")
            terminal.expect("The hook is installed")
            assert hook.status() == "installed"
        goes_on()
