"""Knobs: settings declared once, which drive validation, the settings panel, the tuner and the CSV."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, cast

from dltui.model.errors import UsageError
from dltui.protocol.events import PackedKnob, Value

Settings = dict[str, Value]

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_POWERS_OF_TWO = tuple(2**power for power in range(31))
_ROUND_NUMBERS = tuple(float(f"{digit}e{power}") for power in range(-4, 10) for digit in (1, 2, 5))


@dataclass(frozen=True)
class Knob:
    """A setting of a workload. Its type is that of its default."""

    name: str
    default: Value
    help: str = ""
    choices: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    steps: tuple[float, ...] = ()
    """The values that the arrow keys move through. Any value within the bounds may be typed."""

    def parse(self, given: object) -> Value:
        """The value that `given`, text or already typed, stands for."""
        text = str(given).strip()
        if isinstance(self.default, bool):
            if text.lower() not in _BOOLEANS:
                raise UsageError(f"{self.name} must be true or false, not '{text}'")
            return _BOOLEANS[text.lower()]
        if not isinstance(self.default, str):
            return self._parse_number(text)
        if not self.choices:
            return str(given)
        for choice in self.choices:
            if choice.lower() == text.lower():
                return choice
        raise UsageError(f"{self.name} must be one of {', '.join(self.choices)}, not '{text}'")

    def _parse_number(self, text: str) -> float:
        whole = isinstance(self.default, int)
        try:
            number: float = int(text) if whole and text.lstrip("+-").isdigit() else float(text)
            if not math.isfinite(number) or (whole and number != int(number)):
                raise ValueError(text)
        except (ValueError, OverflowError):
            wanted = "a whole number" if whole else "a number"
            raise UsageError(f"{self.name} must be {wanted}, not '{text}'") from None
        if self.low is not None and number < self.low:
            raise UsageError(f"{self.name} must be at least {self.low:,}, not {text}")
        if self.high is not None and number > self.high:
            raise UsageError(f"{self.name} must be at most {self.high:,}, not {text}")
        return int(number) if whole else number

    def stepped(self, value: Value, direction: int) -> Value:
        """The next value up (1) or down (-1); `value` itself where there is none."""
        if isinstance(value, bool):
            return not value
        if isinstance(value, str):
            if not self.choices:
                return value
            if value not in self.choices:
                return self.choices[0]
            return self.choices[(self.choices.index(value) + direction) % len(self.choices)]
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        ahead = [step for step in self._ladder(value) if (step - value) * direction > 0 and low <= step <= high]
        if not ahead:
            return value
        return type(self.default)(min(ahead, key=lambda step: abs(step - value)))

    def _ladder(self, value: float) -> Iterable[float]:
        if self.steps:
            return self.steps
        assert not isinstance(self.default, str)
        sizes = (0, 3, 6, *_POWERS_OF_TWO) if isinstance(self.default, int) else (0, *_ROUND_NUMBERS)
        negative = min(value, self.default) < 0
        return (self.default, *sizes, *(-size for size in sizes if negative))

    def pack(self) -> PackedKnob:
        fields = asdict(self).items()
        return cast(
            PackedKnob, {key: value for key, value in fields if key == "default" or value not in (None, (), "")}
        )

    @classmethod
    def unpack(cls, packed: Mapping[str, Any]) -> Knob:
        return cls(**{**packed, "choices": tuple(packed.get("choices", ())), "steps": tuple(packed.get("steps", ()))})


def parse_settings(knobs: Iterable[Knob], given: Mapping[str, object]) -> Settings:
    """Check and type the settings that were given."""
    by_name = {knob.name: knob for knob in knobs}
    for name in given:
        if name not in by_name:
            raise UsageError.unknown("knob", name, by_name, code="unknown_knob")
    return {name: by_name[name].parse(value) for name, value in given.items()}


def split_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise UsageError(f"expected NAME=VALUE, not '{text}'")
    return name.strip(), value


def split_values(text: str) -> list[str]:
    """The values of a sweep. A backslash before a comma keeps it in the value."""
    return [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", text)]


def show_settings(settings: Mapping[str, object]) -> str:
    return " ".join(f"{name}={show_value(value)}" for name, value in settings.items())


def show_value(value: object) -> str:
    """A value as the user would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value)
