"""Reading items with lerobot's own code, in a way that leaves no trace, and telling where others differ from them."""

from __future__ import annotations

import contextlib
import copy
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

Item = dict[str, Any]
Read = Callable[[Any, list[int]], list[Item]]
"""lerobot's own way from one of its readers and some indices to their items."""


def transformed_keys(theirs: Any) -> list[str]:
    """The cameras whose frames go through the script's transforms, in the order of their random draws."""
    if theirs._image_transforms is None:
        return []
    return [key for key in theirs._meta.camera_keys if key not in theirs._meta.depth_keys]


def lerobots_items(read: Read, theirs: Any, indices: list[int]) -> list[Item]:
    """The items before transforms. It raises if lerobot would not transform them as `transformed_keys` says."""
    results = []

    def note(frames: torch.Tensor) -> torch.Tensor:
        results.append(frames.detach())
        return results[-1]

    plain = copy.copy(theirs)
    if theirs._image_transforms is not None:
        plain._image_transforms = note
    with _decoders_of_its_own(), _no_random_draws():
        items = read(plain, indices)
    if list(map(id, results)) != [id(item[key]) for item in items for key in transformed_keys(theirs)]:
        raise ValueError("this lerobot applies image transforms in another way")
    return items


@contextlib.contextmanager
def _decoders_of_its_own() -> Iterator[None]:
    """lerobot keeps its decoders open, and forked workers would then share their places in the files."""
    module: Any = sys.modules.get("lerobot.datasets.video_utils")
    kept = getattr(module, "_default_decoder_cache", None)
    if kept is None:
        yield
        return
    module._default_decoder_cache = type(kept)()
    try:
        yield
    finally:
        module._default_decoder_cache = kept


def _random_states() -> tuple[Any, ...]:
    return random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state().numpy()


@contextlib.contextmanager
def _no_random_draws() -> Iterator[None]:
    """Undoes any draws, and then raises: items that depend on chance cannot be served."""
    if threading.current_thread() is not threading.main_thread():  # The draws might be those of the training step.
        yield
        return
    before = _random_states()
    try:
        yield
    finally:
        if has_drawn := pickle.dumps(_random_states()) != pickle.dumps(before):
            random.setstate(before[0])
            np.random.set_state(before[1])
            torch.set_rng_state(torch.from_numpy(before[2]))
    if has_drawn:
        raise ValueError("random numbers were drawn while lerobot read an item")


def _is_same(ours: Any, theirs: Any) -> bool:
    if not (torch.is_tensor(ours) and torch.is_tensor(theirs)):
        return type(ours) is type(theirs) and bool(ours == theirs)
    if (ours.dtype, ours.shape, ours.device) != (theirs.dtype, theirs.shape, theirs.device):
        return False
    return torch.equal(ours, theirs) or bool(((ours == theirs) | (ours.isnan() & theirs.isnan())).all())


def difference(ours: Item, theirs: Item) -> str | None:
    """The first field that one of them lacks, or in which they are not the same to the bit."""
    for key in theirs | ours:
        if key not in ours or key not in theirs or not _is_same(ours[key], theirs[key]):
            return key
    return None


def memory_orders(item: Item) -> dict[str, tuple[int, ...]]:
    """For each tensor that is not contiguous, its dimensions as they lie in memory, from the outermost."""
    return {key: each.dim_order() for key, each in item.items() if torch.is_tensor(each) and not each.is_contiguous()}


def in_memory_order(tensor: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
    """An equal tensor that lies in memory in this order, on which `rand_like` and the rounding of sums depend."""
    if tensor.permute(order).is_contiguous():
        return tensor
    result = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device)
    np.copyto(result.numpy(), tensor.numpy())  # torch would start its threads.
    return result
