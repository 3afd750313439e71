"""Multi-task regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from typing_extensions import Self

from ._arrays import Floats
from ._columns import Columns
from ._examples import Examples
from ._multitask import MultiTask, lone_column, mean_over_targets


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskRegressor(RegressorMixin, MultiTask):  # type: ignore[misc]
    """Learns many related regressions together.

    It minimises ``1/T sum_t 1/m_t sum_i (y - <w_t, x>)^2 + lam Omega(W)``, where task ``t`` has
    ``m_t`` rows. A model setting left at ``None`` is cross-validated. Columns are given by name or
    by position, and every column of `X` without another part is a feature.

    Parameters
    ----------
    task : column or list of columns
        The columns that name a row's task. Several index a tensor of tasks. Several targets are
        tasks too, which share their rows.
    categorical : column or list of columns
        Features to read as categories, as text columns always are.
    model : str
        ``Omega``: auto (the default), ridge, pooled, mean, graph, l21, trace, mean-trace,
        multilinear, envelope, latent, tucker, orthogonal or dictionary.
    lam, beta, gamma, alpha, rho, ranks, atoms
        The model's settings, as for ``modefold fit``. `lam` is its lambda.
    graph
        For graph: a list or frame of source, target and perhaps weight. A task of several columns
        is a tuple.
    group : column
        For orthogonal: a column of two values that is constant within a task.
    kernel, bandwidth, degree
        linear, polynomial or gaussian, for ridge, pooled, mean and graph.
    flat : bool
        One task for each label of the first task column, with the others as indicators.
    raw : bool
        The bare objective: no intercepts, scaling or shared mean.
    folds : int or str
        The number of validation folds, or the name of a column that gives each row's.
    params, seed, tol, max_iter, device, precision, threads, progress
        As for `TensorCompleter`.

    Attributes
    ----------
    report_ : dict
        The status, the settings used and the validation behind them.
    tasks_, features_, coef_, intercept_
        Each task's linear model.
    """

    _losses = ("squared",)

    def _add_targets(self, examples: Examples, y: Columns) -> None:
        examples.targets = [(name, y[name].numbers()) for name in y.names]

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target or several. A NaN in `y` drops the row for that target only.

        `sample_weight` weighs the rows within each task's mean loss.
        """
        columns = Columns.of_features(X)
        self._fit(columns, Columns.of_targets(y, columns.names), sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """A vector, or rows by targets. An unseen task gets the shared part, and a warning."""
        predictions: Floats = lone_column(self._scores(X))
        return predictions

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean over targets of R^2, on the rows where each is not NaN."""
        targets = self._targets(y)
        truths = [targets[name].numbers() for name in targets.names]
        known = [~np.isnan(truth) for truth in truths]
        return mean_over_targets(r2_score, truths, list(self._scores(X).T), known, sample_weight)
