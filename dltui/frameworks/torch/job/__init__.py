"""Finding and naming the DataLoaders of a user's job.

Validation batches that come before the training, as in Lightning's sanity check, are listed after it. Of a WebLoader
that makes new batches, the DataLoader inside is timed. If accelerate loads on the first rank for all, the other ranks
show how long they wait for the first.
"""
