"""A dataset's stored statistics against its rows: what would normalising with them give?"""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from dltui.datasets.errors import DatasetError, LfsPointer, MissingFile
from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.lerobot.check_rows import Fault, is_normalised
from dltui.datasets.lerobot.depth import is_depth
from dltui.datasets.lerobot.footage import Footage
from dltui.datasets.lerobot.problems import DueToPointer, Problem
from dltui.datasets.lerobot.rows import Columns, Rows
from dltui.datasets.lerobot.statistics import Moments, pooled_statistics
from dltui.datasets.video.clips import Clip, ClipReader

_STALE = 0.05
"""As a share of a value's spread."""
_WRONG = 5
"""Normalised values are wrong if they are moved by this much, or stretched or shrunk by this factor."""
_ROUNDING = 1e-3
"""As a share of a value's size: lerobot has summed squares in float32."""
_EPSILON = 1e-8
"""lerobot adds this to each std."""
_FLAT_PICTURES = 0.05
"""A camera's std below this is compared with some of its frames."""
_SAMPLED_FRAMES = 4
_NEEDED = ("mean", "std", "min", "max")


@dataclass(frozen=True)
class _Seen:
    moments: Moments
    low: Any
    high: Any

    @classmethod
    def of(cls, values: Any) -> _Seen:
        return cls(Moments(len(values), values.mean(0), values.var(0)), values.min(0), values.max(0))

    def joined(self, other: _Seen | None) -> _Seen:
        if other is None or other.low.shape != self.low.shape:
            return self
        return _Seen(self.moments.joined(other.moments), np.fmin(self.low, other.low), np.fmax(self.high, other.high))


def _places(found: Any) -> str:
    return ", ".join(map(str, np.flatnonzero(found)[:8]))


class StatisticsCheck:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._seen: dict[tuple[str, tuple[int, ...]], _Seen] = {}
        """By feature and shape. lerobot keeps a matrix's statistics by its last axis, and other tools by element."""

    def add(self, columns: Columns) -> None:
        for key, column in columns.items():
            if not is_normalised(key) or column.dtype.kind not in "fi":
                continue
            for shape in {column.shape[1:] or (1,), column.shape[1:][-1:] or (1,)}:
                values = column.reshape(-1, int(np.prod(shape))).astype(float)
                if len(values := values[np.isfinite(values).all(axis=1)]):
                    self._seen[key, shape] = _Seen.of(values).joined(self._seen.get((key, shape)))

    def problems(self, is_whole: bool) -> Iterator[Problem]:
        """Of a dataset that is not whole, the rows cannot show that the statistics are stale."""
        try:
            path, parts = self._catalog.metadata.statistics()
            stored = pooled_statistics(parts)
        except MissingFile as error:
            yield Problem("no_statistics", f"{error}.")
            return
        except LfsPointer as error:
            yield DueToPointer("bad_statistics", f"{error}.")
            return
        except DatasetError as error:
            yield Problem("bad_statistics", f"The statistics cannot be used: {error}.")
            return
        for key, feature in self._catalog.features.items():
            if feature.get("dtype") in ("video", "image"):
                for kind, message in self._faults_of_camera(key, stored.get(key)):
                    yield Problem(kind, message, path, fix=_fix_for_camera(kind, feature))
            elif key == "action" and _has_relative_actions(stored):
                for kind, message in self._faults_of_numbers(key, stored[key], is_whole=False):
                    yield Problem(kind, message, path)
                message = "The statistics of action count more rows than the state's, as those of relative actions do."
                yield Problem("relative_statistics", message, path)
            elif any(key == seen for seen, _ in self._seen):
                for kind, message in self._faults_of_numbers(key, stored.get(key), is_whole):
                    yield Problem(kind, message, path)

    def _faults_of_camera(self, key: str, stored: dict[str, Any] | None) -> Iterator[Fault]:
        """By default lerobot-train puts ImageNet's mean and std in place of a colour camera's own."""
        is_colour = not is_depth(self._catalog.features[key])
        kind = "camera_statistics" if is_colour else "bad_statistics"
        if not stored:
            effect = "lerobot 0.6 stops with a KeyError" if is_colour else "it would not be normalised"
            if self._catalog.packed or not is_colour:
                yield "no_statistics", f"There are no statistics of {key}, so {effect}."
        elif not {"mean", "std"} <= stored.keys():
            yield kind, f"The statistics of {key} lack a mean or a std."
        elif not (np.isfinite(stored["mean"]).all() and np.isfinite(stored["std"]).all()):
            yield kind, f"The statistics of {key} hold NaN or infinity."
        elif not (stored["std"] > 0).all():
            yield kind, f"The std of {key} is not above 0."
        elif is_colour and (stored["mean"] > 1).any():
            yield kind, f"The mean of {key} is above 1, and its pictures run from 0 to 1."
        elif is_colour and (said := stored["std"].max(initial=0)) < _FLAT_PICTURES:
            measured = self._deviation_of_pictures(key)
            if measured > _WRONG * said:
                yield kind, f"The std of {key} is said to be {said:.2g}, and some of its pictures have {measured:.2g}."

    def _deviation_of_pictures(self, key: str) -> float:
        """That of the most varied channel. It is 0 where no picture can be decoded."""
        try:
            pictures = self._some_frames(key) if key in self._catalog.cameras else self._first_image(key)
        except (DatasetError, OSError, Image.DecompressionBombError):
            return 0
        return float(pictures.std(axis=(0, 2, 3)).max())

    def _some_frames(self, key: str) -> Any:
        video = Footage(self._catalog).video(self._catalog.episodes[0].videos[key][0])
        keyframes = np.unique(video.start_of[np.linspace(0, len(video) - 1, _SAMPLED_FRAMES, dtype=int)])
        clip = Clip(key, video, video.frame_of[keyframes].clip(0).tolist())
        return ClipReader(1, {}).read([clip], np.float32)[0]

    def _first_image(self, key: str) -> Any:
        with Image.open(io.BytesIO(Rows(self._catalog).image(self._catalog.episodes[0], key, 0))) as image:
            return np.asarray(image.convert("RGB")).transpose(2, 0, 1)[None] / 255

    def _faults_of_numbers(self, key: str, stored: dict[str, Any] | None, is_whole: bool) -> Iterator[Fault]:
        if not stored:
            yield "no_statistics", f"There are no statistics of {key}, so it would not be normalised."
            return
        if absent := [name for name in _NEEDED if name not in stored]:
            yield "no_statistics", f"The statistics of {key} lack {' and '.join(absent)}."
            return
        if not all(np.isfinite(values).all() for values in stored.values()):
            yield "bad_statistics", f"The statistics of {key} hold NaN or infinity."
            return
        shapes = {_without_leading_ones(stored[name].shape) for name in _NEEDED}
        fitting = [
            seen for (of, shape), seen in self._seen.items() if (of, {_without_leading_ones(shape)}) == (key, shapes)
        ]
        if not fitting:
            yield "bad_statistics", f"The statistics of {key} have another shape than its values."
            return
        mean, std, low, high = (stored[name].ravel().astype(np.float32).astype(float) for name in _NEEDED)
        seen = fitting[0]
        deviation = np.sqrt(seen.moments.variance)
        if (flat := (std == 0) & (deviation > _ROUNDING * np.abs(mean) + _EPSILON)).any():
            yield "bad_statistics", f"The std of {key} is 0 at {_places(flat)}, but it varies."
        elif is_whole:
            by_mean = _compared(f"mean or std of {key}", mean, std, seen.moments.mean, deviation)
            by_ends = _compared(f"min or max of {key}", *_middle(low, high), *_middle(seen.low, seen.high))
            if faults := [*by_mean, *by_ends]:
                yield min(faults, key=lambda fault: fault[0] != "bad_statistics")
            elif (std == 0).any():
                yield "constant", f"{key} never changes at {_places(std == 0)}, so its std is 0."


def _has_relative_actions(stored: dict[str, dict[str, Any]]) -> bool:
    """lerobot computes those over every chunk of actions, so each row counts many times."""
    actions, states = (np.sum(stored.get(key, {}).get("count", 0)) for key in ("action", "observation.state"))
    return bool(0 < states < actions)


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while shape[:1] == (1,):
        shape = shape[1:]
    return shape


def _middle(low: Any, high: Any) -> tuple[Any, Any]:
    """The middle of a range, and how far it reaches to each side."""
    return (low + high) / 2, (high - low) / 2


def _compared(what: str, centre: Any, spread: Any, true_centre: Any, true_spread: Any) -> Iterator[Fault]:
    rounding = _ROUNDING * np.abs(true_centre) + _EPSILON
    varies = true_spread > rounding
    moved = np.abs(centre - true_centre)
    divisor = spread + _EPSILON
    too_large = np.maximum(moved, true_spread) > _WRONG * divisor
    too_small = varies & (divisor > _WRONG * true_spread)
    # A value that never changes may be given any spread.
    off = np.maximum(moved, np.where(varies, np.abs(spread - true_spread), 0))
    if (wrong := too_large | too_small).any():
        yield "bad_statistics", f"The {what} at {_places(wrong)} is far from its rows', so it is normalised wrongly."
    elif (stale := off > _STALE * true_spread + rounding).any():
        yield "stale_statistics", f"The {what} at {_places(stale)} is not its rows'."


def _fix_for_camera(kind: str, feature: dict[str, Any]) -> str | None:
    if kind == "camera_statistics":
        return None
    if is_depth(feature):
        return "In a copy, give it the mean and std of its depths, or fetch the original statistics."
    return "In a copy, give it an entry in meta/stats.json. lerobot-train puts ImageNet's mean and std in it."
