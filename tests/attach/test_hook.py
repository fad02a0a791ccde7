"""The dormant hook."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from running_jobs import bare_python
from support import cli, refusal, write
from warm import warm_processes  # noqa: F401

from dltui.engine.attach.hook import Hook

pytestmark = pytest.mark.slow

LOOKS_AT_ITSELF = """
    import json, os, signal, sys, traceback
    early = sorted(sys.modules)
    from torch.utils.data import DataLoader

    class Failing:
        def __len__(self):
            return 2
        def __getitem__(self, index):
            return 1 // (1 - index)

    try:
        list(DataLoader(Failing()))
    except ZeroDivisionError:
        frames = traceback.format_exc()
    status = [line for line in open("/proc/self/status") if line.startswith(("Sig", "Threads")) and "SigQ" not in line]
    # The hook goes on waiting for the frameworks that the job has not imported.
    finders = [type(each).__name__ for each in sys.meta_path if getattr(each, "bell", ["sys"])[0] in sys.modules]
    print(json.dumps([early, frames, status, finders, os.listdir("/proc/self/fd")]))
"""
IS_CALLED = """
    import os, _dltui_hook
    from torch.utils.data import DataLoader

    _dltui_hook._EVERY_S = 0
    path = f"/tmp/dltui-wake-{os.geteuid()}-{os.getpid()}"
    started = open("/proc/self/stat").read().rpartition(")")[2].split()[19]
    batches = iter(DataLoader(range(99)))

    def call(name, started=started, mode=0o600, user=-1, link=None):
        with open(f"{path}-real" if link else path, "w") as file:
            file.write(f"{started}\\nprint({name!r})")
        os.chmod(file.name, mode), os.chown(file.name, user, -1)
        link and link(file.name, path)
        next(batches)
        for each in filter(os.path.lexists, {path, file.name}):
            os.unlink(each)

    call("writable by others", mode=0o666)
    call("for an earlier process", started="1")
    call("a symbolic link", link=os.symlink)
    call("a hard link", link=os.link)
    if os.geteuid() == 0:
        call("another user's", user=65534)
    call("the owner's")
"""


def output_of(python, script):
    done = subprocess.run([python, write("script.py", script)], capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def test_until_it_is_woken_it_leaves_no_trace_and_it_can_be_removed():
    python = bare_python()
    files, (modules, *bare) = sorted(Path("env").rglob("*.*")), json.loads(output_of(python, LOOKS_AT_ITSELF))
    assert "not installed" in cli("hook", "status", "--python", python).stdout
    cli("hook", "install", "--python", python)
    assert "is installed" in cli("hook", "status", "--python", python).stdout
    assert json.loads(output_of(python, LOOKS_AT_ITSELF)) == [sorted([*modules, "_dltui_hook"]), *bare]
    cli("hook", "remove", "--python", python)
    assert sorted(Path("env").rglob("*.*")) == files
    assert "not a program" in refusal("hook", "install", "--python", "missing")


def test_only_the_owner_wakes_it_and_it_needs_no_dltui():
    hook = Hook(python := bare_python())
    hook.install()
    assert output_of(python, IS_CALLED) == "the owner's\n"
    os.unlink(hook.folder / "_dltui_hook.py")
    assert output_of(python, "print(1)") == "1\n"
