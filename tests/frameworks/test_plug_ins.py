"""A made-up loader library, with the manual's plug-in for it, both outside the package."""

import json
import os
import re
import sys
import venv
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from jobs import watched
from running_jobs import started
from support import DLTUI, TESTS, cli, newest_session, refusal, until, write

from dltui.analysis.findings import findings_of
from dltui.frameworks.contract import is_at
from dltui.frameworks.discovery import BUILT_IN, ENTRY_POINT_GROUP

LIBRARY = """
    import mmap, os

    with open(os.path.join(os.path.dirname(__file__), "reels.index"), "rb") as _file:
        _index = mmap.mmap(_file.fileno(), 0, prot=mmap.PROT_READ)

    class Reel:
        def __init__(self, read, length, n_readers=1, is_random=False):
            self.read, self.length, self.n_readers, self.is_random, self.at = read, length, n_readers, is_random, 0
        def __iter__(self):
            return self
        def __next__(self):
            if self.at == self.length:
                raise StopIteration
            self.at += 1
            return [self.read_one(self.at), self.read_one(-self.at)]
        def read_one(self, number):
            return self.read(number)
"""

JOB = """
    import pathlib, sys, time
    import reels

    def read(number):
        time.sleep(0.01)
        return number

    train_reel = reels.Reel(read, int(sys.argv[1]), is_random="random" in sys.argv)
    total = 0
    for batch in train_reel:
        total += batch[0]
        pathlib.Path("readers").write_text(str(train_reel.n_readers))
        time.sleep(0.002)
    print(total)
"""
SLOW_LINE = "job.py:6"
SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


def in_the_manual(file):
    return re.search(rf"```python\n(# {file}.*?)```", (TESTS.parent / "docs/extending.md").read_text(), re.S)[1]


@pytest.fixture
def python(monkeypatch):
    """It has the library, and neither torch, dltui nor the plug-in."""
    venv.create("env", symlinks=True)
    [packages] = Path("env/lib").glob("python*/site-packages")
    write(packages / "reels.py", LIBRARY)
    write(packages / "reels.index", "0")
    write("site/reels_dltui-1.dist-info/METADATA", "Name: reels-dltui\nVersion: 1")
    write("site/reels_dltui-1.dist-info/entry_points.txt", "[dltui.frameworks]\nreels = reels_dltui.spec:Reels")
    for file in ("reels_dltui/spec.py", "reels_dltui/hooks.py"):
        write(f"site/{file}", in_the_manual(file))
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    return str(Path("env/bin/python").absolute())


def without_the_plug_in(python):
    """A command that takes dltui's own folder of packages off the job's path."""
    return ["sh", "-c", f'PYTHONPATH="${{PYTHONPATH%:*}}" exec {python} "$@"', "sh"]


@pytest.mark.slow
def test_a_command_is_profiled_at_its_loader_and_goes_no_further(python):
    done = cli("bench", "--json", "-", "--calls", 5, "--", *without_the_plug_in(python), write("job.py", JOB), 150)
    [trial] = json.loads(done.stdout)["trials"]
    assert trial["calls"] == 5 and not Path("readers").exists()


@pytest.mark.slow
def test_its_loader_is_timed_and_diagnosed(python):
    done, [trial] = watched(*without_the_plug_in(python), write("job.py", JOB), 150)
    assert done.stdout == f"{sum(range(151))}\n"
    assert trial["loader"] == "train (Reel, job.py:11)" and trial["knobs"] == {"workers": 1}
    assert trial["calls"] == 147 and trial["latency_ms"]["p50"] >= 20
    assert SLOW_LINE in json.dumps(trial["findings"][0])


@pytest.mark.slow
def test_a_slow_start_of_each_epoch_is_a_wait(python):
    library = Path(next(Path("env").rglob("reels.py")))
    library.write_text(library.read_text().replace("return self\n", "self.at = self.read(0)\n        return self\n"))
    code = """
        import time, reels
        train_reel = reels.Reel(lambda number: number or time.sleep(0.1) or 0, 10)
        for epoch in range(10):
            for batch in train_reel:
                time.sleep(0.002)
    """
    _, [trial] = watched(python, write("starts.py", code))
    assert trial["epoch_start_s"] >= 0.1 and trial["state"] == "starved"


@pytest.mark.slow
def test_two_loaders_that_take_turns_on_one_line_stay_apart(python):
    code = """
        import reels
        both = [reels.Reel(abs, 9, n_readers=1), reels.Reel(abs, 6, n_readers=2)]
        for reel in both:
            list(reel)
    """
    _, trials = watched(python, write("turns.py", code))
    assert [trial["knobs"]["workers"] for trial in trials] == [1, 2] and trials[0]["loader"] != trials[1]["loader"]


@pytest.mark.slow
def test_its_job_is_listed_and_its_stacks_are_read(python):
    def leading_lines():
        return [each.line for entry in newest_session().entries() for each in findings_of(entry)[:1]]

    write("job.py", JOB)
    with started(os.path.relpath(python), "job.py", 10**6) as job:  # A command that names pytest is taken for no job.
        until(Path("readers").exists)
        assert job.pid in [each["pid"] for each in json.loads(cli("ps", "--json", "-").stdout)["jobs"]]
        if os.geteuid() and SCOPE.exists() and int(SCOPE.read_text()):
            pytest.skip("this user may not trace processes")
        with started(*DLTUI, "attach", job.pid, "--headless"):
            until(lambda: SLOW_LINE in str(leading_lines()))  # The very first finding rests on only a few stacks.


@pytest.mark.slow
@pytest.mark.parametrize("order", ["fixed", "random"])
def test_it_is_changed_only_if_its_plug_in_gives_a_promise(python, order):
    with started(*DLTUI, "run", "--headless", "--allow-changes", "--", python, write("job.py", JOB), 10**6, order):
        until(Path("readers").exists)
        until(lambda: any(each.trial.traits.get("changeable") for each in newest_session().entries()))
        if order == "fixed":
            assert "identical" in cli("set", "workers=3").stdout
            until(lambda: Path("readers").read_text() == "3")
            until(lambda: newest_session().entries()[-1].trial.knobs == {"workers": 3})
        else:
            said = " ".join(refusal("set", "workers=3").split())
            assert "its readers share one generator" in said and "`n_readers=3` where the Reel is made" in said
            assert until(Path("readers").read_text) == "1"


@pytest.mark.slow
def test_a_broken_plug_in_is_named_and_the_job_runs(python):
    write("site/reels_dltui/spec.py", "import absent")
    done = cli("run", "--headless", "--", sys.executable, "-c", "print(1)")
    assert done.stdout == "1\n"
    assert "reels_dltui.spec:Reels does not load: No module named 'absent'" in done.stderr


def test_the_built_in_frameworks_are_entry_points_too():
    assert set(BUILT_IN) <= {each.value for each in entry_points(group=ENTRY_POINT_GROUP)}


@pytest.mark.parametrize(
    ("place", "expected"),
    [("a", True), ("a.b", True), ("a.b:f", True), (":f", True), ("a.b:g", False), ("a.b.c", False), ("a.", False)],
)
def test_a_place_is_a_module_or_a_function_or_both(place, expected):
    assert is_at((place,), "a.b", "f") == expected
