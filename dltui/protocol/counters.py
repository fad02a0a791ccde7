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
    "fetch.read",  # bytes that the fetching thread read with system calls, in the fetches whose stages are timed
    "fetch.read_batches",  # how many fetches that stands for
    # What those fetches read, and how many of them that stands for.
    "storage.batches",
    "storage.file_bytes",
    "storage.file_reads",  # the samples of the fetches that read files
    "storage.received",  # bytes, over TCP
    "storage.requests",
    "storage.timed_requests",
    "storage.request_wall",  # from each of those to the last byte of its answer
    "storage.looks",  # at a fetch that waits for long
    "storage.unanswered",  # those at which a request had yet to get its first byte
    # The samples that waited for long, compared in windows over all workers.
    "reads.windows",
    "reads.in_turn",  # the windows in which a read's end followed from that of the one before it
    "reads.side_by_side",  # those in which it followed from its own start
    "reads.compared",
    "reads.close",  # those that ended much sooner after another than is usual
    # Their sums of products, about each window's means. Sizes are in kB, and waits in ms.
    "reads.size_size",
    "reads.size_wait",
    "reads.earlier_size_wait",  # with the size of the read that ended just before
    "reads.wait_wait",
    # The same as `fetch` for the consumer's calls, where the loader is no DataLoader.
    "call.batches",
    "call.wall",
    "call.cpu",
    "call.own_cpu",
    "call.delay",
    "call.disk",
    # Only in sessions of the first release, which has no `call` counters: the consumer's thread, also between calls.
    "consumer.own_cpu",
    "consumer.delay",
    # The same for a job's steps, which are what lies between two calls. Only their ratios are meaningful.
    "step.batches",
    "step.wall",
    "step.cpu",
    "step.own_cpu",
    "step.delay",
    "step.disk",
    "step.away",  # the part of all steps that went to the process's other loaders, such as a validation's
    "step.paused",  # the part of all steps that went to pauses, such as for a checkpoint
    "step.pauses",  # how many those were
    # Looks at a consumer that may only hand its batches on: as another thread than the main one, or as a subprocess.
    "aside.thread_looks",
    "aside.process_looks",
    "aside.held",  # those at which it waited for another thread or process, between two calls
    "aside.learns",  # those at which it was in a backward pass or an optimiser
    "aside.main_waits",  # the same two for the main thread
    "aside.main_learns",
    # The time between epochs, which is no part of a loader's own, and the part of it that went to other loaders.
    "gap.wall",
    "gap.away",
    "epoch.ending",  # waiting for epochs to end, and for their workers to stop
    "worker.inits",  # calls of the user's `worker_init_fn`
    "worker.init_wall",  # and their time, summed over the workers
    "epoch.left_early",  # how many epochs the job dropped before their end
    # Batches that a job took and let go of unused, its time in waiting for them, and the steps that it did make.
    "discarded.batches",
    "discarded.wall",
    "discarded.steps",
    # A DataLoader's sampler, which runs in the consumer: the first draw of each epoch, and all others.
    "sampler.starts",
    "sampler.wall",
    # Python's garbage collector: in workers or in the consumer's calls, and in its steps.
    "gc.loading",
    "gc.step",
    # How often the workers were counted, and the sum of those that still had data.
    "workers.readings",
    "workers.active",
    # For the calls that `--gpu-events` timed: how long they took, and for how much of that the GPU had nothing to do.
    "gpu.wait",
    "gpu.idle",
    # The steps whose copies to the GPU it timed: the GPU's time in them, their bytes, and those that were pinned.
    "copy.steps",
    "copy.wall",
    "copy.bytes",
    "copy.pinned",
    # The few batches whose contents are looked at.
    "contents.batches",
    "contents.tensors",
    "contents.bytes",
    "contents.float_image_bytes",
    "contents.on_gpu",  # those that hold a tensor on a GPU
    # The batches that the consumer has weighed as they arrived: their samples and bytes.
    "weighed.samples",
    "weighed.bytes",
    # Once the job has started CUDA: the bytes of their tensors on the host, and the pinned ones among those.
    "weighed.beside_cuda",
    "weighed.pinned",
    # Of those that hold tokens: their samples, and their tokens without padding.
    "weighed.token_samples",
    "weighed.tokens",
    # Their padding. Only the ratios of these are meaningful.
    "tokens.slots",
    "tokens.real",
    "tokens.needed",  # the slots, had each batch been padded only to its longest row
    "tokens.beside_images",  # the slots of captions and boxes
    "weighed.slots",  # only in sessions of earlier releases: `weighed.tokens` with their padding
    # The threads of a pipeline's stages.
    "pipeline.own_cpu",
    "pipeline.background_cpu",  # that part of it which is not the consumer's
    "pipeline.delay",
    "pipeline.stacks",  # Stack samples of the threads in its stages.
    "pipeline.in_python",  # Those that stood between two operations, and so were made to give up the GIL.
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
    # What /proc shows of a rank. The `batches` events add up to the first two.
    "seen.batches",
    "seen.ns",
    "seen.watched",  # all of the time
    "seen.starts",  # how often workers were started
    "seen.starting",  # the time from then to their first batch
    "seen.looks",  # how often the workers were looked at
    "seen.unused",  # the looks at which the job took no batches from these workers, so that they told nothing of it
    "seen.behind",  # the looks at which some worker had yet to begin a batch that it had been asked for
    "seen.idle_looks",  # those at which it showed whether workers were idle
    "seen.idle",  # the sum of the shares of them that were
    "seen.unread",  # those at which batches lay waiting for the pin thread
    "seen.unpinned",  # those at which it showed what the consumer did, as no pin thread stood in between
    "seen.waiting",  # of these, where it waited for a batch
    "seen.ready",  # of these, where a batch lay ready
    # py-spy's stacks of the consumer: all, those within a loader, and those of these that load.
    "spied.stacks",
    "spied.waiting",
    "spied.loading",
    # The LeRobot reader.
    "batches",
    "episodes",  # the different ones in each batch
    "frames_decoded",
    "frames_delivered",
    "bytes_fetched",
]
Counts = dict[CounterName, float]
