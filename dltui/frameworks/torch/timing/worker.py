"""Setting the probe up inside a DataLoader worker, under fork, spawn or forkserver."""

from __future__ import annotations

import multiprocessing.util
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.torch.timing.fetch import FetchMeter, time_fetches
from dltui.frameworks.torch.timing.fingerprints import Fingerprints
from dltui.frameworks.torch.timing.marks import mark_frames
from dltui.frameworks.torch.timing.own_changes import OwnChanges
from dltui.frameworks.torch.timing.shared_files import InheritedFiles
from dltui.probe.measure.collector import CollectorGauge
from dltui.probe.measure.reads import ReadMeter
from dltui.probe.measure.sightings import SightingsGauge
from dltui.probe.measure.sizes import size_of
from dltui.probe.measure.sockets import hook_sockets
from dltui.probe.measure.spans import Span, current, set_process_reporter
from dltui.probe.measure.stacks import StackGauge
from dltui.probe.measure.thread_times import anonymous_bytes
from dltui.probe.safety import this_process
from dltui.probe.safety.compiling import stand_aside
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.safety.source import first_line, users_code
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.counters import Counts

_BOOT = os.path.join(sys.modules["dltui"].__path__[0], "probe", "boot")
with open(os.path.join(_BOOT, "_dltui_entry.py"), encoding="utf-8") as _file:
    _ENTRY = _file.read()
_WATCHED_GENERATIONS = 6  # Workers that start anew for each epoch must not each spend a reserve for ever.
_REBUILD = "exec(entry, globals()) or worker_setup(package, arguments, users_own)"


@dataclass
class WorkerSetup:
    """A picklable `worker_init_fn` that runs the user's own first."""

    address: str
    key: str
    budget: float
    generation: int
    users_own: Callable[..., None] | None
    forked: bool = True
    is_added: bool = False
    """Whether a live change starts the worker, and not the job."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker that cannot import dltui gets the user's own function, rather than an error."""
        held = {
            "entry": _ENTRY,
            "package": sys.modules["dltui"].__path__[0],
            "arguments": (self.address, self.key, self.budget, self.generation),
            "users_own": self.users_own,
        }
        return eval, (_REBUILD, held)

    @transparent
    def __call__(self, *args: Any, **kwargs: Any) -> None:
        install = self._begin()
        if self.users_own is not None:
            self.users_own(*args, **kwargs)
        install()

    def _begin(self) -> Callable[[], None]:
        """Returns what is left to do once the user's function has run."""
        if this_process.is_worker:  # for a DataPipe, torch wraps the function again
            return lambda: None
        this_process.is_worker = True
        reporter = Reporter(Connection(self.address), self.key)
        current.reporter = current.span = None
        set_process_reporter(reporter)
        inherited = anonymous_bytes() if self.forked else None
        files: list[InheritedFiles] = []
        reads = ReadMeter(reporter, is_worker=True)

        def find_files() -> None:
            info = sys.modules["torch.utils.data"].get_worker_info()
            if self.forked and info.num_workers > 1:
                files.append(InheritedFiles(reporter, info.dataset, info.id))

        def finish() -> None:
            if self.users_own is not None:
                reporter.add_count("worker.inits", 1)
                reporter.add_count("worker.init_wall", perf_counter_ns() - began)
                reporter.tell_of(sites={"starts": first_line(users_code(self.users_own))})
            self._install(reporter, reads, inherited, *files)

        reporter.connection.guarded(find_files)
        reporter.connection.guarded(reads.leave_out_inherited)
        reporter.connection.guarded(lambda: hook_sockets(Patches()))
        began = perf_counter_ns()
        return lambda: reporter.connection.guarded(finish)

    def _install(
        self, reporter: Reporter, reads: ReadMeter, inherited: int | None, files: InheritedFiles | None = None
    ) -> None:
        stand_aside()
        mark_frames()
        data = sys.modules["torch.utils.data"]
        own_dataset, worker = data.get_worker_info().dataset, data.get_worker_info().id
        meter = FetchMeter(reporter, own_dataset, self.budget, worker, self.is_added)
        prints = Fingerprints(reporter, own_dataset, worker, self.generation)
        SightingsGauge(reporter)
        meter.fingerprints = prints
        meter.reads = reads
        meter.rewrites.is_off |= self.generation > _WATCHED_GENERATIONS
        meter.memory_at_fork = inherited
        meter.inherited_files = files
        is_first = (worker, self.generation) == (0, 1) and not self.is_added
        own_changes = OwnChanges(reporter) if is_first else None
        create = data._DatasetKind.create_fetcher

        @transparent
        def create_timed(*args: Any, **kwargs: Any) -> Any:
            reporter.connection.guarded(reporter.flush_work)  # keeps a warm-up epoch's work apart from the next's
            reporter.connection.guarded(prints.end_epoch)
            fetcher = create(*args, **kwargs)
            if any(each is own_dataset for each in (*args, *kwargs.values())):
                reporter.connection.guarded(lambda: time_fetches(fetcher, meter))
                if own_changes:
                    reporter.connection.guarded(lambda: own_changes.follow(fetcher))
            return fetcher

        patches = Patches()
        patches.set(data._DatasetKind, "create_fetcher", staticmethod(create_timed))
        StackGauge().watch(reporter)
        CollectorGauge(reporter)
        _time_handoff(patches, reporter, f"{meter.name} hand-off")
        # Workers leave through os._exit, which skips atexit but not multiprocessing's finalizers.
        multiprocessing.util.Finalize(None, reporter.connection.drain, args=(0.05,), exitpriority=0)
        multiprocessing.util.Finalize(None, reporter.connection.guarded, args=(prints.end_epoch,), exitpriority=1)
        reporter.connection.start()


def _time_handoff(patches: Patches, reporter: Reporter, track: str) -> None:
    """A queue's feeder thread pickles each batch, which is when its tensors move to shared memory."""
    queues = sys.modules["multiprocessing.queues"]
    pickler: Any = queues._ForkingPickler

    class TimedPickler(pickler):
        @classmethod
        @transparent
        def dumps(cls, message: Any, *args: Any, **kwargs: Any) -> Any:
            if not (type(message) is tuple and len(message) == 2 and type(message[0]) is int):
                return pickler.dumps(message, *args, **kwargs)
            began, shared = perf_counter_ns(), _descriptors_shared()
            with Span(reporter, "handoff"):
                pickled = pickler.dumps(message, *args, **kwargs)
            reporter.add_slice(track, "handoff", began)
            reporter.connection.guarded(lambda: _count_handoff(reporter, message[1], len(pickled), shared))
            return pickled

    patches.set(queues, "_ForkingPickler", TimedPickler)


def _descriptors_shared() -> int:
    """How many so far. A tensor's storage travels as a descriptor, unless the sharing strategy is `file_system`."""
    sharer = getattr(sys.modules.get("multiprocessing.resource_sharer"), "_resource_sharer", None)
    sent_with_messages = getattr(sys.modules["multiprocessing.reduction"].DupFd, "count", 0)  # by dltui's own workers
    return getattr(sharer, "_key", 0) + sent_with_messages


def _count_handoff(reporter: Reporter, batch: Any, pickled_bytes: int, descriptors_before: int) -> None:
    size = size_of(batch)
    counts: Counts = {
        "handoff.batches": 1,
        "handoff.tensors": round(size.tensors),
        "handoff.bytes": round(size.tensor_bytes),
        "handoff.pickled": pickled_bytes,
        "handoff.descriptors": _descriptors_shared() - descriptors_before,
    }
    for name, amount in counts.items():
        reporter.add_count(name, amount)
