"""Puts the library's fills back into the frame that they are for, in its columns' own types."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from ._arrays import Floats, is_frame, is_xarray
from ._edits import Edited, assembled
from ._foreign import NEW
from ._frames import Sheet
from ._tensors import with_labels_of
from ._times import from_seconds


def _with_new_labels(column: Edited, texts: Sequence[str]) -> tuple[Edited, Any]:
    """The column in a type that can hold these labels, and the labels in that type."""
    pandas, cells = sys.modules["pandas"], column.cells
    labels = pandas.Series(texts, dtype=object)
    known = pandas.Series(cells.dropna().tolist() or getattr(cells.dtype, "categories", []))
    if "b" in (cells.dtype.kind, known.dtype.kind):
        return column, labels.str.lower() == "true"
    if len(known) and known.dtype.kind in "iuf":
        return column, pandas.to_numeric(labels)
    # A column of blanks alone has no type of its own.
    if cells.dtype.kind == "f":
        column = replace(column, cells=cells.astype(object))
    return column, labels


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
    # Each repair's row and column, the reading, its replacement and its fault.
    repairs: list[tuple[int, int, float, float, str]]
    # The other fields, for each random completion.
    imputations: list[dict[str, Any]]
    # The columns that a saved model may give a label which no row has.
    categories: Sequence[str] = ()

    def _spelled(self, at: int, column: Any, rows: Sequence[int], texts: Sequence[Any]) -> Any:
        """Cells that no row has, as the column would have them."""
        pandas, (_, values, is_time) = sys.modules["pandas"], self.sheet.fields[at]
        if not is_time:
            return pandas.Series(texts if isinstance(values, list) else pandas.to_numeric(texts))
        above = [self.added[row - len(column)][0] if row >= len(column) else row for row in rows]
        return from_seconds(self.times[rows].tolist(), column.iloc[: len(self.sheet.data)], above)

    def _grown(self, at: int) -> Edited:
        """A column, followed by its cells in the added rows."""
        column, added = Edited.of(self.sheet.columns[at]), self.added
        if not added:
            return column
        cells = dict(added[0][1])
        if cells.get(at) is None:
            more = [row[0] if at in cells else NEW for row in added]
            return column.taken(np.append(column.rows, more))
        rows = list(range(len(column.rows), len(column.rows) + len(added)))
        texts = [dict(row[1])[at] for row in added]
        return column.followed_by(self._spelled(at, column.cells, rows, texts))

    def _filled_columns(self, values: Floats) -> list[Edited]:
        columns = [self._grown(at) for at in range(len(self.sheet.columns))]
        for at, new, old in zip(self.columns, values.T, self.given.T, strict=True):
            rows = np.flatnonzero((new != old) & ~np.isnan(new))
            columns[at] = columns[at].with_cells(rows, new[rows])
        for at, labels in groupby(self.labels, lambda label: label[1]):
            places, _, texts, likes = map(list, zip(*labels, strict=True))
            if None in likes and self.sheet.fields[at][0] in self.categories:
                columns[at], cells = _with_new_labels(columns[at], texts)
            elif None in likes:
                cells = self._spelled(at, columns[at].cells, places, texts)
            else:
                cells = columns[at].cells.iloc[likes]
            columns[at] = columns[at].with_cells(places, cells.array)
        return columns

    def rebuilt(self, values: Floats) -> Any:
        """The frame or series, with one of the `layers` and the labels."""
        pandas, sheet = sys.modules["pandas"], self.sheet
        given, data, levels = sheet.given, sheet.data, sheet.levels
        columns, index = self._filled_columns(values), data.index
        if self.added:
            follows = np.array([*range(len(data)), *(row[0] for row in self.added)])
            order = np.argsort(follows, kind="stable")
            columns = [column.taken(order) for column in columns]
            index = pandas.RangeIndex(len(follows))
        if self.added and levels:
            pairs = zip(columns[:levels], data.index.names, strict=True)
            keys = [key.cells.rename(name) for key, name in pairs]
            index = pandas.DataFrame(index=index).set_index(keys).index
        if is_frame(data):
            return assembled(given, columns[levels:], data.columns, index)
        if is_xarray(given):
            like = given.reindex({given.dims[0]: index}) if self.added else given
            return with_labels_of(like, columns[-1].cells.to_numpy())
        series = assembled(given, columns[levels:], [0], index)[0].rename(data.name)
        series.attrs = data.attrs
        return series

    def frames(self) -> list[Any]:
        return [None if layer is None else self.rebuilt(layer) for layer in self.layers]

    def listed_repairs(self) -> Any:
        """A frame of the repairs, each under the label of its row."""
        names = ["row", "column", "given", "replacement", "fault"]
        listed = sys.modules["pandas"].DataFrame(self.repairs, columns=names)
        listed["column"] = [self.sheet.fields[at][0] for at in listed["column"]]
        return listed.set_index(self.sheet.data.index[listed.pop("row").astype(int)])
