"""A scikit-learn imputer that fills each row on its own."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from typing_extensions import Self

from . import _native
from ._arrays import Floats, is_frame
from ._bounds import Bounds, bound_params, open_bounds
from ._edits import Edited, assembled
from ._foreign import as_narwhals, as_pandas, is_all_numbers
from ._frames import Kinds, Sheet, kinds_by_column
from ._job import Solver, warn


def _is_mixed(X: Any) -> bool:
    """Whether it is a frame whose types an array would lose."""
    if is_frame(X):
        return not all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in X.dtypes)
    return as_narwhals(X) is not None and not is_all_numbers(X)


@dataclass(eq=False, repr=False, kw_only=True)
class Imputer(OneToOneFeatureMixin, TransformerMixin, Solver):  # type: ignore[misc]
    """Learns the distribution of a table's rows, and fills each new row from its own entries.

    The model is a Gaussian, a mixture of them, a network or a blend, on scales that suit each
    column, as validation finds best.
    A row's fill depends on no other row, and `transform` fits nothing.
    NaN is missing, and so is a code such as -9999. The rows that it learns from need have no gaps.

    A frame's columns have kinds: a count is filled with a whole number, text with a label, and an
    identifier not at all. A frame with any column that is not of NumPy's numbers comes back as a
    frame, with its types.

    Parameters
    ----------
    penalty : str
        auto (the default), or gaussian or network for one model with no transforms or bounds.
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
    kind, effort, params, folds, seed, tol, max_iter, device, precision, threads, progress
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
    kind: Kinds = None
    effort: str | None = None
    folds: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _rows(self, X: Any, reset: bool = False) -> tuple[Floats, np.dtype[Any]]:
        """The rows as float64, and the type that results should have."""
        types = [np.float64, np.float32]
        rows = validate_data(self, X, reset=reset, dtype=types, ensure_all_finite="allow-nan")
        return np.require(rows, np.float64, "A"), rows.dtype

    def _named_bounds(self, titles: Sequence[str]) -> Bounds:
        """`bounds` with each column's name or number replaced by its title in the library."""
        if not isinstance(self.bounds, Mapping):
            return self.bounds
        named = zip(getattr(self, "feature_names_in_", []), titles, strict=False)
        known: dict[object, str] = dict([*enumerate(titles), *named])
        if absent := [name for name in self.bounds if name not in known]:
            raise ValueError(f"bounds names {absent[0]!r}, which is no column of X")
        return {known[name]: ends for name, ends in self.bounds.items()}

    def fit(self, X: Any, y: object = None) -> Self:
        """Learns from the rows of `X`. `y` is not used."""
        if _is_mixed(X):
            validate_data(self, X, skip_check_array=True)
        else:
            rows, _ = self._rows(X, reset=True)
        has_kinds = bool(kinds_by_column(self.kind))
        if has_kinds and not is_frame(as_pandas(X)):
            raise ValueError("kind by column needs a data frame")
        sheet = Sheet.of_rows(X, self.kind) if is_frame(X) or _is_mixed(X) or has_kinds else None
        titles = [field[0] for field in sheet.fields] if sheet else range(self.n_features_in_)
        plain = {
            name: getattr(self, name)
            for name in ("penalty", "lam", "clusters", "rank", "value_transform")
        }
        params = bound_params(self._params(plain), self._named_bounds(list(map(str, titles))))
        extras: dict[str, object] = {
            "real": self.kind == "real",
            "effort": self.effort,
            "open_bounds": open_bounds(self.bounds),
        }
        with self._job(self.folds) as job:
            if sheet:
                self._model = _native.Imputer.fit_table(job, sheet, json.dumps(params), extras)
            else:
                self._model = _native.Imputer.fit(job, rows, json.dumps(params), extras)
        self._labels = self._typed_labels(sheet) if sheet else {}
        self._keep_report(self._model.report())
        warn(self.report_["warnings"])
        return self

    def _typed_labels(self, sheet: Sheet) -> dict[int, list[Any]]:
        """For each column of labels, those in the library's order, as the frame had them."""
        typed = {}
        for at, (column, (_, texts, _)) in enumerate(zip(sheet.columns, sheet.fields, strict=True)):
            if (labels := self._model.labels(at)) is not None:
                by_text = dict(zip(texts, column, strict=True))
                typed[at] = [by_text[label] for label in labels]
        return typed

    def _prepared(self, X: Any) -> tuple[Floats, Callable[[Floats], Any]]:
        """The rows as the library takes them, and what turns a result into the form of `X`."""
        check_is_fitted(self)
        # A pickle from an earlier release lacks this attribute, and was fitted to numbers.
        labels: dict[int, list[Any]] = getattr(self, "_labels", {})
        if labels and not is_frame(as_pandas(X)):
            raise ValueError("the imputer was fitted to labels, so X must be a data frame")
        if not labels and not _is_mixed(X):
            rows, dtype = self._rows(X)
            return rows, lambda result: result.astype(dtype, copy=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        sheet = Sheet.of_rows(X)
        rows = self._model.numbered(sheet)

        def as_frame(result: Floats) -> Any:
            columns = []
            for at, (new, old) in enumerate(zip(result.T, rows.T, strict=True)):
                changed = np.flatnonzero((new != old) & ~np.isnan(new))
                column, values = sheet.columns[at], new[changed].tolist()
                if at in labels:
                    values = [labels[at][int(index)] for index in values]
                    # A column of blanks alone has no type of its own.
                    if column.isna().all() and column.dtype.kind == "f" and values:
                        column = column.astype(object)
                columns.append(Edited.of(column).with_cells(changed, values))
            return assembled(X, columns, sheet.data.columns, sheet.data.index)

        return rows, as_frame

    def transform(self, X: Any) -> Any:
        """`X`, with each missing entry's mean given its row, or its likeliest label."""
        rows, restore = self._prepared(X)
        with self._job() as job:
            return restore(self._model.fill(job, rows))

    def transform_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Lower and upper bounds that hold a missing entry with the chance `level`.

        They are calibrated on entries that `fit` held out. An observed entry is its own bounds, and
        so is the fill of a label.
        """
        rows, restore = self._prepared(X)
        with self._job() as job:
            lower, upper = self._model.interval(job, rows, level)
        return restore(lower), restore(upper)

    def sample(self, X: Any, count: int = 5, seed: int | None = None) -> Any:
        """`count` random completions of `X`, along a new first axis or as a list of frames.

        They take in the model's own uncertainty too, and so serve for multiple imputation.
        `seed` defaults to the imputer's.
        """
        (rows, restore), seed = self._prepared(X), (self.seed or 0) if seed is None else seed
        if count < 1 or not 0 <= seed < 2**64:
            raise ValueError("count must be 1 or more, and seed from 0 to below 2**64")
        with self._job() as job:
            draws = [restore(draw) for draw in self._model.draws(job, rows, count, seed)]
        return np.stack(draws) if isinstance(draws[0], np.ndarray) else draws
