"""The moment of a session that the screen shows, in a replay or while looking back at one that runs."""

from __future__ import annotations

SPEEDS = (0.25, 0.5, 1, 2, 5, 10, 30, 60, 600, 3600)


class Playhead:
    def __init__(self, end: float) -> None:
        self.end = self.t = end
        self.speed: float = 1
        self.playing = False

    @property
    def is_at_end(self) -> bool:
        return self.t >= self.end

    def advance(self, seconds: float) -> None:
        if self.playing:
            self.seek(self.t + seconds * self.speed)
            self.playing = not self.is_at_end

    def seek(self, t: float) -> None:
        self.t = min(max(t, 0), self.end)

    def toggle(self) -> None:
        self.playing = not self.playing
        if self.playing and self.is_at_end:
            self.t = 0

    def change_speed(self, direction: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + direction, 0), len(SPEEDS) - 1)]
