"""Where the secrets stand in a text: by the name that they are given under, by their place, or by their shape.

All of a job's output is searched. So a pattern starts with fixed letters where it can, which `re` finds quickly, and
its repetitions are bounded or cannot overlap, so that the time stays in proportion to the length.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from dltui.model.secret_words import (
    NAME_SUFFIX,
    NAME_WORDS,
    could_be_password,
    is_certain_name,
    is_hex,
    is_jumbled,
    is_ordinary_name,
    is_random_key,
    is_secret_name,
)

Span = tuple[int, int]

NO_VALUE = re.compile(r"(?i)(?:none|null|true|false|\*+|\$\{?[a-z_]+\}?|\{[a-z_.]*\})\W{0,2}")
KEY_BEGINS = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----")

_QUOTE = r"""\\?["']"""
_BETWEEN = (
    rf"(?:{_QUOTE}(?: ?\])?)?(?:"
    r"(?P<assigned>(?:: ?[a-z\[\]| ]{3,20} =|[ \t]{0,60}(?::=|=>|->|=(?!=)|:(?!:)|[|│]|\.{3,80} ))[ \t]{0,60}|%\dd|>)"
    rf"""|(?P<listed>(?<=["']), ?(?=b?{_QUOTE})|\((?={_QUOTE}))"""
    r"|(?P<told> (?:is|was|set to|provided|for [^\s:]{1,60}):? | \()"
    r"|(?P<spaced>[ \t]{1,60}))"
)
_NAMED = {word: re.compile(rf"(?P<word>{word}{NAME_SUFFIX}){_BETWEEN}") for word in NAME_WORDS}
_NAME_BACKWARDS = re.compile(r"[\w.-]*", re.ASCII)
_QUOTED = r"""[bfr]?(?:\\"(.{1,4096}?)\\"|(?:"")?"((?:[^"\\\n]|\\.){1,4096})"|(?:'')?'([^'\n]{1,4096})')"""
_SCHEME = r"(?i:Bearer|Basic|Token|Bot|Key|ApiKey|Negotiate|NTLM|OAuth|AWS) "
_VALUE = re.compile(rf"""(?:[\[(](?={_QUOTE}))?(?:{_QUOTED}|(?:["']|{_SCHEME})?([^\s&"']{{1,4096}}))""")
_ONE_WORD = re.compile(r"""["']?([\w./+-]{8,256})""")
_NEXT_ITEM = re.compile(rf", ?{_QUOTED}")
_MORE_COOKIES = re.compile(r"""(?:(?<=;) [^\s"']{1,4096})*""")
_CODE = re.compile(
    r"(?:self|args|os|cfg|config|settings)\.[a-z_.]+[\[(,)]*|[a-z_.]+\(\)?|[\[({]+"
    r"|[a-z]*[_.][a-z_.]*[\[(][a-z_.\[\](),]*"
)
# A number, a bracket, a call, or a path such as `layers.0.weight`.
_ORDINARY_VALUE = re.compile(
    r"[-+]?\d[\d,]*\.\d+\S{0,8}|\d{1,7}\W?|[<(\[{].*|[a-z_.]{3,}[(\[][a-z_.\d\[\](),]*"
    r"|[a-z_-]+\d{0,4}(?:[./][\da-z_-]{1,30})+\W{0,2}",
    re.DOTALL,
)
_IDENTIFIER = re.compile(r"[a-z]+(?:_[a-z]+)+\W{0,2}")
_SHORTEST_LIKELY = 8
_COOKIE_JAR = re.compile(r"""cookies["']?\s?[=:]\s?\{[^{}\n]{1,4096}""")
_JAR_VALUE = re.compile(rf": ?{_QUOTED}")

_WORD_GAP = r"""["', \t]{1,6}"""
_ARGUMENT = r"""([^\s"']{1,1024})"""
_USER = r"""[^\s:"']{0,256}:"""
_BASE64, _BREAKS = r"[A-Za-z\d+/=]", r"(?:\\{1,4}[nr]|\s){0,20}"
# The first group of each is the secret.
_PLACES = tuple(
    map(
        re.compile,
        (
            # A password may hold a slash or an @, and a user's name an @. What starts as a port is neither.
            r""":\\?/\\?/[^/\s:"\[]{0,256}:(?!\d{1,5}\\?/)([^/\s"]{1,1024}|[^\s@"]{1,256})@(?!sha256:)""",
            r"%\d[Aa]%\d[Ff]%\d[Ff][\w.-]{0,256}%\d[Aa](?!\d{1,5}%)([\w.%-]{1,256})%\d\d",
            r"://([\w-]{20,1024})(?::[\w-]{0,20})?@",
            rf"--(?:proxy-)?user(?:=|{_WORD_GAP})(?!\d+:){_USER}{_ARGUMENT}",
            rf"""curl\b[^\n]{{0,400}}?[\s"']-[a-zA-Z]{{0,5}}[uU](?:{_WORD_GAP})?{_USER}{_ARGUMENT}""",
            rf"""curl\b[^\n]{{0,400}}?[\s"']-b{_WORD_GAP}[\w-]{{1,64}}={_ARGUMENT}""",
            rf"""sshpass{_WORD_GAP}-p(?:{_WORD_GAP})?{_ARGUMENT}""",
            rf"""login\b[^\n]{{0,200}}?[\s"']-[pk]{_WORD_GAP}{_ARGUMENT}""",
            r"""wandb login(?: --(?:relogin|cloud|verify))* (?!to )([^\s"'`;|&$<(-][^\s"'`;|&]{6,1024})""",
            r"""echo (?:-n )?["']?([^\s"'$]{1,1024})["']? ?\|[^\n|]{0,100}?(?:login|-stdin)\b""",
            rf"""unzip[^\n]{{0,200}}?[\s"']-P{_WORD_GAP}{_ARGUMENT}""",
            rf"""z[ar]? [xe] (?:[^\n]{{0,200}}? )?-p{_ARGUMENT}""",
            rf"""mysql[^\n]{{0,200}}?[\s"']-p{_ARGUMENT}""",
            rf"""redis-cli[^\n]{{0,200}}?[\s"']-a{_WORD_GAP}{_ARGUMENT}""",
            rf"mc (?:alias set|config host add)(?: \S{{1,256}}){{3}} {_ARGUMENT}",
            r"""Auth\(["'][^"'\n]{0,256}["'], ?["']([^"'\n]{1,1024})""",
            r"earer(?<=[Bb]earer)[ =](?![a-z-]{1,16}(?![\w-]))([\w.~+/=-]{12,})",
            r"hooks\.slack\.com/\w{1,20}/([\w/]{20,})",
            r"/api/webhooks/\d{1,30}/([\w-]{20,})",
            r"telegram\.org/bot(\d{1,20}:[\w-]{20,})",
            rf"{KEY_BEGINS.pattern}{_BREAKS}((?:{_BASE64}{{16,}}{_BREAKS})+(?:{_BASE64}+(?={_BREAKS}-----))?)",
        ),
    )
)
_SHAPES = tuple(
    re.compile(rf"{start}(?<![A-Za-z\d]{start}){rest}")
    for start, rest in (
        ("hf_", r"[A-Za-z\d]{20,}"),
        ("gh[pousr]_", r"\w{20,}"),
        ("github_pat_", r"\w{20,}"),
        ("glpat-", r"[\w-]{20,}"),
        ("sk-", r"[\w-]{20,}"),
        ("A[KS]IA", r"[A-Z\d]{16}"),
        ("xox[a-z]-", r"[\w-]{20,}"),
        ("xapp-", r"\d-[\w-]{20,}"),
        ("AIza", r"[\w-]{35}"),
        (r"ya\d\d\.", r"[\w.-]{20,}"),
        (r"wandb_v\d_", r"\w{20,}"),
        ("dapi", r"[\da-f]{32}"),
        ("eyJ", r"[\w-]{8,}(?:\.[\w-]+){0,4}"),
    )
)

_LOGIN = re.compile(r"""login([ ("'])[^\n;|&]{1,300}""")
_BEFORE_A_HOST = re.compile(r""":(?<=\w:)([^\s:@/"']{8,256})@(?!sha256:)\w""")
_WORD = re.compile(r"""[^\s"',()]+""")
_LONG_WORD = re.compile(r"(?<![\w+/-])[\w+/-]{24,}={0,2}", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,10}\b")
_SPEAKS_OF_SECRET = re.compile(r"(?i)(?<![a-z])(?:key|token|secret|password|credentials?)(?![a-z_])")
_OF_A_PATH = re.compile(r"[_-]|(?:^|/)[a-z]{3,}/")
_AWS_SECRET_LENGTH = 40
_LONG_TEXT = 8192
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"000000000")


def secret_spans(text: str) -> list[Span]:
    """They may overlap, and come in no order."""
    if len(text) > _LONG_TEXT and not KEY_BEGINS.search(text) and not _search(_each_kind_of_line(text)):
        return []
    return _search(text)


def _each_kind_of_line(text: str) -> str:
    """A flood of output is mostly a few lines with changing numbers, and no pattern tells one digit from another."""
    lines = text.encode(errors="replace").translate(_DIGITS_ALIKE).splitlines()
    return b"\n".join(set(lines)).decode()


def _search(text: str) -> list[Span]:
    spans = [*_named(text), *_after_login(text), *_in_cookie_jars(text), *_random_words(text)]
    spans += (found.span(1) for found in _BEFORE_A_HOST.finditer(text) if could_be_password(found[1]))
    spans += (found.span(1) for place in _PLACES for found in place.finditer(text))
    spans += (found.span() for shape in _SHAPES for found in shape.finditer(text))
    return spans


def _named(text: str) -> Iterator[Span]:
    lowered = text.replace("İ", "i").lower()  # That one letter would become two, and move all that follows.
    for word, pattern in _NAMED.items():
        position = 0
        while named := pattern.search(lowered, position):
            position = named.end()
            for span in _values_of(text, named):
                yield span
                position = span[1]
            if word == "cookie" and position > named.end() and (more := _MORE_COOKIES.match(text, position)):
                yield position - 1, more.end()
                position = more.end()


def _values_of(text: str, named: re.Match[str]) -> Iterator[Span]:
    """The value that follows a name, or each one of a list, if that name and that value are a secret's."""
    before = text[max(0, named.start() - 60) : named.end("word")]
    name = _NAME_BACKWARDS.match(before[::-1])[0][::-1]  # type: ignore[index]
    if not is_secret_name(name):
        if (word := _ONE_WORD.match(text, named.end())) and is_random_key(name, word[1]):
            yield word.span(1)
        return
    if not (value := _VALUE.match(text, named.end())):
        return
    start, end = value.span(value.lastindex or 0)
    if named["assigned"] == ">" and "</" in text[start:end]:
        end = text.index("</", start)
    if not _is_secret_value(text[start:end], name, before, named):
        return
    yield start, end
    while text.startswith(("[", "("), named.end()) and (value := _NEXT_ITEM.match(text, value.end())):
        yield value.span(value.lastindex or 0)


def _is_secret_value(value: str, name: str, before: str, named: re.Match[str]) -> bool:
    if not value or value.startswith("--") or NO_VALUE.fullmatch(value) or _CODE.fullmatch(value):
        return False
    if name.startswith("--") or before.removesuffix(name).endswith(("?", "&")):
        return True
    is_user_and_password = named["word"] == "auth" and named.string.startswith(("[", "("), named.end())
    if named["assigned"] and (is_certain_name(name) or is_user_and_password):
        return True
    if is_ordinary_name(before) or _ORDINARY_VALUE.fullmatch(value):
        return False
    if name.isupper() and not name.isalpha():  # an environment variable
        return True
    if len(value) < _SHORTEST_LIKELY or (name == "key" and _IDENTIFIER.fullmatch(value)):
        return False
    if named["assigned"]:
        return True
    # Prose has such words too, as in "key frames", so here the value must look like a secret.
    if name.isalpha() and not is_certain_name(name):
        return is_jumbled(value) or is_hex(value)
    return could_be_password(value)


def _after_login(text: str) -> Iterator[Span]:
    """The keys in lines such as `wandb login --relogin KEY` and `login("KEY")`."""
    for login in _LOGIN.finditer(text):
        for word in list(_WORD.finditer(text, login.start(1), login.end()))[:4]:
            if word[0].startswith("-") or set(word[0]) & set("/.=:"):
                continue
            # After a space it may be prose, as in "login node gpu017a1".
            if is_jumbled(word[0]) or is_hex(word[0]) or (login[1] != " " and could_be_password(word[0])):
                yield word.span()


def _in_cookie_jars(text: str) -> Iterator[Span]:
    for jar in _COOKIE_JAR.finditer(text):
        for value in _JAR_VALUE.finditer(text, *jar.span()):
            yield value.span(value.lastindex or 0)


def _random_words(text: str) -> Iterator[Span]:
    """Keys of no known shape. A word in a path names a file, and a hash is a secret only where it is called one."""
    for found in _LONG_WORD.finditer(text):
        word, (start, end) = found[0], found.span()
        if word.startswith("_Z") or _FILE_SUFFIX.match(text, end):  # The first is how C++ symbols begin.
            continue
        if is_hex(word):
            before = text[max(0, start - 40) : start].rpartition("\n")[2]
            if any(not is_ordinary_name(before[: said.end()]) for said in _SPEAKS_OF_SECRET.finditer(before)):
                yield start, end
        elif word.lower() != word != word.upper() and _is_random(word):
            yield start, end


def _is_random(word: str) -> bool:
    if "/" not in word:
        return any(len(part) >= 16 and is_jumbled(part) for part in re.split(r"[_-]", word))
    # Base64 has slashes too, but none of the signs and plain words of a path.
    is_base64 = len(word) == _AWS_SECRET_LENGTH or word.endswith("=") or "+" in word
    return is_base64 and not _OF_A_PATH.search(word) and is_jumbled(word.replace("/", ""))
