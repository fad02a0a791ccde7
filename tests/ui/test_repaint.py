"""Sending only what changed must leave a terminal as drawing everything would."""

import pyte
from hypothesis import given
from hypothesis import strategies as st
from rich.color import ColorSystem
from rich.segment import Segment
from rich.style import Style

from dltui.ui.drawing.lines import Span, fit
from dltui.ui.repaint import changed_parts, escapes

WIDTH = 24
STYLES = ["none", "red", "bold red", "#102030 on #405060", "reverse", "bold on blue"]
spans = st.builds(Span, st.text("ab █▁日", max_size=7), st.sampled_from(STYLES))
lines = st.lists(spans, max_size=6).map(lambda line: fit(line, WIDTH))


def styled(line):
    return [Segment(span.text, Style.parse(span.role) if span.role in STYLES else None) for span in line]


def shown(*updates):
    screen = pyte.Screen(WIDTH + 1, 1)
    for parts in updates:
        pyte.Stream(screen).feed(escapes([(x, 0, part) for x, part in parts], styled, ColorSystem.TRUECOLOR))
    return [screen.buffer[0][x] for x in range(WIDTH)]


@given(lines, lines)
def test_the_changes_give_the_new_line(old, new):
    assert shown([(0, old)], changed_parts(old, new)) == shown([(0, new)])


def test_one_changed_figure_sends_only_itself():
    old, new = ([Span("│ ", "red"), Span(f"{rate} samples/s")] for rate in (812, 819))
    assert list(changed_parts(old, new)) == [(4, [Span("9")])]
