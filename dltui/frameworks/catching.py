"""How a command is stopped at one of a framework's loaders, to be profiled, verified or checked."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Protocol

from dltui.frameworks.contract import Framework
from dltui.frameworks.held import HeldLoader
from dltui.probe.job.naming import Origin
from dltui.probe.safety.importing import import_apart_from_project
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.events import Spelling


class Catcher(Protocol):
    """dltui's side, which chooses among the loaders of every framework."""

    @property
    def is_looking(self) -> bool:
        """It is False in a worker, and once a loader has been caught."""

    @property
    def examines(self) -> bool:
        """Whether the loader is wanted for `verify` or `check`, and not for a profile."""

    def offer(self, catching: Catching, loader: Any) -> None:
        """The script begins to iterate this loader. If it is the one that is wanted, this never returns."""

    def note_reading(self, catching: Catching, loader: Any, iterator: Any) -> None:
        """The script reads a loader that was passed over. It is taken if training begins while this iterator lives."""

    def note_end(self) -> None:
        """A read begins that may end the epoch, so the loader that was last read no longer counts as being read."""


class Catching:
    """Offers a framework's loaders to dltui. It follows `iterated_at`, and a subclass can tell more."""

    def __init__(self, framework: Framework, catcher: Catcher) -> None:
        self.framework, self.catcher = framework, catcher
        self._is_in_a_call = False

    def install(self, module: str, patches: Patches) -> None:
        """The command has imported this one of the framework's `modules`."""
        for place in self.framework.iterated_at:
            home, _, rest = place.partition(":")
            name, _, method = rest.partition(".")
            if not f"{home}.".startswith(f"{module}."):
                continue
            kind = getattr(sys.modules.get(home), name, object)
            if type(vars(kind).get(method)) is FunctionType:
                patches.wrap(kind, method, self._iterated)
            else:  # The command may train on another framework's loader.
                print(f"dltui: no {self.framework.loader} is seen, as {place} is no Python method", file=sys.stderr)

    def name_of(self, loader: Any) -> str:
        """It is called where the loader is iterated."""
        return Origin.here(self.framework.modules[0].partition(".")[0]).name_for(self.framework.loader)

    def has_made_one_for(self, role: str) -> bool:
        return False

    def is_in_a_worker(self) -> bool:
        """Whether this process or thread loads for a loader. Whatever it iterates is then not the script's."""
        return False

    def held(self, loader: Any, name: str) -> HeldLoader:
        """It is called on the stack of the script, which goes no further."""
        return HeldLoader(loader, name)

    def others(self, loader: Any) -> list[HeldLoader]:
        """The script's loaders apart from this one, which may be another framework's."""
        return []

    def epoch_setter(self, loader: Any) -> Callable[[int], object] | None:
        """Returns the function that a profile calls with the number of each epoch after the first."""
        return None

    def spellings(self, loader: Any, name: str) -> dict[str, Spelling]:
        """Finds where the script gives each of the framework's `arguments`."""
        return {}

    @transparent
    def _iterated(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        """Offers the loader. Of stages that read each other, only the outermost is offered."""
        if self._is_in_a_call or not self.catcher.is_looking:
            return original(loader, *args, **kwargs)
        result = self._offer_and_call(loader, original, loader, *args, **kwargs)
        self.catcher.note_reading(self, loader, loader if isinstance(loader, Iterator) else result)
        return result

    @transparent
    def _offer_and_call(self, offered: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Makes the script's call if dltui passes the loader over. Nothing is offered during that call."""
        self.catcher.offer(self, offered)
        self.catcher.note_end()
        self._is_in_a_call = True
        try:
            return original(*args, **kwargs)
        finally:
            self._is_in_a_call = False


def catching_of(framework: Framework) -> type[Catching]:
    if not framework.catching:
        return Catching
    module, _, name = framework.catching.partition(":")
    return getattr(import_apart_from_project(module), name)
