"""An xarray Dataset, whose variables are filled together where they have the same dimensions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._arrays import is_xarray
from ._tensors import with_labels_of

_VARIABLE = "modefold variable"


def _by_dimensions(dataset: Any) -> list[list[Hashable]]:
    """The names of the variables of numbers, in groups."""
    groups: dict[frozenset[Hashable], list[Hashable]] = {}
    for name, variable in dataset.data_vars.items():
        if variable.ndim and variable.dtype.kind in "iuf":
            groups.setdefault(frozenset(variable.dims), []).append(name)
    return list(groups.values())


def _has_gap(variable: Any) -> bool:
    values = np.asarray(variable, np.float64).ravel()
    return bool(np.isnan(values).any()) or _native.has_codes(values)


def _fits(mask: Any, dims: Sequence[Hashable]) -> bool:
    return set(getattr(mask, "dims", ())) <= set(dims)


def complete_dataset(
    dataset: Any,
    complete: Callable[..., Any],
    masks: Mapping[str, Any],
    settings: Mapping[str, Any],
) -> Any:
    """Each of the `masks` applies to the variables that have its dimensions."""
    if any(
        not is_xarray(mask) for mask in masks.values() if mask is not None and mask is not False
    ):
        raise ValueError("for a Dataset, mask and never must be xarray arrays")
    if settings.get("every") is not None:
        raise ValueError(
            "every cannot add rows to a Dataset; call its resample(...).asfreq() first"
        )
    for key, mask in masks.items():
        if not any(_fits(mask, variable.dims) for variable in dataset.data_vars.values()):
            raise ValueError(f"{key} has dimensions that no variable of the Dataset has")
    result = dataset.copy()
    for names in _by_dimensions(dataset):
        dims = dataset[names[0]].dims
        fitting = {key: mask for key, mask in masks.items() if _fits(mask, dims)}
        if fitting.get("mask") is None and not any(_has_gap(dataset[name]) for name in names):
            continue
        if len(dims) == 1:
            by_row = {
                key: mask.broadcast_like(dataset[names[0]]).to_numpy()[:, None]
                for key, mask in fitting.items()
                if is_xarray(mask)
            }
            filled = complete(dataset[names].to_dataframe()[names], **by_row, **settings)
        elif len(names) == 1:
            filled = {names[0]: complete(dataset[names[0]], **fitting, **settings)}
        else:
            stack = dataset[names].to_array(_VARIABLE).transpose(*dims, _VARIABLE)
            stack = complete(stack, **fitting, **{"scale_by": _VARIABLE, **settings})
            filled = stack.to_dataset(_VARIABLE)
        for name in names:
            given, new = dataset[name], filled[name]
            values = (new if len(dims) == 1 else new.transpose(*given.dims)).to_numpy()
            if given.dtype.kind == "f" and not given.equals(given.copy(data=values)):
                result[name] = with_labels_of(given, values.astype(given.dtype))
    return result
