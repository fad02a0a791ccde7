"""Hiding credentials. Everything that is recorded, and so everything that is shown or exported, passes through here."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote

from dltui.model.secret_finding import NO_VALUE, Span, secret_spans
from dltui.model.secret_literals import doubtful_literals
from dltui.model.secret_words import could_be_password, is_random_key, is_secret_name

HIDDEN = "***"
_SHORTEST_KNOWN = 8  # hiding a shorter value wherever it appears, such as "true", would blank out ordinary text
_MOST_OVERHEARD = 32  # each costs a pass over every text, and a job may sign a new address for every sample
_LONGEST_CACHED = 1000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SETTING = re.compile(r"-.*|\+*[^\W_]*[._][\w.]*|[A-Z]+")
_NUMBERS = {int, float, bool, type(None)}
_SEQUENCES = {list, tuple}


def hidden(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not parts:
            parts += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join([*parts, text[position:]])


def _spellings(value: str) -> set[str]:
    """The forms in which a secret may appear: plain, as a URL or JSON would have it, and line by line."""
    spellings = {value, quote(value, safe="", errors="replace"), unquote(value), json.dumps(value)[1:-1]}
    if "\n" in value:
        spellings |= {line.strip() for line in value.splitlines() if could_be_password(line)}
    return {each for each in spellings if len(each) >= _SHORTEST_KNOWN}


def _secret_in_word(word: str, before: str) -> str | None:
    """The value of `--token VALUE` or of `token=VALUE`, in a word of a command line."""
    follows_name = "=" not in before and _SETTING.fullmatch(before) and not word.startswith("--")
    if follows_name and is_secret_name(before):
        return word
    name, _, value = word.partition("=")
    is_one_word = name.split() == [name]
    if value and is_one_word and is_secret_name(name):
        return value
    return None


def _has_only_numbers(items: Sequence[Any]) -> bool:
    """Whether these are all numbers, or all lists of numbers, such as a chart's points."""
    kinds = set(map(type, items))
    if kinds <= _SEQUENCES:
        kinds = set(map(type, chain.from_iterable(items)))
    return kinds <= _NUMBERS


class Redactor:
    """Hides credentials: by their shape, by the name they are given under, and wherever a known one appears."""

    def __init__(self, command: Sequence[str] = (), environment: Mapping[str, str] = os.environ) -> None:
        self._known: frozenset[str] = frozenset()
        self._overheard = 0
        self._hide = functools.lru_cache(1024)(self._hide_afresh)
        self.learn(environment)
        self.command(command)

    def learn(self, settings: Mapping[str, Any]) -> None:
        """The values of secret names, and the secrets within other values, are from now on hidden everywhere."""
        for name, value in settings.items():
            items = value if isinstance(value, list) else [value]
            texts = [each for each in items if isinstance(each, str)]
            for text in texts:
                if is_secret_name(name) or is_random_key(name, text):
                    self._remember([text])
                self._remember(text[start:end] for start, end in secret_spans(text))

    def _remember(self, values: Iterable[str]) -> None:
        new = {each for value in values if len(value) >= _SHORTEST_KNOWN for each in _spellings(value)}
        if not new <= self._known:
            self._known |= new
            self._hide.cache_clear()

    def _overhear(self, text: str, spans: list[Span]) -> None:
        """A job that prints its configuration may later print the same value with no name beside it."""
        for start, end in spans:
            value = text[start:end].rstrip(",;.)}]")
            if self._overheard < _MOST_OVERHEARD and value not in self._known and could_be_password(value):
                self._overheard += 1
                self._remember([value])

    def command(self, words: Sequence[str]) -> str:
        """A command line as text. Here the end of each value is known, whatever spaces or signs it holds."""
        shown = []
        for before, word in zip(["", *words], words, strict=False):
            value = _secret_in_word(word, before)
            if value is None or NO_VALUE.fullmatch(value):
                shown.append(word)
            else:
                self._remember([value, value.strip("\"'"), *value.split(",")])
                shown.append(word.removesuffix(value) + HIDDEN)
        line = " ".join(shown)
        self._remember(line[start:end] for start, end in secret_spans(line))
        return self(line)

    def __call__(self, text: str) -> str:
        if len(text) < _LONGEST_CACHED:
            return self._hide(text)
        return self._hide_afresh(text)

    def _hide_afresh(self, text: str) -> str:
        if "\x1b[" in text and (plain := _COLOUR.sub("", text)) != text:
            return self._hide_in_colour(text, plain)
        spans = secret_spans(text)
        self._overhear(text, spans)
        return hidden(text, spans + self._known_in(text))

    def _known_in(self, text: str) -> list[Span]:
        present = (value for value in self._known if value in text)
        return [found.span() for value in present for found in re.finditer(re.escape(value), text)]

    def spans_in(self, text: str) -> list[Span]:
        """Finds the secrets. It neither keeps the text nor learns from it, so it suits the user's samples."""
        return secret_spans(text) + self._known_in(text)

    def _hide_in_colour(self, text: str, plain: str) -> str:
        """Colours may part a name from its value, so a line that holds a secret loses them."""
        if self._hide_afresh(plain) == plain:
            return text
        lines = text.splitlines(keepends=True)
        if len(lines) == 1:
            return self._hide_afresh(plain)
        return "".join(map(self._hide_afresh, lines))

    def source_line(self, line: str) -> str:
        """A line of code, which keeps only those of its strings that are plainly harmless."""
        line = self(line)
        return hidden(line, doubtful_literals(line))

    def everything_in(self, value: Any, name: str = "") -> Any:
        """A copy of JSON data with the secrets hidden, in its names too. What is named `code` is source text."""
        if isinstance(value, str):
            if name == "code":
                return self.source_line(value)
            if value and is_secret_name(name):
                return HIDDEN
            return self(value)
        if isinstance(value, (list, tuple)):
            if _has_only_numbers(value):
                return value
            return [self.everything_in(each, name) for each in value]
        if not isinstance(value, dict):
            return value
        cleaned: dict[Any, Any] = {}
        for key, each in value.items():
            if name == "code":  # these are lines, by their places
                each = self.everything_in(each, name)
            elif type(each) not in _NUMBERS:
                inner_name = key
                if key == "default":  # A packed knob's default goes by the knob's name.
                    inner_name = value.get("name", "")
                each = self.everything_in(each, str(inner_name))
            if isinstance(key, str):
                key = self(key)
            if key in cleaned and type(each) in (int, float):
                cleaned[key] += each  # Two counts whose names differ only in a secret become one.
            else:
                cleaned[key] = each
        return cleaned
