"""A dataset's stored statistics, joined over its episodes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dltui.datasets.errors import DatasetError

_ENDS = {"min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Any
    variance: Any

    def joined(self, other: Moments | None) -> Moments:
        if other is None or np.shape(other.mean) != np.shape(self.mean):
            return self
        share = other.count / (self.count + other.count)
        step = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * step**2
        return Moments(self.count + other.count, self.mean + share * step, variance)


def _moments(stored: dict[str, Any]) -> Moments:
    return Moments(int(np.sum(stored.get("count", 1))), stored["mean"], stored["std"] ** 2)


def _numbers(name: str, value: Any) -> Any:
    if (array := np.array(value)).dtype.kind not in "biuf":
        raise ValueError(name)
    return array.astype(int if name == "count" else float)


def _joined(own: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    both = _moments(own).joined(_moments(before))
    ends = {name: join(own[name], before[name]) for name, join in _ENDS.items() if name in own and name in before}
    return {**ends, "mean": both.mean, "std": np.sqrt(both.variance), "count": np.array([both.count])}


def pooled_statistics(parts: Iterable[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """By feature and name. Those of episodes are joined, which leaves their quantiles out."""
    pooled: dict[str, dict[str, Any]] = {}
    for key, stored in (field for part in parts for field in part.items()):
        try:
            own = {name: _numbers(name, value) for name, value in stored.items()}
            pooled[key] = _joined(own, pooled[key]) if pooled.get(key) else own
        except KeyError as error:
            raise DatasetError(f"an episode's statistics of {key} lack {error}") from None
        except (ValueError, AttributeError, ZeroDivisionError):
            raise DatasetError(f"the statistics of {key} must be numbers, in lists of one shape") from None
    return pooled
