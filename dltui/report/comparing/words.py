"""What a comparison says. The printed text, the screen and the pages only dress it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, NamedTuple

from dltui.model import units
from dltui.model.knobs import show_value

Fields = Mapping[str, Any]

_VERDICTS = {"faster": "B is faster", "slower": "B is slower", "unclear": "No clear difference"}
_LEAST_SHOWN_SHARE = 0.005
_OTHER_STEP_SIZE = 1.1
_LONG_VALUE = 24
_MOST_STAGES = 5


@dataclass(frozen=True)
class PartRow:
    """A part of the account, with its seconds for the same work."""

    name: str
    a_s: float
    b_s: float
    change: str = ""
    """Such as "7.0 s lost". This and the rest are empty unless it has moved."""
    pace: str = ""
    """Such as "20 ms to 40 ms a step"."""
    details: Sequence[str] = ()


class Differing(NamedTuple):
    what: str
    a: str
    b: str


@dataclass(frozen=True)
class Told:
    """A whole comparison in words."""

    names: tuple[str, str]
    verdict: str
    """One of faster, slower and unclear."""
    headline: str
    remarks: list[str]
    work: str
    """Such as "for A's 360 steps"."""
    parts: list[PartRow]
    """Those that moved come first, the largest move first."""
    differing: list[Differing]
    unknown: str
    gaps: list[str]

    @property
    def moved(self) -> list[PartRow]:
        return [part for part in self.parts if part.change]

    @property
    def longest_s(self) -> float:
        return max(max(part.a_s, part.b_s) for part in self.parts)

    @property
    def nothing_moved(self) -> str:
        """What to say in place of the parts that moved. It is empty if there are some."""
        return "" if self.moved else "No part of the time moved clearly, and by enough to matter."

    @property
    def nothing_differed(self) -> str:
        if self.differing:
            return ""
        if self.unknown:
            return "Nothing that was recorded differed around the runs."
        return "Nothing that is recorded differed around the runs."


def _times(judged: Fields) -> str:
    spread = "too short for an interval"
    if judged["interval"]:
        spread = "95% interval {:.3f} to {:.3f}".format(*judged["interval"])
    return f"{judged['ratio']:.3f} times A ({spread})"


def headline(result: Fields) -> str:
    rates = " and ".join(f"{key.upper()} {units.number(result[key][result['unit']])}" for key in "ab")
    return f"{_VERDICTS[result['verdict']]}: {_times(result)}. {rates} {result['unit'].partition('_')[0]}/s."


def _without_incidents(result: Fields) -> list[str]:
    if not any(each["kind"] == "incident" for each in result["changes"]):
        return []
    steady = result["without_incidents"]
    if steady["verdict"] != "unclear":
        return [f"Without the incidents, {_VERDICTS[steady['verdict']]}: {_times(steady)}."]
    if result["verdict"] == "unclear":
        return [f"Without the incidents, B is {_times(steady)}."]
    return [f"That comes from incidents. Without them there is no clear difference: {_times(steady)}."]


def _step_size(result: Fields) -> list[str]:
    """Times for a step can be read only beside this."""
    unit = result["unit"].partition("_")[0]
    if not all(result[key]["steps"] for key in "ab"):
        return []
    a, b = (result[key][unit] / result[key]["steps"] for key in "ab")
    if max(a, b) < _OTHER_STEP_SIZE * min(a, b):
        return []
    return [f"A step holds {units.number(a)} {unit} in A, and {units.number(b)} in B."]


def _evened(result: Fields) -> list[str]:
    names = [part["what"] for part in result["account"] if part["is_evened"] and _is_shown(part, result)]
    if not names:
        return []
    return [f"The runs differ in length, so these count as coming equally often in both: {', '.join(names)}."]


def stage_lines(result: Fields) -> list[str]:
    stages = [f"{each['name']} {_ms(each['a_ms'])} to {_ms(each['b_ms'])}" for each in result["stages"][:_MOST_STAGES]]
    if not stages:
        return []
    return [f"Stages that moved, per sample: {', '.join(stages)}."]


def _other_stages(result: Fields) -> list[str]:
    """Whoever profiles a loader wants to know of its stages, also if nobody waited for them."""
    if any(each["kind"] == "stage" for each in result["changes"]):
        return []
    return stage_lines(result)


def _ms(value: float | None) -> str:
    return units.duration(value * 1e6) if value else "none"


def span_words(seconds: float) -> str:
    return units.seconds(seconds) if seconds else "none"


def _from_to(values: Iterable[str]) -> str:
    """A value that both runs have is said once."""
    return " to ".join(dict.fromkeys(values))


def _pace(part: Fields) -> str:
    """A pause is told by its length and its count, and a steady part by its time in each step."""
    if any(part["count"]):
        lengths = _from_to(units.seconds(each) for each in part["each_s"] if each)
        counts = _from_to(f"{round(each or 0, 1):,g}" for each in part["count"])
        times = "once" if counts == "1" else f"{counts} times"
        return f"{lengths} each, {times}"
    if part["step_ms"] == [None, None]:
        return ""
    return "{} to {} a step".format(*map(_ms, part["step_ms"]))


def _place(line: str | None, code: str | None) -> str:
    return "  ".join(filter(None, (line, code)))


def _detail(change: Fields) -> str:
    if change["kind"] == "line":
        return f"{units.seconds(abs(change['b'] - change['a']))} at {_place(change['what'], change['code'])}"
    if change["kind"] == "stage":
        words = f"{change['what']} {_ms(change['a'])} to {_ms(change['b'])} a sample"
    else:
        side = "b" if change["a"] is None else "a"
        when = f"{units.clock(change['start_s'])} to {units.clock(change['end_s'])}"
        words = f"In {side.upper()}, {when}: {change['what']}, which cost {units.seconds(change[side])}"
    if place := _place(change["line"], change["code"]):
        words += f", at {place}"
    return words


def _change(lost_s: float) -> str:
    return f"{units.seconds(abs(lost_s))} {'lost' if lost_s > 0 else 'gained'}"


def _is_shown(part: Fields, result: Fields) -> bool:
    return bool(max(part["a"], part["b"]) >= _LEAST_SHOWN_SHARE * result["a"]["seconds"])


def _parts(result: Fields) -> list[PartRow]:
    rows = []
    for part in result["changes"]:
        if part["kind"] == "part":
            details = [_detail(each) for each in result["changes"] if each.get("part") == part["what"]]
            if not details and any(part["count"]) and part["line"]:
                details = [_place(part["line"], part["code"])]
            rows.append(PartRow(part["what"], part["a"], part["b"], _change(part["lost_s"]), _pace(part), details))
    still = [part for part in result["account"] if not part["has_moved"] and _is_shown(part, result)]
    return rows + [PartRow(part["what"], part["a"], part["b"]) for part in still]


def value_words(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if name == "memory" and isinstance(value, (int, float)):
        return units.size(value)
    if isinstance(value, str):
        return value
    return show_value(value)


def _without_what_both_have(a: str, b: str) -> tuple[str, str]:
    """Of two long texts, such as commands, the words that differ and their neighbours."""
    if max(len(a), len(b)) <= _LONG_VALUE:
        return a, b
    old, new = a.split(" "), b.split(" ")
    same_start = len(commonprefix([old, new]))
    same_end = len(commonprefix([old[same_start:][::-1], new[same_start:][::-1]]))
    for words in (old, new):
        if same_end > 2:
            words[1 - same_end :] = ["..."]
        if same_start > 3:
            words[: same_start - 2] = ["..."]
    return " ".join(old), " ".join(new)


def _differing(result: Fields) -> list[Differing]:
    found = []
    for each in result["changes"]:
        if each["kind"] in ("setting", "machine", "around"):
            a, b = (value_words(each["what"], each[key]) for key in "ab")
            found.append(Differing(each["what"], *_without_what_both_have(a, b)))
    return found


def gap_lines(result: Fields) -> list[str]:
    return [f"In {gap['side'].upper()}: {gap['text']}" for gap in result["gaps"]]


def _part_chosen(part: tuple[float, float] | None) -> list[str]:
    if part is None:
        return []
    from_s, to_s = part
    if math.isinf(to_s):
        return [f"Only the time from {units.clock(from_s)} on counts."]
    return [f"Only the time from {units.clock(from_s)} to {units.clock(to_s)} counts."]


def tell(result: Fields, part: tuple[float, float] | None = None) -> Told:
    """`part` is what --from and --to have chosen."""
    unknown = ""
    if result["unknown"]:
        unknown = f"Not compared, for want of records: {'; '.join(result['unknown'])}."
    return Told(
        names=(result["a"]["name"], result["b"]["name"]),
        verdict=result["verdict"],
        headline=headline(result),
        remarks=[
            *_part_chosen(part),
            *_without_incidents(result),
            *_step_size(result),
            *_evened(result),
            *_other_stages(result),
        ],
        work=f"for the work of A's {units.plural(round(result['a']['steps']), 'step')}",
        parts=_parts(result),
        differing=_differing(result),
        unknown=unknown,
        gaps=gap_lines(result),
    )
