"""pandas' times as seconds since 1970, and back."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_time(values: Any) -> bool:
    if values.dtype == object:
        return sys.modules["pandas"].api.types.infer_dtype(values) in ("date", "datetime")
    return bool(values.dtype.kind in "Mm" or values.dtype.name.startswith("period"))


def _as_times(column: Any) -> Any:
    pandas = sys.modules["pandas"]
    return pandas.to_datetime(list(column)) if column.dtype == object else pandas.Index(column)


def _is_daily(times: Any) -> bool:
    """Days are even on the clock, and hours in absolute time."""
    return len(set(times.dropna().time)) == 1


def seconds(column: Any) -> NDArray[np.float64]:
    times = _as_times(column)
    if isinstance(times, sys.modules["pandas"].PeriodIndex):
        times = times.to_timestamp()
    if times.dtype.kind == "M":
        if times.tz is not None:
            times = times.tz_localize(None) if _is_daily(times) else times.tz_convert(None)
        times = times - np.datetime64(0, "s")
    return np.asarray(times / np.timedelta64(1, "s"), np.float64)


def from_seconds(counts: Sequence[float], like: Any) -> Any:
    pandas = sys.modules["pandas"]
    like, spans = _as_times(like), pandas.to_timedelta(counts, unit="s").round("us")
    if like.dtype.kind == "m":
        return spans
    times = pandas.Timestamp(0) + spans
    if isinstance(like, pandas.PeriodIndex):
        return times.to_period(like.freq)
    if like.tz is None or _is_daily(like):
        return times.tz_localize(like.tz, nonexistent="shift_forward")
    return times.tz_localize("UTC").tz_convert(like.tz)
