"""Depth cameras, whose videos hold 12-bit levels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

UNITS = ("mm", "m")
_LEVELS = 4096


def _info(feature: dict[str, Any]) -> dict[str, Any]:
    info = feature.get("info") or feature.get("video_info")
    if not isinstance(info, dict):
        return {}
    return info


def is_depth(feature: dict[str, Any]) -> bool:
    return bool(_info(feature).get("is_depth_map") or _info(feature).get("video.is_depth_map"))


def to_unit(values: Any, feature: dict[str, Any], unit: str) -> Any:
    """From the unit in which they were stored, if the feature says which."""
    if _info(feature).get("depth_unit", unit) in (unit, None):
        return values
    if unit == "mm":
        return values * 1000
    return values / 1000


def depth_table(feature: dict[str, Any], unit: str) -> Any:
    """Metres or whole millimetres for each level. float32 throughout, so that halves round as lerobot's do."""
    info = _info(feature)
    near = info.get("video.depth_min", 0.01)
    far = info.get("video.depth_max", 10.0)
    shift = info.get("video.shift", 3.5)
    logarithmic = info.get("video.use_log", True)
    low, high = near, far
    if logarithmic:
        low, high = math.log(near + shift), math.log(far + shift)
    scaled = np.arange(_LEVELS, dtype=np.float32) * np.float32((high - low) / (_LEVELS - 1)) + np.float32(low)
    if logarithmic:
        scaled = np.exp(scaled) - np.float32(shift)
    metres = np.clip(scaled, near, far)
    if unit == "m":
        return metres
    return np.rint(metres * np.float32(1000)).clip(0, 65535)
