"""MLflow. Its functions and Lightning's logger both go through MlflowClient, and only the first have an active run."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from threading import get_ident
from time import monotonic, sleep, time
from typing import Any

from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.inspecting import attributes, if_imported
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.trackers.feed import Feed
from dltui.protocol.commands import TrackerFigures

_MODULE = "mlflow.tracking.client"
_MOST_RUNS = 16
_FIRST_WRITE_S = 0.2


class MlflowRuns:
    def __init__(self) -> None:
        self._stores: dict[str, str] = {}
        """The tracking URI of each run that the job has begun or has logged to, and has not ended, by its id."""
        self._confirmed: str | None = None
        self._names: set[str] = set()
        self._own_thread: int | None = None
        self._adding_names_at = -_FIRST_WRITE_S
        os.register_at_fork(after_in_child=self._stores.clear)

    def add(self, client: object, run_id: object) -> None:
        uri = attributes(attributes(client).get("_tracking_client")).get("tracking_uri")
        if type(run_id) is str and type(uri) is str and get_ident() != self._own_thread:
            self._stores.setdefault(run_id, uri)
            for old in list(self._stores)[:-_MOST_RUNS]:
                del self._stores[old]

    def remove(self, run_id: object) -> None:
        if type(run_id) is str:
            self._stores.pop(run_id, None)

    def has_open_run(self) -> bool:
        return bool(self._stores)

    def has_added_names_since(self, moment: float) -> bool:
        return self._adding_names_at > moment - _FIRST_WRITE_S

    def log(self, figures: TrackerFigures) -> None:
        self._own_thread = get_ident()
        for run_id, uri in list(self._stores.items())[-1:]:
            client = if_imported(_MODULE, "MlflowClient")(uri)
            if run_id != self._confirmed and client.get_run(run_id).info.status != "RUNNING":
                self.remove(run_id)  # The job only adds to a run that is over.
                return
            if run_id != self._confirmed or not self._names.issuperset(figures["values"]):
                self._adding_names_at = monotonic()
            self._confirmed, self._names = run_id, self._names.union(figures["values"])
            metric, now_ms = if_imported("mlflow.entities", "Metric"), int(time() * 1000)
            metrics = [metric(name, value, now_ms, figures["step"]) for name, value in figures["values"].items()]
            client.log_batch(run_id, metrics, synchronous=True)  # Otherwise the job would wait for it as it exits.


_runs = MlflowRuns()
_feed = Feed(_runs)


def _run_id(args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return args[0] if args else kwargs.get("run_id")


@transparent
def _create(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    run = original(client, *args, **kwargs)
    _feed.note(lambda: _runs.add(client, attributes(attributes(run).get("_info")).get("_run_id")))
    return run


@transparent
def _log(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = original(client, *args, **kwargs)
    _feed.note(lambda: _runs.add(client, _run_id(args, kwargs)))
    return result


@transparent
def _end(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    _runs.remove(_run_id(args, kwargs))
    return original(client, *args, **kwargs)


@transparent
def _get(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """In a store of files, a new metric's file is empty for a moment, and MLflow then refuses to read the run."""
    began = monotonic()
    try:
        return original(*args, **kwargs)
    except Exception as error:
        raise_if_the_jobs(error)
        if not _runs.has_added_names_since(began):
            raise
    sleep(_FIRST_WRITE_S)
    return original(*args, **kwargs)


def install(module: str) -> None:
    client, patches = sys.modules[module].MlflowClient, Patches()
    patches.wrap(client, "set_terminated", _end)
    patches.wrap(client, "get_run", _get)
    patches.wrap(client, "create_run", _create)
    for method in ("log_metric", "log_param", "log_batch"):  # These show a run that was resumed.
        patches.wrap(client, method, _log)
