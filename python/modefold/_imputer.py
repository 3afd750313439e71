"""A scikit-learn imputer that fills each row on its own."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from typing_extensions import Self

from . import _native
from ._arrays import Floats
from ._bounds import Bounds, bound_params, open_bounds
from ._job import Solver, warn


@dataclass(eq=False, repr=False, kw_only=True)
class Imputer(OneToOneFeatureMixin, TransformerMixin, Solver):  # type: ignore[misc]
    """Learns the distribution of a table's rows, and fills each new row from its own entries.

    The model is a Gaussian, a mixture of them or a blend, on scales that suit each column, as
    validation finds best. A row's fill depends on no other row, and `transform` fits nothing.
    NaN is missing. The rows that it learns from need have no gaps.

    Parameters
    ----------
    penalty : str
        auto (the default), or gaussian for one model with no transforms or bounds of its own.
    lam : float
        The number of imagined rows, with independent columns, that the covariance is shrunk by.
    clusters : int
        The Gaussians in the mixture.
    rank : int
        The factors of a covariance that is low rank plus diagonal, for a wide table.
    value_transform : str
        Fits every column on the scale log, log1p or sqrt.
    bounds : (low, high), or a dict of those by column
        Clips the fills. Under auto, a column that is never negative has no negative fills.
    effort, params, folds, seed, tol, max_iter, device, precision, threads, progress
        As for `TensorCompleter`. Rows are filled on the CPU, unless `device` names a GPU.

    Attributes
    ----------
    report_ : dict
        The settings used, and the error to expect in each column.
    """

    penalty: str | None = None
    lam: float | None = None
    clusters: int | None = None
    rank: int | None = None
    value_transform: str | None = None
    bounds: Bounds = None
    effort: str | None = None
    folds: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _rows(self, X: Any, reset: bool = False) -> tuple[Floats, np.dtype[Any]]:
        """The rows as float64, and the type that results should have."""
        if not reset:
            check_is_fitted(self)
        types = [np.float64, np.float32]
        rows = validate_data(self, X, reset=reset, dtype=types, ensure_all_finite="allow-nan")
        return np.require(rows, np.float64, "A"), rows.dtype

    def _numbered_bounds(self) -> Bounds:
        """`bounds` with column names replaced by the numbers that the library expects."""
        if not isinstance(self.bounds, Mapping):
            return self.bounds
        known: Sequence[object] = list(getattr(self, "feature_names_in_", []))
        numbers = range(self.n_features_in_)
        if absent := [name for name in self.bounds if name not in known and name not in numbers]:
            raise ValueError(f"bounds names {absent[0]!r}, which is no column of X")
        return {
            known.index(name) if name in known else name: ends for name, ends in self.bounds.items()
        }

    def fit(self, X: Any, y: object = None) -> Self:
        """Learns from the rows of `X`. `y` is not used."""
        rows, _ = self._rows(X, reset=True)
        plain = {
            name: getattr(self, name)
            for name in ("penalty", "lam", "clusters", "rank", "value_transform")
        }
        params = bound_params(self._params(plain), self._numbered_bounds())
        extras: dict[str, object] = {
            "denoise": False,
            "growth": 1.0,
            "factors": False,
            "effort": self.effort,
            "interval": None,
            "open_bounds": open_bounds(self.bounds),
        }
        with self._job(self.folds) as job:
            self._model = _native.Imputer.fit(job, rows, json.dumps(params), extras)
        self._keep_report(self._model.report())
        warn(self.report_["warnings"])
        return self

    def transform(self, X: Any) -> Floats:
        """`X`, with each missing entry's mean given its row."""
        rows, dtype = self._rows(X)
        with self._job() as job:
            return self._model.fill(job, rows).astype(dtype, copy=False)

    def transform_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold a missing entry with the chance `level`.

        They are calibrated on entries that `fit` held out. An observed entry is its own bounds.
        """
        rows, dtype = self._rows(X)
        with self._job() as job:
            lower, upper = self._model.interval(job, rows, level)
        return lower.astype(dtype, copy=False), upper.astype(dtype, copy=False)

    def sample(self, X: Any, count: int = 5, seed: int | None = None) -> Floats:
        """`count` random completions of `X` along a new first axis, for multiple imputation.

        They vary as a missing entry may under the fitted model. To take in the model's own
        uncertainty too, fit it to a bootstrap sample for each. `seed` defaults to the imputer's.
        """
        (rows, dtype), seed = self._rows(X), (self.seed or 0) if seed is None else seed
        if count < 1 or not 0 <= seed < 2**64:
            raise ValueError("count must be 1 or more, and seed from 0 to below 2**64")
        with self._job() as job:
            return self._model.draws(job, rows, count, seed).astype(dtype, copy=False)
