"""Frames of polars, pyarrow and similar libraries, converted to pandas and back."""

from typing import Any

import narwhals.stable.v2 as nw

from ._arrays import is_frame, is_series


def as_narwhals(data: Any, allow_series: bool = False) -> "nw.DataFrame[Any] | None":
    """Wraps another library's frame, or its series as one column. Anything else gives None."""
    if is_frame(data) or is_series(data):
        return None
    wrapped = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if allow_series and isinstance(wrapped, nw.Series):
        return wrapped.to_frame()
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def as_pandas(data: Any) -> Any:
    """Converts another library's frame to pandas, and returns anything else as it is."""
    wrapped = as_narwhals(data)
    return data if wrapped is None else wrapped.to_pandas()


def is_all_numbers(data: Any) -> bool:
    """Whether it is another library's frame with only numeric or boolean columns."""
    wrapped = as_narwhals(data)
    return wrapped is not None and all(
        kind.is_numeric() or kind == nw.Boolean for kind in wrapped.schema.values()
    )


def in_library_of(given: Any, frame: Any) -> Any:
    """Converts a pandas frame to the library of `given`. Non-numeric columns keep their types."""
    like = as_narwhals(given)
    if like is None:
        return frame
    converted = nw.from_arrow(frame.reset_index(drop=True), backend=like.implementation)
    kept = [
        nw.col(name).cast(kind)
        for name, kind in like.schema.items()
        if name in converted.columns and not kind.is_numeric()
    ]
    return (converted.with_columns(kept) if kept else converted).to_native()
