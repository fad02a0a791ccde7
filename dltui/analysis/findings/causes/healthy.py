"""The job loses hardly any time to the loader."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.advice import WORTH_A_CEILING
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    time_chart,
)
from dltui.analysis.findings.evidence import MOSTLY_RECEIVING, Evidence, Figure
from dltui.analysis.pausing import recurring_pauses
from dltui.analysis.stages import HARDLY_WAITS
from dltui.analysis.waiting import longest_waiting
from dltui.model.units import percent
from dltui.protocol.events import CONSUMER

_OFTEN_IDLE = 0.2
_OFTEN_HELD_UP = 0.3
_OFTEN_PAUSED = 0.15
_ONLY_SPEED = "Only its speed was judged, and not its data."
_NOT_THIS_ONE = f"This loader does not slow the job. {_ONLY_SPEED}"
_NOT_THE_LOADER = f"The loader is fast enough, so look at the training step. {_ONLY_SPEED}"
_ONLY_RECEIVING = f"Every batch from a worker costs that, so only larger batches would save it. {_ONLY_SPEED}"
_SHORT_OF_CORES = (
    "The step waits for a core {} of the time. Workers, its own threads or other processes fill the cores, "
    f"so try fewer of them. {_ONLY_SPEED}"
)
_PAUSES = (
    "The loader is fast enough, but the loop pauses for {} of its time in {}. "
    f"Do that less often, or in the background. {_ONLY_SPEED}"
)
_NO_GOOD_CURE = f"dltui found no cure that is likely to gain much. {_ONLY_SPEED}"
_NOT_THE_WORKERS = "More workers would not help. A slow sampler or slow receiving shows only in stacks."


def rule(facts: Evidence) -> Iterator[Claim]:
    loss = facts.loss
    advice = _NOT_THE_LOADER if facts.is_main else _NOT_THIS_ONE
    if facts.is_main and facts.has(Figure.PROBE) and (idle := facts.gpu_idle_in_step or 0) >= _OFTEN_IDLE:
        advice += f" During the step, the GPU is idle for {percent(idle)} of the time."
    if facts.is_main and (held_up := (1 - facts.wait) * (facts.step_shares or (0, 0))[1]) >= _OFTEN_HELD_UP:
        advice = _SHORT_OF_CORES.format(percent(held_up))
    line = None
    if facts.is_main and (pause := next(iter(recurring_pauses(facts.job)), None)) and pause.share >= _OFTEN_PAUSED:
        advice, line = _PAUSES.format(percent(pause.share), pause.name), pause.line
    if facts.state == "starved" and not facts.has(Figure.PROBE):  # That is of all ranks, and allows for their GPUs.
        return
    if not facts.has(Figure.WAIT_SHARE):
        if loss.gpu_idle is not None and loss.gpu_idle < HARDLY_WAITS:
            yield Claim(CONSUMER, f"The job's GPU is idle for only {percent(loss.gpu_idle)} of the time.", advice)
        else:
            yield Claim(CONSUMER, "The workers keep ahead of the training.", _NOT_THE_WORKERS)
        return

    who = "The consumer waits" if facts.has(Figure.PROBE) else "The job waits for data"
    waits = f"{who} {percent(facts.wait)} of the time"
    if facts.job.feeding(facts.entry):
        waits = facts.waits_in_words.capitalize()
    unavoidable = facts.plain_receiving_ns / max(facts.totals.ns, 1)
    avoidable_loss = loss.lost * (1 - unavoidable / max(facts.wait, 1e-9))
    if loss.on_host < HARDLY_WAITS or (facts.state == "keeping_up" and loss.lost >= HARDLY_WAITS):
        yield _beside_other_waits(facts) or Claim(CONSUMER, f"{waits}.", advice, line=line)
    elif loss.lost < HARDLY_WAITS:
        yield Claim(CONSUMER, f"{waits}, but {_gpu_is_busy(loss.lost)}.", advice)
    elif avoidable_loss < HARDLY_WAITS and facts.wait < MOSTLY_RECEIVING:
        yield Claim(CONSUMER, f"{waits}, {percent(unavoidable)} just to receive batches.", _ONLY_RECEIVING)
    elif loss.lost * facts.presence < HARDLY_WAITS:
        evidence = f"{waits} while it uses this loader, which is {percent(loss.lost * facts.presence)} of the job's."
        yield Claim(CONSUMER, evidence, _NOT_THIS_ONE)
    elif facts.has(Figure.CALLS) and facts.gain_without_waits < WORTH_A_CEILING:
        evidence = f"{waits}. Ending that wait would gain about {percent(facts.gain_without_waits)}."
        yield Claim(CONSUMER, evidence, _NO_GOOD_CURE, is_last_resort=True)


def _beside_other_waits(facts: Evidence) -> Claim | None:
    """The headline counts the waits of all loaders and ranks, so it may say that the job is starved."""
    waiting = longest_waiting(facts.job, facts.entry)
    if not (facts.has(Figure.PROBE) and facts.is_job and waiting and waiting.matters):
        return None
    if waiting.on_rank is not None:
        evidence = f"Rank {waiting.on_rank} waits the longest. This rank waits {percent(facts.wait)} of the time."
    else:
        own = percent(facts.loss.lost * facts.presence)
        evidence = f"The job waits {percent(waiting.lost)} of the time for all of its loaders, {own} for this one."
    return Claim(CONSUMER, evidence, _NOT_THIS_ONE)


def _gpu_is_busy(idle: float) -> str:
    return f"its GPU is idle for only {percent(idle)}: it runs queued kernels meanwhile"


CAUSE = Cause("healthy", Harm.NOTHING, rule, needs=(Figure.WAIT,), chart=time_chart())
