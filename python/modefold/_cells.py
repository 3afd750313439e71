"""Completing a table that has a row for each cell."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Unpack

from . import _native
from ._arrays import as_numbers, has_long_integers, is_frame
from ._completion import Settings, TensorCompleter
from ._edits import Edited
from ._factors import as_plain_data
from ._foreign import NEW, Origin, as_pandas, in_library_of
from ._frames import labels
from ._job import warn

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
    value, whether it was ``filled``, and the other columns. A cell that repeats keeps its rows. In
    pandas, ``attrs["report"]`` has the report. With ``factors=True``,
    ``attrs["factors"][mode][label]`` has loadings, beside ``"weights"`` and any ``"core"``.
    """
    given, cells, at = cells if at is None else at, as_pandas(cells), as_pandas(at)
    modes = [index] if isinstance(index, str) else list(index)
    tables = [("cells", cells, [*modes, value])] + ([] if at is None else [("at", at, modes)])
    for name, table, needed in tables:
        if not is_frame(table) or len(table) == 0:
            raise ValueError(f"{name} must be a data frame with a row or more")
        if absent := [column for column in needed if column not in table.columns]:
            raise ValueError(f"{name} has no column {absent[0]!r}")
        if not table.columns.is_unique:
            raise ValueError(f"{name} has two columns of one name; rename one")
    if len({*modes, value}) <= len(modes):
        raise ValueError("a column is named twice among index and value")

    completer = TensorCompleter(**settings)
    columns = [
        (str(mode), [label for _, table, _ in tables for label in labels(table[mode])])
        for mode in modes
    ]
    values = as_numbers(cells[value]).astype(np.float64)
    params = json.dumps(completer._given_params([str(mode) for mode in modes]))
    exact, extras = _long_integers(cells[value]), completer._extras(interval)
    with completer._job(completer.folds) as job:
        found = _native.complete_cells(job, columns, values, exact, params, extras)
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
    for place, (name, layer) in enumerate(zip(added, layers, strict=False), first):
        titles = [name, *(f"{name}_{number}" for number in range(2, result.shape[1] + 2))]
        result.insert(place, next(title for title in titles if title not in result), layer)
        origins.insert(place, None)
    result.attrs["report"] = report
    if found["components"] and completer.factors:
        result.attrs |= as_plain_data(found["components"])
    frame: pd.DataFrame = in_library_of(given, result, origins)
    return frame
