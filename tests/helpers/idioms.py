"""Ways in which scripts use a loader. `python idioms.py FOLDER` runs each in a process of its own.

For each it writes what it printed, its result, the random generators' next draws and its exit status.
"""

import atexit
import collections
import contextlib
import copy
import dataclasses
import gc
import hashlib
import inspect
import itertools
import json
import logging
import multiprocessing
import os
import pickle
import random
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import data
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, Dataset, IterableDataset

import dltui
from dltui.datasets.video.spdl_support import import_spdl_pipeline

PipelineBuilder = import_spdl_pipeline().PipelineBuilder
IDIOMS = {}
PATIENCE_S = 100
TOUCHED = collections.Counter()


def idiom(function):
    IDIOMS[function.__name__] = function
    return function


def draws():
    return [random.random(), np.random.rand(), torch.rand(()).item()]


def digest(batches):
    plain = [each.tolist() if isinstance(each, torch.Tensor) else each for each in batches]
    return len(plain), hashlib.sha256(repr(plain).encode()).hexdigest()[:12]


def let_the_probe_report():
    time.sleep(0.4)


class Noisy(Dataset):
    def __init__(self, length=40, transform=None):
        self.length, self.transform = length, transform

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        sample = torch.tensor([index, *draws()])
        return self.transform(sample) if self.transform else sample


class Stream(IterableDataset):
    def __iter__(self):
        return (torch.tensor([index, *draws()]) for index in range(21))


class Compose:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, value):
        for transform in self.transforms:
            value = transform(value)
        return value


class Touchy:
    """Counts every use of itself that runs its code."""

    def __getattribute__(self, name):
        TOUCHED[name] += 1
        return object.__getattribute__(self, name)

    def __len__(self):
        TOUCHED["len"] += 1
        return 4

    def __getitem__(self, key):
        TOUCHED["getitem"] += 1
        return 1

    def __repr__(self):
        TOUCHED["repr"] += 1
        return "touchy"

    def __bool__(self):
        TOUCHED["bool"] += 1
        return True


def touches_of_batches(make):
    for _ in DataLoader(Noisy(), 4, collate_fn=lambda samples: make(torch.stack(samples))):
        pass
    for _ in dltui.watch(make(torch.zeros(4)) for _ in range(5)):
        pass
    return dict(TOUCHED)


def seed_worker(worker):
    random.seed(worker)


# The usual loops.


@idiom
def samples_come_over_sockets():
    class Remote(Dataset):
        def __len__(self):
            return 12

        def __getitem__(self, index):
            with socket.create_server(("127.0.0.1", 0)) as server:
                with socket.create_connection(server.getsockname()) as client, server.accept()[0] as served:
                    served.sendall(bytes([index]))
                    received = client.recv(1)[0]
                return received, client.fileno(), str(inspect.signature(socket.getaddrinfo))

    return [digest(DataLoader(Remote(), 2, num_workers=workers)) for workers in (0, 2)]


@idiom
def epochs_with_each_number_of_workers():
    return [digest(DataLoader(Noisy(), 4, True, num_workers=workers)) for workers in (0, 1, 2) for _ in range(2)]


@idiom
def persistent_workers_left_early():
    loader = DataLoader(Noisy(), 4, True, num_workers=2, persistent_workers=True)
    return [[each[:, 0].tolist() for each in itertools.islice(loader, 3)] for _ in range(3)]


@idiom
def batches_skipped_and_a_dataset_edited():
    dataset, kept = data.TensorDataset(torch.arange(40.0)), []
    loader = DataLoader(dataset, 2, True, num_workers=1, persistent_workers=True)
    for _ in range(3):
        for step, (batch,) in enumerate(loader):
            if step < 12:
                continue
            kept.append(batch.tolist())
        dataset.tensors = (dataset.tensors[0] + 1,)
    return kept


@idiom
def a_fresh_iterator_for_each_step():
    loader = DataLoader(Noisy(), 4, True, generator=torch.Generator().manual_seed(3))
    return digest(next(iter(loader)) for _ in range(9))


@idiom
def cycled_and_zipped():
    loader = DataLoader(Noisy(), 4, True)
    return digest(itertools.islice(itertools.cycle(loader), 25)), digest(map(torch.add, loader, loader))


@idiom
def iterable_datasets():
    return [digest(DataLoader(Stream(), size, num_workers=workers)) for size in (None, 4) for workers in (0, 2)]


@idiom
def subsets_of_concatenations():
    halves = data.random_split(data.ConcatDataset([Noisy(), Noisy()]), [50, 30])
    return [digest(DataLoader(each, 7, True, drop_last=True)) for each in halves]


@idiom
def weighted_and_distributed_samplers():
    samplers = data.WeightedRandomSampler(range(1, 41), 30), data.DistributedSampler(Noisy(), 2, 1)
    return [digest(DataLoader(Noisy(), 4, sampler=each, num_workers=1)) for each in samplers]


@idiom
def a_data_pipe_in_workers():
    pipe = data.datapipes.iter.IterableWrapper(range(30)).shuffle().sharding_filter()
    return digest(DataLoader(pipe, 3, num_workers=2, worker_init_fn=seed_worker))


@idiom
def spawned_workers():
    return digest(DataLoader(Noisy(), 8, True, num_workers=1, multiprocessing_context="spawn"))


@idiom
def a_fork_server():
    options = {"multiprocessing_context": "forkserver", "worker_init_fn": seed_worker}
    return digest(DataLoader(Noisy(), 8, True, num_workers=1, **options))


@idiom
def sharing_through_the_file_system():
    torch.multiprocessing.set_sharing_strategy("file_system")
    return digest(DataLoader(Noisy(), 8, num_workers=1))


@idiom
def a_subclass_that_never_restarts_its_workers():
    class Endless(DataLoader):
        def __init__(self):
            super().__init__(Noisy(), 4, sampler=list(range(40)) * 9, num_workers=1)
            self.running = super().__iter__()

        def __iter__(self):
            yield from itertools.islice(self.running, 10)

    loader = Endless()
    return digest(loader), digest(loader)


@idiom
def threads_with_one_loader():
    loader = DataLoader(Noisy(transform=Compose([torch.floor])), 4)
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(lambda _: sum(each.sum().item() for each in loader), range(12)))


@idiom
def a_loader_inside_a_worker():
    class Nested(Noisy):
        def __getitem__(self, index):
            return next(iter(DataLoader(Noisy(), 2, True)))

    return digest(DataLoader(Nested(6), 2, num_workers=1))


# Objects whose code must not run.


@idiom
def a_batch_that_counts_every_access():
    return touches_of_batches(lambda _: Touchy())


@idiom
def a_dictionary_with_attributes():
    class Attributes(Touchy, dict):
        def __getattr__(self, name):
            raise KeyError(name)

    return touches_of_batches(lambda values: Attributes(index=values))


@idiom
def a_mapping_that_augments_on_access():
    class Views(Mapping):
        def __init__(self, values):
            self.values_ = values

        def __len__(self):
            return 1

        def __iter__(self):
            return iter(["index"])

        def __getitem__(self, key):
            return self.values_ + torch.rand(())

    return touches_of_batches(Views)


@idiom
def a_list_subclass_and_a_dataclass():
    class Listed(Touchy, list):
        pass

    @dataclasses.dataclass(slots=True)
    class Fields(Touchy):
        values: object

    return touches_of_batches(lambda values: Fields(Listed([values, values])))


@idiom
def a_tensor_subclass():
    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            TOUCHED[function.__name__] += 1
            return super().__torch_function__(function, types, args, kwargs or {})

    return touches_of_batches(lambda values: values.flatten().long().as_subclass(Logged))


@idiom
def torch_modes_round_the_loop():
    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            TOUCHED[function.__name__] += 1
            return function(*args, **kwargs or {})

    class Dispatches(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            TOUCHED[str(function)] += 1
            return function(*args, **kwargs or {})

    for mode in (Functions, Dispatches):
        with mode():
            for _ in DataLoader(range(900), 300):
                pass
    return dict(TOUCHED)


@idiom
def a_dataset_that_counts_every_access():
    class Counted(Touchy, Dataset):
        pass

    dataset = Counted()
    dataset.paths = dataset.transform = Touchy()
    for each in (dataset, data.Subset(dataset, Touchy())):
        for _ in range(12):
            digest(DataLoader(each, 2, sampler=[0, 1, 2, 3]))
    digest(DataLoader(dataset, 2, True))
    let_the_probe_report()
    return dict(TOUCHED)


@idiom
def indices_that_count_every_access():
    class ByAnything:
        def __getitem__(self, index):
            return 1

    digest(DataLoader(ByAnything(), None, sampler=[Touchy() for _ in range(9)], collate_fn=lambda each: each))
    let_the_probe_report()
    return dict(TOUCHED)


@idiom
def a_workers_samples_that_draw_on_access():
    class Drawing(dict):
        def items(self):
            draws()
            return super().items()

        def values(self):
            draws()
            return super().values()

    class Samples(IterableDataset):
        def __iter__(self):
            return (Drawing(value=random.random()) for _ in range(30))

    return digest(DataLoader(Samples(), 3, num_workers=1, collate_fn=lambda rows: [each["value"] for each in rows]))


@idiom
def an_error_that_counts_being_printed():
    class Unprintable(Exception):
        def __str__(self):
            TOUCHED["str"] += 1
            return "no"

    def fail(_):
        raise Unprintable(Touchy())

    with contextlib.suppress(Unprintable):
        digest(DataLoader(Noisy(transform=fail), 4))
    return dict(TOUCHED)


@idiom
def unusual_batches():
    values = [torch.eye(2).to_sparse(), torch.ones(2, device="meta"), np.array(1), np.array(["a"]), {}, (), None, ""]
    options = {"layout": torch.jagged} if hasattr(torch, "jagged") else {}  # torch 2.1 has only one layout
    values += [torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], **options), torch.zeros(0).long()]
    return [type(each).__name__ for each in (*DataLoader(values, None, collate_fn=lambda x: x), *dltui.watch(values))]


# Objects that must stay themselves.


@idiom
def a_dataset_that_looks_at_its_transforms():
    own = (torch.floor, torch.abs)

    class Looking(Noisy):
        def __getitem__(self, index):
            seen = self.transform.transforms
            return [seen is own, len(seen + own), *super().__getitem__(index).tolist()]

    return digest(DataLoader(Looking(transform=Compose(own)), 4, collate_fn=list)), sorted(vars(Compose))


@idiom
def a_dataset_that_shuffles_its_transforms():
    class Shuffling(Noisy):
        def __getitem__(self, index):
            random.shuffle(self.transform.transforms)
            return super().__getitem__(index)

    return digest(DataLoader(Shuffling(transform=Compose([torch.sin, torch.exp, torch.neg])), 4))


@idiom
def a_worker_that_looks_at_its_loader():
    class Looking(Noisy):
        def __getitem__(self, index):
            return loader.worker_init_fn is seed_worker, data.get_worker_info().dataset is self

    loader = DataLoader(Looking(4), None, num_workers=1, worker_init_fn=seed_worker)
    iterator = iter(loader)
    return list(iterator), iterator._worker_init_fn is seed_worker


@idiom
def swapping_the_fetchers_dataset():
    iterator = iter(DataLoader(range(8), 2))
    first, iterator._dataset_fetcher.dataset = next(iterator), range(100, 108)
    return digest([first, *iterator]), type(iterator._dataset_fetcher).__name__


@idiom
def pickling_and_copying_a_loader_in_use():
    loader = DataLoader(Noisy(transform=Compose([torch.floor])), 8, True)
    next(iter(loader))
    return hashlib.sha256(pickle.dumps(loader)).hexdigest(), digest(copy.deepcopy(loader)), sorted(vars(loader))


@idiom
def choosing_arguments_by_signature():
    methods = DataLoader.__init__, DataLoader.__iter__, DataLoader.__len__, type(iter(DataLoader([1]))).__next__
    specs = [inspect.getfullargspec(each)[:6] for each in methods]
    return repr(specs), DataLoader.__init__.__code__.co_varnames[:9], inspect.getsource(DataLoader.__init__)[:40]


@idiom
def a_mistyped_argument():
    try:
        DataLoader([1], batchsize=3)
    except TypeError as error:
        return str(error)


def soon(condition):
    """A stack sample holds frames for a moment, and on a crowded machine that moment can be long."""
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return bool(condition())


@idiom
def objects_are_freed_without_the_collector():
    closed = []

    class Closing(IterableDataset):
        def __iter__(self):
            try:
                yield from range(9)
            finally:
                closed.append(True)

    gc.disable()
    next(iter(DataLoader(Closing())))
    print(soon(lambda: closed))
    iterator = iter(DataLoader(Noisy(), 4, num_workers=1))
    batch = weakref.ref(next(iterator))
    del iterator
    return soon(lambda: batch() is None), soon(lambda: not multiprocessing.active_children())


@idiom
def a_watched_generator_is_sent_to_and_closed():
    def echo():
        try:
            while True:
                print((yield 1))
        finally:
            print("closed")

    watched = dltui.watch(echo())
    results = next(watched), watched.send("sent"), inspect.isgenerator(watched), hasattr(watched, "__enter__")
    watched.close()
    return results


@idiom
def a_watched_iterator_that_rewinds():
    class Rewinding:
        def __iter__(self):
            self.left = [1, 2, 3]
            return self

        def __next__(self):
            if not self.left:
                raise StopIteration
            return self.left.pop()

    watched = dltui.watch(Rewinding())
    return list(watched), list(watched), hasattr(watched, "__len__")


@idiom
def a_dataset_changes_what_it_stores():
    class Guarded(list):
        def __getitem__(self, index):
            TOUCHED["rows"] += 1
            return super().__getitem__(index)

    class Fading(Dataset):
        def __init__(self):
            self.images, self.weights = torch.rand(24, 8), np.ones((24, 2)) / 3
            self.rows = Guarded([index, 5] for index in range(24))

        def __len__(self):
            return 24

        def __getitem__(self, index):
            image = self.images[index]
            image *= random.random()
            self.rows[index].append(index)
            TOUCHED["references"] += sys.getrefcount(self.weights)  # With one more, numpy would refuse to resize it.
            self.weights.resize((24 + len(self.rows[index]), 2), refcheck=False)
            return image

    dataset = Fading()
    loader = DataLoader(dataset, batch_size=4, shuffle=True)
    return [digest(loader) for _ in range(3)], dataset.images._version, dict(TOUCHED)


@idiom
def a_watched_list_is_a_list():
    watched = dltui.watch([3, 1, 2])
    random.shuffle(watched)
    return [repr(watched), watched == [1, 2, 3], watched * 2, 2 in watched, [*reversed(watched)], bool(dltui.watch([]))]


@idiom
def a_watched_generator_is_split_with_tee():
    first, second = itertools.tee(dltui.watch(index for index in range(3)))
    iterator = dltui.watch(iter([1, 2, 3]))
    return list(first), list(second), list(copy.copy(iterator)), list(iterator)


@idiom
def a_watched_list_is_matched_and_added_to():
    match dltui.watch([1, 2]), dltui.watch({"a": 3}):
        case [first, _], {"a": value}:
            return [first, value] + dltui.watch([4])  # noqa: RUF005
    return None


@idiom
def a_watched_tensor_or_group_of_loaders_keeps_its_type():
    loaders = dltui.watch({"a": DataLoader(Noisy()), "b": [DataLoader(Noisy())]})
    return torch.as_tensor(dltui.watch(torch.arange(3))).tolist(), type(loaders) is dict


@idiom
def a_dataset_is_freed_with_its_loader():
    class Compose:
        def __init__(self):
            self.transforms = [abs]

        def __call__(self, sample):
            return sample

    class Holding(Noisy):
        def __init__(self):
            super().__init__()
            self.transform = Compose()

    gc.disable()
    dataset, item = Holding(), torch.zeros(2)
    alive = [weakref.ref(each) for each in (dataset, dataset.transform, item)]
    digest(DataLoader(dataset, 4)), digest(DataLoader([item, item], 2))
    del dataset, item
    return soon(lambda: all(each() is None for each in alive))


@idiom
def clocks_are_replaced():
    calls = []
    for name in ("perf_counter_ns", "thread_time_ns", "process_time_ns", "monotonic"):
        setattr(time, name, lambda name=name: calls.append(name) or 0)
    return list(DataLoader(range(4))), calls


# Threads, signals and descriptors.


@idiom
def joining_every_thread():
    digest(DataLoader(Noisy(), 4))
    let_the_probe_report()
    others = [each for each in threading.enumerate() if each is not threading.main_thread()]
    for thread in others:
        thread.join()
    return len(others), threading.active_count()


@idiom
def waiting_for_a_blocked_signal():
    digest(DataLoader(Noisy(), 4))
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    os.kill(os.getpid(), signal.SIGUSR1)
    let_the_probe_report()
    return signal.sigwait({signal.SIGUSR1}), signal.pthread_sigmask(signal.SIG_BLOCK, ())


@idiom
def an_alarm_that_raises():
    def expire(*_):
        raise TimeoutError

    gc.disable()
    signal.signal(signal.SIGALRM, expire)
    loader, state = DataLoader(range(10**9), 2), torch.get_rng_state()
    for turn in range(300):
        iterator = iter(loader)
        with contextlib.suppress(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.001 + turn * 1e-6)
            for _ in itertools.islice(iterator, 10**5):
                pass
            return "lost"
    torch.set_rng_state(state)
    return "all arrived"


@idiom
def closing_every_descriptor():
    loader = DataLoader(Noisy(), 4)
    digest(loader)
    os.closerange(3, 4096)
    ours, theirs = socket.socketpair()
    for number in range(theirs.fileno() + 1, 1010):
        os.dup2(theirs.fileno(), number)
    digest(loader)
    let_the_probe_report()
    if not (child := os.fork()):
        os._exit(sum(not os.path.exists(f"/proc/self/fd/{number}") for number in range(1010)))
    ours.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        return ours.recv(99)
    return os.waitpid(child, 0)[1]


@idiom
def the_next_descriptors_number():
    digest(DataLoader(Noisy(), 4))
    return os.open(os.devnull, os.O_RDONLY)


@idiom
def switching_the_collector_off_and_on():
    def slowly(sample):
        gc.disable()
        time.sleep(0.004)
        TOUCHED[gc.isenabled()] += 1
        gc.enable()
        return sample

    digest(DataLoader(Noisy(80, slowly), 8))
    return dict(TOUCHED)


@idiom
def forking_a_daemon_in_mid_epoch():
    iterator = iter(DataLoader(Noisy(), 4, True))
    next(iterator)
    if not (child := os.fork()):
        os.setsid()
        random.seed(1)
        print(digest(iterator), digest(DataLoader(Noisy(), 4, num_workers=1)), flush=True)
        os._exit(0)
    return os.waitpid(child, 0)[1], digest(iterator)


# What the job prints, and how it ends.


@idiom
def warnings_name_the_jobs_own_line():
    class Overrunning(Stream):
        def __len__(self):
            warnings.warn("asked", stacklevel=3)
            return 20

        def __repr__(self):
            return "overrunning"

    def warn(sample):
        warnings.warn("old", stacklevel=3)
        return sample

    loader = DataLoader(Overrunning(), None, pin_memory=not torch.cuda.is_available())
    len(loader)
    for _ in loader:
        pass
    return digest(DataLoader(Noisy(400, warn), 4))


@idiom
def logging_from_a_dataset():
    logging.basicConfig(format="%(filename)s %(funcName)s %(threadName)s %(message)s", force=True)
    return digest(DataLoader(Noisy(4, lambda sample: logging.warning("loaded") or sample), 2))


@idiom
def a_workers_error_is_caught_and_the_epoch_goes_on():
    iterator = iter(
        DataLoader(Noisy(12, lambda sample: {9: None}[9 + (sample[0] == 5).item()] or sample), 2, num_workers=1)
    )
    results = []
    for _ in range(6):
        try:
            results.append(next(iterator).tolist())
        except KeyError as error:
            results.append(str(error) if sys.version_info >= (3, 11) else "KeyError")
    return results


@idiom
def an_error_ends_the_job():
    for _ in DataLoader(Noisy(transform=Compose([torch.abs, lambda sample: 1 / 0])), 4):
        pass


@idiom
def a_dataset_calls_exit():
    atexit.register(print, "at exit")
    for _ in DataLoader(Noisy(transform=lambda sample: sys.exit(7)), 4):
        pass


@idiom
def the_job_is_terminated():
    for _ in DataLoader(Noisy(), 4):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(PATIENCE_S)


@idiom
def ctrl_c_in_a_fetch():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        digest(DataLoader(Noisy(transform=lambda sample: signal.raise_signal(signal.SIGINT)), 4))
    except KeyboardInterrupt:
        return "interrupted"


# torch.compile.


def graphs():
    counters = torch._dynamo.utils.counters
    return dict(counters["stats"]), sum(counters["graph_break"].values())


@idiom
def a_compiled_compose():
    compiled = torch.compile(Compose([torch.sin, torch.abs]), fullgraph=True, backend="eager")
    return digest(DataLoader(Noisy(400, compiled), 4)), graphs()


@idiom
def a_compiled_function_that_uses_the_datasets_compose():
    dataset = Noisy(400)
    dataset.compose = Compose([torch.sin, torch.abs])
    compiled = torch.compile(lambda sample: dataset.compose(sample), fullgraph=True, backend="eager")
    dataset.transform = lambda sample: compiled(sample)
    return digest(DataLoader(dataset, 4))


@idiom
def a_compiled_epoch():
    loader = DataLoader(data.TensorDataset(torch.rand(40, 3)), 4, True)

    @torch.compile(backend="eager")
    def epoch():
        total = torch.zeros(())
        for (values,) in loader:
            total = total + values.sum()
        return total

    results = digest([epoch(), epoch()])
    seen = [code().co_filename for code in torch._dynamo.convert_frame.input_codes.seen if code()]
    return results, graphs()[0], [file for file in seen if "dltui" in file and file != __file__]


@idiom
def a_span_in_a_compiled_step():
    span = dltui.span

    @torch.compile(fullgraph=True, backend="eager")
    def step(values):
        with span("step"):
            return values * 2

    return digest(map(step, DataLoader(Noisy(), 4))), graphs()


# SPDL.


def first_items(source, op=abs, count=5, **options):
    pipeline = PipelineBuilder().add_source(source).pipe(op, **options).add_sink(2).build(num_threads=1)
    with pipeline.auto_stop():
        return list(itertools.islice(pipeline, count))


@idiom
def a_pipeline_in_a_subprocess_is_left_early_and_opened_again():
    logging.getLogger("spdl").setLevel(logging.ERROR)  # It warns if a busy machine keeps its worker from ending in 3 s.
    config = PipelineBuilder().add_source(range(20)).pipe(abs).add_sink(2).get_config()
    results = import_spdl_pipeline().run_pipeline_in_subprocess(config, num_threads=1)
    batches = iter(results)
    first = next(batches)
    batches.close()
    return first, list(batches), list(results), first_items(results)


@idiom
def a_pipelines_source_is_closed():
    class Source:
        def __iter__(self):
            return self

        def __next__(self):
            return -1

        def close(self):
            closed.set()

    closed = threading.Event()
    return first_items(Source()), closed.wait(10)


@idiom
def a_pipelines_generator_op_and_async_op():
    def twice(item):
        yield from (item, item)

    async def later(item):
        return item + 1

    return first_items(range(9), twice, 99), first_items(range(9), later, 99)


@idiom
def an_alarm_interrupts_a_garbage_collection():
    def expire(*_):
        raise TimeoutError

    list(DataLoader(Noisy(), 8))
    signal.signal(signal.SIGALRM, expire)
    caught = 0
    for _ in range(3):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            deadline = time.monotonic() + 5
            while time.monotonic() < deadline:
                gc.collect()
        except TimeoutError:
            caught += 1
    return caught


@idiom
def batches_that_were_looked_into_are_untouched():
    def collate(rows):
        images = torch.ones(len(rows), 3, 20, 20).to(memory_format=torch.channels_last).requires_grad_()
        return {
            "images": images,
            "ids": torch.arange(64).repeat(len(rows), 1),
            "nan": torch.full((len(rows), 4), torch.nan),
        }

    batches = list(DataLoader(range(40), 4, collate_fn=collate))
    tensors = [each for batch in batches for each in batch.values()]
    traits = [(each._version, each.grad_fn, each.stride()) for each in tensors]
    for each in tensors:  # this fails once numpy has had a view of it
        each.untyped_storage().resize_(1 << 16)
    return traits


@idiom
def workers_are_dropped_after_each_batch():
    loader = DataLoader(Noisy(), 4, shuffle=True, num_workers=1, multiprocessing_context="fork")
    return digest([next(iter(loader)) for _ in range(4)]), soon(lambda: not multiprocessing.active_children())


@idiom
def a_pipelines_op_in_a_pool_that_pickles_it():
    class Pickling(ThreadPoolExecutor):
        def submit(self, function, /, *args):
            return super().submit(pickle.loads(pickle.dumps(function)), *args)

    with Pickling(1) as pool:
        return first_items(range(-9, 0), count=99, executor=pool)


if sys.version_info >= (3, 14):

    @idiom
    def a_pipelines_op_in_another_interpreter():
        from concurrent.futures import InterpreterPoolExecutor

        with InterpreterPoolExecutor(1) as pool:
            return first_items(range(-20, 0), count=99, executor=pool)


def slowly(index):
    """Long enough to be traced."""
    time.sleep(0.001)
    table = np.arange(5000.0)
    return torch.tensor([table[index], *draws()])


class Slow(Noisy):
    def __getitem__(self, index):
        held, freed = Compose([]), []
        weakref.finalize(held, freed.append, index)
        sample = slowly(index)
        held = None
        if index == 39:
            raise KeyError(index)
        return torch.cat([sample, torch.tensor(freed)])


@idiom
def samples_that_are_traced():
    class SlowStream(IterableDataset):
        def __iter__(self):
            yield from map(slowly, range(30))

    def stack(samples):
        return torch.stack(samples) + random.random()

    loaders = [
        DataLoader(each, 2, num_workers=n, collate_fn=stack) for each in (Slow(30), SlowStream()) for n in (0, 1)
    ]
    print([digest(loader) for loader in loaders], sys.gettrace(), sys.getprofile())
    try:
        list(DataLoader(Slow(), 1))
    except KeyError:
        return traceback.format_exc(limit=-1), sys.gettrace()


@idiom
def the_job_profiles_its_own_loading():
    calls = collections.Counter()
    sys.setprofile(lambda frame, event, _: calls.update([(frame.f_code.co_name, event)]))
    batches = digest(DataLoader(Slow(20), 2))
    sys.setprofile(None)
    return batches, calls["slowly", "call"]


@idiom
def long_steps_and_spans_between_loaders_in_turns():
    def augment(sample):
        with dltui.span("augment"):
            return sample + random.random()

    def save(batch):
        with contextlib.suppress(KeyError), dltui.span("save"):
            let_the_probe_report()
            raise KeyError(batch)

    def evaluate():
        with dltui.span("validation"):
            for batch in DataLoader(Noisy(4, augment), 2, num_workers=1):
                seen.append(batch)
                let_the_probe_report()

    seen = []
    inner = dltui.watch((each for each in DataLoader(Noisy(12), 2)), "nested")
    with dltui.span("epoch"):
        for step, batches in enumerate(zip(DataLoader(Noisy(12, augment), 2), inner, strict=True)):
            with dltui.span(f"step {step}"):
                seen += batches
            if step == 1:
                save(batches)
            elif step == 3:
                evaluate()
            elif step == 4:
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(evaluate).result()
    save(None)
    return digest(seen), signal.pthread_sigmask(signal.SIG_BLOCK, ())


@idiom
def an_iterable_with_a_metaclass_that_compares():
    class Counting(type):
        def __eq__(cls, other):
            TOUCHED["eq"] += 1
            return cls is other

        def __hash__(cls):
            TOUCHED["hash"] += 1
            return id(cls)

    class Rows(metaclass=Counting):
        def __iter__(self):
            return iter(range(9))

    return list(dltui.watch(Rows())), dict(TOUCHED)


def perform(function, output):
    """In a forked process, which ends as a script would."""
    for number in (1, 2):
        os.dup2(output.fileno(), number)
    output.close()
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    try:
        result = function()
    except Exception:
        # Before 3.11, raising an error again brings back the frames that were taken out of its traceback.
        traceback.print_exc(limit=None if sys.version_info >= (3, 11) else -1)
        sys.exit(1)
    print("result:", result)
    print("next draws:", draws() if function is not threads_with_one_loader else None)
    sys.exit(0)


def main(folder, *names):
    import torch._dynamo

    multiprocessing.set_start_method("fork")
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create|This process .* is multi-threaded")
    gc.freeze()
    statuses = {}
    for name in names or IDIOMS:
        with Path(folder, name).open("w") as output:
            if not (child := os.fork()):
                perform(IDIOMS[name], output)
        deadline = time.monotonic() + PATIENCE_S
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            time.sleep(0.01)
            if time.monotonic() > deadline:
                os.kill(child, signal.SIGKILL)
        statuses[name] = os.waitstatus_to_exitcode(ended[1])
    Path(folder, "statuses.json").write_text(json.dumps(statuses))


if __name__ == "__main__":
    main(*sys.argv[1:])
