"""A pandas frame or series as the library's wide table, and the result as one again."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats, as_floats, as_numbers, is_frame, is_series
from ._labels import spell_all

Name = str | int
# A name, its numbers or labels, and whether those are seconds since 1970.
Field = tuple[str, NDArray[np.float64] | list[str], bool]
# The row that it follows, its cells of time and index, and its time.
AddedRow = tuple[int, list[tuple[int, str | None]], float]

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def names(given: Name | Sequence[Name] | None) -> list[str]:
    if given is None:
        return []
    return [str(given)] if isinstance(given, str | int) else [str(name) for name in given]


def labels(column: Any) -> list[str]:
    """Each distinct value is spelled once."""
    places, distinct = column.factorize()
    spelled: list[str] = np.array([*spell_all(np.asarray(distinct, object)), ""], object)[
        places
    ].tolist()
    return spelled


def _is_time(values: Any) -> bool:
    return values.dtype.kind in "Mm" or values.dtype.name.startswith("period")


def _is_daily(times: Any) -> bool:
    """Days are even on the clock, and hours in absolute time."""
    return getattr(times, "tz", None) is not None and bool((times == times.normalize()).all())


def _seconds(column: Any) -> NDArray[np.float64]:
    pandas = sys.modules["pandas"]
    times = pandas.Index(column)
    if isinstance(times, pandas.PeriodIndex):
        times = times.to_timestamp()
    if times.dtype.kind == "M":
        times = (
            times.tz_localize(None) if _is_daily(times) or not times.tz else times.tz_convert(None)
        )
        times = times - np.datetime64(0, "s")
    return np.asarray(times / np.timedelta64(1, "s"), np.float64)


def _from_seconds(seconds: Sequence[float], like: Any) -> Any:
    pandas = sys.modules["pandas"]
    like, spans = pandas.Index(like), pandas.to_timedelta(seconds, unit="s").round("us")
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
    if any(_is_time(frame.iloc[:, at]) for at in range(frame.shape[1])):
        return None
    try:
        return as_floats(as_numbers(frame))[0]
    except (TypeError, ValueError):
        return None


@dataclass(frozen=True)
class Sheet:
    data: Any
    # The levels of the frame's index that are columns here. They come first.
    levels: list[int]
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
        if not is_frame(data) and not is_series(data):
            if asked:
                raise ValueError(f"{asked[0]} needs a pandas frame or series")
            return None
        frame = (
            data
            if is_frame(data)
            else data.to_frame(name="value" if data.name is None else data.name)
        )
        is_timed = _is_time(frame.index) and not frame.index.hasnans
        matrix = None if asked else _as_matrix(frame)
        if is_frame(data) and matrix is not None and (is_masked or not is_timed or frame.empty):
            return None
        if is_masked:
            raise ValueError("mask and never need a frame of numbers alone; use NaN or max_gap")

        time, index = next(iter(names(settings.time)), None), names(settings.index)
        titles = [str(name) or f"column {at}" for at, name in enumerate(frame.columns)]
        level_titles = ["index" if name is None else str(name) for name in frame.index.names]
        levels = [
            level
            for level, title in enumerate(level_titles)
            if title not in titles and title in [time, *index]
        ]
        columns = [frame.index.get_level_values(level) for level in levels]
        columns += [frame.iloc[:, at] for at in range(frame.shape[1])]
        titles = [level_titles[level] for level in levels] + titles
        if time is None and not levels and (is_timed or is_series(data)):
            is_spaced = is_timed or (frame.index.dtype.kind in "iuf" and frame.index.is_unique)
            own = frame.index if is_spaced else sys.modules["pandas"].RangeIndex(len(frame))
            time = level_titles[0] + "'" * (level_titles[0] in titles)
            levels, columns, titles = [0], [own, *columns], [time, *titles]

        as_labels = [*index, *names(settings.categorical)]
        if absent := [name for name in as_labels[len(index) :] if name not in titles]:
            raise ValueError(f"the frame has no column {absent[0]!r}")

        def field(at: int) -> Field:
            title, column = titles[at], columns[at]
            if matrix is not None and at >= len(levels):
                return title, matrix[:, at - len(levels)].astype(np.float64), False
            if title not in as_labels and _is_time(column):
                return title, _seconds(column), True
            if title not in as_labels and _is_numbers(column):
                return title, as_numbers(column).astype(np.float64), False
            return title, labels(column), False

        return cls(
            data,
            levels,
            columns,
            [field(at) for at in range(len(columns))],
            time,
            index,
            None if settings.value is None else names(settings.value),
            None if settings.every is None else str(settings.every),
            None if settings.max_gap is None else str(settings.max_gap),
            matrix_type=None
            if matrix is None
            else np.dtype(np.float64)
            if settings.precision == "f64"
            else matrix.dtype,
        )

    def _grown(self, at: int, added: Sequence[AddedRow]) -> Any:
        """A column, followed by its cells in the added rows."""
        pandas, (_, values, is_time) = sys.modules["pandas"], self.fields[at]
        column, cells = pandas.Series(self.columns[at]).reset_index(drop=True), dict(added[0][1])
        if at not in cells:
            return column.reindex(range(len(column) + len(added)))
        if cells[at] is None:
            more = column.iloc[[row[0] for row in added]]
        elif is_time:
            more = pandas.Series(_from_seconds([row[2] for row in added], column))
        else:
            texts = pandas.Series([dict(row[1])[at] for row in added])
            more = texts if isinstance(values, list) else pandas.to_numeric(texts)
        return pandas.concat([column, more], ignore_index=True)

    def rebuilt(self, values: Floats, filled: Sequence[int], added: Sequence[AddedRow]) -> Any:
        """The frame or series, with these values in the `filled` columns."""
        pandas, data, levels = sys.modules["pandas"], self.data, len(self.levels)
        frame = (data if is_frame(data) else data.to_frame()).copy()
        if added:
            follows = np.array([*range(len(frame)), *(row[0] for row in added)])
            order = np.argsort(follows, kind="stable")
            grown = [self._grown(at, added).iloc[order] for at in range(len(self.columns))]
            old, values = frame, values[order]
            frame = pandas.concat(grown[levels:], axis=1).set_axis(old.columns, axis=1)
            keys = [
                grown[at].rename(old.index.names[level]) for at, level in enumerate(self.levels)
            ]
            frame = frame.set_index(keys) if keys else frame.reset_index(drop=True)
        for at, own in zip(filled, values.T, strict=True):
            dtype, given = self.columns[at].dtype, self.fields[at][1]
            if self.matrix_type is not None:
                frame.isetitem(at - levels, own.astype(self.matrix_type))
            elif not np.array_equal(own, given):
                kept = dtype if dtype.kind == "f" else np.float64
                frame.isetitem(
                    at - levels,
                    pandas.array(own, kept) if hasattr(kept, "na_value") else own.astype(kept),
                )
        return frame if is_frame(data) else frame.iloc[:, 0].rename(data.name)
