"""Answering a probe's queries about its source: the text of lines, and the sites that only the text shows."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping

from dltui.engine.recording.source_files import source_files
from dltui.probe.safety.source import SourceLine
from dltui.protocol.events import Setup, SiteName
from dltui.protocol.records import Body, SourceQuery, SourceView

_LONGEST_TEXT = 1000  # it is shortened further once any secrets are hidden
_LOOP = re.compile(r"\s*(for|while) ")
_DEFINITION = re.compile(r"\s*(def|class|async def) ")
_RETURNS = r"^(return|yield)\b"

Texts = Mapping[str, list[str]]
"""The lines of each file."""
_answering: set[asyncio.Future[None]] = set()


def text_of(line: SourceLine, texts: Texts) -> str:
    return "".join(texts[line.file][line.number - 1 : line.number]).strip()[:_LONGEST_TEXT]


def paths_of(lines: Iterable[SourceLine], view: SourceView) -> dict[str, str]:
    """Generated code, such as `<string>`, has no file."""
    in_files = (line for line in lines if not line.file.startswith("<"))
    return {line.name: os.path.normpath(os.path.join(view["folder"], line.file)) for line in in_files}


def _enclosing_loop(line: SourceLine, texts: Texts) -> SourceLine | None:
    """The `for` or `while` round this line, within the same function."""
    depth = None
    for number, text in reversed(list(enumerate(texts[line.file][: line.number], 1))):
        indent = len(text) - len(text.lstrip())
        if text.strip()[:1] in ("", "#") or (depth is not None and indent >= depth):
            continue
        if depth is not None and _LOOP.match(text):
            return SourceLine(line.file, number)
        if depth is not None and _DEFINITION.match(text):
            return None
        depth = indent
    return None


def _lines_matching(body: Body | None, pattern: str, texts: Texts) -> list[SourceLine]:
    if body is None:
        return []
    file, first, last = body
    lines = (SourceLine(file, number) for number in range(first + 1, last + 1))
    return [line for line in lines if re.search(pattern, text_of(line, texts).partition("#")[0])]


def _sites(query: SourceQuery, texts: Texts) -> dict[SiteName, SourceLine]:
    sites: dict[SiteName, SourceLine] = {}
    if query["iterated"] and (loop := _enclosing_loop(SourceLine(*query["iterated"]), texts)):
        sites["epochs"] = loop
    if returns := _lines_matching(query["loads"], _RETURNS, texts):
        sites["returns"] = returns[-1]
    return sites


def look_up(query: SourceQuery, known: Container[str], then: Callable[[Setup], None]) -> None:
    """It returns at once. `known` has the names of the lines whose text is not needed again."""
    view, cells = query["view"], query["cells"]
    lines = [line for line in map(SourceLine._make, query["lines"]) if line.name not in known]
    names = {each[0] for each in (*lines, query["iterated"], query["loads"]) if each}
    files = {name: source_files.request(view, name) for name in names - cells.keys()}

    async def answer() -> None:
        for file in files.values():
            await asyncio.wrap_future(file.done)
        texts = {name: file.lines(view) for name, file in files.items()} | cells
        sites = _sites(query, texts)
        told = [*lines, *sites.values()]
        then(
            {
                "type": "setup",
                "traits": {},
                "sites": {name: line.name for name, line in sites.items()},
                "code": {line.name: text_of(line, texts) for line in told},
                "paths": paths_of([line for line in told if line.file not in cells], view),
            }
        )

    if names:
        task = asyncio.ensure_future(answer())
        _answering.add(task)
        task.add_done_callback(_answering.discard)


async def finish_looking_up() -> None:
    """Before the log is closed. Storage that hangs is not waited for."""
    is_all_read = await asyncio.to_thread(source_files.wait_briefly)
    if _answering:
        # Once all is read, only a crowded machine can delay the answers.
        await asyncio.wait(_answering, timeout=2 if is_all_read else 0.05)
    for task in tuple(_answering):
        task.cancel()
    source_files.give_up()
