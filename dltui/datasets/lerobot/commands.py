"""The commands in a check's fixes that depend on the dataset. Each writes only into a folder that it makes."""

from __future__ import annotations

import shlex
from collections.abc import Collection
from dataclasses import replace

from dltui.datasets.lerobot.fixes import KINDS
from dltui.datasets.lerobot.problems import Problem, episodes_in_words, runs_of
from dltui.datasets.stores import LocalStore, Store

_SPELLED_RUNS = 50
"""With more stretches of episodes than this, the argument is too long to paste."""
_LISTED_NUMBERS = 8
"""A longer stretch is left to the shell to write out."""


def _copying(store: Store) -> str:
    """It fails if the folder exists, since lerobot's tools delete what they find beside a dataset."""
    if isinstance(store, LocalStore):
        return f"mkdir NEW_FOLDER && cp -rL {shlex.quote(store.name)} NEW_FOLDER/copy"
    from dltui.datasets.hub import HubStore

    assert isinstance(store, HubStore)
    download = ["hf", "download", store.repo_id, "--repo-type", "dataset", "--revision", store.revision]
    return f"mkdir NEW_FOLDER && {shlex.join(download)} --local-dir NEW_FOLDER/copy"


def conversion(store: Store, version: str) -> str:
    """By default, lerobot's converter works in place, and then replaces the files on the Hub."""
    convert = (
        "python -m lerobot.scripts.convert_dataset_v21_to_v30 --repo-id=local/copy --root=NEW_FOLDER/copy "
        "--push-to-hub=false"
    )
    if version == "v2.1":
        return f"`{_copying(store)} && {convert}` converts a copy. Train with `--dataset.root=NEW_FOLDER/copy`."
    return (
        "It must become v2.1 first, which takes lerobot 0.3 and changes a repository on the Hub. So upload a copy to a "
        "new one, tag it v2.0, and run `python -m lerobot.datasets.v21.convert_dataset_v20_to_v21 --repo-id=YOU/COPY`. "
        "`dltui check hf://YOU/COPY` then gives the command that makes it v3.0."
    )


def _episodes_argument(numbers: Collection[int]) -> str:
    runs = runs_of(numbers)
    if len(runs) > _SPELLED_RUNS:
        return "the others in `--dataset.episodes`"
    parts: list[str] = []
    for first, last in runs:
        if last - first < _LISTED_NUMBERS:
            parts += map(str, range(first, last + 1))
        else:
            parts.append(f"$(seq -s, {first} {last})")
    return f'`--dataset.episodes="[{",".join(parts)}]"`'


def _is_table(problem: Problem) -> bool:
    return problem.kind == "unreadable" and str(problem.path).endswith(".parquet")


def with_ways_round(problems: list[Problem], store: Store, episodes: Collection[int]) -> list[Problem]:
    """Adds how to train on the other episodes of a v3.0 dataset. It is one way for all of its confined faults."""
    confined = [each for each in problems if KINDS[each.kind].is_confined and each.episodes and not each.fix]
    faulty = {number for each in confined for number in each.episodes}
    if not faulty or not (others := set(episodes) - faulty):
        return problems
    way = f"pass {_episodes_argument(others)} to lerobot-train"
    # lerobot opens every data file, whichever episodes it is asked for.
    if tables := sorted({shlex.quote(f"NEW_FOLDER/copy/{each.path}") for each in confined if _is_table(each)}):
        steps = " && ".join([_copying(store), *(f"mv {path} {path}.damaged" for path in tables)])
        way = f"run `{steps}`, and {way} with `--dataset.root=NEW_FOLDER/copy`"
    advice = f"To train without {episodes_in_words(faulty)}, {way}."
    completed = []
    for problem in problems:
        if problem in confined:
            problem = replace(problem, fix=f"{KINDS[problem.kind].fix} {advice}")
        completed.append(problem)
    return completed
