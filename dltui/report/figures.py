"""A trial's figures, worked out once for the summary, the tables, the exports and the screen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from dltui.model import units
from dltui.session.state import Trial
from dltui.session.totals import Totals, added


@dataclass(frozen=True)
class Figures:
    """What was measured since the warm-up. None is what was not measured. docs/sessions.md defines them."""

    seconds: float
    calls: int
    samples: int
    failures: int
    samples_per_s: float | None
    batches_per_s: float | None
    bytes_per_s: float | None
    tokens_per_s: float | None
    padding_share: float | None
    mean_ns: float | None
    p50_ns: float | None
    p90_ns: float | None
    p99_ns: float | None
    max_ns: float | None
    """These five are of the latency of a call."""
    step_ns: float | None
    batch_ns: float | None
    """A call and the step after it."""
    wait_share: float | None
    setup_s: float | None
    first_sample_s: float | None
    epoch_s: float | None
    epoch_start_s: float | None
    cpu_cores: float | None
    stolen_share: float | None
    memory: float | None
    """The peak, in bytes."""
    order_correlation: float | None
    stored_bytes_per_frame: float | None
    psnr_db: float | None
    episodes_per_batch: float | None
    decoded_per_frame: float | None
    bytes_fetched: float | None

    @property
    def token_padding_share(self) -> float | None:
        """Tables show the padding only beside the tokens that it takes the place of."""
        if not self.tokens_per_s:
            return None
        return self.padding_share


def quotient(amount: float | None, divisor: float | None) -> float | None:
    if amount is None or not divisor:
        return None
    return amount / divisor


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return fmean(known)


def _percentiles(totals: Totals) -> list[float] | list[None]:
    """The median, p90, p99 and the maximum."""
    if not totals.calls:
        return [None] * 4
    return [*totals.latency.quantiles(0.5, 0.9, 0.99), totals.latency.high]


def figures_of(trial: Trial, *repeats: Trial) -> Figures:
    """With `repeats` of the same settings, the totals are pooled and the other figures are averaged."""
    trials = (trial, *repeats)
    totals = trial.totals()
    if repeats:
        totals = added(*(each.totals() for each in trials))
    p50, p90, p99, longest = _percentiles(totals)
    return Figures(
        seconds=totals.span_ns / 1e9,
        calls=totals.calls,
        samples=totals.samples,
        failures=totals.failures,
        samples_per_s=_mean(each.rate for each in trials),
        batches_per_s=totals.batches_per_s,
        bytes_per_s=_mean(each.bytes_per_s for each in trials),
        tokens_per_s=_mean(each.tokens_per_s for each in trials),
        padding_share=totals.padding_share,
        mean_ns=quotient(totals.latency.total, totals.calls),
        p50_ns=p50,
        p90_ns=p90,
        p99_ns=p99,
        max_ns=longest,
        step_ns=totals.step_ns,
        batch_ns=quotient(totals.ns, totals.calls),
        wait_share=totals.wait_share,
        setup_s=_mean(seconds for each in trials for seconds in each.setups_s),
        first_sample_s=_mean(seconds for each in trials for seconds in each.first_samples_s),
        epoch_s=totals.epochs.mean_s,
        epoch_start_s=totals.epoch_starts.mean_s,
        cpu_cores=totals.cpu_cores,
        stolen_share=totals.usage.stolen_share,
        memory=_mean(each.memory_peak for each in trials),
        order_correlation=totals.order.correlation(),
        stored_bytes_per_frame=trial.traits.get("stored_bytes_per_frame"),
        psnr_db=trial.traits.get("psnr_db"),
        episodes_per_batch=quotient(totals.count("episodes"), totals.count("batches")),
        decoded_per_frame=quotient(totals.count("frames_decoded") or None, totals.count("frames_delivered")),
        bytes_fetched=totals.count("bytes_fetched") or None,
    )


def cells_of(figures: Figures) -> dict[str, str]:
    """The figures as every table words them, by the header of their column."""
    cells = {
        "calls": units.number(figures.calls),
        "failed": units.number(figures.failures or None),
        "time": units.clock(figures.seconds),
        "samples/s": units.number(figures.samples_per_s),
        "batches/s": units.number(figures.batches_per_s),
        "tokens/s": units.number(figures.tokens_per_s),
        "MB/s": units.number(quotient(figures.bytes_per_s, 1e6)),
        "padding": units.percent(figures.token_padding_share),
        "p50": units.duration(figures.p50_ns),
        "p99": units.duration(figures.p99_ns),
        "step": units.duration(figures.step_ns),
        "batch time": units.duration(figures.batch_ns),
        "wait": units.percent(figures.wait_share),
        "setup": units.seconds(figures.setup_s),
        "first": units.seconds(figures.first_sample_s),
        "epoch time": units.seconds(figures.epoch_s),
        "cores": units.number(figures.cpu_cores),
        "memory": units.size(figures.memory),
        "order r": units.ABSENT,
        "a frame on disk": units.size(figures.stored_bytes_per_frame),
        "PSNR": units.ABSENT,
        "episodes": units.number(figures.episodes_per_batch),
        "decoded": units.number(figures.decoded_per_frame),
        "fetched": units.size(figures.bytes_fetched),
    }
    if figures.order_correlation is not None:
        cells["order r"] = f"{figures.order_correlation:+.2f}"
    if figures.psnr_db:
        cells["PSNR"] = f"{figures.psnr_db:.1f} dB"
    return cells
