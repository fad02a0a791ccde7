"""The training loop itself works on the data, on the CPU, where no worker can do it ahead."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis import activities
from dltui.analysis.attribution import Sighting, by_name, count_of, hottest_line
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    time_chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.stack_samples import STEP, STEP_OR_GPU
from dltui.model.units import duration, percent
from dltui.protocol.events import CONSUMER

_LEAST_SAMPLES = 20
_KNOWN_WORK = 0.2
_ANY_WORK = 0.3
_DEVICE_WAITS = 0.15
_MOVE_IT = "Move it into the dataset or collate_fn, where workers do it ahead, or do it on the GPU."


def rule(facts: Evidence) -> Iterator[Claim]:
    if not facts.step_shares or count_of(facts.in_step) < _LEAST_SAMPLES:
        return
    outside_model = [each for each in facts.in_step if each.sample.area == STEP] + _more_than_waiting(facts)
    working = [each for each in outside_model if not each.activity or each.activity.nature in ("work", "needless")]
    working = [each for each in working if each.activity is not activities.COLLECTING]
    known = [each for each in working if each.activity]
    computing, step_share = sum(facts.step_shares), facts.step_ns / facts.totals.ns
    idle = facts.gpu_idle_in_step
    # A model that is trained on the CPU computes too. So unknown work counts only beside a device that waits for it.
    suspects = [(known, _KNOWN_WORK)]
    if idle is not None or 1 - computing >= _DEVICE_WAITS:
        suspects.insert(0, (working, _ANY_WORK))
    for seen, least in suspects:
        share = min(computing, count_of(seen) / count_of(facts.in_step)) * step_share
        # Work costs nothing while the GPU runs what was queued before it.
        lost = share if idle is None else min(share, idle)
        if lost * facts.presence >= least:
            name, leading = next(iter(by_name(seen).items()))
            evidence = (
                f"The training loop spends {duration(share * facts.cycle_ns)} of each step, "
                f"{percent(share * facts.presence)} of the time, on CPU work outside the model, most of all in {name}."
            )
            gain = facts.job_gain(1 / max(1 - lost, 0.01))
            yield Claim(CONSUMER, evidence, _MOVE_IT, gain, line=hottest_line(leading))
            return


def _more_than_waiting(facts: Evidence) -> list[Sighting]:
    """A line can wait for the GPU only while that is busy. Whatever it takes beyond that time is work."""
    if facts.gpu_busy is None:
        return []
    most_waiting = facts.gpu_busy * facts.totals.ns / max(facts.step_ns, 1) * count_of(facts.in_step)
    unsure = (each for each in facts.in_step if each.sample.area == STEP_OR_GPU)
    return [each._replace(weight=each.weight - most_waiting) for each in unsure if each.weight > most_waiting]


CAUSE = Cause(
    "consumer_work",
    Harm.SLOWS_THE_STEP,
    rule,
    needs=(Figure.CALLS,),
    chart=time_chart("step on the CPU", "step, GPU idle"),
)
