"""Figures as people read them. What was not measured is a dash."""

from __future__ import annotations

import math

ABSENT = "-"


def number(value: float | None) -> str:
    """Three significant digits, and whole numbers in full below a million."""
    if value is None:
        return ABSENT
    magnitude = abs(value)
    if magnitude >= 999_500_000:
        return f"{value / 1e9:.3g}G"
    if magnitude >= 999_500:
        return f"{value / 1e6:.3g}M"
    if magnitude >= 99.95 or value == int(value):
        return f"{value:,.0f}"
    if magnitude >= 9.995:
        return f"{value:.1f}"
    if magnitude >= 0.01:
        return f"{value:.2f}"
    return f"{value:.1g}"


def _with_unit(value: float, unit: str) -> str:
    """A value below ten keeps one decimal."""
    if value < 9.95:
        return f"{value:.1f} {unit}"
    return f"{value:.0f} {unit}"


def duration(ns: float | None) -> str:
    if ns is None:
        return ABSENT
    if ns < 999.5:
        return f"{ns:.0f} ns"
    for unit, scale, limit in (("µs", 1e3, 999.5), ("ms", 1e6, 999.5), ("s", 1e9, 120)):
        if ns / scale < limit:
            return _with_unit(ns / scale, unit)
    seconds = ns / 1e9
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    if seconds < 172_800:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds / 86400:.0f} days"


def seconds(value: float | None) -> str:
    if value is None:
        return ABSENT
    return duration(value * 1e9)


def size(amount: float | None) -> str:
    if amount is None:
        return ABSENT
    power = min(5, int(math.log(max(abs(amount), 1) * 1.024, 1024)))
    if power == 0:
        return f"{amount:.0f} B"
    return _with_unit(amount / 1024**power, ("B", "KiB", "MiB", "GiB", "TiB", "PiB")[power])


def megabytes_per_s(bytes_per_s: float | None) -> str:
    """In millions, as disks and networks are sold."""
    if bytes_per_s is None:
        return ABSENT
    return f"{number(bytes_per_s / 1e6)} MB/s"


def percent(share: float | None) -> str:
    if share is None:
        return ABSENT
    if 0 < share < 0.005:
        return "<1%"
    return f"{share:,.0%}"


def margin(share: float | None) -> str:
    if share is None:
        return ""
    if share < 0.0095:
        return f"±{max(share, 0.001):.1%}"
    return f"±{share:,.0%}"


def change(ratio: float) -> str:
    return changes(ratio)[0]


def changes(*ratios: float) -> list[str]:
    """All in one unit, as for a value and its interval."""
    if max(ratios) >= 3:
        return [f"{ratio:,.1f}x" for ratio in ratios]
    return [f"{ratio - 1:+.0%}".replace("-0%", "+0%") for ratio in ratios]


def clock(elapsed_s: float) -> str:
    minutes, second = divmod(int(max(elapsed_s, 0)), 60)
    hours, minute = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d {hours % 24}:{minute:02}"
    if hours:
        return f"{hours}:{minute:02}:{second:02}"
    return f"{minute}:{second:02}"


def plural(count: float, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    if count < 1e6:
        return f"{number(count)} {noun}s"
    return f"{count:,.0f} {noun}s"
