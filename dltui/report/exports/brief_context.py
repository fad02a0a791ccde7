"""What a brief says round its findings: the settings, what was tried, what is unknown, and what the job ran on."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dltui.analysis.job import Job
from dltui.analysis.spelling import AS_ARGUMENTS, typed_settings
from dltui.analysis.surroundings import machine_facts
from dltui.frameworks.torch.spec import Torch
from dltui.model import units
from dltui.model.knobs import show_settings
from dltui.protocol.surroundings import Around
from dltui.report.containers import name_of
from dltui.report.exports.contents import Contents
from dltui.report.exports.markdown_parts import code, text
from dltui.report.figures import cells_of, figures_of
from dltui.report.page import Page, trials_table
from dltui.session.reading import Entry
from dltui.session.state import Node, Trial
from dltui.version import VERSION

_LONGEST_TEXT = 900
_MOST_TRIALS = 4
_MOST_TUNING_LINES = 6
_MOST_GAPS = 2
_MOST_PACKAGES = 16
_MOST_NAMED = 4
_FIGURES = ("samples/s", "tokens/s", "batches/s", "wait", "step", "p50", "p99")
_OF_A_TRIAL = ("samples/s", "tokens/s", "batches/s", "wait", "promise")
_OF_THE_MACHINE = ("CPU", "cores allowed (affinity)", "CPU quota", "memory", "GPUs", "size of /dev/shm", "kernel")
_LOADING_PACKAGES = re.compile(
    r"torch(vision|audio|codec|data)?|spdl.*|numpy|pillow.*|opencv.*|albumentations|pandas|pyarrow|h5py|av|lerobot"
    r"|datasets|webdataset|transformers|tokenizers|accelerate|(pytorch-)?lightning"
)
_OF_THREADS = re.compile(r".*_(THREADS|PARALLELISM)")


def clipped(words: str, most: int = _LONGEST_TEXT) -> str:
    return words if len(words) <= most else f"{words[: most - 1]}…"


def said(words: str) -> str:
    """Words from the session, as Markdown of a bounded length."""
    return text(clipped(words))


def _some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def _labelled(cells: Mapping[str, str], names: Sequence[str]) -> str:
    return ", ".join(f"{name} {cells[name]}" for name in names if cells.get(name, "") not in ("", units.ABSENT))


def about(contents: Contents) -> str:
    node = contents.session.nodes[0]
    session = f"Session {code(contents.session.folder.name)}"
    if node.lost_its_header:
        return f"{session}."
    what = "a profile of the loader alone, without the training"
    if node.mode == "run":
        what = "a job that was attached to as it ran" if node.attached else "a job that was watched from its start"
    if node.machine.in_container:
        what += f", in {said(name_of(node.machine.container_id))}. Paths are the container's, not the host's"
    return f"{session} of {time.strftime('%Y-%m-%d %H:%M', time.localtime(node.started))}: {what}."


def figures(entry: Entry) -> str:
    trial = entry.trial
    whose = "The loader"
    if entry.node.mode == "run" and trial.is_probed:
        whose = f"Loader {said(trial.loader)} on rank {trial.rank}"
    measured = _labelled(cells_of(figures_of(trial)), _FIGURES)
    if not measured:
        return f"{whose} has no figures."
    return f"{whose}, over {units.seconds(trial.totals().span_ns / 1e9)}: {said(measured)}."


def _spelt(knobs: Mapping[str, Any], trial: Trial) -> str:
    """The settings as the user types them. A dataset's profile has dltui's own names."""
    if trial.kind not in ("dataloader", "command") and "spellings" not in trial.traits:
        return code(clipped(show_settings(knobs)))
    known = {name: value for name, value in knobs.items() if name in Torch.arguments and value is not None}
    if not known.get("workers"):  # A DataLoader refuses these without workers.
        known = {name: value for name, value in known.items() if name not in ("prefetch", "persistent")}
    parts = []
    for place, typed in typed_settings(known, trial).items():
        where = "as the DataLoader's arguments" if place == AS_ARGUMENTS else place[0].lower() + place[1:]
        parts.append(f"{code(typed)} {said(where)}")
    if others := {name: value for name, value in knobs.items() if name not in Torch.arguments}:
        parts.append(f"{code(clipped(show_settings(others)))} by dltui's names")
    return "; ".join(parts) or code(clipped(show_settings(knobs)))


def settings(entry: Entry, job: Job) -> Iterator[str]:
    trial, first = entry.trial, job.trials_of(entry)[0].trial
    if not trial.knobs:
        yield "- Its settings were not seen."
    elif entry.node.mode == "run" and first.knobs and first.knobs != trial.knobs:
        changed = {name: value for name, value in trial.knobs.items() if first.knobs.get(name) != value}
        how = "which dltui set as the job ran, and not in its code" if trial.promise else "which it had later"
        yield f"- Settings at first: {_spelt(first.knobs, trial)}."
        yield f"- The findings are for {code(clipped(show_settings(changed)))}, {how}."
    else:
        yield f"- Settings: {_spelt(trial.knobs, trial)}."


def _trials(page: Page) -> Iterator[str]:
    """Those of the main loader on one rank, as a change reaches every rank."""
    mode, entries = page.focus.node.mode, page.job.entries
    if mode == "run":
        entries = page.job.trials_of(page.focus)
    table = trials_table(entries, mode)
    if len(table.rows) < 2:
        return
    rows = table.rows[:_MOST_TRIALS]
    if mode != "bench":  # A sweep's are in the order of their speed, and the others in that of time.
        rows = [table.rows[0], *table.rows[1:][1 - _MOST_TRIALS :]]
    for label, *cells in rows:
        named = dict(zip(table.headers[1:], cells, strict=True))
        outcome = "failed" if named.get("samples/s") == "failed" else _labelled(named, _OF_A_TRIAL)
        label = label.removeprefix(f"{page.focus.trial.loader} ")
        yield f"- {code(clipped(label))}: {said(outcome or 'not measured')}"
    if len(table.rows) > len(rows):
        yield f"- There were {units.plural(len(entries), 'trial')} in all, which the CSV export has."


def tried(page: Page) -> list[str]:
    lines = list(_trials(page))
    if page.change:
        lines.append(f"- {said(' '.join(page.change))}")
    if report := [line.strip() for line in page.tuning if not line.startswith("Still to gain")]:
        lines.append(f"- The tuner: {said(' '.join(report[:_MOST_TUNING_LINES]))}")
    traits = page.focus.trial.traits
    if traits.get("were_workers_refused"):
        lines.append(f"- Another number of workers was asked for, and refused. {said(traits.get('remedy', ''))}")
    errors = [each.trial.error for each in page.job.entries if each.trial.error]
    if errors and page.verdict is None:  # A job's trials fail only with the job.
        lines.append(f"- {units.plural(len(errors), 'trial')} failed, the last with: {said(errors[-1])}")
    return lines or ["- This session measured no other settings, and dltui changed no code."]


def _unseen(page: Page) -> Iterator[str]:
    entry, trial = page.focus, page.focus.trial
    if page.verdict is None:
        yield "The training did not run, so how long it would wait for this loader is unknown."
        return
    if not (world := page.job.world(entry)).is_whole:
        yield f"Only {world.seen} of {world.size} ranks were seen."
    if not trial.is_probed:
        yield "The job was seen from outside, so no call was timed and no batch read."
        yield said(entry.node.option_to_see_more)
    if page.job.loss(entry).gpu_idle is None:
        yield "No GPU figure is known, so a GPU may have been busy during some of the waits."
    yield said(page.verdict.unsearched)


def not_measured(page: Page) -> Iterator[str]:
    sentences = [*_unseen(page), "This session did not look for what `dltui check` finds."]
    yield f"- {' '.join(filter(None, map(str.strip, sentences)))}"
    yield from (f"- {said(gap)}" for gap in page.gaps[:_MOST_GAPS])
    if more := page.gaps[_MOST_GAPS:]:
        yield f"- The session has {units.plural(len(more), 'more gap')}."


def _versions(around: Around, trial: Trial) -> str:
    """A job imports a hundred packages. Those are named that loaders usually use, or that its stacks have shown."""
    in_stacks = set(re.findall(r"\w+", " ".join(trial.totals().stacks).lower()))
    packages = around.get("packages", [])
    versions = [f"Python {around['python']}"] if "python" in around else []
    for package in packages:
        if _LOADING_PACKAGES.fullmatch(package["name"]) or package["name"].replace("-", "_") in in_stacks:
            versions.append(f"{package['name']} {package['version'] or '(version unknown)'}")
    if not versions:
        return "The job's versions were not recorded."
    if not packages:
        return f"{versions[0]}. Its packages were not seen."
    return f"{_some(versions, _MOST_PACKAGES)}. The JSON export has {units.plural(len(packages), 'package')}."


def _code_and_data(around: Around) -> Iterator[str]:
    if (project := around.get("project")) and project["commit"]:
        yield f"Git commit {project['commit']}."
        if edited := [file["name"] for file in project["files"] if file["is_edited"]]:
            yield f"Edited since: {_some(edited)}."
    if places := sorted(around.get("places", []), key=lambda place: -place["sightings"]):
        named = [f"{place['path']} ({place['file_system']})" for place in places]
        yield f"Read from {_some(named)}."
    variables = [*around.get("variables", []), *around.get("own_variables", [])]
    values = {each["name"]: each["value"] for each in variables if each["value"]}
    if threads := [f"{name}={value}" for name, value in values.items() if _OF_THREADS.fullmatch(name)]:
        yield f"With {_some(threads)}."


def surroundings(entry: Entry, nodes: Sequence[Node]) -> Iterator[str]:
    around, facts = entry.node.surroundings, machine_facts(entry.node)
    yield f"- {said(_versions(around, entry.trial))} This page is by dltui {VERSION}."
    if machine := "; ".join(f"{name}: {facts[name]}" for name in _OF_THE_MACHINE if facts.get(name)):
        which = f"One of {len(nodes)} machines. " if len(nodes) > 1 else ""
        yield f"- {which}{said(machine)}."
    if rest := " ".join(_code_and_data(around)):
        yield f"- {said(rest)}"
