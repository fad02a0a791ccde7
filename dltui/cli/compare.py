"""Say whether B is faster or slower than A, and what changed.

Each is a session, SESSION:TRIAL, or a file that --json wrote. Two jobs are compared whole, with all their ranks. Of a
sweep, the fastest settings count.
"""

from __future__ import annotations

import argparse
import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dltui.cli import options
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.protocol.events import FORMAT

if TYPE_CHECKING:
    from dltui.cli.compared import Compared
    from dltui.report.charts import Chart
    from dltui.report.comparing.words import Told
    from dltui.report.tables import Printer

EXAMPLES = """\
  dltui compare 20261225-1015 20261225-1040
  dltui compare 20261225-1015 20261225-1040 --screen
  dltui compare 20261225-1015 20261225-1040 --from 0:10:00 --out results --format html
  dltui compare 20261225-1015:1 20261225-1015:3
  dltui compare baseline.json new.json --fail-under 0.95 --only-if-clear"""

# These two are exit statuses.
_UNDER = 3
_CANNOT_TELL = 4
_PAGES = {"html": "comparison.html", "markdown": "comparison.md"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the baseline")
    parser.add_argument("b", metavar="B", help="what is compared with it")
    options.add_part(parser)
    parser.add_argument("--screen", action="store_true", help="show the two side by side, with their rates over time")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write the comparison as one page in this folder")
    parser.add_argument("--format", choices=tuple(_PAGES), help="of that page (default: html)")
    parser.add_argument("--force", action="store_true", help="replace that page if it exists")
    parser.add_argument("--fail-under", type=float, metavar="RATIO", help="exit with 3 if B over A is less than this")
    parser.add_argument(
        "--only-if-clear",
        action="store_true",
        help="exit with 3 only if the whole interval is under it, and with 4 if the runs cannot tell",
    )
    options.add_json(parser)
    options.add_screen(parser)


def _check(arguments: argparse.Namespace) -> None:
    """Refuses what is wrong before any session is read."""
    if arguments.fail_under is not None and not arguments.fail_under > 0:
        raise UsageError(f"--fail-under must be more than 0, not {arguments.fail_under:g}")
    if arguments.only_if_clear and arguments.fail_under is None:
        raise UsageError("--only-if-clear goes with --fail-under RATIO")
    if (arguments.format or arguments.force) and arguments.out is None:
        raise UsageError("--format and --force go with --out DIR, the folder for the page")
    if arguments.out is not None and not arguments.force:
        from dltui.report.exports import refuse_to_replace

        refuse_to_replace(arguments.out, [_PAGES[arguments.format or "html"]])
    if arguments.screen:
        from dltui.cli.dashboard import check_screen

        check_screen(arguments, "dltui compare without --screen")
    options.check_json(arguments.json)


def _charts(a: Compared, b: Compared, by_tokens: bool) -> dict[str, Chart]:
    from dltui.cli.steps import StepProgress
    from dltui.report.comparing.rates import Charted, rates_over_time

    sides = {}
    for label, side in (("A", a), ("B", b)):
        if side.session:
            sides[label] = Charted(side.session, side.of_job.costs().incidents if side.of_job else [])
    progress = StepProgress()
    try:
        with os_errors_as_usage("cannot read the sessions"):
            return rates_over_time(sides, by_tokens, functools.partial(progress.show, "Reading the rates"))
    finally:
        progress.clear()


def _write_page(arguments: argparse.Namespace, told: Told, charts: dict[str, Chart]) -> Path:
    from dltui.report.comparing.pages import html_page, markdown_page
    from dltui.report.exports import write_files

    form = arguments.format or "html"
    text = html_page(told, charts) if form == "html" else markdown_page(told, charts)
    writers = {_PAGES[form]: lambda path: path.write_text(text, encoding="utf-8")}
    return write_files(arguments.out, dict(writers), arguments.force)[0]


def _gate(arguments: argparse.Namespace, result: dict[str, Any], leeway: float, out: Printer) -> int:
    """`leeway` is the factor by which missing records may have moved the ratio."""
    least = arguments.fail_under or 0
    low = high = result["ratio"]
    if arguments.only_if_clear:
        low, high = result["interval"] or (0, math.inf)
    if high * leeway < least:
        out.line(f"That is under {least:g}.", "red")
        return _UNDER
    if low / leeway < least:
        out.line(f"These runs cannot tell whether it is under {least:g}. Longer ones, or --repeat, would.", "yellow")
        return _CANNOT_TELL
    return 0


def run(arguments: argparse.Namespace) -> int:
    from dltui.analysis.comparison import TooMuchMissing, compare, withheld
    from dltui.cli.compared import like_with_like, read_side
    from dltui.report.comparing.printed import print_comparison
    from dltui.report.comparing.words import tell
    from dltui.report.tables import Printer

    _check(arguments)
    is_gate = arguments.fail_under is not None
    part = options.part(arguments)
    runs = read_side(arguments.a, is_gate, part), read_side(arguments.b, is_gate, part)
    a, b = like_with_like(*runs)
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
    told, charts = tell(result, part), {}
    if arguments.screen or arguments.out is not None:
        charts = _charts(*runs, by_tokens=result["unit"] == "tokens_per_s")
    if arguments.screen:
        from dltui.ui.launch import view_comparison

        view_comparison(told, charts, arguments.theme, arguments.ascii)
    print_comparison(out, told)
    if arguments.out is not None:
        out.whole_line(f"The page is {_write_page(arguments, told, charts)}", "")
    elif options.report_stream(arguments).isatty() and not (arguments.screen or is_gate):
        out.line("Add --screen to see the two side by side, or --out DIR for a page.", "dim")
    return _gate(arguments, result, a.whole_leeway() * b.whole_leeway(), out)
