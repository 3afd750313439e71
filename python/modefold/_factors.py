"""The components of a CP or Tucker completion, labelled as the data was."""

import sys
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._arrays import Floats, is_frame, is_xarray

# For each mode its name, labels, weights and loadings; any core; and how the data was prepared.
Native: TypeAlias = tuple[list[tuple[str, list[str], Floats, Floats]], Floats | None, str]


@dataclass(frozen=True)
class Components:
    factors: list[Any]
    weights: Any
    core: Floats | None
    # A pickle from an earlier release lacks this.
    native: Native | None = None

    @classmethod
    def of(cls, native: Native, data: Any) -> "Components":
        modes, core, _ = native
        weights = [norms for _, _, norms, _ in modes]
        factors = [
            labelled(loadings, data, mode, name, labels)
            for mode, (name, labels, _, loadings) in enumerate(modes)
        ]
        return cls(factors, weights[0] if core is None else weights, core, native)

    @classmethod
    def of_table(cls, native: Native, data: Any) -> "Components":
        """Uses the frame's labels if it was read as a matrix, and otherwise the library's."""
        shape = tuple(len(labels) for _, labels, _, _ in native[0])
        is_plain = is_frame(data) and data.shape == shape and native[0][0][0] == "rows"
        return cls.of(native, data if is_plain else _NATIVE_LABELS)


# This stands in for the data when the labels are to come from the library.
_NATIVE_LABELS = object()


def labelled(loadings: Floats, data: Any, mode: int, name: str, labels: list[str]) -> Any:
    numbers = range(1, loadings.shape[1] + 1)
    if is_xarray(data):
        along = data.dims[mode]
        known = {along: data.coords[along]} if along in data.coords else {}
        return sys.modules["xarray"].DataArray(
            loadings, known | {"component": list(numbers)}, (along, "component")
        )
    if "pandas" in sys.modules and (is_frame(data) or data is _NATIVE_LABELS):
        pd = sys.modules["pandas"]
        index = data.axes[mode] if is_frame(data) else pd.Index(labels, name=name)
        return pd.DataFrame(loadings, index, pd.Index(numbers, name="component"))
    return loadings


def as_plain_data(native: Native) -> dict[str, Any]:
    """For a frame's ``attrs``, which pandas compares with ``==``."""
    modes, core, _ = native
    weights = {name: norms.tolist() for name, _, norms, _ in modes}
    factors = {
        name: dict(zip(labels, loadings.tolist(), strict=True))
        for name, labels, _, loadings in modes
    }
    if core is None:
        return {"factors": factors, "weights": next(iter(weights.values()))}
    return {"factors": factors, "weights": weights, "core": core.tolist()}
