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


def _has_own_zones(column: Any) -> bool:
    """Whether its times are objects with zones or offsets, which may differ."""
    return column.dtype == object and getattr(column.dropna().array[0], "tzinfo", None) is not None


def _as_times(column: Any) -> Any:
    pandas = sys.modules["pandas"]
    if not _has_own_zones(column):
        return pandas.to_datetime(list(column)) if column.dtype == object else pandas.Index(column)
    clock = [None if pandas.isna(time) else time.replace(tzinfo=None) for time in column]
    clock = pandas.to_datetime(clock)
    return clock if _is_daily(clock) else pandas.to_datetime(list(column), utc=True)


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


def from_seconds(counts: Sequence[float], column: Any, near: Sequence[int]) -> Any:
    """A series of times like the `column`'s. Each has the zone of the row that it is `near`."""
    pandas, like = sys.modules["pandas"], _as_times(column)
    # Nanoseconds would reach back only to 1677.
    spans = np.round(np.multiply(counts, 1e6)).astype("m8[us]")
    times = pandas.Index(spans if like.dtype.kind == "m" else np.datetime64(0, "us") + spans)
    if isinstance(like, pandas.PeriodIndex):
        return pandas.Series(times.to_period(like.freq))
    if (times.as_unit(like.unit) == times).all():
        times = times.as_unit(like.unit)

    def in_zone(times: Any, zone: Any) -> Any:
        if like.tz is None or _is_daily(like):
            # Of an hour that comes twice, the first is taken.
            return times.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return times.tz_localize("UTC").tz_convert(zone)

    if _has_own_zones(column):
        zones = [time.tzinfo for time in column.ffill().bfill().iloc[near]]
        return pandas.Series(map(in_zone, times, zones), dtype=object)
    if pandas.api.types.infer_dtype(column) == "date":
        return pandas.Series(times.date)
    return pandas.Series(times if like.dtype.kind == "m" else in_zone(times, like.tz))
