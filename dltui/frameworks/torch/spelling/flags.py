"""The option of the job's command line that fills a field, as argparse was told of it."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from dltui.frameworks.torch.spelling.expressions import Call, Literal, name_of
from dltui.frameworks.torch.spelling.program import Program
from dltui.probe.safety.inspecting import attributes, is_scalar
from dltui.protocol.events import Spelling

PARSING = frozenset(("parse_args", "parse_known_args", "parse_intermixed_args", "parse_known_intermixed_args"))
_UNTOLD = object()


class _Option(NamedTuple):
    flags: tuple[str, ...]
    default: Any
    is_switch: bool
    """It takes no value, and makes its field true."""


def _of_living_parsers(program: Program, field: str) -> list[_Option]:
    found = []
    for parser in program.instances(attributes(sys.modules.get("argparse")).get("ArgumentParser")):
        for action in map(attributes, tuple(attributes(parser).get("_actions", ()))):
            is_switch = action.get("nargs") == 0
            if action.get("dest") == field and (not is_switch or action.get("const") is True):
                found.append(_Option(tuple(action["option_strings"]), action.get("default"), is_switch))
    return found


def _declared_by(call: Call, field: str) -> _Option | None:
    flags = [each.value for each in call.arguments or () if isinstance(each, Literal) and type(each.value) is str]
    said = {name: each.value if isinstance(each, Literal) else _UNTOLD for name, each in call.keywords.entries.items()}
    long_first = sorted(flags, key=lambda flag: not flag.startswith("--"))
    if not flags or said.get("dest", long_first[0].lstrip("-").replace("-", "_")) != field:
        return None
    if said.get("action", "store") not in ("store", "store_true"):
        return None
    is_switch = said.get("action") == "store_true"
    default = said.get("default", False if is_switch else None)
    return _Option(tuple(flag for flag in flags if flag.startswith("-")), default, is_switch)


def _in_the_code(program: Program, field: str) -> list[_Option]:
    """A parser that was made inside a function has usually been collected."""
    functions = [each for each in program.users_functions() if "add_argument" in each.code.co_names]
    calls = [call for each in functions for call in each.reading.calls if name_of(call.callee) == "add_argument"]
    return list(filter(None, (_declared_by(call, field) for call in calls)))


def _as_typed(option: _Option) -> tuple[str, Any]:
    """The text before the value, and the value, as this run was given them. The last mention counts."""
    found = f"{option.flags[0]} ", option.default
    for word, following in zip(sys.argv[1:], [*sys.argv[2:], ""], strict=False):
        flag, equals, value = word.partition("=")
        if word in option.flags:
            found = f"{word} ", True if option.is_switch else following
        elif equals and flag in option.flags:
            found = f"{flag}=", value
        elif word[:2] in option.flags and word[2:].isdigit():
            found = f"{word[:2]} ", word[2:]
    return found


def flag_for(program: Program, field: str, texts: tuple[str, ...]) -> Spelling | None:
    """None unless the command line, or the option's default, gives a value that reads as one of `texts`."""
    options = [each for each in _of_living_parsers(program, field) or _in_the_code(program, field) if each.flags]
    if len({each.flags for each in options}) != 1:
        return None
    before, value = _as_typed(options[0])
    if not is_scalar(value) or str(value).lower() not in texts:
        return None
    return {"before": before, "takes_value": not options[0].is_switch, "place": "On the command line"}
