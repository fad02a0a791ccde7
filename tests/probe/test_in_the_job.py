"""The probe in a job's own process: telling loaders apart, and keeping forks from freeing what they inherit."""

import gc
import os
import weakref
from pathlib import Path

import pytest
import torch
from changing import ask, await_copies, probing
from torch.utils.data import DataLoader, IterableDataset

import dltui
from dltui.frameworks.torch.timing import running
from dltui.frameworks.torch.timing.hooks import hook_iterators
from dltui.probe.job import job_probe
from dltui.probe.safety.patching import Patches
from dltui.probe.safety.snapshot import innermost_frames
from dltui.protocol.wire import GPU_EVENTS_VARIABLE

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def probe():
    with probing() as own:
        yield own


def test_a_running_iterator_is_matched_with_its_own_loader_and_no_other():
    rows, batches = range(8), [[0], [1]]
    other = DataLoader(rows, batch_sampler=batches, collate_fn=tuple)
    own = DataLoader(rows, batch_sampler=batches, collate_fn=list)
    likeness = running.likeness_of(own)
    assert running.loader_of(iter(own)) is own and running.loader_of(iter(other)) is other and likeness is not own


def test_a_loader_that_is_made_anew_on_growing_data_leaves_room_for_others(probe):
    def watched_epoch(dataset):
        loader = DataLoader(dataset, 100)
        list(loader)
        return probe.dataloaders._watching(loader)

    assert all(watched_epoch(range(size)) for size in range(1, 80)) and watched_epoch([1])
    names = [each.identity.name for each in probe.registry.loaders]
    assert len(set(names)) == len(names) == 17  # The 16 that went last, and the new one.
    assert sum("count as one" in record.get("text", "") for record in probe.sent) == 1


class OnGpu:
    """It notes being freed in a forked child, where a CUDA object would abort."""

    def __init__(self, **_):
        self.pid = os.getpid()

    def __del__(self):
        if os.getpid() != self.pid:
            Path("freed").touch()


def leave_garbage():
    gc.disable()
    cycle = OnGpu()
    cycle.itself = cycle


def collect(worker):
    gc.collect()


@pytest.mark.slow
def test_only_the_jobs_own_workers_collect_its_garbage(probe):
    gc.collect()
    loader = DataLoader(range(40), 2, num_workers=1, worker_init_fn=collect)
    for step, _ in enumerate(loader):
        leave_garbage()
        if step == 1:
            ask(probe, loader, workers=2)
        await_copies(probe)
    assert probe.dataloaders.has_changed_any and not Path("freed").exists()
    list(DataLoader(range(2), num_workers=1, worker_init_fn=collect))
    assert Path("freed").exists()


@pytest.mark.slow
def test_a_trials_workers_leave_garbage_alone_once_cuda_has_started(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda pid=os.getpid(): os.getpid() == pid)  # noqa: B008
    patches = Patches()
    try:
        hook_iterators(patches, lambda loader: None)
        leave_garbage()
        assert len(list(DataLoader(range(2), num_workers=1, worker_init_fn=collect))) == 2
    finally:
        patches.undo()
        gc.enable()
    assert not Path("freed").exists()


@pytest.mark.parametrize("has_left", [False, True])
@pytest.mark.slow
def test_no_worker_frees_the_probes_gpu_events(probe, monkeypatch, has_left):
    recorded = []

    class Event(OnGpu):
        def record(self, stream):
            recorded.append(stream)

        def query(self):
            return False

    stand_ins = {
        "is_initialized": lambda pid=os.getpid(): os.getpid() == pid,  # noqa: B008
        "device_count": lambda: 1,
        "memory_reserved": lambda device: 1,
        "is_current_stream_capturing": lambda: False,
        "current_stream": lambda device: 0,
        "Event": Event,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setenv(GPU_EVENTS_VARIABLE, "1")
    gc.collect()  # other tests leave garbage of this kind
    gc.disable()
    list(DataLoader(range(4)))
    if has_left:
        probe.dataloaders.let_go()
        probe.registry.forget()
    list(DataLoader(range(4), num_workers=1, worker_init_fn=collect))
    assert recorded and not Path("freed").exists()


def test_timing_a_compose_keeps_a_datasets_edits_to_its_list(probe):
    class Compose:
        def __init__(self, transforms):
            self.transforms = transforms

    class Editing:
        def __len__(self):
            return 23

        def __init__(self):
            self.steps = [int]
            self.compose = Compose(self.steps)

        def __getitem__(self, index):
            (self.steps if index % 2 else self.compose.transforms)[0] = lambda: index
            return sum(step() for step in self.compose.transforms)

    assert torch.cat(list(DataLoader(Editing(), 4))).tolist() == list(range(23))


def test_sampling_stacks_keeps_nothing_of_the_jobs_alive():
    def step():
        batch = torch.zeros(1)
        innermost_frames()
        return weakref.ref(batch)

    gc.disable()
    try:
        assert step()() is None
    finally:
        gc.enable()


@pytest.mark.slow
def test_a_watched_iterable_stands_in_for_its_own(probe, monkeypatch):
    monkeypatch.setenv("DLTUI_WATCH", "unused")
    monkeypatch.setattr(job_probe, "_probe", probe)
    own = Endless()
    watched = dltui.watch(own)
    watched.epoch = 3
    assert watched is not own and own.epoch == 3 and [int(each) for each in DataLoader(watched, num_workers=1)] == [0]


class Endless(IterableDataset):
    def __iter__(self):
        yield 0
