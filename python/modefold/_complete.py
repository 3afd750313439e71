"""Completion as a function, and the keywords that such functions take."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

from numpy.typing import ArrayLike
from typing_extensions import Unpack

from ._arrays import Floats, is_dataset
from ._bounds import Bounds
from ._completion import TensorCompleter, is_masked
from ._datasets import complete_dataset
from ._frames import Kinds, Name, Sheet
from ._job import Progress
from ._tensors import Tensor

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Settings(TypedDict, total=False):
    """The keywords of `TensorCompleter` that any data takes."""

    penalty: str | None
    lam: float | None
    alpha: float | None
    theta: float | None
    ranks: Sequence[int] | None
    robust: bool | None
    mu: float | None
    center: str | None
    shrinkage: float | None
    mode_weights: Sequence[float] | None
    slice_modes: Sequence[int | str] | None
    ordered_modes: Sequence[int | str] | None
    scale_by: int | str | None
    value_transform: str | None
    bounds: Bounds
    stiffness: Sequence[float] | None
    tension: float | None
    period: Sequence[int | str] | None
    rank: int | None
    nonnegative: bool | None
    draws: int | None
    pattern: bool | None
    factors: bool
    clusters: int | None
    lags: Sequence[int] | None
    patch: Sequence[int] | None
    sweeps: int | None
    width: int | None
    members: int | None
    time_mode: int | str | None
    subject_mode: int | str | None
    kind: Kinds
    effort: str | None
    denoise: bool
    folds: int | None
    params: Mapping[str, Any] | None
    tol: float | None
    max_iter: int | None
    seed: int | None
    device: str | None
    precision: str | None
    threads: int | None
    progress: Progress


class TableSettings(Settings, total=False):
    time: Name | Sequence[Name] | None
    index: Name | Sequence[Name] | None
    value: Name | Sequence[Name] | None
    categorical: Name | Sequence[Name] | None
    every: str | float | None
    max_gap: str | int | None
    repair: bool


@overload
def complete(
    data: "xr.DataArray",
    mask: ArrayLike | None = None,
    *,
    never: ArrayLike | None = None,
    **settings: Unpack[TableSettings],
) -> "xr.DataArray": ...
@overload
def complete(
    data: "xr.Dataset",
    mask: "xr.DataArray | None" = None,
    *,
    never: "xr.DataArray | bool | None" = None,
    **settings: Unpack[TableSettings],
) -> "xr.Dataset": ...
@overload
def complete(
    data: "pd.DataFrame",
    mask: ArrayLike | None = None,
    *,
    never: ArrayLike | None = None,
    **settings: Unpack[TableSettings],
) -> "pd.DataFrame": ...
@overload
def complete(data: "pd.Series[Any]", **settings: Unpack[TableSettings]) -> "pd.Series[Any]": ...
@overload
def complete(
    data: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    never: ArrayLike | None = None,
    **settings: Unpack[TableSettings],
) -> Floats: ...
def complete(
    data: Any,
    mask: ArrayLike | None = None,
    *,
    never: ArrayLike | None = None,
    **settings: Unpack[TableSettings],
) -> Any:
    """Fills in the missing entries of a tensor.

    Parameters
    ----------
    data
        An array of 2 or more modes, an xarray array or Dataset, or a data frame or series. NaN is
        missing, and so are the masked entries of a masked array. A frame is read as a table, whose
        layout and kinds of column are inferred, and its text is filled too.
    mask
        Non-zero where an entry is observed. It broadcasts, and values under it have no effect.
    never
        Non-zero where a missing entry is to stay NaN, such as land in a map of the sea. For an
        xarray cube with times, the default is the places that are never observed; False fills them.
    **settings
        The keywords of `TensorCompleter`, which also gives the report and intervals.

    Returns
    -------
    A new array of the same shape and labels: float32 if that holds the data's type exactly and
    `precision` is not f64, and otherwise float64. Integers beyond 2^53 keep their own type. A frame
    comes back in its own library and types, with only the filled cells changed.
    """
    completer = TensorCompleter(**settings)
    if completer.interval is not None:
        raise ValueError("for an interval, fit a TensorCompleter and read its lower_ and upper_")
    if is_dataset(data):
        return complete_dataset(data, complete, {"mask": mask, "never": never}, settings)
    if sheet := Sheet.of(data, completer, is_masked(mask, never)):
        return completer._fill_sheet(sheet)[0].frames()[0]
    tensor = Tensor.of(data, mask, completer.precision, never)
    return completer._solve_labelled(data, tensor)[0][0]
