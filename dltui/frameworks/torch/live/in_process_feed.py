"""The feed of an iterator that has no workers. It takes the place of the fetcher."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.crew import Crew
from dltui.frameworks.torch.live.feed import Feed
from dltui.frameworks.torch.live.lookahead import Lookahead
from dltui.probe.safety.patching import transparent

_OPENING_BATCHES = 3  # Frameworks load a batch or two before they tell the dataset of a new epoch.


class _Fetcher:
    def __init__(self, own: Any, fetch: Callable[[Any], Any]) -> None:
        self._own, self.fetch = own, fetch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)


class InProcessFeed(Feed):
    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        self.new_crew: Callable[[Any], Crew] | None = None
        self._own = iterator._dataset_fetcher
        self._position = iterator._num_yielded
        self._last: list[Any] = []
        iterator._dataset_fetcher = _Fetcher(self._own, self._fetch)

    def indices_of(self, batch: Any) -> list[Any]:
        return self._last

    def remove(self) -> None:
        self._iterator()._dataset_fetcher = self._own

    @transparent
    def _fetch(self, indices: Any) -> Any:
        self._last, self._position = [indices], self._position + 1
        if self._lookahead:
            try:
                return self._serve(self._lookahead, indices)
            except Exception as error:
                self._go_back(error)
        return self._own.fetch(indices)

    def _serve(self, lookahead: Lookahead, indices: Any) -> Any:
        self._check_dataset(lookahead)
        lookahead.drawn.clear()  # A signal may have ended the last call.
        lookahead.draw(self._position, indices)
        batch = lookahead.next_slot(self._iterator()._sampler_iter).batch()
        lookahead.drawn.clear()
        if lookahead.is_at_end:
            self._lookahead = None
        return batch

    def _check_dataset(self, lookahead: Lookahead) -> None:
        """A job without workers expects an edit of its dataset to show in the very next batch."""
        crew = lookahead.workers
        assert isinstance(crew, Crew) and self.new_crew
        edits = crew.edits()
        if edits and self._position > _OPENING_BATCHES:
            raise Obstacle(
                f"the training changed {edits[0]} in the middle of an epoch",
                "Workers see such an edit only from the next epoch on, unless the value is in shared memory.",
            )
        if edits:
            lookahead.dismiss(at_once=False)
            lookahead.workers = self.new_crew(self._iterator())
