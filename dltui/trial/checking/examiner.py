"""The order of a check in one rank, and the time that each part has."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from dltui.analysis.checking.problem import Outcome
from dltui.analysis.checking.shares import Share, StreamLength
from dltui.model.errors import one_line
from dltui.trial.checking.case import Case
from dltui.trial.checking.kinds import (
    bad_values,
    cached_augmentation,
    constant_inputs,
    drifting_samples,
    duplicate_samples,
    empty_labels,
    ineffective_augmentation,
    invented_classes,
    one_class,
    padding,
    repeated_order,
    repeated_randomness,
    validation_leak,
)
from dltui.trial.checking.limits import NotChecked, OutOfTime, interrupted_after
from dltui.trial.checking.orders import epoch_of
from dltui.trial.checking.pace import has_slow_batches
from dltui.trial.checking.summaries import checksum_of_all, summaries_in
from dltui.trial.checking.survey import MOST_SAMPLES
from dltui.trial.checking.visits import roots_of
from dltui.trial.checking.workers import WorkerDraws
from dltui.trial.held.generators import Generators
from dltui.trial.held.holding import Holding

_FIRST_EPOCH_S = 4.0
_FIRST_PATIENCE_S = 10.0
_NEXT_EPOCH_S = 0.7
_NEXT_PATIENCE_S = 4.0
_NEXT_SAMPLES = 256
_ELSEWHERE_S = 2.0
_EACH_KIND_S = 8.0
_LEAST_FOR_A_KIND_S = 1.5
_ALL_S = 30.0
_FIXED_INDICES = 3
_SMALL_BATCH = 2

# Those that visit a sample many times come last, as they may spoil it.
_KINDS = (
    bad_values,
    empty_labels,
    one_class,
    constant_inputs,
    padding,
    duplicate_samples,
    repeated_randomness,
    repeated_order,
    validation_leak,
    invented_classes,
    drifting_samples,
    ineffective_augmentation,
)


def _outcome(check: Callable[[Case], Outcome], case: Case, seconds: float) -> Outcome:
    """The user's code may fail outside its workers, and that costs only this kind."""
    try:
        with interrupted_after(seconds):
            return check(case)
    except NotChecked as reason:
        return Outcome.unchecked(str(reason))
    except OutOfTime:
        return Outcome.unchecked("its samples load too slowly for the time that a check has")
    except Exception as error:
        return Outcome.unchecked(f"trying it raised {one_line(error)}")


def _small_batches(case: Case) -> list[list[int]] | None:
    """They take the place of batches that would use up the whole check's time."""
    if (
        not case.orders
        or (case.loader.batch_size or 1) <= _SMALL_BATCH
        or not has_slow_batches(case.loader, case.indices[:2])
    ):
        return None
    case.has_its_own_batches = False
    return [case.indices[at : at + _SMALL_BATCH] for at in range(0, len(case.indices), _SMALL_BATCH)]


def _read_epochs(case: Case) -> None:
    loader, draws = case.loader, WorkerDraws(case.loader)
    if loader.is_too_large_to_shuffle:
        return
    order = _small_batches(case)
    with draws.watching():
        case.survey.read_epoch(loader, 0, _FIRST_EPOCH_S, _FIRST_PATIENCE_S, MOST_SAMPLES, order)
        case.survey.require_samples()
        case.workers_draws.append(draws.take())
        # Ranks may wait for each other as an epoch begins, so none may decide this by its own speed.
        is_worth_it = case.survey.count or case.held.world_size > 1
        if loader.can_restart and is_worth_it and (loader.workers or not case.orders):
            repeated_randomness.draw_as_a_training_would()
            case.next_epoch.read_epoch(loader, 1, _NEXT_EPOCH_S, _NEXT_PATIENCE_S, _NEXT_SAMPLES, order)
            case.workers_draws.append(draws.take())


def _read_elsewhere(case: Case) -> None:
    """The first batches of an epoch need not be like the rest."""
    survey, loader = case.survey, case.loader
    is_spread = survey.count and (loader.shuffles or not case.has_its_own_batches)
    if survey.has_ended or is_spread or not loader.can_be_indexed:
        return
    seen = {row.index for row in survey.rows}
    unseen = [index for index in case.indices if index not in seen]
    with contextlib.suppress(Exception):  # Its samples may load only in a worker.
        if survey.count:
            survey.read_indices(loader, unseen, _ELSEWHERE_S, loader.batch_size)
        else:
            survey.read_indices(loader, unseen, _FIRST_EPOCH_S, min(loader.batch_size or 1, _SMALL_BATCH))


def _checksum_of_numbers(case: Case, generators: Generators, index: int) -> int:
    """Texts are left out, as a path may lie in a folder of the rank's own."""
    generators.seed_alike(index)
    summaries = summaries_in(case.visits.load(index))
    return checksum_of_all({name: each for name, each in summaries.items() if each.family != "text"})


def _fingerprint(case: Case, generators: Generators) -> list[int] | None:
    size = case.loader.samples_in_dataset or 0
    with contextlib.suppress(Exception, OutOfTime), interrupted_after(_EACH_KIND_S):
        return [_checksum_of_numbers(case, generators, size * part // _FIXED_INDICES) for part in range(_FIXED_INDICES)]
    return None


def _stream_length(case: Case) -> StreamLength | None:
    loader, delivered = case.loader, case.survey.count
    if loader.can_be_indexed or (loader.workers or 0) < 2 or not case.survey.has_ended:
        return None
    with contextlib.suppress(Exception, OutOfTime), interrupted_after(_FIRST_EPOCH_S):
        most = 2 * delivered * (loader.workers or 0)
        if (alone := sum(1 for _ in islice(loader.dataset, most))) < most:
            return StreamLength(delivered, alone, loader.workers or 0)
    return None


def _share(case: Case, generators: Generators | None) -> Share:
    has_others = case.held.world_size > 1
    return Share(
        epoch=epoch_of(case.loader, case.orders, case.held.others) if case.orders else None,
        why_no_epoch=case.why_no_orders,
        dataset=_fingerprint(case, generators) if generators and case.orders else None,
        stream=duplicate_samples.stream_of(case.survey.rows[: case.survey.delivered] if has_others else []),
        stream_length=_stream_length(case),
        copies_of_the_model=case.loader.copies_of_the_model() if has_others else 0,
    )


def _name(kind: Any) -> str:
    return str(kind.__name__.rpartition(".")[2])


def examine(held: Holding, arguments: Mapping[str, Any]) -> dict[str, Any]:
    deadline = time.monotonic() + _ALL_S
    held.progress("running the sampler")
    # The ranks are compared under one seed, so their generators are found as the script left them.
    generators = Generators(roots_of(held.loader)) if held.world_size > 1 else None
    case = Case(held)
    outcomes: dict[str, Outcome] = {}
    # A cache must be met empty. But workers must not inherit what a visit here has opened.
    if not held.loader.workers:
        outcomes[_name(cached_augmentation)] = _outcome(cached_augmentation.check, case, _EACH_KIND_S)
    held.progress("reading batches")
    _read_epochs(case)
    if held.loader.workers:
        outcomes[_name(cached_augmentation)] = _outcome(cached_augmentation.check, case, _EACH_KIND_S)
    _read_elsewhere(case)
    share = _share(case, generators)
    for kind in _KINDS:
        held.progress(f"looking for {_name(kind)}")
        seconds = min(_EACH_KIND_S, max(deadline - time.monotonic(), _LEAST_FOR_A_KIND_S))
        outcomes[_name(kind)] = _outcome(kind.check, case, seconds)
    return {"outcomes": outcomes, "share": share, "samples": case.survey.count, "unreadable": case.survey.unreadable}
