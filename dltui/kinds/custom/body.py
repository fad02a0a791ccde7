"""A user's Dataset, DataLoader, iterable, or a factory of one."""

from __future__ import annotations

from collections.abc import Mapping

from dltui.guard.scripts import Interruption
from dltui.kinds.custom.importing import find_target, leading_libraries, may_need_torch
from dltui.workloads import Context, UsageError, Workload, adopt


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    if may_need_torch(source):
        return ["torch.utils.data", *leading_libraries(source)]
    return leading_libraries(source)


def build(context: Context) -> Workload:
    # This is for a function that trains when it is called, and for a package that trains when it is imported.
    interruption = Interruption()
    with interruption.before_training():
        workload = adopt(find_target(context.source, afresh=context.cache is None, warn=context.warn), context)
    if interruption.place:
        raise UsageError(
            f"this source began to train at {interruption.place}, and was stopped; name its loader instead"
        )
    return workload
