"""A line of the training loop, outside the model, computes for much of each step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from dltui.analysis import activities
from dltui.analysis.attribution import Sighting, by_name, count_of, hottest_line
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import Chart, share_bars
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.stages import HARDLY_WAITS
from dltui.model.stack_samples import BACKWARD, FORWARD, STEP, STEP_OR_GPU
from dltui.model.units import duration, percent
from dltui.protocol.events import CONSUMER

_LEAST_SAMPLES = 20
_KNOWN_WORK = 0.2
_ANY_WORK = 0.3
_SIGN_OF_A_MODEL = 0.05
_FORWARD_OVER_BACKWARD = 1.5
_OF_A_MODEL = ("torch.nn.", "torch.autograd.", "torch.amp.", "torch._dynamo.", "torch._inductor.", "torch._functorch.")
_ADVICE = "Make that line cheaper, or run it less often. If it prepares the batch, move it into {}."
_IN_A_DATALOADER = "the dataset or collate_fn, where workers do it ahead"
_MAY_BE_FREE = (
    "No GPU figure is known, so this may cost nothing: it may overlap a GPU's work, or be a wait for one that spins. "
    "The GPU's utilisation, as nvidia-smi shows it, would tell."
)


def rule(facts: Evidence) -> Iterator[Claim]:
    seen, share = _work_outside_the_model(facts)
    if not (line := hottest_line(seen)):
        return
    on_line = [each for each in seen if each.sample.line == line]
    of_line = share * count_of(on_line) / count_of(seen)
    name, leading = next(iter(by_name(on_line).items()))
    where = f"{line}, most of all in {name}" if leading[0].activity else line
    evidence = (
        f"The training loop spends {duration(of_line * facts.cycle_ns)} of each step, "
        f"{percent(of_line)} of its time, on the CPU at {where}."
    )
    if share - of_line >= _SIGN_OF_A_MODEL:
        evidence += f" Other lines outside the model take {percent(share - of_line)}."
    if facts.loss.lost < HARDLY_WAITS and facts.job.world(facts.entry).is_whole:
        evidence += " The loader is not at fault."
    if facts.gpu_idle_in_step is None:
        evidence += f" {_MAY_BE_FREE}"
    gain = facts.job_gain(1 / max(1 - _lost(facts, share), 0.01))
    other = facts.trial.traits.get("loader")
    advice = _ADVICE.format(f"the {other}" if other else _IN_A_DATALOADER)
    yield Claim(CONSUMER, evidence, advice, gain, line=line)


def _lost(facts: Evidence, share: float) -> float:
    """Work costs nothing while the GPU runs what was queued before it."""
    idle = facts.gpu_idle_in_step
    return share if idle is None else min(share, idle)


def _work_outside_the_model(facts: Evidence) -> tuple[list[Sighting], float]:
    """Its samples and its share of the loop's time, if that is enough to be named."""
    samples = count_of(facts.in_step)
    if not facts.step_shares or samples < _LEAST_SAMPLES:
        return [], 0
    outside = [each for each in facts.in_step if each.sample.area == STEP] + _more_than_waiting(facts)
    outside = [each for each in outside if _is_work(each) and not _is_a_frameworks(facts, each)]
    working = _beyond_a_forward_pass(facts, outside)
    in_model = count_of(each for each in facts.in_step if _is_of_a_model(each)) / samples
    computing, step_share = sum(facts.step_shares), facts.step_ns / facts.totals.ns
    on_cpu = computing - facts.totals.count("gc.step") / max(facts.step_ns, 1)
    suspects = [([each for each in working if each.activity], _KNOWN_WORK)]
    # Unknown work may be the training itself, unless a device or a model is seen beside it.
    if facts.gpu_idle_in_step is not None or max(1 - computing, in_model) >= _SIGN_OF_A_MODEL:
        suspects.insert(0, (working, _ANY_WORK))
    for seen, least in suspects:
        share = min(on_cpu, count_of(seen) / samples) * step_share
        if _lost(facts, share) * facts.presence >= least:
            return seen, share
    return [], 0


def _is_of_a_model(seen: Sighting) -> bool:
    sample = seen.sample
    return sample.area in (FORWARD, BACKWARD) or any(call.startswith(_OF_A_MODEL) for call in sample.calls[:1])


def _is_a_frameworks(facts: Evidence, seen: Sighting) -> bool:
    """Whether it is unknown work below the one line that runs the whole loop. That may be any part of the training."""
    return seen.activity is None and bool(seen.sample.calls) and seen.sample.line == facts.site("iterated", "made")


def _is_work(seen: Sighting) -> bool:
    is_waiting = seen.activity is not None and seen.activity.nature == "waiting"
    return not (is_waiting or seen.activity is activities.COLLECTING or _is_of_a_model(seen))


def _beyond_a_forward_pass(facts: Evidence, working: list[Sighting]) -> list[Sighting]:
    """A model or a loss may be written in plain operations. The backward pass tells how long those can take."""
    backward = count_of(each for each in facts.in_step if each.sample.area == BACKWARD)
    forward = count_of(each for each in facts.in_step if _is_of_a_model(each)) - backward
    unseen = _FORWARD_OVER_BACKWARD * backward - forward
    operations = count_of(filter(_may_be_an_operation, working))
    if facts.gpu_busy or unseen <= 0 or not operations:
        return working
    left = max(0.0, 1 - unseen / operations)
    return [each._replace(weight=each.weight * left) if _may_be_an_operation(each) else each for each in working]


def _may_be_an_operation(seen: Sighting) -> bool:
    return not seen.activity and all(call.startswith(("torch.", "einops.")) for call in seen.sample.calls)


def _more_than_waiting(facts: Evidence) -> list[Sighting]:
    """A line can wait for the GPU only while that is busy. Whatever it takes beyond that time is work."""
    if facts.gpu_busy is None:
        return []
    most_waiting = facts.gpu_busy * facts.totals.ns / max(facts.step_ns, 1) * count_of(facts.in_step)
    unsure = (each for each in facts.in_step if each.sample.area == STEP_OR_GPU)
    return [each._replace(weight=each.weight - most_waiting) for each in unsure if each.weight > most_waiting]


def chart(facts: Evidence, where: str) -> Chart | None:
    seen, share = _work_outside_the_model(facts)
    shares: dict[str, float] = defaultdict(float)
    for each in seen:
        shares[each.sample.line or "other lines"] += share * each.weight / count_of(seen)
    shares |= {"waiting for data": facts.wait, "the rest of the step": max(0.0, 1 - facts.wait - share)}
    return share_bars("Where the loop's time goes", shares, [hottest_line(seen) or ""])


CAUSE = Cause("consumer_work", Harm.SLOWS_THE_STEP, rule, needs=(Figure.CALLS,), chart=chart)
