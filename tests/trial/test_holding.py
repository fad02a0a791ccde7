"""A command that is held at its loader, from outside."""

import sys
from pathlib import Path

import psutil
import pytest
from support import write

from dltui.engine.profile import holding
from dltui.model.commands import Command
from dltui.model.errors import UsageError

PLUG_IN = """
    from dltui.frameworks import Framework

    class Feeds(Framework):
        name, loader, modules, hooks = "feeds", "Feed", ("feeds",), ""
        iterated_at = ("feeds:Feed.__iter__",)
"""
LIBRARY = """
    class Feed:
        def __init__(self, read):
            self.read = read
        def __iter__(self):
            return map(self.read, range(3))
"""
EXAMINER = """
    import os

    def start(arguments):
        os.environ["STARTED"] = arguments["word"]

    def read(held, arguments):
        held.progress("reading")
        return {"pid": os.getpid(), "batches": [each.value for each in held.loader.epoch(0)]}
"""
RANKS = """
    import os, subprocess, sys, time
    from feeds import Feed

    if "RANK" not in os.environ:
        for rank in "012":
            subprocess.Popen([sys.executable, __file__], env=dict(os.environ, RANK=rank, WORLD_SIZE="3"))
    if os.environ.get("RANK", "2") == "2":
        time.sleep(600)
    train_feed = Feed(lambda number: "peeked")
    next(iter(train_feed))
    train_feed = Feed(lambda number: f"{os.environ['STARTED']} {os.environ['RANK']} {number}")
    try:
        for batch in train_feed:
            open("trained", "w")
    finally:
        open("trained", "w")
"""


@pytest.fixture
def hold(monkeypatch):
    """With a made-up framework, as it takes no time to import."""
    for name, code in {"feeds_dltui": PLUG_IN, "feeds": LIBRARY, "examiner": EXAMINER}.items():
        write(f"site-packages/{name}.py", code)
    folder = Path("site-packages").absolute()
    monkeypatch.setenv("PYTHONPATH", str(folder))
    environment = {"DLTUI_FRAMEWORKS": f"feeds_dltui:Feeds {folder}"}

    def hold(script, *words, **more):
        command = Command.here([sys.executable, str(write("train.py", script)), *words], None)
        return holding.hold(command, "examiner:read", {"word": "on"}, environment=environment, **more)

    return hold


@pytest.mark.slow
def test_each_rank_that_comes_is_examined_and_the_rest_are_missing(hold, monkeypatch, temporary):
    monkeypatch.setattr(
        holding._Ranks, "are_done", property(lambda ranks: len(ranks.arrived) == 2 and not ranks.at_work)
    )
    said = []
    held = hold(RANKS, at_start="examiner:start", on_progress=said.append)
    assert [each["batches"] for each in held.results.values()] == [[f"on {r} {n}" for n in range(3)] for r in (0, 1)]
    assert (held.world_size, held.missing, held.name, set(said)) == (3, [2], "train (Feed, train.py:14)", {"reading"})
    assert not any(psutil.pid_exists(each["pid"]) for each in held.results.values())
    assert not Path("trained").exists() and not list(temporary.iterdir())


def test_a_late_rank_is_awaited_as_long_as_the_first_one_took(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(holding.time, "monotonic", lambda: now[0])
    ranks, rank = holding._Ranks(print), holding._Rank()
    now[0] = 30
    ranks.hear(rank, {"type": "arrived", "rank": 0, "world_size": 2})
    ranks.hear(rank, {"type": "examined", "result": {}})
    now[0] = 59
    assert not ranks.are_done
    now[0] = 61
    assert ranks.are_done


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("raise KeyError(sys.argv[2])", "status 1 before it iterated a training loader; its last error was KeyError"),
        ("list(Feed(lambda number: 1 / 0))", r"could not be read: ZeroDivisionError.*\(at train.py:4\)"),
        ("import signal; signal.alarm(99)\nlist(Feed(lambda _: 1 / signal.alarm(0)))", "ZeroDivisionError"),
        ("os.remove('train.py')", "train.py:4 was about to delete train.py"),
        ("feed = Feed(lambda number: time.sleep(600))\nlist(feed)", "gave nothing for 2 s, and stood at train.py:4;"),
    ],
)
def test_a_failure_has_its_cause_and_the_last_output_without_secrets(hold, script, cause):
    start = "import os, sys, time\nfrom feeds import Feed\nprint('signed in with', sys.argv[2])\n"
    with pytest.raises(UsageError, match=cause) as raised:
        hold(start + script, "--token", "made-up-secret-123", options={"timeout": 2 if "sleep" in script else 60})
    assert "signed in with" in raised.value.help
    assert "made-up-secret-123" not in f"{raised.value}{raised.value.help}"
