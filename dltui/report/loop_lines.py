"""A loop with no known loader, in words and as JSON."""

from __future__ import annotations

from typing import Any

from dltui.model import units
from dltui.protocol.loop_lines import Doing, LoopLine, SeenLoop
from dltui.report.tables import Printer
from dltui.session.reading import Session

_PRINTED_LINES = 10
_PRINTED_CODE = 44
_DOINGS: dict[Doing, str] = {
    "reading": "reads",
    "decoding": "decodes",
    "indexing": "indexes",
    "waiting": "waits",
    "training": "model",
    "device": "device",
    "unknown": "",
}


def loop_without_a_loader(session: Session) -> SeenLoop | None:
    if any(trial.is_probed for node in session.nodes for trial in node.trials):
        return None
    return next((node.seen_loop for node in session.nodes if node.seen_loop), None)


def loading_line(loop: SeenLoop) -> LoopLine | None:
    return next((each for each in loop["lines"] if each["loading_stacks"]), None)


def _loading_share(loop: SeenLoop) -> float | None:
    stacks = sum(each["loading_stacks"] for each in loop["lines"])
    return stacks / loop["stacks"] if stacks else None


def doing_words(line: LoopLine) -> str:
    words = _DOINGS[line["doing"]]
    return f"loads: {words}" if line["loading_stacks"] else words


def loop_headline(loop: SeenLoop) -> str:
    if (share := _loading_share(loop)) is None:
        return "No known loader, and no line of the loop was seen to load."
    return f"No known loader. Loading takes about {units.percent(share)} of the loop's time."


def loading_words(loop: SeenLoop) -> str:
    if (line := loading_line(loop)) is None:
        return "Which line loads cannot be told: it is too quick to be seen, or its stacks do not show what it does."
    where = f", most of all at {line['busiest']}" if line["busiest"] else ""
    return f"{line['line']} loads{where}. A device may work meanwhile, so what that costs was not measured."


def how_to_measure(loop: SeenLoop) -> tuple[str, str]:
    """A sentence, and the code that it announces."""
    if loop["watch"] and (line := loading_line(loop)):
        return f"For exact figures, replace {line['line']} with this, which needs `dltui run`:", loop["watch"]
    sentence = "For exact figures, wrap what makes a batch like this, which needs `dltui run`:"
    return sentence, "import dltui; batch = dltui.watch(lambda: WHAT_MAKES_IT)()"


def loop_fields(loop: SeenLoop) -> dict[str, Any]:
    loading = loading_line(loop)
    return {
        "stacks": loop["stacks"],
        "loading_line": loading and loading["line"],
        "loading_share": _loading_share(loop),
        "watch": loop["watch"] or None,
        "unread": loop["unread"] or None,
        "lines": [
            {
                "line": each["line"],
                "code": each["code"] or None,
                "share": each["stacks"] / loop["stacks"],
                "doing": each["doing"],
                "loads": each["loading_stacks"] > 0,
                "busiest": each["busiest"] or None,
            }
            for each in loop["lines"]
        ],
    }


def print_loop(out: Printer, loop: SeenLoop) -> None:
    if loop["unread"]:
        out.line(f"Stacks cannot be read: {loop['unread']}.")
        return
    out.line(loop_headline(loop), "bold")
    out.line(f"Where the loop's time goes, by {units.plural(loop['stacks'], 'stack')}:")
    rows = []
    for each in loop["lines"][:_PRINTED_LINES]:
        code = each["code"]
        if len(code) > _PRINTED_CODE:
            code = f"{code[: _PRINTED_CODE - 3]}..."
        rows.append([units.percent(each["stacks"] / loop["stacks"]), each["line"], doing_words(each), code])
    out.table(("time", "line", "does", "code"), rows, left=(1, 2, 3))
    out.line(loading_words(loop))
    if (line := loading_line(loop)) and line["busiest_code"]:
        out.line(f"{line['busiest']}  {line['busiest_code']}", "cyan", "  ")
    sentence, code = how_to_measure(loop)
    out.line(sentence)
    out.unbroken(f"  {code}", "cyan")
