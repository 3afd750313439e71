"""Multi-task regression."""

from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from typing_extensions import Self

from ._arrays import Floats
from ._columns import ColumnKey, Columns
from ._examples import Examples
from ._multitask import MultiTask, lone_column, mean_over_targets


@dataclass(eq=False, repr=False, kw_only=True)
class MultiTaskRegressor(RegressorMixin, MultiTask):  # type: ignore[misc]
    """Learns many related regressions together.

    A penalised model minimises ``1/T sum_t 1/m_t sum_i (y - <w_t, x>)^2 + lam Omega(W)``, where
    task ``t`` has ``m_t`` rows. The models mixed and clustered learn by likelihood how far the
    tasks differ. A model setting left at ``None`` is cross-validated. Columns are given by name or
    by position, and every column of `X` without another part is a feature. `X` may be sparse,
    and may have blanks and dates. The default blends in a network where that gains.

    Parameters
    ----------
    task : column or list of columns
        The columns that name a row's task. Several index a tensor of tasks. Several targets are
        tasks too, which share their rows.
    features : list of columns
        These alone, which may be products ``"a:b"``, powers ``"a^2"``, or ``"a*b"`` for a, b and
        a:b.
    categorical : column or list of columns
        Features to read as categories, as text columns always are.
    kind : dict or "real"
        For some columns: category; identifier, which is no feature; or real, in which a code such
        as -9999 is data. Otherwise a code counts as the mean in a feature, and as blank in `y`.
    model : str
        auto (the default), network, mixed, clustered, or an ``Omega``: ridge, pooled, mean, graph,
        l21, trace, mean-trace, multilinear, envelope, latent, tucker, orthogonal or dictionary.
    loss : str
        squared (the default), or poisson for counts.
    exposure : column
        For poisson: the time, area or population that each count was taken over.
    varying : column or list of columns
        For mixed: the features whose weights vary by task, or ``"none"``. Intercepts always do.
    likelihood : str
        For mixed: reml (a regression's default), or ml to compare models whose features differ.
    lam, beta, gamma, alpha, rho, ranks, atoms, weighting, nu, diagonal, clusters
        The model's settings, as for ``modefold fit``. `lam` is its lambda.
    width, members : int
        For network: the units in each hidden layer, and the networks that are averaged.
    combined, overdispersed : bool
        For mixed: effects for the combination of all task columns, and counts that vary by more
        than their mean. Both hold unless `varying` is given.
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
    effort, params, seed, tol, max_iter, device, precision, threads, progress
        As for `TensorCompleter`.

    Attributes
    ----------
    report_ : dict
        The status, the settings used and the validation behind them. Under mixed, also
        ``log_likelihood``, ``parameters``, ``aic`` and ``bic``.
    tasks_, features_, coef_, intercept_
        Each task's linear model.
    effects_
        With a network: each feature's importance, and the curves of the strongest.
    shared_, variances_, noise_, clusters_, memberships_
        What mixed and clustered estimate.
    """

    exposure: ColumnKey | None = None

    _losses = ("squared", "poisson")

    def _sizes(self, X: Columns) -> dict[str, str]:
        return X.find_one("exposure", self.exposure)

    def _add_targets(self, examples: Examples, y: Columns) -> None:
        examples.targets = [(name, y[name].numbers()) for name in y.names]

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fits one target or several. A NaN in `y` drops the row for that target only.

        Under mixed and clustered, `sample_weight` is a number's precision, or a count of like
        rows under poisson. Under other models only its ratios matter.
        """
        columns = Columns.of_features(X)
        self._fit(columns, Columns.of_targets(y, columns.names), sample_weight, "squared")
        return self

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Floats: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Floats, Floats]: ...
    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """A vector, or rows by targets. An unseen task gets the shared part, and a warning.

        With `return_std`, also the deviation of a new observation about each.
        """
        predictions = self._predictions(X)
        means: Floats = lone_column(predictions.scores())
        return (means, lone_column(predictions.deviations())) if return_std else means

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """The lower and upper bounds that hold a new observation with the chance `level`."""
        lower, upper = self._predictions(X).interval(level)
        return lone_column(lower), lone_column(upper)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean over targets of R^2, on the rows where each is not NaN."""
        targets = self._targets(y)
        truths = [targets[name].numbers() for name in targets.names]
        known = [~np.isnan(truth) for truth in truths]
        found = list(self._predictions(X).scores().T)
        return mean_over_targets(r2_score, truths, found, known, sample_weight)
