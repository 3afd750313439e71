"""Completing a table that has a row for each cell."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Unpack

from . import _native
from ._arrays import as_numbers, has_long_integers
from ._complete import Settings
from ._completion import TensorCompleter
from ._edits import Edited
from ._factors import as_plain_data
from ._foreign import NEW, Origin, in_library_of
from ._job import warn
from ._long_table import LongTable, Sides, checked

if TYPE_CHECKING:
    import pandas as pd


def _long_integers(column: Any) -> list[int | None] | None:
    """The exact values, if they are integers that a float may round."""
    if not has_long_integers(column):
        return None
    exact: list[int | None] = column.astype(object).where(column.notna(), None).tolist()
    return exact


def _with_origin(offsets: Any, origin: int, dtype: Any) -> Any:
    """Long integers, from their offsets."""
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    exact = [
        min(max(origin + round(offset), limits.min), limits.max) for offset in offsets.tolist()
    ]
    return np.array(exact, limits.dtype)


def _every_cell(
    cells: Any, modes: list[str], value: str, found: dict[str, Any], refits: bool
) -> tuple[dict[str, Edited], list[Any]]:
    """The table's columns, with a row added for each cell that has none; and the new columns."""
    fitted, is_filled, *bounds = found["layers"]
    given, label_rows = found["cells"].astype(np.intp), found["label_rows"].astype(np.intp)
    absent = np.flatnonzero(np.bincount(given, minlength=len(fitted)) == 0)
    places = np.append(given, absent)
    order = np.argsort(places, kind="stable")
    places, rows = places[order], np.append(np.arange(len(cells)), np.full(len(absent), NEW))[order]
    if (repeats := len(places) - len(fitted)) and not refits:
        warn([f"rows that repeat a cell: {repeats}; the fit takes each row as an observation"])

    columns = {
        mode: Edited.of(cells[mode]).taken(np.where(rows == NEW, labelled[places], rows))
        for mode, labelled in zip(modes, label_rows.T, strict=True)
    }
    for name in [value, *(name for name in cells.columns if name not in (*modes, value))]:
        columns[name] = Edited.of(cells[name]).taken(rows)
    is_missing = columns[value].cells.isna() | columns[value].cells.isin(found["codes"])
    is_new = (is_filled[places] > 0) | is_missing.to_numpy()
    changed = np.flatnonzero(is_new | refits)
    columns[value] = columns[value].with_cells(changed, fitted[places[changed]])
    return columns, [is_new, *(bound[places] for bound in bounds)]


def insert_columns(
    frame: Any, origins: list[Origin | None], first: int, columns: dict[str, Any]
) -> None:
    """Inserts them from the `first` place on. A name that is taken gains ``_2``."""
    for place, (name, column) in enumerate(columns.items(), first):
        titles = [name, *(f"{name}_{number}" for number in range(2, frame.shape[1] + 2))]
        frame.insert(place, next(title for title in titles if title not in frame), column)
        origins.insert(place, None)


def complete_cells(
    cells: "pd.DataFrame",
    index: str | Sequence[str],
    value: str,
    *,
    at: "pd.DataFrame | None" = None,
    side: Sides = None,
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
    side
        For cp, by index column: a frame of features for its labels, or a list of such. Columns of
        `cells` that are constant within a label count too.
    interval
        The level of two more columns, ``lower`` and ``upper``.
    **settings
        The keywords of `TensorCompleter`. Modes may be given by name.

    Returns
    -------
    `at` with the column ``prediction``. Without it, a row for every cell, with its labels, its
    value, whether it was ``filled``, and the other columns. A cell that repeats keeps its rows. In
    pandas, ``attrs["report"]`` has the report. With ``factors=True``,
    ``attrs["factors"][mode][label]`` has loadings, beside ``"weights"`` and any ``"core"``.
    """
    given, modes = cells if at is None else at, [index] if isinstance(index, str) else list(index)
    cells = checked("cells", cells, [*modes, value])
    at = None if at is None else checked("at", at, modes)
    table = LongTable.of([cells] if at is None else [cells, at], modes, value, side)
    completer = TensorCompleter(**settings)
    values = as_numbers(cells[value]).astype(np.float64)
    params = json.dumps(completer._given_params([str(mode) for mode in modes]))
    exact, extras = _long_integers(cells[value]), completer._extras(interval)
    with completer._job(completer.folds) as job:
        found = _native.complete_cells(job, table, values, exact, params, extras)
    report = json.loads(found["report"])
    warn(report["warnings"])

    layers, origins = found["layers"], list[Origin | None]()
    if at is None:
        if exact:
            for place in {0, *range(2, len(layers))}:
                layers[place] = _with_origin(layers[place], found["origin"], cells[value].dtype)
        refits = completer.denoise or bool(report["params"].get("robust"))
        kept, layers = _every_cell(cells, modes, value, found, refits)
        result = sys.modules["pandas"].DataFrame({name: it.cells for name, it in kept.items()})
        origins += [(list(cells.columns).index(name), it.rows) for name, it in kept.items()]
        first, added = len(modes) + 1, ["filled", "lower", "upper"]
    else:
        result, first, added = at.copy(), at.shape[1], ["prediction", "lower", "upper"]
        origins += [(place, np.arange(len(at))) for place in range(first)]
    insert_columns(result, origins, first, dict(zip(added, layers, strict=False)))
    result.attrs["report"] = report
    if found["components"] and completer.factors:
        result.attrs |= as_plain_data(found["components"])
    frame: pd.DataFrame = in_library_of(given, result, origins)
    return frame
