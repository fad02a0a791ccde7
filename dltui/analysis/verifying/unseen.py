"""What a comparison has left out, said only where it applies."""

from __future__ import annotations

from dltui.protocol.baselines import Examination

_MOST_NAMED = 3


def notes_on_what_was_not_seen(before: Examination, after: Examination) -> list[str]:
    old, new = before["loop"], after["loop"]
    notes = []
    if lines := new["changes_loader_at"] or old["changes_loader_at"]:
        when = "may change" if new["changes_loader_at"] else "of the baseline may have changed"
        notes.append(f"The loop {when} the loader at {' and '.join(lines)}. That was not repeated for later epochs.")
    if old["digest"] != new["digest"]:
        notes.append("The training loop was edited too. It did not run, so that edit was not verified.")
    elif new["digest"] is None:
        notes.append("The trainer's callbacks did not run, so what they change between epochs was not seen.")
    if others := after["other_loaders"]:
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        notes.append(f"Not compared: {', '.join(others[:_MOST_NAMED])}{more}. --loader NAME records another loader.")
    return notes
