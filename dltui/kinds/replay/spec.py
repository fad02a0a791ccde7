"""TorchRL's replay buffers."""

from __future__ import annotations

from dltui.kinds.knob_steps import COUNT_STEPS, IMAGE_SIZES
from dltui.workloads import Kind, Knob

MATRIX = {
    "op": ("sample", "iterate", "extend"),
    "storage": ("list", "tensor", "memmap"),
    "sampler": ("random", "without_replacement", "prioritized"),
}
_SIZES = tuple(digit * 10**power for power in range(2, 9) for digit in (1, 3))

KIND = Kind(
    name="replay",
    body="dltui.kinds.replay.body",
    claims=lambda source: source == "replay",
    knobs=(
        Knob("storage", "tensor", "Where the records are kept.", choices=MATRIX["storage"]),
        Knob("sampler", "random", "How they are drawn.", choices=MATRIX["sampler"]),
        Knob("op", "sample", "What a call is; iterate is a fresh iterator's first batch.", choices=MATRIX["op"]),
        Knob("buffer_size", 10_000, "Records in the buffer.", low=1, high=10**12, steps=_SIZES),
        Knob("batch_size", 256, "Records in a call.", low=1, high=2**20),
        Knob("image_size", 32, "Height and width of a record's image.", low=1, high=8192, steps=IMAGE_SIZES),
        Knob("threads", 0, "Threads that prefetch batches.", low=0, high=256, steps=COUNT_STEPS),
    ),
)
