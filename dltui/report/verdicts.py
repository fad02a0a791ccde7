"""A comparison and a tuner's result, in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.analysis.findings import Finding
from dltui.analysis.intervals import ratio
from dltui.analysis.job_tuning import JobTuning, Step, is_rough
from dltui.analysis.tuning import Result
from dltui.frameworks.torch.spec import Torch
from dltui.model import units
from dltui.model.knobs import show_settings
from dltui.report.comparing.words import gap_lines, headline, stage_lines, value_words
from dltui.report.edits import edit_lines
from dltui.report.promises import promise_words
from dltui.session.state import Trial

WITHOUT_A_LOADER = (
    "`dltui run --watch FILE.py:FUNCTION` times a function that returns batches, and dltui.watch() any iterable."
)
_THREADS = {
    "lerobot": "LeRobotReader(..., threads={0})",
    "video": ".pipe(decode, concurrency={0}) and .build(num_threads={0})",
    "replay": "TensorDictReplayBuffer(..., prefetch={0})",
}


def comparison_lines(result: Mapping[str, Any]) -> list[str]:
    """In brief, for two trials of one session."""
    lines = [headline(result), *stage_lines(result)]
    for part in ("settings", "machine"):
        changes = [f"{name} {value_words(name, a)} to {value_words(name, b)}" for name, (a, b) in result[part].items()]
        if changes:
            lines.append(f"{part.capitalize()}: {', '.join(changes)}.")
    return lines + gap_lines(result)


def tuning_lines(result: Result, kind: str, trial: Trial | None = None) -> list[str]:
    """`trial` is the first, which knows how the user spells the settings."""
    gain, rate = result.gain, units.number(result.best.value if result.best else None)
    if gain is None:
        return [f"Nothing beats the starting settings, at {rate} {result.unit}/s.", *result.remarks]
    measured = f"{rate} {result.unit}/s, {gain.value:.2f} times the start"
    if result.is_confirmed:
        measured += " when measured again"
    if gain.interval:
        measured += f", 95% interval {gain.interval[0]:.2f} to {gain.interval[1]:.2f}"
    if gain.verdict == "faster":
        verdict = f"Best: {show_settings(result.changes)}, with {measured}."
    else:
        verdict = f"Nothing clearly beats the start. The pick is {show_settings(result.changes)}, with {measured}."
    return [verdict, *result.remarks, *_code(result, kind, trial)]


def _step_line(step: Step) -> str:
    if step.gain is None:
        return f"{show_settings(step.settings)} could not be tried: {step.problem}."
    outcome = "kept" if step.is_kept else "undone"
    if step.is_in_doubt or is_rough(step.gain):
        return f"{show_settings(step.settings)} was tried while the job ran too unevenly to measure, and was {outcome}."
    if step.is_promising:
        gain = units.change(step.gain.value)
        return f"{show_settings(step.settings)} gave {gain}, which could be noise, and was {outcome}."
    return f"{show_settings(step.settings)} gave {units.change(step.gain.value)}, and was {outcome}."


def job_tuning_lines(tuning: JobTuning, trial: Trial | None, advice: Finding | None) -> list[str]:
    """`advice` is the finding that still leads."""
    first, best = tuning.first_rate, tuning.best_rate
    changes = tuning.changes
    left = []
    if advice:
        left.append(f"Still to gain: {advice.evidence} {advice.advice}")
    if not (changes and first and best):
        edit = edit_lines(tuning.refused, trial, tuning.remedy)
        return [f"The job runs as it did. {tuning.ending}", *map(_step_line, tuning.steps), *left, *edit]
    gain = f"{units.number(best.value)} samples/s"
    if not is_rough(ratio(first, best)):
        gain += f", {best.value / first.value:.2f} times the start"
    lines = [f"The job now runs with {show_settings(changes)}, at {gain}."]
    if tuning.promise:
        lines.append(promise_words(tuning.promise))
    return [*lines, *map(_step_line, tuning.steps), tuning.ending, *left, *edit_lines(changes, trial, tuning.remedy)]


def _code(result: Result, kind: str, trial: Trial | None) -> list[str]:
    knobs, changes = result.knobs, dict(result.changes)
    of_loader, others = {}, []
    if changes.keys() & Torch.arguments.keys() and "start_method" in knobs:
        names = [name for name in Torch.arguments if name in result.searched]
        if trial and "spellings" in trial.traits:  # The user's own loader has the rest already.
            names = [name for name in names if name in changes]
        of_loader = {name: knobs[name] for name in names if knobs["workers"] or name not in ("prefetch", "persistent")}
        changes = {name: value for name, value in changes.items() if name not in Torch.arguments}
    if "torch_threads" in changes:
        others.append(f"torch.set_num_threads({changes.pop('torch_threads')})")
    if "threads" in changes and kind in _THREADS:
        others.append(_THREADS[kind].format(changes.pop("threads") or None))
    others += [f"{name} = {value}" for name, value in changes.items()]
    return edit_lines(of_loader, trial, other_code=others)
