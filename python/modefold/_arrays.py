"""From whatever holds numbers to the arrays that the extension borrows."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

Floats = NDArray[np.floating[Any]]


def _is_instance(value: object, module: str, name: str) -> bool:
    # pandas and xarray are optional. A caller who has one of their objects has imported them.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(value: object) -> bool:
    return _is_instance(value, "pandas", "DataFrame")


def is_series(value: object) -> bool:
    return _is_instance(value, "pandas", "Series")


def is_xarray(value: object) -> bool:
    return _is_instance(value, "xarray", "DataArray")


def is_dataset(value: object) -> bool:
    return _is_instance(value, "xarray", "Dataset")


def _with_mask(data: Any) -> NDArray[Any]:
    """An array that is masked wherever `data`, or a part of it, is."""
    if _is_instance(data, "dask.array", "Array"):
        data = data.compute()
    if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
        data = np.ma.stack(data)
    array: NDArray[Any] = np.asanyarray(data)
    return array


def as_array(data: Any) -> NDArray[Any]:
    """A dense array of real numbers or of labels, in which a masked entry or a pandas NA is NaN."""
    if issparse(data):
        raise TypeError("sparse input is not supported; pass a dense array")
    data = _with_mask(data)
    array = np.asarray(data)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if np.ma.isMaskedArray(data) and np.ma.getmask(data).any():
        numeric = array.dtype.kind in "biuf"
        array = array.astype(np.result_type(array.dtype, np.float32) if numeric else object)
        array[np.ma.getmask(data)] = np.nan
    if array.dtype.kind == "O" and "pandas" in sys.modules:
        array = array.copy()
        array[sys.modules["pandas"].isna(array)] = np.nan
    return array


def as_numbers(data: Any) -> NDArray[Any]:
    """As `as_array`, with only numbers allowed."""
    array = as_array(data)
    if array.dtype.kind == "O":
        return array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected real numbers, and got an array of {array.dtype}")
    return array


def has_long_integers(column: Any) -> bool:
    """Whether a series is of integers, of which a float may round one."""
    return column.dtype.kind in "iu" and bool(
        (np.abs(as_numbers(column).astype(np.float64)) >= 2**53).any()
    )


def as_floats(*operands: Any) -> list[Floats]:
    """The operands in one type: float32 if that holds them all exactly, and otherwise float64.

    One that has that type already is not copied, whatever its layout.
    """
    arrays = [as_numbers(operand) for operand in operands]
    narrow = all(np.can_cast(array.dtype, np.float32) for array in arrays)
    return [np.require(array, np.float32 if narrow else np.float64, "A") for array in arrays]


def element_name(dtype: np.dtype[Any]) -> str:
    """The library's name for a type. It holds long doubles as doubles."""
    return dtype.name if dtype.itemsize <= 8 else "float64"
