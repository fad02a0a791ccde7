"""Answering the engine's request with the next batch of one loader."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns, thread_time_ns
from typing import Any

from dltui.probe.measure.loader_meter import LoaderMeter
from dltui.probe.preview.fields import fields_in
from dltui.probe.preview.vocabularies import TokenizerFinder
from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.protocol.previews import Preview, Wish

_LAPSES_AFTER_NS = 2 * 10**9  # The engine repeats its request for as long as a viewer waits.
_BUDGET = 0.01
_LONGEST_REST_NS = 10 * 10**9


class Previewer:
    def __init__(self, meter: LoaderMeter, roots: Callable[[], list[Any]]) -> None:
        """`roots` gives the job's objects from which the loader's tokenizer may be reached."""
        self._meter = meter
        self._finder = TokenizerFinder(roots)
        self._wish: Wish | None = None
        self._lapses_at = self._rests_until = 0
        meter.reporter.on_preview_wanted = self._ask

    def _ask(self, wish: Wish) -> None:
        """It is called in the probe's thread. The next call is not plain, so plain ones need not look for a request."""
        now = perf_counter_ns()
        if now >= self._rests_until:
            self._wish, self._lapses_at = wish, now + _LAPSES_AFTER_NS
            self._meter.on_next_batch = self._look
            self._meter.plain_until = 0

    def _look(self, batch: Any, samples: int) -> None:
        meter, wish = self._meter, self._wish
        now = perf_counter_ns()
        meter.on_next_batch = None
        if wish is None or not self._rests_until <= now <= self._lapses_at:
            return
        began = thread_time_ns()
        preview = Preview(
            type="preview",
            taken=now,
            next_at=now,
            wish=wish,
            epoch=meter.epochs_begun,
            call=meter.calls_in_epoch,
            samples=samples,
            fields=[],
            has_more_fields=False,
        )
        try:
            preview["fields"], preview["has_more_fields"] = fields_in(batch, samples, wish, self._finder)
        except Exception as error:
            raise_if_the_jobs(error)
            # The error's words may quote a sample, and a notice is stored.
            meter.reporter.connection.notice_once(f"A batch could not be shown: the probe met {type(error).__name__}")
        if self._rests_until:  # The first look does much only once, such as the search for a tokenizer.
            preview["next_at"] += min(int((thread_time_ns() - began) / _BUDGET), _LONGEST_REST_NS)
        self._rests_until = preview["next_at"]
        meter.reporter.emit(preview)
