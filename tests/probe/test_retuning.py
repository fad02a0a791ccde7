"""Changing a running DataLoader."""

import gc
import itertools
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jobs import finishing, in_background
from support import cli, engine_of, measured_trial, newest_session, refusal, screen, until, write
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, WeightedRandomSampler

import dltui
from dltui.probe.job import job_probe
from dltui.probe.job.job_probe import JobProbe
from dltui.probe.measure import stacks
from dltui.probe.safety import insides
from dltui.probe.safety.installing import LibraryHooks
from dltui.probe.safety.patching import Patches
from dltui.probe.torch import rehearsal, retune, running
from dltui.probe.torch.hooks import hook_iterators
from dltui.protocol.wire import GPU_EVENTS_VARIABLE

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

needs_in_order = pytest.mark.skipif(not hasattr(DataLoader([]), "in_order"), reason="torch has in_order from 2.6 on")

STARVED = """
    import os, time, torch
    from torch.utils.data import DataLoader

    class Remote(torch.utils.data.Dataset):
        def __len__(self):
            return 10**6
        def __getitem__(self, index):
            time.sleep(0.05)
            return index

    for step, batch in enumerate(DataLoader(Remote(), 2, num_workers=1, multiprocessing_context="fork")):
        assert batch.tolist() == [2 * step, 2 * step + 1]
        if os.path.exists("finish"):
            break
"""


class Augmented(Dataset):
    def __len__(self):
        return 23

    def __getitem__(self, index):
        return index, torch.rand(())


@pytest.fixture
def probe():
    """The real probe in this process, with an engine that never answers."""
    own = JobProbe("unused")
    own.sent = []
    own.registry.connection.send = lambda record, *_: own.sent.append(record)
    hooks = LibraryHooks(lambda: own)
    yield own
    hooks.remove()
    own.registry.connection.close()
    own.registry.forget()
    gc.enable()


def train(options, schedule=(), probe=None):
    torch.manual_seed(1)
    generator = torch.Generator().manual_seed(2) if options.get("generator") else None
    loader = DataLoader(Augmented(), 2, shuffle=True, num_workers=2, **options | {"generator": generator})
    seen, changes = [], dict(schedule)
    for epoch in range(5):
        for at, (indices, draws) in enumerate(loader):
            seen.append(
                (indices.tolist(), (torch.rand(()).item(), torch.rand((), generator=generator).item()), draws.tolist())
            )
            if wanted := changes.get(len(seen)):
                assert probe.dataloaders._watching(loader).request(wanted)[0] == "now"
            if epoch == 1 and at == 6:
                break
    return loader, seen


changes = st.fixed_dictionaries({}, optional={"workers": st.integers(1, 4), "prefetch": st.integers(1, 5)})


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(1, 30), changes), min_size=1, max_size=6), st.booleans(), st.booleans())
@pytest.mark.slow
def test_any_schedule_keeps_the_batches_and_the_main_random_stream(probe, schedule, persistent, own_generator):
    probe.registry.forget(), probe.sent.clear()
    options = {"persistent_workers": persistent, "generator": own_generator}
    (_, expected), (loader, seen) = train(options), train(options, schedule, probe)
    assert [step[:2] for step in seen] == [step[:2] for step in expected]
    final = {name: value for _, wanted in sorted(dict(schedule).items()) for name, value in wanted.items()}
    gave_up = any("too few batches" in record.get("text", "") for record in probe.sent)
    assert gave_up or (loader.num_workers, loader.prefetch_factor) == (
        final.get("workers", 2),
        final.get("prefetch", 2),
    )
    assert len({draw for step in seen for draw in step[2]}) == sum(len(step[2]) for step in seen)
    if not any("workers" in wanted for _, wanted in schedule):
        same_until = 19 if persistent else None  # the end of the epoch that is left early
        assert seen[:same_until] == expected[:same_until]


@needs_in_order
@pytest.mark.slow
def test_without_order_nothing_is_lost_or_repeated(probe):
    schedule = [(2, {"prefetch": 1}), (4, {"workers": 3}), (5, {"workers": 1, "prefetch": 4}), (9, {"prefetch": 1})]
    _, seen = train({"in_order": False}, schedule, probe)
    assert sorted(index for step in seen[:12] for index in step[0]) == list(range(23))


@pytest.mark.slow
def test_workers_that_cannot_start_leave_the_loader_as_it_was(probe, monkeypatch):
    def fail():
        raise OSError("no memory")

    loader, seen = DataLoader(range(40), 2, num_workers=1), []
    children = multiprocessing.active_children()
    for batch in loader:
        seen += batch.tolist()
        if len(seen) == 6:
            forks = iter([os.fork])
            monkeypatch.setattr("os.fork", lambda forks=forks: next(forks, fail)())
            probe.dataloaders._watching(loader).request({"workers": 3})
    assert (
        seen == list(range(40)) and loader.num_workers == 1 and set(multiprocessing.active_children()) <= set(children)
    )


def test_a_running_iterator_is_matched_with_its_own_loader_and_no_other():
    rows, batches = range(8), [[0], [1]]
    other = DataLoader(rows, batch_sampler=batches, collate_fn=tuple)
    own = DataLoader(rows, batch_sampler=batches, collate_fn=list)
    likeness = retune.likeness_of(own)
    assert running.loader_of(iter(own)) is own and running.loader_of(iter(other)) is other and likeness is not own


def in_use():
    return len(multiprocessing.active_children()) + len(os.listdir("/proc/self/fd")) + threading.active_count()


@pytest.mark.parametrize("in_order", [True, pytest.param(False, marks=needs_in_order)])
@pytest.mark.parametrize("fail", [lambda: 1 / 0, lambda: time.sleep(0.3) or os._exit(1), lambda: time.sleep(600)])
@pytest.mark.slow
def test_a_new_worker_that_fails_hands_the_epoch_back_and_leaks_nothing(probe, monkeypatch, fail, in_order):
    monkeypatch.setattr(retune, "_FIRST_BATCH_PATIENCE_S", 2)
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 1)
    options = {} if in_order else {"in_order": False}
    loader = DataLoader(range(60), 2, num_workers=2, worker_init_fn=lambda n: n < 3 or fail(), **options)
    list(loader), gc.collect()
    before = in_use()
    gc.disable()
    for _ in range(2):
        seen = []
        for batch in loader:
            seen += batch.tolist()
            if len(seen) == 6:
                probe.dataloaders._watching(loader).request({"workers": 4})
        assert (seen if in_order else sorted(seen)) == list(range(60)) and loader.num_workers == 2
    del batch
    until(lambda: in_use() <= before)


@pytest.mark.slow
def test_loaders_made_in_one_line_stay_apart(probe):
    first, second = [iter(DataLoader(range(start, start + 40), 2, num_workers=1)) for start in (0, 100)]
    for watched in probe.registry.loaders:
        watched.request({"workers": 2})
    assert len(probe.registry.loaders) == 2
    assert [torch.cat(list(each)).tolist() for each in (first, second)] == [list(range(40)), list(range(100, 140))]


def test_a_loader_that_is_made_anew_on_growing_data_leaves_room_for_others(probe):
    def watched_epoch(dataset):
        loader = DataLoader(dataset, 100)
        list(loader)
        return probe.dataloaders._watching(loader)

    assert all(watched_epoch(range(size)) for size in range(1, 80)) and watched_epoch([1])
    names = [each.identity.name for each in probe.registry.loaders]
    assert len(set(names)) == len(names) == 49
    assert sum("count as one" in record.get("text", "") for record in probe.sent) == 1


@pytest.mark.parametrize("persistent", [False, True])
def test_a_rehearsal_passes_on_this_torch_and_fails_where_a_change_would_lose_batches(probe, monkeypatch, persistent):
    monkeypatch.setattr(insides, "_reasons", {})
    loader = DataLoader(range(9), num_workers=1, persistent_workers=persistent)
    original = torch.utils.data.dataloader._BaseDataLoaderIter.__next__.__wrapped__
    state = torch.get_rng_state()
    rehearsal.rehearse(original, loader)
    assert insides.notices() == [] and state.equal(torch.get_rng_state()) and not probe.registry.loaders
    monkeypatch.setattr(retune._Rest, "give_back", lambda rest, iterator: vars(iterator).update(_sampler_iter=rest))
    rehearsal.rehearse(original, loader)
    when, reason = retune.judge(loader, {"workers": 2})
    assert when == "refused" and "is not built as dltui expects" in reason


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
    loader = DataLoader(range(20), 2, num_workers=1, worker_init_fn=collect)
    for step, _ in enumerate(loader):
        leave_garbage()
        if step == 1:
            probe.dataloaders._watching(loader).request({"workers": 2})
    assert len(list(loader)) == 10 and loader.num_workers == 2 and not Path("freed").exists()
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

    class Editing(Augmented):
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
        stacks._others_frames()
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


class Lazy(Sampler):
    def __iter__(self):
        while True:
            yield random.randrange(9)


class Repeating(Sampler):
    def __init__(self):
        self.sampler = torch.utils.data.RandomSampler(range(9))

    def __iter__(self):
        while True:
            yield from self.sampler


class RepeatingUnderAnotherName:
    def __init__(self):
        self.inner = torch.utils.data.RandomSampler(range(9))

    def __iter__(self):
        while True:
            yield from iter(self.inner)


class Backwards(Sampler):
    def __iter__(self):
        yield from reversed(range(9))


class BySeedAndEpoch(Sampler):
    """It saves its epoch, as lerobot's does, and no position."""

    epoch, shuffle = 0, True

    def state_dict(self):
        return {"epoch": self.epoch}

    def __iter__(self):
        self.epoch += 1
        return self.indices(self.epoch)

    def row(self, position):
        return position * 2

    def indices(self, epoch):
        if not self.shuffle:
            yield from range(9)
        else:
            order = torch.randperm(9, generator=torch.Generator().manual_seed(epoch))
            for position in order.tolist():
                yield self.row(position)


class WithItsOwnGenerators(Sampler):
    def __iter__(self):
        own = random.Random(3)
        generator = torch.Generator().manual_seed(3)
        for _ in range(9):
            yield own.randrange(9)
            yield from torch.randperm(3, generator=generator).tolist()


class AlsoWithTheGlobalOne(Sampler):
    def __iter__(self):
        own = random.Random(3)
        for _ in range(9):
            yield own.randrange(9)
            yield from torch.randperm(3).tolist()


class WithEither(Sampler):
    seed = None

    def __iter__(self):
        chosen = random if self.seed is None else random.Random(self.seed)
        for _ in range(9):
            yield chosen.randrange(9)


class Popping(BySeedAndEpoch):
    def __iter__(self):
        left = self.left
        while left:
            yield left.pop()


class Mapping(Sampler):
    def __iter__(self):
        return map(lambda _: random.randrange(9), range(9))  # noqa: C417


class Gathering(Sampler):
    def __iter__(self):
        batch = []
        for index in torch.randperm(9).tolist():
            batch.append(index)
            if len(batch) == 2:
                yield batch
                batch = []


class Counting(BySeedAndEpoch):
    def row(self, position):
        self.given += 1
        return position


class Noting(BySeedAndEpoch):
    def row(self, position):
        self.given.append(position)
        return position


class InTwoParts(BySeedAndEpoch):
    def __iter__(self):
        return itertools.chain(self.indices(0), self.indices(1))


WITH_REPLACEMENT = torch.utils.data.RandomSampler(range(9), True, 99, torch.Generator())


class Stateful(DataLoader):
    def state_dict(self):
        return {}


@pytest.mark.parametrize(
    ("loader", "wanted", "when"),
    [
        (DataLoader(range(9), sampler=WeightedRandomSampler([1] * 9, 9), num_workers=1), {"workers": 2}, "now"),
        (DataLoader(range(9), batch_sampler=[[0], [1]], num_workers=1), {"workers": 2}, "now"),
        (DataLoader(range(9), sampler=Lazy(), num_workers=1), {"prefetch": 4}, "refused"),
        (DataLoader(range(9), sampler=Repeating(), num_workers=1), {"prefetch": 4}, "refused"),
        (DataLoader(range(9), sampler=Backwards(), num_workers=1), {"workers": 4}, "now"),
        *(
            (DataLoader(range(9), sampler=kind(), num_workers=1), {"workers": 4}, "now")
            for kind in (BySeedAndEpoch, WithItsOwnGenerators, Gathering)
        ),
        *(
            (DataLoader(range(9), sampler=kind(), num_workers=1), {"workers": 4}, "refused")
            for kind in (
                AlsoWithTheGlobalOne,
                Counting,
                Noting,
                InTwoParts,
                WithEither,
                Popping,
                Mapping,
                RepeatingUnderAnotherName,
            )
        ),
        (DataLoader(range(9), sampler=WITH_REPLACEMENT, num_workers=1), {"prefetch": 4}, "refused"),
        (DataLoader(Endless(), num_workers=1), {"prefetch": 4}, "next epoch"),
        (DataLoader(Endless(), num_workers=1), {"workers": 2}, "refused"),
        (DataLoader(range(9)), {"workers": 2}, "refused"),
        (DataLoader(range(9), num_workers=1), {"workers": 0}, "refused"),
        (Stateful(range(9), num_workers=1), {"workers": 2}, "refused"),
    ],
)
def test_what_cannot_be_guaranteed_waits_or_is_refused(loader, wanted, when):
    verdict, reason = retune.judge(loader, wanted)
    assert verdict == when and bool(reason) == (when != "now")


@pytest.mark.slow
def test_a_running_job_is_changed_from_another_shell():
    with in_background(
        "--allow-changes", "--", sys.executable, write("starved.py", STARVED), stderr=subprocess.PIPE
    ) as run:
        try:
            measured_trial(1)
            assert "fresh seeds" in cli("set", "workers=4").stdout
            assert measured_trial(2).knobs["workers"] == 4
            assert "0 workers" in refusal("set", "workers=0")
        finally:
            Path("finish").touch()
        assert "fresh seeds" in run.stderr.read()
    assert run.returncode == 0


@pytest.mark.slow
def test_without_the_flag_a_change_is_confirmed_on_screen():
    with screen("run", "--", sys.executable, write("starved.py", STARVED)) as terminal:
        try:
            terminal.expect("samples/s", "◂ 1 ▸")
            assert "--allow-changes" in refusal("set", "workers=4")
            terminal.press("\x1b[C")
            terminal.expect("Please confirm", "fresh")
            assert len(newest_session().entries()) == 1
            terminal.press("y")
            terminal.expect("trial 2")
            terminal.press("\x1b[C")
            terminal.expect("Please confirm", "workers=3")
            terminal.press("n")
            until(lambda: "Please confirm" not in terminal.read())
            terminal.press("3")
            terminal.expect("The training runs as pid")
        finally:
            Path("finish").touch()
        assert terminal.finish() == 0


@pytest.mark.slow
def test_a_change_is_refused_if_descriptors_would_run_out_or_the_engine_is_frozen():
    code = """
        import os, resource, time, torch
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
        samples = [{name: torch.zeros(1) for name in range(20)}] * 10**6
        for batch in torch.utils.data.DataLoader(samples, 2, num_workers=1, multiprocessing_context="fork"):
            time.sleep(0.05)
            if os.path.exists("finish"):
                break
    """
    with in_background("--allow-changes", "--", sys.executable, write("wide.py", code)) as run, finishing():
        measured_trial(1)
        assert "ulimit -n" in refusal("set", "prefetch=32")
        engine = engine_of(newest_session())
        engine.suspend()
        try:
            assert "has not answered" in refusal("set", "prefetch=3")
        finally:
            engine.resume()
        cli("set", "prefetch=4")
        assert measured_trial(2).knobs["prefetch"] == 4
    assert run.returncode == 0


@pytest.mark.slow
def test_a_signal_handlers_exception_ends_a_change_and_reaches_the_job(probe):
    def expire(*_):
        raise TimeoutError

    def start(worker):
        if worker == 1:
            time.sleep(1)
            os.kill(os.getppid(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, expire)
    try:
        iterator = iter(loader := DataLoader(range(60), 2, num_workers=1, worker_init_fn=start))
        seen = next(iterator).tolist()
        probe.dataloaders._watching(loader).request({"workers": 2})
        with pytest.raises(TimeoutError):
            for batch in iterator:
                seen += batch.tolist()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert seen + torch.cat(list(iterator)).tolist() == list(range(60))
