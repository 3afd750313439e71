"""The keyword `bounds`, whose open ends JSON cannot hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._job import flags

Ends = Sequence[float | None]
Bounds = Ends | Mapping[Any, Ends] | None

_OPEN = (-math.inf, math.inf)


def open_bounds(bounds: Any) -> list[float] | None:
    """The bounds of the whole result, if an end is open."""
    if isinstance(bounds, Mapping) or np.ndim(bounds) != 1 or len(bounds) != 2:
        return None
    ends = [far if end is None else end for end, far in zip(bounds, _OPEN, strict=True)]
    return ends if any(end in _OPEN for end in ends) else None


def bound_params(params: dict[str, Any], bounds: Bounds) -> dict[str, Any]:
    """The settings with `bounds` added, unless it is one pair with an open end."""
    if bounds is None:
        return params
    if isinstance(bounds, Mapping):
        closed = {
            str(name): [
                None if end in _OPEN else end for end in np.atleast_1d(np.array(ends, object))
            ]
            for name, ends in bounds.items()
        }
        return params | flags({"column_bounds": params.get("column-bounds", {}) | closed})
    kept = {key: value for key, value in params.items() if key not in ("at-least", "at-most")}
    return kept if open_bounds(bounds) else kept | flags({"bounds": bounds})
