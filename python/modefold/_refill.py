"""Puts the library's fills back into the frame that they are for, in its columns' own types."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ._arrays import Floats, is_frame
from ._foreign import in_library_of
from ._frames import Sheet
from ._times import from_seconds


def with_cells(column: Any, rows: Any, values: Any) -> Any:
    """A copy of a series with these `values` in the `rows`, of its own type if that holds them."""
    pandas, dtype = sys.modules["pandas"], column.dtype
    if len(rows) == 0:
        return column
    if dtype.name == "category":
        column = column.cat.add_categories(
            pandas.Index(values).unique().difference(dtype.categories)
        )
    elif dtype.kind == "f":
        values = pandas.array(values, dtype)
    elif dtype.kind in "iu":
        limits, numbers = np.iinfo(getattr(dtype, "numpy_dtype", dtype)), np.asarray(values, float)
        if ((numbers % 1 == 0) & (limits.min <= numbers) & (numbers <= limits.max)).all():
            values = pandas.array(values, dtype)
        else:
            column = column.astype(np.float64)
    elif dtype.name.startswith("str"):
        values = [f"{value:.10g}" if isinstance(value, float) else value for value in values]
    column = column.copy()
    column.iloc[rows] = values
    return column


@dataclass(frozen=True)
class Result:
    """What the library found for a sheet. Its rows are the sheet's, and then the added ones."""

    sheet: Sheet
    # The values, any outliers and any two bounds; and the numbers given. Each has the `columns`.
    layers: list[Floats | None]
    given: Floats
    columns: list[int]
    # Each label's row, column and text, and a row that has it.
    labels: list[tuple[int, int, str, int | None]]
    # The row that each added row follows, and its time and index cells.
    added: list[tuple[int, list[tuple[int, str | None]]]]
    times: Floats

    def _spelled(self, at: int, column: Any, rows: Sequence[int], texts: Sequence[Any]) -> Any:
        """Cells that no row has, as the column would have them."""
        pandas, (_, values, is_time) = sys.modules["pandas"], self.sheet.fields[at]
        if not is_time:
            return pandas.Series(texts if isinstance(values, list) else pandas.to_numeric(texts))
        times = pandas.Series(from_seconds(self.times[rows].tolist(), column))
        return times.dt.date if pandas.api.types.infer_dtype(column) == "date" else times

    def _grown(self, at: int) -> Any:
        """A column, followed by its cells in the added rows."""
        pandas, added = sys.modules["pandas"], self.added
        column = pandas.Series(self.sheet.columns[at]).reset_index(drop=True)
        if not added:
            return column
        rows, cells = list(range(len(column), len(column) + len(added))), dict(added[0][1])
        if at not in cells:
            # Integers would turn into floats, and may lose digits.
            column = column.convert_dtypes() if column.dtype.kind in "iu" else column
            return column.reindex(range(len(column) + len(added)))
        if cells[at] is None:
            more = column.iloc[[row[0] for row in added]]
        else:
            more = self._spelled(at, column, rows, [dict(row[1])[at] for row in added])
        return pandas.concat([column, more], ignore_index=True)

    def _filled_columns(self, values: Floats) -> list[Any]:
        pandas, sheet = sys.modules["pandas"], self.sheet
        columns = [self._grown(at) for at in range(len(sheet.columns))]
        for at, new, old in zip(self.columns, values.T, self.given.T, strict=True):
            is_too_long = columns[at].dtype.kind in "iu" and (np.abs(new) > 2**53).any()
            if sheet.matrix_type is not None and not is_too_long:
                columns[at] = pandas.Series(new.astype(sheet.matrix_type))
            else:
                rows = np.flatnonzero((new != old) & ~np.isnan(new))
                columns[at] = with_cells(columns[at], rows, new[rows])
        for at, labels in groupby(self.labels, lambda label: label[1]):
            places, _, texts, likes = map(list, zip(*labels, strict=True))
            if None in likes:
                cells = self._spelled(at, columns[at], places, texts)
            else:
                cells = columns[at].iloc[likes]
            columns[at] = with_cells(columns[at], places, cells.array)
        return columns

    def rebuilt(self, values: Floats) -> Any:
        """The frame or series, with one of the `layers` and the labels."""
        pandas, data, levels = sys.modules["pandas"], self.sheet.data, self.sheet.levels
        old, columns = data if is_frame(data) else data.to_frame(), self._filled_columns(values)
        follows = np.array([*range(len(old)), *(row[0] for row in self.added)])
        order = np.argsort(follows, kind="stable")
        frame = pandas.concat(columns[levels:], axis=1).set_axis(old.columns, axis=1).iloc[order]
        if not self.added:
            frame = frame.set_axis(old.index)
        elif levels:
            pairs = zip(columns[:levels], old.index.names, strict=True)
            frame = frame.set_index([key.iloc[order].rename(name) for key, name in pairs])
        else:
            frame = frame.reset_index(drop=True)
        frame.attrs = old.attrs
        frame = in_library_of(self.sheet.given, frame)
        return frame if is_frame(data) else frame.iloc[:, 0].rename(data.name)
