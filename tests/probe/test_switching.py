"""When the switch interval stays short between two looks."""

import importlib.util
import os
from types import SimpleNamespace

import pytest

from dltui.probe.transport import connection, switching
from dltui.probe.transport.switching import Lockout, Switches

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


@pytest.fixture
def job(monkeypatch):
    """A stand-in for `sys`, whose interval no thread that an earlier test has left can change."""
    microseconds = [5000]
    stand_in = SimpleNamespace(
        getswitchinterval=lambda: 1e-6 * microseconds[-1],
        setswitchinterval=lambda seconds: microseconds.append(int(1e6 * seconds)),
    )
    spec = importlib.util.find_spec(switching.__name__)
    own_copy = importlib.util.module_from_spec(spec)
    with monkeypatch.context() as patch:
        patch.setattr(os, "register_at_fork", lambda **_: None)
        spec.loader.exec_module(own_copy)
    own_copy.sys = stand_in
    return stand_in, own_copy.switch_interval


def test_an_interval_that_the_job_sets_meanwhile_is_left_alone(job):
    system, interval = job
    later = interval.shortening(1.5e-6)
    system.setswitchinterval(0.02)
    for step in later:
        step()
    interval.shorten(1.5e-6)
    assert system.getswitchinterval() == pytest.approx(0.02)
    interval.restore()
    assert system.getswitchinterval() == pytest.approx(0.02)


def test_a_job_that_puts_back_the_short_interval_gets_its_usual_one(job):
    system, interval = job
    interval.shorten(1.5e-6)
    saved = system.getswitchinterval()
    system.setswitchinterval(0.02)
    interval.shorten(1.5e-6)
    system.setswitchinterval(saved)
    interval.restore()
    assert system.getswitchinterval() == pytest.approx(0.005)


def test_a_thread_that_dies_puts_the_interval_back(monkeypatch):
    def die():
        raise MemoryError

    restored = []
    monkeypatch.setattr(connection, "Pacer", die)
    monkeypatch.setattr(connection, "switch_interval", SimpleNamespace(restore=lambda: restored.append(True)))
    with pytest.raises(MemoryError):
        connection.Connection("unused")._feed()
    assert restored
