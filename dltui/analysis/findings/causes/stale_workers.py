"""The job has edited its dataset or its collate function, and the workers still have the old one."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.persistence import edits_by_the_loop
from dltui.model.secrets import HIDDEN
from dltui.model.units import plural

_SHARE_IT = "Or keep the value in shared memory, as multiprocessing.Value does."


def rule(facts: Evidence) -> Iterator[Claim]:
    stale = facts.trial.traits.get("stale")
    if not (stale and (names := edits_by_the_loop(facts.trial, stale["lines"]))):
        return
    # Under a name such as `dataset.key`, the line is hidden as a secret would be.
    lines = {name: line for name, line in stale["lines"].items() if line != HIDDEN}
    name = next((each for each in names if lines.get(each)), names[0])
    what = f"`{name}`"
    if names[1:]:
        what += f" and {plural(len(names) - 1, 'other value')}"
    evidence = f"The job has changed {what}, but its workers went on with the copy that they took as they started."
    advice, harm = f"Make a new iterator after the change, so that new workers start. {_SHARE_IT}", None
    if stale["persist"]:
        advice = f"Set persistent_workers=False, so that each epoch's workers get the change. {_SHARE_IT}"
    elif stale["have_restarted"]:
        evidence += " A change arrives only with the next epoch."
        harm = Harm.MAY_BE_MEANT
    if "changed_by_loading" not in facts.trial.traits:
        evidence += " If the job has only looked at a sample, that does no harm; `dltui run` would tell."
        harm = Harm.MAY_BE_MEANT
    line = lines.get(name) or facts.site("made")
    yield Claim(name, evidence, advice, weight=5, line=line, harm=harm, explains=("repeated_order",))


CAUSE = Cause("stale_workers", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,), confirm=Confirm.NEXT_RUN)
