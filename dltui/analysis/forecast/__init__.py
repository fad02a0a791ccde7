"""The model of a job, which findings, gains, `whatif` and the tuner all ask. docs/predictions.md explains it.

The times of batches and steps are drawn from the measured ones. If the model's rate for the present settings is a
little off, each prediction is corrected by as much.

The ranks on a machine share the cores that they are allowed, less those that other programs use. The time in which a
worker waited for a core is not counted as its work. Ranks that run at the same pace are taken to meet at every step. Up
to eight are played: the slowest, and a spread of the others. Where the GPU's idle time is known, a step cannot get
shorter than the GPU's work.
"""

from __future__ import annotations

from dltui.analysis.forecast.change import Change, parse_changes
from dltui.analysis.forecast.crowding import Crowding
from dltui.analysis.forecast.model import Forecasts, Model, Prediction

__all__ = ["Change", "Crowding", "Forecasts", "Model", "Prediction", "parse_changes"]
