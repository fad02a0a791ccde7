"""Reading the two sides of `dltui compare`."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from dltui.analysis.comparing.costs import Costs
from dltui.analysis.comparison import Side, leeway_of
from dltui.cli.opening import open_session
from dltui.model.errors import UsageError
from dltui.model.nesting import values_at_depth
from dltui.model.secrets import Redactor
from dltui.model.text import SAVE_AS_UTF8, read_at_most, undecodable
from dltui.protocol.events import FORMAT
from dltui.report.summary import summary
from dltui.session.fold import MALFORMED
from dltui.session.reading import Session
from dltui.session.state import is_training

_MOST_BYTES = 64 << 20
_MOST_DEPTH = 100


@dataclass(frozen=True)
class Compared:
    of_trials: Side
    of_job: Side | None
    """None unless its whole job can be compared."""
    session: Session | None
    """None for a file or for one trial, which have no rates over time."""


def _read_json(name: str) -> Any:
    too_deep = UsageError(f"{name} is nested deeper than the limit of {_MOST_DEPTH} levels")
    try:
        stored = json.loads(read_at_most(Path(name), _MOST_BYTES))
    except RecursionError:
        raise too_deep from None
    except UnicodeDecodeError as error:
        raise undecodable(error, name, error.encoding, SAVE_AS_UTF8) from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{name} is not a summary that dltui wrote: {error}; give a file from --json") from None
    if values_at_depth(stored, _MOST_DEPTH):
        raise too_deep
    return stored


def _stored_summary(name: str) -> dict[str, Any]:
    stored = _read_json(name)
    if stored["format"] > FORMAT:
        raise UsageError(f"{name} has format {stored['format']}, and this dltui reads {FORMAT}; upgrade dltui")
    redact = Redactor()  # An earlier release hid less.
    for trial in stored["trials"]:
        redact.learn(trial["knobs"])
    return dict(redact.everything_in(stored))


def _counts(trial: dict[str, Any]) -> bool:
    """A job that is killed, or fails later on, has still measured its loader."""
    # Stored summaries have only these words to tell that by.
    return bool(trial["status"] != "failed" or str(trial.get("error")).startswith("the command ended with"))


def _may_hide_a_trial(gap: dict[str, Any]) -> bool:
    """A gap during a trial shows in that trial's figures, and one line is no trial."""
    if gap["what"] != "measurements":
        return False
    return gap["end_s"] is None or (not gap["trials"] and gap["records"] != 1)


def _leeway_of_choice(whole: dict[str, Any], chosen: list[dict[str, Any]], unit: str) -> float:
    """The fastest settings count, and with nothing missing they might have been others."""
    if any(map(_may_hide_a_trial, whole.get("gaps", []))) or any(each["rank"] is None for each in whole["trials"]):
        return math.inf
    leeway, rate = leeway_of(chosen), fmean(each[unit] for each in chosen)
    for rival in filter(_counts, whole["trials"]):
        is_alike = (rival["rank"], rival["loader"]) == (chosen[0]["rank"], chosen[0]["loader"])
        if is_alike and (own := leeway_of([rival])) > 1:
            if not rival[unit]:
                return math.inf
            leeway = max(leeway, rival[unit] * own / rate)
    return leeway


def _leeway_of_named(trial: dict[str, Any], is_gate: bool) -> float:
    """Whoever names a trial that was cut off asks about the part that was recorded. No gate passes on that."""
    was_cut_off = trial.get("missing_s", 0) is None
    if was_cut_off and not is_gate:
        return 1
    return leeway_of([trial])


def _repeats(trials: list[dict[str, Any]], number: str) -> dict[str, list[dict[str, Any]]]:
    """Groups the measured trials that had the same settings. If a trial's number is given, only that one counts."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for trial in trials:
        if not trial["samples_per_s"]:
            continue
        is_wanted = str(trial["trial"]) == number if number else _counts(trial)
        if is_wanted:
            groups.setdefault(repr([trial[key] for key in ("source", "rank", "loader", "knobs")]), []).append(trial)
    return groups


def _of_trials(text: str, whole: dict[str, Any], number: str, is_gate: bool) -> Side:
    groups = _repeats(whole["trials"], number)
    gaps = [{**gap, "what": str(gap["what"]), "text": str(gap["text"])} for gap in whole.get("gaps", [])]
    if not groups:
        name = text.removesuffix(f":{number}")
        said = [f"{name} has no measured trial {number}".strip(), *(gap["text"].rstrip(".") for gap in gaps)]
        raise UsageError(". ".join(said))

    has_tokens = all(each.get("tokens_per_s") for repeats in groups.values() for each in repeats)
    unit = "tokens_per_s" if has_tokens else "samples_per_s"

    def preference(repeats: list[dict[str, Any]]) -> tuple[bool, int, float]:
        """A training loader comes first, then the lowest rank, and then the fastest settings."""
        first = repeats[0]
        return is_training(first["loader"]), -(first["rank"] or 0), fmean(each[unit] for each in repeats)

    chosen = max(groups.values(), key=preference)
    leeway = _leeway_of_named(chosen[0], is_gate) if number else _leeway_of_choice(whole, chosen, unit)
    return Side(text, chosen, whole.get("machine") or {}, gaps, leeway, around=whole.get("surroundings"))


def _of_job(side: Side, whole: dict[str, Any]) -> Side | None:
    """Of its settings, those count that the first rank had last."""
    if not (stored := (whole.get("job") or {}).get("costs")):
        return None
    costs, first = msgspec.convert(stored, Costs), side.repeats[0]
    trials = sorted(whole["trials"], key=lambda each: (each["rank"] or 0, -each["trial"]))
    own = [each for each in trials if each["loader"] == first["loader"] and each["samples_per_s"]]
    others = [each for each in trials[::-1] if each["loader"] != first["loader"] and each["rank"] == first["rank"]]
    leeway = max(side.whole_leeway(), leeway_of(own))
    return replace(side, repeats=own, leeway=leeway, job=costs, other_loaders=others)


def read_side(text: str, is_gate: bool, part: tuple[float, float] | None) -> Compared:
    """`text` is a session, SESSION:TRIAL or a file."""
    name, _, number = text.rpartition(":")
    if not number.isdecimal() or os.path.exists(text):
        name, number = text, ""
    if part and os.path.isfile(name):
        raise UsageError(f"{name} has only the figures of a whole run; --from and --to need its session")
    try:
        session = None if os.path.isfile(name) else open_session(name, part)
        whole = summary(session) if session else _stored_summary(name)
        side = _of_trials(text, whole, number, is_gate)
        if number:
            compared = Compared(side, of_job=None, session=None)
        else:
            compared = Compared(side, _of_job(side, whole), session)
        # A malformed file must fail here, where it can still be named.
        for each in filter(None, (side, compared.of_job)):
            each.check()
    except UsageError:
        raise
    except MALFORMED:
        raise UsageError(f"{name} is not a summary that dltui wrote") from None
    return compared


def like_with_like(a: Compared, b: Compared) -> tuple[Side, Side]:
    """One rank's loader cannot be set against a whole job."""
    if a.of_job and b.of_job:
        return a.of_job, b.of_job
    return a.of_trials, b.of_trials
