"""Whether one rank's loader gives the same data as before.

Everything must be equal to the bit, with one exception. Each worker has a stream of random numbers of its own, so other
workers draw other ones for the same code. That is let pass only in fields that were seen to be random, and only where
something else shows that the code is the same.
"""

from __future__ import annotations

from dltui.analysis.verifying import fields, streams
from dltui.analysis.verifying.fields import Difference, differing_fields, names_that_differ, order_difference
from dltui.analysis.verifying.orders import count_difference, order_differences
from dltui.analysis.verifying.verdict import Verdict
from dltui.analysis.verifying.visits import judge_without_visits
from dltui.protocol.baselines import Examination, Reading

_MOST_INDICES_SHOWN = 32


def readings_of(examined: Examination) -> list[Reading]:
    visits = examined["visits"]
    return [*examined["epochs"], *([visits["first"], visits["reseeded"]] if visits else [])]


def unreadable_in(examined: Examination) -> list[str]:
    columns = [column for reading in readings_of(examined) for column in reading["columns"]]
    if not columns:
        return ["The loader gave nothing to compare."]
    kinds = {each["name"]: next(filter(None, each["prints"]))[0] for each in columns if not each["is_readable"]}
    return [f"Field {name} ({kind}) cannot be read, so it was not compared." for name, kind in kinds.items()]


def changed_seeds(before: Examination, after: Examination) -> list[str]:
    """Each as words, such as "numpy's seed (train.py:12)"."""
    old, new = ({seed["library"]: seed for seed in each["seeds"]} for each in (before, after))
    changed = []
    for library, seed in (old | new).items():
        if library not in old or library not in new or old[library]["digest"] != new[library]["digest"]:
            changed.append(f"{library}'s seed ({seed['line']})" if seed["line"] else f"{library}'s seed")
    return changed


def _batch_with(indices: list[int]) -> str:
    more = f" and {len(indices) - _MOST_INDICES_SHOWN} more" if len(indices) > _MOST_INDICES_SHOWN else ""
    return f"first in the batch of indices {', '.join(map(str, indices[:_MOST_INDICES_SHOWN]))}{more}"


class RankComparison:
    def __init__(self, before: Examination, after: Examination) -> None:
        self._before, self._after = before, after
        self._verdict = Verdict()
        self._seeds = changed_seeds(before, after)
        has_orders = bool(before["orders"] and after["orders"])
        self._has_orders = has_orders and not self._is_renumbered(has_orders)
        self._has_same_indices = self._has_orders or not has_orders
        self._visits = None
        if before["visits"] and after["visits"] and self._has_same_indices:
            self._visits = before["visits"], after["visits"]

    def verdict(self) -> Verdict:
        verdict = self._verdict
        verdict.doubts += dict.fromkeys([*unreadable_in(self._before), *unreadable_in(self._after)])
        is_content_same = self._compare_visits()
        for number in range(len(self._before["epochs"])):
            if self._has_orders:
                self._compare_epoch_of_indices(number)
            else:
                self._compare_stream(number)
        if self._visits is None:
            judge_without_visits(verdict, self._before, self._after, self._has_same_indices)
        if verdict.differences:
            verdict.notes = []
            if is_content_same:
                verdict.notes.append("On fixed indices with equal seeds, the batches are the same.")
            if self._seeds:
                verdict.notes.append(f"The script now sets another value for {' and '.join(self._seeds)}.")
        return verdict

    def _is_renumbered(self, has_orders: bool) -> bool:
        """Whether an index now stands for something else, as when the dataset has come to hand over whole batches."""
        before, after = self._before, self._after
        if not has_orders or before["orders"][0]["head"] == after["orders"][0]["head"]:
            return False
        old, new = before["epochs"][0], after["epochs"][0]
        is_rebatched = before["orders"][0]["batch_size"] != after["orders"][0]["batch_size"]
        return fields.are_equal(old, new) or (is_rebatched and old["sizes"][:1] == new["sizes"][:1])

    def _compare_visits(self) -> bool:
        """Returns whether they were compared and are equal."""
        if self._visits is None:
            return False
        old, new = self._visits
        for each in differing_fields(old["first"], new["first"]):
            position = fields.first_unequal_batch(old["first"], new["first"], each.field)
            self._verdict.add(each, where="" if position is None else _batch_with(old["indices"][position]))
        later = "when a sample is loaded again"
        self._verdict.add(*differing_fields(old["reseeded"], new["reseeded"]), where=later)
        self._verdict.add(*differing_fields(old["repeated"], new["repeated"]), where=later)
        return not self._verdict.differences

    def _change_of_workers(self, number: int) -> str | None:
        """In words, if it gives this epoch other random numbers."""
        before, after = self._before, self._after
        if before["workers"] != after["workers"]:
            return f"{after['workers']} workers in place of {before['workers']}"
        if number and before["keeps_workers"] != after["keeps_workers"]:
            return "persistent workers" if after["keeps_workers"] else "new workers for each epoch"
        return None

    def _stateful_fields(self) -> set[str]:
        """Those that change from visit to visit though the seeds do not."""
        return {name for each in self._visits or () for name in names_that_differ(each["first"], each["repeated"])}

    def _random_fields(self) -> set[str]:
        if self._visits is None:
            return set()
        return names_that_differ(self._visits[1]["first"], self._visits[1]["reseeded"]) - self._stateful_fields()

    def _compare_epoch_of_indices(self, number: int) -> None:
        before, after = self._before, self._after
        verdict = self._verdict
        old, new = before["epochs"][number], after["epochs"][number]
        where = "in the second epoch" if number else ""
        verdict.add(*order_differences(before, after, number), where=where)
        found = differing_fields(old, new)
        verdict.add(*(each for each in found if each.is_structural), where=where)
        if before["orders"][number]["sequence"] != after["orders"][number]["sequence"]:
            return
        verdict.add(count_difference("an epoch had {} batches", len(old["sizes"]), len(new["sizes"])), where=where)
        change = self._change_of_workers(number)
        if change and not self._seeds and self._visits is None and found:
            self._compare_by_epochs_alone(number, found, change)
        elif change and not self._seeds:
            self._let_draws_pass(number, found, self._random_fields(), change)
        else:
            verdict.add(*found, where=where or "as the loader delivers them")
        if number and change and not new["is_whole"] and (stateful := self._stateful_fields()):
            verdict.doubts.append(
                f"Field {min(stateful)} changes each time that a sample is loaded, and with {change} that adds up "
                "otherwise. `dltui check` shows the line."
            )

    def _let_draws_pass(self, number: int, found: list[Difference], random_fields: set[str], change: str) -> None:
        """The code is known to be the same, so random fields may differ, unless the draws have become poorer."""
        old, new = self._before["epochs"][number], self._after["epochs"][number]
        verdict = self._verdict
        verdict.add(
            *(each for each in found if each.field not in random_fields), where=f"in epoch {number + 1}, with {change}"
        )
        drawn = [each.field for each in found if each.field in random_fields and not each.is_structural]
        if not drawn:
            return
        if fields.repeat_more(old, new):
            verdict.add(Difference(drawn[0], "values", f"with {change}, {new['repeats']:,} samples repeat others"))
        if fields.hold_the_same_samples(*self._after["epochs"]) and not fields.hold_the_same_samples(
            *self._before["epochs"]
        ):
            verdict.add(Difference(drawn[0], "values", f"with {change}, each epoch draws the same random numbers"))
        unchecked = []
        for name in drawn:
            if name in self._after["equal_in_workers"] and name not in self._before["equal_in_workers"]:
                verdict.add(Difference(name, "values", f"with {change}, each worker draws the same random numbers"))
            look_alike = fields.look_alike(fields.columns_of(old)[name], fields.columns_of(new)[name])
            if look_alike is None:
                unchecked.append(name)
            elif not look_alike:
                verdict.doubts.append(f"With {change}, field {name} has another mean or spread in epoch {number + 1}.")
        if verdict.notes:
            return
        verdict.notes.append(
            f"With {change}, a real run draws other random numbers for field {', '.join(drawn)}. "
            "Given equal seeds, the batches are equal."
        )
        if unchecked:
            verdict.notes.append(
                f"What the workers draw for field {', '.join(unchecked)} was not checked: it has too few numbers."
            )

    def _compare_by_epochs_alone(self, number: int, found: list[Difference], change: str) -> None:
        """For a stream, or a dataset that gave no fixed indices. Those or an equal first epoch vouch for the code."""
        varying = streams.varying_by_epoch(self._before) & streams.varying_by_epoch(self._after)
        is_first_equal = fields.are_equal(self._before["epochs"][0], self._after["epochs"][0])
        if is_first_equal or self._visits:
            # A new shuffle changes every field too, so in the first epoch only the fixed indices say which are random.
            may_differ = varying if number else self._random_fields()
            self._let_draws_pass(number, found, may_differ, change)
            if not (self._has_orders or is_first_equal):
                self._doubt_the_order(change)
        elif all(each.field in varying for each in found):
            self._verdict.doubts.append(
                f"With {change} the loader draws other random numbers, and it cannot be read by index. "
                "Verify the rest of the edit with the workers as they were."
            )
        elif self._has_orders:
            self._verdict.add(*(each for each in found if each.field not in varying))
        else:
            self._verdict.add(order_difference(f"with {change}, the batches hold other samples or values"))

    def _doubt_the_order(self, change: str) -> None:
        """Fixed indices vouch for the code, but not for which samples the other workers put into a batch."""
        doubt = (
            f"With {change} the batches hold other values, though on fixed indices they are the same. "
            "The loader gives no indices, so other random numbers cannot be told from another order."
        )
        self._verdict.notes = []
        if doubt not in self._verdict.doubts:
            self._verdict.doubts.append(doubt)

    def _compare_stream(self, number: int) -> None:
        old, new = self._before["epochs"][number], self._after["epochs"][number]
        verdict = self._verdict
        where = "in the second epoch" if number else ""
        found = differing_fields(old, new)
        verdict.add(*(each for each in found if each.is_structural), where=where)
        verdict.add(streams.difference_in_length(self._before, self._after, number), where=where)
        if not found or verdict.differences:
            return
        change = None if self._seeds else self._change_of_workers(number)
        if fields.hold_the_same_samples(old, new) and old["contents"] != new["contents"]:
            streams.judge_other_order(verdict, self._before, self._after, number, change)
        elif change:
            self._compare_by_epochs_alone(number, found, change)
        else:
            verdict.add(*found, where=where)
