"""The amounts that probes add up. They stand under `counts` in `work` and `order` events. Times are nanoseconds."""

from __future__ import annotations

from typing import Literal

CounterName = Literal[
    # A DataLoader's fetches, summed over its workers. Where only some are timed, each stands for those in between.
    "fetch.batches",
    "fetch.wall",
    "fetch.cpu",  # of the whole process, as a fetch may hand its work to threads
    "fetch.own_cpu",  # of the fetching thread
    "fetch.delay",  # the time for which that thread was ready to run, and had no core
    "fetch.disk",  # bytes read from disk
    # The same for the consumer's calls, where the loader is no DataLoader.
    "call.batches",
    "call.wall",
    "call.cpu",
    "call.own_cpu",
    "call.delay",
    "call.disk",
    # Only in sessions of the first release, which has no `call` counters: the consumer's thread, also between calls.
    "consumer.own_cpu",
    "consumer.delay",
    # The threads of an SPDL pipeline.
    "pipeline.own_cpu",
    "pipeline.delay",
    # What workers send to the consumer.
    "handoff.batches",
    "handoff.tensors",
    "handoff.bytes",  # in shared memory
    "handoff.pickled",  # bytes through the pipe
    "handoff.descriptors",
    # Within a batch: how often the next index is higher, how often it is lower, and how many pairs there are.
    "order.ups",
    "order.downs",
    "order.steps",
    # The LeRobot reader.
    "batches",
    "episodes",  # the different ones in each batch
    "frames_decoded",
    "frames_delivered",
    "bytes_fetched",
]
Counts = dict[CounterName, float]
