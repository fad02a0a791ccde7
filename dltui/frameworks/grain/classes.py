"""Finding the classes to patch. Grain imports some of them only when a pipeline first uses them."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType

from dltui.frameworks.grain.nodes import PASSING_ON, is_grains, kind_of_class
from dltui.frameworks.grain.spec import DATA_LOADERS, DATASETS
from dltui.probe.safety.inspecting import if_imported


def _subclasses(base: str) -> list[type]:
    found = list(filter(None, [if_imported(DATASETS, base)]))
    for kind in found:
        found += [each for each in type.__subclasses__(kind) if each not in found]
    return found[1:]


class NewClasses:
    """Gives each of Grain's own classes once. Make one when `import grain` has ended.

    The job's classes are never patched, as cloudpickle would send the patch to the workers with them.
    """

    def __init__(self) -> None:
        self._given: set[tuple[type, str]] = set()

    def iterators(self) -> list[type]:
        of_loaders = (if_imported(DATA_LOADERS, name) for name in ("DataLoaderIterator", "PyGrainDatasetIterator"))
        return self._with("__next__", [*_subclasses("DatasetIterator"), *of_loaders])

    def iterables(self) -> list[type]:
        others = (if_imported(DATASETS, "MapDataset"), if_imported(DATA_LOADERS, "DataLoader"))
        return self._with("__iter__", [*_subclasses("IterDataset"), *others])

    def working_datasets(self) -> list[type]:
        working = (each for each in _subclasses("MapDataset") if kind_of_class(each) not in PASSING_ON)
        return self._with("__getitem__", working)

    def _with(self, method: str, kinds: Iterable[type | None]) -> list[type]:
        own = [each for each in dict.fromkeys(kinds) if each and is_grains(each)]
        defining = [each for each in own if type(vars(each).get(method)) is FunctionType]
        new = [each for each in defining if (each, method) not in self._given]
        self._given.update((each, method) for each in new)
        return new
