"""The kernels, on arrays in any layout.

Each call sends its operands to the device and brings the result back. The CPU computes in float32
if that holds every operand exactly, and otherwise in float64. A GPU has only float32, so ``auto``
keeps float64 on the CPU and a named GPU refuses it. An unfolding's columns are in C order.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_floats
from ._job import job, warn

__all__ = [
    "cp",
    "expand",
    "fold",
    "matmul",
    "mode_product",
    "prox",
    "solve",
    "svd",
    "tucker",
    "unfold",
]


def _count(name: str, value: int) -> int:
    if not 0 <= value < 2**63:
        raise ValueError(f"{name} has {value}, but must be from 0 to below 2**63")
    return value


def _mode(mode: int, order: int) -> int:
    if not -order <= mode < order:
        raise ValueError(f"mode is {mode}, but the tensor has {order} modes")
    return mode % order


def matmul(a: ArrayLike, b: ArrayLike, *, device: str | None = None) -> Floats:
    """The products of the matrices in the last two axes.

    The other axes must be equal, unless `b` is a single matrix.
    """
    left, right = as_floats(a, b)
    return _native.matmul(job(device, None), left, right)


def solve(a: ArrayLike, b: ArrayLike, *, device: str | None = None) -> Floats:
    """Solves ``a x = b``, for the symmetric positive definite matrices in the last two axes of `a`.

    `b` has the shape of `a` without its last axis, or with any number of columns there.
    """
    matrices, sides = as_floats(a, b)
    return _native.solve(job(device, None), matrices, sides)


def unfold(tensor: ArrayLike, mode: int, *, device: str | None = None) -> Floats:
    """The matrix whose row ``i`` is the slice ``i`` of `mode`."""
    [values] = as_floats(tensor)
    return _native.unfold(job(device, None), values, _mode(mode, values.ndim))


def fold(
    matrix: ArrayLike, mode: int, shape: Sequence[int], *, device: str | None = None
) -> Floats:
    """The tensor of `shape` whose unfolding along `mode` is `matrix`."""
    [values] = as_floats(matrix)
    sizes = [_count("shape", size) for size in shape]
    return _native.fold(job(device, None), values, _mode(mode, len(sizes)), sizes)


def mode_product(
    tensor: ArrayLike, matrix: ArrayLike, mode: int, *, device: str | None = None
) -> Floats:
    """The tensor whose unfolding along `mode` is `matrix` times that of `tensor`."""
    values, factor = as_floats(tensor, matrix)
    return _native.mode_product(job(device, None), values, factor, _mode(mode, values.ndim))


def svd(matrices: ArrayLike, *, device: str | None = None) -> tuple[Floats, Floats, Floats]:
    """The thin decompositions ``u, s, vt`` of the matrices in the last two axes."""
    [values] = as_floats(matrices)
    return _native.svd(job(device, None), values)


def prox(
    matrices: ArrayLike,
    threshold: float,
    *,
    alpha: float | None = None,
    spared: int | None = None,
    device: str | None = None,
) -> tuple[Floats, float]:
    """For each matrix ``A``, the minimiser of ``threshold penalty(X) + |X - A|^2 / 2``.

    The penalty is the trace norm. With `alpha` it is the convex envelope of the rank on the
    Frobenius ball of that radius, and with `spared` the sum of the singular values after that many
    of the largest. The second result is the penalty at the minimisers, summed over the batch.
    """
    [values] = as_floats(matrices)
    spared = None if spared is None else _count("spared", spared)
    return _native.prox(job(device, None), values, threshold, alpha, spared)


def cp(
    tensor: ArrayLike,
    rank: int,
    *,
    nonnegative: bool | Sequence[int] = False,
    seed: int | None = None,
    device: str | None = None,
) -> tuple[Floats, list[Floats]]:
    """The weights and factors of the least-squares CP decomposition, in which NaN is missing.

    Each factor has a column of norm 1 for each component, the strongest first. The fit is the best
    of a few starts from `seed`, and warns if its components are not to be trusted. `nonnegative`
    is for all modes, or lists some.
    """
    [values] = as_floats(tensor)
    if np.ndim(nonnegative) == 0:
        nonnegative = range(values.ndim) if nonnegative else []
    elif np.asarray(nonnegative).dtype.kind == "b":
        raise ValueError("nonnegative must be one boolean, or list modes by number")
    listed = [_count("nonnegative", mode) for mode in np.ravel(nonnegative).tolist()]
    fitting = job(device, None, precision=f"f{8 * values.itemsize}", seed=seed)
    (modes, *_), warnings = _native.cp(fitting, values, _count("rank", rank), listed)
    warn(warnings)
    return modes[0][2].astype(values.dtype), [mode[3].astype(values.dtype) for mode in modes]


def tucker(
    tensor: ArrayLike,
    ranks: Sequence[int] | None = None,
    *,
    tolerance: float | None = None,
    device: str | None = None,
) -> tuple[Floats, list[Floats]]:
    """The core and orthonormal factors of a full array.

    Give the core's shape as `ranks`, or the greatest error as a share of the norm as `tolerance`.
    """
    [values] = as_floats(tensor)
    sizes = None if ranks is None else [_count("ranks", rank) for rank in ranks]
    return _native.tucker(job(device, None), values, sizes, tolerance)


def expand(core: ArrayLike, factors: Sequence[ArrayLike], *, device: str | None = None) -> Floats:
    """The tensor that a core and its factors stand for."""
    values, *matrices = as_floats(core, *factors)
    return _native.expand(job(device, None), values, matrices)
