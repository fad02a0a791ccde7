"""The knobs of a DataLoader."""

from __future__ import annotations

import multiprocessing
from collections.abc import Mapping
from dataclasses import replace

from dltui.model.knobs import Knob, parse_settings
from dltui.protocol.events import Value

MAX_WORKERS = 256
COUNT_STEPS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_START_METHODS = tuple(multiprocessing.get_all_start_methods())

LOADER_KNOBS = (
    Knob(
        "workers",
        2,
        "Processes that load batches; 0 loads in the consumer.",
        low=0,
        high=MAX_WORKERS,
        steps=COUNT_STEPS,
    ),
    Knob("batch_size", 32, "Samples in a batch.", low=1, high=2**20, steps=tuple(2**power for power in range(15))),
    Knob("prefetch", 2, "The buffer: batches that each worker loads ahead.", low=1, high=256, steps=COUNT_STEPS),
    Knob("shuffle", True, "Draw samples in random order."),
    Knob("persistent", True, "Keep workers alive from one epoch to the next."),
    Knob("pin_memory", False, "Copy batches to page-locked memory, for faster copies to a GPU."),
    Knob("in_order", True, "Hold finished batches until the earlier ones have arrived."),
    Knob("start_method", _START_METHODS[0], "How workers are started.", choices=_START_METHODS),
    Knob("device", "cpu", "cuda adds the copy to the GPU to each call.", choices=("cpu", "cuda")),
)

LIVE_KNOBS = tuple(knob for knob in LOADER_KNOBS if knob.name in ("workers", "prefetch", "persistent"))
"""Those that can change in a running job."""


def live_knobs(settings: Mapping[str, object]) -> list[Knob]:
    """Those of a job's loader. Without workers, only their number means anything."""
    names = settings.keys() if settings.get("workers") else settings.keys() & {"workers"}
    return [knob for knob in LIVE_KNOBS if knob.name in names]


def loader_knobs(**defaults: Value) -> tuple[Knob, ...]:
    """The knobs that `load` reads, such as `workers`. Keywords give them other first values."""
    parse_settings(LOADER_KNOBS, defaults)
    return tuple(replace(knob, default=defaults.get(knob.name, knob.default)) for knob in LOADER_KNOBS)
