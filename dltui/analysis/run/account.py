"""Where the wall time of a whole run went, on all of its ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from dltui.analysis.job import Job
from dltui.analysis.measures import fraction
from dltui.analysis.run.rank_time import DATA, OTHER_RANKS, Part, RankTime, rank_time
from dltui.session.reading import Entry

_LEAST_SHARE = 0.0005  # A smaller part is left out.
# Ranks are in step if their counts of batches are within this factor, and this many more.
_SAME_COUNT = 1.08
_SPARE_BATCHES = 2


@dataclass(frozen=True)
class Account:
    since_s: float
    until_s: float
    parts: list[Part]
    """The largest first. Their shares add up to 1."""
    batches: int
    """The training steps of one rank."""
    samples: int
    tokens: float | None
    """Both are the training's, on all ranks."""

    @property
    def seconds(self) -> float:
        return self.until_s - self.since_s

    def share_of(self, *kinds: str) -> float:
        return sum(part.share for part in self.parts if part.kind in kinds)

    @property
    def loading_share(self) -> float:
        """The share of the waits for the training's loader, which the loading's breakdown explains."""
        return sum(part.share for part in self.parts if part.name == DATA)

    @property
    def loop_s(self) -> float:
        """The time from the first call of a loader until the loop's end."""
        return self.seconds * (1 - self.share_of("start_up", "ending"))

    @property
    def wait_share(self) -> float | None:
        """The waits' share of the time in the loop. None if the waits cannot be told from the steps."""
        if self.share_of("unknown") > 0.5 * (1 - self.share_of("start_up", "ending")):
            return None
        return fraction(self.share_of("data") * self.seconds, self.loop_s)

    @property
    def samples_per_s(self) -> float | None:
        return fraction(self.samples, self.loop_s) or None

    @property
    def tokens_per_s(self) -> float | None:
        return fraction(self.tokens or 0, self.loop_s) or None


def _by_name(ranks: Sequence[RankTime]) -> dict[str, list[Part]]:
    found = defaultdict[str, list[Part]](list)
    for rank in ranks:
        for part in rank.parts:
            found[part.name].append(part)
    return found


def _largest(parts: Sequence[Part]) -> Part:
    return max(parts, key=lambda part: part.share)


def _side_by_side(ranks: Sequence[RankTime]) -> list[Part]:
    """Ranks that do not wait for each other each have their own time."""
    named = _by_name(ranks).values()
    return [replace(_largest(parts), share=sum(part.share for part in parts) / len(ranks)) for parts in named]


def _holds_all_up(part: Part) -> bool:
    return part.kind in ("start_up", "data", "validation", "pause", "span")


def _holding_parts(ranks: Sequence[RankTime], room: float) -> list[Part]:
    """The parts that hold all ranks up, each as on the rank where it is largest. Together they fit in `room`."""
    holding = [_largest(parts) for parts in _by_name(ranks).values() if _holds_all_up(parts[0])]
    # Ranks may wait for data in turns, and then the job waits for longer than any one of them.
    any_wait = max(rank.wait_of_any_rank for rank in ranks)
    holding = [replace(part, share=max(part.share, any_wait)) if part.name == DATA else part for part in holding]
    held = sum(part.share for part in holding)
    # Two ranks may be in different parts at the same time, and neither takes from the steps that all have made.
    beside_steps = room - min(rank.share_of("steps") for rank in ranks) + any_wait
    scale = min(1.0, fraction(beside_steps, held), fraction(room, held))
    return [replace(part, share=part.share * scale) for part in holding]


def _common_parts(ranks: Sequence[RankTime]) -> list[Part]:
    """The remaining parts that every rank has, such as the time after the loop, each as where it is smallest."""
    common = []
    for parts in _by_name(ranks).values():
        if not _holds_all_up(parts[0]) and parts[0].kind not in ("steps", "ranks") and len(parts) == len(ranks):
            common.append(min(parts, key=lambda part: part.share))
    return common


def _unexplained_wait_for_ranks(rank: RankTime, held: float) -> float:
    """Its wait for other ranks, less the share in which they are known to have held it up."""
    own = sum(part.share for part in rank.parts if _holds_all_up(part))
    return max(0.0, rank.share_of("ranks") - max(0.0, held - own))


def _in_step(ranks: Sequence[RankTime]) -> list[Part]:
    """What one rank does, the others wait for. So it counts in full, and their waiting for it does not."""
    common = _common_parts(ranks)
    room = 1 - sum(part.share for part in common)
    holding = _holding_parts(ranks, room)
    held = sum(part.share for part in holding)
    for_ranks = min(room - held, fmean(_unexplained_wait_for_ranks(rank, held) for rank in ranks))
    steps = next((part for rank in ranks for part in rank.parts if part.kind == "steps"), Part("steps", "steps"))
    rest = [Part(OTHER_RANKS, "ranks", share=for_ranks), replace(steps, share=room - held - for_ranks)]
    return [*holding, *common, *rest]


def _are_in_step(ranks: Sequence[RankTime]) -> bool:
    if len(ranks) < 2:
        return False
    counts = [rank.batches or rank.seconds for rank in ranks]
    return max(counts) <= _SAME_COUNT * min(counts) + _SPARE_BATCHES


def account_of(job: Job, offsets: dict[int, float]) -> Account | None:
    """`offsets` has the start of each machine's clock, by the `id` of its node. None if nothing is known.

    It covers the job's last start.
    """
    by_rank = defaultdict[int, list[Entry]](list)
    for entry in job.last_start:
        by_rank[entry.trial.rank].append(entry)
    ranks = [time for entries in by_rank.values() if (time := rank_time(job, entries, offsets[id(entries[0].node)]))]
    if not ranks:
        return None
    since, until = min(rank.since for rank in ranks), max(rank.until for rank in ranks)
    # Counts from outside are too rough to tell paces apart, so such ranks wait for each other, as in the verdict.
    are_from_outside = len(ranks) > 1 and not any(each.trial.is_probed for each in job.last_start)
    parts = _in_step(ranks) if are_from_outside or _are_in_step(ranks) else _side_by_side(ranks)
    parts = sorted((part for part in parts if part.share >= _LEAST_SHARE), key=lambda part: -part.share)
    whole = sum(part.share for part in parts)
    tokens = [rank.tokens for rank in ranks if rank.samples]
    return Account(
        since_s=since,
        until_s=until,
        parts=[replace(part, share=part.share / whole, seconds=part.share / whole * (until - since)) for part in parts],
        batches=max(rank.batches for rank in ranks),
        samples=sum(rank.samples for rank in ranks),
        tokens=None if None in tokens or not tokens else sum(filter(None, tokens)),
    )
