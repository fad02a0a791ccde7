"""Most of what the model is given is padding."""

from __future__ import annotations

from dltui.analysis.checking.problem import WARNING, Outcome, Problem
from dltui.analysis.padding import LEAST_BATCHES, needless_padding
from dltui.model.units import plural
from dltui.trial.checking.case import Case


def check(case: Case) -> Outcome:
    tally, loader = case.padding, case.loader
    if not (case.survey.delivered and case.has_its_own_batches):
        return Outcome.unchecked("the loader's own batches would take too long to read")
    if not tally.slots:
        return Outcome(f"{case.samples_read} are not mainly tokens")
    basis = f"{plural(round(tally.slots), 'token')} in {case.samples_read}"
    if tally.batches < LEAST_BATCHES:
        return Outcome.unchecked("too few batches came")
    if not (found := needless_padding(tally.real, tally.needed, tally.slots)):
        return Outcome(basis)
    return Outcome(basis, [Problem(WARNING, found.evidence, found.advice, loader.collates_at or loader.loads_at)])
