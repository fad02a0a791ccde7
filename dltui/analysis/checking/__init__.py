"""The verdict of `dltui check -- COMMAND`, from what each rank has found. `trial/checking` does the finding."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.analysis.checking import duplicate_samples, partial_epoch
from dltui.analysis.checking.problem import ERROR, Outcome, Problem
from dltui.analysis.checking.shares import Share


def _unpack(values: list[Any]) -> Outcome:
    basis, problems, was_checked = values
    return Outcome(basis, [Problem(*each) for each in problems], was_checked)


def _of_all_ranks(outcomes: dict[int, Outcome]) -> Outcome:
    """Each field's problem is told once, by the first rank that has it."""
    problems: dict[str | None, Problem] = {}
    for rank, outcome in outcomes.items():
        for problem in outcome.problems:
            if rank != min(outcomes):
                problem = problem._replace(message=f"In rank {rank}: {problem.message}")
            problems.setdefault(problem.field, problem)
    first = next((each for each in outcomes.values() if each.was_checked), outcomes[min(outcomes)])
    return first._replace(problems=list(problems.values()))


def _joined(of_workers: Outcome, of_ranks: Outcome) -> Outcome:
    if not of_workers.was_checked and of_ranks.was_checked:
        return of_ranks
    basis = f"{of_workers.basis}; {of_ranks.basis}"
    return Outcome(basis, [*of_workers.problems, *of_ranks.problems], of_workers.was_checked)


def outcomes_of(results: Mapping[int, Mapping[str, Any]], world_size: int) -> dict[str, Outcome]:
    """By the kind of problem. `results` are the examiner's, by rank."""
    outcomes = {
        kind: _of_all_ranks({rank: _unpack(result["outcomes"][kind]) for rank, result in results.items()})
        for kind in results[min(results)]["outcomes"]
    }
    shares = [Share.unpack(result["share"]) for result in results.values()]
    outcomes["partial_epoch"] = partial_epoch.check(shares, world_size)
    if world_size > 1:
        of_ranks = duplicate_samples.check(shares, world_size)
        outcomes["duplicate_samples"] = _joined(outcomes["duplicate_samples"], of_ranks)
    return outcomes


def problems_of(outcomes: Mapping[str, Outcome]) -> list[tuple[str, Problem]]:
    """Each with its kind, errors first."""
    found = [(kind, problem) for kind, outcome in outcomes.items() for problem in outcome.problems]
    return sorted(found, key=lambda each: each[1].severity != ERROR)
