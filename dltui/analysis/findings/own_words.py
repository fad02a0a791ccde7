"""Advice for a loader that works in the background, in the words that its framework has given.

In a framework's sentence, `{n}` stands for the advised number, and backticks mark what the user types.
"""

from __future__ import annotations

import math
import re

from dltui.analysis.advice import MOST_GROWTH, advised_workers, most_useful_workers
from dltui.analysis.findings.cause import Advice
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.protocol.events import StageFacts

_USE_PROCESSES = "Use processes, or a library call that releases it."
_IF_THE_GIL_ALLOWS = "More threads help only if that work releases the GIL."
_TYPED = re.compile(r"`([^`]+)`")


def is_described(facts: Evidence) -> bool:
    """Whether its framework has said that it loads in the background, what its stages are, or how to add workers."""
    traits = facts.trial.traits
    if "how_to_add_workers" in traits and not facts.workers:
        return True
    return bool(traits.get("loads_in_background") or "stages" in traits)


def facts_of_stage(facts: Evidence, stage: str) -> StageFacts:
    return facts.trial.traits.get("stages", {}).get(stage, {})


def shares_the_gil(facts: Evidence, stage: str) -> bool:
    return facts_of_stage(facts, stage).get("runs_in", "python") == "python"


def loads_in_the_call(facts: Evidence) -> bool:
    """Whether stacks show the training's own thread loading, for most of its wait."""
    return facts.totals.count("spied.loading") > facts.totals.count("spied.waiting") / 2


def _filled_in(sentence: str, count: int) -> Advice:
    words = sentence.replace("{n}", str(count))
    return Advice(words, setting=", ".join(_TYPED.findall(words)) or None)


def _wanted(facts: Evidence, threads: int, computing: float, more_cores: float) -> int:
    most = most_useful_workers(threads, computing, max(threads, 1) * computing + more_cores, MOST_GROWTH)
    return advised_workers(threads, facts.loss.lost, most)


def _raised(limits: dict[str, int], wanted: int, whose: str = "") -> Advice:
    """The lowest of these arguments bounds the threads, so each must reach the wanted number."""
    low = {name: now for name, now in limits.items() if now < wanted}
    steps = " and ".join(f"{name} from {now} to {wanted}" for name, now in low.items())
    # A name may follow a word for its owner, where the library has two arguments of that name.
    typed = ", ".join(f"{name.rpartition(' ')[2]}={wanted}" for name in low)
    return Advice(f"Raise {steps}{whose}.", setting=typed)


def instead_of_threads(facts: Evidence) -> Advice:
    """For work that holds the GIL, and so gets one core however many threads it has."""
    if sentence := facts.trial.traits.get("instead_of_threads"):
        processes = _wanted(facts, 1, 1, min(facts.cores, facts.pool.cores / facts.pool.ranks) - 1)
        return _filled_in(f"{sentence} Or use a library call that releases it.", processes)
    return Advice(_USE_PROCESSES)


def _for_a_stage(facts: Evidence, stage: str, computing: float, more_cores: float) -> Advice | None:
    of_stage, threads = facts_of_stage(facts, stage), facts.trial.flow[stage]
    limits = of_stage.get("limits") or {}
    if not limits and (setting := of_stage.get("setting")):
        limits = {setting: threads}
    # Each worker process, or each pipeline of an iterator, has as many threads as the arguments say.
    now = max(1, min(limits.values(), default=threads))
    copies = max(1, threads // now)
    wanted = max(now + 1, math.ceil(_wanted(facts, threads, computing, more_cores) / copies))
    if sentence := of_stage.get("advice"):
        return _filled_in(sentence, wanted)
    return _raised(limits, wanted, f", for {stage}") if limits else None


def _for_the_whole(facts: Evidence, more_cores: float) -> Advice:
    """No stage is known to hold the loader back, nor whether its work computes. The job's CPU time bounds that."""
    traits = facts.trial.traits
    general = traits.get("arguments", {}).get("workers", "")
    now = traits.get("settings", {}).get(general)
    if type(now) is int:
        return _raised({general: now}, _wanted(facts, now, min(1.0, facts.cpu / max(now, 1)), more_cores))
    if loads_in_the_call(facts) and (sentence := traits.get("how_to_load_ahead")):
        computing = min(1.0, facts.cpu / max(facts.wait, 0.01))
        return _filled_in(sentence, _wanted(facts, 1, computing, more_cores))
    words = traits.get("how_to_add_workers") or (general and f"Raise {general}.")
    if not words:
        return Advice("Give its slowest stage more threads, or make that stage cheaper.")
    if not facts.has(Figure.WAIT_SHARE):
        return Advice(words)
    # Their number is not seen, so all of them count as one.
    times = min(_wanted(facts, 1, facts.cpu, more_cores), MOST_GROWTH)
    return Advice(f"{words} Try {times} times as many as now.")


def more_threads(facts: Evidence, stage: str, computing: float, more_cores: float) -> Advice:
    """How to give a stage more threads, or the whole loader if no stage is known to hold it back.

    Each of the stage's threads is on a core for the share `computing` of its time. It could take `more_cores`.
    """
    advice = _for_a_stage(facts, stage, computing, more_cores) if stage else _for_the_whole(facts, more_cores)
    if advice is None:
        return Advice(f"Make {stage} cheaper, or move its work into a stage that runs in parallel.")
    general = facts.trial.traits.get("arguments", {}).get("workers")
    if facts.is_live("workers") and (live := re.fullmatch(rf"{re.escape(general or '')}=(\d+)", advice.setting or "")):
        advice = advice.followed_by(f"`dltui set workers={live[1]}` does it now.")
    if computing >= 0.5 and facts_of_stage(facts, stage).get("setting") and shares_the_gil(facts, stage):
        advice = advice.followed_by(_IF_THE_GIL_ALLOWS)
    return advice


def fewer_handovers(facts: Evidence, needs_no_threads: bool) -> Advice:
    """For samples that cost less to load than to hand from one thread to another."""
    traits = facts.trial.traits
    in_pieces = traits.get("in_larger_pieces", "")
    if needs_no_threads and (unthreaded := traits.get("without_threads")):
        advice = _filled_in(f"Load without threads. {unthreaded}", 0)
        return advice.followed_by(f"Or hand over larger pieces. {in_pieces.replace('`', '')}")
    return _filled_in(f"Hand over larger pieces. {in_pieces}", 0)


def no_more_threads(facts: Evidence, stage: str) -> str:
    if setting := facts_of_stage(facts, stage).get("setting"):
        return f"Raising {setting} will not help."
    return "Adding threads will not help."


def fewer_threads(facts: Evidence, stage: str) -> Advice:
    """Down to this rank's share of the cores, where the stage has more threads than that."""
    of_stage, pools = facts_of_stage(facts, stage), "limit the pools of the libraries that it calls"
    setting, threads = of_stage.get("setting"), facts.trial.flow.get(stage, 0)
    cores = max(1, int(facts.pool.cores / facts.pool.ranks))
    if setting and threads > cores:
        now = (of_stage.get("limits") or {}).get(setting, threads)
        wanted = max(1, min(now, threads) * cores // threads)
        if wanted < now:
            return Advice(f"Lower {setting} from {now} to {wanted}, and {pools}.", setting=f"{setting}={wanted}")
    setting = setting or facts.trial.traits.get("arguments", {}).get("workers")
    return Advice(f"Lower {setting or 'its number of threads'}, and {pools}.")
