"""All that a rule may ask: a trial's own measurements, the job round it, and the model."""

from __future__ import annotations

import math
from enum import Enum, auto
from functools import cached_property

from dltui.analysis.attribution import Part, Sighting, count_of, loading_parts, share_before_hand_off, sightings
from dltui.analysis.forecast import Change, Crowding, Forecasts, Model
from dltui.analysis.from_outside import State
from dltui.analysis.job import Job, Loss, Pool
from dltui.analysis.measures import Measures, fraction, gain_of_the_whole
from dltui.analysis.spelling import name_of_setting, typed_settings
from dltui.analysis.starvation import state_of
from dltui.analysis.storage import Storage, storage_of
from dltui.analysis.traced import with_traced_activity
from dltui.frameworks.torch.spec import Torch
from dltui.model.loader_names import UNKNOWN_ROLE, LoaderName
from dltui.model.stack_samples import BACKWARD, LOADING, STEP_AREAS
from dltui.model.units import percent
from dltui.session.reading import Entry
from dltui.session.state import is_training

MANY_TENSORS = 16
MUCH_PICKLED = 1 << 16
MOSTLY_RECEIVING = 0.5  # From this wait on, even plain receiving is worth naming.
_KEEP_OFF_THE_GPU = "Its batches are on the GPU, which a forked worker cannot use: move them there in the loop instead."
_PLAIN_RECEIVE_NS = 2e6
_RECEIVE_NS_A_TENSOR = 1e6
_FEW_TENSORS = 4
_SHARE_MARGIN = 1.06  # However many samples a share rests on, it may be this much off.
_STANDARD_ERRORS = 2
_WHEN_CROWDED = 4  # Each of the exchanges that a receive takes then waits for a core.
_ASSUMED_WAIT = 0.5  # It only orders the causes of a wait whose size is unknown, and is never shown.


class Figure(Enum):
    """What may or may not be known of a loader. Its processes' CPU time, memory and files always are."""

    PROBE = auto()
    """What a probe sees at once: the batches, their order, the epochs and the errors."""
    CALLS = auto()
    """The times of enough calls and stages for a verdict. Predictions rest on these."""
    WAIT = auto()
    """Whether the job waits for data: from its calls, its stacks, or its workers' pipes."""
    WAIT_SHARE = auto()
    """How much it waits: from its calls or its stacks."""
    PARTS = auto()
    """What the loading's time goes to: from its stages or its stacks."""


class Evidence(Measures):
    def __init__(self, entry: Entry, job: Job | None = None, forecasts: Forecasts | None = None) -> None:
        self.job = job or Job([entry])
        self.ranks = self.job.ranks(entry)
        super().__init__(entry, self.ranks.paused_share)
        self._forecasts = forecasts or Forecasts()

    def has(self, figure: Figure) -> bool:
        match figure:
            case Figure.PROBE:
                return self.trial.is_probed
            case Figure.CALLS:
                return self.trial.is_probed and self.is_enough
            case Figure.WAIT:
                return self.state != "unclear"
            case Figure.WAIT_SHARE:
                return self.totals.wait_share is not None
            case Figure.PARTS:
                return bool(self.parts)

    @cached_property
    def state(self) -> State:
        return state_of(self.job, self.entry)

    @cached_property
    def model(self) -> Model:
        return self._forecasts.model(self.job, self.entry)

    @cached_property
    def pool(self) -> Pool:
        return self.ranks.pool(self)

    @cached_property
    def crowding(self) -> Crowding:
        return Crowding(self, self.pool)

    @cached_property
    def storage(self) -> Storage | None:
        return storage_of(self.job, self)

    @property
    def lacks_bandwidth(self) -> bool:
        """Whether its reads have shown that more of them at once would bring no more data."""
        return self.storage is not None and self.storage.limit == "bandwidth"

    @cached_property
    def loss(self) -> Loss:
        return self.job.loss(self.entry)

    @cached_property
    def presence(self) -> float:
        return self.job.presence(self.entry)

    @cached_property
    def parts(self) -> list[Part]:
        return [with_traced_activity(part, self) for part in loading_parts(self)]

    @property
    def available_memory(self) -> float:
        return float(self.entry.node.system.get("available", self.machine.memory))

    def charted(self, share: float) -> float:
        """A share of the making of a batch, as the charts give it. They count its way to the consumer too."""
        return share * share_before_hand_off(self)

    @cached_property
    def in_step(self) -> list[Sighting]:
        """The stack samples of the step, without those in pauses."""
        pauses = []
        if loop := self.trial.loop:
            pauses = [*loop.pauses.values(), *loop.unfinished.values()]
        paused = {line for pause in pauses for line in pause.lines} - {self.site("iterated", "made")}
        return [each for each in sightings(self.trial, self.totals, *STEP_AREAS) if each.sample.line not in paused]

    @property
    def is_main(self) -> bool:
        return self.job.main_loader(self.entry).trial is self.trial

    @property
    def trains(self) -> bool:
        """Whether it is for training: by its name, or because the steps that it feeds have a backward pass."""
        role = LoaderName.parse(self.trial.loader).role
        learns = count_of(each for each in self.in_step if each.sample.area == BACKWARD) >= 3
        return is_training(role) or (role == UNKNOWN_ROLE and learns)

    @property
    def free_cores(self) -> float:
        """Those that this rank's loading could still take, if every rank took as many."""
        return min(self.pool.free / self.pool.ranks, max(0.0, self.cores - self.cpu))

    @property
    def saturated(self) -> bool:
        """The job fills its cores, or what other processes leave of them."""
        may_be_delayed = not (self.wall and self.knows_delay) or self.delay > 0.15 * self.wall
        is_crowded = self.pool.others < 0.25 * self.pool.cores or may_be_delayed
        pool_is_full = self.pool.free < 0.25 + 0.05 * self.pool.cores and is_crowded
        return pool_is_full or self.cores - self.cpu < 0.1 + 0.05 * self.cores

    @property
    def plain_receiving_ns(self) -> float:
        """What the consumer spends on receiving that any batch from a worker would cost, however small."""
        count = self.totals.count
        batches = max(1, count("handoff.batches"))
        tensors = count("handoff.tensors") / batches
        if self.is_pinned or tensors > MANY_TENSORS or count("handoff.pickled") / batches > MUCH_PICKLED:
            return 0
        usual = _PLAIN_RECEIVE_NS + _RECEIVE_NS_A_TENSOR * min(tensors, _FEW_TENSORS)
        if self.pool.free < 0.5 and self.pool.others > 0.25 * self.pool.cores:
            usual *= _WHEN_CROWDED
        return min(self.receiving_ns, usual * self.totals.calls)

    @property
    def sends_float_images(self) -> bool:
        return self.totals.count("contents.float_image_bytes") > 0.6 * self.totals.count("contents.bytes") > 0

    def site(self, *names: str) -> str | None:
        """The first of these lines that is known; `events.SiteName` has the names."""
        return next((self.trial.sites[name] for name in names if name in self.trial.sites), None)

    def share_of_the_wait(self, share_of_the_time: float) -> float:
        wait = self.wait if self.has(Figure.WAIT_SHARE) else _ASSUMED_WAIT
        return min(1.0, share_of_the_time / max(wait, 1e-9))

    @property
    def consumer(self) -> str:
        """The word for whatever takes the batches."""
        return "job" if self.is_job else "consumer"

    @property
    def waits_in_words(self) -> str:
        if not self.has(Figure.WAIT_SHARE):
            return "the job is starved of data"
        if not self.has(Figure.PROBE):
            return f"the job waits for data {percent(self.wait)} of the time"
        if feeding := self.job.feeding(self.entry):
            if not feeding.is_told:
                return f"{feeding.through} waits for it {percent(self.wait)} of the time"
            return f"the training, which {feeding.through} feeds, waits {percent(self.loss.on_host)} of the time"
        if self.loss.on_host > self.wait + 0.1:
            return f"some rank waits for data {percent(self.loss.on_host)} of the time, and the others for it"
        return f"the consumer waits {percent(self.wait)} of the time"

    def with_tuning(self, advice: str) -> str:
        """Ends advice on a job that is seen from outside. A tuning has to go inside it."""
        if self.entry.node.can_enter:
            return f"{advice}. Tuning (t) does it without a restart."
        return f"{advice} for the next run."

    def how_to_set(self, setting: str, value: int) -> str:
        """Advice to raise a setting. A live change is offered only where the job would accept it."""
        now = self.workers if setting == "workers" else self.prefetch
        name = setting
        if self.is_job:
            name = name_of_setting(setting, self.trial)
        if not self.has(Figure.WAIT_SHARE):
            return self.with_tuning(f"Raise {name} from {now}")
        if not self.has(Figure.PROBE):
            return self.with_tuning(f"Raise {name} from {now} to about {value}")
        words = f"Raise {name} from {now} to {value}"
        if not self.is_job:
            return f"{words}."
        if self.is_live(setting):
            return f"{words}; `dltui set {setting}={value}` does it now."
        if setting == "workers" and (remedy := self._needed_for_workers):
            return f"{words} for the next run, which is not safe by itself. {remedy}"
        return f"{words} for the next run."

    @property
    def _loads_on_gpu(self) -> bool:
        return not self.workers and self.totals.count("contents.on_gpu") > 0

    @property
    def _needed_for_workers(self) -> str:
        """What the user's code needs before it can have more workers."""
        if self._loads_on_gpu:
            return _KEEP_OFF_THE_GPU
        return self.trial.traits.get("remedy", "")

    def is_live(self, setting: str) -> bool:
        """Whether `dltui set` would change it in this loader of a job."""
        return self.is_job and bool(self._knob_for(setting)) and self.is_main

    def _knob_for(self, setting: str) -> str | None:
        """Its name here, if it can be changed now."""
        if setting == "workers" and (self.trial.traits.get("were_workers_refused") or self._loads_on_gpu):
            return None
        if (self.entry.whole or self.entry).trial.is_over:
            return None
        declared = self.trial.traits.get("changeable", ()) if self.is_job else self.trial.knobs
        return next((name for name in (setting, Torch.arguments[setting]) if name in declared), None)

    def settings_for(self, change: Change) -> tuple[tuple[str, int | bool], ...]:
        """Those that can be made now, by their names here."""
        named = ((self._knob_for(setting), value) for setting, value in change.settings.items())
        return tuple((name, value) for name, value in named if name and self.has(Figure.PROBE))

    def typed(self, change: Change) -> str | None:
        """The change as this user would type it. None if the code needs more than that."""
        if change.workers and self._needed_for_workers:
            return None
        if not self.is_job and "spellings" not in self.trial.traits:
            return " ".join(f"--set {name}={str(value).lower()}" for name, value in change.settings.items())
        return ", ".join(typed_settings(change.settings, self.trial).values()) or None

    @property
    def _step_held_up(self) -> float:
        """The share of the time in which the step waits for a core, as far as the job itself takes the cores."""
        if self.loss.gpu_idle is not None or not self.step_shares:
            return 0.0
        _, delayed = self.step_shares
        return (1 - self.loss.lost) * delayed * fraction(self.pool.cpu, self.pool.cpu + self.pool.others)

    def gain(self, speed_up: float | None) -> float | None:
        """The most that a faster loading gives the whole job, which is no more than the job loses to it."""
        limits, lost = [], self.loss.lost + self._step_held_up
        if lost * self.presence < 0.95:
            limits.append(1 / max(1 - lost, 1e-6))
        if speed_up:
            limits.append(speed_up)
        if not limits:
            return None
        return self.job_gain(min(limits))

    def of_the_job(self, speed_up: float) -> float:
        """What the job gains if this loader's part of its time goes so many times as fast."""
        return gain_of_the_whole(self.presence, speed_up)

    @property
    def gain_without_waits(self) -> float:
        return self.of_the_job(1 / max(1 - self.loss.lost, 1e-6))

    def job_gain(self, speed_up: float) -> float | None:
        gain = self.of_the_job(speed_up)
        return gain if gain > 0.02 else None

    def _at_most(self, share: float) -> float:
        """A share of the loading, with the error of sampling it: a ceiling must hold even so."""
        samples = count_of(sightings(self.trial, self.totals, LOADING))
        error = _STANDARD_ERRORS * math.sqrt(fraction(max(0.0, share * (1 - share)), samples))
        error = min(error, share / 2)  # With a handful of samples, a small share would become a large one.
        return min(1.0, max(share * _SHARE_MARGIN, share + error))

    def gain_without(self, share: float) -> float | None:
        """The ceiling for a fix that takes this share of the loading away."""
        share = self._at_most(share)
        in_background = self.workers or self.trial.flow or self.trial.traits.get("loads_in_background")
        if not in_background and self.has(Figure.WAIT_SHARE):
            share *= self.wait + self._step_held_up  # The calls do the loading, and the step's own work stays.
        return self.gain_without_time(share)

    def gain_without_time(self, share: float) -> float | None:
        """The ceiling for a fix that takes this share of the loader's whole time away."""
        if share >= 0.95:
            return self.gain(None)
        return self.gain(1 / (1 - share))
