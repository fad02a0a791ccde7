"""Changing a running DataLoader.

The job's own iterator stays in charge. It reads its own sampler when it would have, and dltui only supplies batches for
the indices that it draws. Every decision is made in the job's thread.

1. A request waits for the job's next call: `change`, `settings`, `epoch_start`.
2. Two calls are watched, and *copies* of the job load those batches again: `examiner`, `attempt`, `judging`.
3. A *feed* takes the place of the iterator's fetcher or index queues: `in_process_feed`, `workers_feed`.
4. A *scout* reads a copy of the sampler ahead, and a *crew* of workers loads what it foresees: `lookahead`, `crew`.
5. Each worker holds each batch to the verdict, and the job holds its dataset to a snapshot: `crew_worker`, `snapshot`.
6. Any `Obstacle` makes the feed hand the indices back: `feed`, `resting`.

A copy is a fork, whatever start method the job uses, so it runs the code that the job has loaded. One fork that agrees
with the job proves little, since it has the same hazards. That is why the copies differ in order, worker and seed.
"""
