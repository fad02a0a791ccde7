"""Asking the trainer that is running for its validation loaders, which it would make only when it needs them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from dltui.model.errors import one_line
from dltui.probe.safety.frames import outward, owner_of
from dltui.probe.safety.inspecting import attributes, is_a


def _flat(loaders: Any) -> Iterator[Any]:
    loaders = attributes(loaders).get("_iterables", loaders)  # Lightning's CombinedLoader
    if isinstance(loaders, Mapping):
        loaders = list(loaders.values())
    if isinstance(loaders, (list, tuple)):
        for each in loaders:
            yield from _flat(each)
    else:
        yield loaders


def _asked(trainer: Any) -> Any:
    if is_a(trainer, "transformers.trainer", "Trainer"):
        if isinstance(trainer.eval_dataset, dict):
            return [trainer.get_eval_dataloader(name) for name in trainer.eval_dataset]
        if trainer.eval_dataset is not None:
            return trainer.get_eval_dataloader()
    elif any(
        is_a(trainer, f"{home}.trainer.trainer", "Trainer") for home in ("lightning.pytorch", "pytorch_lightning")
    ):
        if trainer.val_dataloaders is not None:
            return trainer.val_dataloaders
        if trainer.enable_validation:
            return trainer.fit_loop.epoch_loop.val_loop._data_source.dataloader()
    return []


def validation_loaders_of_trainers() -> list[Any]:
    """Call it on the script's stack."""
    found: list[Any] = []
    for owner in {id(each): each for each in map(owner_of, outward(sys._getframe()))}.values():
        try:
            found += _flat(_asked(owner))
        except Exception as error:  # The training's loader can be examined without it.
            print(f"dltui: the trainer's validation loader could not be made: {one_line(error)}", file=sys.stderr)
    return found


def is_among_loaders(loader: Any, loaders: list[Any]) -> bool:
    """accelerate keeps the DataLoader inside one of its own."""
    return any(attributes(each).get("base_dataloader", each) is loader for each in loaders)
