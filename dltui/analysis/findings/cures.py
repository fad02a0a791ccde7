"""The part of the loading that costs most, and the cure for it if one is known."""

from __future__ import annotations

from dataclasses import dataclass

from dltui.analysis import activities
from dltui.analysis.attribution import Part
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.findings.own_words import facts_of_stage, is_described
from dltui.analysis.line_work import Work, has_long_lists, taken_one_by_one, work_at
from dltui.model.stack_samples import COLLATE, FETCH
from dltui.model.units import percent

INSTEAD_OF_CYCLE = "Replace it by a generator that iterates the loader anew: while True: yield from loader."
_TINY_SAMPLE_NS = 40_000
_MANY_SAMPLES = 64
_MUCH = 1 / 3
ONE_BY_ONE = "taking samples one by one"
_INDEX_AT_ONCE = (
    "Index a batch at once: give the dataset a __getitems__, or pass a BatchSampler as sampler with batch_size=None."
)
_AS_ARRAYS = "Set with_format('numpy') or 'torch' on the dataset, so that rows do not become Python lists."
_IN_THREADS = "This line waits for other threads, which do the work. Give them less to do for each sample."
_OTHER_ENCODING = (
    "Store the videos smaller, or in a codec that decodes faster. "
    "`dltui bench DATASET --set encoding=original,h264-g2,h264-g2-240p` shows what each would give."
)


@dataclass(frozen=True)
class Cure:
    part: Part
    advice: str
    is_known: bool = True
    is_needless: bool = False


def costliest(facts: Evidence, blocked: bool = False, stage: str = "") -> Part | None:
    """The part with the most CPU time, or time off the CPU. A pipeline's is in the `stage` that holds it back."""
    if of_stage := [part for part in facts.parts if part.stage == stage]:
        return max(of_stage, key=lambda part: part.share)
    if blocked:
        return max(facts.parts, key=lambda part: (part.of_blocked, part.share), default=None)
    return max(facts.parts, key=lambda part: (part.of_computing, part.share), default=None)


def name_of(part: Part | None) -> str:
    return part.name if part else "the loader"


def _work_of(facts: Evidence, part: Part) -> Work | None:
    """What tracing saw its line do, unless the function that is at work there says more."""
    if part.activity and (part.activity.cure or part.activity.nature != "work"):
        return None
    return work_at(facts, part.line)


def share_in_words(facts: Evidence, part: Part | None) -> str:
    """A sentence to append to the evidence, or nothing if the part is no more than the fetch."""
    if part is None or part.name == FETCH:
        return ""
    words = f" {percent(facts.charted(part.share))} of the loading is {part.name}."
    if part.name != ONE_BY_ONE and (work := _work_of(facts, part)):
        words += f" {work.evidence}"
    return words


def line_of(facts: Evidence, part: Part | None) -> str | None:
    if part and part.line:
        return part.line
    if part and part.stage == COLLATE:
        return facts.site("collates", "made")
    if is_described(facts):
        return facts_of_stage(facts, part.stage if part else "").get("line") or facts.site("loads", "made", "iterated")
    return facts.site("loads", "made")


def of_tiny_samples(facts: Evidence) -> Cure | None:
    """The cure for samples that cost so little that the time goes to taking them one by one and stacking them."""
    each_batch = facts.totals.samples / max(facts.totals.calls, 1)
    each_batch_ns = (facts.working - facts.totals.count("gc.loading")) / facts.batches
    is_tiny = facts.totals.sample_times.count and each_batch_ns < _TINY_SAMPLE_NS * each_batch
    if not (is_tiny and each_batch >= _MANY_SAMPLES and facts.parts):
        return None
    if not facts.trial.traits.get("default_collate"):
        if (seen := taken_one_by_one(facts)) is None:
            return None
        part = Part(ONE_BY_ONE, FETCH, seen.share, seen.share, seen.share, seen.line)
        return Cure(part, _INDEX_AT_ONCE, is_needless=True)
    line = line_of(facts, max((each for each in facts.parts if each.line), key=lambda each: each.share, default=None))
    return Cure(Part(ONE_BY_ONE, FETCH, 1, 1, 1, line), _INDEX_AT_ONCE, is_needless=True)


def cure_for(facts: Evidence, part: Part) -> Cure:
    activity = part.activity
    if not (activity and activity.nature == "needless" and activity.cure) and (tiny := of_tiny_samples(facts)):
        return tiny
    if part.stage == "decode" and facts.totals.count("frames_delivered"):
        return Cure(part, _OTHER_ENCODING)
    if activity and activity.cure:
        return Cure(part, activity.cure, is_needless=activity.nature == "needless")
    if activity is activities.ARROW_AS_LISTS and has_long_lists(facts):  # For many short columns, arrays are slower.
        return Cure(part, _AS_ARRAYS, is_needless=True)
    if activity is activities.THREADS:
        return Cure(part, _IN_THREADS, is_known=False)
    if work := _work_of(facts, part):
        return Cure(part, work.advice, is_known=False)
    what = "this line" if part.line else part.name
    return Cure(part, f"Make {what} cheaper. dltui knows no particular cure for it.", is_known=False)


def how_to_cheapen(facts: Evidence, part: Part | None) -> str:
    """Sentences to append to the advice of a setting, if the part is much of the loading and its work was seen."""
    if part is None or part.share < _MUCH:
        return ""
    cure = cure_for(facts, part)
    if cure.is_known or _work_of(facts, part):
        return f" Or make that work cheaper. {cure.advice}"
    return ""
