"""A pandas frame or series as the library's wide table, and the result as one again."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats, as_floats, as_numbers, is_frame, is_series
from ._foreign import as_pandas, in_library_of, is_all_numbers
from ._labels import spell_all

Name = str | int
# A name, its numbers or labels, and whether those are seconds since 1970.
Field = tuple[str, NDArray[np.float64] | list[str], bool]
# An added row: the row that it follows, its time and index cells, and its time.
AddedRow = tuple[int, list[tuple[int, str | None]], float]

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def names(given: object) -> list[str]:
    if given is None:
        return []
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(name) for name in cast(Iterable[object], given if several else [given])]


def labels(column: Any) -> list[str]:
    """Each distinct value is spelled once."""
    places, distinct = column.factorize()
    spelled: list[str] = np.array([*spell_all(np.asarray(distinct, object)), ""], object)[
        places
    ].tolist()
    return spelled


def _is_time(values: Any) -> bool:
    if values.dtype == object:
        return sys.modules["pandas"].api.types.infer_dtype(values) in ("date", "datetime")
    return bool(values.dtype.kind in "Mm" or values.dtype.name.startswith("period"))


def _as_times(column: Any) -> Any:
    pandas = sys.modules["pandas"]
    return pandas.to_datetime(list(column)) if column.dtype == object else pandas.Index(column)


def _is_daily(times: Any) -> bool:
    """Days are even on the clock, and hours in absolute time."""
    return len(set(times.dropna().time)) == 1


def _seconds(column: Any) -> NDArray[np.float64]:
    times = _as_times(column)
    if isinstance(times, sys.modules["pandas"].PeriodIndex):
        times = times.to_timestamp()
    if times.dtype.kind == "M":
        if times.tz is not None:
            times = times.tz_localize(None) if _is_daily(times) else times.tz_convert(None)
        times = times - np.datetime64(0, "s")
    return np.asarray(times / np.timedelta64(1, "s"), np.float64)


def _from_seconds(seconds: Sequence[float], like: Any) -> Any:
    pandas = sys.modules["pandas"]
    like, spans = _as_times(like), pandas.to_timedelta(seconds, unit="s").round("us")
    if like.dtype.kind == "m":
        return spans
    times = pandas.Timestamp(0) + spans
    if isinstance(like, pandas.PeriodIndex):
        return times.to_period(like.freq)
    if like.tz is None or _is_daily(like):
        return times.tz_localize(like.tz, nonexistent="shift_forward")
    return times.tz_localize("UTC").tz_convert(like.tz)


def _is_numbers(column: Any) -> bool:
    inferred = sys.modules["pandas"].api.types.infer_dtype(column)
    return bool(column.dtype.kind in "iuf" or inferred in _NUMBERS)


def _as_matrix(frame: Any) -> Floats | None:
    if any(dtype.kind in "Mm" for dtype in frame.dtypes):
        return None
    try:
        return as_floats(as_numbers(frame))[0]
    except (TypeError, ValueError):
        return None


def _index_columns(
    data: Any, frame: Any, time: str | None, index: list[str], wants_time: bool
) -> tuple[dict[str, Any], str | None]:
    """The index levels by name, if they are used as columns, and the name of the time column."""
    taken, levels = {str(name) for name in frame.columns}, {}
    for level, name in enumerate(frame.index.names):
        title = "index" if name is None else str(name)
        while title in taken or title in levels:
            title += "'"
        levels[title] = frame.index.get_level_values(level)
    timed = [
        title
        for title, values in levels.items()
        if _is_time(values) and not values.hasnans and title not in index
    ]
    time = time or next(iter(timed), None)
    if is_series(data) and time is None and not index:
        [title, *_], keys = levels, frame.index
        is_spaced = keys.dtype.kind in "iuf" and keys.is_unique and not keys.hasnans
        return {title: keys if is_spaced else sys.modules["pandas"].RangeIndex(len(keys))}, title
    is_named = any(title in levels for title in [time, *index])
    return levels if is_named or (
        wants_time and type(frame.index).__name__ != "RangeIndex"
    ) else {}, time


@dataclass(frozen=True)
class Sheet:
    given: Any
    # `given`, converted to pandas.
    data: Any
    # This many leading columns are levels of the frame's index.
    levels: int
    columns: list[Any]
    fields: list[Field]
    time: str | None
    index: list[str]
    only: list[str] | None
    every: str | None
    max_gap: str | None
    # The type of the result, if the frame is all numbers and its index is time.
    matrix_type: np.dtype[Any] | None

    @property
    def is_matrix(self) -> bool:
        return self.matrix_type is not None

    @classmethod
    def of(cls, data: Any, settings: Any, is_masked: bool) -> "Sheet | None":
        """None if the data is to be read as a tensor. `settings` has the keywords for tables."""
        keywords = ("time", "index", "value", "categorical", "every", "max_gap")
        asked = [keyword for keyword in keywords if getattr(settings, keyword) is not None]
        asked += ["bounds by column"] * hasattr(settings.bounds, "keys")
        given = data
        if asked or not is_all_numbers(data):
            data = as_pandas(data)
        if not is_frame(data) and not is_series(data):
            if asked:
                raise ValueError(f"{asked[0]} needs a data frame or series")
            return None
        frame = data if is_frame(data) else data.to_frame(name=data.name or "value")
        is_timed = _is_time(frame.index) and not frame.index.hasnans
        has_labels = is_timed and any(kind.name in ("category", "boolean") for kind in frame.dtypes)
        matrix = None if asked or has_labels else _as_matrix(frame)
        if is_frame(data) and matrix is not None and (is_masked or not is_timed or frame.empty):
            return None
        if is_masked:
            raise ValueError("mask and never need a frame of numbers alone; use NaN or max_gap")

        index, categorical = names(settings.index), names(settings.categorical)
        every, max_gap = (
            next(iter(names(setting)), None) for setting in (settings.every, settings.max_gap)
        )
        levels, time = _index_columns(
            data, frame, next(iter(names(settings.time)), None), index, bool(every or max_gap)
        )
        titles = [*levels, *(str(name) or f"column {at}" for at, name in enumerate(frame.columns))]
        columns = [*levels.values(), *(frame.iloc[:, at] for at in range(frame.shape[1]))]
        if absent := [name for name in categorical if name not in titles]:
            raise ValueError(f"the frame has no column {absent[0]!r}")
        as_labels = {*index, *categorical, *levels} - {time}

        def field(at: int) -> Field:
            title, column = titles[at], columns[at]
            if matrix is not None and at >= len(levels):
                return title, matrix[:, at - len(levels)].astype(np.float64), False
            if title not in as_labels and _is_time(column):
                return title, _seconds(column), True
            if title not in as_labels and _is_numbers(column):
                return title, as_numbers(column).astype(np.float64), False
            return title, labels(column), False

        fields = [field(at) for at in range(len(columns))]
        only = None if settings.value is None else names(settings.value)
        least = np.float64 if settings.precision == "f64" else np.float32
        matrix_type = None if matrix is None else np.result_type(matrix.dtype, least)
        return cls(
            given,
            data,
            len(levels),
            columns,
            fields,
            time,
            index,
            only,
            every,
            max_gap,
            matrix_type,
        )

    def _grown(self, at: int, added: Sequence[AddedRow]) -> Any:
        """A column, followed by its cells in the added rows."""
        pandas, (_, values, is_time) = sys.modules["pandas"], self.fields[at]
        column, cells = pandas.Series(self.columns[at]).reset_index(drop=True), dict(added[0][1])
        if at not in cells:
            # Integers would turn into floats, and may lose digits.
            column = column.convert_dtypes() if column.dtype.kind in "iu" else column
            return column.reindex(range(len(column) + len(added)))
        if cells[at] is None:
            more = column.iloc[[row[0] for row in added]]
        elif is_time:
            more = pandas.Series(_from_seconds([row[2] for row in added], column))
            if pandas.api.types.infer_dtype(column) == "date":
                more = more.dt.date
        else:
            texts = pandas.Series([dict(row[1])[at] for row in added])
            more = texts if isinstance(values, list) else pandas.to_numeric(texts)
        return pandas.concat([column, more], ignore_index=True)

    def rebuilt(self, values: Floats, filled: Sequence[int], added: Sequence[AddedRow]) -> Any:
        """The frame or series, with these values in the `filled` columns."""
        pandas, data, levels = sys.modules["pandas"], self.data, self.levels
        frame = (data if is_frame(data) else data.to_frame()).copy()
        if added:
            follows = np.array([*range(len(frame)), *(row[0] for row in added)])
            order = np.argsort(follows, kind="stable")
            grown = [self._grown(at, added).iloc[order] for at in range(len(self.columns))]
            old, values = frame, values[order]
            frame = pandas.concat(grown[levels:], axis=1).set_axis(old.columns, axis=1)
            keys = [
                key.rename(name) for key, name in zip(grown[:levels], old.index.names, strict=False)
            ]
            frame = frame.set_index(keys) if keys else frame.reset_index(drop=True)
        for at, column in zip(filled, values.T, strict=True):
            dtype, given = self.columns[at].dtype, self.fields[at][1]
            is_too_long = dtype.kind in "iu" and np.nanmax(np.abs(column), initial=0) > 2**53
            if self.matrix_type is not None and not is_too_long:
                frame.isetitem(at - levels, column.astype(self.matrix_type))
            elif not np.array_equal(column, given):
                kept = dtype if dtype.kind == "f" else np.float64
                is_nullable = hasattr(kept, "na_value")
                typed = pandas.array(column, kept) if is_nullable else column.astype(kept)
                frame.isetitem(at - levels, typed)
        frame = in_library_of(self.given, frame)
        return frame if is_frame(data) else frame.iloc[:, 0].rename(data.name)
