"""Advice for a loader that works in the background, in the words that its framework has given."""

from __future__ import annotations

from dltui.analysis.findings.evidence import Evidence
from dltui.protocol.events import StageFacts

_USE_PROCESSES = "Use processes, or a library call that releases it."
_IF_THE_GIL_ALLOWS = "More threads help only if that work releases the GIL."


def is_described(facts: Evidence) -> bool:
    """Whether its framework has said that it loads in the background, and what its stages are."""
    return bool(facts.trial.traits.get("loads_in_background") or "stages" in facts.trial.traits)


def facts_of_stage(facts: Evidence, stage: str) -> StageFacts:
    return facts.trial.traits.get("stages", {}).get(stage, {})


def shares_the_gil(facts: Evidence, stage: str) -> bool:
    return facts_of_stage(facts, stage).get("runs_in", "python") == "python"


def instead_of_threads(facts: Evidence) -> str:
    if sentence := facts.trial.traits.get("instead_of_threads"):
        return f"{sentence} Or use a library call that releases it."
    return _USE_PROCESSES


def more_threads(facts: Evidence, stage: str, computes: bool) -> str:
    """How to give a stage more threads, or the whole loader if no stage is known to hold it back."""
    traits, of_stage = facts.trial.traits, facts_of_stage(facts, stage)
    general = traits.get("arguments", {}).get("workers")
    if of_stage.get("advice"):
        advice = of_stage["advice"]
    elif setting := of_stage.get("setting"):
        advice = f"Raise {setting} from {facts.trial.flow[stage]}, for {stage}."
    elif stage:
        return f"Make {stage} cheaper, or move its work into a stage that runs in parallel."
    elif general:
        now = traits.get("settings", {}).get(general)
        advice = f"Raise {general}." if now is None else f"Raise {general} from {now}."
    else:
        return "Give its slowest stage more threads, or make that stage cheaper."
    if general and general in advice and facts.is_live("workers"):
        advice += " `dltui set workers=N` does it now."
    if computes and stage and shares_the_gil(facts, stage):
        advice += f" {_IF_THE_GIL_ALLOWS}"
    return advice


def fewer_threads(facts: Evidence, stage: str) -> str:
    setting = facts_of_stage(facts, stage).get("setting") or facts.trial.traits.get("arguments", {}).get("workers")
    return f"Lower {setting or 'its number of threads'}, and limit the pools of the libraries that it calls."
