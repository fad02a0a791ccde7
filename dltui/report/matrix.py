"""A replay-buffer sweep as a grid for each operation: ranking a sample against an extend would mean nothing."""

from __future__ import annotations

from collections.abc import Sequence

from dltui.analysis.sweep_ranking import Case, ranked
from dltui.model import units
from dltui.report.tables import Printer, figures_of_case, place_of, print_best, print_failures
from dltui.session.reading import Entry

AXES = ("storage", "sampler")


def _cell(case: Case | None) -> str:
    if case is None:
        return ""
    if case.estimate is None:
        return case.entries[-1].trial.status
    place = f"#{place_of(case)}"
    return f"{units.number(case.estimate.value)} {units.margin(case.estimate.margin):>5} {place:<3}"


def _first_extend(case: Case | None) -> str:
    if case and (figures := figures_of_case(case)):
        return units.seconds(figures.first_sample_s)
    return units.ABSENT


def print_matrix(out: Printer, entries: Sequence[Entry]) -> None:
    ops, storages, samplers = ([*dict.fromkeys(each.trial.knobs[name] for each in entries)] for name in ("op", *AXES))
    out.line("Records a second, with the 95% interval and the place within the operation; = marks a tie.", "dim")
    for op in ops:
        cases = ranked(each for each in entries if each.trial.knobs["op"] == op)
        grid = {tuple(case.knobs[name] for name in AXES): case for case in cases}
        out.line()
        out.table(
            [op, *samplers], [[row, *(_cell(grid.get((row, column))) for column in samplers)] for row in storages]
        )
        print_best(out, cases, list(AXES))
        if op == "extend":
            out.line()
            rows = [[row, *(_first_extend(grid.get((row, column))) for column in samplers)] for row in storages]
            out.table(["first extend", *samplers], rows)
    out.line()
    print_failures(out, entries, ["op", *AXES])
