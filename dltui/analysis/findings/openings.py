"""What each sample opens: connections, folders, other programs and files."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dltui.analysis.findings.steps import Observation
from dltui.analysis.traced import MANY_TURNS, Step
from dltui.model.units import number, plural

MANY_FILES = 8
_NEARLY_ALL = 0.8


def _function_round(step: Step) -> Step:
    """The user's function that does this. The time of a connection or a file is spent on its later lines too."""
    line = next((each for each in step.outward() if each.seen.is_line), None)
    return line.parent if line and line.parent else step


def _lines_sharing_objects(step: Step) -> list[Step]:
    """The user's line that this lies in, and those beside it that handle an object which it handles."""
    line = next((each for each in step.outward() if each.seen.is_line), None)
    if line is None or line.parent is None:
        return [step]
    return [each for each in line.parent.inner if each is line or set(each.seen.classes) & set(line.seen.classes)]


def _innermost_lines(step: Step, test: Callable[[Step], bool]) -> list[Step]:
    """Of the user's lines that pass the test. Without any, it is the step itself."""
    inner = [each for each in step.inner if test(each)]
    if not any(below.seen.is_line and test(below) for each in inner for below in each.walk()):
        return [step] if step.seen.is_line else [step.core(test)]
    return [line for each in inner for line in _innermost_lines(each, test)]


def connections(whole: Step) -> Iterator[Observation]:
    if (count := whole.seen.connections) < _NEARLY_ALL:
        return
    step = [each for each in whole.walk() if each.seen.connections >= count / 2][-1]
    evidence = f"Each sample makes {plural(round(count), 'new connection')}, in code that is {{share}} of the loading."
    # Which side ends a connection is not seen.
    advice = (
        "Keep one client or connection open in each worker, and reuse it. "
        "If you do already, the server closes each one, so try more workers instead."
    )
    line = max(_lines_sharing_objects(step), key=lambda each: each.share).line
    yield Observation("connecting", [_function_round(step)], evidence, advice, line=line)


def _only_lists(step: Step) -> bool:
    """Whether it only lists a folder, or picks among the names. A line may also load the files that it finds."""
    is_picking = step.seen.visits >= MANY_TURNS
    others = (each for each in step.inner if not (is_picking or each.seen.listings or each.seen.name.startswith("<")))
    return not (step.seen.opens or step.seen.read) and sum(each.share for each in others) <= step.share / 2


def listings(whole: Step) -> Iterator[Observation]:
    if (count := whole.seen.listings) < _NEARLY_ALL:
        return
    steps = []
    for line in filter(_only_lists, _innermost_lines(whole, lambda step: step.seen.listings > 0)):
        steps += line.loop if all(map(_only_lists, line.loop)) else [line]
    times = "a folder" if count < 2 else f"{number(count)} folders"
    evidence = f"Each sample lists {times}, which is {{share}} of the loading."
    advice = "List the files once, in __init__, and keep a dict from sample to files."
    yield Observation("listing", list(dict.fromkeys(steps)), evidence, advice)


def processes(whole: Step) -> Iterator[Observation]:
    if (count := whole.seen.processes) < _NEARLY_ALL:
        return
    step = [each for each in whole.walk() if each.seen.processes >= count / 2][-1]
    started = "another program" if count < 2 else f"{number(count)} other programs"
    evidence = f"Each sample starts {started}, in code that is {{share}} of the loading."
    advice = "Run that once beforehand and keep its output, or use a library in its place."
    yield Observation("other programs", _lines_sharing_objects(step), evidence, advice, is_waste=False)


def files(whole: Step) -> Iterator[Observation]:
    if steps := [each for each in whole.walk() if each.seen.reopens and each.parent]:
        step = next((each for each in reversed(steps) if each.seen.is_line), steps[-1])
        evidence = "Every sample opens the same file again, in code that is {share} of the loading."
        advice = "Open or read it once in each worker, and keep it."
        yield Observation("opening", [step], evidence, advice, is_waste=step.seen.repeats != "each visit")
    if (count := whole.seen.opens) >= MANY_FILES:
        step = [each for each in whole.walk() if each.seen.opens >= count / 2][-1]
        evidence = f"Each sample opens {plural(round(count), 'file')}, in code that is {{share}} of the loading."
        advice = "Pack what one sample needs into one file beforehand."
        yield Observation("opening", [_function_round(step)], evidence, advice, is_waste=False, line=step.line)
