"""The runs of `dltui verify`: two that make a baseline, or one that is compared with it."""

from __future__ import annotations

import os
import secrets
import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import cast

from dltui.analysis.job import Job
from dltui.analysis.verifying import judging, speed
from dltui.analysis.verifying.unseen import notes_on_what_was_not_seen
from dltui.analysis.verifying.verdict import Verdict
from dltui.analysis.verifying.visits import why_unvisited
from dltui.cli.steps import StepProgress
from dltui.engine.profile.holding import Held, hold
from dltui.engine.system.machine import MachineReader
from dltui.model.commands import Command
from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.model.text import script_of
from dltui.protocol.baselines import Baseline, Examination, Request
from dltui.protocol.commands import TrialOptions
from dltui.protocol.events import FORMAT, MachineFacts
from dltui.report.verifying import Outcome
from dltui.session.baselines import load_baseline, store_baseline
from dltui.session.reading import Session
from dltui.session.store import glance, is_baseline, list_sessions, session_named

_EXAMINER, _AT_START = "dltui.trial.verifying.examining:examine", "dltui.trial.held.seeding:at_start"
_MOST_SESSIONS_READ = 5
_SAME_BATCH_SIZE = 1.25


def _notes_on(held: Held) -> list[str]:
    notes = list(held.notices)
    if held.missing:
        notes.append(f"Only {len(held.results)} of {held.world_size} ranks came to the loader; the rest were not read.")
    return notes


def _samples(ranks: Sequence[Examination]) -> int:
    return sum(each["samples"] for each in ranks)


class Verifier:
    def __init__(self, words: list[str], loader: str | None, batches: int | None, options: TrialOptions) -> None:
        self._words, self._loader = words, loader or ""
        self._batches, self._options = batches, options
        self._redact = Redactor(words)
        self._command = self._redact.command(words)

    def command_against(self, baseline: Path | str) -> str:
        allowed = [word for path in self._options.get("allow_writes", []) for word in ("--allow-writes", path)]
        words = ["dltui", "verify", "--against", Path(baseline).name, *allowed, "--", *self._words]
        return self._redact(shlex.join(words))

    def record(self) -> Outcome:
        started, salt = time.time(), secrets.token_hex(16)
        hash_seed = os.environ.get("PYTHONHASHSEED", "")
        if not hash_seed.isdecimal():  # The order of a set of texts is one more thing that chance decides.
            hash_seed = "0"
        held, first = self._examine("Run 1 of 2", salt, hash_seed, [])
        _, second = self._examine("Run 2 of 2", salt, hash_seed, first)
        flaws = judging.flaws_between(first, second)
        baseline = Baseline(
            format=FORMAT,
            started=started,
            command=self._command,
            folder=self._redact(os.getcwd()),
            loader=self._loader,
            hash_seed=hash_seed,
            salt=salt,
            ranks=first,
            second_timings=[each["timing"] for each in second],
            flaws=flaws,
            sources=judging.sources_of_flaws(first, second) if flaws else [],
        )
        machine = cast(MachineFacts, asdict(MachineReader().machine))
        folder, warning = store_baseline(baseline, script_of(self._words).removesuffix(".py"), machine)
        verdict = Verdict([], judging.doubts_of(baseline), [*_notes_on(held), *filter(None, [warning])])
        verdict.notes += dict.fromkeys(filter(None, map(why_unvisited, first)))
        pace = speed.pace_of(first, baseline["second_timings"])
        return Outcome(
            "unclear" if verdict.doubts else "recorded", folder, held.name, first, _samples(first), verdict, pace
        )

    def compare(self, name: str) -> Outcome:
        folder = session_named(name)
        if not is_baseline(folder):
            error = UsageError(f"{folder.name} is no baseline, and holds nothing of the data. Before the edit, run:")
            error.help = f"  dltui verify -- {shlex.join(self._words)}"
            raise error
        baseline = load_baseline(folder)
        self._loader = self._loader or baseline["loader"]
        held, ranks = self._examine("Comparing", baseline["salt"], baseline["hash_seed"], baseline["ranks"])
        verdict = judging.judge(baseline, ranks)
        if not verdict.differences:
            verdict.notes += notes_on_what_was_not_seen(baseline["ranks"][0], ranks[0])
        verdict.notes += _notes_on(held)
        first_epoch = baseline["ranks"][0]["epochs"][0]
        if self._batches not in (None, len(first_epoch["sizes"])) and not first_epoch["is_whole"]:
            verdict.notes.append("The baseline decides which batches are compared, so give --batches as you record it.")
        outcome = Outcome(
            verdict.result, folder, held.name, ranks, min(_samples(baseline["ranks"]), _samples(ranks)), verdict
        )
        outcome.before, outcome.after = (
            speed.pace_of(baseline["ranks"], baseline["second_timings"]),
            speed.pace_of(ranks),
        )
        if outcome.before and outcome.after:
            outcome.loader_gain = speed.loader_gain(outcome.before, outcome.after)
            self._predict(outcome, baseline)
        return outcome

    def _examine(
        self, doing: str, salt: str, hash_seed: str, earlier: Sequence[Examination]
    ) -> tuple[Held, list[Examination]]:
        plans = {str(each["rank"]): judging.plan_of(each) for each in earlier}
        progress = StepProgress()
        progress.show(f"{doing}: waiting for the command to come to its loader", 0)
        try:
            held = hold(
                Command.here(self._words, self._loader),
                examiner=_EXAMINER,
                arguments=Request(salt=salt, batches=self._batches, plans=plans),
                options=self._options,
                on_progress=lambda text: progress.show(f"{doing}: {text}", 0),
                at_start=_AT_START,
                environment={"PYTHONHASHSEED": hash_seed},
            )
        finally:
            progress.clear()
        return held, [self._redact.everything_in(each) for each in held.results.values()]

    def _watched_job(self, baseline: Baseline) -> tuple[Session, speed.Watched] | None:
        """From the newest session that watched this command, as it is now or was for the baseline, in this folder."""
        commands = (baseline["command"], self._command)
        glances = ((folder, glance(folder)) for folder in reversed(list_sessions()))
        folders = (folder for folder, seen in glances if seen.mode == "run" and seen.command in commands)
        for folder, _ in zip(folders, range(_MOST_SESSIONS_READ), strict=False):
            try:
                session = Session.load(folder)
            except UsageError:
                continue
            invocation = session.nodes[0].surroundings.get("invocation")
            is_here = invocation and invocation["folder"] in (baseline["folder"], os.getcwd())
            if is_here and (watched := speed.watched_in(Job(session.entries()), self._loader)):
                return session, watched
        return None

    def _predict(self, outcome: Outcome, baseline: Baseline) -> None:
        before, after = outcome.before, outcome.after
        found = self._watched_job(baseline)
        assert before and after and outcome.loader_gain
        smaller, larger = sorted((before.batch_size, after.batch_size))
        if larger > _SAME_BATCH_SIZE * smaller:
            outcome.without_job_gain = "not predicted, as another batch size changes the step too."
        elif found is None:
            watching = self._redact(shlex.join(["dltui", "run", "--", *self._words]))
            outcome.without_job_gain = (
                f"not predicted without its step time. Watch it for a minute, and verify again: {watching}"
            )
        else:
            session, watched = found
            node = session.nodes[0]
            was_unedited = node.command == baseline["command"] and node.started < baseline["started"]
            outcome.job_gain = speed.job_gain(watched, before, after, outcome.loader_gain, was_unedited)
            outcome.watched = session.folder
