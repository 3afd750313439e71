"""A tensor's numbers, apart from its labels and together with them again."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats, as_floats, as_numbers, element_name, is_frame, is_xarray
from ._edits import with_matrix
from ._foreign import as_narwhals
from ._job import warn

# Labels are used only in messages and the report, so longer lists are dropped.
_MOST_LABELS = 1000


@dataclass(frozen=True)
class Tensor:
    values: Floats
    # True where observed. It broadcasts to the values.
    mask: NDArray[np.bool_] | None
    # The type that the values had before they became floats.
    element: str
    # The modes' names, if they have any.
    modes: list[str]
    # True where a missing entry is to stay missing. It broadcasts too.
    never: NDArray[np.bool_] | None = None
    # For each mode of a labelled array: its labels if they are few, and their positions.
    labels: Sequence[Sequence[str]] = ()
    coordinates: Sequence[Sequence[float] | None] = ()
    # The bits of the exact values, if they are 64-bit integers.
    integers: NDArray[np.uint64] | None = None

    @classmethod
    def of(cls, data: Any, mask: Any, precision: str | None, never: Any = None) -> "Tensor":
        numbers = as_numbers(data)
        if numbers.ndim < 2:
            raise ValueError(
                f"a tensor needs 2 or more modes, and this has {numbers.ndim}. Reshape your data"
            )
        if numbers.size == 0:
            what = "0 feature(s)" if numbers.shape[1] == 0 else "an empty mode"
            raise ValueError(
                f"the tensor has {what} (shape={numbers.shape}) while a minimum of 1 is required."
            )
        [values] = as_floats(numbers)
        indexes = _indexes(data)
        if never is None and mask is None and is_xarray(data):
            never = _never_observed(data)
        return cls(
            values.astype(np.float64, copy=False) if precision == "f64" else values,
            None if mask is None else _as_mask(mask, data),
            element_name(data.dtype if _is_masked_numbers(data) else numbers.dtype),
            list(indexes),
            None if never is None or never is False else _as_mask(never, data),
            [_labels(index) for index in indexes.values()],
            [_coordinates(index) for index in indexes.values()],
        )

    def followed_by(self, other: "Tensor") -> "Tensor":
        """Concatenates two tensors along mode 0. Neither may have a mask."""
        values = np.concatenate([self.values, other.values])
        old, new = (next(iter(part.coordinates), None) for part in (self, other))
        times = None if old is None or new is None else _if_monotonic(np.append(old, new))
        never = None
        if self.never is not None:
            # New slices take the pattern that all the fitted ones share.
            fitted = np.broadcast_to(self.never, self.values.shape)
            never = np.concatenate([fitted, np.broadcast_to(fitted.all(0), other.values.shape)])
        return replace(
            self,
            values=values,
            never=never,
            labels=[[], *self.labels[1:]],
            coordinates=[times, *self.coordinates[1:]],
        )

    def with_integers(self, data: Any) -> "Tensor":
        """Adds the exact values of `data`, if it has integers that float64 may round."""
        if self.element not in ("int64", "uint64"):
            return self
        exact = np.require(np.asarray(data), self.element, "A")
        return replace(self.with_nans(), integers=exact.view(np.uint64))

    def with_nans(self) -> "Tensor":
        """A copy that needs no mask."""
        if self.mask is None:
            return replace(self, values=self.values.copy())
        try:
            mask = np.broadcast_to(self.mask, self.values.shape)
        except ValueError:
            raise ValueError(
                f"the mask's shape, {self.mask.shape}, does not broadcast to the data's, "
                f"{self.values.shape}"
            ) from None
        return replace(self, values=np.where(mask, self.values, np.nan), mask=None)


def numbered(modes: Any, names: Sequence[str]) -> Any:
    """A mode or a list of modes, with each name replaced by its number."""
    if isinstance(modes, str):
        if modes not in names:
            known = ", ".join(names) or "only an xarray array or a frame has names"
            raise ValueError(f"no mode is named {modes!r} ({known})")
        return names.index(modes)
    return [numbered(mode, names) for mode in modes] if isinstance(modes, Sequence) else modes


def _indexes(data: Any) -> dict[str, Any]:
    if is_xarray(data):
        return {str(name): data.indexes.get(name) for name in data.dims}
    return {"index": data.index, "columns": data.columns} if is_frame(data) else {}


def _never_observed(cube: Any) -> Any:
    """The places of an xarray cube that are missing at every time, such as land, or None."""
    is_time = [
        name
        for name, index in cube.indexes.items()
        if name in cube.dims and (index.dtype.kind == "M" or type(index).__name__ == "CFTimeIndex")
    ]
    if cube.ndim < 3 or len(is_time) != 1 or cube.sizes[is_time[0]] < 2:
        return None
    places = cube.isnull().all(is_time[0])
    if not places.any() or places.all():
        return None
    warn(
        [f"{int(places.sum())} places are never observed, and stay missing; never=False fills them"]
    )
    return places


def _labels(index: Any) -> list[str]:
    if index is None or len(index) > _MOST_LABELS or type(index).__name__ == "RangeIndex":
        return []
    return [str(label) for label in index]


def _coordinates(index: Any) -> list[float] | None:
    if index is None or index.dtype.kind not in list("iufMm") or index.hasnans or index.empty:
        return None
    places = (index - index[0]) / np.timedelta64(1, "s") if index.dtype.kind in "Mm" else index
    return _if_monotonic(np.asarray(places, float))


def _if_monotonic(places: NDArray[np.float64]) -> list[float] | None:
    steps = np.diff(places)
    is_monotonic = np.isfinite(places).all() and ((steps > 0).all() or (steps < 0).all())
    return list(places) if is_monotonic else None


def _is_masked_numbers(data: Any) -> bool:
    return bool(np.ma.isMaskedArray(data) and data.dtype.kind in "biuf")


def _as_mask(mask: Any, data: Any) -> NDArray[np.bool_]:
    if is_xarray(mask) and is_xarray(data):
        sys.modules["xarray"].align(mask, data, join="exact", copy=False)
        mask = mask.broadcast_like(data).transpose(*data.dims)
    framed = is_frame(mask) and is_frame(data)
    if framed and not (mask.index.equals(data.index) and mask.columns.equals(data.columns)):
        raise ValueError("the mask's index and columns must be the data's")
    flags = as_numbers(mask)
    return flags if flags.dtype == bool else (flags != 0) & ~np.isnan(flags)


def with_labels_of(data: Any, values: Floats) -> Any:
    if is_xarray(data):
        labelled = data.copy(deep=False, data=values)
        # An encoding as integers would round the new values on their way to a file.
        labelled.encoding = {}
        return labelled
    return with_matrix(data, values) if is_frame(data) or as_narwhals(data) is not None else values
