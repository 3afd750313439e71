"""Compression to an error bound."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_floats, as_numbers, element_name
from ._job import job, warn


def compress(
    array: ArrayLike,
    *,
    psnr: float | None = None,
    error: float | None = None,
    max_error: float | None = None,
    na: ArrayLike = (),
    device: str | None = None,
    threads: int | None = None,
) -> bytes:
    """The bytes of the file that ``modefold compress`` writes: numbers, shape and type.

    Give one bound, which is checked on the decoded data: the least `psnr` in dB, the greatest
    `error` as a share of the array's norm, or the `max_error` of any entry. NaN, infinities and the
    values in `na` come back in place, and count in no bound. A masked entry comes back as NaN.
    """
    numbers = as_numbers(array)
    [values] = as_floats(numbers)
    element = element_name(numbers.dtype)
    bounds, missing = [psnr, error, max_error], np.ravel(na).tolist()
    file, warnings = _native.compress(job(device, threads), values, element, bounds, missing)
    warn(warnings)
    return file


def decompress(file: bytes | bytearray | memoryview, *, threads: int | None = None) -> NDArray[Any]:
    """The array that `compress` or the command stored, in its original type."""
    if not isinstance(file, bytes | bytearray | memoryview):
        raise TypeError(f"expected a compressed file's bytes, and got {type(file).__name__}")
    values, element = _native.decompress(job("cpu", threads), bytes(file))
    return values.astype(element, copy=False)
