"""A job opens no source file for dltui's sake. The probe reads code objects, and the engine reads the text."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from running_jobs import enterable_python, started
from support import DLTUI, newest_session, until, write

from dltui.engine.recording import source_files, source_text
from dltui.probe.job.naming import Origin, where_opened
from dltui.probe.safety.source import SourceLine, query

TRAIN = """
    import os, sys, time, traceback
    sys.path.insert(0, os.path.join(sys.path[0], "..", "project"))
    from torch.utils.data import DataLoader

    # Left to themselves, torch's workers would read this file for a traceback, and search its folder for modules.
    import multiprocessing.popen_fork, multiprocessing.resource_sharer, multiprocessing.synchronize, numpy.random
    traceback.format_stack = list

    class Rows:
        def __len__(self):
            return 40
        def __getitem__(self, index):
            time.sleep(0.005)
            return index

    def collate(rows):
        max_length = 512
        return rows

    def get_batch():
        return [1]

    print(os.getpid(), file=open("pid", "w"), flush=True)
    os.path.exists("MARK")
    while not os.path.exists("finish"):
        val_loader = DataLoader(Rows(), 2, num_workers=1, collate_fn=collate, multiprocessing_context="fork")
        for batch in val_loader:
            get_batch()
"""


def roles_made_by(code):
    roles = []

    def make(*_, **__):
        roles.append(Origin.here().role)
        return 1, 2

    make.__code__ = make.__code__.replace(co_filename="/site-packages/library.py")
    scope = {"make": make, "of": SimpleNamespace(), "x": 1, "f": lambda *_, **__: None, "train_set": 1, "held": {}}
    # In a thread of its own, no frame of the test is taken for the user's.
    job = threading.Thread(target=exec, args=(compile(code, "/nowhere/job.py", "exec"), scope))
    job.start(), job.join()
    return roles


@pytest.mark.parametrize(
    ("code", "roles"),
    [
        ("val_loader = make(train_set)", ["val"]),
        ("val_loader: int = make(\n train_set,\n shuffle=x)", ["val"]),
        ("of.testLoader = make(train_set)", ["test"]),
        ("held['valid'] = f(make(train_set), x)", ["val"]),
        ("val_loader = make(train_set) if x else None", ["val"]),
        ("loader = make(train_set)", ["train"]),
        ("loader = make(split='validation')", ["val"]),
        ("loader = make(x)\nval = 1", [None]),
        ("a = {\n 'train': make(x),\n 'val': make(x, y=x),\n 'other': make(),\n}", ["train", "val", None]),
        ("f(\n x,\n train_dataloaders=make(x),\n val_dataloaders=f(make(x)),\n)", ["train", "val"]),
        ("def build():\n return make(train_set)\nval_loader = build()", ["val"]),
        ("def both():\n return make(train_set)\nval_loader, other = both()", ["train"]),
        ("def main():\n test_dl = make(train_set)\n test_dl\nmain()", ["test"]),
    ],
)
def test_a_role_is_read_from_the_code(code, roles):
    assert roles_made_by(code) == roles


@pytest.mark.parametrize(
    ("call", "is_cycled"),
    [("itertools.cycle(data)", True), ("it.cycle(data)", True), ("again(data)", True), ("cycle(data)", False)],
)
def test_itertools_cycle_is_known_by_what_its_name_stands_for(call, is_cycled):
    seen = []
    code = "class Data:\n def __iter__(self): return seen.append(where_opened()) or iter([])"
    exec(code, library := {"__name__": "dltui.stand_in", "seen": seen, "where_opened": where_opened})
    kind = library["Data"]
    kind.__iter__.__code__ = kind.__iter__.__code__.replace(co_filename="/site-packages/library.py")
    scope = {"itertools": itertools, "it": itertools, "again": itertools.cycle, "cycle": iter, "data": kind()}
    exec(compile(call, "/nowhere/job.py", "exec"), scope)
    assert seen == [(SourceLine("/nowhere/job.py", 1), is_cycled)]


def answers(*lines, loaded_by=None):
    asked, told = query(lines, None, None), []
    asked["view"]["loaded_by"] = loaded_by or time.time()

    async def ask():
        source_text.look_up(json.loads(json.dumps(asked)), (), told.append)
        await source_text.finish_looking_up()

    asyncio.run(ask())
    return [each["code"] for each in told]


def test_the_text_of_a_file_a_cell_an_edited_file_and_a_pipe(monkeypatch):
    monkeypatch.setattr(source_files, "_PATIENCE_S", 90)
    monkeypatch.setitem(sys.modules["linecache"].cache, "/cells/7.py", (9, None, ["a\n", " in_a_cell()\n"], "7.py"))
    write("kept.py", "one\n  two")
    os.utime(write("edited.py", "one"), (time.time() + 60,) * 2)
    os.mkfifo("pipe.py")
    lines = map(SourceLine, ("kept.py", "edited.py", "pipe.py", "/cells/7.py"), (2, 1, 1, 2))
    assert answers(*lines) == [{"kept.py:2": "two", "edited.py:1": "", "pipe.py:1": "", "7.py:2": "in_a_cell()"}]


def test_a_reading_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(source_files, "_READ", "sleep 600")
    monkeypatch.setattr(source_files, "_PATIENCE_S", 0.2)
    assert answers(SourceLine(str(write("hung.py", "one")), 1)) == []
    until(lambda: source_files.source_files.give_up() or not source_files.source_files._unfinished())


def assert_all_is_known(loader):
    trial = next(each.trial for each in newest_session().entries() if each.trial.loader.startswith(loader))
    assert {site: trial.code[trial.sites[site]] for site in ("epochs", "iterated", "returns")} == {
        "epochs": 'while not os.path.exists("finish"):',
        "iterated": "for batch in val_loader:",
        "returns": "return index",
    }


def has_text():
    return any("time.sleep(0.005)" in each.trial.code.values() for each in newest_session().entries())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("way", ["run", "inside"])
def test_no_thread_of_a_job_touches_its_source_or_the_session(way, home):
    script = write("project/train.py", TRAIN)
    job = ["strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=%file", enterable_python(), script]
    if way == "run":
        job = [*DLTUI, "run", "--headless", "--watch", f"{script}:get_batch", "--", *job]
    with started(*job) as command, contextlib.ExitStack() as viewers:
        pid = until(lambda: Path("pid").exists() and Path("pid").read_text().strip())
        if way == "inside":
            viewers.enter_context(started(*DLTUI, "attach", pid, "--headless", "--level", "inside"))
        until(lambda: has_text() and any(len(each.trial.sites) > 5 for each in newest_session().entries()))
        assert_all_is_known("val (Rows")
        Path("finish").touch()
        assert command.wait() == 0
    calls = Path("calls").read_text().partition('"MARK"')[2].splitlines()
    assert calls
    assert [line for line in calls if str(script.parent) in line or str(home) in line] == []
