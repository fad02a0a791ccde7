"""The length and the order of a loader that has no indices, which only its batches show."""

from __future__ import annotations

from dltui.analysis.verifying import fields
from dltui.analysis.verifying.fields import Difference, length_difference, names_that_differ, order_difference
from dltui.analysis.verifying.orders import batch_size_difference, count_difference
from dltui.analysis.verifying.verdict import Verdict
from dltui.protocol.baselines import Examination


def varying_by_epoch(examined: Examination) -> set[str]:
    return names_that_differ(*examined["epochs"])


def _other_length(before: Examination, after: Examination, number: int) -> Difference | None:
    old, new = before["epochs"][number], after["epochs"][number]
    if old["sizes"] and new["sizes"] and max(old["sizes"]) != max(new["sizes"]) and names_that_differ(old, new):
        is_regular = all(len(set(each["sizes"][:2])) == 1 for each in (old, new))
        if is_regular:
            return batch_size_difference(old["sizes"][0], new["sizes"][0])
    was, now = sum(old["sizes"]), sum(new["sizes"])
    if old["is_whole"] and not new["is_whole"]:
        return length_difference(f"an epoch had {was:,} samples and has {now:,} or more")
    if new["is_whole"] and not old["is_whole"]:
        return length_difference(f"an epoch had {was:,} samples or more and has {now:,}")
    if old["is_whole"]:
        return count_difference("an epoch had {} samples", was, now)
    return count_difference("an epoch had {} batches", before["batches_in_epoch"], after["batches_in_epoch"])


def difference_in_length(before: Examination, after: Examination, number: int) -> Difference | None:
    """Of one epoch, or of its batches."""
    old, new = before["epochs"][number], after["epochs"][number]
    found = _other_length(before, after, number)
    if found and fields.repeat_more(old, new):
        return found._replace(detail=f"{found.detail}, of which {new['repeats']:,} repeat others")
    return found


def judge_other_order(
    verdict: Verdict, before: Examination, after: Examination, number: int, change: str | None
) -> None:
    """For an epoch that holds the same samples in other batches. `change` is that of the workers, in words."""
    old, new = before["epochs"][number], after["epochs"][number]
    was_shuffled, is_shuffled = (bool(varying_by_epoch(each)) for each in (before, after))
    if change and was_shuffled and is_shuffled:
        verdict.notes[:] = [f"With {change}, a real run gets another shuffle of the same samples."]
        if unsplit := names_that_differ(old, new) & {*old["unsplit"], *new["unsplit"]}:
            verdict.doubts.append(
                f"Field {min(unsplit)} belongs to a whole batch, and with {change} the batches hold other samples. "
                "Verify the rest of the edit with the workers as they were."
            )
        return
    detail = "the same samples in another order"
    if was_shuffled and not is_shuffled:
        detail = "each epoch had a new order, and now the second repeats the first"
    verdict.add(order_difference(detail), where="in the second epoch" if number else "")
