"""What a file in `causes` declares."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from dltui.analysis.findings.charts import ChartMaker
from dltui.analysis.findings.confirming import Confirm, Confirmation
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.gains import Basis
from dltui.analysis.forecast import Change


class Harm(Enum):
    """What a cause does to the training. Findings are listed in this order. The waits are sorted together, by size."""

    STOPS_IT = auto()
    SPOILS_THE_DATA = auto()
    WILL_END_IT = auto()
    LOSES_SAMPLES = auto()
    HOLDS_UP_OTHER_RANKS = auto()
    SLOWS_THE_STEP = auto()
    """It costs time even if the loader keeps up."""
    MAY_BE_MEANT = auto()
    NOTHING = auto()
    """The loader is healthy. Such a claim hides the waits, unless it is a last resort."""
    WAIT_IN_THE_CONSUMER = auto()
    WAIT_FOR_ONE_STAGE = auto()
    WAIT_FOR_CAPACITY = auto()

    @property
    def confirm(self) -> Confirm:
        """How the cure of such a harm is confirmed, unless its cause says otherwise."""
        match self:
            case Harm.NOTHING | Harm.HOLDS_UP_OTHER_RANKS:
                return Confirm.NOT_AT_ALL
            case Harm.SPOILS_THE_DATA:
                return Confirm.SOUND_BATCHES
            case Harm.STOPS_IT | Harm.LOSES_SAMPLES | Harm.SLOWS_THE_STEP:
                return Confirm.NEXT_RUN
            case _:
                return Confirm.SAME_BATCHES


@dataclass(frozen=True)
class Advice:
    """`cure` and `setting` are as in a claim."""

    words: str
    cure: Change | None = None
    setting: str | None = None

    def followed_by(self, sentence: str) -> Advice:
        return replace(self, words=f"{self.words} {sentence}")


@dataclass(frozen=True)
class Claim:
    """What a rule has found, in words."""

    where: str
    evidence: str
    advice: str
    gain: float | None = None
    """A ceiling: what the job would gain if this cost nothing at all."""
    weight: float = 0
    """Of claims with the same harm, the heaviest leads.

    For a wait in the consumer or for one stage it is the share of the wait, and a claim under 0.25 is not shown.
    """
    line: str | None = None
    cure: Change | None = None
    """What the advice changes, if the model needs nothing but measurements to play it. A change of code has none."""
    harm: Harm | None = None
    """If it is not the cause's usual one."""
    explains: tuple[str, ...] = ()
    """Causes that would only be symptoms of this one."""
    is_waste: bool = False
    """Whether the work was seen to be needless. It then leads over more workers, if its ceiling is clearly higher."""
    costliest: str = ""
    """A sentence about the costliest part, which follows the evidence unless an observed cause takes its place."""
    cheaper: str = ""
    """How to make that part cheaper. It follows the advice of a setting that leads, on the same terms."""
    is_traced: bool = False
    """Whether it rests on what traced samples did, and not only on where the time goes."""
    is_last_resort: bool = False
    """Whether it is shown only if nothing else explains the wait."""
    is_named_however_small: bool = False
    """For a shortage of capacity: whether it is shown although other causes claim all of the wait."""
    stopgap: Change | None = None
    """A setting that the advice also names. It is offered if it is predicted to help."""
    confirm: Confirm | None = None
    """If it is not the cause's usual one."""
    setting: str | None = None
    """What to type, where the advice is a framework's own argument and so has no `cure`."""


@dataclass(frozen=True)
class Cause:
    name: str
    harm: Harm
    rule: Callable[[Evidence], Iterable[Claim]]
    needs: tuple[Figure, ...]
    """The rule is asked only where all of these are known."""
    chart: ChartMaker | None = None
    named_however_small: bool = False
    confirm: Confirm | None = None
    """How its cure is confirmed, if not as is usual for its harm."""


@dataclass(frozen=True)
class Finding:
    cause: str
    where: str
    evidence: str
    advice: str
    gain: float | None = None
    """The most that the fix could add to the whole job's throughput: 0.5 is half as much again."""
    line: str | None = None
    code: str | None = None
    predicted_gain: float | None = None
    predicted_interval: tuple[float, float] | None = None
    withheld: str | None = None
    """Why there is no prediction, where there would usually be one."""
    gain_basis: Basis | None = None
    """What `predicted_gain` rests on, or "ceiling" if there is only `gain`."""
    path: str | None = None
    """The absolute path of the line's file."""
    setting: str | None = None
    """What to type for the next run, where the advice is a setting."""
    settings: tuple[tuple[str, int | bool], ...] = ()
    """Those that follow the advice, where they can be changed as the loader runs."""
    change: Change | None = None
    """What `predicted_gain` was modelled for."""
    trial: int | None = None
    """The number of the trial that it is about, which may be another loader's."""
    confirmation: Confirmation | None = None
    """The command with which its advice ends."""
