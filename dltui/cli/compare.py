"""Say whether B is faster or slower than A.

Each is a session, SESSION:TRIAL, or a file that --json wrote. Of a sweep, the fastest settings count.
"""

from __future__ import annotations

import argparse
import json
import math
import os
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.protocol.events import FORMAT

if TYPE_CHECKING:
    from dltui.analysis.comparison import Side

EXAMPLES = """\
  dltui compare 20261225-1015 20261225-1040
  dltui compare 20261225-1015:1 20261225-1015:3
  dltui compare baseline.json new.json --fail-under 0.95 --only-if-clear"""

_MOST_BYTES = 64 << 20
_MOST_DEPTH = 100
_UNDER = 3  # exit statuses
_CANNOT_TELL = 4


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the baseline")
    parser.add_argument("b", metavar="B", help="what is compared with it")
    parser.add_argument("--fail-under", type=float, metavar="RATIO", help="exit with 3 if B over A is less than this")
    parser.add_argument(
        "--only-if-clear",
        action="store_true",
        help="exit with 3 only if the whole interval is under it, and with 4 if the runs cannot tell",
    )
    options.add_json(parser)


def _read_json(name: str) -> Any:
    from dltui.model.nesting import values_at_depth
    from dltui.model.text import SAVE_AS_UTF8, read_at_most, undecodable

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


def _summary(name: str) -> dict[str, Any]:
    from dltui.cli.opening import open_session
    from dltui.model.secrets import Redactor
    from dltui.report.summary import summary

    if not os.path.isfile(name):
        return summary(open_session(name))
    stored = _read_json(name)
    if stored["format"] > FORMAT:
        raise UsageError(f"{name} has format {stored['format']}, and this dltui reads {FORMAT}; upgrade dltui")
    redact = Redactor()  # an earlier release hid less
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
    from dltui.analysis.comparison import leeway_of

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
    from dltui.analysis.comparison import leeway_of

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


def _side(text: str, is_gate: bool) -> Side:
    from dltui.analysis.comparison import Side
    from dltui.session.fold import MALFORMED
    from dltui.session.state import is_training

    name, _, number = text.rpartition(":")
    if not number.isdecimal() or os.path.exists(text):
        name, number = text, ""
    try:
        whole = _summary(name)
        groups = _repeats(whole["trials"], number)
        gaps = [{**gap, "what": str(gap["what"]), "text": str(gap["text"])} for gap in whole.get("gaps", [])]
        if not groups:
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
        side = Side(text, chosen, whole.get("machine") or {}, gaps, leeway)
        # A malformed file must fail here, where it can still be named.
        side.described()
        side.stage_ms()
    except UsageError:
        raise
    except MALFORMED:
        raise UsageError(f"{name} is not a summary that dltui wrote") from None
    return side


def run(arguments: argparse.Namespace) -> int:
    from dltui.analysis.comparison import TooMuchMissing, compare, withheld
    from dltui.report.tables import Printer
    from dltui.report.verdicts import comparison_lines

    if arguments.fail_under is not None and not arguments.fail_under > 0:
        raise UsageError(f"--fail-under must be more than 0, not {arguments.fail_under:g}")
    if arguments.only_if_clear and arguments.fail_under is None:
        raise UsageError("--only-if-clear goes with --fail-under RATIO")
    options.check_json(arguments.json)
    is_gate = arguments.fail_under is not None
    a, b = _side(arguments.a, is_gate), _side(arguments.b, is_gate)
    out = Printer(options.report_stream(arguments))
    try:
        result = compare(a, b)
    except TooMuchMissing as error:
        # An earlier result at that path must not pass for this one.
        options.write_json(arguments.json, {"format": FORMAT, **withheld(a, b)})
        if not is_gate:
            raise
        out.line(f"These runs cannot tell whether it is under {arguments.fail_under:g}: {error}.", "yellow")
        return _CANNOT_TELL
    options.write_json(arguments.json, {"format": FORMAT, **result})
    verdict, *details = comparison_lines(result)
    out.line(verdict, "bold")
    for line in details:
        out.line(line)
    least = arguments.fail_under or 0
    low = high = result["ratio"]
    if arguments.only_if_clear:
        low, high = result["interval"] or (0, math.inf)
    leeway = a.whole_leeway() * b.whole_leeway()
    if high * leeway < least:
        out.line(f"That is under {least:g}.", "red")
        return _UNDER
    if low / leeway < least:
        out.line(f"These runs cannot tell whether it is under {least:g}. Longer ones, or --repeat, would.", "yellow")
        return _CANNOT_TELL
    return 0
