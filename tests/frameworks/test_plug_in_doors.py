"""A plug-in's ways into a job that already runs, and into a profile's trial."""

import os
import subprocess
import venv
from pathlib import Path

import pytest
from running_jobs import attached_until, has_calls_inside, started
from support import bench, cli, until, write

LIBRARY = """
    import mmap, os, time

    with open(os.path.join(os.path.dirname(__file__), "tapes.index"), "rb") as _file:
        _index = mmap.mmap(_file.fileno(), 0, prot=mmap.PROT_READ)

    class Tape:
        def __init__(self, pause_s=0.01):
            self._pause_s = pause_s
        def __iter__(self):
            return self
        def __next__(self):
            time.sleep(self._pause_s)
            return [1, 2]

    class Slotted:
        __slots__ = ("_pause_s",)

    class WithDefault:
        _pause_s = 7
"""
SPEC = """
    from dltui.frameworks import Framework

    class Tapes(Framework):
        name = "tapes"
        loader = "Tape"
        modules = ("tapes",)
        hooks = "tapes_dltui.hooks:TapeHooks"
        trial_hooks = "tapes_dltui.hooks:TapeTrialHooks"
        mapped_files = ("/tapes.index",)
        entered_at = {!r}
"""
HOOKS = """
    import sys
    import dltui
    from dltui.frameworks import Hooks, TrialHooks

    class TapeHooks(Hooks):
        def install(self, module, patches):
            self.time_calls(patches, sys.modules[module].Tape)

    class TapeTrialHooks(TrialHooks):
        def install(self, module, patches):
            patches.wrap(sys.modules[module].Tape, "__next__", wind)

    def wind(original, tape):
        with dltui.span("winding"):
            return original(tape)
"""
JOB = """
    import pathlib, time
    import tapes

    own = tapes.Tape.__next__
    train_tape = tapes.Tape()
    for batch in train_tape:
        pathlib.Path("state").write_text("bare" if tapes.Tape.__next__ is own else "hooked")
        time.sleep(0.005)
"""
LOOKS_AT_ITSELF = """
    import copy, importlib.util, pickle, sys, traceback
    print(len(importlib.util.find_spec("tapes").loader.get_source("tapes")))
    import tapes

    tape = tapes.Tape(None)
    print(vars(tape), vars(copy.deepcopy(tape)), pickle.dumps(tape), type(tapes.__loader__), tapes.WithDefault._pause_s)
    try:
        next(tape)
    except TypeError:
        print(traceback.format_exc())
    del tape._pause_s
    slotted = tapes.Slotted()
    slotted._pause_s = 1
    print(hasattr(tape, "_pause_s"), slotted._pause_s, tapes.WithDefault()._pause_s, "dltui" in sys.modules)
"""


def declare(entered_at):
    write("site/tapes_dltui/spec.py", SPEC.format(entered_at))


@pytest.fixture
def python(monkeypatch):
    """It has the library, and neither torch nor dltui."""
    venv.create("env", symlinks=True)
    [packages] = Path("env/lib").glob("python*/site-packages")
    write(packages / "tapes.py", LIBRARY)
    write(packages / "tapes.index", "0")
    write("site/tapes_dltui-1.dist-info/METADATA", "Name: tapes-dltui\nVersion: 1")
    write("site/tapes_dltui-1.dist-info/entry_points.txt", "[dltui.frameworks]\ntapes = tapes_dltui.spec:Tapes")
    write("site/tapes_dltui/hooks.py", HOOKS)
    declare("tapes:Tape._pause_s")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    return str(Path("env/bin/python").absolute())


@pytest.mark.slow
def test_its_running_job_is_entered_left_and_entered_again(python):
    cli("hook", "install", "--python", python)
    write("job.py", JOB)
    with started("env", "-u", "PYTHONPATH", os.path.relpath(python), "job.py") as job:
        until(Path("state").exists)
        for _ in range(2):
            trials, said = attached_until(job.pid, "inside", has_calls_inside)
            [trial] = [each for each in trials if each["level"] == "inside"]
            assert "(Tape, job.py:" in trial["loader"] and trial["latency_ms"]["p50"] >= 9, said
            until(lambda: Path("state").read_text() == "bare")
        assert job.poll() is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Tape", "Slotted", "WithDefault", "Absent"])
def test_the_dormant_hook_changes_nothing_that_its_job_sees(python, kind):
    command = [python, write("looks.py", LOOKS_AT_ITSELF)]
    bare = subprocess.run(command, capture_output=True, check=True)
    declare(f"tapes:{kind}._pause_s")
    cli("hook", "install", "--python", python)
    hooked = subprocess.run(command, capture_output=True, check=True)
    assert (hooked.stdout, hooked.stderr) == (bare.stdout, b"")


@pytest.mark.slow
def test_the_hooks_status_follows_the_plug_ins(python):
    cli("hook", "install", "--python", python)
    assert "renews" not in cli("hook", "status", "--python", python).stdout
    declare("tapes.Tape")
    assert "for other plug-ins" in cli("hook", "status", "--python", python).stdout
    assert "entered_at must be MODULE:CLASS.FIELD" in cli("run", "--headless", "--", python, "-c", "").stderr


@pytest.mark.slow
def test_its_hooks_go_into_a_trial(python):
    write("tapes.py", LIBRARY)
    write("tapes.index", "0")
    source = write("source.py", "import tapes\ndef make(): return tapes.Tape()")
    [trial] = bench(f"{source}:make", "--calls", 5)
    assert trial["status"] == "done" and [stage["name"] for stage in trial["stages"]] == ["winding"]
