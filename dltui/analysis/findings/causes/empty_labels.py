"""Samples whose whole target is the value that the loss ignores."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.measures import fraction
from dltui.model.ignored_labels import IGNORED_LABEL, LARGE_SHARE
from dltui.model.loader_names import LoaderName
from dltui.model.units import percent

_LEAST_BATCHES = 3
_LEAST_EMPTY = 10
_NEARLY_ALL = 0.9
_SELDOM_FULL = 0.6
_IF_CUT = "If they were cut before their targets begin, raise the length limit, shorten the prompts, or leave them out."
_OTHERWISE = "Find where the labels are masked or mapped, and leave out samples that have none."


def _is_one_of_several(facts: Evidence) -> bool:
    """Semi-supervised training often has a loader for the samples without labels."""
    return any(not LoaderName.parse(each.trial.loader).evaluates for each in facts.job.other_loaders(facts.entry))


def _is_unlikely_to_be_meant(counts: Counter[str]) -> bool:
    """Whether a part of the sequences is empty by mistake, and not by the luck of a masking or as unlabelled data.

    A language model has no unlabelled text. Other data is judged only if the empty rows are those that were cut.
    """
    is_of_a_language_model = counts["like_the_tokens"] >= _NEARLY_ALL * counts["labelled"] > 0
    others_are_shorter = counts["labelled_and_full"] < _SELDOM_FULL * counts["labelled"]
    return is_of_a_language_model or (_are_full(counts) and others_are_shorter)


def _are_full(counts: Counter[str]) -> bool:
    return counts["empty_and_full"] >= _NEARLY_ALL * counts["empty"]


def rule(facts: Evidence) -> Iterator[Claim]:
    hazard = facts.trial.sample_faults.get("empty_labels")
    if not hazard or LoaderName.parse(facts.trial.loader).evaluates:  # Generating needs no labels.
        return
    counts = Counter(hazard.get("counts", {}))
    empty = counts["empty"]
    seen = empty + counts["labelled"] + counts["wholly_labelled"]
    if counts["batches"] < _LEAST_BATCHES or empty < _LEAST_EMPTY:
        return
    share = fraction(empty, seen)
    if hazard.get("are_sequences"):
        # It must hold even if the share that was seen is two standard errors too high.
        is_large = share - 2 * math.sqrt(share * (1 - share) / seen) >= LARGE_SHARE
        is_plain_mistake = is_large and _is_unlikely_to_be_meant(counts)
        is_nearly_all = share >= _NEARLY_ALL
    else:
        is_plain_mistake, is_nearly_all = False, empty == seen
    if not (is_plain_mistake or (is_nearly_all and not _is_one_of_several(facts))):
        return

    name = str(hazard.get("name"))
    which = f"all {seen}" if empty == seen else f"{percent(share)} of the {seen}"
    evidence = f"{name} holds nothing but {hazard.get('value')} in {which} samples that were looked at"
    if "index" in hazard:
        evidence += f", such as the one with index {hazard['index']}"
    evidence += ". A loss that ignores this value learns nothing from them."
    advice = _OTHERWISE
    if _are_full(counts):
        evidence += " Their tokens fill the batch's whole width."
        advice = _IF_CUT
    line = facts.site("ignores", "returns", "collates", "loads", "made")
    is_checked = hazard.get("value") == str(IGNORED_LABEL)  # `dltui check` finds the others only in labels.
    yield Claim(name, evidence, advice, weight=6, line=line, confirm=None if is_checked else Confirm.NEXT_RUN)


CAUSE = Cause("empty_labels", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,))
