"""Writes new cells into the user's own frame. All other cells stay as they are, in their types."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import as_numbers, is_frame
from ._foreign import NEW, as_pandas, in_library_of
from ._labels import spell


def _with_cells(column: Any, rows: Any, values: Any) -> Any:
    """A copy of a series with these `values` in the `rows`, of its own type if that holds them."""
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, pandas.SparseDtype):
        dense = _with_cells(column.sparse.to_dense(), rows, values)
        return dense.astype(dtype.update_dtype(dense.dtype))
    are_numbers = np.asarray(values[:1]).dtype.kind in "iuf"
    if dtype.name == "category":
        column = column.cat.add_categories(
            pandas.Index(values).unique().difference(dtype.categories)
        )
    elif dtype.kind == "f":
        values = pandas.array(values, dtype)
    elif dtype.kind in "iub" and are_numbers:
        numbers, plain = np.asarray(values, float), getattr(dtype, "numpy_dtype", dtype)
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(plain).min, np.iinfo(plain).max)
        if ((numbers % 1 == 0) & (low <= numbers) & (numbers <= high)).all():
            values = pandas.array(np.asarray(values).astype(plain), dtype)
        else:
            column = column.astype(np.float64)
    elif pandas.api.types.infer_dtype(column) == "string":
        values = [spell(value) if isinstance(value, float) else value for value in values]
    elif are_numbers and pandas.api.types.infer_dtype(column) == "decimal":
        places = max(0, -min(value.as_tuple().exponent for value in column.dropna()))
        values = [Decimal(f"{value:.{places}f}") for value in values]
    column = column.copy()
    column.iloc[rows] = values
    return column


@dataclass(frozen=True)
class Edited:
    """A column of a result."""

    cells: Any
    # For each cell, the given row that it repeats, or NEW.
    rows: NDArray[np.intp]
    # A given type that holds no blank, and comes back once the column has none.
    narrow: Any = None

    @classmethod
    def of(cls, column: Any) -> "Edited":
        cells = sys.modules["pandas"].Series(column).reset_index(drop=True)
        return cls(cells, np.arange(len(cells)))

    def taken(self, rows: NDArray[np.intp]) -> "Edited":
        """These rows, with a blank for each that is NEW."""
        is_new, cells, narrow = rows == NEW, self.cells, self.narrow
        if is_new.any() and cells.dtype.kind in "iub":
            # Integers would turn into floats, and may lose digits.
            cells, narrow = cells.convert_dtypes(), cells.dtype
        cells = cells.reindex(rows).reset_index(drop=True)
        return Edited(cells, np.where(is_new, NEW, self.rows[rows]), narrow)

    def followed_by(self, cells: Any) -> "Edited":
        whole = sys.modules["pandas"].concat([self.cells, cells], ignore_index=True)
        return Edited(whole, np.append(self.rows, np.full(len(cells), NEW)))

    def with_cells(self, rows: Any, values: Any) -> "Edited":
        if len(rows) == 0:
            return self
        cells = _with_cells(self.cells, rows, values)
        if self.narrow is not None and cells.dtype == self.cells.dtype and not cells.hasnans:
            cells = cells.astype(self.narrow)
        changed = Edited(cells, self.rows.copy())
        changed.rows[rows] = NEW
        return changed


def assembled(given: Any, columns: Sequence[Edited], names: Any, index: Any) -> Any:
    """A frame like `given`, whose columns these are."""
    frame = sys.modules["pandas"].concat([column.cells for column in columns], axis=1)
    frame = frame.set_axis(names, axis=1).set_axis(index)
    frame = in_library_of(given, frame, [(at, column.rows) for at, column in enumerate(columns)])
    if is_frame(given):
        frame.attrs = given.attrs
    return frame


def with_matrix(given: Any, values: NDArray[Any]) -> Any:
    """A frame of numbers, with the `values` where they differ from it."""
    data = as_pandas(given)
    if data is given and all(dtype == values.dtype for dtype in data.dtypes):
        return sys.modules["pandas"].DataFrame(values, data.index, data.columns, copy=False)
    columns = []
    for at, new in enumerate(values.T):
        old = as_numbers(data.iloc[:, at]).astype(new.dtype)
        rows = np.flatnonzero((new != old) & ~(np.isnan(new) & np.isnan(old)))
        columns.append(Edited.of(data.iloc[:, at]).with_cells(rows, new[rows]))
    return assembled(given, columns, data.columns, data.index)
