"""Timing a step's copies with events. The tensors and the hook are real, and the device is a stand-in."""

import collections
import sys
import types

import numpy
import pytest
import torch

from dltui.probe.job.gpu_copies import CopyEvents

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="copies are timed from Python 3.11 on")


class Device:
    """Each event pair spans 2 ms. While `allocates` is true, the memory that it holds rises with each question."""

    def __init__(self):
        self.allocated, self.allocates, self.has_ended = 0, True, True

    def Event(self, enable_timing):
        return types.SimpleNamespace(record=lambda _: None, query=lambda: self.has_ended, elapsed_time=lambda _: 2.0)

    def is_current_stream_capturing(self):
        return False

    def current_stream(self, device):
        return None

    def memory_allocated(self, device):
        self.allocated += self.allocates
        return self.allocated


@pytest.fixture
def job(monkeypatch):
    monkeypatch.setattr("dltui.probe.job.gpu_copies.is_pinned", lambda tensor: len(tensor) == 8)
    # pytest rewrites asserts to call `locals()`, and a user's function that does so gets no hook.
    monkeypatch.setattr("dltui.probe.safety.fragile.is_users", lambda file: False)
    counts, faults = collections.Counter(), []
    reporter = types.SimpleNamespace(add_count=lambda name, amount: counts.update({name: amount}))
    events = CopyEvents(reporter, faults.append)
    yield types.SimpleNamespace(events=events, counts=counts, faults=faults, device=Device())
    sys.setprofile(None)


def test_the_copies_before_the_model_are_counted(job):
    model, pageable, pinned = torch.nn.Identity(), torch.ones(100), torch.ones(8)
    job.events.begin_step(job.device, 0)
    pageable.to("meta"), pinned.to("meta", non_blocking=True)
    job.device.allocates = False
    pageable.to(torch.float16)
    model(pageable)
    assert sys.getprofile() is None
    job.events.collect()
    assert job.counts == {"copy.steps": 1, "copy.wall": 4_000_000, "copy.bytes": 432, "copy.pinned": 32}


def test_only_dense_tensors_on_the_host_are_asked_whether_they_are_pinned(job):
    others = torch.ones(3).to_sparse(), torch.ones(3, device="meta")
    job.events.begin_step(job.device, 0)
    for each in others:
        each.to(torch.float64)
    job.events.end_step()
    job.events.collect()
    assert job.counts["copy.bytes"] == 0 and not job.faults


def test_nothing_waits_for_a_copy_that_has_not_ended(job):
    job.device.has_ended = False
    for _ in range(7):
        job.events.begin_step(job.device, 0)
        torch.ones(1).to("meta")
        job.events.end_step()
        job.events.collect()
    assert not job.counts
    job.device.has_ended = True
    job.events.collect()
    assert job.counts["copy.steps"] == 4


def test_a_profiler_of_the_jobs_stays(job):
    def own(*_):
        pass

    job.events.begin_step(job.device, 0)
    sys.setprofile(own)
    job.events.end_step()
    job.events.begin_step(job.device, 0)
    assert sys.getprofile() is own


def test_an_error_does_not_reach_the_job(job):
    job.device.Event = None
    job.events.begin_step(job.device, 0)
    assert torch.ones(1).to("meta").is_meta
    assert sys.getprofile() is None and [type(each) for each in job.faults] == [TypeError]


def test_a_loop_that_resizes_an_array_in_place_can_still_do_so(job):
    buffer = numpy.zeros(4)
    job.events.begin_step(job.device, 0)
    buffer.resize(8)
    assert len(buffer) == 8


def test_a_forked_child_drops_the_hook_and_leaves_the_device_alone(job, monkeypatch):
    job.events.begin_step(job.device, 0)
    monkeypatch.setattr("dltui.probe.job.gpu_copies.getpid", lambda: -1)
    torch.ones(1).to(torch.float16)
    assert sys.getprofile() is None and job.device.allocated == 0
