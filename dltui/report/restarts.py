"""What became of the changes to a job that has started again since."""

from __future__ import annotations

from dltui.analysis.job import Job
from dltui.model.knobs import show_settings


def lost_change_words(job: Job) -> str:
    """Of the newest change that a loader had at the end of an earlier start, and lacks now. Empty if there is none."""
    latest = {each.trial.loader_key: each for each in job.last_start}
    for entry in reversed(job.entries):
        now, trials = latest.get(entry.trial.loader_key), job.trials_of(entry)
        if now is None or now.start == entry.start or entry is not trials[-1] or not entry.trial.promise:
            continue
        at_first, at_present = trials[0].trial.knobs, now.trial.knobs
        changes = {name: value for name, value in entry.trial.knobs.items() if value != at_first.get(name)}
        if lost := {name: value for name, value in changes.items() if value != at_present.get(name)}:
            who = "An earlier start"
            if entry.node.slurm_job not in (None, now.node.slurm_job):
                who = f"Slurm job {entry.node.slurm_job}, which used this folder before,"
            return f"{who} was changed to {show_settings(lost)} while it ran. That did not carry over to this one."
    return ""
