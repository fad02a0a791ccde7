"""Timing the stages in a worker process, for the loader that started it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from dltui.frameworks.grain.pipeline import Pipeline, reporters_of_workers
from dltui.frameworks.grain.routes import make_outermost, this_thread
from dltui.frameworks.grain.spec import PROCESS_PREFETCH
from dltui.frameworks.stages import Stages
from dltui.frameworks.worker_process import watch_worker_process
from dltui.probe.safety import this_process
from dltui.probe.safety.inspecting import attributes, if_imported
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.reporter import Reporter

_INIT = "_worker_init_fn"
# A worker that is not watched has no such module, and gets only the job's own function.
_REBUILD = f"(m := __import__('sys').modules.get({__name__!r})) and m.begin(address, key) or own"


@dataclass
class _Setup:
    """It is pickled in place of the worker's first function, and unpickles as that function."""

    address: str
    key: str
    own: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (_REBUILD, dict(vars(self)))


class _ThreadsGauge:
    """The loader's own process describes the stages, so a worker reports only its threads."""

    def __init__(self, stages: Stages) -> None:
        self.report = stages.threads.report

    def sample(self) -> None:
        pass


def _adopt_outermost(stages: Stages, iterator: Any) -> None:
    """The first iterator that a worker calls is the one whose elements it sends."""
    adopt = this_thread.adopt = Pipeline(stages).adopt
    adopt(iterator)
    stages.reporter.connection.guarded(partial(make_outermost, iterator, stages))


def begin(address: str, key: str) -> None:
    this_process.is_worker = True
    reporter = Reporter(Connection(address), key)

    def watch() -> None:
        stages = Stages(reporter)
        reporter.gauges.append(_ThreadsGauge(stages))
        this_thread.adopt = partial(_adopt_outermost, stages)
        watch_worker_process(reporter)

    reporter.connection.guarded(watch)


@transparent
def _start(original: Any, iterator: Any) -> Any:
    fields = attributes(iterator)
    reporter = reporters_of_workers.get(fields.get("_iter_parent"))
    if reporter is None or reporter.connection.lost or fields.get("_prefetch_process") or _INIT not in fields:
        return original(iterator)
    own = fields[_INIT]
    try:
        vars(iterator)[_INIT] = _Setup(reporter.connection.address, reporter.key, own)
        return original(iterator)
    finally:
        vars(iterator)[_INIT] = own


def hook_workers(patches: Patches) -> bool:
    """Returns whether this release's workers can be reached. It must pickle their first function by itself."""
    kind = if_imported(PROCESS_PREFETCH, "ProcessPrefetchDatasetIterator")
    code = getattr(vars(kind or object).get("start_prefetch"), "__code__", None)
    if code is None or code.co_argcount != 1 or not {_INIT, "dumps"} <= set(code.co_names):
        return False
    patches.wrap(kind, "start_prefetch", _start)
    return True
