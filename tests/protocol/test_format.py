"""Format 1: what the first release recorded still opens whole, and is what the declarations say."""

import json
import sys
import types
import typing
from pathlib import Path

import pandas as pd
import pytest
from jobs import watched
from support import TESTS, bench, write
from warm import warm_processes  # noqa: F401

from dltui.protocol import events
from dltui.report.exports import export
from dltui.report.summary import summary
from dltui.session.log import LogReader, frame
from dltui.session.reading import Session
from dltui.session.store import list_sessions

FIXTURES = [TESTS / "data" / name for name in ("format-1", "format-1-job", "format-1-pipeline")]
ADDED_LATER, ADDED_FIELDS = (
    {
        "setup",
        "opening",
        "position",
        "batches",
        "reach",
        "lanes",
        "gap",
        "traced",
        "surroundings",
        "loop",
        "loop_lines",
    },
    {"pid", "steps", "gpu_busy", "step_since", "attached", "level", "job_ended", "id", "data", "promise", "left_out"},
)
needs_not_required = pytest.mark.skipif(sys.version_info < (3, 11), reason="typing.NotRequired came with 3.11")


def lines_of(folders, log="events-000.log"):
    lines = [line for folder in folders for line in LogReader(folder / log).read()]
    return [{name: value for name, value in line.items() if name != "n"} for line in lines]


def hints_of(declared):
    return typing.get_type_hints(declared, localns={"NotRequired": typing.NotRequired}, include_extras=True)


def by_type(*declared):
    return {typing.get_args(hints_of(each)["type"])[0]: each for each in declared}


def fits(value, hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if typing.is_typeddict(hint):
        if type(value) is not dict:
            return False
        hints = hints_of(hint)
        needed = {name for name in hint.__required_keys__ if typing.get_origin(hints[name]) is not typing.NotRequired}
        return needed <= value.keys() <= hints.keys() and all(fits(value[name], hints[name]) for name in value)
    if origin in (types.UnionType, typing.Union, typing.NotRequired):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is dict:
        return type(value) is dict and all(all(map(fits, pair, arguments)) for pair in value.items())
    if origin is tuple and arguments[-1] is not ...:
        return type(value) is list and len(value) == len(arguments) and all(map(fits, value, arguments))
    if origin in (list, tuple):
        return type(value) is list and all(fits(each, arguments[0]) for each in value)
    return hint is typing.Any or type(value) in ((int, float) if hint is float else (hint,))


def assert_as_declared(folders):
    declared = by_type(*typing.get_args(events.Event))
    for line in lines_of(folders):
        stamp = ["t", "trial"] if declared[line["type"]] in typing.get_args(events.TrialEvent) else ["t"]
        assert list(line)[: len(stamp) + 1] == ["type", *stamp]
        assert fits({name: value for name, value in line.items() if name not in stamp}, declared[line["type"]]), line
    declared = by_type(events.SingleCalls, events.Timeline)
    assert all(fits(line, declared[line["type"]]) for line in lines_of(folders, "calls-000.log"))


def assert_holds(found, expected):
    """Later releases may add fields, and word their findings differently."""
    if isinstance(expected, dict):
        for name in expected.keys() - {"session", "findings"}:
            assert_holds(found[name], expected[name])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)
def test_a_session_of_the_first_release_opens_whole_and_exports(fixture):
    session = Session.load(fixture)
    assert session.gaps() == []
    assert_holds(summary(session), json.loads((fixture / "summary.json").read_text()))
    for form in ("csv", "json", "tensorboard", "trace"):
        assert export(session, Path(form), form)
    trials = pd.read_csv("csv/trials.csv")
    assert len(pd.read_csv("csv/calls.csv")) == (trials.calls + trials.warmup_calls).sum() > 0
    assert b"".join(map(frame, lines_of([fixture]))) == (fixture / "events-000.log").read_bytes()


@needs_not_required
def test_the_fixtures_hold_every_type_of_event_as_it_is_declared():
    assert {line["type"] for line in lines_of(FIXTURES)} | ADDED_LATER == set(by_type(*typing.get_args(events.Event)))
    assert_as_declared(FIXTURES)
    assert not fits({"type": "progress", "txet": ""}, events.Progress)


@needs_not_required
@pytest.mark.slow
def test_this_release_writes_its_fields_as_the_first_did():
    code = """
        import time
        from torch.utils.data import DataLoader
        class Slow:
            def __len__(self):
                return 40
            def __getitem__(self, index):
                return time.sleep(0.01) or index
        loader = DataLoader(Slow(), 2, shuffle=True, num_workers=1, multiprocessing_context="fork")
        if __name__ == "__main__":
            [list(loader) for _ in range(4)]
    """
    bench(f"{write('slow.py', code)}:loader", "--epochs", 3)
    watched(sys.executable, "slow.py")
    assert_as_declared(list_sessions())
    # The format fixes the order of only the first fields, which `assert_as_declared` has checked.
    first_release = {frozenset(line) for line in lines_of(FIXTURES)}
    known = [line for line in lines_of(list_sessions()) if line["type"] not in ("work", *ADDED_LATER)]
    assert {frozenset(line) - ADDED_FIELDS for line in known} <= first_release
