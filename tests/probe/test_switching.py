"""When the switch interval stays short between two looks."""

import sys

import pytest

from dltui.probe.transport import switching
from dltui.probe.transport.switching import Lockout, Switches, switch_interval

QUIET, CONTESTED = Switches(0.2, 3, 5, 0), Switches(0.2, 3, 2000, 0)


@pytest.fixture
def clock(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(switching, "perf_counter", lambda: now[0])
    return now


def locked_out():
    lockout = Lockout()
    assert lockout.note_waking(waits=2000, late_s=0.1, interval_s=0.005)
    return lockout


def test_a_long_call_is_no_lockout():
    lockout = Lockout()
    assert not lockout.note_waking(waits=960, late_s=0.1, interval_s=0.0001)
    assert not lockout.needs_short_interval


def test_a_lockout_keeps_the_interval_short_for_a_minute(clock):
    lockout = locked_out()
    for switches in (CONTESTED, CONTESTED, QUIET, CONTESTED):
        lockout.note_short_look(switches, has_spun=False)
    assert lockout.needs_short_interval
    clock[0] += 61
    assert not lockout.needs_short_interval


@pytest.mark.parametrize(("switches", "has_spun"), [(CONTESTED, False), (QUIET, True)])
def test_a_short_interval_that_costs_the_job_is_given_up_for_a_minute(clock, switches, has_spun):
    lockout = locked_out()
    for _ in range(3):
        lockout.note_short_look(switches, has_spun)
    lockout.note_waking(2000, 0.1, 0.005)
    assert not lockout.needs_short_interval
    clock[0] += 61
    lockout.note_waking(2000, 0.1, 0.005)
    assert lockout.needs_short_interval


def test_an_interval_that_the_job_sets_meanwhile_is_the_one_put_back():
    usual = sys.getswitchinterval()
    try:
        switch_interval.shorten(1.5e-6)
        sys.setswitchinterval(0.02)
        switch_interval.shorten(1.5e-6)
        switch_interval.restore()
        assert sys.getswitchinterval() == pytest.approx(0.02)
    finally:
        sys.setswitchinterval(usual)
