"""The bounds on a check's time, by a clock and a timer that the tests move."""

import importlib
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from dltui.trial.checking import limits
from dltui.trial.checking.limits import OutOfTime, for_at_most, interrupted_after


class Clock:
    def __init__(self):
        self.now, self.rings_at = 100.0, None

    def monotonic(self):
        return self.now

    def setitimer(self, _which, seconds, interval=0.0):
        left = self.rings_at - self.now if self.rings_at else 0.0
        self.rings_at = self.now + seconds if seconds else None
        return left, interval


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(limits, "time", clock)
    monkeypatch.setattr(limits, "signal", SimpleNamespace(**{**vars(signal), "setitimer": clock.setitimer}))
    return clock


@pytest.mark.parametrize(("least", "count"), [(1, 3), (5, 5)])
def test_a_loop_stops_between_two_items(clock, least, count):
    for _ in for_at_most(2.5, range(10), least):
        clock.now += 1
    assert clock.now == 100 + count


@pytest.mark.parametrize(("inner", "rings_at"), [(3, 104), (20, 108)])
def test_an_inner_bound_never_moves_the_outer_one(clock, inner, rings_at):
    with interrupted_after(8):
        clock.now += 1
        with interrupted_after(inner):
            assert clock.rings_at == rings_at
            clock.now += 2
        assert clock.rings_at == 108
    assert clock.rings_at is None


def test_an_interruption_that_becomes_another_error_is_still_one(clock):
    with pytest.raises(OutOfTime), interrupted_after(1):
        try:
            signal.raise_signal(signal.SIGALRM)
        except OutOfTime:
            raise RuntimeError("native code has failed") from None


def test_an_import_is_never_cut_short(clock, monkeypatch):
    Path("slow_to_import.py").write_text("import signal\nsignal.raise_signal(signal.SIGALRM)\nIS_WHOLE = True\n")
    monkeypatch.syspath_prepend(".")
    with interrupted_after(1):
        assert importlib.import_module("slow_to_import").IS_WHOLE
