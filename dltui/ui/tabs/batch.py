"""The seventh tab: what the model is fed now."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import Binding, BindingType

from dltui.model import units
from dltui.protocol.previews import ROWS_AT_ONCE, Field, Preview, Wish
from dltui.ui.batch.feed import BatchFeed
from dltui.ui.batch.ink import Ink, ink_of
from dltui.ui.batch.rows import TALLEST_PICTURE, picture_lines, text_lines, wave_lines
from dltui.ui.batch.table import not_finite, table_lines
from dltui.ui.canvas import Tab
from dltui.ui.changes import Changes
from dltui.ui.drawing.lines import Line, box, joined_below, joined_words, with_top_note, wrapped
from dltui.ui.keys import TabCommand
from dltui.ui.snapshot import Snapshot

_BEAT_S = 0.25
_OLD_S = 5
_LEAST_FIELD_LINES = 3


def _most_telling(fields: list[Field]) -> int:
    """The field to begin with: the first that has pictures, else a waveform, else decoded text, else any text."""
    for kind in ("pictures", "wave", "tokens", "runs"):
        for at, field in enumerate(fields):
            if any(kind in row for row in field["rows"]):
                return at
    return 0


class Batch(Tab):
    KEY = 7
    TITLE = "Batch"
    ABOUT = "What the model is fed now: fields, pictures, sound and text"
    COMMANDS = (
        TabCommand("← →", "", "Move through the samples; ↑ ↓ choose a field"),
        TabCommand("h", "hold", "Hold this batch, or let the next ones come"),
        TabCommand("v", "values", "Show the numbers behind a picture or a text"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step_sample(-1)", id="previous-sample"),
        Binding("right", "step_sample(1)", id="next-sample"),
        Binding("h,enter", "hold", id="hold"),
        Binding("v", "values", id="values"),
    ]

    def __init__(self, changes: Changes) -> None:
        super().__init__(changes)
        self._feed = BatchFeed(lambda: self.dashboard.redraw())
        self._field: str | None = None
        self._sample = 0
        self._is_held = self._shows_numbers = self._lacks_rows = False
        self._body: tuple[object, list[Line]] = None, []
        """The rows as they were last drawn, and what that depended on."""

    def on_mount(self) -> None:
        self._beat = self.set_interval(_BEAT_S, self._renew, pause=True)

    def on_show(self) -> None:
        self._beat.resume()

    def on_hide(self) -> None:
        self._beat.pause()
        self._feed.rest()

    def _renew(self) -> None:
        if self._is_held or self.dashboard.paused or not self.display:
            self._feed.rest()
        else:
            first_row = self._sample - self._sample % ROWS_AT_ONCE
            pixels = 2 * min(self.size.height, TALLEST_PICTURE)
            wish = Wish(field=self._field, first_row=first_row, pixels=pixels)
            self._feed.renew(self.dashboard, wish, self._lacks_rows)
        self.redraw()

    def hints(self, snapshot: Snapshot) -> tuple[tuple[str, ...], ...]:
        if self._feed.preview is None:
            return ()
        return ("←→", "sample"), ("↑↓", "field"), ("h", "let go" if self._is_held else "hold"), ("v", "values")

    def _chosen(self, fields: list[Field]) -> int:
        names = [field["name"] for field in fields]
        if self._field not in names:
            self._field = names[_most_telling(fields)]
        return names.index(self._field or "")

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        preview = self._feed.preview
        trouble = "" if self._is_held else self._feed.trouble(snapshot)
        if preview is None or not preview["fields"]:
            waiting = "Waiting for the next batch…" if preview is None else "This batch cannot be read. Tab 6 says why."
            return box(self.TITLE, wrapped(trouble or waiting, width - 4, "muted"), width, height)
        fields = preview["fields"]
        chosen = self._chosen(fields)
        field = fields[chosen]
        sample = max(0, min(self._sample, field["length"] - 1))
        header, *lines = table_lines(fields, chosen, sample, width - 4)
        room = min(len(lines), max(_LEAST_FIELD_LINES, (height - 4) // 3))
        first = max(0, min(chosen - room // 2, len(lines) - room))
        table = [*wrapped(trouble, width - 4, "warn"), header, *lines[first : first + room]]
        upper = box(self._title(preview), table, width, len(table) + 2)
        upper = with_top_note(upper, joined_words(self._notes(preview, room), width - len(self._title(preview)) - 8))
        return joined_below(upper, self._field_box(preview, field, sample, width, height - len(table) - 1))

    def _title(self, preview: Preview) -> str:
        title = f"Batch {preview['call']:,}"
        if not self.dashboard.snapshot.attached:  # The epochs before dltui came were not counted.
            title += f" of epoch {preview['epoch']:,}"
        if self._is_held:
            title += " · held"
        if self._feed.age_s >= _OLD_S:
            title += f" · {units.clock(self._feed.age_s)} ago"
        return title

    def _notes(self, preview: Preview, fields_shown: int) -> list[str]:
        """For the table's upper edge, the most pressing first."""
        fields, notes = preview["fields"], []
        if bad := sum(bool(not_finite(field)) for field in fields):
            notes.append(f"▲ NaN or inf in {units.plural(bad, 'field')}")
        focus, loader = self.dashboard.snapshot.focus, self._feed.loader
        if focus and loader and focus.row.loader_key != loader.loader_key:
            notes.append(f"of rank {loader.rank} {loader.loader}")
        if any(field["range"] and field["range"]["is_sampled"] for field in fields):
            notes.append("~ from some of the values")
        if preview["has_more_fields"]:
            notes.append(f"first {units.plural(len(fields), 'field')} only")
        elif len(fields) > fields_shown:
            notes.append(f"↓ {len(fields)} fields")
        return [*notes, units.plural(preview["samples"], "sample")]

    def _field_box(self, preview: Preview, field: Field, sample: int, width: int, height: int) -> list[Line]:
        ink, room = ink_of(self.dashboard), height - 2
        about = preview["taken"], field["name"], sample, width, room, ink, self._shows_numbers, self._is_held
        if about != self._body[0]:
            self._body = about, self._rows(field, sample, width - 4, room, ink)
        lines = self._body[1]
        self.top = max(0, min(self.top, len(lines) - room))
        title = field["name"]
        if field["length"] > 1:
            title += f" · [{sample}] of {field['length']:,}"
        notes = []
        if len(lines) > self.top + room:
            notes.append(f"page down: {units.plural(len(lines) - self.top - room, 'more line')}")
        if field["range"] and field["range"]["first_bad_row"] is not None:
            notes.insert(0, f"▲ {not_finite(field)}, first in [{field['range']['first_bad_row']}]")
        how = field["drawn_as"]
        if ink.shades and any("pictures" in row for row in field["rows"]):
            how = "a shade for each value" if field["has_classes"] else "shades span each picture's range"
        boxed = box(title, lines[self.top :], width, height, joined_words(notes, width - 6))
        return boxed if self._shows_numbers or not how else with_top_note(boxed, how)

    def _rows(self, field: Field, sample: int, width: int, height: int, ink: Ink) -> list[Line]:
        rows = [row for row in field["rows"] if row["index"] is None or row["index"] >= sample]
        self._lacks_rows = not rows or rows[0]["index"] not in (sample, None)
        if self._lacks_rows:
            return wrapped(self._why_no_rows(field), width, "muted")
        if "pictures" in rows[0] and not self._shows_numbers:
            return picture_lines(field, rows, width, height, ink)
        if "wave" in rows[0] and not self._shows_numbers:
            return wave_lines(rows, width, height)
        return text_lines(rows, width, self._shows_numbers)

    def _why_no_rows(self, field: Field) -> str:
        if field["remark"].startswith("on "):
            return f"It is {field['remark']}. dltui never waits for a device, so its values are not read."
        if field["remark"] or not (field["rows"] or field["range"] or field["bytes"]):
            return f"Its values are not shown: {field['remark'] or 'it holds no numbers or text'}."
        if self._is_held:
            return "Only a part of the held batch was copied. Press h to see this in the next one."
        return "This comes with the next batch."

    def action_choose_field(self, at: int) -> None:
        if self._feed.preview and (fields := self._feed.preview["fields"]):
            self._field, self.top = fields[max(0, min(at, len(fields) - 1))]["name"], 0
            self.redraw()

    def action_move(self, rows: int) -> None:
        if self._feed.preview and (fields := self._feed.preview["fields"]):
            self.action_choose_field(self._chosen(fields) + rows)

    def action_page(self, pages: int) -> None:
        self.top += pages * max(1, self.size.height // 2)
        self.redraw()

    def action_step_sample(self, step: int) -> None:
        if self._feed.preview and (fields := self._feed.preview["fields"]):
            last = max(0, fields[self._chosen(fields)]["length"] - 1)
            self._sample, self.top = max(0, min(min(self._sample, last) + step, last)), 0
            self.redraw()

    def action_hold(self) -> None:
        self._is_held = self._feed.preview is not None and not self._is_held
        self._feed.rest()
        self.dashboard.redraw()

    def action_values(self) -> None:
        self._shows_numbers, self.top = not self._shows_numbers, 0
        self.redraw()
