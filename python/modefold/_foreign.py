"""Frames that Arrow holds: those of polars, pyarrow and the like, and pandas' Arrow columns.

The library reads a NumPy-backed twin. Only the new cells go back into the user's own columns.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ._arrays import is_frame, is_series

# A column of the given frame, and for each row of a result the row that it repeats, or NEW.
Origin = tuple[int, NDArray[np.intp]]
NEW = -1


def as_narwhals(data: Any, allow_series: bool = False) -> "nw.DataFrame[Any] | None":
    """Wraps another library's frame, or its series as one column. Anything else gives None."""
    if is_frame(data) or is_series(data):
        return None
    wrapped = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if allow_series and isinstance(wrapped, nw.Series):
        return wrapped.to_frame()
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def _as_arrow(frame: "nw.DataFrame[Any]") -> Any:
    for name, kind in frame.schema.items():
        if kind in (nw.Object, nw.Int128, nw.UInt128):
            raise ValueError(
                f"Arrow has no type for column {name!r}, of {kind}; cast it or drop it"
            )
    return frame.to_arrow()


def _is_arrow(column: Any) -> bool:
    return isinstance(column.dtype, import_module("pandas").ArrowDtype)


def _twin(column: Any) -> Any:
    """The values of an Arrow array, for pandas on NumPy."""
    pandas, types = import_module("pandas"), import_module("pyarrow").types
    if types.is_nested(column.type):
        # Like an identifier, it informs nothing and is never filled.
        return pandas.array([f"row {row}" for row in range(len(column))], "string")
    if "string" in str(column.type) and not types.is_dictionary(column.type):
        return column.cast("large_string").to_pandas().astype("string").array
    if column.null_count and (types.is_integer(column.type) or types.is_boolean(column.type)):
        # By default these would become floats, which cannot hold a long identifier.
        nullable = pandas.array(np.zeros(1, column.type.to_pandas_dtype())).dtype
        return column.to_pandas(types_mapper=lambda _: nullable).array
    return column.to_pandas().array


def _series_twin(series: Any) -> Any:
    if not _is_arrow(series):
        return series
    twin = _twin(series.array.__arrow_array__())
    return import_module("pandas").Series(twin, series.index, name=series.name)


def as_pandas(data: Any) -> Any:
    """The twin of a frame or series. Anything else is returned as it is."""
    if (wrapped := as_narwhals(data)) is not None:
        table = _as_arrow(wrapped)
        columns = dict(zip(table.column_names, map(_twin, table.columns), strict=True))
        return import_module("pandas").DataFrame(columns, copy=False)
    if not is_frame(data) and not is_series(data):
        return data
    if _is_arrow(data.index):
        twin = _twin(data.index.array.__arrow_array__())
        data = data.set_axis(import_module("pandas").Index(twin, name=data.index.name))
    if is_series(data):
        return _series_twin(data)
    arrow = import_module("pandas").ArrowDtype
    places = [at for at, dtype in enumerate(data.dtypes) if isinstance(dtype, arrow)]
    data = data.copy(deep=False) if places else data
    for at in places:
        data.isetitem(at, _series_twin(data.iloc[:, at]))
    return data


def is_all_numbers(data: Any) -> bool:
    """Whether it is another library's frame with only numeric or boolean columns."""
    wrapped = as_narwhals(data)
    return wrapped is not None and all(
        kind.is_numeric() or kind == nw.Boolean for kind in wrapped.schema.values()
    )


def _with_new_cells(old: Any, twin: Any, rows: NDArray[np.intp]) -> Any:
    """The `rows` of an Arrow column, with the `twin`'s cells where they are NEW.

    It keeps its type if that holds them, and otherwise has floats.
    """
    if np.array_equal(rows, np.arange(len(old))):
        return old
    pyarrow, is_new, kind = import_module("pyarrow"), rows == NEW, old.type
    if "_view" in str(kind):
        # Arrow cannot take rows of views.
        whole = "large_" + str(kind).removesuffix("_view")
        return _with_new_cells(old.cast(whole), twin, rows).cast(kind)
    is_blank = is_new & np.asarray(twin.isna())
    is_new &= ~is_blank
    if is_new.any():
        new = pyarrow.array(twin[is_new].tolist())
        try:
            if pyarrow.types.is_dictionary(kind):
                new = new.cast(kind.value_type).dictionary_encode()
            new = new.cast(kind)
        except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError):
            old, new = old.cast("float64", safe=False), new.cast("float64", safe=False)
        rows = np.where(is_new, len(old) + np.cumsum(is_new) - 1, rows)
        old = pyarrow.chunked_array([*old.chunks, new])
    return old.take(pyarrow.array(rows, mask=is_blank))


def in_library_of(given: Any, frame: Any, origins: Sequence[Origin | None]) -> Any:
    """A twin `frame` with the library and types of `given`. `origins` has each column's, if any."""
    pandas, like = import_module("pandas"), as_narwhals(given)
    if like is None:
        old, frame = given if is_frame(given) else given.to_frame(), frame.copy(deep=False)
        is_arrow = [isinstance(dtype, pandas.ArrowDtype) for dtype in old.dtypes]
        for at, origin in enumerate(origins):
            if origin and is_arrow[origin[0]]:
                column = old.iloc[:, origin[0]].array.__arrow_array__()
                column = _with_new_cells(column, frame.iloc[:, at], origin[1])
                frame.isetitem(at, pandas.arrays.ArrowExtensionArray(column))
        if _is_arrow(old.index) and not isinstance(frame.index, pandas.RangeIndex):
            is_same = len(frame) == len(old)
            frame.index = old.index if is_same else frame.index.astype(old.index.dtype)
        return frame

    pyarrow, table, columns, kept = import_module("pyarrow"), like.to_arrow(), {}, {}
    for (name, twin), origin in zip(frame.items(), origins, strict=True):
        if origin is None:
            columns[name] = pyarrow.array(twin)
            continue
        columns[name] = _with_new_cells(table.column(origin[0]), twin, origin[1])
        if columns[name].type == table.column(origin[0]).type:
            kept[name] = like.schema[like.columns[origin[0]]]
    is_alike = list(kept) == list(columns) == table.column_names

    def field(name: str, column: Any) -> Any:
        if name not in kept:
            return pyarrow.field(name, column.type)
        old = table.field(name)
        return old.with_nullable(old.nullable or column.null_count > 0)

    fields = [field(name, column) for name, column in columns.items()]
    schema = pyarrow.schema(fields, table.schema.metadata if is_alike else None)
    table = pyarrow.table(list(columns.values()), schema=schema)
    result = nw.from_arrow(table, backend=like.implementation)
    # Some types, such as an Enum of polars, are no types of Arrow's.
    casts = [nw.col(name).cast(kind) for name, kind in kept.items() if result.schema[name] != kind]
    return (result.with_columns(casts) if casts else result).to_native()
