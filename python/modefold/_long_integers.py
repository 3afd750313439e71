"""Integers that float64 cannot hold. The solver sees their distances from one of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats
from ._tensors import Tensor


@dataclass(frozen=True)
class LongIntegers:
    given: NDArray[Any]
    origin: int
    # NaN where nothing was observed.
    distances: Tensor

    @classmethod
    def of(
        cls, data: Any, tensor: Tensor, params: dict[str, Any], bounds: object
    ) -> "LongIntegers | None":
        if tensor.element not in ("int64", "uint64"):
            return None
        plain = tensor.with_nans()
        if not (np.abs(plain.values) >= 2**53).any():
            return None
        given, seen = np.asarray(data), ~np.isnan(plain.values)
        size_counts = bounds is not None or "transform" in params or params.get("center") == "none"
        origin = 0 if size_counts else int(np.sort(given[seen])[seen.sum() // 2])
        distances = np.where(seen, (given.astype(object) - origin).astype(np.float64), np.nan)
        return cls(given, origin, replace(plain, values=distances, element="float64"))

    def restored(self, distances: Floats) -> NDArray[Any]:
        """In the given type, and masked where an entry is to stay missing."""
        limits, blank = np.iinfo(self.given.dtype), np.isnan(distances)
        whole = np.frompyfunc(int, 1, 1)(np.rint(np.nan_to_num(distances))) + self.origin
        filled = np.clip(whole, limits.min, limits.max).astype(self.given.dtype)
        filled = np.where(distances == self.distances.values, self.given, filled)
        return np.ma.masked_array(filled, blank) if blank.any() else filled
