"""Hiding credentials. Everything that is recorded, and so everything that is shown or exported, passes through here."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

HIDDEN = "***"
_SHORTEST_KNOWN = 8  # hiding a shorter value wherever it appears, such as "true", would blank out ordinary text

# One of these words ends the name, so that `max_tokens` and `tokenizer` are left alone.
_CERTAIN = (
    r"secret|password|passwd|passphrase|credentials?|authorization|(?:api|access|secret|private)[-_]?key(?:s|_id)?"
)
_CERTAIN += r"|cookie"
_LIKELY = r"token|key|signature|sig|auth|pass|pwd"
_SECRET_NAME = re.compile(rf"(?i)(?:{_CERTAIN}|(?<![a-z])(?:{_LIKELY})|(?:auth|access|api|hf|wandb)(?:token|key))$")
_CERTAIN_NAME = re.compile(rf"(?i)(?:{_CERTAIN})$")
_ORDINARY_NAME = re.compile(
    r"(?i)(?<![a-z])(?:"
    r"(?:per|eos|bos|eot|pad|padding|unk|sep|cls|mask|start|end|stop|special|first|last|next|image|max|min)[-_.]token"
    r"|(?:label|image|img|video|camera|audio|text|data|input|output|target|action|state|obs|observation|reward|feature"
    r"|column|index|sample|sort|group|join|split|primary|cache|metric|monitor|loss|mask|model|batch)[-_.]key"
    r"|(?:per|forward|backward|first|second|single|one|two|multi|low|high)[-_.]pass"
    r")$"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")

# Every repetition below is bounded or anchored, so that a long line takes time in proportion to its length.
_NAME_END = re.compile(
    rf"""(?i)({_CERTAIN}|{_LIKELY})(?:\\?["'])?([ \t]{{0,8}}(?:=(?!=)|:)[ \t]{{0,8}}|%3D| |(?<=["']), ?(?=\\?["']))"""
    r"""(?:(?:b|\[)(?=\\?["']))?"""
)
_NAME_START = re.compile(r"[\w.-]*", re.ASCII)
_VALUE = re.compile(
    r"""\\"(.{1,4096}?)\\"|"((?:[^"\\]|\\.){1,4096})"|'([^']{1,4096})'"""
    r"""|(?:["']|(?:Bearer|Basic|Token) )?([^\s&"']{1,4096})"""
)
_ORDINARY_VALUE = re.compile(r".{0,7}|[-+]?\d*\.\d+\S{0,8}|[<(\[{].*|[a-z_]+(?:[./][a-z_]+\d?)+\W?", re.DOTALL)
_NO_VALUE = re.compile(r"(?i)(?:none|null|true|false|\*+)\W{0,2}")
_SHAPES = re.compile(
    r"(://[^/\s:@]{0,256}:|://(?=[\w-]{20,1024}@))[^/\s]{1,1024}(?=@)"
    r"|(--user[ =][^\s:]{1,256}:)\S{1,1024}"
    r"|\b(Bearer )[\w.~+/=-]{12,}"
    r"|\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|sk-[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|xox[abp]-[\w-]{20,})"
)
_NUMBERS = {int, float, bool, type(None)}


def is_secret_name(name: str) -> bool:
    name = _CAMEL_HUMP.sub("_", name[-80:])
    return bool(_SECRET_NAME.search(name)) and not _ORDINARY_NAME.search(name) and name not in ("PWD", "OLDPWD")


def _secret_spans(text: str) -> Iterable[tuple[int, int]]:
    """Where values stand that are given under a secret name: `name=value`, `"name": "value"` or `--name value`."""
    position = 0
    while named := _NAME_END.search(text, position):
        position, before = named.end(), text[max(0, named.start() - 60) : named.end(1)][::-1]
        name = _NAME_START.match(before)[0][::-1]  # type: ignore[index]
        is_flag, in_url = name.startswith("--"), before[len(name) :].startswith(("?", "&"))
        if (
            not is_secret_name(name)
            or (named[2].strip() in ("", ",") and not is_flag)
            or not (value := _VALUE.match(text, position))
        ):
            continue
        start, end = value.span(value.lastindex or 0)
        certain = is_flag or in_url or _CERTAIN_NAME.search(name)
        if not (_NO_VALUE if certain else _ORDINARY_VALUE).fullmatch(text, start, end) and text[start:][:2] != "--":
            position = end
            yield start, end


class Redactor:
    """Hides credentials: by their shape, by the name they are given under, and wherever a known one appears."""

    def __init__(self, command: Sequence[str] = (), environment: Mapping[str, str] = os.environ) -> None:
        self._known: list[str] = []
        self._hide = functools.lru_cache(1024)(self._hide_afresh)
        self.learn(environment)
        self.command(command)

    def learn(self, settings: Mapping[str, Any]) -> None:
        """The values of secret names, or lists of them, are from now on hidden wherever they appear."""
        for name, value in settings.items():
            if is_secret_name(name):
                self._remember(value if isinstance(value, list) else [value])

    def _remember(self, values: Iterable[Any]) -> None:
        new = {value for value in values if isinstance(value, str) and len(value) >= _SHORTEST_KNOWN}
        if not new.issubset(self._known):
            self._known = sorted(new.union(self._known), key=len, reverse=True)
            self._hide.cache_clear()

    def command(self, words: Sequence[str]) -> str:
        """A command line as text. Here the end of each value is known, whatever spaces or signs it holds."""
        shown = []
        for before, word in zip(["", *words], words, strict=False):
            follows_flag = before.startswith("-") and "=" not in before and not word.startswith("--")
            name, equals, value = word.partition("=")
            if follows_flag and is_secret_name(before):
                name, equals, value = "", "", word
            elif not (value and is_secret_name(name) and name.split() == [name]):
                self._remember(word[start:end] for start, end in _secret_spans(word))
                shown.append(word)
                continue
            self._remember([value, value.strip("\"'"), *value.split(",")])
            shown.append(name + equals + (value if _NO_VALUE.fullmatch(value) else HIDDEN))
        return self(" ".join(shown))

    def __call__(self, text: str) -> str:
        return self._hide(text) if len(text) < 200 else self._hide_afresh(text)

    def _hide_afresh(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, HIDDEN)
        parts, position = [], 0
        for start, end in _secret_spans(text):
            parts += [text[position:start], HIDDEN]
            position = end
        return _SHAPES.sub(
            lambda found: (found[1] or found[2] or found[3] or "") + HIDDEN, "".join([*parts, text[position:]])
        )

    def everything_in(self, value: Any, name: str = "") -> Any:
        """A copy of JSON data with the secrets hidden, in its names too."""
        if isinstance(value, str):
            return HIDDEN if value and name and _is_secret_field(name) else self(value)
        if isinstance(value, (list, tuple)):
            return (
                value if _NUMBERS.issuperset(map(type, value)) else [self.everything_in(each, name) for each in value]
            )
        if not isinstance(value, dict):
            return value
        cleaned: dict[Any, Any] = {}
        for key, each in value.items():
            if type(each) not in _NUMBERS:  # a packed knob's default goes by the knob's name
                each = self.everything_in(each, str(value.get("name", "") if key == "default" else key))
            key = self(key) if isinstance(key, str) else key
            # Two counts whose names differ only in a secret become one.
            cleaned[key] = cleaned[key] + each if key in cleaned and type(each) in (int, float) else each
        return cleaned


_is_secret_field = functools.lru_cache(1024)(is_secret_name)
