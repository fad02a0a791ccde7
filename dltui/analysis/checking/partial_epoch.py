"""An epoch of all ranks together leaves out part of the dataset, and nothing shows that this is meant."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from operator import or_

from dltui.analysis.checking.problem import ERROR, WARNING, Outcome, Problem, error_if
from dltui.analysis.checking.shares import Epoch, IndexSet, Share, StreamLength, lowest
from dltui.model.text import sentence
from dltui.model.units import percent

_NEARLY_ALL = 0.9
_AT_MOST_A_SHARD = 0.75


def _union(packed: Iterable[str | None]) -> int:
    return reduce(or_, (IndexSet.unpack(each) for each in packed if each), 0)


def _cause(epochs: list[Epoch], missing: int) -> Problem | None:
    """Its message is the evidence. A subset that is drawn anew for each epoch has none."""
    first, ranks = epochs[0], len(epochs)
    given = sum(each.total for each in epochs)
    slack = ranks * first.widest_batch
    if ranks > 1 and first.total + first.widest_batch < _AT_MOST_A_SHARD * first.sampled:
        evidence = f"The sampler gives each rank {first.sampled:,} indices, and the rank gets {first.total:,}"
        return Problem(
            ERROR, f"{evidence}: the data is sharded twice.", "Shard once: drop the sampler, or the wrapper's split."
        )
    if first.shards and first.shards > ranks:
        evidence = f"The sampler splits it into {first.shards} shards, but {ranks} of them are read."
        return Problem(WARNING, evidence, "Give the sampler the real number of ranks.")
    repeats_within_a_rank = any(IndexSet.unpack(each.given).bit_count() < each.total for each in epochs)
    if ranks > 1 and first.shards == ranks and given + slack >= first.size and not repeats_within_a_rank:
        evidence = "The ranks' shards overlap, so other samples come more than once."
        return Problem(ERROR, evidence, "Give each rank's sampler its own rank, and all of them the same seed.")
    if first.is_listed or any(each.ever_given is None for each in epochs):
        return None
    never = missing & ~_union(each.ever_given for each in epochs)
    if never.bit_count() > slack + (1 - _NEARLY_ALL) * first.size:
        evidence = f"Later epochs leave out {never.bit_count():,} of the same samples, and no other loader takes them."
        fix = "Give the sampler an index or a weight for each sample, and keep groups that are smaller than a batch."
        # A whole epoch's worth of draws from a few samples is no chosen part.
        is_certain = given >= _NEARLY_ALL * first.size and never.bit_count() >= _NEARLY_ALL * first.size
        return Problem(error_if(is_certain), evidence, fix, first.sampled_at, sample=lowest(never))
    return None


def _of_a_stream(length: StreamLength) -> Outcome:
    """Collating may drop or pack samples, so only a loss by the number of workers is a problem."""
    basis = f"{length.workers} workers give {length.delivered:,} samples, and the stream alone {length.alone:,}"
    if not _NEARLY_ALL <= length.delivered * length.workers / max(length.alone, 1) <= 1 / _NEARLY_ALL:
        return Outcome(basis)
    fix = "Shard by worker once, and let each worker's part hold other samples."
    return Outcome(basis, [Problem(WARNING, f"In an epoch, {basis}.", fix)])


def _of_own_datasets(epoch: Epoch) -> Outcome:
    basis = f"each rank has a dataset of its own, and the first loads {epoch.total:,} of its {epoch.size:,} samples"
    if (epoch.shards or 1) == 1:
        return Outcome(basis)
    message = f"{sentence(basis)} Its sampler leaves the rest to ranks that have other data."
    return Outcome(
        basis, [Problem(WARNING, message, "Give all ranks one dataset, split by one seed, or drop the sampler.")]
    )


def check(shares: list[Share], world_size: int) -> Outcome:
    if shares[0].stream_length:
        return _of_a_stream(shares[0].stream_length)
    epochs = [share.epoch for share in shares if share.epoch]
    if len(epochs) < len(shares):
        return Outcome.unchecked(next(share.why_no_epoch for share in shares if not share.epoch))
    if len(shares) < world_size:
        return Outcome.unchecked(f"only {len(shares)} of {world_size} ranks came to the loader here")
    size = epochs[0].size
    if any((each.size, each.stored_at) != (size, epochs[0].stored_at) for each in epochs):
        return _of_own_datasets(epochs[0])
    given = _union(each.given for each in epochs)
    basis = f"an epoch holds {given.bit_count():,} of {size:,} indices"
    everything = (1 << size) - 1
    missing = everything & ~given & ~_union(each.set_aside for each in epochs)
    slack = len(epochs) * epochs[0].widest_batch
    if missing.bit_count() <= max(slack, (1 - _NEARLY_ALL) * size) or not (cause := _cause(epochs, missing)):
        return Outcome(basis)
    covered = f"An epoch covers {given.bit_count():,} of {size:,} samples ({percent(given.bit_count() / size)})."
    sample = lowest(missing) if cause.sample is None else cause.sample
    return Outcome(basis, [cause._replace(message=f"{covered} {cause.message}", sample=sample)])
