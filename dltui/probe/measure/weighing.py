"""The bytes and the tokens of batches as they arrive, as often as a small share of the time allows."""

from __future__ import annotations

from time import perf_counter_ns
from typing import Any

from dltui.probe.measure.batches import leaves_of
from dltui.probe.measure.sampling import Sampling
from dltui.probe.measure.sizes import array_bytes, size_of
from dltui.probe.measure.tokens import are_beside_images, tokens_in
from dltui.probe.safety.inspecting import has_started_cuda, is_dense_on_the_host, is_pinned
from dltui.probe.transport.reporter import Reporter

_LONGEST_STRIDE = 5000
WIDTH = 256
"""The bytes are exported, so more of a long list is looked at than for a finding."""


class Weigher:
    def __init__(self, reporter: Reporter, budget: float) -> None:
        self._reporter, self.sampling = reporter, Sampling(budget, _LONGEST_STRIDE)

    def offer(self, batch: Any, samples: int) -> None:
        if not (samples and (weight := self.sampling.next_weight())):
            return
        began, count = perf_counter_ns(), self._reporter.add_count
        count("weighed.samples", samples * weight)
        count("weighed.bytes", size_of(batch, WIDTH).bytes * weight)
        if tokens := tokens_in(batch):
            count("weighed.token_samples", samples * weight)
            count("weighed.tokens", tokens.real * weight)
            count("tokens.real", tokens.real * weight)
            count("tokens.slots", tokens.slots * weight)
            count("tokens.needed", tokens.needed * weight)
            if are_beside_images(batch, tokens):
                count("tokens.beside_images", tokens.slots * weight)
        if has_started_cuda():
            self._count_pinned(batch)
        self.sampling.note_cost(weight, perf_counter_ns() - began)

    def _count_pinned(self, batch: Any) -> None:
        on_host = [leaf for _, leaf in leaves_of(batch) if is_dense_on_the_host(leaf)]
        self._reporter.add_count("weighed.beside_cuda", sum(map(array_bytes, on_host)))
        self._reporter.add_count("weighed.pinned", sum(map(array_bytes, filter(is_pinned, on_host))))
