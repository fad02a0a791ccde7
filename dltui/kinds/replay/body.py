"""One operation on a real TensorDict replay buffer, again and again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from dltui.workloads import Context, UsageError, Workload

_VECTOR = 5
_LIST_RECORD_OVERHEAD = 2500  # two TensorDicts and three tensors
_PRIORITY_BYTES = 32
_FILL_BYTES = 16 << 20


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return ["torchrl.data"]


def records(count: int, image_size: int) -> Any:
    from tensordict import TensorDict

    image = torch.randint(256, (count, 3, image_size, image_size), dtype=torch.uint8)
    return TensorDict({"vector": torch.randn(count, _VECTOR), "nested": {"image": image}}, [count])


def make_buffer(knobs: Mapping[str, Any], scratch: Path) -> Any:
    try:
        from torchrl import data
    except ImportError:
        raise UsageError("replay buffers need TorchRL: pip install torchrl") from None
    size = knobs["buffer_size"]
    storage = {
        "list": lambda: data.ListStorage(size),
        "tensor": lambda: data.LazyTensorStorage(size),
        "memmap": lambda: data.LazyMemmapStorage(size, scratch_dir=scratch, existsok=True),
    }[knobs["storage"]]()
    sampler = {
        "random": data.RandomSampler,
        "without_replacement": data.SamplerWithoutReplacement,
        "prioritized": lambda: _prioritized(data, size),
    }[knobs["sampler"]]()
    return data.TensorDictReplayBuffer(
        storage=storage, sampler=sampler, batch_size=knobs["batch_size"], prefetch=knobs["threads"] or None
    )


def _prioritized(data: Any, size: int) -> Any:
    try:
        import torchrl._torchrl  # noqa: F401
    except (ImportError, OSError) as error:
        reason = f"TorchRL's compiled extension, which does not load on torch {torch.__version__}"
        raise RuntimeError(f"prioritized sampling needs {reason} ({error})") from None
    return data.PrioritizedSampler(size, alpha=0.7, beta=0.5)


def _check_room(context: Context, record_bytes: int) -> None:
    knobs = context.knobs
    size = knobs["buffer_size"]
    memory = knobs["batch_size"] * (2 + knobs["threads"]) * record_bytes  # These batches are in flight.
    disk = 0
    if knobs["storage"] == "memmap":
        disk = size * record_bytes
    else:
        memory += size * record_bytes
    if knobs["storage"] == "list":
        memory += size * _LIST_RECORD_OVERHEAD
    if knobs["sampler"] != "random":
        memory += size * _PRIORITY_BYTES
    context.require_room(
        f"{size:,} records of {record_bytes:,} bytes",
        "lower buffer_size or image_size",
        memory=memory,
        disk=disk,
    )


def _repeated(call: Callable[[], Any]) -> Iterator[Any]:
    while True:
        yield call()


def build(context: Context) -> Workload:
    knobs = context.knobs
    size = knobs["buffer_size"]
    batch = knobs["batch_size"]
    image_size = knobs["image_size"]
    record_bytes = 4 * _VECTOR + 3 * image_size**2
    if batch > size and (knobs["op"] == "extend" or knobs["sampler"] == "without_replacement"):
        raise UsageError(f"a batch of {batch:,} does not fit a buffer of {size:,}")
    _check_room(context, record_bytes)
    buffer = make_buffer(knobs, context.scratch)
    detail = f"{type(buffer.storage).__name__}, {type(buffer.sampler).__name__}"
    if knobs["op"] == "extend":
        fresh = records(batch, image_size)

        def reset() -> None:
            if len(buffer) + batch > size:
                buffer.empty()

        # The first extend allocates; as warm-up, it is reported as the time to first sample.
        return Workload(_repeated(lambda: buffer.extend(fresh)), detail, lambda _: batch, between_calls=reset, warmup=3)
    while (left := size - len(buffer)) > 0:
        context.progress(f"Filling the buffer: {len(buffer):,} of {size:,}")
        buffer.extend(records(min(left, max(1, _FILL_BYTES // record_bytes)), image_size))
    call = buffer.sample if knobs["op"] == "sample" else lambda: next(iter(buffer))
    return Workload(_repeated(call), detail, len, warmup=3 + knobs["threads"])
