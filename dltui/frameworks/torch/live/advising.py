"""Asking the judge of live changes about a loader that no job is using, before workers are advised for it."""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.cells import Cell
from dltui.frameworks.torch.live.copies import Copies
from dltui.frameworks.torch.live.digests import differing
from dltui.frameworks.torch.live.experiments import Experiment, Role, load_on_request
from dltui.frameworks.torch.live.generators import fresh_seed
from dltui.frameworks.torch.live.judging import Delivered, Judge, Observed
from dltui.frameworks.torch.live.loading import Recipe
from dltui.frameworks.torch.live.settings import is_stream

_PATIENCE_S = 30  # Nothing is known of how long a batch takes.


def _recipe_of(loader: Any) -> Recipe:
    return Recipe(
        loader.dataset,
        loader._dataset_kind,
        loader._auto_collation,
        loader.collate_fn,
        loader.drop_last,
        loader.worker_init_fn,
    )


def _send_first_indices(cell: Cell, loader: Any) -> None:
    cell.channel.send(list(islice(loader._index_sampler, 2)))


def _experiments(recipe: Recipe, roles: list[Role]) -> tuple[Copies, list[Experiment]]:
    copies = Copies(len(roles), lambda cell: load_on_request(cell, recipe, roles[cell.number], []), is_trial=True)
    return copies, [Experiment(each, _PATIENCE_S) for each in copies.each]


def _check_stream(recipe: Recipe, indices: Any) -> None:
    seed = fresh_seed()
    copies, experiments = _experiments(recipe, [Role(0, 2, seed), Role(0, 2, seed), Role(1, 2, seed)])
    for experiment in experiments:
        experiment.ask(indices, seed)
    first, twin, second = (each.next_result().digest for each in experiments)
    copies.let_go()
    remedy = "The stream must give each worker a part of its own, by get_worker_info()."
    if differing(first, twin):
        raise Obstacle(
            "the stream differs each time that it is read, so it is unknown whether workers share it out", remedy
        )
    if not differing(first, second):
        raise Obstacle("two workers read the same samples from the stream, so each would repeat all of it", remedy)


def _check_rows(recipe: Recipe, own_workers: int, first_indices: list[Any]) -> None:
    copies, (own,) = _experiments(recipe, [Role(0, own_workers, fresh_seed())])
    observed = Observed(own_workers)
    for indices in (first_indices[0], first_indices[-1]):
        own.ask(indices, fresh_seed())
        loaded = own.next_result()
        observed.batches.append(Delivered(indices, loaded.digest))
        observed.load_s = max(observed.load_s, loaded.seconds)
    copies.let_go()
    if not own_workers:
        observed.loading_moves = own.results[-1].changes  # The first batch may open what the others use.
    verdict = Judge(recipe, observed, iter(())).verdict()
    if verdict.copied:
        raise Obstacle(f"every worker would draw the same numbers from {min(verdict.copied, key=len)}", verdict.remedy)


def obstacle_to_workers(loader: Any) -> Obstacle | None:
    """Why other numbers of workers could change what this DataLoader gives. It loads only in copies of this process."""
    recipe = _recipe_of(loader)
    try:
        copies = Copies(1, partial(_send_first_indices, loader=loader), is_trial=True)
        first_indices = copies.each[0].receive(_PATIENCE_S)
        if first_indices and is_stream(loader):
            _check_stream(recipe, first_indices[0])
        elif first_indices:
            _check_rows(recipe, loader.num_workers, first_indices)
    except Obstacle as obstacle:
        return Obstacle(obstacle.reason, obstacle.remedy)
    return None
