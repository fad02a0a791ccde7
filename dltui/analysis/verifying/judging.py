"""The verdict on all ranks, and checking a baseline against itself."""

from __future__ import annotations

from collections.abc import Sequence

from dltui.analysis.verifying.fields import names_that_differ, of_the_loader, subject_of
from dltui.analysis.verifying.one_rank import RankComparison, changed_seeds, unreadable_in
from dltui.analysis.verifying.verdict import Verdict
from dltui.protocol.baselines import Baseline, Examination, Flaw, Plan


def _enough_to_see_growth(count: int, is_whole: bool) -> int:
    return 2 * count + 1 if is_whole else count


def plan_of(examined: Examination) -> Plan:
    visits = examined["visits"] or examined["failed_visits"]
    return Plan(
        order_batches=[_enough_to_see_growth(each["batches"], each["is_whole"]) for each in examined["orders"]],
        epoch_batches=[_enough_to_see_growth(len(each["sizes"]), each["is_whole"]) for each in examined["epochs"]],
        indices=visits["indices"] if visits else [],
    )


def compare(before: Sequence[Examination], after: Sequence[Examination]) -> Verdict:
    if [each["rank"] for each in before] != [each["rank"] for each in after]:
        return Verdict([of_the_loader("ranks", "length", f"{len(before)} came to the loader, and now {len(after)}")])
    whole = Verdict()
    for position, (old, new) in enumerate(zip(before, after, strict=True)):
        own = RankComparison(old, new).verdict()
        whole.add(*own.differences, where=f"on rank {new['rank']}" if position else "")
        whole.doubts += [each for each in dict.fromkeys(own.doubts) if each not in whole.doubts]
        whole.notes += [each for each in own.notes if each not in whole.notes]
    return whole


def flaws_between(first: Sequence[Examination], second: Sequence[Examination]) -> list[Flaw]:
    found = compare(first, second).differences
    return [Flaw(field=each.field, is_of_the_loader=each.is_of_the_loader, how=each.how) for each in found]


def _agrees_with_itself(examined: Examination) -> bool:
    visits = examined["visits"]
    return visits is not None and not names_that_differ(visits["first"], visits["repeated"])


def sources_of_flaws(first: Sequence[Examination], second: Sequence[Examination]) -> list[str]:
    """What was seen that could make two runs differ, as sentences."""
    found: list[str] = []
    for old, new in zip(first, second, strict=False):
        found += [f"The script sets another value for {seed} in each run." for seed in changed_seeds(old, new)]
        found += [f"The loading {words}." for words in new["unseeded"]]
        found += [f"The script {words}." for words in new["unseeded_before"]]
    if not found and all(map(_agrees_with_itself, second)):
        return [
            "Within one process, a sample is the same each time. Look at how the dataset is built, or at its workers."
        ]
    return list(dict.fromkeys(found)) or ["The source of that was not found."]


def _subject(flaw: Flaw) -> str:
    return subject_of(flaw["field"], flaw["is_of_the_loader"])


def _doubts_of_flaws(baseline: Baseline) -> list[str]:
    if not baseline["flaws"]:
        return []
    flaw = baseline["flaws"][0]
    return [f"Two runs of the baseline differed in {_subject(flaw)}, by {flaw['how']}.", *baseline["sources"]]


def doubts_of(baseline: Baseline) -> list[str]:
    """Why nothing can ever be called identical to it."""
    unreadable = dict.fromkeys(words for each in baseline["ranks"] for words in unreadable_in(each))
    return [*_doubts_of_flaws(baseline), *unreadable]


def judge(baseline: Baseline, after: Sequence[Examination]) -> Verdict:
    """Compare with a baseline. A difference in what that itself varies in says nothing of the edit."""
    verdict = compare(baseline["ranks"], after)
    if not baseline["flaws"]:
        return verdict
    unsteady = {_subject(flaw) for flaw in baseline["flaws"]}
    has_steady_order = not unsteady & {"order", "length", "batch size"}
    kept = [
        each
        for each in verdict.differences
        if each.subject not in unsteady and (has_steady_order or each.kind not in ("values", "shape", "order"))
    ]
    kept += [each for each in verdict.differences if each.kind == "type" and each not in kept]
    return Verdict(kept, [*_doubts_of_flaws(baseline), *verdict.doubts])
