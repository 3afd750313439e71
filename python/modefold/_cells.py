"""Completing a table that has a row for each cell."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import Unpack

from . import _native
from ._arrays import as_numbers, is_frame
from ._completion import Settings, TensorCompleter
from ._factors import as_plain_data
from ._foreign import as_pandas, in_library_of
from ._frames import labels
from ._job import warn

if TYPE_CHECKING:
    import pandas as pd


def complete_cells(
    cells: "pd.DataFrame",
    index: str | Sequence[str],
    value: str,
    *,
    at: "pd.DataFrame | None" = None,
    interval: float | None = None,
    **settings: Unpack[Settings],
) -> "pd.DataFrame":
    """Fills in a tensor from a long table, as ``modefold complete --index COLS --value COL`` does.

    Parameters
    ----------
    cells
        A row for each observation. A cell may repeat, and a row whose value is NaN names a cell.
    index, value
        The columns whose labels are the modes, and the column of values.
    at
        The cells to predict. The dense tensor is then formed only if a method that needs it wins.
    interval
        The level of two more columns, ``lower`` and ``upper``.
    **settings
        The keywords of `TensorCompleter`. Modes may be given by name.

    Returns
    -------
    `at` with the column ``prediction``. Without it, a row for every cell, with its labels, its
    value and whether it was ``filled``. In pandas, ``attrs["report"]`` has the report. With
    ``factors=True``, ``attrs["factors"][mode][label]`` has loadings, beside ``"weights"`` and any
    ``"core"``.
    """
    given, cells, at = cells if at is None else at, as_pandas(cells), as_pandas(at)
    modes = [index] if isinstance(index, str) else list(index)
    tables = [("cells", cells, [*modes, value])] + ([] if at is None else [("at", at, modes)])
    for name, table, needed in tables:
        if not is_frame(table) or len(table) == 0:
            raise ValueError(f"{name} must be a data frame with a row or more")
        if absent := [column for column in needed if column not in table.columns]:
            raise ValueError(f"{name} has no column {absent[0]!r}")
    if len({*modes, value}) <= len(modes):
        raise ValueError("a column is named twice among index and value")

    completer = TensorCompleter(**settings)
    columns = [
        (str(mode), [label for _, table, _ in tables for label in labels(table[mode])])
        for mode in modes
    ]
    values = as_numbers(cells[value]).astype(np.float64)
    params = json.dumps(completer._given_params([str(mode) for mode in modes]))
    with completer._job(completer.folds) as job:
        rows, layers, text, components = _native.complete_cells(
            job, columns, values, params, completer._extras(interval)
        )
    report = json.loads(text)
    warn(report["warnings"])

    if at is None:
        chosen = {
            mode: cells[mode].array.take(picks) for mode, picks in zip(modes, rows.T, strict=True)
        }
        result, added = sys.modules["pandas"].DataFrame(chosen), [value, "filled"]
        layers[1] = layers[1] > 0
    else:
        result, added = at.copy(), ["prediction"]
    for name, layer in zip([*added, "lower", "upper"], layers, strict=False):
        unused = (
            name if count == 1 else f"{name}_{count}" for count in range(1, result.shape[1] + 2)
        )
        result[next(title for title in unused if title not in result.columns)] = layer
    result.attrs["report"] = report
    if components and completer.factors:
        result.attrs |= as_plain_data(components)
    frame: pd.DataFrame = in_library_of(given, result)
    return frame
