"""The account of a job's whole run, with which the overview begins."""

from __future__ import annotations

from itertools import cycle
from typing import NamedTuple

from dltui.analysis.run import Account, Part
from dltui.model import units
from dltui.model.text import printable
from dltui.ui.drawing.lines import Line, Span, box, first_fitting, fit, joined_words, padded, shares, shorten, width_of
from dltui.ui.snapshot import Snapshot
from dltui.ui.tabs import incidents

_COLOURS = {
    "steps": "good",
    "data": "warn",
    "copy": "warn soft",
    "ranks": "accent",
    "validation": "throughput",
    "pause": "memory",
    "span": "cpu",
    "start_up": "muted",
    "ending": "muted soft",
}
_SHADES = "█▒▓░"
_LEAST_NAMED = 0.005
_LEAST_BAR = 20
_LONGEST_NAME = 28
_GAP = "  "


class _Painted(NamedTuple):
    part: Part
    glyph: str
    role: str


def _painted(account: Account, has_colours: bool) -> list[_Painted]:
    """Parts of one kind are told apart by a paler colour, and without colours all are told apart by their shade."""
    painted: list[_Painted] = []
    for part, shade in zip(account.parts, cycle(_SHADES)):
        role = _COLOURS.get(part.kind, "border")
        if not has_colours:
            painted.append(_Painted(part, shade, role))
            continue
        if sum(each.part.kind == part.kind for each in painted) % 2:
            role += " soft"
        painted.append(_Painted(part, "▇", role))
    return painted


def _bar(parts: list[_Painted], width: int) -> Line:
    weights = [each.part.share for each in parts]
    if not sum(weights):
        return []
    return [Span(each.glyph * own, each.role) for each, own in zip(parts, shares(width, *weights), strict=True) if own]


def _entry(painted: _Painted, *, with_line: bool = True) -> Line:
    part = painted.part
    name = shorten(printable(part.name), _LONGEST_NAME)
    line = [Span(painted.glyph, painted.role), Span(f" {name} "), Span(units.percent(part.share), "text bold")]
    if with_line and part.line and part.line != part.name and part.kind in ("pause", "span"):
        line.append(Span(f" {shorten(printable(part.line), _LONGEST_NAME, keep_end=True)}", "muted"))
    return line


def _legend(parts: list[_Painted], width: int, height: int) -> list[Line]:
    """The largest parts, as far as there is room. No smaller one is named in place of a larger."""
    rows: list[Line] = []
    for painted in parts:
        if painted.part.share < _LEAST_NAMED:
            break
        entry = _entry(painted)
        room = width - width_of(rows[-1]) - len(_GAP) if rows else 0
        if len(rows) == height and width_of(entry) > room:
            entry = _entry(painted, with_line=False)
        if width_of(entry) <= room:
            rows[-1] += [Span(_GAP), *entry]
        elif len(rows) < height:
            rows.append(entry)
        else:
            break
    return rows


def _title(snapshot: Snapshot) -> str:
    """An attached job's account may begin later than the session, when dltui went inside."""
    account = snapshot.run.account
    if account is None:
        return snapshot.name_of_the_run.capitalize()
    if snapshot.attached:
        return f"Since {snapshot.run.moments.clock(account.since_s)}"
    return f"Whole run {units.clock(account.seconds)}"


def _unknown(snapshot: Snapshot) -> Span:
    return Span("not known yet" if snapshot.running else "not known", "muted")


def strip(snapshot: Snapshot, width: int, height: int, has_colours: bool) -> list[Line]:
    """Two rows without a box, for a small screen."""
    account, title = snapshot.run.account, [Span(f" {_title(snapshot)} ", "text bold")]
    if account is None:
        return [fit([*title, _unknown(snapshot)], width), fit([], width)]
    parts, room = _painted(account, has_colours), width - width_of(title) - 1
    news = first_fitting(room - _LEAST_BAR - len(_GAP), *incidents.in_brief(snapshot), [])
    if news:
        news = [Span(_GAP), *news]
    lines = [[*title, *_bar(parts, room - width_of(news)), *news]]
    lines += [[Span(" "), *row] for row in _legend(parts, width - 2, height - 1)]
    return [fit(line, width) for line in padded(lines, height)]


def _amounts(snapshot: Snapshot, account: Account, width: int) -> str:
    """What the run has got through, for the box's lower edge."""
    rates = {"samples/s": account.samples_per_s, "tokens/s": account.tokens_per_s}
    said = " and ".join(f"{units.number(rate)} {unit}" for unit, rate in rates.items() if rate)
    parts = []
    if said and snapshot.ranks > 1:  # With one rank, the throughput below says the same.
        parts.append(f"{said} on {snapshot.ranks:,} ranks together")
    if account.batches:
        parts.append(units.plural(account.batches, "step"))
    return joined_words(parts, width)


def panel(snapshot: Snapshot, width: int, height: int, has_colours: bool) -> list[Line]:
    account, inner = snapshot.run.account, width - 4
    if account is None:
        return box(_title(snapshot), [[_unknown(snapshot)]], width, height)
    parts = _painted(account, has_colours)
    body = [_bar(parts, inner), *_legend(parts, inner, height - 3)]
    return box(_title(snapshot), body, width, height, _amounts(snapshot, account, inner - 2))
