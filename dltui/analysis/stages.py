"""A trial's stages in pipeline order, with each one's share of the work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from dltui.session.state import Trial
from dltui.session.totals import StageTotals, Totals

HARDLY_WAITS = 0.1
_MOSTLY = 0.5
_FIRST = ("fetch",)
_LAST = ("collate", "handoff", "receive", "pin", "to_device")


def _divided(amount: float, by: float) -> float | None:
    return amount / by if by else None


@dataclass(frozen=True)
class Stage:
    name: str
    totals: StageTotals
    share: float | None
    busy_threads: float | None
    """How many threads or workers were in this stage at a time, on average."""

    @property
    def mean_ns(self) -> float | None:
        return _divided(self.totals.wall_ns, self.totals.calls)

    @property
    def cpu_ns(self) -> float | None:
        if not self.totals.cpu_slices:
            return None
        return _divided(self.totals.cpu_ns, self.totals.calls)

    @property
    def p99_ns(self) -> float | None:
        if not self.totals.times.count:
            return None
        return self.totals.times.quantiles(0.99)[0]


def stages_of(trial: Trial, totals: Totals) -> list[Stage]:
    leading = list(trial.flow or _FIRST)
    leading += [name for name in trial.traits.get("stage_order", ()) if name not in (*leading, *_LAST)]

    def position(name: str) -> int:
        """The stages whose place is not known lie between the leading and the last ones."""
        if name in leading:
            return leading.index(name) - len(leading)
        if name in _LAST:
            return _LAST.index(name) + 1
        return 0

    # Where workers have no probe, only the receiving is timed, and it is not all of the work.
    has_only_the_end = "receive" in totals.stages and totals.stages.keys() <= {"receive", "pin", "to_device"}
    whole = 0 if has_only_the_end else sum(stage.wall_ns for stage in totals.stages.values())
    return [
        Stage(name, stage, _divided(stage.wall_ns, whole), _divided(stage.wall_ns, totals.ns))
        for name, stage in sorted(totals.stages.items(), key=lambda named: position(named[0]))
    ]


def bottleneck(flow: Mapping[str, int], busy: Mapping[str, float | None], wait_share: float | None) -> str | None:
    """The stage of a pipeline whose threads are the busiest, if the consumer waits for the pipeline at all."""
    loads = {name: (busy.get(name) or 0) / threads for name, threads in flow.items()}
    if not any(loads.values()) or (wait_share or 0) < HARDLY_WAITS:
        return None
    return max(loads, key=loads.__getitem__)


def are_mostly_idle(flow: Mapping[str, int], busy: Mapping[str, float | None]) -> bool:
    """Whether a pipeline's timed stages could not hold it back, even if they all ran in the same threads."""
    return sum((busy.get(name) or 0) / threads for name, threads in flow.items()) < _MOSTLY
