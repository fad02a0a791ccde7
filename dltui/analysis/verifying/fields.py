"""How the fields of two readings differ, batch by batch."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from dltui.protocol.baselines import Column, Print, Reading

Kind = Literal["field", "type", "shape", "order", "values", "length", "error"]
_LAST_BITS = 1e-6  # float32 has about seven digits.
_MANY_REPEATS = 0.25
_SHIFT_IN_DEVIATIONS, _SPREAD_FACTOR = 0.5, 1.5


def subject_of(field: str, is_of_the_loader: bool) -> str:
    return field if is_of_the_loader else f"field {field}"


class Difference(NamedTuple):
    field: str
    kind: Kind
    detail: str
    is_of_the_loader: bool = False
    """Whether `field` is `order`, `length`, `batch size`, `loading` or `ranks`. A batch's own may be named so too."""

    @property
    def subject(self) -> str:
        return subject_of(self.field, self.is_of_the_loader)

    @property
    def how(self) -> str:
        return f"{self.kind}: {self.detail}"

    @property
    def is_structural(self) -> bool:
        """Whether no other order and no other random numbers could explain it."""
        return self.kind in ("field", "type")

    def said_of(self, where: str) -> Difference:
        return self._replace(detail=f"{self.detail} ({where})")


def of_the_loader(aspect: str, kind: Kind, detail: str) -> Difference:
    return Difference(aspect, kind, detail, is_of_the_loader=True)


def order_difference(detail: str) -> Difference:
    return of_the_loader("order", "order", detail)


def length_difference(detail: str) -> Difference:
    return of_the_loader("length", "length", detail)


def columns_of(reading: Reading) -> dict[str, Column]:
    return {column["name"]: column for column in reading["columns"]}


def _shape(shape: list[int]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def _distance(before: Column, after: Column, differing: int) -> float | None:
    """The root mean square of the change in the batches that differ. Sixteen sums give it to within a third."""
    old, new = before["summary"], after["summary"]
    if not (old and new) or old["count"] != new["count"] or len(before["prints"]) != len(after["prints"]):
        return None
    count = old["count"] * differing / len(before["prints"])
    return math.dist(old["sketch"], new["sketch"]) / math.sqrt(count)


def _by_how_much(before: Column, after: Column, differing: int) -> str:
    old, new = before["summary"], after["summary"]
    distance = _distance(before, after, differing)
    if not (old and new) or distance is None:
        return ""
    if old["not_finite"] != new["not_finite"]:
        return f", with {new['not_finite']:,} NaN or infinite values where there were {old['not_finite']:,}"
    size = math.hypot(old["mean"], old["deviation"])
    if not distance:
        return ", only in the last bits"
    if distance <= _LAST_BITS * size and "float" in next(filter(None, before["prints"]))[0]:
        return f", only in the last bits: by about {distance:.1g}, in values of about {size:.2g}"
    words = f", by about {distance:.2g} in values of about {size:.2g}"
    if differing == 1:  # The root mean square hides how far a lone value has moved.
        alone = math.dist(old["sketch"], new["sketch"])
        words = (
            f", by about {alone:.2g} if one value changed or {distance:.2g} if all did, in values of about {size:.2g}"
        )
    for name, was, now in (("mean", old["mean"], new["mean"]), ("spread", old["deviation"], new["deviation"])):
        if abs(now - was) > 0.02 * size:
            words += f"; the {name} was {was:g} and is {now:g}"
    return words


def _of_column(before: Column, after: Column, are_samples_kept: bool, sizes: list[int]) -> Difference | None:
    name = before["name"]
    pairs = list(zip(before["prints"], after["prints"], strict=False))
    unequal = [(old, new, size) for (old, new), size in zip(pairs, sizes, strict=False) if not _are_equal(old, new)]
    if not unequal:
        return None
    share = f"{len(unequal):,} of {len(pairs):,} batches"
    present = [(old, new, size) for old, new, size in unequal if old and new]
    for old, new, _ in present:
        if old[0] != new[0]:
            same = ", with the same values" if _distance(before, after, len(unequal)) == 0 else ""
            return Difference(name, "type", f"was {old[0]} and is {new[0]}{same}")
    if len(present) < len(unequal):
        return Difference(name, "shape", f"only one side has it in {len(unequal) - len(present)} of the batches")
    for old, new, _ in present:
        if old[1] != new[1]:
            return Difference(name, "shape", f"was {_shape(old[1])} and is {_shape(new[1])}")
    if are_samples_kept and all(old[1][:1] == [size] for old, _, size in present):
        return Difference(name, "order", f"{share} hold the same samples in another order")
    return Difference(name, "values", f"{share} differ{_by_how_much(before, after, len(unequal))}")


def _are_equal(old: Print | None, new: Print | None) -> bool:
    """JSON gives lists for tuples."""
    return list(old or ()) == list(new or ())


def differing_fields(before: Reading, after: Reading) -> list[Difference]:
    """In the batches that both have."""
    count = min(len(before["sizes"]), len(after["sizes"]))
    old, new = (
        {name: column for name, column in columns_of(reading).items() if any(column["prints"][:count])}
        for reading in (before, after)
    )
    are_samples_kept = before["contents"][:count] == after["contents"][:count]
    found = [Difference(name, "field", "it is no longer in the batch") for name in old if name not in new]
    found += [Difference(name, "field", "it is new") for name in new if name not in old]
    changes = (_of_column(old[name], new[name], are_samples_kept, before["sizes"]) for name in old if name in new)
    return found + list(filter(None, changes))


def first_unequal_batch(before: Reading, after: Reading, name: str) -> int | None:
    """Its position, if some batches differ in this field and others do not."""
    old, new = (columns_of(reading).get(name) for reading in (before, after))
    equal = list(map(_are_equal, old["prints"], new["prints"])) if old and new else []
    return equal.index(False) if any(equal) and not all(equal) else None


def names_that_differ(before: Reading, after: Reading) -> set[str]:
    return {each.field for each in differing_fields(before, after)}


def are_equal(before: Reading, after: Reading) -> bool:
    return len(before["sizes"]) == len(after["sizes"]) and not differing_fields(before, after)


def repeat_more(before: Reading, after: Reading) -> bool:
    """Whether clearly more of the samples equal an earlier one."""
    old, new = (each["repeats"] / max(sum(each["sizes"]), 1) for each in (before, after))
    return new > old + _MANY_REPEATS


def hold_the_same_samples(before: Reading, after: Reading) -> bool:
    """In whatever order and batches."""
    return sum(before["contents"]) % 2**63 == sum(after["contents"]) % 2**63


def look_alike(before: Column, after: Column) -> bool | None:
    """Whether other random numbers alone could plausibly give both. None for texts, or too few numbers to tell."""
    old, new = before["summary"], after["summary"]
    if not (old and new):
        return None
    narrow, wide = sorted((old["deviation"], new["deviation"]))
    is_shifted = abs(old["mean"] - new["mean"]) > _SHIFT_IN_DEVIATIONS * wide
    return not is_shifted and wide <= _SPREAD_FACTOR * narrow and bool(old["not_finite"]) == bool(new["not_finite"])
