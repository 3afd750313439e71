"""The estimator of tensor completion."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data
from typing_extensions import Self

from . import _native
from ._arrays import Floats, is_dataset, is_frame, is_xarray
from ._bounds import Bounds, bound_params, open_bounds
from ._factors import Components, Native, labelled
from ._foreign import as_pandas
from ._frames import Kinds, Name, Sheet
from ._job import Solver, warn
from ._refill import Result
from ._tensors import Tensor, numbered, with_labels_of
from ._times import is_time

if TYPE_CHECKING:
    pass

_PLAIN_SETTINGS = (
    *("penalty", "lam", "alpha", "theta", "ranks", "robust", "mu", "center", "shrinkage"),
    *("mode_weights", "stiffness", "tension", "value_transform", "rank", "clusters", "lags"),
    *("patch", "sweeps", "nonnegative", "draws", "pattern", "width", "members"),
)
_MODE_SETTINGS = ("slice_modes", "ordered_modes", "scale_by", "period", "time_mode", "subject_mode")
_Solved: TypeAlias = tuple[list[Any], str, Native | None]


def is_masked(mask: object, never: object) -> bool:
    return mask is not None or (never is not None and never is not False)


@dataclass(eq=False, repr=False, kw_only=True)
class TensorCompleter(OneToOneFeatureMixin, TransformerMixin, Solver):  # type: ignore[misc]
    """Fills in a tensor from some of its entries, and then new slices of its mode 0.

    It minimises ``1/2 sum over observations (y - c - W[cell])^2 + lam Omega(W)``, and returns
    ``c + W``. A model setting left at ``None`` is chosen by validation on held-out entries.

    Slices inform each other, and their order may count. For the rows of a table in a pipeline,
    use `Imputer`.

    Parameters
    ----------
    penalty : str
        ``Omega``: auto (the default), trace, envelope, latent, truncated, tubal, gradient,
        tucker, cp, smooth, gaussian, autoregressive, patches, network or none. auto also chooses
        scaling and bounds, and may blend several.
    lam : float
        The penalty's weight. 0 matches the observations exactly.
    alpha, theta, ranks
        The radius of envelope, the share of each mode that truncated spares, and the core's shape
        for tucker.
    robust, mu
        Whether some observations may be grossly wrong, and the weight of those errors.
    center, shrinkage
        The offset ``c``, which is none, mean or effects, and the ridge on the effects.
    mode_weights : list of float
        Weights of the unfoldings, in place of 1/N.
    slice_modes, ordered_modes
        The two modes of a slice, and those along which neighbours are alike, for tubal,
        gradient and smooth. Here and below, an xarray array's modes may be given by name.
    stiffness, tension
        For smooth: the weight of each mode's second difference, and of the first differences.
    rank, clusters
        The components of cp, or the factors that columns or series share; and the Gaussians in the
        mixture of gaussian.
    nonnegative, draws
        For cp: whether no loading may be negative, and the draws that are averaged. 0 draws, or
        non-negative loadings, mean one least-squares fit.
    pattern : bool
        Whether those draws follow which cells each index was observed in.
    factors : bool
        Makes the fill that of `factors_`: one least-squares cp, unless the penalty is tucker.
    lags, time_mode, subject_mode
        For autoregressive: the steps back that a series depends on, the mode of time, and a mode
        whose slices are independent.
    patch, sweeps
        For patches: a patch's usual size along each ordered mode, and the number of sweeps.
    width, members
        For network: the units in each hidden layer, and the networks that are averaged.
    repair : bool
        For a frame: replaces spikes and stuck readings too.
    time, index, value, categorical
        For a frame: its columns of time, those whose labels are modes, those to fill, and those
        whose numbers are labels. A named level of its index counts as a column. A time or an index
        that is left out is inferred, and "none" makes the rows independent.
    kind : dict or "real"
        The kinds of some of a frame's columns: real, integer, ordinal, category, identifier, key,
        time, angle or cumulative. real also makes data of codes such as -9999, and alone it is for
        all numbers, an array's too.
    every, max_gap
        For series: the step, such as "15min", at which absent rows are added; and the longest gap
        to fill, in steps or as a duration.
    period : (mode, length)
        Adds to the offset what repeats along the mode.
    scale_by : int or str
        A mode whose slices are in different units. Each is standardised.
    value_transform : str
        Fits on the scale log, log1p or sqrt.
    bounds : (low, high), or for a frame a dict of those by column
        Clips the result. An end may be infinite or None. The default for integers is their type's
        range, and under auto 0 where no observation is negative.
    interval : float
        The level of `lower_` and `upper_`, such as 0.9.
    effort : str
        The budget of auto: low, normal or high.
    denoise : bool
        Returns fitted values in observed cells too. By default they come back as given.
    params : dict
        An earlier ``report_["params"]``, which skips validation. Other keywords override it.
    folds, seed : int
        The number of validation folds, and their seed.
    tol, max_iter
        The bound on both relative residuals, and the cap on iterations.
    device : str
        auto, cpu, gpu, or an adapter from `devices`. Small trials run on the CPU, except with
        gpu-only. The default is ``$MODEFOLD_DEVICE``, or auto.
    precision, threads
        f32 or f64 arithmetic, and the number of CPU threads.
    progress : bool or callable
        Shows the latest iteration on stderr, or passes it to a function as a dict.

    Attributes
    ----------
    completed_
        The fitted tensor, filled in, with its labels.
    outliers_
        What a robust fit took out of each observation, and otherwise None.
    repairs_
        With `repair`, a frame of the readings that were replaced, and otherwise None.
    lower_, upper_
        With `interval`, bounds on a new observation of each filled entry, and otherwise None.
    factors_, weights_, core_
        Under cp or tucker: for each mode a matrix with a column of norm 1 for each component,
        labelled as the data was; the components' norms, for tucker in a list by mode; and tucker's
        core. If the fill averaged draws, these come from a separate least-squares fit.
    report_ : dict
        The status, the settings used and the validation behind them.
    """

    penalty: str | None = None
    lam: float | None = None
    alpha: float | None = None
    theta: float | None = None
    ranks: Sequence[int] | None = None
    robust: bool | None = None
    mu: float | None = None
    center: str | None = None
    shrinkage: float | None = None
    mode_weights: Sequence[float] | None = None
    slice_modes: Sequence[int | str] | None = None
    ordered_modes: Sequence[int | str] | None = None
    scale_by: int | str | None = None
    value_transform: str | None = None
    bounds: Bounds = None
    stiffness: Sequence[float] | None = None
    tension: float | None = None
    period: Sequence[int | str] | None = None
    rank: int | None = None
    nonnegative: bool | None = None
    draws: int | None = None
    pattern: bool | None = None
    factors: bool = False
    clusters: int | None = None
    lags: Sequence[int] | None = None
    patch: Sequence[int] | None = None
    sweeps: int | None = None
    width: int | None = None
    members: int | None = None
    repair: bool = False
    time_mode: int | str | None = None
    subject_mode: int | str | None = None
    time: Name | Sequence[Name] | None = None
    index: Name | Sequence[Name] | None = None
    value: Name | Sequence[Name] | None = None
    categorical: Name | Sequence[Name] | None = None
    kind: Kinds = None
    every: str | float | None = None
    max_gap: str | int | None = None
    interval: float | None = None
    effort: str | None = None
    denoise: bool = False
    folds: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _given_params(self, modes: Sequence[str]) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in _PLAIN_SETTINGS}
        by_mode = {name: numbered(getattr(self, name), modes) for name in _MODE_SETTINGS}
        return bound_params(self._params(plain | by_mode), self.bounds)

    def _infers_schema(self) -> bool:
        """Whether a frame of numbers is a table. Settings for a model were meant for its matrix."""
        given = {name: getattr(self, name) for name in (*_PLAIN_SETTINGS, *_MODE_SETTINGS)}
        params = self._params(given)
        is_default = params in ({}, {"penalty": "auto"}) and not (self.denoise or self.factors)
        return is_default or "schema" in params

    def _extras(self, interval: float | None, growth: float = 1.0) -> dict[str, object]:
        return {
            "denoise": bool(self.denoise),
            "factors": bool(self.factors),
            "real": self.kind == "real",
            "effort": self.effort,
            "interval": interval,
            "open_bounds": open_bounds(self.bounds),
            "growth": growth,
            "repair": bool(self.repair),
        }

    def _solve(
        self,
        tensor: Tensor,
        params: dict[str, Any],
        interval: float | None = None,
        growth: float = 1.0,
    ) -> _Solved:
        """The completed tensor, any outliers and any two bounds; the report; and any factors.

        `tensor` has `growth` times as many slices as the one that `params` were chosen on.
        """
        with self._job(self.folds) as job:
            arrays, report, native = _native.complete(
                job, tensor, json.dumps(params), self._extras(interval, growth)
            )
        warn(json.loads(report)["warnings"])
        return arrays, report, native

    def _solve_labelled(self, data: Any, tensor: Tensor) -> _Solved:
        """As `_solve`, with each result labelled as `data` is."""
        params = self._given_params(tensor.modes)
        arrays, report, native = self._solve(tensor.with_integers(data), params, self.interval)
        return (
            [None if array is None else with_labels_of(data, array) for array in arrays],
            report,
            native,
        )

    def _sheet_params(self, sheet: Sheet) -> str:
        modes = ["index", "columns"] if sheet.is_matrix else _native.table_modes(sheet)
        return json.dumps(self._given_params(modes))

    def _fill_sheet(self, sheet: Sheet, **extras: object) -> tuple[Result, str, Native | None]:
        """As `_solve`, for a table."""
        params, extras = self._sheet_params(sheet), self._extras(self.interval) | extras
        with self._job(self.folds) as job:
            found, report, native = _native.complete_table(job, sheet, params, extras)
        warn(json.loads(report)["warnings"])
        return Result(sheet, **found), report, native

    def fit(
        self,
        X: Any,
        y: object = None,
        mask: ArrayLike | None = None,
        never: ArrayLike | None = None,
    ) -> Self:
        """Completes `X`. It, `mask` and `never` are as for `complete`. `y` is not used."""
        if is_dataset(X):
            raise ValueError("fit takes one variable of a Dataset; complete takes them all")
        sheet = Sheet.of(X, self, is_masked(mask, never))
        is_tensor = sheet is None or (sheet.is_matrix and is_frame(sheet.data))
        tensor = Tensor.of(X, mask, self.precision, never) if is_tensor else None
        self.repairs_ = None
        if sheet is not None:
            result, report, native = self._fill_sheet(sheet)
            results = result.frames()
            self.repairs_ = result.listed_repairs() if self.repair else None
        elif tensor is not None:
            results, report, native = self._solve_labelled(X, tensor)
        if tensor is not None:
            self._check_columns(X, tensor, reset=True)
        self._keep_report(report)
        self._components = native and (Components.of_table if tensor is None else Components.of)(
            native, X
        )
        self._observed = tensor and tensor.with_nans()
        self.completed_, self.outliers_, self.lower_, self.upper_ = results
        return self

    def _fitted_components(self) -> Components:
        check_is_fitted(self)
        # A pickle from an earlier release may lack this attribute.
        if known := getattr(self, "_components", None):
            return cast(Components, known)
        if self.penalty != "cp" or self._observed is None:
            raise AttributeError("this fit has no factors; set factors=True")
        refit = clone(self).set_params(factors=True, draws=None, interval=None)
        *_, native = refit._solve(self._observed, refit._given_params(self._observed.modes))
        self._components = Components.of(native, self.completed_)
        return self._components

    @property
    def factors_(self) -> list[Any]:
        return self._fitted_components().factors

    @property
    def weights_(self) -> Any:
        return self._fitted_components().weights

    @property
    def core_(self) -> Floats | None:
        return self._fitted_components().core

    def fit_transform(
        self,
        X: Any,
        y: object = None,
        mask: ArrayLike | None = None,
        never: ArrayLike | None = None,
    ) -> Any:
        """Fits `X` and returns it filled in. The result may share its memory with `completed_`."""
        completed = self.fit(X, mask=mask, never=never).completed_
        # scikit-learn's `set_output` renames a frame's columns in place.
        return completed.copy(deep=False) if is_frame(completed) else completed

    def transform(self, X: Any, mask: ArrayLike | None = None) -> Any:
        """Fills in new slices of mode 0, such as new days or subjects.

        They are put after the fitted slices, and all are solved together under the settings
        already chosen. The other modes must be as they were in `fit`.
        """
        check_is_fitted(self)
        if self._observed is None:
            raise ValueError("a table has no new slices: fill new rows with TableModel or Imputer")
        if is_xarray(X) and is_xarray(self.completed_):
            self._check_coordinates(X)
        old, new = self._observed, Tensor.of(X, mask, self.precision, False).with_nans()
        self._check_columns(X, new, reset=False)
        if new.values.shape[1:] != old.values.shape[1:]:
            raise ValueError(
                f"the slices have the shape {new.values.shape[1:]}, "
                f"and the fitted ones {old.values.shape[1:]}"
            )
        both = old.followed_by(new)
        growth = len(both.values) / len(old.values)
        if "schema" in self.report_["params"]:
            filled = self._refill_table(both.values, growth, X)
        else:
            [filled, *_], *_ = self._solve(both, self.report_["params"], growth=growth)
        return with_labels_of(X, filled[len(old.values) :].astype(new.values.dtype))

    def project(self, X: Any, mask: ArrayLike | None = None) -> Any:
        """The least-squares scores of new slices of mode 0 on the other modes' `factors_`.

        They have a row for each slice, on the scale of ``factors_[0]``, and are non-negative if
        that is. A slice may have gaps.
        """
        if (native := self._fitted_components().native) is None:
            raise ValueError("an earlier release fitted these factors; fit them again")
        if is_xarray(X) and is_xarray(self.completed_):
            self._check_coordinates(X)
        new = Tensor.of(X, mask, self.precision, False).with_nans()
        if self._observed is not None:
            self._check_columns(X, new, reset=False)
        with self._job() as job:
            return labelled(_native.project(job, native, new.values), X, 0, "", [])

    def _refill_table(self, values: Floats, growth: float, new: Any) -> Floats:
        """Completes the fitted rows and the `new` ones after them, as the fitted table was read."""
        pandas, old, params = (
            sys.modules["pandas"],
            as_pandas(self.completed_),
            self.report_["params"],
        )
        index = pandas.RangeIndex(len(values))
        if is_time(old.index) and is_frame(new) and is_time(new.index):
            index = old.index.append(new.index).set_names(old.index.names)
        elif is_time(old.index):
            # Without times of their own, the rows are a matrix's.
            return cast(Floats, self._solve(Tensor.of(values, None, self.precision), params)[0][0])
        again = clone(self).set_params(params=params, interval=None)
        sheet = Sheet.of(pandas.DataFrame(values, index, old.columns), again, is_masked=False)
        assert sheet is not None
        return np.asarray(again._fill_sheet(sheet, growth=growth)[0].frames()[0])

    def _check_columns(self, X: Any, tensor: Tensor, reset: bool) -> None:
        named = X if hasattr(X, "columns") else tensor.values
        validate_data(self, named, reset=reset, skip_check_array=True)

    def _check_coordinates(self, X: Any) -> None:
        fitted = self.completed_
        if X.dims != fitted.dims:
            raise ValueError(f"the modes are {X.dims}, and the fitted ones {fitted.dims}")
        sys.modules["xarray"].align(X, fitted, join="exact", exclude=X.dims[:1], copy=False)
