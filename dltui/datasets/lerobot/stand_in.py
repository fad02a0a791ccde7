"""dltui's reader in the place of one of lerobot's, for as long as their items are seen to be the same.

Each process reads a few items both ways, and compares them bit for bit: the first from each file, and the first whose
window is padded at its start, at its end or at both. lerobot's version number plays no part.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from dltui.datasets.lerobot.comparing import Item, Read, difference, in_memory_order, lerobots_items, memory_orders
from dltui.datasets.lerobot.reader import LeRobotReader

_CHANNELS_LAST = (1, 2, 0), (0, 2, 3, 1)
"""The order in memory of torchcodec's frames, and of its windows."""


class StandIn:
    """It raises wherever it cannot give what lerobot would."""

    def __init__(self, theirs: Any) -> None:
        fps = theirs._meta.fps
        self._windows = {key: [step / fps for step in steps] for key, steps in (theirs.delta_indices or {}).items()}
        self._reader = LeRobotReader(
            theirs.root,
            delta_timestamps=self._windows,
            episodes=theirs.episodes,
            return_uint8=theirs._return_uint8,
            depth_output_unit=theirs._depth_output_unit,
            strict=True,
        )
        if len(self._reader) != len(theirs.hf_dataset):
            raise ValueError(f"it has {len(self._reader):,} rows, and lerobot {len(theirs.hf_dataset):,}")
        self._compared: set[Hashable] = set()
        self._keys: list[str] = []
        self._memory_orders: dict[str, tuple[int, ...]] = {}

    def items(self, read: Read, theirs: Any, indices: list[int]) -> list[Item]:
        """The items before transforms. The first item of each case is read both ways."""
        items = self._reader.__getitems__(indices)
        for item in items:
            item["task"] = theirs._meta.tasks.index[int(item["task_index"])]
        rows = list(zip(indices, items, strict=True))
        # It takes two items to show in which order lerobot transforms a batch.
        way_of_reading = theirs._image_transforms is None, len(rows) == 1
        if way_of_reading not in self._compared:
            self._compare(read, theirs, rows[:2])
            self._compared.add(way_of_reading)
        for index, item in rows:
            if not self._cases(index, item) <= self._compared:
                self._compare(read, theirs, [(index, item)])
        return [self._as_lerobots(item) for item in items]

    def _cases(self, index: int, item: Item) -> set[Hashable]:
        """What could make this item differ while others agree: its files, and which ends of its windows are padded."""
        cases: set[Hashable] = {*self._reader._files_of(index)}
        for key in self._windows:
            is_padded = item[f"{key}_is_pad"].tolist()
            cases.add((key, is_padded[0], is_padded[-1]))
        return cases

    def _compare(self, read: Read, theirs: Any, rows: list[tuple[int, Item]]) -> None:
        expected = lerobots_items(read, theirs, [index for index, _ in rows])
        for (index, item), their_item in zip(rows, expected, strict=True):
            if key := difference(item, their_item):
                raise ValueError(f"dltui's {key} differs from lerobot's in row {index}")
            self._compared |= self._cases(index, item)
            self._keys = list(their_item)
            self._memory_orders = memory_orders(their_item)
        # To reorder frames afterwards would cost more than to decode them.
        self._reader._decode_channels_last(
            {key for key, order in self._memory_orders.items() if order in _CHANNELS_LAST}
        )

    def _as_lerobots(self, item: Item) -> Item:
        for key, order in self._memory_orders.items():
            item[key] = in_memory_order(item[key], order)
        return {key: item[key] for key in self._keys}
