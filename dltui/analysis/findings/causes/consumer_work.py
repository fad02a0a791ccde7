"""The training loop itself works on the data, on the CPU, where no worker can do it ahead."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dltui.analysis import activities
from dltui.analysis.attribution import Sighting, by_name, count_of, hottest_line
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    time_chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.model.stack_samples import STEP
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
    outside_model = [each for each in facts.in_step if each.sample.area == STEP]
    working = [each for each in outside_model if not each.activity or each.activity.nature in ("work", "needless")]
    working = [each for each in working if each.activity is not activities.COLLECTING and not _may_spin(facts, each)]
    known = [each for each in working if each.activity]
    computing, of_job = sum(facts.step_shares), facts.step_ns / facts.totals.ns * facts.presence
    idle = facts.loss.gpu_idle if facts.totals.usage.gpu_seconds else None
    # A model that is trained on the CPU computes too. So unknown work counts only beside a device that waits for it.
    if idle is None:
        has_device = 1 - computing >= _DEVICE_WAITS
    else:
        has_device = idle >= _ANY_WORK
    suspects = [(known, _KNOWN_WORK)]
    if has_device:
        suspects.insert(0, (working, _ANY_WORK))
    for seen, least in suspects:
        of_step = min(computing, count_of(seen) / count_of(facts.in_step))
        if of_step * of_job >= least and (idle is None or idle >= least):
            name, leading = next(iter(by_name(seen).items()))
            evidence = (
                f"The training loop spends {duration(of_step * facts.step_ns / facts.totals.calls)} of each step, "
                f"{percent(of_step * of_job)} of the time, on CPU work outside the model, most of all in {name}."
            )
            cure = tuple(Change(step_share_removed=of_step * part) for part in (0.4, 0.9, 1))
            gain = facts.job_gain(1 / max(1 - of_step * facts.step_ns / facts.totals.ns, 0.01))
            yield Claim(CONSUMER, evidence, _MOVE_IT, gain, line=hottest_line(leading), cure=cure)
            return


def _may_spin(facts: Evidence, seen: Sighting) -> bool:
    """CUDA waits for the GPU by spinning, which looks like computing."""
    code = facts.trial.code.get(seen.sample.line, "")
    return not seen.activity and bool(
        re.search(r"\.(item|cpu|cuda|to|tolist|synchronize|backward|step)\(|float\(loss", code)
    )


CAUSE = Cause("consumer_work", Harm.SLOWS_THE_STEP, rule, needs=(Figure.CALLS,), chart=time_chart("step on the CPU"))
