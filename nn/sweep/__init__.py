"""Experiments in parallel: the `grid` of runs, their `workers`, their `parcel`s and `cache`."""

from gradwalk.nn.sweep.grid import sweep
from gradwalk.nn.sweep.parcel import Parcel, Shared, users_code_by_value
from gradwalk.nn.sweep.workers import same_start, workers
