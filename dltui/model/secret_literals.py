"""The strings and comments of a source line. No finding needs them, so only the plainly harmless ones are kept."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dltui.model.secret_finding import Span
from dltui.model.secret_words import is_hex, is_jumbled, is_secret_name

# A line may have been cut in the middle of a string.
_LITERAL = re.compile(r""""((?:[^"\\]|\\.)*)"?|'((?:[^'\\]|\\.)*)'?|#(.*)""")
_WORD = re.compile(r"[^\s{}]+")
_PART = re.compile(r"[A-Za-z\d]+")
_PLAIN_PART = re.compile(r"\d{1,12}|\d{0,4}[A-Za-z]{1,30}(?:\d{1,8}[A-Za-z]{0,8})?")
_ODD_SIGN = re.compile(r"\w[!#$^~]+(?![rsa]\b)\w|\d[!#$]+$")
_TAKES_CREDENTIALS = re.compile(
    r"(?i)(?:login|auth(?!or\b|ors)|connect|credential|client|ftp|smtp|passw|secret)\w{0,40}\s{0,9}[(=]"
)
_NAME_OR_PLACE = re.compile(r"[A-Z_]+|.{0,5}|.*[/{].*|[\w-]+(?:\.[a-z][\w-]*)+")


def doubtful_literals(line: str) -> Iterator[Span]:
    credentials = _TAKES_CREDENTIALS.search(line)
    for literal in _LITERAL.finditer(line):
        start, end = literal.span(literal.lastindex or 0)
        is_argument = credentials and credentials.end() <= start and literal[3] is None
        if is_argument and not _is_a_key(line, literal) and not _NAME_OR_PLACE.fullmatch(line, start, end):
            yield start, end
        else:
            yield from (word.span() for word in _WORD.finditer(line, start, end) if not _is_plain(word[0]))


def _is_a_key(line: str, literal: re.Match[str]) -> bool:
    """Whether it names an entry of a mapping."""
    return line.startswith((":", "]"), literal.end()) or is_secret_name(literal[0][1:-1])


def _is_plain(word: str) -> bool:
    """Words and numbers are, and so is a path, whatever hashes it holds."""
    if word.startswith(("/", "./", "../", "~/")) or "://" in word:
        return True
    parts = _PART.findall(word)
    if "/" in word:
        parts = [part for part in parts if not re.fullmatch(r"[\da-f]+", part)]
    elif is_hex(word):
        return False
    return not _ODD_SIGN.search(word) and all(_PLAIN_PART.fullmatch(part) and not is_jumbled(part) for part in parts)
