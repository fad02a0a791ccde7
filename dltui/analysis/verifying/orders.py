"""How the indices of two loaders' epochs differ."""

from __future__ import annotations

from dltui.analysis.verifying.fields import Difference, length_difference, of_the_loader, order_difference
from dltui.protocol.baselines import Examination, Order

_IN_ORDER = 0.95


def batch_size_difference(was: int, now: int) -> Difference:
    return of_the_loader("batch size", "shape", f"a batch had {was:,} samples and has {now:,}")


def count_difference(what: str, was: int | None, now: int | None) -> Difference | None:
    """`what` is like "an epoch had {} batches". Nothing is said of a count that one side does not tell."""
    if was is None or now is None or was == now:
        return None
    return length_difference(f"{what.format(f'{was:,}')} and has {now:,}")


def _of_length(before: Examination, after: Examination, old: Order, new: Order) -> Difference | None:
    of_dataset = count_difference(
        "the dataset had {} samples", before["samples_in_dataset"], after["samples_in_dataset"]
    )
    if of_dataset:
        return of_dataset
    if old["batch_size"] != new["batch_size"]:
        return None
    if not (old["is_whole"] and new["is_whole"]):
        if old["is_whole"]:
            return length_difference(f"an epoch had {old['batches']:,} batches and has over twice that")
        was = before["batches_in_epoch"]
        return count_difference(
            "an epoch had {} batches", was, new["batches"] if new["is_whole"] else after["batches_in_epoch"]
        )
    found = count_difference("an epoch had {} samples", old["indices"], new["indices"])
    fewer, more = sorted((old["indices"], new["indices"]))
    if found and fewer == more - more % max(old["batch_size"], 1):
        fate = "dropped" if fewer == new["indices"] else "kept"
        return found._replace(detail=f"{found.detail}, as its last, smaller batch is now {fate}")
    return found


def _is_shuffled(order: Order) -> bool:
    return order["rising"] < _IN_ORDER and order["indices"] > 2


def _repeats_itself(examined: Examination) -> bool:
    return len({order["head"] for order in examined["orders"]}) == 1


def _change_of_shuffling(before: Examination, after: Examination, number: int) -> str | None:
    old, new = before["orders"][number], after["orders"][number]
    if _is_shuffled(old) and not _is_shuffled(new):
        return "it was shuffled, and now goes through the dataset in order"
    if _is_shuffled(new) and not _is_shuffled(old):
        return "it went through the dataset in order, and is now shuffled"
    if _repeats_itself(after) and not _repeats_itself(before):
        return "each epoch had a new order, and now the second repeats the first"
    if _repeats_itself(before) and not _repeats_itself(after):
        return "the second epoch repeated the first, and now has a new order"
    return None


def _other_order(old: Order, new: Order) -> str:
    if not (old["is_whole"] and new["is_whole"]):
        return "the sampler gives other indices"
    if old["members"] != new["members"]:
        return "an epoch draws other samples"
    if _is_shuffled(old):
        return "another shuffle of the same samples"
    return "the same samples in other batches"


def order_differences(before: Examination, after: Examination, number: int) -> list[Difference]:
    """Of one epoch."""
    old, new = before["orders"][number], after["orders"][number]
    is_same = old["sequence"] == new["sequence"]
    if is_same and old["is_whole"]:
        return []
    found = list(filter(None, [_of_length(before, after, old, new)]))
    if is_same:
        return found
    if old["batch_size"] != new["batch_size"] and (old["batches"], old["indices"]) != (new["batches"], new["indices"]):
        found.append(batch_size_difference(old["batch_size"], new["batch_size"]))
    if change := _change_of_shuffling(before, after, number):
        found.append(order_difference(change))
    return found or [order_difference(_other_order(old, new))]
